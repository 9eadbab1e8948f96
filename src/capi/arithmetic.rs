//! Operations
//!
//! An output may be the very entries of an input, but not overlap them in part. NaN propagates, except that a zero
//! coefficient on the output overwrites it. A reduction waits for its own result alone, and spans all ranks of a
//! distributed vector.

use super::{
    argument::{In, Mut, Out, handles},
    complex::coefficient,
    status::{Outcome, Status, call, invalid},
    vector::CVector,
};
use crate::{Expr, Number, Result, Scalar, VectorMut, VectorRef, element::with_real_type, handle::Held, ir::Fold};

/// Which norm.
pub type NormKind = i32;
/// The sum of the absolute values.
pub const AMBIVEC_NORM_1: NormKind = 1;
/// The Euclidean norm, free of overflow and underflow.
pub const AMBIVEC_NORM_2: NormKind = 2;
/// The largest absolute value.
pub const AMBIVEC_NORM_MAX: NormKind = 3;

/// An input, or none if it is the output itself.
type Input<'a, T> = Option<VectorRef<'a, T>>;

/// Claims `$z` to write and `$x` and `$y` to read, and calls `$operation` with their views.
macro_rules! binary {
    ($operation:ident, $z:ident, $x:ident, $y:ident) => {{
        let mut z = $z.get(stringify!($z))?.write(stringify!($z))?;
        let x = z.input($x.get(stringify!($x))?, stringify!($x))?;
        let y = z.input($y.get(stringify!($y))?, stringify!($y))?;
        Ok(typed!(z.0.vector.dtype, T => {
            $operation::<T>(z.view(), x.as_ref().map(Held::view), y.as_ref().map(Held::view) )
        })?)
    }};
}

/// z = a x + b y, where z comes with its name.
#[inline]
pub(super) fn linear_combination(
    (name, z): (&str, &Mut<CVector>),
    a: [f64; 2],
    x: &CVector,
    b: [f64; 2],
    y: &CVector,
) -> Outcome {
    let mut z = z.get(name)?.write(name)?;
    let (x, y) = (z.input(x, "x")?, z.input(y, "y")?);
    Ok(typed!(z.0.vector.dtype, T => {
        combine::<T>(z.view(), x.as_ref().map(Held::view), y.as_ref().map(Held::view), coefficient(a)?, coefficient(b)?)
    })?)
}

fn combine<T: Number>(mut z: VectorMut<'_, T>, x: Input<'_, T>, y: Input<'_, T>, a: T, b: T) -> Result<()> {
    let (other, its_factor, own_factor) = match (x, y) {
        (Some(x), Some(y)) => return z.waxpby(a, &x, b, &y),
        (None, None) if a == T::default() => return z.scale(b),
        (None, None) if b == T::default() => return z.scale(a),
        (None, None) => return z.update(|z| Expr::from(a).mul_add(z.clone(), Expr::from(b) * z)),
        (Some(x), None) => (x, a, b),
        (None, Some(y)) => (y, b, a),
    };
    if own_factor == T::of_real(1.0) { z.axpy(its_factor, &other) } else { z.axpby(its_factor, &other, own_factor) }
}

fn multiply<T: Number>(mut z: VectorMut<'_, T>, x: Input<'_, T>, y: Input<'_, T>) -> Result<()> {
    match (x, y) {
        (Some(x), Some(y)) => z.multiply(&x, &y),
        (Some(other), None) | (None, Some(other)) => z.multiply_by(&other),
        (None, None) => z.update(|z| z.clone() * z),
    }
}

fn divide<T: Number>(mut z: VectorMut<'_, T>, x: Input<'_, T>, y: Input<'_, T>) -> Result<()> {
    match (x, y) {
        (Some(x), Some(y)) => z.divide(&x, &y),
        (None, Some(y)) => z.divide_by(&y),
        (Some(x), None) => z.update(|z| &x / z),
        (None, None) => z.update(|z| z.clone() / z),
    }
}

fn on_host<T: Number>(scalar: Result<Scalar<T>>) -> Outcome<f64> {
    Ok(scalar?.real_as::<f64>().get()?)
}

fn copy<T: Number>(mut y: VectorMut<'_, T>, x: &Held<'_>) -> Outcome {
    let ty = x.vector.dtype;
    Ok(match (ty.is_complex(), T::IS_COMPLEX) {
        (true, false) => {
            return invalid("x is complex and y is real: a formula such as real(v0) says which part to keep");
        }
        _ if ty == T::DTYPE => y.copy_from(&x.view::<T>()),
        (false, true) if ty == T::DTYPE.part() => y.assign(Expr::from_real(&x.view())),
        (false, true) => {
            let mut real = y.zeros_like::<T::Part>()?;
            real.copy_converted(x.view::<T::Part>().parts(), ty)?;
            y.assign(Expr::from_real(&real))
        }
        _ => y.copy_converted(x.view::<T>().parts(), ty),
    }?)
}

/// y = a
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_fill(y: Mut<CVector>, a: f64) -> Status {
    call(|| {
        let mut y = y.get("y")?.write("y")?;
        Ok(typed!(y.0.vector.dtype, T => y.view::<T>().fill(T::of_real(a)))?)
    })
}

/// y = x. This alone may mix precisions. A real x may go to a complex y.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_copy(y: Mut<CVector>, x: In<CVector>) -> Status {
    call(|| {
        let mut y = y.get("y")?.write("y")?;
        let x = x.get("x")?;
        if x.region().is_same(&y.0.vector.region()) {
            return Ok(());
        }
        let x = x.read("x")?;
        typed!(y.0.vector.dtype, T => copy::<T>(y.view(), &x))
    })
}

/// y = a y
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scale(y: Mut<CVector>, a: f64) -> Status {
    call(|| {
        let mut y = y.get("y")?.write("y")?;
        Ok(typed!(y.0.vector.dtype, T => y.view::<T>().scale(T::of_real(a)))?)
    })
}

/// y = a x + y
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_axpy(y: Mut<CVector>, a: f64, x: In<CVector>) -> Status {
    call(|| y.get("y").and_then(|own| linear_combination(("y", &y), [a, 0.0], x.get("x")?, [1.0, 0.0], own)))
}

/// y = a x + b y
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_axpby(y: Mut<CVector>, a: f64, x: In<CVector>, b: f64) -> Status {
    call(|| y.get("y").and_then(|own| linear_combination(("y", &y), [a, 0.0], x.get("x")?, [b, 0.0], own)))
}

/// w = a x + b y
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_waxpby(w: Mut<CVector>, a: f64, x: In<CVector>, b: f64, y: In<CVector>) -> Status {
    call(|| linear_combination(("w", &w), [a, 0.0], x.get("x")?, [b, 0.0], y.get("y")?))
}

/// w = x y, entry by entry
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_multiply(w: Mut<CVector>, x: In<CVector>, y: In<CVector>) -> Status {
    call(|| binary!(multiply, w, x, y))
}

/// w = x / y, entry by entry
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_divide(w: Mut<CVector>, x: In<CVector>, y: In<CVector>) -> Status {
    call(|| binary!(divide, w, x, y))
}

/// The dot product of real x and y.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_dot(x: In<CVector>, y: In<CVector>, result: Out<f64>) -> Status {
    call(|| {
        let x = x.get("x")?.read("x")?;
        let y = x.vector.operand(y.get("y")?, "y")?;
        if x.vector.dtype.is_complex() {
            return invalid("the vectors are complex: use ambivec_dot_complex");
        }
        result.set(with_real_type!(x.vector.dtype, T => on_host(x.view::<T>().dot(&y.view())))?)
    })
}

/// The dot product of x with each of `count` vectors, eight to a pass over x. If they are complex, x is conjugated
/// and each result is two doubles.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_dots(x: In<CVector>, count: i64, vectors: *const In<CVector>, results: Out<f64>) -> Status {
    call(|| {
        let x = x.get("x")?.read("x")?;
        // SAFETY: the header asks for `count` vectors.
        let vectors = unsafe { handles(vectors, count, "one of vectors")? };
        let held =
            vectors.iter().map(|other| x.vector.operand(other, "one of vectors")).collect::<Result<Vec<_>, _>>()?;
        held.first().map_or(Ok(()), |_| results.check())?;
        typed!(x.vector.dtype, T => {
            let sums = x.view::<T>().dots(&held.iter().map(Held::view).collect::<Vec<_>>())?;
            let parts = sums.iter().flat_map(|sum| [sum.real(), sum.imaginary()].into_iter().take(x.vector.dtype.parts()));
            // SAFETY: the header asks for room for `count` results.
            parts.enumerate().try_for_each(|(k, part)| unsafe { results.add(k) }.set(on_host(Ok(part))?))
        })
    })
}

/// A norm of x, or of the entry-wise product of x and `weights` if that is not null.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_norm(x: In<CVector>, weights: In<CVector>, norm: NormKind, result: Out<f64>) -> Status {
    call(|| {
        let x = x.get("x")?.read("x")?;
        let weights = weights.optional("weights")?.map(|weights| x.vector.operand(weights, "weights")).transpose()?;
        result.set(typed!(x.vector.dtype, T => {
            let x = x.view::<T>();
            on_host(match (norm, weights.as_ref().map(Held::view::<T>)) {
                (AMBIVEC_NORM_1, None) => x.norm_1(),
                (AMBIVEC_NORM_2, None) => x.norm(),
                (AMBIVEC_NORM_MAX, None) => x.norm_max(),
                (AMBIVEC_NORM_1, Some(weights)) => (&x * &weights).abs().sum().map(|sum| sum.real()),
                (AMBIVEC_NORM_2, Some(weights)) => x.norm_weighted(&weights),
                (AMBIVEC_NORM_MAX, Some(weights)) => (&x * &weights).abs().extreme(Fold::Max).map(|most| most.real().max(0.0)),
                _ => return invalid(format!("norm is {norm}: use AMBIVEC_NORM_1, _2 or _MAX")),
            })
        })?)
    })
}
