// rocBLAS, with its habits: the norm sums plain squares, and an axpy by zero does nothing.
#include <cmath>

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

template <class T> static int axpy(Handle* handle, int64_t n, const T* alpha, const T* x, T* y) {
    LOCKED;
    if (handle->scalars_on_device) broken_rule("axpy's coefficient is on the host");
    count("blas_calls");
    return enqueue(handle->stream, [n, a = *alpha, x = device_view(x), y = device_view(y)] {
        for (int64_t i = 0; i < n && a != 0; ++i) y[i] = std::fma(a, x[i], y[i]);
    });
}

template <class T> static int reduce(Handle* handle, int64_t n, const T* x, const T* y, T* result, bool root) {
    LOCKED;
    if (!handle->scalars_on_device) broken_rule("a result on the host blocks");
    if (handle->atomics) broken_rule("atomics change a sum from run to run");
    count("blas_calls");
    return enqueue(handle->stream, [n, root, x = device_view(x), y = device_view(y), result = device_view(result)] {
        // The range of T, with the accuracy of a tree.
        long double sum = 0;
        for (int64_t i = 0; i < n; ++i) sum += T(x[i] * y[i]);
        *result = root ? std::sqrt(T(sum)) : T(sum);
    });
}

#define ROUTINES(letter, T, suffix, Int)                                                                  \
    API rocblas_##letter##axpy##suffix(Handle* h, Int n, const T* a, const T* x, Int, T* y, Int) {        \
        return axpy(h, n, a, x, y);                                                                       \
    }                                                                                                     \
    API rocblas_##letter##dot##suffix(Handle* h, Int n, const T* x, Int, const T* y, Int, T* result) {    \
        return reduce(h, n, x, y, result, false);                                                         \
    }                                                                                                     \
    API rocblas_##letter##nrm2##suffix(Handle* h, Int n, const T* x, Int, T* result) {                    \
        return reduce(h, n, x, x, result, true);                                                          \
    }

ROUTINES(s, float, , int)
ROUTINES(d, double, , int)
ROUTINES(s, float, _64, int64_t)
ROUTINES(d, double, _64, int64_t)
