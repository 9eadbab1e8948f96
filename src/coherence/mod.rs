//! Who holds fresh data, and who must wait for whom. Pure state: nothing here calls a device.
//!
//! A buffer is a list of spans, split wherever two accesses differed and joined again when they agree.
//! An access asks two questions and then leaves a note:
//!
//! 1. [`Coherence::missing`]: which bytes must first be copied from the other side, or zeroed?
//! 2. [`Coherence::conflicts`]: which queued work must end first? A read follows the last writer; a
//!    write follows that and every reader since.
//! 3. [`Coherence::note`].
//!
//! A copy between the sides is two such accesses, a read of one side and a refresh of the other, so an
//! unfinished upload holds back a host write like any other reader. An aliased buffer has one side
//! under both names: nothing is ever missing there, and every conflict still stands.

mod hazards;
#[cfg(test)]
mod tests;

use std::ops::Range;

use hazards::Hazards;
#[cfg(test)]
pub(crate) use hazards::Rule;
pub(crate) use hazards::{Actor, Stamp, Stamps};
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Host,
    Device,
}

impl Side {
    pub fn other(self) -> Self {
        if self == Self::Host { Self::Device } else { Self::Host }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Read,
    ReadWrite,
    /// Sets every byte without reading any.
    Write,
}

impl Mode {
    pub fn reads(self) -> bool {
        self != Self::Write
    }

    pub fn writes(self) -> bool {
        self != Self::Read
    }

    /// The bytes that move when an array of `bytes` is used so.
    pub fn traffic(self, bytes: usize) -> usize {
        if self == Self::ReadWrite { 2 * bytes } else { bytes }
    }
}

/// What an access did to its side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    /// New values: the other side is stale now.
    Change,
    /// The same values, by a copy or by zeroing.
    Refresh,
}

impl From<Mode> for Effect {
    fn from(mode: Mode) -> Self {
        if mode.writes() { Self::Change } else { Self::Read }
    }
}

/// Bytes that a side lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    pub range: Range<usize>,
    /// Nothing has been written there yet; otherwise the other side has the values.
    pub zero: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Copy {
    fresh: bool,
    hazards: Hazards,
}

/// Bytes in one state, from the end of the span before.
#[derive(Clone, Debug)]
struct Span {
    end: usize,
    copies: [Copy; 2],
}

impl Span {
    #[inline]
    fn note(&mut self, own: usize, effect: Effect, stamp: Option<Stamp>) {
        self.copies[own].hazards.note(effect != Effect::Read, stamp);
        self.copies[own].fresh |= effect != Effect::Read;
        self.copies[1 - own].fresh &= effect != Effect::Change;
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Coherence {
    spans: SmallVec<[Span; 1]>,
    aliased: bool,
}

impl Coherence {
    /// A buffer of zeros that no side holds yet.
    pub fn new(bytes: usize, aliased: bool) -> Self {
        Self { spans: smallvec![Span { end: bytes, copies: Default::default() }], aliased }
    }

    fn index(&self, side: Side) -> usize {
        if self.aliased { 0 } else { side as usize }
    }

    /// The spans that meet `range`, each with its share of it.
    fn within(&self, range: Range<usize>) -> impl Iterator<Item = (Range<usize>, &Span)> {
        let mut start = range.start;
        self.spans[self.spans.partition_point(|span| span.end <= start)..].iter().map_while(move |span| {
            let share = start..span.end.min(range.end);
            start = span.end;
            (!share.is_empty()).then_some((share, span))
        })
    }

    pub fn missing(&self, side: Side, range: Range<usize>) -> Vec<Gap> {
        let mut gaps: Vec<Gap> = Vec::new();
        for (range, span) in self.within(range).filter(|(_, span)| !span.copies[self.index(side)].fresh) {
            let zero = !span.copies[self.index(side.other())].fresh;
            match gaps.last_mut() {
                Some(last) if last.range.end == range.start && last.zero == zero => last.range.end = range.end,
                _ => gaps.push(Gap { range, zero }),
            }
        }
        gaps
    }

    pub fn is_all_fresh(&self, side: Side) -> bool {
        self.spans.iter().all(|span| span.copies[self.index(side)].fresh)
    }

    /// Adds to `waits` the work that must end before `actor` may touch `range`.
    #[inline]
    pub fn conflicts(&self, side: Side, range: Range<usize>, write: bool, actor: Actor, waits: &mut Stamps) {
        if let ([span], false) = (&self.spans[..], range.is_empty()) {
            return span.copies[self.index(side)].hazards.conflicts(write, actor, waits);
        }
        for (_, span) in self.within(range) {
            span.copies[self.index(side)].hazards.conflicts(write, actor, waits);
        }
    }

    /// Notes an access that was ordered after its conflicts: queued as `stamp`, or by the host if none.
    #[inline]
    pub fn note(&mut self, side: Side, range: Range<usize>, effect: Effect, stamp: Option<Stamp>) {
        let own = self.index(side);
        match &mut self.spans[..] {
            _ if range.is_empty() => {}
            [span] if range == (0..span.end) => span.note(own, effect, stamp),
            _ => self.note_part(own, range, effect, stamp),
        }
    }

    #[inline(never)]
    fn note_part(&mut self, own: usize, range: Range<usize>, effect: Effect, stamp: Option<Stamp>) {
        let touched = self.split_at(range.start)..self.split_at(range.end);
        self.spans[touched.clone()].iter_mut().for_each(|span| span.note(own, effect, stamp));
        for right in (touched.start.max(1)..(touched.end + 1).min(self.spans.len())).rev() {
            if self.spans[right - 1].copies == self.spans[right].copies {
                self.spans.remove(right - 1);
            }
        }
    }

    /// Makes `at` the start of a span, and returns that span's index.
    fn split_at(&mut self, at: usize) -> usize {
        let index = self.spans.partition_point(|span| span.end <= at);
        let start = index.checked_sub(1).map_or(0, |before| self.spans[before].end);
        if start == at {
            return index;
        }
        let left = Span { end: at, copies: self.spans[index].copies.clone() };
        self.spans.insert(index, left);
        index + 1
    }

    /// All queued work that touches a side.
    pub fn pending(&self, side: Side) -> Stamps {
        let mut stamps = Stamps::default();
        self.spans.iter().for_each(|span| span.copies[self.index(side)].hazards.all(&mut stamps));
        stamps
    }

    /// Gives a side recycled memory, which its last owner's `pending` work may still touch.
    pub fn inherit(&mut self, side: Side, pending: &Stamps) {
        let own = self.index(side);
        self.spans.iter_mut().for_each(|span| span.copies[own].hazards.inherit(pending));
    }
}
