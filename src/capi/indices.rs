//! Gather and scatter

use std::ffi::c_void;

use super::{
    argument::{In, Mut, Slot, array, size},
    context::CQueue,
    status::{Outcome, Status, call, invalid},
    vector::{AMBIVEC_I32, AMBIVEC_I64, CVector, Type},
};
use crate::{
    Error, ErrorKind, IndexSet, Number, Result, VectorMut, VectorRef,
    handle::{Held, HeldMut},
};

/// Positions in vectors of one length, checked once and kept on the device.
pub struct CIndices(pub(super) IndexSet);

/// How a value meets the entry that it is sent to.
pub type Combine = i32;
/// It replaces the entry. Of several, the last wins.
pub const AMBIVEC_REPLACE: Combine = 1;
/// It is added, in a fixed order.
pub const AMBIVEC_ADD: Combine = 2;
/// The least stays, or NaN if any is. Only a reverse exchange has this and the next.
pub const AMBIVEC_KEEP_MIN: Combine = 3;
/// The greatest stays, or NaN if any is.
pub const AMBIVEC_KEEP_MAX: Combine = 4;

/// How a caller stores indices: their type, and the number of the first.
#[derive(Clone, Copy)]
pub(super) struct Numbering(pub Type, pub i32);

impl Numbering {
    /// The indices, counted from zero.
    ///
    /// # Safety
    /// `at` is the address of `len` indices of this type.
    pub unsafe fn read<I: TryFrom<i64>>(self, at: *const c_void, len: usize, name: &str) -> Outcome<Vec<I>> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.0 {
                AMBIVEC_I32 => self.convert(array(at.cast::<i32>(), len, name)?, name),
                AMBIVEC_I64 => self.convert(array(at.cast::<i64>(), len, name)?, name),
                other => invalid(format!("the index type is {other}: use AMBIVEC_I32 or AMBIVEC_I64")),
            }
        }
    }

    fn convert<I: TryFrom<i64>>(self, indices: &[impl Copy + Into<i64>], name: &str) -> Outcome<Vec<I>> {
        let base = self.1;
        let mut converted = Vec::new();
        if !matches!(base, 0 | 1) {
            return invalid(format!("base is {base}, and must be 0 or 1"));
        }
        let no_room = |_| Error::new(ErrorKind::OutOfMemory, format!("no host memory for a copy of {name}"));
        converted.try_reserve_exact(indices.len()).map_err(no_room)?;
        for (place, index) in indices.iter().map(|&index| index.into()).enumerate() {
            match I::try_from(index.saturating_sub(base.into())) {
                Ok(index) => converted.push(index),
                Err(_) => return invalid(format!("{name}[{place}] is {index}, below the base {base}")),
            }
        }
        Ok(converted)
    }
}

/// Calls `action` with the output and the input of an operation that reads entries other than the one that it
/// writes. If they are the same vector, the input is a copy.
pub(super) fn apart<T: Number, R>(
    y: &mut HeldMut<'_>,
    x: Option<&Held<'_>>,
    action: impl FnOnce(VectorMut<'_, T>, VectorRef<'_, T>) -> Result<R>,
) -> Result<R> {
    match x {
        Some(x) => action(y.view(), x.view()),
        None => {
            let copy = y.view::<T>().duplicate()?;
            action(y.view(), copy.view())
        }
    }
}

/// Copies `count` positions in vectors of length `bound`. They have the type `index` and count from `base`, 0 or 1.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_indices_create(
    queue: In<CQueue>,
    bound: i64,
    index: Type,
    base: i32,
    count: i64,
    positions: *const c_void,
    indices: Slot<CIndices>,
) -> Status {
    call(|| {
        indices.create(|| {
            // SAFETY: the header asks for `count` positions.
            let positions = unsafe { Numbering(index, base).read(positions, size(count, "count")?, "positions")? };
            Ok(CIndices(IndexSet::new(&queue.get("queue")?.0.context(), &positions, size(bound, "bound")?)?))
        })
    })
}

/// `y[k] = x[indices[k]]`
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_gather(y: Mut<CVector>, x: In<CVector>, indices: In<CIndices>) -> Status {
    call(|| {
        let mut y = y.get("y")?.write("y")?;
        let indices = &indices.get("indices")?.0;
        let x = y.input(x.get("x")?, "x")?;
        Ok(typed!(y.0.vector.dtype, T => apart::<T, _>(&mut y, x.as_ref(), |mut y, x| y.gather(&x, indices)))?)
    })
}

fn adds(combine: Combine) -> Outcome<bool> {
    match combine {
        AMBIVEC_REPLACE | AMBIVEC_ADD => Ok(combine == AMBIVEC_ADD),
        _ => invalid(format!("combine is {combine}: use AMBIVEC_REPLACE or AMBIVEC_ADD")),
    }
}

/// Sends each `x[k]` to `y[indices[k]]`.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_scatter(y: Mut<CVector>, x: In<CVector>, indices: In<CIndices>, combine: Combine) -> Status {
    call(|| {
        let mut y = y.get("y")?.write("y")?;
        let indices = &indices.get("indices")?.0;
        let add = adds(combine)?;
        let x = y.input(x.get("x")?, "x")?;
        Ok(typed!(y.0.vector.dtype, T => apart::<T, _>(&mut y, x.as_ref(), |mut y, x| {
            if add { y.scatter_add(&x, indices) } else { y.scatter(&x, indices) }
        }))?)
    })
}

/// Frees the positions, once the work that uses them is done.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_indices_destroy(indices: Slot<CIndices>) -> Status {
    call(|| indices.destroy())
}
