/* Loading a model and running it. */
#include "job.h"

#include "progress.h"
#include "report.h"

#include <stdlib.h>

const frit_port *job_input(const job *work, int index) {
    int listed = frit_model_input_count(work->model);
    return index < listed ? frit_model_input(work->model, index)
                          : frit_model_initializer(work->model, index - listed);
}

job job_open(const request *asked) {
    double start = seconds_now();
    job work = {.asked = asked, .session = frit_session_new()};
    die_on(frit_session_load(work.session, asked->model_path, &asked->options, &work.model));
    work.load_seconds = seconds_now() - start;
    while (job_input(&work, work.input_count)) work.input_count++;
    work.output_count = frit_model_output_count(work.model);
    work.inputs = allocate((size_t)work.input_count, sizeof(frit_tensor));
    work.outputs = allocate((size_t)work.output_count, sizeof(frit_tensor));
    return work;
}

static void clear_tensors(frit_tensor *tensors, int count) {
    for (int i = 0; i < count; i++) {
        frit_tensor_free(&tensors[i]);
        tensors[i] = (frit_tensor){0};
    }
}

frit_tensor *job_given(const job *work, int *out_count) {
    frit_tensor *given = allocate((size_t)work->input_count, sizeof(frit_tensor));
    *out_count = 0;
    for (int i = 0; i < work->input_count; i++)
        if (work->inputs[i].name) given[(*out_count)++] = work->inputs[i];
    return given;
}

frit_error *job_run(job *work) {
    int count;
    frit_tensor *given = job_given(work, &count);
    clear_tensors(work->outputs, work->output_count);
    frit_error *error = frit_run(work->model, given, count, work->outputs, work->output_count);
    free(given);
    return error;
}

void job_close(job *work) {
    clear_tensors(work->inputs, work->input_count);
    clear_tensors(work->outputs, work->output_count);
    free(work->inputs);
    free(work->outputs);
    frit_session_free(work->session);
}
