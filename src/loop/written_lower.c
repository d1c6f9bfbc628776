/* Turns each node of a loop graph into a stage of its own; fusion then removes most of them. */
#include "loop/build.h"
#include "loop/written.h"
#include "loop/written_graph.h"

typedef struct lowering {
    const written_graph *graph;
    routine *r;
    const expr *sizes;
    const bool *factored; /* by axis, or NULL */
    buffer **buffers;     /* by node */
    expr *indices;        /* by axis, in the stage that is open */
} lowering;

static buffer **buffer_slot(const lowering *l, const written_node *node) {
    return &l->buffers[node - l->graph->nodes];
}

static expr *index_slot(const lowering *l, const written_axis *axis) {
    return &l->indices[axis - l->graph->axes];
}

static expr size(const lowering *l, formula f) { return formula_expr(l->r->pool, l->sizes, f); }

static void append(const lowering *l, dims *list, dims more) {
    if (list->rank + more.rank > FRIT_MAX_RANK)
        fail(l->r->memory, FRIT_UNSUPPORTED, "has more than %d axes", FRIT_MAX_RANK);
    for (int i = 0; i < more.rank; i++) list->at[list->rank++] = more.at[i];
}

/* The extents of the loops, and of the axes of buffers, that stand for one dim. */
static dims parts_of(const lowering *l, const written_dim *dim) {
    if (!l->factored || !dim_varies(dim) || !l->factored[dim->axis - l->graph->axes])
        return (dims){1, {size(l, dim->extent)}};
    dims parts = {0};
    EACH (factor, dim->extent.at->sizes) append(l, &parts, (dims){1, {l->sizes[*factor]}});
    return parts;
}

/* `index` has an entry for each dim. */
static expr element(const lowering *l, const written_node *node, dims index) {
    dims in_parts = {0};
    for (int i = 0; i < index.rank; i++)
        append(l, &in_parts, unflatten_index(l->r, parts_of(l, &node->dims.at[i]), index.at[i]));
    return load(*buffer_slot(l, node), in_parts);
}

/* The point of the open stage, along the dims of `node`. */
static dims point_in(const lowering *l, const written_node *node) {
    dims index = {node->dims.count};
    for (int i = 0; i < index.rank; i++) {
        const written_dim *dim = &node->dims.at[i];
        index.at[i] = dim_varies(dim) ? *index_slot(l, dim->axis) : size_of(l->r, 0);
    }
    return index;
}

static expr is_empty(const lowering *l, const written_node *node) {
    expr empty = bool_constant(l->r->pool, false);
    EACH (dim, node->dims) empty = either(empty, equal(size(l, dim->extent), size_of(l->r, 0)));
    return empty;
}

/* From the first element along a dim to the last. */
static expr span(const lowering *l, const written_dim *dim) {
    return mul(plus(size(l, dim->extent), -1), size(l, dim->stride));
}

static stage *begin_node(const lowering *l, const written_node *node) {
    dims shape = {0};
    EACH (dim, node->dims) append(l, &shape, parts_of(l, dim));
    stage *s = stage_begin(l->r, shape);
    const expr *next = s->index.at;
    EACH (dim, node->dims) {
        dims parts = parts_of(l, dim), index = parts;
        for (int i = 0; i < index.rank; i++) index.at[i] = *next++;
        *index_slot(l, dim->axis) = flatten_index(l->r, parts, index);
    }
    return s;
}

/* ---- Loads ---- */

static void require_within(const lowering *l, const written_node *node, expr length) {
    expr zero = size_of(l->r, 0), first = size(l, node->offset), last = first;
    EACH (dim, node->dims) {
        bool forward = size(l, dim->stride)->low >= 0;
        if (!forward) first = add(first, minimum(span(l, dim), zero));
        last = add(last, forward ? span(l, dim) : maximum(span(l, dim), zero));
    }
    arena *memory = l->r->memory;
    const char *source = node->inputs[0]->declared->name;
    expr empty = is_empty(l, node);
    require(l->r, either(empty, less_equal(zero, first)),
            arena_format(memory, "its strides reach element " DETAIL ", before the start of \"%s\"",
                         source),
            (details){{first}});
    require(l->r, either(empty, less(last, length)),
            arena_format(memory,
                         "\"%s\" is too small: it has " DETAIL
                         " elements, and the strides need " DETAIL,
                         source),
            (details){{length, plus(last, 1)}});
}

static expr position(const lowering *l, const written_node *node) {
    dims index = point_in(l, node);
    expr at = size(l, node->offset);
    for (int i = 0; i < index.rank; i++)
        at = add(at, mul(index.at[i], size(l, node->dims.at[i].stride)));
    return at;
}

/* Whether a load reads its store whole and dim for dim. If so, `from` gets for each dim of the
 * store the position of the load's, or -1 where the store does not vary. */
static bool match_dims(const written_node *node, int from[FRIT_MAX_RANK]) {
    written_dims own = node->dims, stored = node->inputs[0]->dims;
    bool used[FRIT_MAX_RANK] = {0};
    for (int k = 0; k < stored.count; k++) {
        from[k] = -1;
        if (!dim_varies(&stored.at[k])) continue;
        for (int i = 0; i < own.count && from[k] < 0; i++)
            if (!used[i] && formula_equal(own.at[i].stride, stored.at[k].stride) &&
                formula_equal(own.at[i].extent, stored.at[k].extent))
                from[k] = i;
        if (from[k] < 0) return false;
        used[from[k]] = true;
    }
    for (int i = 0; i < own.count; i++)
        if (dim_varies(&own.at[i]) && !used[i]) return false;
    return !node->offset.count;
}

static expr load_data(const lowering *l, const written_node *node) {
    const buffer *source = *buffer_slot(l, node->inputs[0]);
    require_within(l, node, element_count(l->r, source->shape));
    return load(source, unflatten_index(l->r, source->shape, position(l, node)));
}

/* Reads dense memory with extents or strides other than those that it was stored with. */
static expr load_reshaped(const lowering *l, const written_node *node) {
    const written_node *store = node->inputs[0];
    int order[FRIT_MAX_RANK];
    if (!dense_order(l->r->memory, store->dims, order))
        fail(l->r->memory, FRIT_UNSUPPORTED,
             "\"%s\" is stored with gaps, so it must be loaded with the same extents and strides",
             store->declared->name);
    dims in_memory = {store->dims.count}, index = in_memory;
    for (int i = 0; i < index.rank; i++) in_memory.at[i] = size(l, store->dims.at[order[i]].extent);
    require_within(l, node, element_count(l->r, in_memory));
    dims unflattened = unflatten_index(l->r, in_memory, position(l, node));
    for (int i = 0; i < index.rank; i++) index.at[order[i]] = unflattened.at[i];
    return element(l, store, index);
}

static expr loaded_value(const lowering *l, const written_node *node) {
    const written_node *source = node->inputs[0];
    int from[FRIT_MAX_RANK] = {0};
    if (source->op->kind == WRITTEN_DATA) return load_data(l, node);
    if (!match_dims(node, from)) return load_reshaped(l, node);
    dims point = point_in(l, node), index = {source->dims.count};
    for (int k = 0; k < index.rank; k++)
        index.at[k] = from[k] < 0 ? size_of(l->r, 0) : point.at[from[k]];
    return element(l, source, index);
}

/* ---- Values and stores ---- */

/* Each stride has to step over all that the smaller ones span. */
static void require_no_overlap(const lowering *l, const written_node *node) {
    int order[FRIT_MAX_RANK];
    if (dense_order(l->r->memory, node->dims, order)) return;
    expr zero = size_of(l->r, 0), empty = is_empty(l, node);
    EACH (dim, node->dims) {
        if (!dim_varies(dim)) continue;
        expr stride = size(l, dim->stride), inside = zero;
        EACH (other, node->dims) {
            expr smaller = less_equal(size(l, other->stride), stride);
            if (other != dim) inside = add(inside, choose(smaller, span(l, other), zero));
        }
        expr single = less_equal(size(l, dim->extent), size_of(l->r, 1));
        expr least = plus(maximum(inside, zero), 1);
        require(l->r, either(either(empty, single), less_equal(least, stride)),
                arena_format(l->r->memory,
                             "its elements overlap: the axis %s has stride " DETAIL
                             " and needs at least " DETAIL,
                             dim->axis->name),
                (details){{stride, least}});
    }
}

static expr operand(const lowering *l, const written_node *input) {
    return element(l, input, point_in(l, input));
}

static expr reduction(const lowering *l, const written_node *node, stage *s) {
    EACH (dim, node->inputs[0]->dims) {
        if (!dim_varies(dim) || dim_along(node->dims, dim->axis)) continue;
        dims parts = parts_of(l, dim), index = parts;
        for (int i = 0; i < index.rank; i++) index.at[i] = stage_reduce(s, parts.at[i]);
        *index_slot(l, dim->axis) = flatten_index(l->r, parts, index);
    }
    return stage_fold(s, node->op->op, operand(l, node->inputs[0]));
}

static expr node_value(const lowering *l, const written_node *node, stage *s) {
    const written_op *op = node->op;
    switch (op->kind) {
    case WRITTEN_LOAD: return loaded_value(l, node);
    case WRITTEN_REDUCE: return reduction(l, node, s);
    case WRITTEN_CAST: return cast(operand(l, node->inputs[0]), node->dtype);
    case WRITTEN_CONSTANT:
        return constant(
            l->r->pool, node->dtype,
            scalar_convert((scalar){.f = node->declared->value}, FRIT_F64, node->dtype));
    case WRITTEN_INDEX: {
        expr index = size_of(l->r, 0);
        EACH (dim, node->dims) index = add(index, *index_slot(l, dim->axis));
        return cast(index, node->dtype);
    }
    default: {
        expr in[FRIT_LOOP_MAX_INPUTS] = {0};
        for (int i = 0; i < op->input_count; i++) in[i] = operand(l, node->inputs[i]);
        return op->compose ? op->compose(in) : expr_apply(op->op, in[0], in[1], in[2]);
    }
    }
}

static buffer *lower_node(const lowering *l, const written_node *node) {
    written_kind kind = node->op->kind;
    if (kind == WRITTEN_DATA) return *buffer_slot(l, node);
    if (kind == WRITTEN_OUTPUT) return *buffer_slot(l, node->inputs[0]);
    if (kind == WRITTEN_STORE) require_no_overlap(l, node);
    stage *s = begin_node(l, node);
    frit_dtype dtype = kind == WRITTEN_STORE ? node->dtype : dtype_computed(node->dtype);
    return stage_end(s, dtype, node_value(l, node, s));
}

static void require_extents(const lowering *l) {
    for (int i = 0; i < l->graph->declared->axes.count; i++) {
        const written_axis *axis = &l->graph->axes[i];
        expr extent = size(l, axis->extent);
        require(
            l->r, less_equal(size_of(l->r, 0), extent),
            arena_format(l->r->memory, "the axis %s has the negative extent " DETAIL, axis->name),
            (details){{extent}});
    }
}

void written_add_stages(const written_graph *graph, routine *r, const expr sizes[],
                        const bool factored[], buffer *const inputs[], buffer *outputs[]) {
    arena *memory = r->memory;
    lowering l = {graph,
                  r,
                  sizes,
                  factored,
                  NEW_ARRAY(memory, buffer *, graph->order.count),
                  NEW_ARRAY(memory, expr, graph->declared->axes.count)};
    require_extents(&l);
    for (int i = 0; i < graph->inputs.count; i++) *buffer_slot(&l, graph->inputs.at[i]) = inputs[i];

    const char *outer_context = arena_context(memory), *outer_node = r->node;
    EACH (node, graph->order) {
        const char *own = (*node)->context;
        arena_set_context(memory,
                          outer_context ? arena_format(memory, "%s: %s", outer_context, own) : own);
        if (!outer_node) r->node = arena_string(memory, (*node)->declared->name);
        *buffer_slot(&l, *node) = lower_node(&l, *node);
    }
    arena_set_context(memory, outer_context);
    r->node = outer_node;
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = *buffer_slot(&l, graph->outputs.at[i]);
}

/* ---- A loop graph as a whole routine ---- */

static void declare_ports(const written_graph *graph, routine *r) {
    EACH (data, graph->inputs) {
        routine_add_flat_input(r, arena_string(r->memory, (*data)->declared->name), (*data)->dtype);
    }
    EACH (output, graph->outputs) {
        const char *name = arena_string(r->memory, (*output)->declared->name);
        routine_add_output(r, &(frit_port){name, (*output)->dtype, .rank = -1});
    }
    routine_ports_done(r);
}

/* NULL if they are the dense ones. */
static const expr *strides_of(const written_node *store, routine *r, const expr sizes[]) {
    int rank = store->dims.count, order[FRIT_MAX_RANK];
    bool dense = dense_order(r->memory, store->dims, order);
    expr *strides = NEW_ARRAY(r->memory, expr, rank);
    for (int i = 0; i < rank; i++) {
        strides[i] = formula_expr(r->pool, sizes, store->dims.at[i].stride);
        dense = dense && order[i] == i;
    }
    return dense ? NULL : strides;
}

void loops_lower(const frit_loops *loops, routine *r) {
    arena *memory = r->memory;
    const written_graph *graph = written_resolve(loops, memory);
    declare_ports(graph, r);

    expr_list sizes = {0};
    buffer **inputs = NEW_ARRAY(memory, buffer *, graph->inputs.count);
    buffer **outputs = NEW_ARRAY(memory, buffer *, graph->outputs.count);
    EACH (name, loops->sizes.by_number) {
        PUSH(memory, sizes, named_size(r, arena_string(memory, *name)));
    }
    for (int i = 0; i < graph->inputs.count; i++) inputs[i] = r->inputs.at[i].tensor;
    written_add_stages(graph, r, sizes.at, NULL, inputs, outputs);
    for (int i = 0; i < graph->outputs.count; i++)
        routine_set_output(r, i, outputs[i],
                           strides_of(graph->outputs.at[i]->inputs[0], r, sizes.at));
}
