//! Krylov solvers and preconditioners.
//!
//! Each is its textbook loop inside [`Queue::repeat`](crate::Queue::repeat) or
//! [`Queue::record`](crate::Queue::record), written once for every device and any number of ranks. A loop of
//! your own gets the same speed.
//!
//! ```
//! use ambivec::{Context, SparseMatrix, solver::{Jacobi, Method, Solver}};
//! # fn main() -> ambivec::Result<()> {
//! let context = Context::auto()?;
//! let a = SparseMatrix::from_triplets(&context, 2, 2, [(0, 0, 4.0), (0, 1, 1.0), (1, 0, 1.0), (1, 1, 3.0)])?;
//! let b = context.vector_from(&[5.0, 4.0])?;
//! let mut x = context.zeros::<f64>(2)?; // the initial guess
//! let jacobi = Jacobi::new(&a.diagonal()?)?;
//! let report = Solver::new(Method::Cg).preconditioner(&jacobi).solve(&a, &b, &mut x)?;
//! assert!(report.converged() && report.relative_residual <= 1e-8);
//! # Ok(()) }
//! ```

mod auto;
mod bicgstab;
mod cg;
mod columns;
mod diagnosis;
mod driver;
mod gmres;
mod judge;
mod minres;
mod null_space;
mod report;
mod run;

pub use auto::Auto;
pub use diagnosis::{Choice, Diagnosis, PreconditionerKind};
pub use driver::{Method, Solver};
pub use null_space::NullSpace;
pub use report::{Outcome, Progress, Report};

pub use crate::{
    operator::{Constraints, Operator, complexified, from_fn, transposed},
    precond::{
        BlockForm, BlockMatrix, BlockPreconditioner, BlockPreconditionerBuilder, Chebyshev, Direct, Fields, Ilu,
        Jacobi, Multigrid, MultigridBuilder, Precision, Smoother,
    },
    sparse::spread::Submatrix,
};
