//! The test of the true residual, for one right-hand side.
//!
//! A method's own residual is a recurrence, which drifts from the true one. So each run of a method starts
//! from a true residual and is judged by the next, and a method that stopped too early is started again.

use super::{Outcome, Report, run::Task};
use crate::{
    Number,
    element::{epsilon, is_single},
};

/// A run that has not cut the true residual by this factor has not helped.
const PROGRESS: f64 = 0.9;
/// After this many such runs in a row, the solver gives up.
const FRUITLESS_RUNS: u32 = 3;

pub(super) struct Judge {
    pub report: Report,
    pub b_norm: f64,
    pub broke_down: bool,
    tolerance: f64,
    max_iterations: u64,
    /// What a method's own residual must reach.
    target: f64,
    /// How the last run ended.
    ended: Option<Outcome>,
    best: f64,
    fruitless: u32,
}

impl Judge {
    pub fn new(b_norm: f64, tolerance: f64, max_iterations: u64) -> Self {
        Self {
            report: Report {
                outcome: Outcome::Converged,
                iterations: 0,
                residual_norm: 0.0,
                relative_residual: 0.0,
                plan: None,
            },
            b_norm,
            broke_down: false,
            tolerance,
            max_iterations,
            target: tolerance,
            ended: None,
            best: f64::INFINITY,
            fruitless: 0,
        }
    }

    /// Takes the norm of a true residual. Returns the task for another run and the scale by which that divides the
    /// residual, or none if the report is final. The watcher gets the residual's norm times `weight`.
    pub fn judge<T: Number>(&mut self, norm: f64, weight: f64) -> Option<(Task, f64)> {
        let Self { b_norm, ended, .. } = *self;
        self.report.residual_norm = norm;
        self.report.relative_residual = norm / b_norm;
        // GMRES pauses at each restart, and may rightly gain little in between.
        let enough = if ended == Some(Outcome::IterationLimit) { 1.0 - 1e-9 } else { PROGRESS };
        self.fruitless = if norm < enough * self.best { 0 } else { self.fruitless + 1 };
        self.best = self.best.min(norm);
        // The bound is this high because BiCGStab recovers from large peaks of the residual.
        let diverged = self.best.max(b_norm) / epsilon::<T>();
        let outcome = match ended {
            _ if !norm.is_finite() || !b_norm.is_finite() => Some(Outcome::NotFinite),
            _ if norm <= self.tolerance => Some(Outcome::Converged),
            Some(
                Outcome::IndefiniteMatrix
                | Outcome::IndefinitePreconditioner
                | Outcome::NotFinite
                | Outcome::Diverged
                | Outcome::IllConditioned,
            ) => ended,
            _ if norm > diverged => Some(Outcome::Diverged),
            _ if self.report.iterations >= self.max_iterations => Some(Outcome::IterationLimit),
            Some(Outcome::Breakdown) if self.fruitless >= FRUITLESS_RUNS => ended,
            _ => (self.fruitless >= FRUITLESS_RUNS).then_some(Outcome::Stagnated),
        };
        if let Some(outcome) = outcome {
            self.report.outcome = outcome;
            return None;
        }
        if ended == Some(Outcome::Converged) {
            self.target /= 2.0;
        }
        let scale = scale_for::<T>(norm);
        let task = Task {
            residual_norm: norm / scale,
            target: self.target / scale,
            diverged: diverged / scale,
            limit: self.max_iterations - self.report.iterations,
            weight: weight * scale,
            outcome: None,
            iterations: 0,
            plan: None,
        };
        Some((task, scale))
    }

    /// Notes how a run has ended.
    pub fn note(&mut self, task: Task) {
        self.report.iterations += task.iterations;
        self.report.plan = task.plan;
        self.broke_down |= task.outcome == Some(Outcome::Breakdown);
        self.ended = task.outcome;
    }
}

/// The methods square the residual. This is a power of two near `norm` if that could leave `T`'s range, and else 1.
fn scale_for<T: Number>(norm: f64) -> f64 {
    let (safe, most) = if is_single::<T>() { (30.0, 120.0) } else { (100.0, 1000.0) };
    let exponent = norm.log2().floor();
    if exponent.abs() <= safe { 1.0 } else { 2f64.powi(exponent.clamp(-most, most) as i32) }
}
