/* What the files of the libCEED back end share. */
#ifndef AMBIVEC_LIBCEED_SHARED_H
#define AMBIVEC_LIBCEED_SHARED_H

#include <ceed/backend.h>
#include <stdatomic.h>

#include "ambivec_libceed.h"

/* libCEED's version macros say 0.12 for both. After 0.12 this became a macro, and getters began to return
 * references. */
#ifdef CeedSetBackendFunction
#define CEED_IS_1_0 1
#define RELEASE(ceed) CeedCallBackend(CeedDestroy(&(ceed)))
#define SET_FUNCTION(ceed, type, object, name, f) \
  CeedCallBackend(CeedSetBackendFunctionImpl(ceed, type, object, name, (void (*)(void))(f)))
#else
#define CEED_IS_1_0 0
#define RELEASE(ceed) (void)(ceed)
#define SET_FUNCTION(ceed, type, object, name, f) \
  CeedCallBackend(CeedSetBackendFunction(ceed, type, object, name, (int (*)())(void (*)(void))(f)))
#endif

#define ELEMENT (sizeof(CeedScalar) == sizeof(double) ? AMBIVEC_F64 : AMBIVEC_F32)

/* Returns a failure of ambivec's as one of libCEED's. */
#define TRY(ceed, call) CeedCheck((call) == AMBIVEC_OK, ceed, CEED_ERROR_BACKEND, "%s", ambivec_message())

#pragma GCC visibility push(hidden)

/* One /ambivec with its delegates. Its vectors may outlive it, and so count as references. */
typedef struct {
  atomic_long references, vectors_made;
  ambivec_context *context;
  /* On the null stream, where libCEED launches. */
  ambivec_queue *queue;
  bool has_device, delegate_on_host;
  /* cudaFree or hipFree, or null if the device's memory is the host's. */
  int (*free_device)(void *);
  bool on_gpu;
} Backend;

/* Gives the back end that `ceed` is, or is a delegate of. */
int backend_find(Ceed ceed, Backend **backend);
void backend_release(Backend *backend);
/* Opens the context that `resource` asks for, and names the delegate that goes with it. */
int backend_open(Ceed ceed, const char *resource, Backend *backend, char delegate[CEED_MAX_RESOURCE_LEN]);

/* A CeedVector's values are in up to two places: ambivec's vector, whose host side is the caller's host array if
 * there is one, and the caller's device array.
 *
 * libCEED lends arrays for every element, and lends one vector's memory to another. So a loan is only noted. The
 * host array is wrapped when an operation or the device first needs it, and the device array for one operation at a
 * time. */
typedef struct {
  Ceed ceed;
  Backend *backend;
  CeedSize length;
  /* Has the length, and no memory. */
  ambivec_vector *shape;
  /* Null until needed. */
  ambivec_vector *vector;
  /* By CeedMemType: the caller's arrays, and whether we must free them. */
  CeedScalar *array[2];
  bool owned[2];
  /* Whether `vector`, or without one the host array, has the values; and whether the device array has. */
  bool valid, device_array_valid;
  /* By CeedMemType: the open views of `vector`. */
  CeedScalar *view[2];
} Vector;

int vector_create(CeedSize length, CeedVector vec);
int vector_set_operations(Ceed ceed, CeedVector vec);
/* Opens and closes an array, with no effect on the values. That is the only way to have libCEED check its locks, and
 * to advance the state by which an operator knows that a passive input has changed. */
int vector_announce(CeedVector vec, bool writes);
/* Gives the handle for an operation with this access, which `vector_end` ends. */
int vector_begin(Vector *v, ambivec_access access, ambivec_vector **handle);
int vector_end(Vector *v, ambivec_vector **handle);

#pragma GCC visibility pop

#endif
