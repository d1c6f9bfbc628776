/* The passes in order: the user's, those of packages, and the built-in ones. */
#include "passes/pipeline.h"

#include "base/options.h"
#include "base/watch.h"
#include "graph/layouts.h"
#include "graph/order.h"
#include "passes/passes.h"

static const struct {
    const char *name;
    void (*run)(const pass_context *context);
} builtins[] = {
    {"dead_branches", remove_dead_branches},
    {"fold_constants", fold_constants},
    {"fold_shapes", fold_shapes},
    {"algebra", simplify_algebra},
    {"no_ops", remove_no_ops}, /* algebra leaves some */
    {"common_subexpressions", share_subexpressions},
    {"dead_code", remove_dead_code},
};

string_list builtin_pass_names(arena *memory) {
    string_list names = {0};
    for (int i = 0; i < COUNT_OF(builtins); i++) PUSH(memory, names, builtins[i].name);
    return names;
}

void pass_may_stop(const pass_context *context) {
    if (!context->watch) return;
    frit_watch_calls(context->watch);
    bool stops = watch_says_stop();
    frit_watch_calls(NULL);
    if (stops) arena_leave(context->root->memory, error_stopped());
}

typedef struct user_pass {
    const pass_context *context;
    const frit_pass *pass;
} user_pass;

static void apply(void *work) {
    const user_pass *self = work;
    const frit_pass *pass = self->pass;
    frit_graph *root = self->context->root;
    if (!pass->run == !pass->pattern || !pass->pattern != !pass->replacement)
        fail(root->memory, FRIT_BAD_INPUT,
             "it needs either a function, or a pattern and a replacement");
    graph_infer(root);
    if (pass->pattern) replace_pattern(self->context, pass);
    const frit_error *given =
        pass->run ? arena_adopt_error(root->memory, pass->run(root, pass->context)) : NULL;
    fail_on(root->memory, frit_graph_take_error(root));
    fail_on(root->memory, error_copy(given));
    graph_sort(root);
}

static void run_user_pass(const pass_context *context, const frit_pass *pass) {
    arena *memory = context->root->memory;
    frit_error *error = arena_try(memory, apply, &(user_pass){context, pass});
    if (!error) return;
    arena_set_context(memory,
                      arena_format(context->scratch, "pass \"%s\"", pass->name ? pass->name : ""));
    fail_with(memory, error);
}

typedef struct optimization {
    pass_context context;
    const frit_options *options;
    const frit_pass *only;
    graph_observer observer;
} optimization;

static void tell_observer(const optimization *job, const char *name) {
    if (job->observer.after_pass)
        job->observer.after_pass(job->observer.context, job->context.root, name);
}

static string_list checked_names(const optimization *job, pass_list supplied) {
    arena *memory = job->context.scratch;
    string_list known = {0}, builtin = builtin_pass_names(memory);
    EACH (item, supplied) {
        if (!item->pass->name || !*item->pass->name)
            fail(memory, FRIT_BAD_INPUT, "each pass needs a name");
        PUSH(memory, known, item->pass->name);
    }
    EACH (name, builtin) PUSH(memory, known, *name);
    string_list disabled = {(const char **)job->options->disabled_passes,
                            job->options->disabled_pass_count};
    EACH (name, disabled)
        if (find_name(known, *name) < 0)
            fail(memory, FRIT_BAD_INPUT, "there is no pass \"%s\" to disable; there are: %s",
                 *name ? *name : "", joined_names(memory, known));
    return disabled;
}

static void run_all(void *work) {
    optimization *job = work;
    pass_context *context = &job->context;
    arena *memory = context->scratch = arena_new_within(context->root->memory);
    graph_check_built(memory, context->root);
    if (!context->operators) context->operators = current_operators(memory);
    graph_sort(context->root);
    if (!inference_is_cautious(context->root))
        inference_begin(context->root, context->operators, true);
    if (job->only) {
        context->operators = inference_operators(context->root);
        run_user_pass(context, job->only);
        return;
    }
    pass_list supplied = {0};
    for (int i = 0; i < job->options->pass_count; i++)
        PUSH(memory, supplied, (supplied_pass){&job->options->passes[i]});
    EACH (item, context->operators->passes) PUSH(memory, supplied, *item);
    string_list disabled = checked_names(job, supplied);
    EACH (item, supplied) {
        if (find_name(disabled, item->pass->name) >= 0) continue;
        run_user_pass(context, item->pass);
        tell_observer(job, item->pass->name);
    }
    for (int i = 0; i < COUNT_OF(builtins); i++) {
        if (find_name(disabled, builtins[i].name) >= 0) continue;
        watch_report("simplifying the graph", i, COUNT_OF(builtins));
        pass_may_stop(context);
        graph_infer(context->root);
        context->keeps_layouts = !context->compiles && context->root->declares_layouts;
        if (context->keeps_layouts) graph_find_layouts(context->root);
        builtins[i].run(context);
        tell_observer(job, builtins[i].name);
    }
}

static frit_error *optimize(optimization job) {
    frit_graph *root = job.context.root;
    if (!root) return error_no_memory();
    bool within_a_pass = inference_is_cautious(root->root);
    if (!job.context.compiles) job.context.watch = frit_watch_calls(NULL);
    frit_error *error = arena_try(root->memory, run_all, &job);
    if (job.context.watch) frit_watch_calls(job.context.watch);
    arena_free(job.context.scratch);
    if (!within_a_pass) inference_end(root->root);
    /* It may be half rewritten. */
    if (frit_error_status(error) == FRIT_NO_MEMORY && !root->root->error)
        root->root->error = error_no_memory();
    return error;
}

void graph_optimize(frit_graph *root, const op_registry *operators, const frit_options *options,
                    graph_observer observer) {
    fail_on(root->memory,
            optimize((optimization){{root, NULL, operators, true}, options, NULL, observer}));
}

frit_error *frit_graph_apply(frit_graph *graph, const frit_pass *pass) {
    if (!pass) return error_new(FRIT_BAD_INPUT, "the pass is NULL");
    return optimize((optimization){{graph}, .only = pass});
}

frit_error *frit_graph_optimize(frit_graph *graph, const frit_options *given) {
    frit_options options;
    TRY(options_read(given, &options));
    return optimize((optimization){{graph}, &options});
}
