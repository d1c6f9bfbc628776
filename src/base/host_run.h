/* What a task that is written in C is called with. */
#pragma once

#include <stdint.h>

typedef struct host_run {
    const void *context;
    void *const *buffers;
    const int64_t *symbols;
    void *scratch;
    int64_t *found;     /* gets the details of a check that fails */
    int64_t begin, end; /* tiles */
} host_run;

/* Returns NULL, or the message of a check that failed. */
typedef const char *host_function(const host_run *run);
