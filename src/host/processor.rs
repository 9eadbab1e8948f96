//! What plain loops need from the processor: wider vector registers, and reading ahead.

use super::LINE;

/// Runs `work` with AVX2 if the processor has it. `work` and its inner loops must be `#[inline(always)]`. Nothing is
/// fused or reordered, so the bits are the same either way.
#[inline(always)]
pub(crate) fn with_wide_registers<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = pulp::x86::V3::try_new() {
        return avx2.vectorize(work);
    }
    work()
}

/// Asks for the cache line at any address, valid or not, for the L1 cache if `NEAR` and else for the L2.
#[inline(always)]
pub(crate) fn fetch<const NEAR: bool>(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has these instructions, and they never fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        let at = std::ptr::without_provenance(address);
        if NEAR { _mm_prefetch::<_MM_HINT_T0>(at) } else { _mm_prefetch::<_MM_HINT_T1>(at) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// For a loop that is at entry `at`, and takes `count` more in each round. A core's own prefetcher stops at the end of
/// each page, which costs a sparse product a third of its speed.
#[inline(always)]
pub(crate) fn read_ahead<T>(entries: &[T], at: usize, count: usize) {
    const DISTANCE: usize = 2048;
    for line in 0..(count * size_of::<T>()).div_ceil(LINE) {
        fetch::<true>(entries.as_ptr().addr() + at * size_of::<T>() + DISTANCE + line * LINE);
    }
}
