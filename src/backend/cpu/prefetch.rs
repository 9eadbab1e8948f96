//! Asks for the arrays of a matrix before the product needs them.

use std::sync::LazyLock;

use super::LINE;
use crate::{host::fetch, ir::sliced::LANES};

/// How to read ahead in an array that is read from front to back.
#[derive(Clone, Copy)]
pub(super) enum Prefetch {
    /// A little ahead, past the page ends at which a core's own prefetcher stops.
    Near,
    /// The next region, in four streams. One core draws a fifth more from memory this way than in one
    /// stream, but loses as much on an array that is in a cache already.
    Far,
    /// A few bands ahead along one of many diagonals, each of which is a stream of its own.
    Along,
    /// The same, but closer and into the L1 cache.
    Close,
}

/// How to prefetch diagonals, or `None` on a core that reads a dozen streams from memory slower than one. Storing
/// half of a symmetric matrix by diagonals makes CG twice as fast on a Xeon, 1.5 times on Zen 5, and slower on Zen 3.
static MANY_STREAMS: LazyLock<Option<Prefetch>> = LazyLock::new(|| {
    #[cfg(target_arch = "x86_64")]
    {
        const ZEN_5: u32 = 0x1a;
        #[allow(unused_unsafe, reason = "newer compilers know that it is safe")]
        // SAFETY: every x86-64 has this instruction.
        let [vendor, version] = [0, 1].map(|leaf| unsafe { std::arch::x86_64::__cpuid(leaf) });
        match (&vendor.ebx.to_le_bytes(), (version.eax >> 8 & 0xf) + (version.eax >> 20 & 0xff)) {
            (b"Genu", _) => Some(Prefetch::Along),
            (b"Auth", ZEN_5..) => Some(Prefetch::Close),
            _ => None,
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    None
});

/// Whether it pays to store half of a symmetric matrix.
pub(crate) fn follows_many_streams() -> bool {
    MANY_STREAMS.is_some()
}

impl Prefetch {
    pub fn for_bytes(bytes: usize) -> Self {
        if bytes < 16 << 20 { Self::Near } else { Self::Far }
    }

    pub fn for_diagonals() -> Self {
        MANY_STREAMS.unwrap_or(Self::Along)
    }

    /// To be called for each band, with where it starts.
    #[inline(always)]
    pub fn band<T>(self, at: *const T) {
        self.entries(at, LANES);
    }

    /// The same for a band of at most `count` entries.
    #[inline(always)]
    pub fn entries<T>(self, at: *const T, count: usize) {
        const REGION: usize = 64 << 10;
        const QUARTER: usize = REGION / 4;
        /// Keeps the streams in different cache sets.
        const STAGGER: usize = 17 * LINE;
        let (at, offset) = (at.addr(), at.addr() % REGION);
        let lines = 0..(count * size_of::<T>()).div_ceil(LINE);
        match self {
            Self::Near => lines.for_each(|line| fetch::<true>(at + 2048 + line * LINE)),
            Self::Along => lines.for_each(|line| fetch::<false>(at + 1024 + line * LINE)),
            Self::Close => lines.for_each(|line| fetch::<true>(at + 512 + line * LINE)),
            Self::Far => {
                for stream in 0..4 {
                    fetch::<false>(at - offset + REGION + stream * QUARTER + (offset / 4 + stream * STAGGER) % QUARTER);
                }
            }
        }
    }
}
