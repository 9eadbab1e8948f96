//! Views of a vector's entries, and NumPy arrays on them.

use std::{ffi::c_void, ptr, sync::Mutex};

use pyo3::{
    exceptions::PyBufferError,
    prelude::*,
    types::{PyDict, PyTuple, PyWeakrefReference},
};

use crate::{
    call::{Owned, call, optional},
    sys,
    vector::Vector,
};

/// An open view, through a handle of its own. That keeps the memory alive, even once the view is closed.
pub struct View {
    pub alias: Vector,
    pub at: usize,
    pub is_open: bool,
}

impl View {
    /// A device view is for work on `queue`, or else on the vector's.
    pub fn open(
        py: Python<'_>,
        vector: &Vector,
        queue: Option<&Owned>,
        side: sys::Side,
        writes: bool,
    ) -> PyResult<Self> {
        // SAFETY: it gets a vector, a queue or null, and a place for the handle.
        let alias =
            vector.part(py, |place| unsafe { sys::ambivec_vector_alias(vector.handle(), optional(queue), place) })?;
        let (access, mut at) = (if writes { sys::AMBIVEC_READ_WRITE } else { sys::AMBIVEC_READ }, ptr::null_mut());
        // SAFETY: it gets a vector, and a place for the address.
        call(py, || unsafe { sys::ambivec_vector_get(alias.handle(), side, access, &raw mut at) })?;
        Ok(Self { alias, at: at as usize, is_open: true })
    }

    fn close(&mut self) {
        if std::mem::take(&mut self.is_open) {
            // SAFETY: it gets a vector, and the address of its open view.
            unsafe { sys::ambivec_vector_restore(self.alias.handle(), &mut (self.at as *mut c_void)) };
        }
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.close();
    }
}

/// Gives a `with` statement a vector's entries as a NumPy array. An array that is kept longer stays safe to read, and
/// its values may be out of date.
#[pyclass(frozen, module = "ambivec")]
pub struct HostView {
    vector: Vector,
    writes: bool,
    view: Mutex<Option<View>>,
    /// The array holds this object, so a strong reference would keep both for good.
    array: Mutex<Option<Py<PyWeakrefReference>>>,
}

impl HostView {
    pub fn new(vector: Vector, writes: bool) -> Self {
        Self { vector, writes, view: Mutex::new(None), array: Mutex::new(None) }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

#[pymethods]
impl HostView {
    fn __enter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let (py, own) = (this.py(), this.get());
        let view = View::open(py, &own.vector, None, sys::AMBIVEC_HOST, own.writes)?;
        *locked(&own.view) = Some(view);
        let array = py.import("numpy")?.call_method1("asarray", (this,))?;
        *locked(&own.array) = Some(PyWeakrefReference::new(&array)?.unbind());
        Ok(array)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        locked(&self.view).iter_mut().for_each(View::close);
        let array = locked(&self.array).take().and_then(|array| array.bind(py).upgrade());
        array.map_or(Ok(()), |array| array.getattr("flags")?.setattr("writeable", false))
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let at = locked(&self.view).as_ref().filter(|view| view.is_open).map(|view| view.at);
        let at = at.ok_or_else(|| PyBufferError::new_err("a view is open only inside its with statement"))?;
        let (entries, interface) = (&self.vector.0, PyDict::new(py));
        interface.set_item("version", 3)?;
        interface.set_item("shape", (entries.length,))?;
        interface.set_item(
            "typestr",
            format!("={}{}", if entries.element.is_complex { 'c' } else { 'f' }, entries.element.bytes),
        )?;
        // NumPy takes null for no memory at all, even if it needs none.
        interface.set_item("data", (at.max(entries.element.bytes), !self.writes))?;
        Ok(interface)
    }
}
