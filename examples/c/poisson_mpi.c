/* -u'' = 2 on (0, 1) with zero at both ends, over any number of ranks. It is solved twice: with an operator of our
 * own, which exchanges ghosts while it works on the interior, and with an assembled matrix. */
#include <math.h>
#include <mpi.h>

#include "try.h"

enum { OWNED = 20 };

typedef struct {
  ambivec_map *map;
  /* The entry before this rank's and the entry after it, where there are such. */
  ambivec_vector *ghosts;
  int has_left, has_right;
  const ambivec_vector *x;
  ambivec_vector *y;
} Stencil;

/* y[to..] -= x[from..] */
static ambivec_status subtract(ambivec_vector *y, int64_t to, const ambivec_vector *x, int64_t from, int64_t length) {
  ambivec_vector *target = NULL, *source = NULL;
  ambivec_status status = ambivec_vector_part(y, to, length, &target);
  if (!status) status = ambivec_vector_part(x, from, length, &source);
  if (!status) status = ambivec_axpy(target, -1, source);
  ambivec_vector_destroy(&target);
  ambivec_vector_destroy(&source);
  return status;
}

static int32_t interior(void *data) {
  Stencil *s = data;
  return ambivec_axpby(s->y, 2, s->x, 0) || subtract(s->y, 1, s->x, 0, OWNED - 1) ||
         subtract(s->y, 0, s->x, 1, OWNED - 1);
}

static int32_t apply(void *data, const ambivec_queue *queue, const ambivec_vector *x, ambivec_vector *y) {
  Stencil *s = data;
  (void)queue;
  s->x = x;
  s->y = y;
  return ambivec_map_forward(s->map, x, s->ghosts, interior, s) || subtract(y, 0, s->ghosts, 0, s->has_left) ||
         subtract(y, OWNED - 1, s->ghosts, s->has_left, s->has_right);
}

static ambivec_operator *assemble(const ambivec_map *map, int64_t first, int64_t rows) {
  int64_t starts[OWNED + 1] = {0}, columns[3 * OWNED], count = 0;
  double values[3 * OWNED];
  for (int i = 0; i < OWNED; starts[++i] = count) {
    for (int64_t column = first + i - 1; column <= first + i + 1; column++) {
      if (column < 0 || column >= rows) continue;
      columns[count] = column;
      values[count++] = column == first + i ? 2 : -1;
    }
  }
  ambivec_operator *matrix;
  TRY(ambivec_matrix_create_mpi(map, AMBIVEC_F64, AMBIVEC_I64, 0, starts, columns, values, NULL, &matrix));
  return matrix;
}

int main(int argc, char **argv) {
  int rank, ranks;
  TRY(ambivec_select_device(NULL, NULL));
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD);
  const int64_t first = (int64_t)rank * OWNED, rows = (int64_t)ranks * OWNED, neighbours[] = {first - 1, first + OWNED};
  const double h = 1.0 / (double)(rows + 1);

  ambivec_context *context;
  ambivec_queue *queue;
  Stencil stencil = {.has_left = rank > 0, .has_right = rank < ranks - 1};
  const int ghosts = stencil.has_left + stencil.has_right;
  TRY(ambivec_context_create_mpi(world, NULL, NULL, &context));
  TRY(ambivec_context_queue(context, &queue));
  TRY(ambivec_map_create(queue, world, OWNED, AMBIVEC_I64, 0, ghosts, neighbours + !stencil.has_left, NULL,
                         &stencil.map));

  /* One array holds the owned entries and then the ghosts. */
  ambivec_vector *local, *b, *u;
  TRY(ambivec_vector_create(queue, AMBIVEC_F64, OWNED + ghosts, &local));
  TRY(ambivec_vector_part(local, OWNED, ghosts, &stencil.ghosts));
  TRY(ambivec_map_owned(stencil.map, local, &u));
  TRY(ambivec_vector_create_like(u, &b));
  TRY(ambivec_fill(b, 2 * h * h));

  ambivec_operator *operators[2] = {NULL, assemble(stencil.map, first, rows)};
  ambivec_solver *solver;
  TRY(ambivec_operator_create(AMBIVEC_F64, apply, &stencil, &operators[0]));
  TRY(ambivec_solver_create("cg", NULL, &solver));
  int wrong = 0;
  for (int k = 0; k < 2; k++) {
    const double *values;
    double iterations;
    TRY(ambivec_fill(u, 0));
    TRY(ambivec_solve(solver, operators[k], NULL, b, u));
    TRY(ambivec_solver_query(solver, "iterations", &iterations));
    TRY(ambivec_vector_get(u, AMBIVEC_HOST, AMBIVEC_READ, &values));
    for (int i = 0; i < OWNED; i++) {
      double x = h * (double)(first + i + 1);
      wrong |= !(fabs(values[i] - x * (1 - x)) < 1e-8);
    }
    TRY(ambivec_vector_restore(u, &values));
    TRY(ambivec_operator_destroy(&operators[k]));
    if (rank == 0) printf("%s: %g iterations on %d ranks\n", k ? "matrix" : "callback", iterations, ranks);
  }

  TRY(ambivec_solver_destroy(&solver) || ambivec_map_destroy(&stencil.map) || ambivec_context_destroy(&context));
  TRY(ambivec_vector_destroy(&u) || ambivec_vector_destroy(&b));
  TRY(ambivec_vector_destroy(&stencil.ghosts) || ambivec_vector_destroy(&local));
  MPI_Finalize();
  return wrong;
}
