/* frit bench: the latency of a run, including the allocation of its outputs. */
#include "job.h"
#include "profile.h"
#include "progress.h"
#include "report.h"

#include <stdlib.h>

enum { FEWEST_RUNS = 5, MOST_RUNS = 1000000 };
static const double budget_seconds = 1;

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double time_run(job *work) {
    double start = seconds_now();
    die_on(job_run(work));
    return seconds_now() - start;
}

static void measure(job *work, json_object *report) {
    int asked_runs = work->asked->runs, most = asked_runs ? asked_runs : MOST_RUNS, runs = 0;
    double *times = allocate((size_t)most, sizeof *times), spent = 0;
    while (runs < most && (asked_runs || runs < FEWEST_RUNS || spent < budget_seconds)) {
        times[runs] = time_run(work);
        spent += times[runs++];
        progress_show((frit_progress){"timing runs", runs, asked_runs});
    }
    qsort(times, (size_t)runs, sizeof *times, compare_times);
    put_integer(report, "runs", runs);
    json_object *seconds = put_table(report, "seconds");
    put_real(seconds, "fastest", times[0]);
    put_real(seconds, "lower_quartile", times[runs / 4]);
    put_real(seconds, "median", times[runs / 2]);
    put_real(seconds, "slowest", times[runs - 1]);
    free(times);
}

static void say_row(const char *label, double seconds) {
    say("%-16s", label);
    say_time(seconds);
    say("\n");
}

static void say_report(const job *work, json_object *report) {
    say_inputs(work);
    json_object *seconds = member(report, "seconds");
    say_row("load and compile", work->load_seconds);
    say("%-16s%10s\n", "runs", member_text(report, "runs"));
    say_row("fastest", member_number(seconds, "fastest"));
    say_row("lower quartile", member_number(seconds, "lower_quartile"));
    say_row("median", member_number(seconds, "median"));
    say_row("slowest", member_number(seconds, "slowest"));
    if (work->asked->profile) say_profile(member(report, "profile"));
}

int command_bench(job *work) {
    inputs_read(work);
    inputs_invent(work);
    json_object *report = new_table();
    put_inputs(report, "inputs", work);
    put_real(report, "load_seconds", work->load_seconds);
    measure(work, report);
    if (work->asked->profile) put(report, "profile", take_profile(work));
    if (work->asked->json)
        say_json(report);
    else
        say_report(work, report);
    json_object_put(report);
    return 0;
}
