/* Following a sum through the maps that a call can do as it stores its result. */
#include "loop/constants.h"
#include "target/cuda/library/matcher.h"

#include <math.h>

enum { MOST_MAPS = 16 };

typedef struct follower {
    matcher *m;
    const product_sum *sum;
    epilogue_limits limits;
    epilogue found;
    bool rounded;     /* a cast has been passed, after which no arithmetic may join */
    bool worked;      /* the stage at hand is more than a view */
    expr carried;     /* what stands for the sum in that stage */
    rewriter in_sums; /* turns that stage's axes into the sum's */
} follower;

int sole_operand_with(expr e, expr part) {
    int found = -1;
    for (int i = 0; i < e->count; i++) {
        expr_walk walk = {OP_BIT(part->op)};
        walk_add(&walk, e->args[i]);
        if (!map_get(&walk.seen, part)) continue;
        if (found >= 0) return -1;
        found = i;
    }
    return found;
}

bool scales_or_shifts(expr e, int side, expr *out_factor, expr *out_amount) {
    expr other = e->args[!side];
    *out_factor = *out_amount = NULL;
    if (e->op == OP_ADD) *out_amount = other;
    if (e->op == OP_SUB && !side) *out_amount = negate(other);
    if (e->op == OP_MUL || (e->op == OP_FMA && side != 2)) *out_factor = other;
    if (e->op == OP_DIV && !side) *out_factor = divide(number(other, 1), other);
    if (e->op == OP_FMA) *out_amount = side == 2 ? mul(e->args[0], e->args[1]) : e->args[2];
    return *out_factor || *out_amount;
}

static bool varies_only_along(const follower *self, expr value, loop_list loops) {
    return !varies_in(value, loops_without(self->sum->s->axes, loops));
}

static bool is_fixed(const follower *self, expr value) {
    return reads_only_constants(value, self->m->constant);
}

/* Whether it is a plain load of what is written before the sum. */
static bool is_ready(const follower *self, expr value) {
    if (value->op != OP_LOAD || has_op(value, OP_CHECK) || loads_of(value).count > 1) return false;
    const buffer *source = loaded_buffer(value);
    return source->writer ? map_get(&self->m->passed, source->writer) != NULL : !source->pieced_in;
}

/* Else a launch would be added to store it. */
static bool is_stored_anyway(const follower *self, const buffer *tensor) {
    return !tensor->writer || tensor->kept || !stage_is_map(tensor->writer) ||
           self->m->constant[tensor->id] || readers_of(&self->m->readers, tensor).count > 1;
}

static bool is_open(const follower *self) { return !self->rounded && !self->found.relu; }

static bool scale_by(follower *self, expr factor) {
    epilogue *tail = &self->found;
    factor = rewrite(&self->in_sums, factor);
    if (!is_open(self) || tail->addend || (tail->bias && !is_fixed(self, tail->bias))) return false;
    if (is_constant(factor) && !isnormal(factor->value.f)) return false;
    if (is_constant(factor) && self->limits.scales) {
        tail->scale *= factor->value.f;
    } else {
        if (!self->limits.adds || !self->sum->weighs || !is_fixed(self, factor) ||
            !varies_only_along(self, factor, self->limits.bias_loops))
            return false;
        tail->column_scale = tail->column_scale ? mul(tail->column_scale, factor) : factor;
    }
    if (tail->bias) tail->bias = mul(tail->bias, factor);
    return true;
}

static bool shift_by(follower *self, expr amount) {
    epilogue *tail = &self->found;
    if (!is_open(self) || !self->limits.adds || self->sum->may_be_empty) return false;
    amount = rewrite(&self->in_sums, amount);
    expr seen = through_views(amount, NULL);
    bool fixed = is_fixed(self, amount) && (!tail->bias || is_fixed(self, tail->bias));
    if (varies_only_along(self, amount, self->limits.bias_loops) &&
        (fixed || (!tail->bias && is_ready(self, seen)))) {
        tail->bias = tail->bias ? add(tail->bias, amount) : amount;
        return true;
    }
    if (tail->addend || !is_ready(self, seen) || !is_stored_anyway(self, loaded_buffer(seen)))
        return false;
    tail->addend = seen;
    return true;
}

/* Adds what `e` does to the carried value; false if a call cannot do that. */
static bool absorb(follower *self, expr e, frit_dtype stored) {
    if (e == self->carried) return true;
    self->worked = true;
    if (rounded_from(e))
        return (frit_dtype)e->value.i == stored && stored == self->sum->type &&
               absorb(self, rounded_from(e), stored) && (self->rounded = true);
    int side = sole_operand_with(e, self->carried);
    if (side < 0 || e->count < 2 || e->op == OP_LOAD || !absorb(self, e->args[side], stored))
        return false;
    if (e->op == OP_MAX)
        return self->limits.rectifies && is_number(e->args[!side], 0) && (self->found.relu = true);
    expr factor, amount;
    return scales_or_shifts(e, side, &factor, &amount) && (!factor || scale_by(self, factor)) &&
           (!amount || shift_by(self, amount));
}

static bool is_allowed(const follower *self, frit_dtype dtype) {
    const product_sum *sum = self->sum;
    if (dtype != sum->type && (dtype != sum->left->type || self->rounded)) return false;
    strided_view addend;
    return !self->found.addend ||
           (view_in_place(self->found.addend, dtype, self->limits.result, &addend) &&
            self->limits.addend_fits(&addend));
}

/* The load by which the one reader of `tensor`, a map, takes it; or NULL. */
static expr only_load(matcher *m, const buffer *tensor, stage **out_reader) {
    stage_list readers = readers_of(&m->readers, tensor);
    if (tensor->kept || tensor->shares || readers.count != 1) return NULL;
    stage *reader = *out_reader = readers.at[0];
    if (!stage_is_map(reader) || reader->results.count != 1 || reader->home != m->at->home ||
        map_get(&m->taken, reader))
        return NULL;
    expr_list loads = stage_loads(reader);
    expr found = NULL;
    EACH (read, loads) {
        if (loaded_buffer(*read) != tensor) continue;
        if (found) return NULL;
        found = *read;
    }
    return found && is_true(found->args[0]) && !has_op(found, OP_CHECK) ? found : NULL;
}

/* Whether the reader takes each element of a tensor once, at `index`. If so, `axes` gives its point
 * for the element at `at`. */
static bool reads_each_once(const stage *reader, dims shape, dims index, dims at, rewriter *axes) {
    const routine *r = reader->owner;
    *axes = (rewriter){0};
    return invert_index(reader, flatten_index(r, shape, index), flatten_index(r, shape, at),
                        element_count(r, shape), axes) == reader->axes.count;
}

/* A reader that joins groups and their columns into channels may not walk the sums evenly as they
 * were to be stored, but does so as the call stores them. */
static bool find_point(const product_sum *sum, const stage *reader, expr read, dims at,
                       rewriter *axes) {
    arena *memory = reader->owner->memory;
    dims shape = loaded_buffer(read)->shape, index = loaded_index(read);
    if (reads_each_once(reader, shape, index, at, axes)) return true;
    if (loaded_buffer(read)->writer != sum->s) return false;
    loop_list order =
        joined_loops(memory, joined_loops(memory, sum->rows, sum->batch), sum->columns);
    dims sorted = {0};
    EACH (range, order) sorted.at[sorted.rank++] = index.at[last_position(at, range->axis)];
    return reads_each_once(reader, loops_shape(order), sorted, loops_index(order), axes);
}

bool is_point_of(const stage *s, dims index) {
    int axes = 0;
    for (int d = 0; d < index.rank; d++) {
        if (index.at[d]->count) return false;
        axes += index.at[d]->op == OP_AXIS;
    }
    return axes == s->axes.count;
}

bool stores_at_its_point(const stage *s) {
    return s->results.count == 1 && !s->results.at[0].each_step &&
           is_point_of(s, s->results.at[0].index);
}

epilogue find_epilogue(matcher *m, const product_sum *sum, epilogue_limits limits) {
    stage *s = sum->s;
    epilogue best = {1, .dtype = sum->left->type};
    follower self = {m, sum, limits, best, .carried = s->accumulators.at[0].value};
    self.found.has_sums_stage = true;
    while (stores_at_its_point(s) && self.found.maps.count < MOST_MAPS) {
        const result *out = &s->results.at[0];
        frit_dtype dtype = out->target->dtype;
        self.worked = s == sum->s;
        if (!absorb(&self, out->value, dtype)) break;
        if (is_allowed(&self, dtype) && (self.worked || dtype == sum->type)) {
            best = self.found;
            best.dtype = dtype;
        }
        dims at = out->index;
        for (int d = 0; d < at.rank; d++) at.at[d] = rewrite(&self.in_sums, at.at[d]);
        self.carried = only_load(m, out->target, &s);
        if (!self.carried || !find_point(sum, s, self.carried, at, &self.in_sums)) break;
        PUSH(m->r->memory, self.found.maps, s);
    }
    return best;
}

static void become_view(matcher *m, stage *s, stage *call) {
    stage_adopt_nodes(s, call);
    call->nodes = s->nodes;
    s->nodes = (string_list){0};
    map_put(m->r->memory, &m->taken, s, s);
}

void replace_sum(matcher *m, const product_sum *sum, const epilogue *tail, expr element,
                 stage *call) {
    stage *s = sum->s;
    expr total = s->accumulators.at[0].value;
    EACH (out, s->results)
        out->value = tail->has_sums_stage ? element : substitute(out->value, total, element);
    s->accumulators.count = s->reduce.count = 0;
    for (int side = 0; side < 2; side++) through_views(sum->factors[side], call);
    string_list own_nodes = s->nodes;
    become_view(m, s, call);
    if (!tail->has_sums_stage) s->nodes = own_nodes;
    EACH (next, tail->maps) {
        buffer *earlier = s->results.at[0].target;
        earlier->dtype = tail->dtype;
        (*next)->results.at[0].value = only_load(m, earlier, &s);
        become_view(m, s, call);
    }
}

expr scaled_weights(const product_sum *sum, const epilogue *tail, double scale) {
    expr factor = number(sum->right, scale);
    return mul(sum->right, tail->column_scale ? mul(tail->column_scale, factor) : factor);
}

strided_view bias_view(matcher *m, expr bias, frit_dtype dtype, loop_list loops) {
    strided_view view = {0};
    if (!bias) return view;
    tensor_loops row = {1, {loops}};
    bias = through_views(bias, NULL);
    return view_in_place(bias, dtype, &row, &view) && fit_layout(&view, (tensor_layout){0}) &&
                   is_aligned(view.start, dtype)
               ? view
               : stored_view(m, bias, dtype, &row, (tensor_layout){0});
}
