/* frit compile: a model's graph, weights and code in one file. */
#include "job.h"
#include "json.h"
#include "progress.h"
#include "report.h"
#include "signals.h"

#include <stdlib.h>
#include <sys/stat.h>

static void say_summary(const char *path, double seconds) {
    struct stat facts;
    json_object *report = new_table();
    put_string(report, "file", path);
    put_integer(report, "bytes", stat(path, &facts) ? 0 : facts.st_size);
    put_real(report, "seconds", seconds);
    say_json(report);
    json_object_put(report);
}

static void write_file(const request *asked, const frit_tensor fixed[], int fixed_count) {
    double start = seconds_now();
    frit_options options = asked->options;
    options.target = asked->targets;
    options.fixed_inputs = fixed;
    options.fixed_input_count = fixed_count;
    frit_session *session = frit_session_new();
    frit_graph *graph;
    die_on(frit_graph_open(asked->model_path, &graph));
    frit_watch watch = signals_defer();
    frit_watch *outer = frit_watch_calls(&watch);
    frit_error *error = frit_session_compile(session, graph, &options, asked->output);
    frit_watch_calls(outer);
    signals_obey();
    die_on(error);
    frit_graph_free(graph);
    frit_session_free(session);
    if (asked->json) say_summary(asked->output, seconds_now() - start);
}

void command_compile(const request *asked) {
    if (!asked->files.count && !asked->shapes.count) {
        write_file(asked, NULL, 0);
        return;
    }
    /* Inputs are read against the ports of a model that is never compiled. */
    request ports_only = {.model_path = asked->model_path,
                          .files = asked->files,
                          .shapes = asked->shapes,
                          .options = FRIT_OPTIONS_INIT};
    ports_only.options.compile_later = true;
    job work = job_open(&ports_only);
    inputs_read(&work);
    frit_tensor *fixed = allocate((size_t)work.input_count, sizeof *fixed);
    int count = 0;
    for (int i = 0; i < work.input_count; i++) {
        if (!work.inputs[i].dtype) continue;
        fixed[count] = work.inputs[i];
        fixed[count++].name = job_input(&work, i)->name;
    }
    write_file(asked, fixed, count);
    free(fixed);
    job_close(&work);
}
