//! Smoothed-aggregation multigrid, built and applied on the device.

mod aggregates;
mod builder;
mod coarsest;
mod counterpart;
mod diagonal;
mod hierarchy;
pub(crate) mod kernels;
mod modes;
mod prepare;
mod smoother;
mod transfer;
mod zeros;

use std::{fmt, marker::PhantomData, sync::Arc};

pub use builder::{MultigridBuilder, Precision};
use hierarchy::{Hierarchy, Settings};
use modes::Modes;
pub use smoother::Smoother;

use crate::{
    Columns, Context, CsrMatrix, DeviceCsr, DeviceMatrix, Error, MultiVector, Number, Queue, Result, Vector, VectorMut,
    VectorRef,
    operator::Operator,
    primitives::{Items, Pattern},
    site::Site,
    sparse::{
        blocks::BlocksRef,
        columns::apply_interleaved,
        patterns,
        spread::{ColumnMap, Ghosts},
    },
};

/// One V-cycle of smoothed-aggregation multigrid: a preconditioner whose iteration count grows only slowly with the
/// mesh.
///
/// It is meant for symmetric definite or semi-definite matrices, of diffusion or of elasticity. The hierarchy is built
/// on the device, and a cycle runs wholly there, so a solver replays it with no wait. It prints its levels.
///
/// For a complex matrix it is that of a real one, which is to `K - k² M + i C` about as `K + k² M + C` is. If you have
/// those parts, build it from their sum, and make it [`complexified`](crate::solver::complexified).
///
/// From a distributed matrix it builds one hierarchy across all ranks, with the same aggregates as on one, and so the same
/// number of iterations. To build, refresh and apply that is collective.
///
/// ```
/// use ambivec::{Context, SparseMatrix, solver::{Method, Multigrid, Solver}};
/// # fn main() -> ambivec::Result<()> {
/// let (context, n) = (Context::auto()?, 3000);
/// let neighbours = (1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
/// let a = SparseMatrix::from_triplets(&context, n, n, neighbours.chain((0..n).map(|i| (i, i, 2.0))))?;
/// let multigrid = Multigrid::builder().build(&a)?;
/// let (b, mut x) = (context.vector_from(&vec![1.0; n])?, context.zeros::<f64>(n)?);
/// let report = Solver::new(Method::Cg).preconditioner(&multigrid).solve(&a, &b, &mut x)?;
/// assert!(report.converged() && report.iterations < 30);
/// # Ok(()) }
/// ```
pub struct Multigrid<T: Number> {
    stored: Stored,
    element: PhantomData<T>,
}

enum Stored {
    Single(Hierarchy<f32>),
    Double(Hierarchy<f64>),
}

/// Evaluates `$body` for the hierarchy, whichever its type.
macro_rules! with_hierarchy {
    ($stored:expr, $hierarchy:ident => $body:expr) => {
        match $stored {
            Stored::Single($hierarchy) => $body,
            Stored::Double($hierarchy) => $body,
        }
    };
}

/// What is told of a level. All but the bytes count all ranks.
#[derive(Clone, Copy)]
struct Summary {
    rows: usize,
    entries: usize,
    block_size: usize,
    ranks: usize,
    bytes: usize,
}

/// This rank's part of the finest level.
struct Finest<'a> {
    rows: usize,
    block_size: usize,
    pattern: &'a Arc<Pattern>,
    ghosts: &'a Ghosts,
    /// The blocks of `D⁻¹`.
    inverse: &'a Vector<f64>,
}

// None of this depends on the caller's type, so it is compiled once.
impl Stored {
    fn new(
        a: BlocksRef<'_, f64>,
        ghosts: &Arc<Ghosts>,
        modes: Option<Modes>,
        settings: Settings,
        precision: Precision,
    ) -> Result<Self> {
        let a = BlocksRef { pattern: &ghosts.owners.counted(a.pattern.clone())?, ..a };
        match precision {
            Precision::Single => Hierarchy::new(a, ghosts, modes, settings).map(Self::Single),
            Precision::Double => Hierarchy::new(a, ghosts, modes, settings).map(Self::Double),
        }
    }

    fn refresh(&mut self, a: BlocksRef<'_, f64>, map: &ColumnMap) -> Result<()> {
        let Finest { pattern, ghosts, .. } = self.finest();
        let is_same = *map == ghosts.map && a.pattern.equals(pattern)?;
        let other = || Error::mismatch("a refresh needs the pattern that multigrid was built for, and this is another");
        ghosts.owners.agree(is_same.then_some(()).ok_or_else(other))?;
        let a = BlocksRef { pattern: &pattern.clone(), ..a };
        with_hierarchy!(self, hierarchy => hierarchy.refresh(a))
    }

    fn cycle(&self, width: usize, c: &Vector<f64>) -> Result<Vector<f64>> {
        with_hierarchy!(self, hierarchy => hierarchy.cycle(0, width, c))
    }

    fn finest(&self) -> Finest<'_> {
        with_hierarchy!(self, hierarchy => {
            let level = &hierarchy.levels[0];
            let (pattern, [block_size, _]) = (hierarchy.given_pattern(), level.scaled.shape);
            Finest { rows: pattern.rows.count() * block_size, block_size, pattern, ghosts: &level.ghosts, inverse: &level.inverse }
        })
    }

    fn depth(&self) -> usize {
        with_hierarchy!(self, hierarchy => hierarchy.levels.len())
    }

    fn summary(&self, depth: usize) -> Summary {
        with_hierarchy!(self, hierarchy => {
            let level = &hierarchy.levels[depth];
            let ([nodes, blocks], [b, _]) = (level.scaled.pattern.rows.whole, level.scaled.shape);
            let ranks = level.ghosts.owners.busy();
            Summary { rows: nodes * b, entries: blocks * b * b, block_size: b, ranks, bytes: level.bytes() }
        })
    }
}

/// Lends the matrix in `f64` and in blocks of `size`, with the numbers of its columns of blocks. Its values are copied only if they are not like that already.
fn in_blocks<T: Number, R>(
    matrix: &DeviceCsr<T>,
    size: usize,
    work: impl FnOnce(BlocksRef<'_, f64>, ColumnMap) -> Result<R>,
) -> Result<R> {
    let in_blocks = |values: VectorRef<'_, f64>| values_in_blocks(matrix, values, size, work);
    if T::IS_COMPLEX {
        return in_blocks(counterpart::values(matrix)?.view());
    }
    matrix.plain.values.with_wide(|values| in_blocks(values.as_real()))
}

fn values_in_blocks<T, R>(
    matrix: &DeviceCsr<T>,
    values: VectorRef<'_, f64>,
    size: usize,
    work: impl FnOnce(BlocksRef<'_, f64>, ColumnMap) -> Result<R>,
) -> Result<R> {
    let [nodes, columns] = matrix.ghosts.map.in_groups(size)?;
    let pattern = &matrix.ghosts.map.translate(&matrix.plain.pattern, &columns)?;
    let full = match &matrix.blocks {
        Some((known, pattern)) if *known == size => Some(pattern.clone()),
        _ => patterns::full_blocks(pattern, size)?,
    };
    match full {
        Some(pattern) => work(BlocksRef { pattern: &pattern, shape: [size; 2], values }, nodes),
        None => {
            let ragged = BlocksRef { pattern, shape: [1, 1], values };
            work(ragged.padded(patterns::touched_blocks(pattern, size)?, size)?.view(), nodes)
        }
    }
}

impl<T: Number> Multigrid<T> {
    /// Puts a host matrix on the device, and builds its hierarchy in [`Precision::Double`], with the other defaults of
    /// [`builder`](Self::builder).
    #[track_caller]
    pub fn new(context: &Context, matrix: &CsrMatrix<T>) -> Result<Self> {
        Self::builder().precision(Precision::Double).build(&DeviceCsr::new(context, matrix)?)
    }

    /// As [`new`](Self::new), in [`Precision::Single`].
    #[track_caller]
    pub fn mixed_precision(context: &Context, matrix: &CsrMatrix<T>) -> Result<Self> {
        Self::builder().build(&DeviceCsr::new(context, matrix)?)
    }

    /// Takes new values of the matrix, and keeps the aggregates and all patterns. A solver replays its loop as before.
    ///
    /// Another pattern, or a value that [`build`](MultigridBuilder::build) would refuse, is an error that changes nothing.
    /// If many entries of a scalar matrix were zero, and one of those no longer is, it is built anew, once.
    /// After any other error, refresh again before use. Once the strong couplings lie elsewhere, a new hierarchy is better.
    #[track_caller]
    pub fn refresh(&mut self, matrix: &impl DeviceMatrix<T>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(|matrix| {
            let Finest { rows, block_size, ghosts, .. } = self.stored.finest();
            let (r, c) = (matrix.rows(), matrix.ghosts.owners.count());
            let fits =
                (r, c) == (rows, rows) && matrix.ghosts.owners.of_groups(block_size).starts == ghosts.owners.starts;
            matrix.ghosts.owners.agree(fits.then_some(()).ok_or_else(|| {
                Error::mismatch(format!(
                    "a refresh needs the pattern that multigrid was built for, of {rows} rows, and this is {r} by {c}"
                ))
            }))?;
            in_blocks(matrix, block_size, |a, map| self.stored.refresh(a, &map))
        })
    }

    /// A cycle on `queue`, for `width` interleaved vectors.
    fn cycle(&self, queue: &Queue, width: usize, b: VectorRef<'_, T>) -> Result<Vector<T::Wide>> {
        let (b, width) = (b.as_real(), width * T::DTYPE.parts());
        let Finest { block_size, inverse, .. } = self.stored.finest();
        let mut c = queue.zeros(b.len())?;
        kernels::multiply_nodes(Items::new(queue, b.len()), inverse, block_size, width.ilog2() as usize, &b, &mut c)?;
        self.stored.cycle(width, &c).map(Vector::into_numbers)
    }

    fn summaries(&self) -> impl ExactSizeIterator<Item = Summary> + '_ {
        (0..self.stored.depth()).map(|depth| self.stored.summary(depth))
    }

    /// The rows and the stored entries of each level's matrix on all ranks, finest first.
    pub fn levels(&self) -> impl ExactSizeIterator<Item = (usize, usize)> + '_ {
        self.summaries().map(|level| (level.rows, level.entries))
    }

    /// The bytes that it holds on this rank's device. The finest pattern counts, even if a [`DeviceCsr`] shares it.
    pub fn bytes(&self) -> usize {
        self.summaries().map(|level| level.bytes).sum()
    }
}

impl<T: Number> Operator<T> for Multigrid<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        let rows = self.stored.finest().rows;
        Some((rows, rows))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        let rows = self.stored.finest().rows;
        crate::sparse::expect_product(rows, rows, b.len(), x.len())?;
        queue.record(|| x.copy_from(&self.cycle(queue, 1, b)?))
    }

    #[track_caller]
    fn apply_columns(&self, queue: &Queue, b: Columns<'_, T>, x: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        let rows = self.stored.finest().rows;
        apply_interleaved(queue, (rows, rows), b, x, |width, b| self.cycle(queue, width, b.view()))
    }

    #[track_caller]
    fn apply_to_parts(&self, queue: &Queue, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        queue.record(|| x.copy_from(&self.cycle(queue, 2, b)?))
    }
}

/// A table of the levels, and their sums relative to the finest. The megabytes are this rank's.
impl<T: Number> fmt::Display for Multigrid<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = |bytes: usize| bytes as f64 / 1e6;
        let on_ranks = self.stored.finest().ghosts.owners.network.is_some();
        writeln!(f, "level        rows      entries  block        MB{}", if on_ranks { "  ranks" } else { "" })?;
        for (depth, Summary { rows, entries, block_size, ranks, bytes }) in self.summaries().enumerate() {
            let ranks = if on_ranks { format!(" {ranks:6}") } else { String::new() };
            writeln!(f, "{depth:5} {rows:11} {entries:12} {block_size:6} {:9.2}{ranks}", megabytes(bytes))?;
        }
        let complexity = |size: fn(Summary) -> usize| {
            self.summaries().map(size).sum::<usize>().max(1) as f64 / size(self.stored.summary(0)).max(1) as f64
        };
        let [grid, operator] = [complexity(|level| level.rows), complexity(|level| level.entries)];
        write!(f, "grid complexity {grid:.2}, operator complexity {operator:.2}, {:.2} MB", megabytes(self.bytes()))
    }
}

impl<T: Number> fmt::Debug for Multigrid<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Multigrid").field("levels", &self.levels().collect::<Vec<_>>()).finish_non_exhaustive()
    }
}
