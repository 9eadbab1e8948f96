//! How many threads and blocks a kernel gets, and the scratch memory that they share.

use super::Target;
use crate::{
    element::Dtype,
    ir::{Arg, Kernel, Node, Step, accumulate::Partial},
};

/// The most blocks that leave partial results. A whole loop has half as many, in two sets.
const MAX_DEPOSITORS: u32 = 1280;
/// Keeps the thread count under HIP's limit of 2^32.
const MAX_BLOCKS: u32 = 1 << 22;

pub(super) const PARTIAL_WORDS: usize = MAX_DEPOSITORS as usize * Kernel::MAX_REDUCTIONS * size_of::<Partial>() / 8;
/// The size of `AvScratch` in `kernels/grid.h`.
pub(crate) const SCRATCH_BYTES: usize = 1024 + 8 * PARTIAL_WORDS;
/// The offset of its `blas_result`.
pub(crate) const BLAS_RESULT: usize = 256;

/// The most bytes in a round for which one cooperative kernel beats a graph of launches.
pub(crate) fn whole_loop_bytes(l2_bytes: u64) -> u64 {
    l2_bytes * 3 / 2
}

/// Whether the kernel needs barriers across its grid.
pub(crate) fn cooperative(kernel: &Kernel) -> bool {
    kernel.repeat.is_some() || kernel.steps.iter().filter(|step| step.extent().is_some()).count() > 1
}

/// Whether one block must finish the kernel after all others are done.
pub(super) fn has_last_block(kernel: &Kernel) -> bool {
    let reduces = |step: &Step| match step {
        Step::Pass(pass) => !pass.reductions.is_empty(),
        other => matches!(other, Step::Project(_)),
    };
    !kernel.outputs.is_empty() || kernel.writes_status() || kernel.steps.iter().any(reduces)
}

/// Threads in a block.
pub(crate) const BLOCK: u32 = 256;
/// How many entries of its row a thread of a sparse product loads at once. They must fit into its registers.
pub(super) fn bands_in_flight(kernel: &Kernel) -> usize {
    let widest = kernel.steps.iter().any(|step| step.ty() == Some(Dtype::C64));
    if widest { 6 } else { 9 }
}

/// The arguments of `__launch_bounds__`. The second, which caps registers, means something else on HIP.
/// A single sweep is fastest with four blocks on a processor; loops and binned sums need more registers.
pub(super) fn launch_bounds(kernel: &Kernel, target: &Target) -> String {
    let blocks = if cooperative(kernel) || kernel.reproducible { 2 } else { 4 };
    target.vendor.pick(format!("{BLOCK}, {blocks}"), BLOCK.to_string())
}

/// Enough positions to keep memory busy, and no more, so that small vectors still spread over the device.
pub(super) fn positions_per_thread(kernel: &Kernel, step: &Step) -> usize {
    let Step::Pass(pass) = step else { return 1 };
    if cooperative(kernel) || pass.nodes.iter().any(|node| matches!(node, Node::Product { .. } | Node::Combine { .. }))
    {
        return 1;
    }
    let loads = pass.nodes.iter().filter(|node| matches!(node, Node::Load { .. } | Node::Gather { .. })).count();
    let doubles: usize = if has_last_block(kernel) { 8 } else { 2 };
    let wanted = doubles * size_of::<f64>() / pass.ty.size();
    wanted.div_ceil(loads.max(1))
}

/// How a launch's words give its number of blocks.
pub(crate) struct Grid {
    /// For each sweep, the word with its length, and the positions that one block takes at a time.
    sweeps: Vec<(Arg, u64)>,
    most: u64,
}

impl Grid {
    /// `resident` is how many of the kernel's blocks the device can hold at once.
    pub fn new(kernel: &Kernel, resident: u32) -> Self {
        let sweep = |step: &Step| Some((step.extent()?, u64::from(BLOCK) * positions_per_thread(kernel, step) as u64));
        let most = if cooperative(kernel) {
            resident.min(MAX_DEPOSITORS / 2)
        } else if has_last_block(kernel) {
            resident.min(MAX_DEPOSITORS)
        } else {
            MAX_BLOCKS
        };
        Self { sweeps: kernel.steps.iter().filter_map(sweep).collect(), most: most.max(1).into() }
    }

    #[inline]
    pub fn blocks(&self, words: &[u64]) -> u32 {
        self.sweeps.iter().fold(1, |blocks, &(len, tile)| words[len].div_ceil(tile).max(blocks)).min(self.most) as u32
    }
}
