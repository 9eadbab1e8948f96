/* Solves a small system on the best device, and prints what that cost, line by line. */
#include <math.h>

#include "try.h"

int main(void) {
  const int32_t row_starts[] = {0, 2, 4}, columns[] = {0, 1, 0, 1};
  const double values[] = {4, 1, 1, 3};
  ambivec_context *context;
  ambivec_queue *queue;
  ambivec_operator *a, *jacobi;
  ambivec_vector *b, *x;
  ambivec_solver *cg;
  TRY(ambivec_context_create("auto", NULL, &context));
  TRY(ambivec_context_queue(context, &queue));
  TRY(ambivec_matrix_create(queue, AMBIVEC_F64, 2, 2, AMBIVEC_I32, 0, row_starts, columns, values, NULL, &a));
  TRY(ambivec_preconditioner_create("jacobi", a, NULL, NULL, &jacobi));
  TRY(ambivec_vector_create(queue, AMBIVEC_F64, 2, &b));
  TRY(ambivec_vector_create_like(b, &x));
  TRY(ambivec_vector_write(b, (double[]){6, 7}));
  TRY(ambivec_solver_create("cg", NULL, &cg));
  TRY(ambivec_solve(cg, a, jacobi, b, x));

  const double *solution;
  TRY(ambivec_vector_get(x, AMBIVEC_HOST, AMBIVEC_READ, &solution));
  printf("x = (%g, %g)\n", solution[0], solution[1]);
  const int right = fabs(solution[0] - 1) + fabs(solution[1] - 2) < 1e-7;
  TRY(ambivec_vector_restore(x, &solution));

  ambivec_ledger *ledger;
  const char *table;
  TRY(ambivec_ledger_create(context, NULL, &ledger));
  TRY(ambivec_ledger_table(ledger, &table));
  puts(table);

  TRY(ambivec_ledger_destroy(&ledger) || ambivec_solver_destroy(&cg));
  TRY(ambivec_vector_destroy(&x) || ambivec_vector_destroy(&b));
  TRY(ambivec_operator_destroy(&jacobi) || ambivec_operator_destroy(&a) || ambivec_context_destroy(&context));
  return !right;
}
