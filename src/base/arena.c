/* A bump allocator with deferred releases and a non-local exit. */
#include "base/arena.h"

#include "base/platform.h"
#include "base/watch.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under AddressSanitizer each allocation is its own chunk, so that overruns are seen. */
#ifdef __SANITIZE_ADDRESS__
enum { CHUNK_BYTES = 0 };
#else
enum { CHUNK_BYTES = 32 << 10 };
#endif

typedef struct chunk {
    struct chunk *next;
    alignas(max_align_t) char bytes[];
} chunk;

typedef struct deferred {
    struct deferred *next;
    void (*release)(void *);
    void *resource;
} deferred;

struct arena {
    chunk *chunks;
    char *spare;
    size_t spare_bytes;
    deferred *releases;
    jmp_buf *exit;
    arena *outer;
    frit_error *error;
    const char *context;
};

arena *arena_new(void) { return calloc(1, sizeof(arena)); }

arena *arena_new_within(arena *outer) {
    arena *memory = arena_new();
    if (!memory) fail_on(outer, error_no_memory());
    memory->outer = outer;
    return memory;
}

void arena_free(arena *memory) {
    if (!memory) return;
    for (deferred *item = memory->releases; item; item = item->next) item->release(item->resource);
    for (chunk *next, *item = memory->chunks; item; item = next) {
        next = item->next;
        free(item);
    }
    free(memory);
}

frit_error *arena_try(arena *memory, void (*work)(void *), void *context) {
    if (!memory) return error_no_memory();
    jmp_buf here;
    jmp_buf *const outer = memory->exit;
    const char *const outer_context = memory->context;
    memory->exit = &here;
    const uint64_t mode = platform_reset_float_mode();
    if (!setjmp(here)) work(context);
    platform_restore_float_mode(mode);
    memory->exit = outer;
    memory->context = outer_context;
    frit_error *error = memory->error;
    memory->error = NULL;
    return error;
}

void arena_attempt(arena *memory, void (*work)(void *), void *context) {
    frit_error *error = arena_try(memory, work, context);
    if (error_ends_all_work(error)) arena_leave(memory, error);
    frit_error_free(error);
}

void arena_leave(arena *memory, frit_error *error) {
    while (!memory->exit) memory = memory->outer;
    memory->error = error;
    longjmp(*memory->exit, 1);
}

void fail(arena *memory, frit_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    frit_error *error = error_in_context(status, memory->context, format, arguments);
    va_end(arguments);
    arena_leave(memory, error);
}

static void release_error(void *error) { frit_error_free(error); }

const frit_error *arena_adopt_error(arena *memory, frit_error *error) {
    if (error) arena_defer(memory, release_error, error);
    return error;
}

void fail_with(arena *memory, frit_error *error) {
    if (arena_adopt_error(memory, error))
        fail(memory, frit_error_status(error), "%s", frit_error_message(error));
}

const char *arena_set_context(arena *memory, const char *context) {
    const char *old = memory->context;
    memory->context = context;
    return old;
}

const char *arena_context(const arena *memory) { return memory->context; }

static void *allocate_or_null(arena *memory, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4) return NULL;
    size_t padded = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if (padded >= memory->spare_bytes) {
        int alone = padded > CHUNK_BYTES / 4;
        chunk *fresh = calloc(1, sizeof(chunk) + (alone ? bytes : CHUNK_BYTES));
        if (!fresh) return NULL;
        fresh->next = memory->chunks;
        memory->chunks = fresh;
        if (alone) return fresh->bytes;
        memory->spare = fresh->bytes;
        memory->spare_bytes = CHUNK_BYTES;
    }
    void *result = memory->spare;
    memory->spare += padded;
    memory->spare_bytes -= padded;
    return result;
}

void *arena_alloc(arena *memory, size_t count, size_t size) {
    const chunk *latest = memory->chunks;
    void *result = allocate_or_null(memory, count, size);
    if (!result) arena_leave(memory, error_no_memory());
    /* All long work allocates as it goes, and is ready to be left here. */
    if (memory->chunks != latest && watch_says_stop()) arena_leave(memory, error_stopped());
    return result;
}

void *arena_copy(arena *memory, const void *source, size_t count, size_t size) {
    void *copy = arena_alloc(memory, count, size);
    return count ? memcpy(copy, source, count * size) : copy;
}

char *arena_string(arena *memory, const char *source) {
    return source ? arena_copy(memory, source, strlen(source) + 1, 1) : NULL;
}

char *arena_vformat(arena *memory, const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    size_t bytes = (size_t)vsnprintf(NULL, 0, format, again) + 1;
    va_end(again);
    char *result = arena_alloc(memory, bytes, 1);
    (void)vsnprintf(result, bytes, format, arguments);
    return result;
}

char *arena_format(arena *memory, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *result = arena_vformat(memory, format, arguments);
    va_end(arguments);
    return result;
}

void arena_defer(arena *memory, void (*release)(void *), void *resource) {
    deferred *item = allocate_or_null(memory, 1, sizeof(deferred));
    if (!item) {
        release(resource);
        arena_leave(memory, error_no_memory());
    }
    *item = (deferred){memory->releases, release, resource};
    memory->releases = item;
}
