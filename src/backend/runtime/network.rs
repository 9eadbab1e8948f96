//! Hands memory to the network, which the host drives: so the host waits, on either side.

use smallvec::SmallVec;

use super::{Accelerator, Device, Lane, Use};
use crate::{
    Result,
    backend::{Address, Touch},
    coherence::{Actor, Side, Stamps},
    ledger,
    site::Origin,
};

impl Accelerator {
    /// Starts the copies that `uses` need on `side`, and returns all the work that they must follow.
    fn in_the_way<'a>(
        &self,
        lane: Option<&Lane>,
        uses: impl Iterator<Item = Use<'a>>,
        side: Side,
        origin: Origin,
    ) -> Result<Stamps> {
        let mut waits = Stamps::default();
        for (region, mode) in uses {
            region.storage.await_arrivals(region.range(), origin)?;
            region.storage.allocate(side, origin)?;
            if mode.reads() {
                region.storage.fill_gaps(self, side, region.range(), lane.filter(|_| side == Side::Device), origin)?;
            }
            region.storage.conflicts(side, region.range(), mode.writes(), Actor::Host, &mut waits);
        }
        Ok(waits)
    }
}

impl Device {
    /// Prepares a [`hand_over`](Self::hand_over), so that it will wait for none of the work queued from now on.
    pub fn announce<'a>(
        &self,
        lane: Option<&Lane>,
        uses: impl Iterator<Item = Use<'a>>,
        side: Side,
        origin: Origin,
    ) -> Result<()> {
        let Some(own) = self.accelerator() else { return Ok(()) };
        let waits = ledger::expected(|| own.in_the_way(lane, uses, side, origin))?;
        waits.iter().try_for_each(|stamp| own.lanes.mark(&own.lanes.get(stamp.lane), stamp.number, origin).map(drop))
    }

    /// The addresses of `uses` on `side`, after one wait for all that conflicts with them. None is empty.
    pub fn hand_over<'a>(
        &self,
        lane: Option<&Lane>,
        uses: impl Iterator<Item = Use<'a>> + Clone,
        side: Side,
        origin: Origin,
    ) -> Result<SmallVec<[Address; 8]>> {
        if let Some(own) = self.accelerator() {
            ledger::expected(|| own.lanes.wait(&own.in_the_way(lane, uses.clone(), side, origin)?, origin))?;
        }
        let hand = |(region, mode): Use<'_>| {
            let at = region.storage.allocate(side, origin)? + region.start;
            if let Some(own) = self.accelerator() {
                own.backend.network_touches(Touch { at, bytes: region.bytes(), write: mode.writes() }, origin)?;
                region.storage.note(side, region.range(), mode.into(), None);
            }
            Ok(at)
        };
        uses.map(hand).collect()
    }
}
