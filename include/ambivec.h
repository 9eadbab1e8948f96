/* The C interface of ambivec. Generated from src/capi: do not edit.
 *
 * A call returns AMBIVEC_OK, or a status whose cause ambivec_message() names. Objects are opaque handles. A call
 * that makes one takes the address of the handle last, and sets it to null if it fails. A call that destroys one takes
 * its address too, sets it to null, and does nothing if it is null already. Objects can be destroyed in any order,
 * except that a vector over the caller's memory goes after its parts and aliases. They can be used from any thread, but
 * not in the child of a fork. A pointer may be null only where its call says so.
 *
 * Releases add calls, constants, options and names to query. They never change or remove one.
 */
#ifndef AMBIVEC_H
#define AMBIVEC_H

#include <stdint.h>

#define AMBIVEC_VERSION_MAJOR 0
#define AMBIVEC_VERSION_MINOR 1

#ifdef __cplusplus
extern "C" {
#endif

/* The handles. Each is described in its section. */
typedef struct ambivec_options ambivec_options;
typedef struct ambivec_context ambivec_context;
typedef struct ambivec_queue ambivec_queue;
typedef struct ambivec_vector ambivec_vector;
typedef struct ambivec_scalar ambivec_scalar;
typedef struct ambivec_columns ambivec_columns;
typedef struct ambivec_indices ambivec_indices;
typedef struct ambivec_kernel ambivec_kernel;
typedef struct ambivec_operator ambivec_operator;
typedef struct ambivec_blocks ambivec_blocks;
typedef struct ambivec_null_space ambivec_null_space;
typedef struct ambivec_constraints ambivec_constraints;
typedef struct ambivec_solver ambivec_solver;
typedef struct ambivec_map ambivec_map;
typedef struct ambivec_exchange ambivec_exchange;
typedef struct ambivec_ledger ambivec_ledger;

/* ==== Status codes and messages */

/* What a call returns. Later releases may add codes, so treat any but AMBIVEC_OK as a failure. */
typedef int32_t ambivec_status;
/* The call did what it says. */
#define AMBIVEC_OK 0
/* An argument makes no sense: a null pointer, a handle of the wrong kind, an unknown option. */
#define AMBIVEC_INVALID 1
/* Operands differ in length, type or context. */
#define AMBIVEC_MISMATCH 2
/* An open view, a loan or another call is using the memory. */
#define AMBIVEC_BUSY 3
/* A device, driver or library is absent, or the handle was made before a fork. */
#define AMBIVEC_UNAVAILABLE 4
/* Host or device memory ran out. Every vector stays usable. */
#define AMBIVEC_OUT_OF_MEMORY 5
/* The device or its driver failed, or a kernel did not compile. */
#define AMBIVEC_DEVICE_FAILED 6
/* A simulated device found two accesses with no order between them. */
#define AMBIVEC_RACE 7
/* A wait or copy happened inside ambivec_strict. */
#define AMBIVEC_NOT_EXPECTED 8
/* MPI failed or is not running, or another rank failed. */
#define AMBIVEC_MPI_FAILED 9
/* A callback returned other than zero. */
#define AMBIVEC_CALLBACK_FAILED 10
/* A solver stopped short of its tolerance. */
#define AMBIVEC_NOT_CONVERGED 11
/* A file could not be read or written. */
#define AMBIVEC_IO_FAILED 12
/* A fault in the library itself. Please report it. */
#define AMBIVEC_INTERNAL 13

/* Why this thread's latest failed call failed. The text lives until the next one fails. */
const char *ambivec_message(void);

/* The release of the library that is loaded, such as "0.1.0". */
const char *ambivec_version(void);

/* Names the source line of this thread's next call, for the ledger and for messages. In C and C++ the macros at
 * the end of the header do this for every call.
 */
void ambivec_at(const char *file, int32_t line);

/* ==== Options */

/* ambivec_options:
 * Names with values. A call that takes options lists those that it knows, refuses others, and takes null for
 * none. It keeps no reference to them.
 */

/* Makes an empty set of options. */
ambivec_status ambivec_options_create(ambivec_options **options);

/* Sets an option, in place of any earlier value. */
ambivec_status ambivec_options_set(ambivec_options *options, const char *name, const char *value);

/* Sets an option to a number. */
ambivec_status ambivec_options_set_number(ambivec_options *options, const char *name, double value);

/* Sets an option to `count` vectors. The options keep an alias of each, and so does what needs them later. */
ambivec_status ambivec_options_set_vectors(ambivec_options *options, const char *name, int64_t count,
                                           ambivec_vector *const *vectors);

/* Frees the options. */
ambivec_status ambivec_options_destroy(ambivec_options **options);

/* ==== Contexts and queues */

/* ambivec_context:
 * A device, with its memory pools, compiled kernels and ledger.
 */

/* ambivec_queue:
 * A stream of work. Work on different queues may overlap, and the library orders it where it touches the same data.
 */

/* Work of the caller's. It returns zero, or else fails the call that ran it. */
typedef int32_t (*ambivec_body)(void *data);

/* Opens "auto", "cpu", "cuda:N", "hip:N", "sim:discrete" or "sim:apu". Null is "auto": the device that the
 * variable AMBIVEC_DEVICE names, or else the first GPU that works, or else the CPU.
 *
 * Options: placement (auto, aliased, mirrored), threads, reproducible (0, 1), blas (auto, always, never) and
 * memory_limit (bytes).
 */
ambivec_status ambivec_context_create(const char *device, const ambivec_options *options, ambivec_context **context);

/* Gives the context's "device" (such as "cuda:0"), "name", "placement" (host-only, aliased or mirrored),
 * "placement_reason" or "fallback_reason" (why "auto" found no GPU, or empty). The text lives as long as the handle.
 */
ambivec_status ambivec_context_query(const ambivec_context *context, const char *name, const char **text);

/* Gives the default queue. The handle belongs to the context's, and goes with it. */
ambivec_status ambivec_context_queue(const ambivec_context *context, ambivec_queue **queue);

/* Gives idle memory back to the driver, which waits for the whole device. */
ambivec_status ambivec_context_trim(const ambivec_context *context);

/* Frees the handle. The device stays open for as long as any object made on it. */
ambivec_status ambivec_context_destroy(ambivec_context **context);

/* Makes another queue. The device prefers work of higher priority, and the default queue has zero. */
ambivec_status ambivec_queue_create(const ambivec_context *context, int32_t priority, ambivec_queue **queue);

/* Makes a queue on the caller's cudaStream_t or hipStream_t, which must outlive it and its vectors. Null is the
 * legacy null stream. The CPU ignores the stream.
 */
ambivec_status ambivec_queue_wrap(const ambivec_context *context, void *stream, ambivec_queue **queue);

/* Sets `*stream` to the queue's cudaStream_t or hipStream_t, or to null on the CPU. */
ambivec_status ambivec_queue_stream(const ambivec_queue *queue, void *stream);

/* Waits for all work queued so far. This is for timing: views and reductions wait for what they need. */
ambivec_status ambivec_queue_wait(const ambivec_queue *queue);

/* Calls `body` once, and merges the operations that it queues on this context into few kernels. A view or a
 * reduction runs what came before it. Each new sequence of operations is compiled once, and cached on disk.
 */
ambivec_status ambivec_queue_record(const ambivec_queue *queue, ambivec_body body, void *data);

/* Frees the handle. The queue lives on in its vectors. */
ambivec_status ambivec_queue_destroy(ambivec_queue **queue);

/* ==== Vectors */

/* The type of the entries of an array. A vector holds any but integers. */
typedef int32_t ambivec_type;
/* double */
#define AMBIVEC_F64 1
/* float */
#define AMBIVEC_F32 2
/* int32_t */
#define AMBIVEC_I32 3
/* int64_t */
#define AMBIVEC_I64 4
/* double complex */
#define AMBIVEC_COMPLEX_F64 5
/* float complex */
#define AMBIVEC_COMPLEX_F32 6

/* ambivec_vector:
 * Numbers with a host side and a device side, which the library keeps in step. An operation goes to the queue of
 * its first vector and returns at once.
 */

/* Makes a vector of zeros. Each side gets its memory when it is first used. */
ambivec_status ambivec_vector_create(const ambivec_queue *queue, ambivec_type element, int64_t length,
                                     ambivec_vector **vector);

/* Makes a vector of zeros with the type, length, queue and distribution of `like`. */
ambivec_status ambivec_vector_create_like(const ambivec_vector *like, ambivec_vector **vector);

/* The same, with entries of another type. */
ambivec_status ambivec_vector_create_as(const ambivec_vector *like, ambivec_type element, ambivec_vector **vector);

/* Makes a handle to `length` entries of `whole` from `start` on, with no copy. Its reductions are over this rank
 * alone.
 */
ambivec_status ambivec_vector_part(const ambivec_vector *whole, int64_t start, int64_t length, ambivec_vector **part);

/* Makes another handle to the same entries, whose operations and device views use `queue`, or the vector's own
 * queue if that is null.
 */
ambivec_status ambivec_vector_alias(const ambivec_vector *vector, const ambivec_queue *queue, ambivec_vector **alias);

/* Gives the vector's "length" on this rank, its "global_length" on all, its "element" type, or the global
 * "first_index" of this rank's entries.
 */
ambivec_status ambivec_vector_query(const ambivec_vector *vector, const char *name, int64_t *value);

/* Frees the handle, unless a view through it is open. The library's memory lives on in parts and aliases, and
 * until its queued work is done. The caller's memory goes back, as ambivec_vector_wrap says; that is refused while
 * it has parts or aliases. If the values cannot be copied back, the handle stays for another try or for
 * ambivec_vector_discard.
 */
ambivec_status ambivec_vector_destroy(ambivec_vector **vector);

/* ==== Views and copies */

/* Where memory is. On the CPU both sides are the same memory. */
typedef int32_t ambivec_side;
/* For host code. */
#define AMBIVEC_HOST 1
/* For work in the stream of the vector's queue. */
#define AMBIVEC_DEVICE 2

/* What will be done to memory. */
typedef int32_t ambivec_access;
/* Only read. */
#define AMBIVEC_READ 1
/* Set all of, and not read first. Nothing is copied, so the old values are unspecified. */
#define AMBIVEC_WRITE 2
/* Read and changed. */
#define AMBIVEC_READ_WRITE 3
/* Added to the access of a loan of host memory: other loans may overlap it, and the caller orders their use. */
#define AMBIVEC_MAY_OVERLAP 4

/* Opens a view: sets `*pointer`, such as a `double *`, to the entries on one side, or to null if there are none.
 *
 * For a host view the host waits, for these entries alone. For a device view only the vector's queue waits, and
 * the work that uses the pointer must go into its stream. Until the view is restored, any call that would write
 * the entries fails with AMBIVEC_BUSY, and if the view may write, so does any that would read them.
 */
ambivec_status ambivec_vector_get(const ambivec_vector *vector, ambivec_side side, ambivec_access access,
                                  void *pointer);

/* Closes the view that `*pointer` came from, and sets `*pointer` to null. Work on a device view must be in the
 * stream by now, but need not be done. On sim:discrete it is an error if the host has used a device view's pointer.
 */
ambivec_status ambivec_vector_restore(const ambivec_vector *vector, void *pointer);

/* Starts the copy that a view of `side` would need, and returns at once. */
ambivec_status ambivec_vector_prefetch(const ambivec_vector *vector, ambivec_side side);

/* Waits until `side` holds the entries, and for no other work. After that a reader outside the queue's stream,
 * such as GPU-aware MPI, can use a view of that side.
 */
ambivec_status ambivec_vector_wait(const ambivec_vector *vector, ambivec_side side);

/* Sets the entries from a host array of the vector's type and length, which is free again on return. */
ambivec_status ambivec_vector_write(ambivec_vector *vector, const void *values);

/* Copies the entries to a host array of the vector's type and length. */
ambivec_status ambivec_vector_read(const ambivec_vector *vector, void *values);

/* ==== The caller's memory */

/* Makes a vector with the type, length, queue and distribution of `like`, whose `side` is the caller's `values`.
 * Nothing is copied, and a `like` that is never used takes no memory. With AMBIVEC_READ the vector is read-only.
 *
 * The caller leaves the memory alone, except through views, until ambivec_vector_destroy gives it back up to date.
 * For host memory that call waits. For device memory only the queue does, so the loan costs no host wait, and work
 * already in the queue's stream may still be writing the values. Loans may overlap only if they are of host memory
 * and to read, or say AMBIVEC_MAY_OVERLAP.
 */
ambivec_status ambivec_vector_wrap(const ambivec_vector *like, ambivec_side side, ambivec_access access, void *values,
                                   ambivec_vector **vector);

/* As ambivec_vector_destroy, but copies nothing back: the caller's memory is idle, with unspecified values. */
ambivec_status ambivec_vector_discard(ambivec_vector **vector);

/* ==== Operations
 *
 * An output may be the very entries of an input, but not overlap them in part. NaN propagates, except that a zero
 * coefficient on the output overwrites it. A reduction waits for its own result alone, and spans all ranks of a
 * distributed vector.
 */

/* Which norm. */
typedef int32_t ambivec_norm_kind;
/* The sum of the absolute values. */
#define AMBIVEC_NORM_1 1
/* The Euclidean norm, free of overflow and underflow. */
#define AMBIVEC_NORM_2 2
/* The largest absolute value. */
#define AMBIVEC_NORM_MAX 3

/* y = a */
ambivec_status ambivec_fill(ambivec_vector *y, double a);

/* y = x. This alone may mix precisions. A real x may go to a complex y. */
ambivec_status ambivec_copy(ambivec_vector *y, const ambivec_vector *x);

/* y = a y */
ambivec_status ambivec_scale(ambivec_vector *y, double a);

/* y = a x + y */
ambivec_status ambivec_axpy(ambivec_vector *y, double a, const ambivec_vector *x);

/* y = a x + b y */
ambivec_status ambivec_axpby(ambivec_vector *y, double a, const ambivec_vector *x, double b);

/* w = a x + b y */
ambivec_status ambivec_waxpby(ambivec_vector *w, double a, const ambivec_vector *x, double b, const ambivec_vector *y);

/* w = x y, entry by entry */
ambivec_status ambivec_multiply(ambivec_vector *w, const ambivec_vector *x, const ambivec_vector *y);

/* w = x / y, entry by entry */
ambivec_status ambivec_divide(ambivec_vector *w, const ambivec_vector *x, const ambivec_vector *y);

/* The dot product of real x and y. */
ambivec_status ambivec_dot(const ambivec_vector *x, const ambivec_vector *y, double *result);

/* The dot product of x with each of `count` vectors, eight to a pass over x. If they are complex, x is conjugated
 * and each result is two doubles.
 */
ambivec_status ambivec_dots(const ambivec_vector *x, int64_t count, ambivec_vector *const *vectors, double *results);

/* A norm of x, or of the entry-wise product of x and `weights` if that is not null. */
ambivec_status ambivec_norm(const ambivec_vector *x, const ambivec_vector *weights, ambivec_norm_kind norm,
                            double *result);

/* ==== Formulas
 *
 * A formula works entry by entry and runs as one kernel, such as "abs(v0) > c0 ? v1 / v0 : 0". It is written as in
 * C, with vectors v0, v1, ..., constants c0, c1, ..., numbers, + - * /, < <= > >= == != (which give 1 or 0), ?:,
 * abs, sqrt, exp, log, pow, min, max and fma. It may have 128 terms. A GPU compiles each formula once, whatever its
 * constants.
 *
 * conj, real, imag and complex(re, im) are for complex numbers, with which real vectors of the same precision may mix.
 * Nothing complex may be ordered, or go to a real vector. A formula with any complex value takes sqrt, log and pow as
 * complex.
 */

/* How ambivec_reduce joins the entries. Each keeps a NaN. */
typedef int32_t ambivec_fold;
/* Their sum. */
#define AMBIVEC_FOLD_SUM 1
/* Their 2-norm. */
#define AMBIVEC_FOLD_NORM 2
/* The least, or infinity if there are none. */
#define AMBIVEC_FOLD_MIN 3
/* The greatest, or minus infinity if there are none. */
#define AMBIVEC_FOLD_MAX 4

/* Sets each entry of y to the formula's. y may be among the vectors. */
ambivec_status ambivec_assign(ambivec_vector *y, const char *formula, int64_t vector_count,
                              ambivec_vector *const *vectors, int64_t constant_count, const double *constants);

/* Joins the formula's entries into one number, with the queue and distribution of the first vector that it names. */
ambivec_status ambivec_reduce(ambivec_fold fold, const char *formula, int64_t vector_count,
                              ambivec_vector *const *vectors, int64_t constant_count, const double *constants,
                              double *result);

/* ==== Scalars on the device
 *
 * A reduction into a scalar returns at once, and later formulas take its result with no wait. In these calls the
 * constants c0, c1, ... of a formula are scalars.
 */

/* ambivec_scalar:
 * A variable for a double or a double complex that may be on a device, and not computed yet.
 */

/* Makes a scalar that holds `value`. */
ambivec_status ambivec_scalar_create(double value, ambivec_scalar **scalar);

/* Sets a scalar to a number. */
ambivec_status ambivec_scalar_set(ambivec_scalar *scalar, double value);

/* Gives its real value, after a wait for that alone. */
ambivec_status ambivec_scalar_get(const ambivec_scalar *scalar, double *value);

/* Sets `result` to a formula of scalars, which it may be among. */
ambivec_status ambivec_scalar_assign(ambivec_scalar *result, const char *formula, int64_t scalar_count,
                                     ambivec_scalar *const *scalars);

/* As ambivec_reduce, into a scalar. */
ambivec_status ambivec_scalar_reduce(ambivec_scalar *result, ambivec_fold fold, const char *formula,
                                     int64_t vector_count, ambivec_vector *const *vectors, int64_t scalar_count,
                                     ambivec_scalar *const *scalars);

/* As ambivec_assign, with scalars. */
ambivec_status ambivec_assign_scalars(ambivec_vector *y, const char *formula, int64_t vector_count,
                                      ambivec_vector *const *vectors, int64_t scalar_count,
                                      ambivec_scalar *const *scalars);

/* Runs `body` at most `limit` times, and stops after the iteration that leaves `stop` other than zero. Once two calls
 * in a row queue the same operations, the device replays them without the host, and `body` is not called again.
 * `stop` and `iterations`, which gets their number, may be null.
 */
ambivec_status ambivec_queue_repeat(const ambivec_queue *queue, int64_t limit, ambivec_body body, void *data,
                                    const ambivec_scalar *stop, int64_t *iterations);

/* Frees the scalar. */
ambivec_status ambivec_scalar_destroy(ambivec_scalar **scalar);

/* ==== Complex numbers
 *
 * The entries of a complex vector or matrix are pairs of a real and an imaginary part, as C's `double complex` is. A
 * call that takes a double works on them too, and these take both parts. A real operator applies to complex vectors of
 * its precision, and so may be the matrix or the preconditioner of a complex solve.
 */

/* y = a */
ambivec_status ambivec_fill_complex(ambivec_vector *y, double a_real, double a_imaginary);

/* y = a x + y */
ambivec_status ambivec_axpy_complex(ambivec_vector *y, double a_real, double a_imaginary, const ambivec_vector *x);

/* w = a x + b y. With one vector for all three and a zero b, it scales that. */
ambivec_status ambivec_waxpby_complex(ambivec_vector *w, double a_real, double a_imaginary, const ambivec_vector *x,
                                      double b_real, double b_imaginary, const ambivec_vector *y);

/* The dot product of x and y, in which x is conjugated unless `conjugates` is zero. */
ambivec_status ambivec_dot_complex(const ambivec_vector *x, const ambivec_vector *y, int32_t conjugates, double *real,
                                   double *imaginary);

/* Sets a scalar to a complex number. */
ambivec_status ambivec_scalar_set_complex(ambivec_scalar *scalar, double real, double imaginary);

/* Gives both parts of its value. */
ambivec_status ambivec_scalar_get_complex(const ambivec_scalar *scalar, double *real, double *imaginary);

/* ==== Multi-vectors */

/* ambivec_columns:
 * Several vectors of one length in one allocation, such as a Krylov basis. One pass serves many of them.
 */

/* Makes `count` columns of zeros, each with the type, length, queue and distribution of `like`. */
ambivec_status ambivec_columns_create(const ambivec_vector *like, int64_t count, ambivec_columns **columns);

/* Makes a handle to a column, counted from zero, with no copy. */
ambivec_status ambivec_columns_column(const ambivec_columns *columns, int64_t index, ambivec_vector **column);

/* Sets each entry of `products` to the dot product of x with that column. There may be more columns than entries. */
ambivec_status ambivec_columns_project(const ambivec_columns *columns, const ambivec_vector *x,
                                       ambivec_vector *products);

/* y = a (the sum of the first columns, each times its entry of `weights`) + b y. y may be a later column. */
ambivec_status ambivec_columns_combine(ambivec_vector *y, double a, const ambivec_columns *columns,
                                       const ambivec_vector *weights, double b);

/* Frees the handle. The memory lives on in the handles to columns. */
ambivec_status ambivec_columns_destroy(ambivec_columns **columns);

/* ==== Gather and scatter */

/* ambivec_indices:
 * Positions in vectors of one length, checked once and kept on the device.
 */

/* How a value meets the entry that it is sent to. */
typedef int32_t ambivec_combine;
/* It replaces the entry. Of several, the last wins. */
#define AMBIVEC_REPLACE 1
/* It is added, in a fixed order. */
#define AMBIVEC_ADD 2
/* The least stays, or NaN if any is. Only a reverse exchange has this and the next. */
#define AMBIVEC_KEEP_MIN 3
/* The greatest stays, or NaN if any is. */
#define AMBIVEC_KEEP_MAX 4

/* Copies `count` positions in vectors of length `bound`. They have the type `index` and count from `base`, 0 or 1. */
ambivec_status ambivec_indices_create(const ambivec_queue *queue, int64_t bound, ambivec_type index, int32_t base,
                                      int64_t count, const void *positions, ambivec_indices **indices);

/* `y[k] = x[indices[k]]` */
ambivec_status ambivec_gather(ambivec_vector *y, const ambivec_vector *x, const ambivec_indices *indices);

/* Sends each `x[k]` to `y[indices[k]]`. */
ambivec_status ambivec_scatter(ambivec_vector *y, const ambivec_vector *x, const ambivec_indices *indices,
                               ambivec_combine combine);

/* Frees the positions, once the work that uses them is done. */
ambivec_status ambivec_indices_destroy(ambivec_indices **indices);

/* ==== The caller's kernels
 *
 * A kernel is a __device__ function in the C++ that CUDA and HIP share. It is compiled at run time, and ordered and
 * recorded like a built-in operation. Its signature lists its parameters, with commas between them:
 *
 * "read double", "write double" or "update double", and the same for float, double complex and float complex: a
 * vector, as a pointer. One to write is wholly set and not read. A complex one converts to a pointer to any type, such
 * as double2. "indices": an ambivec_indices, as const unsigned *. "double", "float", "int32" or "int64".
 */

/* ambivec_kernel:
 * A compiled kernel, for one context.
 */

/* What the CPU and the simulated devices run in place of a whole grid, on any thread. For each parameter it gets the
 * address of the entries or of the number. It must not call this library.
 */
typedef void (*ambivec_host_kernel)(void *data, void *const *arguments);

/* Compiles the function `name` in `source`, or finds it in the cache on disk. The message of a source that does not
 * compile holds the compiler's log. `on_host` may be null if only GPUs run it.
 *
 * Options: block_x (256), block_y and block_z (1), the threads of a block; shared_bytes, its dynamic shared memory.
 */
ambivec_status ambivec_kernel_create(const ambivec_context *context, const char *name, const char *source,
                                     const char *signature, ambivec_host_kernel on_host, void *data,
                                     const ambivec_options *options, ambivec_kernel **kernel);

/* Queues so many blocks of the kernel, behind whatever its arguments conflict with. For each parameter, `arguments`
 * has the handle, or the address of the number. The kernel must stay within its vectors, and write only as its
 * signature says.
 */
ambivec_status ambivec_kernel_launch(const ambivec_kernel *kernel, const ambivec_queue *queue, int64_t blocks_x,
                                     int64_t blocks_y, int64_t blocks_z, void *const *arguments);

/* Frees the handle. Launches that are queued still run, and need `data`. */
ambivec_status ambivec_kernel_destroy(ambivec_kernel **kernel);

/* ==== Operators */

/* ambivec_operator:
 * A linear map: a sparse matrix, a callback or a preconditioner.
 */

/* Sets y to the operator times x, and returns zero. The handles belong to the library and last for this call; x is
 * read-only, and the old entries of y are unspecified.
 *
 * A callback that opens a view or reduces is called for every product. One that only queues operations may be
 * recorded and replayed without being called again, so it must queue the same ones each time.
 */
typedef int32_t (*ambivec_apply)(void *data, const ambivec_queue *queue, const ambivec_vector *x, ambivec_vector *y);

/* Makes an operator that calls `apply` with `data`. It serves as a matrix or as a preconditioner. */
ambivec_status ambivec_operator_create(ambivec_type element, ambivec_apply apply, void *data, ambivec_operator **op);

/* y = op x, on the queue of y. If y is x, that costs a copy. */
ambivec_status ambivec_operator_apply(const ambivec_operator *op, const ambivec_vector *x, ambivec_vector *y);

/* The same with the transpose of a matrix, which the first call stores. It is not conjugated. */
ambivec_status ambivec_operator_apply_transposed(const ambivec_operator *op, const ambivec_vector *x,
                                                 ambivec_vector *y);

/* Gives the operator's "element" type, or its "rows" or "columns" on this rank, which are -1 if it does not know them. */
ambivec_status ambivec_operator_query(const ambivec_operator *op, const char *name, int64_t *value);

/* Gives a text to print, such as the levels of multigrid. It lives until this thread next has anything described. */
ambivec_status ambivec_operator_describe(const ambivec_operator *op, const char **text);

/* Frees the handle. An operator lives on in those that need it. */
ambivec_status ambivec_operator_destroy(ambivec_operator **op);

/* ==== Matrices */

/* Copies a matrix in compressed rows to the device. Row i has the entries from `row_starts[i]` up to
 * `row_starts[i + 1]`, in any order, and duplicates are summed. Both index arrays have the type `index` and count
 * from `base`, 0 or 1.
 *
 * Options: format (sliced, rows); the first has the faster product, and the second is quicker to make and to build
 * multigrid from. block_size, for the format rows. refillable (0, 1). host_copy (0, 1) has no effect.
 */
ambivec_status ambivec_matrix_create(const ambivec_queue *queue, ambivec_type element, int64_t rows, int64_t columns,
                                     ambivec_type index, int32_t base, const void *row_starts,
                                     const void *column_indices, const void *values, const ambivec_options *options,
                                     ambivec_operator **matrix);

/* Makes a matrix of zeros with an entry at each of `count` places, to be refilled. They may repeat, and come in any
 * order, as those of element matrices do. A refill sums them on the device, in that order.
 */
ambivec_status ambivec_matrix_create_triplets(const ambivec_queue *queue, ambivec_type element, int64_t rows,
                                              int64_t columns, ambivec_type index, int32_t base, int64_t count,
                                              const void *row_indices, const void *column_indices,
                                              ambivec_operator **matrix);

/* Gives new values to a matrix that is refillable or made from triplets, in the order of the arrays that it was
 * made from. For a matrix across ranks it is collective.
 */
ambivec_status ambivec_matrix_refill(ambivec_operator *matrix, const ambivec_vector *values);

/* Sets `diagonal` to the diagonal of a matrix. */
ambivec_status ambivec_matrix_diagonal(const ambivec_operator *matrix, ambivec_vector *diagonal);

/* ==== Preconditioners
 *
 * For a matrix across ranks, to make, refresh and apply one is collective. The kinds, with their options:
 *
 * "jacobi": absolute (0, 1) divides by the diagonal's absolute values, which MINRES needs.
 * "chebyshev": degree (1 to 100, by default 3); lower and upper, bounds on the eigenvalues in place of an estimate.
 * "amg": algebraic multigrid. block_size; the vector coordinates, interleaved as the unknowns are, with its dimension;
 * the vectors near_null; threshold; smoother (chebyshev, jacobi) and its steps; precision (double, or the faster
 * single). For a complex matrix it is that of a real counterpart, and those vectors are real.
 * "ilu": fill (0 to 10, by default 1); sweeps, on the triangles in place of exact solves or a GPU's own count.
 * "schur": for a saddle point. split, the unknowns on this rank that the first field has, by default as the signs of
 * the diagonal show; form (upper, lower, diagonal, full); and those of "amg", for the first field.
 * "direct": sparse Cholesky or LU on the host. memory_limit (bytes).
 * "auto": the first that suits the matrix and can be built, with the options of all.
 */

/* Makes a preconditioner for `a`. The first two kinds also take a callback's operator, with its `diagonal`. For a
 * matrix that may be null.
 */
ambivec_status ambivec_preconditioner_create(const char *kind, const ambivec_operator *a,
                                             const ambivec_vector *diagonal, const ambivec_options *options,
                                             ambivec_operator **preconditioner);

/* Follows new values of the operator, or of another with the same pattern. "amg" and "ilu" keep their patterns, and
 * the other kinds are made anew.
 */
ambivec_status ambivec_preconditioner_refresh(ambivec_operator *preconditioner, const ambivec_operator *a,
                                              const ambivec_vector *diagonal);

/* ==== Block preconditioners
 *
 * For vectors across ranks these calls are collective. Blocks are real.
 */

/* ambivec_blocks:
 * A division of the unknowns into fields, and perhaps a matrix that is cut along them.
 */

/* Divides vectors such as `like` into `count` fields, at most 64. `fields` names one for each entry; it has the type
 * `index` and counts from `base`. If `matrix` is not null, its blocks are copied out on the device.
 */
ambivec_status ambivec_blocks_create(const ambivec_vector *like, int64_t count, ambivec_type index, int32_t base,
                                     const void *fields, const ambivec_operator *matrix, ambivec_blocks **blocks);

/* Makes a matrix of the block with the rows of field i and the columns of field j, which count from zero. */
ambivec_status ambivec_blocks_block(const ambivec_blocks *blocks, int64_t i, int64_t j, ambivec_operator **block);

/* Makes a matrix of what is left of field k's block once the fields before it are eliminated, with their diagonals
 * standing in for them.
 */
ambivec_status ambivec_blocks_schur_complement(const ambivec_blocks *blocks, int64_t k, ambivec_operator **complement);

/* Makes a preconditioner of the form "diagonal", "lower", "upper" or "full", from an approximate inverse for each
 * field. The couplings are the matrix's. `couplings` is null, or has others in their place: one for each pair of
 * fields, row by row, of which any may be null.
 */
ambivec_status ambivec_blocks_preconditioner(const ambivec_blocks *blocks, const char *form,
                                             ambivec_operator *const *inverses, ambivec_operator *const *couplings,
                                             ambivec_operator **preconditioner);

/* Frees the handle. A block lives on in the operators that need it. */
ambivec_status ambivec_blocks_destroy(ambivec_blocks **blocks);

/* ==== Null spaces and constraints */

/* ambivec_null_space:
 * The vectors that a singular symmetric matrix takes to zero.
 */

/* ambivec_constraints:
 * Entries of the solution that are prescribed, as on a Dirichlet boundary. The matrix itself is left alone.
 */

/* Makes the span of `count` independent vectors such as `like`, and of the constants if `has_constants` is not zero. */
ambivec_status ambivec_null_space_create(const ambivec_vector *like, int32_t has_constants, int64_t count,
                                         ambivec_vector *const *vectors, ambivec_null_space **null_space);

/* Takes from x its part in the null space. */
ambivec_status ambivec_null_space_remove(const ambivec_null_space *null_space, ambivec_vector *x);

/* Frees the handle. The null space lives on in its solvers. */
ambivec_status ambivec_null_space_destroy(ambivec_null_space **null_space);

/* Constrains `count` entries, on this rank, of vectors such as `like`. They have the type `index`, count from `base`,
 * and may repeat.
 */
ambivec_status ambivec_constraints_create(const ambivec_vector *like, ambivec_type index, int32_t base, int64_t count,
                                          const void *entries, ambivec_constraints **constraints);

/* Sets the constrained entries of x to `value`: to one, say, in a diagonal. */
ambivec_status ambivec_constraints_fill(const ambivec_constraints *constraints, ambivec_vector *x, double value);

/* Makes b the right-hand side for the constrained operator, so that the solution takes the constrained entries of
 * `values`.
 */
ambivec_status ambivec_constraints_lift(const ambivec_constraints *constraints, const ambivec_operator *a,
                                        const ambivec_vector *values, ambivec_vector *b);

/* Makes the operator that is `a` with the identity's rows and columns at the constrained entries. */
ambivec_status ambivec_constraints_operator(const ambivec_constraints *constraints, const ambivec_operator *a,
                                            ambivec_operator **op);

/* Frees the handle. The constraints live on in their operators. */
ambivec_status ambivec_constraints_destroy(ambivec_constraints **constraints);

/* ==== Solvers */

/* ambivec_solver:
 * A Krylov method with its options, and the result of its latest solve.
 */

/* Is told each iteration's estimate of |b - A x|, in order but in batches. Iteration 0 is the initial guess. */
typedef void (*ambivec_monitor)(void *data, int64_t iteration, double residual_norm);

/* A monitor that returns zero, or else ends the solve with AMBIVEC_CALLBACK_FAILED. Across ranks all must do the same. */
typedef int32_t (*ambivec_supervisor)(void *data, int64_t iteration, double residual_norm);

/* Why a solver stopped. Later releases may add reasons. */
typedef int32_t ambivec_reason;
/* A residual computed afresh meets the tolerance. */
#define AMBIVEC_CONVERGED 0
/* The iterations ran out. */
#define AMBIVEC_ITERATION_LIMIT 1
/* The true residual no longer falls. */
#define AMBIVEC_STAGNATED 2
/* The method would divide by zero. */
#define AMBIVEC_BREAKDOWN 3
/* CG met curvature of both signs, or none. */
#define AMBIVEC_INDEFINITE_MATRIX 4
/* The preconditioner gave products of both signs. */
#define AMBIVEC_INDEFINITE_PRECONDITIONER 5
/* A NaN or an infinity appeared. */
#define AMBIVEC_NOT_FINITE 6
/* The residual has grown without bound. */
#define AMBIVEC_DIVERGED 7
/* The matrix is singular, or too badly conditioned for this precision. */
#define AMBIVEC_ILL_CONDITIONED 8

/* Makes a solver for the method "cg", "single-reduction-cg", "minres", "cocg", "bicgstab", "gmres", "fgmres" or "auto".
 *
 * Options: relative_tolerance (1e-8, or 1e-5 for float), absolute_tolerance (0), max_iterations (10000) and
 * restart (30). With the option preconditioner, and that kind's options, the solver makes its own, keeps it for as
 * long as it gets the same matrix, and refreshes it after a refill. It is a kind, "none" or "auto"; the last is the
 * default for the method "auto". Multigrid's precision is then single by default, except for MINRES.
 *
 * "auto" looks at the matrix's symmetry, diagonal and size, and goes on to a stronger choice when one fails.
 */
ambivec_status ambivec_solver_create(const char *method, const ambivec_options *options, ambivec_solver **solver);

/* Changes those of relative_tolerance, absolute_tolerance, max_iterations and restart that the options name. */
ambivec_status ambivec_solver_set(ambivec_solver *solver, const ambivec_options *options);

/* Sets the monitor, or removes it if that is null. It costs no wait. */
ambivec_status ambivec_solver_monitor(ambivec_solver *solver, ambivec_monitor monitor, void *data);

/* The same for a supervisor, which is told after the monitor. */
ambivec_status ambivec_solver_supervisor(ambivec_solver *solver, ambivec_supervisor supervisor, void *data);

/* Sets the null space, or removes it if that is null. The part of b in it is left out of a solve, and x has none. */
ambivec_status ambivec_solver_null_space(ambivec_solver *solver, const ambivec_null_space *null_space);

/* Solves a x = b on the queue of x, starting from the x given. The preconditioner may be null; if not, it takes
 * the place of the solver's own.
 *
 * Success means that a residual computed afresh from x meets the tolerance. With AMBIVEC_NOT_CONVERGED, the
 * message names the cause and x is the last iterate, or with "auto" the best.
 */
ambivec_status ambivec_solve(ambivec_solver *solver, const ambivec_operator *a, const ambivec_operator *preconditioner,
                             const ambivec_vector *b, ambivec_vector *x);

/* The same for `count` right-hand sides. Up to eight share each product, and each stops by itself. */
ambivec_status ambivec_solve_many(ambivec_solver *solver, const ambivec_operator *a,
                                  const ambivec_operator *preconditioner, int64_t count, ambivec_vector *const *b,
                                  ambivec_vector *const *x);

/* Gives the latest solve's "iterations", "residual_norm", "relative_residual" or "reason"; of several right-hand
 * sides, the worst's. "builds" and "refreshes" count those of the solver's own preconditioners so far.
 */
ambivec_status ambivec_solver_query(const ambivec_solver *solver, const char *name, double *value);

/* The same for one right-hand side, counted from zero. */
ambivec_status ambivec_solver_query_column(const ambivec_solver *solver, int64_t column, const char *name,
                                           double *value);

/* Gives a text to print: what the latest solve with the solver's own preconditioner has tried, and why. It lives until
 * this thread next has anything described.
 */
ambivec_status ambivec_solver_describe(const ambivec_solver *solver, const char **text);

/* Makes an operator that solves with `a` from zero in each product, by the solver's method, limits and null space as
 * they are now. As a preconditioner it needs "fgmres" outside, unless its tolerance is tight. `preconditioner` may be
 * null.
 */
ambivec_status ambivec_solver_inverse(const ambivec_solver *solver, const ambivec_operator *a,
                                      const ambivec_operator *preconditioner, ambivec_operator **inverse);

/* Frees the solver. */
ambivec_status ambivec_solver_destroy(ambivec_solver **solver);

/* ==== MPI
 *
 * These calls need a library installed with --mpi, and otherwise return AMBIVEC_UNAVAILABLE. A communicator is
 * passed as its MPI_Fint, from MPI_Comm_c2f. The library works on duplicates of it, and neither starts nor ends MPI.
 * After MPI_Finalize a collective call is an error, and destroying is quiet. All ranks make the collective calls,
 * reductions and solves included, in the same order.
 */

/* ambivec_map:
 * Who owns which entries, and which of other ranks' entries each rank keeps copies of, as its ghosts.
 */

/* Selects, on this thread, the GPU that ambivec_context_create_mpi will take with these arguments. Call it before
 * MPI_Init: Open MPI turns its transport between a node's GPUs off if none is selected then. A device that cannot be
 * opened is left for ambivec_context_create_mpi to report, on all ranks.
 */
ambivec_status ambivec_select_device(const char *device, const ambivec_options *options);

/* Collective. As ambivec_context_create, except that the ranks of a node take its GPUs in turn and share its
 * cores, unless `device` names a number or the options name the threads.
 */
ambivec_status ambivec_context_create_mpi(int32_t communicator, const char *device, const ambivec_options *options,
                                          ambivec_context **context);

/* Collective, and fails on all ranks or on none. Rank 0 owns the first `owned` entries, rank 1 the next, and so on.
 * This rank's ghosts are the global entries `ghosts`, which have the type `index` and count from `base`, 0 or 1.
 *
 * Options: block_size, by which `owned` and `ghosts` count blocks of entries; route (in-place, staged, device, nccl).
 */
ambivec_status ambivec_map_create(const ambivec_queue *queue, int32_t communicator, int64_t owned, ambivec_type index,
                                  int32_t base, int64_t ghost_count, const void *ghosts,
                                  const ambivec_options *options, ambivec_map **map);

/* Makes a handle to the first entries of `local`, as many as this rank owns, whose reductions span all ranks. A
 * solver takes it as it is. `local` may go on with the ghosts, and ambivec_vector_part gives those.
 */
ambivec_status ambivec_map_owned(const ambivec_map *map, const ambivec_vector *local, ambivec_vector **owned);

/* Collective. Sets the ghosts from their owners' entries. The host waits for the packing alone.
 *
 * If `interior` is not null it is called meanwhile, to queue work that needs no ghost. It may read `owned`.
 */
ambivec_status ambivec_map_forward(const ambivec_map *map, const ambivec_vector *owned, ambivec_vector *ghosts,
                                   ambivec_body interior, void *data);

/* Collective. Combines the ghosts into their owners' entries, and leaves them as they are.
 *
 * If `interior` is not null it is called meanwhile. It may change `owned`, and the ghosts are combined into that.
 */
ambivec_status ambivec_map_reverse(const ambivec_map *map, const ambivec_vector *ghosts, ambivec_vector *owned,
                                   ambivec_combine combine, ambivec_body interior, void *data);

/* Collective. As ambivec_matrix_create, for a square matrix with a row for each entry that the map gives this rank,
 * and with global column indices. It applies to owned entries, and finds and exchanges its own ghosts.
 */
ambivec_status ambivec_matrix_create_mpi(const ambivec_map *map, ambivec_type element, ambivec_type index,
                                         int32_t base, const void *row_starts, const void *column_indices,
                                         const void *values, const ambivec_options *options, ambivec_operator **matrix);

/* Collective. As ambivec_matrix_create_triplets, for a square matrix with the map's rows, and with global indices.
 * A triplet may lie in any rank's row.
 */
ambivec_status ambivec_matrix_create_triplets_mpi(const ambivec_map *map, ambivec_type element, ambivec_type index,
                                                  int32_t base, int64_t count, const void *row_indices,
                                                  const void *column_indices, ambivec_operator **matrix);

/* Frees the handle. The distribution lives on in its vectors and matrices. */
ambivec_status ambivec_map_destroy(ambivec_map **map);

/* ==== Exchanges in two halves
 *
 * Between the begin and the end, the sources can only be read and the targets not be touched: a call that would is
 * AMBIVEC_BUSY. In reverse, the targets are free. Exchanges may end in any order. A loop with one is not replayed.
 */

/* ambivec_exchange:
 * Messages that are on their way.
 */

/* Collective. Begins to set the ghosts of `count` vectors from their owners, in one message to each neighbour. It
 * waits for the packing alone.
 */
ambivec_status ambivec_map_begin_forward(const ambivec_map *map, int64_t count, ambivec_vector *const *owned,
                                         ambivec_vector *const *ghosts, ambivec_exchange **exchange);

/* Collective. Begins to combine the ghosts of `count` vectors into their owners' entries. */
ambivec_status ambivec_map_begin_reverse(const ambivec_map *map, int64_t count, ambivec_vector *const *ghosts,
                                         ambivec_vector *const *owned, ambivec_combine combine,
                                         ambivec_exchange **exchange);

/* Waits for the messages, queues their unpacking, and frees the handle. While a view of a target is open, it is
 * refused and the handle stays.
 */
ambivec_status ambivec_exchange_end(ambivec_exchange **exchange);

/* ==== The ledger */

/* ambivec_ledger:
 * A snapshot of a context's waits, copies, allocations and launches, by the caller's source line.
 */

/* Takes a snapshot of what has happened since the snapshot `since` was taken, or of everything if that is null. */
ambivec_status ambivec_ledger_create(const ambivec_context *context, const ambivec_ledger *since,
                                     ambivec_ledger **ledger);

/* Gives the sum over all lines of "host_waits", "device_wide_syncs", "bytes_to_host", "bytes_to_device",
 * "allocations", "driver_allocations", "queue_waits", "events" or "launches", or the number of "entries".
 */
ambivec_status ambivec_ledger_query(const ambivec_ledger *ledger, const char *name, int64_t *value);

/* Gives one entry: what happened, which operation needed it, where, how often, and the bytes and waiting time in
 * all. Any of the results may be null. The texts live as long as the snapshot.
 */
ambivec_status ambivec_ledger_entry(const ambivec_ledger *ledger, int64_t index, const char **activity,
                                    const char **cause, const char **file, int64_t *line, int64_t *count,
                                    int64_t *bytes, double *seconds);

/* Gives all entries as a table to print. The text lives as long as the snapshot. */
ambivec_status ambivec_ledger_table(const ambivec_ledger *ledger, const char **text);

/* Frees the snapshot. */
ambivec_status ambivec_ledger_destroy(ambivec_ledger **ledger);

/* Calls `body`. In it, a call that would make the host wait, or copy between host and device, fails with
 * AMBIVEC_NOT_EXPECTED instead.
 */
ambivec_status ambivec_strict(ambivec_body body, void *data);

#ifdef __cplusplus
}
#endif

/* Each call passes its source line. Define AMBIVEC_NO_CALL_SITES to do without these macros. */
#ifndef AMBIVEC_NO_CALL_SITES
#define AMBIVEC_HERE(call) (ambivec_at(__FILE__, __LINE__), call)
#define ambivec_options_create(...) AMBIVEC_HERE(ambivec_options_create(__VA_ARGS__))
#define ambivec_options_set(...) AMBIVEC_HERE(ambivec_options_set(__VA_ARGS__))
#define ambivec_options_set_number(...) AMBIVEC_HERE(ambivec_options_set_number(__VA_ARGS__))
#define ambivec_options_set_vectors(...) AMBIVEC_HERE(ambivec_options_set_vectors(__VA_ARGS__))
#define ambivec_options_destroy(...) AMBIVEC_HERE(ambivec_options_destroy(__VA_ARGS__))
#define ambivec_context_create(...) AMBIVEC_HERE(ambivec_context_create(__VA_ARGS__))
#define ambivec_context_query(...) AMBIVEC_HERE(ambivec_context_query(__VA_ARGS__))
#define ambivec_context_queue(...) AMBIVEC_HERE(ambivec_context_queue(__VA_ARGS__))
#define ambivec_context_trim(...) AMBIVEC_HERE(ambivec_context_trim(__VA_ARGS__))
#define ambivec_context_destroy(...) AMBIVEC_HERE(ambivec_context_destroy(__VA_ARGS__))
#define ambivec_queue_create(...) AMBIVEC_HERE(ambivec_queue_create(__VA_ARGS__))
#define ambivec_queue_wrap(...) AMBIVEC_HERE(ambivec_queue_wrap(__VA_ARGS__))
#define ambivec_queue_stream(...) AMBIVEC_HERE(ambivec_queue_stream(__VA_ARGS__))
#define ambivec_queue_wait(...) AMBIVEC_HERE(ambivec_queue_wait(__VA_ARGS__))
#define ambivec_queue_record(...) AMBIVEC_HERE(ambivec_queue_record(__VA_ARGS__))
#define ambivec_queue_destroy(...) AMBIVEC_HERE(ambivec_queue_destroy(__VA_ARGS__))
#define ambivec_vector_create(...) AMBIVEC_HERE(ambivec_vector_create(__VA_ARGS__))
#define ambivec_vector_create_like(...) AMBIVEC_HERE(ambivec_vector_create_like(__VA_ARGS__))
#define ambivec_vector_create_as(...) AMBIVEC_HERE(ambivec_vector_create_as(__VA_ARGS__))
#define ambivec_vector_part(...) AMBIVEC_HERE(ambivec_vector_part(__VA_ARGS__))
#define ambivec_vector_alias(...) AMBIVEC_HERE(ambivec_vector_alias(__VA_ARGS__))
#define ambivec_vector_query(...) AMBIVEC_HERE(ambivec_vector_query(__VA_ARGS__))
#define ambivec_vector_destroy(...) AMBIVEC_HERE(ambivec_vector_destroy(__VA_ARGS__))
#define ambivec_vector_get(...) AMBIVEC_HERE(ambivec_vector_get(__VA_ARGS__))
#define ambivec_vector_restore(...) AMBIVEC_HERE(ambivec_vector_restore(__VA_ARGS__))
#define ambivec_vector_prefetch(...) AMBIVEC_HERE(ambivec_vector_prefetch(__VA_ARGS__))
#define ambivec_vector_wait(...) AMBIVEC_HERE(ambivec_vector_wait(__VA_ARGS__))
#define ambivec_vector_write(...) AMBIVEC_HERE(ambivec_vector_write(__VA_ARGS__))
#define ambivec_vector_read(...) AMBIVEC_HERE(ambivec_vector_read(__VA_ARGS__))
#define ambivec_vector_wrap(...) AMBIVEC_HERE(ambivec_vector_wrap(__VA_ARGS__))
#define ambivec_vector_discard(...) AMBIVEC_HERE(ambivec_vector_discard(__VA_ARGS__))
#define ambivec_fill(...) AMBIVEC_HERE(ambivec_fill(__VA_ARGS__))
#define ambivec_copy(...) AMBIVEC_HERE(ambivec_copy(__VA_ARGS__))
#define ambivec_scale(...) AMBIVEC_HERE(ambivec_scale(__VA_ARGS__))
#define ambivec_axpy(...) AMBIVEC_HERE(ambivec_axpy(__VA_ARGS__))
#define ambivec_axpby(...) AMBIVEC_HERE(ambivec_axpby(__VA_ARGS__))
#define ambivec_waxpby(...) AMBIVEC_HERE(ambivec_waxpby(__VA_ARGS__))
#define ambivec_multiply(...) AMBIVEC_HERE(ambivec_multiply(__VA_ARGS__))
#define ambivec_divide(...) AMBIVEC_HERE(ambivec_divide(__VA_ARGS__))
#define ambivec_dot(...) AMBIVEC_HERE(ambivec_dot(__VA_ARGS__))
#define ambivec_dots(...) AMBIVEC_HERE(ambivec_dots(__VA_ARGS__))
#define ambivec_norm(...) AMBIVEC_HERE(ambivec_norm(__VA_ARGS__))
#define ambivec_assign(...) AMBIVEC_HERE(ambivec_assign(__VA_ARGS__))
#define ambivec_reduce(...) AMBIVEC_HERE(ambivec_reduce(__VA_ARGS__))
#define ambivec_scalar_create(...) AMBIVEC_HERE(ambivec_scalar_create(__VA_ARGS__))
#define ambivec_scalar_set(...) AMBIVEC_HERE(ambivec_scalar_set(__VA_ARGS__))
#define ambivec_scalar_get(...) AMBIVEC_HERE(ambivec_scalar_get(__VA_ARGS__))
#define ambivec_scalar_assign(...) AMBIVEC_HERE(ambivec_scalar_assign(__VA_ARGS__))
#define ambivec_scalar_reduce(...) AMBIVEC_HERE(ambivec_scalar_reduce(__VA_ARGS__))
#define ambivec_assign_scalars(...) AMBIVEC_HERE(ambivec_assign_scalars(__VA_ARGS__))
#define ambivec_queue_repeat(...) AMBIVEC_HERE(ambivec_queue_repeat(__VA_ARGS__))
#define ambivec_scalar_destroy(...) AMBIVEC_HERE(ambivec_scalar_destroy(__VA_ARGS__))
#define ambivec_fill_complex(...) AMBIVEC_HERE(ambivec_fill_complex(__VA_ARGS__))
#define ambivec_axpy_complex(...) AMBIVEC_HERE(ambivec_axpy_complex(__VA_ARGS__))
#define ambivec_waxpby_complex(...) AMBIVEC_HERE(ambivec_waxpby_complex(__VA_ARGS__))
#define ambivec_dot_complex(...) AMBIVEC_HERE(ambivec_dot_complex(__VA_ARGS__))
#define ambivec_scalar_set_complex(...) AMBIVEC_HERE(ambivec_scalar_set_complex(__VA_ARGS__))
#define ambivec_scalar_get_complex(...) AMBIVEC_HERE(ambivec_scalar_get_complex(__VA_ARGS__))
#define ambivec_columns_create(...) AMBIVEC_HERE(ambivec_columns_create(__VA_ARGS__))
#define ambivec_columns_column(...) AMBIVEC_HERE(ambivec_columns_column(__VA_ARGS__))
#define ambivec_columns_project(...) AMBIVEC_HERE(ambivec_columns_project(__VA_ARGS__))
#define ambivec_columns_combine(...) AMBIVEC_HERE(ambivec_columns_combine(__VA_ARGS__))
#define ambivec_columns_destroy(...) AMBIVEC_HERE(ambivec_columns_destroy(__VA_ARGS__))
#define ambivec_indices_create(...) AMBIVEC_HERE(ambivec_indices_create(__VA_ARGS__))
#define ambivec_gather(...) AMBIVEC_HERE(ambivec_gather(__VA_ARGS__))
#define ambivec_scatter(...) AMBIVEC_HERE(ambivec_scatter(__VA_ARGS__))
#define ambivec_indices_destroy(...) AMBIVEC_HERE(ambivec_indices_destroy(__VA_ARGS__))
#define ambivec_kernel_create(...) AMBIVEC_HERE(ambivec_kernel_create(__VA_ARGS__))
#define ambivec_kernel_launch(...) AMBIVEC_HERE(ambivec_kernel_launch(__VA_ARGS__))
#define ambivec_kernel_destroy(...) AMBIVEC_HERE(ambivec_kernel_destroy(__VA_ARGS__))
#define ambivec_operator_create(...) AMBIVEC_HERE(ambivec_operator_create(__VA_ARGS__))
#define ambivec_operator_apply(...) AMBIVEC_HERE(ambivec_operator_apply(__VA_ARGS__))
#define ambivec_operator_apply_transposed(...) AMBIVEC_HERE(ambivec_operator_apply_transposed(__VA_ARGS__))
#define ambivec_operator_query(...) AMBIVEC_HERE(ambivec_operator_query(__VA_ARGS__))
#define ambivec_operator_describe(...) AMBIVEC_HERE(ambivec_operator_describe(__VA_ARGS__))
#define ambivec_operator_destroy(...) AMBIVEC_HERE(ambivec_operator_destroy(__VA_ARGS__))
#define ambivec_matrix_create(...) AMBIVEC_HERE(ambivec_matrix_create(__VA_ARGS__))
#define ambivec_matrix_create_triplets(...) AMBIVEC_HERE(ambivec_matrix_create_triplets(__VA_ARGS__))
#define ambivec_matrix_refill(...) AMBIVEC_HERE(ambivec_matrix_refill(__VA_ARGS__))
#define ambivec_matrix_diagonal(...) AMBIVEC_HERE(ambivec_matrix_diagonal(__VA_ARGS__))
#define ambivec_preconditioner_create(...) AMBIVEC_HERE(ambivec_preconditioner_create(__VA_ARGS__))
#define ambivec_preconditioner_refresh(...) AMBIVEC_HERE(ambivec_preconditioner_refresh(__VA_ARGS__))
#define ambivec_blocks_create(...) AMBIVEC_HERE(ambivec_blocks_create(__VA_ARGS__))
#define ambivec_blocks_block(...) AMBIVEC_HERE(ambivec_blocks_block(__VA_ARGS__))
#define ambivec_blocks_schur_complement(...) AMBIVEC_HERE(ambivec_blocks_schur_complement(__VA_ARGS__))
#define ambivec_blocks_preconditioner(...) AMBIVEC_HERE(ambivec_blocks_preconditioner(__VA_ARGS__))
#define ambivec_blocks_destroy(...) AMBIVEC_HERE(ambivec_blocks_destroy(__VA_ARGS__))
#define ambivec_null_space_create(...) AMBIVEC_HERE(ambivec_null_space_create(__VA_ARGS__))
#define ambivec_null_space_remove(...) AMBIVEC_HERE(ambivec_null_space_remove(__VA_ARGS__))
#define ambivec_null_space_destroy(...) AMBIVEC_HERE(ambivec_null_space_destroy(__VA_ARGS__))
#define ambivec_constraints_create(...) AMBIVEC_HERE(ambivec_constraints_create(__VA_ARGS__))
#define ambivec_constraints_fill(...) AMBIVEC_HERE(ambivec_constraints_fill(__VA_ARGS__))
#define ambivec_constraints_lift(...) AMBIVEC_HERE(ambivec_constraints_lift(__VA_ARGS__))
#define ambivec_constraints_operator(...) AMBIVEC_HERE(ambivec_constraints_operator(__VA_ARGS__))
#define ambivec_constraints_destroy(...) AMBIVEC_HERE(ambivec_constraints_destroy(__VA_ARGS__))
#define ambivec_solver_create(...) AMBIVEC_HERE(ambivec_solver_create(__VA_ARGS__))
#define ambivec_solver_set(...) AMBIVEC_HERE(ambivec_solver_set(__VA_ARGS__))
#define ambivec_solver_monitor(...) AMBIVEC_HERE(ambivec_solver_monitor(__VA_ARGS__))
#define ambivec_solver_supervisor(...) AMBIVEC_HERE(ambivec_solver_supervisor(__VA_ARGS__))
#define ambivec_solver_null_space(...) AMBIVEC_HERE(ambivec_solver_null_space(__VA_ARGS__))
#define ambivec_solve(...) AMBIVEC_HERE(ambivec_solve(__VA_ARGS__))
#define ambivec_solve_many(...) AMBIVEC_HERE(ambivec_solve_many(__VA_ARGS__))
#define ambivec_solver_query(...) AMBIVEC_HERE(ambivec_solver_query(__VA_ARGS__))
#define ambivec_solver_query_column(...) AMBIVEC_HERE(ambivec_solver_query_column(__VA_ARGS__))
#define ambivec_solver_describe(...) AMBIVEC_HERE(ambivec_solver_describe(__VA_ARGS__))
#define ambivec_solver_inverse(...) AMBIVEC_HERE(ambivec_solver_inverse(__VA_ARGS__))
#define ambivec_solver_destroy(...) AMBIVEC_HERE(ambivec_solver_destroy(__VA_ARGS__))
#define ambivec_select_device(...) AMBIVEC_HERE(ambivec_select_device(__VA_ARGS__))
#define ambivec_context_create_mpi(...) AMBIVEC_HERE(ambivec_context_create_mpi(__VA_ARGS__))
#define ambivec_map_create(...) AMBIVEC_HERE(ambivec_map_create(__VA_ARGS__))
#define ambivec_map_owned(...) AMBIVEC_HERE(ambivec_map_owned(__VA_ARGS__))
#define ambivec_map_forward(...) AMBIVEC_HERE(ambivec_map_forward(__VA_ARGS__))
#define ambivec_map_reverse(...) AMBIVEC_HERE(ambivec_map_reverse(__VA_ARGS__))
#define ambivec_matrix_create_mpi(...) AMBIVEC_HERE(ambivec_matrix_create_mpi(__VA_ARGS__))
#define ambivec_matrix_create_triplets_mpi(...) AMBIVEC_HERE(ambivec_matrix_create_triplets_mpi(__VA_ARGS__))
#define ambivec_map_destroy(...) AMBIVEC_HERE(ambivec_map_destroy(__VA_ARGS__))
#define ambivec_map_begin_forward(...) AMBIVEC_HERE(ambivec_map_begin_forward(__VA_ARGS__))
#define ambivec_map_begin_reverse(...) AMBIVEC_HERE(ambivec_map_begin_reverse(__VA_ARGS__))
#define ambivec_exchange_end(...) AMBIVEC_HERE(ambivec_exchange_end(__VA_ARGS__))
#define ambivec_ledger_create(...) AMBIVEC_HERE(ambivec_ledger_create(__VA_ARGS__))
#define ambivec_ledger_query(...) AMBIVEC_HERE(ambivec_ledger_query(__VA_ARGS__))
#define ambivec_ledger_entry(...) AMBIVEC_HERE(ambivec_ledger_entry(__VA_ARGS__))
#define ambivec_ledger_table(...) AMBIVEC_HERE(ambivec_ledger_table(__VA_ARGS__))
#define ambivec_ledger_destroy(...) AMBIVEC_HERE(ambivec_ledger_destroy(__VA_ARGS__))
#define ambivec_strict(...) AMBIVEC_HERE(ambivec_strict(__VA_ARGS__))
#endif

#endif
