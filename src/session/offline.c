/* Compiling a graph into a .frit file. */
#include "archive/settings.h"
#include "base/options.h"
#include "graph/copy.h"
#include "graph/extra_outputs.h"
#include "graph/fixed_inputs.h"
#include "model/stored.h"
#include "onnx/writer.h"
#include "passes/pipeline.h"
#include "session/source.h"

#include <string.h>

typedef struct offline_job {
    frit_session *session;
    const frit_graph *graph;
    const char *path, *device;
} offline_job;

/* Fixed inputs, extra outputs and the passes of users and packages cannot be stored, so their
 * result is. It leaves the options that remain to be applied. */
static frit_graph *settled_graph(const frit_graph *graph, const op_registry *operators,
                                 frit_options *options, arena *memory) {
    frit_graph *copy = graph_copy(graph, (copier){memory, blob_share});
    graph_fix_inputs(copy, options->fixed_inputs, options->fixed_input_count);
    graph_add_extra_outputs(copy, options->extra_outputs, options->extra_output_count);
    string_list disabled = builtin_pass_names(memory), builtins = disabled, own = {0};
    for (int i = 0; i < options->disabled_pass_count; i++) {
        const char *name = options->disabled_passes[i];
        PUSH(memory, disabled, name);
        if (find_name(builtins, name) >= 0) PUSH(memory, own, name);
    }
    options->disabled_passes = disabled.at;
    options->disabled_pass_count = disabled.count;
    graph_optimize(copy, operators, options, (graph_observer){0});
    options->disabled_passes = own.at;
    options->disabled_pass_count = own.count;
    options->pass_count = options->fixed_input_count = options->extra_output_count = 0;
    return copy;
}

static void refuse_pinned_inputs(const frit_model *model) {
    for (int i = 0; i < model->ports.inputs.count; i++) {
        const char *name = model->ports.inputs.at[i].name;
        if (!model->source->pins[i]) continue;
        EACH (end, model->containers.inputs)
            if (same_string(end->rank_set, name))
                fail(model->memory, FRIT_UNSUPPORTED,
                     "the ranks of the tensors in input \"%s\" are not known, so the model would "
                     "have to be compiled when it runs; declare their shape in the model",
                     end->declared.name);
        bool by_value = model->source->pins[i] == PIN_VALUE;
        fail(model->memory, FRIT_UNSUPPORTED,
             "the %s of input \"%s\" decides the model's structure, so it would have to be "
             "compiled when it runs; fix it with %s %s=%s (in Python: %s)",
             by_value ? "value" : "rank", name, by_value ? "--input" : "--shape", name,
             by_value ? "FILE" : "AxB", by_value ? "constants=" : "shapes=");
    }
}

static stored_variable_list variables_of(const frit_graph *graph, arena *memory) {
    stored_variable_list all = {0};
    EACH (held, graph->variables)
        PUSH(memory, all,
             (stored_variable){{(*held)->name, (*held)->tensor->form}, (*held)->tensor->data});
    return all;
}

typedef struct target_job {
    frit_model *model;
    archive *file;
    compile_options options;
    int gear;
    codec programs;
    unsigned narrow_products;
    arena *scratch;
} target_job;

static void add_program(void *context) {
    target_job *job = context;
    program *code = compile_routine(lower_standing(job->model, job->gear, job->scratch),
                                    job->options, job->scratch, &job->model->kernels_compiled);
    job->narrow_products |= code->narrow_products;
    store_program(job->file, &job->programs, code);
}

static void free_scratch(void *job) { arena_free(((target_job *)job)->scratch); }

/* Gives the kinds of narrow product that the model has. */
static unsigned add_code(frit_model *model, archive *file, compile_options options,
                         stored_code code) {
    target_job *job = NEW(file->memory, target_job);
    *job = (target_job){model, file, options, .programs = {file->memory}};
    arena_defer(file->memory, free_scratch, job);
    for (job->gear = NO_GEAR; job->gear < model->names.gear_count; job->gear++) {
        job->scratch = arena_new_within(file->memory);
        frit_error *error = arena_try(job->scratch, add_program, job);
        if (error) fail_on(file->memory, in_gear(model, job->gear, error));
        arena_free(job->scratch);
        job->scratch = NULL;
    }
    code.programs = codec_written(&job->programs);
    PUSH(file->memory, file->codes, code);
    return job->narrow_products;
}

typedef struct target_set {
    target_choices processors;
    int_list architectures; /* of GPUs, rising */
} target_set;

static void add_architecture(int_list *all, int architecture, arena *memory) {
    EACH (known, *all)
        if (*known == architecture) return;
    PUSH(memory, *all, architecture);
    for (int *at = &LAST(*all); at > all->at && at[-1] > architecture; at--) {
        at[0] = at[-1];
        at[-1] = architecture;
    }
}

/* With no names, a GPU as the device stands for its own target. */
static target_set targets_named(const char *names, const char *device_name, arena *memory) {
    target_set all = {0};
    const gpu *device =
        device_number(device_name, memory) < 0 || names ? NULL : device_open(device_name, memory);
    if (device) add_architecture(&all.architectures, device->architecture, memory);
    text others = {memory};
    for (char *rest = arena_string(memory, names), *name; (name = strsep(&rest, ","));) {
        int architecture = target_architecture(name, memory);
        if (architecture)
            add_architecture(&all.architectures, architecture, memory);
        else
            text_add(&others, ",%s", name);
    }
    if (others.length || !all.architectures.count)
        all.processors = cpu_targets_named(others.length ? others.chars + 1 : NULL, memory);
    return all;
}

static void add_codes(frit_model *model, archive *file, target_set targets) {
    compile_options options = model->source->options;
    unsigned products = 0;
    EACH (choice, targets.processors) {
        if (choice->only_if_it_helps && !(products & choice->target.speeds_up)) continue;
        options.target = choice->target;
        products |= add_code(model, file, options,
                             (stored_code){options.target.shape.name, options.target.needs});
    }
    options = model->source->options;
    EACH (architecture, targets.architectures) {
        options.gpu_architecture = *architecture;
        add_code(model, file, options,
                 (stored_code){arena_format(file->memory, "cuda:sm_%d", *architecture)});
    }
}

static void compile_file(frit_model *model, const frit_options *given, void *context,
                         arena *scratch) {
    const offline_job *job = context;
    graph_check_built(scratch, job->graph);
    if (given->interpret)
        fail(scratch, FRIT_BAD_INPUT, "the interpreter has no code to put in a .frit file");
    const archive *origin = job->graph->origin;
    frit_options options = origin ? with_settings(*given, &origin->settings) : *given;
    target_set targets = targets_named(options.target, job->device, scratch);
    archive *file = archive_new(scratch, job->path);
    const op_registry *operators = operators_for(job->session, job->graph, model->memory);
    model->description = graph_description(job->graph, model->memory);
    frit_graph *graph = settled_graph(job->graph, operators, &options, scratch);
    options.target = NULL;
    options.compile_later = true;
    source_compile(model, graph, &options,
                   registry_new(model->memory, operators->defs, (pass_list){0}));
    refuse_pinned_inputs(model);

    file->settings = options;
    file->graph = graph_to_archive(graph, file);
    store_interface(file, model, variables_of(graph, scratch));
    add_codes(model, file, targets);
    archive_save(file);
}

frit_error *frit_session_compile(frit_session *session, const frit_graph *graph,
                                 const frit_options *options, const char *path) {
    TRY(session_check(session));
    frit_options on_host;
    TRY(options_read(options, &on_host));
    offline_job job = {session, graph, path ? path : "", on_host.device};
    on_host.device = NULL;
    /* The model and its variables are not to stay in the caller's. */
    frit_session *own = frit_session_new_with(NULL, session->pool);
    TRY(session_check(own));
    /* It is not listed, since nothing may fail once the file is in its place. */
    frit_model *model;
    frit_error *error = model_new(own, &on_host, compile_file, &job, &model);
    frit_model_release(model);
    frit_session_free(own);
    return error;
}
