/* Lists of loops. */
#include "expr/polynomial.h"
#include "loop/build.h"

expr loop_extent(const loop *range) {
    expr extent = sub(range->end, range->begin);
    return is_size(extent) ? extent : NULL;
}

loop *find_loop(loop_list loops, expr axis) {
    EACH (range, loops)
        if (range->axis == axis) return range;
    return NULL;
}

loop_list joined_loops(arena *memory, loop_list outer, loop_list inner) {
    DETACH(memory, outer);
    EACH (range, inner) PUSH(memory, outer, *range);
    return outer;
}

loop_list loops_without(loop_list loops, loop_list others) {
    loop_list rest = {0};
    EACH (range, loops)
        if (!find_loop(others, range->axis)) PUSH(expr_arena(range->axis), rest, *range);
    return rest;
}

loop_list loops_in(expr e, loop_list loops) {
    loop_list used = {0};
    EACH (range, loops)
        if (depends_on(e, range->axis)) PUSH(expr_arena(e), used, *range);
    return used;
}

bool varies_in(expr e, loop_list loops) {
    EACH (range, loops)
        if (depends_on(e, range->axis)) return true;
    return false;
}

bool pair_loops(rewriter *names, loop_list from, loop_list to) {
    if (from.count != to.count) return false;
    for (int i = 0; i < from.count; i++) rewriter_replace(names, from.at[i].axis, to.at[i].axis);
    for (int i = 0; i < from.count; i++)
        if (rewrite(names, from.at[i].begin) != to.at[i].begin ||
            rewrite(names, from.at[i].end) != to.at[i].end)
            return false;
    return true;
}

dims loops_shape(loop_list loops) {
    dims shape = {0};
    EACH (range, loops) shape.at[shape.rank++] = sub(range->end, range->begin);
    return shape;
}

expr loops_extent(const routine *r, loop_list loops) {
    expr count = size_of(r, 1);
    EACH (range, loops) count = mul(count, sub(range->end, range->begin));
    return count;
}

dims loops_index(loop_list loops) {
    dims index = {0};
    EACH (range, loops) index.at[index.rank++] = range->axis;
    return index;
}

expr loops_position(const routine *r, loop_list loops) {
    return flatten_index(r, loops_shape(loops), loops_index(loops));
}

void replace_loops(const routine *r, rewriter *names, loop_list loops, expr position) {
    dims index = unflatten_index(r, loops_shape(loops), position);
    for (int i = 0; i < loops.count; i++)
        rewriter_replace(names, loops.at[i].axis, add(loops.at[i].begin, index.at[i]));
}

int last_position(dims index, expr axis) {
    int d = index.rank - 1;
    while (d >= 0 && !depends_on(index.at[d], axis)) d--;
    return d;
}

void sort_loops_by(loop_list loops, double (*key)(expr axis, const void *context),
                   const void *context) {
    for (int i = 1; i < loops.count; i++)
        for (loop *at = &loops.at[i];
             at > loops.at && key(at[-1].axis, context) > key(at->axis, context); at--) {
            loop moved = at[0];
            at[0] = at[-1];
            at[-1] = moved;
        }
}

/* Of the axes that share a position, the one that counts in ones is the innermost. */
static double nesting(expr axis, const void *context) {
    const dims *index = context;
    int position = last_position(*index, axis);
    return 2 * position + (position >= 0 && moves_by_one(index->at[position], axis));
}

void sort_loops(loop_list loops, dims index) { sort_loops_by(loops, nesting, &index); }
