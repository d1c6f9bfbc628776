/* The cost model. Neighbouring threads take neighbouring memory, in the widest vectors that are
 * aligned, and teams grow until the GPU is full or a row fits in their registers. */
#include "target/cuda/schedule.h"

#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/estimate.h"

#include <math.h>

enum {
    BUSY_THREADS = 1 << 17, /* that keep a large GPU's memory busy */
    USUAL_BLOCK = 256,
    FEWEST_BLOCKS = 64,
    SECTOR_THREADS = 2, /* whose vectors fill a sector of memory, */
    LINE_THREADS = 8,   /* and a line */
    HELD_ELEMENTS = 16, /* of a row, that a thread likes to have */
    MOST_HELD_ELEMENTS = 32,
    MOST_WRITTEN_COST = 1600,
    MOST_SERIAL_STEPS = 2048, /* longer sums lose digits */
    WIDE_TOTAL_BYTES = 16,
};

/* What the run decides of a row's length: an expression, and the most that it is here. */
typedef struct length_case {
    expr length;
    int64_t most;
} length_case;

typedef struct scheduler {
    gpu_schedule whole;
    length_case sized;
} scheduler;

static int clamped_power(double wanted, int least, int most) {
    int power = power_of_two_from(wanted);
    return power > most ? most : power < least ? least : power;
}

static loop_list own_axes(const gpu_schedule *whole, const stage *s) {
    return loops_without(s->axes, whole->rows.loops);
}

/* The innermost reductions that are a box, or else the last. */
static loop_list inner_steps(const stage *s) {
    int first = s->reduce.count;
    while (first && is_size(s->reduce.at[first - 1].begin) &&
           is_size(s->reduce.at[first - 1].end) && s->reduce.count - first < FRIT_MAX_RANK)
        first--;
    if (first && first == s->reduce.count) first--;
    return first < s->reduce.count ? (loop_list){s->reduce.at + first, s->reduce.count - first}
                                   : (loop_list){0};
}

static loop_list shared_steps(const stage *s) {
    return stage_is_in_order(s) ? (loop_list){0} : inner_steps(s);
}

static double typical_count(const scheduler *self, loop_list loops) {
    return self->sized.length && loops_count(self->whole.owner, loops) == self->sized.length
               ? fmin((double)self->sized.most, MOST_BLOCK_THREADS * HELD_ELEMENTS / 2.)
               : estimate_loops(loops);
}

static double bytes_along_any(stage *s, loop_list loops) {
    double bytes = 0;
    EACH (range, loops) bytes = fmax(bytes, bytes_along(s, range->axis));
    return bytes;
}

/* Whether neighbouring threads are to take neighbouring rows, whose fastest axis it puts last. */
static bool walks_columns(gpu_schedule *whole) {
    double own = 0, most = 0;
    const loop *fastest = NULL;
    EACH (plan, whole->stages)
        own += fmax(bytes_along_any(plan->source, own_axes(whole, plan->source)),
                    bytes_along_any(plan->source, shared_steps(plan->source)));
    EACH (range, whole->rows.loops) {
        double bytes = 0;
        EACH (plan, whole->stages) bytes += bytes_along(plan->source, range->axis);
        if (bytes < most) continue;
        most = bytes;
        fastest = range;
    }
    if (!fastest || most < own) return false;
    make_last(&whole->rows.loops, fastest->axis);
    return true;
}

/* The most that a team can share out of one row of any stage. */
static double row_points(const scheduler *self) {
    double most = 1;
    EACH (plan, self->whole.stages)
        most = fmax(most, typical_count(self, own_axes(&self->whole, plan->source)) *
                              typical_count(self, shared_steps(plan->source)));
    return most;
}

static int most_threads(const gpu_schedule *whole) {
    EACH (plan, whole->stages) {
        int bytes = 0;
        EACH (total, plan->source->accumulators) bytes += dtype_size(total->value->type);
        if (bytes > WIDE_TOTAL_BYTES) return MOST_BLOCK_THREADS / 4;
    }
    return MOST_BLOCK_THREADS;
}

static void choose_column_teams(scheduler *self) {
    gpu_schedule *whole = &self->whole;
    spread *rows = &whole->rows;
    rows->vector = whole->stages.at[0].own_steps && rows->loops.count == 1 ? 1 : VECTOR_BYTES;
    EACH (plan, whole->stages) {
        int vector = vector_along(plan->source, rows->loops);
        if (vector < rows->vector) rows->vector = vector;
    }
    double vectors = ceil(estimate_loops(rows->loops) / rows->vector), points = row_points(self);
    int most = most_threads(whole);
    double wanted =
        fmax(fmin(BUSY_THREADS / fmax(vectors, 1), points / 4), points / MOST_SERIAL_STEPS);
    /* Later stages then find the column in registers. */
    double to_hold = points * rows->vector / MOST_HELD_ELEMENTS;
    if (whole->stages.count > 1 && to_hold * LINE_THREADS <= most) wanted = fmax(wanted, to_hold);
    int side = clamped_power(vectors / FEWEST_BLOCKS, SECTOR_THREADS, LINE_THREADS);
    side = clamped_power(vectors, 1, side * (rows->vector > 1 ? 1 : 4));
    whole->team = clamped_power(wanted, 1, most / side);
    rows->threads = clamped_power((double)USUAL_BLOCK / whole->team, side, most);
    if (whole->most_row_threads)
        rows->threads = clamped_power(rows->threads, 1, whole->most_row_threads);
    rows->stride = 1;
}

/* Whether the stage's neighbours in memory lie along its axes, and not its steps. */
static bool has_fast_axes(const gpu_schedule *whole, stage *s) {
    loop_list own = own_axes(whole, s), steps = shared_steps(s);
    return !steps.count || (own.count && bytes_along_any(s, own) > bytes_along_any(s, steps));
}

/* One for all stages, so that a thread finds in its registers what it needs of those before. */
static int row_vector(const gpu_schedule *whole) {
    int least = 0;
    EACH (plan, whole->stages) {
        stage *s = plan->source;
        loop_list loops = has_fast_axes(whole, s) ? own_axes(whole, s) : shared_steps(s);
        int vector = loops.count ? vector_along(s, loops) : 0;
        if (vector && (!least || vector < least)) least = vector;
    }
    return least ? least : 1;
}

static void choose_row_teams(scheduler *self, int vector) {
    gpu_schedule *whole = &self->whole;
    double points = row_points(self), all = points * estimate_loops(whole->rows.loops);
    double each =
        fmax(fmin(all / BUSY_THREADS, vector > 1 ? HELD_ELEMENTS : HELD_ELEMENTS / 2), vector);
    if (self->sized.length) each = points > USUAL_BLOCK ? HELD_ELEMENTS : HELD_ELEMENTS / 2;
    int most = most_threads(whole);
    whole->team =
        clamped_power(points / each, clamped_power(points / vector, 1, LINE_THREADS), most);
    whole->rows.threads = clamped_power((double)USUAL_BLOCK / whole->team, 1, most);
    whole->rows.stride = whole->team;
    whole->rows.vector = 1;
}

/* A thread holds `copies` points at once, and each costs `cost`. */
static void choose_unroll(const scheduler *self, spread *over, int copies, int cost,
                          bool may_repeat) {
    expr count = loops_count(self->whole.owner, over->loops);
    double most = (double)(count == self->sized.length ? self->sized.most : count->high);
    double turns = fmax(ceil(most / (over->threads * over->vector)), 1);
    copies *= over->vector;
    double room =
        may_repeat ? fmin(MOST_HELD_ELEMENTS, (double)MOST_WRITTEN_COST / (cost + 1)) / copies : 1;
    over->whole = turns <= fmax(room, 1);
    over->unroll = over->whole ? (int)turns : (int)fmax(room / 2, 1);
    if (over->whole) return;
    over->unroll = power_of_two_from(over->unroll + 1) / 2;
    while (over->unroll > 1 &&
           over->unroll * over->threads * over->vector > typical_count(self, over->loops))
        over->unroll /= 2;
}

/* The faster of a stage's two spreads gets as many threads as it can use. */
static void share_team(const scheduler *self, spread *fast, spread *slow) {
    const gpu_schedule *whole = &self->whole;
    fast->stride = whole->rows.stride == 1 ? whole->rows.threads : 1;
    if (whole->team == 1) fast->stride = 1;
    fast->threads =
        slow->loops.count
            ? clamped_power(typical_count(self, fast->loops) / fast->vector, 1, whole->team)
            : whole->team;
    slow->threads = whole->team / fast->threads;
    slow->stride = fast->stride * fast->threads;
}

static void schedule_team(const scheduler *self, team_stage *plan, int vector) {
    const gpu_schedule *whole = &self->whole;
    stage *s = plan->source;
    plan->axes = (spread){own_axes(whole, s), .vector = 1};
    plan->steps = (spread){shared_steps(s), .vector = 1};
    bool fast_axes = has_fast_axes(whole, s) && (plan->axes.loops.count || s->reduce.count);
    spread *fast = fast_axes ? &plan->axes : &plan->steps,
           *slow = fast_axes ? &plan->steps : &plan->axes;
    if (fast->loops.count) fast->vector = vector;
    share_team(self, fast, slow);

    int copies = whole->rows.vector, cost = stage_step_cost(s);
    if (plan->steps.threads == 1 && s->reduce.count) {
        /* A thread on its own counts through nested loops more cheaply than it divides. */
        plan->steps.loops = inner_steps(s);
        if (loops_count(s->owner, plan->steps.loops)->high >
                MOST_HELD_ELEMENTS / (copies * plan->axes.vector) &&
            plan->steps.vector == 1)
            plan->steps.loops = (loop_list){&LAST(s->reduce), 1};
    }
    plan->serial = (loop_list){s->reduce.at, s->reduce.count - plan->steps.loops.count};
    choose_unroll(self, &plan->axes, copies, cost, !s->reduce.count);
    choose_unroll(self, &plan->steps, copies * plan->axes.vector, cost, true);
}

static gpu_schedule scheduled(gpu_schedule start, bool columns, length_case sized) {
    scheduler self = {start, sized};
    DETACH(start.owner->memory, self.whole.stages);
    DETACH(start.owner->memory, self.whole.arguments);
    int vector = columns ? 1 : row_vector(&start);
    if (columns)
        choose_column_teams(&self);
    else
        choose_row_teams(&self, vector);
    EACH (plan, self.whole.stages) schedule_team(&self, plan, vector);
    if (sized.length && sized.most < INT64_MAX)
        self.whole.applies = less_equal(sized.length, integer(sized.length, sized.most));
    return self.whole;
}

/* That of the first reduction along a row, if only the run knows it. */
static expr symbolic_length(const gpu_schedule *whole) {
    EACH (plan, whole->stages) {
        loop_list steps = shared_steps(plan->source);
        expr length = loops_count(whole->owner, steps);
        if (is_size(length) && !is_constant(length) && !own_axes(whole, plan->source).count)
            return length;
    }
    return NULL;
}

gpu_schedule_list gpu_schedules_for(const group *source, rewriter *assumptions) {
    static const int64_t lengths[] = {32, 256, 4096};
    schedule flat = flatten_group(source, NULL, assumptions);
    routine *r = flat.owner;
    gpu_schedule start = {r, .arguments = flat.arguments, .applies = bool_constant(r->pool, true)};
    EACH (tile, flat.tiled) PUSH(r->memory, start.rows.loops, tile->range);
    EACH (plan, flat.stages) PUSH(r->memory, start.stages, (team_stage){plan->source});
    stage *first = flat.stages.at[0].source;
    bool lone_map =
        start.stages.count == 1 && stage_is_map(first) && !own_axes(&start, first).count;

    gpu_schedule_list ways = {0};
    if (lone_map && schedule_transposes(&start)) {
        PUSH(r->memory, ways, start);
        return ways;
    }
    bool columns = lone_map || walks_columns(&start) || first->scatters;
    if (first->scatters) deal_out_scatter(&start);
    expr length = columns ? NULL : symbolic_length(&start);
    for (int i = 0; length && i < COUNT_OF(lengths); i++) {
        if (length->low > lengths[i]) continue;
        PUSH(r->memory, ways,
             scheduled(
                 start, columns,
                 (length_case){length, lengths[i] < length->high ? lengths[i] : length->high}));
        if (length->high <= lengths[i]) return ways;
    }
    PUSH(r->memory, ways, scheduled(start, columns, (length_case){length, INT64_MAX}));
    return ways;
}
