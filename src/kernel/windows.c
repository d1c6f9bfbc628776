/* The schedule of a sliding window with no operand that many results share, as in pooling and
 * depthwise convolution. Neighbouring places are summed side by side, and the taps along them are
 * written out, so that each element is loaded once for all the windows that cover it. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/estimate.h"

enum { MOST_PLACES = 7, MOST_WRITTEN_TAPS = 7, MOST_WRITTEN_COST = 64 };

/* Whether one place on is a few taps on, so that the windows overlap. */
static bool overlaps(expr_list loads, const loop *place, const loop *tap) {
    if (!is_number(tap->begin, 0) || !is_constant(tap->end)) return false;
    EACH (read, loads) {
        expr stride = stride_along((*read)->args[1], place->axis), taps, rest;
        expr spacing = stride_along((*read)->args[1], tap->axis);
        if (!stride || !spacing || !is_size(stride) || !is_size(spacing) || spacing->high < 1)
            continue;
        polynomial_divide(stride, spacing, &taps, &rest);
        if (is_number(rest, 0) && taps->low >= 1 && taps->high < tap->end->value.i) return true;
    }
    return false;
}

static void write_out(stage *s, loop *tap) {
    accumulator *total = &s->accumulators.at[0];
    expr chain = total->value;
    for (int64_t i = 0; i < tap->end->value.i; i++) {
        rewriter at = {0};
        rewriter_replace(&at, tap->axis, integer(tap->axis, i));
        rewriter_replace(&at, total->value, chain);
        chain = rewrite(&at, total->step);
    }
    total->step = chain;
    tap->end = integer(tap->end, 1);
}

/* As many as leave no short turn at the end. */
static int places_a_turn(const loop *place) {
    int64_t count = place->end->high;
    if (!is_constant(place->end) || count < 1) return MOST_PLACES;
    int64_t turns = (count + MOST_PLACES - 1) / MOST_PLACES;
    return (int)((count + turns - 1) / turns);
}

bool schedule_window(stage_schedule *plan, int registers) {
    stage *s = plan->source;
    if (s->accumulators.count != 1 || !stage_reorders(s)) return false;
    expr step = s->accumulators.at[0].step;
    expr_list loads = loads_of(step);
    for (int i = s->axes.count - 1; i >= 0; i--)
        for (int j = s->reduce.count - 1; j >= 0; j--) {
            const loop *place = &s->axes.at[i];
            loop *tap = &plan->reduce.at[j].range;
            if (place->axis == plan->vector_axis || !overlaps(loads, place, tap)) continue;
            int64_t taps = tap->end->value.i;
            if (taps <= MOST_WRITTEN_TAPS && taps * expressions_cost(1, &step) <= MOST_WRITTEN_COST)
                write_out(s, tap);
            schedule_of(plan, place->axis)->unroll = places_a_turn(place);
            plan->slides = true;
            set_unroll(plan, find_loop(s->axes, plan->vector_axis), plan->lanes, registers / 16);
            return true;
        }
    return false;
}
