//! A guard on the memory of a caller's device view.

use std::sync::Arc;

use super::{device::Device, history::end, memory::Agent};
use crate::{
    Result,
    backend::{Touch, Watch},
    site::Origin,
};

pub(super) struct SimWatch {
    device: Arc<Device>,
    /// None once it has ended.
    guard: Option<usize>,
    touch: Touch,
    origin: Origin,
}

impl SimWatch {
    pub fn new(device: &Arc<Device>, touch: Touch, origin: Origin) -> Option<Self> {
        let mut engine = device.engine();
        if touch.bytes == 0 || !device.state().memory.is_out_of_reach(touch.at) {
            return None;
        }
        Some(Self { device: device.clone(), guard: Some(engine.guards.add(touch.at..end(touch))?), touch, origin })
    }

    fn was_touched(&mut self) -> bool {
        self.guard.take().is_some_and(|guard| self.device.engine().guards.remove(guard))
    }
}

impl Watch for SimWatch {
    fn end(mut self: Box<Self>) -> Result<()> {
        if !self.was_touched() {
            return Ok(());
        }
        self.device.checked(|state| state.host_touches(Agent::Host, self.touch, self.origin))
    }
}

impl Drop for SimWatch {
    fn drop(&mut self) {
        self.was_touched();
    }
}
