//! Simulated devices, which find a missing wait on a machine without a GPU.
//!
//! Work is queued, and runs only when the host waits for it, in an order drawn from a seed. Races are
//! found by missing order, never by wrong values: each piece of work gets a vector clock as it is
//! queued, built from the calls of [`Backend`] alone, so one schedule exposes every race of a program.
//!
//! The host is one timeline for all its threads: what any thread has waited for is ordered before all
//! that is queued later. The first race, illegal access or fault is kept, and every later call returns it.

mod clock;
mod device;
mod footprint;
#[cfg(feature = "capi")]
mod guard;
mod history;
mod memory;
mod program;
mod stream;
#[cfg(test)]
mod tests;
#[cfg(feature = "capi")]
mod watch;

use std::sync::Arc;

use self::{
    device::Device,
    program::Program,
    stream::{SimEvent, SimStream},
};
use super::{
    Address, Backend, DriverStream, Event, Executable, Facts, Memory, Touch, UserKernel, cpu,
    placement::{MemoryTraits, Placement},
};
use crate::{Error, ErrorKind, Result, ir::Kernel, site::Origin};

/// The kind of machine that is simulated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Model {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares one coherent memory with the host.
    Apu,
}

/// A simulated device.
pub(crate) struct Sim {
    facts: Facts,
    whole_loops: bool,
    device: Arc<Device>,
}

impl Sim {
    /// Under seed 0 a wait runs nothing beyond what it needs.
    pub fn new(model: Model, seed: u64, memory_bytes: u64) -> Arc<Self> {
        let unified = model == Model::Apu;
        let (id, name, placement, reason) = match model {
            Model::Discrete => {
                ("sim:discrete", "simulated discrete GPU", Placement::Mirrored, "the device has memory of its own")
            }
            Model::Apu => {
                ("sim:apu", "simulated APU", Placement::Aliased, "the host and the device share one coherent memory")
            }
        };
        let facts = Facts {
            id: id.into(),
            name: name.into(),
            memory_bytes,
            bandwidth: 1e12,
            memory: MemoryTraits {
                placement,
                reason: reason.into(),
                host_reaches_device: unified,
                device_reaches_pageable: unified,
            },
            hardware_queues: usize::MAX,
            details: vec![("purpose", "finds races; its timings mean nothing".into()), ("seed", seed.to_string())],
        };
        // The two models answer differently, so that a test on both takes both paths with any seed.
        let whole_loops = seed.is_multiple_of(2) == unified;
        Arc::new(Self { facts, whole_loops, device: Arc::new(Device::new(model, seed, memory_bytes)) })
    }
}

#[cfg(test)]
impl Sim {
    /// How many launches and copies are queued and have not run.
    pub fn pending(&self) -> usize {
        self.device.state().pending()
    }

    /// How often the host has waited for the whole device. Freeing a slab counts.
    pub fn device_syncs(&self) -> u64 {
        self.device.state().device_syncs
    }

    pub fn events_recorded(&self) -> u64 {
        self.device.state().events_recorded
    }

    /// The size of all slabs, of either kind, that have not been freed.
    pub fn live_bytes(&self) -> u64 {
        let state = self.device.state();
        state.memory.used(Memory::Device) + state.memory.used(Memory::Pinned)
    }

    /// Makes the next launch or copy that runs fail, as an illegal instruction would.
    pub fn inject_fault(&self) {
        self.device.state().fault_next = true;
    }
}

impl Backend for Sim {
    fn facts(&self) -> &Facts {
        &self.facts
    }

    fn allocate(&self, memory: Memory, bytes: usize) -> Result<Address> {
        self.device.healthy()?.memory.allocate(memory, bytes)
    }

    unsafe fn free(&self, memory: Memory, at: Address, bytes: usize) {
        // A failure is kept for the next call that can return it, and no work runs after one.
        let _ = self.device.synchronize();
        let mut state = self.device.state();
        if let Err(error) = state.memory.free(memory, at, bytes) {
            state.fail(error);
        }
    }

    fn stream(&self, _priority: i32) -> Result<Box<dyn DriverStream>> {
        // Priorities are hints that promise no order, so the schedule ignores them.
        Ok(Box::new(SimStream::open(&self.device, None)?))
    }

    unsafe fn adopt_stream(&self, raw: usize) -> Result<Box<dyn DriverStream>> {
        Ok(Box::new(SimStream::open(&self.device, Some(raw))?))
    }

    fn event(&self, timed: bool) -> Result<Box<dyn Event>> {
        Ok(Box::new(SimEvent::new(&self.device, timed)))
    }

    fn runs_whole_loops(&self, _bytes: u64) -> bool {
        self.whole_loops
    }

    fn compile(&self, kernel: &Arc<Kernel>) -> Result<Arc<dyn Executable>> {
        let sweeps = kernel.steps.iter().filter(|step| step.extent().is_some()).count();
        let problem = if kernel.words > Kernel::MAX_WORDS {
            "has more words than a launch can pass"
        } else if !self.whole_loops && (kernel.repeat.is_some() || sweeps > 1) {
            "repeats or sweeps twice, on a device that does not run whole loops"
        } else {
            return Ok(Arc::new(Program::BuiltIn(Arc::new(cpu::Compiled::new(kernel)))));
        };
        Err(Error::new(ErrorKind::Compile, format!("kernel `{}` {problem}", kernel.name)))
    }

    fn compile_user(&self, kernel: &UserKernel) -> Result<Arc<dyn Executable>> {
        let Some(body) = kernel.on_host.clone() else {
            let message = format!("kernel `{}` has no host version, which {} needs", kernel.name, self.facts.id);
            return Err(Error::new(ErrorKind::Compile, message));
        };
        Ok(Arc::new(Program::User { body, parameters: kernel.parameters.len() }))
    }

    fn host_touches(&self, touch: Touch, origin: Origin) -> Result<()> {
        self.device.checked(|state| state.host_touches(memory::Agent::Host, touch, origin))
    }

    #[cfg(feature = "mpi")]
    fn network_touches(&self, touch: Touch, gpu_aware: bool, origin: Origin) -> Result<()> {
        #[cfg(feature = "capi")]
        if gpu_aware {
            self.device.engine().guards.give_up();
        }
        self.device.checked(|state| state.host_touches(memory::Agent::Mpi { gpu_aware }, touch, origin))
    }

    fn foreign_memory(&self, at: Address, bytes: usize, memory: Option<Memory>) {
        match memory {
            Some(memory) => self.device.state().memory.register(at, bytes, memory),
            None => self.device.unregister(at, bytes, true),
        }
    }

    fn foreign_memory_released(&self, at: Address, bytes: usize) {
        self.device.unregister(at, bytes, false);
    }

    #[cfg(feature = "capi")]
    fn watch(&self, touch: Touch, origin: Origin) -> Option<Box<dyn super::Watch>> {
        Some(Box::new(watch::SimWatch::new(&self.device, touch, origin)?))
    }

    fn poisons(&self) -> bool {
        true
    }

    fn synchronize(&self) -> Result<()> {
        self.device.synchronize()
    }
}
