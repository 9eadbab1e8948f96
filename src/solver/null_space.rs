//! The vectors that a singular matrix takes to zero.

use crate::{
    Error, MultiVector, Number, Readable, Result, Vector, VectorBase, VectorMut, VectorRef, Writable,
    element::epsilon,
    ir::{Arith, Fold},
    operator::{Operator, probe, read},
    site::Site,
};

/// The null space of a symmetric matrix, such as the constants of a pure Neumann problem. Give it to
/// [`Solver::null_space`](super::Solver::null_space).
///
/// ```
/// use ambivec::{Context, SparseMatrix, solver::{Method, NullSpace, Solver}};
/// # fn main() -> ambivec::Result<()> {
/// let context = Context::auto()?;
/// let a = SparseMatrix::from_triplets(&context, 2, 2, [(0, 0, 1.0), (0, 1, -1.0), (1, 0, -1.0), (1, 1, 1.0)])?;
/// let (b, mut x) = (context.vector_from(&[3.0, 1.0])?, context.zeros::<f64>(2)?);
/// let constants = NullSpace::constant(&b)?;
/// assert!(Solver::new(Method::Cg).null_space(&constants).solve(&a, &b, &mut x)?.converged());
/// assert!((x.host()?[0] - 0.5).abs() < 1e-12 && x.sum()?.get()?.abs() < 1e-12);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct NullSpace<T: Number> {
    /// Orthonormal. There is none if the space is empty.
    basis: Option<MultiVector<T>>,
    /// The input for [`probe::row_sizes`].
    noise: Option<Vector<T>>,
}

impl<T: Number> NullSpace<T> {
    /// The span of these vectors, which must be independent.
    #[track_caller]
    pub fn new(vectors: &[VectorRef<'_, T>]) -> Result<Self> {
        let _attributed = Site::caller().attribute();
        let basis = vectors.first().map(|first| MultiVector::zeros_like(first, vectors.len())).transpose()?;
        let mut noise = vectors.first().map(VectorRef::zeros_like).transpose()?;
        noise.iter_mut().try_for_each(probe::fill_with_noise)?;
        // The columns that are still zero remove nothing.
        let mut space = Self { basis, noise };
        for (index, vector) in vectors.iter().enumerate() {
            let mut vector = vector.duplicate()?;
            let left = space.remove_all(&mut vector)?;
            if !(left > 0.0 && left.is_finite()) {
                return Err(Error::invalid(format!(
                    "vector {index} of the null space is zero, not finite, or a combination of those before it"
                )));
            }
            space.basis.iter_mut().try_for_each(|basis| basis.column_mut(index)?.assign(&vector / T::of_real(left)))?;
        }
        Ok(space)
    }

    /// The constants, among vectors such as `like`.
    #[track_caller]
    pub fn constant(like: &VectorBase<T, impl Readable>) -> Result<Self> {
        let mut ones = like.zeros_like()?;
        ones.fill(T::of_real(1.0))?;
        Self::new(&[ones.view()])
    }

    /// Takes from `x` its part in the null space, with no wait on one rank.
    #[track_caller]
    pub fn remove(&self, x: &mut VectorBase<T, impl Writable>) -> Result<()> {
        let _attributed = Site::caller().attribute();
        self.remove_from_each(&mut [x.view_mut()])
    }

    /// The same for several vectors, which share their all-reduces.
    pub(super) fn remove_from_each(&self, x: &mut [VectorMut<'_, T>]) -> Result<()> {
        let Some(basis) = &self.basis else { return Ok(()) };
        (0..basis.count()).try_for_each(|index| {
            let vector = basis.column(index)?;
            x.iter().try_for_each(|x| x.expect_same_ranks(&vector, "a vector and the null space"))?;
            let parts = x.iter().map(|x| vector.on(x.queue()).dot(x)).collect::<Result<Vec<_>>>()?;
            x.iter_mut().zip(parts).try_for_each(|(x, part)| x.axpy(-part, &vector))
        })
    }

    /// An error unless `a` takes each vector to zero, to within `tolerance` of each row's size. Otherwise the solve
    /// would drop a part of `b` that belongs to the problem.
    pub(super) fn expect_of(&self, a: &dyn Operator<T>, tolerance: f64) -> Result<()> {
        let (Some(basis), Some(noise)) = (&self.basis, &self.noise) else { return Ok(()) };
        let sizes = probe::row_sizes(a, noise)?;
        // A floor for the sizes, so that a row whose entries are mere rounding errors cannot fail the test.
        let least = sizes.norm_max()?.real_as::<T>() * T::of_real(epsilon::<T>());
        let mut images = MultiVector::zeros_like(noise, basis.count())?;
        let own_lines = Site::unattributed();
        a.apply_columns(noise.queue(), basis.columns(..)?, &mut images)?;
        drop(own_lines);
        for index in 0..basis.count() {
            let (vector, image) = (basis.column(index)?, images.column(index)?);
            let shares = sizes
                .expr()
                .select(image.expr().abs() / sizes.expr().apply(Arith::Max, [(&least).into()]), T::default());
            let share = read(&(shares.extreme(Fold::Max)? / vector.norm_max()?.real_as()))?;
            if share > tolerance.clamp(epsilon::<T>().sqrt(), 1e-3) {
                return Err(Error::invalid(format!(
                    "vector {index} of the null space is not in the matrix's null space: a row of their product is \
                     {share:.1e} of its terms. A matrix with fixed unknowns needs no null space"
                )));
            }
        }
        Ok(())
    }

    /// Projects twice, as once leaves the rounding error of a large part. Returns the norm of what is left, which is
    /// made zero if it is itself only rounding.
    #[track_caller]
    pub(super) fn remove_all(&self, x: &mut Vector<T>) -> Result<f64> {
        let before = read(&x.norm()?)?;
        (0..2).try_for_each(|_| self.remove(x))?;
        let left = read(&x.norm()?)?;
        if left < 8.0 * epsilon::<T>() * before { x.fill(T::default()).map(|()| 0.0) } else { Ok(left) }
    }
}
