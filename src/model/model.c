/* Making, describing and freeing models. */
#include "model/model.h"

#include "base/platform.h"
#include "runtime/cuda/launch.h"

#include <stdlib.h>
#include <string.h>

typedef struct setup {
    frit_model *model;
    const frit_options *options;
    model_maker *make;
    void *context;
    arena *scratch;
} setup;

static void apply_options(frit_model *model, const frit_options *options) {
    arena *memory = model->memory;
    if (options->interpret && device_number(options->device, memory) >= 0)
        fail(memory, FRIT_BAD_INPUT, "the interpreter runs on the processor, not on device \"%s\"",
             options->device);
    gpu *device = device_open(options->device, memory);
    gpu_model *on_gpu = device ? gpu_model_new(memory, device) : NULL;
    if (options->threads < 0 || options->threads > MAX_THREADS)
        fail(memory, FRIT_BAD_INPUT, "threads is %d; it must be 1 to %d, or 0 for every core",
             options->threads, MAX_THREADS);
    int cores = platform_core_count();
    int threads = options->threads ? options->threads : cores < MAX_THREADS ? cores : MAX_THREADS;
    model->id = arena_string(memory, options->id);
    size_t limit = options->memory_limit ? options->memory_limit
                   : device              ? device->memory_bytes
                                         : platform_memory_bytes();
    model->setting = (run_setting){threads,
                                   limit,
                                   model->session->allocator,
                                   model->session->pool,
                                   working_memory_new(memory, limit),
                                   draw_source_new(memory),
                                   device,
                                   on_gpu};
    model->setting.guard_pages = same_string(secure_getenv("FRIT_GUARD_PAGES"), "1");
}

static void set_up(void *context) {
    setup *job = context;
    apply_options(job->model, job->options);
    job->scratch = arena_new_within(job->model->memory);
    job->make(job->model, job->options, job->context, job->scratch);
}

frit_error *model_new(frit_session *session, const frit_options *options, model_maker *make,
                      void *context, frit_model **out) {
    frit_model *model = *out = malloc(sizeof *model);
    if (!model) return error_no_memory();
    session->references++;
    *model = (frit_model){1, session, arena_new(), .lock = LONG_LOCK_INIT};
    setup job = {model, options, make, context};
    frit_error *error = arena_try(model->memory, set_up, &job);
    arena_free(job.scratch);
    return error;
}

void model_make_room(frit_model *model) {
    model->standing =
        arena_alloc(model->memory, 1 + (size_t)model->names.gear_count, sizeof *model->standing);
}

void model_claim_variables(frit_model *model, named_value_list initial) {
    string_list names = {0};
    EACH (held, initial) PUSH(model->memory, names, arena_string(model->memory, held->name));
    fail_on(model->memory, session_claim_variables(model->session, initial, false));
    model->variables = names;
    fail_on(model->memory, session_place_variables(model->session, names, model->setting.device));
}

executable_list model_executables(const frit_model *model, arena *memory) {
    executable_list all = {0};
    for (int i = 0; i <= model->names.gear_count; i++)
        if (model->standing[i] && model->standing[i]->loaded)
            PUSH(memory, all, model->standing[i]->loaded);
    for (const instance *other = model->cached; other; other = other->next)
        PUSH(memory, all, other->loaded);
    return all;
}

void instance_load(frit_model *model, instance *made) {
    program *code = made->code;
    void **variables = NEW_ARRAY(code->init_memory, void *, code->variables.count);
    for (int i = 0; i < code->variables.count; i++)
        fail_on(made->memory,
                session_variable_data(model->session, code->variables.at[i].name, &variables[i]));
    made->loaded = executable_load(made->memory, code, model->setting, variables,
                                   model_executables(model, code->init_memory));
}

void model_evict(frit_model *model, int keep) {
    for (instance **link = &model->cached; *link;) {
        instance *old = *link;
        if (keep-- > 0 || old->users || (old->captured && model->references)) {
            link = &old->next;
            continue;
        }
        *link = old->next;
        arena_free(old->memory);
    }
}

frit_error *frit_model_compile(frit_model *model) {
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to compile");
    TRY(long_lock_take(&model->lock, NULL));
    frit_error *error = model->compiler ? model->compiler->compile_awaited(model) : NULL;
    long_lock_release(&model->lock);
    return error;
}

const char *frit_model_description(const frit_model *model) {
    return model ? model->description : NULL;
}

int frit_model_gpu(const frit_model *model) {
    return model && model->setting.device ? model->setting.device->number : -1;
}

void frit_model_retain(frit_model *model) {
    if (model) model->references++;
}

void frit_model_release(frit_model *model) {
    if (!model || --model->references) return;
    model_evict(model, 0);
    for (int i = 0; model->standing && i <= model->names.gear_count; i++)
        if (model->standing[i]) arena_free(model->standing[i]->memory);
    arena_free(model->memory);
    session_release(model->session);
    free(model);
}

int frit_model_input_count(const frit_model *model) {
    if (!model) return 0;
    return plain_input_count(model) - ADDED_INPUTS * model->containers.inputs.count;
}

int frit_model_output_count(const frit_model *model) {
    if (!model) return 0;
    return model->ports.outputs.count - state_count(model) -
           ADDED_OUTPUTS * model->containers.outputs.count;
}

static const frit_port *port_among(port_list ports, int first, int count, int index) {
    return index >= 0 && index < count ? &ports.at[first + index] : NULL;
}

static const frit_port *as_declared(container_port_list containers, const frit_port *plain) {
    const container_port *found = plain ? find_container(containers, plain->name) : NULL;
    return found ? &found->declared : plain;
}

const frit_port *frit_model_input(const frit_model *model, int index) {
    if (!model) return NULL;
    return as_declared(model->containers.inputs, port_among(shown_ports(model)->inputs, 0,
                                                            frit_model_input_count(model), index));
}

const frit_port *frit_model_output(const frit_model *model, int index) {
    if (!model) return NULL;
    return as_declared(
        model->containers.outputs,
        port_among(shown_ports(model)->outputs, 0, frit_model_output_count(model), index));
}

const frit_port *frit_model_initializer(const frit_model *model, int index) {
    if (!model) return NULL;
    return port_among(shown_ports(model)->inputs, plain_input_count(model),
                      model->initialized_count, index);
}

const frit_port *frit_model_state(const frit_model *model, int index) {
    if (!model) return NULL;
    int count = state_count(model);
    return port_among(shown_ports(model)->inputs, model->ports.inputs.count - count, count, index);
}

void frit_model_reset_state(frit_model *model) {
    if (model && model->states) states_reset(model->states);
}
