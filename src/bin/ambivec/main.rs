//! The `ambivec` command. It uses the library's public interface alone.

mod bench;
mod devices;
mod krylov;
mod ledger;
mod model;
mod options;
mod output;
mod progress;
mod selftest;
mod solve;

use std::process::ExitCode;

use ambivec::{Context, Result};
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};

use crate::{
    options::Options,
    output::{Exit, aside, note},
};

/// Sparse solvers on CPUs and GPUs. Without a command, solves a built-in finite-element system on the best device.
#[derive(Parser)]
#[command(name = "ambivec", version)]
#[command(after_help = "Exit status: 0 solved, 1 not converged, 2 bad input or usage, 3 device failure.")]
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
    /// List the devices, where their vectors live and why, and why a back end is absent
    Devices,
    /// Check the library on this machine's device, and print a report to paste in a bug
    Selftest(selftest::Args),
    /// Measure speed, beside the vendor's libraries
    Bench(bench::Args),
}

fn run(Cli { command, built_in, options }: Cli) -> Result<Exit> {
    match command.unwrap_or_else(|| Command::Solve(built_in.into())) {
        Command::Solve(args) => on_device(&options, |context| solve::run(context, &args, &options)),
        Command::Devices => devices::run(options.json),
        Command::Bench(args) => {
            on_device(&options, |context| bench::run(context, &args, options.json).map(|()| Exit::Success))
        }
        Command::Selftest(args) => on_device(&options, |context| selftest::run(context, &args, options.json)),
    }
}

/// Opens the device for `command`. The ledger is shown even after a failure, which it may explain.
fn on_device(options: &Options, command: impl FnOnce(&Context) -> Result<Exit>) -> Result<Exit> {
    let context = options.open()?;
    let outcome = options.traced(&context, command);
    if options.ledger {
        aside(context.ledger());
    }
    outcome
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    if cli.command.is_some() && cli.built_in.size.is_some() {
        Cli::command().error(ErrorKind::ArgumentConflict, "--size goes after the command that it is for").exit();
    }
    let exit = run(cli).unwrap_or_else(|error| {
        note(&error);
        Exit::from(&error)
    });
    ExitCode::from(exit as u8)
}
