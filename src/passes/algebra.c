/* Rewrites of a node and the one before it that hold for every value, NaN and signed zeros too.
 * Those of a single node, such as a product with 1, are found by its loops and go as no-ops. */
#include "passes/passes.h"

#include <string.h>

/* These are given a node whose first input, or `operand`, is made by `inner`. */

static void cancel(frit_node *node, const frit_node *inner) {
    replace_result(node->outputs.at[0], node_input(inner, 0), true);
}

static void keep_inner(frit_node *node, const frit_node *inner) {
    replace_result(node->outputs.at[0], inner->outputs.at[0], true);
}

static void skip_inner(frit_node *node, const frit_node *inner) {
    node_set_input(node, 0, node_input(inner, 0));
}

static void swap_choices(frit_node *node, const frit_node *inner) {
    frit_value yes = node_input(node, 1);
    skip_inner(node, inner);
    node_set_input(node, 1, node_input(node, 2));
    node_set_input(node, 2, yes);
}

static void flip_sign(frit_node *node, const frit_node *inner) {
    node->type = strcmp(node->type, "Add") ? "Add" : "Sub";
    node_set_input(node, 1, node_input(inner, 0));
}

static int64_t source_axis(const frit_node *transpose, int rank, int64_t axis) {
    const attribute *order = node_attribute(transpose, "perm");
    int64_t source = order ? ((const int64_t *)order->tensor->form.data)[axis] : rank - 1 - axis;
    return source < 0 ? source + rank : source;
}

static void join_transposes(frit_node *node, const frit_node *inner) {
    int rank = value_facts(node_input(node, 0))->shape.rank;
    int64_t order[FRIT_MAX_RANK];
    for (int d = 0; d < rank; d++) order[d] = source_axis(inner, rank, source_axis(node, rank, d));
    node_set_ints(node, "perm", rank, order);
    skip_inner(node, inner);
}

/* A size of 0 in the shape would mean one of the input's. */
static void join_reshapes(frit_node *node, const frit_node *inner) {
    const weight *shape = value_constant(node_input(node, 1));
    for (int64_t d = 0; shape && d < shape->form.shape[0]; d++)
        if (!((const int64_t *)shape->form.data)[d]) return;
    if (shape) skip_inner(node, inner);
}

static bool holds_all_of(frit_dtype wide, frit_dtype narrow) {
    if (narrow == FRIT_BOOL) return wide != FRIT_F8E8M0;
    if (wide == FRIT_BOOL || dtype_size(wide) <= dtype_size(narrow)) return false;
    return dtype_is_float(narrow)
               ? dtype_is_float(wide)
               : !dtype_is_float(wide) && (dtype_is_signed(wide) || !dtype_is_signed(narrow));
}

/* A narrow float that comes from a kernel is rounded only by a cast to its own type. */
static void join_casts(frit_node *node, const frit_node *inner) {
    frit_dtype first = value_facts(node_input(inner, 0))->dtype;
    if (!dtype_is_narrow_float(first) &&
        holds_all_of(value_facts(node_input(node, 0))->dtype, first))
        skip_inner(node, inner);
}

static const struct {
    const char *outer, *inner;
    void (*rewrite)(frit_node *node, const frit_node *inner);
    int operand;
} rules[] = {
    {"Neg", "Neg", cancel},
    {"Not", "Not", cancel},
    {"BitwiseNot", "BitwiseNot", cancel},
    {"Relu", "Relu", keep_inner},
    {"Abs", "Abs", keep_inner},
    {"Abs", "Neg", skip_inner},
    {"Where", "Not", swap_choices},
    {"Add", "Neg", flip_sign, 1},
    {"Sub", "Neg", flip_sign, 1},
    {"Transpose", "Transpose", join_transposes},
    {"Reshape", "Reshape", join_reshapes},
    {"Reshape", "Flatten", join_reshapes},
    {"Reshape", "Squeeze", join_reshapes},
    {"Reshape", "Unsqueeze", join_reshapes},
    {"Cast", "Cast", join_casts},
};

/* What a package supplies under the name of a built-in stays as its vendor expects it. */
static bool is_plain(const pass_context *context, const frit_node *node, const char *type) {
    if (strcmp(node->type, type) != 0 || !node_is_pure(node, context->operators) || node->engine ||
        !node_is_used(node) || node_fault(node))
        return false;
    const buffer *found = value_facts(node->outputs.at[0]);
    const op_def *def = node_def(node, context->operators);
    return found && !found->ranks && !def->package && !*domain_of(def);
}

void simplify_algebra(const pass_context *context) {
    node_list nodes = graph_all_nodes(context->scratch, context->root);
    EACH (node, nodes)
        for (int i = 0; i < COUNT_OF(rules); i++) {
            if (!is_plain(context, *node, rules[i].outer)) continue;
            const frit_node *inner = node_input(*node, rules[i].operand)->producer;
            if (!inner || !is_plain(context, inner, rules[i].inner) || !node_cannot_fail(inner))
                continue;
            rules[i].rewrite(*node, inner);
            break;
        }
}
