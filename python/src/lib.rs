//! The native part of the Python package. It is a caller of the C interface, whose handles check each use of a vector.

mod arithmetic;
mod call;
mod context;
mod dlpack;
mod operator;
mod options;
mod solver;
#[rustfmt::skip]
#[allow(dead_code)]
mod sys;
mod vector;
mod view;

// Links the C interface in.
use ambivec as _;
use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<call::Error>())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<context::Context>()?;
    module.add_class::<context::Snapshot>()?;
    module.add_class::<vector::Vector>()?;
    module.add_class::<view::HostView>()?;
    module.add_class::<operator::Operator>()?;
    module.add_class::<solver::Solver>()
}
