//! Explicit zeros, which meshes with right angles and boundary conditions leave in a pattern. They can be half of all
//! entries, and would cost as much as the others on every level.

use std::sync::Arc;

use super::kernels;
use crate::{
    IndexArray, Result,
    primitives::{Items, Pattern, Segments},
    sparse::{
        blocks::{Blocks, BlocksRef},
        spread::Owners,
    },
};

/// A copy without them pays once one entry in this many is zero.
const WORTH_A_COPY: usize = 6;

/// Collective. The pattern of the entries that are not zero, if the matrix has no blocks and enough others.
pub(super) fn nonzero_pattern(a: BlocksRef<'_, f64>, owners: &Owners) -> Result<Option<Arc<Pattern>>> {
    if a.shape != [1, 1] {
        return Ok(None);
    }
    let (queue, given) = (a.queue(), &**a.pattern);
    let mut lengths = IndexArray::zeros(queue, given.rows.count())?;
    kernels::count_nonzeros(given.rows.items(1), given, &a.values, &mut lengths)?;
    let rows = Segments::new(&lengths)?;
    let [all, kept] = owners.sum([given.rows.entries, rows.entries])?;
    if (all - kept) * WORTH_A_COPY <= all {
        return Ok(None);
    }
    let mut columns = IndexArray::zeros(queue, rows.entries)?;
    kernels::list_nonzeros(Items::new(queue, rows.count()), given, &a.values, &rows.starts, &mut columns)?;
    owners.counted(Arc::new(Pattern { rows, columns, width: given.width })).map(Some)
}

/// Collective. `a` on a part of its pattern, unless an entry outside that is not zero.
pub(super) fn restricted(a: BlocksRef<'_, f64>, part: &Arc<Pattern>, owners: &Owners) -> Result<Option<Blocks<f64>>> {
    let mut kept = Blocks::zeros(part.clone(), [1, 1])?;
    let mut lost = IndexArray::zeros(a.queue(), 1)?;
    let items = Items::new(a.queue(), part.rows.count());
    kernels::keep_entries(items, &**a.pattern, &a.values, &**part, &mut kept.values, &mut lost)?;
    Ok((owners.sum([lost.read::<1>()?[0] as usize])? == [0]).then_some(kept))
}
