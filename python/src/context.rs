//! A device, and snapshots of its ledger.

use std::{ffi::c_char, ptr, sync::Arc};

use pyo3::{prelude::*, types::PyDict};

use crate::{
    call::{Owned, c_string, call, check, optional, text},
    dlpack,
    options::options,
    sys::{self, Handle},
    vector::{Element, Vector},
};

pub struct Device {
    pub context: Owned,
    /// MPI's number for it.
    pub communicator: Option<i32>,
    pub is_cpu: bool,
}

impl Device {
    pub fn queue(&self) -> Handle {
        let mut queue = ptr::null_mut();
        // SAFETY: it gets a context, and a place for the handle. In a forked child that stays null, and is refused
        // later.
        unsafe { sys::ambivec_context_queue(self.context.get(), &raw mut queue) };
        queue
    }

    pub fn query(&self, name: &str) -> PyResult<String> {
        let mut value = ptr::null();
        // SAFETY: it gets a context, a string and a place for one, which lives as long as the context.
        unsafe {
            check(sys::ambivec_context_query(self.context.get(), c_string(name)?.as_ptr(), &raw mut value))
                .map(|()| text(value))
        }
    }
}

#[pyclass(frozen, module = "ambivec._native")]
pub struct Context(pub Arc<Device>);

#[pymethods]
impl Context {
    #[new]
    fn new(py: Python<'_>, device: &str, communicator: Option<i32>, given: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (device, options) = (c_string(device)?, options(given)?);
        // SAFETY: they get a string, options and a place for the handle. The number is from mpi4py.
        let context = Owned::new(py, sys::ambivec_context_destroy, |place| unsafe {
            match communicator {
                Some(communicator) => {
                    sys::ambivec_context_create_mpi(communicator, device.as_ptr(), options.get(), place)
                }
                None => sys::ambivec_context_create(device.as_ptr(), options.get(), place),
            }
        })?;
        let device = Device { context, communicator, is_cpu: false };
        Ok(Self(Arc::new(Device { is_cpu: device.query("device")? == "cpu", ..device })))
    }

    fn query(&self, name: &str) -> PyResult<String> {
        self.0.query(name)
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        // SAFETY: it gets a queue.
        call(py, || unsafe { sys::ambivec_queue_wait(self.0.queue()) })
    }

    fn zeros(&self, py: Python<'_>, length: i64, dtype: &str) -> PyResult<Vector> {
        Vector::zeros(py, &self.0, Element::named(dtype)?, length)
    }

    fn wrap(&self, array: &Bound<'_, PyAny>) -> PyResult<Vector> {
        dlpack::import(&self.0, array)
    }

    fn snapshot(&self, py: Python<'_>, since: Option<&Snapshot>) -> PyResult<Snapshot> {
        let (context, since) = (self.0.context.get(), optional(since.map(|since| &since.0)));
        // SAFETY: it gets a context, a snapshot or null, and a place for the handle.
        Owned::new(py, sys::ambivec_ledger_destroy, |place| unsafe {
            sys::ambivec_ledger_create(context, since, place)
        })
        .map(Snapshot)
    }
}

#[pyclass(frozen, module = "ambivec._native")]
pub struct Snapshot(Owned);

#[pymethods]
impl Snapshot {
    fn query(&self, name: &str) -> PyResult<i64> {
        let mut value = 0;
        // SAFETY: it gets a snapshot, a string and a place for the number.
        check(unsafe { sys::ambivec_ledger_query(self.0.get(), c_string(name)?.as_ptr(), &raw mut value) })
            .map(|()| value)
    }

    fn entry(&self, index: i64) -> PyResult<(String, String, String, i64, i64, i64, f64)> {
        let [mut activity, mut cause, mut file] = [ptr::null::<c_char>(); 3];
        let ([mut line, mut count, mut bytes], mut seconds) = ([0; 3], 0.0);
        // SAFETY: it gets a snapshot and a place for each result. The texts live as long as the snapshot.
        unsafe {
            check(sys::ambivec_ledger_entry(
                self.0.get(),
                index,
                &mut activity,
                &mut cause,
                &mut file,
                &mut line,
                &mut count,
                &mut bytes,
                &mut seconds,
            ))?;
            Ok((text(activity), text(cause), text(file), line, count, bytes, seconds))
        }
    }

    fn table(&self) -> PyResult<String> {
        let mut table = ptr::null();
        // SAFETY: as above.
        unsafe { check(sys::ambivec_ledger_table(self.0.get(), &raw mut table)).map(|()| text(table)) }
    }
}
