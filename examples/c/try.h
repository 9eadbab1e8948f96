/* Ends an example at the first failed call, with the library's message. */
#ifndef TRY_H
#define TRY_H

#include <ambivec.h>
#include <stdio.h>
#include <stdlib.h>

#define TRY(call)                                                                              \
  do {                                                                                         \
    if (call) {                                                                                \
      fprintf(stderr, "%s:%d: %s failed: %s\n", __FILE__, __LINE__, #call, ambivec_message()); \
      exit(1);                                                                                 \
    }                                                                                          \
  } while (0)

#endif
