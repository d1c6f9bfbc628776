/* Stopping a call from the thread that is in it, as Ctrl-C does.
 *
 *     frit_watch watch = {saw_ctrl_c};
 *     frit_watch *outer = frit_watch_calls(&watch);
 *     frit_error *error = frit_session_load(session, path, NULL, &model);
 *     frit_watch_calls(outer);
 */
#ifndef FRIT_WATCH_H
#define FRIT_WATCH_H

#include <frit/error.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct frit_watch {
    bool (*should_stop)(void *context);
    void *context;
    /* Frit sets these, which start as zeros. */
    bool stopped;
    int64_t due;
} frit_watch;

/* While this thread reads, compiles or runs a model, it asks `should_stop` about ten times a
 * second, but not in the first tenth. From the first true on, such calls may end with
 * FRIT_CANCELLED, and leave things as a lack of memory would. `should_stop` must not use the
 * session that is at work. NULL ends the watch. Gives the one that the thread had. */
FRIT_API frit_watch *frit_watch_calls(frit_watch *watch);

typedef struct frit_progress {
    const char *activity; /* such as "compiling kernels"; it is never freed */
    int64_t done, total;  /* a total of 0: it is not counted */
} frit_progress;

/* For `should_stop`: what the call that asks it is doing. */
FRIT_API frit_progress frit_watch_progress(void);

#endif
