//! What every command that solves a system shares: the solver's flags, the solve, its report and advice.

mod advice;
mod auto;
mod columns;
mod multigrid;
mod preconditioner;
mod weak_rows;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use ambivec::{
    Context, CsrMatrix, Placement, Result, SparseMatrix, Vector,
    solver::{Method, Operator, Report, Solver},
};
use clap::ValueEnum;
pub use columns::Column;
use multigrid::Description;
pub use multigrid::Unknowns;
use preconditioner::Preconditioner;
pub use preconditioner::Source;
use serde_json::{Value, json};

use crate::{
    job::Job,
    ledger,
    number::{Double, real_parts},
    options::Options,
    plot,
    progress::Progress,
};

/// The rounding error that is expected in a row of `A x`, relative to that row's diagonal term.
const ROUNDING: f64 = 64.0 * f64::EPSILON;

/// A rehearsal's system is just large enough for multigrid to have two levels, and it converges within these iterations.
const REHEARSED_SIDE: usize = 6;
const REHEARSED_ITERATIONS: u64 = 100;

#[derive(Clone, clap::Args)]
#[group(id = "krylov")]
pub struct Args {
    /// The method. Unless it is given, ilu, schur and direct take gmres, and auto takes auto
    #[arg(long, value_enum, default_value = "cg", default_value_ifs = [
        ("precond", "ilu", "gmres"), ("precond", "schur", "gmres"), ("precond", "direct", "gmres"), ("precond", "auto", "auto"),
    ])]
    solver: SolverFlag,
    /// The preconditioner. Unless it is given, --solver auto takes auto
    #[arg(long, value_enum, default_value = "jacobi", default_value_if("solver", "auto", "auto"))]
    precond: PrecondFlag,
    /// The levels of fill of --precond ilu, from 0 to 10 [default: 1]
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u8).range(0..=10))]
    fill: Option<u8>,
    /// Stop when |b - A x| <= RTOL |b|
    #[arg(long, default_value = "1e-8", value_parser = tolerance, allow_hyphen_values = true)]
    rtol: f64,
    /// The most iterations
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    max_iters: u64,
    /// The steps after which GMRES starts again
    #[arg(long, value_name = "N", default_value_t = 30)]
    restart: usize,
    /// Where to draw the residual history
    #[arg(long, value_name = "run.svg")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    multigrid: multigrid::Args,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SolverFlag {
    /// For a symmetric or Hermitian definite matrix
    Cg,
    /// CG with one all-reduce in an iteration, for many ranks
    SingleReductionCg,
    /// For any real symmetric or Hermitian matrix
    Minres,
    /// For a complex symmetric matrix, as of damped waves
    Cocg,
    /// For any matrix, in constant memory
    Bicgstab,
    /// For any matrix; the most robust
    Gmres,
    /// Chosen from the matrix, with another if that fails
    Auto,
}

impl SolverFlag {
    fn needs_symmetry(self) -> bool {
        matches!(self, Self::Cg | Self::SingleReductionCg | Self::Minres | Self::Cocg)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PrecondFlag {
    /// For a matrix with zeros on its diagonal
    None,
    /// The inverse of the diagonal
    Jacobi,
    /// A polynomial in the matrix, if that is symmetric and definite
    Chebyshev,
    /// Algebraic multigrid: on diffusion and elasticity, the iterations grow only slowly with the mesh
    Amg,
    /// Incomplete LU factors, for a matrix that is not symmetric
    Ilu,
    /// For a saddle point such as Stokes flow: multigrid on the first field, and a diagonal for the Schur complement
    Schur,
    /// Sparse LU or Cholesky on the host, for a small matrix of any kind
    Direct,
    /// Chosen from the matrix, with a stronger one if that fails
    Auto,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&rtol| (0.0..f64::INFINITY).contains(&rtol)).ok_or("expected a number such as 1e-8")
}

fn name(flag: impl ValueEnum) -> String {
    flag.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

/// The operator of a linear system, with the data that preconditioners and reports need.
pub struct System<'a, T: Double = f64> {
    pub a: Box<dyn Operator<T> + 'a>,
    pub rows: usize,
    /// Zero if it is matrix-free.
    pub nonzeros: usize,
    pub diagonal: Vector<T>,
    /// The greatest conductivity over the least, or 1 if that is not known.
    pub contrast: f64,
    /// The problem makes the matrix definite or semidefinite, so that a failed solve need not test for that.
    pub known_definite: bool,
    /// The matrix is real, and each complex right-hand side comes as two columns: its real and its imaginary part.
    pub splits_rhs: bool,
    /// It is there if [`Args::needs_matrix`].
    pub source: Option<Source<T>>,
    pub unknowns: Unknowns,
}

impl<T: Double> System<'_, T> {
    pub fn assembled(context: &Context, host: &CsrMatrix<T>) -> Result<Self> {
        let a = Arc::new(SparseMatrix::new(context, host)?);
        Ok(Self {
            rows: a.rows(),
            nonzeros: a.nonzeros(),
            diagonal: a.diagonal()?,
            contrast: 1.0,
            known_definite: false,
            splits_rhs: false,
            source: Some(Source::Device(a.clone())),
            a: Box::new(a),
            unknowns: Unknowns::default(),
        })
    }

    #[cfg(feature = "mpi")]
    pub fn distributed(host: &ambivec::dist::DistCsr<T>) -> Result<Self> {
        let a = Arc::new(ambivec::dist::DistMatrix::new(host)?);
        Ok(Self {
            rows: a.global_rows() as usize,
            nonzeros: a.global_nonzeros() as usize,
            diagonal: a.diagonal()?,
            contrast: 1.0,
            known_definite: false,
            splits_rhs: false,
            source: Some(Source::Distributed(a.clone())),
            a: Box::new(a),
            unknowns: Unknowns::default(),
        })
    }

    /// The right-hand side whose solution is all ones.
    pub fn default_rhs(&self, job: &Job) -> Result<Vector<T>> {
        if self.rows == 0 || !self.rows_sum_to_zero()? {
            return self.row_sums();
        }
        let text = "each row sums to zero, so the default right-hand side, A times ones, is zero, and x = 0 solves it. \
                The matrix is singular: give an --rhs that sums to zero, or fix an unknown";
        job.warn("zero_rhs", text);
        self.diagonal.zeros_like()
    }

    /// Whether each row sums to zero within rounding, as in a pure Neumann problem.
    fn rows_sum_to_zero(&self) -> Result<bool> {
        let sums = self.row_sums()?;
        let excess = real_parts(&sums, sums.expr().abs() - self.diagonal.expr().abs() * T::from(ROUNDING))?;
        Ok(excess.max()?.get()? <= 0.0)
    }

    /// The matrix times a vector of ones.
    fn row_sums(&self) -> Result<Vector<T>> {
        let mut ones = self.diagonal.zeros_like::<T>()?;
        let mut sums = self.diagonal.zeros_like::<T>()?;
        ones.fill(T::from(1.0))?;
        self.a.apply(ones.queue(), ones.view(), sums.view_mut()).map(|()| sums)
    }
}

/// A solve with one method and preconditioner, converged or not.
struct Attempt<T> {
    /// Neither is `auto`.
    args: Args,
    /// Each of several right-hand sides, or none if there is one.
    columns: Vec<Column<T>>,
    /// The one that speaks for all.
    worst: Column<T>,
    hierarchy: Option<Description>,
    /// The residuals by iteration, if they are to be plotted.
    history: Vec<(u64, f64)>,
    setup_seconds: f64,
    solve_seconds: f64,
}

/// A finished solve, converged or not.
pub struct Solved<'a, T: Double = f64> {
    /// With what `auto` has chosen.
    args: Args,
    /// All that `auto` has tried.
    tried: Vec<auto::Tried>,
    system: System<'a, T>,
    /// As in an [`Attempt`].
    columns: Vec<Column<T>>,
    pub worst: Column<T>,
    hierarchy: Option<Description>,
    setup_seconds: f64,
    solve_seconds: f64,
}

impl Args {
    pub fn needs_matrix(&self) -> bool {
        self.is_auto() || !matches!(self.precond, PrecondFlag::None | PrecondFlag::Jacobi | PrecondFlag::Chebyshev)
    }

    fn is_auto(&self) -> bool {
        self.solver == SolverFlag::Auto || self.precond == PrecondFlag::Auto
    }

    /// Runs `command`, while other threads compile the kernels that its solve is going to need.
    pub fn compiling_ahead<R>(&self, job: &Job, command: impl FnOnce() -> R) -> R {
        let rehearsal = |context: &Context| {
            let job = Job::rehearsal(context);
            let system = System::assembled(context, &crate::model::diffusion(REHEARSED_SIDE)?)?;
            let b = system.default_rhs(&job)?;
            // For so small a system `auto` would take a direct solver, and `schur` has no fields in it.
            let (solver, precond) = match self.precond {
                PrecondFlag::Auto if self.solver == SolverFlag::Auto => (SolverFlag::Cg, PrecondFlag::Amg),
                PrecondFlag::Auto | PrecondFlag::Schur => (self.solver, PrecondFlag::Amg),
                given => (self.solver, given),
            };
            let brief = Self {
                solver,
                precond,
                max_iters: REHEARSED_ITERATIONS,
                rtol: 1e-8,
                restart: self.restart.min(30),
                ..self.clone()
            };
            brief.solve(&job, system, &[b]).map(drop)
        };
        let context = &job.context;
        std::thread::scope(|scope| {
            // This only saves time. Whatever fails here fails again in the command, which reports it.
            if job.size == 1 && ["cuda", "hip"].iter().any(|vendor| context.device().starts_with(vendor)) {
                _ = std::thread::Builder::new().spawn_scoped(scope, || context.compile_ahead(rehearsal));
            }
            command()
        })
    }

    /// Solves from a zero guess.
    pub fn solve<'a, T: Double>(
        &'a self,
        job: &Job,
        mut system: System<'a, T>,
        b: &[Vector<T>],
    ) -> Result<Solved<'a, T>> {
        self.warn_of_unused(job, &system.unknowns);
        let (attempt, tried) = match system.source.take() {
            Some(source) if self.is_auto() => self.choose(job, &system, &source, b)?,
            source => {
                let start = Instant::now();
                let progress = (!job.is_rehearsal).then(|| Progress::start("preparing"));
                let built = self.preconditioner(&system, source.as_ref(), usize::MAX);
                let preconditioner = job.agree(built.map_err(|error| self.advised(error)))?;
                drop((source, progress));
                let setup_seconds = start.elapsed().as_secs_f64();
                (Attempt { setup_seconds, ..self.attempt(job, &system, preconditioner, b)? }, Vec::new())
            }
        };
        let Attempt { args, columns, worst, hierarchy, history, setup_seconds, solve_seconds } = attempt;
        if let Some(path) = self.plot.as_ref().filter(|_| !job.is_rehearsal) {
            let title = format!("{}, preconditioner {}", name(args.solver), name(args.precond));
            job.on_root(|| plot::write(path, &title, &history, self.rtol))?;
        }
        Ok(Solved { args, tried, system, columns, worst, hierarchy, setup_seconds, solve_seconds })
    }

    fn attempt<T: Double>(
        &self,
        job: &Job,
        system: &System<'_, T>,
        preconditioner: Preconditioner<'_, T>,
        b: &[Vector<T>],
    ) -> Result<Attempt<T>> {
        let Preconditioner { inverse: preconditioner, hierarchy } = preconditioner;
        let progress = if job.is_rehearsal { Progress::hidden() } else { Progress::start("solving") };
        let mut history = Vec::new();
        let method = match self.solver {
            SolverFlag::Cg => Method::Cg,
            SolverFlag::SingleReductionCg => Method::SingleReductionCg,
            SolverFlag::Minres => Method::Minres,
            SolverFlag::Cocg => Method::Cocg,
            SolverFlag::Bicgstab => Method::BiCgStab,
            SolverFlag::Gmres | SolverFlag::Auto => Method::Gmres,
        };
        let new_solver = |rtol: f64, limit: u64| {
            let solver = Solver::new(method).relative_tolerance(rtol).max_iterations(limit).restart(self.restart);
            preconditioner.iter().fold(solver, |solver, preconditioner| solver.preconditioner(preconditioner))
        };
        let mut solver = new_solver(self.rtol, self.max_iters);
        if progress.is_shown() || self.plot.is_some() {
            solver = solver.monitor(|now| {
                history.extend(self.plot.is_some().then_some((now.iteration, now.relative_residual)));
                progress.update(format_args!("iteration {}, residual {:.1e}", now.iteration, now.relative_residual));
            });
        }
        let start = Instant::now();
        let finish =
            |(solved, b)| self.finish(job, weak_rows::Corrector { system, b, rtol: self.rtol }, new_solver, solved);
        let mut columns =
            columns::solve_together(solver, system, b)?.into_iter().zip(b).map(finish).collect::<Result<_>>()?;
        if system.splits_rhs {
            columns = columns::join_parts(columns, b)?;
        }
        let solve_seconds = start.elapsed().as_secs_f64();
        let worst = columns::take_worst(&mut columns)?;
        columns::join_histories(&mut history);
        Ok(Attempt { args: self.clone(), columns, worst, hierarchy, history, setup_seconds: 0.0, solve_seconds })
    }
}

impl<T: Double> Solved<'_, T> {
    /// Adds a part of the solution that was known beforehand.
    pub fn add(&mut self, known: &Vector<T>) -> Result<()> {
        self.worst.x.axpy(T::from(1.0), known)?;
        self.worst.x.norm()?.get().map(|norm| self.worst.solution_norm = norm)
    }

    /// The path that `--out` gave, unless the solution is not finite. Then this warns, and nothing is to be written.
    pub fn path_to_write<'p>(&self, job: &Job, out: Option<&'p Path>) -> Option<&'p Path> {
        if let Some(path) = out.filter(|_| !self.worst.solution_norm.is_finite()) {
            job.warn("not_written", format_args!("{} is not written, as the solution is not finite", path.display()));
            return None;
        }
        out
    }

    /// The report as an object, to which a command may add. A number that is not finite is `null`.
    pub fn as_json(&self, job: &Job, options: &Options) -> Value {
        let context = &job.context;
        let mut report = json!({
            "device": context.device(),
            "placement": context.placement().to_string(),
            "ranks": job.size,
            "rows": self.system.rows,
            "nonzeros": self.system.nonzeros,
            "solver": name(self.args.solver),
            "precond": name(self.args.precond),
            "auto": self.tried.iter().map(auto::Tried::as_json).collect::<Vec<_>>(),
            "multigrid": self.hierarchy.as_ref().map(|hierarchy| &hierarchy.json),
            "iterations": self.worst.report.iterations,
            "correction_iterations": self.worst.correction_iterations,
            "converged": self.worst.report.converged(),
            "outcome": self.worst.report.outcome.to_string(),
            "relative_residual": self.worst.report.relative_residual,
            "solution_norm": self.worst.solution_norm,
            "setup_seconds": self.setup_seconds,
            "solve_seconds": self.solve_seconds,
            "warnings": *job.warnings.borrow(),
            "ledger": ledger::as_json(&context.ledger(), options.ledger),
        });
        self.columns_as_json().into_iter().for_each(|columns| report["columns"] = columns);
        report
    }

    /// The report as labelled lines, to which a command may add.
    pub fn as_lines(&self, job: &Job) -> Vec<(&'static str, String)> {
        let context = &job.context;
        let Report { iterations, relative_residual, .. } = self.worst.report;
        let verdict = if self.worst.report.converged() { "converged in" } else { "not converged after" };
        let Self { system: System { rows, nonzeros, .. }, solve_seconds, setup_seconds, .. } = *self;
        let stored = if nonzeros == 0 { "no stored entries".into() } else { format!("{nonzeros} nonzeros") };
        let mut lines = vec![
            ("size", format!("{rows} rows, {stored}")),
            ("device", format!("{} ({}), {}", context.device(), context.info().name, context.placement())),
            ("solver", format!("{}, preconditioner {}", name(self.args.solver), name(self.args.precond))),
            ("result", format!("{verdict} {iterations} iteration{}", if iterations == 1 { "" } else { "s" })),
            ("residual", format!("|b - A x| / |b| = {relative_residual:.2e}")),
            ("solution", format!("|x| = {:.9e}", self.worst.solution_norm)),
            ("time", format!("{solve_seconds:.4} s to solve, {setup_seconds:.4} s for the preconditioner")),
        ];
        lines.splice(6..6, self.columns_as_lines());
        let table = self.hierarchy.iter().flat_map(|hierarchy| hierarchy.table.lines().map(String::from));
        lines.splice(3..3, ["multigrid"].into_iter().chain(std::iter::repeat("")).zip(table));
        let tried = self.tried.iter().map(auto::Tried::as_line);
        lines.splice(2..2, ["auto"].into_iter().chain(std::iter::repeat("")).zip(tried));
        if job.size > 1 {
            lines.insert(2, ("ranks", job.size.to_string()));
        }
        if context.placement() != Placement::HostOnly {
            lines.push(("ledger", ledger::summary(&context.ledger())));
        }
        lines
    }
}
