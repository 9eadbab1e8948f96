//! The threads that work on one item of a kernel, as the host plays them. `kernels/groups.h` has the GPU's.

use std::ops::Range;

use super::Span;
use crate::element::Wide;

/// The threads that share an item, such as a row. All run the whole kernel, and share out only the spans that it
/// hands to these methods. They must all reach each sum, and all get its result.
pub(crate) trait Group: Copy {
    fn item(self) -> usize;

    /// The number of threads whose partial sums are kept apart.
    fn lanes(self) -> usize;

    /// Whether this is the one thread that writes the item's results.
    #[inline(always)]
    fn leads(self) -> bool {
        true
    }

    /// Waits for the whole group, and sees what it has written. All must reach it.
    #[inline(always)]
    fn meet(self) {}

    /// This thread's share of the span.
    #[inline(always)]
    fn each(self, span: Span) -> Range<usize> {
        span.start..span.end
    }

    /// A term may be taken more than once.
    #[inline(always)]
    fn greatest<V: Copy + PartialOrd>(self, span: Span, least: V, term: impl Fn(usize) -> V) -> V {
        let mut most = least;
        for k in span.start..span.end {
            let value = term(k);
            most = if value > most { value } else { most };
        }
        most
    }

    /// A term may be taken more than once.
    #[inline(always)]
    fn sum<W: Wide>(self, span: Span, term: impl Fn(usize) -> W) -> W {
        self.sum_arrays(span, [W::default()], 1, |k, sum| sum[0] += term(k))[0]
    }

    /// Lets `add` add the terms for each place to the first `len` of `zeros`.
    #[inline(always)]
    fn sum_arrays<W: Wide, const N: usize>(
        self,
        span: Span,
        mut zeros: [W; N],
        len: usize,
        add: impl Fn(usize, &mut [W; N]),
    ) -> [W; N] {
        if self.lanes() > 1 {
            return tree(span, 0..self.lanes(), self.lanes(), len, &add);
        }
        for k in span.start..span.end {
            add(k, &mut zeros);
        }
        zeros
    }
}

/// The sums of some of a GPU's `step` threads, with the roundings that they have there.
fn tree<W: Wide, const N: usize>(
    span: Span,
    lanes: Range<usize>,
    step: usize,
    len: usize,
    add: &dyn Fn(usize, &mut [W; N]),
) -> [W; N] {
    let mut sums = [W::default(); N];
    if lanes.len() == 1 {
        (span.start + lanes.start..span.end).step_by(step).for_each(|k| add(k, &mut sums));
    } else {
        let middle = lanes.start.midpoint(lanes.end);
        let [low, high] = [lanes.start..middle, middle..lanes.end].map(|half| tree(span, half, step, len, add));
        (0..len).for_each(|k| sums[k] = low[k] + high[k]);
    }
    sums
}

/// One thread. The tag only makes types differ.
#[derive(Clone, Copy)]
pub(crate) struct Serial<const TAG: usize>(pub usize);

impl<const TAG: usize> Group for Serial<TAG> {
    #[inline(always)]
    fn item(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        1
    }
}

/// One thread that sums as `lanes` of a GPU would.
#[derive(Clone, Copy)]
pub(crate) struct Emulated {
    pub item: usize,
    pub lanes: usize,
}

impl Group for Emulated {
    fn item(self) -> usize {
        self.item
    }

    fn lanes(self) -> usize {
        self.lanes
    }
}
