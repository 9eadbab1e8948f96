// Types and arithmetic for generated kernels, on CUDA and HIP alike.
// The generator defines AV_WAVE (lanes in a wavefront), AV_BLOCK (threads in a block) and AV_CUDA.
// Only built-in types appear, because the run-time compilers come without a standard library.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define AV_INLINE __device__ __forceinline__

AV_INLINE double av_from_bits(u64 bits) { return __longlong_as_double((i64)bits); }
AV_INLINE u64 av_bits(double value) { return (u64)__double_as_longlong(value); }

AV_INLINE double av_abs(double a) { return fabs(a); }
AV_INLINE float av_abs(float a) { return fabsf(a); }
AV_INLINE double av_sqrt(double a) { return sqrt(a); }
AV_INLINE float av_sqrt(float a) { return sqrtf(a); }
AV_INLINE double av_fma(double a, double b, double c) { return fma(a, b, c); }
AV_INLINE float av_fma(float a, float b, float c) { return fmaf(a, b, c); }

// Unlike fmin and fmax these keep a NaN. They order the two zeros, so no result depends on order.
template <class T> AV_INLINE T av_min(T a, T b) {
    return a < b || a != a || (a == b && (i64)av_bits(a) < 0) ? a : b;
}
template <class T> AV_INLINE T av_max(T a, T b) {
    return a > b || a != a || (a == b && (i64)av_bits(b) < 0) ? a : b;
}

// A load that marks its data first to leave the cache, so that what is wanted sooner stays. It is plain in
// a whole loop, which may have written the data, and whose data fit in the cache.
template <class T> AV_INLINE T av_last_use(const T* at) {
#if AV_CUDA && !AV_WHOLE_LOOP
    return __ldcs(at);
#else
    return *at;
#endif
}

// A load of data that no kernel of this launch writes, and that is read once in each sweep. Only the
// matrix of a whole loop is small enough to stay in the cache.
template <class T> AV_INLINE T av_stream(const T* at) {
#if AV_CUDA && AV_WHOLE_LOOP
    return __ldg(at);
#else
    return av_last_use(at);
#endif
}

AV_INLINE double av_input(u64 cell, u64 value) { return cell ? *(const double*)cell : av_from_bits(value); }

// Each word carries the tag, so the host needs no order between the two.
AV_INLINE void av_mail(u64 mailbox, u64 tag, double value) {
    volatile u64* words = (volatile u64*)mailbox;
    words[0] = tag << 32 | (av_bits(value) & 0xffffffffu);
    words[1] = tag << 32 | av_bits(value) >> 32;
}
