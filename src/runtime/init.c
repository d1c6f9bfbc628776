/* Loading a program. Its constants are computed or copied into one slab, which huge pages fill, and
 * each source is given back as soon as the last task of the init step has read it. */
#include "base/slab.h"
#include "runtime/frame.h"
#include "runtime/loader.h"
#include "runtime/pool.h"

#include <string.h>

enum { CHUNK_BYTES = 2 << 20, PAGE_BYTES = 4096 };

typedef struct chunk {
    char *to;
    const blob *from; /* NULL: the pages are only to be faulted in */
    size_t offset, bytes;
} chunk;

typedef struct chunk_queue {
    LIST(chunk) chunks;
    size_t bytes;
    atomic_int next;
} chunk_queue;

static void add_chunks(arena *memory, chunk_queue *queue, chunk whole) {
    queue->bytes += whole.bytes;
    for (size_t done = 0, bytes; done < whole.bytes; done += bytes) {
        bytes = CHUNK_BYTES - (uintptr_t)(whole.to + done) % CHUNK_BYTES;
        if (bytes > whole.bytes - done) bytes = whole.bytes - done;
        PUSH(memory, queue->chunks, (chunk){whole.to + done, whole.from, done, bytes});
    }
}

static void fill_chunks(void *context, int worker) {
    (void)worker;
    chunk_queue *queue = context;
    for (int i; (i = queue->next++) < queue->chunks.count;) {
        const chunk *part = &queue->chunks.at[i];
        for (size_t at = 0; !part->from && at < part->bytes; at += PAGE_BYTES) part->to[at] = 0;
        if (!part->from) continue;
        memcpy(part->to, (const char *)part->from->data + part->offset, part->bytes);
        blob_done_with(part->from, part->offset, part->bytes);
    }
}

static void fill(chunk_queue *queue, int threads) {
    pool_run(queue->bytes > CHUNK_BYTES ? threads : 1, fill_chunks, queue);
}

static bool is_computed(const storage *held) {
    return held->where == PLACE_CONSTANT && held->lasts && !held->data;
}

static bool is_copied(const storage *held) {
    return held->where == PLACE_CONSTANT && held->lasts && held->data && held->data->lender;
}

/* Gives each storage of one kind its place from `start` on, or with NULL only counts the bytes. */
static size_t lay_out(const executable *loaded, bool (*belongs)(const storage *), char *start) {
    size_t bytes = 0;
    for (int i = 0; i < loaded->code->storages.count; i++) {
        const storage *held = &loaded->code->storages.at[i];
        if (!belongs(held)) continue;
        if (start) loaded->lasting[i] = start + bytes;
        bytes += held->bytes + -held->bytes % SLAB_ALIGNMENT;
        if (bytes > SIZE_MAX / 4) return SIZE_MAX / 4;
    }
    return bytes;
}

static void place_constants(executable *loaded, arena *owner) {
    const program *p = loaded->code;
    for (int i = 0; i < p->storages.count; i++) {
        const storage *held = &p->storages.at[i];
        if (held->lasts && held->data && !is_copied(held))
            loaded->lasting[i] = blob_share(owner, held->data)->data;
    }
    size_t computed = lay_out(loaded, is_computed, NULL);
    char *slab = blob_new(owner, computed + lay_out(loaded, is_copied, NULL))->data;
    lay_out(loaded, is_computed, slab);
    lay_out(loaded, is_copied, slab + computed);
    /* Tasks would fault each huge page in on one thread, while the others waited for it. */
    chunk_queue pages = {0};
    add_chunks(p->init_memory, &pages, (chunk){slab, .bytes = computed});
    fill(&pages, loaded->limits.threads);
}

static void copy_constants(const executable *loaded) {
    const program *p = loaded->code;
    chunk_queue copies = {0};
    for (int i = 0; i < p->storages.count; i++) {
        const storage *held = &p->storages.at[i];
        if (is_copied(held))
            add_chunks(p->init_memory, &copies,
                       (chunk){loaded->lasting[i], held->data, 0, held->bytes});
    }
    fill(&copies, loaded->limits.threads);
}

static frit_error *provide(frame *run, int index) {
    const storage *held = &run->loaded->code->storages.at[index];
    if (held->data) run->pointers[index] = held->data->data;
    if (held->where != PLACE_CONSTANT || run->pointers[index]) return NULL;
    run->pointers[index] = run->rooms[index].data = slab_new(held->bytes);
    return run->pointers[index]
               ? NULL
               : error_new(FRIT_NO_MEMORY, "cannot allocate %zu bytes", held->bytes);
}

static void give_back(frame *run, int index) {
    const storage *held = &run->loaded->code->storages.at[index];
    if (held->where != PLACE_CONSTANT) return;
    if (held->data) blob_done_with(held->data, 0, held->bytes);
    slab_free(run->rooms[index].data);
    run->rooms[index].data = NULL;
    run->pointers[index] = run->loaded->lasting[index];
}

static frit_error *run_init_step(frame *run, int last_users[]) {
    const program *p = run->loaded->code;
    for (int slot = 0; slot < p->symbol_names.count; slot++) run->symbols[slot] = 1;
    run->symbols[p->threads_slot] = run->loaded->limits.threads;
    /* Sizes of 1 may not suit the model; then there is no figure until it runs. */
    frit_error_free(frame_plan_arena(run));
    run->loaded->arena_bytes = run->slot_offsets[p->slot_count];
    segment_state *state = &run->segments[p->init.id];
    TRY(frame_work_out_sizes(run, &p->init));
    for (int i = 0; i < p->init.tasks.count; i++)
        EACH (index, state->launches[i].chosen->buffers) last_users[*index] = i;
    for (int i = 0; i < p->init.tasks.count; i++) {
        const int_list *buffers = &state->launches[i].chosen->buffers;
        EACH (index, *buffers) TRY(provide(run, *index));
        TRY(frame_launch(run, 1, &(task){0}, &state->launches[i], state->scratch_bytes));
        EACH (index, *buffers)
            if (last_users[*index] == i) give_back(run, *index);
    }
    return NULL;
}

executable *executable_load(arena *owner, program *p, run_limits limits, void *const variables[]) {
    executable *loaded = NEW(owner, executable);
    *loaded = (executable){p, load_objects(owner, p->objects.count, p->objects.at),
                           NEW_ARRAY(owner, void *, p->storages.count), limits,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    for (int i = 0; i < p->storages.count; i++)
        if (p->storages.at[i].where == PLACE_VARIABLE)
            loaded->lasting[i] = variables[p->storages.at[i].index];
    place_constants(loaded, owner);
    arena_defer(owner, frames_free, loaded);
    int *last_users = NEW_ARRAY(p->init_memory, int, p->storages.count);
    frame *run;
    fail_on(owner, frame_take(loaded, &run));
    frit_error *error = run_init_step(run, last_users);
    frame_give_back(run);
    fail_on(owner, error);
    copy_constants(loaded);
    EACH (held, p->storages) held->data = NULL;
    arena_free(p->init_memory);
    p->init_memory = NULL;
    return loaded;
}
