//! Sparse matrices.

pub(crate) mod assemble;
mod csr;

pub use csr::CsrMatrix;
