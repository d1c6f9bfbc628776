/* Reshapes leave indices such as i // d and i % d, or i * d + j. Splitting axes, and the buffers
 * that they index, until both sides of a reshape agree takes the divisions out of the loops and
 * lets the stages share them. Kernels merge again the axes that memory does not tell apart. */
#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/fusion.h"

enum {
    MOST_LOOPS = FRIT_MAX_RANK - 2,
    /* A split this short, as into the phases of a stride, stays with the stage that needs it. If it
     * spread, contractions would be left with too few rows for their register tiles. */
    FEW_PHASES = 4,
};

/* The same memory, with axis `along` and the next in the place of one. The map `replaced` has these
 * by the old buffer, and also the stages that write them. */
typedef struct replacement {
    buffer *by;
    int along;
} replacement;

static dims with_two(dims old, int along, expr outer, expr inner) {
    for (int d = old.rank++; d > along; d--) old.at[d] = old.at[d - 1];
    old.at[along] = outer;
    old.at[along + 1] = inner;
    return old;
}

static expr load_replacement(rewriter *self, expr e) {
    for (const replacement *next;
         e->op == OP_LOAD && (next = map_get(self->context, loaded_buffer(e)));) {
        expr old = e->args[1 + next->along], inner = next->by->shape.at[next->along + 1];
        e = load_guarded(
            next->by,
            with_two(loaded_index(e), next->along, floor_div(old, inner), mod(old, inner)),
            e->args[0]);
    }
    return e;
}

static void split_results(stage *s, expr axis, loop outer, loop inner, map *replaced) {
    EACH (out, s->results) {
        buffer *old = out->target;
        if (s->scatters || old->kept || old->shares || old->shape.rank == FRIT_MAX_RANK) continue;
        for (int d = 0; d < old->shape.rank && out->target == old; d++) {
            if (out->index.at[d] != axis || old->shape.at[d] != mul(outer.end, inner.end)) continue;
            out->target =
                buffer_new(s->owner, old->dtype, with_two(old->shape, d, outer.end, inner.end));
            out->target->writer = s;
            out->index = with_two(out->index, d, outer.axis, inner.axis);
            map_put(s->owner->memory, replaced, s, s);
            map_put(s->owner->memory, replaced, old,
                    arena_copy(s->owner->memory, &(replacement){out->target, d}, 1,
                               sizeof(replacement)));
        }
    }
}

/* Without `replaced`, the results keep their shapes. */
static bool split_loop(stage *s, expr axis, expr inner_extent, map *replaced) {
    loop_list *loops = find_loop(s->axes, axis) ? &s->axes : &s->reduce;
    loop *range = find_loop(*loops, axis);
    if (!range || !is_plain_loop(range) || s->axes.count + s->reduce.count >= MOST_LOOPS)
        return false;
    expr outer_extent, rest;
    polynomial_divide(range->end, inner_extent, &outer_extent, &rest);
    if (!is_number(rest, 0) || outer_extent->high <= 1 || inner_extent->high <= 1 ||
        outer_extent->low < 0 || inner_extent->low < 0)
        return false;
    int position = (int)(range - loops->at);
    loop outer = loop_over(outer_extent), inner = loop_over(inner_extent);
    PUSH(s->owner->memory, *loops, inner);
    for (int i = loops->count - 1; i > position; i--) loops->at[i] = loops->at[i - 1];
    loops->at[position] = outer;
    loops->at[position + 1] = inner;
    if (replaced) split_results(s, axis, outer, inner, replaced);
    rewriter split = {0};
    rewriter_replace(&split, axis, add(mul(outer.axis, inner_extent), inner.axis));
    stage_rewrite(s, &split);
    return true;
}

/* Whether a map could be the epilogue of a contraction whose columns are `axis`, and finds all else
 * in memory without dividing it. Then a split would only part the two, and spread. */
static bool follows_columns(stage *s, expr axis) {
    expr_list loads = stage_is_map(s) ? stage_loads(s) : (expr_list){0};
    bool follows = false;
    EACH (read, loads) {
        const stage *writer = loaded_buffer(*read)->writer;
        contraction product;
        if (!stride_of_load(*read, axis)) return false;
        follows |=
            writer && (*read)->args[(*read)->count - 1] == axis && as_contraction(writer, &product);
    }
    return follows;
}

/* Whether a map's short split begins with it, and is not one that an earlier stage hands on. */
static bool interleaves_phases(stage *s, expr axis, expr inner_extent, const map *replaced) {
    if (!stage_is_map(s) || inner_extent->high > FEW_PHASES || axis == LAST(s->axes).axis)
        return false;
    expr_list loads = stage_loads(s);
    EACH (read, loads) {
        const stage *writer = loaded_buffer(*read)->writer;
        if (writer && depends_on(*read, axis) && map_get(replaced, writer)) return false;
    }
    return true;
}

static bool split_divided(stage *s, map *replaced) {
    expr_list divisions = stage_nodes(s, OP_BIT(OP_FLOOR_DIV) | OP_BIT(OP_MOD));
    EACH (division, divisions) {
        expr dividend = (*division)->args[0], divisor = (*division)->args[1];
        expr_walk axes = {OP_BIT(OP_AXIS)};
        walk_add(&axes, dividend);
        EACH (axis, axes.nodes) {
            expr stride = stride_along(dividend, *axis), inner_extent, rest;
            if (!stride || !is_size(stride) || !is_size(divisor) || stride->high < 1) continue;
            polynomial_divide(divisor, stride, &inner_extent, &rest);
            if (is_number(rest, 0) && !follows_columns(s, *axis) &&
                split_loop(s, *axis, inner_extent,
                           interleaves_phases(s, *axis, inner_extent, replaced) ? NULL : replaced))
                return true;
        }
    }
    return false;
}

/* The extent of the axis that counts in ones, if `index` is a whole range of two or more axes. */
static expr innermost_digit(const stage *s, expr index, expr extent) {
    expr inner = NULL, count = integer(index, 1), rest = index;
    EACH (range, s->axes) {
        expr stride = stride_along(index, range->axis);
        if (!stride) return NULL;
        if (is_number(stride, 0)) continue;
        if (is_number(stride, 1)) inner = range->end;
        count = mul(count, range->end);
        rest = sub(rest, mul(stride, range->axis));
    }
    return is_number(rest, 0) && count == extent && inner != extent ? inner : NULL;
}

static bool may_have_phases(const stage *s, expr axis) {
    contraction product;
    return !as_contraction(s, &product) || depends_on(product.right, axis);
}

/* Splits an axis of a producer that `s` reads with several of its own. */
static bool split_producer(stage *s, map *replaced) {
    expr_list loads = stage_loads(s);
    EACH (read, loads) {
        const buffer *source = loaded_buffer(*read);
        stage *writer = source->writer;
        if (!writer || writer->home != s->home || writer->scatters || source->kept ||
            source->shares)
            continue;
        /* Not the last, whose length is what vectors and register tiles need. */
        for (int d = 0; d < source->shape.rank - 1; d++) {
            expr inner = innermost_digit(s, (*read)->args[1 + d], source->shape.at[d]);
            expr axis = stage_result_for(writer, source)->index.at[d];
            if (inner && inner->high <= FEW_PHASES && !may_have_phases(writer, axis)) continue;
            if (inner && split_loop(writer, axis, inner, replaced)) return true;
        }
    }
    return false;
}

static void sweep(stage_list stages, bool backwards, map *replaced) {
    for (int i = 0; i < stages.count; i++) {
        stage *s = stages.at[backwards ? stages.count - 1 - i : i];
        do {
            if (replaced->count)
                stage_rewrite(s, &(rewriter){load_replacement, replaced, OP_BIT(OP_LOAD)});
        } while ((backwards ? split_producer : split_divided)(s, replaced));
    }
}

void split_divided_axes(routine *r) {
    stage_list stages = routine_stages(r);
    map replaced = {0};
    sweep(stages, false, &replaced);
    size_t settled = replaced.count;
    sweep(stages, true, &replaced);
    if (replaced.count > settled) sweep(stages, false, &replaced);
}
