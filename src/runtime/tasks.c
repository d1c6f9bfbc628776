/* One parallel region: workers claim tiles of whichever tasks are ready. Each starts on the same
 * share of every task, which tends to be the data in its cache, and then helps the others. */
#include "runtime/tasks.h"

#include "base/platform.h"
#include "base/watch.h"
#include "runtime/pool.h"

#include <pthread.h>

enum {
    CYCLES_A_CLAIM = 6000,
    LOOKAHEAD = 64, /* heads */
};

typedef struct failure {
    const char *message;
    int task;
    int64_t found[MAX_DETAILS];
} failure;

typedef struct region {
    const task_run *run;
    atomic_bool failed;
    pthread_mutex_t lock;
    failure first;
} region;

/* Only the calling thread has the watch, and so it tells the other workers. */
typedef struct watcher {
    pthread_t caller;
    atomic_bool stopped;
} watcher;

static bool should_stop(const void *asked) {
    const task_run *run = asked;
    watcher *own = run->watcher;
    if (!own) return wait_is_cancelled(run->cancelled);
    if (pthread_equal(own->caller, pthread_self()) && watch_says_stop()) own->stopped = true;
    return own->stopped;
}

static const char *call_tiles(const task_run *run, const launch *call, int64_t begin, int64_t end,
                              int worker, int64_t found[]) {
    const variant *chosen = call->chosen;
    char *scratch = run->scratch + (size_t)worker * run->graph->scratch_bytes;
    if (chosen->host)
        return chosen->host(&(host_run){chosen->context, call->buffers, run->symbols, scratch,
                                        found, begin, end, run->must_finish ? NULL : should_stop,
                                        run});
    int check = call->function(call->buffers, call->sizes, begin, end, scratch, found);
    return check ? chosen->messages.at[check - 1] : NULL;
}

static int64_t tiles_between_checks(const launch *call) {
    return 1 + call->tiles / (1 + call->cycles / CYCLES_BETWEEN_CHECKS);
}

static bool run_tiles(const task_run *run, int index, int64_t begin, int64_t end, int worker,
                      failure *out) {
    const launch *call = &run->graph->launches[index];
    int64_t most = run->cancelled ? tiles_between_checks(call) : end;
    task_span *timed = run->spans ? &run->spans[index * run->graph->threads + worker] : NULL;
    if (timed && !timed->begin) timed->begin = platform_nanoseconds();
    if ((run->cancelled || call->chosen->host) && run->graph->count > 1)
        watch_report("running tasks", index, run->graph->count);
    out->task = index;
    for (out->message = NULL; begin < end && !out->message; begin += most)
        out->message = run->cancelled && should_stop(run)
                           ? cancelled_message
                           : call_tiles(run, call, begin, end - begin < most ? end : begin + most,
                                        worker, out->found);
    if (timed) timed->end = platform_nanoseconds();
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

static void release_waiters(const task_graph *graph, int index) {
    EACH (later, graph->tasks[index].before)
        if (graph->launches[*later].head == *later) graph->launches[*later].waiting--;
}

static void run_strand(region *shared, int index, int worker) {
    const task_graph *graph = shared->run->graph;
    _Atomic int64_t *unclaimed = &graph->launches[index].unfinished;
    if (!atomic_load_explicit(unclaimed, memory_order_relaxed) || !atomic_exchange(unclaimed, 0))
        return;
    do {
        failure fresh = {0};
        if (!run_tiles(shared->run, index, 0, graph->launches[index].tiles, worker, &fresh)) {
            record_failure(shared, &fresh);
            return;
        }
        release_waiters(graph, index);
    } while ((index = graph->launches[index].next));
}

static int64_t share_start(const launch *call, int worker, int threads) {
    return (call->tiles * worker + threads - 1) / threads;
}

static void drain(region *shared, int index, int worker) {
    const task_graph *graph = shared->run->graph;
    launch *call = &graph->launches[index];
    int64_t done = 0, least = 1 + call->tiles / (1 + call->cycles / CYCLES_A_CLAIM);
    for (int turn = 0; turn < graph->threads; turn++) {
        int owner = (worker + turn) % graph->threads;
        _Atomic int64_t *next = &call->cursors[owner].next;
        int64_t limit = share_start(call, owner + 1, graph->threads);
        for (int64_t seen; (seen = atomic_load_explicit(next, memory_order_relaxed)) < limit;) {
            /* Claims shrink towards the end of a share, so that workers finish together. */
            int64_t claim = (limit - seen) / 4 > least ? (limit - seen) / 4 : least;
            /* Nor is one long, or the caller would be left waiting, deaf to its watch. */
            if (shared->run->watcher && claim > tiles_between_checks(call))
                claim = tiles_between_checks(call);
            int64_t begin = atomic_fetch_add_explicit(next, claim, memory_order_relaxed);
            int64_t end = begin + claim < limit ? begin + claim : limit;
            if (begin >= limit) break;
            failure fresh = {0};
            if (run_tiles(shared->run, index, begin, end, worker, &fresh))
                done += end - begin;
            else
                record_failure(shared, &fresh);
            if (fresh.message == cancelled_message) return;
        }
    }
    if (done && atomic_fetch_sub(&call->unfinished, done) == done) release_waiters(graph, index);
}

/* How far past `first` the next head to work on is, or -1. Another's strand is the last choice,
 * since its data is in the other's cache. */
static int next_ready(const task_graph *graph, int first, uint64_t visited, int worker) {
    int others = -1;
    for (int ahead = 0; ahead < LOOKAHEAD && first + ahead < graph->heads.count; ahead++) {
        const launch *call = &graph->launches[graph->heads.at[first + ahead]];
        if (visited >> ahead & 1 || call->waiting) continue;
        if (call->owner < 0 || call->owner == worker) return ahead;
        if (others < 0) others = ahead;
    }
    return others;
}

static bool stops_waiting(region *shared) {
    if (!should_stop(shared->run)) return false;
    record_failure(shared, &(failure){cancelled_message});
    return true;
}

static void work(void *context, int worker) {
    region *shared = context;
    const task_graph *graph = shared->run->graph;
    uint64_t visited = 0; /* a bit for each head from `first` on */
    unsigned turns = 0;
    for (int first = 0; first < graph->heads.count;) {
        int ahead = next_ready(graph, first, visited, worker);
        if (ahead < 0) {
            if (shared->failed || (shared->run->watcher && stops_waiting(shared))) return;
            pool_wait(&turns);
            continue;
        }
        int index = graph->heads.at[first + ahead];
        (graph->launches[index].owner < 0 ? drain : run_strand)(shared, index, worker);
        turns = 0;
        for (visited |= UINT64_C(1) << ahead; visited & 1; visited >>= 1) first++;
    }
}

static failure run_in_parallel(const task_run *run) {
    const task_graph *graph = run->graph;
    EACH (index, graph->heads) {
        launch *call = &graph->launches[*index];
        atomic_store_explicit(&call->waiting, graph->tasks[*index].after.count,
                              memory_order_relaxed);
        atomic_store_explicit(&call->unfinished, call->owner < 0 ? call->tiles : 1,
                              memory_order_relaxed);
        for (int worker = 0; call->owner < 0 && worker < graph->threads; worker++)
            atomic_store_explicit(&call->cursors[worker].next,
                                  share_start(call, worker, graph->threads), memory_order_relaxed);
    }
    region shared = {run, .lock = PTHREAD_MUTEX_INITIALIZER};
    pool_run(run->pool, graph->threads, work, &shared);
    return shared.first;
}

static frit_error *run_watched(task_run run) {
    watcher own = {pthread_self()};
    run.watcher = &own;
    run.cancelled = &own.stopped;
    return tasks_run(&run);
}

frit_error *tasks_run(const task_run *run) {
    const task_graph *graph = run->graph;
    if (graph->is_long && !run->cancelled && !run->must_finish && thread_is_watched())
        return run_watched(*run);
    failure first = {0};
    if (graph->heads.count)
        first = run_in_parallel(run);
    else
        for (int i = 0;
             i < graph->count && run_tiles(run, i, 0, graph->launches[i].tiles, 0, &first);)
            i++;
    if (!first.message) return NULL;
    if (first.message == cancelled_message) return cancellation();
    const char *label = graph->launches[first.task].chosen->label;
    return label ? error_new(FRIT_BAD_INPUT, "%s: %s", label, first.message)
                 : check_error(FRIT_BAD_INPUT, first.message, first.found);
}
