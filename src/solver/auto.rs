//! A solver that picks itself.

use std::fmt;

use super::{
    BlockForm, BlockPreconditioner, Choice, Diagnosis, Direct, Ilu, Multigrid, MultigridBuilder, Operator,
    PreconditionerKind, Report, Solver, complexified,
};
use crate::{
    DeviceMatrix, ErrorKind, Number, Readable, Result, Vector, VectorBase, Writable, element::is_single, site::Site,
};

type Preconditioner<T> = Option<Box<dyn Operator<T>>>;

/// Solves with the first of a matrix's [choices](Diagnosis::choices) that works, and keeps that for later solves. It
/// prints what it has tried, why, and how each try ended.
///
/// ```
/// use ambivec::{Context, SparseMatrix, solver::Auto};
/// # fn main() -> ambivec::Result<()> {
/// let context = Context::auto()?;
/// let a = SparseMatrix::from_triplets(&context, 2, 2, [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 3.0)])?;
/// let (b, mut x) = (context.vector_from(&[1.0, 1.0])?, context.zeros::<f64>(2)?);
/// let mut auto = Auto::new(&a)?;
/// assert!(auto.solve(&b, &mut x)?.converged());
/// println!("{auto}");
/// # Ok(()) }
/// ```
#[must_use]
pub struct Auto<'a, T: Number, M> {
    matrix: &'a M,
    diagnosis: Diagnosis,
    multigrid: MultigridBuilder<'a, T>,
    relative_tolerance: f64,
    max_iterations: u64,
    /// The choice that converged last.
    kept: Option<(Choice, Preconditioner<T>)>,
    /// Those of the last solve.
    attempts: Vec<(Choice, Result<Report>)>,
}

impl<'a, T: Number, M: DeviceMatrix<T> + Operator<T>> Auto<'a, T, M> {
    /// Looks at the matrix. For a distributed one, this and each solve are collective.
    #[track_caller]
    pub fn new(matrix: &'a M) -> Result<Self> {
        Ok(Self {
            matrix,
            diagnosis: Diagnosis::of(matrix)?,
            multigrid: Multigrid::builder(),
            relative_tolerance: if is_single::<T>() { 1e-5 } else { 1e-8 },
            max_iterations: 10_000,
            kept: None,
            attempts: Vec::new(),
        })
    }

    /// As [`Solver::relative_tolerance`].
    pub fn relative_tolerance(self, tolerance: f64) -> Self {
        Self { relative_tolerance: tolerance, ..self }
    }

    /// The most iterations of each choice: by default 10,000.
    pub fn max_iterations(self, max_iterations: u64) -> Self {
        Self { max_iterations, ..self }
    }

    /// The options for multigrid, such as coordinates, should it be chosen. At a saddle point they are the first field's.
    pub fn multigrid(self, multigrid: MultigridBuilder<'a, T>) -> Self {
        Self { multigrid, ..self }
    }

    /// The choice that the last solve converged with.
    pub fn choice(&self) -> Option<Choice> {
        self.kept.as_ref().map(|(choice, _)| *choice)
    }

    /// Solves `A x = b`, starting each choice from the `x` given. If none converges, `x` and the report are those with the
    /// least residual.
    #[track_caller]
    pub fn solve(&mut self, b: &VectorBase<T, impl Readable>, x: &mut VectorBase<T, impl Writable>) -> Result<Report> {
        let _attributed = Site::caller().attribute();
        let mut choices = self.diagnosis.choices();
        choices.sort_by_key(|choice| Some(*choice) != self.choice());
        self.attempts.clear();
        let mut best: Option<(Report, Vector<T>)> = None;
        for choice in choices {
            let preconditioner = match self.kept.take().map_or_else(|| self.build(choice), |(_, kept)| Ok(kept)) {
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::OutOfMemory) => {
                    self.attempts.push((choice, Err(error)));
                    continue;
                }
                built => built?,
            };
            let solver = Solver::new(choice.method)
                .relative_tolerance(self.relative_tolerance)
                .max_iterations(self.max_iterations.min(choice.patience));
            let mut iterate = x.duplicate()?;
            let report = (preconditioner.iter().fold(solver, |solver, inverse| solver.preconditioner(inverse))).solve(
                self.matrix,
                b,
                &mut iterate,
            )?;
            self.attempts.push((choice, Ok(report.clone())));
            if report.converged() {
                self.kept = Some((choice, preconditioner));
                return x.copy_from(&iterate).map(|()| report);
            }
            if best
                .as_ref()
                .is_none_or(|(best, _)| best.residual_norm.is_nan() || report.residual_norm < best.residual_norm)
            {
                best = Some((report, iterate));
            }
        }
        let (report, iterate) = best.expect("the last choice has no preconditioner that could fail");
        x.copy_from(&iterate).map(|()| report)
    }

    fn build(&self, choice: Choice) -> Result<Preconditioner<T>> {
        Ok(Some(match choice.preconditioner {
            PreconditionerKind::None => return Ok(None),
            PreconditionerKind::Multigrid => Box::new(self.multigrid.build(self.matrix)?),
            PreconditionerKind::Ilu => Box::new(Ilu::new(self.matrix, 1)?),
            PreconditionerKind::SaddlePoint => {
                let fields = self.diagnosis.fields.as_ref().expect("it is chosen only with fields");
                let (form, multigrid) = (BlockForm::Upper, self.multigrid.for_parts());
                Box::new(complexified(
                    self.matrix.with_real_csr(|a| BlockPreconditioner::saddle_point(form, a, fields, multigrid))?,
                ))
            }
            PreconditionerKind::Direct => Box::new(Direct::within(self.matrix, Diagnosis::DIRECT_BYTES)?),
        }))
    }
}

/// A line for each choice that the last solve tried.
impl<T: Number, M> fmt::Display for Auto<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(choice, end): &(Choice, Result<Report>)| match end {
            Ok(report) => format!("{choice}: {} after {} iterations", report.outcome, report.iterations),
            Err(error) => format!("{choice}: {error}"),
        };
        f.write_str(&self.attempts.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

impl<T: Number, M> fmt::Debug for Auto<'_, T, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auto").field("diagnosis", &self.diagnosis).finish_non_exhaustive()
    }
}
