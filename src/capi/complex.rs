//! Complex numbers
//!
//! The entries of a complex vector or matrix are pairs of a real and an imaginary part, as C's `double complex` is. A
//! call that takes a double works on them too, and these take both parts. A real operator applies to complex vectors of
//! its precision, and so may be the matrix or the preconditioner of a complex solve.

use super::{
    argument::{In, Mut, Out},
    arithmetic::linear_combination,
    scalar::CScalar,
    status::{Outcome, Status, call, invalid},
    vector::CVector,
};
use crate::{Complex, Number, Scalar};

/// The number as a `T`, unless that would drop a part.
pub(super) fn coefficient<T: Number>([real, imaginary]: [f64; 2]) -> Outcome<T> {
    if T::IS_COMPLEX || imaginary == 0.0 {
        return Ok(T::from_f64_parts(real, imaginary));
    }
    invalid(format!("the vectors are real, and the number {} is not", Complex::new(real, imaginary)))
}

fn give<T: Number>(scalar: &Scalar<T>, [real, imaginary]: [&Out<f64>; 2]) -> Outcome {
    let parts = scalar.cast::<T::Wide>().get()?.f64_parts();
    real.check().and(imaginary.set(parts[1])).and_then(|()| real.set(parts[0]))
}

/// y = a
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_fill_complex(y: Mut<CVector>, a_real: f64, a_imaginary: f64) -> Status {
    call(|| {
        let mut y = y.get("y")?.write("y")?;
        Ok(typed!(y.0.vector.dtype, T => y.view::<T>().fill(coefficient::<T>([a_real, a_imaginary])?))?)
    })
}

/// y = a x + y
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_axpy_complex(y: Mut<CVector>, a_real: f64, a_imaginary: f64, x: In<CVector>) -> Status {
    call(|| linear_combination(("y", &y), [a_real, a_imaginary], x.get("x")?, [1.0, 0.0], y.get("y")?))
}

/// w = a x + b y. With one vector for all three and a zero b, it scales that.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_waxpby_complex(
    w: Mut<CVector>,
    a_real: f64,
    a_imaginary: f64,
    x: In<CVector>,
    b_real: f64,
    b_imaginary: f64,
    y: In<CVector>,
) -> Status {
    call(|| linear_combination(("w", &w), [a_real, a_imaginary], x.get("x")?, [b_real, b_imaginary], y.get("y")?))
}

/// The dot product of x and y, in which x is conjugated unless `conjugates` is zero.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_dot_complex(
    x: In<CVector>,
    y: In<CVector>,
    conjugates: i32,
    real: Out<f64>,
    imaginary: Out<f64>,
) -> Status {
    call(|| {
        let x = x.get("x")?.read("x")?;
        let y = x.vector.operand(y.get("y")?, "y")?;
        typed!(x.vector.dtype, T => {
            let (x, y) = (x.view::<T>(), y.view());
            give(&if conjugates == 0 { x.dot_unconjugated(&y) } else { x.dot(&y) }?, [&real, &imaginary])
        })
    })
}

/// Sets a scalar to a complex number.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_set_complex(scalar: Mut<CScalar>, real: f64, imaginary: f64) -> Status {
    call(|| scalar.get("scalar").map(|scalar| scalar.set(Complex::new(real, imaginary).into())))
}

/// Gives both parts of its value.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_get_complex(scalar: In<CScalar>, real: Out<f64>, imaginary: Out<f64>) -> Status {
    call(|| give(&scalar.get("scalar")?.value(), [&real, &imaginary]))
}
