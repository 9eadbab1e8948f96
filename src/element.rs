//! The types that a vector can hold.

use std::{
    fmt::{Debug, Display},
    ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign},
};

use num_complex::Complex;

/// The type of the entries of an array, where it is known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dtype {
    /// `f32`
    F32,
    /// `f64`
    F64,
    /// `Complex<f32>`
    C32,
    /// `Complex<f64>`
    C64,
}

impl Dtype {
    pub(crate) const ALL: [Self; 4] = [Self::F32, Self::F64, Self::C32, Self::C64];

    pub(crate) const fn size(self) -> usize {
        self.parts() * if self.is_single() { 4 } else { 8 }
    }

    pub(crate) const fn is_single(self) -> bool {
        matches!(self, Self::F32 | Self::C32)
    }

    pub(crate) const fn is_complex(self) -> bool {
        matches!(self, Self::C32 | Self::C64)
    }

    /// How many real numbers make one.
    pub(crate) const fn parts(self) -> usize {
        1 + self.is_complex() as usize
    }

    /// The type of those.
    pub(crate) const fn part(self) -> Self {
        if self.is_single() { Self::F32 } else { Self::F64 }
    }

    /// Its name in the source of a kernel. `kernels/complex.h` declares the complex ones.
    pub(crate) const fn in_source(self) -> &'static str {
        ["float", "double", "AvComplex<float>", "AvComplex<double>"][self as usize]
    }

    /// The same kind of number, in the other precision.
    pub(crate) const fn other_precision(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }
}

/// Evaluates `$body` with `$T` naming the type of a [`Dtype`].
macro_rules! with_type {
    ($ty:expr, $T:ident => $body:expr) => {
        $crate::element::with_type!(@each $ty, $T => $body;
            F32 f32, F64 f64, C32 num_complex::Complex<f32>, C64 num_complex::Complex<f64>)
    };
    (@each $ty:expr, $T:ident => $body:expr; $($name:ident $number:ty),*) => {
        match $ty {$(
            $crate::element::Dtype::$name => {
                type $T = $number;
                $body
            }
        )*}
    };
}
pub(crate) use with_type;

/// The same, for the type of its parts.
macro_rules! with_real_type {
    ($ty:expr, $T:ident => $body:expr) => {
        if $ty.is_single() {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(crate) use with_real_type;

/// A type that a [`Vector`](crate::Vector) can hold: `f32`, `f64`, or a [`Complex`] of either. The trait is sealed.
///
/// What has no meaning for complex numbers asks for an [`Element`]:
///
/// ```compile_fail
/// fn least(x: &ambivec::Vector<ambivec::Complex<f64>>) {
///     x.min();
/// }
/// ```
///
/// Nor does a copy drop the imaginary parts. [`assign_real`](crate::VectorBase::assign_real) does.
///
/// ```compile_fail
/// fn copy(x: &ambivec::Vector<ambivec::Complex<f64>>, y: &mut ambivec::Vector<f64>) {
///     y.copy_from(x);
/// }
/// ```
pub trait Number: sealed::Stored + Copy + Default + PartialEq + Debug + Display + Send + Sync + 'static {
    /// The type of the real and imaginary parts, and of a norm.
    type Part: Element<Real = Self::Part> + PartialOrd + Into<f64>;
    /// The same kind of number, in double precision.
    type Wide: Wide;

    /// Whether it has an imaginary part.
    const IS_COMPLEX: bool = Self::DTYPE.is_complex();

    #[doc(hidden)]
    fn widen(self) -> Self::Wide;

    #[doc(hidden)]
    fn narrow(value: Self::Wide) -> Self;

    /// The nearest number of this type. A real one ignores `imaginary`.
    #[inline]
    fn from_f64_parts(real: f64, imaginary: f64) -> Self {
        Self::narrow(Wide::compose(real, imaginary))
    }

    /// The real and the imaginary part.
    #[inline]
    fn f64_parts(self) -> [f64; 2] {
        [self.widen().re(), self.widen().im()]
    }

    #[doc(hidden)]
    #[inline]
    fn of_real(real: f64) -> Self {
        Self::from_f64_parts(real, 0.0)
    }
}

/// A real [`Number`]: `f32` or `f64`. The trait is sealed.
pub trait Element: Number<Part = <Self as Element>::Real, Wide = f64> {
    /// The type of a norm of such elements.
    type Real: Element<Real = Self::Real> + PartialOrd + Into<f64>;
}

/// Whether `T` has single precision, which decides what counts as rounding.
pub(crate) const fn is_single<T: Number>() -> bool {
    T::DTYPE.is_single()
}

/// The distance from 1 to the next number of `T`.
pub(crate) const fn epsilon<T: Number>() -> f64 {
    if is_single::<T>() { f32::EPSILON as f64 } else { f64::EPSILON }
}

pub(crate) mod sealed {
    /// This gets no member with a common name: in a caller's generic code it would clash with those of other traits.
    pub trait Stored: bytemuck::Pod {
        #[doc(hidden)]
        const DTYPE: super::Dtype;
    }
}

/// `f64` or `Complex<f64>`, in which the library does its own arithmetic. `kernels/complex.h` has the GPU's.
pub trait Wide:
    Number<Part = f64, Wide = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Mul<f64, Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
{
    /// A real type ignores `imaginary`.
    fn compose(real: f64, imaginary: f64) -> Self;
    /// The real part.
    fn re(self) -> f64;
    /// The imaginary part.
    fn im(self) -> f64;
    /// The absolute value, free of overflow and underflow.
    fn abs(self) -> f64;
    /// The quotient, free of overflow and underflow.
    fn over(self, divisor: Self) -> Self;

    /// The conjugate.
    #[inline(always)]
    fn conj(self) -> Self {
        Self::compose(self.re(), -self.im())
    }

    /// Whether both parts are.
    #[inline(always)]
    fn is_finite(self) -> bool {
        self.re().is_finite() && self.im().is_finite()
    }
}

/// `2^exponent`, for the exponents of normal numbers.
pub(crate) const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A power of two that brings the greater of `a` and `b` to where its square is a normal number.
#[inline(always)]
pub(crate) fn rescaling(a: f64, b: f64, exponent: i64) -> f64 {
    let size = a.abs().max(b.abs());
    if size > power_of_two(500) {
        power_of_two(-exponent)
    } else if size < power_of_two(-500) {
        power_of_two(exponent)
    } else {
        1.0
    }
}

/// `|a + b i|`. Unlike the system's `hypot`, this rounds alike everywhere.
#[inline(always)]
pub(crate) fn modulus(a: f64, b: f64) -> f64 {
    let scale = rescaling(a, b, 600);
    ((a * scale) * (a * scale) + (b * scale) * (b * scale)).sqrt() / scale
}

/// The real part of `a / (c + d i)`. A complex quotient is four of these, none of which is greater than it.
#[inline(always)]
pub(crate) fn real_quotient(a: f64, c: f64, d: f64) -> f64 {
    let scale = rescaling(c, d, 500);
    let (c, d) = (c * scale, d * scale);
    let divisor = if d == 0.0 { c } else { c + d * (d / c) };
    a * scale.max(1.0) / divisor * scale.min(1.0)
}

impl Wide for f64 {
    #[inline(always)]
    fn compose(real: f64, _: f64) -> Self {
        real
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self
    }

    #[inline(always)]
    fn im(self) -> f64 {
        0.0
    }

    #[inline(always)]
    fn abs(self) -> f64 {
        self.abs()
    }

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }
}

impl Wide for Complex<f64> {
    #[inline(always)]
    fn compose(real: f64, imaginary: f64) -> Self {
        Self::new(real, imaginary)
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self.re
    }

    #[inline(always)]
    fn im(self) -> f64 {
        self.im
    }

    #[inline]
    fn abs(self) -> f64 {
        modulus(self.re, self.im)
    }

    #[inline]
    fn over(self, Self { re: c, im: d }: Self) -> Self {
        let Self { re: a, im: b } = self;
        Self::new(real_quotient(a, c, d) + real_quotient(b, d, c), real_quotient(b, c, d) - real_quotient(a, d, c))
    }
}

macro_rules! numbers {
    ($($part:ty, $real:ident, $complex:ident;)*) => {$(
        impl sealed::Stored for $part {
            const DTYPE: Dtype = Dtype::$real;
        }

        impl Number for $part {
            type Part = Self;
            type Wide = f64;

            #[inline]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline]
            fn narrow(value: f64) -> Self {
                value as Self
            }
        }

        impl Element for $part {
            type Real = Self;
        }

        impl sealed::Stored for Complex<$part> {
            const DTYPE: Dtype = Dtype::$complex;
        }

        impl Number for Complex<$part> {
            type Part = $part;
            type Wide = Complex<f64>;

            #[inline]
            fn widen(self) -> Complex<f64> {
                Complex::new(self.re.into(), self.im.into())
            }

            #[inline]
            fn narrow(value: Complex<f64>) -> Self {
                Self::new(value.re as $part, value.im as $part)
            }
        }
    )*};
}

numbers! {
    f32, F32, C32;
    f64, F64, C64;
}
