/* Adding graphs, loop graphs and operators to a session. */
#include "graph/operator.h"
#include "loop/written.h"
#include "ops/registered.h"
#include "session/source.h"

#include <string.h>

/* ---- Operators ---- */

typedef struct operator_work {
    frit_session *session;
    arena *owner;
    const char *domain, *name;
    const frit_loops *loops;
    const op_registry *all;
} operator_work;

static void gather_operators(void *context) {
    operator_work *work = context;
    work->all = current_operators(work->owner);
    if (!work->session->operators.count) return;
    def_list defs = work->all->defs;
    DETACH(work->owner, defs);
    EACH (def, work->session->operators) PUSH(work->owner, defs, *def);
    work->all = registry_new(work->owner, defs, work->all->passes);
}

const op_registry *operators_for(frit_session *session, const frit_graph *graph, arena *owner) {
    operator_work work = {session, owner};
    fail_on(owner, session_with_lock(session, owner, gather_operators, &work));
    return graph && graph->origin && work.all->passes.count
               ? registry_new(owner, work.all->defs, (pass_list){0})
               : work.all;
}

static void register_operator(void *context) {
    operator_work *work = context;
    gather_operators(work);
    PUSH(work->owner, work->session->operators,
         loop_operator_def(work->all, work->domain, work->name, work->loops, work->owner));
}

frit_error *frit_session_register_loops(frit_session *session, const char *domain, const char *name,
                                        const frit_loops *loops) {
    TRY(session_check(session));
    return session_with_lock(session, session->memory, register_operator,
                             &(operator_work){session, session->memory, domain, name, loops});
}

/* ---- Models ---- */

static void compile_now(void *context) {
    frit_model *model = context;
    fail_on(model->memory, compile_standing(model));
    keep_graph(model);
}

static frit_error *compile_awaited(frit_model *model) {
    return model->source->awaits_compilation ? arena_try(model->memory, compile_now, model) : NULL;
}

static void free_graph_memory(void *source) { arena_free(((model_source *)source)->graph_memory); }

static void choose_target(compile_options *out, const gpu *device, const char *name,
                          arena *memory) {
    int named = target_architecture(name, memory);
    if (name && !device && named)
        fail(memory, FRIT_BAD_INPUT, "target \"%s\" needs the device \"cuda\"", name);
    if (name && device && !device_runs(device, named))
        fail(memory, FRIT_UNSUPPORTED, "GPU %d cannot run target \"%s\"; its own is \"cuda:sm_%d\"",
             device->number, name, device->architecture);
    out->target = cpu_target_here(device ? NULL : name, memory);
    if (device) out->gpu_architecture = named ? named : device->architecture;
}

static void choose_precision(compile_options *out, const char *name, arena *memory) {
    const char *names[] = {[BF16_NONE] = "f32", [BF16_DECLARED] = "declared", [BF16_ALL] = "bf16"};
    out->tf32 = same_string(name, "tf32");
    int bf16 =
        name && !out->tf32 ? find_name((string_list){names, COUNT_OF(names)}, name) : BF16_NONE;
    if (bf16 < 0)
        fail(memory, FRIT_BAD_INPUT,
             "there is no precision \"%s\"; there are f32, tf32, declared and bf16", name);
    out->bf16 = (bf16_products)bf16;
}

model_source *source_new(frit_model *model, const frit_options *options,
                         const op_registry *operators) {
    static const model_compiler compiler = {compile_awaited, acquire_instance, size_rules_apply};
    arena *memory = model->memory;
    model_source *source = NEW(memory, model_source);
    *source = (model_source){operators,
                             {.interpret = options->interpret,
                              model->setting.threads,
                              model->setting.pool,
                              .no_cache = options->no_cache || options->dump_folder,
                              dump_new(options->dump_folder, memory)}};
    choose_precision(&source->options, options->precision, memory);
    choose_target(&source->options, model->setting.device, options->target, memory);
    for (int i = 0; i < options->exact_node_count; i++)
        PUSH(memory, source->options.exact_nodes, arena_string(memory, options->exact_nodes[i]));
    for (int i = 0; i < options->in_place_count; i++) {
        frit_state names = options->in_place[i];
        PUSH(memory, source->options.in_place,
             (frit_state){arena_string(memory, names.input ? names.input : ""),
                          arena_string(memory, names.output ? names.output : "")});
    }
    arena_defer(memory, free_graph_memory, source);
    model->compiler = &compiler;
    return model->source = source;
}

void source_compile(frit_model *model, const frit_graph *graph, const frit_options *options,
                    const op_registry *operators) {
    source_new(model, options, operators);
    model->containers = prepare_graph(model, graph, options);
    fail_on(model->memory, compile_first(model, NULL, options));
}

static void add_graph(frit_model *model, const frit_options *options, void *graph, arena *scratch) {
    (void)scratch;
    source_compile(model, graph, options, operators_for(model->session, graph, model->memory));
    keep_graph(model);
}

static void add_loops(frit_model *model, const frit_options *options, void *loops, arena *scratch) {
    const char *for_graphs = options->state_count          ? "have state"
                             : options->exact_node_count   ? "keep single nodes exact"
                             : options->gear_count         ? "have gears"
                             : options->layout_count       ? "have layouts"
                             : options->engine_count       ? "have engines"
                             : options->fixed_input_count  ? "have fixed inputs"
                             : options->extra_output_count ? "have extra outputs"
                             : options->pass_count || options->disabled_pass_count ? "have passes"
                             : options->compile_later ? "be compiled later"
                                                      : NULL;
    if (for_graphs)
        fail(scratch, FRIT_UNSUPPORTED,
             "a loop graph cannot %s; make it an operator of a graph that can", for_graphs);
    source_new(model, options, operators_for(model->session, NULL, model->memory));
    fail_on(model->memory, compile_first(model, loops, options));
    model->rules = loops_size_rules(loops, model->memory);
    model->ruled_size_count = size_rules_count(model->rules);
}

frit_error *frit_session_add(frit_session *session, const frit_graph *graph,
                             const frit_options *options, frit_model **out_model) {
    return session_add_model(graph ? session : NULL, options, add_graph, (void *)graph, out_model);
}

frit_error *frit_session_add_loops(frit_session *session, const frit_loops *loops,
                                   const frit_options *options, frit_model **out_model) {
    return session_add_model(loops ? session : NULL, options, add_loops, (void *)loops, out_model);
}
