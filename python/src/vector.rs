//! The vector class.

use std::{ptr, sync::Arc};

use pyo3::{
    buffer::PyBuffer,
    exceptions::{PyBufferError, PyTypeError, PyValueError},
    prelude::*,
    types::{IntoPyDict, PySlice},
};

use crate::{
    arithmetic::{Number, Operand, Operation},
    call::{Owned, c_string, call, check},
    context::Device,
    dlpack::{self, Imported},
    sys::{self, Handle, Status},
    view::HostView,
};

#[derive(Clone, Copy, PartialEq)]
pub struct Element {
    pub code: sys::Type,
    pub name: &'static str,
    pub bytes: usize,
    pub is_complex: bool,
}

impl Element {
    pub const ALL: [Self; 4] = [
        Self { code: sys::AMBIVEC_F64, name: "float64", bytes: 8, is_complex: false },
        Self { code: sys::AMBIVEC_F32, name: "float32", bytes: 4, is_complex: false },
        Self { code: sys::AMBIVEC_COMPLEX_F64, name: "complex128", bytes: 16, is_complex: true },
        Self { code: sys::AMBIVEC_COMPLEX_F32, name: "complex64", bytes: 8, is_complex: true },
    ];

    /// The real or complex type of its precision.
    pub fn of_kind(self, is_complex: bool) -> Self {
        let is_single = matches!(self.code, sys::AMBIVEC_F32 | sys::AMBIVEC_COMPLEX_F32);
        Self::ALL[2 * usize::from(is_complex) + usize::from(is_single)]
    }

    pub fn named(name: &str) -> PyResult<Self> {
        let other =
            || PyTypeError::new_err(format!("ambivec holds float64, float32, complex128 and complex64, not {name}"));
        Self::ALL.into_iter().find(|element| element.name == name).ok_or_else(other)
    }
}

/// The bytes of a NumPy array, which must lie in one piece.
pub fn bytes_of(array: &Bound<'_, PyAny>) -> PyResult<PyBuffer<u8>> {
    let buffer = PyBuffer::get(&array.call_method1("view", ("uint8",))?)?;
    if buffer.is_c_contiguous() { Ok(buffer) } else { Err(PyValueError::new_err("the array is not contiguous")) }
}

/// What keeps a vector's memory alive, beside its handle.
pub enum Source {
    Own,
    PartOf(Arc<Entries>),
    Imported(Imported),
    /// A solver has lent it to a callback, and the handle refuses all use after that.
    Lent,
}

pub struct Entries {
    pub handle: Owned,
    pub device: Arc<Device>,
    pub element: Element,
    pub length: usize,
    /// Whether it is, or is part of, a callback's.
    pub is_lent: bool,
    pub source: Source,
}

impl Drop for Entries {
    fn drop(&mut self) {
        // Another library's memory must be idle before it gets that back. If that cannot be made sure, it never does.
        if let Source::Imported(imported) = &self.source {
            // SAFETY: it gets a queue.
            let is_idle = self.handle.destroy()
                && (!imported.is_on_gpu || unsafe { sys::ambivec_queue_wait(self.device.queue()) } == sys::AMBIVEC_OK);
            if !is_idle {
                std::mem::forget(std::mem::replace(&mut self.source, Source::Own));
            }
        }
    }
}

/// Numbers with a host side and a device side. An operation is queued, and returns at once.
#[pyclass(frozen, module = "ambivec")]
pub struct Vector(pub Arc<Entries>);

impl Vector {
    pub fn handle(&self) -> Handle {
        self.0.handle.get()
    }

    /// `create` gets the place for the handle.
    pub fn create(
        py: Python<'_>,
        device: &Arc<Device>,
        source: Source,
        create: impl FnOnce(*mut Handle) -> Status,
    ) -> PyResult<Self> {
        let handle = Owned::new(py, sys::ambivec_vector_destroy, create)?;
        let [mut length, mut code] = [0; 2];
        // SAFETY: they get a vector, a string and a place for the number.
        unsafe {
            check(sys::ambivec_vector_query(handle.get(), c"length".as_ptr(), &raw mut length))?;
            check(sys::ambivec_vector_query(handle.get(), c"element".as_ptr(), &raw mut code))?;
        }
        let element =
            Element::ALL.into_iter().find(|element| code == i64::from(element.code)).expect("vectors hold only these");
        let is_lent = matches!(&source, Source::Lent) || matches!(&source, Source::PartOf(whole) if whole.is_lent);
        Ok(Self(Arc::new(Entries {
            handle,
            device: device.clone(),
            element,
            length: length as usize,
            is_lent,
            source,
        })))
    }

    pub fn zeros(py: Python<'_>, device: &Arc<Device>, element: Element, length: i64) -> PyResult<Self> {
        // SAFETY: it gets a queue, and a place for the handle.
        Self::create(py, device, Source::Own, |place| unsafe {
            sys::ambivec_vector_create(device.queue(), element.code, length, place)
        })
    }

    /// Another handle to some or all of its entries.
    pub fn part(&self, py: Python<'_>, create: impl FnOnce(*mut Handle) -> Status) -> PyResult<Self> {
        Self::create(py, &self.0.device, Source::PartOf(self.0.clone()), create)
    }

    /// An error if a pointer to the entries could outlive them.
    pub fn expect_lasting(&self) -> PyResult<()> {
        let lent = || {
            PyBufferError::new_err(
                "a callback's vector cannot be shared: copy it with numpy(), and set it with write()",
            )
        };
        if self.0.is_lent { Err(lent()) } else { Ok(()) }
    }

    /// Zeros with its length and distribution.
    pub fn zeros_as(&self, py: Python<'_>, element: Element) -> PyResult<Self> {
        // SAFETY: it gets a vector, and a place for the handle.
        let handle = Owned::new(py, sys::ambivec_vector_destroy, |place| unsafe {
            sys::ambivec_vector_create_as(self.handle(), element.code, place)
        })?;
        let (device, length) = (self.0.device.clone(), self.0.length);
        Ok(Self(Arc::new(Entries { handle, device, element, length, is_lent: false, source: Source::Own })))
    }
}

pub fn handles(vectors: &[Bound<'_, Vector>]) -> Vec<Handle> {
    vectors.iter().map(|vector| vector.get().handle()).collect()
}

#[pymethods]
impl Vector {
    /// So that NumPy leaves `number * vector` to this class.
    #[classattr]
    #[pyo3(name = "__array_ufunc__")]
    const ARRAY_UFUNC: Option<bool> = None;

    fn __len__(&self) -> usize {
        self.0.length
    }

    /// NumPy's type for its entries.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("numpy")?.call_method1("dtype", (self.0.element.name,))
    }

    fn __repr__(&self) -> PyResult<String> {
        Ok(format!(
            "<ambivec.Vector of {} {} on {}>",
            self.0.length,
            self.0.element.name,
            self.0.device.query("device")?
        ))
    }

    /// A range of its entries, with no copy.
    fn __getitem__(&self, py: Python<'_>, range: &Bound<'_, PySlice>) -> PyResult<Self> {
        let range = range.indices(self.0.length as isize)?;
        if range.step != 1 {
            return Err(PyValueError::new_err("a part of a vector has no step"));
        }
        // SAFETY: it gets a vector, and a place for the handle.
        self.part(py, |place| unsafe {
            sys::ambivec_vector_part(self.handle(), range.start as i64, range.slicelength as i64, place)
        })
    }

    fn __setitem__(&self, py: Python<'_>, range: &Bound<'_, PySlice>, values: &Bound<'_, PyAny>) -> PyResult<()> {
        self.__getitem__(py, range)?.write(values)
    }

    /// Zeros with its length and distribution, and by default its type.
    #[pyo3(signature = (dtype=None))]
    fn zeros_like(&self, py: Python<'_>, dtype: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let Some(dtype) = dtype else { return self.zeros_as(py, self.0.element) };
        let name: String = py.import("numpy")?.call_method1("dtype", (dtype,))?.getattr("name")?.extract()?;
        self.zeros_as(py, Element::named(&name)?)
    }

    /// A copy on the device.
    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        self.computed(py, self.0.element.is_complex, |copy| {
            // SAFETY: it gets vectors.
            call(py, || unsafe { sys::ambivec_copy(copy.handle(), self.handle()) })
        })
    }

    /// Sets the entries from a vector, an array or a number.
    fn write(&self, values: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = values.py();
        if let Ok(other) = values.cast::<Self>() {
            let (is_complex, other) = (other.get().0.element.is_complex, other.get().handle());
            if is_complex != self.0.element.is_complex {
                return self.set(py, c"v0", &[other], &[]);
            }
            // SAFETY: it gets vectors.
            return call(py, || unsafe { sys::ambivec_copy(self.handle(), other) });
        }
        let rules = [("order", "C"), ("casting", "same_kind")].into_py_dict(py)?;
        rules.set_item("copy", false)?;
        let array = py.import("numpy")?.call_method1("asarray", (values,))?.call_method(
            "astype",
            (self.0.element.name,),
            Some(&rules),
        )?;
        match array.getattr("shape")?.extract::<Vec<usize>>()?[..] {
            [] => {
                let [real, imaginary] = array.extract::<Number>()?.parts();
                // SAFETY: it gets a vector.
                call(py, || unsafe { sys::ambivec_fill_complex(self.handle(), real, imaginary) })
            }
            [length] if length == self.0.length => {
                let bytes = bytes_of(&array)?;
                // SAFETY: it gets a vector, and as many values of its type.
                call(py, || unsafe { sys::ambivec_vector_write(self.handle(), bytes.buf_ptr()) })
            }
            ref shape => Err(PyValueError::new_err(format!(
                "the vector has {} entries, and the array the shape {shape:?}",
                self.0.length
            ))),
        }
    }

    /// A copy on the host, after a wait for these entries alone.
    fn numpy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let array = py.import("numpy")?.call_method1("empty", (self.0.length, self.0.element.name))?;
        let bytes = bytes_of(&array)?;
        // SAFETY: it gets a vector, and room for its values.
        call(py, || unsafe { sys::ambivec_vector_read(self.handle(), bytes.buf_ptr()) }).map(|()| array)
    }

    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err("for an array without a copy, use the vector's host()"));
        }
        py.import("numpy")?.call_method1("asarray", (self.numpy(py)?, dtype))
    }

    /// For a `with` statement, which gets the entries as a NumPy array with no copy.
    #[pyo3(signature = (*, write=false))]
    fn host(&self, write: bool) -> PyResult<HostView> {
        self.expect_lasting().map(|()| HostView::new(Self(self.0.clone()), write))
    }

    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let copied = copy.filter(|copy| *copy).map(|_| self.copy(py)).transpose()?;
        dlpack::export(
            py,
            copied.as_ref().unwrap_or(self),
            stream,
            max_version.is_some_and(|(major, _)| major >= 1),
            dl_device,
        )
    }

    fn __dlpack_device__(&self) -> PyResult<(i32, i32)> {
        dlpack::device_of(&self.0.device)
    }

    /// self = a x + b self, in place.
    #[pyo3(signature = (a, x, b=Number::Real(1.0)), text_signature = "($self, a, x, b=1.0)")]
    fn axpy(&self, py: Python<'_>, a: Number, x: &Self, b: Number) -> PyResult<()> {
        if self.0.element.is_complex != x.0.element.is_complex {
            return self.set(py, c"c0 * v0 + (c1 == 0 ? 0 : c1 * v1)", &[x.handle(), self.handle()], &[a, b]);
        }
        let ([a, b], y) = ([a, b].map(Number::parts), self.handle());
        // SAFETY: it gets vectors.
        call(py, || unsafe { sys::ambivec_waxpby_complex(y, a[0], a[1], x.handle(), b[0], b[1], y) })
    }

    /// Sets each entry to a formula's, as one kernel. It is written as in C. The vectors among the operands are v0, v1,
    /// ..., and the numbers c0, c1, ...
    #[pyo3(signature = (formula, *operands))]
    fn assign(&self, py: Python<'_>, formula: &str, operands: Vec<Operand<'_>>) -> PyResult<()> {
        let (formula, mut vectors, mut numbers) = (c_string(formula)?, Vec::new(), Vec::new());
        for operand in &operands {
            match operand {
                Operand::Vector(vector) => vectors.push(vector.get().handle()),
                Operand::Number(number) => numbers.push(*number),
            }
        }
        self.set(py, &formula, &vectors, &numbers)
    }

    /// The dot product, with nothing conjugated. Like each reduction it waits for its own result alone, and spans all
    /// ranks.
    fn dot(&self, py: Python<'_>, other: &Self) -> PyResult<Number> {
        self.dot_with(py, other, false)
    }

    /// The dot product of its conjugate with `other`.
    fn vdot(&self, py: Python<'_>, other: &Self) -> PyResult<Number> {
        self.dot_with(py, other, true)
    }

    /// The norm of order 1, 2 or infinity.
    #[pyo3(signature = (order=2.0))]
    fn norm(&self, py: Python<'_>, order: f64) -> PyResult<f64> {
        let kind = match order {
            1.0 => sys::AMBIVEC_NORM_1,
            2.0 => sys::AMBIVEC_NORM_2,
            f64::INFINITY => sys::AMBIVEC_NORM_MAX,
            _ => return Err(PyValueError::new_err(format!("the order must be 1, 2 or infinity, not {order}"))),
        };
        let mut result = 0.0;
        // SAFETY: it gets a vector, no weights, and a place for the result.
        call(py, || unsafe { sys::ambivec_norm(self.handle(), ptr::null_mut(), kind, &raw mut result) })
            .map(|()| result)
    }

    /// The sum of the entries.
    fn sum(&self, py: Python<'_>) -> PyResult<Number> {
        Self::folded(py, sys::AMBIVEC_FOLD_SUM, c"v0", &[self])
    }

    /// The least of real entries, or infinity if there is none.
    fn min(&self, py: Python<'_>) -> PyResult<Number> {
        Self::folded(py, sys::AMBIVEC_FOLD_MIN, c"v0", &[self])
    }

    /// The greatest of real entries, or minus infinity if there is none.
    fn max(&self, py: Python<'_>) -> PyResult<Number> {
        Self::folded(py, sys::AMBIVEC_FOLD_MAX, c"v0", &[self])
    }

    /// A copy of the real parts.
    #[getter]
    fn real(&self, py: Python<'_>) -> PyResult<Self> {
        self.mapped_to_real(py, c"real(v0)")
    }

    /// A copy of the imaginary parts.
    #[getter]
    fn imag(&self, py: Python<'_>) -> PyResult<Self> {
        self.mapped_to_real(py, c"imag(v0)")
    }

    /// The conjugates.
    fn conj(&self, py: Python<'_>) -> PyResult<Self> {
        self.mapped(py, c"conj(v0)", Number::Real(0.0))
    }

    fn __matmul__(&self, py: Python<'_>, other: &Self) -> PyResult<Number> {
        self.dot(py, other)
    }

    fn __neg__(&self, py: Python<'_>) -> PyResult<Self> {
        self.__rmul__(py, Number::Real(-1.0))
    }

    fn __abs__(&self, py: Python<'_>) -> PyResult<Self> {
        self.mapped_to_real(py, c"abs(v0)")
    }

    fn __add__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<Self> {
        self.joined(py, Operation::Add, &other)
    }

    fn __radd__(&self, py: Python<'_>, other: Number) -> PyResult<Self> {
        self.__add__(py, Operand::Number(other))
    }

    fn __iadd__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<()> {
        self.set_result(py, self, Operation::Add, &other)
    }

    fn __sub__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<Self> {
        self.joined(py, Operation::Subtract, &other)
    }

    fn __rsub__(&self, py: Python<'_>, other: Number) -> PyResult<Self> {
        self.mapped(py, c"c0-v0", other)
    }

    fn __isub__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<()> {
        self.set_result(py, self, Operation::Subtract, &other)
    }

    fn __mul__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<Self> {
        self.joined(py, Operation::Multiply, &other)
    }

    fn __rmul__(&self, py: Python<'_>, other: Number) -> PyResult<Self> {
        self.__mul__(py, Operand::Number(other))
    }

    fn __imul__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<()> {
        self.set_result(py, self, Operation::Multiply, &other)
    }

    fn __truediv__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<Self> {
        self.joined(py, Operation::Divide, &other)
    }

    fn __rtruediv__(&self, py: Python<'_>, other: Number) -> PyResult<Self> {
        self.mapped(py, c"c0/v0", other)
    }

    fn __itruediv__(&self, py: Python<'_>, other: Operand<'_>) -> PyResult<()> {
        self.set_result(py, self, Operation::Divide, &other)
    }
}
