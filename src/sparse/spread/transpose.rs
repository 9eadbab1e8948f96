//! The transpose of a matrix whose rows are spread over ranks.

use std::sync::Arc;

use super::{Ghosts, Overlap, Owners, border::border_rows, overlap::Packed};
use crate::{
    IndexArray, Number, Result,
    host::TryGrow,
    primitives::{Items, Pattern, Segments},
    sparse::{
        blocks::{Blocks, BlocksRef},
        kernels, patterns,
    },
};

/// Each rank fetches the rows that name its columns, and transposes them.
pub(crate) struct Transposition {
    rows: Overlap,
    pub pattern: Arc<Pattern>,
    pub ghosts: Arc<Ghosts>,
}

/// For each rank, the global numbers of the rows that name its columns.
fn rows_naming_others(pattern: &Pattern, first_row: u64, columns: &Ghosts) -> Result<Vec<Vec<u64>>> {
    let mut lists = vec![Vec::new(); columns.owners.starts.len() - 1];
    if columns.map.ghosts.is_empty() {
        return Ok(lists);
    }
    let border = border_rows(pattern, columns.map.owned())?;
    let packed = Packed::of_rows(&pattern.rows, &border)?;
    let named = packed.columns(pattern, &border)?;
    for (row, ends) in border.download()?.into_iter().zip(packed.starts.windows(2)) {
        let row = first_row + u64::from(row);
        for &column in &named[ends[0] as usize..ends[1] as usize] {
            let list = &mut lists[columns.owners.owner(columns.map.global(column as usize))];
            list.try_extend((list.last() != Some(&row)).then_some(row))?;
        }
    }
    Ok(lists)
}

impl Transposition {
    /// Collective.
    pub fn new(pattern: &Arc<Pattern>, row_owners: &Owners, columns: &Ghosts) -> Result<Self> {
        let queue = pattern.columns.queue();
        let ghosts =
            columns.reversed(queue, row_owners, rows_naming_others(pattern, row_owners.range().start, columns)?)?;
        let rows = Overlap::new(pattern, &columns.map, &ghosts)?;
        let mut transposed = patterns::transposed_pattern(&rows.pattern)?;
        if !rows.map.ghosts.is_empty() {
            let own = rows.map.owned();
            let mut lengths = IndexArray::zeros(queue, own.len())?;
            kernels::measure_range(Items::new(queue, own.len()), &transposed.rows.starts, own.start, &mut lengths)?;
            let kept = Segments::new(&lengths)?;
            let mut columns = IndexArray::zeros(queue, kept.entries)?;
            kernels::copy_range(Items::new(queue, kept.entries), &*transposed, own.start, &mut columns)?;
            transposed = Arc::new(Pattern { rows: kept, columns, width: transposed.width });
        }
        Ok(Self { rows, pattern: row_owners.counted(transposed)?, ghosts })
    }

    /// Collective. Sets the values of a matrix with its pattern.
    pub fn fill<T: Number>(&self, a: BlocksRef<'_, T>, transpose: &mut Blocks<T>) -> Result<()> {
        let values = self.rows.values(a)?;
        let all = BlocksRef { pattern: &self.rows.pattern, shape: a.shape, values: values.view() };
        transpose.set_to_transpose(all, self.rows.map.below)
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }
}
