//! Preconditioned conjugate gradients.

use super::{
    Outcome,
    driver::{End, Run, apply, precondition},
};
use crate::{Element, Result, Scalar};

pub(super) fn run<T: Element>(Run { a, preconditioner, mut x, mut r, control }: Run<'_, T>) -> Result<End> {
    let (queue, zero, one) = (x.queue().clone(), T::default(), T::narrow(1.0));
    let (mut p, mut q, mut z) = (r.zeros_like::<T>()?, r.zeros_like::<T>()?, r.zeros_like::<T>()?);
    let mut rho = queue.record(|| {
        precondition(preconditioner, &r, &mut p)?;
        r.dot(&p)
    })?;
    // A negative definite matrix or preconditioner is as good as a positive one: only a change of sign is not.
    let turns = |now: &Scalar<T>, before: &Scalar<T>| now.equal(zero).max(before.select(now / before, one).less(zero));
    let mut last_curvature = Scalar::from(zero);
    control.repeat(&queue, |tests| {
        tests.stop_if(rho.equal(zero), Outcome::IndefinitePreconditioner)?;
        apply(a, &p, &mut q)?;
        let curvature = p.dot(&q)?;
        tests.stop_if(curvature.not_finite(), Outcome::NotFinite)?;
        tests.stop_if(turns(&curvature, &last_curvature), Outcome::IndefiniteMatrix)?;
        let alpha = &rho / &curvature;
        x.axpy(&alpha, &p)?;
        r.axpy(-&alpha, &q)?;
        precondition(preconditioner, &r, &mut z)?;
        let next_rho = r.dot(&z)?;
        tests.check(&r.dot(&r)?.sqrt())?;
        let beta = &next_rho / &rho;
        tests.stop_if(beta.less(zero), Outcome::IndefinitePreconditioner)?;
        p.axpby(one, &z, beta)?;
        (rho, last_curvature) = (next_rho, curvature);
        Ok(())
    })
}
