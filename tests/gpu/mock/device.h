// The device language, for the host's compiler. Like hipRTC, it has no standard library and no int64_t.
#include "lanes.h"

// Not zero, so that it is no part of the shared memory.
static const Lane* mock_lane = (const Lane*)8;
extern "C" char __bss_start[] __attribute__((visibility("hidden"))), _end[] __attribute__((visibility("hidden")));

typedef __SIZE_TYPE__ size_t;

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __constant__ static const
#define __launch_bounds__(...)
#define threadIdx (mock_lane->thread)
#define blockIdx (mock_lane->block)
#define blockDim (mock_lane->block_size)
#define gridDim (mock_lane->grid_size)

// A loop may be waiting for another block, which has to run meanwhile.
#define while(...) while ((__VA_ARGS__) && (mock_lane->spin(), true))

#define MOCK_MATH(name)                                               \
    inline double name(double a) { return __builtin_##name(a); }      \
    inline float name(float a) { return __builtin_##name##f(a); }     \
    inline float name##f(float a) { return __builtin_##name##f(a); }
namespace mock_math {
MOCK_MATH(fabs) MOCK_MATH(sqrt) MOCK_MATH(exp) MOCK_MATH(log) MOCK_MATH(sin) MOCK_MATH(cos)
inline double pow(double a, double b) { return __builtin_pow(a, b); }
inline float powf(float a, float b) { return __builtin_powf(a, b); }
inline double atan2(double a, double b) { return __builtin_atan2(a, b); }
inline double copysign(double a, double b) { return __builtin_copysign(a, b); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
}  // namespace mock_math
using namespace mock_math;

struct float2 { float x, y; };
struct double2 { double x, y; };

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline void __threadfence() {}
inline void __threadfence_system() {}
inline void __syncthreads() { mock_lane->barrier(); }

template <class T> T atomicAdd(T* at, T amount) {
    const T before = *at;
    *at += amount;
    return before;
}

inline void atomicOr(unsigned* at, unsigned bits) { *at |= bits; }
inline void atomicMax(unsigned* at, unsigned value) { *at = *at < value ? value : *at; }

template <class T> T mock_shuffle_xor(T value, int distance) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = mock_lane->shuffle(bits, (int)(threadIdx.x % MOCK_WAVE) ^ distance);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

#if MOCK_CUDA
template <class T> T __shfl_xor_sync(unsigned, T value, int distance) { return mock_shuffle_xor(value, distance); }
#define __CUDACC_RTC__
inline void __syncwarp(unsigned) { mock_shuffle_xor(0, 0); }
template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }
template <class T> T __ldcg(const T* at) { return *at; }
#else
inline void __builtin_amdgcn_fence(int, const char*) {}
inline void __builtin_amdgcn_wave_barrier() { mock_shuffle_xor(0, 0); }
template <class T> T __shfl_xor(T value, int distance) { return mock_shuffle_xor(value, distance); }
#endif

template <auto KERNEL> struct MockEntry;

template <class First, class... Second, void (*KERNEL)(First, Second...)> struct MockEntry<KERNEL> {
    static void run(const Lane* lane, const void* words) {
        mock_lane = lane;
        KERNEL(*(const First*)words, *(const Second*)((const First*)words + 1)...);
    }
    static constexpr Entry entry = {
        run, 1 + sizeof...(Second), {sizeof(First) / 8, sizeof(Second) / 8 ...}, __bss_start, _end};
};

#define MOCK_EXPORT(name) \
    extern "C" __attribute__((visibility("default"))) const Entry mock_##name = MockEntry<name>::entry;
