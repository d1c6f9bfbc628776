/* Constant bounds of indices. */
#include "expr/simplify.h"

int64_t floor_quotient(int64_t a, int64_t b) { return b <= 1 ? a : a / b - (a % b < 0); }

static bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }
static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }

static int64_t bound_product(int64_t a, int64_t b) {
    if (a && b && (is_unbounded(a) || is_unbounded(b)))
        return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
    return saturating_mul(a, b);
}

static int64_t bound_quotient(int64_t a, int64_t b) {
    return is_unbounded(a) ? a : floor_quotient(a, b);
}

static void bound_corners(struct expr_node *node, int64_t (*combine)(int64_t, int64_t)) {
    expr a = node->args[0], b = node->args[1];
    int64_t p = combine(a->low, b->low), q = combine(a->low, b->high);
    int64_t r = combine(a->high, b->low), s = combine(a->high, b->high);
    node->low = lesser(lesser(p, q), lesser(r, s));
    node->high = greater(greater(p, q), greater(r, s));
}

static void bound_as(struct expr_node *node, int64_t low, int64_t high) {
    node->low = low;
    node->high = high;
}

void bound_index(struct expr_node *node) {
    bound_as(node, INT64_MIN, INT64_MAX);
    if (node->type != DTYPE_INDEX) return;
    const expr *args = node->args;
    switch (node->op) {
    case OP_CONST: bound_as(node, node->value.i, node->value.i); break;
    case OP_LANE: bound_as(node, 0, node->lanes - 1); break;
    case OP_CHECK: bound_as(node, args[1]->low, args[1]->high); break;
    case OP_BITCAST: bound_as(node, args[0]->low, args[0]->high); break;
    case OP_ADD:
        if (args[0]->low != INT64_MIN && args[1]->low != INT64_MIN)
            node->low = saturating_add(args[0]->low, args[1]->low);
        if (args[0]->high != INT64_MAX && args[1]->high != INT64_MAX)
            node->high = saturating_add(args[0]->high, args[1]->high);
        break;
    case OP_MUL: bound_corners(node, bound_product); break;
    case OP_FLOOR_DIV: bound_corners(node, bound_quotient); break;
    case OP_MIN: bound_corners(node, lesser); break;
    case OP_MAX: bound_corners(node, greater); break;
    case OP_MOD:
        bound_as(node, 0, args[1]->high == INT64_MAX ? INT64_MAX : greater(args[1]->high, 1) - 1);
        if (args[0]->low >= 0) node->high = lesser(node->high, args[0]->high);
        break;
    case OP_SELECT:
        bound_as(node, lesser(args[1]->low, args[2]->low), greater(args[1]->high, args[2]->high));
        break;
    case OP_CAST:
        if (!dtype_is_float(args[0]->type) && dtype_size(args[0]->type) < 8)
            bound_as(node, scalar_lowest(args[0]->type).i, scalar_highest(args[0]->type).i);
        break;
    default: break;
    }
}
