/* Shares a PETSc Vec with ambivec, and one of ambivec's vectors with PETSc, with no copy.
 *
 * These are host arrays. A PETSc built for the GPU works the same with AMBIVEC_DEVICE as the side, VecCUDAGetArray
 * and VecCUDAPlaceArray, and a queue from ambivec_queue_wrap on PETSc's stream. */
#include <petscvec.h>

#include "try.h"

int main(int argc, char **argv) {
  const PetscInt length = 100;
  Vec theirs, borrowed;
  PetscScalar *array, *view, sum;
  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(VecCreateSeq(PETSC_COMM_SELF, length, &theirs));
  PetscCall(VecSet(theirs, 1));

  ambivec_context *context;
  ambivec_queue *queue;
  ambivec_vector *ours, *wrapped;
  TRY(ambivec_context_create(NULL, NULL, &context));
  TRY(ambivec_context_queue(context, &queue));
  TRY(ambivec_vector_create(queue, AMBIVEC_F64, length, &ours));
  TRY(ambivec_fill(ours, 2));

  /* Their array, our operation. */
  PetscCall(VecGetArray(theirs, &array));
  TRY(ambivec_vector_wrap(ours, AMBIVEC_HOST, AMBIVEC_READ_WRITE, array, &wrapped));
  TRY(ambivec_axpy(wrapped, 3, ours));
  TRY(ambivec_vector_get(wrapped, AMBIVEC_HOST, AMBIVEC_READ, &view));
  const int shared = view == array;
  TRY(ambivec_vector_restore(wrapped, &view));
  TRY(ambivec_vector_destroy(&wrapped));
  PetscCall(VecRestoreArray(theirs, &array));
  PetscCall(VecSum(theirs, &sum));

  /* Our array, their operation. */
  double norm;
  PetscCall(VecCreateSeqWithArray(PETSC_COMM_SELF, 1, length, NULL, &borrowed));
  TRY(ambivec_vector_get(ours, AMBIVEC_HOST, AMBIVEC_READ_WRITE, &view));
  PetscCall(VecPlaceArray(borrowed, view));
  PetscCall(VecAXPY(borrowed, 1, theirs));
  PetscCall(VecResetArray(borrowed));
  TRY(ambivec_vector_restore(ours, &view));
  TRY(ambivec_norm(ours, NULL, AMBIVEC_NORM_1, &norm));

  printf("%s array: PETSc sums to %g, ambivec to %g\n", shared ? "the same" : "another", sum, norm);
  TRY(ambivec_vector_destroy(&ours) || ambivec_context_destroy(&context));
  PetscCall(VecDestroy(&borrowed));
  PetscCall(VecDestroy(&theirs));
  PetscCall(PetscFinalize());
  return !(shared && sum == 7 * length && norm == 9 * length);
}
