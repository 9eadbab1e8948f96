//! The values of incomplete factors.

use std::sync::Arc;

use super::{
    fill::with_fill,
    kernels::{self, factor},
};
use crate::{
    Error, IndexArray, Number, Result, Vector,
    element::Wide,
    primitives::{Items, NONE, Pattern},
    sparse::{
        blocks::BlocksRef,
        kernels::validate::noted_row,
        patterns::{distinct_pattern, scratch},
        spread::{Ghosts, Overlap},
    },
};

/// Rows that still change after this many sweeps are taken as they are.
const MOST_SWEEPS: usize = 1000;
/// The host asks whether any row has changed after each this many sweeps.
const SWEEPS_PER_CHECK: usize = 2;

/// What stays the same for all values. A rank's matrix has its own rows and columns, and those of its ghosts.
pub(super) struct Factorisation {
    rows: Overlap,
    /// The column there for each entry of `rows`, or `NONE`. It is absent where the columns are the same.
    columns: Option<IndexArray>,
    /// That of both factors.
    pub pattern: Arc<Pattern>,
    /// Where each row has its pivot.
    pub pivots: IndexArray,
}

pub(super) struct Factors<W> {
    /// `L` without its diagonal of ones, and `U`, whose pivots are not yet repaired.
    pub values: Vector<W>,
    /// The greatest entry of each row of the matrix.
    pub sizes: Vector<f64>,
}

impl Factorisation {
    pub fn new(a: &Arc<Pattern>, ghosts: &Arc<Ghosts>, fill: usize) -> Result<Self> {
        let (queue, map) = (a.columns.queue(), &ghosts.map);
        let rows = Overlap::new(a, map, ghosts)?;
        let kept = |column: u64| map.own.contains(&column) || map.ghosts.binary_search(&column).is_ok();
        let renumber =
            |_| rows.map.renumber(&rows.pattern.columns, |j| if kept(j) { map.local(j) } else { NONE as usize });
        let columns = rows.ghost_rows.as_ref().map(renumber).transpose()?;
        let square =
            columns.as_ref().map(|columns| distinct_pattern(&rows.pattern.rows, columns, map.len())).transpose()?;
        let pattern = with_fill(square.as_ref().unwrap_or(a), fill)?;
        let mut pivots = IndexArray::zeros(queue, map.len())?;
        kernels::find_pivots(Items::new(queue, map.len()), &*pattern, &mut pivots)?;
        Ok(Self { rows, columns, pattern, pivots })
    }

    /// Collective.
    pub fn compute<T: Number>(&self, a: BlocksRef<'_, T>, ghosts: &Ghosts) -> Result<Factors<T::Wide>> {
        let (queue, pattern, rows) = (a.queue(), &*self.pattern, &self.rows.pattern);
        let mut values = queue.zeros(pattern.rows.entries)?;
        let mut sizes = queue.zeros(pattern.width)?;
        let mut faults = IndexArray::zeros(queue, factor::FAULTS)?;
        let given = (&rows.rows, self.columns.as_ref().unwrap_or(&rows.columns));
        kernels::place_entries(
            rows.rows.heavy_items(1),
            given,
            &self.rows.values(a)?,
            pattern,
            &mut values,
            &mut sizes,
            &mut faults,
        )?;
        check(&faults, ghosts)?;
        if queue.takes_cpu_forms() {
            let places = &mut scratch(&pattern.rows, pattern.width)?;
            kernels::eliminate(Items::new(queue, 1), pattern, &self.pivots, &sizes, places, &mut values)?;
        } else {
            values = self.sweep(&values, &sizes)?;
        }
        kernels::check_factors(pattern.rows.items(1), pattern, &values, &mut faults)?;
        check(&faults, ghosts).map(|()| Factors { values, sizes })
    }

    /// Eliminates all rows at once, each with the others as the last sweep left them. That ends at the exact factors
    /// after as many sweeps as the longest chain of rows, and comes near them far sooner.
    fn sweep<W: Wide>(&self, given: &Vector<W>, sizes: &Vector<f64>) -> Result<Vector<W>> {
        let pattern = &*self.pattern;
        let items = pattern.rows.items(1).lanes(pattern.rows.mean() / 2);
        let (mut old, mut new) = (given.duplicate()?, given.zeros_like()?);
        for sweep in 1..=MOST_SWEEPS {
            let mut changed = IndexArray::zeros(given.queue(), 1)?;
            kernels::eliminate_at_once(items, pattern, &self.pivots, sizes, given, &old, &mut new, &mut changed)?;
            std::mem::swap(&mut old, &mut new);
            if sweep % SWEEPS_PER_CHECK == 0 && changed.read()? == [0] {
                break;
            }
        }
        Ok(old)
    }
}

/// Collective. The host waits for the faults.
fn check(faults: &IndexArray, ghosts: &Ghosts) -> Result<()> {
    let faults = faults.read::<{ factor::FAULTS }>()?;
    let names = [
        (factor::BAD_ENTRY, "a NaN or an infinity"),
        (factor::ONLY_ZEROS, "only zeros"),
        (factor::OVERFLOW, "factors that overflow"),
    ];
    ghosts.owners.agree(match names.into_iter().find_map(|(place, name)| Some((noted_row(faults[place])?, name))) {
        Some((row, name)) => {
            let row = ghosts.map.global(row);
            Err(Error::invalid(format!("ILU met {name} in row {} (index {row})", row + 1)))
        }
        None => Ok(()),
    })
}
