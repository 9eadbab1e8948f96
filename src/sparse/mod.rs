//! Sparse matrices.

pub(crate) mod assemble;
pub(crate) mod blocks;
pub(crate) mod columns;
mod csr;
mod device_csr;
pub(crate) mod fixed_rows;
mod galerkin;
mod interleaved;
pub(crate) mod kernels;
mod long_rows;
mod matrix;
pub(crate) mod patterns;
mod refill;
mod source;
pub(crate) mod spread;
mod stored;

pub use csr::CsrMatrix;
pub use device_csr::DeviceCsr;
pub(crate) use device_csr::expect_product;
pub use galerkin::Galerkin;
pub(crate) use galerkin::TripleProduct;
pub(crate) use interleaved::Interleaved;
pub use matrix::SparseMatrix;
#[cfg(feature = "mpi")]
pub(crate) use matrix::Values;
pub use refill::Assembly;
pub use source::DeviceMatrix;
pub(crate) use source::sealed::Sealed;

/// What `place` holds, which its first use makes.
pub(crate) fn get_or_make<E>(
    place: &std::sync::OnceLock<E>,
    make: impl FnOnce() -> crate::Result<E>,
) -> crate::Result<&E> {
    place.get().map_or_else(|| make().map(|made| place.get_or_init(|| made)), Ok)
}
