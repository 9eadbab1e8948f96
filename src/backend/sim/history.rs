//! The accesses that a later one could still race with.
//!
//! Work is checked as it is queued. Nothing can be ordered after work that is queued later, so each
//! new access needs comparing only with earlier ones. The host's own accesses come before all that is
//! queued after them, and are not kept.

use std::fmt;

use super::clock::Clock;
use crate::backend::{Origin, Touch};

/// One operation's use of one range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub touch: Touch,
    pub origin: Origin,
    pub stream: usize,
    /// The operation's number on its stream.
    pub number: u64,
}

impl Access {
    fn is_before(&self, clock: &Clock) -> bool {
        self.number <= clock.get(self.stream)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on stream {}", describe(self.touch, self.origin), self.stream)
    }
}

pub(super) fn describe(touch: Touch, origin: Origin) -> String {
    let verb = if touch.write { "writes" } else { "reads" };
    format!("`{}` at {} {verb} {} bytes at {:#x}", origin.what, origin.site, touch.bytes, touch.at)
}

pub(super) fn end(touch: Touch) -> usize {
    touch.at.saturating_add(touch.bytes)
}

/// Whether two accesses share a byte that one of them writes.
pub(super) fn conflict(a: Touch, b: Touch) -> bool {
    (a.write || b.write) && a.at.max(b.at) < end(a).min(end(b))
}

#[derive(Default)]
pub(super) struct History(Vec<Access>);

impl History {
    /// An earlier access that conflicts with `touch` and does not come before `clock`.
    pub fn rival(&self, touch: Touch, clock: &Clock) -> Option<&Access> {
        self.0.iter().rev().find(|old| !old.is_before(clock) && conflict(old.touch, touch))
    }

    /// Keeps `new`, which happens at `clock`, in place of the accesses that it stands for: whatever
    /// would race with one of those races with `new` as well.
    pub fn add(&mut self, new: Access, clock: &Clock) {
        let (start, stop) = (new.touch.at, end(new.touch));
        self.0.retain(|old| {
            let inside = start <= old.touch.at && end(old.touch) <= stop;
            !(inside && (new.touch.write || !old.touch.write) && old.is_before(clock))
        });
        self.0.push(new);
    }

    /// Drops what the host has waited for.
    pub fn forget_before(&mut self, host: &Clock) {
        self.0.retain(|old| !old.is_before(host));
    }
}
