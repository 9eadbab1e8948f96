//! A polynomial preconditioner, which needs no reductions.

use std::fmt;

use super::{Jacobi, lanczos::largest_eigenvalue};
use crate::{
    Columns, Error, MultiVector, Number, Queue, Result, VectorMut, VectorRef,
    operator::{Operator, apply_columns},
    site::Site,
};

/// The estimate comes at the largest eigenvalue from below.
const MARGIN: f64 = 1.1;
/// The polynomial damps the eigenvalues from the largest down to this share of it.
const LOWEST: f64 = 1.0 / 30.0;
const HIGHEST_DEGREE: usize = 100;

/// A fixed number of Chebyshev steps on `D⁻¹ A`, where `D` is the diagonal. For matrices whose eigenvalues,
/// so scaled, are real and positive.
pub struct Chebyshev<T: Number, A> {
    a: A,
    jacobi: Jacobi<T>,
    degree: usize,
    bounds: (f64, f64),
}

impl<T: Number, A: Operator<T>> Chebyshev<T, A> {
    /// Three steps, for a symmetric matrix, whose largest eigenvalue is estimated by the Lanczos method.
    #[track_caller]
    pub fn new(a: A, jacobi: Jacobi<T>) -> Result<Self> {
        let largest = MARGIN * largest_eigenvalue(&a, &jacobi)?;
        if !largest.is_finite() {
            return Err(Error::invalid("Chebyshev met a NaN or an infinity while it estimated the largest eigenvalue"));
        }
        // Any bounds serve a matrix with no rows.
        let largest = if largest > 0.0 { largest } else { 1.0 };
        Self::with_bounds(a, jacobi, LOWEST * largest, largest)
    }

    /// Three steps, aimed at the eigenvalues of `D⁻¹ A` between the two bounds.
    pub fn with_bounds(a: A, jacobi: Jacobi<T>, lower: f64, upper: f64) -> Result<Self> {
        if !(0.0 < lower && lower < upper && upper.is_finite()) {
            return Err(Error::invalid(format!(
                "Chebyshev needs bounds with 0 < lower < upper, not {lower} and {upper}"
            )));
        }
        Ok(Self { a, jacobi, degree: 3, bounds: (lower, upper) })
    }

    /// The number of steps, from 1 to 100; all but the first cost a product. With an odd number the
    /// preconditioner is positive definite even if the upper bound is too low.
    pub fn degree(self, degree: usize) -> Result<Self> {
        if !(1..=HIGHEST_DEGREE).contains(&degree) {
            return Err(Error::invalid(format!(
                "the Chebyshev degree must be from 1 to {HIGHEST_DEGREE}, and {degree} is not"
            )));
        }
        Ok(Self { degree, ..self })
    }

    /// Approximates `A⁻¹ b`. Each step writes a new vector, so that a recording
    /// merges all of it into the pass of its product.
    fn approximate(&self, queue: &Queue, b: Columns<'_, T>) -> Result<MultiVector<T>> {
        let (centre, radius) = ((self.bounds.1 + self.bounds.0) / 2.0, (self.bounds.1 - self.bounds.0) / 2.0);
        let step = |x: &MultiVector<T>, before: Option<&MultiVector<T>>, keep: f64, gain: f64| {
            let mut next = MultiVector::like(b, b.count(), queue)?;
            apply_columns(&self.a, queue, x.columns(..)?, &mut next)?;
            for j in 0..b.count() {
                let (b, x, before) = (b.column(j)?, x.column(j)?, before.map(|before| before.column(j)).transpose()?);
                next.column_mut(j)?.update(|product| {
                    let moved = &x * T::of_real(1.0 + keep) + &self.jacobi.inverse * (&b - product) * T::of_real(gain);
                    before.iter().fold(moved, |moved, before| moved - before * T::of_real(keep))
                })?;
            }
            Ok::<_, Error>(next)
        };
        let mut x = MultiVector::like(b, b.count(), queue)?;
        for j in 0..b.count() {
            x.column_mut(j)?.assign(&self.jacobi.inverse * &b.column(j)? * T::of_real(1.0 / centre))?;
        }
        let mut before = None;
        let mut rho = radius / centre;
        for _ in 1..self.degree {
            let next_rho = 1.0 / (2.0 * centre / radius - rho);
            let next = step(&x, before.as_ref(), next_rho * rho, 2.0 * next_rho / radius)?;
            (before, rho) = (Some(std::mem::replace(&mut x, next)), next_rho);
        }
        Ok(x)
    }
}

impl<T: Number, A: Operator<T>> Operator<T> for Chebyshev<T, A> {
    #[track_caller]
    fn apply(&self, queue: &Queue, b: VectorRef<'_, T>, mut x: VectorMut<'_, T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        queue.record(|| x.copy_from(&self.approximate(queue, Columns::single(&b))?.column(0)?))
    }

    #[track_caller]
    fn apply_columns(&self, queue: &Queue, b: Columns<'_, T>, x: &mut MultiVector<T>) -> Result<()> {
        let _attributed = Site::attribute_again();
        b.expect_count(x.count())?;
        queue.record(|| {
            let result = self.approximate(queue, b)?;
            (0..b.count()).try_for_each(|j| x.column_mut(j)?.copy_from(&result.column(j)?))
        })
    }
}

impl<T: Number, A> fmt::Debug for Chebyshev<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chebyshev").field("degree", &self.degree).field("bounds", &self.bounds).finish_non_exhaustive()
    }
}
