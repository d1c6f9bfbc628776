/* Each thread's watch. */
#include "base/watch.h"

#include "base/error.h"
#include "base/locks.h"
#include "base/platform.h"

enum { NANOSECONDS_BETWEEN_QUESTIONS = 100000000 };

static _Thread_local frit_watch *current;
static _Thread_local frit_progress progress;

frit_watch *frit_watch_calls(frit_watch *watch) {
    frit_watch *outer = current;
    current = watch;
    return outer;
}

void watch_report(const char *activity, int64_t done, int64_t total) {
    progress = (frit_progress){activity, done, total};
}

frit_progress frit_watch_progress(void) {
    return progress.activity ? progress : (frit_progress){"working"};
}

frit_error *error_stopped(void) { return error_new(FRIT_CANCELLED, "the call was cancelled"); }

bool thread_is_watched(void) { return current; }

bool watch_says_stop(void) {
    frit_watch *watch = current;
    if (!watch || forks_are_held_off()) return false;
    if (watch->stopped || platform_nanoseconds() < watch->due) return watch->stopped;
    current = NULL; /* its own calls are not watched */
    watch->stopped = watch->due && watch->should_stop(watch->context);
    current = watch;
    watch->due = platform_nanoseconds() + NANOSECONDS_BETWEEN_QUESTIONS;
    return watch->stopped;
}
