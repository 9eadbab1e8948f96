//! Incomplete LU factors, made and applied on the device.

mod factor;
mod fill;
pub(crate) mod kernels;
mod triangles;

use std::{fmt, sync::Arc};

use factor::Factorisation;
use triangles::Triangles;

use crate::{
    DeviceCsr, DeviceMatrix, Error, Number, Queue, Result, VectorMut, VectorRef,
    operator::Operator,
    primitives::Pattern,
    site::Site,
    sparse::{
        expect_product,
        spread::{GhostUpdate, Ghosts, joined},
    },
};

const MOST_FILL: usize = 10;
const MOST_SWEEPS: usize = 1000;

/// An incomplete LU factorisation with levels of fill, in the order of the rows and without pivoting: a preconditioner
/// for GMRES and BiCGStab.
///
/// The CPU solves with the two triangles exactly. A GPU would idle in that, so it takes [Jacobi sweeps](Self::with_sweeps)
/// on them, as every device does in reproducible mode. Either way a solver replays it with no wait.
///
/// For a distributed matrix it is restricted Schwarz: each rank factors its own rows and those of its ghosts, and keeps
/// its own part of the solution. To make, refresh and apply that is collective.
///
/// ```
/// use ambivec::{Context, SparseMatrix, solver::{Ilu, Method, Solver}};
/// # fn main() -> ambivec::Result<()> {
/// let (context, n) = (Context::auto()?, 100);
/// let neighbours = (1..n).flat_map(|i| [(i, i - 1, -1.5), (i - 1, i, -0.5)]);
/// let a = SparseMatrix::from_triplets(&context, n, n, neighbours.chain((0..n).map(|i| (i, i, 2.5))))?;
/// let ilu = Ilu::new(&a, 1)?;
/// let (b, mut x) = (context.vector_from(&vec![1.0; n])?, context.zeros::<f64>(n)?);
/// let report = Solver::new(Method::Gmres).preconditioner(&ilu).solve(&a, &b, &mut x)?;
/// assert!(report.converged() && report.iterations < 8);
/// # Ok(()) }
/// ```
pub struct Ilu<T: Number> {
    /// Those of the matrix, by which a refresh knows it.
    pattern: Arc<Pattern>,
    ghosts: Arc<Ghosts>,
    update: Option<Box<dyn GhostUpdate>>,
    factorisation: Factorisation,
    triangles: Triangles<T::Wide>,
}

impl<T: Number> Ilu<T> {
    /// Factors a square matrix, on its device. With a `fill` of 0 the factors have its pattern; each level up to 10 adds
    /// the entries that eliminating the earlier ones would make. The host reads only a few sizes.
    ///
    /// A pivot that is all but zero is [replaced](Self::repaired_pivots). A row of zeros, an entry that is no finite
    /// number and factors that overflow are errors that name the row.
    #[track_caller]
    pub fn new(matrix: &impl DeviceMatrix<T>, fill: usize) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(|matrix| {
            let ghosts = matrix.ghosts.clone();
            let (rows, columns) = (matrix.rows(), ghosts.owners.count());
            ghosts.owners.agree(match fill {
                _ if rows != columns => {
                    Err(Error::invalid(format!("ILU needs a square matrix, and this is {rows} by {columns}")))
                }
                ..=MOST_FILL => Ok(()),
                _ => Err(Error::invalid(format!("ILU takes from 0 to {MOST_FILL} levels of fill, not {fill}"))),
            })?;
            let factorisation = Factorisation::new(&matrix.plain.pattern, &ghosts, fill)?;
            let mut ilu = Self {
                pattern: matrix.plain.pattern.clone(),
                update: ghosts.update(T::DTYPE.parts())?,
                triangles: Triangles::new(&factorisation.pattern)?,
                factorisation,
                ghosts,
            };
            ilu.fill(matrix)?;
            ilu.triangles.choose_sweeps().map(|()| ilu)
        })
    }

    fn fill(&mut self, matrix: &DeviceCsr<T>) -> Result<()> {
        let factors = self.factorisation.compute(matrix.plain.view(), &self.ghosts)?;
        self.triangles.fill(&self.factorisation, &factors)
    }

    /// Takes new values of the matrix, and keeps the patterns and the sweeps. A solver replays its loop as before.
    /// Another pattern, or any error that names a row, changes nothing.
    #[track_caller]
    pub fn refresh(&mut self, matrix: &impl DeviceMatrix<T>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        matrix.with_csr(|matrix| {
            let is_same = matrix.ghosts.map == self.ghosts.map && matrix.plain.pattern.equals(&self.pattern)?;
            let other = || Error::mismatch("a refresh needs the pattern that ILU was made for, and this is another");
            matrix.ghosts.owners.agree(is_same.then_some(()).ok_or_else(other))?;
            self.fill(matrix)
        })
    }

    /// Takes so many Jacobi sweeps on each triangle, from 1 to 1000, on any device. More come nearer to an exact solve.
    /// By default a GPU takes as many as the error needs to fall by 50, but at most 20.
    pub fn with_sweeps(mut self, sweeps: usize) -> Result<Self> {
        if !(1..=MOST_SWEEPS).contains(&sweeps) {
            return Err(Error::invalid(format!("ILU takes from 1 to {MOST_SWEEPS} sweeps, not {sweeps}")));
        }
        self.triangles.sweeps = Some(sweeps);
        Ok(self)
    }

    /// The entries of both factors on this rank.
    pub fn nonzeros(&self) -> usize {
        self.factorisation.pattern.rows.entries
    }

    /// How many of this rank's pivots were below 1e-10 times their row's greatest entry. Each became a hundredth of that.
    pub fn repaired_pivots(&self) -> usize {
        self.triangles.repaired
    }
}

impl<T: Number> Operator<T> for Ilu<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.ghosts.owners.count(), self.ghosts.owners.count()))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        let map = &self.ghosts.map;
        expect_product(map.owned().len(), map.owned().len(), b.len(), x.len())?;
        queue.record(|| {
            let mut all = queue.zeros::<T::Wide>(b.len())?;
            all.copy_from(&b.range(..)?)?;
            if let Some(update) = &self.update {
                let mut ghosts = queue.zeros::<T::Wide>(map.ghosts.len())?;
                update.forward(all.as_real(), ghosts.as_real_mut(), &mut || Ok(()))?;
                all = joined(all.view(), &ghosts, map.below)?;
            }
            x.copy_from(&self.triangles.solve(all)?.range(map.owned())?)
        })
    }
}

impl<T: Number> fmt::Debug for Ilu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ilu")
            .field("nonzeros", &self.nonzeros())
            .field("sweeps", &self.triangles.sweeps)
            .field("repaired_pivots", &self.repaired_pivots())
            .finish_non_exhaustive()
    }
}
