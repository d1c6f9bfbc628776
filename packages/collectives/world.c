/* Beginning and ending MPI, or joining in with a program that does. */
#include "world.h"

#include "courier.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A process that ends in failure must not stay for ranks that wait for it somewhere else. */
enum { SECONDS_AFTER_FAILURE = 5 };

world_state world;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t opener;

const char *mpi_failure(int status) {
    char text[MPI_MAX_ERROR_STRING] = "";
    if (status == MPI_SUCCESS) return NULL;
    MPI_Error_string(status, text, &(int){0});
    return message("MPI failed: %s", text);
}

static bool answer_of(int question(int *)) {
    int holds = 0;
    question(&holds);
    return holds;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. */
static int before_finalizing(MPI_Comm self, int key, void *value, void *context) {
    (void)self, (void)key, (void)value, (void)context;
    courier_leave("has finalised MPI", INFINITY);
    return MPI_SUCCESS;
}

int world_connect(MPI_Request *out) {
    world.connects = true;
    return MPI_Comm_idup(MPI_COMM_WORLD, &world.ranks, out);
}

/* ---- Where the program has no MPI of its own ---- */

/* MPI_Init waits for ever for a rank that has gone. So MPI's main thread is one of the package's,
 * which can be left behind. */
static struct {
    pthread_t thread;
    sem_t is_ready, may_finalize;
    int status;
} keeper;

/* Every rank is here, so connecting at once lets even one that never runs say that it leaves. */
static void *keep_mpi(void *unused) {
    MPI_Request request;
    int status = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    if (!status) status = world_connect(&request);
    if (!status) status = MPI_Wait(&request, MPI_STATUS_IGNORE);
    keeper.status = status;
    sem_post(&keeper.is_ready);
    while (sem_wait(&keeper.may_finalize)) {
    }
    MPI_Finalize();
    return unused;
}

/* If MPI is not finalised, mpirun ends the other ranks. */
static void finalize(int status, void *context) {
    (void)context;
    if (opener != getpid() || answer_of(MPI_Finalized) ||
        !courier_leave(message("has exited with status %d", status),
                       status ? SECONDS_AFTER_FAILURE : INFINITY))
        return;
    sem_post(&keeper.may_finalize);
    pthread_join(keeper.thread, NULL);
}

static const char *initialize(double timeout) {
    sem_init(&keeper.is_ready, 0, 0);
    sem_init(&keeper.may_finalize, 0, 0);
    if (pthread_create(&keeper.thread, NULL, keep_mpi, NULL)) return "cannot start MPI's thread";
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += 1 + (timeout < INT32_MAX ? (time_t)timeout : INT32_MAX);
    while (sem_clockwait(&keeper.is_ready, CLOCK_MONOTONIC, &deadline))
        if (errno != EINTR)
            return message("not all ranks have initialised MPI within the timeout of %g seconds",
                           timeout);
    if (!keeper.status) on_exit(finalize, NULL);
    return mpi_failure(keeper.status);
}

/* ---- In either case ---- */

static const char *open_once(double timeout) {
    const char *failure = answer_of(MPI_Initialized) ? NULL : initialize(timeout);
    if (failure) return failure;
    int key, level = 0, status = MPI_Query_thread(&level);
    if (!status) status = MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
    if (!status) status = MPI_Comm_size(MPI_COMM_WORLD, &world.size);
    if (!status)
        status = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, before_finalizing, &key, NULL);
    if (!status) status = MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    world.takes_threads = level >= MPI_THREAD_SERIALIZED;
    if (!status) opener = getpid();
    return mpi_failure(status);
}

const char *world_open(double timeout) {
    static char failure[MESSAGE_BYTES]; /* MPI cannot be initialised twice */
    if (opener && opener != getpid()) return "the child of a fork cannot use its parent's MPI";
    pthread_mutex_lock(&lock);
    const char *fresh = *failure                   ? NULL
                        : answer_of(MPI_Finalized) ? "the program has finalised MPI"
                        : opener                   ? NULL
                                                   : open_once(timeout);
    if (fresh) snprintf(failure, sizeof failure, "%s", fresh);
    bool has_failed = *failure;
    pthread_mutex_unlock(&lock);
    if (has_failed) return failure;
    if (world.takes_threads || answer_of(MPI_Is_thread_main)) return NULL;
    return "MPI was initialised for one thread, and this is another; ask MPI_Init_thread for "
           "MPI_THREAD_SERIALIZED or more";
}
