/* Programs that earlier compilations have left on disk. Any fault of the cache only costs time. */
#pragma once

#include "compile/compile.h"
#include "loop/fingerprint.h"

typedef struct cache_entry {
    arena *memory;
    const char *path; /* NULL if there is no cache */
    digest key;
    routine_links links;
} cache_entry;

/* For a routine that no pass has changed yet. It lives in the routine's arena. */
cache_entry cache_entry_for(const routine *r, const compile_options *options);
/* NULL if the cache lacks it. */
program *cache_fetch(cache_entry *entry, arena *owner);
void cache_store(cache_entry *entry, program *made);
