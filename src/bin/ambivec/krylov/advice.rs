//! Why a solve failed, and what to try. Claims about the matrix are tested first, but only after a failure.

use ambivec::{
    Error, ErrorKind, Result, Vector,
    solver::{Jacobi, Method, Outcome, Solver},
};

use super::{Args, PrecondFlag, ROUNDING, Solved, SolverFlag, name};
use crate::{
    number::{Double, real_parts},
    output::{Exit, note},
};

const SINGULAR: &str = "the matrix may be singular, or too badly conditioned for this --rtol";

impl Args {
    /// An error from building the preconditioner, with what to try.
    pub(super) fn advised(&self, error: Error) -> Error {
        let advice = match (error.kind(), self.precond) {
            (ErrorKind::InvalidInput, _) => "--precond auto, or --precond none",
            (ErrorKind::OutOfMemory, PrecondFlag::Direct) => "--precond auto",
            _ => return error,
        };
        Error::new(error.kind(), format!("{error}; try {advice}"))
    }
}

impl<T: Double> Solved<'_, T> {
    /// The exit status. If the solve failed, says why and what to try.
    pub fn exit_status(&self) -> Result<Exit> {
        if self.worst.report.converged() {
            return Ok(Exit::Success);
        }
        note(format_args!("{} did not converge: {}", name(self.args.solver), self.worst.report.outcome));
        note(self.advice()?);
        if self.tried.is_empty() {
            note("--solver auto --precond auto chooses from the matrix, and goes on to a stronger choice if one fails");
        }
        Ok(Exit::Unsolved)
    }

    fn advice(&self) -> Result<&'static str> {
        use {Outcome::*, PrecondFlag::*, SolverFlag::*};
        let Args { solver, precond, .. } = self.args;
        let solver = if solver == SingleReductionCg { Cg } else { solver };
        let [symmetric, equals_transpose] = self.looks_symmetric()?;
        let needs_definite = matches!(precond, Chebyshev | Amg);
        let indefinite = symmetric && (solver == Cg || needs_definite) && self.is_indefinite()?;
        let residual = self.worst.report.relative_residual;
        Ok(match (self.worst.report.outcome, solver) {
            (_, Cg | Minres) if !symmetric && equals_transpose => {
                "the matrix is complex symmetric, and this solver needs a Hermitian one: try --solver cocg"
            }
            (_, Cocg) if symmetric && !equals_transpose => {
                "the matrix is Hermitian, and this solver needs a symmetric one: try --solver cg or --solver minres"
            }
            (_, Cg | Minres | Cocg) if !symmetric && !equals_transpose => {
                "the matrix is not symmetric, which this solver needs: try --solver gmres or --solver bicgstab"
            }
            _ if self.system.rows_sum_to_zero()? => {
                "each row sums to zero, so the matrix is singular: it needs an --rhs that sums to zero, or a fixed unknown"
            }
            (_, Cg) if indefinite && precond == Chebyshev => {
                "CG and Chebyshev need a definite matrix: try --solver minres --precond jacobi"
            }
            _ if residual < 1e-12 => "the residual is about as small as rounding allows: raise --rtol",
            _ if residual < 1.0 && self.is_at_rounding()? => {
                "the matrix is so badly conditioned that the residual is about as small as rounding allows: raise --rtol"
            }
            _ if self.tried.len() > 1 && self.worst.report.outcome != IterationLimit => SINGULAR,
            _ if self.tried.len() > 1 => {
                "no choice converged: try a larger --restart or --max-iters, or --precond direct"
            }
            (_, Cg | Minres) if matches!(precond, Ilu | Direct) || (solver, precond) == (Cg, Schur) => {
                "this solver needs a symmetric definite preconditioner: try --solver gmres"
            }
            _ if precond == Amg && !symmetric => "multigrid is best for a symmetric definite matrix: try --precond ilu",
            _ if precond == Amg && indefinite => {
                "multigrid needs a definite matrix: try --precond schur for a saddle point, or else --precond jacobi"
            }
            (IterationLimit | Stagnated, Gmres) if precond == Ilu => "try a larger --fill, --restart or --max-iters",
            _ if precond == Chebyshev && (indefinite || !symmetric) => {
                "Chebyshev needs a symmetric definite matrix: try --precond jacobi"
            }
            _ if indefinite => "CG needs a definite matrix: try --solver minres",
            (IndefinitePreconditioner, _) if needs_definite => {
                "no test found the matrix indefinite, but it may be too badly conditioned for this preconditioner: try \
                 --precond jacobi"
            }
            (Breakdown | Stagnated | Diverged, Cocg) => "COCG can fail on a sound system: try --solver gmres",
            (Diverged, Bicgstab) => "the system may have no solution; if it has one, try --solver gmres",
            (Breakdown | Stagnated | NotFinite, Bicgstab) => "BiCGStab can fail on a sound system: try --solver gmres",
            (NotFinite, _) => "some numbers are not finite in f64: the matrix may be singular, or badly scaled",
            (IterationLimit, Minres) if residual > 1.0 => SINGULAR,
            (IterationLimit | Stagnated, Gmres) => "try a larger --restart or --max-iters, or --solver bicgstab",
            (IterationLimit, _) if precond == None => "raise --max-iters, or try --precond jacobi",
            (IterationLimit, Cg) if precond == Jacobi => "raise --max-iters, or try --precond amg",
            (IterationLimit, _) => "raise --max-iters, or try another --solver",
            _ => SINGULAR,
        })
    }

    /// Whether rounding in the product `A x` alone could leave this residual.
    fn is_at_rounding(&self) -> Result<bool> {
        Ok(self.worst.report.residual_norm <= ROUNDING * (&self.system.diagonal * &self.worst.x).norm()?.get()?)
    }

    /// Whether the diagonal or a short run of CG proves a symmetric matrix indefinite.
    fn is_indefinite(&self) -> Result<bool> {
        if self.system.known_definite {
            return Ok(false);
        }
        let diagonal = &self.system.diagonal;
        let real = real_parts(diagonal, diagonal.expr())?;
        let one_sign = real.min()?.get()? > 0.0 || real.max()?.get()? < 0.0;
        if !one_sign || self.worst.report.outcome == Outcome::IndefiniteMatrix {
            return Ok(true);
        }
        let Ok(jacobi) = Jacobi::new(diagonal) else { return Ok(false) };
        let mut solver = Solver::new(Method::Cg).preconditioner(&jacobi).max_iterations(200);
        let report = solver.solve(&self.system.a, &self.noise(3)?, &mut self.worst.x.zeros_like::<T>()?)?;
        Ok(report.outcome == Outcome::IndefiniteMatrix)
    }

    /// Whether the matrix equals its conjugate transpose, and its transpose. It compares `u . A v` with `A u . v` for
    /// random real vectors.
    fn looks_symmetric(&self) -> Result<[bool; 2]> {
        let probe = |seed| -> Result<_> {
            let u = self.noise(seed)?;
            let mut image = u.zeros_like::<T>()?;
            self.system.a.apply(u.queue(), u.view(), image.view_mut())?;
            Ok((u, image))
        };
        let (u, au) = probe(1)?;
        let (v, av) = probe(2)?;
        let (forth, back) = (u.dot(&av)?, au.dot(&v)?);
        let rounding = 1e-10 * (au.norm()?.get()? + av.norm()?.get()?);
        let gaps = [(&forth - &back).abs().real().get()?, (&forth - back.conj()).abs().real().get()?];
        Ok(gaps.map(|gap| !gap.is_finite() || gap <= rounding))
    }

    fn noise(&self, seed: u64) -> Result<Vector<T>> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut noise = self.worst.x.zeros_like()?;
        noise.host_write()?.fill_with(|| T::from(rng.f64() - 0.5));
        Ok(noise)
    }
}
