//! Entries of the solution that are prescribed, as on a Dirichlet boundary.

use super::{Columnwise, Operator, apply, apply_each};
use crate::{
    CsrMatrix, Error, Number, Readable, Result, Vector, VectorBase, Writable,
    host::{TryCollect, zeros},
    site::Site,
};

/// Turns `A x = b` into the system in which some entries of `x` are given, and keeps it symmetric.
///
/// `A` itself is left alone, so it may be matrix-free, distributed or [refilled](crate::Assembly).
///
/// ```
/// use ambivec::{Context, SparseMatrix, solver::{Constraints, Method, Solver}};
/// # fn main() -> ambivec::Result<()> {
/// let context = Context::auto()?;
/// let springs = (0..2).flat_map(|i| [(i, i, 1.0), (i, i + 1, -1.0), (i + 1, i, -1.0), (i + 1, i + 1, 1.0)]);
/// let a = SparseMatrix::from_triplets(&context, 3, 3, springs)?;
/// let (mut x, mut b) = (context.vector_from(&[2.0, 0.0, 4.0])?, context.zeros::<f64>(3)?);
/// let ends = Constraints::new(&x, &[0, 2])?;
/// ends.lift(&a, &x, &mut b)?;
/// assert!(Solver::new(Method::Cg).solve(&ends.operator(&a), &b, &mut x)?.converged());
/// assert_eq!(x.to_vec()?, [2.0, 3.0, 4.0]);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Constraints<T: Number> {
    /// One at each constrained entry. Unlike a scatter, a select on this mask merges with the passes around it.
    mask: Vector<T>,
    fixed: Vec<bool>,
}

impl<T: Number> Constraints<T> {
    /// Constrains these entries, on this rank, of vectors such as `like`. They may repeat.
    #[track_caller]
    pub fn new(like: &VectorBase<T, impl Readable>, entries: &[usize]) -> Result<Self> {
        let mut fixed = zeros::<bool>(like.len())?;
        let mut mask = like.zeros_like()?;
        for &entry in entries {
            let outside = || Error::invalid(format!("constrained entry {entry} is not below {}", like.len()));
            *fixed.get_mut(entry).ok_or_else(outside)? = true;
        }
        mask.copy_from_slice(&fixed.iter().map(|&is| T::of_real(u8::from(is).into())).try_vec()?)?;
        Ok(Self { mask, fixed })
    }

    /// Sets the constrained entries of `x` to `value`: to one, say, in a diagonal for [`Jacobi`](crate::solver::Jacobi).
    #[track_caller]
    pub fn fill(&self, x: &mut VectorBase<T, impl Writable>, value: T) -> Result<()> {
        x.update(|x| self.mask.expr().select(value, x))
    }

    /// Makes `b` the right-hand side for [`operator`](Self::operator), so that the solution takes the
    /// constrained entries of `values`. Its other entries are not used.
    #[track_caller]
    pub fn lift(
        &self,
        a: &dyn Operator<T>,
        values: &VectorBase<T, impl Readable>,
        b: &mut VectorBase<T, impl Writable>,
    ) -> Result<()> {
        let _attributed = Site::caller().attribute();
        let (mut known, mut image) = (b.zeros_like::<T>()?, b.zeros_like::<T>()?);
        known.assign(self.mask.expr().select(values, T::default()))?;
        apply(a, &known, &mut image)?;
        b.update(|b| self.mask.expr().select(&known, b - &image))
    }

    /// `a`, with the rows and columns of the identity at the constrained entries.
    pub fn operator(&self, a: impl Operator<T>) -> impl Operator<T> {
        Columnwise::new(move |queue, x, y| {
            let _attributed = Site::attribute_again();
            let x = x.each()?;
            let mut free = x.iter().map(|x| x.on(queue).zeros_like::<T>()).collect::<Result<Vec<_>>>()?;
            free.iter_mut().zip(&x).try_for_each(|(free, x)| free.assign(self.mask.expr().select(T::default(), x)))?;
            apply_each(&a, &free.iter().map(Vector::view).collect::<Vec<_>>(), y)?;
            y.iter_mut().zip(&x).try_for_each(|(y, x)| y.update(|y| self.mask.expr().select(x, y)))
        })
    }

    /// The matrix of [`operator`](Self::operator), for [`Multigrid`](crate::solver::Multigrid).
    pub fn matrix(&self, a: &CsrMatrix<T>) -> Result<CsrMatrix<T>> {
        let fixed = &self.fixed;
        let n = fixed.len();
        let (rows, columns) = (a.rows(), a.columns());
        if (rows, columns) != (n, n) {
            return Err(Error::mismatch(format!("constraints on {n} entries meet a {rows} by {columns} matrix")));
        }
        let row = |i: usize| {
            let kept = a.row(i).filter(move |&(j, _)| !fixed[i] && !fixed[j]);
            kept.chain(fixed[i].then_some((i, T::of_real(1.0)))).map(move |(j, value)| (i, j, value))
        };
        CsrMatrix::from_triplets(n, n, (0..n).flat_map(row))
    }
}
