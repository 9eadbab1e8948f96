//! Rows that a small residual says nothing about.
//!
//! Where a few rows are far larger than the rest, as with penalised boundary values or a metal in an insulator, they
//! make up all of `|b|`, and the tolerance is met before the other rows are solved at all.

use ambivec::{Result, Vector, solver::Solver};

use super::{ROUNDING, System};

/// A row is unsolved if solving it alone would move its unknown by this many tolerances of the largest unknown.
const FAR: f64 = 1e3;
/// Each correction reduces the residual that is left by this factor.
const GAIN: f64 = 1e-4;
const MOST_CORRECTIONS: usize = 6;

/// Corrects a solution that meets `rtol` until no row is unsolved, within `limit` iterations. Returns the iterations
/// that this took, and whether it succeeded.
pub fn correct<'a>(
    solver: impl Fn(f64, u64) -> Solver<'a, f64>,
    (system, b, x): (&System<'_>, &Vector<f64>, &mut Vector<f64>),
    (rtol, limit): (f64, u64),
) -> Result<(u64, bool)> {
    let (diagonal, mut residual, mut iterations) = (&system.diagonal, b.zeros_like::<f64>()?, 0);
    // An island of a good conductor moves as a whole, held only by the poor one around it. So no row counts as stiffer.
    let stiffest = diagonal.norm_max()? / system.contrast;
    for _ in 0..MOST_CORRECTIONS {
        system.a.apply(x.queue(), x.view(), residual.view_mut())?;
        residual.axpby(1.0, b, -1.0)?;
        // The large rows' rounding would drown the small rows again.
        let size = x.norm_max()?;
        residual.update(|r| (diagonal.expr().abs() * (&size * ROUNDING)).less(r.clone().abs()).select(r, 0.0))?;
        // A row with no diagonal has no scale.
        let step =
            diagonal.expr().select(residual.expr().abs() / diagonal.expr().abs().min(&stiffest), 0.0).greatest()?;
        if (size * (FAR * rtol)).less(step).evaluate()?.get()? == 0.0 {
            return Ok((iterations, true));
        }
        let mut correction = b.zeros_like()?;
        let report = solver(GAIN, limit - iterations).solve(&system.a, &residual, &mut correction)?;
        iterations += report.iterations;
        if !report.converged() {
            break;
        }
        x.axpy(1.0, &correction)?;
    }
    Ok((iterations, false))
}
