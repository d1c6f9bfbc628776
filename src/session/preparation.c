/* From a caller's graph and options to what a model compiles. */
#include "base/platform.h"
#include "graph/copy.h"
#include "graph/infer.h"
#include "graph/layouts.h"
#include "passes/pipeline.h"
#include "session/model.h"

#include <string.h>

enum {
    ALWAYS_KEPT_BYTES = 8 << 20, /* of all weights */
    HOLLOW_FROM_BYTES = 16 << 10,
    FEEDING_MEANT_FROM_FORMAT = 4, /* before it, ONNX listed every initialiser as an input */
};

void apply_options(frit_model *model, const frit_options *options, bool is_graph) {
    arena *memory = model->memory;
    if (options->device && strcmp(options->device, "cpu") != 0)
        fail(memory, FRIT_UNSUPPORTED, "device \"%s\" is not available; the only device is \"cpu\"",
             options->device);
    if (options->threads < 0 || options->threads > MAX_THREADS)
        fail(memory, FRIT_BAD_INPUT, "threads is %d; it must be 1 to %d, or 0 for every core",
             options->threads, MAX_THREADS);
    const char *precision = options->precision ? options->precision : "f32";
    if (strcmp(precision, "bf16") != 0 && strcmp(precision, "f32") != 0)
        fail(memory, FRIT_BAD_INPUT, "there is no precision \"%s\"; there are f32 and bf16",
             precision);
    const char *for_graphs = options->state_count        ? "have state"
                             : options->exact_node_count ? "keep single nodes exact"
                             : options->gear_count       ? "have gears"
                             : options->layout_count     ? "have layouts"
                             : options->engine_count     ? "have engines"
                             : options->pass_count || options->disabled_pass_count ? "have passes"
                             : options->compile_later ? "be compiled later"
                                                      : NULL;
    if (for_graphs && !is_graph)
        fail(memory, FRIT_UNSUPPORTED,
             "a loop graph cannot %s; make it an operator of a graph that can", for_graphs);
    int cores = platform_core_count();
    int threads = options->threads ? options->threads : cores < MAX_THREADS ? cores : MAX_THREADS;
    frit_session *session = model->session;
    model->id = arena_string(memory, options->id);
    model->operators = session_operators(session, memory);
    model->options = (compile_options){arena_string(memory, options->target), options->interpret,
                                       threads, session->pool, .bf16 = !strcmp(precision, "bf16")};
    model->setting =
        (run_setting){threads,
                      options->memory_limit ? options->memory_limit : platform_memory_bytes(),
                      session->allocator,
                      session->pool,
                      workspaces_new(memory),
                      draw_source_new(memory)};
}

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

frit_graph *prepare_graph(frit_model *model, const frit_graph *graph, const frit_options *options,
                          arena *memory) {
    frit_graph *copy = graph_copy(graph, (copier){memory, blob_share});
    for (int i = 0; i < options->exact_node_count; i++) {
        frit_node *node = named_nodes(copy, options->exact_nodes[i], "keep exact");
        const char *name = arena_string(model->memory, node->name);
        map_put_name(model->memory, &model->options.exact_nodes, name, name);
        for (; node; node = node->namesake) node->apart = true;
    }
    for (int i = 0; i < options->engine_count; i++)
        for (frit_node *node = named_nodes(copy, options->engines[i].node, "pin"); node;
             node = node->namesake)
            if (!node->added) node->engine = arena_string(memory, options->engines[i].engine);
    if (copy->declares_layouts || options->layout_count) {
        if (options->state_count) check_state_layouts(memory, options);
        inference_begin(copy, model->operators, false);
        graph_set_port_layouts(copy, options->layouts, options->layout_count);
    }
    model->containers = graph_open_containers(copy, model->operators, model->memory);
    for (int i = 0; i < options->state_count; i++)
        if (find_container(model->containers.inputs, options->states[i].input) ||
            find_container(model->containers.outputs, options->states[i].output))
            fail(memory, FRIT_UNSUPPORTED, "state: a sequence or an optional cannot be a state");
    graph_optimize(copy, model->operators, options, true);
    return copy;
}

static bool is_meant_to_be_fed(const frit_graph *graph) {
    return graph->initialized.count && graph->facts.format_version >= FEEDING_MEANT_FROM_FORMAT;
}

void loosen_outputs(frit_model *model) {
    if (!is_meant_to_be_fed(model->graph)) return;
    for (int i = 0; i < model->ports.outputs.count; i++) {
        frit_port *found = &model->ports.outputs.at[i];
        const frit_port *declared = &model->graph->outputs.at[i].declared;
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

typedef struct keeping {
    const frit_graph *source;
    copier how;
    frit_graph *copy;
} keeping;

static void copy_kept(void *context) {
    keeping *job = context;
    job->copy = graph_copy(job->source, job->how);
}

/* A run that breaks a hint is rare, and mostly needs the weights packed as they are, so a large
 * model does not hold them twice for that. */
void keep_graph(frit_model *model) {
    const frit_graph *graph = model->graph;
    bool expected = !model->standing[model->names.gear_count] || is_meant_to_be_fed(graph);
    keeping job = {graph};
    if (expected || graph->initialized.count || model->names.hinted.count) {
        job.how = (copier){NULL, expected || weight_bytes(graph, model->memory) <= ALWAYS_KEPT_BYTES
                                     ? blob_keep
                                     : hollow_if_large};
        job.how.memory = arena_new();
        frit_error *error = arena_try(job.how.memory, copy_kept, &job);
        if (error) arena_free(job.how.memory);
        fail_on(model->memory, error);
    }
    arena_free(model->graph_memory);
    model->graph_memory = job.how.memory;
    model->graph = job.copy;
}
