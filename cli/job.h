/* A loaded model with its tensors, and the commands that work on one. */
#pragma once

#include "json.h"
#include "request.h"

typedef struct job {
    const request *asked;
    frit_session *session;
    frit_model *model;
    double load_seconds;
    /* One for each port, in order, and then for each initialised input. An input that has no value
     * yet has no name. */
    frit_tensor *inputs, *outputs;
    int input_count, output_count;
} job;

/* job.c */
job job_open(const request *asked);
void job_close(job *work);
const frit_port *job_input(const job *work, int index);
/* The inputs that have values, since the library words the error for a missing one. Free it. */
frit_tensor *job_given(const job *work, int *out_count);
/* Runs on those, and replaces the outputs. */
frit_error *job_run(job *work);

/* inputs.c */
/* Gives values to the inputs that -i names. */
void inputs_read(job *work);
/* Makes up the other inputs, and runs the model once to show that it takes them. */
void inputs_invent(job *work);
/* The types of those that have values: a line each, or a list. */
void say_inputs(const job *work);
void put_inputs(json_object *parent, const char *key, const job *work);

/* Those on a job give the exit status. */
int command_run(job *work);
int command_bench(job *work);
int command_inspect(job *work);
int command_check(job *work);
void command_compile(const request *asked);
void command_ops(const request *asked);
