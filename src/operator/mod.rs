//! Anything that can be applied to a vector.

pub(crate) mod complex;
mod constraints;
pub(crate) mod probe;

use std::sync::Arc;

use complex::as_two_columns;
pub use complex::complexified;
pub use constraints::Constraints;

use crate::{
    Columns, DeviceCsr, Error, MultiVector, Number, Queue, Readable, Result, Scalar, SparseMatrix, VectorBase,
    VectorMut, VectorRef, Writable, ledger,
    site::Site,
    sparse::{
        columns::{apply_interleaved, wants_compressed_rows},
        fixed_rows,
    },
};

/// A linear map: a matrix, a matrix-free operator or a preconditioner.
///
/// A solver may record `apply` and replay its work without calling it again, so it must queue the same work
/// for every `x`. One that takes a host view or a raw pointer is called every time.
pub trait Operator<T: Number> {
    /// Sets `y` to the operator times `x`. Both views already use `queue`; `y`'s old entries are unspecified.
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()>;

    /// The lengths of `y` and `x` on this rank, if it knows them. A solver then checks them before it starts.
    fn shape(&self) -> Option<(usize, usize)> {
        None
    }

    /// As [`apply`](Self::apply), for each column. By default they go one by one, in one recording, which merges what
    /// it can. A column's result must not depend on the others, even if they hold NaN.
    #[track_caller]
    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        one_by_one(self, queue, x, y)
    }

    /// As [`apply`](Self::apply), for the parts of a complex vector, whose entries alternate.
    #[doc(hidden)]
    #[track_caller]
    fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        as_two_columns(queue, x, y, &|x, y| self.apply_columns(queue, x, y))
    }

    /// As [`apply`](Self::apply), with the transpose, which is not conjugated. By default that is an error.
    fn apply_transposed(&self, _queue: &Queue, _x: VectorRef<'_, T>, _y: VectorMut<'_, T>) -> Result<()> {
        Err(Error::invalid("this operator has no transposed product"))
    }

    /// Sets those entries of the guess `x` that a row of `A x = b` fixes by itself. CG and MINRES call it first, so
    /// that they can solve a matrix with identity rows whose columns were kept. By default it does nothing.
    fn satisfy_fixed_rows(&self, _b: VectorRef<'_, T>, _x: VectorMut<'_, T>) -> Result<()> {
        Ok(())
    }
}

pub(crate) fn one_by_one<T: Number>(
    operator: &(impl Operator<T> + ?Sized),
    queue: &Queue,
    x: Columns<'_, T>,
    y: &mut MultiVector<T>,
) -> Result<()> {
    x.expect_count(y.count())?;
    let apply = |j| {
        let _own_lines = Site::unattributed();
        operator.apply(queue, x.column(j)?.on(queue), y.column_mut(j)?.on_mut(queue))
    };
    queue.record(|| (0..x.count()).try_for_each(apply))
}

/// An [`Operator`] from a closure.
///
/// ```
/// use ambivec::solver::{Method, Solver, from_fn};
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// // The second difference, with no matrix.
/// let laplacian = from_fn(|_, x, mut y| {
///     y.axpby(2.0, &x, 0.0)?;
///     y.range_mut(1..)?.axpy(-1.0, &x.range(..2)?)?;
///     y.range_mut(..2)?.axpy(-1.0, &x.range(1..)?)
/// });
/// let (b, mut x) = (context.vector_from(&[1.0, 0.0, 1.0])?, context.zeros::<f64>(3)?);
/// assert!(Solver::new(Method::Cg).solve(&laplacian, &b, &mut x)?.converged());
/// # Ok(()) }
/// ```
pub fn from_fn<T: Number>(
    apply: impl Fn(&Queue, VectorRef<'_, T>, VectorMut<'_, T>) -> Result<()>,
) -> impl Operator<T> {
    struct FromFn<F>(F);
    impl<T: Number, F: Fn(&Queue, VectorRef<'_, T>, VectorMut<'_, T>) -> Result<()>> Operator<T> for FromFn<F> {
        fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
            (self.0)(queue, x, y)
        }
    }
    FromFn(apply)
}

/// The transpose of an operator that [has one](Operator::apply_transposed), as an adjoint problem needs.
pub fn transposed<T: Number>(a: impl Operator<T>) -> impl Operator<T> {
    from_fn(move |queue, x, y| a.apply_transposed(queue, x, y))
}

impl<T: Number> Operator<T> for SparseMatrix<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.rows(), self.columns()))
    }

    #[track_caller]
    fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply_transposed(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        if wants_compressed_rows::<T>(queue, x.count()) {
            return self.compressed()?.apply_columns(queue, x, y);
        }
        one_by_one(self, queue, x, y)
    }

    #[track_caller]
    fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.compressed()?.apply_to_parts(queue, x, y)
    }

    #[track_caller]
    fn satisfy_fixed_rows(&self, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<()> {
        if !self.may_have_fixed_rows() || self.rows() != x.len() {
            return Ok(());
        }
        let _attributed = Site::attribute_again();
        let diagonal = ledger::expected(|| self.diagonal())?;
        fixed_rows::satisfy(|x, mut y| self.multiply(&x, &mut y), diagonal.view(), b, x)
    }
}

impl<T: Number> Operator<T> for DeviceCsr<T> {
    fn shape(&self) -> Option<(usize, usize)> {
        Some((self.rows(), self.columns()))
    }

    #[track_caller]
    fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply_transposed(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.multiply(&x, &mut y.on_mut(queue))
    }

    #[track_caller]
    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        if T::IS_COMPLEX {
            return one_by_one(self, queue, x, y);
        }
        apply_interleaved(queue, (self.rows(), self.columns()), x, y, |width, x| {
            let mut y = queue.zeros::<T>(self.rows() * width)?;
            self.view().multiply_from(0, width, (1.0, x.view()), &[], y.view_mut()).map(|()| y)
        })
    }

    #[track_caller]
    fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, mut y: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        self.view().multiply_from(0, 2, (1.0, x), &[], y.on_mut(queue))
    }

    #[track_caller]
    fn satisfy_fixed_rows(&self, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        if [self.rows(), self.columns(), b.len()] == [x.len(); 3] { fixed_rows::satisfy_in(self, b, x) } else { Ok(()) }
    }
}

macro_rules! through {
    ($($pointer:ty),*) => {$(
        impl<T: Number, O: Operator<T> + ?Sized> Operator<T> for $pointer {
            fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
                (**self).apply(queue, x, y)
            }

            fn shape(&self) -> Option<(usize, usize)> {
                (**self).shape()
            }

            fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
                (**self).apply_columns(queue, x, y)
            }

            fn apply_to_parts(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
                (**self).apply_to_parts(queue, x, y)
            }

            fn apply_transposed(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
                (**self).apply_transposed(queue, x, y)
            }

            fn satisfy_fixed_rows(&self, b: VectorRef<'_, T>, x: VectorMut<'_, T>) -> Result<()> {
                (**self).satisfy_fixed_rows(b, x)
            }
        }
    )*};
}

through!(&O, Box<O>, Arc<O>);

/// `y = operator x`, on `y`'s queue. The operator's own lines show in the ledger.
pub(crate) fn apply<T: Number>(
    operator: &dyn Operator<T>,
    x: &VectorBase<T, impl Readable>,
    y: &mut VectorBase<T, impl Writable>,
) -> Result<()> {
    let _own_lines = Site::unattributed();
    let queue = y.queue().clone();
    operator.apply(&queue, x.on(&queue), y.view_mut())
}

/// The same for each column. A single one goes to [`Operator::apply`].
pub(crate) fn apply_columns<T: Number>(
    operator: &dyn Operator<T>,
    queue: &Queue,
    x: Columns<'_, T>,
    y: &mut MultiVector<T>,
) -> Result<()> {
    if [x.count(), y.count()] == [1, 1] {
        return apply(operator, &x.column(0)?, &mut y.column_mut(0)?.on_mut(queue));
    }
    let _own_lines = Site::unattributed();
    operator.apply_columns(queue, x, y)
}

/// The same for vectors that lie apart. Several are copied together, and their results back.
pub(crate) fn apply_each<T: Number>(
    operator: &dyn Operator<T>,
    x: &[VectorRef<'_, T>],
    y: &mut [VectorMut<'_, T>],
) -> Result<()> {
    if let ([x], [y]) = (x, &mut *y) {
        return apply(operator, x, y);
    }
    let (Some(first_x), Some(first_y)) = (x.first(), y.first()) else { return Ok(()) };
    let queue = first_y.queue().clone();
    let mut inputs = MultiVector::zeros_like(&first_x.on(&queue), x.len())?;
    let mut outputs = MultiVector::zeros_like(first_y, y.len())?;
    inputs.columns_mut()?.iter_mut().zip(x).try_for_each(|(input, x)| input.copy_from(x))?;
    apply_columns(operator, &queue, inputs.columns(..)?, &mut outputs)?;
    y.iter_mut().enumerate().try_for_each(|(j, y)| y.copy_from(&outputs.column(j)?))
}

/// An operator from a closure for any number of columns, which sets one vector for each.
pub(crate) struct Columnwise<F>(F);

impl<F> Columnwise<F> {
    pub fn new<T: Number>(apply: F) -> Self
    where
        F: Fn(&Queue, Columns<'_, T>, &mut [VectorMut<'_, T>]) -> Result<()>,
    {
        Self(apply)
    }
}

impl<T: Number, F: Fn(&Queue, Columns<'_, T>, &mut [VectorMut<'_, T>]) -> Result<()>> Operator<T> for Columnwise<F> {
    fn apply(&self, queue: &Queue, x: VectorRef<'_, T>, y: VectorMut<'_, T>) -> Result<()> {
        (self.0)(queue, Columns::single(&x), &mut [y])
    }

    fn apply_columns(&self, queue: &Queue, x: Columns<'_, T>, y: &mut MultiVector<T>) -> Result<()> {
        x.expect_count(y.count())?;
        (self.0)(queue, x, &mut y.columns_mut()?.iter_mut().map(|y| y.on_mut(queue)).collect::<Vec<_>>())
    }
}

/// Reads the real part of a scalar that a solver or preconditioner needs on the host, as `f64`. A strict scope allows that wait.
#[track_caller]
pub(crate) fn read<T: Number>(scalar: &Scalar<T>) -> Result<f64> {
    let _attributed = Site::caller().attribute();
    ledger::expected(|| scalar.real_as::<f64>().get())
}
