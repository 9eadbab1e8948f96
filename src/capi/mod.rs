//! The C interface.
//!
//! `include/ambivec.h` and `include/ambivec.f90` are generated from these files by `tests/c_header.rs`, so the
//! documentation of each exported item is written for C callers. What the borrow checker does for Rust callers is
//! done here at run time: [`argument`] checks each pointer, and [`handle`](crate::handle) each access to a vector.

/// Runs `$body` with `$element` standing for the type that `$dtype` names.
macro_rules! typed {
    ($dtype:expr, $element:ident => $body:expr) => {
        crate::element::with_type!($dtype, $element => $body)
    };
}

/// Returns `$body`, or fails in a library without MPI.
macro_rules! with_mpi {
    ($body:expr) => {{
        #[cfg(feature = "mpi")]
        return $body;
        #[cfg(not(feature = "mpi"))]
        Err(crate::Error::new(
            crate::ErrorKind::Unavailable,
            "this library was built without MPI: install it with --mpi",
        )
        .into())
    }};
}

mod argument;
mod arithmetic;
mod blocks;
mod choice;
mod columns;
mod complex;
mod constraints;
mod context;
mod exchange;
mod formula;
mod halo;
mod indices;
mod kernel;
mod ledger;
mod loan;
mod matrix;
mod operator;
mod options;
mod parse;
mod preconditioner;
mod recipe;
mod scalar;
mod solver;
mod status;
mod stored;
mod vector;
mod view;
