//! How many threads and blocks a kernel gets, and the scratch memory that they share.

use super::{Target, Vendor};
use crate::ir::{Dtype, Kernel, Node, Step, accumulate::Partial};

/// The most blocks that leave partial results. A whole loop has half as many, in two sets.
const MAX_DEPOSITORS: u32 = 1280;
/// Keeps the thread count under HIP's limit of 2^32.
const MAX_BLOCKS: u32 = 1 << 22;

pub(super) const PARTIAL_WORDS: usize = MAX_DEPOSITORS as usize * Kernel::MAX_REDUCTIONS * size_of::<Partial>() / 8;
/// The size of `AvScratch` in `kernels/grid.h`.
pub(crate) const SCRATCH_BYTES: usize = 1024 + 8 * PARTIAL_WORDS;
/// The offset of its `blas_result`.
pub(crate) const BLAS_RESULT: usize = 256;

macro_rules! knob {
    ($name:literal, $default:expr) => {{
        static VALUE: std::sync::LazyLock<usize> =
            std::sync::LazyLock::new(|| std::env::var($name).ok().and_then(|v| v.parse().ok()).unwrap_or($default));
        *VALUE
    }};
}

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
pub(crate) fn block(kernel: &Kernel) -> u32 {
    let _ = kernel;
    256
}

/// The arguments of `__launch_bounds__`. The second, which caps registers, means something else on HIP.
pub(super) fn launch_bounds(kernel: &Kernel, target: &Target) -> String {
    let blocks = if cooperative(kernel) {
        2
    } else if kernel.reproducible {
        2
    } else {
        knob!("AV_MIN", 4)
    };
    match target.vendor {
        Vendor::Cuda => format!("{}, {blocks}", block(kernel)),
        Vendor::Hip => block(kernel).to_string(),
    }
}

/// How many entries of its row a thread of a sparse product loads at once.
pub(super) fn bands_in_flight(kernel: &Kernel) -> usize {
    if cooperative(kernel) { knob!("AV_LOOP_BANDS", 9) } else { knob!("AV_BANDS", 9) }
}

/// Enough positions to keep memory busy, and no more, so that small vectors still spread over the device.
pub(super) fn positions_per_thread(kernel: &Kernel, step: &Step) -> usize {
    let Step::Pass(pass) = step else { return 1 };
    if pass.nodes.iter().any(|node| matches!(node, Node::Product { .. } | Node::Combine { .. })) {
        return 1;
    }
    if cooperative(kernel) {
        return knob!("AV_LOOP_UNROLL", 1);
    }
    let loads = pass.nodes.iter().filter(|node| matches!(node, Node::Load { .. } | Node::Gather { .. })).count();
    let doubles = if has_last_block(kernel) { knob!("AV_FOLD_UNROLL", 8) } else { knob!("AV_UNROLL", 2) };
    let wanted = if pass.ty == Dtype::F32 { 2 * doubles } else { doubles };
    wanted.div_ceil(loads.max(1))
}

/// Blocks in a launch, given how many the device can hold at once.
pub(crate) fn grid(kernel: &Kernel, words: &[u64], resident: u32) -> u32 {
    let threads = u64::from(block(kernel));
    let blocks_for = |step: &Step| {
        let blocks = words[step.extent()?].div_ceil(threads * positions_per_thread(kernel, step) as u64);
        Some(blocks)
    };
    let wanted = kernel.steps.iter().filter_map(blocks_for).max().unwrap_or(1);
    let most = if cooperative(kernel) {
        resident.min(MAX_DEPOSITORS / 2)
    } else if has_last_block(kernel) {
        resident.min(MAX_DEPOSITORS)
    } else {
        MAX_BLOCKS
    };
    wanted.clamp(1, u64::from(most.max(1))) as u32
}
