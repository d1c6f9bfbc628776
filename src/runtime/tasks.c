/* One parallel region: workers claim tiles of whichever tasks are ready. Each starts on the same
 * share of every task, which tends to be the data in its cache, and then helps the others. */
#include "runtime/tasks.h"

#include "runtime/pool.h"

#include <pthread.h>

enum {
    PARALLEL_FROM_CYCLES = 12000, /* below this, handing work over costs more than it saves */
    CYCLES_A_CLAIM = 6000,
    LOOKAHEAD = 64, /* tasks */
};

typedef struct failure {
    const char *message;
    int task;
    int64_t found[MAX_DETAILS];
} failure;

typedef struct region {
    const task_graph *graph;
    atomic_bool failed;
    pthread_mutex_t lock;
    failure first;
} region;

static bool run_tiles(const task_graph *graph, int index, int64_t begin, int64_t end, int worker,
                      failure *out) {
    const launch *call = &graph->launches[index];
    const variant *chosen = call->chosen;
    char *scratch = graph->scratch + (size_t)worker * graph->scratch_bytes;
    if (chosen->host) {
        out->message =
            chosen->host(chosen->context, call->buffers, graph->symbols, scratch, out->found);
    } else {
        int check = call->function(call->buffers, call->sizes, begin, end, scratch, out->found);
        out->message = check ? chosen->messages.at[check - 1] : NULL;
    }
    out->task = index;
    return !out->message;
}

static void record_failure(region *shared, const failure *fresh) {
    pthread_mutex_lock(&shared->lock);
    const failure *old = &shared->first;
    if (!old->message || fresh->task < old->task ||
        (fresh->task == old->task && fresh->found[0] < old->found[0]))
        shared->first = *fresh;
    pthread_mutex_unlock(&shared->lock);
    shared->failed = true;
}

/* A task with no tiles has one to claim, so that someone releases those that wait for it. */
static int64_t claimable(const launch *call) { return call->tiles > 0 ? call->tiles : 1; }

static int64_t share_start(const launch *call, int worker, int threads) {
    return (claimable(call) * worker + threads - 1) / threads;
}

static void drain(region *shared, int index, int worker) {
    const task_graph *graph = shared->graph;
    launch *call = &graph->launches[index];
    int64_t done = 0, least = 1 + call->tiles / (1 + call->cycles / CYCLES_A_CLAIM);
    for (int turn = 0; turn < graph->threads; turn++) {
        int owner = (worker + turn) % graph->threads;
        _Atomic int64_t *next = &call->cursors[owner].next;
        int64_t limit = share_start(call, owner + 1, graph->threads);
        for (int64_t seen; (seen = atomic_load_explicit(next, memory_order_relaxed)) < limit;) {
            /* Claims shrink towards the end of a share, so that workers finish together. */
            int64_t claim = (limit - seen) / 4 > least ? (limit - seen) / 4 : least;
            int64_t begin = atomic_fetch_add_explicit(next, claim, memory_order_relaxed);
            int64_t end = begin + claim < limit ? begin + claim : limit;
            if (begin >= limit) break;
            failure fresh;
            if (!call->tiles || run_tiles(graph, index, begin, end, worker, &fresh))
                done += end - begin;
            else
                record_failure(shared, &fresh);
        }
    }
    if (done && atomic_fetch_sub(&call->unfinished, done) == done)
        EACH (later, graph->tasks[index].before) graph->launches[*later].waiting--;
}

static void work(void *context, int worker) {
    region *shared = context;
    const task_graph *graph = shared->graph;
    uint64_t drained = 0; /* a bit for each task from `first` on */
    unsigned turns = 0;
    for (int first = 0; first < graph->count;) {
        int ahead = 0, limit = graph->count - first < LOOKAHEAD ? graph->count - first : LOOKAHEAD;
        while (ahead < limit && (drained >> ahead & 1 || graph->launches[first + ahead].waiting))
            ahead++;
        if (ahead == limit) {
            if (shared->failed) return;
            pool_wait(&turns);
            continue;
        }
        drain(shared, first + ahead, worker);
        turns = 0;
        for (drained |= UINT64_C(1) << ahead; drained & 1; drained >>= 1) first++;
    }
}

static failure run_in_parallel(const task_graph *graph) {
    for (int i = 0; i < graph->count; i++) {
        launch *call = &graph->launches[i];
        atomic_store_explicit(&call->waiting, graph->tasks[i].after.count, memory_order_relaxed);
        atomic_store_explicit(&call->unfinished, claimable(call), memory_order_relaxed);
        for (int worker = 0; worker < graph->threads; worker++)
            atomic_store_explicit(&call->cursors[worker].next,
                                  share_start(call, worker, graph->threads), memory_order_relaxed);
    }
    region shared = {graph, .lock = PTHREAD_MUTEX_INITIALIZER};
    pool_run(graph->threads, work, &shared);
    return shared.first;
}

/* Whether enough work could run beside other work. */
static bool is_worth_threads(const task_graph *graph) {
    int64_t cycles = 0;
    for (int i = 0; i < graph->count && cycles < PARALLEL_FROM_CYCLES; i++) {
        const launch *call = &graph->launches[i];
        const int_list *after = &graph->tasks[i].after;
        bool in_line = i == 0 || (after->count && LAST(*after) == i - 1);
        if (call->tiles > 1 || (!in_line && call->cycles > CYCLES_A_CLAIM)) cycles += call->cycles;
    }
    return graph->threads > 1 && cycles >= PARALLEL_FROM_CYCLES;
}

frit_error *tasks_run(const task_graph *graph) {
    failure first = {0};
    if (is_worth_threads(graph)) {
        first = run_in_parallel(graph);
    } else {
        for (int i = 0; i < graph->count; i++)
            if (graph->launches[i].tiles > 0 &&
                !run_tiles(graph, i, 0, graph->launches[i].tiles, 0, &first))
                break;
    }
    return first.message ? check_error(FRIT_BAD_INPUT, first.message, first.found) : NULL;
}
