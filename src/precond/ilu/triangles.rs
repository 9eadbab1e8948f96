//! Solves with the factors, as `L D U` with ones on the diagonals of `L` and `U`.

use super::{
    factor::{Factorisation, Factors},
    fill::Keep,
    kernels,
};
use crate::{
    IndexArray, Result, Vector,
    element::Wide,
    ir::Arith,
    operator::read,
    primitives::{Items, Pattern},
    sparse::blocks::Blocks,
};

/// By default the sweeps go on until the error has fallen to this, and come in steps of so many, up to a most. Under
/// convection the error falls slowly, yet more sweeps than that save hardly any iterations.
const ERROR: f64 = 0.02;
const STEP: usize = 4;
const MOST_SWEEPS: usize = 20;

pub(super) struct Triangles<W> {
    /// Both without their diagonals.
    lower: Blocks<W>,
    upper: Blocks<W>,
    /// `D⁻¹`.
    inverse: Vector<W>,
    /// None for exact solves.
    pub sweeps: Option<usize>,
    pub repaired: usize,
}

impl<W: Wide> Triangles<W> {
    pub fn new(pattern: &Pattern) -> Result<Self> {
        Ok(Self {
            lower: Blocks::zeros(Keep::LOWER.of(pattern)?, [1, 1])?,
            upper: Blocks::zeros(Keep::UPPER.of(pattern)?, [1, 1])?,
            inverse: pattern.columns.queue().zeros(pattern.width)?,
            sweeps: None,
            repaired: 0,
        })
    }

    pub fn fill(&mut self, Factorisation { pattern, pivots, .. }: &Factorisation, factors: &Factors<W>) -> Result<()> {
        let mut repaired = IndexArray::zeros(pivots.queue(), 1)?;
        kernels::split_factors(
            pattern.rows.heavy_items(1),
            &**pattern,
            pivots,
            &factors.sizes,
            &factors.values,
            &self.lower.pattern.rows.starts,
            &self.upper.pattern.rows.starts,
            &mut self.lower.values,
            &mut self.upper.values,
            &mut self.inverse,
            &mut repaired,
        )?;
        self.repaired = repaired.read::<1>()?[0] as usize;
        Ok(())
    }

    /// Each sweep multiplies the error by a triangle. This follows an error of random signs, in the unknowns' units.
    pub fn choose_sweeps(&mut self) -> Result<()> {
        let queue = self.inverse.queue();
        if queue.takes_cpu_forms() {
            return Ok(());
        }
        let zeros = || self.inverse.zeros_like::<W>();
        let (mut in_lower, mut in_upper, mut next) = (zeros()?, zeros()?, zeros()?);
        kernels::random_signs(Items::new(queue, in_upper.len()), &mut in_upper)?;
        in_lower.assign(in_upper.expr() / &self.inverse)?;
        let mut sweeps = STEP;
        while sweeps < MOST_SWEEPS {
            for (triangle, error) in [(&self.lower, &mut in_lower), (&self.upper, &mut in_upper)] {
                for _ in 0..STEP {
                    triangle.view().multiply((1.0, error.view()), &[], next.view_mut())?;
                    std::mem::swap(error, &mut next);
                }
            }
            next.assign((in_lower.expr() * &self.inverse).abs().apply(Arith::Max, [in_upper.expr().abs()]))?;
            if read(&next.norm()?)? <= ERROR * (next.len() as f64).sqrt() {
                break;
            }
            sweeps += STEP;
        }
        self.sweeps = Some(sweeps);
        Ok(())
    }

    pub fn solve(&self, b: Vector<W>) -> Result<Vector<W>> {
        let Some(sweeps) = self.sweeps else {
            let (Self { lower, upper, inverse, .. }, mut x) = (self, b.zeros_like()?);
            let items = Items::new(b.queue(), 1);
            kernels::substitute(
                items,
                &*lower.pattern,
                &lower.values,
                &*upper.pattern,
                &upper.values,
                inverse,
                &b,
                &mut x,
            )?;
            return Ok(x);
        };
        // `(I + N) x = b` by the sweeps `x = b - N x`, from `x = b`.
        let solve = |triangle: &Blocks<W>, b: &Vector<W>| {
            let (mut x, mut next) = (b.zeros_like()?, b.zeros_like()?);
            for sweep in 0..sweeps {
                let last = if sweep == 0 { b } else { &x };
                triangle.view().multiply((-1.0, last.view()), &[(1.0, b.view())], next.view_mut())?;
                std::mem::swap(&mut x, &mut next);
            }
            Ok(x)
        };
        let mut y: Vector<W> = solve(&self.lower, &b)?;
        y.update(|y| y * &self.inverse)?;
        solve(&self.upper, &y)
    }
}
