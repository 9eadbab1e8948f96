//! A method's vectors and scalars, with one for each right-hand side that is still running.
//!
//! Each operation goes through all columns before the next begins. So they share each product, and each all-reduce.

use std::ops;

use crate::{
    Expr, MultiVector, Number, Queue, Result, Scalar, VectorMut, VectorRef,
    ir::Arith,
    operator::{Operator, apply_columns},
};

/// A coefficient: the same for all columns, or one for each.
pub(super) trait Coefficient<T> {
    fn of(&self, column: usize) -> Scalar<T>;
}

pub(super) struct Scalars<T>(pub Vec<Scalar<T>>);

impl<T: Number> Coefficient<T> for T {
    fn of(&self, _: usize) -> Scalar<T> {
        Scalar::from(*self)
    }
}

impl<T: Number> Coefficient<T> for Scalars<T> {
    fn of(&self, column: usize) -> Scalar<T> {
        self.0[column].clone()
    }
}

impl<T: Number> Coefficient<T> for &Scalars<T> {
    fn of(&self, column: usize) -> Scalar<T> {
        self.0[column].clone()
    }
}

/// The methods are those of [`Scalar`]. Roots, extremes and comparisons are for numbers that are real, whatever `T` is.
impl<T: Number> Scalars<T> {
    pub fn all(number: T, count: usize) -> Self {
        Self(vec![number.into(); count])
    }

    pub fn map<U>(&self, each: impl Fn(&Scalar<T>, usize) -> Scalar<U>) -> Scalars<U> {
        Scalars(self.0.iter().zip(0..).map(|(scalar, j)| each(scalar, j)).collect())
    }

    pub fn real_as<U: Number>(&self) -> Scalars<U> {
        self.map(|a, _| a.real_as())
    }

    fn on_real_parts(&self, op: Arith, other: impl Coefficient<T>) -> Self {
        self.map(|a, j| Scalar::apply(op, &[&a.real, &other.of(j).real]))
    }

    pub fn evaluate(&self) -> Result<Self> {
        self.0.iter().map(Scalar::evaluate).collect::<Result<_>>().map(Self)
    }

    pub fn abs(&self) -> Self {
        self.map(|a, _| a.abs())
    }

    pub fn sqrt(&self) -> Self {
        self.map(|a, _| Scalar::apply(Arith::Sqrt, &[&a.real]))
    }

    pub fn not_finite(&self) -> Self {
        self.map(|a, _| a.not_finite())
    }

    pub fn max(&self, other: impl Coefficient<T>) -> Self {
        self.on_real_parts(Arith::Max, other)
    }

    pub fn less(&self, other: impl Coefficient<T>) -> Self {
        self.on_real_parts(Arith::Less, other)
    }

    pub fn less_equal(&self, other: impl Coefficient<T>) -> Self {
        self.on_real_parts(Arith::LessEqual, other)
    }

    pub fn equal(&self, other: impl Coefficient<T>) -> Self {
        self.map(|a, j| a.equal(other.of(j)))
    }

    pub fn select(&self, then: impl Coefficient<T>, otherwise: impl Coefficient<T>) -> Self {
        self.map(|a, j| a.select(then.of(j), otherwise.of(j)))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        operators!(@one $name $method, Scalars<T>);
        operators!(@one $name $method, &Scalars<T>);
    )*};
    (@one $name:ident $method:ident, $left:ty) => {
        impl<T: Number, R: Coefficient<T>> ops::$name<R> for $left {
            type Output = Scalars<T>;

            fn $method(self, right: R) -> Scalars<T> {
                self.map(|left, j| ops::$name::$method(left, right.of(j)))
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Number> ops::Neg for &Scalars<T> {
    type Output = Scalars<T>;

    fn neg(self) -> Scalars<T> {
        self.map(|a, _| -a)
    }
}

/// Keeps the entries whose flag is set.
pub(super) fn keep<E>(entries: &mut Vec<E>, kept: &[bool]) {
    let mut kept = kept.iter();
    entries.retain(|_| kept.next() == Some(&true));
}

pub(super) struct Vectors<T> {
    all: MultiVector<T>,
    queue: Queue,
}

/// Most methods are those of [`Vector`](crate::Vector).
impl<T: Number> Vectors<T> {
    pub fn new(model: VectorRef<'_, T>, count: usize) -> Result<Self> {
        Ok(Self { all: MultiVector::zeros_like(&model, count)?, queue: model.queue().clone() })
    }

    pub fn count(&self) -> usize {
        self.all.count()
    }

    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    pub fn column(&self, column: usize) -> Result<VectorRef<'_, T>> {
        self.all.column(column)
    }

    pub fn columns_mut(&mut self) -> Result<Vec<VectorMut<'_, T>>> {
        self.all.columns_mut()
    }

    pub fn for_each(&mut self, mut each: impl FnMut(VectorMut<'_, T>, usize) -> Result<()>) -> Result<()> {
        (0..self.count()).try_for_each(|j| each(self.all.column_mut(j)?, j))
    }

    /// Keeps the columns whose flag is set. At least one is.
    pub fn keep(&mut self, kept: &[bool]) -> Result<()> {
        let sources: Vec<usize> = (0..kept.len()).filter(|j| kept[*j]).collect();
        if sources.len() < kept.len() {
            let mut fewer = Self::new(self.column(0)?, sources.len())?;
            fewer.for_each(|mut y, j| y.copy_from(&self.column(sources[j])?))?;
            *self = fewer;
        }
        Ok(())
    }

    pub fn zeros_like(&self) -> Result<Self> {
        Self::new(self.column(0)?, self.count())
    }

    pub fn duplicate(&self) -> Result<Self> {
        let mut copy = self.zeros_like()?;
        copy.copy_from(self).map(|()| copy)
    }

    pub fn copy_from(&mut self, x: &Self) -> Result<()> {
        self.for_each(|mut y, j| y.copy_from(&x.column(j)?))
    }

    /// `self = x / a`, for a real `a`.
    pub fn divide(&mut self, x: &Self, a: &Scalars<T>) -> Result<()> {
        self.for_each(|mut y, j| y.assign(divided(x.column(j)?.expr(), a.of(j))))
    }

    pub fn axpy(&mut self, a: impl Coefficient<T>, x: &Self) -> Result<()> {
        self.for_each(|mut y, j| y.axpy(a.of(j), &x.column(j)?))
    }

    pub fn axpby(&mut self, a: impl Coefficient<T>, x: &Self, b: impl Coefficient<T>) -> Result<()> {
        self.for_each(|mut y, j| y.axpby(a.of(j), &x.column(j)?, b.of(j)))
    }

    fn sums(
        &self,
        y: &Self,
        sum: impl Fn(VectorRef<'_, T>, VectorRef<'_, T>) -> Result<Scalar<T>>,
    ) -> Result<Scalars<T>> {
        (0..self.count()).map(|j| sum(self.column(j)?, y.column(j)?)).collect::<Result<_>>().map(Scalars)
    }

    pub fn dot(&self, y: &Self) -> Result<Scalars<T>> {
        self.sums(y, |x, y| x.dot(&y))
    }

    pub fn dot_unconjugated(&self, y: &Self) -> Result<Scalars<T>> {
        self.sums(y, |x, y| x.dot_unconjugated(&y))
    }

    /// For a dot product that is real but for rounding.
    pub fn real_dot(&self, y: &Self) -> Result<Scalars<T>> {
        self.sums(y, |x, y| x.real_dot(&y))
    }
}

/// `x / a` for a real `a`, which is no reason for a complex division at each entry.
pub(super) fn divided<T: Number>(x: Expr<'_, T>, a: Scalar<T>) -> Expr<'_, T> {
    if T::IS_COMPLEX { x * (Scalar::from(T::of_real(1.0)) / a) } else { x / a }
}

/// `y = A x`.
pub(super) fn apply<T: Number>(a: &dyn Operator<T>, x: &Vectors<T>, y: &mut Vectors<T>) -> Result<()> {
    apply_columns(a, &y.queue, x.all.columns(..)?, &mut y.all)
}

/// `y = M x`, or a copy if there is no preconditioner.
pub(super) fn precondition<T: Number>(m: Option<&dyn Operator<T>>, x: &Vectors<T>, y: &mut Vectors<T>) -> Result<()> {
    match m {
        Some(m) => apply(m, x, y),
        None => y.copy_from(x),
    }
}
