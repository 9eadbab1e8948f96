//! One exchange, step by step: pack, post, wait, unpack.

use std::{iter::zip, ops::Range};

use smallvec::SmallVec;

use super::{
    Route,
    halo::{Endpoint, Halo},
};
use crate::{
    Error, Number, Placement, Result, VectorMut, VectorRef,
    coherence::{Mode, Side},
    dist::comm::{PendingMessages, announce},
    engine::{
        Cut, Layout,
        record::{
            self,
            messages::{self, Begun, Message, Messages},
        },
    },
    ledger,
    runtime::{Buffer, View},
    site::{Origin, Site},
};

/// Up to this many bytes, kernels read and write the staging buffers themselves, which saves two copies'
/// latency. Above it a copy engine does, beside the kernels, unless vectors are aliased and nothing is ever copied.
const MAPPED_BYTES: usize = 256 << 10;

/// How a reverse exchange puts ghosts into their owner's entry. They are taken in the order of their ranks,
/// so the result has the same bits on every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Combine {
    /// Adds them to it.
    Add,
    /// Replaces it. Of several ghosts, that of the highest rank wins.
    Insert,
    /// Keeps the least, or NaN if any is.
    Min,
    /// Keeps the greatest, or NaN if any is.
    Max,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    Reverse(Combine),
}

/// From `post` to `wait`, whoever holds this keeps writers from the source and everyone from the ghosts.
pub(super) struct Exchange {
    direction: Direction,
    /// How many vectors share the messages.
    width: usize,
    /// The messages are steps of a recording or go on a stream, and nothing is posted or waited for here.
    queued: bool,
    begun: Option<Begun>,
    posted: Option<PendingMessages>,
    /// Why the messages did not arrive. It is kept so that `finish` fails for each of the vectors.
    failure: Option<Error>,
    /// None where MPI works on the vector itself.
    outgoing: Option<Buffer>,
    incoming: Option<Buffer>,
    origin: Origin,
}

impl Halo {
    /// The end that sends, and the end that receives.
    fn ends(&self, direction: Direction) -> [&Endpoint; 2] {
        if direction == Direction::Forward { [&self.owned, &self.ghosts] } else { [&self.ghosts, &self.owned] }
    }

    /// A rank without neighbours takes all steps of an exchange too, to keep in step with the others.
    fn is_idle(&self) -> bool {
        self.ranks.size() == 1 && self.ghosts.peers.is_empty()
    }

    fn side(&self) -> Side {
        if matches!(self.route, Route::Device | Route::Nccl) { Side::Device } else { Side::Host }
    }

    fn buffer(&self, bytes: usize) -> Result<Buffer> {
        let device = self.ranks.context().queue().device();
        let mapped = bytes <= MAPPED_BYTES || device.placement == Placement::Aliased;
        let mut spare = self.spare.lock();
        match spare.iter().rposition(|buffer| buffer.view().region().bytes() == bytes) {
            Some(index) => Ok(spare.remove(index)),
            None if self.route == Route::Staged && mapped => Ok(Buffer::mapped(device, bytes)),
            None => Buffer::zeros(device, bytes, 1),
        }
    }
}

impl Exchange {
    /// Queues the packing of `sources`. Over MPI, a loop can record the exchange only if it `ends_at_once`.
    pub fn pack<T: Number>(
        halo: &Halo,
        direction: Direction,
        sources: &[VectorRef<'_, T>],
        ends_at_once: bool,
        origin: Origin,
    ) -> Result<Self> {
        if T::IS_COMPLEX && matches!(direction, Direction::Reverse(Combine::Min | Combine::Max)) {
            let site = origin.site;
            return Err(Error::invalid(format!(
                "the exchange at {site} asks for the least or greatest of complex numbers"
            )));
        }
        let [from, to] = halo.ends(direction);
        let width = sources.len();
        let queue = sources[0].queue();
        sources.iter().try_for_each(|source| halo.expect(from, *source, origin))?;
        // After a failure MPI may go on using a message's memory. We can leak our own for that, but not the caller's.
        let in_place =
            width == 1 && halo.route != Route::Staged && !sources[0].parts().view.region().storage.is_foreign();
        let buffer = |end: &Endpoint, allowed: bool| {
            let needed = !(end.peers.is_empty() || (in_place && allowed && end.runs.is_some()));
            needed.then(|| halo.buffer(width * end.positions.len() * size_of::<T>())).transpose()
        };
        let queued = !halo.is_idle()
            && (halo.route == Route::Nccl || (ends_at_once && messages::records(queue, &*halo.transport)));
        let outlives_stop = if queued { messages::in_loop(queue) } else { record::may_have_stopped(queue) };
        let incoming = buffer(to, direction == Direction::Forward && !outlives_stop)?;
        let mut outgoing = buffer(from, true)?;
        if let Some(buffer) = &mut outgoing {
            let mut message = VectorMut::from_view(buffer.view_mut(), queue, &Layout::SERIAL);
            if let [source] = sources {
                from.positions.pack(*source, message)?;
            } else {
                let places = from.interleaving(halo.ranks.context(), width)?;
                let mut packed = queue.zeros(from.positions.len())?;
                for (source, places) in sources.iter().zip(&*places) {
                    from.positions.pack(*source, packed.view_mut())?;
                    places.unpack(packed.view(), Combine::Insert, message.view_mut())?;
                }
            }
        }
        Ok(Self { direction, width, queued, begun: None, posted: None, failure: None, outgoing, incoming, origin })
    }

    /// Lists the receives, then the sends. Only a forward exchange needs `target`.
    fn messages<'a, T: Number>(
        &'a self,
        halo: &Halo,
        source: &'a VectorRef<'_, T>,
        target: Option<View<'a>>,
    ) -> Messages<'a> {
        let [from, to] = halo.ends(self.direction);
        let mut messages = SmallVec::<[Message<'a>; 8]>::new();
        let ends =
            [(to, &self.incoming, target, Mode::Write), (from, &self.outgoing, Some(source.parts().view), Mode::Read)];
        for (end, buffer, vector, mode) in ends {
            let mut add = |rank: usize, view: View<'a>, part: &Range<usize>| {
                let size = self.width * size_of::<T>();
                messages.push((rank, (view.part(part.start * size..part.end * size).region(), mode)));
            };
            match (buffer, vector, &end.runs) {
                (Some(buffer), ..) => end.peers.iter().for_each(|(rank, part)| add(*rank, buffer.view(), part)),
                (_, Some(view), Some(runs)) => zip(&end.peers, runs).for_each(|((rank, _), run)| add(*rank, view, run)),
                _ => debug_assert!(end.peers.is_empty()),
            }
        }
        Messages { list: messages, side: halo.side(), queue: source.queue(), origin: self.origin }
    }

    /// Runs any recorded work, whose exchanges come before this one, and returns this one's tag.
    fn take_turn(halo: &Halo, Messages { list, queue, origin, .. }: &Messages<'_>) -> Result<i32> {
        if !queue.shared().recordings.is_idle() && !halo.is_idle() {
            let uses: SmallVec<[_; 8]> = list.iter().map(|(_, memory)| *memory).collect();
            record::interrupt(queue, &uses, Cut::Host, *origin)?;
        }
        halo.ranks.comm().begin()
    }

    /// Waits for the pack and for older readers of what is received into, and posts the messages. Queued ones need no
    /// wait.
    pub fn post<T: Number>(&mut self, halo: &Halo, source: VectorRef<'_, T>, target: Option<View<'_>>) -> Result<()> {
        let messages = self.messages(halo, &source, target);
        if self.queued {
            self.begun = messages::begin(&halo.transport, messages)?;
            return Ok(());
        }
        let posted = PendingMessages::post(halo.ranks.link(), Self::take_turn(halo, &messages)?, &messages)?;
        drop(messages);
        self.posted = Some(posted);
        Ok(())
    }

    /// Posts the messages and runs `work`. A GPU gets that work first, so that it is busy while the host
    /// waits for the pack and MPI moves the data.
    fn post_beside<T: Number, R>(
        &mut self,
        halo: &Halo,
        source: VectorRef<'_, T>,
        target: Option<View<'_>>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let queue = source.queue();
        let work = || {
            let _own_lines = Site::unattributed();
            work()
        };
        if self.queued || queue.stream().is_none() {
            self.post(halo, source, target)?;
            return work();
        }
        let messages = self.messages(halo, &source, target);
        let tag = Self::take_turn(halo, &messages)?;
        announce(&messages)?;
        let result = work()?;
        if !halo.is_idle() {
            record::interrupt(queue, &[], Cut::Host, self.origin)?;
        }
        let posted = PendingMessages::post(halo.ranks.link(), tag, &messages)?;
        drop(messages);
        self.posted = Some(posted);
        Ok(result)
    }

    /// Waits for the messages, and queues the unpacking of vector `index`.
    pub fn finish<T: Number>(&mut self, halo: &Halo, index: usize, target: VectorMut<'_, T>) -> Result<()> {
        let [_, to] = halo.ends(self.direction);
        let queue = target.queue().clone();
        if let Some(begun) = self.begun.take() {
            messages::end(&queue, &*halo.transport, begun)?;
        } else if !self.queued && !halo.is_idle() {
            record::interrupt(&queue, &[], Cut::Host, self.origin)?;
        }
        if let Some(Err(error)) = self.posted.take().map(PendingMessages::finish) {
            // MPI may still use the buffers, so they must not be recycled.
            (self.outgoing, self.incoming) = (None, None);
            self.failure = Some(error);
        }
        self.failure.clone().map_or(Ok(()), Err)?;
        let Some(buffer) = &mut self.incoming else { return Ok(()) };
        if !self.queued && queue.stream().is_some() {
            ledger::expected(|| buffer.view().prefetch(Side::Device, queue.stream(), self.origin))?;
        }
        let message = VectorMut::from_view(buffer.view_mut(), &queue, &Layout::SERIAL).into_ref();
        let how = if let Direction::Reverse(how) = self.direction { how } else { Combine::Insert };
        if self.width == 1 {
            return to.positions.unpack(message, how, target);
        }
        let mut packed = queue.zeros(to.positions.len())?;
        to.interleaving(halo.ranks.context(), self.width)?[index].pack(message, packed.view_mut())?;
        to.positions.unpack(packed.view(), how, target)
    }

    /// Keeps the buffers of a finished exchange for the next. It gets the same ones, as a replay needs.
    pub fn recycle(self, halo: &Halo) {
        if self.posted.is_none() && (self.incoming.is_some() || self.outgoing.is_some()) {
            halo.spare.lock().extend(self.outgoing.into_iter().chain(self.incoming));
        }
    }
}

/// Sets `ghosts` from their owners, and runs `work` meanwhile.
#[track_caller]
pub(super) fn forward<T: Number, R>(
    halo: &Halo,
    owned: VectorRef<'_, T>,
    ghosts: VectorMut<'_, T>,
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    forward_each(halo, &[owned], &mut [ghosts], work)
}

/// The same for one or more vectors, which share their messages.
#[track_caller]
pub(super) fn forward_each<T: Number, R>(
    halo: &Halo,
    owned: &[VectorRef<'_, T>],
    ghosts: &mut [VectorMut<'_, T>],
    work: impl FnOnce() -> Result<R>,
) -> Result<R> {
    let origin = Origin::here("forward exchange");
    let _attributed = origin.site.attribute();
    ghosts.iter().try_for_each(|ghosts| halo.expect(&halo.ghosts, ghosts.view(), origin))?;
    let mut exchange = Exchange::pack(halo, Direction::Forward, owned, true, origin)?;
    let result = exchange.post_beside(halo, owned[0], Some(ghosts[0].parts().view), work)?;
    ghosts.iter_mut().enumerate().try_for_each(|(index, ghosts)| exchange.finish(halo, index, ghosts.view_mut()))?;
    exchange.recycle(halo);
    Ok(result)
}

/// Combines `ghosts` into their owners, after `work`, which runs while they travel.
#[track_caller]
pub(super) fn reverse<T: Number, R>(
    halo: &Halo,
    ghosts: VectorRef<'_, T>,
    mut owned: VectorMut<'_, T>,
    how: Combine,
    work: impl FnOnce(VectorMut<'_, T>) -> Result<R>,
) -> Result<R> {
    let origin = Origin::here("reverse exchange");
    let _attributed = origin.site.attribute();
    halo.expect(&halo.owned, owned.view(), origin)?;
    let mut exchange = Exchange::pack(halo, Direction::Reverse(how), &[ghosts], true, origin)?;
    let result = exchange.post_beside(halo, ghosts, None, || work(owned.view_mut()))?;
    exchange.finish(halo, 0, owned)?;
    exchange.recycle(halo);
    Ok(result)
}
