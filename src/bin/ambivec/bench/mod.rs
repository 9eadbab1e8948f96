//! `ambivec bench`: our speed, beside the vendor's libraries where they are present.

mod bp;
mod cg;
#[allow(unsafe_code)]
mod driver;
#[cfg(feature = "mpi")]
mod halo;
mod matrices;
mod table;
mod timing;
mod transfer;
mod vector;

use ambivec::{Context, ErrorKind, Placement, Result};
use clap::Subcommand;

use crate::{job::Job, nvidia::Libraries, output::note};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    benchmark: Benchmark,
}

#[derive(Subcommand)]
enum Benchmark {
    /// Vector operations over a sweep of lengths, beside cuBLAS on an NVIDIA GPU
    Vector(vector::Args),
    /// Jacobi CG, COCG or GMRES per iteration, beside cuSPARSE and cuBLAS on an NVIDIA GPU
    Cg(cg::Args),
    /// Copies up, down, both ways at once, on the device and between devices
    Transfer(transfer::Args),
    /// A halo exchange by each route, and overlapped with work beside pack, device-wide sync, send
    Halo {
        /// The doubles that each rank sends to the next
        #[arg(long, value_delimiter = ',', default_value = "128,2048,16384,131072,1048576")]
        sizes: Vec<u32>,
    },
    /// The CEED bake-off problems BP1 and BP3: CG on matrix-free hexahedra
    Bp(bp::Args),
}

impl Args {
    pub fn wants_mpi(&self) -> bool {
        matches!(self.benchmark, Benchmark::Halo { .. })
    }
}

pub fn run(job: &Job, args: &Args, json: bool) -> Result<()> {
    let context = || job.serial_context("this benchmark");
    match &args.benchmark {
        Benchmark::Vector(args) => vector::run(context()?, args, json),
        Benchmark::Transfer(args) => transfer::run(context()?, args, json),
        Benchmark::Bp(args) => bp::run(context()?, args, json),
        Benchmark::Cg(args) => cg::run(context()?, args, json),
        #[cfg(feature = "mpi")]
        Benchmark::Halo { sizes } => halo::run(job.mpi.as_ref().expect("`wants_mpi` has started MPI"), sizes, json),
        #[cfg(not(feature = "mpi"))]
        Benchmark::Halo { .. } => {
            Err(ambivec::Error::new(ErrorKind::Unavailable, "this build has no MPI: build it with `--features mpi`"))
        }
    }
}

/// NVIDIA's libraries. If they are unavailable, this prints a note and returns none.
fn libraries(context: &Context) -> Result<Option<Libraries>> {
    match Libraries::open(context) {
        Err(why) if why.kind() == ErrorKind::Unavailable => note(format_args!("no comparison: {why}")),
        opened => return opened.map(Some),
    }
    Ok(None)
}

/// Whether the device is neither the CPU nor simulated, and so fast enough for the largest sizes.
fn is_real_gpu(context: &Context) -> bool {
    context.placement() != Placement::HostOnly && !context.device().starts_with("sim")
}
