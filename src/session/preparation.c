/* From a caller's graph and options to what a model compiles. */
#include "graph/container_ports.h"
#include "graph/copy.h"
#include "graph/extra_outputs.h"
#include "graph/fixed_inputs.h"
#include "graph/infer.h"
#include "graph/layouts.h"
#include "passes/pipeline.h"
#include "session/source.h"

enum {
    ALWAYS_KEPT_BYTES = 8 << 20, /* of all weights */
    HOLLOW_FROM_BYTES = 16 << 10,
    FEEDING_MEANT_FROM_FORMAT = 4, /* before it, ONNX listed every initialiser as an input */
};

/* The latest of the nodes of this name, which leads to the others. */
static frit_node *named_nodes(const frit_graph *graph, const char *name, const char *purpose) {
    frit_node *latest = name ? map_get_name(&graph->nodes_by_name, name) : NULL;
    if (!latest)
        fail(graph->memory, FRIT_BAD_INPUT, "the model has no node \"%s\" to %s", name ? name : "",
             purpose);
    return latest;
}

static frit_layout wanted_layout(const frit_options *options, const char *name) {
    frit_layout layout = FRIT_ND;
    for (int i = 0; i < options->layout_count; i++)
        if (same_string(options->layouts[i].port, name)) layout = options->layouts[i].layout;
    return layout;
}

static void check_state_layouts(arena *memory, const frit_options *options) {
    for (const frit_state *pair = options->states; pair < options->states + options->state_count;
         pair++)
        if (wanted_layout(options, pair->input) != wanted_layout(options, pair->output))
            fail(memory, FRIT_BAD_INPUT,
                 "layouts: \"%s\" and \"%s\" are one state, so give both the same layout",
                 pair->input ? pair->input : "", pair->output ? pair->output : "");
}

typedef struct replacement {
    frit_model *model;
    copier how;
    const frit_graph *original;
    const frit_options *options; /* to prepare the copy with, or NULL */
    frit_graph *copy;
    container_ports containers;
} replacement;

static container_ports prepare(frit_model *model, frit_graph *copy, const frit_options *options) {
    arena *memory = copy->memory;
    graph_fix_inputs(copy, options->fixed_inputs, options->fixed_input_count);
    graph_add_extra_outputs(copy, options->extra_outputs, options->extra_output_count);
    dump_graph(model->source->options.dump, copy, "given");
    for (int i = 0; i < options->exact_node_count; i++)
        for (frit_node *node = named_nodes(copy, options->exact_nodes[i], "keep exact"); node;
             node = node->namesake)
            node->apart = true;
    for (int i = 0; i < options->engine_count; i++)
        for (frit_node *node = named_nodes(copy, options->engines[i].node, "pin"); node;
             node = node->namesake)
            if (!node->added) node->engine = arena_string(memory, options->engines[i].engine);
    if (copy->declares_layouts || options->layout_count) {
        if (options->state_count) check_state_layouts(memory, options);
        inference_begin(copy, model->source->operators, false);
        graph_set_port_layouts(copy, options->layouts, options->layout_count);
    }
    container_ports containers =
        graph_open_containers(copy, model->source->operators, model->memory);
    for (int i = 0; i < options->state_count; i++)
        if (find_container(containers.inputs, options->states[i].input) ||
            find_container(containers.outputs, options->states[i].output))
            fail(memory, FRIT_UNSUPPORTED, "state: a sequence or an optional cannot be a state");
    graph_optimize(copy, model->source->operators, options,
                   (graph_observer){dump_graph, model->source->options.dump});
    return containers;
}

static void make_replacement(void *context) {
    replacement *job = context;
    job->copy = graph_copy(job->original, job->how);
    if (job->options) job->containers = prepare(job->model, job->copy, job->options);
}

/* Without an original, the source is left with no graph. A failure leaves it as it was. */
static container_ports replace_graph(replacement job) {
    model_source *source = job.model->source;
    if (job.original) {
        job.how.memory = arena_new_within(job.model->memory);
        frit_error *error = arena_try(job.model->memory, make_replacement, &job);
        if (error) arena_free(job.how.memory);
        fail_on(job.model->memory, error);
    }
    arena_free(source->graph_memory);
    source->graph_memory = job.how.memory;
    source->graph = job.copy;
    return job.containers;
}

container_ports prepare_graph(frit_model *model, const frit_graph *graph,
                              const frit_options *options) {
    return replace_graph((replacement){model, {NULL, blob_share}, graph, options});
}

static bool is_meant_to_be_fed(const frit_graph *graph) {
    return graph->initialized.count && graph->facts.format_version >= FEEDING_MEANT_FROM_FORMAT;
}

void loosen_outputs(frit_model *model) {
    if (!is_meant_to_be_fed(model->source->graph)) return;
    for (int i = 0; i < model->ports.outputs.count; i++) {
        frit_port *found = &model->ports.outputs.at[i];
        const frit_port *declared = &model->source->graph->outputs.at[i].declared;
        for (int d = 0; d < found->rank; d++) {
            bool alike = declared->rank == found->rank;
            if (found->shape[d] < 0 || (alike && declared->shape[d] >= 0)) continue;
            found->shape[d] = -1;
            found->symbols[d] = alike ? arena_string(model->memory, declared->symbols[d]) : NULL;
        }
    }
}

/* ---- What is kept for later compilations ---- */

static blob *hollow_if_large(arena *owner, blob *source) {
    bool costs_memory = source->lender != LENDER_USER && source->bytes >= HOLLOW_FROM_BYTES;
    return costs_memory ? blob_hollow(owner, source) : blob_keep(owner, source);
}

static size_t weight_bytes(const frit_graph *root, arena *memory) {
    size_t bytes = 0;
    graph_list family = graph_family(memory, root);
    EACH (input, root->initialized) bytes += input->link->value->tensor->data->bytes;
    EACH (graph, family)
        EACH (value, (*graph)->constants) bytes += (*value)->tensor->data->bytes;
    return bytes;
}

/* A run that breaks a hint is rare, and mostly needs the weights packed as they are, so a large
 * model does not hold them twice for that. */
void keep_graph(frit_model *model) {
    const frit_graph *graph = model->source->graph;
    bool expected = !model->standing[model->names.gear_count] || is_meant_to_be_fed(graph);
    bool needed = expected || graph->initialized.count || model->names.hinted.count;
    bool whole = expected || (needed && weight_bytes(graph, model->memory) <= ALWAYS_KEPT_BYTES);
    replace_graph(
        (replacement){model, {NULL, whole ? blob_keep : hollow_if_large}, needed ? graph : NULL});
}
