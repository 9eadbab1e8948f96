//! Preconditioned MINRES, after Paige and Saunders.
//!
//! The method's own estimate is in the preconditioner's norm. So the residual vector is updated as well,
//! within passes that are made anyway, and the test is on its 2-norm.

use super::{
    Outcome,
    columns::{Coefficient, Scalars, apply, divided, precondition},
    run::{Control, Run},
};
use crate::{
    Number, Result, VectorMut,
    operator::{self, Operator, read},
};

/// On a singular system `x` can grow without bound while the updated residual stays small. So after this many
/// iterations, and each time that their number has doubled, the method looks at `A x`.
const FIRST_LOOK: u64 = 512;

/// Stops the columns whose `A x` shows that they have diverged.
fn look<T: Number>(control: &mut Control<'_>, a: &dyn Operator<T>, x: &[VectorMut<'_, T>]) -> Result<()> {
    for (task, x) in control.tasks.iter_mut().zip(x).filter(|(task, _)| task.outcome.is_none()) {
        let mut image = x.zeros_like::<T>()?;
        operator::apply(a, x, &mut image)?;
        task.outcome = (read(&image.norm()?)? > task.diverged).then_some(Outcome::Diverged);
    }
    Ok(())
}

pub(super) fn run<T: Number>(Run { a, preconditioner, mut x, r, mut control }: Run<'_, T>) -> Result<()> {
    let queue = r.queue().clone();
    let zero = T::default();
    let work = || r.zeros_like();
    // The Lanczos vectors v, their images z under the preconditioner, and the search directions d.
    let (mut v_before, mut v, mut v_next) = (work()?, work()?, work()?);
    let (mut z, mut z_next, mut d_before, mut d) = (work()?, work()?, work()?, work()?);
    let mut first_square = queue.record(|| {
        precondition(preconditioner, r, &mut z)?;
        let square = r.real_dot(&z)?;
        let length = square.sqrt();
        v.divide(r, &length)?;
        z.for_each(|mut z, j| z.update(|z| divided(z, length.of(j))))?;
        Ok(square)
    })?;
    let mut phi_bar = first_square.sqrt();
    let [mut beta, mut delta_bar, mut epsilon, mut sine, mut cosine] =
        [0.0, 0.0, 0.0, 0.0, -1.0].map(|n| Scalars::all(T::of_real(n), r.count()));
    let mut next_look = FIRST_LOOK;
    loop {
        control.repeat_until(next_look, &queue, |tests| {
            tests.stop_if(first_square.less_equal(zero), Outcome::IndefinitePreconditioner)?;
            apply(a, &z, &mut v_next)?;
            v_next.axpy(-&beta, &v_before)?;
            let alpha = z.real_dot(&v_next)?;
            v_next.axpy(-&alpha, &v)?;
            precondition(preconditioner, &v_next, &mut z_next)?;
            let square = v_next.real_dot(&z_next)?;
            tests.stop_if(square.not_finite(), Outcome::NotFinite)?;
            tests.stop_if(square.less(zero), Outcome::IndefinitePreconditioner)?;
            beta = square.sqrt();

            // The last rotation, applied to the new column; then the rotation that clears it.
            let delta = &cosine * &delta_bar + &sine * &alpha;
            let gamma_bar = &sine * &delta_bar - &cosine * &alpha;
            let gamma = (&gamma_bar * &gamma_bar + square).sqrt();
            tests.stop_if(gamma.equal(zero), Outcome::Breakdown)?;
            let next_epsilon = &sine * &beta;
            delta_bar = -&(&cosine * &beta);
            (cosine, sine) = (gamma_bar / &gamma, &beta / &gamma);
            let phi = &cosine * &phi_bar;
            phi_bar = &sine * &phi_bar;

            let mut d_next = d.zeros_like()?;
            d_next.for_each(|mut next, j| {
                let (z, d_before, d) = (z.column(j)?, d_before.column(j)?, d.column(j)?);
                next.assign(divided(&z - &d_before * epsilon.of(j) - &d * delta.of(j), gamma.of(j)))
            })?;
            epsilon = next_epsilon;
            tests.axpy(&mut x, &phi, &d_next)?;
            r.axpby(-&(phi / gamma), &v_next, &sine * &sine)?;
            d_before.copy_from(&d)?;
            d.copy_from(&d_next)?;
            v_before.copy_from(&v)?;
            v.divide(&v_next, &beta)?;
            z.divide(&z_next, &beta)?;
            tests.check(&r.real_dot(r)?.sqrt())?;
            tests.stop_if(beta.equal(zero), Outcome::Breakdown)
        })?;
        if control.iterations() == next_look {
            look(&mut control, a, &x)?;
            next_look *= 2;
        }
        let vectors = &mut [&mut *r, &mut v_before, &mut v, &mut v_next, &mut z, &mut z_next, &mut d_before, &mut d];
        let scalars =
            &mut [&mut first_square, &mut phi_bar, &mut beta, &mut delta_bar, &mut epsilon, &mut sine, &mut cosine];
        if !control.drop_stopped(&mut x, vectors, scalars)? {
            return Ok(());
        }
    }
}
