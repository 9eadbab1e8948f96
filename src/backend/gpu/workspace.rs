//! What a stream needs beside its handle: scratch memory for reductions, and a BLAS handle.

use std::{ptr, sync::OnceLock};

use super::{
    blas::Session,
    codegen::SCRATCH_BYTES,
    device::{Device, Entered},
    driver::{EventObject, Handle, SUCCESS, StreamObject},
};
use crate::{
    Result,
    backend::{Address, Memory},
};

pub(super) struct Workspace {
    pub scratch: Address,
    pub blas: OnceLock<Session>,
    /// Marks the last work of the stream that had it.
    retired: Handle<EventObject>,
}

impl Workspace {
    /// An idle workspace, whose scratch is zero by the time that later work on `stream` runs.
    ///
    /// # Safety
    /// `stream` is a live stream of the device.
    pub unsafe fn take(device: &Device, stream: *mut StreamObject) -> Result<Self> {
        let (_entered, driver) = (device.enter()?, device.driver);
        let idle = {
            let mut spare = device.spare.lock();
            // SAFETY: a workspace owns its event.
            let found = spare.iter().position(|spare| unsafe { driver.query_event(spare.retired.0) } == SUCCESS);
            found.map(|index| spare.swap_remove(index))
        };
        let workspace = idle.map_or_else(|| Self::new(device), Ok)?;
        // SAFETY: the scratch has this size, and no other work uses it.
        let code = unsafe {
            match driver.set_words(workspace.scratch as _, 0, SCRATCH_BYTES / 4, stream) {
                SUCCESS => driver.record_event(workspace.retired.0, stream),
                failure => failure,
            }
        };
        if let Err(error) = device.check(code, "preparing a stream") {
            device.spare.lock().push(workspace);
            return Err(error);
        }
        Ok(workspace)
    }

    fn new(device: &Device) -> Result<Self> {
        let (driver, mut event) = (device.driver, ptr::null_mut());
        // SAFETY: `event` outlives the call.
        device.check(unsafe { driver.create_event(&mut event, driver.event_flags(false)) }, "making an event")?;
        // SAFETY: nothing else knows the event.
        let abandon = |_: &_| _ = unsafe { driver.destroy_event(event) };
        let scratch = device.allocate(Memory::Device, SCRATCH_BYTES).inspect_err(abandon)?;
        Ok(Self { scratch, blas: OnceLock::new(), retired: Handle(event) })
    }

    /// Leaves the workspace for a later stream, without waiting for its work.
    ///
    /// # Safety
    /// `busy` is the live stream that took it, unless all launches there are done.
    pub unsafe fn retire(self, device: &Device, entered: &Entered, busy: Option<*mut StreamObject>) {
        // SAFETY: the caller vouches for the stream, and the handle queues nothing on the null stream.
        unsafe {
            busy.map(|stream| entered.driver.record_event(self.retired.0, stream));
            // BLAS would use the stream again when it closes.
            self.blas.get().map(|session| session.attach(ptr::null_mut()));
        }
        device.spare.lock().push(self);
    }

    /// Waits for the whole device.
    ///
    /// # Safety
    /// The workspace belongs to the entered device.
    pub unsafe fn free(self, entered: &Entered) {
        // SAFETY: the workspace owns all three, and the first call waits for the work that uses them.
        unsafe {
            entered.driver.free(self.scratch as _);
            entered.driver.destroy_event(self.retired.0);
            self.blas.into_inner().into_iter().for_each(|session| session.close());
        }
    }
}
