//! The `ambivec` command. It uses the library's public interface alone.

mod bench;
mod destination;
mod devices;
mod interrupt;
mod job;
mod krylov;
mod ledger;
mod memory;
mod model;
mod number;
#[allow(unsafe_code)]
mod nvidia;
mod options;
mod output;
mod partition;
mod plot;
mod poisson;
mod progress;
mod selftest;
mod solve;

use std::process::ExitCode;

use ambivec::Result;
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};

use crate::{
    destination::Files,
    job::Job,
    options::Options,
    output::{Exit, eprint},
};

/// Sparse solvers on CPUs and GPUs. Without a command, solves a built-in finite-element system on the best device.
#[derive(Parser)]
#[command(name = "ambivec", version)]
#[command(
    after_help = "Exit status: 0 solved, 1 not converged (or a warning, with --strict), 2 bad input or usage, 3 device or MPI failure."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    built_in: solve::BuiltIn,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Solve A x = b for a Matrix Market file, or for the built-in system
    Solve(solve::Args),
    /// Solve -div(k grad u) = f by finite elements on a Gmsh mesh, or on a built-in box
    Poisson(poisson::Args),
    /// List the devices, where their vectors live and why, and why a back end is absent
    Devices,
    /// Check the library on this machine's device, under a launcher also between ranks, and print a report to paste in a bug
    Selftest(selftest::Args),
    /// Measure speed, beside the vendor's libraries
    Bench(bench::Args),
}

/// Collective. Rank 0 checks every file of the run, and each other rank those that it writes itself.
fn check_files(command: &Command, job: &Job, options: &Options) -> Result<()> {
    let files = match command {
        Command::Poisson(args) => args.files(job),
        Command::Solve(args) if job.rank == 0 => Ok(args.files()),
        _ => Ok(Files::default()),
    };
    let trace = options.trace.as_deref().filter(|_| job.rank == 0);
    job.agree(files.and_then(|files| files.output("--trace", trace).check()))
}

fn run(command: &Command, job: &Job, options: &Options) -> Result<Exit> {
    match command {
        Command::Solve(args) => args.solver.compiling_ahead(job, || solve::run(job, args, options)),
        Command::Poisson(args) => args.solver.compiling_ahead(job, || poisson::run(job, args, options)),
        Command::Devices => devices::run(Some(job), options.json),
        Command::Bench(args) => bench::run(job, args, options.json).map(|()| Exit::Success),
        Command::Selftest(args) => selftest::run(job, args, options.json),
    }
}

fn parse() -> Result<Cli, clap::Error> {
    let cli = Cli::try_parse()?;
    if cli.command.is_some() && cli.built_in.size.is_some() {
        return Err(Cli::command().error(ErrorKind::ArgumentConflict, "--size goes after the command that it is for"));
    }
    Ok(cli)
}

fn main() -> ExitCode {
    memory::limit_arenas();
    let Cli { command, built_in, options } = match (parse(), job::launched()) {
        (Ok(cli), _) => cli,
        #[cfg(feature = "mpi")]
        (Err(error), Some((_, 2..))) => return ExitCode::from(job::refuse(&error) as u8),
        // Without MPI, the other ranks leave all messages to rank 0.
        (Err(_), Some((1.., _))) => return ExitCode::SUCCESS,
        (Err(error), _) => error.exit(),
    };
    let command = command.unwrap_or_else(|| Command::Solve(solve::Args::without_command(built_in)));
    // Listing devices needs no context, except under a launcher, to show MPI's route from this rank's device.
    if matches!(command, Command::Devices) && job::launched().is_none() {
        return ExitCode::from(job::conclude(devices::run(None, options.json)) as u8);
    }
    let wants_mpi = matches!(&command, Command::Bench(args) if args.wants_mpi());
    let exit = job::run(&options, wants_mpi, |job| {
        options.note_surprises(&job.context);
        check_files(&command, job, &options)?;
        let outcome = options.traced(&job.context, || run(&command, job, &options));
        // The ledger is shown even after a failure, which it may explain.
        if options.ledger {
            eprint(job.context.ledger());
        }
        let exit = outcome?;
        // Only the rank that reads a mesh has the warnings about it.
        let warned = options.strict && job.on_any_rank(!job.warnings.borrow().is_empty())?;
        Ok(if warned && exit == Exit::Success { Exit::Unsolved } else { exit })
    });
    debug_assert!(
        rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().is_ok(),
        "a parallel iterator ran outside `Context::install`, and so ignored --threads"
    );
    ExitCode::from(exit as u8)
}
