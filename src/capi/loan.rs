//! The caller's memory

use std::{ffi::c_void, ops::Range};

use parking_lot::Mutex;

use super::{
    argument::{In, Slot, check_array},
    status::{AMBIVEC_BUSY, Outcome, Status, call, fail},
    vector::CVector,
    view::{AMBIVEC_MAY_OVERLAP, Access, Side, mode_of, side_of},
};
use crate::{
    Number, Result, VectorRef,
    coherence::{self, Mode},
    engine::Cut,
    handle::VectorHandle,
    runtime::Buffer,
    site::{Origin, Site},
};

#[derive(Clone, PartialEq)]
struct Lent {
    addresses: Range<usize>,
    exclusive: bool,
    site: Site,
}

/// The loans of all contexts, as two of them could wrap the same array.
static LENT: Mutex<Vec<Lent>> = Mutex::new(Vec::new());

pub(super) struct Loan {
    side: coherence::Side,
    /// Its entry in [`LENT`]; none if it may overlap others.
    listed: Option<Lent>,
}

impl Lent {
    fn list(self) -> Outcome<Self> {
        let mut all = LENT.lock();
        let Range { start, end } = self.addresses.clone();
        let clashes = |other: &&Lent| {
            (self.exclusive || other.exclusive) && start.max(other.addresses.start) < end.min(other.addresses.end)
        };
        if let Some(other) = all.iter().find(clashes) {
            return fail(AMBIVEC_BUSY, format!("the memory overlaps what was wrapped at {}", other.site));
        }
        all.push(self.clone());
        Ok(self)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(listed) = &self.listed else { return };
        let mut all = LENT.lock();
        if let Some(index) = all.iter().rposition(|lent| lent == listed) {
            all.swap_remove(index);
        }
    }
}

impl CVector {
    /// Frees the handle, and gives back the caller's memory if it wrapped any. With `refresh` the entries are copied
    /// back first; if that fails the handle stays, so that no value is lost.
    pub(super) fn end(handle: &Slot<Self>, refresh: bool) -> Outcome {
        let origin = Origin::here("end of a loan");
        let mut settled = Ok(());
        let taken = handle.take(|vector| {
            vector.expect_unused()?;
            settled = typed!(vector.dtype, T => vector.settle::<T>(refresh, origin));
            if refresh { Ok(settled.clone()?) } else { Ok(()) }
        })?;
        let Some(Self { loan: Some(loan), handle: VectorHandle { queue, root, .. } }) = &taken else { return Ok(()) };
        let waiter = queue.stream().filter(|_| loan.side == coherence::Side::Device);
        let buffer = root.0.lock().buffer.take();
        let returned = buffer.map_or(Ok(None), |mut buffer| buffer.give_back::<u8>(waiter, origin));
        Ok(settled.and(returned).map(drop)?)
    }

    /// Runs what has been recorded on the caller's memory, and starts the copy back.
    fn settle<T: Number>(&self, refresh: bool, origin: Origin) -> Result<()> {
        let Some(Loan { side, .. }) = self.loan else { return Ok(()) };
        // SAFETY: this is the last handle, and it has no claims.
        let view = VectorRef::<T>::from_view(unsafe { self.region().assume_shared() }, &self.queue, &self.layout);
        let on_host = side == coherence::Side::Host;
        view.interrupt(Mode::ReadWrite, if on_host { Cut::Host } else { Cut::Queued }, origin)?;
        match (refresh, on_host) {
            (false, _) => Ok(()),
            (true, true) => view.host().map(drop),
            (true, false) => view.prefetch_device().map(drop),
        }
    }
}

/// Makes a vector with the type, length, queue and distribution of `like`, whose `side` is the caller's `values`.
/// Nothing is copied, and a `like` that is never used takes no memory. With AMBIVEC_READ the vector is read-only.
///
/// The caller leaves the memory alone, except through views, until ambivec_vector_destroy gives it back up to date.
/// For host memory that call waits. For device memory only the queue does, so the loan costs no host wait, and work
/// already in the queue's stream may still be writing the values. Loans may overlap only if they are of host memory
/// and to read, or say AMBIVEC_MAY_OVERLAP.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_wrap(
    like: In<CVector>,
    side: Side,
    access: Access,
    values: *mut c_void,
    vector: Slot<CVector>,
) -> Status {
    call(|| {
        vector.create(|| {
            let like = like.get("like")?;
            let side = side_of(side)?;
            let writable = mode_of(access & !AMBIVEC_MAY_OVERLAP)?.writes();
            typed!(like.dtype, T => check_array(values.cast::<T>(), like.len(), "values"))?;
            let at = values as usize;
            let bytes = like.bytes.len();
            let exclusive = writable || side == coherence::Side::Device;
            let lent = Lent { addresses: at..at.saturating_add(bytes), exclusive, site: Site::caller() };
            let loan = Loan { side, listed: (access & AMBIVEC_MAY_OVERLAP == 0).then(|| lent.list()).transpose()? };
            // SAFETY: the header asks that the memory stay valid and untouched until the handle is destroyed.
            let buffer = unsafe { Buffer::lent(like.queue.device(), side, at, like.len(), like.dtype.size())? };
            let vector = VectorHandle::owning(buffer, like.dtype, &like.queue, like.layout.clone());
            if side == coherence::Side::Device {
                let mut held = vector.write("vector")?;
                typed!(like.dtype, T => held.view::<T>().with_device_mut(&like.queue, drop))?;
            }
            Ok(CVector { handle: VectorHandle { writable, ..vector }, loan: Some(loan) })
        })
    })
}

/// As ambivec_vector_destroy, but copies nothing back: the caller's memory is idle, with unspecified values.
#[unsafe(no_mangle)]
pub extern "C" fn ambivec_vector_discard(vector: Slot<CVector>) -> Status {
    call(|| CVector::end(&vector, false))
}
