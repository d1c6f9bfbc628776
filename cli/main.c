/* The `frit` command. */
#include "job.h"
#include "progress.h"
#include "report.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
    static int (*const commands[COMMAND_COUNT])(job *) = {
        [COMMAND_RUN] = command_run,
        [COMMAND_BENCH] = command_bench,
        [COMMAND_INSPECT] = command_inspect,
        [COMMAND_CHECK] = command_check,
    };
    /* ONNX names are UTF-8 whatever the user's locale is. */
    setlocale(LC_CTYPE, "C.UTF-8");
    /* A write past the file size limit then fails like any other, and is cleaned up. */
    signal(SIGXFSZ, SIG_IGN);

    request asked = request_parse(argc, argv);
    int status = 0;
    progress_start();
    for (int i = 0; i < asked.packages.count; i++)
        die_on(frit_package_load(asked.packages.items[i]));
    if (asked.command == COMMAND_OPS) {
        command_ops(&asked);
    } else if (asked.command == COMMAND_COMPILE) {
        command_compile(&asked);
    } else {
        job work = job_open(&asked);
        status = commands[asked.command](&work);
        job_close(&work);
    }
    progress_clear();
    request_free(&asked);
    if (fflush(stdout) || ferror(stdout))
        die(EXIT_BAD_INPUT, "cannot write to standard output: %s", strerror(errno));
    return status;
}
