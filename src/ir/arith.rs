//! The arithmetic of kernels. Every back end gives these very bits, aside from NaN payloads, `Exp`, `Log` and `Pow`.

use crate::element::{modulus, real_quotient};

/// An operation on one, two or three numbers. Nothing is contracted: only `Fma` is fused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Arith {
    Copy,
    Neg,
    Abs,
    Sqrt,
    Add,
    Sub,
    Mul,
    Div,
    /// `a * b`, but zero when `a` is zero, whatever `b` holds.
    Scale,
    /// NaN if either is; -0 is less than +0.
    Min,
    /// NaN if either is; +0 is greater than -0.
    Max,
    /// 1 or 0, as are the other comparisons.
    Less,
    LessEqual,
    Equal,
    /// `a * b + c`, rounded once.
    Fma,
    /// `b` if `a` is not zero, else `c`.
    Select,
    /// This and the next two come from the device's own library, whose last bits differ from others'.
    Exp,
    Log,
    Pow,
    /// This and the next four are for [complex](super::complex) passes. A real one keeps the real part of the result.
    Conj,
    Real,
    Imaginary,
    /// `a + b i`, of their real parts.
    Compose,
    TimesI,
    /// `|a + b i|`. This and the next are for the parts of complex scalars.
    Modulus,
    /// The real part of `a / (b + c i)`.
    RealQuotient,
}

macro_rules! evaluator {
    ($name:ident, $float:ty) => {
        /// Applies the operation; operands past its arity are ignored.
        #[inline(always)]
        pub fn $name(self, a: $float, b: $float, c: $float) -> $float {
            let truth = |holds: bool| if holds { 1.0 } else { 0.0 };
            match self {
                Self::Copy | Self::Conj | Self::Real | Self::Compose => a,
                Self::Imaginary | Self::TimesI => 0.0,
                Self::Modulus => modulus(a.into(), b.into()) as $float,
                Self::RealQuotient => real_quotient(a.into(), b.into(), c.into()) as $float,
                Self::Neg => -a,
                Self::Abs => a.abs(),
                Self::Sqrt => a.sqrt(),
                Self::Add => a + b,
                Self::Sub => a - b,
                Self::Mul => a * b,
                Self::Div => a / b,
                Self::Scale if a == 0.0 => 0.0,
                Self::Scale => a * b,
                Self::Min if a == b => <$float>::from_bits(a.to_bits() | b.to_bits()),
                Self::Max if a == b => <$float>::from_bits(a.to_bits() & b.to_bits()),
                Self::Min if a < b || a.is_nan() => a,
                Self::Max if a > b || a.is_nan() => a,
                Self::Min | Self::Max => b,
                Self::Less => truth(a < b),
                Self::LessEqual => truth(a <= b),
                Self::Equal => truth(a == b),
                Self::Fma => a.mul_add(b, c),
                Self::Select if a != 0.0 => b,
                Self::Select => c,
                Self::Exp => a.exp(),
                Self::Log => a.ln(),
                Self::Pow => a.powf(b),
            }
        }
    };
}

impl Arith {
    evaluator!(on_f32, f32);
    evaluator!(on_f64, f64);

    /// How many operands the operation uses.
    pub fn arity(self) -> usize {
        match self {
            Self::Copy | Self::Neg | Self::Abs | Self::Sqrt | Self::Exp | Self::Log => 1,
            Self::Conj | Self::Real | Self::Imaginary | Self::TimesI => 1,
            Self::Fma | Self::Select | Self::RealQuotient => 3,
            _ => 2,
        }
    }
}
