/* Things that wait between runs for whichever thread runs next. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

/* The first member of each such thing. */
typedef struct idler {
    struct idler *next;
} idler;

typedef struct idle_set {
    pthread_mutex_t lock;
    _Atomic(idler *) latest; /* spares a lone caller the lock */
    idler *others;
} idle_set;

#define IDLE_SET_INIT {PTHREAD_MUTEX_INITIALIZER}

/* The one that was given last; NULL if there is none. */
static inline void *idle_take(idle_set *set) {
    idler *taken = atomic_exchange(&set->latest, NULL);
    if (taken) return taken;
    pthread_mutex_lock(&set->lock);
    taken = set->others;
    if (taken) set->others = taken->next;
    pthread_mutex_unlock(&set->lock);
    return taken;
}

static inline void idle_give(idle_set *set, idler *given) {
    idler *displaced = atomic_exchange(&set->latest, given);
    if (!displaced) return;
    pthread_mutex_lock(&set->lock);
    displaced->next = set->others;
    set->others = displaced;
    pthread_mutex_unlock(&set->lock);
}
