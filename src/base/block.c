/* Aligned blocks, and a small shelf of large ones that were given back. */
#include "base/block.h"

#include "base/platform.h"

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum {
    SHELVED_FROM_BYTES = 64 << 10, /* malloc reuses smaller blocks well */
    MAPPED_FROM_BYTES = 1 << 20,
    SHELF_SLOTS = 16,
    SHELF_BYTES = 256 << 20,
};

typedef struct header {
    void *start;
    size_t capacity;
} header;

/* Slots are claimed by exchange, so there is no lock for a fork to inherit. */
static _Atomic(void *) shelf[SHELF_SLOTS];
static atomic_size_t shelved_bytes;
static atomic_uint next_victim;

static header *header_of(void *block) { return (header *)block - 1; }

static void discard_shelved(void *block) {
    if (!block) return;
    shelved_bytes -= header_of(block)->capacity;
    block_free(block);
}

static void *take_shelved(size_t bytes) {
    for (int i = 0; i < SHELF_SLOTS; i++) {
        void *block = shelf[i] ? atomic_exchange(&shelf[i], NULL) : NULL;
        if (!block) continue;
        size_t capacity = header_of(block)->capacity;
        if (capacity >= bytes && capacity - bytes <= bytes / 2) {
            shelved_bytes -= capacity;
            return block;
        }
        discard_shelved(atomic_exchange(&shelf[i], block));
    }
    return NULL;
}

void *block_new(size_t bytes) {
    if (bytes > SIZE_MAX / 4) return NULL;
    void *shelved = bytes >= SHELVED_FROM_BYTES ? take_shelved(bytes) : NULL;
    if (shelved) return shelved;
    char *start = bytes >= MAPPED_FROM_BYTES ? platform_map(bytes + BLOCK_ALIGNMENT)
                                             : malloc(bytes + sizeof(header) + BLOCK_ALIGNMENT - 1);
    if (!start) return NULL;
    char *block = start + sizeof(header);
    block += -(uintptr_t)block % BLOCK_ALIGNMENT;
    *header_of(block) = (header){start, bytes};
    return block;
}

void block_free(void *block) {
    if (!block) return;
    header own = *header_of(block);
    if (own.capacity >= MAPPED_FROM_BYTES)
        platform_unmap(own.start, own.capacity + BLOCK_ALIGNMENT);
    else
        free(own.start);
}

void block_recycle(void *block) {
    size_t capacity = block ? header_of(block)->capacity : 0;
    if (capacity < SHELVED_FROM_BYTES || capacity > SHELF_BYTES) {
        block_free(block);
        return;
    }
    shelved_bytes += capacity;
    for (int i = 0; i < SHELF_SLOTS && shelved_bytes > SHELF_BYTES; i++)
        discard_shelved(atomic_exchange(&shelf[next_victim++ % SHELF_SLOTS], NULL));
    for (int i = 0; i < SHELF_SLOTS; i++) {
        void *empty = NULL;
        if (atomic_compare_exchange_strong(&shelf[i], &empty, block)) return;
    }
    discard_shelved(atomic_exchange(&shelf[next_victim++ % SHELF_SLOTS], block));
}
