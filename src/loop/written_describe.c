/* Completes the description of a loop graph's node, and holds it against those of its inputs. */
#include "loop/written_graph.h"

#define REFUSE(graph, ...) fail((graph)->memory, FRIT_BAD_MODEL, __VA_ARGS__)

static const char *name_of(const written_node *node) { return node->declared->name; }
static bool is_a(const written_node *node, written_kind kind) { return node->op->kind == kind; }

static const char *spelled(const written_graph *graph, formula f) {
    return formula_text(graph->memory, &graph->declared->sizes, f);
}

static const written_dim *find_dim(written_dims tensor, const written_axis *axis) {
    EACH (dim, tensor) {
        if (dim->axis == axis) return dim;
    }
    return NULL;
}

const written_dim *dim_along(written_dims tensor, const written_axis *axis) {
    const written_dim *dim = find_dim(tensor, axis);
    return dim && dim_varies(dim) ? dim : NULL;
}

/* Among dims of equal stride, one of extent 1 has to come first. */
static int unplaced_with_stride(written_dims tensor, const bool placed[], formula stride) {
    int found = -1;
    for (int i = tensor.count - 1; i >= 0; i--) {
        const written_dim *dim = &tensor.at[i];
        if (placed[i] || !dim_varies(dim) || !formula_equal(dim->stride, stride)) continue;
        if (formula_is_one(dim->extent)) return i;
        if (found < 0) found = i;
    }
    return found;
}

bool dense_order(arena *memory, written_dims tensor, int order[FRIT_MAX_RANK]) {
    bool placed[FRIT_MAX_RANK] = {0};
    formula stride = formula_number(memory, 1);
    for (int i = tensor.count - 1; i >= 0; i--) {
        order[i] = dim_varies(&tensor.at[i]) ? unplaced_with_stride(tensor, placed, stride) : i;
        if (order[i] < 0) return false;
        placed[order[i]] = true;
        formula extent = tensor.at[order[i]].extent;
        if (extent.count) stride = formula_product(memory, stride, extent);
    }
    return true;
}

/* ---- Inputs and dtypes ---- */

/* Memory is read by loads and given out by outputs; all else works on values. */
static void check_input_kind(const written_graph *graph, const written_node *node,
                             const written_node *input) {
    bool in_memory = is_a(input, WRITTEN_DATA) || is_a(input, WRITTEN_STORE);
    const char *wanted = NULL;
    if (is_a(node, WRITTEN_OUTPUT)) {
        if (!is_a(input, WRITTEN_STORE)) wanted = "a store";
    } else if (is_a(node, WRITTEN_LOAD)) {
        if (!in_memory) wanted = "a data node or a store";
    } else if (in_memory || is_a(input, WRITTEN_OUTPUT)) {
        wanted = "a value, such as a load";
    }
    if (wanted)
        REFUSE(graph, "its input \"%s\" (%s) must be %s", name_of(input), input->op->name, wanted);
}

/* The dtype that the node's inputs share, a condition apart. */
static frit_dtype operand_dtype(const written_graph *graph, const written_node *node) {
    written_node *const *in = node->inputs;
    int first = is_a(node, WRITTEN_WHERE);
    if (first && in[0]->dtype != FRIT_BOOL)
        REFUSE(graph, "its condition \"%s\" is %s, not bool", name_of(in[0]),
               dtype_name(in[0]->dtype));
    for (int i = first + 1; i < node->op->input_count; i++)
        if (in[i]->dtype != in[first]->dtype)
            REFUSE(graph, "its inputs \"%s\" and \"%s\" are %s and %s; cast one of them",
                   name_of(in[first]), name_of(in[i]), dtype_name(in[first]->dtype),
                   dtype_name(in[i]->dtype));
    return in[first]->dtype;
}

static frit_dtype result_dtype(const written_graph *graph, const written_node *node) {
    frit_dtype declared = node->declared->tensor.dtype;
    bool chooses = !node->op->input_count || is_a(node, WRITTEN_CAST);
    if (declared && !frit_dtype_size(declared)) REFUSE(graph, "%d is not a dtype", (int)declared);
    if (chooses && !declared) REFUSE(graph, "needs a dtype");

    frit_dtype operand = chooses ? declared : operand_dtype(graph, node);
    if (!(node->op->dtypes & DTYPE_BIT(operand)))
        REFUSE(graph, "does not work on %s", dtype_name(operand));
    frit_dtype gives = is_a(node, WRITTEN_COMPARE) ? FRIT_BOOL : operand;
    if (declared && declared != gives)
        REFUSE(graph, "is described as %s but gives %s; only a cast changes the dtype",
               dtype_name(declared), dtype_name(gives));
    return gives;
}

/* ---- Axes ---- */

static void add_dim(const written_graph *graph, written_dims *tensor, written_dim dim) {
    if (tensor->count == FRIT_MAX_RANK)
        fail(graph->memory, FRIT_UNSUPPORTED, "has more than %d axes", FRIT_MAX_RANK);
    PUSH(graph->memory, *tensor, dim);
}

static written_dims parse_axes(const written_graph *graph, const char *list) {
    string_list names = split_at(graph->memory, list, ',');
    written_dims tensor = {0};
    EACH (name, names) {
        const int *number = map_get_name(&graph->declared->axis_numbers, *name);
        if (!number) REFUSE(graph, "\"%s\" in \"%s\" is not an axis", *name, list);
        const written_axis *axis = &graph->axes[*number];
        if (find_dim(tensor, axis)) REFUSE(graph, "\"%s\" has the axis %s twice", list, *name);
        add_dim(graph, &tensor, (written_dim){axis});
    }
    return tensor;
}

/* Whether the node is described by its store, to which it adds at most some extents and strides. */
static bool follows_store(const written_node *node) {
    return node->op->input_count && is_a(node->inputs[0], WRITTEN_STORE) &&
           !node->declared->tensor.axes;
}

static written_dims choose_axes(const written_graph *graph, const written_node *node) {
    const frit_loop_node *declared = node->declared;
    if (declared->tensor.axes) return parse_axes(graph, declared->tensor.axes);
    if (declared->loops && !follows_store(node)) return parse_axes(graph, declared->loops);
    if (is_a(node, WRITTEN_LOAD) && is_a(node->inputs[0], WRITTEN_DATA))
        REFUSE(graph, "needs loops or axes; write \"\" to load one element");

    /* The input with the most axes sets their order. */
    written_dims tensor = {0};
    for (int rank = FRIT_MAX_RANK; rank > 0; rank--)
        for (int i = 0; i < node->op->input_count; i++) {
            if (node->inputs[i]->dims.count != rank) continue;
            EACH (dim, node->inputs[i]->dims) {
                if (!find_dim(tensor, dim->axis)) add_dim(graph, &tensor, (written_dim){dim->axis});
            }
        }
    return tensor;
}

/* ---- Extents and strides ---- */

/* One formula an axis, or NULL if there is no list. */
static const formula *parse_formulas(const written_graph *graph, const char *list, int count) {
    if (!list) return NULL;
    string_list items = split_at(graph->memory, list, ',');
    if (items.count != count)
        REFUSE(graph, "has %d axes, but \"%s\" lists %d", count, list, items.count);
    formula *formulas = NEW_ARRAY(graph->memory, formula, count);
    for (int i = 0; i < count; i++)
        formulas[i] = formula_parse(graph->memory, &graph->declared->sizes, items.at[i]);
    return formulas;
}

static bool varies_by_default(const written_node *node, const written_axis *axis) {
    if (is_a(node, WRITTEN_INDEX) || is_a(node, WRITTEN_BROADCAST)) return true;
    if (is_a(node, WRITTEN_LOAD) && !follows_store(node)) return true;
    for (int i = 0; i < node->op->input_count; i++)
        if (dim_along(node->inputs[i]->dims, axis)) return true;
    return false;
}

static bool varies(const written_graph *graph, const written_node *node, const written_axis *axis,
                   const formula *extent, const formula *stride) {
    bool whole = !extent || formula_equal(*extent, axis->extent);
    if (!whole && (!formula_is_one(*extent) || (stride && stride->count)))
        REFUSE(graph, "has extent %s on the axis %s: expected %s, or 1 with stride 0",
               spelled(graph, *extent), axis->name, spelled(graph, axis->extent));
    if (stride) return stride->count;
    return extent ? whole : varies_by_default(node, axis);
}

static void lay_out(const written_graph *graph, written_node *node) {
    arena *memory = graph->memory;
    const frit_loop_tensor *declared = &node->declared->tensor;
    int rank = node->dims.count;
    const formula *extents = parse_formulas(graph, declared->extents, rank);
    const formula *strides = parse_formulas(graph, declared->strides, rank);
    formula one = formula_number(memory, 1), dense = one;
    for (int i = rank - 1; i >= 0; i--) {
        written_dim *dim = &node->dims.at[i];
        dim->extent = one;
        if (!varies(graph, node, dim->axis, extents ? &extents[i] : NULL,
                    strides ? &strides[i] : NULL))
            continue;
        dim->extent = dim->axis->extent;
        if (strides)
            dim->stride = strides[i];
        else if (follows_store(node))
            dim->stride = node->inputs[0]->dims.at[i].stride;
        else
            dim->stride = dense;
        /* An axis of extent 0 must not make the strides outside it read as broadcasts. */
        if (dim->extent.count) dense = formula_product(memory, dense, dim->extent);
    }
}

/* A data node may have extents, from which sizes are then deduced. */
static void describe_data(const written_graph *graph, written_node *node) {
    const frit_loop_tensor *declared = &node->declared->tensor;
    if (!declared->extents) return;
    int rank = split_at(graph->memory, declared->extents, ',').count;
    const formula *extents = parse_formulas(graph, declared->extents, rank);
    for (int i = 0; i < rank; i++) add_dim(graph, &node->dims, (written_dim){.extent = extents[i]});
}

/* ---- Agreement ---- */

static void check_loops_cover(const written_graph *graph, written_dims loops,
                              const written_node *user) {
    EACH (dim, user->dims) {
        if (dim_varies(dim) && !find_dim(loops, dim->axis))
            REFUSE(graph, "its loops lack the axis %s, along which \"%s\" varies", dim->axis->name,
                   name_of(user));
    }
}

static void check_loops(const written_graph *graph, const written_node *node) {
    written_dims loops = parse_axes(graph, node->declared->loops);
    check_loops_cover(graph, loops, node);
    for (int i = 0; i < node->op->input_count && !is_a(node, WRITTEN_LOAD); i++)
        check_loops_cover(graph, loops, node->inputs[i]);
}

/* An axis along which `input` varies and `node` does not, or NULL. */
static const written_axis *dropped_axis(const written_node *node, const written_node *input) {
    EACH (dim, input->dims) {
        if (dim_varies(dim) && !dim_along(node->dims, dim->axis)) return dim->axis;
    }
    return NULL;
}

static void check_output(const written_graph *graph, const written_node *node) {
    written_dims own = node->dims, stored = node->inputs[0]->dims;
    bool same = own.count == stored.count;
    for (int i = 0; same && i < own.count; i++)
        same =
            own.at[i].axis == stored.at[i].axis &&
            (node->declared->tensor.strides ? formula_equal(own.at[i].stride, stored.at[i].stride)
                                            : dim_varies(&own.at[i]) == dim_varies(&stored.at[i]));
    if (!same)
        REFUSE(graph, "its axes or strides differ from those of the store \"%s\"",
               name_of(node->inputs[0]));
}

static void check_axes(const written_graph *graph, const written_node *node) {
    switch (node->op->kind) {
    case WRITTEN_LOAD: break;
    case WRITTEN_OUTPUT: check_output(graph, node); break;
    case WRITTEN_REDUCE:
        if (!dropped_axis(node, node->inputs[0]))
            REFUSE(graph,
                   "reduces nothing: give stride 0 to an axis along which \"%s\" varies, or leave "
                   "that axis out",
                   name_of(node->inputs[0]));
        break;
    case WRITTEN_INDEX: {
        int varying = 0;
        EACH (dim, node->dims) varying += dim_varies(dim);
        if (varying != 1) REFUSE(graph, "must vary along one axis, not %d", varying);
        break;
    }
    default:
        for (int i = 0; i < node->op->input_count; i++) {
            const written_axis *axis = dropped_axis(node, node->inputs[i]);
            if (axis)
                REFUSE(graph, "drops the axis %s, along which \"%s\" varies; only a reduction may",
                       axis->name, name_of(node->inputs[i]));
        }
    }
}

void written_describe(const written_graph *graph, written_node *node) {
    const frit_loop_node *declared = node->declared;
    for (int i = 0; i < node->op->input_count; i++) check_input_kind(graph, node, node->inputs[i]);
    node->dtype = result_dtype(graph, node);
    if (declared->tensor.offset) {
        node->offset =
            formula_parse(graph->memory, &graph->declared->sizes, declared->tensor.offset);
        if (node->offset.count && !is_a(node, WRITTEN_LOAD))
            REFUSE(graph, "has an offset, which only a load may have");
    }
    if (is_a(node, WRITTEN_DATA)) {
        describe_data(graph, node);
        return;
    }
    node->dims = choose_axes(graph, node);
    lay_out(graph, node);
    if (declared->loops) check_loops(graph, node);
    check_axes(graph, node);
}
