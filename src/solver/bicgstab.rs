//! BiCGStab, preconditioned on the right, so that its residual is the unpreconditioned one.

use super::{
    Outcome,
    columns::{Coefficient, Scalars, apply, precondition},
    run::Run,
};
use crate::{Number, Result, element::is_single};

pub(super) fn run<T: Number>(Run { a, preconditioner, mut x, r, mut control }: Run<'_, T>) -> Result<()> {
    let queue = r.queue().clone();
    let zero = T::default();
    let (mut shadow, mut p) = (r.duplicate()?, r.duplicate()?);
    let (mut y, mut v) = (r.zeros_like()?, r.zeros_like()?);
    let (mut z, mut t) = (r.zeros_like()?, r.zeros_like()?);
    let mut rho = shadow.dot(r)?;
    precondition(preconditioner, &p, &mut y)?;
    loop {
        // A product with the shadow below this, times the residual's norm, is nothing but rounding.
        let rounding = if is_single::<T>() { 1e-12 } else { 1e-28 };
        let lost = Scalars(control.tasks.iter().map(|task| (rounding * task.residual_norm).into()).collect());
        control.repeat(&queue, |tests| {
            apply(a, &y, &mut v)?;
            let along = shadow.dot(&v)?;
            tests.stop_if(along.not_finite(), Outcome::NotFinite)?;
            let alpha = &rho / along;
            tests.stop_if(alpha.not_finite(), Outcome::Breakdown)?;
            r.axpy(-&alpha, &v)?;
            precondition(preconditioner, r, &mut z)?;
            apply(a, &z, &mut t)?;
            let (tr, tt) = (t.dot(r)?, t.real_dot(&t)?);
            // The half step may have ended on the exact solution.
            let omega = tt.select(tr / &tt, zero);
            tests.axpy(&mut x, &alpha, &y)?;
            tests.axpy(&mut x, &omega, &z)?;
            r.axpy(-&omega, &t)?;
            let next_rho = shadow.dot(r)?;
            let norm = r.real_dot(r)?.sqrt();
            tests.check(&norm)?;
            let beta = &next_rho / &rho * (alpha / &omega);
            let orthogonal = next_rho.abs().real_as::<f64>().less_equal(norm.real_as::<f64>() * &lost);
            tests.stop_if(orthogonal.max(beta.not_finite().real_as::<f64>()), Outcome::Breakdown)?;
            p.for_each(|mut p, j| {
                let (v, r) = (v.column(j)?, r.column(j)?);
                p.update(|p| (p - &v * omega.of(j)) * beta.of(j) + &r)
            })?;
            precondition(preconditioner, &p, &mut y)?;
            rho = next_rho;
            Ok(())
        })?;
        let vectors = &mut [&mut *r, &mut shadow, &mut p, &mut y, &mut v, &mut z, &mut t];
        if !control.drop_stopped(&mut x, vectors, &mut [&mut rho])? {
            return Ok(());
        }
    }
}
