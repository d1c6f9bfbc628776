/* Compiling the programs of a model, and keeping those that only some runs need. */
#include "base/watch.h"
#include "graph/lower.h"
#include "loop/build.h"
#include "loop/written.h"
#include "session/source.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_CACHED = 32 };

typedef struct compilation {
    frit_model *model;
    version wanted;
    const frit_tensor *const *inputs; /* of the run that waits for it; NULL for a standing one */
    const frit_loops *loops;
    const frit_options *options; /* on the first lowering */
    arena *scratch, *owner;
    routine *lowered;
    instance *made;
} compilation;

void source_adopt_ports(frit_model *model) {
    model_source *source = model->source;
    int count = model->ports.inputs.count;
    source->pins = NEW_ARRAY(model->memory, pin, count);
    source->kept = NEW_ARRAY(model->memory, bool, count);
    if (model->states) source->options.states = model->states->pairs;
    EACH (pair, source->options.states) {
        if (pair->input >= count - model->initialized_count)
            fail(model->memory, FRIT_UNSUPPORTED, "state: input \"%s\" has an initialiser",
                 model->ports.inputs.at[pair->input].name);
        source->kept[pair->input] = true;
    }
}

/* Even a lowering that then has to wait for inputs has found them. */
static void adopt_ports(void *context) {
    const compilation *c = context;
    frit_model *model = c->model;
    arena *memory = model->memory;
    const frit_graph *graph = model->source->graph;
    model->ports = routine_signature(c->lowered, memory);
    if (graph) loosen_outputs(model);
    model->initialized_count = graph ? graph->initialized.count : 0;
    if (c->options->state_count)
        model->states = states_new(&model->ports, c->options->states, c->options->state_count,
                                   model->setting, memory);
    source_adopt_ports(model);
    if (graph) model->names = size_names_new(graph, model->source->kept, c->options, memory);
    model_make_room(model);
    if (graph && !model->variables.count)
        model_claim_variables(model, initial_values(graph, memory));
}

static frit_tensor *keep_examples(const compilation *c) {
    int count = c->model->ports.inputs.count;
    frit_tensor *examples = NEW_ARRAY(c->owner, frit_tensor, count);
    for (int i = 0; i < count; i++) {
        if (!c->inputs[i]) continue;
        examples[i] = *c->inputs[i];
        examples[i].data = c->model->source->pins[i] == PIN_VALUE
                               ? tensor_to_blob(c->owner, c->inputs[i])->data
                               : NULL;
        examples[i].strided = examples[i].on_device = false;
    }
    return examples;
}

static void lower_model(compilation *c, instance *made) {
    const frit_model *model = c->model;
    watch_report("lowering to loops", 0, 0);
    routine *r = c->lowered = routine_new(c->scratch);
    if (c->inputs) {
        r->pins = model->source->pins;
        r->examples = made->examples = keep_examples(c);
    }
    for (int i = 0; c->wanted.gear != NO_GEAR && i < model->names.geared.count; i++) {
        int64_t size = gear_size(&model->names, c->wanted.gear, i);
        routine_limit_size(r, model->names.geared.at[i].name, size, size);
    }
    if (c->loops)
        loops_lower(c->loops, r);
    else
        graph_lower(model->source->graph,
                    (lowering_choices){model->source->operators, c->wanted.loose,
                                       model->source->kept, c->wanted.fed},
                    r);
    arena_set_context(c->scratch, NULL);
}

routine *lower_standing(frit_model *model, int gear, arena *scratch) {
    compilation c = {model, {gear}, .scratch = scratch};
    lower_model(&c, NULL);
    return c.lowered;
}

static void compile_instance(void *context) {
    compilation *c = context;
    frit_model *model = c->model;
    c->owner = arena_new_within(c->scratch);
    instance *made = NEW(c->owner, instance);
    *made = (instance){.memory = c->owner, c->wanted};
    if (c->wanted.fed)
        made->serves.fed =
            arena_copy(c->owner, c->wanted.fed, (size_t)model->ports.inputs.count, sizeof(bool));
    lower_model(c, made);
    if (c->options) fail_on(c->scratch, arena_try(model->memory, adopt_ports, c));
    if (c->options && c->options->compile_later) return;
    made->code =
        compile_routine(c->lowered, model->source->options, c->owner, &model->kernels_compiled);
    instance_load(model, made);
    c->made = made;
}

/* A lowering that stopped among the ports failed for another reason. */
static bool wants_inputs(const routine *r, const frit_graph *graph) {
    if (!r || (graph && r->outputs.count < graph->outputs.count) ||
        (graph && r->inputs.count < graph->inputs.count + graph->initialized.count))
        return false;
    bool wants = false;
    EACH (input, r->inputs) wants |= input->wanted != PIN_NONE;
    return wants;
}

/* Gives an instance, or else pins the inputs that compilation turned out to need. */
static frit_error *try_compiling(compilation c, instance **out) {
    frit_model *model = c.model;
    c.scratch = arena_new();
    frit_error *error = arena_try(c.scratch, compile_instance, &c);
    *out = c.made;
    if (!c.made) arena_free(c.owner);
    if (error && !error_ends_all_work(error) && wants_inputs(c.lowered, model->source->graph)) {
        frit_error_free(error);
        error = c.options ? arena_try(model->memory, adopt_ports, &c) : NULL;
        for (int i = 0; !error && i < c.lowered->inputs.count; i++)
            if (c.lowered->inputs.at[i].wanted)
                model->source->pins[i] = c.lowered->inputs.at[i].wanted;
        for (instance *old = model->cached; old; old = old->next) old->examples = NULL;
    }
    arena_free(c.scratch);
    return error;
}

frit_error *compile_first(frit_model *model, const frit_loops *loops, const frit_options *options) {
    instance *made;
    TRY(try_compiling((compilation){model, {NO_GEAR}, NULL, loops, options}, &made));
    model->standing[0] = model->latest = made;
    model->source->awaits_compilation = true;
    return made ? compile_standing(model) : NULL;
}

frit_error *in_gear(const frit_model *model, int gear, frit_error *cause) {
    for (int i = model->names.geared.count - 1; gear != NO_GEAR && i >= 0; i--) {
        frit_error *inner = cause;
        cause = error_new(frit_error_status(inner), "with %s=%" PRId64 ": %s",
                          model->names.geared.at[i].name, gear_size(&model->names, gear, i),
                          frit_error_message(inner));
        frit_error_free(inner);
    }
    return cause;
}

frit_error *compile_standing(frit_model *model) {
    for (int gear = NO_GEAR; model->source->awaits_compilation && gear < model->names.gear_count;
         gear++) {
        instance *made = model->standing[1 + gear];
        frit_error *error = made ? NULL : try_compiling((compilation){model, {gear}}, &made);
        if (error) return in_gear(model, gear, error);
        if (!made) break;
        model->standing[1 + gear] = made;
        if (!model->latest) model->latest = made;
    }
    model->source->awaits_compilation = false;
    return NULL;
}

/* ---- Programs for particular runs ---- */

static bool suits(const frit_model *model, const instance *candidate, version wanted,
                  const frit_tensor *const inputs[]) {
    version own = candidate->serves;
    int count = model->ports.inputs.count;
    if (!candidate->examples || own.gear != wanted.gear || own.loose != wanted.loose ||
        !own.fed != !wanted.fed || (own.fed && memcmp(own.fed, wanted.fed, (size_t)count) != 0))
        return false;
    for (int i = 0; i < count; i++) {
        const frit_tensor *example = &candidate->examples[i];
        if (!model->source->pins[i] || !inputs[i]) continue;
        if (example->rank != inputs[i]->rank) return false;
        if (model->source->pins[i] == PIN_VALUE && !tensor_equals(example, inputs[i])) return false;
    }
    return true;
}

static void prepare_now(void *context) {
    frit_model *model = context;
    prepare_graph(model, model->source->graph, model->source->unprepared);
    model->source->unprepared = NULL;
}

/* A run's inputs, with those whose values are pinned where the host can read them. */
typedef struct input_reading {
    const frit_model *model;
    gpu_queue *queue;
    const frit_tensor *const *inputs;
    arena *memory; /* NULL while nothing has been copied */
} input_reading;

static bool needs_fetching(const input_reading *job, int i) {
    return job->model->source->pins[i] == PIN_VALUE && job->inputs[i] && job->inputs[i]->on_device;
}

static void fetch_values(void *context) {
    input_reading *job = context;
    int count = job->model->ports.inputs.count;
    const frit_tensor **inputs = NEW_ARRAY(job->memory, const frit_tensor *, count);
    for (int i = 0; i < count; i++)
        inputs[i] = needs_fetching(job, i) ? host_copy(job->queue, job->inputs[i], job->memory)
                                           : job->inputs[i];
    job->inputs = inputs;
}

static frit_error *make_readable(input_reading *job) {
    for (int i = 0; job->queue && i < job->model->ports.inputs.count; i++) {
        if (!needs_fetching(job, i)) continue;
        if (!job->memory) job->memory = arena_new();
        return arena_try(job->memory, fetch_values, job);
    }
    return NULL;
}

/* What it gives is not in the list of cached programs. */
static frit_error *find_or_compile(frit_model *model, version wanted, input_reading *job,
                                   instance **out) {
    TRY(make_readable(job));
    instance **link = &model->cached;
    while (*link && !suits(model, *link, wanted, job->inputs)) link = &(*link)->next;
    *out = *link;
    if (*out) *link = (*out)->next;
    while (!*out) {
        TRY(gpu_refuse_capture(job->queue, "it has yet to be compiled"));
        TRY(make_readable(job));
        TRY(try_compiling((compilation){model, wanted, job->inputs}, out));
    }
    return NULL;
}

frit_error *acquire_instance(frit_model *model, version wanted, const run_request *request,
                             instance **out) {
    if (model->source->unprepared) TRY(arena_try(model->memory, prepare_now, model));
    input_reading job = {model, request->queue, request->inputs};
    instance *found;
    frit_error *error = find_or_compile(model, wanted, &job, &found);
    arena_free(job.memory);
    if (error) return error;
    found->next = model->cached;
    *out = model->cached = model->latest = found;
    found->users++;
    /* Freeing a program waits for the GPU, which would spoil a capture. */
    if (!gpu_is_captured(request->queue)) model_evict(model, MOST_CACHED);
    return NULL;
}
