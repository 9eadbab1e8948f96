//! Sparse matrices.

pub(crate) mod assemble;
mod csr;
mod matrix;
mod refill;

pub use csr::CsrMatrix;
pub use matrix::SparseMatrix;
pub use refill::Assembly;
