//! Storage that uses a caller's memory, and how the caller gets that memory back.

use std::sync::{Arc, atomic::Ordering::Release};

use parking_lot::RwLockReadGuard;

use super::{Device, Storage, Stream, storage::Backing};
use crate::{
    Error, Placement, Result,
    backend::{Address, Memory, Touch},
    coherence::{Effect, Side},
    ledger,
    site::Origin,
};

impl Storage {
    /// Uses a caller's memory for `side`, and for the other side too if that can reach it. A GPU loads a whole
    /// complex number at once, so it needs an address that is a multiple of the `entry`'s size.
    pub(super) fn foreign(
        device: &Arc<Device>,
        side: Side,
        at: Address,
        [bytes, entry]: [usize; 2],
        backing: Backing,
    ) -> Result<Self> {
        let is_aligned = bytes == 0 || at.is_multiple_of(entry);
        if side == Side::Device && !is_aligned && device.accelerator().is_some() {
            return Err(Error::invalid(format!(
                "device memory must be aligned to its entries' {entry} bytes, and {at:#x} is not"
            )));
        }
        let aliased = device.accelerator().is_none_or(|gpu| {
            let traits = &gpu.backend.facts().memory;
            let reaches = if side == Side::Host { traits.device_reaches_pageable } else { traits.host_reaches_device };
            device.placement == Placement::Aliased && reaches && is_aligned
        });
        if let Some(gpu) = device.accelerator().filter(|_| bytes > 0) {
            if side == Side::Device {
                let mut adopted = gpu.adopted.lock();
                if adopted.range(..at + bytes).next_back().is_some_and(|(_, end)| *end > at) {
                    return Err(Error::invalid(format!(
                        "the {bytes} bytes at {at:#x} overlap memory that is already adopted"
                    )));
                }
                adopted.insert(at, at + bytes);
            }
            let memory = if side == Side::Host { Memory::Pinned } else { Memory::Device };
            gpu.backend.foreign_memory(at, bytes, Some(memory));
        }
        let mut storage = Self::new(device, bytes, aliased);
        storage.foreign = Some(side);
        storage.install(&mut storage.state(), side, at, backing);
        storage.note(side, 0..bytes, Effect::Change, None);
        Ok(storage)
    }

    /// Whether a side's memory is a caller's.
    #[cfg(feature = "mpi")]
    pub fn is_foreign(&self) -> bool {
        self.foreign.is_some()
    }

    /// Keeps a caller's memory from going back. A recording launches with no borrow, so without this another
    /// thread could drop the vector under it.
    pub fn pin(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.foreign.map(|_| self.return_lock.read_recursive())
    }

    /// Waits until no work touches the caller's memory, and lets go of it. With `stream`, that stream waits
    /// instead of the host.
    pub(super) fn return_foreign(&self, stream: Option<&Stream>, origin: Origin) -> Result<Option<Backing>> {
        let Some(side) = self.foreign else { return Ok(None) };
        let arrived = ledger::expected(|| self.finish_incoming(0..self.bytes, origin));
        self.cancel_incoming();
        let _no_launch = self.return_lock.write();
        let (backing, pending) = {
            let mut state = self.state();
            (state.backing[side as usize].take(), state.coherence.pending(side))
        };
        // Recorded work that outlives the loan now fails to find the memory, on either side.
        let [at, _] = [side, side.other()].map(|side| self.addresses[side as usize].swap(0, Release));
        let Some(gpu) = self.device.accelerator().filter(|_| backing.is_some() && self.bytes > 0) else {
            return Ok(backing);
        };
        let waited = if let Some(stream) = stream {
            let owner = Touch { at, bytes: self.bytes, write: true };
            let issued =
                gpu.streams.issue(stream, &pending, f64::INFINITY, origin, |driver| driver.foreign_work(owner, origin));
            gpu.backend.foreign_memory_released(at, self.bytes);
            issued.map(drop)
        } else {
            let waited = ledger::expected(|| gpu.streams.wait(&pending, origin));
            gpu.backend.foreign_memory(at, self.bytes, None);
            waited
        };
        if side == Side::Device {
            gpu.adopted.lock().remove(&at);
        }
        arrived.and(waited).map(|()| backing)
    }
}
