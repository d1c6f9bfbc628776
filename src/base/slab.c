/* Aligned slabs, and a shelf of large ones that were given back. */
#include "base/slab.h"

#include "base/platform.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

enum {
    SHELVED_FROM_BYTES = 64 << 10, /* malloc reuses smaller slabs well */
    MAPPED_FROM_BYTES = 1 << 20,
    SHELF_SLOTS = 4096,
    SPARE_BYTES = 256 << 20, /* past these, the shelf gives way to each new slab */
    MEMORY_SHARE = 8,        /* and holds at most this part of the machine's memory */
    SHELF_SECONDS = 10,
    LOCK_TRIES = 1000,
};

typedef struct header {
    void *start;
    size_t capacity;
    frit_allocator origin; /* zero for the system */
} header;

enum { OVERHEAD_BYTES = sizeof(header) + SLAB_ALIGNMENT - 1 };

static header *header_of(void *slab) { return (header *)slab - 1; }

typedef struct shelved {
    void *slab;
    size_t capacity;
    time_t since;
} shelved;

/* A training step gives back hundreds of tensors, and then asks for the same again. */
static struct {
    atomic_bool busy;
    _Atomic time_t expiry; /* of the oldest; 0 if there is none */
    int count;
    size_t bytes, most_bytes;
    shelved at[SHELF_SLOTS]; /* the oldest first */
} shelf;

/* Whoever cannot have the shelf does without, so it is harmless if a fork inherits the lock. */
static bool enter_shelf(void) {
    for (int i = 0; i < LOCK_TRIES; i++)
        if (!shelf.busy && !atomic_exchange(&shelf.busy, true)) return true;
    return false;
}

static void leave_shelf(void) {
    atomic_store_explicit(&shelf.expiry, shelf.count ? shelf.at[0].since + SHELF_SECONDS : 0,
                          memory_order_relaxed);
    atomic_store_explicit(&shelf.busy, false, memory_order_release);
}

static void *unshelve(int slot) {
    void *slab = shelf.at[slot].slab;
    shelf.bytes -= shelf.at[slot].capacity;
    shelf.at[slot].slab = NULL;
    for (shelf.count--; slot < shelf.count; slot++) shelf.at[slot] = shelf.at[slot + 1];
    return slab;
}

static void *take_shelved(size_t bytes) {
    if (!enter_shelf()) return NULL;
    int best = -1;
    size_t least_waste = bytes / 2 + 1;
    for (int i = shelf.count - 1; i >= 0 && least_waste; i--) {
        size_t capacity = shelf.at[i].capacity;
        if (capacity < bytes || capacity - bytes >= least_waste) continue;
        least_waste = capacity - bytes;
        best = i;
    }
    void *slab = best >= 0 ? unshelve(best) : NULL;
    for (size_t before = shelf.bytes;
         !slab && shelf.bytes > SPARE_BYTES && before - shelf.bytes < bytes;)
        slab_free(unshelve(0));
    leave_shelf();
    return slab;
}

static bool is_overfull(time_t now) {
    if (shelf.bytes > SPARE_BYTES && !shelf.most_bytes)
        shelf.most_bytes = platform_memory_bytes() / MEMORY_SHARE;
    return shelf.count == SHELF_SLOTS || shelf.at[0].since + SHELF_SECONDS <= now ||
           (shelf.bytes > SPARE_BYTES && shelf.bytes > shelf.most_bytes);
}

void *slab_new(const frit_allocator *allocator, size_t bytes) {
    if (bytes > SIZE_MAX / 4) return NULL;
    void *used = bytes >= SHELVED_FROM_BYTES && !allocator ? take_shelved(bytes) : NULL;
    if (used) return used;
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
    bool keeps = capacity >= SHELVED_FROM_BYTES && !header_of(slab)->origin.release;
    time_t expiry = atomic_load_explicit(&shelf.expiry, memory_order_relaxed), now = time(NULL);
    if ((keeps || (expiry && expiry <= now)) && enter_shelf()) {
        if (keeps) {
            shelf.at[shelf.count++] = (shelved){slab, capacity, now};
            shelf.bytes += capacity;
            slab = NULL;
        }
        while (shelf.count && is_overfull(now)) slab_free(unshelve(0));
        leave_shelf();
    }
    slab_free(slab);
}
