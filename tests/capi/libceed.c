/* The libCEED back end, on the device that AMBIVEC_DEVICE names. A simulated device can adopt any host array as its own. */
#include <ambivec_libceed.h>
#include <ceed/backend.h>
#include <math.h>

#include "check.h"

static Ceed ceed;
static ambivec_context *context;

static CeedVector ceed_vector(size_t length, const double *values) {
  CeedVector vec;
  OK(CeedVectorCreate(ceed, (CeedSize)length, &vec));
  OK(CeedVectorSetArray(vec, CEED_MEM_HOST, CEED_COPY_VALUES, (double *)values));
  return vec;
}

static int has(CeedVector vec, size_t length, const double *expected) {
  const double *values;
  OK(CeedVectorGetArrayRead(vec, CEED_MEM_HOST, &values));
  int same = !memcmp(values, expected, length * sizeof *values);
  OK(CeedVectorRestoreArrayRead(vec, &values));
  return same;
}

static int refused(int status, const char *words) {
  const char *message;
  CeedGetErrorMessage(ceed, &message);
  return status != 0 && strstr(message, words);
}

static void arithmetic(void) {
  CeedVector x = ceed_vector(LIST(2, 1e-20, -4)), y = ceed_vector(LIST(1, 1, 1));
  double norm;
  OK(CeedVectorReciprocal(x));
  CHECK(has(x, LIST(0.5, 1e-20, -0.25)));
  OK(CeedVectorAXPY(y, 4, x));
  OK(CeedVectorAXPBY(y, 4, 2, x));
  CHECK(has(y, LIST(8, 2, -1)));
  OK(CeedVectorPointwiseMult(y, y, y));
  OK(CeedVectorScale(y, -1));
  OK(CeedVectorNorm(y, CEED_NORM_1, &norm));
  CHECK(norm == 69);
  OK(CeedVectorCopy(y, x));
  OK(CeedVectorNorm(x, CEED_NORM_MAX, &norm));
  CHECK(norm == 64);
  OK(CeedVectorSetValue(x, NAN));
  OK(CeedVectorScale(x, 0));
  OK(CeedVectorNorm(x, CEED_NORM_2, &norm));
  CHECK(isnan(norm));
  OK(CeedVectorDestroy(&x));
  OK(CeedVectorDestroy(&y));
}

/* The operations that came after libCEED 0.12. If the back end left one to libCEED, it would copy to the host. */
static void later_operations(void) {
  CeedVector x = ceed_vector(LIST(1, 2, 3, 4, 5)), y = ceed_vector(LIST(1, 1, 1, 1, 1));
  double expected[] = {2, 4, 6, 8, 10};
  OK(CeedVectorScale(x, 2));
  const int64_t copied = total(context, "bytes_to_host");
#ifdef CeedSetBackendFunction
  OK(CeedVectorSetValueStrided(x, 1, -1, 2, 7));
  OK(CeedVectorCopyStrided(y, 2, 4, 1, x));
  memcpy(expected, (double[]){2, 7, 1, 1, 10}, sizeof expected);
#endif
#ifdef HAS_CeedVectorFilter
  OK(CeedVectorFilter(x, 1));
  expected[2] = expected[3] = 0;
#endif
  CHECK(total(context, "bytes_to_host") == copied && has(x, 5, expected));
  OK(CeedVectorDestroy(&x) || CeedVectorDestroy(&y));
}

static void host_arrays(void) {
  double mine[] = {1, 2}, *taken, *owned = malloc(sizeof mine);
  const double *view;
  CeedVector x;
  OK(CeedVectorCreate(ceed, 2, &x));
  CHECK(refused(CeedVectorGetArrayRead(x, CEED_MEM_HOST, &view), "no valid data"));
  OK(CeedVectorSetArray(x, CEED_MEM_HOST, CEED_USE_POINTER, mine));
  OK(CeedVectorScale(x, 3));
  OK(CeedVectorSyncArray(x, CEED_MEM_HOST));
  CHECK(mine[1] == 6);
  OK(CeedVectorGetArrayRead(x, CEED_MEM_HOST, &view));
  CHECK(refused(CeedVectorScale(x, 2), "read access") && view[1] == 6);
  OK(CeedVectorRestoreArrayRead(x, &view));
  OK(CeedVectorSetArray(x, CEED_MEM_HOST, CEED_COPY_VALUES, (double[]){7, 8}));
#ifndef CeedSetBackendFunction
  /* In libCEED 0.12, copying values in ends the loan. */
  CHECK(has(x, LIST(7, 8)) && mine[0] == 3);
  OK(CeedVectorSetArray(x, CEED_MEM_HOST, CEED_USE_POINTER, memcpy(mine, (double[]){7, 8}, sizeof mine)));
#endif
  OK(CeedVectorTakeArray(x, CEED_MEM_HOST, &taken));
  CHECK(taken == mine && mine[0] == 7);
  CHECK(refused(CeedVectorGetArrayRead(x, CEED_MEM_HOST, &view), "no valid data"));
  OK(CeedVectorSetArray(x, CEED_MEM_HOST, CEED_OWN_POINTER, memcpy(owned, mine, sizeof mine)));
  CHECK(refused(CeedVectorTakeArray(x, CEED_MEM_HOST, &taken), "no borrowed"));
  OK(CeedVectorScale(x, 2));
  CHECK(has(x, LIST(14, 16)) && mine[0] == 7);
  OK(CeedVectorDestroy(&x));
}

static void device_arrays(void) {
  CeedVector lender = ceed_vector(LIST(1, 2)), other = ceed_vector(LIST(5, 5)), x;
  double *address, *taken;
  OK(CeedVectorCreate(ceed, 2, &x));
  OK(CeedVectorScale(other, 2));
  OK(CeedVectorGetArray(lender, CEED_MEM_DEVICE, &address));
  int64_t waits = total(context, "host_waits"), allocations = total(context, "allocations");
  OK(CeedVectorSetArray(x, CEED_MEM_DEVICE, CEED_USE_POINTER, address));
  OK(CeedVectorAXPY(x, 1, other));
  OK(CeedVectorTakeArray(x, CEED_MEM_DEVICE, &taken));
  CHECK(taken == address && total(context, "host_waits") == waits && total(context, "allocations") == allocations);

  OK(CeedVectorSetArray(x, CEED_MEM_DEVICE, CEED_USE_POINTER, address));
  OK(CeedVectorGetArray(x, CEED_MEM_HOST, &taken));
  taken[0] += 100;
  OK(CeedVectorRestoreArray(x, &taken));
  OK(CeedVectorTakeArray(x, CEED_MEM_DEVICE, NULL));
  OK(CeedVectorRestoreArray(lender, &address));
  CHECK(has(lender, LIST(111, 12)));

  double *owned = calloc(2, sizeof *owned);
  OK(CeedVectorSetArray(x, CEED_MEM_DEVICE, CEED_OWN_POINTER, owned));
  OK(CeedVectorAXPY(x, -1, other));
  CHECK(has(x, LIST(-10, -10)));

  OK(CeedVectorSetValue(lender, 1));
  waits = total(context, "host_waits");
  OK(CeedVectorSyncArray(lender, CEED_MEM_DEVICE));
  CHECK(total(context, "host_waits") == waits + 1);
  /* Work on another vector is nothing to wait for. */
  OK(CeedVectorScale(other, 2));
  OK(CeedVectorSyncArray(lender, CEED_MEM_DEVICE));
  CHECK(total(context, "host_waits") == waits + 1 && total(context, "device_wide_syncs") == 0);
  OK(CeedVectorDestroy(&x));
  OK(CeedVectorDestroy(&lender));
  OK(CeedVectorDestroy(&other));
}

static CeedOperator operator_of(const char *name, CeedQFunction *function) {
  CeedOperator op;
  OK(CeedQFunctionCreateInteriorByName(ceed, name, function));
  OK(CeedOperatorCreate(ceed, *function, NULL, NULL, &op));
  return op;
}

/* The mass matrix of three linear elements, on vectors that a delegate makes. */
static void an_operator(void) {
  const CeedInt offsets[] = {0, 1, 1, 2, 2, 3};
  CeedElemRestriction nodes, points, bad;
  CeedBasis basis;
  CeedQFunction build, apply;
  CeedVector x = ceed_vector(LIST(0, 1, 3, 7)), u, v, weights;
  int64_t before, after;
  OK(CeedElemRestrictionCreate(ceed, 3, 2, 1, 1, 4, CEED_MEM_HOST, CEED_USE_POINTER, offsets, &nodes));
  OK(CeedElemRestrictionCreateStrided(ceed, 3, 2, 1, 6, CEED_STRIDES_BACKEND, &points));
  OK(CeedBasisCreateTensorH1Lagrange(ceed, 1, 1, 2, 2, CEED_GAUSS, &basis));
  OK(CeedGetVectorCount_Ambivec(ceed, &before));
  OK(CeedElemRestrictionCreateVector(nodes, &u, NULL));
  OK(CeedElemRestrictionCreateVector(nodes, &v, NULL));
  OK(CeedElemRestrictionCreateVector(points, &weights, NULL));
  OK(CeedGetVectorCount_Ambivec(ceed, &after));
  CHECK(after == before + 3);

  CeedOperator setup = operator_of("Mass1DBuild", &build), mass = operator_of("MassApply", &apply);
  OK(CeedOperatorSetField(setup, "dx", nodes, basis, CEED_VECTOR_ACTIVE));
  OK(CeedOperatorSetField(setup, "weights", CEED_ELEMRESTRICTION_NONE, basis, CEED_VECTOR_NONE));
  OK(CeedOperatorSetField(setup, "qdata", points, CEED_BASIS_NONE, CEED_VECTOR_ACTIVE));
  OK(CeedOperatorApply(setup, x, weights, CEED_REQUEST_IMMEDIATE));
  OK(CeedOperatorSetField(mass, "u", nodes, basis, CEED_VECTOR_ACTIVE));
  OK(CeedOperatorSetField(mass, "qdata", points, CEED_BASIS_NONE, weights));
  OK(CeedOperatorSetField(mass, "v", nodes, basis, CEED_VECTOR_ACTIVE));
  OK(CeedVectorSetValue(u, 1));
  OK(CeedOperatorApply(mass, u, v, CEED_REQUEST_IMMEDIATE));
  double length, trace;
  OK(CeedVectorNorm(v, CEED_NORM_1, &length));
  OK(CeedOperatorLinearAssembleDiagonal(mass, v, CEED_REQUEST_IMMEDIATE));
  OK(CeedVectorAXPY(v, 0, x));
  OK(CeedVectorNorm(v, CEED_NORM_1, &trace));
  CHECK(fabs(length - 7) < 1e-13 && fabs(trace - 14.0 / 3) < 1e-13);
  OK(CeedGetVectorCount_Ambivec(ceed, &before));
  CHECK(before > after);

  /* The operator keeps its passive input's element values, and must notice that arithmetic has changed it. */
  OK(CeedOperatorApply(mass, u, v, CEED_REQUEST_IMMEDIATE));
  OK(CeedVectorScale(weights, 10));
  OK(CeedOperatorApply(mass, u, v, CEED_REQUEST_IMMEDIATE));
  OK(CeedVectorNorm(v, CEED_NORM_1, &length));
  CHECK(fabs(length - 70) < 1e-12);

  CHECK(
      refused(CeedElemRestrictionCreate(ceed, 1, 2, 1, 1, 3, CEED_MEM_HOST, CEED_USE_POINTER, (CeedInt[]){0, 99}, &bad),
              "out of range"));
  /* libCEED leaves a refused restriction half made, and it keeps its Ceed. */
  CeedElemRestrictionDestroy(&bad);
  OK(CeedOperatorDestroy(&setup) || CeedOperatorDestroy(&mass) || CeedQFunctionDestroy(&build) ||
     CeedQFunctionDestroy(&apply));
  OK(CeedElemRestrictionDestroy(&nodes) || CeedElemRestrictionDestroy(&points) || CeedBasisDestroy(&basis));
  OK(CeedVectorDestroy(&x) || CeedVectorDestroy(&u) || CeedVectorDestroy(&v) || CeedVectorDestroy(&weights));
}

int main(void) {
  const char *resources[] = {"/ambivec", "/ambivec:delegate=/cpu/self/ref/serial,threads=1"}, *device;
  OK(CeedRegister_Ambivec() || CeedRegister_Ambivec());
  for (int k = 0; k < 2; k++) {
    bool deterministic;
    OK(CeedInit(resources[k], &ceed));
    OK(CeedSetErrorHandler(ceed, CeedErrorStore));
    OK(CeedGetContext_Ambivec(ceed, &context, NULL));
    OK(ambivec_context_query(context, "device", &device));
    OK(CeedIsDeterministic(ceed, &deterministic));
    CHECK(deterministic);
    arithmetic();
    later_operations();
    host_arrays();
    if (strcmp(device, "cpu")) device_arrays();
    an_operator();
    printf("%s on %s: %d checks passed\n", resources[k], device, checks);
    OK(CeedDestroy(&ceed));
  }
  return 0;
}
