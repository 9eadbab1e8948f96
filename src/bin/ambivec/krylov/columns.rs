//! The right-hand sides of a solve: one, or several that go together.

use ambivec::{
    MultiVector, Result, Vector,
    solver::{Report, Solver},
};
use serde_json::{Value, json};

use super::{Args, Solved, System, weak_rows::Corrector};
use crate::{job::Job, number::Double};

/// What came of one right-hand side.
pub struct Column<T> {
    pub x: Vector<T>,
    /// Where a real matrix has met a complex right-hand side, `x` is only the real part.
    imaginary: Option<Vector<T>>,
    pub report: Report,
    /// The part of the report's iterations that came after the tolerance was first met.
    pub correction_iterations: u64,
    pub solution_norm: f64,
}

/// Solves from a zero guess.
pub fn solve_together<T: Double>(
    mut solver: Solver<'_, T>,
    system: &System<'_, T>,
    b: &[Vector<T>],
) -> Result<Vec<(Vector<T>, Report)>> {
    if let [b] = b {
        let mut x = b.zeros_like()?;
        return solver.solve(&system.a, b, &mut x).map(|report| vec![(x, report)]);
    }
    let zeros = || MultiVector::zeros_like(&system.diagonal, b.len());
    let (mut all, mut x) = (zeros()?, zeros()?);
    all.columns_mut()?.iter_mut().zip(b).try_for_each(|(column, b)| column.copy_from(b))?;
    let reports = solver.solve_columns(&system.a, all.columns(..)?, &mut x)?;
    drop(all);
    reports.into_iter().enumerate().map(|(j, report)| Ok((x.column(j)?.duplicate()?, report))).collect()
}

impl Args {
    /// Goes on with a column that has met the tolerance, if its [weak rows](super::weak_rows) are unsolved.
    pub(super) fn finish<'s, T: Double>(
        &self,
        job: &Job,
        corrector: Corrector<'_, T>,
        new_solver: impl Fn(f64, u64) -> Solver<'s, T>,
        (mut x, mut report): (Vector<T>, Report),
    ) -> Result<Column<T>> {
        let first = report.iterations;
        if report.converged() {
            let left = self.max_iters - first;
            let corrected = corrector.correct(&new_solver, &mut x, first, left)?;
            if corrected.iterations > 0 {
                let mut solver = new_solver(self.rtol, left - corrected.iterations);
                report = solver.solve(&corrector.system.a, corrector.b, &mut x)?;
                report.iterations += first + corrected.iterations;
            }
            if report.converged() && !corrected.solved {
                let text = "the residual is small, but the rows differ so much in size that the smaller ones may be far from \
                    solved. Scale the system, or try a stronger --precond";
                job.warn("weak_rows", text);
            }
        }
        Ok(Column {
            solution_norm: x.norm()?.get()?,
            x,
            imaginary: None,
            correction_iterations: report.iterations - first,
            report,
        })
    }
}

/// Makes one column of each real part and the imaginary part after it.
pub fn join_parts<T: Double>(parts: Vec<Column<T>>, b: &[Vector<T>]) -> Result<Vec<Column<T>>> {
    let mut parts = parts.into_iter();
    let pairs = std::iter::from_fn(|| Some([parts.next()?, parts.next()?]));
    let join = |([real, imaginary], b): ([Column<T>; 2], &[Vector<T>])| {
        let worse = if real.badness() > imaginary.badness() { &real } else { &imaginary };
        let (mut report, correction_iterations) = (worse.report.clone(), worse.correction_iterations);
        report.residual_norm = real.report.residual_norm.hypot(imaginary.report.residual_norm);
        if report.residual_norm != 0.0 {
            report.relative_residual = report.residual_norm / b[0].norm()?.get()?.hypot(b[1].norm()?.get()?);
        }
        let solution_norm = real.solution_norm.hypot(imaginary.solution_norm);
        Ok(Column { x: real.x, imaginary: Some(imaginary.x), report, correction_iterations, solution_norm })
    };
    pairs.zip(b.chunks(2)).map(join).collect()
}

impl<T> Column<T> {
    /// The worst is the furthest from solved, or else the one that took longest.
    fn badness(&self) -> impl Ord + use<T> {
        // These bits are ordered as the numbers are, with NaN last.
        let residual = (!self.report.converged()).then_some(self.report.relative_residual.abs().to_bits());
        (!self.solution_norm.is_finite(), residual, self.report.iterations)
    }
}

/// Takes out the column that speaks for all. Several stay.
pub fn take_worst<T: Double>(columns: &mut Vec<Column<T>>) -> Result<Column<T>> {
    match columns.iter().max_by_key(|column| column.badness()) {
        Some(worst) if columns.len() > 1 => {
            Ok(Column { x: worst.x.duplicate()?, imaginary: None, report: worst.report.clone(), ..*worst })
        }
        _ => Ok(columns.swap_remove(0)),
    }
}

/// The library counts each group of columns from zero, and this puts them one after the other.
pub fn join_histories(history: &mut [(u64, f64)]) {
    let (mut offset, mut last) = (0, 0);
    for (iteration, _) in history {
        offset = if *iteration == 0 { last } else { offset };
        *iteration += offset;
        last = *iteration;
    }
}

impl<T: Double> Solved<'_, T> {
    /// One for each column of the right-hand sides.
    pub fn solutions(&self) -> impl Iterator<Item = &Vector<T>> {
        let columns = if self.columns.is_empty() { std::slice::from_ref(&self.worst) } else { &self.columns };
        columns.iter().flat_map(|column| [&column.x].into_iter().chain(&column.imaginary))
    }

    pub(super) fn columns_as_json(&self) -> Option<Value> {
        let as_json = |Column { report, correction_iterations, solution_norm, .. }: &Column<T>| {
            json!({
                "iterations": report.iterations,
                "correction_iterations": correction_iterations,
                "converged": report.converged(),
                "outcome": report.outcome.to_string(),
                "relative_residual": report.relative_residual,
                "solution_norm": solution_norm,
            })
        };
        (!self.columns.is_empty()).then(|| self.columns.iter().map(as_json).collect())
    }

    pub(super) fn columns_as_lines(&self) -> Vec<(&'static str, String)> {
        let count = self.columns.len();
        let solved = self.columns.iter().filter(|column| column.report.converged()).count();
        let heading =
            (count > 0).then(|| ("columns", format!("{solved} of {count} converged; the worst is shown above")));
        let line = |(Column { report, .. }, number): (&Column<T>, usize)| {
            let Report { iterations, relative_residual, outcome, .. } = report;
            ("", format!("{number}: iterations {iterations}, residual {relative_residual:.2e}, {outcome}"))
        };
        heading.into_iter().chain(self.columns.iter().zip(1..).map(line)).collect()
    }
}
