/* Gathering what the runtime reports of its tasks. */
#include "inspect/recording.h"

#include "base/platform.h"
#include "base/watch.h"
#include "runtime/observer.h"

#include <stdlib.h>

enum { FEWEST_RUNS = 5, MOST_RUNS = 1000, MOST_EVENTS = 200000 };

typedef struct recorder {
    arena *memory;
    recording made;
    map records; /* by task */
    const task_report *report;
    int64_t own_nanoseconds; /* that it has taken in this run */
} recorder;

static string_list copied_names(string_list names, arena *memory) {
    string_list copy = {0};
    EACH (name, names) PUSH(memory, copy, arena_string(memory, *name));
    return copy;
}

/* The program may be gone once the run has ended. */
static task_record *record_for(recorder *self, const program *code, const task *job) {
    arena *memory = self->memory;
    task_record *record = map_get(&self->records, job);
    if (record) return record;
    record = NEW(memory, task_record);
    *record = (task_record){job->id - code->init.tasks.count, copied_names(job->nodes, memory),
                            copied_names(job->operators, memory), arena_string(memory, job->engine),
                            arena_string(memory, job->arithmetic)};
    map_put(memory, &self->records, job, record);
    PUSH(memory, self->made.tasks, record);
    return record;
}

static void take_report(void *context) {
    recorder *self = context;
    const task_report *report = self->report;
    task_record *record = record_for(self, report->code, report->job);
    task_span whole = {INT64_MAX, 0};
    for (int worker = 0; worker < report->threads; worker++) {
        task_span part = report->spans[worker];
        if (!part.begin) continue;
        if (part.begin < whole.begin) whole.begin = part.begin;
        if (part.end > whole.end) whole.end = part.end;
        if (self->made.events.count < MOST_EVENTS)
            PUSH(self->memory, self->made.events, (task_event){record, worker, part});
    }
    if (!record->calls++) PUSH(self->memory, record->seconds, 0);
    LAST(record->seconds) += (double)(whole.end - whole.begin) * 1e-9;
    for (int k = 0; k < WORK_FORMULAS; k++) record->work[k] += (double)report->work[k];
}

static frit_error *hear(void *context, const task_report *report) {
    recorder *self = context;
    int64_t start = platform_nanoseconds();
    self->report = report;
    frit_error *error = arena_try(self->memory, take_report, self);
    self->own_nanoseconds += platform_nanoseconds() - start;
    return error;
}

static void run_once(recorder *self, frit_model *model, const run_arguments *given) {
    EACH (record, self->made.tasks) {
        (*record)->calls = 0;
        for (int k = 0; k < WORK_FORMULAS; k++) (*record)->work[k] = 0;
    }
    self->own_nanoseconds = self->made.events.count = 0;
    self->made.latest.begin = platform_nanoseconds();
    fail_on(self->memory, model_run(model, given));
    self->made.latest.end = platform_nanoseconds();
    for (int i = 0; i < given->output_count; i++) {
        frit_tensor_free(&given->outputs[i]);
        given->outputs[i] = (frit_tensor){0};
    }
    if (watch_says_stop()) fail_on(self->memory, error_stopped());
}

typedef struct model_facts_reading {
    const frit_model *model;
    recorder *into;
} model_facts_reading;

static void read_facts(void *context) {
    const model_facts_reading *job = context;
    const instance *latest = job->model->latest;
    job->into->made.target = arena_string(job->into->memory, latest->code->target);
    job->into->made.weight_bytes = executable_weight_bytes(latest->loaded);
}

recording record_runs(frit_model *model, const frit_tensor inputs[], int input_count,
                      run_budget budget, arena *memory) {
    recorder self = {memory};
    int output_count = frit_model_output_count(model);
    run_arguments given = {
        .inputs = inputs, input_count, NEW_ARRAY(memory, frit_tensor, output_count), output_count};
    run_once(&self, model, &given);
    given.observer = &(task_observer){hear, &self};
    double spent = 0;
    for (int run = 0;
         budget.runs ? run < budget.runs
                     : run < FEWEST_RUNS || (run < MOST_RUNS && spent < budget.seconds);
         run++) {
        run_once(&self, model, &given);
        int64_t nanoseconds = self.made.latest.end - self.made.latest.begin;
        PUSH(memory, self.made.seconds, (double)(nanoseconds - self.own_nanoseconds) * 1e-9);
        spent += (double)nanoseconds * 1e-9;
    }
    fail_on(memory,
            long_lock_try(&model->lock, memory, read_facts, &(model_facts_reading){model, &self}));
    return self.made;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double ranked_time(time_list times, int rank) {
    qsort(times.at, (size_t)times.count, sizeof *times.at, compare_times);
    return times.at[rank];
}

double median_time(time_list times) { return ranked_time(times, times.count / 2); }
double least_time(time_list times) { return ranked_time(times, 0); }
