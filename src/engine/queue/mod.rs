//! Queues take descriptions of operations, and run them or hand them to a recording.

mod standalone;
pub(crate) mod template;

use std::{
    cell::RefCell,
    fmt,
    sync::{Arc, Weak},
};

use smallvec::SmallVec;
pub(crate) use standalone::{Kernels, WordList};
use template::Template;

use crate::{
    Plan, Result,
    backend::cpu::Cpu,
    coherence::Mode,
    engine::{
        Value,
        record::{self, Recordings},
    },
    runtime::{Device, Executor, Region, Stream},
    site::Origin,
};

/// What all queues of one context share.
pub(crate) struct ContextState {
    pub device: Arc<Device>,
    pub reproducible: bool,
    /// Why the placement is what it is.
    pub placement_reason: String,
    /// Why `auto` ended on the CPU.
    pub fallback_reason: Option<String>,
    pub default_stream: Option<Arc<Stream>>,
    pub kernels: Kernels,
    pub spare_cells: crate::engine::SpareCells,
    pub recordings: Recordings,
}

/// One argument of an operation, which a kernel gets as a 64-bit word.
#[derive(Clone, Copy)]
pub(crate) enum Word<'a> {
    Number(usize),
    Memory(Region<'a>, Mode),
}

impl<'a> Word<'a> {
    pub fn as_use(&self) -> Option<(Region<'a>, Mode)> {
        if let Self::Memory(region, mode) = *self { Some((region, mode)) } else { None }
    }
}

/// An operation: what to do, and to what.
#[derive(Clone, Copy)]
pub(crate) struct Op<'a> {
    pub template: &'a Template,
    pub words: &'a [Word<'a>],
    pub scalars: &'a [&'a Value],
    pub origin: Origin,
}

pub(crate) type Results = SmallVec<[Value; 2]>;

/// Who owns a queue's stream, which decides what happens to the stream when the queue is dropped.
#[derive(Clone, Copy)]
pub(crate) enum StreamOwner {
    Context,
    Queue { priority: i32 },
    Caller,
}

struct Inner {
    shared: Arc<ContextState>,
    stream: Option<Arc<Stream>>,
    owner: StreamOwner,
}

thread_local! {
    /// What this thread has last recorded on each queue.
    static LAST_PLANS: RefCell<Vec<(Weak<Inner>, Plan)>> = const { RefCell::new(Vec::new()) };
}

/// A stream of work on a context's device.
///
/// Work on one queue runs in order. Work on different queues may overlap, except where it touches the same
/// data: there the library makes one queue wait for the other, on the device. On the CPU all work runs
/// before its call returns. Clones are the same queue.
#[derive(Clone)]
pub struct Queue(Arc<Inner>);

impl Queue {
    pub(crate) fn new(shared: Arc<ContextState>, stream: Option<Arc<Stream>>, owner: StreamOwner) -> Self {
        Self(Arc::new(Inner { shared, stream, owner }))
    }

    #[inline]
    pub(crate) fn shared(&self) -> &Arc<ContextState> {
        &self.0.shared
    }

    #[inline]
    pub(crate) fn device(&self) -> &Arc<Device> {
        &self.0.shared.device
    }

    #[inline]
    pub(crate) fn stream(&self) -> Option<&Stream> {
        self.0.stream.as_deref()
    }

    #[inline]
    pub(crate) fn cpu(&self) -> Option<&Cpu> {
        if let Executor::Cpu(cpu) = &self.device().executor { Some(cpu) } else { None }
    }

    /// Whether an algorithm may take a form that suits the CPU alone, and gives other bits than a GPU's.
    pub(crate) fn takes_cpu_forms(&self) -> bool {
        self.cpu().is_some() && !self.shared().reproducible
    }

    /// The CPU, if an operation on `operands` may work on slices at once, without building an [`Op`].
    #[inline]
    pub(crate) fn direct<const N: usize>(&self, operands: [Region<'_>; N]) -> Option<&Cpu> {
        self.cpu().filter(|_| {
            !self.shared().reproducible
                && self.shared().recordings.is_idle()
                && !self.device().counters.tracer.is_observed()
                && operands.iter().all(|operand| Arc::ptr_eq(&operand.storage.device, self.device()))
        })
    }

    pub(crate) fn submit(&self, op: Op<'_>) -> Result<Results> {
        for word in op.words {
            if let Word::Memory(region, _) = word {
                self.device().expect_same(&region.storage.device, op.origin)?;
            }
        }
        op.scalars.iter().try_for_each(|scalar| scalar.expect_on(self.device(), op.origin))?;
        match record::capture(self, op) {
            Some(recorded) => recorded,
            None => self.run_now(op, None),
        }
    }

    /// Blocks until all work queued here so far is done.
    ///
    /// Results never need this: a host view or [`Scalar::get`](crate::Scalar::get) waits for just what it
    /// reads. It is for timing.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        let origin = Origin::here("wait for a queue");
        record::interrupt(self, &[], record::Cut::Host, origin)?;
        match (self.device().accelerator(), self.stream()) {
            (Some(gpu), Some(stream)) => gpu.streams.wait(&[stream.tail()].into_iter().collect(), origin),
            _ => Ok(()),
        }
    }

    /// What this thread's latest [`record`](Self::record) or [`repeat`](Self::repeat) on this queue ran.
    pub fn last_plan(&self) -> Option<Plan> {
        let own = |(queue, plan): &(Weak<Inner>, Plan)| (queue.as_ptr() == Arc::as_ptr(&self.0)).then(|| plan.clone());
        LAST_PLANS.try_with(|plans| plans.borrow().iter().find_map(own)).ok()?
    }

    pub(crate) fn set_last_plan(&self, plan: Plan) {
        let _ = LAST_PLANS.try_with(|plans| {
            let mut plans = plans.borrow_mut();
            plans.retain(|(queue, _)| queue.strong_count() > 0 && queue.as_ptr() != Arc::as_ptr(&self.0));
            plans.push((Arc::downgrade(&self.0), plan));
        });
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        let (Some(gpu), Some(stream)) = (self.shared.device.accelerator(), &self.stream) else { return };
        let origin = Origin::here("drop of a queue");
        match self.owner {
            StreamOwner::Context => {}
            StreamOwner::Queue { priority } => gpu.streams.close(stream, Some(priority), origin),
            StreamOwner::Caller => gpu.streams.close(stream, None, origin),
        }
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").field("device", &self.device().id).finish_non_exhaustive()
    }
}
