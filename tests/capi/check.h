/* Checks for the C tests. A failed one prints its line and ends the program. */
#ifndef CHECK_H
#define CHECK_H

#include <ambivec.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int checks;

static inline void check(int holds, const char *what, const char *file, int line) {
  checks++;
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n  the last message was: %s\n", file, line, what, ambivec_message());
  exit(1);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) check((call) == 0, #call, __FILE__, __LINE__)
/* The call gives this status, with these words in its message. */
#define FAILS(call, status, words) \
  check((call) == (status) && strstr(ambivec_message(), words), #call, __FILE__, __LINE__)

/* One of the ledger's totals so far. */
static inline int64_t total(const ambivec_context *context, const char *name) {
  ambivec_ledger *ledger;
  int64_t value = -1;
  OK(ambivec_ledger_create(context, NULL, &ledger));
  OK(ambivec_ledger_query(ledger, name, &value));
  OK(ambivec_ledger_destroy(&ledger));
  return value;
}

static inline ambivec_vector *vector_of(const ambivec_queue *queue, int64_t length, const double *values) {
  ambivec_vector *vector;
  OK(ambivec_vector_create(queue, AMBIVEC_F64, length, &vector));
  OK(ambivec_vector_write(vector, values));
  return vector;
}

static inline int holds(const ambivec_vector *vector, size_t count, const double *expected) {
  const double *values;
  int64_t length;
  OK(ambivec_vector_query(vector, "length", &length));
  OK(ambivec_vector_get(vector, AMBIVEC_HOST, AMBIVEC_READ, &values));
  int same = (size_t)length == count;
  for (size_t i = 0; same && i < count; i++) same = values[i] == expected[i];
  OK(ambivec_vector_restore(vector, &values));
  return same;
}

#define LIST(...) \
  sizeof((double[]){__VA_ARGS__}) / sizeof(double), (double[]) { __VA_ARGS__ }
#define VECTOR(queue, ...) vector_of(queue, LIST(__VA_ARGS__))
#define HOLDS(vector, ...) check(holds(vector, LIST(__VA_ARGS__)), #vector " holds " #__VA_ARGS__, __FILE__, __LINE__)
#define DESTROY(...)                                                                           \
  do {                                                                                         \
    ambivec_vector *all[] = {__VA_ARGS__};                                                     \
    for (size_t k = 0; k < sizeof all / sizeof *all; k++) OK(ambivec_vector_destroy(&all[k])); \
  } while (0)

#endif
