//! The rows that are too long for one thread.
//!
//! Each is cut into pieces, which are the rows of a second matrix. Matrices of ones then add up each row's
//! pieces, a few at a time. The last of those has the shape of the whole matrix, so that it shares one pass
//! with the short rows and with whatever follows the product.

use std::ops::Range;

use super::{
    DeviceCsr,
    blocks::Blocks,
    kernels,
    stored::{Rows, Stored},
};
use crate::{
    Error, IndexArray, Number, Queue, Result, Vector, VectorRef,
    host::{TryCollect, TryGrow},
    primitives::{Items, Pattern, Segments},
};

/// The entries in a piece, and the pieces in one sum.
const PIECE: usize = 32;

pub(super) struct LongRows<T> {
    pub pieces: Stored<T>,
    /// The row that each piece is of.
    pub owners: Vec<usize>,
    sums: Vec<Stored<T>>,
    /// Takes [`partial_sums`](Self::partial_sums) to the long rows' products, and zero elsewhere.
    pub last: Stored<T>,
}

/// Cuts each span into pieces, and leaves in its place the numbers of those pieces.
fn cut(spans: &mut [Range<usize>]) -> Result<Vec<Range<usize>>> {
    let mut pieces = Vec::new();
    for span in spans {
        let first = pieces.len();
        pieces.try_extend(span.clone().step_by(PIECE).map(|start| start..span.end.min(start + PIECE)))?;
        *span = first..pieces.len();
    }
    Ok(pieces)
}

impl<T: Number> LongRows<T> {
    /// `long` is in ascending order.
    #[track_caller]
    pub fn new(queue: &Queue, rows: usize, long: &[usize], row: Rows<'_, '_, T>) -> Result<Self> {
        let mut spans: Vec<Range<usize>> = long.iter().map(|&index| 0..row(index).0.len()).try_vec()?;
        let entries = cut(&mut spans)?;
        let owners: Vec<usize> =
            long.iter().zip(&spans).flat_map(|(&row, span)| span.clone().map(move |_| row)).try_vec()?;
        let piece = |index: usize| {
            let (columns, values) = row(owners[index]);
            (&columns[entries[index].clone()], &values[entries[index].clone()])
        };
        let pieces = Stored::new(queue, entries.len(), &piece)?;

        let count =
            u32::try_from(entries.len()).map_err(|_| Error::invalid("the matrix has too many entries in long rows"))?;
        let (numbers, ones): (Vec<u32>, _) = ((0..count).try_vec()?, [T::of_real(1.0); PIECE]);
        let sum_of = |span: &Range<usize>| (&numbers[span.clone()], &ones[..span.len()]);
        let mut sums = Vec::new();
        while spans.iter().any(|span| span.len() > PIECE) {
            let groups = cut(&mut spans)?;
            sums.push(Stored::new(queue, groups.len(), &|index| sum_of(&groups[index]))?);
        }
        let last =
            Stored::new(queue, rows, &|index| sum_of(long.binary_search(&index).map_or(&(0..0), |k| &spans[k])))?;
        Ok(Self { pieces, owners, sums, last })
    }

    pub fn bytes(&self) -> usize {
        [&self.pieces, &self.last].into_iter().chain(&self.sums).map(Stored::bytes).sum()
    }

    /// A matrix of the long rows alone.
    pub fn to_csr(&self, width: usize) -> Result<DeviceCsr<T>> {
        // The pieces lie in order, so only the rows' starts differ.
        let Blocks { pattern, values, .. } = self.pieces.to_csr(width)?.plain;
        let queue = values.queue();
        let owners = IndexArray::upload(queue, &self.owners.iter().map(|&row| row as u32).try_vec()?)?;
        let mut lengths = IndexArray::zeros(queue, self.last.rows)?;
        kernels::join_pieces(Items::new(queue, owners.len()), &pattern.rows.starts, &owners, &mut lengths)?;
        let pattern = Pattern { rows: Segments::new(&lengths)?, columns: pattern.columns.duplicate()?, width };
        Ok(Blocks { pattern: pattern.into(), shape: [1, 1], values }.into())
    }

    /// A few numbers for each long row, whose sum is its product with `x`. On `x`'s queue.
    #[track_caller]
    pub fn partial_sums(&self, x: VectorRef<'_, T>) -> Result<Vector<T>> {
        let mut partial = x.queue().zeros(self.pieces.rows)?;
        self.pieces.product(&x, &mut partial, None)?;
        for sums in &self.sums {
            let mut fewer = x.queue().zeros(sums.rows)?;
            sums.product(&partial, &mut fewer, None)?;
            partial = fewer;
        }
        Ok(partial)
    }
}
