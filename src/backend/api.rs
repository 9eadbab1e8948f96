//! What the runtime asks of an asynchronous device, real or simulated.
//!
//! A back end orders nothing by itself: work on one stream runs in order, and all other order comes
//! from events. Nothing here blocks the host except where it says so. Every object keeps its device
//! alive, and works from any thread.

use std::{any::Any, sync::Arc};

use super::placement::MemoryTraits;
use crate::{Result, ir::Kernel, site::Origin};

/// An address in the one virtual address space that the host and its devices share.
pub(crate) type Address = usize;

/// The two kinds of memory that a driver hands out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Memory {
    /// The device's own. The host may touch it only where memory is unified.
    Device,
    /// Page-locked host memory, mapped for kernels at the same address.
    Pinned,
}

/// The two ends of a copy. The host end of `Up` and `Down` is page-locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CopyKind {
    Up,
    Down,
    OnDevice,
    /// From the memory of a device that this one [reaches](Backend::reaches).
    Peer,
    /// Between any two host buffers, done by host threads when the stream gets there.
    OnHost,
}

/// When axpy, dot and norm go through the vendor's BLAS.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlasPolicy {
    /// Wherever a kernel of ours is not known to be as fast.
    #[default]
    Auto,
    /// At every size. Opening a GPU without its BLAS is then an error.
    Always,
    /// Never.
    Never,
}

/// What a device reports about itself.
#[derive(Clone, Debug)]
pub(crate) struct Facts {
    /// The name that opens it, such as `cuda:0`.
    pub id: String,
    /// The product name.
    pub name: String,
    pub memory_bytes: u64,
    /// Peak memory bandwidth in bytes per second, for estimates of how long work takes.
    pub bandwidth: f64,
    pub memory: MemoryTraits,
    /// Streams past this many share a hardware queue, where one that waits holds up the other.
    pub hardware_queues: usize,
    /// Further lines for `ambivec devices`, as (label, text): architecture, copy engines, libraries.
    pub details: Vec<(&'static str, String)>,
}

/// The signature and source of a user's kernel.
#[derive(Clone)]
pub(crate) struct UserKernel {
    /// The name of a `__device__` function in `source`.
    pub name: String,
    pub source: Arc<str>,
    /// The C type of each parameter. Each takes one word, in its low bytes.
    pub parameters: Vec<&'static str>,
    pub block: [u32; 3],
    /// What the CPU and the simulated devices run in its place, given the words from the first parameter on.
    pub on_host: Option<HostKernel>,
    /// It is the library's own, and the compiler may not fuse a multiplication with an addition.
    pub exact: bool,
}

/// A user's kernel for the host.
pub(crate) type HostKernel = Arc<dyn Fn(&[u64]) + Send + Sync>;

impl UserKernel {
    /// The words of a launch before the parameters: the address of a status or null, the grid's three
    /// sizes, and the bytes of dynamic shared memory. A status whose reason is set skips the launch.
    pub const PREFIX: usize = 5;
}

/// Memory that a piece of work touches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub at: Address,
    pub bytes: usize,
    pub write: bool,
}

pub(crate) trait Backend: Any + Send + Sync {
    fn facts(&self) -> &Facts;

    /// A slab from the driver, aligned to 256 bytes, with unspecified but initialised contents.
    fn allocate(&self, memory: Memory, bytes: usize) -> Result<Address>;

    /// Returns a slab. Drivers wait for the whole device here.
    ///
    /// # Safety
    /// `at` came from `allocate` with the same kind and size, and no work queued later uses it.
    unsafe fn free(&self, memory: Memory, at: Address, bytes: usize);

    /// A stream that does not synchronise with the null stream. Above zero is more urgent; the
    /// priority is clamped to what the device has.
    fn stream(&self, priority: i32) -> Result<Box<dyn DriverStream>>;

    /// Wraps a caller's stream, which is not destroyed with the wrapper. Zero is the legacy null stream.
    ///
    /// # Safety
    /// `raw` is a stream of this device's primary context, and outlives every call on the wrapper but its
    /// drop. The wrapper is dropped only once its work is done, that of this call included.
    unsafe fn adopt_stream(&self, raw: usize) -> Result<Box<dyn DriverStream>>;

    /// An event that publishes writes to the host and the network card, and can be recorded again.
    fn event(&self, timed: bool) -> Result<Box<dyn Event>>;

    /// Whether a loop that moves `bytes` in each round should be one kernel. If not, the device gets
    /// only kernels that have no `repeat`, and at most one step with an extent.
    fn runs_whole_loops(&self, bytes: u64) -> bool;

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Executable>>;

    fn compile_user(&self, kernel: &UserKernel) -> Result<Arc<dyn Executable>>;

    /// How many kernels are loaded that nothing can launch any more.
    fn idle_kernels(&self) -> usize {
        0
    }

    /// Unloads those, after a wait for the whole device.
    fn unload_idle_kernels(&self) -> Result<()> {
        Ok(())
    }

    /// Makes this the thread's current device. Dropping what it returns, if anything, brings back the one before.
    fn select(&self) -> Result<Option<Box<dyn Any>>> {
        Ok(None)
    }

    /// Tells the device that the host is about to touch memory. A simulated device checks the order.
    fn host_touches(&self, _touch: Touch, _origin: Origin) -> Result<()> {
        Ok(())
    }

    /// As `host_touches`, for MPI. Only one that is `gpu_aware` may be given what the device has allocated, even
    /// where the host reaches that.
    #[cfg(feature = "mpi")]
    fn network_touches(&self, _touch: Touch, _gpu_aware: bool, _origin: Origin) -> Result<()> {
        Ok(())
    }

    /// The vendor's library for collective calls, loaded now. A simulated device has none.
    #[cfg(feature = "mpi")]
    fn collectives(&self) -> Option<Result<Box<dyn Collectives>>> {
        None
    }

    /// Tells the device that memory which it did not allocate comes into use (`Some`, with where it
    /// lives: `Pinned` stands for any host memory) or goes out of use (`None`).
    fn foreign_memory(&self, _at: Address, _bytes: usize, _memory: Option<Memory>) {}

    /// As `foreign_memory` with `None`, but work may still be queued: the owner's stream waits for it, not the host.
    fn foreign_memory_released(&self, _at: Address, _bytes: usize) {}

    /// Whether this device's streams can copy straight from the memory of `other`, and the streams of both
    /// can wait for each other's events. The first call sets that up.
    fn reaches(&self, _other: &dyn Backend) -> Result<bool> {
        Ok(false)
    }

    /// The vendor's ranges, if a profiler wants them.
    fn ranges(&self) -> Option<super::gpu::Ranges> {
        None
    }

    /// Starts to watch for the host's use of device memory whose address a caller holds.
    #[cfg(feature = "capi")]
    fn watch(&self, _touch: Touch, _origin: Origin) -> Option<Box<dyn Watch>> {
        None
    }

    /// Whether write-only views should be filled with NaN.
    fn poisons(&self) -> bool {
        false
    }

    /// Waits for all work on the device. Only benchmarks call this, to show what it costs.
    fn synchronize(&self) -> Result<()>;
}

/// What all ranks need to find each other.
#[cfg(feature = "mpi")]
pub(crate) type MeetingPoint = [u8; 128];

/// NCCL or RCCL. Each call here and on a [`Communicator`] needs the device to be [selected](Backend::select).
#[cfg(feature = "mpi")]
pub(crate) trait Collectives {
    /// Its name, its version and where it was found.
    fn describe(&self) -> String;

    /// One rank calls this, and passes the result to all.
    fn meeting_point(&self) -> Result<MeetingPoint>;

    /// Blocks until all ranks have called it.
    fn join(&self, at: MeetingPoint, rank: usize, size: usize) -> Result<Box<dyn Communicator>>;
}

/// What ranks do together on their streams.
#[cfg(feature = "mpi")]
#[derive(Clone, Copy)]
pub(crate) enum Collective<'a> {
    /// Sends the memory that is read, and receives into that which is written, each with its rank.
    Exchange(&'a [(usize, Touch)]),
    /// Adds all ranks' doubles.
    Sum { own: Touch, all: Touch },
    /// Puts each rank's bytes in turn.
    Gather { own: Touch, all: Touch },
}

#[cfg(feature = "mpi")]
pub(crate) trait Communicator: Send {
    /// Queues the call on the stream with this [handle](DriverStream::raw).
    ///
    /// # Safety
    /// As for [`DriverStream::launch`].
    unsafe fn queue(&mut self, call: Collective<'_>, stream: usize) -> Result<()>;

    /// An error if queued calls have failed in the background.
    fn check(&self) -> Result<()>;

    /// Frees it. Its queued calls must be done, unless it is to `abort` them.
    fn close(self: Box<Self>, abort: bool);
}

/// A compiled kernel, which only its own back end understands.
pub(crate) trait Executable: Any + Send + Sync {}

/// One launch.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub executable: &'a Arc<dyn Executable>,
    pub words: &'a [u64],
    /// What a user's kernel touches. Empty for ours, where the [`Kernel`] says that.
    pub touches: &'a [Touch],
    pub origin: Origin,
}

/// Callers never queue work on one stream from two threads at once; `record` and `poll` may come at any time.
pub(crate) trait DriverStream: Any + Send + Sync {
    /// The vendor's handle.
    fn raw(&self) -> usize;

    /// # Safety
    /// Each address in the words is valid for what the kernel does there until the work has run, and
    /// conflicting accesses are ordered.
    unsafe fn launch(&self, launch: Launch<'_>) -> Result<()>;

    /// Turns launches into one executable without words, to launch on this stream. `None` where plain
    /// launches serve better. Nothing runs.
    fn graph(&self, launches: &[Launch<'_>]) -> Result<Option<Arc<dyn Executable>>>;

    /// # Safety
    /// As for `launch`; the two ranges do not overlap.
    unsafe fn copy(&self, to: Address, from: Address, bytes: usize, kind: CopyKind, origin: Origin) -> Result<()>;

    /// Tells the device that the user queues work of their own here. A simulated device runs all that
    /// the stream holds, so that the caller can touch the memory as a kernel would, and checks the order.
    fn foreign_work(&self, _touch: Touch, _origin: Origin) -> Result<()> {
        Ok(())
    }

    /// Marks the stream's present tail.
    fn record(&self, event: &dyn Event) -> Result<()>;

    /// Makes later work wait, on the device, for what `event` marks now.
    fn wait(&self, event: &dyn Event) -> Result<()>;

    /// Blocks until a launch on this stream has filled the [`Mailbox`](crate::ir::Mailbox) at `at` under
    /// `tag`. A fault, or a stream that drains without doing so, is an error.
    ///
    /// # Safety
    /// `at` is a mailbox in page-locked memory that stays allocated.
    unsafe fn poll(&self, at: Address, tag: u32) -> Result<f64>;
}

pub(crate) trait Event: Any + Send + Sync {
    /// Whether the marked work is done. If so, the host may read what it wrote.
    fn is_done(&self) -> Result<bool>;

    /// Blocks until the marked work is done.
    fn wait(&self) -> Result<()>;

    /// The device time from `earlier` to this event. Both are timed, and done.
    fn seconds_since(&self, earlier: &dyn Event) -> Result<f64>;
}

/// A watch on device memory, which lasts until it drops.
#[cfg(feature = "capi")]
pub(crate) trait Watch: Send {
    /// Ends it, with an error if the host has used the memory.
    fn end(self: Box<Self>) -> Result<()>;
}
