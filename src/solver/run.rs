//! One run of a method, and how each of its right-hand sides stops.
//!
//! A single one stops the loop. Of several, each has a verdict on the device, which shields its solution from the steps
//! that the others still need. Their loop runs in stretches, and after each the host drops those that have stopped.

use super::{
    Outcome,
    columns::{Coefficient, Scalars, Vectors, keep},
};
use crate::{
    Expr, Iteration, Number, Plan, Queue, Result, Scalar, Vector, VectorMut, VectorRef, ledger,
    operator::{Operator, apply_each},
};

/// A stretch has at least so many iterations, as fewer columns mean a new recording, and at first new kernels.
const SHORTEST_STRETCH: u64 = 48;
/// A column's iterations are stored as multiples of this, and its verdict as the remainder.
const VERDICTS: u64 = Outcome::ALL.len() as u64 + 1;

/// To improve each `x`, whose true residual is in `r`.
pub(super) struct Run<'a, T> {
    pub a: &'a dyn Operator<T>,
    pub preconditioner: Option<&'a dyn Operator<T>>,
    pub x: Vec<VectorMut<'a, T>>,
    pub r: &'a mut Vectors<T>,
    pub control: Control<'a>,
}

/// What a run is to do for one right-hand side, and how that ended, as judged by the method's own residual.
pub(super) struct Task {
    pub residual_norm: f64,
    pub target: f64,
    /// The residual norm past which the run has diverged.
    pub diverged: f64,
    pub limit: u64,
    /// The factor by which the watcher gets its residual norm.
    pub weight: f64,
    pub outcome: Option<Outcome>,
    pub iterations: u64,
    pub plan: Option<Plan>,
}

pub(super) struct Control<'a> {
    /// Those that have not been dropped.
    pub tasks: Vec<&'a mut Task>,
    /// Gets each iteration's number, and the greatest of the weighted residual norms.
    pub watch: &'a mut dyn FnMut(u64, f64) -> Result<()>,
}

/// Several columns' state on the device, within a stretch.
struct Verdicts {
    /// Zero while a column runs, and then one more than its outcome.
    codes: Scalars<f64>,
    iterations: Scalars<f64>,
    /// Both, for the host. Scalars are unspecified once a loop has stopped.
    stored: Vector<f64>,
}

impl Verdicts {
    fn store(&mut self) -> Result<()> {
        let both = &self.iterations * VERDICTS as f64 + &self.codes;
        both.0.iter().enumerate().try_for_each(|(j, both)| self.stored.range_mut(j..=j)?.fill(both))
    }
}

/// The tests within an iteration, and the updates that a column must be spared once it has stopped.
pub(super) struct Tests<'a> {
    iteration: &'a Iteration<'a>,
    tasks: &'a [&'a mut Task],
    /// None for a single column.
    verdicts: Option<&'a mut Verdicts>,
}

impl Tests<'_> {
    fn of_tasks(&self, number: impl Fn(&Task) -> f64) -> Scalars<f64> {
        Scalars(self.tasks.iter().map(|task| number(task).into()).collect())
    }

    /// Each of `condition` is 0 or 1.
    pub fn stop_if<T: Number>(&mut self, condition: Scalars<T>, outcome: Outcome) -> Result<()> {
        let Some(Verdicts { codes, .. }) = &mut self.verdicts else {
            return self.iteration.stop_if(condition.of(0).real(), outcome as u16);
        };
        *codes = codes.select(&*codes, condition.real_as() * f64::from(outcome as u16 + 1));
        Ok(())
    }

    /// Reports the residual norm, and stops if it is small enough, no number, or hopelessly large.
    pub fn check<T: Number>(&mut self, residual_norm: &Scalars<T>) -> Result<()> {
        let norm = residual_norm.real_as::<f64>();
        let shown = match &self.verdicts {
            Some(verdicts) => verdicts.codes.select(0.0, &norm * self.of_tasks(|task| task.weight)),
            None => norm.real_as(),
        };
        self.iteration.report(&fold(shown, |a, b| a.max(b)))?;
        self.stop_if(norm.less_equal(self.of_tasks(|task| task.target)), Outcome::Converged)?;
        self.stop_if(residual_norm.not_finite(), Outcome::NotFinite)?;
        self.stop_if(self.of_tasks(|task| task.diverged).less(&norm), Outcome::Diverged)?;
        let Some(verdicts) = &mut self.verdicts else { return Ok(()) };
        verdicts.store()?;
        self.iteration.stop_if(fold(verdicts.codes.real_as(), |a, b| a.min(b)), 0)
    }

    /// `x += a p`, for the columns that still run.
    pub fn axpy<T: Number>(&self, x: &mut [VectorMut<'_, T>], a: &Scalars<T>, p: &Vectors<T>) -> Result<()> {
        x.iter_mut().enumerate().try_for_each(|(j, x)| {
            let p = p.column(j)?;
            match self.has_stopped(j) {
                Some(stopped) => x.update(|x| stopped.select(x.clone(), Expr::from(a.of(j)).mul_add(&p, x))),
                None => x.axpy(a.of(j), &p),
            }
        })
    }

    /// `p = z + b p`, for the columns that still run.
    pub fn xpby<T: Number>(&self, p: &mut Vectors<T>, z: &Vectors<T>, b: &Scalars<T>) -> Result<()> {
        p.for_each(|mut p, j| {
            let z = z.column(j)?;
            match self.has_stopped(j) {
                Some(stopped) => p.update(|p| stopped.select(p.clone(), Expr::from(b.of(j)) * p + &z)),
                None => p.axpby(T::of_real(1.0), &z, b.of(j)),
            }
        })
    }

    fn has_stopped<'e, T: Number>(&self, column: usize) -> Option<Expr<'e, T>> {
        self.verdicts.as_ref().map(|verdicts| verdicts.codes.of(column).real_as::<T>().into())
    }
}

fn fold(scalars: Scalars<f64>, merge: impl Fn(&Scalar<f64>, &Scalar<f64>) -> Scalar<f64>) -> Scalar<f64> {
    scalars.0[1..].iter().fold(scalars.of(0), |so_far, next| merge(&so_far, next))
}

impl Control<'_> {
    /// The iterations that the running columns have done.
    pub fn iterations(&self) -> u64 {
        self.tasks.iter().map(|task| task.iterations).max().unwrap_or(0)
    }

    /// Runs a stretch of `body`. Follow it with [`drop_stopped`](Self::drop_stopped).
    pub fn repeat(&mut self, queue: &Queue, body: impl FnMut(&mut Tests<'_>) -> Result<()>) -> Result<()> {
        self.repeat_until(u64::MAX, queue, body)
    }

    /// The same, and ends after iteration `until` at the latest.
    pub fn repeat_until(
        &mut self,
        until: u64,
        queue: &Queue,
        mut body: impl FnMut(&mut Tests<'_>) -> Result<()>,
    ) -> Result<()> {
        let done = self.iterations();
        let Self { tasks, watch } = self;
        let count = tasks.len();
        let mut length = tasks.iter().map(|task| task.limit).fold(until, u64::min) - done;
        let (mut verdicts, mut weight) = (None, tasks[0].weight);
        if count > 1 {
            let [codes, iterations] = [(); 2].map(|()| Scalars::all(0.0, count));
            (verdicts, weight) = (Some(Verdicts { codes, iterations, stored: queue.zeros(count)? }), 1.0);
            length = length.min(SHORTEST_STRETCH.max(done / 2));
        }
        let watch = &mut |step, norm| watch(done + step, norm * weight);
        let looped = queue.repeat_supervised(length, watch, &mut |iteration| {
            // An operator writes only the method's work vectors, so calls after the stop do no harm.
            iteration.run_ahead();
            if let Some(Verdicts { codes, iterations, .. }) = &mut verdicts {
                *iterations = codes.equal(0.0) + &*iterations;
            }
            body(&mut Tests { iteration, tasks, verdicts: verdicts.as_mut() })
        })?;
        let ends = match &mut verdicts {
            Some(verdicts) => {
                // The tests that follow the last check have yet to be stored.
                if looped.reason.is_none() {
                    queue.record(|| verdicts.store())?;
                }
                let decode = |both: f64| (both as u64 / VERDICTS, (both as u64 % VERDICTS).checked_sub(1));
                ledger::expected(|| verdicts.stored.to_vec())?.into_iter().map(decode).collect()
            }
            None => vec![(looped.iterations, looped.reason.map(u64::from))],
        };
        // An inner solve does nothing once the loop around it has stopped.
        let is_skipped = looped.reason.is_none() && looped.iterations < length;
        for (task, (iterations, reason)) in tasks.iter_mut().zip(ends) {
            task.iterations += iterations;
            let at_limit = (task.iterations == task.limit || is_skipped).then_some(Outcome::IterationLimit);
            task.outcome = reason.map(|reason| Outcome::ALL[reason as usize]).or(at_limit);
            task.plan = looped.plan.clone();
        }
        Ok(())
    }

    /// Drops the columns that have stopped from all that the next iteration needs. Returns whether any is left.
    pub fn drop_stopped<T: Number>(
        &mut self,
        x: &mut Vec<VectorMut<'_, T>>,
        vectors: &mut [&mut Vectors<T>],
        scalars: &mut [&mut Scalars<T>],
    ) -> Result<bool> {
        let kept: Vec<bool> = self.tasks.iter().map(|task| task.outcome.is_none()).collect();
        if !kept.contains(&true) {
            return Ok(false);
        }
        keep(&mut self.tasks, &kept);
        keep(x, &kept);
        scalars.iter_mut().for_each(|scalars| keep(&mut scalars.0, &kept));
        vectors.iter_mut().try_for_each(|vectors| vectors.keep(&kept)).map(|()| true)
    }
}

/// `y = M x` for vectors that lie apart, or a copy if there is no preconditioner.
pub(super) fn precondition_each<T: Number>(
    m: Option<&dyn Operator<T>>,
    x: &[VectorRef<'_, T>],
    y: &mut [VectorMut<'_, T>],
) -> Result<()> {
    match m {
        Some(m) => apply_each(m, x, y),
        None => y.iter_mut().zip(x).try_for_each(|(y, x)| y.copy_from(x)),
    }
}

pub(super) fn views<'a, T: Number>(vectors: &'a [VectorMut<'_, T>]) -> Vec<VectorRef<'a, T>> {
    vectors.iter().map(VectorMut::view).collect()
}
