/* Asking the calling thread's watch. */
#pragma once

#include <frit/watch.h>
#include <stdatomic.h>

/* What a call that is no run then ends with. */
frit_error *error_stopped(void);

/* Sets what frit_watch_progress gives on this thread. */
void watch_report(const char *activity, int64_t done, int64_t total);

bool thread_is_watched(void);
/* It reads the clock, so ask only after some microseconds of work. */
bool watch_says_stop(void);
/* A job has a flag of its own, and other calls, whose flag is NULL, ask the watch. */
static inline bool wait_is_cancelled(const atomic_bool *cancelled) {
    return cancelled ? *cancelled : watch_says_stop();
}
