//! A rank's rows of a sparse matrix, on the host.

use std::{fmt, ops::Range, sync::Arc};

use bytemuck::{Pod, Zeroable};

use super::{Ranks, index_map::Partition};
use crate::{
    CsrMatrix, Error, Number, Result,
    host::{TryCollect, TryGrow},
    sparse::spread::ColumnMap,
};

/// This rank's rows of a sparse matrix, in host memory: what a [`DistMatrix`](super::DistMatrix) is
/// made from. Rank 0 has the first rows, rank 1 the next, and so on. It is square, unless it comes from
/// [`rectangular`](Self::rectangular).
pub struct DistCsr<T> {
    pub(super) partition: Arc<Partition>,
    /// Who owns the entries of a vector that it multiplies.
    pub(super) columns: Arc<Partition>,
    pub(super) local: CsrMatrix<T>,
    pub(super) column_map: ColumnMap,
}

impl Partition {
    /// The numbers for `columns`, which must all exist.
    pub(super) fn column_map(&self, columns: impl Iterator<Item = u64>) -> Result<ColumnMap> {
        let map = ColumnMap::new(self.range(), columns)?;
        match map.ghosts.last() {
            Some(&column) if column >= self.total() => Err(outside("column", column, self.total())),
            _ => Ok(map),
        }
    }
}

/// An entry on its way to another rank.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
pub(super) struct Entry<P, T> {
    pub place: P,
    pub value: T,
}

/// Yields the items in order, and frees their memory as it goes, so that a matrix is never held twice.
pub(super) fn consumed<T>(mut list: Vec<T>) -> impl Iterator<Item = T> {
    list.reverse();
    std::iter::from_fn(move || {
        if list.len() < list.capacity() - list.capacity() / 8 {
            list.shrink_to_fit();
        }
        list.pop()
    })
}

fn outside(what: &str, index: u64, total: u64) -> Error {
    Error::invalid(format!("{what} {index} is outside a matrix of {total} {what}s; indices count from 0"))
}

impl<T: Number> DistCsr<T> {
    /// Collective. This rank's row `i` has the entries `row_starts[i]..row_starts[i + 1]`, in any order, with
    /// global column indices. Entries given twice are summed.
    pub fn new(ranks: &Ranks, row_starts: &[usize], columns: &[u64], values: &[T]) -> Result<Self> {
        let partition = Partition::new(ranks, row_starts.len().saturating_sub(1), 1)?;
        ranks.agree(partition.column_map(columns.iter().copied()).and_then(|column_map| {
            let columns: Vec<usize> = columns.iter().map(|column| column_map.local(*column)).try_vec()?;
            let local = CsrMatrix::new(partition.owned(), column_map.len(), row_starts, &columns, values)?;
            Ok(Self { columns: partition.clone(), partition, local, column_map })
        }))
    }

    /// Collective. From global (row, column, value), where this rank owns `owned_rows` rows. A triplet for
    /// another rank's row is sent there. Duplicates are summed by rank, and within a rank in the order given.
    pub fn from_triplets(
        ranks: &Ranks,
        owned_rows: usize,
        triplets: impl IntoIterator<Item = (u64, u64, T)>,
    ) -> Result<Self> {
        Self::rectangular(ranks, owned_rows, owned_rows, triplets)
    }

    /// Collective. As [`from_triplets`](Self::from_triplets), for a matrix of any shape. This rank owns `owned_columns`
    /// entries of the vectors that it multiplies.
    pub fn rectangular(
        ranks: &Ranks,
        owned_rows: usize,
        owned_columns: usize,
        triplets: impl IntoIterator<Item = (u64, u64, T)>,
    ) -> Result<Self> {
        let partition = Partition::new(ranks, owned_rows, 1)?;
        let columns = Partition::new(ranks, owned_columns, 1)?;
        let total = partition.total();
        let mut lists = vec![Vec::new(); ranks.size()];
        ranks.agree(triplets.into_iter().try_for_each(|(row, column, value)| {
            if row >= total {
                return Err(outside("row", row, total));
            }
            let (owner, row) = partition.locate(row);
            lists[owner].try_push(Entry { place: [row as u64, column], value })
        }))?;
        ranks.agree(ranks.comm().all_to_all(lists).and_then(|lists| {
            let column_map = columns.column_map(lists.iter().flatten().map(|entry| { entry.place }[1]))?;
            let unpack = |Entry { place: [row, column], value }: Entry<[u64; 2], T>| {
                (row as usize, column_map.local(column), value)
            };
            let received = lists.into_iter().flat_map(consumed).map(unpack);
            let local = CsrMatrix::from_triplets(owned_rows, column_map.len(), received)?;
            Ok(Self { partition, columns, local, column_map })
        }))
    }

    /// Collective. Gives each rank its [share](Ranks::share) of the rows of rank 0's `matrix`, one rank at a
    /// time. What other ranks pass is ignored.
    pub fn scatter(ranks: &Ranks, matrix: Option<&CsrMatrix<T>>) -> Result<Self> {
        let matrix = ranks.agree(match matrix {
            _ if ranks.rank() > 0 => Ok(None),
            Some(matrix) if matrix.rows() == matrix.columns() => Ok(Some(matrix)),
            Some(matrix) => {
                Err(Error::invalid(format!("the matrix is {} by {}, not square", matrix.rows(), matrix.columns())))
            }
            None => Err(Error::invalid("there is no matrix to scatter")),
        })?;
        let rows_of = |rank: usize| {
            let share = ranks.share_of(rank, matrix.map_or(0, CsrMatrix::rows) as u64);
            matrix.into_iter().flat_map(move |matrix| share.clone().map(|row| matrix.row_slices(row as usize)))
        };
        let lens = ranks.scatter_with(|rank| rows_of(rank).map(|(columns, _)| columns.len()).try_vec())?;
        let columns: Vec<u32> =
            ranks.scatter_with(|rank| rows_of(rank).flat_map(|(columns, _)| columns).copied().try_vec())?;
        let values = ranks.scatter_with(|rank| rows_of(rank).flat_map(|(_, values)| values).copied().try_vec())?;
        let ends = lens.into_iter().scan(0, |end, len: usize| {
            *end += len;
            Some(*end)
        });
        let starts = ranks.agree([0].into_iter().chain(ends).try_vec())?;
        Self::new(ranks, &starts, &ranks.agree(columns.into_iter().map(u64::from).try_vec())?, &values)
    }

    /// The global indices of this rank's rows.
    pub fn owned_range(&self) -> Range<u64> {
        self.partition.range()
    }

    /// The entries of this rank's row `i`, by ascending global column.
    ///
    /// # Panics
    /// If there is no such row, as indexing a slice does.
    pub fn row(&self, i: usize) -> impl ExactSizeIterator<Item = (u64, T)> + '_ {
        self.local.row(i).map(|(column, value)| (self.column_map.global(column), value))
    }

    /// The part of a row that lies in this rank's own columns.
    pub(super) fn row_in_block(&self, row: usize) -> (&[u32], &[T]) {
        let own = self.column_map.owned();
        let (columns, values) = self.local.row_slices(row);
        let [start, end] = [own.start, own.end].map(|bound| columns.partition_point(|at| (*at as usize) < bound));
        (&columns[start..end], &values[start..end])
    }

    /// The entries whose row and column are both this rank's, with local indices: what a block
    /// preconditioner is made from.
    pub fn diagonal_block(&self) -> Result<CsrMatrix<T>> {
        let own = &self.column_map.owned();
        let of_row = |row: usize| {
            let (columns, values) = self.row_in_block(row);
            columns.iter().zip(values).map(move |(&column, &value)| (row, column as usize - own.start, value))
        };
        let rows = self.local.rows();
        CsrMatrix::from_triplets(rows, own.len(), (0..rows).flat_map(of_row))
    }
}

impl<T: Number> fmt::Debug for DistCsr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DistCsr(rows {:?} of {})", self.owned_range(), self.partition.total())
    }
}
