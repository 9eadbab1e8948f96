//! The levels: how they are built and refreshed, and the cycle through them.
//!
//! Each level keeps `D⁻¹ A` in place of `A`, for the smoother's block-diagonal `D`, and a cycle keeps `D⁻¹` times each
//! right-hand side. So every step is one sparse product, and all stored entries are near 1, where `f32` can hold them
//! whatever the units. The vectors, and the matrices from which the next level is made, are always `f64`.

use std::{mem::swap, sync::Arc};

use super::{
    Smoother,
    aggregates::Aggregates,
    coarsest::{self, Coarsest},
    diagonal::Diagonal,
    kernels,
    modes::Modes,
    transfer::Transfer,
    zeros,
};
use crate::{
    Element, Result, Vector,
    primitives::Pattern,
    sparse::{
        blocks::{Blocks, BlocksRef, Term},
        spread::{Ghosts, Multiplier},
    },
};

/// Coarsening has stalled if a level keeps more than this share of the nodes.
const STALLED: f64 = 0.8;

/// How the levels work together.
#[derive(Clone, Copy)]
struct Strategy {
    smoother: Smoother,
    /// The length of the step that smooths the prolongation, times the largest eigenvalue of `D⁻¹ A`.
    damping: f64,
    /// A cycle falls short of the exact solution of its level, so the level above lengthens its correction by this
    /// factor. Any factor keeps the preconditioner definite.
    stretch: f64,
}

const SYMMETRIC: Strategy = Strategy { smoother: Smoother::Chebyshev(2), damping: 1.4, stretch: 1.1 };
/// Under strong convection a smoothed prolongation gives unstable coarse matrices, and eigenvalues are far from real.
const SKEWED: Strategy = Strategy { smoother: Smoother::Jacobi(4), damping: 0.0, stretch: 1.0 };

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub threshold: f64,
    pub smoother: Option<Smoother>,
    /// A share of a diagonal entry below which a number is taken for rounding.
    pub negligible: f64,
}

/// `S` is the type of the stored matrices.
pub(super) struct Hierarchy<S> {
    pub levels: Vec<Level<S>>,
    settings: Settings,
    strategy: Strategy,
    /// The length of each of the smoother's steps.
    steps: Vec<f64>,
    /// Set if the finest level lacks the matrix's [`zeros`].
    given: Option<Given>,
}

/// What it takes to build a hierarchy again, for the whole pattern.
struct Given {
    pattern: Arc<Pattern>,
    modes: Option<Modes>,
}

pub(super) struct Level<S> {
    /// `D⁻¹ A`.
    pub scaled: Blocks<S>,
    pub ghosts: Arc<Ghosts>,
    multiplier: Multiplier<S>,
    /// The blocks of `D⁻¹`.
    pub inverse: Vector<f64>,
    modes: Modes,
    below: Below<S>,
}

enum Below<S> {
    Level(Box<Transfer<S>>),
    Exact(Box<Coarsest>),
    /// No aggregates were found, so smoothing is all that can be done.
    Nothing,
}

impl<S: Element> Level<S> {
    /// A level without values, and the modes of the next if there is one.
    fn new(a: BlocksRef<'_, f64>, ghosts: &Arc<Ghosts>, modes: Modes, threshold: f64) -> Result<(Self, Option<Modes>)> {
        let nodes = ghosts.owners.total();
        let (below, next) = if nodes as usize * a.shape[0] <= coarsest::MOST_ROWS {
            (Below::Exact(Coarsest::new(a, ghosts)?.into()), None)
        } else {
            let aggregates = Aggregates::new(a, ghosts, &modes, threshold)?;
            let count = aggregates.ghosts.owners.total();
            if count == 0 || count as f64 > STALLED * nodes as f64 {
                (Below::Nothing, None)
            } else {
                let (transfer, next) = Transfer::new(a, ghosts, &modes, aggregates)?;
                (Below::Level(transfer.into()), Some(next))
            }
        };
        let scaled = Blocks::zeros(a.pattern.clone(), a.shape)?;
        let multiplier = Multiplier::new(scaled.view(), ghosts)?;
        let inverse = a.queue().zeros(a.rows() * a.shape[0])?;
        Ok((Self { scaled, ghosts: ghosts.clone(), multiplier, inverse, modes, below }, next))
    }

    /// Sets the smoother. Returns the blocks of `D`, and each node's share of `damping`.
    fn fill_smoother(
        &mut self,
        a: BlocksRef<'_, f64>,
        diagonal: &Diagonal,
        negligible: f64,
        damping: f64,
    ) -> Result<[Vector<f64>; 2]> {
        let [b, _] = a.shape;
        let mut bounds = self.inverse.zeros_like()?;
        let mut dampings = a.queue().zeros(a.pattern.rows.count())?;
        kernels::bound_rows(
            a.pattern.rows.items(1),
            &**a.pattern,
            self.ghosts.map.below,
            &a.values,
            b,
            &diagonal.blocks,
            &self.ghosts.extend(&diagonal.weights, b * b)?,
            negligible,
            damping,
            &mut bounds,
            &mut self.inverse,
            &mut dampings,
            &mut self.scaled.values,
        )?;
        self.multiplier.set_values(self.scaled.view()).map(|()| [bounds, dampings])
    }

    pub fn bytes(&self) -> usize {
        let below = match &self.below {
            Below::Level(transfer) => transfer.bytes(),
            Below::Exact(coarsest) => coarsest.bytes(),
            Below::Nothing => 0,
        };
        let vectors = (self.inverse.len() + self.modes.values.len()) * size_of::<f64>();
        below + self.multiplier.bytes() + self.scaled.view().bytes() + vectors
    }

    /// Sets `y` to `D⁻¹ A` times `x`, plus other terms.
    fn multiply(&self, width: usize, x: Term<'_, f64>, others: &[Term<'_, f64>], y: &mut Vector<f64>) -> Result<()> {
        self.multiplier.multiply(self.scaled.view(), width, x, others, y)
    }

    /// One step of the smoother, from `factor` times `x`.
    fn step(
        &self,
        width: usize,
        length: f64,
        c: &Vector<f64>,
        (factor, x): Term<'_, f64>,
        next: &mut Vector<f64>,
    ) -> Result<()> {
        self.multiply(width, (-length * factor, x), &[(factor, x), (length, c.view())], next)
    }
}

impl<S: Element> Hierarchy<S> {
    pub fn new(a: BlocksRef<'_, f64>, ghosts: &Arc<Ghosts>, modes: Option<Modes>, settings: Settings) -> Result<Self> {
        let [b, _] = a.shape;
        super::prepare::compile_side_by_side::<S>(a.queue(), b, modes.as_ref().map_or(b, |modes| modes.count))?;
        let part = zeros::nonzero_pattern(a, &ghosts.owners)?;
        let Some(kept) = part.map_or(Ok(None), |part| zeros::restricted(a, &part, &ghosts.owners))? else {
            return Self::with_all_entries(a, ghosts, modes, settings);
        };
        let given = Given { pattern: a.pattern.clone(), modes: modes.as_ref().map(Modes::duplicate).transpose()? };
        Ok(Self { given: Some(given), ..Self::with_all_entries(kept.view(), ghosts, modes, settings)? })
    }

    fn with_all_entries(
        a: BlocksRef<'_, f64>,
        ghosts: &Arc<Ghosts>,
        modes: Option<Modes>,
        settings: Settings,
    ) -> Result<Self> {
        let mut diagonal = Diagonal::new(a, ghosts, settings.negligible)?;
        let kind = diagonal.inspect(a, ghosts)?;
        let strategy = if kind.is_skewed { SKEWED } else { SYMMETRIC };
        let steps = settings.smoother.unwrap_or(strategy.smoother).steps()?;
        let modes = match (modes, kind.is_rescaled && !kind.is_skewed) {
            (Some(modes), _) => modes,
            (None, true) => Modes::rescaled(a, ghosts, &diagonal)?,
            (None, false) => Modes::constant(a)?,
        };
        let modes = modes.without_fixed_unknowns(a, ghosts, &diagonal)?;
        let mut hierarchy = Self { levels: Vec::new(), settings, strategy, steps, given: None };
        hierarchy.fill(0, a, ghosts, diagonal, Some(modes), None).map(|()| hierarchy)
    }

    pub fn given_pattern(&self) -> &Arc<Pattern> {
        self.given.as_ref().map_or(&self.levels[0].scaled.pattern, |given| &given.pattern)
    }

    /// `a` has the given pattern. A fault in its values is found before anything changes.
    pub fn refresh(&mut self, a: BlocksRef<'_, f64>) -> Result<()> {
        let Level { ghosts, scaled, .. } = &self.levels[0];
        let Some(given) = &self.given else { return self.refresh_levels(a) };
        if let Some(kept) = zeros::restricted(a, &scaled.pattern, &ghosts.owners)? {
            return self.refresh_levels(kept.view());
        }
        let modes = given.modes.as_ref().map(Modes::duplicate).transpose()?;
        *self = Self::with_all_entries(a, ghosts, modes, self.settings)?;
        Ok(())
    }

    fn refresh_levels(&mut self, a: BlocksRef<'_, f64>) -> Result<()> {
        let ghosts = self.levels[0].ghosts.clone();
        let diagonal = Diagonal::new(a, &ghosts, self.settings.negligible)?;
        diagonal.check(a, &ghosts)?;
        self.fill(0, a, &ghosts, diagonal, None, None)
    }

    /// Sets the values from `depth` down. With `modes`, that level is made first. `above` is `D` of the level above.
    fn fill(
        &mut self,
        depth: usize,
        a: BlocksRef<'_, f64>,
        ghosts: &Arc<Ghosts>,
        diagonal: Diagonal,
        modes: Option<Modes>,
        above: Option<Vector<f64>>,
    ) -> Result<()> {
        let Settings { threshold, negligible, .. } = self.settings;
        let mut next_modes = None;
        if let Some(modes) = modes {
            let level;
            (level, next_modes) = Level::new(a, ghosts, modes, threshold)?;
            self.levels.push(level);
        }
        let (finer, rest) = self.levels.split_at_mut(depth);
        let (level, coarser) = rest.split_first_mut().expect("a transfer has a level below it");
        let [bounds, dampings] = level.fill_smoother(a, &diagonal, negligible, self.strategy.damping)?;
        if let (Some(Level { below: Below::Level(transfer), .. }), Some(above)) = (finer.last_mut(), above) {
            transfer.scale_restriction(&above, &level.inverse)?;
        }
        match &mut level.below {
            Below::Level(transfer) => {
                let coarse_modes = next_modes.as_ref().unwrap_or_else(|| &coarser[0].modes);
                transfer.smooth(level.scaled.view(), ghosts, &dampings, [&level.modes, coarse_modes])?;
                drop(dampings);
                let coarse = transfer.coarsen(a, &diagonal, negligible)?;
                drop(diagonal);
                let ghosts = transfer.coarse_ghosts().clone();
                let diagonal = Diagonal::new(coarse.view(), &ghosts, negligible)?;
                self.fill(depth + 1, coarse.view(), &ghosts, diagonal, next_modes, Some(bounds))
            }
            Below::Exact(coarsest) => coarsest.fill(a, &bounds, negligible),
            Below::Nothing => Ok(()),
        }
    }

    /// A V-cycle for `A x = b` from zero, given `c = D⁻¹ b`, for `width` [interleaved](crate::sparse::columns) vectors.
    pub fn cycle(&self, depth: usize, width: usize, c: &Vector<f64>) -> Result<Vector<f64>> {
        let level = &self.levels[depth];
        let steps = &self.steps;
        if let Below::Exact(coarsest) = &level.below {
            return coarsest.solve(width, c);
        }
        // The first step gives a multiple of `c`, which is never written out. Each later one writes the other vector.
        let mut x = c.zeros_like()?;
        let mut next = c.zeros_like()?;
        let mut first = Some((steps[0], c.view()));
        for &length in &steps[1..] {
            level.step(width, length, c, first.take().unwrap_or((1.0, x.view())), &mut next)?;
            swap(&mut x, &mut next);
        }
        if let Below::Level(transfer) = &level.below {
            let (factor, smoothed) = first.take().unwrap_or((1.0, x.view()));
            level.multiply(width, (-factor, smoothed), &[(1.0, c.view())], &mut next)?;
            let correction = self.cycle(depth + 1, width, &transfer.restrict(width, &next)?)?;
            let stretch =
                if matches!(self.levels[depth + 1].below, Below::Exact(_)) { 1.0 } else { self.strategy.stretch };
            transfer.prolong(width, (stretch, correction.view()), (factor, smoothed), &mut next)?;
            swap(&mut x, &mut next);
        }
        for &length in steps {
            level.step(width, length, c, first.take().unwrap_or((1.0, x.view())), &mut next)?;
            swap(&mut x, &mut next);
        }
        Ok(x)
    }
}
