/* MPI moves data only while it is called. The run's thread does that while it waits, and a helper
 * thread does while the run computes. */
#include "courier.h"

#include "transfer.h"
#include "world.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* In seconds. */
static const double spin = 300e-6, shortest_nap = 20e-6, longest_nap = 1e-3;
/* Stopping a wait ends the world, so ranks that are merely a little behind get this long. */
static const double before_stopping = 1;

typedef struct job {
    struct job *next;
    note own;
    transfer data;
    enum { QUEUED, MEETING, MOVING, DONE } phase;
} job;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t helper_is_wanted = PTHREAD_COND_INITIALIZER;
static atomic_int callers; /* the helper keeps out of their way */
static _Thread_local bool owns_queue;

static struct {
    job *first, *last, *current;
    bool is_owned;    /* by a run */
    bool is_confused; /* another run has come meanwhile */
    bool has_helper;
    double timeout; /* of the latest collective */

    /* These outlive a job, since MPI keeps them if it is given up. */
    note sent, *notes;
    MPI_Request request;
    bool is_pending;

    char verdict[MESSAGE_BYTES]; /* why nothing more is done in this run, or empty */
    bool verdict_lasts;          /* nor in any other */
} queue = {.timeout = DEFAULT_TIMEOUT};

static const char two_runs[] =
    "had two runs with collectives at once, which the other ranks cannot pair with theirs";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void nap(double idle) {
    double length = idle / 8 < shortest_nap ? shortest_nap : idle / 8;
    nanosleep(&(struct timespec){0, (long)(1e9 * (length < longest_nap ? length : longest_nap))},
              NULL);
}

/* ---- One step of the work ---- */

static void give_up(const char *reason, bool lasts) {
    snprintf(queue.verdict, sizeof queue.verdict, "%s%s", reason,
             lasts ? "; no more collectives can run" : "");
    queue.verdict_lasts = lasts;
    queue.current = NULL;
}

static int send_note(job *own) {
    if (!world.connects) return world_connect(&queue.request);
    queue.sent = queue.is_confused ? note_new(NOTE_LEAVES, two_runs) : own->own;
    own->phase = MEETING;
    int status = MPI_Comm_set_errhandler(world.ranks, MPI_ERRORS_RETURN);
    if (status) return status;
    return MPI_Iallgather(&queue.sent, sizeof(note), MPI_BYTE, queue.notes, sizeof(note), MPI_BYTE,
                          world.ranks, &queue.request);
}

static int take_step(job *own) {
    queue.is_pending = own->phase == QUEUED;
    if (own->phase == QUEUED) return send_note(own);
    bool lasts;
    const char *verdict =
        own->phase == MEETING ? notes_verdict(queue.notes, world.size, &lasts) : NULL;
    if (verdict) {
        give_up(verdict, lasts);
        return MPI_SUCCESS;
    }
    int status = transfer_advance(&own->data, &queue.request);
    queue.is_pending = !transfer_is_done(&own->data);
    own->phase = queue.is_pending ? MOVING : DONE;
    if (own->phase == DONE) queue.current = own->next;
    return status;
}

/* Whether the current job has moved on. */
static bool advance(void) {
    int is_complete = true;
    int status = queue.is_pending ? MPI_Test(&queue.request, &is_complete, MPI_STATUS_IGNORE) : 0;
    if (!status && is_complete) status = take_step(queue.current);
    if (status) give_up(mpi_failure(status), true);
    return is_complete;
}

/* ---- The threads that take the steps ---- */

static void *help(void *unused) {
    pthread_mutex_lock(&lock);
    for (double since = now();;) {
        if (callers || !queue.current) {
            pthread_cond_wait(&helper_is_wanted, &lock);
            since = now();
        } else if (advance()) {
            since = now();
        } else {
            pthread_mutex_unlock(&lock);
            nap(now() - since);
            pthread_mutex_lock(&lock);
        }
    }
    return unused;
}

/* Without it, the work is done when the run waits. It takes none of the program's signals. */
static void provide_helper(void) {
    if (queue.has_helper || !world.takes_threads) return;
    sigset_t all, usual;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    queue.has_helper = !pthread_create(&thread, NULL, help, NULL);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    if (queue.has_helper) pthread_detach(thread);
}

static void enter(void) {
    callers++;
    pthread_mutex_lock(&lock);
}

static const char *leave(const char *failure) {
    /* It may be the verdict, which the lock guards. */
    if (failure) failure = message("%s", failure);
    callers--;
    if (queue.current) pthread_cond_signal(&helper_is_wanted);
    pthread_mutex_unlock(&lock);
    return failure;
}

/* `run` may be NULL. */
static const char *await(const job *own, double timeout, const frit_kernel_run *run) {
    for (double since = now(); own->phase != DONE && queue.current;) {
        if (advance()) {
            since = now();
            continue;
        }
        double idle = now() - since;
        pthread_mutex_unlock(&lock);
        bool stops = run && idle > before_stopping && run->should_stop(run);
        if (idle < spin)
            sched_yield();
        else
            nap(idle);
        pthread_mutex_lock(&lock);
        if (stops)
            give_up("a run was cancelled while it waited for the other ranks", true);
        else if (idle > timeout)
            give_up(message("rank %d has waited for the others at %s for its timeout of %g seconds",
                            world.rank, own->own.kind ? "the end of its run" : own->own.text,
                            timeout),
                    true);
    }
    return own->phase == DONE ? NULL : queue.verdict;
}

/* ---- The queue ---- */

static bool take_queue(void) {
    if (!queue.is_owned) owns_queue = queue.is_owned = true;
    queue.is_confused |= !owns_queue;
    return owns_queue;
}

static const char *refuse_second_run(void) {
    return leave(message("rank %d %s", world.rank, two_runs));
}

static bool provide_buffers(void) {
    if (!queue.notes) queue.notes = calloc((size_t)world.size, sizeof(note));
    return queue.notes && transfers_prepare();
}

static void append(job *own) {
    *(queue.first ? &queue.last->next : &queue.first) = own;
    queue.last = own;
    if (!queue.current && !*queue.verdict) queue.current = own;
}

static void drop_first(void) {
    job *own = queue.first;
    queue.first = own->next;
    free(own);
}

const char *courier_start(note next, collective work) {
    enter();
    if (!take_queue()) return refuse_second_run();
    job *own = provide_buffers() ? malloc(sizeof *own) : NULL;
    if (!own) return leave("out of memory");
    *own = (job){NULL, next, {work}};
    append(own);
    queue.timeout = work.set.timeout;
    provide_helper();
    if (queue.current == own) advance();
    return leave(NULL);
}

const char *courier_finish(const frit_kernel_run *run) {
    enter();
    const char *failure = await(queue.first, queue.first->data.work.set.timeout, run);
    drop_first();
    return leave(failure);
}

/* What a failed run has started is still done, since the other ranks may be in the middle of it. */
static const char *meet_last(note last, double timeout, const frit_kernel_run *run) {
    job own = {NULL, last};
    if (!provide_buffers()) give_up("out of memory", true);
    append(&own);
    const char *failure = await(&own, timeout, run);
    while (queue.first != &own) drop_first();
    queue.first = queue.last = NULL;
    return failure;
}

const char *courier_end_run(const frit_kernel_run *run) {
    enter();
    if (!take_queue()) return refuse_second_run();
    const char *failure = meet_last(run->failure ? note_new(NOTE_FAILED, run->failure)
                                                 : note_new(NOTE_NEXT, "the end of its run"),
                                    queue.timeout, run);
    if (failure) failure = message("%s", failure);
    if (!queue.verdict_lasts) *queue.verdict = '\0';
    owns_queue = queue.is_owned = false;
    return leave(failure);
}

bool courier_leave(const char *how, double seconds) {
    note last = note_new(NOTE_LEAVES, how);
    enter();
    bool is_free = !queue.is_owned;
    if (!is_free) {
        give_up(message("rank %d %s", world.rank, last.text), true);
    } else if (world.connects) {
        queue.is_owned = true;
        meet_last(last, seconds, NULL);
        queue.is_owned = false;
    }
    bool is_clean = is_free && !queue.is_pending;
    leave(NULL);
    return is_clean;
}
