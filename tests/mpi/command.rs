//! The command line under `mpirun`.
