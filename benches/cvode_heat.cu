// CVODE on a heat problem with a CUDA right-hand side: our N_Vector beside the same vector on cuBLAS.
// docs/sundials.md has the command and the results.
#include <ambivec_sundials.h>
#include <cublas_v2.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <unordered_map>

#include "../examples/c/heat.h"
#include "../examples/c/try.h"

static cudaStream_t stream;

__global__ static void rate_kernel(const double *u, double *rate, int n) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < n * n) rate[at] = heat_rate(u, n, at);
}

static int launch_rate(const double *u, double *rate, void *data) {
  int n = static_cast<Heat *>(data)->n;
  rate_kernel<<<(n * n + 255) / 256, 256, 0, stream>>>(u, rate, n);
  return cudaGetLastError() == cudaSuccess ? 0 : -1;
}

static int rate_through_views(double, N_Vector u, N_Vector rate, void *data) {
  return launch_rate(N_VGetView_Ambivec(u, AMBIVEC_DEVICE, AMBIVEC_READ),
                     N_VGetView_Ambivec(rate, AMBIVEC_DEVICE, AMBIVEC_WRITE), data);
}

// The peer does all that cuBLAS can on raw pointers, which it asks for once, and so pays none of our bookkeeping.
// The few operations that cuBLAS lacks stay ours, in the same stream.
namespace peer {
static cublasHandle_t blas;
static std::unordered_map<N_Vector, double *> addresses;
static double *scratch;

static double *at(N_Vector v) {
  double *&address = addresses[v];
  return address ? address : address = N_VGetDeviceArrayPointer(v);
}

static int size(N_Vector v) { return static_cast<int>(N_VGetLength(v)); }

static void linear_sum(double a, N_Vector x, double b, N_Vector y, N_Vector z) {
  int n = size(z);
  if (z == y && b == 1) {
    TRY(cublasDaxpy(blas, n, &a, at(x), 1, at(z), 1));
  } else if (z == x && a == 1) {
    TRY(cublasDaxpy(blas, n, &b, at(y), 1, at(z), 1));
  } else {
    TRY(cublasDgeam(blas, CUBLAS_OP_N, CUBLAS_OP_N, n, 1, &a, at(x), n, &b, at(y), n, at(z), n));
  }
}

static void scale(double c, N_Vector x, N_Vector z) {
  if (x == z) {
    TRY(cublasDscal(blas, size(z), &c, at(z), 1));
  } else if (c == 1) {
    TRY(cublasDcopy(blas, size(z), at(x), 1, at(z), 1));
  } else {
    linear_sum(c, x, 0, x, z);
  }
}

static void multiply(N_Vector x, N_Vector y, double *z) {
  int n = size(x);
  TRY(cublasDdgmm(blas, CUBLAS_SIDE_LEFT, n, 1, at(x), n, at(y), 1, z, n));
}

static double dot_of(int n, const double *x, const double *y) {
  double result;
  TRY(cublasDdot(blas, n, x, 1, y, 1, &result));
  return result;
}

// By a dot product, which is faster than cuBLAS's norm.
static double wrms_norm(N_Vector x, N_Vector w) {
  multiply(x, w, scratch);
  return std::sqrt(dot_of(size(x), scratch, scratch) / size(x));
}

static int rate(double, N_Vector u, N_Vector rate, void *data) { return launch_rate(at(u), at(rate), data); }

static void take_over(N_Vector u) {
  addresses.clear();
  u->ops->nvlinearsum = linear_sum;
  u->ops->nvscale = scale;
  u->ops->nvprod = [](N_Vector x, N_Vector y, N_Vector z) { z == y ? multiply(y, x, at(z)) : multiply(x, y, at(z)); };
  u->ops->nvdotprod = [](N_Vector x, N_Vector y) { return dot_of(size(x), at(x), at(y)); };
  u->ops->nvwrmsnorm = wrms_norm;
  // SUNDIALS makes these from the ones above.
  u->ops->nvlinearcombination = nullptr;
  u->ops->nvscaleaddmulti = nullptr;
  u->ops->nvscalevectorarray = nullptr;
}
}  // namespace peer

struct Result {
  double seconds, norm;
  long steps, iterations;
  int64_t copied, waits;
};

static Result run(const ambivec_context *context, const ambivec_queue *queue, SUNContext sunctx, int n,
                  bool on_cublas) {
  N_Vector u = N_VNew_Ambivec(n * n, queue, sunctx);
  if (on_cublas) peer::take_over(u);
  Heat heat;
  Result result;
  ambivec_ledger *before, *during;
  int64_t up;
  TRY(heat_begin(&heat, n, on_cublas ? peer::rate : rate_through_views, u));
  TRY(ambivec_queue_wait(queue));
  TRY(ambivec_ledger_create(context, nullptr, &before));
  auto start = std::chrono::steady_clock::now();
  // The same stiffness at every size, and so about the same steps.
  TRY(heat_advance(&heat, 2000.0 / n / n, u));
  TRY(cudaStreamSynchronize(stream));
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  TRY(ambivec_ledger_create(context, before, &during));
  TRY(ambivec_ledger_query(during, "bytes_to_host", &result.copied));
  TRY(ambivec_ledger_query(during, "bytes_to_device", &up));
  TRY(ambivec_ledger_query(during, "host_waits", &result.waits));
  result.copied += up;
  result.norm = std::sqrt(N_VDotProd(u, u));
  CVodeGetNumSteps(heat.cvode, &result.steps);
  CVodeGetNumLinIters(heat.cvode, &result.iterations);
  TRY(ambivec_ledger_destroy(&before));
  TRY(ambivec_ledger_destroy(&during));
  heat_end(&heat);
  N_VDestroy(u);
  return result;
}

int main() {
  const int sizes[] = {128, 512, 2048};
  ambivec_context *context;
  ambivec_queue *queue;
  SUNContext sunctx;
  TRY(ambivec_context_create("cuda:0", nullptr, &context));
  TRY(ambivec_context_queue(context, &queue));
  TRY(ambivec_queue_stream(queue, &stream));
  TRY(SUNContext_Create(0, &sunctx));
  TRY(cublasCreate(&peer::blas));
  TRY(cublasSetStream(peer::blas, stream));
  TRY(cudaMalloc(&peer::scratch, sizeof(double) * sizes[2] * sizes[2]));
  printf("%9s %8s %9s %6s %10s %13s %10s %18s\n", "unknowns", "vector", "ms", "steps", "iterations", "bytes copied",
         "our waits", "norm");
  for (int n : sizes) {
    // The best of four, taken in turn. The first compiles kernels.
    Result best[2];
    for (int round = 0; round < 4; round++) {
      for (int on_cublas = 0; on_cublas < 2; on_cublas++) {
        Result result = run(context, queue, sunctx, n, on_cublas);
        if (round == 0 || result.seconds < best[on_cublas].seconds) best[on_cublas] = result;
      }
    }
    for (const Result &r : best)
      printf("%9d %8s %9.1f %6ld %10ld %13ld %10ld %18.10e\n", n * n, &r == best ? "ambivec" : "cuBLAS",
             r.seconds * 1e3, r.steps, r.iterations, (long)r.copied, (long)r.waits, r.norm);
    fflush(stdout);
  }
  return N_VTakeStatus_Ambivec();
}
