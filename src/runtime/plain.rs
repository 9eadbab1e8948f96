//! The two kernels that the runtime launches by itself, to zero memory and to copy it.

use std::{ops::Range, sync::Arc};

use smallvec::SmallVec;

use super::{Call, Device, Storage, Stream};
use crate::{
    Result,
    coherence::{Actor, Effect, Side, Stamp, Stamps},
    element::Dtype,
    ir::{Kernel, Node, Pass, Step, Store},
    ledger::Track,
    site::Origin,
};

/// Word 0 counts entries of 4 bytes, word 1 is the target, and word 2 a copy's source.
#[derive(Clone, Copy)]
pub(crate) enum Plain {
    Zero,
    Copy,
}

impl Plain {
    pub fn kernel(self) -> Arc<Kernel> {
        let (name, words, value) = match self {
            Self::Zero => ("zero", 2, Node::Scalar([0; 2])),
            Self::Copy => ("transfer", 3, Node::Load { at: 2, ty: Dtype::F32 }),
        };
        let stores = vec![Store { at: 1, ty: Dtype::F32, value: 0 }];
        let pass = Pass { ty: Dtype::F32, len: 0, nodes: vec![value], stores, reductions: Vec::new() };
        Arc::new(Kernel { name, words, vars: 1, steps: vec![Step::Pass(pass)], ..Kernel::default() })
    }
}

impl Device {
    /// Queues `kernel`, whose `arguments` are the bytes and then the addresses.
    ///
    /// # Safety
    /// The memory stays valid until the kernel has run, and `waits` holds all that conflicts with it.
    pub(super) unsafe fn launch_plain(
        &self,
        stream: &Stream,
        waits: &Stamps,
        kernel: Plain,
        arguments: &[usize],
        origin: Origin,
    ) -> Result<Stamp> {
        let gpu = self.accelerator().expect("only a device with streams queues work");
        let known = &gpu.plain_kernels[kernel as usize];
        let compiled = match known.get() {
            Some(compiled) => compiled,
            None => self.compile(&kernel.kernel()).map(|compiled| known.get_or_init(|| compiled))?,
        };
        let bytes = arguments[0];
        let mut words: SmallVec<[u64; 3]> = arguments.iter().map(|word| *word as u64).collect();
        words[0] /= 4;
        let launch = Call { compiled, words: &words, touches: &[], origin }.as_launch()?;
        let (track, copied) = match kernel {
            Plain::Zero => (Track::Queue, 0),
            Plain::Copy => (Track::OnDevice, bytes),
        };
        gpu.streams.issue(stream, waits, self.seconds_for(bytes + copied), origin, |driver| {
            let _span = self.counters.tracer.work(origin, Some(stream.place(track)), copied);
            // SAFETY: the caller's promise.
            unsafe { driver.launch(launch) }
        })
    }
}

impl Storage {
    pub(super) fn zero_on_device(&self, stream: &Stream, range: Range<usize>, origin: Origin) -> Result<()> {
        let origin = Origin { what: "zero on first use", ..origin };
        let waits = self.waits_for(Side::Device, range.clone(), true, Actor::Stream(stream.id));
        let arguments = [range.len(), self.address(Side::Device) + range.start];
        // SAFETY: the device side is allocated, and outlives the work noted below.
        let stamp = unsafe { self.device.launch_plain(stream, &waits, Plain::Zero, &arguments, origin)? };
        self.device.counters.launched(origin, 1);
        self.note(Side::Device, range, Effect::Refresh, Some(stamp));
        Ok(())
    }
}
