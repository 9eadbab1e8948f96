//! The conformance suite, which every back end must pass, to run on your own device.
//!
//! ```
//! let context = ambivec::Context::open("cpu")?;
//! let checks = ambivec::selftest::run(&context, 1, |check| println!("{}: {:?}", check.name, check.verdict));
//! assert!(checks.iter().all(|check| check.verdict != ambivec::selftest::Verdict::Failed));
//! # Ok::<(), ambivec::Error>(())
//! ```

mod complex;
mod memory;
mod operations;
pub(crate) mod programs;
mod recording;
mod solvers;
mod waits;

use std::time::Instant;

use crate::{Complex, Context, Error, ErrorKind, Number, Result};

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// All of it held.
    Passed,
    /// Something did not.
    Failed,
    /// It does not apply to this device.
    Skipped,
}

/// The result of one check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// What was checked.
    pub name: &'static str,
    /// How it went.
    pub verdict: Verdict,
    /// What failed, why it was skipped, or what was measured. May be empty.
    pub detail: String,
    /// How long it took, compiling included.
    pub seconds: f64,
}

/// What a check that did not fail has to say.
enum Finding {
    Passed,
    Measured(String),
    Skipped(&'static str),
}

/// A check gets the context and the effort.
type Runner = fn(&Context, u64) -> Result<Finding>;

const CHECKS: &[(&str, Runner)] = &[
    ("element-wise operations, f64", operations::elementwise::<f64>),
    ("element-wise operations, f32", operations::elementwise::<f32>),
    ("reductions, f64", operations::reductions::<f64>),
    ("reductions, f32", operations::reductions::<f32>),
    ("NaN, zero coefficients and extreme norms", operations::special_values),
    ("gather, scatter and multi-vectors", operations::indexed::<f64>),
    ("sparse products", operations::products::<f64>),
    ("element-wise operations, complex f64", complex::elementwise::<Complex<f64>>),
    ("element-wise operations, complex f32", complex::elementwise::<Complex<f32>>),
    ("reductions, complex f64", complex::reductions::<Complex<f64>>),
    ("reductions, complex f32", complex::reductions::<Complex<f32>>),
    ("extreme complex numbers, f64", complex::extremes::<Complex<f64>>),
    ("extreme complex numbers, f32", complex::extremes::<Complex<f32>>),
    ("gather, scatter and multi-vectors, complex f64", operations::indexed::<Complex<f64>>),
    ("gather, scatter and multi-vectors, complex f32", operations::indexed::<Complex<f32>>),
    ("sparse products, complex f64", operations::products::<Complex<f64>>),
    ("sparse products, complex f32", operations::products::<Complex<f32>>),
    ("views of ranges", memory::ranges),
    ("adopted and borrowed memory", memory::callers_memory),
    ("vectors on other threads", memory::threads),
    ("chained operations cost nothing", waits::chain),
    ("allocations and copies of the placement", waits::placement),
    ("a read waits for its own data alone", waits::own_data),
    ("random programs", programs::one_by_one::<f64>),
    ("random programs, complex f64", programs::one_by_one::<Complex<f64>>),
    ("random programs, complex f32", programs::one_by_one::<Complex<f32>>),
    ("random recordings and loops", programs::recorded::<f64>),
    ("random recordings and loops, complex f64", programs::recorded::<Complex<f64>>),
    ("random recordings and loops, complex f32", programs::recorded::<Complex<f32>>),
    ("merging and replay", recording::merging),
    ("reproducible sums", recording::reproducible_sums),
    ("solvers", solvers::all_methods),
    ("solvers, complex f64", complex::solvers::<Complex<f64>>),
    ("solvers, complex f32", complex::solvers::<Complex<f32>>),
    ("multigrid", solvers::multigrid),
    ("CG waits seldom and stops on time", solvers::cg_waits),
];

/// Runs every check on `context`, which nothing else should use meanwhile, and tells `progress` of each.
/// An `effort` of 1 takes under a minute; more runs that many times more random programs.
pub fn run(context: &Context, effort: u64, mut progress: impl FnMut(&Check)) -> Vec<Check> {
    let run_one = |&(name, runner): &(&'static str, Runner)| {
        let start = Instant::now();
        let (verdict, detail) = match runner(context, effort.max(1)) {
            Ok(Finding::Passed) => (Verdict::Passed, String::new()),
            Ok(Finding::Measured(what)) => (Verdict::Passed, what),
            Ok(Finding::Skipped(why)) => (Verdict::Skipped, why.into()),
            Err(error) => (Verdict::Failed, error.to_string()),
        };
        let check = Check { name, verdict, detail, seconds: start.elapsed().as_secs_f64() };
        progress(&check);
        check
    };
    CHECKS.iter().map(run_one).collect()
}

fn ensure(holds: bool, complaint: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Device, complaint())) }
}

fn expect_equal<V: PartialEq + std::fmt::Debug>(what: &str, found: V, wanted: V) -> Result<()> {
    ensure(found == wanted, || format!("{what}: found {found:?}, not {wanted:?}"))
}

/// Equal entries, where NaN equals NaN.
fn expect_entries<T: Number>(what: &str, found: &[T], wanted: &[T]) -> Result<()> {
    expect_equal(what, found.len(), wanted.len())?;
    let is_nan = |number: &T| number.f64_parts().iter().any(|part| part.is_nan());
    let differs = |(a, b): (&T, &T)| a != b && !(is_nan(a) && is_nan(b));
    let Some(index) = found.iter().zip(wanted).position(differs) else { return Ok(()) };
    ensure(false, || format!("{what}: entry {index} of {} is {}, not {}", found.len(), found[index], wanted[index]))
}

fn expect_near(what: &str, found: f64, wanted: f64, tolerance: f64) -> Result<()> {
    ensure(found == wanted || (found - wanted).abs() <= tolerance, || {
        format!("{what}: found {found:e}, not {wanted:e}")
    })
}

/// Whether the device is real hardware that runs behind the host. There every new kernel takes a compiler's time.
fn is_gpu(context: &Context) -> bool {
    let device = context.queue().device();
    device.accelerator().is_some() && !device.is_simulated()
}
