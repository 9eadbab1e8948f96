//! The real, definite matrix from which multigrid is built for a complex one.
//!
//! For `K - k² M + i C`, codes that have these parts precondition with `K + k² M + C`. With only the sum at hand, the
//! row sums tell the terms apart, since those of `K` vanish. So each entry is turned back by the phase of the diagonal
//! and loses its imaginary part, and the diagonal grows until the row's sum is the modulus of the complex row's.

use super::kernels;
use crate::{DeviceCsr, Number, Result, Vector};

/// Collective. Its values, on the pattern of `a`.
pub(super) fn values<T: Number>(a: &DeviceCsr<T>) -> Result<Vector<f64>> {
    let (queue, pattern) = (a.queue(), &*a.plain.pattern);
    let (mut phases, mut sizes) = (queue.zeros::<T::Wide>(a.rows())?, queue.zeros::<f64>(a.rows())?);
    phases.copy_from(&a.diagonal()?)?;
    sizes.assign_real(phases.expr().abs())?;
    phases.update(|diagonal| diagonal.clone().select(diagonal.clone() / diagonal.abs(), T::Wide::default()))?;
    let mut values = queue.zeros(a.nonzeros())?;
    let phases = phases.as_real();
    let (below, phases) = (a.ghosts.map.below, a.ghosts.extend(&phases, 2)?);
    a.plain.values.with_wide(|given| {
        kernels::real_counterpart(pattern.rows.items(1), pattern, &given.as_real(), below, &sizes, &phases, &mut values)
    })?;
    Ok(values)
}
