//! Numbers that stay on the device until the host asks.

mod awaited;
mod cell;
mod complex;
mod unreduced;
mod value;

use std::{fmt, marker::PhantomData, ops};

pub(crate) use awaited::Awaited;
pub(crate) use cell::{Cell, SpareCells};
use complex::{Parts, apply};
use num_complex::Complex;
pub(crate) use unreduced::{Batch, MOST_SUMS, queue_partials};
pub(crate) use value::{Leaf, Value};

use crate::{Element, Number, Result, ir::Arith, site::Origin};

/// The result of a reduction, or arithmetic on such results, which may still be on the device.
///
/// Using it as a coefficient costs no wait; only [`get`](Self::get) does. Arithmetic is lazy: the kernel
/// that uses the result works it out. It is done in `f64` whatever `T` is, and rounded to `T` at each use.
///
/// ```
/// # fn main() -> ambivec::Result<()> {
/// let context = ambivec::Context::auto()?;
/// let x = context.vector_from(&[3.0, 4.0])?;
/// let mut y = context.vector_from(&[1.0, 7.0])?;
/// y.axpy(-(x.dot(&y)? / x.dot(&x)?), &x)?; // removes x's part from y, and waits for nothing
/// assert!(f64::abs(x.dot(&y)?.get()?) < 1e-14);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Scalar<T> {
    pub(crate) real: Value,
    /// None where it is known to be zero, which makes arithmetic as cheap as on real numbers.
    imaginary: Option<Value>,
    number: PhantomData<T>,
}

impl<T: Number> Scalar<T> {
    #[inline]
    pub(crate) fn new(real: Value) -> Self {
        Self::of_parts((real, None))
    }

    #[inline]
    pub(crate) fn of_parts((real, imaginary): Parts) -> Self {
        Self { real, imaginary, number: PhantomData }
    }

    /// From the one or two results of a reduction.
    #[inline]
    pub(crate) fn of_results(results: impl IntoIterator<Item = Value>) -> Self {
        let mut results = results.into_iter();
        Self::of_parts((results.next().expect("a reduction has a result"), results.next()))
    }

    /// The number, if it is a plain one on the host.
    #[inline]
    pub(crate) fn number(&self) -> Option<T> {
        match self.parts() {
            (Value::Number(real), None) => Some(T::of_real(*real)),
            (Value::Number(real), Some(Value::Number(imaginary))) => Some(T::from_f64_parts(*real, *imaginary)),
            _ => None,
        }
    }

    /// The number. This waits for the work that makes it, and no other; a second call is free.
    #[track_caller]
    #[inline]
    pub fn get(&self) -> Result<T> {
        if let Some(number) = self.number() {
            return Ok(number);
        }
        let (origin, (real, imaginary)) = (Origin::here("read of a scalar"), self.parts());
        Ok(T::from_f64_parts(real.read(origin)?, imaginary.map_or(Ok(0.0), |part| part.read(origin))?))
    }

    /// The same number, as a coefficient for vectors of the other precision.
    pub fn cast<U: Number<Wide = T::Wide>>(&self) -> Scalar<U> {
        self.retyped()
    }

    /// In any type. A real one drops the imaginary part.
    pub(crate) fn retyped<U: Number>(&self) -> Scalar<U> {
        Scalar::of_parts((self.real.clone(), self.parts().1.filter(|_| U::IS_COMPLEX).cloned()))
    }

    /// The real part, in any type. The library's own code has real numbers among complex ones.
    pub(crate) fn real_as<U: Number>(&self) -> Scalar<U> {
        Scalar::new(self.real.clone())
    }

    /// Works the number out now, into a place of its own. A loop that keeps a scalar for two iterations,
    /// as in `older = old.evaluate()?; old = new`, needs this to be replayed.
    #[track_caller]
    pub fn evaluate(&self) -> Result<Self> {
        let (origin, (real, imaginary)) = (Origin::here("scalar"), self.parts());
        Ok(Self::of_parts((real.evaluate(origin)?, imaginary.map(|part| part.evaluate(origin)).transpose()?)))
    }

    /// An operation on real parts.
    #[track_caller]
    pub(crate) fn apply(op: Arith, operands: &[&Value]) -> Self {
        Self::new(apply(op, operands))
    }

    /// The absolute value.
    #[track_caller]
    #[must_use]
    pub fn abs(&self) -> Self {
        match self.parts() {
            (real, None) => Self::apply(Arith::Abs, &[real]),
            (real, Some(imaginary)) => Self::apply(Arith::Modulus, &[real, imaginary]),
        }
    }

    /// The square root; of a complex number, that with no negative real part.
    #[track_caller]
    #[must_use]
    pub fn sqrt(&self) -> Self {
        let (real, imaginary) = self.parts();
        if T::IS_COMPLEX { Self::of_parts(complex::sqrt(real, imaginary)) } else { Self::apply(Arith::Sqrt, &[real]) }
    }

    /// 1 if this equals `other`, else 0.
    #[track_caller]
    #[must_use]
    pub fn equal(&self, other: impl Into<Self>) -> Self {
        let other = other.into();
        let mut equal = apply(Arith::Equal, &[&self.real, &other.real]);
        if self.parts().1.or(other.parts().1).is_some() {
            equal = apply(Arith::Mul, &[&equal, &self.imaginary().equal(other.imaginary()).real]);
        }
        Self::new(equal)
    }

    /// 1 if this is infinite or NaN, else 0.
    #[track_caller]
    #[must_use]
    pub fn not_finite(&self) -> Self {
        Scalar::<f64>::new(self.size()).abs().less(f64::INFINITY).equal(0.0).real_as()
    }

    /// `then` if this is not zero, else `otherwise`.
    #[track_caller]
    #[must_use]
    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (when, then, otherwise) = (self.size(), then.into(), otherwise.into());
        let mut chosen = Self::apply(Arith::Select, &[&when, &then.real, &otherwise.real]);
        if then.parts().1.or(otherwise.parts().1).is_some() {
            chosen.imaginary =
                Some(apply(Arith::Select, &[&when, &then.imaginary().real, &otherwise.imaginary().real]));
        }
        chosen
    }
}

impl<T: Element> Scalar<T> {
    /// The smaller of the two, or NaN if either is.
    #[track_caller]
    #[must_use]
    pub fn min(&self, other: impl Into<Self>) -> Self {
        Self::apply(Arith::Min, &[&self.real, &other.into().real])
    }

    /// The larger of the two, or NaN if either is.
    #[track_caller]
    #[must_use]
    pub fn max(&self, other: impl Into<Self>) -> Self {
        Self::apply(Arith::Max, &[&self.real, &other.into().real])
    }

    /// 1 if this is less than `other`, else 0.
    #[track_caller]
    #[must_use]
    pub fn less(&self, other: impl Into<Self>) -> Self {
        Self::apply(Arith::Less, &[&self.real, &other.into().real])
    }

    /// 1 if this is at most `other`, else 0.
    #[track_caller]
    #[must_use]
    pub fn less_equal(&self, other: impl Into<Self>) -> Self {
        Self::apply(Arith::LessEqual, &[&self.real, &other.into().real])
    }
}

impl<T: Number> From<T> for Scalar<T> {
    #[inline]
    fn from(number: T) -> Self {
        let [real, imaginary] = number.f64_parts();
        Self::of_parts((Value::Number(real), (imaginary.to_bits() != 0).then_some(Value::Number(imaginary))))
    }
}

impl<T: Number> From<&Scalar<T>> for Scalar<T> {
    #[inline]
    fn from(scalar: &Self) -> Self {
        scalar.clone()
    }
}

impl<T: Number> fmt::Debug for Scalar<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.values().find(|value| !matches!(value, Value::Number(_))).unwrap_or(&self.real) {
            Value::Number(_) => write!(f, "Scalar({:?})", self.cast::<T::Wide>().number().unwrap_or_default()),
            Value::Failed(error) => write!(f, "Scalar({error:?})"),
            Value::Unreduced(_) | Value::Awaited(_) => f.write_str("Scalar(summed over ranks)"),
            Value::Cell(_) | Value::Formula(_) => f.write_str("Scalar(on the device)"),
        }
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        operators!(@one $name $method, [T: Number, R: Into<Scalar<T>>] T, Scalar<T>, R);
        operators!(@one $name $method, [T: Number, R: Into<Scalar<T>>] T, &Scalar<T>, R);
        operators!(@left $name $method, f32, f64, Complex<f32>, Complex<f64>);
    )*};
    (@left $name:ident $method:ident, $($number:ty),*) => {$(
        operators!(@one $name $method, [] $number, $number, Scalar<$number>);
        operators!(@one $name $method, [] $number, $number, &Scalar<$number>);
    )*};
    (@one $name:ident $method:ident, [$($generics:tt)*] $element:ty, $left:ty, $right:ty) => {
        impl<$($generics)*> ops::$name<$right> for $left {
            type Output = Scalar<$element>;

            #[track_caller]
            fn $method(self, right: $right) -> Self::Output {
                let (left, right): (Self::Output, Self::Output) = (self.into(), right.into());
                Scalar::of_parts(complex::combine(Arith::$name, left.parts(), right.parts()))
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Number> ops::Neg for &Scalar<T> {
    type Output = Scalar<T>;

    #[track_caller]
    fn neg(self) -> Scalar<T> {
        Scalar { real: apply(Arith::Neg, &[&self.real]), ..self.conj() }
    }
}

impl<T: Number> ops::Neg for Scalar<T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        -&self
    }
}
