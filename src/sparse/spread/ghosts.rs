//! The columns of other ranks that a rank's rows name, and how a set-up gets numbers for them.

use std::{ops::Range, sync::Arc};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::{
    ColumnMap, Owners,
    owners::{GhostUpdate, Network, Peers},
};
use crate::{
    IndexArray, Number, Queue, Result, Vector, VectorRef,
    host::{TryCollect, zeros},
    ledger,
    primitives::{Input, Items},
    sparse::kernels,
};

pub(crate) struct Ghosts {
    pub owners: Owners,
    pub map: ColumnMap,
    /// None if no rank has any.
    pub(super) plan: Option<Plan>,
}

/// Who sends what.
pub(super) struct Plan {
    network: Arc<dyn Network>,
    /// The owned indices that others have as ghosts, by rank, and each rank's part of them.
    pub wanted: IndexArray,
    pub sends: Vec<(usize, Range<usize>)>,
    /// Each owner's part of the ghosts.
    pub receives: Vec<(usize, Range<usize>)>,
}

/// An array with entries for the ghosts too, in the order of their [`ColumnMap`].
pub(crate) enum Extended<'a, T> {
    Same(VectorRef<'a, T>),
    Joined(Vector<T>),
}

impl<T: Number> Extended<'_, T> {
    pub fn view(&self) -> VectorRef<'_, T> {
        match self {
            Self::Same(view) => *view,
            Self::Joined(vector) => vector.view(),
        }
    }
}

impl<E, T: Number> Input<E, T> for Extended<'_, T> {
    fn input_view(&self) -> VectorRef<'_, T> {
        self.view()
    }
}

/// The first `below` of `ghosts`, then `own`, then the rest.
pub(crate) fn joined<T: Number>(own: VectorRef<'_, T>, ghosts: &Vector<T>, below: usize) -> Result<Vector<T>> {
    let mut all = own.queue().zeros(own.len() + ghosts.len())?;
    kernels::join_ghosts(Items::new(own.queue(), all.len()), &own, own.len(), ghosts, below, &mut all).map(|()| all)
}

/// The parts of the ranks that have any, in an array of all `lists`.
fn parts(lists: &[Vec<u64>]) -> Vec<(usize, Range<usize>)> {
    let part = |start: &mut usize, (rank, list): (usize, &Vec<u64>)| {
        *start += list.len();
        Some((rank, *start - list.len()..*start))
    };
    lists.iter().enumerate().filter(|(_, list)| !list.is_empty()).scan(0, part).collect()
}

impl Plan {
    /// Collective. Sends items for each wanted index, and returns those for the ghosts. `starts` say for both where the
    /// items of an index start.
    pub fn trade<V: Pod>(&self, outgoing: &[V], starts: [&dyn Fn(usize) -> usize; 2]) -> Result<Vec<V>> {
        let sent = size_of_val(outgoing).next_multiple_of(size_of::<u64>());
        let in_bytes = |peers: &Peers, start: &dyn Fn(usize) -> usize, first: usize| -> Vec<_> {
            let byte = |index: usize| first + start(index) * size_of::<V>();
            peers.iter().map(|(rank, part)| (*rank, byte(part.start)..byte(part.end))).collect()
        };
        let receives = in_bytes(&self.receives, starts[1], sent);
        let end = receives.last().map_or(sent, |(_, part)| part.end);
        let mut words = zeros::<u64>(end.div_ceil(size_of::<u64>()))?;
        cast_slice_mut(&mut words)[..outgoing.len()].copy_from_slice(outgoing);
        let words = self.network.exchange(words, &in_bytes(&self.sends, starts[0], 0), &receives)?;
        cast_slice::<u8, V>(&cast_slice(&words)[sent..end]).iter().copied().try_vec()
    }

    /// As [`trade`](Self::trade), from the device to the device.
    pub fn trade_vectors<T: Number>(
        &self,
        packed: &Vector<T>,
        starts: [&dyn Fn(usize) -> usize; 2],
    ) -> Result<Vector<T>> {
        let received = self.trade(&ledger::expected(|| packed.to_vec())?, starts)?;
        let mut vector = packed.queue().zeros(received.len())?;
        ledger::expected(|| vector.copy_from_slice(&received)).map(|()| vector)
    }
}

impl Ghosts {
    /// None, for the `count` columns of a matrix on one rank.
    pub fn none(count: usize) -> Arc<Self> {
        let map = ColumnMap { own: 0..count as u64, ghosts: Vec::new(), below: 0 };
        Arc::new(Self { owners: Owners::alone(count), map, plan: None })
    }

    /// Collective.
    pub fn new(queue: &Queue, owners: &Owners, map: ColumnMap) -> Result<Arc<Self>> {
        let [anywhere] = owners.sum([map.ghosts.len()])?;
        let plan = |network: &Arc<dyn Network>| {
            let mut asks = vec![Vec::new(); owners.starts.len() - 1];
            for list in map.ghosts.chunk_by(|a, b| owners.owner(*a) == owners.owner(*b)) {
                asks[owners.owner(list[0])] = list.iter().copied().try_vec()?;
            }
            let receives = parts(&asks);
            let asked = network.all_to_all(asks)?;
            let wanted = asked.iter().flatten().map(|index| (index - map.own.start) as u32).try_vec()?;
            let wanted = IndexArray::upload(queue, &wanted)?;
            Ok(Plan { network: network.clone(), wanted, sends: parts(&asked), receives })
        };
        let plan = owners.network.as_ref().filter(|_| anywhere > 0).map(plan).transpose()?;
        Ok(Arc::new(Self { owners: owners.clone(), map, plan }))
    }

    /// Collective. The `width` entries of each ghost, from its owner's.
    pub fn fetch<T: Number>(&self, own: VectorRef<'_, T>, width: usize) -> Result<Vector<T>> {
        let queue = own.queue();
        let Some(plan) = &self.plan else { return queue.zeros(0) };
        let mut packed = queue.zeros(plan.wanted.len() * width)?;
        kernels::pack_nodes(Items::new(queue, packed.len()), &plan.wanted, width, &own, &mut packed)?;
        plan.trade_vectors(&packed, [&|index| index * width; 2])
    }

    /// Collective. For an array with `width` entries for each owned index.
    pub fn extend<'a, E, T: Number>(&self, own: &'a impl Input<E, T>, width: usize) -> Result<Extended<'a, T>> {
        let own = own.input_view();
        match self.fetch(own, width)? {
            ghosts if ghosts.is_empty() => Ok(Extended::Same(own)),
            ghosts => joined(own, &ghosts, self.map.below * width).map(Extended::Joined),
        }
    }

    /// Collective. The exchange for a product with vectors of `block` entries for each index, if any rank needs one.
    pub fn update(&self, block: usize) -> Result<Option<Box<dyn GhostUpdate>>> {
        let update = |plan: &Plan| plan.network.ghost_update(self.owners.count(), &self.map.ghosts, block);
        self.plan.as_ref().map(update).transpose()
    }

    /// Collective. The ghosts of the transpose: the rows of other ranks that name this rank's columns.
    pub(super) fn reversed(&self, queue: &Queue, rows: &Owners, named: Vec<Vec<u64>>) -> Result<Arc<Self>> {
        let lists = self.plan.as_ref().map(|plan| plan.network.all_to_all(named));
        Self::new(queue, rows, ColumnMap::new(rows.range(), lists.transpose()?.into_iter().flatten().flatten())?)
    }
}
