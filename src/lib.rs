//! Vectors, sparse matrices and Krylov solvers for finite-element codes on CPUs and GPUs.

#[allow(unsafe_code)]
mod backend;
mod element;
mod error;
pub mod io;
mod ir;
mod site;
mod sparse;

pub use backend::{BlasPolicy, placement::Placement};
pub use element::Element;
pub use error::{Error, ErrorKind, Result};
pub use sparse::CsrMatrix;
