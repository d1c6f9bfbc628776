/* frit bench: the latency of a run, including the allocation of its outputs. */
#include "job.h"
#include "report.h"
#include "types.h"

#include <stdlib.h>

enum { FEWEST_RUNS = 5, MOST_RUNS = 1000000 };
static const double budget_seconds = 1;

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void say_time(const char *label, double seconds) {
    bool brief = seconds < 1e-3;
    say("%-16s%10.2f %s\n", label, seconds * (brief ? 1e6 : 1e3), brief ? "us" : "ms");
}

static double time_run(job *work) {
    double start = seconds_now();
    die_on(job_run(work));
    return seconds_now() - start;
}

void command_bench(job *work) {
    inputs_read(work);
    inputs_invent(work);
    for (int i = 0; i < work->input_count; i++) {
        if (!work->inputs[i].name) continue;
        char *type = tensor_type(&work->inputs[i]);
        say("input %s %s\n", work->inputs[i].name, type);
        free(type);
    }

    int asked_runs = work->asked->runs, most = asked_runs ? asked_runs : MOST_RUNS, runs = 0;
    double *times = allocate((size_t)most, sizeof *times), spent = 0;
    while (runs < most && (asked_runs || runs < FEWEST_RUNS || spent < budget_seconds)) {
        times[runs] = time_run(work);
        spent += times[runs++];
    }
    qsort(times, (size_t)runs, sizeof *times, compare_times);
    say_time("load and compile", work->load_seconds);
    say("%-16s%10d\n", "runs", runs);
    say_time("fastest", times[0]);
    say_time("lower quartile", times[runs / 4]);
    say_time("median", times[runs / 2]);
    say_time("slowest", times[runs - 1]);
    free(times);
}
