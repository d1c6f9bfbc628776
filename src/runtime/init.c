/* Loading a program. Its constants are computed or copied into one slab, which huge pages fill, and
 * each source is given back as soon as the last task of the init step has read it. */
#include "base/slab.h"
#include "base/watch.h"
#include "runtime/cuda/launch.h"
#include "runtime/loader.h"
#include "runtime/pool.h"
#include "runtime/weights.h"
#include "runtime/working_memory.h"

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

typedef struct loading {
    executable *loaded;
    arena *owner;
    executable_list siblings;
    gpu_queue *queue;
    frame *run;
    const void **keys;          /* by storage */
    const held_weight **shared; /* by storage: what a sibling holds, or NULL */
} loading;

static void fill(const loading *job, chunk_queue *queue) {
    const run_setting *setting = &job->loaded->setting;
    pool_run(setting->pool, queue->bytes > CHUNK_BYTES ? setting->threads : 1, fill_chunks, queue);
}

typedef enum origin { NOT_OWN, COMPUTED, COPIED, KEPT } origin;

static origin origin_of(const loading *job, int index) {
    const storage *held = &job->loaded->code->storages.at[index];
    if (!held->lasts || job->shared[index]) return NOT_OWN;
    if (!held->data) return COMPUTED;
    bool copied = job->queue || blob_is_brief(held->data) ||
                  (job->loaded->setting.allocator && !held->data->lender);
    return copied ? COPIED : KEPT;
}

/* A hollow weight was given up once it had been packed. */
static void *source_data(const loading *job, int index) {
    void *data = job->loaded->code->storages.at[index].data->data;
    if (!data && !job->shared[index])
        fail(job->owner, FRIT_UNSUPPORTED,
             "this run needs the model compiled again, with a weight in another form than the one "
             "that was kept");
    return data ? data : job->shared[index]->data;
}

/* Gives each storage of one origin its place from `start` on, or with NULL only counts the bytes.
 */
static size_t lay_out(const loading *job, origin wanted, blob *slab, size_t start) {
    executable *loaded = job->loaded;
    size_t end = start;
    for (int i = 0; i < loaded->code->storages.count; i++) {
        const storage *held = &loaded->code->storages.at[i];
        if (origin_of(job, i) != wanted) continue;
        held_weight place = {slab, slab ? (char *)slab->data + end : NULL,
                             loaded->weights_end + end};
        if (wanted == KEPT)
            place = (held_weight){blob_share(job->owner, held->data), source_data(job, i),
                                  place.offset};
        loaded->lasting[i] = place;
        end += held->bytes + -held->bytes % (job->queue ? GPU_BLOCK_ALIGNMENT : SLAB_ALIGNMENT);
        if (end > SIZE_MAX / 4) return SIZE_MAX / 4;
    }
    return end;
}

static void place_constants(const loading *job) {
    executable *loaded = job->loaded;
    size_t computed = lay_out(job, COMPUTED, NULL, 0),
           copied = lay_out(job, COPIED, NULL, computed);
    blob *slab = job->queue ? gpu_blob(job->owner, job->queue, copied)
                            : blob_new_from(job->owner, loaded->setting.allocator, copied);
    lay_out(job, COMPUTED, slab, 0);
    lay_out(job, COPIED, slab, computed);
    loaded->weights_end += lay_out(job, KEPT, NULL, copied);
    if (job->queue) return;
    /* Tasks would fault each huge page in on one thread, while the others waited for it. */
    chunk_queue pages = {0};
    add_chunks(loaded->code->init_memory, &pages, (chunk){slab->data, .bytes = computed});
    fill(job, &pages);
}

static void upload(const loading *job, int index, void *to) {
    const storage *held = &job->loaded->code->storages.at[index];
    fail_on(job->owner, gpu_upload(job->queue, to, source_data(job, index), held->bytes));
    blob_done_with(held->data, 0, held->bytes);
}

static void upload_constants(const loading *job) {
    for (int i = 0; i < job->loaded->code->storages.count; i++)
        if (origin_of(job, i) == COPIED) upload(job, i, job->loaded->lasting[i].data);
}

static void copy_constants(const loading *job) {
    const program *p = job->loaded->code;
    chunk_queue copies = {0};
    for (int i = 0; i < p->storages.count; i++)
        if (origin_of(job, i) == COPIED && source_data(job, i))
            add_chunks(p->init_memory, &copies,
                       (chunk){job->loaded->lasting[i].data, p->storages.at[i].data, 0,
                               p->storages.at[i].bytes});
    fill(job, &copies);
}

/* Where the init step finds a constant without making room for it, or NULL. */
static void *place_at_hand(const loading *job, int index) {
    origin own = origin_of(job, index);
    if (own == COMPUTED || (job->queue && own == COPIED)) return job->loaded->lasting[index].data;
    if (!job->loaded->code->storages.at[index].data) return NULL;
    if (!job->queue) return source_data(job, index);
    return job->shared[index] ? job->shared[index]->data : NULL;
}

static void provide(const loading *job, int index) {
    frame *run = job->run;
    const storage *held = &job->loaded->code->storages.at[index];
    void **data = &run->pointers[index], *at_hand = place_at_hand(job, index);
    if (at_hand) *data = at_hand;
    if (*data) return;
    fail_on(job->owner,
            device_allocate(job->queue, job->loaded->setting.allocator, held->bytes, data));
    run->rooms[index] = (room){*data, .on_device = job->queue};
    if (held->data && job->queue) upload(job, index, *data);
}

static void give_back(frame *run, int index) {
    const storage *held = &run->loaded->code->storages.at[index];
    if (held->data) blob_done_with(held->data, 0, held->bytes);
    device_free(run->queue, run->rooms[index].data, run->queue);
    run->rooms[index].data = NULL;
}

static void run_init_step(const loading *job) {
    const program *p = job->loaded->code;
    const launch *launches = job->run->segments[p->init.id].graph.launches;
    int *last_users =
        NEW_ARRAY(p->init_memory, int, p->storages.count); /* from 1, of those that run */
    bool *runs = NEW_ARRAY(p->init_memory, bool, p->init.tasks.count);
    for (int i = p->init.tasks.count - 1; i >= 0; i--) {
        EACH (index, p->init.tasks.at[i].writes)
            runs[i] |= last_users[*index] || origin_of(job, *index) == COMPUTED;
        EACH (index, launches[i].chosen->buffers)
            if (runs[i] && !last_users[*index]) last_users[*index] = i + 1;
    }
    for (int i = 0; i < p->init.tasks.count; i++) {
        if (!runs[i]) continue;
        watch_report("packing weights", i, p->init.tasks.count);
        EACH (index, launches[i].chosen->buffers) provide(job, *index);
        fail_on(job->owner, frame_launch_init(job->run, i));
        EACH (index, launches[i].chosen->buffers)
            if (last_users[*index] == i + 1) give_back(job->run, *index);
    }
}

static void load_weights(void *context) {
    loading *job = context;
    executable *loaded = job->loaded;
    const program *p = loaded->code;
    frame_guess_symbols(job->run);
    fail_on(job->owner, frame_work_out_sizes(job->run, &p->init));
    job->keys = weight_keys(job->run, p->init_memory);
    job->shared = NEW_ARRAY(p->init_memory, const held_weight *, p->storages.count);
    for (int i = 0; i < p->storages.count; i++)
        if (p->storages.at[i].where == PLACE_CONSTANT)
            job->shared[i] = find_weight(job->siblings, job->keys[i]);
    place_constants(job);
    if (job->queue) upload_constants(job);
    run_init_step(job);
    if (!job->queue) copy_constants(job);
    for (int i = 0; i < p->storages.count; i++) {
        if (!p->storages.at[i].lasts) continue;
        if (job->shared[i]) {
            loaded->lasting[i] = *job->shared[i];
            blob_share(job->owner, job->shared[i]->slab);
        }
        job->run->pointers[i] = loaded->lasting[i].data;
        map_put(job->owner, &loaded->weights_by_key, job->keys[i], &loaded->lasting[i]);
    }
}

static void load_program(void *context) {
    loading *job = context;
    executable *loaded = job->loaded;
    const program *p = loaded->code;
    if (job->queue)
        loaded->on_gpu = gpu_load(job->owner, job->queue, p);
    else
        loaded->functions = load_objects(job->owner, p);
    working_memory_join(loaded);
    arena_defer(job->owner, frames_free, loaded);
    fail_on(job->owner, frame_take(loaded, job->queue, &job->run));
    fail_on(job->owner, frame_give_back(job->run, arena_try(job->owner, load_weights, job)));
}

executable *executable_load(arena *owner, program *p, run_setting setting, void *const variables[],
                            executable_list siblings) {
    executable *loaded = NEW(owner, executable);
    *loaded = (executable){p, .lasting = NEW_ARRAY(owner, held_weight, p->storages.count), setting,
                           IDLE_SET_INIT, IDLE_SET_INIT};
    for (int i = 0; i < p->storages.count; i++)
        if (p->storages.at[i].where == PLACE_VARIABLE)
            loaded->lasting[i].data = variables[p->storages.at[i].index];
    EACH (sibling, siblings)
        if ((*sibling)->weights_end > loaded->weights_end)
            loaded->weights_end = (*sibling)->weights_end;
    gpu_queue queue;
    loading job = {loaded, owner, siblings, setting.device ? &queue : NULL};
    if (job.queue) fail_on(owner, gpu_begin_loading(setting.device, job.queue));
    frit_error *error = arena_try(owner, load_program, &job);
    fail_on(owner, job.queue ? gpu_end(job.queue, error) : error);
    EACH (held, p->storages) held->data = NULL;
    arena_free(p->init_memory);
    p->init_memory = NULL;
    return loaded;
}

size_t executable_weight_bytes(const executable *loaded) { return loaded->weights_end; }
