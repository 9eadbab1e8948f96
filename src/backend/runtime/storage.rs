//! The memory of one buffer, on one side or both, and how a side is made ready for an access.

use std::{
    any::Any,
    collections::BTreeMap,
    ops::Range,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicUsize,
            Ordering::{Acquire, Release},
        },
    },
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::{Accelerator, Device, Lane, clearance::Clearance, pool::Block, relay::Arrivals};
use crate::{
    Error, ErrorKind, Placement, Result,
    backend::{Address, Memory, Touch},
    coherence::{Actor, Coherence, Effect, Gap, Mode, Side, Stamp, Stamps},
    ledger::{self, Activity},
    site::Origin,
};

/// Where one side's memory came from.
pub(super) enum Backing {
    Pool(Block),
    /// A `Vec`, ours or adopted.
    Heap(Box<dyn Any + Send>),
    /// A caller's, which must be idle when the caller gets it back.
    Lent,
}

pub(super) struct State {
    pub coherence: Coherence,
    /// By side. An aliased storage uses one of the two.
    backing: [Option<Backing>; 2],
}

pub(crate) struct Storage {
    pub device: Arc<Device>,
    pub(super) bytes: usize,
    pub(super) aliased: bool,
    /// The side whose memory a caller supplied. Such host memory is pageable.
    pub(super) foreign: Option<Side>,
    /// Scalars and loop statuses do not count as allocations.
    counted: bool,
    /// By side; zero until allocated.
    addresses: [AtomicUsize; 2],
    /// All of it is fresh on the device, so a launch has nothing to prepare.
    resident: AtomicBool,
    pub(super) clearance: Clearance,
    /// Its owner is gone: only queued or recorded work can still read it.
    pub orphaned: AtomicBool,
    pub(super) state: Mutex<State>,
    /// Held while gaps are filled, so that two readers do not both fill them.
    pub(super) refresh: Mutex<()>,
    /// See [`Storage::pin`].
    pins: RwLock<()>,
    pub(super) arrivals: Arrivals,
}

/// The device memory that callers have handed over, as end by start.
#[derive(Default)]
pub(super) struct Adopted(Mutex<BTreeMap<Address, Address>>);

impl Storage {
    pub(super) fn blank(
        device: &Arc<Device>,
        bytes: usize,
        aliased: bool,
        counted: bool,
        foreign: Option<Side>,
    ) -> Self {
        Self {
            device: device.clone(),
            bytes,
            aliased,
            foreign,
            counted,
            addresses: Default::default(),
            resident: AtomicBool::new(false),
            clearance: Clearance::default(),
            orphaned: AtomicBool::new(false),
            state: Mutex::new(State { coherence: Coherence::new(bytes, aliased), backing: [None, None] }),
            refresh: Mutex::new(()),
            pins: RwLock::new(()),
            arrivals: Arrivals::default(),
        }
    }

    /// Zeros, with no memory until a side is used.
    pub(super) fn new(device: &Arc<Device>, bytes: usize, counted: bool) -> Self {
        Self::blank(device, bytes, device.placement != Placement::Mirrored, counted, None)
    }

    /// Around a caller's memory, which serves the other side too if that can reach it.
    pub(super) fn foreign(
        device: &Arc<Device>,
        side: Side,
        at: Address,
        bytes: usize,
        backing: Backing,
    ) -> Result<Self> {
        let aliased = device.accelerator().is_none_or(|own| {
            let traits = &own.backend.facts().memory;
            let reaches = if side == Side::Host { traits.device_reaches_pageable } else { traits.host_reaches_device };
            device.placement == Placement::Aliased && reaches
        });
        if let Some(own) = device.accelerator().filter(|_| bytes > 0) {
            if side == Side::Device {
                let mut adopted = own.adopted.0.lock();
                if adopted.range(..at + bytes).next_back().is_some_and(|(_, end)| *end > at) {
                    return Err(Error::invalid(format!(
                        "the {bytes} bytes at {at:#x} overlap memory that is already adopted"
                    )));
                }
                adopted.insert(at, at + bytes);
            }
            own.backend.foreign_memory(
                at,
                bytes,
                Some(if side == Side::Host { Memory::Pinned } else { Memory::Device }),
            );
        }
        let storage = Self::blank(device, bytes, aliased, true, Some(side));
        storage.install(&mut storage.state.lock(), side, at, backing);
        storage.note(side, 0..bytes, Effect::Change, None);
        Ok(storage)
    }

    pub(super) fn install(&self, state: &mut State, side: Side, at: Address, backing: Backing) {
        state.backing[side as usize] = Some(backing);
        self.addresses[side as usize].store(at, Release);
        if self.aliased {
            self.addresses[side.other() as usize].store(at, Release);
        }
    }

    /// Whether a side's memory is a caller's.
    #[cfg(feature = "mpi")]
    pub fn is_foreign(&self) -> bool {
        self.foreign.is_some()
    }

    /// Keeps a caller's memory from going back. A recording launches with no borrow, so without this another
    /// thread could drop the vector under it.
    pub fn pin(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.foreign.map(|_| self.pins.read_recursive())
    }

    /// Zero if the side has no memory yet.
    #[inline]
    pub(super) fn address(&self, side: Side) -> Address {
        self.addresses[side as usize].load(Acquire)
    }

    #[inline]
    pub(super) fn allocate(&self, side: Side, origin: Origin) -> Result<Address> {
        match self.address(side) {
            0 => self.allocate_now(side, origin),
            at => Ok(at),
        }
    }

    fn allocate_now(&self, side: Side, origin: Origin) -> Result<Address> {
        let _only_one = self.refresh.lock();
        if self.foreign.is_some_and(|side| self.state.lock().backing[side as usize].is_none()) {
            return Err(Error::invalid("the vector's memory has gone back to its owner"));
        }
        if self.address(side) == 0 {
            let (at, backing) = match self.device.accelerator() {
                None => zeroed_words(self.bytes).map(|(at, words)| (at, Backing::Heap(Box::new(words))))?,
                Some(own) => {
                    let on_device = if self.aliased {
                        own.backend.facts().memory.host_reaches_device
                    } else {
                        side == Side::Device
                    };
                    let pool = own.pool(if on_device { Memory::Device } else { Memory::Pinned });
                    let block = pool.take(own, self.bytes, side == Side::Host, origin)?;
                    self.state.lock().coherence.inherit(side, &block.pending);
                    (block.at, Backing::Pool(block))
                }
            };
            self.install(&mut self.state.lock(), side, at, backing);
            if self.counted {
                self.device.book.count(Activity::Allocation, origin, self.bytes);
            }
        }
        Ok(self.address(side))
    }

    pub(super) fn conflicts(&self, side: Side, range: Range<usize>, write: bool, actor: Actor, waits: &mut Stamps) {
        self.state.lock().coherence.conflicts(side, range, write, actor, waits);
    }

    #[inline]
    pub(super) fn note(&self, side: Side, range: Range<usize>, effect: Effect, stamp: Option<Stamp>) {
        let mut state = self.state.lock();
        let whole = side == Side::Device && range.len() == self.bytes;
        self.clearance.note(stamp.map(|stamp| stamp.lane), effect != Effect::Read, whole);
        state.coherence.note(side, range, effect, stamp);
        if effect != Effect::Read {
            self.resident.store(state.coherence.is_all_fresh(Side::Device), Release);
        }
    }

    /// The device address of `range`, with its values on their way there if `mode` reads them.
    #[inline]
    pub(super) fn reach_device(
        &self,
        range: Range<usize>,
        mode: Mode,
        lane: Option<&Lane>,
        origin: Origin,
    ) -> Result<Address> {
        if range.is_empty() {
            return Ok(0);
        }
        self.await_arrivals(range.clone(), origin)?;
        let at = self.allocate(Side::Device, origin)? + range.start;
        if let (Some(own), Some(lane)) = (self.device.accelerator(), lane)
            && mode.reads()
            && !self.resident.load(Acquire)
        {
            self.fill_gaps(own, Side::Device, range, Some(lane), origin)?;
        }
        Ok(at)
    }

    /// The host address of `range`, once the host may touch it. The state changes now, not on release.
    pub(super) fn reach_host(&self, range: Range<usize>, mode: Mode, origin: Origin) -> Result<Address> {
        self.await_arrivals(range.clone(), origin)?;
        let at = self.allocate(Side::Host, origin)? + range.start;
        if let Some(own) = self.device.accelerator() {
            if mode.reads() {
                self.fill_gaps(own, Side::Host, range.clone(), None, origin)?;
            }
            self.await_host(own, range, mode.into(), origin)?;
        }
        Ok(at)
    }

    pub(super) fn await_host(
        &self,
        own: &Accelerator,
        range: Range<usize>,
        effect: Effect,
        origin: Origin,
    ) -> Result<()> {
        self.await_idle_host(own, range.clone(), effect != Effect::Read, origin)?;
        self.note(Side::Host, range, effect, None);
        Ok(())
    }

    fn await_idle_host(&self, own: &Accelerator, range: Range<usize>, write: bool, origin: Origin) -> Result<()> {
        let mut waits = Stamps::default();
        self.conflicts(Side::Host, range.clone(), write, Actor::Host, &mut waits);
        own.lanes.wait(&waits, origin)?;
        own.backend
            .host_touches(Touch { at: self.address(Side::Host) + range.start, bytes: range.len(), write }, origin)
    }

    /// Starts to bring a side up to date. The device side zeroes on `lane`.
    pub(super) fn fill_gaps(
        &self,
        own: &Accelerator,
        side: Side,
        range: Range<usize>,
        lane: Option<&Lane>,
        origin: Origin,
    ) -> Result<()> {
        let gaps = || self.state.lock().coherence.missing(side, range.clone());
        if gaps().is_empty() {
            return Ok(());
        }
        let _only_one = self.refresh.lock();
        for Gap { range, zero } in gaps() {
            match (zero, lane) {
                (false, _) => self.mirror(own, side, range, origin)?,
                (true, Some(lane)) => self.zero_on_device(own, lane, range, origin)?,
                (true, None) => {
                    self.await_idle_host(own, range.clone(), true, origin)?;
                    // SAFETY: the host side is allocated and idle there. A view of this range has to
                    // pass through this function first, so none exists.
                    unsafe { std::ptr::write_bytes((self.address(side) + range.start) as *mut u8, 0, range.len()) };
                    // Only now, as another reader that finds no gap takes no lock.
                    self.note(Side::Host, range, Effect::Refresh, None);
                }
            }
        }
        Ok(())
    }

    /// Waits until no work touches the caller's memory, and lets go of it. With `lane`, that lane waits
    /// instead of the host.
    pub(super) fn return_foreign(&self, lane: Option<&Lane>, origin: Origin) -> (Option<Backing>, Result<()>) {
        let Some(side) = self.foreign else { return (None, Ok(())) };
        let arrived = ledger::expected(|| self.await_arrivals(0..self.bytes, origin));
        self.cancel_arrivals();
        let _no_launch = self.pins.write();
        let (backing, pending) = {
            let mut state = self.state.lock();
            (state.backing[side as usize].take(), state.coherence.pending(side))
        };
        // Recorded work that outlives the loan now fails to find the memory, on either side.
        let [at, _] = [side, side.other()].map(|side| self.addresses[side as usize].swap(0, Release));
        let Some(own) = self.device.accelerator().filter(|_| backing.is_some() && self.bytes > 0) else {
            return (backing, Ok(()));
        };
        let waited = match lane {
            Some(lane) => own.lanes.issue(lane, &pending, f64::INFINITY, origin, |stream| {
                stream.foreign_work(Touch { at, bytes: self.bytes, write: true }, origin)
            }),
            None => ledger::expected(|| own.lanes.wait(&pending, origin)).map(|()| Stamp { lane: 0, number: 0 }),
        };
        match lane {
            Some(_) => own.backend.foreign_memory_released(at, self.bytes),
            None => own.backend.foreign_memory(at, self.bytes, None),
        }
        if side == Side::Device {
            own.adopted.0.lock().remove(&at);
        }
        (backing, arrived.and(waited).map(drop))
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let State { coherence, backing } = self.state.get_mut();
        for side in [Side::Host, Side::Device] {
            if let (Some(Backing::Pool(mut block)), Some(own)) =
                (backing[side as usize].take(), self.device.accelerator())
            {
                block.pending = coherence.pending(side);
                own.pool(block.memory).put(block);
            }
        }
    }
}

/// Zeroed memory aligned to a cache line. It is padded rather than allocated aligned, because only then
/// does the system hand out untouched pages, which land near the thread that first writes them.
pub(super) fn zeroed_words(bytes: usize) -> Result<(Address, Vec<u64>)> {
    const LINE: usize = 64;
    let mut memory = bytemuck::try_zeroed_vec::<u64>((bytes + LINE) / 8 + 1)
        .map_err(|()| Error::new(ErrorKind::OutOfMemory, format!("out of host memory: {bytes} bytes wanted")))?;
    crate::backend::cpu::prefer_huge_pages(&mut memory);
    Ok(((memory.as_mut_ptr() as Address).next_multiple_of(LINE), memory))
}
