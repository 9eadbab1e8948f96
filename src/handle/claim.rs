//! The borrow checker, at run time. Each call claims the entries that it uses for as long as it runs, and a view
//! until it is restored. A claim to write excludes all others on the same entries, from any handle and thread.

use std::ops::Range;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{Refusal, VectorHandle};
use crate::{
    Error, Number, VectorMut, VectorRef,
    backend::{Touch, Watch},
    coherence::{Mode, Side},
    runtime::Buffer,
    site::{Origin, Site},
};

/// What all handles to one vector's memory share.
#[derive(Default)]
pub(crate) struct Root(pub Mutex<State>);

#[derive(Default)]
pub(crate) struct State {
    /// None if a solver owns the memory.
    pub buffer: Option<Buffer>,
    /// The callback that was lent the memory has returned.
    pub expired: bool,
    pub claims: SmallVec<[Claim; 2]>,
    next_id: u64,
}

pub(crate) struct Claim {
    id: u64,
    /// The address of the handle that it came through.
    pub handle: usize,
    bytes: Range<usize>,
    pub mode: Mode,
    /// The side and the address of an open view.
    pub view: Option<(Side, usize)>,
    /// For a view of a simulated device.
    pub watch: Option<Box<dyn Watch>>,
    site: Site,
}

impl Claim {
    fn overlaps(&self, bytes: &Range<usize>) -> bool {
        self.bytes.start.max(bytes.start) < self.bytes.end.min(bytes.end)
    }

    pub fn describe(&self) -> String {
        let access = if self.mode.writes() { "write" } else { "read" };
        match self.view {
            Some(_) => format!("a view to {access} from {} is still open", self.site),
            None => format!("it overlaps entries that the call at {} is using, to {access}", self.site),
        }
    }
}

/// A claim, which ends when this drops.
pub(crate) struct Held<'a> {
    pub vector: &'a VectorHandle,
    id: u64,
}

/// A claim that may write.
pub(crate) struct HeldMut<'a>(pub Held<'a>);

impl VectorHandle {
    #[inline]
    fn claim(&self, mode: Mode, name: &str) -> Result<Held<'_>, Refusal> {
        let mut state = self.root.0.lock();
        let bytes = self.bytes.clone();
        if state.expired {
            let message = format!("{name} is part of a vector that was lent to a finished callback");
            return Err(Error::invalid(message).into());
        }
        let clashes = |held: &&Claim| (mode.writes() || held.mode.writes()) && held.overlaps(&bytes);
        if let Some(held) = state.claims.iter().find(clashes) {
            return Err(Refusal::Busy(format!("{name} is in use: {}", held.describe())));
        }
        state.next_id += 1;
        let id = state.next_id;
        state.claims.push(Claim {
            id,
            handle: self.identity(),
            bytes,
            mode,
            view: None,
            watch: None,
            site: Site::caller(),
        });
        Ok(Held { vector: self, id })
    }

    #[inline]
    pub(crate) fn read(&self, name: &str) -> Result<Held<'_>, Refusal> {
        self.claim(Mode::Read, name)
    }

    #[inline]
    pub(crate) fn write(&self, name: &str) -> Result<HeldMut<'_>, Refusal> {
        if !self.writable {
            return Err(Error::invalid(format!("{name} is read-only")).into());
        }
        self.claim(Mode::ReadWrite, name).map(HeldMut)
    }

    pub(crate) fn identity(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Claims an operand of an operation on this vector.
    #[inline]
    pub(crate) fn operand<'a>(&self, other: &'a VectorHandle, name: &str) -> Result<Held<'a>, Refusal> {
        if other.dtype != self.dtype {
            let message = format!("{name} holds {:?}, and the other operands {:?}", other.dtype, self.dtype);
            return Err(Error::mismatch(message).into());
        }
        other.read(name)
    }
}

impl Held<'_> {
    #[inline]
    pub fn view<T: Number>(&self) -> VectorRef<'_, T> {
        let VectorHandle { queue, layout, .. } = self.vector;
        // SAFETY: the claim keeps out writers.
        VectorRef::from_view(unsafe { self.vector.region().assume_shared() }, queue, layout)
    }

    /// Turns the claim into that of an open view, which outlives the call.
    pub fn keep(self, side: Side, mode: Mode, at: usize) {
        let gpu = self.vector.queue.device().accelerator().filter(|_| side == Side::Device);
        let touch = Touch { at, bytes: self.vector.bytes.len(), write: mode.writes() };
        let watch = gpu.and_then(|gpu| gpu.backend.watch(touch, Origin::here("device view")));
        if let Some(claim) = self.vector.root.0.lock().claims.iter_mut().find(|claim| claim.id == self.id) {
            claim.mode = mode;
            claim.view = Some((side, at));
            claim.watch = watch;
        }
        std::mem::forget(self);
    }
}

impl HeldMut<'_> {
    #[inline]
    pub fn view<T: Number>(&mut self) -> VectorMut<'_, T> {
        let VectorHandle { queue, layout, .. } = self.0.vector;
        // SAFETY: the claim keeps out all others, and the borrow a second view from this one.
        VectorMut::from_view(unsafe { self.0.vector.region().assume_exclusive() }, queue, layout)
    }

    /// Claims an input of an operation whose output this is; none if it is that very output.
    #[inline]
    pub fn input<'a>(&self, input: &'a VectorHandle, name: &str) -> Result<Option<Held<'a>>, Refusal> {
        let output = self.0.vector;
        if input.region().is_same(&output.region()) { Ok(None) } else { output.operand(input, name).map(Some) }
    }
}

impl Drop for Held<'_> {
    #[inline]
    fn drop(&mut self) {
        self.vector.root.0.lock().claims.retain(|claim| claim.id != self.id);
    }
}

/// Suspends a call's claim while a callback runs, so that it can use the entries. The call must not touch them then.
#[cfg(feature = "mpi")]
pub(crate) struct Reborrow<'a> {
    vector: &'a VectorHandle,
    id: u64,
}

#[cfg(feature = "mpi")]
impl<'a> Held<'a> {
    pub fn reborrow(&self) -> Reborrow<'a> {
        Reborrow { vector: self.vector, id: self.id }
    }
}

#[cfg(feature = "mpi")]
impl Reborrow<'_> {
    pub fn during(self, callback: impl FnOnce() -> crate::Result<()>) -> crate::Result<()> {
        let resize = |state: &mut State, bytes: Range<usize>| {
            state.claims.iter_mut().filter(|claim| claim.id == self.id).for_each(|claim| claim.bytes = bytes.clone());
        };
        resize(&mut self.vector.root.0.lock(), 0..0);
        callback()?;
        let mut state = self.vector.root.0.lock();
        if let Some(claim) = state.claims.iter().find(|claim| claim.overlaps(&self.vector.bytes)) {
            return Err(Error::invalid(format!("the callback has returned, but {}", claim.describe())));
        }
        resize(&mut state, self.vector.bytes.clone());
        Ok(())
    }
}

/// A claim that outlives its call, and keeps the entries alive.
#[cfg(feature = "mpi")]
pub(crate) struct Lease {
    vector: VectorHandle,
    id: u64,
}

#[cfg(feature = "mpi")]
impl Lease {
    pub fn new(held: Held<'_>) -> Self {
        let held = std::mem::ManuallyDrop::new(held);
        Self { vector: held.vector.clone(), id: held.id }
    }
}

#[cfg(feature = "mpi")]
impl Drop for Lease {
    fn drop(&mut self) {
        drop(Held { vector: &self.vector, id: self.id });
    }
}
