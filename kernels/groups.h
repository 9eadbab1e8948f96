// What kernels that are translated from Rust find built in: its numbers, slices, and `Group` and `Out` of
// src/primitives. Each follows its Rust namesake.

#define AV_INLINE __device__ __forceinline__
#define AV_THREADS 256

typedef bool av_bool;
typedef unsigned av_u32;
typedef unsigned long long av_u64, av_usize;
typedef float av_f32;
typedef double av_f64;
typedef av_usize av_Size;

constexpr av_u32 av_u32_MAX = ~0u;
constexpr av_f64 av_f64_MAX = 0x1.fffffffffffffp1023;

template <class T, class Wide> AV_INLINE T av_narrow(Wide a) { return (T)a; }
template <class T> AV_INLINE T av_of_real(double a) { return (T)a; }
template <class T> AV_INLINE T av_from_f64_parts(double real, double imaginary) {
    if constexpr (__is_class(T)) return T(real, imaginary); else return (T)real;
}
AV_INLINE double av_re(double a) { return a; }
AV_INLINE double av_over(double a, double b) { return a / b; }
AV_INLINE double av_widen(double a) { return a; }
AV_INLINE double av_abs(double a) { return fabs(a); }
AV_INLINE double av_sqrt(double a) { return sqrt(a); }
AV_INLINE bool av_is_finite(double a) { return fabs(a) <= av_f64_MAX; }
AV_INLINE av_u32 av_count_ones(av_u32 a) { return __popc(a); }
AV_INLINE av_u32 av_wrapping_add(av_u32 a, av_u32 b) { return a + b; }
AV_INLINE av_u32 av_wrapping_mul(av_u32 a, av_u32 b) { return a * b; }
template <class T, class U> AV_INLINE T av_min(T a, U b) { return b < a ? b : a; }
template <class T, class U> AV_INLINE T av_max(T a, U b) { return b > a ? b : a; }
AV_INLINE bool av_not(bool a) { return !a; }
template <class T> AV_INLINE T av_not(T a) { return ~a; }

template <class T, av_usize N> struct av_Array {
    T entries[N];
    AV_INLINE T& operator[](av_usize at) { return entries[at]; }
    AV_INLINE T operator[](av_usize at) const { return entries[at]; }
};

// Nothing writes a slice during the launch, which lets the compiler move its loads past stores.
template <class T> struct av_Slice {
    const T* entries;
#ifdef __CUDACC_RTC__
    AV_INLINE T operator[](av_usize at) const { return __ldg(entries + at); }
#else
    AV_INLINE T operator[](av_usize at) const { return entries[at]; }
#endif
};

template <class T> struct av_Out {
    typedef T Entry;
    T* entries;
};
template <class T> using av_InOut = av_Out<T>;
template <class T> using av_Update = av_Out<T>;

template <class T> AV_INLINE T av_get(av_Out<T> out, av_usize at) { return out.entries[at]; }
template <class T> AV_INLINE void av_set(av_Out<T> out, av_usize at, typename av_Out<T>::Entry value) { out.entries[at] = value; }
AV_INLINE av_u32 av_fetch_add(av_Out<av_u32> out, av_usize at, av_u32 value) { return atomicAdd(out.entries + at, value); }
AV_INLINE void av_raise(av_Out<av_u32> out, av_usize at, av_u32 value) { atomicMax(out.entries + at, value); }

// The threads that share an item: a power of two of at most 32, or a whole block.
struct av_Group {
    av_usize item;
    av_u32 lane, lanes;
};

AV_INLINE av_usize av_item(av_Group group) { return group.item; }
AV_INLINE bool av_leads(av_Group group) { return group.lane == 0; }

struct av_Steps {
    av_usize at, limit;
    av_u32 step;
    AV_INLINE av_Steps begin() const { return *this; }
    AV_INLINE av_usize end() const { return limit; }
    AV_INLINE av_usize operator*() const { return at; }
    AV_INLINE void operator++() { at += step; }
    AV_INLINE bool operator!=(av_usize end) const { return at < end; }
};

template <class Span> AV_INLINE av_Steps av_each(av_Group group, Span span) {
    return {span.start_ + group.lane, span.end_, group.lanes};
}

// The group's threads among the 32 around this one.
AV_INLINE av_u32 av_mask(av_Group group) {
    return group.lanes >= 32 ? ~0u : ((1u << group.lanes) - 1) << (threadIdx.x % 32 - group.lane);
}

// Waits for the whole group, and sees what it has written.
AV_INLINE void av_meet(av_Group group) {
    if (group.lanes > 32) return __syncthreads();
#ifdef __CUDACC_RTC__
    __syncwarp(av_mask(group));
#else
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
#endif
}

// Merges neighbours, then neighbouring pairs, and so on. All threads of the group get the result.
template <class T, class Merge> AV_INLINE T av_across(av_Group group, T value, Merge merge) {
#pragma unroll 1
    for (av_u32 distance = 1; distance < av_min(group.lanes, 32u); distance *= 2) {
#ifdef __CUDACC_RTC__
        value = merge(value, __shfl_xor_sync(av_mask(group), value, distance));
#else
        value = merge(value, __shfl_xor(value, distance));
#endif
    }
    if (group.lanes <= 32) return value;
    __shared__ T of[AV_THREADS / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) of[threadIdx.x / 32] = value;
    __syncthreads();
    return merge(merge(merge(of[0], of[1]), merge(of[2], of[3])), merge(merge(of[4], of[5]), merge(of[6], of[7])));
}

// A thread takes four terms at a time, so that their loads are in flight together. Past the end it repeats the first.
template <class Span, class T, class Term, class Merge>
AV_INLINE T av_fold(av_Group group, Span span, T value, Term term, Merge merge) {
#pragma unroll 1
    for (av_usize first = span.start_ + group.lane; first < span.end_; first += 4 * group.lanes) {
        const av_u32 left = (av_u32)(span.end_ - first);
        T terms[4];
#pragma unroll
        for (av_u32 k = 0; k < 4; ++k) terms[k] = term(first + (k * group.lanes < left ? k * group.lanes : 0));
#pragma unroll
        for (av_u32 k = 0; k < 4; ++k) value = k * group.lanes < left ? merge(value, terms[k]) : value;
    }
    return av_across(group, value, merge);
}

struct av_Plus {
    template <class T> AV_INLINE T operator()(T a, T b) const { return a + b; }
};

template <class Span, class Term> AV_INLINE auto av_sum(av_Group group, Span span, Term term) {
    return av_fold(group, span, (decltype(term(0)))0, term, av_Plus{});
}

template <class Span, class T, class Term> AV_INLINE T av_greatest(av_Group group, Span span, T least, Term term) {
    return av_fold(group, span, least, term, [](T a, T b) { return av_max(a, b); });
}

template <class Span, class Sums, class Add>
AV_INLINE Sums av_sum_arrays(av_Group group, Span span, Sums sums, av_usize len, Add add) {
#pragma unroll 1
    for (av_usize k : av_each(group, span)) add(k, sums);
#pragma unroll
    for (av_usize k = 0; k < len; ++k) sums[k] = av_across(group, sums[k], av_Plus{});
    return sums;
}

// The parameters of `Items` come first. The first blocks each take one item of a long row.
#define AV_ENTRY(...)                                                                                              \
    AV_INLINE void AV_NAME(av_usize items, av_u32 log_lanes, av_u32 per_row, av_u32 longest, av_u32 long_items, \
                           av_usize, const void* row_starts, const void* long_rows, __VA_ARGS__)
#define AV_ENTER                                                                                                   \
    av_Group group;                                                                                                \
    if (!av_enter(group, items, log_lanes, per_row, longest, long_items, (const av_u32*)row_starts, (const av_u32*)long_rows)) return;

AV_INLINE bool av_enter(av_Group& group, av_usize items, av_u32 log_lanes, av_u32 per_row, av_u32 longest,
                        av_u32 long_items, const av_u32* starts, const av_u32* long_rows) {
    if (blockIdx.x < long_items) {
        group = {(av_usize)long_rows[blockIdx.x / per_row] * per_row + blockIdx.x % per_row, threadIdx.x, AV_THREADS};
        return true;
    }
    const av_usize item = ((av_usize)(blockIdx.x - long_items) * AV_THREADS + threadIdx.x) >> log_lanes;
    group = {item, threadIdx.x & ((1u << log_lanes) - 1), 1u << log_lanes};
    if (item >= items) return false;
    return long_items == 0 || starts[(av_u32)item / per_row + 1] - starts[(av_u32)item / per_row] <= longest;
}
