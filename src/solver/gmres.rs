//! One cycle of GMRES, preconditioned on the right, with classical Gram-Schmidt: two passes over the basis
//! in a step, however long it is. Once the basis starts to lose its orthogonality, each step does that twice.
//!
//! The Arnoldi steps need nothing from the host, which fetches several columns of the Hessenberg matrix at
//! once. Steps past the right one do no harm, since only the columns before it go into `x`.
//!
//! Each right-hand side has its own basis. They share the products, and one that is done takes no more steps.

use std::ops::Range;

use super::{
    Outcome,
    run::{Run, Task, precondition_each, views},
};
use crate::{
    MultiVector, Number, Placement, Result, Scalar, Vector, VectorMut,
    element::{Wide, epsilon},
    ledger,
    operator::apply_each,
};

/// The fewest and the most steps that a GPU takes before the host fetches their columns.
const STEPS_AHEAD: [usize; 2] = [10, 64];

/// Kept from cycle to cycle.
pub(super) struct Basis<T> {
    v: MultiVector<T>,
    /// The preconditioned vectors: all of them for the flexible method, else room for one.
    z: MultiVector<T>,
    /// The logarithm of the factor by which a step has lately cut the residual, once that is known.
    pace: Option<f64>,
}

/// Half the steps that the residual needs to fall by `factor` at this pace, since GMRES tends to speed up.
fn steps_ahead(pace: Option<f64>, factor: f64, [fewest, most]: [usize; 2]) -> usize {
    pace.map_or(fewest, |pace| ((factor.ln() / pace / 2.0) as usize).clamp(fewest, most))
}

/// The small least-squares problem, kept triangular by Givens rotations.
struct LeastSquares<W> {
    columns: Vec<Vec<W>>,
    /// Their sines are real, as the entries below the diagonal are.
    rotations: Vec<(W, f64)>,
    rhs: Vec<W>,
}

impl<W: Wide> LeastSquares<W> {
    /// Adds a column of the Hessenberg matrix, and returns the new residual norm.
    fn push(&mut self, mut column: Vec<W>) -> Result<f64, Outcome> {
        if column.iter().any(|entry| !entry.is_finite()) {
            return Err(Outcome::NotFinite);
        }
        for (row, &(cosine, sine)) in self.rotations.iter().enumerate() {
            let (upper, lower) = (column[row], column[row + 1]);
            (column[row], column[row + 1]) = (cosine.conj() * upper + lower * sine, cosine * lower - upper * sine);
        }
        let step = self.columns.len();
        // Unlike hypot, these operations round alike on every system.
        let size = column[step].abs().max(column[step + 1].abs());
        if size == 0.0 {
            return Err(Outcome::Breakdown);
        }
        let (upper, lower) = (column[step].over(W::of_real(size)), column[step + 1].re() / size);
        let length = ((upper.conj() * upper).re() + lower * lower).sqrt();
        let (cosine, sine) = (upper.over(W::of_real(length)), lower / length);
        column[step] = W::of_real(size * length);
        self.rhs.push(self.rhs[step] * -sine);
        self.rhs[step] = self.rhs[step] * cosine.conj();
        self.rotations.push((cosine, sine));
        self.columns.push(column);
        Ok(self.residual_norm())
    }

    fn residual_norm(&self) -> f64 {
        self.rhs[self.columns.len()].abs()
    }

    fn solve(&mut self) -> Vec<W> {
        self.rhs.truncate(self.columns.len());
        for (step, column) in self.columns.iter().enumerate().rev() {
            self.rhs[step] = self.rhs[step].over(column[step]);
            let weight = self.rhs[step];
            self.rhs[..step].iter_mut().zip(column).for_each(|(entry, above)| *entry -= *above * weight);
        }
        std::mem::take(&mut self.rhs)
    }
}

/// One right-hand side's cycle.
struct Cycle<'a, T: Number> {
    task: &'a mut Task,
    basis: &'a mut Basis<T>,
    x: VectorMut<'a, T>,
    r: VectorMut<'a, T>,
    steps: usize,
    /// The fewest and the most steps of a batch.
    ahead: [usize; 2],
    /// For each step of a batch, the entry below the diagonal and the loss of orthogonality; then up to the most
    /// columns of a batch, down to the diagonal. They lie without gaps, so that one copy fetches them.
    hessenberg: Vector<T>,
    first_column: usize,
    /// The first part of that, while a batch is queued.
    norms: Vec<Scalar<T>>,
    /// Each step begins by normalising what the last left in r, which merges with the preconditioner.
    norm: Scalar<f64>,
    twice: bool,
    small: LeastSquares<T::Wide>,
}

impl<'a, T: Number> Cycle<'a, T> {
    fn new(
        task: &'a mut Task,
        basis: &'a mut Option<Basis<T>>,
        [x, r]: [VectorMut<'a, T>; 2],
        restart: usize,
        flexible: bool,
    ) -> Result<Self> {
        let steps = restart.min(usize::try_from(task.limit).unwrap_or(usize::MAX));
        let basis = match basis {
            Some(basis) => basis,
            None => basis.insert(Basis {
                v: MultiVector::zeros_like(&x, steps)?,
                z: MultiVector::zeros_like(&x, if flexible { steps } else { 1 })?,
                pace: None,
            }),
        };
        // Over MPI all ranks must take the same steps, whatever their devices, and the host waits in each anyway.
        let over_mpi = x.parts().layout.distribution().is_some_and(|ranks| !ranks.transport().is_on_stream());
        let on_host = x.queue().context().placement() == Placement::HostOnly;
        let ahead = if over_mpi || on_host { [1; 2] } else { STEPS_AHEAD };
        let most = ahead[1].min(steps);
        let first_column = 2 * most.next_multiple_of(ahead[0]);
        Ok(Self {
            hessenberg: x.queue().zeros(first_column + most * steps)?,
            first_column,
            norms: Vec::new(),
            norm: Scalar::from(task.residual_norm),
            twice: false,
            small: LeastSquares {
                columns: Vec::new(),
                rotations: Vec::new(),
                rhs: vec![Number::of_real(task.residual_norm)],
            },
            task,
            basis,
            x,
            r,
            steps,
            ahead,
        })
    }

    /// The step that lies `offset` after those whose columns the host has.
    fn step(&self, offset: usize) -> usize {
        self.small.columns.len() + offset
    }

    /// Where a step's column lies. That is the same in each cycle, so that its recording finds the same cached schedule.
    fn place(&self, step: usize) -> Range<usize> {
        let before: usize = (step - step % self.ahead[1].min(self.steps)..step).map(|earlier| earlier + 1).sum();
        self.first_column + before..self.first_column + before + step + 1
    }

    /// How many steps its next batch may have.
    fn batch(&self) -> usize {
        let (first, most) = (self.step(0), self.ahead[1].min(self.steps));
        let room = (self.steps - first).min(most - first % most);
        room.min(steps_ahead(self.basis.pace, self.small.residual_norm() / self.task.target, self.ahead))
    }

    /// Takes from `r` its parts along the basis, which make the step's column.
    fn orthogonalise(&mut self, step: usize) -> Result<()> {
        let one = T::of_real(1.0);
        let mut column = self.hessenberg.range_mut(self.place(step))?;
        let (known, r) = (self.basis.v.columns(..=step)?, &mut self.r);
        known.project(r, &mut column)?;
        known.combine(T::of_real(-1.0), &column, one, r)?;
        if self.twice {
            let mut rest = r.queue().zeros::<T>(step + 1)?;
            known.project(r, &mut rest)?;
            known.combine(T::of_real(-1.0), &rest, one, r)?;
            column.axpy(one, &rest)?;
        }
        self.norm = r.norm()?.cast();
        // The loss shows first among the newest vectors.
        self.norms.extend([self.norm.real_as(), r.dot(&known.column(step)?)?]);
        Ok(())
    }

    fn store_norms(&mut self) -> Result<()> {
        let (queue, group) = (self.r.queue(), 2 * self.ahead[0]);
        // Whole groups, so that one kernel stores them, however long the batch.
        let mut norms = std::mem::take(&mut self.norms);
        norms.resize(norms.len().next_multiple_of(group), T::default().into());
        norms.chunks(group).enumerate().try_for_each(|(index, norms)| {
            let mut places = (index * group..).zip(norms);
            queue.record(|| places.try_for_each(|(at, norm)| self.hessenberg.range_mut(at..=at)?.fill(norm)))
        })
    }

    /// Adds a batch's columns to the small problem, and returns the residual norm after each that counts.
    fn fetch(&mut self, len: usize) -> Result<Vec<f64>> {
        let batch = self.step(0)..self.step(len);
        let before = self.small.residual_norm();
        let fetched = self.hessenberg.range(..self.place(batch.end - 1).end)?;
        let fetched = ledger::expected(|| fetched.host())?;
        let mut residual_norms = Vec::new();
        for (step, [below, loss]) in batch.clone().zip(fetched.as_chunks().0) {
            match self.small.push(fetched[self.place(step)].iter().chain([below]).map(|entry| entry.widen()).collect())
            {
                Ok(residual_norm) => {
                    residual_norms.push(residual_norm);
                    self.task.outcome = (residual_norm <= self.task.target).then_some(Outcome::Converged);
                }
                Err(failure) => self.task.outcome = Some(failure),
            }
            if self.task.outcome.is_some() {
                return Ok(residual_norms);
            }
            // Past this loss of orthogonality each step orthogonalises twice, which squares the loss.
            if !self.twice && loss.widen().abs() > epsilon::<T>().sqrt() * below.widen().re() {
                self.twice = true;
                // The rest of the batch is done again, from the next vector of the basis.
                if step + 1 < batch.end {
                    self.r.copy_from(&self.basis.v.column(step + 1)?)?;
                    self.norm = Scalar::from(1.0);
                    return Ok(residual_norms);
                }
            }
        }
        self.basis.pace = Some((before / self.small.residual_norm()).ln() / len as f64);
        self.task.outcome = (batch.end == self.steps).then_some(Outcome::IterationLimit);
        Ok(residual_norms)
    }
}

pub(super) fn run<T: Number>(
    Run { a, preconditioner, x, r, control }: Run<'_, T>,
    restart: usize,
    flexible: bool,
    bases: Vec<&mut Option<Basis<T>>>,
) -> Result<()> {
    let queue = r.queue().clone();
    let (zero, one) = (T::default(), T::of_real(1.0));
    let mut cycles = Vec::new();
    for ((task, basis), (x, r)) in control.tasks.into_iter().zip(bases).zip(x.into_iter().zip(r.columns_mut()?)) {
        cycles.push(Cycle::new(task, basis, [x, r], restart, flexible)?);
    }
    let mut told = 0;
    loop {
        let mut running: Vec<_> = cycles.iter_mut().filter(|cycle| cycle.task.outcome.is_none()).collect();
        let Some(batch) = running.iter().map(|cycle| cycle.batch()).min() else { break };
        for offset in 0..batch {
            queue.record(|| {
                let (mut v, mut z, mut r) = (Vec::new(), Vec::new(), Vec::new());
                for cycle in &mut running {
                    let (step, norm) = (cycle.step(offset), &cycle.norm);
                    let mut next = cycle.basis.v.column_mut(step)?;
                    next.assign(&cycle.r * norm.select(1.0 / norm, 0.0).real_as::<T>())?;
                    v.push(next.into_ref());
                    z.push(cycle.basis.z.column_mut(if flexible { step } else { 0 })?);
                    r.push(cycle.r.view_mut());
                }
                precondition_each(preconditioner, &v, &mut z)?;
                apply_each(a, &views(&z), &mut r)?;
                running.iter_mut().try_for_each(|cycle| cycle.orthogonalise(cycle.step(offset)))
            })?;
        }
        running.iter_mut().for_each(|cycle| cycle.task.plan = queue.last_plan());
        running.iter_mut().try_for_each(|cycle| cycle.store_norms())?;
        let mut greatest = Vec::new();
        for cycle in running {
            let norms = cycle.fetch(batch)?;
            greatest.resize(greatest.len().max(norms.len()), f64::NAN);
            greatest.iter_mut().zip(norms).for_each(|(most, norm)| *most = most.max(norm * cycle.task.weight));
        }
        for norm in greatest {
            told += 1;
            (control.watch)(told, norm)?;
        }
    }

    let mut weights = Vec::new();
    for cycle in &mut cycles {
        let solution: Vec<T> = cycle.small.solve().into_iter().map(T::narrow).collect();
        cycle.task.iterations = solution.len() as u64;
        let mut on_device = queue.zeros::<T>(solution.len())?;
        ledger::expected(|| on_device.copy_from_slice(&solution))?;
        weights.push(on_device);
    }
    queue.record(|| {
        let (mut sums, mut z, mut solutions) = (Vec::new(), Vec::new(), Vec::new());
        for (Cycle { basis, x, r, .. }, weights) in cycles.iter_mut().zip(&weights) {
            if flexible {
                basis.z.columns(..weights.len())?.combine(one, weights, one, x)?;
            } else {
                basis.v.columns(..weights.len())?.combine(one, weights, zero, r)?;
                sums.push(r.view());
                z.push(basis.z.column_mut(0)?);
                solutions.push(x);
            }
        }
        precondition_each(preconditioner, &sums, &mut z)?;
        solutions.into_iter().zip(&z).try_for_each(|(x, z)| x.axpy(one, z))
    })
}
