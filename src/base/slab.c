/* Aligned slabs, and a small shelf of large ones that were given back. */
#include "base/slab.h"

#include "base/platform.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    SHELVED_FROM_BYTES = 64 << 10, /* malloc reuses smaller slabs well */
    MAPPED_FROM_BYTES = 1 << 20,
    SHELF_SLOTS = 16,
    SHELF_BYTES = 256 << 20,
};

typedef struct header {
    void *start;
    size_t capacity;
    frit_allocator origin; /* zero for the system */
} header;

enum { OVERHEAD_BYTES = sizeof(header) + SLAB_ALIGNMENT - 1 };

/* Slots are claimed by exchange, so there is no lock for a fork to inherit. */
static _Atomic(void *) shelf[SHELF_SLOTS];
static atomic_size_t shelved_bytes;
static atomic_uint next_victim;

static header *header_of(void *slab) { return (header *)slab - 1; }

static void discard_shelved(void *slab) {
    if (!slab) return;
    shelved_bytes -= header_of(slab)->capacity;
    slab_free(slab);
}

static void *take_shelved(size_t bytes) {
    for (int i = 0; i < SHELF_SLOTS; i++) {
        void *slab = shelf[i] ? atomic_exchange(&shelf[i], NULL) : NULL;
        if (!slab) continue;
        size_t capacity = header_of(slab)->capacity;
        if (capacity >= bytes && capacity - bytes <= bytes / 2) {
            shelved_bytes -= capacity;
            return slab;
        }
        discard_shelved(atomic_exchange(&shelf[i], slab));
    }
    return NULL;
}

void *slab_new(const frit_allocator *allocator, size_t bytes) {
    if (bytes > SIZE_MAX / 4) return NULL;
    void *shelved = bytes >= SHELVED_FROM_BYTES && !allocator ? take_shelved(bytes) : NULL;
    if (shelved) return shelved;
    char *start = allocator ? allocator->allocate(bytes + OVERHEAD_BYTES, allocator->context)
                  : bytes >= MAPPED_FROM_BYTES ? platform_map(bytes + SLAB_ALIGNMENT)
                                               : malloc(bytes + OVERHEAD_BYTES);
    if (!start) return NULL;
    char *slab = start + sizeof(header);
    slab += -(uintptr_t)slab % SLAB_ALIGNMENT;
    *header_of(slab) = (header){start, bytes, allocator ? *allocator : (frit_allocator){0}};
    return slab;
}

void slab_free(void *slab) {
    if (!slab) return;
    header own = *header_of(slab);
    if (own.origin.release)
        own.origin.release(own.start, own.capacity + OVERHEAD_BYTES, own.origin.context);
    else if (own.capacity >= MAPPED_FROM_BYTES)
        platform_unmap(own.start, own.capacity + SLAB_ALIGNMENT);
    else
        free(own.start);
}

void slab_recycle(void *slab) {
    size_t capacity = slab ? header_of(slab)->capacity : 0;
    if (capacity < SHELVED_FROM_BYTES || capacity > SHELF_BYTES ||
        header_of(slab)->origin.release) {
        slab_free(slab);
        return;
    }
    shelved_bytes += capacity;
    for (int i = 0; i < SHELF_SLOTS && shelved_bytes > SHELF_BYTES; i++)
        discard_shelved(atomic_exchange(&shelf[next_victim++ % SHELF_SLOTS], NULL));
    for (int i = 0; i < SHELF_SLOTS; i++) {
        void *empty = NULL;
        if (atomic_compare_exchange_strong(&shelf[i], &empty, slab)) return;
    }
    discard_shelved(atomic_exchange(&shelf[next_victim++ % SHELF_SLOTS], slab));
}
