//! Smoothed-aggregation multigrid.

mod coarsen;
mod rows;

use std::{borrow::Cow, fmt};

use super::{Chebyshev, Jacobi, Operator, chebyshev::MARGIN};
use crate::{Context, CsrMatrix, Element, Error, Queue, Result, SparseMatrix, Vector, VectorMut, VectorRef};

/// A level of at most this many rows is solved exactly, by a product with its dense inverse.
const COARSEST: usize = 200;
fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

/// A share of a diagonal entry below which a number is taken for rounding.
fn negligible<T: Element>() -> f64 {
    if size_of::<T::Real>() == size_of::<f32>() { 1e-4 } else { 1e-10 }
}

/// One V-cycle of smoothed-aggregation multigrid with Chebyshev smoothing: a preconditioner whose iteration
/// count hardly grows with the mesh.
///
/// It is meant for symmetric definite or semi-definite matrices of diffusion problems, whose smoothest
/// vector is the constant. The hierarchy is built on the host, on all threads. A cycle runs wholly on the
/// device, the coarsest solve included, so a solver replays it with no wait.
///
/// On several ranks, give each the square block of its own rows and columns. Each then has its own
/// hierarchy, and the iteration count grows with the number of ranks and with the mesh.
///
/// ```
/// use ambivec::{Context, CsrMatrix, SparseMatrix, solver::{Method, Multigrid, Solver}};
/// # fn main() -> ambivec::Result<()> {
/// let (context, n) = (Context::auto()?, 3000);
/// let neighbours = (1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]);
/// let host = CsrMatrix::from_triplets(n, n, neighbours.chain((0..n).map(|i| (i, i, 2.0))))?;
/// let (a, multigrid) = (SparseMatrix::new(&context, &host)?, Multigrid::new(&context, &host)?);
/// let (b, mut x) = (context.vector_from(&vec![1.0; n])?, context.zeros::<f64>(n)?);
/// let report = Solver::new(Method::Cg).preconditioner(&multigrid).solve(&a, &b, &mut x)?;
/// assert!(report.converged() && report.iterations < 20);
/// # Ok(()) }
/// ```
pub struct Multigrid<T: Element> {
    levels: Vec<Level<T>>,
    inverse: SparseMatrix<T>,
    sizes: Vec<(usize, usize)>,
}

struct Level<T: Element> {
    /// Holds the level's matrix too.
    smoother: Chebyshev<T, SparseMatrix<T>>,
    restriction: SparseMatrix<T>,
    prolongation: SparseMatrix<T>,
}

impl<T: Element> Multigrid<T> {
    /// Builds the hierarchy of a square matrix. A diagonal entry that is zero or no finite number is an
    /// error that names its row.
    #[track_caller]
    pub fn new(context: &Context, matrix: &CsrMatrix<T>) -> Result<Self> {
        if matrix.rows() != matrix.columns() {
            let (rows, columns) = (matrix.rows(), matrix.columns());
            return Err(Error::invalid(format!("multigrid needs a square matrix, and this is {rows} by {columns}")));
        }
        let (mut levels, mut sizes, mut a) = (Vec::new(), Vec::new(), Cow::Borrowed(matrix));
        loop {
            let in_level = |error: Error| error.during(format_args!("multigrid, level {}", levels.len()));
            sizes.push((a.rows(), a.nonzeros()));
            let on_device = SparseMatrix::new(context, &a)?;
            let jacobi = Jacobi::new(&on_device.diagonal()?).map_err(in_level)?;
            if a.rows() <= COARSEST {
                return Ok(Self { levels, inverse: SparseMatrix::new(context, &coarsen::invert(&a)?)?, sizes });
            }
            let mut smoother = Chebyshev::new(on_device, jacobi).map_err(in_level)?.degree(knob("DEG", 2.0) as usize)?;
            smoother.bounds.0 = smoother.bounds.1 / knob("RATIO", 6.0);
            let threshold = knob("THETA", 0.25) * knob("DECAY", 0.5).powi(levels.len() as i32);
            let below = coarsen::coarsen(&a, smoother.bounds.1 / MARGIN / knob("OMEGA", 1.0), threshold)?;
            levels.push(Level {
                smoother,
                restriction: SparseMatrix::new(context, &below.restriction)?,
                prolongation: SparseMatrix::new(context, &below.prolongation)?,
            });
            a = Cow::Owned(below.matrix);
        }
    }

    /// The rows and the stored entries of each level's matrix, finest first.
    pub fn levels(&self) -> impl ExactSizeIterator<Item = (usize, usize)> + '_ {
        self.sizes.iter().copied()
    }

    fn cycle(&self, level: usize, b: VectorRef<'_, T>) -> Result<Vector<T>> {
        let Some(Level { smoother, restriction, prolongation }) = self.levels.get(level) else {
            let mut x = b.zeros_like()?;
            return self.inverse.multiply(&b, &mut x).map(|()| x);
        };
        let mut x = smoother.smooth(b, None)?;
        // With no aggregates, there is nothing that smoothing does not reach.
        if restriction.rows() > 0 {
            let (mut residual, mut coarse) = (b.zeros_like::<T>()?, b.queue().zeros(restriction.rows())?);
            smoother.a.multiply(&x, &mut residual)?;
            residual.update(|product| &b - product)?;
            restriction.multiply(&residual, &mut coarse)?;
            let one = T::narrow(1.0);
            prolongation.multiply_add(one, &self.cycle(level + 1, coarse.view())?, one, &mut x)?;
        }
        smoother.smooth(b, Some(x))
    }
}

impl<T: Element> Operator<T> for Multigrid<T> {
    fn apply(&self, queue: &Queue, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
        queue.record(|| x.copy_from(&self.cycle(0, b.on(queue))?))
    }
}

impl<T: Element> fmt::Debug for Multigrid<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Multigrid").field("levels", &self.sizes).finish_non_exhaustive()
    }
}
