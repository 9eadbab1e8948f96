//! Learns about an operator from its products with noise.

use super::{Operator, apply, read};
use crate::{
    DeviceCsr, Error, Expr, Number, Result, Vector, element::epsilon, host::TryCollect, ledger, sparse::fixed_rows,
};

/// Numbers between -0.5 and 0.5 that follow from the global index, and so are the same on any number of ranks.
pub(crate) fn fill_with_noise<T: Number>(x: &mut Vector<T>) -> Result<()> {
    let noise = |index: u64| {
        let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        T::of_real(((mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 11) as f64 / (1u64 << 53) as f64 - 0.5)
    };
    let values = (x.first_index()..).take(x.len()).map(noise).try_vec()?;
    ledger::expected(|| x.copy_from_slice(&values))
}

/// Estimates the norm of each row. It takes two products, as in one the terms of a few rows would cancel by chance.
pub(crate) fn row_sizes<T: Number>(a: &dyn Operator<T>, noise: &Vector<T>) -> Result<Vector<T>> {
    let mut sizes = noise.zeros_like::<T>()?;
    let mut other_noise = noise.zeros_like::<T>()?;
    let mut image = noise.zeros_like::<T>()?;
    apply(a, noise, &mut sizes)?;
    other_noise.assign(noise.expr().abs() * T::of_real(4.0) - T::of_real(1.0))?;
    apply(a, &other_noise, &mut image)?;
    sizes.update(|sizes| sizes.abs() * T::of_real(2.0) + image.expr().abs())?;
    Ok(sizes)
}

/// Whether the matrix is symmetric, and whether it is Hermitian. It compares `u · A v` with `v · A u` and its conjugate, for
/// real noise that is zero in fixed rows, and scaled so that all rows count alike. It is collective.
pub(crate) fn symmetries<T: Number>(a: &DeviceCsr<T>, diagonal_sizes: &Vector<f64>) -> Result<[bool; 2]> {
    let beside = fixed_rows::greatest_beside_diagonal(a)?.with_layout(diagonal_sizes.parts().layout);
    let (mut scales, mut noise) = (beside.zeros_like::<f64>()?, beside.zeros_like::<f64>()?);
    scales.assign(beside.expr().select(1.0 / diagonal_sizes.expr().max(&beside).sqrt(), 0.0))?;
    fill_with_noise(&mut noise)?;
    let [mut u, mut v] = [noise.zeros_like::<T::Wide>()?, noise.zeros_like()?];
    let (noise, scales) = (Expr::<T::Wide>::from_real(&noise), Expr::from_real(&scales));
    u.assign(noise.clone() * scales.clone())?;
    v.assign((noise.abs() * T::Wide::of_real(2.0) - T::Wide::of_real(0.5)) * scales)?;
    let image = |x: &Vector<T::Wide>| {
        let (all, mut y) = (a.ghosts.extend(x, 1)?, x.zeros_like::<T::Wide>()?);
        if !y.is_empty() {
            a.view().multiply((1.0, all.view()), &[], y.view_mut())?;
        }
        Ok::<_, Error>(y)
    };
    let (au, av) = (image(&u)?, image(&v)?);
    let size = read(&(u.expr() * &av).norm()?)? + read(&(v.expr() * &au).norm()?)?;
    let is_mirrored = |other: Expr<'_, T::Wide>| {
        Ok::<_, Error>(read(&(u.expr() * &av - other * &v).sum()?.abs())? <= epsilon::<T>().powf(0.6) * size)
    };
    let is_symmetric = is_mirrored(au.expr())?;
    Ok([is_symmetric, if T::IS_COMPLEX { is_mirrored(au.expr().conj())? } else { is_symmetric }])
}
