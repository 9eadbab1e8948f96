//! Scalars on the device
//!
//! A reduction into a scalar returns at once, and later formulas take its result with no wait. In these calls the
//! constants c0, c1, ... of a formula are scalars.

use std::ffi::c_void;

use parking_lot::Mutex;

use super::{
    argument::{In, Mut, Out, Slot, Text, handles, size},
    context::{Body, CQueue, run},
    formula::{Constant, Fold, Formula, real_value},
    status::{Outcome, Status, call},
    vector::CVector,
};
use crate::{Complex, Scalar};

/// A variable for a double or a double complex that may be on a device, and not computed yet.
pub struct CScalar(Mutex<Constant>);

impl CScalar {
    pub(super) fn value(&self) -> Constant {
        self.0.lock().clone()
    }

    pub(super) fn set(&self, value: Constant) {
        *self.0.lock() = value;
    }
}

/// # Safety
/// There are `count` scalars.
unsafe fn values(scalars: *const In<CScalar>, count: i64) -> Outcome<Vec<Constant>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { handles(scalars, count, "one of scalars")? }.into_iter().map(CScalar::value).collect())
}

/// Makes a scalar that holds `value`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_create(value: f64, scalar: Slot<CScalar>) -> Status {
    call(|| scalar.create(|| Ok(CScalar(Mutex::new(Complex::from(value).into())))))
}

/// Sets a scalar to a number.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_set(scalar: Mut<CScalar>, value: f64) -> Status {
    call(|| scalar.get("scalar").map(|scalar| scalar.set(Complex::from(value).into())))
}

/// Gives its real value, after a wait for that alone.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_get(scalar: In<CScalar>, value: Out<f64>) -> Status {
    call(|| value.set(real_value(&scalar.get("scalar")?.value(), "ambivec_scalar_get_complex")?))
}

/// Sets `result` to a formula of scalars, which it may be among.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_assign(
    result: Mut<CScalar>,
    formula: Text,
    scalar_count: i64,
    scalars: *const In<CScalar>,
) -> Status {
    call(|| {
        // SAFETY: the header asks for that many scalars.
        let (result, scalars) = (result.get("result")?, unsafe { values(scalars, scalar_count)? });
        Formula::new(&formula, &[], &scalars)?.compute().map(|value| result.set(value))
    })
}

/// As ambivec_reduce, into a scalar.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_reduce(
    result: Mut<CScalar>,
    fold: Fold,
    formula: Text,
    vector_count: i64,
    vectors: *const In<CVector>,
    scalar_count: i64,
    scalars: *const In<CScalar>,
) -> Status {
    call(|| {
        let result = result.get("result")?;
        // SAFETY: the header asks for lists of these lengths.
        let (vectors, scalars) =
            unsafe { (handles(vectors, vector_count, "one of vectors")?, values(scalars, scalar_count)?) };
        Formula::new(&formula, &vectors, &scalars)?.reduce(fold).map(|value| result.set(value))
    })
}

/// As ambivec_assign, with scalars.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_assign_scalars(
    y: Mut<CVector>,
    formula: Text,
    vector_count: i64,
    vectors: *const In<CVector>,
    scalar_count: i64,
    scalars: *const In<CScalar>,
) -> Status {
    call(|| {
        // SAFETY: the header asks for lists of these lengths.
        let (vectors, scalars) =
            unsafe { (handles(vectors, vector_count, "one of vectors")?, values(scalars, scalar_count)?) };
        Formula::new(&formula, &vectors, &scalars)?.assign(y.get("y")?)
    })
}

/// Runs `body` at most `limit` times, and stops after the iteration that leaves `stop` other than zero. Once two calls
/// in a row queue the same operations, the device replays them without the host, and `body` is not called again.
/// `stop` and `iterations`, which gets their number, may be null.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_queue_repeat(
    queue: In<CQueue>,
    limit: i64,
    body: Body,
    data: *mut c_void,
    stop: In<CScalar>,
    iterations: Out<i64>,
) -> Status {
    call(|| {
        let (queue, stop, body) = (queue.get("queue")?.0.clone(), stop.optional("stop")?, run(body, data)?);
        let looped = queue.repeat(size(limit, "limit")? as u64, |iteration| {
            body()?;
            stop.map_or(Ok(()), |stop| iteration.stop_if(Scalar::<f64>::new(stop.value().size()), 0))
        })?;
        iterations.set_if_wanted(looped.iterations as i64);
        Ok(())
    })
}

/// Frees the scalar.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scalar_destroy(scalar: Slot<CScalar>) -> Status {
    call(|| scalar.destroy())
}
