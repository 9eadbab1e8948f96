//! An exchange that is begun in one call and ended in another, on vectors that the caller keeps others away from.

use super::{
    Combine, IndexMap,
    exchange::{Direction, Exchange},
};
use crate::{Number, Result, VectorMut, VectorRef, site::Origin};

/// Dropping it waits for the messages.
pub(crate) struct SplitExchange {
    exchange: Exchange,
    map: IndexMap,
}

impl SplitExchange {
    /// Collective. Sends `sources` in one message to each neighbour: forward, or in reverse if there is a way to `combine`
    /// them. There is a target for each, and at least one.
    pub fn begin<T: Number>(
        map: &IndexMap,
        combine: Option<Combine>,
        sources: &[VectorRef<'_, T>],
        targets: &[VectorRef<'_, T>],
    ) -> Result<Self> {
        let origin = Origin::here(if combine.is_none() { "forward exchange" } else { "reverse exchange" });
        let halo = map.halo();
        let end = if combine.is_none() { &halo.ghosts } else { &halo.owned };
        targets.iter().try_for_each(|target| halo.expect(end, *target, origin))?;
        let direction = combine.map_or(Direction::Forward, Direction::Reverse);
        let mut exchange = Exchange::pack(halo, direction, sources, false, origin)?;
        exchange.post(halo, sources[0], combine.is_none().then(|| targets[0].parts().view))?;
        Ok(Self { exchange, map: map.clone() })
    }

    /// Waits for the messages, and queues their unpacking into the same targets.
    pub fn end<'a, T: Number>(mut self, targets: impl Iterator<Item = VectorMut<'a, T>>) -> Result<()> {
        let halo = self.map.halo();
        targets.enumerate().try_for_each(|(index, target)| self.exchange.finish(halo, index, target))?;
        self.exchange.recycle(halo);
        Ok(())
    }
}
