/* Drawing the line of progress over itself. */
#include "progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static const double quiet_seconds = 0.5, redraw_seconds = 0.09;

static double started, due;
static bool is_wanted;
static int drawn_width;

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool show_library(__attribute__((unused)) void *context) {
    progress_show(frit_watch_progress());
    return false;
}

void progress_start(void) {
    static frit_watch watch = {show_library};
    is_wanted = isatty(STDERR_FILENO);
    started = seconds_now();
    due = started + quiet_seconds;
    if (is_wanted) frit_watch_calls(&watch);
}

/* Blanks, since not every terminal knows the code that erases a line. */
static void draw(const char *line, int width) {
    fprintf(stderr, "\r%-*s%s", drawn_width, line, width ? "" : "\r");
    drawn_width = width;
}

void progress_show(frit_progress now) {
    if (!is_wanted || seconds_now() < due) return;
    due = seconds_now() + redraw_seconds;
    char count[48] = "", line[128];
    if (now.total) snprintf(count, sizeof count, " %" PRId64 "/%" PRId64, now.done, now.total);
    draw(line, snprintf(line, sizeof line, "%.50s%s, %.0f s", now.activity, count,
                        seconds_now() - started));
}

void progress_clear(void) {
    if (drawn_width) draw("", 0);
}
