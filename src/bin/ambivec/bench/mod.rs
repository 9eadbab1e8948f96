//! `ambivec bench`: our speed, beside the vendor's libraries where they are present.

mod cg;
mod matrices;
#[allow(unsafe_code)]
mod nvidia;
mod table;
mod timing;
mod transfer;
mod vector;

use ambivec::{Context, Result};
use clap::Subcommand;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    which: Which,
}

#[derive(Subcommand)]
enum Which {
    /// Vector operations over a sweep of lengths, beside cuBLAS on an NVIDIA GPU
    Vector(vector::Args),
    /// Jacobi CG or GMRES per iteration, beside cuSPARSE and cuBLAS on an NVIDIA GPU
    Cg(cg::Args),
    /// Copies up, down, both ways at once, on the device and between devices
    Transfer(transfer::Args),
}

pub fn run(context: &Context, args: &Args, json: bool) -> Result<()> {
    match &args.which {
        Which::Vector(args) => vector::run(context, args, json),
        Which::Transfer(args) => transfer::run(context, args, json),
        Which::Cg(args) => cg::run(context, args, json),
    }
}
