//! What all methods share: the options, and the runs from one true residual to the next.

use std::{cell::RefCell, fmt};

use super::{
    NullSpace, Outcome, Progress, Report, bicgstab,
    cg::{self, Form},
    columns::{Vectors, keep},
    gmres,
    judge::Judge,
    minres,
    run::{Control, Run, Task, precondition_each},
};
use crate::{
    Columns, Error, MultiVector, Number, Readable, Result, Vector, VectorBase, VectorMut, VectorRef, Writable,
    element::is_single,
    operator::{Columnwise, Operator, apply_each, read},
    site::Site,
    sparse::columns::MOST_COLUMNS,
};

/// A Krylov method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// Conjugate gradients, for a symmetric or Hermitian definite matrix and preconditioner.
    Cg,
    /// Conjugate gradients with one all-reduce in an iteration, not two, for one more vector. It pays on many
    /// ranks, and may take a few more iterations at tight tolerances.
    SingleReductionCg,
    /// For a symmetric or Hermitian matrix, definite or not, and a positive definite preconditioner.
    Minres,
    /// For any matrix, in constant memory. Preconditioned on the right.
    BiCgStab,
    /// Restarted GMRES, for any matrix. Preconditioned on the right.
    Gmres,
    /// GMRES for a preconditioner that changes from step to step, in twice the memory.
    FlexibleGmres,
    /// Conjugate orthogonal conjugate gradients, for a complex matrix and preconditioner that equal their transposes, as
    /// those of damped waves do. It costs what CG does. Its residual may swing, and it can break down.
    Cocg,
}

type Monitor<'a> = Box<dyn FnMut(Progress) -> Result<()> + 'a>;

/// A method with its options.
#[must_use]
pub struct Solver<'a, T: Number> {
    method: Method,
    preconditioner: Option<&'a dyn Operator<T>>,
    null_space: Option<&'a NullSpace<T>>,
    relative_tolerance: f64,
    absolute_tolerance: f64,
    max_iterations: u64,
    restart: usize,
    monitor: Option<Monitor<'a>>,
}

/// A right-hand side that is being solved.
struct Unsolved<'a, T> {
    b: VectorRef<'a, T>,
    x: VectorMut<'a, T>,
    judge: &'a mut Judge,
    basis: Option<gmres::Basis<T>>,
}

impl<'a, T: Number> Solver<'a, T> {
    /// No preconditioner, a relative tolerance of 1e-8 (1e-5 for `f32`), and at most 10,000 iterations.
    pub fn new(method: Method) -> Self {
        Self {
            method,
            preconditioner: None,
            null_space: None,
            relative_tolerance: if is_single::<T>() { 1e-5 } else { 1e-8 },
            absolute_tolerance: 0.0,
            max_iterations: 10_000,
            restart: 30,
            monitor: None,
        }
    }

    /// An approximation of the matrix's inverse.
    pub fn preconditioner(self, preconditioner: &'a dyn Operator<T>) -> Self {
        Self { preconditioner: Some(preconditioner), ..self }
    }

    /// For a singular symmetric or Hermitian matrix. The part of `b` in the null space, which no `x` can match, is left out
    /// of the solve and of its residual. The solution has no part in it. A null space that is not the matrix's
    /// is an error, which costs each solve a product for each vector, and two more.
    pub fn null_space(self, null_space: &'a NullSpace<T>) -> Self {
        Self { null_space: Some(null_space), ..self }
    }

    /// Stops when `|b - A x| <= tolerance * |b|`.
    pub fn relative_tolerance(self, tolerance: f64) -> Self {
        Self { relative_tolerance: tolerance, ..self }
    }

    /// Also stops when `|b - A x| <= tolerance`.
    pub fn absolute_tolerance(self, tolerance: f64) -> Self {
        Self { absolute_tolerance: tolerance, ..self }
    }

    /// The most iterations.
    pub fn max_iterations(self, max_iterations: u64) -> Self {
        Self { max_iterations, ..self }
    }

    /// After how many steps GMRES starts again: from 1 to 10,000, and by default 30.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// Is told of every iteration, in order. That costs no wait, as the calls come in batches.
    pub fn monitor(self, mut monitor: impl FnMut(Progress) + 'a) -> Self {
        self.supervisor(move |progress| {
            monitor(progress);
            Ok(())
        })
    }

    /// A monitor whose error ends the solve.
    pub(crate) fn supervisor(self, monitor: impl FnMut(Progress) -> Result<()> + 'a) -> Self {
        Self { monitor: Some(Box::new(monitor)), ..self }
    }

    /// Solves `A x = b` on `x`'s queue, starting from the `x` given. A zero `b` gives a zero `x`.
    ///
    /// Failing to converge is not an error: the [`Report`] names the cause, and `x` is the last iterate.
    #[track_caller]
    pub fn solve(
        &mut self,
        a: &dyn Operator<T>,
        b: &VectorBase<T, impl Readable>,
        x: &mut VectorBase<T, impl Writable>,
    ) -> Result<Report> {
        let _attributed = Site::caller().attribute();
        Ok(self.solve_each(a, &[b.view()], &mut [x.view_mut()])?.swap_remove(0))
    }

    /// As [`solve`](Self::solve) for each column, with a report for each.
    ///
    /// Up to eight columns at a time share each product with `a` and with the preconditioner, through
    /// [`Operator::apply_columns`], and each needs the method's work vectors. A column stops by itself, and takes the
    /// steps that it would take alone, whatever becomes of the others.
    ///
    /// A [monitor](Self::monitor) is told of each eight in turn, from iteration zero. It gets the greatest relative residual
    /// among those that still run, and as the norm that times their greatest `|b|`.
    ///
    /// ```
    /// use ambivec::{Context, MultiVector, SparseMatrix, solver::{Method, Solver}};
    /// # fn main() -> ambivec::Result<()> {
    /// let context = Context::auto()?;
    /// let a = SparseMatrix::from_triplets(&context, 2, 2, [(0, 0, 4.0), (0, 1, 1.0), (1, 0, 1.0), (1, 1, 3.0)])?;
    /// let (mut b, mut x) = (MultiVector::zeros(&context, 2, 3)?, MultiVector::zeros(&context, 2, 3)?);
    /// b.column_mut(0)?.copy_from_slice(&[5.0, 4.0])?;
    /// b.column_mut(2)?.copy_from_slice(&[1.0, 0.0])?;
    /// let reports = Solver::new(Method::Cg).solve_columns(&a, b.columns(..)?, &mut x)?;
    /// assert!(reports.iter().map(|report| report.iterations).eq([2, 0, 2]));
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn solve_columns(
        &mut self,
        a: &dyn Operator<T>,
        b: Columns<'_, T>,
        x: &mut MultiVector<T>,
    ) -> Result<Vec<Report>> {
        let _attributed = Site::caller().attribute();
        if b.count() != x.count() {
            return Err(Error::mismatch(format!("the solve mixes {} columns of b with {} of x", b.count(), x.count())));
        }
        self.solve_each(a, &b.each()?, &mut x.columns_mut()?)
    }

    /// All of `b` are alike, and so are all of `x`.
    pub(crate) fn solve_each(
        &mut self,
        a: &dyn Operator<T>,
        b: &[VectorRef<'_, T>],
        x: &mut [VectorMut<'_, T>],
    ) -> Result<Vec<Report>> {
        let (Some(first_b), Some(first_x)) = (b.first(), x.first()) else { return Ok(Vec::new()) };
        self.check(a, first_b.len(), first_x.len())?;
        first_x.expect_same_ranks(first_b, "x and b")?;
        let queue = first_x.queue().clone();
        let preconditioner = self.preconditioner;
        self.null_space.iter().try_for_each(|null_space| null_space.expect_of(a, self.relative_tolerance))?;
        let mut reports = Vec::with_capacity(b.len());
        for (b, x) in b.chunks(MOST_COLUMNS).zip(x.chunks_mut(MOST_COLUMNS)) {
            let b: Vec<_> = b.iter().map(|b| b.on(&queue)).collect();
            let Some(null_space) = self.null_space else {
                reports.extend(self.iterate(a, preconditioner, &b, x)?);
                continue;
            };
            let mut b = b.iter().map(VectorRef::duplicate).collect::<Result<Vec<_>>>()?;
            b.iter_mut().try_for_each(|b| null_space.remove_all(b).map(drop))?;
            let projected = Columnwise::new(|_, r, z| {
                let _attributed = Site::attribute_again();
                precondition_each(preconditioner, &r.each()?, z)?;
                null_space.remove_from_each(z)
            });
            null_space.remove_from_each(x)?;
            reports.extend(self.iterate(a, Some(&projected), &b.iter().map(Vector::view).collect::<Vec<_>>(), x)?);
        }
        Ok(reports)
    }

    /// The inverse of `a`, as an operator that solves from zero in each product. So solves nest: as a preconditioner
    /// it needs [`Method::FlexibleGmres`] outside, unless its tolerance is tight.
    ///
    /// A product that reaches the iteration limit or stagnates gives its last iterate. Any other failure is an error,
    /// but among several columns it only makes that one NaN.
    pub fn inverse_of(self, a: impl Operator<T>) -> impl Operator<T> {
        let solver = RefCell::new(self);
        Columnwise::new(move |_, b, x| {
            let _attributed = Site::attribute_again();
            x.iter_mut().try_for_each(|x| x.fill(T::default()))?;
            let reports = solver.borrow_mut().solve_each(&a, &b.each()?, x)?;
            reports.iter().zip(x).try_for_each(|(report, x)| match report.outcome {
                Outcome::Converged | Outcome::IterationLimit | Outcome::Stagnated => Ok(()),
                _ if b.count() > 1 => x.fill(T::of_real(f64::NAN)),
                failure => Err(Error::invalid(format!("an inner solve failed: {failure}"))),
            })
        })
    }

    fn check(&self, a: &dyn Operator<T>, b: usize, x: usize) -> Result<()> {
        if b != x {
            return Err(Error::mismatch(format!("the solve mixes b of length {b} with x of length {x}")));
        }
        for (name, operator) in [("matrix", Some(a)), ("preconditioner", self.preconditioner)] {
            if let Some((rows, columns)) = operator.and_then(Operator::shape).filter(|shape| *shape != (b, x)) {
                return Err(Error::mismatch(format!(
                    "the solve mixes a {rows} by {columns} {name} with x of length {x}"
                )));
            }
        }
        let tolerances = [self.relative_tolerance, self.absolute_tolerance];
        if let Some(bad) = tolerances.iter().find(|tolerance| !(0.0..f64::INFINITY).contains(*tolerance)) {
            return Err(Error::invalid(format!("a tolerance must be finite and not negative, and {bad} is not")));
        }
        let restart = self.restart;
        if !(1..=10_000).contains(&restart) {
            return Err(Error::invalid(format!("the restart length must be from 1 to 10000, and {restart} is not")));
        }
        Ok(())
    }

    fn iterate(
        &mut self,
        a: &dyn Operator<T>,
        preconditioner: Option<&dyn Operator<T>>,
        b: &[VectorRef<'_, T>],
        x: &mut [VectorMut<'_, T>],
    ) -> Result<Vec<Report>> {
        let mut judges = Vec::new();
        for norm in b.iter().map(VectorRef::norm).collect::<Result<Vec<_>>>()? {
            let norm = read(&norm)?;
            let tolerance = self.absolute_tolerance.max(self.relative_tolerance * norm);
            judges.push(Judge::new(norm, tolerance, self.max_iterations));
        }
        let is_symmetric =
            matches!(self.method, Method::Cg | Method::SingleReductionCg | Method::Minres | Method::Cocg);
        let mut columns = Vec::new();
        for ((&b, x), judge) in b.iter().zip(x).zip(&mut judges) {
            if judge.b_norm == 0.0 {
                x.fill(T::default())?;
                continue;
            }
            if is_symmetric && self.max_iterations > 0 {
                let _own_lines = Site::unattributed();
                a.satisfy_fixed_rows(b, x.view_mut())?;
            }
            columns.push(Unsolved { b, x: x.view_mut(), judge, basis: None });
        }
        if !columns.is_empty() {
            self.run_until_judged(a, preconditioner, columns)?;
        }
        Ok(judges.into_iter().map(|judge| judge.report).collect())
    }

    fn run_until_judged(
        &mut self,
        a: &dyn Operator<T>,
        preconditioner: Option<&dyn Operator<T>>,
        mut columns: Vec<Unsolved<'_, T>>,
    ) -> Result<()> {
        // The monitor sees each column as if its `b` had this norm.
        let b_norms = columns.iter().map(|column| column.judge.b_norm);
        let unit = b_norms.filter(|norm| norm.is_finite()).reduce(f64::max).unwrap_or(columns[0].judge.b_norm);
        let weight = |judge: &Judge| if judge.b_norm.is_finite() { unit / judge.b_norm } else { 1.0 };
        let mut tell = |iteration: u64, residual_norm: f64| {
            let Some(monitor) = &mut self.monitor else { return Ok(()) };
            let _own_lines = Site::unattributed();
            monitor(Progress { iteration, residual_norm, relative_residual: residual_norm / unit })
        };
        let mut r = Vectors::new(columns[0].x.view(), columns.len())?;
        let mut told = None;
        loop {
            let norms = residuals(a, &columns, &mut r)?;
            if told.is_none() {
                let weighted = columns.iter().zip(&norms).map(|(column, norm)| norm * weight(column.judge));
                tell(0, weighted.fold(f64::NAN, f64::max))?;
            }
            let first_iteration = *told.get_or_insert(0);
            let judge =
                |(column, norm): (&mut Unsolved<'_, T>, f64)| column.judge.judge::<T>(norm, weight(column.judge));
            let judged: Vec<_> = columns.iter_mut().zip(norms).map(judge).collect();
            let kept: Vec<bool> = judged.iter().map(Option::is_some).collect();
            if !kept.contains(&true) {
                return Ok(());
            }
            keep(&mut columns, &kept);
            r.keep(&kept)?;
            let (mut tasks, scales): (Vec<Task>, Vec<f64>) = judged.into_iter().flatten().unzip();

            // A residual that is scaled gives a scaled correction.
            let mut corrections = Vec::new();
            r.for_each(|mut r, j| {
                corrections.push((scales[j] != 1.0).then(|| r.zeros_like::<T>()).transpose()?);
                if scales[j] == 1.0 { Ok(()) } else { r.update(|r| r / T::of_real(scales[j])) }
            })?;
            let broke_down = columns.iter().any(|column| column.judge.broke_down);
            let (mut x, mut bases) = (Vec::new(), Vec::new());
            for (column, correction) in columns.iter_mut().zip(&mut corrections) {
                x.push(correction.as_mut().map_or(column.x.view_mut(), Vector::view_mut));
                bases.push(&mut column.basis);
            }
            let watch = &mut |step, norm| tell(first_iteration + step, norm);
            let run =
                Run { a, preconditioner, x, r: &mut r, control: Control { tasks: tasks.iter_mut().collect(), watch } };
            match self.method {
                Method::Cg => cg::run(run, Form::Definite)?,
                Method::Cocg => cg::run(run, Form::Symmetric)?,
                Method::SingleReductionCg if broke_down => cg::run(run, Form::Definite)?,
                Method::SingleReductionCg => cg::run_with_one_reduction(run)?,
                Method::Minres => minres::run(run)?,
                Method::BiCgStab => bicgstab::run(run)?,
                Method::Gmres | Method::FlexibleGmres => {
                    gmres::run(run, self.restart, self.method == Method::FlexibleGmres, bases)?;
                }
            }
            told = tasks.iter().map(|task| first_iteration + task.iterations).max();
            for ((column, task), (correction, scale)) in
                columns.iter_mut().zip(tasks).zip(corrections.iter().zip(scales))
            {
                correction.iter().try_for_each(|correction| column.x.axpy(T::of_real(scale), correction))?;
                column.judge.note(task);
            }
            // The method has dropped those that stopped early.
            if r.count() < columns.len() {
                r = Vectors::new(columns[0].x.view(), columns.len())?;
            }
        }
    }
}

/// Sets `r = b - A x`, and returns the norms.
fn residuals<T: Number>(a: &dyn Operator<T>, columns: &[Unsolved<'_, T>], r: &mut Vectors<T>) -> Result<Vec<f64>> {
    let x: Vec<_> = columns.iter().map(|column| column.x.view()).collect();
    let norms = x[0].queue().record(|| {
        let mut r = r.columns_mut()?;
        apply_each(a, &x, &mut r)?;
        let norm = |(r, column): (&mut VectorMut<'_, T>, &Unsolved<'_, T>)| {
            r.axpby(T::of_real(1.0), &column.b, T::of_real(-1.0))?;
            r.norm()
        };
        r.iter_mut().zip(columns).map(norm).collect::<Result<Vec<_>>>()
    })?;
    norms.iter().map(read).collect()
}

impl<T: Number> fmt::Debug for Solver<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Solver")
            .field("method", &self.method)
            .field("relative_tolerance", &self.relative_tolerance)
            .finish_non_exhaustive()
    }
}
