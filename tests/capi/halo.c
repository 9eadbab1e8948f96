/* Halo exchange through C, on a ring of ranks: its results, one rank's bad argument, and life after MPI. */
#include <mpi.h>

#include "check.h"

static int32_t add_a_hundred(void *owned) {
  return ambivec_assign(owned, "v0 + 100", 1, (ambivec_vector *[]){owned}, 0, NULL);
}

int main(void) {
  int rank, ranks;
  OK(ambivec_select_device(NULL, NULL));
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const MPI_Fint world = MPI_Comm_c2f(MPI_COMM_WORLD);
  const int32_t next = (rank + 1) % ranks, ghost = 2 * next, bad = rank == ranks - 1 ? -1 : ghost;
  ambivec_context *context;
  ambivec_queue *queue;
  ambivec_map *map;
  OK(ambivec_context_create_mpi(world, NULL, NULL, &context));
  OK(ambivec_context_queue(context, &queue));
  FAILS(ambivec_map_create(queue, world, 2, AMBIVEC_I32, 0, 1, &bad, NULL, &map), AMBIVEC_INVALID, "below the base");
  FAILS(ambivec_map_create(queue, MPI_Comm_c2f(MPI_COMM_NULL), 2, AMBIVEC_I32, 0, 1, &ghost, NULL, &map),
        AMBIVEC_INVALID, "MPI_COMM_NULL");
  FAILS(ambivec_map_create(rank ? queue : NULL, world, 2, AMBIVEC_I32, 0, 1, &ghost, NULL, &map), AMBIVEC_INVALID,
        "queue is null");
  FAILS(ambivec_map_create(queue, world, 2, AMBIVEC_I32, 0, 1, &ghost, NULL, rank ? &map : NULL), AMBIVEC_INVALID,
        "result is null");
  OK(ambivec_map_create(queue, world, 2, AMBIVEC_I32, 0, 1, &ghost, NULL, &map));

  ambivec_vector *local = VECTOR(queue, rank, 1, -1), *owned, *ghosts;
  double sum;
  int64_t first, length;
  OK(ambivec_map_owned(map, local, &owned));
  OK(ambivec_vector_part(local, 2, 1, &ghosts));
  OK(ambivec_vector_query(owned, "first_index", &first) || ambivec_vector_query(owned, "global_length", &length));
  OK(ambivec_norm(owned, NULL, AMBIVEC_NORM_1, &sum));
  CHECK(first == 2 * rank && length == 2 * ranks && sum == ranks * (ranks + 1) / 2);
  OK(ambivec_map_forward(map, owned, ghosts, NULL, NULL));
  HOLDS(local, rank, 1, next);
  OK(ambivec_map_reverse(map, ghosts, owned, AMBIVEC_ADD, add_a_hundred, owned));
  HOLDS(local, 100 + 2 * rank, 101, next);
  CHECK(total(context, "device_wide_syncs") == 0);

  MPI_Finalize();
  FAILS(ambivec_map_forward(map, owned, ghosts, NULL, NULL), AMBIVEC_MPI_FAILED, "MPI");
  OK(ambivec_map_destroy(&map) || ambivec_context_destroy(&context));
  DESTROY(local, owned, ghosts);
  if (rank == 0) printf("halo exchange on %d ranks: %d checks passed\n", ranks, checks);
  return 0;
}
