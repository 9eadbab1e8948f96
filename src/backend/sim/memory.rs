//! Which memory exists, and who can reach it.

use std::{alloc::Layout, collections::BTreeMap, ops::Range};

use parking_lot::Mutex;

use super::Model;
use crate::{
    Error, ErrorKind, Result,
    backend::{Address, Memory},
};

/// What touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Agent {
    Host,
    /// A kernel.
    Device,
    /// The device's end of a copy. A driver blocks the host to copy pageable memory, even where kernels reach it.
    CopyEngine,
    #[cfg(feature = "mpi")]
    Mpi {
        gpu_aware: bool,
    },
    /// The host's end of a copy, or a kernel's write to a mailbox.
    Link,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Device,
    Pinned,
    Pageable,
}

pub(super) fn page_bytes() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// An allocation from the host's allocator.
struct Block {
    at: Address,
    layout: Layout,
}

/// Blocks of devices that are gone. A test of many schedules opens a device for each, and would spend
/// most of its time on the page faults of new blocks.
static SPARE: Mutex<Vec<Block>> = Mutex::new(Vec::new());
const SPARE_BLOCKS: usize = 32;
const SPARE_BLOCK_BYTES: usize = 8 << 20;

impl Block {
    fn poisoned(bytes: usize) -> Option<Self> {
        // Whole pages, so that a guard on one takes nothing else with it.
        let layout = Layout::from_size_align(bytes.max(1), page_bytes()).ok()?.pad_to_align();
        let spare = {
            let mut spare = SPARE.lock();
            spare.iter().rposition(|block| block.layout == layout).map(|index| spare.remove(index))
        };
        let block = spare.or_else(|| {
            // SAFETY: the size is not zero.
            let at = unsafe { std::alloc::alloc(layout) } as Address;
            (at != 0).then(|| Self { at, layout })
        })?;
        // SAFETY: the block is ours and this long. All bits set is a NaN of either width.
        unsafe { std::ptr::write_bytes(block.at as *mut u8, 0xff, layout.size()) };
        Some(block)
    }

    fn retire(self) {
        if self.layout.size() <= SPARE_BLOCK_BYTES {
            let mut spare = SPARE.lock();
            if spare.len() == SPARE_BLOCKS {
                spare.remove(0);
            }
            spare.push(self);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the block came from `alloc` with this layout.
        unsafe { std::alloc::dealloc(self.at as *mut u8, self.layout) }
    }
}

struct Slab {
    block: Block,
    bytes: usize,
    memory: Memory,
}

pub(super) struct AddressSpace {
    model: Model,
    device_bytes: u64,
    slabs: BTreeMap<Address, Slab>,
    /// Memory that others own. The ranges may overlap each other, and slabs.
    foreign: Vec<(Range<Address>, Kind)>,
}

impl AddressSpace {
    pub fn new(model: Model, device_bytes: u64) -> Self {
        Self { model, device_bytes, slabs: BTreeMap::new(), foreign: Vec::new() }
    }

    pub fn used(&self, memory: Memory) -> u64 {
        self.slabs.values().filter(|slab| slab.memory == memory).map(|slab| slab.bytes as u64).sum()
    }

    pub fn allocate(&mut self, memory: Memory, bytes: usize) -> Result<Address> {
        let (name, limit) = match memory {
            Memory::Device => ("device", self.device_bytes),
            // A small device still has a host, to which its vectors can be read back.
            Memory::Pinned => ("page-locked", self.device_bytes.max(1 << 30)),
        };
        let free = limit - self.used(memory);
        let Some(block) = (bytes as u64 <= free).then(|| Block::poisoned(bytes)).flatten() else {
            let message = format!("out of {name} memory: {bytes} bytes asked for, {free} of {limit} free");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        };
        let at = block.at;
        self.slabs.insert(at, Slab { block, bytes, memory });
        Ok(at)
    }

    pub fn free(&mut self, memory: Memory, at: Address, bytes: usize) -> Result<()> {
        if !self.slabs.get(&at).is_some_and(|slab| (slab.memory, slab.bytes) == (memory, bytes)) {
            let message = format!("a free of {bytes} bytes of {memory:?} memory at {at:#x} matches no live slab");
            return Err(Error::new(ErrorKind::Device, message));
        }
        self.slabs.remove(&at).into_iter().for_each(|slab| slab.block.retire());
        Ok(())
    }

    pub fn register(&mut self, at: Address, bytes: usize, memory: Memory) {
        let kind = if memory == Memory::Device { Kind::Device } else { Kind::Pageable };
        self.foreign.push((at..at + bytes, kind));
    }

    /// Ends one registration, and returns the ranges that thereby go out of use.
    pub fn unregister(&mut self, at: Address, bytes: usize) -> Result<Vec<Range<Address>>> {
        let range = at..at + bytes;
        let Some(index) = self.foreign.iter().rposition(|(known, _)| *known == range) else {
            let message = format!("{bytes} bytes at {at:#x} go out of use, and never came into use");
            return Err(Error::new(ErrorKind::Device, message));
        };
        self.foreign.remove(index);
        let mut gone = Vec::new();
        let mut next = at;
        while next < range.end {
            next = self.region(next).map(|(end, _)| end).unwrap_or_else(|| {
                let starts = self.foreign.iter().map(|(known, _)| known.start).filter(|&start| start > next);
                let end = starts.fold(range.end, Address::min);
                gone.push(next..end);
                end
            });
        }
        Ok(gone)
    }

    /// Whether `at` lies in one of our slabs that the host cannot reach.
    #[cfg(feature = "capi")]
    pub fn is_out_of_reach(&self, at: Address) -> bool {
        let holds = |(start, slab): (&Address, &Slab)| at - start < slab.bytes && slab.memory == Memory::Device;
        self.model == Model::Discrete && self.slabs.range(..=at).next_back().is_some_and(holds)
    }

    /// The end and kind of a slab or registration that holds `at`.
    fn region(&self, at: Address) -> Option<(Address, Kind)> {
        match self.slabs.range(..=at).next_back() {
            Some((start, slab)) if at - start < slab.bytes => {
                Some((start + slab.bytes, if slab.memory == Memory::Device { Kind::Device } else { Kind::Pinned }))
            }
            _ => self.foreign.iter().find(|(range, _)| range.contains(&at)).map(|(range, kind)| (range.end, *kind)),
        }
    }

    /// Why `agent` cannot touch `range`, if it cannot.
    pub fn refusal(&self, agent: Agent, range: Range<Address>) -> Option<&'static str> {
        let mut next = range.start;
        while next < range.end {
            let Some((end, kind)) = self.region(next) else {
                return Some("that is outside every live allocation");
            };
            match (agent, kind, self.model) {
                (Agent::Host, Kind::Device, Model::Discrete) => return Some("the host cannot reach device memory"),
                (Agent::Device, Kind::Pageable, Model::Discrete) => {
                    return Some("the device cannot reach pageable memory");
                }
                (Agent::CopyEngine, Kind::Pageable, _) => return Some("a copy engine cannot reach pageable memory"),
                #[cfg(feature = "mpi")]
                (Agent::Mpi { gpu_aware: false }, Kind::Device, _) => {
                    return Some("the device allocated that, and MPI is not known to be GPU-aware");
                }
                (Agent::Link, Kind::Device | Kind::Pageable, _) => return Some("that is not page-locked host memory"),
                _ => next = end,
            }
        }
        None
    }
}

impl Drop for AddressSpace {
    fn drop(&mut self) {
        std::mem::take(&mut self.slabs).into_values().for_each(|slab| slab.block.retire());
    }
}
