//! Preconditioned conjugate gradients, and COCG, which is the same with dot products that conjugate nothing.

use super::{
    Outcome,
    columns::{Scalars, Vectors, apply, precondition},
    run::{Control, Run},
};
use crate::{
    Number, Result,
    element::epsilon,
    operator::{self, Operator, probe, read},
};

/// Whether the curvature is zero or has changed its sign. A negative definite matrix is as good as a positive one.
fn changes_sign<T: Number>(now: &Scalars<T>, before: &Scalars<T>) -> Scalars<T> {
    now.equal(T::default()).max(before.select(now / before, T::of_real(1.0)).less(T::default()))
}

/// Tells a matrix that is indefinite along a direction from one that is as good as singular there, where rounding
/// alone decides the sign.
fn diagnose<T: Number>(control: &mut Control<'_>, a: &dyn Operator<T>, directions: &Vectors<T>) -> Result<()> {
    let tasks = control.tasks.iter_mut().enumerate();
    for (j, task) in tasks.filter(|(_, task)| task.outcome == Some(Outcome::IndefiniteMatrix)) {
        let direction = &directions.column(j)?;
        let mut work = direction.zeros_like::<T>()?;
        operator::apply(a, direction, &mut work)?;
        let curvature = read(&direction.dot(&work)?)?.abs();
        probe::fill_with_noise(&mut work)?;
        work.multiply_by(direction)?;
        let mut terms = direction.zeros_like::<T>()?;
        operator::apply(a, &work, &mut terms)?;
        let rounding = 64.0 * epsilon::<T>() * read(&(&terms * direction).abs().sum()?)?;
        if 0.0 < curvature && curvature <= rounding {
            task.outcome = Some(Outcome::IllConditioned);
        }
    }
    Ok(())
}

/// What the method takes the matrix and the preconditioner to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// Hermitian and definite, so that all coefficients are real and have known signs.
    Definite,
    Symmetric,
}

pub(super) fn run<T: Number>(Run { a, preconditioner, mut x, r, mut control }: Run<'_, T>, form: Form) -> Result<()> {
    let is_definite = form == Form::Definite;
    let dot = if is_definite { Vectors::real_dot } else { Vectors::dot_unconjugated };
    let queue = r.queue().clone();
    let zero = T::default();
    let (mut p, mut q, mut z) = (r.zeros_like()?, r.zeros_like()?, r.zeros_like()?);
    let mut rho = queue.record(|| {
        precondition(preconditioner, r, &mut p)?;
        dot(r, &p)
    })?;
    // Testing before a costly preconditioner saves one call of it. Across ranks that would take another reduction.
    let tests_early =
        x[0].parts().layout.distribution().is_none() && queue.last_plan().is_some_and(|plan| plan.passes() > 2);
    let mut last_curvature = Scalars::all(zero, r.count());
    loop {
        control.repeat(&queue, |tests| {
            tests.stop_if(
                rho.equal(zero),
                if is_definite { Outcome::IndefinitePreconditioner } else { Outcome::Breakdown },
            )?;
            apply(a, &p, &mut q)?;
            let curvature = dot(&p, &q)?;
            tests.stop_if(curvature.not_finite(), Outcome::NotFinite)?;
            match form {
                Form::Definite => {
                    tests.stop_if(changes_sign(&curvature, &last_curvature), Outcome::IndefiniteMatrix)?
                }
                Form::Symmetric => tests.stop_if(curvature.equal(zero), Outcome::Breakdown)?,
            }
            let alpha = &rho / &curvature;
            r.axpy(-&alpha, &q)?;
            let squared_residual = r.real_dot(r)?;
            if tests_early {
                tests.axpy(&mut x, &alpha, &p)?;
                tests.check(&squared_residual.sqrt())?;
            }
            let z = match preconditioner {
                Some(preconditioner) => apply(preconditioner, r, &mut z).map(|()| &z)?,
                None => &*r,
            };
            let next_rho = dot(r, z)?;
            let beta = &next_rho / &rho;
            // Side by side, the updates of x and p share one pass over p.
            if !tests_early {
                tests.axpy(&mut x, &alpha, &p)?;
            }
            tests.xpby(&mut p, z, &beta)?;
            if !tests_early {
                tests.check(&squared_residual.sqrt())?;
            }
            if is_definite {
                tests.stop_if(beta.less(zero), Outcome::IndefinitePreconditioner)?;
                last_curvature = curvature;
            }
            rho = next_rho;
            Ok(())
        })?;
        diagnose(&mut control, a, &p)?;
        if !control.drop_stopped(&mut x, &mut [r, &mut p, &mut q, &mut z], &mut [&mut rho, &mut last_curvature])? {
            return Ok(());
        }
    }
}

/// After Chronopoulos and Gear: `A p` and `p . A p` come from recurrences, so that all sums are taken at one place.
pub(super) fn run_with_one_reduction<T: Number>(run: Run<'_, T>) -> Result<()> {
    let Run { a, preconditioner, mut x, r, mut control } = run;
    let queue = r.queue().clone();
    let zero = T::default();
    let one = T::of_real(1.0);
    let work = || r.zeros_like();
    // q is A p, and w is A z.
    let (mut p, mut q, mut z, mut w) = (work()?, work()?, work()?, work()?);
    let (mut rho, mut curvature) = queue.record(|| {
        precondition(preconditioner, r, &mut z)?;
        apply(a, &z, &mut w)?;
        Ok((r.real_dot(&z)?, w.real_dot(&z)?))
    })?;
    let (mut beta, mut last_curvature) = (Scalars::all(zero, r.count()), Scalars::all(zero, r.count()));
    loop {
        control.repeat(&queue, |tests| {
            tests.stop_if(rho.equal(zero), Outcome::IndefinitePreconditioner)?;
            tests.stop_if(curvature.not_finite(), Outcome::NotFinite)?;
            // The recurrence drifts on a badly conditioned matrix. After a breakdown the driver lets plain CG decide.
            tests.stop_if(changes_sign(&curvature, &last_curvature), Outcome::Breakdown)?;
            let alpha = &rho / &curvature;
            p.axpby(one, &z, &beta)?;
            q.axpby(one, &w, &beta)?;
            tests.axpy(&mut x, &alpha, &p)?;
            r.axpy(-&alpha, &q)?;
            precondition(preconditioner, r, &mut z)?;
            let (next_rho, square) = (r.real_dot(&z)?, r.real_dot(r)?);
            apply(a, &z, &mut w)?;
            let along = w.real_dot(&z)?;
            tests.check(&square.sqrt())?;
            beta = &next_rho / &rho;
            tests.stop_if(beta.less(zero), Outcome::IndefinitePreconditioner)?;
            last_curvature = curvature.evaluate()?;
            curvature = along - &beta * &next_rho / alpha;
            rho = next_rho;
            Ok(())
        })?;
        let scalars = &mut [&mut rho, &mut curvature, &mut beta, &mut last_curvature];
        if !control.drop_stopped(&mut x, &mut [r, &mut p, &mut q, &mut z, &mut w], scalars)? {
            return Ok(());
        }
    }
}
