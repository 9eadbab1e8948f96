//! A product with a vector in two steps, so that most of it runs while the ghosts travel.

use std::{ops::Range, sync::Arc};

use super::ColumnMap;

use crate::{
    IndexArray, Number, Result, VectorMut, VectorRef,
    primitives::{Items, Pattern, Segments},
    sparse::{
        blocks::{Blocks, BlocksRef, Term, two_terms},
        kernels,
    },
};

/// The rows that name a column outside `own`, ascending.
pub(super) fn border_rows(pattern: &Pattern, own: Range<usize>) -> Result<IndexArray> {
    let queue = pattern.columns.queue();
    let items = Items::new(queue, pattern.rows.count());
    let mut marks = IndexArray::zeros(queue, pattern.rows.count())?;
    kernels::mark_border(items, pattern, own.start, own.end, &mut marks)?;
    let places = Segments::new(&marks)?;
    let mut rows = IndexArray::zeros(queue, places.entries)?;
    kernels::list_marked(items, &places.starts, &mut rows).map(|()| rows)
}

/// The rows that need ghosts. They are summed whole, and overwrite what a product with the owned entries gave for them.
pub(crate) struct Border {
    rows: IndexArray,
    /// As long as those rows are.
    lengths: Segments,
    pub own: Range<usize>,
    /// It has all rows, since the rest would not be worth a product.
    pub is_whole: bool,
}

impl Border {
    /// `own` are the owned columns.
    pub fn new(pattern: &Pattern, own: Range<usize>) -> Result<Self> {
        let queue = pattern.columns.queue();
        let mut rows = border_rows(pattern, own.clone())?;
        let is_whole = own.is_empty() || 2 * rows.len() > pattern.rows.count();
        if is_whole {
            rows = IndexArray::zeros(queue, pattern.rows.count())?;
            kernels::count_up(Items::new(queue, rows.len()), &mut rows)?;
        }
        let mut lengths = IndexArray::zeros(queue, rows.len())?;
        kernels::measure_listed(Items::new(queue, rows.len()), &pattern.rows.starts, &rows, &mut lengths)?;
        let Segments { starts, entries, longest, .. } = Segments::new(&lengths)?;
        Ok(Self { rows, lengths: Segments::part_of(starts, entries, longest, pattern.rows.whole)?, own, is_whole })
    }

    /// As [`BlocksRef::multiply_from`], for these rows.
    pub fn multiply<S: Number, V: Number<Wide = S::Wide>>(
        &self,
        a: BlocksRef<'_, S>,
        width: usize,
        (alpha, x): Term<'_, V>,
        ghosts: VectorRef<'_, V>,
        others: &[Term<'_, V>],
        mut y: VectorMut<'_, V>,
    ) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let [(beta, u), (gamma, v)] = two_terms(others, x);
        let [r, c] = a.shape;
        let queue = y.queue().clone();
        let items = self.lengths.items(r).on(&queue).for_vectors(r, width);
        let (list, pattern, values, y) = (&self.rows, &**a.pattern, &a.values, &mut y);
        let (below, owned) = (self.own.start, self.own.len());
        if width == 1 && queue.takes_cpu_forms() && a.has_cpu_product() {
            let (values, y) = (&values.as_real(), &mut y.as_real_mut());
            let [x, ghosts, u, v] = [&x, &ghosts, &u, &v].map(VectorRef::as_real);
            return kernels::multiply_border_on_cpu(
                items, list, pattern, values, r, c, below, owned, alpha, &x, &ghosts, beta, &u, gamma, &v, y,
            );
        }
        let log_width = width.ilog2() as usize;
        kernels::multiply_border(
            items, list, pattern, values, r, c, log_width, below, owned, alpha, &x, &ghosts, beta, &u, gamma, &v, y,
        )
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes() + self.lengths.starts.bytes()
    }
}

/// One matrix from two. The rows of `border` replace the `listed` ones of `interior`, which has just the owned columns.
/// `named` has the number in `map` for each column of `border`.
pub(crate) fn merge<T: Number>(
    interior: BlocksRef<'_, T>,
    border: BlocksRef<'_, T>,
    listed: &IndexArray,
    named: &IndexArray,
    map: &ColumnMap,
) -> Result<Blocks<T>> {
    let queue = interior.queue();
    let (inner, outer) = (&**interior.pattern, &**border.pattern);
    let mut lengths = IndexArray::zeros(queue, interior.rows())?;
    let items = Items::new(queue, lengths.len());
    kernels::measure_merged(items, &inner.rows.starts, &outer.rows.starts, listed, listed.len(), &mut lengths)?;
    let rows = Segments::new(&lengths)?;
    let mut columns = IndexArray::zeros(queue, rows.entries)?;
    let mut values = queue.zeros(rows.entries)?;
    kernels::copy_merged(
        rows.heavy_items(1),
        inner,
        &interior.values,
        map.below,
        outer,
        &border.values,
        named,
        listed,
        listed.len(),
        &rows.starts,
        &mut columns,
        &mut values,
    )?;
    Ok(Blocks { pattern: Arc::new(Pattern { rows, columns, width: map.len() }), shape: [1, 1], values })
}
