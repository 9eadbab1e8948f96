//! `--solver auto` and `--precond auto`: tries the library's choices in turn, with the command's options.

use std::time::Instant;

use ambivec::{
    ErrorKind, Result, Vector,
    solver::{Choice, Diagnosis, Method, PreconditionerKind},
};
use serde_json::{Value, json};

use super::{Args, Attempt, PrecondFlag, SolverFlag, Source, System, name};
use crate::{job::Job, number::Double};

/// A choice, and what came of it.
pub struct Tried {
    solver: SolverFlag,
    precond: PrecondFlag,
    reason: &'static str,
    iterations: u64,
    /// How its solve ended, or why it had no preconditioner.
    outcome: String,
}

impl Tried {
    pub fn as_json(&self) -> Value {
        let Self { solver, precond, reason, iterations, outcome } = self;
        json!({ "solver": name(*solver), "precond": name(*precond), "reason": reason, "iterations": iterations, "outcome": outcome })
    }

    pub fn as_line(&self) -> String {
        format!("{} with {}, since {}: {}", name(self.solver), name(self.precond), self.reason, self.outcome)
    }
}

impl Args {
    /// The flags to try, each with its reason.
    fn candidates(&self, diagnosis: &Diagnosis, has_split: bool) -> Vec<(Self, &'static str)> {
        use {PrecondFlag::*, SolverFlag::*};
        let with = |solver, precond| Self { solver, precond, ..self.clone() };
        if self.precond != PrecondFlag::Auto {
            let mut solvers = Vec::new();
            let keeps_symmetry = !matches!(self.precond, Ilu | Direct | Schur);
            if keeps_symmetry && diagnosis.is_symmetric && !diagnosis.is_hermitian {
                solvers.push((Cocg, "the matrix is complex symmetric"));
            }
            if keeps_symmetry && diagnosis.is_hermitian {
                let definite = (Cg, "the matrix is symmetric, and its diagonal has one sign");
                solvers.extend(diagnosis.has_definite_diagonal.then_some(definite));
                solvers.push((Minres, "the matrix is symmetric"));
            }
            solvers.extend([(Gmres, "it needs no symmetry"), (Bicgstab, "it needs neither symmetry nor restarts")]);
            return solvers.into_iter().map(|(solver, reason)| (with(solver, self.precond), reason)).collect();
        }
        let flags = |choice: Choice| {
            let solver = match (self.solver, choice.method) {
                (SolverFlag::Auto, Method::Cg) => Cg,
                (SolverFlag::Auto, Method::Minres) => Minres,
                (SolverFlag::Auto, Method::Cocg) => Cocg,
                (SolverFlag::Auto, _) => Gmres,
                (given, _) => given,
            };
            let precond = match choice.preconditioner {
                PreconditionerKind::Multigrid => Amg,
                PreconditionerKind::Ilu => Ilu,
                PreconditionerKind::SaddlePoint => Schur,
                PreconditionerKind::Direct => Direct,
                _ => None,
            };
            (Self { max_iters: self.max_iters.min(choice.patience), ..with(solver, precond) }, choice.reason)
        };
        let mut all: Vec<_> = diagnosis.choices().into_iter().map(flags).collect();
        if has_split {
            let solver = if self.solver == SolverFlag::Auto { Gmres } else { self.solver };
            all.retain(|(args, _)| args.precond != Schur);
            all.insert(0, (with(solver, Schur), "--split names two fields"));
        }
        all
    }

    /// The first attempt that converges, or else the one with the least residual. Its times include all the others.
    pub(super) fn choose<T: Double>(
        &self,
        job: &Job,
        system: &System<'_, T>,
        source: &Source<T>,
        b: &[Vector<T>],
    ) -> Result<(Attempt<T>, Vec<Tried>)> {
        let start = Instant::now();
        let diagnosis = job.agree(source.diagnosis(system))?;
        let direct_bytes = if self.precond == PrecondFlag::Auto { Diagnosis::DIRECT_BYTES } else { usize::MAX };
        let mut tried = Vec::new();
        let mut best: Option<Attempt<T>> = None;
        let mut solve_seconds = 0.0;
        for (args, reason) in self.candidates(&diagnosis, system.unknowns.in_first_field.is_some()) {
            let Self { solver, precond, .. } = args;
            let mut tell = |iterations, outcome| tried.push(Tried { solver, precond, reason, iterations, outcome });
            let preconditioner = match job.agree(args.preconditioner(system, Some(source), direct_bytes)) {
                Ok(preconditioner) => preconditioner,
                Err(error) if self.precond != PrecondFlag::Auto => return Err(self.advised(error)),
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::OutOfMemory) => {
                    tell(0, error.to_string());
                    continue;
                }
                Err(error) => return Err(error),
            };
            let attempt = args.attempt(job, system, preconditioner, b)?;
            let (converged, residual) = (attempt.worst.report.converged(), attempt.worst.report.relative_residual);
            tell(attempt.worst.report.iterations, attempt.worst.report.outcome.to_string());
            solve_seconds += attempt.solve_seconds;
            let least = best.as_ref().map_or(f64::NAN, |best| best.worst.report.relative_residual);
            if converged || least.is_nan() || residual < least {
                best = Some(attempt);
            }
            if converged {
                break;
            }
        }
        let best = best.expect("the last choice has no preconditioner that could fail");
        let setup_seconds = start.elapsed().as_secs_f64() - solve_seconds;
        Ok((Attempt { setup_seconds, solve_seconds, ..best }, tried))
    }
}
