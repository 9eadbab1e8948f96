//! Assembly on the device, into a pattern that is worked out once.

use std::fmt;

use super::{CsrMatrix, SparseMatrix, matrix::Values};
use crate::{Context, IndexSet, Number, Readable, Result, Vector, VectorBase, host::TryCollect};

/// A sparse matrix that is summed on the device from triplets whose places stay and whose values change.
///
/// A refill copies nothing to or from the host and uses no atomics. Triplets that share a place are summed
/// in the order given, so every device and every run gives the same bits.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let mut assembly = ambivec::Assembly::new(&context, 2, 2, &[(0, 0), (1, 1), (0, 0)])?;
/// let mut values = context.vector_from(&[1.0, 2.0, 3.0])?;
/// for step in [1.0, 2.0] {
///     values.scale(step)?; // or a kernel of your own, that writes the element matrices
///     assembly.refill(&values)?;
/// }
/// assert_eq!(assembly.matrix().diagonal()?.to_vec()?, [8.0, 4.0]);
/// # Ok(()) }
/// ```
pub struct Assembly<T> {
    matrix: SparseMatrix<T>,
    pattern: CsrMatrix<T>,
    /// The entries row by row, then a zero for the padding and for a diagonal that is not stored.
    sums: Vector<T>,
    /// Where in `sums` each triplet goes.
    targets: IndexSet,
    /// Where in `sums` each of the matrix's arrays finds its numbers.
    sources: Vec<IndexSet>,
}

impl<T: Number> Assembly<T> {
    /// A matrix of zeros with an entry at each `(row, column)`. These may repeat, and come in any order.
    #[track_caller]
    pub fn new(context: &Context, rows: usize, columns: usize, places: &[(usize, usize)]) -> Result<Self> {
        let pattern = CsrMatrix::from_triplets(rows, columns, places.iter().map(|&(i, j)| (i, j, T::default())))?;
        let zero = pattern.nonzeros();
        let slot = |i: usize, j: usize| pattern.position(i, j).unwrap_or(zero);
        let targets: Vec<usize> = places.iter().map(|&(i, j)| slot(i, j)).try_vec()?;
        let mut matrix = SparseMatrix::from_host(context, &pattern, Values::Refilled)?;
        let mut sources = Vec::new();
        for slots in matrix.slots(&slot, zero)? {
            sources.push(IndexSet::new(context, &slots, zero + 1)?);
        }
        let sums = context.zeros(zero + 1)?;
        let targets = IndexSet::new(context, &targets, zero + 1)?;
        Ok(Self { matrix, pattern, sums, targets, sources })
    }

    /// Sets the matrix to the sum of the triplets: one value for each place given to [`new`](Self::new).
    #[track_caller]
    pub fn refill(&mut self, values: &VectorBase<T, impl Readable>) -> Result<()> {
        let queue = values.queue();
        values.expect_len(self.targets.len(), crate::site::Origin::here("refill"))?;
        self.sums.on_mut(queue).fill(T::default())?;
        self.sums.on_mut(queue).scatter_add(values, &self.targets)?;
        for (array, sources) in self.matrix.arrays().zip(&self.sources) {
            array.on_mut(queue).gather(&self.sums, sources)?;
        }
        Ok(())
    }

    /// The matrix as last filled.
    pub fn matrix(&self) -> &SparseMatrix<T> {
        &self.matrix
    }

    /// A copy on the host.
    #[track_caller]
    pub fn to_host(&self) -> Result<CsrMatrix<T>> {
        self.pattern.with_values(self.sums.range(..self.pattern.nonzeros())?.to_vec()?)
    }
}

impl<T> fmt::Debug for Assembly<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Assembly").field("matrix", &self.matrix).field("triplets", &self.targets.len()).finish()
    }
}
