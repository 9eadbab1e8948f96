//! Views and copies

use std::{ffi::c_void, ptr, slice};

use super::{
    argument::{AddressOut, In, Mut, array, check_array},
    status::{Outcome, Status, call, invalid},
    vector::CVector,
};
use crate::{
    Number, Result,
    coherence::{self, Mode},
    engine::Cut,
    handle::{Held, HeldMut},
    site::Origin,
};

/// Where memory is. On the CPU both sides are the same memory.
pub type Side = i32;
/// For host code.
pub const AMBIVEC_HOST: Side = 1;
/// For work in the stream of the vector's queue.
pub const AMBIVEC_DEVICE: Side = 2;

/// What will be done to memory.
pub type Access = i32;
/// Only read.
pub const AMBIVEC_READ: Access = 1;
/// Set all of, and not read first. Nothing is copied, so the old values are unspecified.
pub const AMBIVEC_WRITE: Access = 2;
/// Read and changed.
pub const AMBIVEC_READ_WRITE: Access = 3;
/// Added to the access of a loan of host memory: other loans may overlap it, and the caller orders their use.
pub const AMBIVEC_MAY_OVERLAP: Access = 4;

pub(super) fn side_of(side: Side) -> Outcome<coherence::Side> {
    match side {
        AMBIVEC_HOST => Ok(coherence::Side::Host),
        AMBIVEC_DEVICE => Ok(coherence::Side::Device),
        _ => invalid(format!("side is {side}: use AMBIVEC_HOST or AMBIVEC_DEVICE")),
    }
}

pub(super) fn mode_of(access: Access) -> Outcome<Mode> {
    match access {
        AMBIVEC_READ => Ok(Mode::Read),
        AMBIVEC_WRITE => Ok(Mode::Write),
        AMBIVEC_READ_WRITE => Ok(Mode::ReadWrite),
        _ => invalid(format!("access is {access}: use AMBIVEC_READ, AMBIVEC_WRITE or AMBIVEC_READ_WRITE")),
    }
}

fn address_to_read<T: Number>(held: &Held<'_>, side: coherence::Side) -> Result<usize> {
    let view = held.view::<T>();
    match side {
        coherence::Side::Host => view.host().map(|values| values.as_ptr() as usize),
        coherence::Side::Device => view.with_device(&held.vector.queue, |at| at as usize),
    }
}

fn address_to_write<T: Number>(held: &mut HeldMut<'_>, side: coherence::Side, mode: Mode) -> Result<usize> {
    let queue = &held.0.vector.queue;
    let mut view = held.view::<T>();
    match (side, mode.reads()) {
        (coherence::Side::Host, true) => view.host_mut().map(|values| values.as_mut_ptr() as usize),
        (coherence::Side::Host, false) => view.host_write().map(|values| values.as_mut_ptr() as usize),
        (coherence::Side::Device, true) => view.with_device_mut(queue, |at| at as usize),
        (coherence::Side::Device, false) => view.with_device_write(queue, |at| at as usize),
    }
}

/// Opens a view: sets `*pointer`, such as a `double *`, to the entries on one side, or to null if there are none.
///
/// For a host view the host waits, for these entries alone. For a device view only the vector's queue waits, and
/// the work that uses the pointer must go into its stream. Until the view is restored, any call that would write
/// the entries fails with AMBIVEC_BUSY, and if the view may write, so does any that would read them.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_get(vector: In<CVector>, side: Side, access: Access, pointer: AddressOut) -> Status {
    call(|| {
        pointer.set(ptr::null_mut())?;
        let vector = vector.get("vector")?;
        let side = side_of(side)?;
        let mode = mode_of(access)?;
        let (at, held) = if mode.writes() {
            let mut held = vector.write("vector")?;
            (typed!(vector.dtype, T => address_to_write::<T>(&mut held, side, mode))?, held.0)
        } else {
            let held = vector.read("vector")?;
            (typed!(vector.dtype, T => address_to_read::<T>(&held, side))?, held)
        };
        let at = if vector.bytes.is_empty() { 0 } else { at };
        held.keep(side, mode, at);
        pointer.set(at as *mut c_void)
    })
}

/// Closes the view that `*pointer` came from, and sets `*pointer` to null. Work on a device view must be in the
/// stream by now, but need not be done. On sim:discrete it is an error if the host has used a device view's pointer.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_restore(vector: In<CVector>, pointer: AddressOut) -> Status {
    call(|| {
        let vector = vector.get("vector")?;
        // SAFETY: the caller passes what `ambivec_vector_get` set.
        let at = unsafe { pointer.current()? };
        let mut state = vector.root.0.lock();
        let views = || {
            let own = state.claims.iter().enumerate().filter(|(_, claim)| claim.handle == vector.identity());
            own.filter_map(|(index, claim)| claim.view.filter(|view| view.1 == at as usize).map(|view| (index, view.0)))
        };
        let Some((index, _)) = views().next_back() else {
            return invalid(format!("the vector has no open view at {at:?}: was it restored already?"));
        };
        // With unified memory a host view and a device view share an address. To be safe, take this for the device's.
        if views().any(|(_, side)| side == coherence::Side::Device) {
            let uses = [(vector.region(), state.claims[index].mode)];
            vector.queue.device().extend_foreign(vector.queue.stream(), &uses);
        }
        let watch = state.claims.remove(index).watch;
        drop(state);
        pointer.set(ptr::null_mut())?;
        Ok(watch.map_or(Ok(()), |watch| watch.end())?)
    })
}

/// Starts the copy that a view of `side` would need, and returns at once.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_prefetch(vector: In<CVector>, side: Side) -> Status {
    call(|| {
        let held = vector.get("vector")?.read("vector")?;
        Ok(typed!(held.vector.dtype, T => match side_of(side)? {
            coherence::Side::Host => held.view::<T>().prefetch_host().map(drop),
            coherence::Side::Device => held.view::<T>().prefetch_device().map(drop),
        })?)
    })
}

/// Waits until `side` holds the entries, and for no other work. After that a reader outside the queue's stream,
/// such as GPU-aware MPI, can use a view of that side.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_wait(vector: In<CVector>, side: Side) -> Status {
    call(|| {
        let held = vector.get("vector")?.read("vector")?;
        let origin = Origin::here("wait for a vector");
        typed!(held.vector.dtype, T => {
            let view = held.view::<T>();
            if side_of(side)? == coherence::Side::Host {
                return Ok(view.host().map(drop)?);
            }
            view.interrupt(Mode::Read, Cut::Host, origin)?;
            view.prefetch_device().map(drop)?;
        });
        Ok(held.vector.region().wait_for_device_writer(origin)?)
    })
}

/// Sets the entries from a host array of the vector's type and length, which is free again on return.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_write(vector: Mut<CVector>, values: *const c_void) -> Status {
    call(|| {
        let vector = vector.get("vector")?;
        let mut held = vector.write("vector")?;
        typed!(vector.dtype, T => {
            // SAFETY: the header asks for that many values.
            let values = unsafe { array(values.cast::<T>(), vector.len(), "values")? };
            Ok(held.view().copy_from_slice(values)?)
        })
    })
}

/// Copies the entries to a host array of the vector's type and length.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_read(vector: In<CVector>, values: *mut c_void) -> Status {
    call(|| {
        let vector = vector.get("vector")?;
        let held = vector.read("vector")?;
        let len = vector.len();
        typed!(vector.dtype, T => {
            check_array(values.cast::<T>(), len, "values")?;
            let at: *mut T = if len == 0 { ptr::dangling_mut() } else { values.cast() };
            // SAFETY: the header asks for room for that many values.
            let values = unsafe { slice::from_raw_parts_mut(at, len) };
            Ok(held.view().copy_to_slice(values)?)
        })
    })
}
