//! Sparse matrices.

pub(crate) mod assemble;
mod csr;
mod matrix;

pub use csr::CsrMatrix;
pub use matrix::SparseMatrix;
