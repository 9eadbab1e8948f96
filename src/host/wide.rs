//! Plain loops, compiled a second time for wider vector registers.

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
