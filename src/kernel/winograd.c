/* Finding the contractions that Winograd's method suits, and choosing its tiles by their cost. */
#include "kernel/winograd.h"
#include "loop/uses.h"

#include "kernel/pack.h"
#include "kernel/winograd_method.h"
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/estimate.h"

#include <math.h>

enum {
    STREAMED_BYTES_A_CYCLE = 6,
    BANDED_CYCLES = 5,      /* to transform one vector that stays in the cache */
    STORED_CYCLES = 9,      /* the same for one that goes to the next kernel */
    WEIGHT_CYCLES = 48,     /* to transform and pack a vector of weights that each run brings */
    FEWEST_CYCLES = 100000, /* less is not worth the longer compilation */
    FEWEST_BANDED_TILES = 48,
    WEIGHT_BYTES_A_TILE = 32 << 10, /* each band reads all weights again */
    BAND_VALUES = 24 * MOST_VALUES,
    SPARE_BYTES = 16 << 20, /* that weights may grow by, beyond a share of their size */
};
static const double SPARE_SHARE = 0.5, LEAST_GAIN = 1.15;

/* ---- Recognition ---- */

bool slides_along(expr left, const loop *place, const loop *tap) {
    if (!is_number(tap->end, TAPS) || !depends_on(left, tap->axis)) return false;
    rewriter as_one = {0};
    rewriter_replace(&as_one, place->axis, add(place->axis, tap->axis));
    rewriter_replace(&as_one, tap->axis, tap->begin);
    return rewrite(&as_one, left) == left;
}

/* Transformed weights are f32, and those that are narrower have to stay so. */
static bool has_wide_weights(const stage *s, expr right) {
    expr_list loads = loads_of(right);
    EACH (read, loads)
        if (loaded_buffer(*read)->dtype != FRIT_F32) return false;
    return !s->factor_type;
}

static bool as_filtering(stage *s, const bool constant[], filtering *out) {
    *out = (filtering){s};
    if (!as_contraction(s, &out->product) || s->results.count != 1) return false;
    const accumulator *total = &s->accumulators.at[0];
    expr left = out->product.left, right = out->product.right;
    if (left == total->step || total->step->op != OP_FMA || left->type != FRIT_F32 ||
        !is_number(total->init, 0) || has_op(left, OP_CHECK) || has_op(left, OP_VARIABLE) ||
        s->results.at[0].value != total->value || has_op(right, OP_CHECK) ||
        !has_wide_weights(s, right) || !is_constant(out->product.columns->end))
        return false;
    out->fixed = reads_only_constants(right, constant);
    out->rows = (loop_list){s->axes.at, s->axes.count - 1};
    if (varies_in(right, out->rows)) return false;
    for (int i = s->reduce.count - 1; i >= 0; i--)
        EACH (range, out->rows) {
            bool taken = find_loop((loop_list){out->places, out->windows}, range->axis);
            if (out->windows == MOST_WINDOWS || taken ||
                !slides_along(left, range, &s->reduce.at[i]))
                continue;
            out->places[out->windows] = *range;
            out->taps[out->windows++] = s->reduce.at[i];
            break;
        }
    EACH (range, s->reduce)
        if (!is_constant(range->end)) return false;
    out->depth = loops_without(s->reduce, (loop_list){out->taps, out->windows});
    /* A copy of the input may have an axis for each loop. */
    return out->windows && out->depth.count && s->axes.count + s->reduce.count <= FRIT_MAX_RANK;
}

/* ---- Costs ---- */

typedef struct cost {
    double cycles[2]; /* for the smallest batch and a typical one */
    double weight_bytes;
    int band;
} cost;

static double tile_estimate(const filtering *self, int side, bool smallest) {
    double tiles = 1;
    EACH (range, self->rows)
        tiles *= window_at(self, range->axis) >= 0 ? ceil(estimate_loop(range) / side)
                 : smallest                        ? fmax((double)range->end->low, 1)
                                                   : estimate_loop(range);
    return tiles;
}

static cost cost_of(const filtering *self, const method *way, const machine *target) {
    double lanes = target->vector_bytes / (double)sizeof(float);
    double depth = estimate_loops(self->depth), last = fmax(estimate_loop(&LAST(self->depth)), 1);
    double inputs = depth / last * ceil(last / lanes);
    double columns = estimate_loop(self->product.columns), outputs = ceil(columns / lanes);
    int values = power(way ? way->input.rows : TAPS, self->windows),
        side = way ? way->output.rows : 1;
    double tiles[] = {tile_estimate(self, side, true), tile_estimate(self, side, false)};
    cost total = {.weight_bytes = values * depth * outputs * target->vector_bytes};
    /* Bands also keep the transforms of a large batch out of memory. */
    double expected = fmin(tiles[1], 2 * tiles[0]);
    if (expected >= FEWEST_BANDED_TILES && expected * WEIGHT_BYTES_A_TILE >= total.weight_bytes)
        total.band = BAND_VALUES / values;
    /* Two multiply-adds a cycle, but a single vector of columns waits for its loads. */
    double step_cycles =
        is_slim(columns, last, (int)lanes) ? columns / lanes * 0.6 : fmax(outputs / 2, 1);
    for (int i = 0; i < 2; i++) {
        double sums = tiles[i] * values * depth * step_cycles;
        double transforms =
            tiles[i] * values * (inputs + outputs) * (total.band ? BANDED_CYCLES : STORED_CYCLES);
        total.cycles[i] =
            fmax(sums, total.weight_bytes / STREAMED_BYTES_A_CYCLE) + (way ? transforms : 0);
        if (!self->fixed)
            total.cycles[i] +=
                total.weight_bytes / target->vector_bytes * (way ? WEIGHT_CYCLES : STORED_CYCLES);
    }
    return total;
}

/* Takes the way that saves the most, if any wins for every batch, where a byte of weights costs
 * `price` cycles. Gives the bytes that the weights grow by. */
static double choose_way(filtering *self, const machine *target, double price) {
    cost direct = cost_of(self, NULL, target);
    double best = 0, growth = 0;
    self->way = NULL;
    for (const method *way = METHODS; way < METHODS + METHOD_COUNT; way++) {
        cost own = cost_of(self, way, target);
        double share = 0, more = self->fixed ? own.weight_bytes - direct.weight_bytes : 0;
        bool wins = direct.cycles[1] >= FEWEST_CYCLES;
        for (int i = 0; wins && i < 2; i++) {
            wins = own.cycles[i] * LEAST_GAIN < direct.cycles[i];
            share += own.cycles[i] / direct.cycles[i] / 2;
        }
        double saved = (1 - share) * direct.cycles[0] - price * more;
        if (!wins || saved <= best) continue;
        best = saved;
        growth = more;
        self->way = way;
        self->band = own.band;
    }
    return growth;
}

typedef LIST(filtering) filtering_list;

/* Memory gets dearer until the larger weights fit in what may be spared. */
static void choose_ways(const routine *r, filtering_list found, const machine *target) {
    double spare = SPARE_BYTES, price = 0;
    EACH (tensor, r->buffers)
        if ((*tensor)->role == BUFFER_CONSTANT)
            spare += SPARE_SHARE * estimate(buffer_bytes(*tensor));
    for (;;) {
        double growth = 0;
        EACH (item, found) growth += choose_way(item, target, price);
        if (growth <= spare) return;
        price = fmax(price * 1.25, 1e-3);
    }
}

/* ---- The pass ---- */

static void replace_stage(stage *s, stage_list *before, const void *replaced) {
    const stage_list *steps = map_get(replaced, s);
    if (!steps) return;
    EACH (step, *steps) PUSH(s->owner->memory, *before, *step);
    s->results.count = 0;
}

void use_winograd(routine *r, const machine *target) {
    const bool *constant = find_constant_buffers(r);
    stage_list all = routine_stages(r);
    filtering_list found = {0};
    EACH (s, all) {
        filtering one;
        if (as_filtering(*s, constant, &one)) PUSH(r->memory, found, one);
    }
    if (!found.count) return;
    choose_ways(r, found, target);
    map readers = find_readers(r);
    map replaced = {0}; /* by stage: the stages that stand in its place */
    EACH (item, found) {
        if (!item->way) continue;
        const buffer *sums = item->s->results.at[0].target;
        stage_list users = readers_of(&readers, sums);
        stage *reader = users.count == 1 ? users.at[0] : NULL;
        stage_list *stages = NEW(r->memory, stage_list);
        *stages = winograd_stages(item, reader && !map_get(&replaced, reader) ? reader : NULL);
        map_put(r->memory, &replaced, item->s, NEW(r->memory, stage_list));
        map_put(r->memory, &replaced, sums->writer == item->s ? reader : item->s, stages);
    }
    routine_expand(r, replace_stage, &replaced);
}
