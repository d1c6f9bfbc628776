/* Noting a signal, and raising it again. */
#include "signals.h"

#include "progress.h"

#include <signal.h>
#include <stddef.h>

static const int stopping[] = {SIGINT, SIGTERM, SIGHUP};
enum { COUNT = sizeof stopping / sizeof *stopping };

static struct sigaction inherited[COUNT];
static volatile sig_atomic_t noted;

static void note(int number) { noted = number; }

static bool was_noted(__attribute__((unused)) void *context) {
    progress_show(frit_watch_progress());
    return noted;
}

frit_watch signals_defer(void) {
    struct sigaction once = {.sa_handler = note, .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    for (int i = 0; i < COUNT; i++) {
        sigaction(stopping[i], NULL, &inherited[i]);
        if (inherited[i].sa_handler != SIG_IGN) sigaction(stopping[i], &once, NULL);
    }
    return (frit_watch){was_noted};
}

void signals_obey(void) {
    for (int i = 0; i < COUNT; i++) sigaction(stopping[i], &inherited[i], NULL);
    if (!noted) return;
    progress_clear();
    raise(noted);
}
