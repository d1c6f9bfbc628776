/* Broadcasting shapes and indices. */
#include "graph/broadcast.h"

static expr is_one(expr size) { return equal(size, integer(size, 1)); }

/* Whether `size` is minimum(`other`, a constant above 1), as a slice of a table is. Such sizes are
 * 1 together, so neither is ever stretched to the other. */
static bool is_capped(expr size, expr other) {
    if (size->op != OP_MIN) return false;
    expr cap = size->args[size->args[0] == other];
    return size == minimum(other, cap) && is_constant(cap) && cap->value.i > 1;
}

/* Whether `size` is what broadcasting `other` with something gave. */
static bool absorbs(expr size, expr other) {
    if (size->op != OP_SELECT) return false;
    expr yes = size->args[1], no = size->args[2];
    return (other == yes || other == no) && size->args[0] == is_one(no);
}

static expr joint_size(expr a, expr b) {
    if (is_false(is_one(b)) || is_capped(a, b) || absorbs(b, a)) return b;
    if (is_capped(b, a) || absorbs(a, b)) return a;
    return choose(is_one(a), b, a);
}

static void require_sizes(const buffer *a, const char *relation, const buffer *b, int axis, expr ok,
                          details sizes) {
    if (is_true(ok)) return;
    routine *r = a->owner;
    require(r, ok,
            arena_format(r->memory, "cannot broadcast %s %s %s: axis %d is " DETAIL " and " DETAIL,
                         buffer_text(a), relation, buffer_text(b), axis),
            sizes);
}

/* The size of a tensor's axis once it is aligned to the right of `rank` axes. */
static expr aligned_size(const buffer *source, int rank, int axis) {
    axis -= rank - source->shape.rank;
    return axis < 0 ? size_of(source->owner, 1) : source->shape.at[axis];
}

dims broadcast_pair(const buffer *a, const buffer *b, int ignored) {
    int rank = a->shape.rank > b->shape.rank ? a->shape.rank : b->shape.rank;
    dims shape = {rank > ignored ? rank - ignored : 0};
    for (int axis = 0; axis < shape.rank; axis++) {
        expr left = aligned_size(a, rank, axis), right = aligned_size(b, rank, axis);
        if (left == right || is_number(right, 1)) {
            shape.at[axis] = left;
            continue;
        }
        expr ok = equal(left, right);
        if (!is_capped(left, right) && !is_capped(right, left))
            ok = either(ok, either(is_one(left), is_one(right)));
        require_sizes(a, "with", b, axis, ok, (details){{left, right}});
        shape.at[axis] = joint_size(left, right);
    }
    return shape;
}

dims broadcast_all(int count, buffer *const operands[]) {
    buffer so_far = shaped_like(operands[0], operands[0]->shape);
    for (int i = 1; i < count; i++)
        if (operands[i]) so_far.shape = broadcast_pair(&so_far, operands[i], 0);
    return so_far.shape;
}

void require_broadcasts_to(const buffer *source, const buffer *target) {
    int rank = target->shape.rank;
    if (source->shape.rank > rank)
        fail(source->owner->memory, FRIT_BAD_MODEL, "cannot broadcast %s to %s: it has more axes",
             buffer_text(source), buffer_text(target));
    for (int axis = 0; axis < rank; axis++) {
        expr from = aligned_size(source, rank, axis), to = target->shape.at[axis];
        require_sizes(source, "to", target, axis, either(equal(from, to), is_one(from)),
                      (details){{from, to}});
    }
}

dims broadcast_index(dims source, dims shape, dims index) {
    dims place = {source.rank};
    for (int axis = 0, full = shape.rank - source.rank; axis < source.rank; axis++, full++) {
        expr size = source.at[axis];
        place.at[axis] = index.at[full];
        /* The scheduler knows this spelling of a stride that is 0 or 1. */
        if (size != shape.at[full] && !is_capped(size, shape.at[full]))
            place.at[axis] = mul(index.at[full], cast(invert(is_one(size)), DTYPE_INDEX));
    }
    return place;
}
