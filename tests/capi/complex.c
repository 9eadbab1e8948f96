/* Complex vectors, formulas and solves, with C's own complex type. */
#include <complex.h>

#include "check.h"

enum { N = 200 };

static ambivec_context *context;
static ambivec_queue *queue;

static ambivec_vector *complex_vector(int64_t length, const double complex *values) {
  ambivec_vector *vector;
  OK(ambivec_vector_create(queue, AMBIVEC_COMPLEX_F64, length, &vector));
  OK(ambivec_vector_write(vector, values));
  return vector;
}

static int is_pair(const ambivec_vector *vector, double complex first, double complex second) {
  double complex values[2];
  OK(ambivec_vector_read(vector, values));
  return values[0] == first && values[1] == second;
}

static void arithmetic_takes_both_parts(void) {
  ambivec_vector *x = complex_vector(2, (double complex[]){3 + 4 * I, I}), *y, *real;
  double re, im;
  OK(ambivec_vector_create_like(x, &y) || ambivec_vector_create_as(x, AMBIVEC_F64, &real));
  OK(ambivec_fill_complex(y, 1, -1) || ambivec_axpy_complex(y, 0, 1, x) || ambivec_scale(y, 2));
  CHECK(is_pair(y, -6 + 4 * I, -2 * I));
  OK(ambivec_dot_complex(x, y, 1, &re, &im));
  CHECK(re == -4 && im == 36);
  OK(ambivec_dot_complex(x, y, 0, &re, &im));
  CHECK(re == -32 && im == -12);
  OK(ambivec_assign(real, "abs(v0) + imag(conj(v0))", 1, &x, 0, NULL));
  HOLDS(real, 1, 0);
  OK(ambivec_assign(y, "complex(v0, 2) * v1", 2, (ambivec_vector *[]){real, x}, 0, NULL));
  CHECK(is_pair(y, -5 + 10 * I, -2));

  FAILS(ambivec_dot(x, y, &re), AMBIVEC_INVALID, "ambivec_dot_complex");
  FAILS(ambivec_fill_complex(real, 0, 1), AMBIVEC_INVALID, "are real");
  FAILS(ambivec_assign(real, "v0", 1, &x, 0, NULL), AMBIVEC_INVALID, "is real");
  FAILS(ambivec_assign(y, "max(v0, 0)", 1, &x, 0, NULL), AMBIVEC_INVALID, "orders complex");
  FAILS(ambivec_reduce(AMBIVEC_FOLD_MIN, "v0", 1, &x, 0, NULL, &re), AMBIVEC_INVALID, "no least");
  FAILS(ambivec_copy(real, x), AMBIVEC_INVALID, "which part");
  DESTROY(x, y, real);
}

static ambivec_operator *line(ambivec_type type) {
  static int32_t starts[N + 1], columns[3 * N];
  static double complex values[3 * N];
  static double reals[3 * N];
  for (int i = 0, count = 0; i < N; starts[++i] = count) {
    for (int j = i - (i > 0); j <= i + (i < N - 1); j++, count++)
      columns[count] = j, reals[count] = i == j ? 2.01 : -1, values[count] = i == j ? 2 + 0.01 * I : -1;
  }
  ambivec_operator *a;
  const void *given = type == AMBIVEC_F64 ? (void *)reals : values;
  OK(ambivec_matrix_create(queue, type, N, N, AMBIVEC_I32, 0, starts, columns, given, NULL, &a));
  return a;
}

static void real_and_complex_operators_meet_in_a_solve(void) {
  ambivec_operator *a = line(AMBIVEC_COMPLEX_F64), *real = line(AMBIVEC_F64), *multigrid;
  ambivec_vector *wanted, *b, *x;
  OK(ambivec_vector_create(queue, AMBIVEC_COMPLEX_F64, N, &wanted) || ambivec_fill_complex(wanted, 1, 2));
  OK(ambivec_vector_create_like(wanted, &b) || ambivec_vector_create_like(wanted, &x));
  OK(ambivec_preconditioner_create("amg", real, NULL, NULL, &multigrid));
  const struct {
    const char *method;
    ambivec_operator *a, *preconditioner;
  } cases[] = {{"cocg", a, multigrid}, {"gmres", a, multigrid}, {"auto", a, NULL}, {"cg", real, multigrid}, {"auto", real, NULL}};
  for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
    ambivec_solver *solver;
    double error;
    OK(ambivec_operator_apply(cases[k].a, wanted, b) || ambivec_fill(x, 0));
    OK(ambivec_solver_create(cases[k].method, NULL, &solver));
    OK(ambivec_solve(solver, cases[k].a, cases[k].preconditioner, b, x));
    OK(ambivec_reduce(AMBIVEC_FOLD_MAX, "abs(v0 - v1)", 2, (ambivec_vector *[]){x, wanted}, 0, NULL, &error));
    CHECK(error < 1e-5);
    OK(ambivec_solver_destroy(&solver));
  }
  OK(ambivec_operator_destroy(&multigrid) || ambivec_operator_destroy(&real) || ambivec_operator_destroy(&a));
  DESTROY(wanted, b, x);
}

int main(void) {
  OK(ambivec_context_create(NULL, NULL, &context) || ambivec_context_queue(context, &queue));
  arithmetic_takes_both_parts();
  real_and_complex_operators_meet_in_a_solve();
  printf("complex numbers from C: %d checks passed\n", checks);
  return ambivec_context_destroy(&context);
}
