/* Loading in the full library: an ONNX file, or a .frit file with or without code that serves. */
#include "archive/settings.h"
#include "base/watch.h"
#include "model/stored.h"
#include "onnx/reader.h"
#include "session/source.h"

static void free_graph(void *graph) { frit_graph_free(graph); }

/* Some runs need a program that the file lacks, and then its graph goes through the passes. */
static void keep_for_later(frit_model *model, frit_graph *graph, frit_options options,
                           const char *target) {
    options.target = model->setting.device ? target : NULL;
    model_source *source =
        source_new(model, &options, operators_for(model->session, graph, model->memory));
    if (!model->setting.device) source->options.target = cpu_target_named(target, model->memory);
    source->graph = graph;
    frit_options settings = settings_copy(options, model->memory);
    source->unprepared = arena_copy(model->memory, &settings, 1, sizeof settings);
    source_adopt_ports(model);
    keep_graph(model);
}

void model_load(frit_model *model, const frit_options *given, model_file source, arena *scratch) {
    frit_graph *graph;
    watch_report("reading the model", 0, 0);
    fail_on(scratch, graph_read((graph_reading){source.path, source.bytes, true,
                                                model->setting.pool, model->setting.threads},
                                &graph));
    arena_defer(scratch, free_graph, graph);
    archive *file = graph->origin;
    frit_options options = file ? with_settings(*given, &file->settings) : *given;
    /* The archive's failures and memory have been the graph's. */
    if (file) file->memory = scratch;
    const char *reason;
    const stored_code *code =
        file ? choose_code(file, model->setting.device, given, &reason) : NULL;
    if (!code) {
        model->description = graph_description(graph, model->memory);
        source_compile(model, graph, &options, operators_for(model->session, graph, model->memory));
        keep_graph(model);
        return;
    }
    restore_model(model, file, code);
    if (model->names.hinted.count || model->initialized_count)
        keep_for_later(model, graph, options, code->target);
}
