//! Arithmetic on complex scalars, as real operations on their parts. So recordings and all-reduces know only real ones.

use super::{Scalar, Value};
use crate::{Number, ir::Arith, site::Origin};

const ZERO: &Value = &Value::Number(0.0);

#[track_caller]
pub(super) fn apply(op: Arith, operands: &[&Value]) -> Value {
    Value::apply(op, operands, Origin::here("scalar arithmetic")).unwrap_or_else(Value::Failed)
}

/// The real part, and the imaginary one unless that is known to be zero.
pub(super) type Parts = (Value, Option<Value>);
type PartsRef<'a> = (&'a Value, Option<&'a Value>);

/// `op` is one of the four basic operations.
#[track_caller]
pub(super) fn combine(op: Arith, (a, b): PartsRef<'_>, (c, d): PartsRef<'_>) -> Parts {
    use Arith::*;
    match (op, b, d) {
        (Add | Sub, b, None) => (apply(op, &[a, c]), b.cloned()),
        (_, Some(b), None) => (apply(op, &[a, c]), Some(apply(op, &[b, c]))),
        (_, None, None) => (apply(op, &[a, c]), None),
        (Add | Sub, b, Some(d)) => (apply(op, &[a, c]), Some(apply(op, &[b.unwrap_or(ZERO), d]))),
        (Mul, None, Some(d)) => (apply(Mul, &[a, c]), Some(apply(Mul, &[a, d]))),
        (Mul, Some(b), Some(d)) => (
            apply(Sub, &[&apply(Mul, &[a, c]), &apply(Mul, &[b, d])]),
            Some(apply(Add, &[&apply(Mul, &[a, d]), &apply(Mul, &[b, c])])),
        ),
        (_, b, Some(d)) => {
            let b = b.unwrap_or(ZERO);
            (
                apply(Add, &[&apply(RealQuotient, &[a, c, d]), &apply(RealQuotient, &[b, d, c])]),
                Some(apply(Sub, &[&apply(RealQuotient, &[b, c, d]), &apply(RealQuotient, &[a, d, c])])),
            )
        }
    }
}

/// The root with no negative real part.
#[track_caller]
pub(super) fn sqrt(a: &Value, b: Option<&Value>) -> Parts {
    use Arith::*;
    let (b, half) = (b.unwrap_or(ZERO), &Value::Number(0.5));
    let [half_a, half_b] = [apply(Mul, &[a, half]), apply(Mul, &[b, half])];
    let greater = &apply(Sqrt, &[&apply(Add, &[&apply(Abs, &[&half_a]), &apply(Modulus, &[&half_a, &half_b])])]);
    let lesser = &apply(Select, &[greater, &apply(Div, &[&half_b, greater]), ZERO]);
    let signed = &apply(Select, &[&apply(Less, &[b, ZERO]), &apply(Neg, &[greater]), greater]);
    let is_left = &apply(Less, &[a, ZERO]);
    (apply(Select, &[is_left, &apply(Abs, &[lesser]), greater]), Some(apply(Select, &[is_left, signed, lesser])))
}

impl<T: Number> Scalar<T> {
    #[inline]
    pub(super) fn parts(&self) -> PartsRef<'_> {
        (&self.real, self.imaginary.as_ref().filter(|_| T::IS_COMPLEX))
    }

    /// Whether it is real whatever the device finds.
    #[cfg(feature = "capi")]
    pub(crate) fn is_real(&self) -> bool {
        self.parts().1.is_none()
    }

    /// What an operation takes for it: the real part, and for a complex type the imaginary one.
    #[inline]
    pub(crate) fn values(&self) -> impl Iterator<Item = &Value> {
        [&self.real].into_iter().chain(T::IS_COMPLEX.then(|| self.imaginary.as_ref().unwrap_or(ZERO)))
    }

    /// A real number that is zero, or not finite, just if this one is.
    #[track_caller]
    pub(crate) fn size(&self) -> Value {
        match self.parts() {
            (real, None) => real.clone(),
            (real, Some(other)) => apply(Arith::Max, &[&apply(Arith::Abs, &[real]), &apply(Arith::Abs, &[other])]),
        }
    }

    /// A real number, such as a norm, as a coefficient for complex vectors.
    pub fn from_real(real: impl Into<Scalar<T::Part>>) -> Self {
        Self::new(real.into().real)
    }

    /// From its two parts. A real type ignores `imaginary`.
    pub fn from_parts(real: impl Into<Scalar<T::Part>>, imaginary: impl Into<Scalar<T::Part>>) -> Self {
        Self::of_parts((real.into().real, T::IS_COMPLEX.then(|| imaginary.into().real)))
    }

    /// The real part.
    pub fn real(&self) -> Scalar<T::Part> {
        Scalar::new(self.real.clone())
    }

    /// The imaginary part.
    pub fn imaginary(&self) -> Scalar<T::Part> {
        Scalar::new(self.parts().1.unwrap_or(ZERO).clone())
    }

    /// The conjugate.
    #[track_caller]
    #[must_use]
    pub fn conj(&self) -> Self {
        let (real, Some(imaginary)) = self.parts() else { return self.clone() };
        Self::of_parts((real.clone(), Some(apply(Arith::Neg, &[imaginary]))))
    }
}
