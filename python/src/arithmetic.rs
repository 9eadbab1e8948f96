//! Operations on vectors and numbers, which turn complex as NumPy's do.

use std::{ffi::CStr, ptr};

use pyo3::{
    IntoPyObjectExt,
    prelude::*,
    types::{PyComplex, PyFloat, PyInt},
};

use crate::{
    call::{Owned, call, check},
    sys::{self, Handle},
    vector::Vector,
};

/// So many entries stay in a core's first cache.
const SHORT: usize = 1024;

/// A real one stays so in a formula, where a complex one may not be ordered.
#[derive(Clone, Copy)]
pub enum Number {
    Real(f64),
    Complex([f64; 2]),
}

impl<'py> FromPyObject<'_, 'py> for Number {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyFloat>() || object.is_instance_of::<PyInt>() || !object.hasattr("imag")? {
            return object.extract().map(Self::Real);
        }
        // NumPy's complex64 is no instance of complex, and as a float it drops a part.
        let parts = [object.getattr("real")?.extract()?, object.getattr("imag")?.extract()?];
        Ok(if parts[1] != 0.0 || object.is_instance_of::<PyComplex>() {
            Self::Complex(parts)
        } else {
            Self::Real(parts[0])
        })
    }
}

impl<'py> IntoPyObject<'py> for Number {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        match self {
            Self::Real(real) => real.into_bound_py_any(py),
            Self::Complex([real, imaginary]) => PyComplex::from_doubles(py, real, imaginary).into_bound_py_any(py),
        }
    }
}

impl Number {
    fn is_complex(self) -> bool {
        matches!(self, Self::Complex(_))
    }
    pub fn parts(self) -> [f64; 2] {
        match self {
            Self::Real(real) => [real, 0.0],
            Self::Complex(parts) => parts,
        }
    }

    fn scalar(self, py: Python<'_>) -> PyResult<Owned> {
        let [real, imaginary] = self.parts();
        // SAFETY: they get a place for the handle, and that handle.
        unsafe {
            let scalar = Owned::new(py, sys::ambivec_scalar_destroy, |place| sys::ambivec_scalar_create(real, place))?;
            if self.is_complex() {
                check(sys::ambivec_scalar_set_complex(scalar.get(), real, imaginary))?;
            }
            Ok(scalar)
        }
    }
}

pub enum Operand<'py> {
    Vector(Bound<'py, Vector>),
    Number(Number),
}

/// A derived one would make an exception for each number, which takes longer than the operation.
impl<'py> FromPyObject<'_, 'py> for Operand<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.cast::<Vector>() {
            Ok(vector) => Ok(Self::Vector(vector.to_owned())),
            Err(_) => object.extract().map(Self::Number),
        }
    }
}

impl Operand<'_> {
    fn is_complex(&self) -> bool {
        match self {
            Self::Vector(vector) => vector.get().0.element.is_complex,
            Self::Number(number) => number.is_complex(),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
}

impl Vector {
    /// Sets it to a formula of `vectors` as v0, v1, ..., and of `numbers` as c0, c1, ...
    pub fn set(&self, py: Python<'_>, formula: &CStr, vectors: &[Handle], numbers: &[Number]) -> PyResult<()> {
        let (y, formula, count) = (self.handle(), formula.as_ptr(), vectors.len() as i64);
        let (vectors, constants) = (vectors.as_ptr(), numbers.len() as i64);
        if let [Number::Real(number)] = numbers {
            // SAFETY: it gets a vector, a string and lists of these lengths.
            return call(py, || unsafe { sys::ambivec_assign(y, formula, count, vectors, 1, number) });
        }
        let scalars = numbers.iter().map(|number| number.scalar(py)).collect::<PyResult<Vec<_>>>()?;
        let handles: Vec<_> = scalars.iter().map(Owned::get).collect();
        // SAFETY: as above.
        call(py, || unsafe { sys::ambivec_assign_scalars(y, formula, count, vectors, constants, handles.as_ptr()) })
    }

    /// Sets it to `x` and `other`, joined by `operation`.
    pub fn set_result(&self, py: Python<'_>, x: &Self, operation: Operation, other: &Operand<'_>) -> PyResult<()> {
        let is_alike = |other: &Self| other.0.element.is_complex == self.0.element.is_complex;
        let (w, v0) = (self.handle(), x.handle());
        match other {
            Operand::Vector(y) if is_alike(x) && is_alike(y.get()) => {
                let y = y.get().handle();
                // SAFETY: they get vectors.
                call(py, || unsafe {
                    match operation {
                        Operation::Add => sys::ambivec_waxpby(w, 1.0, v0, 1.0, y),
                        Operation::Subtract => sys::ambivec_waxpby(w, 1.0, v0, -1.0, y),
                        Operation::Multiply => sys::ambivec_multiply(w, v0, y),
                        Operation::Divide => sys::ambivec_divide(w, v0, y),
                    }
                })
            }
            Operand::Vector(y) => {
                let formula = [c"v0 + v1", c"v0 - v1", c"v0 * v1", c"v0 / v1"][operation as usize];
                self.set(py, formula, &[v0, y.get().handle()], &[])
            }
            // As in NumPy, zero times NaN is NaN.
            &Operand::Number(Number::Real(a)) if matches!(operation, Operation::Multiply) && a != 0.0 => {
                // SAFETY: it gets vectors.
                call(py, || unsafe { sys::ambivec_axpby(w, a, v0, 0.0) })
            }
            &Operand::Number(number) => {
                self.set(py, [c"v0+c0", c"v0-c0", c"v0*c0", c"v0/c0"][operation as usize], &[v0], &[number])
            }
        }
    }

    /// A new vector like it, which `set` fills.
    pub fn computed(
        &self,
        py: Python<'_>,
        is_complex: bool,
        set: impl FnOnce(&Self) -> PyResult<()>,
    ) -> PyResult<Self> {
        let result = self.zeros_as(py, self.0.element.of_kind(is_complex))?;
        set(&result).map(|()| result)
    }

    pub fn joined(&self, py: Python<'_>, operation: Operation, other: &Operand<'_>) -> PyResult<Self> {
        let is_complex = self.0.element.is_complex || other.is_complex();
        self.computed(py, is_complex, |result| match (operation, other) {
            // On a short vector, two built-in operations take less time than the parsing of a formula.
            (Operation::Add | Operation::Subtract | Operation::Divide, &Operand::Number(Number::Real(number)))
                if self.0.length <= SHORT && self.0.device.is_cpu =>
            {
                let (w, x) = (result.handle(), self.handle());
                // SAFETY: they get vectors.
                call(py, || unsafe {
                    match (sys::ambivec_fill(w, number), operation) {
                        (sys::AMBIVEC_OK, Operation::Add) => sys::ambivec_axpy(w, 1.0, x),
                        (sys::AMBIVEC_OK, Operation::Subtract) => sys::ambivec_axpby(w, 1.0, x, -1.0),
                        (sys::AMBIVEC_OK, _) => sys::ambivec_divide(w, x, w),
                        (failed, _) => failed,
                    }
                })
            }
            _ => result.set_result(py, self, operation, other),
        })
    }

    /// A formula of it as v0, and of `number` as c0.
    pub fn mapped(&self, py: Python<'_>, formula: &CStr, number: Number) -> PyResult<Self> {
        let is_complex = self.0.element.is_complex || number.is_complex();
        self.computed(py, is_complex, |result| result.set(py, formula, &[self.handle()], &[number]))
    }

    /// A formula of it as v0, whose values are real.
    pub fn mapped_to_real(&self, py: Python<'_>, formula: &CStr) -> PyResult<Self> {
        self.computed(py, false, |result| result.set(py, formula, &[self.handle()], &[]))
    }

    /// Joins the entries of a formula of `vectors`. The result is complex if any of those is.
    pub fn folded(py: Python<'_>, fold: sys::Fold, formula: &CStr, vectors: &[&Self]) -> PyResult<Number> {
        let handles: Vec<_> = vectors.iter().map(|vector| vector.handle()).collect();
        let (formula, count, none) = (formula.as_ptr(), handles.len() as i64, ptr::null::<Handle>());
        let [mut real, mut imaginary] = [0.0; 2];
        // SAFETY: they get a string, a list of this length, a scalar, and places for the result.
        unsafe {
            if !vectors.iter().any(|vector| vector.0.element.is_complex) {
                call(py, || {
                    sys::ambivec_reduce(fold, formula, count, handles.as_ptr(), 0, none.cast(), &raw mut real)
                })?;
                return Ok(Number::Real(real));
            }
            let result = Number::Real(0.0).scalar(py)?;
            call(py, || sys::ambivec_scalar_reduce(result.get(), fold, formula, count, handles.as_ptr(), 0, none))?;
            call(py, || sys::ambivec_scalar_get_complex(result.get(), &raw mut real, &raw mut imaginary))?;
        }
        Ok(Number::Complex([real, imaginary]))
    }

    pub fn dot_with(&self, py: Python<'_>, other: &Self, conjugates: bool) -> PyResult<Number> {
        let is_complex = self.0.element.is_complex;
        if is_complex != other.0.element.is_complex {
            let formula = if conjugates { c"conj(v0) * v1" } else { c"v0 * v1" };
            return Self::folded(py, sys::AMBIVEC_FOLD_SUM, formula, &[self, other]);
        }
        let [mut real, mut imaginary] = [0.0; 2];
        // SAFETY: it gets vectors, and places for the result.
        call(py, || unsafe {
            sys::ambivec_dot_complex(
                self.handle(),
                other.handle(),
                conjugates.into(),
                &raw mut real,
                &raw mut imaginary,
            )
        })?;
        Ok(if is_complex { Number::Complex([real, imaginary]) } else { Number::Real(real) })
    }
}
