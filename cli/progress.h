/* One line on standard error that says what takes so long, if that is a terminal. */
#pragma once

#include <frit/watch.h>

double seconds_now(void);

/* From here on, the library's long calls show their progress. */
void progress_start(void);
/* It draws nothing in the first half second, and then at most ten times a second. */
void progress_show(frit_progress now);
/* Before anything else is printed. */
void progress_clear(void);
