/* What the files of the N_Vector share. */
#ifndef AMBIVEC_SUNDIALS_CONTENT_H
#define AMBIVEC_SUNDIALS_CONTENT_H

#ifdef AMBIVEC_WITH_MPI
#include <mpi.h>
#endif

#include "ambivec_sundials.h"

#if defined(SUNDIALS_DOUBLE_PRECISION)
#define ELEMENT AMBIVEC_F64
#elif defined(SUNDIALS_SINGLE_PRECISION)
#define ELEMENT AMBIVEC_F32
#else
#error "ambivec holds double or float, and this SUNDIALS uses neither"
#endif

#pragma GCC visibility push(hidden)

typedef struct {
  /* Has the vector's length and distribution, and no memory. */
  ambivec_vector *shape;
  /* Null in an empty clone. */
  ambivec_vector *own;
  /* Over the array of N_VSetArrayPointer, and in place of `own` while there is one. */
  ambivec_vector *placed;
  ambivec_side placed_side;
  /* The last addresses of `own`, on the host and on the device, by which N_VSetArrayPointer knows them again. */
  sunrealtype *own_arrays[2];
  /* The open view, which the next operation closes. */
  sunrealtype *view;
  ambivec_side view_side;
  ambivec_access view_access;
  sunindextype length, local_length;
#ifdef AMBIVEC_WITH_MPI
  MPI_Comm comm;
#endif
} Content;

static inline Content *content(N_Vector v) { return v->content; }

/* Notes a failure, and returns zero for success or -1, as SUNDIALS' fused operations do. */
int nv_check(ambivec_status status);
/* Whether a failure has been noted and not taken. */
int nv_failed(void);
/* The vector, with no view open. */
ambivec_vector *nv_operand(N_Vector v);
/* Ends an operation that wrote the first of these vectors and read the rest. On return a caller's host array has the
 * result, or may be changed. Returns as nv_check. */
int nv_done(ambivec_status status, int count, const N_Vector *vectors);
#define DONE(status, ...) \
  nv_done(status, sizeof((N_Vector[]){__VA_ARGS__}) / sizeof(N_Vector), (N_Vector[]){__VA_ARGS__})

void nv_set_elementwise(N_Vector_Ops ops);
void nv_set_reductions(N_Vector_Ops ops);

#pragma GCC visibility pop

#endif
