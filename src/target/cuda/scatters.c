/* A scatter's steps go in order, and each waits for memory. So its targets are dealt out among
 * owners: each owner passes over all the steps, and takes only those that land on its own. Steps
 * that meet have one owner, so the order is kept without atomics. */
#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/estimate.h"
#include "target/cuda/schedule.h"

enum {
    FEWEST_STEPS = 64,
    MOST_THREADS = 1 << 16 /* past these, passing over steps takes longer */
};

/* The terms of an offset that change from step to step. */
static expr moving_part(const stage *s, expr offset) {
    int count = term_count(offset);
    term terms[count];
    terms_of(offset, terms);
    expr sum = size_of(s->owner, 0);
    for (int i = 0; i < count; i++)
        if (varies_in(terms[i].product, s->reduce)) sum = add(sum, term_value(sum->pool, terms[i]));
    return sum;
}

static bool steps_meet_only_where_they_store(stage *s) {
    if (s->accumulators.count || s->results.count != 1) return false;
    const result *out = &s->results.at[0];
    expr_list loads = stage_loads(s);
    if (!out->each_step) return false;
    EACH (read, loads)
        if (loaded_buffer(*read) == out->target && (*read)->args[1] != out->index.at[0])
            return false;
    return true;
}

void deal_out_scatter(gpu_schedule *whole) {
    /* Primes, since offsets are multiples of a row's length. */
    static const int counts[] = {127, 61, 13, 3};
    team_stage *plan = &whole->stages.at[0];
    stage *s = plan->source;
    if (estimate_loops(s->reduce) < FEWEST_STEPS || whole->rows.loops.count >= FRIT_MAX_RANK ||
        !steps_meet_only_where_they_store(s))
        return;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        if (estimate_loops(whole->rows.loops) * counts[i] > MOST_THREADS) continue;
        expr count = size_of(s->owner, counts[i]);
        loop owners = loop_over(count);
        plan->own_steps =
            equal(mod(moving_part(s, s->results.at[0].index.at[0]), count), owners.axis);
        /* A warp that had several owners would wait for the steps of them all. */
        whole->most_row_threads = power_of_two_from(estimate_loops(whole->rows.loops) / 4);
        whole->rows.loops =
            joined_loops(s->owner->memory, (loop_list){&owners, 1}, whole->rows.loops);
        return;
    }
}
