/* Making constants of the values that are the same in every run. */
#include "loop/estimate.h"
#include "loop/interpret.h"
#include "passes/passes.h"

enum {
    MOST_STEPS = 1 << 22,               /* about a second of the interpreter */
    MODEST_BYTES = 1 << 20,             /* a result may be this large, whatever it is made from */
    MOST_WHEN_COMPILING = FRIT_MAX_RANK /* elements: a longer iota or fill is better as a formula */
};

static frit_tensor form_of(const buffer *found) {
    frit_tensor form = {found->dtype, found->shape.rank};
    for (int d = 0; d < form.rank; d++) form.shape[d] = found->shape.at[d]->value.i;
    return form;
}

static bool has_fixed_shape(const buffer *found) {
    bool fixed = found && !found->ranks;
    for (int d = 0; fixed && d < found->shape.rank; d++) fixed = is_constant(found->shape.at[d]);
    return fixed;
}

/* What inference has already worked out. */
static const weight *known_weight(const pass_context *context, const buffer *found) {
    arena *memory = context->root->memory;
    if (!has_fixed_shape(found)) return NULL;
    frit_tensor form = form_of(found);
    if (found->role == BUFFER_CONSTANT)
        return weight_over(memory, &form, blob_share(memory, found->data));
    int64_t count = frit_tensor_count(&form);
    if (!found->elements || (context->compiles && count > MOST_WHEN_COMPILING)) return NULL;
    for (int i = 0; i < count; i++)
        if (!is_constant(found->elements[i])) return NULL;
    weight *made = weight_new(memory, &form);
    for (int i = 0; i < count; i++)
        scalar_write(form.dtype, made->form.data, i, found->elements[i]->value);
    return made;
}

/* ---- Running a node on the interpreter ---- */

static bool is_worth_running(stage_list stages, const frit_node *node) {
    double steps = 0, most_bytes = MODEST_BYTES;
    EACH (input, node->inputs)
        if ((*input)->value) most_bytes += 2 * (double)(*input)->value->tensor->data->bytes;
    EACH (s, stages) {
        steps += estimate(stage_steps(*s, (loop_list){0}));
        EACH (out, (*s)->results)
            if (!has_fixed_shape(out->target) || estimate(buffer_bytes(out->target)) > most_bytes)
                return false;
    }
    return steps <= MOST_STEPS;
}

static blob *data_of(arena *memory, map *computed, buffer *tensor) {
    tensor = buffer_storage(tensor);
    if (tensor->data) return tensor->data;
    if (!map_get(computed, tensor))
        map_put(memory, computed, tensor, blob_new(memory, buffer_bytes(tensor)->value.u));
    return map_get(computed, tensor);
}

static void run_stage(stage *s, arena *memory, map *computed) {
    buffer_list buffers;
    const interpreted_stage *prepared = interpreter_prepare(s, memory, &buffers);
    void **pointers = NEW_ARRAY(memory, void *, buffers.count);
    for (int i = 0; i < buffers.count; i++)
        pointers[i] = data_of(memory, computed, buffers.at[i])->data;
    interpreter_run(&(host_run){
        prepared, pointers, .scratch = arena_alloc(memory, interpreter_scratch_bytes(prepared), 1),
        (int64_t[MAX_DETAILS]){0}, .end = (int64_t)estimate(interpreter_tiles(s))});
}

static frit_value replace_by_constant(frit_value old, const weight *tensor, bool alike) {
    frit_value made = constant_new(old->owner, old->name, tensor);
    replace_result(old, made, alike);
    return made;
}

static void run_node(const pass_context *context, const frit_node *node) {
    block *body;
    buffer_list outputs = node_stages(node, &body);
    stage_list stages = body->segments.at[0]->stages;
    if (!is_worth_running(stages, node)) return;
    map computed = {0};
    EACH (s, stages) run_stage(*s, context->scratch, &computed);
    arena *memory = context->root->memory;
    for (int i = 0; i < outputs.count; i++) {
        if (!outputs.at[i] || !node->outputs.at[i]->uses) continue;
        frit_tensor form = form_of(outputs.at[i]);
        blob *data = blob_share(memory, data_of(context->scratch, &computed, outputs.at[i]));
        replace_by_constant(node->outputs.at[i], weight_over(memory, &form, data), false);
    }
}

/* ---- The passes ---- */

static bool reads_only_constants(const frit_node *node) {
    EACH (input, node->inputs)
        if ((*input)->value && !value_constant((*input)->value)) return false;
    return true;
}

static bool can_fold(const pass_context *context, const frit_node *node) {
    return node_is_used(node) && node_is_pure(node, context->operators) && node_cannot_fail(node) &&
           !node_draws(node);
}

/* Adds the constants that it makes to `made`. */
static void fold_known(const pass_context *context, const frit_node *node, map *made) {
    EACH (output, node->outputs) {
        const weight *tensor =
            *output && (*output)->uses ? known_weight(context, value_facts(*output)) : NULL;
        if (tensor)
            map_put(context->scratch, made, replace_by_constant(*output, tensor, true), node);
    }
}

void fold_constants(const pass_context *context) {
    node_list nodes = graph_all_nodes(context->scratch, context->root);
    map made = {0};
    EACH (node, nodes) {
        if (!can_fold(context, *node) || !reads_only_constants(*node)) continue;
        pass_may_stop(context);
        fold_known(context, *node, &made);
        if (!context->compiles && node_is_used(*node)) run_node(context, *node);
        if (!node_is_used(*node)) node_remove(*node);
    }
}

/* Whether a known output owes something to the sizes of a tensor. */
static bool follows_from_shapes(const frit_node *node, const map *from_shapes) {
    EACH (input, node->inputs) {
        const buffer *found = (*input)->value ? value_facts((*input)->value) : NULL;
        if (found && (map_get(from_shapes, (*input)->value) || (!found->elements && !found->data)))
            return true;
    }
    return false;
}

void fold_shapes(const pass_context *context) {
    node_list nodes = graph_all_nodes(context->scratch, context->root);
    map from_shapes = {0};
    EACH (node, nodes) {
        if (!follows_from_shapes(*node, &from_shapes)) continue;
        EACH (output, (*node)->outputs)
            if (*output && value_facts(*output) && value_facts(*output)->elements)
                map_put(context->scratch, &from_shapes, *output, *node);
        if (!can_fold(context, *node)) continue;
        fold_known(context, *node, &from_shapes);
        if (!node_is_used(*node)) node_remove(*node);
    }
}
