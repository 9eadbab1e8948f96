/* The C interface on the device that AMBIVEC_DEVICE names: its results, and its answers to misuse. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static ambivec_context *context;
static ambivec_queue *queue;
static const char *device;

static void bad_arguments(void) {
  ambivec_vector *x = VECTOR(queue, 1, 2), *longer = VECTOR(queue, 1, 2, 3), *made = x, *single;
  ambivec_context *other;
  ambivec_options *options;
  double result;
  FAILS(ambivec_fill(NULL, 1), AMBIVEC_INVALID, "ambivec_fill: y is null");
  FAILS(ambivec_fill((ambivec_vector *)queue, 1), AMBIVEC_INVALID, "not an ambivec_vector");
  FAILS(ambivec_dot(x, x, NULL), AMBIVEC_INVALID, "null");
  FAILS(ambivec_vector_create(queue, AMBIVEC_F64, -1, &made), AMBIVEC_INVALID, "negative");
  CHECK(made == NULL);
  FAILS(ambivec_vector_create(queue, AMBIVEC_I32, 1, &made), AMBIVEC_INVALID, "element type");
  FAILS(ambivec_vector_create(queue, AMBIVEC_F64, INT64_MAX, &made), AMBIVEC_OUT_OF_MEMORY, "do not fit");
  FAILS(ambivec_vector_part(x, INT64_MAX, INT64_MAX, &made), AMBIVEC_INVALID, "0..2");
  FAILS(ambivec_axpy(x, 1, longer), AMBIVEC_MISMATCH, "interface.c");
  FAILS(ambivec_norm(x, NULL, 9, &result), AMBIVEC_INVALID, "norm is 9");
  FAILS(ambivec_queue_destroy(&queue), AMBIVEC_INVALID, "belongs to the library");
  OK(ambivec_vector_create(queue, AMBIVEC_F32, 2, &single));
  FAILS(ambivec_axpy(x, 1, single), AMBIVEC_MISMATCH, "F32");
  OK(ambivec_copy(single, x));
  OK(ambivec_dot(single, single, &result));
  CHECK(result == 5);
  FAILS(ambivec_context_create("tpu", NULL, &other), AMBIVEC_INVALID, "tpu");
  OK(ambivec_options_create(&options));
  OK(ambivec_options_set_number(options, "threads", 1.5));
  FAILS(ambivec_context_create("cpu", options, &other), AMBIVEC_INVALID, "threads");
  OK(ambivec_options_set_number(options, "threads", 1));
  OK(ambivec_options_set(options, "colour", "red"));
  FAILS(ambivec_context_create("cpu", options, &other), AMBIVEC_INVALID, "colour");
  OK(ambivec_options_destroy(&options));
  OK(ambivec_options_destroy(&options));
  DESTROY(x, longer, single);
}

#define EACH(name, ...) for (const char **name = (const char *[]){__VA_ARGS__, NULL}; *name; name++)

static ambivec_options *option(const char *name, const char *value) {
  static ambivec_options *options;
  OK(ambivec_options_destroy(&options));
  if (name) OK(ambivec_options_create(&options) || ambivec_options_set(options, name, value));
  return options;
}

static void opens_with(const char *name, const char *value) {
  ambivec_context *other;
  OK(ambivec_context_create("sim:apu", option(name, value), &other) || ambivec_context_destroy(&other));
}

/* Options and queries go by name, so no signature shows that one has gone. */
static void released_names_are_known(void) {
  ambivec_vector *x = VECTOR(queue, 1), *b = VECTOR(queue, 2);
  ambivec_operator *a, *inverse;
  ambivec_solver *solver;
  const char *text;
  int64_t count;
  double number;
  EACH(value, "auto", "aliased", "mirrored") opens_with("placement", *value);
  EACH(value, "auto", "always", "never") opens_with("blas", *value);
  EACH(name, "threads", "reproducible") opens_with(*name, "1");
  opens_with("memory_limit", "1000000000");
  EACH(name, "device", "name", "placement", "placement_reason", "fallback_reason") {
    OK(ambivec_context_query(context, *name, &text));
  }
  EACH(name, "length", "global_length", "element", "first_index") OK(ambivec_vector_query(x, *name, &count));
  EACH(name, "host_waits", "device_wide_syncs", "bytes_to_host", "bytes_to_device", "allocations", "driver_allocations",
       "queue_waits", "events", "launches", "entries") {
    CHECK(total(context, *name) >= 0);
  }
  OK(ambivec_matrix_create(queue, AMBIVEC_F64, 1, 1, AMBIVEC_I32, 0, (int32_t[]){0, 1}, &(int32_t){0}, &(double){1},
                           NULL, &a));
  OK(ambivec_preconditioner_create("jacobi", a, NULL, option("absolute", "1"), &inverse) ||
     ambivec_operator_destroy(&inverse));
  OK(ambivec_preconditioner_create("chebyshev", a, NULL, option("degree", "1"), &inverse) ||
     ambivec_operator_destroy(&inverse));
  EACH(setting, "relative_tolerance", "absolute_tolerance", "max_iterations", "restart") {
    OK(ambivec_solver_create("gmres", option(*setting, "1"), &solver) || ambivec_solve(solver, a, NULL, b, x));
    EACH(name, "iterations", "residual_norm", "relative_residual") OK(ambivec_solver_query(solver, *name, &number));
    OK(ambivec_solver_destroy(&solver));
  }
  option(NULL, NULL);
  OK(ambivec_operator_destroy(&a));
  DESTROY(x, b);
}

static void views(void) {
  ambivec_vector *x = VECTOR(queue, 1, 2, 3, 4), *left, *right, *empty;
  double *values, *stale, *again, result;
  OK(ambivec_vector_part(x, 0, 2, &left));
  OK(ambivec_vector_part(x, 2, 2, &right));
  OK(ambivec_vector_get(left, AMBIVEC_HOST, AMBIVEC_READ_WRITE, &values));
  FAILS(ambivec_dot(x, x, &result), AMBIVEC_BUSY, "interface.c");
  FAILS(ambivec_vector_get(x, AMBIVEC_DEVICE, AMBIVEC_READ, &again), AMBIVEC_BUSY, "still open");
  FAILS(ambivec_vector_destroy(&left), AMBIVEC_BUSY, "still open");
  OK(ambivec_scale(right, 10));
  values[0] = 7;
  stale = values;
  OK(ambivec_vector_restore(left, &values));
  CHECK(values == NULL);
  FAILS(ambivec_vector_restore(left, &values), AMBIVEC_INVALID, "restored already");
  FAILS(ambivec_vector_restore(left, &stale), AMBIVEC_INVALID, "restored already");
  HOLDS(x, 7, 2, 30, 40);

  OK(ambivec_vector_get(x, AMBIVEC_HOST, AMBIVEC_READ, &values));
  OK(ambivec_vector_get(x, AMBIVEC_DEVICE, AMBIVEC_READ, &again));
  OK(ambivec_dot(left, right, &result));
  CHECK(result == 290);
  OK(ambivec_vector_restore(x, &values));
  FAILS(ambivec_fill(right, 0), AMBIVEC_BUSY, "view to read");
  OK(ambivec_vector_restore(x, &again));

  OK(ambivec_vector_part(x, 4, 0, &empty));
  OK(ambivec_vector_get(empty, AMBIVEC_HOST, AMBIVEC_WRITE, &values));
  CHECK(values == NULL);
  OK(ambivec_vector_restore(empty, &values));
  DESTROY(x, empty, left);
  HOLDS(right, 30, 40);
  DESTROY(right);
}

static void an_output_may_be_an_input(void) {
  ambivec_vector *x = VECTOR(queue, 6, 8), *y = VECTOR(queue, 2, 4), *same, *long_one = VECTOR(queue, 1, 2, 3), *head,
                 *tail;
  OK(ambivec_divide(y, x, y));
  HOLDS(y, 3, 2);
  OK(ambivec_vector_alias(y, NULL, &same));
  OK(ambivec_waxpby(y, 2, same, -1, x));
  HOLDS(y, 0, -4);
  OK(ambivec_waxpby(y, 2, x, 3, y));
  HOLDS(y, 12, 4);
  OK(ambivec_axpy(y, 2, y));
  OK(ambivec_divide(y, y, x));
  HOLDS(y, 6, 1.5);
  OK(ambivec_multiply(y, y, y));
  OK(ambivec_copy(y, same));
  HOLDS(y, 36, 2.25);
  OK(ambivec_fill(y, NAN));
  OK(ambivec_axpby(y, 3, x, 0));
  HOLDS(y, 18, 24);
  OK(ambivec_vector_part(long_one, 0, 2, &head));
  OK(ambivec_vector_part(long_one, 1, 2, &tail));
  FAILS(ambivec_copy(head, tail), AMBIVEC_BUSY, "overlaps");

  ambivec_indices *indices;
  OK(ambivec_indices_create(queue, 3, AMBIVEC_I32, 1, 3, (int32_t[]){3, 1, 1}, &indices));
  OK(ambivec_gather(long_one, long_one, indices));
  HOLDS(long_one, 3, 1, 1);
  OK(ambivec_scatter(long_one, long_one, indices, AMBIVEC_ADD));
  HOLDS(long_one, 5, 1, 4);
  OK(ambivec_indices_destroy(&indices));
  FAILS(ambivec_indices_create(queue, 3, AMBIVEC_I64, 1, 1, (int64_t[]){0}, &indices), AMBIVEC_INVALID,
        "below the base");
  DESTROY(x, y, same, long_one, head, tail);
}

static void formulas(void) {
  ambivec_vector *x = VECTOR(queue, -4, 9, 0), *y = VECTOR(queue, 1, 2, 3), *both[] = {x, y};
  double result;
  OK(ambivec_assign(y, "v0 > 0 ? sqrt(v0) - c0 * -v1 : v0 != 0 ? max(abs(v0), 5) / 2 : 8 - 2 - 1", 2, both, 1,
                    &(double){10}));
  HOLDS(y, 2.5, 23, 5);
  OK(ambivec_reduce(AMBIVEC_FOLD_SUM, "(v0 >= 0) + fma(v0, 2, 1e1)", 1, both, 0, NULL, &result));
  CHECK(result == 42);
  OK(ambivec_norm(x, y, AMBIVEC_NORM_MAX, &result));
  CHECK(result == 207);
  FAILS(ambivec_assign(y, "v2", 2, both, 0, NULL), AMBIVEC_INVALID, "below 2");
  FAILS(ambivec_assign(y, "v0 v1", 2, both, 0, NULL), AMBIVEC_INVALID, "character 4");
  FAILS(ambivec_assign(y, "min(v0)", 2, both, 0, NULL), AMBIVEC_INVALID, "\",\"");
  FAILS(ambivec_assign(y, "", 2, both, 0, NULL), AMBIVEC_INVALID, "an operand");
  char deep[1000] = {0};
  FAILS(ambivec_assign(y, memset(deep, '(', sizeof deep - 1), 2, both, 0, NULL), AMBIVEC_INVALID, "nesting");
  DESTROY(x, y);
}

static int32_t destroy(void *x) { return ambivec_vector_destroy((ambivec_vector **)x); }

static void loans(void) {
  double mine[] = {1, 2, 3}, *address;
  ambivec_vector *like = VECTOR(queue, 5, 6), *x, *second, *part;
  OK(ambivec_vector_wrap(like, AMBIVEC_HOST, AMBIVEC_READ_WRITE, mine, &x));
  FAILS(ambivec_vector_wrap(like, AMBIVEC_HOST, AMBIVEC_READ, mine + 1, &second), AMBIVEC_BUSY, "interface.c");
  OK(ambivec_axpy(x, 1, like));
  OK(ambivec_vector_part(x, 0, 1, &part));
  FAILS(ambivec_vector_destroy(&x), AMBIVEC_BUSY, "parts");
  DESTROY(part);
  /* A copy back that fails loses nothing. */
  if (strcmp(device, "cpu")) CHECK(ambivec_strict(destroy, &x) == AMBIVEC_CALLBACK_FAILED && x);
  DESTROY(x);
  CHECK(mine[0] == 6 && mine[1] == 8 && mine[2] == 3);
  OK(ambivec_vector_wrap(like, AMBIVEC_HOST, AMBIVEC_READ, mine, &x));
  FAILS(ambivec_fill(x, 0), AMBIVEC_INVALID, "read-only");
  DESTROY(x);
  FAILS(ambivec_vector_wrap(like, AMBIVEC_HOST, AMBIVEC_READ, NULL, &x), AMBIVEC_INVALID, "values");

  OK(ambivec_vector_get(like, AMBIVEC_DEVICE, AMBIVEC_READ_WRITE, &address));
  int64_t waits = total(context, "host_waits"), allocations = total(context, "allocations");
  OK(ambivec_vector_wrap(like, AMBIVEC_DEVICE, AMBIVEC_READ_WRITE, address, &x));
  FAILS(ambivec_vector_wrap(like, AMBIVEC_DEVICE, AMBIVEC_READ_WRITE, address, &second), AMBIVEC_BUSY, "overlaps");
  OK(ambivec_scale(x, 2));
  DESTROY(x);
  CHECK(total(context, "host_waits") == waits && total(context, "allocations") == allocations);
  OK(ambivec_vector_restore(like, &address));
  HOLDS(like, 10, 12);
  OK(ambivec_vector_get(like, AMBIVEC_DEVICE, AMBIVEC_READ, &address));
  OK(ambivec_vector_wrap(like, AMBIVEC_DEVICE, AMBIVEC_READ, address, &x));
  FAILS(ambivec_vector_wrap(like, AMBIVEC_DEVICE, AMBIVEC_READ, address, &second), AMBIVEC_BUSY, "interface.c");
  DESTROY(x);
  OK(ambivec_vector_restore(like, &address));
  DESTROY(like);
}

static int32_t scale_twice(void *x) { return ambivec_scale(x, 2) || ambivec_scale(x, 3); }

static int32_t take_a_norm(void *x) { return ambivec_norm(x, NULL, AMBIVEC_NORM_2, &(double){0}); }

static void queues_and_the_ledger(void) {
  ambivec_vector *x = VECTOR(queue, 1, 2), *there;
  ambivec_queue *second;
  ambivec_ledger *before, *ledger;
  OK(ambivec_queue_create(context, 0, &second));
  OK(ambivec_vector_alias(x, second, &there));
  OK(ambivec_queue_destroy(&second));
  OK(scale_twice(there));
  int64_t launches = total(context, "launches"), line;
  OK(ambivec_queue_record(queue, scale_twice, x));
  CHECK(total(context, "launches") == launches + 1);
  HOLDS(there, 36, 72);
  if (strcmp(device, "cpu")) FAILS(ambivec_strict(take_a_norm, x), AMBIVEC_CALLBACK_FAILED, "strict scope");

  const char *file, *cause;
  OK(ambivec_ledger_create(context, NULL, &before));
  const int here = __LINE__ + 1;
  OK(ambivec_fill(x, 1));
  OK(ambivec_ledger_create(context, before, &ledger));
  OK(ambivec_ledger_entry(ledger, 0, NULL, &cause, &file, &line, NULL, NULL, NULL));
  CHECK(!strcmp(file, __FILE__) && line == here && !strcmp(cause, "fill"));
  FAILS(ambivec_ledger_entry(ledger, 99, NULL, NULL, NULL, NULL, NULL, NULL, NULL), AMBIVEC_INVALID, "99");
  OK(ambivec_ledger_destroy(&before));
  OK(ambivec_ledger_destroy(&ledger));
  DESTROY(x, there);
}

static ambivec_vector *escaped;

/* The second difference through host views, or a misuse that `data` names. */
static int32_t laplacian(void *data, const ambivec_queue *on, const ambivec_vector *x, ambivec_vector *y) {
  const char *misuse = data ? data : "";
  const double *in;
  double *out;
  (void)on;
  if (!strcmp(misuse, "write x")) return ambivec_fill((ambivec_vector *)x, 0);
  if (!strcmp(misuse, "keep y")) return ambivec_vector_alias(y, NULL, &escaped);
  OK(ambivec_vector_get(x, AMBIVEC_HOST, AMBIVEC_READ, &in));
  OK(ambivec_vector_get(y, AMBIVEC_HOST, AMBIVEC_WRITE, &out));
  for (int i = 0; i < 3; i++) out[i] = 2 * in[i] - (i > 0 ? in[i - 1] : 0) - (i < 2 ? in[i + 1] : 0);
  OK(ambivec_vector_restore(x, &in));
  return !strcmp(misuse, "leave open") ? 0 : ambivec_vector_restore(y, &out);
}

static int32_t halve(void *data, const ambivec_queue *on, const ambivec_vector *x, ambivec_vector *y) {
  (void)data, (void)on;
  return ambivec_axpby(y, 0.5, x, 0);
}

static void note_iteration(void *last, int64_t iteration, double norm) {
  CHECK(iteration == ++*(int64_t *)last && norm >= 0);
}

static void solves(const char *method, const ambivec_operator *a, const ambivec_operator *preconditioner) {
  ambivec_vector *b = VECTOR(queue, 0, 0, 4), *x = VECTOR(queue, 0, 0, 0);
  ambivec_solver *solver;
  int64_t last = -1;
  double values[3], iterations;
  OK(ambivec_solver_create(method, NULL, &solver));
  OK(ambivec_solver_monitor(solver, note_iteration, &last));
  OK(ambivec_solve(solver, a, preconditioner, b, x));
  OK(ambivec_solver_query(solver, "iterations", &iterations));
  OK(ambivec_vector_read(x, values));
  CHECK(iterations >= 1 && iterations == (double)last);
  for (int i = 0; i < 3; i++) CHECK(fabs(values[i] - (i + 1)) < 1e-6);
  OK(ambivec_solver_destroy(&solver));
  DESTROY(b, x);
}

static void solvers(void) {
  const int32_t starts[] = {0, 2, 5, 7}, columns[] = {0, 1, 0, 1, 2, 2, 1};
  const double values[] = {2, -1, -1, 2, -1, 2, -1};
  ambivec_operator *matrix, *callback, *inverse;
  ambivec_options *options;
  ambivec_solver *solver;
  ambivec_vector *x = VECTOR(queue, 1, 2, 3), *b = VECTOR(queue, 1, 0, 0);
  FAILS(ambivec_matrix_create(queue, AMBIVEC_F64, 3, 2, AMBIVEC_I32, 0, starts, columns, values, NULL, &matrix),
        AMBIVEC_INVALID, "outside");
  OK(ambivec_options_create(&options));
  OK(ambivec_options_set(options, "host_copy", "1"));
  OK(ambivec_matrix_create(queue, AMBIVEC_F64, 3, 3, AMBIVEC_I32, 0, starts, columns, values, options, &matrix));
  OK(ambivec_options_destroy(&options));
  OK(ambivec_operator_apply(matrix, x, x));
  HOLDS(x, 0, 0, 4);
  OK(ambivec_matrix_diagonal(matrix, x));
  HOLDS(x, 2, 2, 2);
  EACH(kind, "jacobi", "chebyshev", "amg") {
    OK(ambivec_preconditioner_create(*kind, matrix, NULL, NULL, &inverse));
    solves("cg", matrix, inverse);
    OK(ambivec_operator_destroy(&inverse));
  }
  OK(ambivec_operator_create(AMBIVEC_F64, laplacian, NULL, &callback));
  OK(ambivec_operator_create(AMBIVEC_F64, halve, NULL, &inverse));
  EACH(method, "cg", "single-reduction-cg", "minres", "bicgstab", "gmres", "fgmres") solves(*method, callback, inverse);
  solves("cg", matrix, inverse);
  OK(ambivec_operator_destroy(&inverse));
  FAILS(ambivec_preconditioner_create("jacobi", callback, NULL, NULL, &inverse), AMBIVEC_INVALID, "diagonal");
  OK(ambivec_operator_destroy(&callback));

  OK(ambivec_options_create(&options));
  OK(ambivec_options_set_number(options, "max_iterations", 1));
  OK(ambivec_solver_create("cg", options, &solver));
  FAILS(ambivec_solve(solver, matrix, NULL, b, x), AMBIVEC_NOT_CONVERGED, "iteration limit");
  OK(ambivec_operator_create(AMBIVEC_F64, laplacian, "write x", &callback));
  FAILS(ambivec_solve(solver, callback, NULL, b, x), AMBIVEC_CALLBACK_FAILED, "read-only");
  OK(ambivec_operator_destroy(&callback));
  OK(ambivec_operator_create(AMBIVEC_F64, laplacian, "leave open", &callback));
  FAILS(ambivec_solve(solver, callback, NULL, b, x), AMBIVEC_INVALID, "still open");
  OK(ambivec_operator_destroy(&callback));
  OK(ambivec_operator_create(AMBIVEC_F64, laplacian, "keep y", &callback));
  OK(ambivec_operator_apply(callback, b, x));
  FAILS(ambivec_fill(escaped, 0), AMBIVEC_INVALID, "finished callback");
  OK(ambivec_operator_destroy(&callback));
  OK(ambivec_operator_destroy(&matrix));
  OK(ambivec_solver_destroy(&solver));
  OK(ambivec_options_destroy(&options));
  DESTROY(x, b, escaped);
}

static double large_dot(const ambivec_queue *on, ambivec_vector **x) {
  double result;
  OK(ambivec_vector_create(on, AMBIVEC_F64, 1 << 18, x));
  OK(ambivec_fill(*x, 1));
  OK(ambivec_dot(*x, *x, &result));
  return result;
}

static void a_forked_child_is_refused_and_can_start_afresh(void) {
  ambivec_vector *x;
  double result;
  int status;
  CHECK(large_dot(queue, &x) == 1 << 18);
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    FAILS(ambivec_dot(x, x, &result), AMBIVEC_UNAVAILABLE, "fork");
    OK(ambivec_vector_destroy(&x));
    OK(ambivec_context_create("cpu", NULL, &context));
    OK(ambivec_context_queue(context, &queue));
    CHECK(large_dot(queue, &x) == 1 << 18);
    /* Not an exit, at which Valgrind would count the parent's objects as lost. */
    execlp("true", "true", (char *)NULL);
    _exit(1);
  }
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  DESTROY(x);
}

static void the_host_is_caught_using_a_device_pointer(void) {
  ambivec_context *own;
  ambivec_queue *on;
  OK(ambivec_context_create("sim:discrete", NULL, &own));
  OK(ambivec_context_queue(own, &on));
  ambivec_vector *x = VECTOR(on, 1, 2), *y = VECTOR(on, 3, 4);
  volatile double *address;
  double result;
  /* The device itself may use the entries meanwhile. */
  OK(ambivec_vector_get(x, AMBIVEC_DEVICE, AMBIVEC_READ, &address));
  OK(ambivec_dot(x, y, &result));
  OK(ambivec_vector_restore(x, &address));

  OK(ambivec_vector_get(x, AMBIVEC_DEVICE, AMBIVEC_READ, &address));
  OK(ambivec_dot(x, y, &result));
  CHECK(result == 11 && address[1] == 2);
  FAILS(ambivec_vector_restore(x, &address), AMBIVEC_DEVICE_FAILED, "the host cannot reach device memory");
  CHECK(strstr(ambivec_message(), "interface.c") != NULL);
  DESTROY(x, y);
  OK(ambivec_context_destroy(&own));
}

int main(void) {
  OK(ambivec_context_create(NULL, NULL, &context));
  OK(ambivec_context_queue(context, &queue));
  OK(ambivec_context_query(context, "device", &device));
  bad_arguments();
  released_names_are_known();
  views();
  /* Valgrind cannot resume a program after a fault, and runs this on the CPU. */
  if (strcmp(device, "cpu")) the_host_is_caught_using_a_device_pointer();
  an_output_may_be_an_input();
  formulas();
  loans();
  queues_and_the_ledger();
  solvers();
  a_forked_child_is_refused_and_can_start_afresh();
  printf("C interface on %s: %d checks passed\n", device, checks);
  ambivec_vector *last = VECTOR(queue, 1);
  OK(ambivec_context_destroy(&context));
  OK(ambivec_scale(last, 2));
  HOLDS(last, 2);
  DESTROY(last);
  return 0;
}
