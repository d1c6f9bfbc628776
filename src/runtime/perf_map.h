/* The file in which `perf` looks up the names of generated code. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>

/* Whether `perf` started this process, or FRIT_PERF_MAP asks for the file. */
bool perf_map_is_wanted(void);
/* A profile without a name is no reason to refuse a model, so a failed write is ignored. */
void perf_map_add(arena *memory, const void *code, size_t bytes, const char *name);
