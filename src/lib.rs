//! Vectors, sparse matrices and Krylov solvers for finite-element codes, on CPUs and on NVIDIA and AMD GPUs.
//!
//! A [`Vector`] has a host view and a device view. Operations are queued and return at once; the host waits
//! only when it asks for data, and only for that data. So a missing wait cannot be written, and each wait
//! that does happen shows in the [`ledger`] with its line.
//!
//! ```
//! # fn main() -> ambivec::Result<()> {
//! let context = ambivec::Context::auto()?; // the first GPU that works, or the CPU
//! let x = context.vector_from(&[3.0, 4.0])?;
//! let mut y = context.zeros::<f64>(2)?;
//! y.axpy(1.0 / x.norm()?, &x)?; // the norm never leaves the device
//! assert_eq!(y.host()?[1], 0.8); // waits for y alone
//! # Ok(()) }
//! ```
//!
//! | To | See |
//! |---|---|
//! | choose a device | [`Context`], [`survey`] |
//! | compute | [`VectorBase`], [`Scalar`], [`Expr`], [`MultiVector`], [`IndexSet`], [`SparseMatrix`] |
//! | solve | [`solver`] |
//! | transpose, add and multiply sparse matrices | [`DeviceCsr`], [`Galerkin`] |
//! | merge operations into few kernels | [`Queue::record`], [`Queue::repeat`] |
//! | overlap copies with work | [`Queue`], [`Transfer`], [`PinnedBuffer`] |
//! | use your own memory, streams and kernels | [`Context::borrow_mut`], [`Queue::adopt_device`], [`VectorBase::with_device`], [`kernel`] |

// docs/architecture.md orders these into layers, and tests/layers.rs holds them to it.
#[allow(unsafe_code)]
mod backend;
#[cfg(feature = "capi")]
#[allow(unsafe_code, private_interfaces)]
mod capi;
#[cfg(test)]
mod catalog;
mod coherence;
mod context;
#[cfg(feature = "mpi")]
pub mod dist;
#[cfg(any(feature = "faer", feature = "ndarray", feature = "nalgebra", feature = "sprs"))]
mod ecosystem;
mod element;
mod engine;
mod error;
#[cfg(feature = "capi")]
#[allow(unsafe_code)]
mod handle;
#[allow(unsafe_code)]
mod host;
#[allow(unsafe_code)]
mod interop;
pub mod io;
mod ir;
pub mod ledger;
mod operator;
mod precond;
#[allow(unsafe_code)]
mod primitives;
#[allow(unsafe_code)]
mod runtime;
pub mod selftest;
mod site;
pub mod solver;
mod sparse;
mod transfer;
mod vector;

pub use backend::{BlasPolicy, placement::Placement};
pub use context::{AbsentBackend, Context, ContextBuilder, DeviceInfo, Survey, survey};
pub use element::{Element, Number};
pub use engine::{Iteration, Looped, Plan, Queue, Scalar};
pub use error::{Error, ErrorKind, Result};
pub use host::host_has_room_for;
pub use interop::kernel;
pub use num_complex::Complex;
pub use primitives::IndexArray;
pub use runtime::Allocator;
pub use sparse::{Assembly, CsrMatrix, DeviceCsr, DeviceMatrix, Galerkin, SparseMatrix};
pub use transfer::{HostBuffer, PinnedBuffer, Transfer};
pub use vector::{
    Columns, Exclusive, Expr, IndexSet, MultiVector, Owned, Readable, Shared, Vector, VectorBase, VectorMut, VectorRef,
    Writable,
};

/// Runs the README's example as a test.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
