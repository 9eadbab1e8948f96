//! Copies of other ranks' rows of a matrix, which a product with it from the left needs.

use std::{ops::Range, sync::Arc};

use super::{
    ColumnMap, Ghosts,
    ghosts::{Extended, joined},
};
use crate::{
    IndexArray, Number, Queue, Result, Vector,
    host::TryCollect,
    primitives::{Input, Items, Pattern, Segments},
    sparse::{blocks::BlocksRef, kernels},
};

/// Some rows, one after another, whose starts the host knows too.
pub(super) struct Packed {
    pub starts: Vec<u32>,
    rows: Segments,
}

impl Packed {
    fn new(queue: &Queue, lengths: &[u32]) -> Result<Self> {
        let rows = Segments::new(&IndexArray::upload(queue, lengths)?)?;
        Ok(Self { starts: rows.starts.download()?, rows })
    }

    /// Room for the rows that `list` names.
    pub fn of_rows(rows: &Segments, list: &IndexArray) -> Result<Self> {
        let mut lengths = IndexArray::zeros(list.queue(), list.len())?;
        kernels::measure_listed(Items::new(list.queue(), list.len()), &rows.starts, list, &mut lengths)?;
        let rows = Segments::new(&lengths)?;
        Ok(Self { starts: rows.starts.download()?, rows })
    }

    /// The columns of those rows, on the host.
    pub fn columns(&self, pattern: &Pattern, list: &IndexArray) -> Result<Vec<u32>> {
        IndexArray::from_bits(self.pack(&pattern.rows, list, &pattern.columns.input_view(), 1)?).download()
    }

    /// Their part of an array with `width` numbers for each entry.
    fn pack<T: Number>(
        &self,
        rows: &Segments,
        list: &IndexArray,
        all: &impl Input<T, T>,
        width: usize,
    ) -> Result<Vector<T>> {
        let mut packed = list.queue().zeros(self.rows.entries * width)?;
        kernels::pack_rows(self.rows.heavy_items(1), &rows.starts, list, &self.rows.starts, width, all, &mut packed)?;
        Ok(packed)
    }

    fn start(&self, width: usize) -> impl Fn(usize) -> usize {
        move |row| self.starts[row] as usize * width
    }
}

/// A matrix's row for each of some ghosts.
pub(crate) struct GhostRows {
    ghosts: Arc<Ghosts>,
    sent: Packed,
    pub received: Segments,
    received_starts: Vec<u32>,
    /// In the numbers of `map`, which also has the columns of the rank's own rows.
    pub columns: IndexArray,
    pub map: ColumnMap,
}

impl GhostRows {
    /// Collective. None if no rank has ghosts. `map` numbers the pattern's columns.
    pub fn new(pattern: &Pattern, map: &ColumnMap, ghosts: &Arc<Ghosts>) -> Result<Option<Self>> {
        let Some(plan) = &ghosts.plan else { return Ok(None) };
        let queue = pattern.columns.queue();
        let sent = Packed::of_rows(&pattern.rows, &plan.wanted)?;
        let lengths = sent.starts.windows(2).map(|row| row[1] - row[0]).try_vec()?;
        let received = Packed::new(queue, &plan.trade(&lengths, [&|row| row; 2])?)?;
        let columns = sent.columns(pattern, &plan.wanted)?.into_iter().map(|j| map.global(j as usize)).try_vec()?;
        let columns = plan.trade(&columns, [&sent.start(1), &received.start(1)])?;
        let map = ColumnMap::new(map.own.clone(), map.ghosts.iter().chain(&columns).copied())?;
        let columns = IndexArray::upload(queue, &columns.into_iter().map(|j| map.local(j) as u32).try_vec()?)?;
        let Packed { starts: received_starts, rows: received } = received;
        Ok(Some(Self { ghosts: ghosts.clone(), sent, received, received_starts, columns, map }))
    }

    /// Collective. Their values, where `own` has the pattern that this was made for.
    pub fn values<T: Number>(&self, own: BlocksRef<'_, T>) -> Result<Vector<T>> {
        let plan = self.ghosts.plan.as_ref().expect("ghost rows are made from a plan");
        let width = own.shape[0] * own.shape[1];
        let packed = self.sent.pack(&own.pattern.rows, &plan.wanted, &own.values, width)?;
        plan.trade_vectors(&packed, [&self.sent.start(width), &|row| self.received_starts[row] as usize * width])
    }

    /// The entries of those that come before the rank's own rows.
    pub fn entries_below(&self) -> usize {
        self.received_starts[self.ghosts.map.below] as usize
    }
}

/// A rank's rows of a matrix, among the rows for some ghosts.
pub(crate) struct Overlap {
    pub ghost_rows: Option<GhostRows>,
    pub pattern: Arc<Pattern>,
    /// The numbers of its columns.
    pub map: ColumnMap,
    /// Where the rank's own rows lie.
    pub own: Range<usize>,
}

impl Overlap {
    /// Collective. `map` numbers the pattern's columns.
    pub fn new(pattern: &Arc<Pattern>, map: &ColumnMap, ghosts: &Arc<Ghosts>) -> Result<Self> {
        let own = ghosts.map.owned();
        let Some(others) = GhostRows::new(pattern, map, ghosts)? else {
            return Ok(Self { ghost_rows: None, pattern: pattern.clone(), map: map.clone(), own });
        };
        let queue = pattern.columns.queue();
        let mut starts = IndexArray::zeros(queue, ghosts.map.len() + 1)?;
        let (rows, received) = (&pattern.rows, &others.received);
        kernels::join_starts(
            Items::new(queue, starts.len()),
            &rows.starts,
            own.len(),
            &received.starts,
            own.start,
            &mut starts,
        )?;
        let rows = Segments::from_starts(starts, rows.entries + received.entries, rows.longest.max(received.longest))?;
        let columns = map.renumber(&pattern.columns, |column| others.map.local(column))?;
        let columns =
            IndexArray::from_bits(joined(columns.input_view(), others.columns.bits(), others.entries_below())?);
        let pattern = Arc::new(Pattern { rows, columns, width: others.map.len() });
        Ok(Self { map: others.map.clone(), ghost_rows: Some(others), pattern, own })
    }

    /// Collective. All its values, where `own` has the pattern that this was made for.
    pub fn values<'a, T: Number>(&self, own: BlocksRef<'a, T>) -> Result<Extended<'a, T>> {
        let Some(others) = &self.ghost_rows else { return Ok(Extended::Same(own.values)) };
        let below = others.entries_below() * own.shape[0] * own.shape[1];
        joined(own.values, &others.values(own)?, below).map(Extended::Joined)
    }

    /// The bytes that it holds beside the pattern that it was made for.
    pub fn bytes(&self) -> usize {
        self.ghost_rows.as_ref().map_or(0, |others| self.pattern.bytes() + others.columns.bytes())
    }
}
