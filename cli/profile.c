/* A profile's trace file and its table. */
#include "profile.h"

#include "files.h"
#include "report.h"

#include <stdlib.h>

enum { MOST_NAMES = 3 };

json_object *take_profile(const job *work) {
    int count;
    char *text;
    frit_tensor *given = job_given(work, &count);
    json_object *profile = parse_result(
        frit_model_profile(work->model, given, count, work->asked->runs, &text), &text);
    free(given);
    const char *path = work->asked->output ? work->asked->output : "frit-trace.json";
    text = compact_json(member(profile, "trace"), "");
    file_write(path, text);
    free(text);
    put_string(profile, "trace", path);
    return profile;
}

void say_time(double seconds) {
    bool brief = seconds < 1e-3;
    say("%10.2f %s", seconds * (brief ? 1e6 : 1e3), brief ? "us" : "ms");
}

static int slowest_first(const void *left, const void *right) {
    double a = member_number(*(json_object *const *)left, "seconds");
    double b = member_number(*(json_object *const *)right, "seconds");
    return (a < b) - (a > b);
}

static void say_nodes(json_object *nodes) {
    size_t count = json_object_array_length(nodes);
    EACH_ITEM (name, nodes) {
        bool is_last = name_index + 1 == count;
        if (is_last && count > MOST_NAMES) say(" %zu more,", count - 2);
        if (is_last || !name_index || count <= MOST_NAMES)
            say(" %s%s", json_object_get_string(name), is_last ? "" : ",");
    }
}

static void say_task(json_object *task, double run_seconds) {
    double seconds = member_number(task, "seconds");
    say("%5s", member_text(task, "task"));
    say_time(seconds);
    say(" %5.1f%% %8.1f %8.1f %5.0f%% %-10s  %s", 100 * seconds / run_seconds,
        member_number(task, "bytes") / seconds * 1e-9,
        member_number(task, "operations") / seconds * 1e-9,
        100 * member_number(task, "share_of_limit"), member_text(task, "bound"),
        member_text(task, "title"));
    if (member_number(task, "calls") > 1) say(" (%s calls)", member_text(task, "calls"));
    say(":");
    say_nodes(member(task, "nodes"));
    say("\n");
}

void say_profile(json_object *profile) {
    json_object *tasks = member(profile, "tasks");
    double run_seconds = member_number(profile, "seconds"), in_tasks = 0;
    json_object_array_sort(tasks, slowest_first);
    say("\n%5s %12s %6s %8s %8s %-17s  %s\n", "task", "time", "of run", "GB/s", "GFLOP/s",
        " of the limit of", "operators: nodes");
    EACH_ITEM (task, tasks) {
        say_task(task, run_seconds);
        in_tasks += member_number(task, "seconds");
    }
    say("%5s", "all");
    say_time(in_tasks);
    say(" %5.1f%%\n\n", 100 * in_tasks / run_seconds);
    say("medians of %s runs on %s, threads %s\n", member_text(profile, "runs"),
        member_text(profile, "target"), member_text(profile, "threads"));
    json_object_iter peak;
    json_object_object_foreachC(member(profile, "peak_operations"), peak) {
        say("limit of arithmetic in %s: %.0f GFLOP/s\n", peak.key,
            json_object_get_double(peak.val) * 1e-9);
    }
    say("trace for Perfetto: %s\n", member_text(profile, "trace"));
}
