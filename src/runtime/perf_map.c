/* Appending to /tmp/perf-PID.map, which other generators of code in the process share. */
#include "runtime/perf_map.h"

#include "base/containers.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

bool perf_map_is_wanted(void) {
    const char *asked = secure_getenv("FRIT_PERF_MAP");
    return asked ? same_string(asked, "1") : secure_getenv("PERF_BUILDID_DIR") != NULL;
}

void perf_map_add(arena *memory, const void *code, size_t bytes, const char *name) {
    text line = {memory};
    text_add(&line, "%" PRIxPTR " %zx ", (uintptr_t)code, bytes);
    /* A model's names must neither add lines nor drive the terminal. */
    for (; *name; name++) text_add(&line, "%c", *name >= ' ' && *name <= '~' ? *name : '?');
    text_add(&line, "\n");
    int file = open(arena_format(memory, "/tmp/perf-%d.map", getpid()),
                    O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (file < 0) return;
    struct stat facts;
    if (!fstat(file, &facts) && facts.st_uid == geteuid() && facts.st_nlink == 1)
        (void)!write(file, line.chars, line.length);
    close(file);
}
