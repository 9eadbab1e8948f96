//! Iterative refinement for rows that are too small to show in the norm of the residual.
//!
//! Where a few rows are far larger than the rest, as with penalised boundary values or a metal in an insulator, they
//! make up all of `|b|`, and the tolerance is met before the other rows are solved at all.

use ambivec::{Expr, Result, Vector, solver::Solver};

use super::{ROUNDING, System};
use crate::number::{Double, real_parts};

/// A row counts as unsolved if its [error](Corrector::worst_error) is above this multiple of the tolerance.
const UNSOLVED: f64 = 1e3;
/// If any row is unsolved, corrections go on until all errors are below this multiple of the tolerance.
const GOAL: f64 = 10.0;
/// The relative tolerance of the solve for each correction.
const CORRECTION_RTOL: f64 = 1e-4;
/// A correction that does not converge is still kept if it reduces the worst error by this factor.
const USEFUL_REDUCTION: f64 = 0.1;
const MOST_CORRECTIONS: usize = 6;
/// A solve of at most this many iterations has solved only the huge rows, so it is no guide to the work for the rest.
const TRIVIAL: u64 = 10;

pub struct Corrector<'a, T: Double> {
    pub system: &'a System<'a, T>,
    pub b: &'a Vector<T>,
    pub rtol: f64,
}

pub struct Corrected {
    pub iterations: u64,
    /// Whether no row is left unsolved.
    pub solved: bool,
}

impl<T: Double> Corrector<'_, T> {
    /// Corrects `x`, which met the tolerance in `first` iterations, within `limit` more. Each correction may take
    /// twice the iterations of the first solve. One that does not help is discarded, and ends the refinement.
    pub fn correct<'s>(
        &self,
        new_solver: impl Fn(f64, u64) -> Solver<'s, T>,
        x: &mut Vector<T>,
        mut first: u64,
        limit: u64,
    ) -> Result<Corrected> {
        let mut iterations = 0;
        let mut residual = self.b.zeros_like()?;
        let mut error = self.worst_error(x, &mut residual)?;
        let goal = self.rtol * if error > UNSOLVED * self.rtol { GOAL } else { UNSOLVED };
        for _ in 0..MOST_CORRECTIONS {
            if error <= goal {
                break;
            }
            let allowed = if first <= TRIVIAL { limit } else { 2 * first };
            let mut corrected = self.b.zeros_like()?;
            let mut solver = new_solver(CORRECTION_RTOL, allowed.min(limit - iterations));
            let report = solver.solve(&self.system.a, &residual, &mut corrected)?;
            iterations += report.iterations;
            if first <= TRIVIAL {
                first = first.max(report.iterations);
            }
            corrected.axpy(T::from(1.0), x)?;
            let left = self.worst_error(&corrected, &mut residual)?;
            if !(report.converged() || left <= USEFUL_REDUCTION * error) {
                break;
            }
            *x = corrected;
            error = left;
        }
        Ok(Corrected { iterations, solved: error <= UNSOLVED * self.rtol })
    }

    /// The largest change that a Jacobi step would make to an unknown, relative to the largest unknown. Also sets
    /// `residual` to `b - A x`, with zeros where that is only rounding error.
    fn worst_error(&self, x: &Vector<T>, residual: &mut Vector<T>) -> Result<f64> {
        let System { a, diagonal, contrast, .. } = self.system;
        a.apply(x.queue(), x.view(), residual.view_mut())?;
        residual.axpby(T::from(1.0), self.b, T::from(-1.0))?;
        // Otherwise the rounding error of the large rows would hide the small rows in the correction too.
        let size = x.norm_max()?;
        let (entries, mut left) = (real_parts(diagonal, diagonal.expr().abs())?, real_parts(x, residual.expr().abs())?);
        left.update(|left| (&entries * (&size * ROUNDING)).less(left.clone()).select(left, 0.0))?;
        residual.update(|r| Expr::from_real(&left).select(r, T::default()))?;
        // A good conductor inside a poor one can be off by a constant that only the poor one resists. So each diagonal
        // entry is capped at about that of the poorest conductor. Rows with a zero diagonal are skipped.
        let stiffest = diagonal.norm_max()? / *contrast;
        let steps = entries.expr().select(&left / entries.expr().min(&stiffest), 0.0);
        let step = steps.greatest()?.max(0.0);
        step.select(&step / size, 0.0).evaluate()?.get()
    }
}
