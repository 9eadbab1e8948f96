//! A rank's owned entries and ghosts in one array.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{
    Combine, IndexMap,
    exchange::{Direction, Exchange},
};
use crate::{Error, Number, Result, Vector, VectorMut, VectorRef, engine::Layout, site::Origin};

/// This rank's part of a distributed vector: the owned entries, then the ghosts.
///
/// Between a `begin` and its [`end`](Self::end), a view that would race with the messages is an error: the
/// ghosts cannot be touched, and going forward the owned entries can only be read. Dropping the vector then
/// waits for the messages.
pub struct DistVector<T> {
    /// Before `local`, so that a drop ends the messages while their memory is still this vector's.
    pending: Option<PendingExchange>,
    local: Vector<T>,
    map: IndexMap,
}

struct PendingExchange {
    /// Shared by the vectors that travel together, of which this is number `index`.
    exchange: Arc<Mutex<Exchange>>,
    index: usize,
    direction: Direction,
}

impl<T: Number> DistVector<T> {
    /// Zeros, on the default queue.
    pub fn zeros(map: &IndexMap) -> Result<Self> {
        Self::from_local(map, map.ranks().context().zeros(map.owned_len() + map.ghost_len())?)
    }

    /// Takes a vector that holds the owned entries and then the ghosts.
    #[track_caller]
    pub fn from_local(map: &IndexMap, local: Vector<T>) -> Result<Self> {
        let origin = Origin::here("distributed vector");
        map.ranks().context().queue().device().expect_same(local.queue().device(), origin)?;
        local.expect_len(map.owned_len() + map.ghost_len(), origin)?;
        Ok(Self { pending: None, local: local.with_layout(&Layout::SERIAL), map: map.clone() })
    }

    /// How it is spread over the ranks.
    pub fn map(&self) -> &IndexMap {
        &self.map
    }

    fn expect_idle(&self, part: &str) -> Result<()> {
        let busy = || Error::invalid(format!("an exchange is in flight: call `end` before {part}"));
        if self.pending.is_none() { Ok(()) } else { Err(busy()) }
    }

    /// The owned entries. Their reductions span all ranks.
    pub fn owned(&self) -> VectorRef<'_, T> {
        let owned = self.local.range(..self.map.owned_len()).expect("the length was checked");
        owned.with_layout(self.map.layout())
    }

    /// The owned entries, to change. Their reductions span all ranks.
    pub fn owned_mut(&mut self) -> Result<VectorMut<'_, T>> {
        if self.pending.as_ref().is_some_and(|pending| pending.direction == Direction::Forward) {
            self.expect_idle("changing the owned entries")?;
        }
        Ok(self.local.range_mut(..self.map.owned_len())?.with_layout(self.map.layout()))
    }

    /// The ghosts.
    pub fn ghosts(&self) -> Result<VectorRef<'_, T>> {
        self.local()?.into_range(self.map.owned_len()..)
    }

    /// The ghosts, to change.
    pub fn ghosts_mut(&mut self) -> Result<VectorMut<'_, T>> {
        self.split_mut().map(|(_, ghosts)| ghosts)
    }

    /// The owned entries and the ghosts, both to change.
    pub fn split_mut(&mut self) -> Result<(VectorMut<'_, T>, VectorMut<'_, T>)> {
        self.expect_idle("using the ghosts")?;
        let (owned, ghosts) = self.local.split_at_mut(self.map.owned_len())?;
        Ok((owned.with_layout(self.map.layout()), ghosts))
    }

    /// The whole array. Its reductions are over this rank alone.
    pub fn local(&self) -> Result<VectorRef<'_, T>> {
        self.expect_idle("using the ghosts").map(|()| self.local.view())
    }

    /// The whole array, to change.
    pub fn local_mut(&mut self) -> Result<VectorMut<'_, T>> {
        self.expect_idle("using the ghosts").map(|()| self.local.view_mut())
    }

    /// Collective. Sets the ghosts from their owners.
    #[track_caller]
    pub fn forward(&mut self) -> Result<()> {
        self.expect_idle("the next")?;
        let (owned, mut ghosts) = self.local.split_at_mut(self.map.owned_len())?;
        self.map.forward(&owned, &mut ghosts)
    }

    /// Collective. Combines the ghosts into their owners, and leaves them as they are.
    #[track_caller]
    pub fn reverse(&mut self, how: Combine) -> Result<()> {
        self.expect_idle("the next")?;
        let (mut owned, ghosts) = self.local.split_at_mut(self.map.owned_len())?;
        self.map.reverse(&ghosts, &mut owned, how)
    }

    /// Collective. Begins a [`forward`](Self::forward) exchange: packs, waits for that alone, and sends.
    #[track_caller]
    pub fn begin_forward(&mut self) -> Result<()> {
        Self::begin(&mut [self], Direction::Forward)
    }

    /// Collective. Begins a [`reverse`](Self::reverse) exchange. The owned entries may change until its end.
    #[track_caller]
    pub fn begin_reverse(&mut self, how: Combine) -> Result<()> {
        Self::begin(&mut [self], Direction::Reverse(how))
    }

    /// Collective. Begins a forward exchange of vectors of one map, in one message to each neighbour. Each
    /// needs its own [`end`](Self::end).
    #[track_caller]
    pub fn begin_forward_all(vectors: &mut [&mut Self]) -> Result<()> {
        Self::begin(vectors, Direction::Forward)
    }

    /// Collective. As [`begin_forward_all`](Self::begin_forward_all), in reverse.
    #[track_caller]
    pub fn begin_reverse_all(vectors: &mut [&mut Self], how: Combine) -> Result<()> {
        Self::begin(vectors, Direction::Reverse(how))
    }

    #[track_caller]
    fn begin(vectors: &mut [&mut Self], direction: Direction) -> Result<()> {
        let Some(first) = vectors.first() else { return Ok(()) };
        let forward = direction == Direction::Forward;
        let origin = Origin::here(if forward { "forward exchange" } else { "reverse exchange" });
        let _attributed = origin.site.attribute();
        let halo = first.map.halo();
        let mut sources = SmallVec::<[VectorRef<'_, T>; 1]>::new();
        for vector in vectors.iter() {
            vector.expect_idle("the next")?;
            if !std::ptr::eq(vector.map.halo(), halo) {
                let site = origin.site;
                return Err(Error::mismatch(format!("the exchange at {site} mixes vectors of different maps")));
            }
            sources.push(if forward { vector.owned() } else { vector.ghosts()? });
        }
        let mut exchange = Exchange::pack(halo, direction, &sources, false, origin)?;
        let ghosts = first.ghosts()?;
        exchange.post(halo, sources[0], Some(ghosts.parts().view).filter(|_| forward))?;
        drop(sources);
        let exchange = Arc::new(Mutex::new(exchange));
        for (index, vector) in vectors.iter_mut().enumerate() {
            vector.pending = Some(PendingExchange { exchange: exchange.clone(), index, direction });
        }
        Ok(())
    }

    /// Waits for the messages of the exchange that was begun, and queues their unpacking. Exchanges may end
    /// in any order.
    #[track_caller]
    pub fn end(&mut self) -> Result<()> {
        let _attributed = crate::site::Site::caller().attribute();
        // Check first: a thread that may not call MPI cannot end the messages, so the ghosts must stay locked.
        crate::dist::comm::expect_callable()?;
        let pending = self.pending.take().ok_or_else(|| Error::invalid("no exchange is in flight for this vector"))?;
        let (owned, ghosts) = self.local.split_at_mut(self.map.owned_len())?;
        let target = if pending.direction == Direction::Forward { ghosts } else { owned };
        pending.exchange.lock().finish(self.map.halo(), pending.index, target)?;
        if let Some(exchange) = Arc::into_inner(pending.exchange) {
            exchange.into_inner().recycle(self.map.halo());
        }
        Ok(())
    }
}

impl<T> fmt::Debug for DistVector<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DistVector").field("map", &self.map).field("in_flight", &self.pending.is_some()).finish()
    }
}
