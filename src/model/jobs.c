/* The process's queue of asynchronous runs, and the threads that serve it. */
#include "base/platform.h"
#include "base/threads.h"
#include "model/model.h"
#include "runtime/pool.h"

#include <stdlib.h>

enum { FEWEST_RUNNERS = 2, LINGER_NANOSECONDS = 50000 };

enum { WAITING, TAKEN, DONE };

struct frit_job {
    frit_model *model; /* until the job is done */
    run_arguments arguments;
    frit_job_callback *callback;
    void *context;
    /* These are only compared. Jobs of one line, unless it is NULL, run in order. */
    const void *session, *line;
    atomic_bool cancelled;
    frit_error *error;

    /* Under the queue's lock. One that is cancelled while it waits keeps its places, to be skipped.
     */
    atomic_int state;
    int references;
    frit_job *next_ready, *next_in_line, *next_ended;
    frit_job *older, *newer;
};

static struct job_queue {
    pthread_mutex_t lock;
    pthread_cond_t work_came, job_ended;
    frit_job *first_ready, *last_ready;
    frit_job *newest; /* of all that no runner has let go */
    atomic_int ready;
    int runners, idle;
    bool lingers; /* an idle runner is watching `ready`, and needs no waking */
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, PTHREAD_COND_INITIALIZER};

static _Thread_local int callbacks_running;

static void lock_queue(void) { pthread_mutex_lock(&queue.lock); }
static void unlock_queue(void) { pthread_mutex_unlock(&queue.lock); }

/* Waking a thread takes longer than a small run, so one spins briefly before it sleeps. */
static void linger_until(const atomic_int *word, int least) {
    int64_t end = platform_nanoseconds() + LINGER_NANOSECONDS;
    for (unsigned turns = 0; *word < least && platform_nanoseconds() < end;) pool_wait(&turns);
}

/* ---- These are called, and return, with the lock held. ---- */

static void release(frit_job *job) {
    if (--job->references) return;
    frit_error_free(job->error);
    free(job);
}

static void carry_out(frit_job *job) {
    job->state = TAKEN;
    unlock_queue();
    job->error = job->cancelled ? cancellation() : model_run(job->model, &job->arguments);
    callbacks_running++;
    if (job->callback) job->callback(job->error, job->context);
    callbacks_running--;
    /* Before it is done, since freeing a model may call the caller's allocator. */
    frit_model_release(job->model);
    lock_queue();
    job->state = DONE;
    pthread_cond_broadcast(&queue.job_ended);
}

static void make_ready(frit_job *job) {
    *(queue.first_ready ? &queue.last_ready->next_ready : &queue.first_ready) = job;
    queue.last_ready = job;
    queue.ready++;
}

static void retire(frit_job *job) {
    if (job->next_in_line) make_ready(job->next_in_line);

    *(job->newer ? &job->newer->older : &queue.newest) = job->older;
    if (job->older) job->older->newer = job->newer;
    release(job);
}

static void await_work(void) {
    queue.idle++;
    if (!queue.first_ready && !queue.lingers) {
        queue.lingers = true;
        unlock_queue();
        linger_until(&queue.ready, 1);
        lock_queue();
        queue.lingers = false;
    }
    while (!queue.first_ready) pthread_cond_wait(&queue.work_came, &queue.lock);
    queue.idle--;
}

static void *serve(__attribute__((unused)) void *nothing) {
    lock_queue();
    for (;;) {
        await_work();
        frit_job *job = queue.first_ready;
        queue.first_ready = job->next_ready;
        queue.ready--;
        if (job->state == WAITING) carry_out(job);
        retire(job);
    }
    return NULL;
}

/* A child has none of its parent's threads, so there the jobs end as cancelled. */
static void forget_jobs(void) {
    for (frit_job *job = queue.newest; job; job = job->older) {
        job->cancelled = job->state != DONE;
        if (job->cancelled) job->error = cancellation();
        job->state = DONE;
    }
    queue = (struct job_queue){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                               PTHREAD_COND_INITIALIZER};
}

/* Early, so that the queue is locked last: a fork first waits for work that may need it. */
__attribute__((constructor(101))) static void watch_forks(void) {
    pthread_atfork(lock_queue, unlock_queue, forget_jobs);
}

static bool find_runner(void) {
    static int most;
    if (!queue.runners) most = platform_core_count();
    pthread_t thread;
    if (queue.ready >= queue.idle && (queue.runners < most || queue.runners < FEWEST_RUNNERS) &&
        thread_start(&thread, serve, NULL)) {
        pthread_detach(thread);
        queue.runners++;
    }
    return queue.runners;
}

static void enqueue(frit_job *job) {
    job->older = queue.newest;
    if (job->older) job->older->newer = job;
    queue.newest = job;
    frit_job *ahead = job->line ? job->older : NULL;
    while (ahead && ahead->line != job->line) ahead = ahead->older;
    if (ahead)
        ahead->next_in_line = job;
    else
        make_ready(job);
    if (queue.ready > queue.lingers) pthread_cond_signal(&queue.work_came);
}

static void await(const frit_job *job) {
    while (job->state != DONE) pthread_cond_wait(&queue.job_ended, &queue.lock);
}

/* ---- The calls ---- */

frit_error *frit_run_async(frit_model *model, const frit_tensor *inputs, int input_count,
                           frit_tensor *outputs, int output_count, frit_job_callback *callback,
                           void *context, frit_job **out_job) {
    if (out_job) *out_job = NULL;
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to run");
    frit_job *job = malloc(sizeof *job);
    if (!job) return error_no_memory();
    *job = (frit_job){model,
                      {NULL, 0, inputs, input_count, outputs, output_count, &job->cancelled},
                      callback,
                      context,
                      model->session,
                      model->variables.count ? (void *)model->session : model->states,
                      .references = out_job ? 2 : 1};
    lock_queue();
    bool served = find_runner();
    if (served) {
        frit_model_retain(model);
        if (out_job) *out_job = job;
        enqueue(job);
    }
    unlock_queue();
    if (served) return NULL;
    free(job);
    return error_new(FRIT_SYSTEM_ERROR, "cannot start a thread for the run");
}

bool frit_job_is_done(frit_job *job) {
    lock_queue();
    bool done = !job || job->state == DONE;
    unlock_queue();
    return done;
}

frit_error *frit_job_wait(frit_job *job) {
    if (!job) return error_new(FRIT_BAD_INPUT, "there is no job to wait for");
    linger_until(&job->state, DONE);
    lock_queue();
    await(job);
    unlock_queue();
    return error_copy(job->error);
}

void frit_job_cancel(frit_job *job) {
    if (!job) return;
    job->cancelled = true;
    lock_queue();
    job->references++;
    if (job->state == WAITING) carry_out(job);
    release(job);
    unlock_queue();
}

void frit_job_free(frit_job *job) {
    if (!job) return;
    lock_queue();
    release(job);
    unlock_queue();
}

void jobs_end_all(const frit_session *session) {
    lock_queue();
    frit_job *first = NULL;
    for (frit_job *job = queue.newest; job; job = job->older) {
        if (job->session != session || job->state == DONE) continue;
        job->cancelled = true;
        job->references++;
        job->next_ended = first;
        first = job;
    }
    for (frit_job *job = first, *next; job; job = next) {
        next = job->next_ended;
        if (job->state == WAITING) carry_out(job);
        if (!callbacks_running) await(job);
        release(job);
    }
    unlock_queue();
}
