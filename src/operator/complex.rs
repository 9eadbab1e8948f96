//! Real operators on complex vectors.

use super::Operator;
use crate::{
    Columns, Error, MultiVector, Number, Queue, Result, VectorMut, VectorRef,
    site::Site,
    sparse::columns::{unweave, weave},
};

/// A real operator as one on complex vectors, for whose two parts it is the same: a real matrix, or the multigrid of
/// one as the preconditioner of a complex system.
///
/// The parts share one pass over a matrix. For that a [`SparseMatrix`](crate::SparseMatrix) stores a copy of itself in
/// compressed rows. An operator of your own gets them as two columns.
///
/// ```
/// use ambivec::{Complex, Context, SparseMatrix, solver::{Operator, complexified}};
/// # fn main() -> ambivec::Result<()> {
/// let context = Context::auto()?;
/// let a = SparseMatrix::from_triplets(&context, 1, 2, [(0, 0, 2.0), (0, 1, 1.0)])?;
/// let (x, mut y) = (context.vector_from(&[Complex::<f64>::I, Complex::ONE])?, context.zeros(1)?);
/// complexified(&a).apply(context.queue(), x.view(), y.view_mut())?;
/// assert_eq!(y.to_vec()?, [Complex::new(1.0, 2.0)]);
/// # Ok(()) }
/// ```
pub fn complexified<T: Number>(real: impl Operator<T::Part>) -> impl Operator<T> {
    Complexified(real)
}

/// For a real type it changes nothing.
pub(crate) struct Complexified<O>(pub O);

impl<T: Number, O: Operator<T::Part>> Operator<T> for Complexified<O> {
    fn shape(&self) -> Option<(usize, usize)> {
        self.0.shape()
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        if !T::IS_COMPLEX {
            return self.0.apply(queue, x.as_real(), y.as_real_mut());
        }
        if let Some((rows, columns)) = self.0.shape() {
            crate::sparse::expect_product(rows, columns, x.len(), y.len())?;
        }
        self.0.apply_to_parts(queue, x.as_real(), y.as_real_mut())
    }

    #[track_caller]
    fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        if !T::IS_COMPLEX {
            return self.0.apply_transposed(queue, x.as_real(), y.as_real_mut());
        }
        let transposed = super::transposed(&self.0);
        transposed.apply_to_parts(queue, x.as_real(), y.as_real_mut())
    }
}

type ApplyColumns<'a, T> = dyn Fn(Columns<'_, T>, &mut MultiVector<T>) -> Result<()> + 'a;

/// [`Operator::apply_to_parts`], by way of `apply` for two columns.
#[track_caller]
pub(crate) fn as_two_columns<T: Number>(
    queue: &Queue,
    x: VectorRef<'_, T>,
    mut y: VectorMut<'_, T>,
    apply: &ApplyColumns<'_, T>,
) -> Result<()> {
    if T::IS_COMPLEX {
        return Err(Error::invalid("the parts of a complex vector need a real operator"));
    }
    let _attributed = Site::attribute_again();
    let halves = |whole: VectorRef<'_, T>| MultiVector::zeros_like(&whole.on(queue).field(..whole.len() / 2)?, 2);
    let (mut inputs, mut outputs) = (halves(x)?, halves(y.view())?);
    queue.record(|| {
        unweave(queue, 2, x, &mut inputs, 0..2)?;
        let own_lines = Site::unattributed();
        apply(inputs.columns(..)?, &mut outputs)?;
        drop(own_lines);
        weave(queue, outputs.columns(..)?, 0..2, &mut y)
    })
}
