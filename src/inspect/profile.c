/* A profile as JSON: each task beside the machine's limits, and a trace in Chrome's format. */
#include "base/json.h"
#include "inspect/limits.h"
#include "inspect/recording.h"

#include <frit/inspect.h>
#include <math.h>

typedef struct profiler {
    frit_model *model;
    const frit_tensor *inputs;
    int input_count, runs;
    arena *memory;
    recording found;
    machine_limits *limits;
    char *text;
} profiler;

/* Weights come from wherever all of them fit, and the rest from wherever one call's data does. */
static double memory_seconds(const profiler *self, const task_record *record) {
    double weights = record->work[WORK_WEIGHT_BYTES], rest = record->work[WORK_BYTES] - weights;
    double seconds = 0;
    if (weights > 0)
        seconds += weights / limit_of_reading(self->limits, (double)self->found.weight_bytes);
    if (rest > 0) {
        double held = rest / (double)record->calls;
        seconds +=
            rest / fmax(limit_of_copying(self->limits, held), limit_of_reading(self->limits, held));
    }
    return seconds;
}

static void add_task(const profiler *self, json tasks, json peaks, const task_record *record) {
    double operations = record->work[WORK_OPERATIONS], seconds = median_time(record->seconds);
    double for_memory = memory_seconds(self, record), for_arithmetic = 0;
    if (operations > 0) {
        double peak = limit_of_operations(self->limits, record->arithmetic);
        json_real(peaks, record->arithmetic, peak);
        for_arithmetic = operations / peak;
    }
    json entry = json_table(tasks, NULL);
    json_number(entry, "task", record->index);
    json_text(entry, "title", operators_title(record->operators, self->memory));
    json_names(entry, "nodes", record->nodes);
    json_text(entry, "engine", record->engine);
    json_number(entry, "calls", record->calls);
    json_real(entry, "seconds", seconds);
    json_number(entry, "bytes", (int64_t)record->work[WORK_BYTES]);
    json_number(entry, "operations", (int64_t)operations);
    json_text(entry, "arithmetic", record->arithmetic);
    json_text(entry, "bound", for_arithmetic > for_memory ? "arithmetic" : "memory");
    json_real(entry, "share_of_limit", fmax(for_arithmetic, for_memory) / seconds);
}

/* Gives its arguments. */
static json add_event(json events, const char *phase, const char *name, int track, task_span when) {
    json event = json_table(events, NULL);
    json_text(event, "ph", phase);
    json_text(event, "name", name);
    json_number(event, "pid", 1);
    json_number(event, "tid", track);
    json_real(event, "ts", (double)when.begin * 1e-3);
    json_real(event, "dur", (double)(when.end - when.begin) * 1e-3);
    return json_table(event, "args");
}

static void name_track(json events, int track, const char *name) {
    json_text(add_event(events, "M", "thread_name", track, (task_span){0}), "name", name);
}

static void add_trace(const profiler *self, json trace) {
    enum { RUN_TRACK = 1, FIRST_WORKER_TRACK };
    const run_setting *setting = &self->model->setting;
    json events = json_list(trace, "traceEvents");
    json_text(trace, "displayTimeUnit", "ns");
    json_text(add_event(events, "M", "process_name", RUN_TRACK, (task_span){0}), "name", "Frit");
    name_track(events, RUN_TRACK, "run");
    for (int worker = 0; worker < (setting->device ? 1 : setting->threads); worker++)
        name_track(events, FIRST_WORKER_TRACK + worker,
                   setting->device ? "GPU" : arena_format(self->memory, "worker %d", worker));
    int64_t start = self->found.latest.begin;
    add_event(events, "X", "run", RUN_TRACK, (task_span){0, self->found.latest.end - start});
    EACH (event, self->found.events) {
        json facts = add_event(events, "X", operators_title(event->of->operators, self->memory),
                               FIRST_WORKER_TRACK + event->worker,
                               (task_span){event->when.begin - start, event->when.end - start});
        json_number(facts, "task", event->of->index);
        json_text(facts, "nodes", joined_names(self->memory, event->of->nodes));
    }
}

static void write_profile(void *context) {
    profiler *self = context;
    self->found = record_runs(self->model, self->inputs, self->input_count,
                              (run_budget){self->runs, 1}, self->memory);
    self->limits = limits_new(self->model, self->found.target, self->memory);
    json whole = json_new(self->memory);
    json_text(whole, "target", self->found.target);
    json_number(whole, "threads", self->model->setting.threads);
    json_number(whole, "runs", self->found.seconds.count);
    json_real(whole, "seconds", median_time(self->found.seconds));
    json peaks = json_table(whole, "peak_operations"), tasks = json_list(whole, "tasks");
    EACH (record, self->found.tasks)
        if ((*record)->calls) add_task(self, tasks, peaks, *record);
    add_trace(self, json_table(whole, "trace"));
    self->text = json_finish(whole);
}

frit_error *frit_model_profile(frit_model *model, const frit_tensor *inputs, int input_count,
                               int runs, char **out_json) {
    *out_json = NULL;
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to profile");
    if (runs < 0) return error_new(FRIT_BAD_INPUT, "a profile cannot have %d runs", runs);
    profiler self = {model, inputs, input_count, runs, arena_new()};
    frit_error *error = arena_try(self.memory, write_profile, &self);
    arena_free(self.memory);
    *out_json = self.text;
    return error;
}
