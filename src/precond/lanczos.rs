//! Estimates the top of a symmetric matrix's spectrum. Power iteration misses a lone eigenvalue there, such as one
//! stiff link gives, and a smoother then amplifies its mode.

use super::Jacobi;
use crate::{
    Number, Result, Scalar, ledger,
    operator::{Operator, apply, probe::fill_with_noise},
    site::Site,
};

const STEPS: usize = 20;

/// The largest eigenvalue of `D⁻¹ A` in size, from below. It is NaN if the matrix gives one.
#[track_caller]
pub(super) fn largest_eigenvalue<T: Number>(a: &dyn Operator<T>, jacobi: &Jacobi<T>) -> Result<f64> {
    let _attributed = Site::caller().attribute();
    let inverse = &jacobi.inverse;
    let queue = jacobi.inverse.queue();
    let one = T::of_real(1.0);
    let work = || inverse.zeros_like::<T>();
    let (mut before, mut v, mut next, mut scaled) = (work()?, work()?, work()?, work()?);
    fill_with_noise(&mut next)?;
    // The steps are on |D|^-½ A |D|^-½, which is symmetric. Its tridiagonal form stays on the device until the end.
    let mut beta = next.norm()?.real_as::<T>();
    let mut tridiagonal = queue.zeros::<f64>(2 * STEPS)?;
    let root = || inverse.expr().abs().sqrt();
    for step in 0..STEPS {
        let alpha;
        (alpha, beta) = queue.record(|| {
            before.copy_from(&v)?;
            v.assign(&next * beta.select(Scalar::from(one) / &beta, T::default()))?;
            scaled.assign(root() * &v)?;
            apply(a, &scaled, &mut next)?;
            next.update(|next| next * root() - &before * &beta)?;
            let alpha = v.real_dot(&next)?;
            next.axpy(-&alpha, &v)?;
            Ok((alpha, next.norm()?.real_as()))
        })?;
        for (at, entry) in (2 * step..).zip([&alpha, &beta]) {
            tridiagonal.range_mut(at..=at)?.fill(entry.real_as::<f64>())?;
        }
    }
    Ok(spectral_radius(ledger::expected(|| tridiagonal.to_vec())?.as_chunks().0))
}

/// Of the symmetric tridiagonal matrix with these entries on and after the diagonal, by bisection.
fn spectral_radius(rows: &[[f64; 2]]) -> f64 {
    // All eigenvalues of `sign * T` lie below `bound` if all pivots of `bound - sign * T` are positive.
    let lies_below = |bound: f64, sign: f64| {
        let pivot = |taken: f64, [alpha, beta]: &[f64; 2]| {
            Some(bound - sign * alpha - taken).filter(|pivot| *pivot > 0.0).map(|pivot| beta / pivot * beta)
        };
        rows.iter().try_fold(0.0, pivot).is_some()
    };
    let mut low = 0.0_f64;
    let mut high = 2.0 * rows.as_flattened().iter().map(|entry| entry.abs()).sum::<f64>();
    for _ in 0..50 {
        let middle = low.midpoint(high);
        *(if lies_below(middle, 1.0) && lies_below(middle, -1.0) { &mut high } else { &mut low }) = middle;
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Context, SparseMatrix};

    #[test]
    fn a_lone_top_eigenvalue_is_found_wherever_it_lies_and_at_any_size() {
        let context = Context::open("cpu").unwrap();
        let estimate = |n: usize, link: usize, sign: f64| {
            // The rest of the spectrum lies below 1.5, and the link's eigenvalue just below 2.
            let chain = (1..n).flat_map(|i| [(i, i - 1, -1.0), (i - 1, i, -1.0)]).chain((0..n).map(|i| (i, i, 4.0)));
            let stiff = [(0, 0, 1e6), (0, 1, -1e6), (1, 0, -1e6), (1, 1, 1e6)].map(|(i, j, k)| (link + i, link + j, k));
            let entries = chain.chain(stiff).map(|(i, j, value)| (i, j, sign * value));
            let a = SparseMatrix::from_triplets(&context, n, n, entries).unwrap();
            largest_eigenvalue(&a, &Jacobi::new(&a.diagonal().unwrap()).unwrap()).unwrap()
        };
        for (n, link) in (0..40).map(|k| (3000, 71 * k)).chain([(2, 0), (5, 3)]) {
            let found = estimate(n, link, if link % 2 == 0 { 1.0 } else { -1.0 });
            assert!((1.99..=2.0).contains(&found), "{found} with a link at {link} of {n}");
        }
    }
}
