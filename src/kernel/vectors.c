/* Choosing how a vector reaches memory, from the stride between its lanes. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"

enum { WIDEST_MASKED_STRIDE = 4 };

/* An index that grows by `stride` from lane to lane; `stride` is NULL if it does not. */
typedef struct ramp {
    expr first, stride;
} ramp;

static ramp as_ramp(expr index) {
    expr lane = lane_index(index->pool, index->lanes), stride = stride_along(index, lane);
    if (!stride || stride->lanes > 1) return (ramp){0};
    expr first = sub(index, mul(stride, lane));
    return first->lanes > 1 ? (ramp){0} : (ramp){first, stride};
}

static expr reversed(expr vector) {
    int positions[MOST_LANES];
    for (int i = 0; i < vector->lanes; i++) positions[i] = vector->lanes - 1 - i;
    return shuffle(vector, vector, vector->lanes, positions);
}

/* The vector at `start` in the stretch of a strided load. A mask moves to the elements it is for.
 */
static expr load_stretch(expr e, ramp along, int start) {
    expr guard = e->args[0], lane = lane_index(e->pool, e->lanes), element = plus(lane, start);
    if (guard->lanes > 1)
        guard = both(substitute(guard, lane, floor_div(element, along.stride)),
                     equal(mod(element, along.stride), integer(lane, 0)));
    return flat_load(loaded_buffer(e), guard, plus(along.first, start), e->lanes);
}

/* Loads the whole stretch, the last vector ending on the last element wanted, and picks from it. */
static expr load_and_pick(expr e, ramp along) {
    int lanes = e->lanes, stride = (int)along.stride->value.i, last = (lanes - 1) * stride;
    expr picked = load_stretch(e, along, 0);
    for (int from = lanes; from <= last; from += lanes) {
        int start = from + lanes - 1 <= last ? from : last - lanes + 1, positions[MOST_LANES];
        for (int i = 0; i < lanes; i++) {
            int wanted = i * stride;
            positions[i] = wanted >= from && wanted < start + lanes ? lanes + wanted - start
                           : from == lanes && wanted < lanes        ? wanted
                                                                    : i;
        }
        picked = shuffle(picked, load_stretch(e, along, start), lanes, positions);
    }
    return picked;
}

/* Lanes are counted apart, since a load that its guard rules out is a scalar zero. */
static expr joined(expr a, expr b, int lanes) {
    int positions[MOST_LANES];
    for (int i = 0; i < lanes; i++) positions[i] = i;
    return shuffle(a, b, lanes, positions);
}

/* The runs of lanes `lane`, `lane` + TRANSPOSED_RUN and so on, `count` of them, end to end. */
static expr load_runs(expr e, expr run_mask, ramp along, int lane, int count) {
    if (count > 1)
        return joined(load_runs(e, run_mask, along, lane, count / 2),
                      load_runs(e, run_mask, along, lane + count / 2 * TRANSPOSED_RUN, count / 2),
                      count * TRANSPOSED_RUN);
    expr guard =
        substitute(e->args[0], lane_index(e->pool, e->lanes), index_constant(e->pool, lane));
    if (run_mask) guard = e->args[0]->lanes > 1 ? both(run_mask, guard) : run_mask;
    return flat_load(loaded_buffer(e), guard, add(along.first, times(along.stride, lane)),
                     TRANSPOSED_RUN);
}

/* Within each group of four lanes, takes `width` at a time from the low or high half of a and b. */
static expr interleaved(expr a, expr b, int lanes, int width, bool high) {
    int positions[MOST_LANES];
    for (int i = 0; i < lanes; i++) {
        int within = i % 4, from_b = within / width % 2;
        positions[i] =
            i - within + 2 * high + (width == 1 ? within / 2 : within % 2) + from_b * lanes;
    }
    return shuffle(a, b, lanes, positions);
}

/* Element `position` of the run that starts at each lane's offset: a four by four transpose. */
static expr load_transposed(expr e, expr run_mask, ramp along, int position) {
    expr rows[TRANSPOSED_RUN];
    for (int i = 0; i < TRANSPOSED_RUN; i++)
        rows[i] = load_runs(e, run_mask, along, i, e->lanes / TRANSPOSED_RUN);
    return interleaved(interleaved(rows[0], rows[1], e->lanes, 1, position / 2),
                       interleaved(rows[2], rows[3], e->lanes, 1, position / 2), e->lanes, 2,
                       position % 2);
}

/* The step's gather `distance` elements on from `e`, if one load can serve both; or NULL. */
static expr neighbour(expr e, int distance, const map *step_loads) {
    expr found = distance ? map_get(step_loads, element_beside(e, distance)) : e;
    return found && (found->args[0] == e->args[0] || found->args[0]->lanes * e->args[0]->lanes == 1)
               ? found
               : NULL;
}

/* Where `e` stands in a run of neighbouring gathers that the step all makes, or -1. */
static int position_in_run(expr e, const map *step_loads) {
    int before = 0, after = 0;
    while (neighbour(e, -before - 1, step_loads)) before++;
    while (after < TRANSPOSED_RUN && neighbour(e, after + 1, step_loads)) after++;
    int position = before % TRANSPOSED_RUN;
    return position + after ? position : -1;
}

/* Which elements of a run are wanted, as where it meets padding or the end of a row; NULL if all
 * that `e` wants. A guard that differs from lane to lane is left to each lane. */
static expr mask_of_run(expr e, int position, const map *step_loads) {
    expr lane = cast(lane_index(e->pool, TRANSPOSED_RUN), FRIT_I32),
         mask = bool_constant(e->pool, false);
    bool same = true;
    for (int i = 0; i < TRANSPOSED_RUN; i++) {
        expr read = neighbour(e, i - position, step_loads), here = equal(lane, integer(lane, i));
        same &= read && read->args[0] == e->args[0];
        if (read) mask = either(mask, read->args[0]->lanes == 1 ? both(here, read->args[0]) : here);
    }
    return same ? NULL : mask;
}

static expr simplify_load(expr e, const map *step_loads) {
    expr guard = e->args[0];
    ramp along = as_ramp(e->args[1]);
    if (!along.stride) return e;
    const buffer *flat = loaded_buffer(e);
    int lanes = e->lanes;
    if (is_number(along.stride, 1)) return flat_load(flat, guard, along.first, lanes);
    if (is_number(along.stride, -1))
        return reversed(flat_load(flat, reversed(guard), plus(along.first, 1 - lanes), lanes));
    bool masked = guard->lanes > 1;
    if (masked && has_op(guard, OP_LOAD)) return e;
    if (!masked && along.stride->low >= 0 && along.stride->high <= 1) {
        expr moves = equal(along.stride, integer(along.stride, 1));
        return choose(moves, flat_load(flat, both(guard, moves), along.first, lanes),
                      flat_load(flat, guard, along.first, 0));
    }
    int widest = !masked                    ? WIDEST_SHUFFLED_STRIDE
                 : dtype_size(e->type) >= 4 ? WIDEST_MASKED_STRIDE
                                            : 0;
    if (is_constant(along.stride) && along.stride->low > 1 && along.stride->low <= widest)
        return load_and_pick(e, along);
    int position = lanes >= TRANSPOSED_RUN ? position_in_run(e, step_loads) : -1;
    if (position < 0) return e;
    return load_transposed(e, mask_of_run(e, position, step_loads),
                           (ramp){plus(along.first, -position), along.stride}, position);
}

/* Vectors of 64-bit indices are twice as wide as the data, so lanes are compared as narrow ones. */
static expr simplify_comparison(expr e) {
    if (has_op(e, OP_LOAD)) return e;
    ramp gap = as_ramp(plus(sub(e->args[1], e->args[0]), e->op == OP_LE));
    if (!gap.stride || !is_constant(gap.stride) || !gap.stride->low) return e;
    bool rises = gap.stride->low > 0;
    expr lane = cast(lane_index(e->pool, e->lanes), FRIT_I32), step = absolute(gap.stride);
    expr border = rises ? floor_div(negate(gap.first), step) : ceil_div(gap.first, step);
    border =
        cast(minimum(maximum(border, integer(border, -1)), integer(border, e->lanes)), FRIT_I32);
    return rises ? less(border, lane) : less(lane, border);
}

static expr simplify_access(rewriter *self, expr e) {
    return e->op == OP_LOAD && e->args[1]->lanes > 1 ? simplify_load(e, self->context) : e;
}

static expr narrow_indices(rewriter *self, expr e) {
    (void)self;
    if (e->lanes == 1 || !e->count) return e;
    if (e->args[0]->type != DTYPE_INDEX) return e;
    if (e->op == OP_LT || e->op == OP_LE) return simplify_comparison(e);
    ramp along = e->op == OP_CAST && e->type == FRIT_I32 && e->args[0]->count ? as_ramp(e->args[0])
                                                                              : (ramp){0};
    if (!along.stride) return e;
    return add(cast(along.first, FRIT_I32),
               mul(cast(lane_index(e->pool, e->lanes), FRIT_I32), cast(along.stride, FRIT_I32)));
}

static expr simplify_place(rewriter *change, expr place) {
    expr guard = rewrite(change, place->args[0]), offset = rewrite(change, place->args[1]);
    ramp along = offset->lanes > 1 ? as_ramp(offset) : (ramp){0};
    bool in_a_row = along.stride && is_number(along.stride, 1);
    return flat_load(loaded_buffer(place), guard, in_a_row ? along.first : offset,
                     in_a_row ? offset->lanes : 0);
}

/* Vector `part` of what `count` vectors come to when their lanes take turns. */
static expr woven(const expr vectors[], int count, int lanes, int part) {
    expr made = vectors[0];
    for (int next = 1; next < count; next++) {
        int positions[MOST_LANES];
        for (int i = 0; i < lanes; i++) {
            int turn = (part * lanes + i) % count, lane = (part * lanes + i) / count;
            positions[i] = turn == next ? lanes + lane : next == 1 ? lane : i;
        }
        made = shuffle(made, vectors[next], lanes, positions);
    }
    return made;
}

/* If the step's other stores fill the gaps of a strided one, they all become stores in a row. */
static bool weave_stores(kernel_write *first, const map *stores) {
    expr place = first->place, guard = place->args[0];
    ramp along = as_ramp(place->args[1]);
    if (!along.stride || !is_constant(along.stride) || along.stride->low < 2 ||
        along.stride->low > WIDEST_SHUFFLED_STRIDE)
        return false;
    int count = (int)along.stride->low, lanes = place->lanes;
    kernel_write *writes[WIDEST_SHUFFLED_STRIDE];
    expr values[WIDEST_SHUFFLED_STRIDE], guards[WIDEST_SHUFFLED_STRIDE];
    for (int i = 0; i < count; i++) {
        writes[i] = map_get(stores, element_beside(place, i));
        if (!writes[i] || writes[i]->place->args[0] != guard ||
            writes[i]->place->args[1]->lanes == 1)
            return false;
        values[i] = writes[i]->value;
        guards[i] = guard;
    }
    for (int i = 0; i < count; i++) {
        writes[i]->value = woven(values, count, lanes, i);
        writes[i]->place = flat_load(loaded_buffer(place),
                                     guard->lanes > 1 ? woven(guards, count, lanes, i) : guard,
                                     plus(along.first, (int64_t)i * lanes), lanes);
    }
    return true;
}

static bool scatters(const kernel_write *write) {
    return write->kind == WRITE_MEMORY && write->place->args[1]->lanes > 1;
}

static void weave_step(statement *step) {
    map stores = {0};
    EACH (write, step->writes)
        if (scatters(write))
            map_put(expr_arena(write->place), &stores, element_beside(write->place, 0), write);
    EACH (write, step->writes)
        if (scatters(write) && weave_stores(write, &stores)) step->copies = 0;
}

void simplify_vectors(statement_list body) {
    EACH (item, body) {
        simplify_vectors(item->body);
        expr_walk loads = {OP_BIT(OP_LOAD)};
        rewriter narrowing = {narrow_indices, .ops = OP_BIT(OP_LANE)};
        EACH (write, item->writes) {
            write->place = rewrite(&narrowing, write->place);
            write->value = rewrite(&narrowing, write->value);
            walk_add(&loads, write->value);
        }
        map gathers = {0};
        EACH (read, loads.nodes)
            if ((*read)->args[1]->lanes > 1)
                map_put(expr_arena(*read), &gathers, element_beside(*read, 0), *read);
        rewriter change = {simplify_access, &gathers, OP_BIT(OP_LANE)};
        EACH (write, item->writes) {
            if (write->place->op == OP_LOAD) write->place = simplify_place(&change, write->place);
            write->value = rewrite(&change, write->value);
        }
        weave_step(item);
    }
}
