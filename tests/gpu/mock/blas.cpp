// rocBLAS, with its habits: the norm sums plain squares, and an axpy by zero does nothing.
#include <cmath>
#include <complex>

#include "mock.h"

struct Handle {
    Stream* stream = nullptr;
    bool scalars_on_device = false, atomics = true;
};

API rocblas_create_handle(Handle** handle) {
    LOCKED;
    count("blas_handles");
    *handle = new Handle;
    return SUCCESS;
}

API rocblas_destroy_handle(Handle* handle) { return delete handle, synchronize_device(); }
API rocblas_set_stream(Handle* handle, Stream* stream) { return handle->stream = stream, SUCCESS; }
API rocblas_set_pointer_mode(Handle* handle, int mode) { return handle->scalars_on_device = mode, SUCCESS; }
API rocblas_set_atomics_mode(Handle* handle, int mode) { return handle->atomics = mode, SUCCESS; }

template <class T> static T fused(T a, T x, T y) { return std::fma(a, x, y); }
template <class R> static std::complex<R> fused(std::complex<R> a, std::complex<R> x, std::complex<R> y) {
    return {std::fma(a.real(), x.real(), -std::fma(a.imag(), x.imag(), -y.real())),
            std::fma(a.real(), x.imag(), std::fma(a.imag(), x.real(), y.imag()))};
}

enum Reduction { DOT, CONJUGATED_DOT, NORM };

template <class T> static int axpy(Handle* handle, int64_t n, const T* alpha, const T* x, T* y) {
    LOCKED;
    if (handle->scalars_on_device) broken_rule("axpy's coefficient is on the host");
    count("blas_calls");
    return enqueue(handle->stream, [n, a = *alpha, x = device_view(x), y = device_view(y)] {
        for (int64_t i = 0; i < n && a != T(0); ++i) y[i] = fused(a, x[i], y[i]);
    });
}

template <class T, class U> static int reduce(Handle* handle, int64_t n, const T* x, const T* y, U* result, Reduction kind) {
    LOCKED;
    if (!handle->scalars_on_device) broken_rule("a result on the host blocks");
    if (handle->atomics) broken_rule("atomics change a sum from run to run");
    count("blas_calls");
    return enqueue(handle->stream, [n, kind, x = device_view(x), y = device_view(y), result = device_view(result)] {
        // The range of T, with the accuracy of a tree.
        using Sum = std::complex<long double>;
        Sum sum = 0;
        for (int64_t i = 0; i < n; ++i) sum += Sum((kind == DOT ? x[i] : std::conj(x[i])) * y[i]);
        if constexpr (std::is_floating_point_v<U>) {
            *result = kind == NORM ? std::sqrt(U(sum.real())) : U(sum.real());
        } else {
            *result = U(sum);
        }
    });
}

#define AXPY(name, T, Int) \
    API name(Handle* h, Int n, const T* a, const T* x, Int, T* y, Int) { return axpy(h, n, a, x, y); }
#define DOT_AS(kind, name, T, Int) \
    API name(Handle* h, Int n, const T* x, Int, const T* y, Int, T* result) { return reduce(h, n, x, y, result, kind); }
#define NRM2(name, T, R, Int) \
    API name(Handle* h, Int n, const T* x, Int, R* result) { return reduce(h, n, x, x, result, NORM); }

#define ROUTINES(r, c, R, suffix, Int)                                      \
    AXPY(rocblas_##r##axpy##suffix, R, Int)                                 \
    AXPY(rocblas_##c##axpy##suffix, std::complex<R>, Int)                   \
    DOT_AS(DOT, rocblas_##r##dot##suffix, R, Int)                           \
    DOT_AS(DOT, rocblas_##c##dotu##suffix, std::complex<R>, Int)            \
    DOT_AS(CONJUGATED_DOT, rocblas_##c##dotc##suffix, std::complex<R>, Int) \
    NRM2(rocblas_##r##nrm2##suffix, R, R, Int)                              \
    NRM2(rocblas_##r##c##nrm2##suffix, std::complex<R>, R, Int)

ROUTINES(s, c, float, , int)
ROUTINES(d, z, double, , int)
ROUTINES(s, c, float, _64, int64_t)
ROUTINES(d, z, double, _64, int64_t)
