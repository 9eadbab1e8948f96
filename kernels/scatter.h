// A scatter without atomics: one thread owns each target and takes its sources in order.

template <class T, class Combine>
AV_INLINE void av_scatter(const u32* table, u64 groups, const T* source, T* target, Combine combine) {
    const u32* starts = table + groups;
    const u32* sources = starts + groups + 1;
    for (u64 group = (u64)blockIdx.x * AV_BLOCK + threadIdx.x; group < groups; group += (u64)gridDim.x * AV_BLOCK) {
        T* entry = target + table[group];
        T value = *entry;
#pragma unroll 4
        for (u32 k = starts[group], end = starts[group + 1]; k < end; ++k) value = combine(value, source[sources[k]]);
        *entry = value;
    }
}
