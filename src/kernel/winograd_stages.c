/* The stages of Winograd's method: three transforms and a batch of contractions. */
#include "kernel/pack.h"
#include "kernel/winograd_method.h"
#include "loop/build.h"
#include "loop/estimate.h"

enum { MOST_EPILOGUE_COST = 48 }; /* it is written out for each output of a tile */

/* Digit `place` of a position in a tile of `windows` axes, each `side` long. */
static int digit(int position, int side, int place, int windows) {
    return position / power(side, windows - 1 - place) % side;
}

/* How many tiles there are along each of the rows' axes. */
static dims tile_counts(const filtering *self) {
    dims counts = {0};
    EACH (range, self->rows) {
        int side = window_at(self, range->axis) < 0 ? 1 : self->way->output.rows;
        counts.at[counts.rank++] = ceil_div(range->end, integer(range->end, side));
    }
    return counts;
}

static dims joined(dims head, loop_list loops) {
    EACH (range, loops) head.at[head.rank++] = range->end;
    return head;
}

static stage *stage_like(const stage *model, dims shape) {
    stage *made = stage_begin(model->owner, shape);
    made->home = model->home;
    made->nodes = model->nodes;
    made->nodes.capacity = made->nodes.count;
    return made;
}

/* A buffer whose first axis counts the values, and whose others are the stage's. */
static buffer *store_all(stage *s, int count, const expr values[]) {
    routine *r = s->owner;
    dims shape = {1, {size_of(r, count)}}, index = {1};
    for (int d = 0; d < s->shape.rank; d++) {
        shape.at[shape.rank++] = s->shape.at[d];
        index.at[index.rank++] = s->index.at[d];
    }
    buffer *all = buffer_new(r, FRIT_F32, shape);
    all->writer = s;
    for (int i = 0; i < count; i++) {
        index.at[0] = size_of(r, i);
        PUSH(r->memory, s->results, (result){all, index, values[i]});
    }
    return all;
}

static void replace_depth(rewriter *at, const filtering *self, const expr index[]) {
    for (int d = 0; d < self->depth.count; d++)
        rewriter_replace(at, self->depth.at[d].axis, index[d]);
}

/* [position, depth..., column] */
static buffer *transformed_weights(const filtering *self) {
    const loop *columns = self->product.columns;
    dims shape = loops_shape(self->depth);
    shape.at[shape.rank++] = columns->end;
    stage *s = stage_like(self->s, shape);
    s->packs = true;
    expr values[MOST_VALUES];
    for (int i = 0; i < power(TAPS, self->windows); i++) {
        rewriter at = {0};
        replace_depth(&at, self, s->index.at);
        rewriter_replace(&at, columns->axis, s->index.at[shape.rank - 1]);
        for (int w = 0; w < self->windows; w++)
            rewriter_replace(&at, self->taps[w].axis,
                             size_of(s->owner, digit(i, TAPS, w, self->windows)));
        values[i] = rewrite(&at, self->product.right);
    }
    transform(&self->way->weights, self->windows, values);
    return store_all(s, power(self->way->weights.rows, self->windows), values);
}

/* The index along each of the rows' axes of one position in a tile whose side is `side`. */
static dims place_in_tile(const filtering *self, expr tile, int position, int side) {
    dims place = unflatten_index(self->s->owner, tile_counts(self), tile);
    for (int d = 0; d < place.rank; d++) {
        int w = window_at(self, self->rows.at[d].axis);
        if (w >= 0)
            place.at[d] = plus(times(place.at[d], self->way->output.rows),
                               digit(position, side, w, self->windows));
    }
    return place;
}

/* [position, tile, depth...] */
static buffer *transformed_input(const filtering *self, expr left) {
    routine *r = self->s->owner;
    expr tiles = element_count(r, tile_counts(self));
    stage *s = stage_like(self->s, joined((dims){1, {tiles}}, self->depth));
    int side = self->way->input.rows, count = power(side, self->windows);
    expr values[MOST_VALUES];
    for (int i = 0; i < count; i++) {
        dims place = place_in_tile(self, s->index.at[0], i, side);
        rewriter at = {0};
        replace_depth(&at, self, &s->index.at[1]);
        expr needed = bool_constant(r->pool, true);
        for (int d = 0; d < place.rank; d++) {
            const loop *range = &self->rows.at[d];
            int w = window_at(self, range->axis);
            rewriter_replace(&at, range->axis, place.at[d]);
            if (w < 0) continue;
            rewriter_replace(&at, self->taps[w].axis, size_of(r, 0));
            if (digit(i, side, w, self->windows) >= TAPS)
                needed = both(needed, less(place.at[d], plus(range->end, TAPS - 1)));
        }
        expr value = guarded(rewrite(&at, left), needed);
        values[i] = value->op == OP_LOAD ? value : choose(needed, value, number(value, 0));
    }
    transform(&self->way->input, self->windows, values);
    return store_all(s, count, values);
}

/* [position, tile, column] */
static buffer *products(const filtering *self, const buffer *input, const buffer *weights) {
    stage *s = stage_like(
        self->s, (dims){3, {input->shape.at[0], input->shape.at[1], self->product.columns->end}});
    dims left = {2, {s->index.at[0], s->index.at[1]}}, right = {1, {s->index.at[0]}};
    EACH (range, self->depth)
        left.at[left.rank++] = right.at[right.rank++] = stage_reduce(s, range->end);
    right.at[right.rank++] = s->index.at[2];
    return stage_result(s, FRIT_F32, stage_dot(s, load(input, left), load(weights, right)));
}

/* Takes over the results of `model`, which are in terms of the contraction's axes and total. Stores
 * have no guards, so an output past the edge goes to the last place, ahead of the one that belongs
 * there. */
static stage *transformed_output(const filtering *self, const buffer *sums, const stage *model) {
    routine *r = model->owner;
    stage *s = stage_like(model, (dims){2, {sums->shape.at[1], sums->shape.at[2]}});
    expr values[MOST_VALUES];
    for (int i = 0; i < sums->shape.at[0]->value.i; i++)
        values[i] = load(sums, (dims){3, {size_of(r, i), s->index.at[0], s->index.at[1]}});
    transform(&self->way->output, self->windows, values);
    int side = self->way->output.rows;
    for (int i = power(side, self->windows) - 1; i >= 0; i--) {
        dims place = place_in_tile(self, s->index.at[0], i, side);
        rewriter at = {0};
        for (int d = 0; d < place.rank; d++) {
            const loop *range = &self->rows.at[d];
            int w = window_at(self, range->axis);
            bool overhangs = w >= 0 && digit(i, side, w, self->windows);
            rewriter_replace(&at, range->axis,
                             overhangs ? minimum(place.at[d], plus(range->end, -1)) : place.at[d]);
        }
        rewriter_replace(&at, self->product.columns->axis, s->index.at[1]);
        rewriter_replace(&at, self->s->accumulators.at[0].value, values[i]);
        EACH (out, model->results) {
            result stored = {out->target, out->index, rewrite(&at, out->value)};
            for (int d = 0; d < stored.index.rank; d++)
                stored.index.at[d] = rewrite(&at, stored.index.at[d]);
            stored.target->writer = s;
            PUSH(r->memory, s->results, stored);
        }
    }
    return s;
}

/* A copy of the map in terms of the contraction's axes and total, if it reads the sums point for
 * point and stores columns side by side; else NULL. */
static stage *as_epilogue(const filtering *self, stage *reader) {
    const result *sums = &self->s->results.at[0];
    if (!stage_is_map(reader) || reader->home != self->s->home || reader->results.count != 1 ||
        reader->axes.count != self->s->axes.count || stage_step_cost(reader) > MOST_EPILOGUE_COST ||
        has_op(reader->results.at[0].value, OP_CHECK) || sums->target->kept || sums->target->shares)
        return NULL;
    expr_list loads = stage_loads(reader);
    rewriter names = {0};
    EACH (read, loads) {
        if (loaded_buffer(*read) != sums->target) continue;
        if (names.done.count || !is_true((*read)->args[0])) return NULL;
        rewriter_replace(&names, *read, self->s->accumulators.at[0].value);
        for (int d = 0; d < sums->index.rank; d++) {
            expr used = (*read)->args[1 + d];
            const loop *own = find_loop(reader->axes, used),
                       *theirs = find_loop(self->s->axes, sums->index.at[d]);
            if (!theirs && used == sums->index.at[d]) continue;
            if (!own || !theirs || own->end != theirs->end || map_get(&names.done, used))
                return NULL;
            rewriter_replace(&names, used, theirs->axis);
        }
    }
    stage *copy = stage_clone(reader);
    stage_rename(copy, &names);
    const result *out = &copy->results.at[0];
    if (!reads_neighbours(load(out->target, out->index), self->product.columns->axis)) return NULL;
    stage_adopt_nodes(copy, self->s);
    return copy;
}

/* The left operand, from a copy if that puts its channels side by side. */
static expr input_rows(const filtering *self, stage_list *out) {
    expr left = self->product.left;
    expr_list loads = loads_of(left);
    bool in_rows = true;
    EACH (read, loads) {
        expr stride = stride_of_load(*read, LAST(self->depth).axis);
        in_rows &= stride && stride->high <= 1;
    }
    if (in_rows) return left;
    stage_list copy = {0};
    expr copied = copy_rows(self->s, left, FRIT_F32, &copy);
    for (int w = 0; w < self->windows; w++)
        if (!slides_along(copied, &self->places[w], &self->taps[w])) return left;
    *out = copy;
    return copied;
}

stage_list winograd_stages(const filtering *self, stage *reader) {
    arena *memory = self->s->owner->memory;
    stage_list stages = {0};
    expr left = input_rows(self, &stages);
    buffer *weights = transformed_weights(self), *input = transformed_input(self, left);
    buffer *sums = products(self, input, weights);
    const stage *epilogue = reader ? as_epilogue(self, reader) : NULL;
    stage *output = transformed_output(self, sums, epilogue ? epilogue : self->s);
    input->writer->joins = JOINS_NEVER;
    sums->writer->joins = output->joins = self->band ? JOINS_ALWAYS : JOINS_NEVER;
    sums->writer->band = self->band;
    PUSH(memory, stages, weights->writer);
    PUSH(memory, stages, input->writer);
    PUSH(memory, stages, sums->writer);
    PUSH(memory, stages, output);
    return stages;
}
