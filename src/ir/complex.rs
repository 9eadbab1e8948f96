//! What the operations mean in a complex pass. `kernels/complex.h` is the twin of this on the GPU.
//!
//! Comparisons and extremes take the real parts. Only the library's own code has them on complex numbers.

use num_complex::Complex;

use super::Arith;
use crate::element::{Number, Wide, modulus, rescaling};

/// The root with no negative real part.
fn sqrt(z: Complex<f64>) -> Complex<f64> {
    let scale = rescaling(z.re, z.im, 600);
    let greater = ((z.re.abs() * scale + modulus(z.re * scale, z.im * scale)) / 2.0).sqrt() / scale.sqrt();
    let lesser = if greater == 0.0 { 0.0 } else { z.im / (2.0 * greater) };
    if z.re < 0.0 { Complex::new(lesser.abs(), greater.copysign(z.im)) } else { Complex::new(greater, lesser) }
}

fn exp(z: Complex<f64>) -> Complex<f64> {
    let size = z.re.exp();
    Complex::new(size * z.im.cos(), if z.im == 0.0 { 0.0 } else { size * z.im.sin() })
}

fn log(z: Complex<f64>) -> Complex<f64> {
    Complex::new(z.abs().ln(), z.im.atan2(z.re))
}

/// The operations that are too long to be worth a vector register.
#[inline(never)]
fn function(op: Arith, a: Complex<f64>, b: Complex<f64>) -> Complex<f64> {
    match op {
        Arith::Sqrt => sqrt(a),
        Arith::Exp => exp(a),
        Arith::Log => log(a),
        _ if b == Complex::ZERO => Complex::ONE,
        _ if a == Complex::ZERO && b.re > 0.0 => Complex::ZERO,
        _ => exp(b * log(a)),
    }
}

macro_rules! evaluator {
    ($name:ident, $part:ty, $on_parts:ident) => {
        /// Applies the operation; operands past its arity are ignored.
        #[inline(always)]
        pub fn $name(self, a: Complex<$part>, b: Complex<$part>, c: Complex<$part>) -> Complex<$part> {
            match self {
                Self::Copy => a,
                Self::Neg => -a,
                Self::Abs => Complex::of_real(a.widen().abs()),
                Self::Add => a + b,
                Self::Sub => a - b,
                Self::Scale if a == Complex::ZERO => Complex::ZERO,
                Self::Mul | Self::Scale => a * b,
                Self::Div => Complex::narrow(a.widen().over(b.widen())),
                Self::Equal => Complex::new(if a == b { 1.0 } else { 0.0 }, 0.0),
                Self::Fma => Complex::new(
                    a.re.mul_add(b.re, -a.im.mul_add(b.im, -c.re)),
                    a.re.mul_add(b.im, a.im.mul_add(b.re, c.im)),
                ),
                Self::Select if a != Complex::ZERO => b,
                Self::Select => c,
                Self::Sqrt | Self::Exp | Self::Log | Self::Pow => Complex::narrow(function(self, a.widen(), b.widen())),
                Self::Conj => a.conj(),
                Self::Imaginary => a.im.into(),
                Self::Compose => Complex::new(a.re, b.re),
                Self::TimesI => Complex::new(-a.im, a.re),
                Self::Real
                | Self::Min
                | Self::Max
                | Self::Less
                | Self::LessEqual
                | Self::Modulus
                | Self::RealQuotient => self.$on_parts(a.re, b.re, c.re).into(),
            }
        }
    };
}

impl Arith {
    evaluator!(on_c32, f32, on_f32);
    evaluator!(on_c64, f64, on_f64);
}
