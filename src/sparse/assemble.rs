//! Turns entries in any order into compressed rows, in the memory that they already occupy.

use super::CsrMatrix;
use crate::{
    Error, Number, Result,
    host::{TryGrow, exhausted, zeros},
};

/// The most rows, columns or triplets.
pub(crate) const MAX_COUNT: usize = u32::MAX as usize;

pub(crate) fn check_shape(rows: usize, columns: usize) -> Result<()> {
    if rows.max(columns) > MAX_COUNT {
        let message = format!("a matrix has at most {MAX_COUNT} rows and columns, and this is {rows} by {columns}");
        return Err(Error::invalid(message));
    }
    Ok(())
}

/// Given each row's length in `cursors[row + 1]`, leaves its start there. Advancing each cursor over
/// its row then leaves the row starts of a matrix. Returns the total.
fn lengths_to_cursors(cursors: &mut [usize]) -> usize {
    cursors.iter_mut().fold(0, |total, slot| total + std::mem::replace(slot, total))
}

fn advance(cursors: &mut [usize], row: usize) -> usize {
    cursors[row + 1] += 1;
    cursors[row + 1] - 1
}

/// Entries in the order given.
#[derive(Default)]
pub(crate) struct Triplets<T> {
    /// Each entry's row; during assembly, its final position.
    keys: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Number> Triplets<T> {
    #[inline]
    pub fn push(&mut self, row: u32, column: u32, value: T) -> Result<()> {
        if self.keys.len() == self.keys.capacity() {
            self.grow()?;
        }
        self.keys.push(row);
        self.columns.push(column);
        self.values.push(value);
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let more = self.keys.len().max(64).min(MAX_COUNT - self.keys.len());
        if more == 0 {
            return Err(Error::invalid(format!("a matrix is assembled from at most {MAX_COUNT} entries")));
        }
        let out_of_memory = |_| exhausted::<(u32, u32, T)>(more);
        self.keys.try_reserve_exact(more).map_err(out_of_memory)?;
        self.columns.try_reserve_exact(more).map_err(out_of_memory)?;
        self.values.try_reserve_exact(more).map_err(out_of_memory)
    }

    #[cfg(feature = "mpi")]
    pub fn drain(&mut self) -> impl Iterator<Item = (u32, u32, T)> {
        let places = self.keys.drain(..).zip(self.columns.drain(..));
        places.zip(self.values.drain(..)).map(|((row, column), value)| (row, column, value))
    }

    /// The matrix, whose shape holds every entry.
    pub fn assemble(self, rows: usize, width: usize) -> Result<CsrMatrix<T>> {
        let Self { mut keys, mut columns, mut values } = self;
        let mut starts = zeros(rows + 1)?;
        keys.iter().for_each(|&row| starts[row as usize + 1] += 1);
        lengths_to_cursors(&mut starts);
        // Positions are dealt out in the order given, so the sort by rows is stable.
        keys.iter_mut().for_each(|key| *key = advance(&mut starts, *key as usize) as u32);
        permute(&mut keys, &mut columns, &mut values, 0);
        drop(keys);
        CsrMatrix::from_unsorted_parts(width, starts, columns, values, |_, _| Ok(()))
    }
}

/// Moves each entry to the index `position - first`.
///
/// Following the cycles of the permutation would wait for main memory at each step. So entries first go
/// to their block, of which there are few enough that the next free place of each stays in cache.
fn permute<T>(positions: &mut [u32], columns: &mut [u32], values: &mut [T], first: usize) {
    const BLOCK_BITS: u32 = 8;
    const SMALL_BITS: u32 = 12;
    if positions.is_sorted() {
        return;
    }
    let len = positions.len();
    let bits = len.next_power_of_two().ilog2();
    let mut swap = |positions: &mut [u32], a: usize, b: usize| {
        positions.swap(a, b);
        columns.swap(a, b);
        values.swap(a, b);
    };
    if bits <= SMALL_BITS {
        for index in 0..len {
            while positions[index] as usize - first != index {
                swap(positions, index, positions[index] as usize - first);
            }
        }
        return;
    }
    let shift = (bits - BLOCK_BITS).max(SMALL_BITS);
    let blocks: Vec<_> = (0..len).step_by(1 << shift).map(|start| start..len.min(start + (1 << shift))).collect();
    let mut open = blocks.clone();
    while open.iter().any(|block| !block.is_empty()) {
        for block in 0..open.len() {
            // Each swap settles one entry. What it brings back waits for the next round, so swaps overlap.
            for index in open[block].clone() {
                let home = &mut open[(positions[index] as usize - first) >> shift];
                swap(positions, index, home.start);
                home.start += 1;
            }
        }
    }
    for block in blocks {
        let first = first + block.start;
        permute(&mut positions[block.clone()], &mut columns[block.clone()], &mut values[block], first);
    }
}

impl<T: Number> CsrMatrix<T> {
    /// Sorts each row, and sums the entries that share a place if `may_sum(row, column)` agrees.
    pub(super) fn from_unsorted_parts(
        columns: usize,
        mut starts: Vec<usize>,
        mut indices: Vec<u32>,
        mut values: Vec<T>,
        may_sum: impl Fn(usize, usize) -> Result<()>,
    ) -> Result<Self> {
        let rows = starts.len() - 1;
        let (mut unsorted, mut start, mut kept) = (Vec::new(), 0, 0);
        for row in 0..rows {
            let range = start..starts[row + 1];
            start = range.end;
            if indices[range.clone()].is_sorted_by(|a, b| a < b) {
                if kept != range.start {
                    indices.copy_within(range.clone(), kept);
                    values.copy_within(range.clone(), kept);
                }
                kept += range.len();
            } else {
                unsorted.clear();
                // A stable sort would allocate, and abort if it could not.
                unsorted.try_extend(range.map(|entry| (indices[entry], values[entry], entry)))?;
                unsorted.sort_unstable_by_key(|&(column, _, entry)| (column, entry));
                for same in unsorted.chunk_by(|a, b| a.0 == b.0) {
                    (indices[kept], values[kept], _) = same[0];
                    for &(column, value, _) in &same[1..] {
                        may_sum(row, column as usize)?;
                        values[kept] = T::narrow(values[kept].widen() + value.widen());
                    }
                    kept += 1;
                }
            }
            starts[row + 1] = kept;
        }
        indices.truncate(kept);
        indices.shrink_to_fit();
        values.truncate(kept);
        values.shrink_to_fit();
        Ok(Self::from_sorted_parts(rows, columns, starts, indices, values))
    }

    /// This square matrix, with each entry off the diagonal also in its mirror place, as `image` has it.
    /// If that place is taken, the error is `taken(row, column)`.
    pub(crate) fn mirrored(
        self,
        image: impl Fn(T::Wide) -> T::Wide,
        taken: impl Fn(usize, usize) -> Error,
    ) -> Result<Self> {
        let rows = self.rows();
        let mut starts = zeros(rows + 1)?;
        for i in 0..rows {
            starts[i + 1] += self.row(i).len();
            self.row(i).filter(|&(j, _)| j != i).for_each(|(j, _)| starts[j + 1] += 1);
        }
        let total = lengths_to_cursors(&mut starts);
        let (mut indices, mut values) = (zeros(total)?, zeros(total)?);
        let mut place = |row: usize, column: usize, value: T| {
            let entry = advance(&mut starts, row);
            (indices[entry], values[entry]) = (column as u32, value);
        };
        for i in 0..rows {
            for (j, value) in self.row(i) {
                place(i, j, value);
                if j != i {
                    place(j, i, T::narrow(image(value.widen())));
                }
            }
        }
        drop(self);
        Self::from_unsorted_parts(rows, starts, indices, values, |row, column| Err(taken(row, column)))
    }
}
