/* One stage of a GPU schedule, as one thread takes it: its loops, totals, stores and barriers. */
#include "loop/build.h"
#include "target/cuda/lowering.h"

enum { BANKED_TURNS = 128 };

/* ---- Loops ---- */

/* Its bounds at a point. One that comes from data is empty unless the point is valid. */
static loop range_at(gpu_lowering *self, point where, loop range) {
    instance *at = gpu_instance_at(self, where);
    bool from_data = has_op(range.begin, OP_LOAD) || has_op(range.end, OP_LOAD);
    range.begin = gpu_value_at(at, range.begin);
    range.end = gpu_value_at(at, range.end);
    if (!from_data) return range;
    expr extent = choose(where.valid, sub(range.end, range.begin), integer(range.end, 0));
    range.begin = print_held(&self->out, range.begin);
    range.end = add(range.begin, print_held(&self->out, extent));
    return range;
}

typedef struct turns {
    printed_loop repeated; /* no counter if they are all written out */
    point_list points;     /* for each turn and lane, a copy of each of the points before */
} turns;

static turns open_turns(gpu_lowering *self, const spread *over, point_list before) {
    routine *r = self->out.r;
    loop_list loops = {0};
    EACH (range, over->loops) PUSH(r->memory, loops, range_at(self, before.at[0], *range));
    turns made = {0};
    expr turn = size_of(r, 0), length = size_of(r, (int64_t)over->threads * over->vector);
    if (!over->whole) {
        made.repeated =
            print_loop(&self->out, ceil_div(loops_count(r, loops), times(length, over->unroll)));
        turn = times(made.repeated.counter, over->unroll);
    }
    expr own = times(member_of(self, over), over->vector);
    /* Threads that have no loop to divide all take its one point. */
    if (!loops.count) own = size_of(r, 0);
    for (int i = 0; i < over->unroll; i++) {
        expr first = add(mul(plus(turn, i), length), own);
        for (int lane = 0; lane < over->vector; lane++)
            EACH (start, before)
                PUSH(r->memory, made.points, point_in(r, *start, loops, first, lane, over->vector));
    }
    return made;
}

static void close_turns(gpu_lowering *self, turns opened) {
    if (opened.repeated.counter) print_loop_end(&self->out, opened.repeated);
}

/* ---- Stages ---- */

static void print_barrier(gpu_lowering *self) {
    print_line(&self->out, "__syncthreads();");
    for (int i = 0; i < self->whole->arguments.count; i++)
        self->uses[i].read = self->uses[i].written = false;
}

static rewriter with_totals(const stage *s, const expr totals[]) {
    rewriter values = {0};
    for (int i = 0; i < s->accumulators.count; i++)
        rewriter_replace(&values, s->accumulators.at[i].value, totals[i]);
    return values;
}

typedef struct batch {
    store_list stores;
    expr_list values;
} batch;

static void add_results(instance *at, const stage *s, bool each_step, rewriter *totals,
                        expr only_if, batch *out) {
    EACH (made, s->results) {
        if (made->each_step != each_step) continue;
        int before = out->stores.count;
        expr value = rewrite(totals, gpu_value_at(at, made->value));
        PUSH(s->owner->memory, out->values, value);
        add_store(at, made, value, only_if, &out->stores);
        if (out->stores.count > before)
            LAST(out->stores).place = rewrite(totals, LAST(out->stores).place);
    }
}

/* All is read before anything is stored, as the two may be the same memory. */
static void print_values(gpu_lowering *self, batch work) {
    expr_list all = work.values;
    EACH (write, work.stores)
        for (int i = 0; i < write->place->count; i++)
            PUSH(self->out.r->memory, all, write->place->args[i]);
    print_loads(&self->out, all);
    EACH (value, all) print_value(&self->out, *value);
}

static bool reads_target(const stage *s, expr e) {
    expr_list loads = loads_of(e);
    EACH (read, loads)
        if (stage_result_for(s, loaded_buffer(*read))) return true;
    return false;
}

static void take_steps(gpu_lowering *self, const stage *s, point_list steps, int sets,
                       expr *totals[]) {
    batch work = {0};
    for (int i = 0, set = 0; i < steps.count; i++, set = set + 1 < sets ? set + 1 : 0) {
        instance *at = gpu_instance_at(self, steps.at[i]);
        expr *own = totals[set];
        rewriter before = with_totals(s, own);
        add_results(at, s, true, &before, bool_constant(s->owner->pool, true), &work);
        for (int k = 0; k < s->accumulators.count; k++) {
            expr next = rewrite(&before, gpu_value_at(at, s->accumulators.at[k].step));
            own[k] = choose(steps.at[i].valid, next, own[k]);
            PUSH(s->owner->memory, work.values, own[k]);
        }
    }
    print_values(self, work);
    print_stores(&self->out, work.stores);
}

/* Only the indices can be loaded ahead, since a step may read what the one before has stored. */
static void scatter_steps(gpu_lowering *self, const team_stage *plan, point_list steps, int sets,
                          expr *totals[]) {
    const stage *s = plan->source;
    expr_list indices = {0};
    EACH (where, steps) {
        instance *at = gpu_instance_at(self, *where);
        expr index = plan->own_steps ? plan->own_steps : s->results.at[0].index.at[0];
        if (has_op(index, OP_VARIABLE) || reads_target(s, index)) continue;
        PUSH(s->owner->memory, indices, gpu_value_at(at, index));
        if (plan->own_steps) where->valid = both(where->valid, LAST(indices));
    }
    print_values(self, (batch){.values = indices});
    for (int i = 0; i < steps.count; i += sets) {
        int known = self->out.known.count;
        take_steps(self, s, (point_list){steps.at + i, sets}, sets, totals);
        for (int k = 0; k < sets * s->accumulators.count; k++)
            totals[0][k] = print_held(&self->out, totals[0][k]);
        forget_values(&self->out, known);
    }
}

static void assign_all(gpu_lowering *self, int count, const expr registers[], expr values[]) {
    for (int i = 0; i < count; i++)
        values[i] = print_register(&self->out, variable_new(values[i]->pool, values[i]->type, 1),
                                   print_value(&self->out, values[i]));
    for (int i = 0; i < count; i++) {
        print_line(&self->out, "%s = %s;", print_value(&self->out, registers[i]),
                   print_value(&self->out, values[i]));
        values[i] = registers[i];
    }
}

/* Long sums restart every so many turns, since one total that grows all along loses digits. */
typedef struct sum_bank {
    expr turns;   /* since the last restart; NULL if the loops are short */
    expr *totals; /* NULL for what is no sum of floats */
} sum_bank;

static sum_bank open_bank(gpu_lowering *self, const team_stage *plan, int count) {
    const stage *s = plan->source;
    const spread *steps = &plan->steps;
    double most = 1.0 / (steps->threads * steps->vector * steps->unroll);
    EACH (range, s->reduce) most *= (double)sub(range->end, range->begin)->high;
    sum_bank bank = {.totals = NEW_ARRAY(s->owner->memory, expr, count)};
    for (int i = 0; most > BANKED_TURNS && (plan->serial.count || !steps->whole) && i < count;
         i++) {
        const accumulator *total = &s->accumulators.at[i % s->accumulators.count];
        if (stage_is_in_order(s) || total->merge->op != OP_ADD ||
            !dtype_is_float(total->value->type))
            continue;
        bank.totals[i] =
            print_register(&self->out, variable_new(s->owner->pool, total->value->type, 1), "0");
        if (!bank.turns)
            bank.turns = print_register(&self->out, variable_new(s->owner->pool, FRIT_U32, 1), "0");
    }
    return bank;
}

static void bank_now_and_then(printer *out, sum_bank bank, int count, const expr registers[]) {
    if (!bank.turns) return;
    print_line(out, "if (++%s %% %d == 0) {", print_value(out, bank.turns), BANKED_TURNS);
    for (int i = 0; i < count; i++) {
        const char *own = print_value(out, registers[i]);
        if (bank.totals[i])
            print_line(out, "  %s += %s, %s = 0;", print_value(out, bank.totals[i]), own, own);
    }
    print_line(out, "}");
}

static expr **reduce_points(gpu_lowering *self, const team_stage *plan, point_list points) {
    const stage *s = plan->source;
    arena *memory = s->owner->memory;
    int each = s->accumulators.count, count = each * points.count;
    bool repeats = plan->serial.count || !plan->steps.whole;
    expr *registers = NEW_ARRAY(memory, expr, count),
         **totals = NEW_ARRAY(memory, expr *, points.count);
    for (int i = 0; i < count; i++) {
        expr init = gpu_value_at(gpu_instance_at(self, points.at[i / each]),
                                 s->accumulators.at[i % each].init);
        registers[i] = repeats ? print_register(&self->out, variable_new(init->pool, init->type, 1),
                                                print_value(&self->out, init))
                               : init;
    }
    expr *values = arena_copy(memory, (const void *)registers, (size_t)count, sizeof(expr));
    for (int i = 0; i < points.count; i++) totals[i] = each ? values + (ptrdiff_t)i * each : NULL;

    sum_bank bank = open_bank(self, plan, count);
    DETACH(memory, points);
    printed_loop *outer = NEW_ARRAY(memory, printed_loop, plan->serial.count);
    for (int i = 0; i < plan->serial.count; i++) {
        loop range = range_at(self, points.at[0], plan->serial.at[i]);
        outer[i] = print_loop(&self->out, sub(range.end, range.begin));
        EACH (where, points)
            *where = point_with(memory, *where, range.axis, add(range.begin, outer[i].counter));
    }
    turns steps = open_turns(self, &plan->steps, points);
    if (s->scatters)
        scatter_steps(self, plan, steps.points, points.count, totals);
    else
        take_steps(self, s, steps.points, points.count, totals);
    if (repeats) assign_all(self, count, registers, values);
    bank_now_and_then(&self->out, bank, count, registers);
    close_turns(self, steps);
    for (int i = plan->serial.count - 1; i >= 0; i--) print_loop_end(&self->out, outer[i]);
    for (int i = 0; i < count; i++)
        values[i] =
            print_held(&self->out, bank.totals[i] ? add(bank.totals[i], values[i]) : values[i]);
    combine_totals(self, s, &plan->steps, points.count, totals);
    return totals;
}

static bool overwrites_what_it_reads(const gpu_lowering *self, store_list stores) {
    EACH (write, stores)
        if (self->uses[loaded_buffer(write->place)->id].read) return true;
    return false;
}

/* Where another thread may have been at memory that the stage goes to. */
static bool must_wait(const gpu_lowering *self, stage *s) {
    expr_list loads = stage_loads(s);
    EACH (read, loads) {
        const memory_use *use = &self->uses[loaded_buffer(*read)->id];
        if (use->written && use->loaded) return true;
    }
    EACH (out, s->results)
        if (self->uses[out->target->id].read || self->uses[out->target->id].written) return true;
    return false;
}

/* Once a stage has stored, values that were loaded from there are out of date. */
static void note_stores(gpu_lowering *self, const stage *s) {
    bool stale = false;
    EACH (out, s->results) self->uses[out->target->id].held = (map){0};
    EACH (out, s->results) {
        memory_use *use = &self->uses[out->target->id];
        stale |= use->loaded;
        EACH (held, use->about_to_be) {
            held->value = print_held(&self->out, held->value);
            map_put(s->owner->memory, &use->held, held->place, held);
        }
        use->about_to_be.at = NULL;
        use->about_to_be.count = use->about_to_be.capacity = 0;
    }
    if (stale) forget_values(&self->out, 0);
}

void lower_team_stage(gpu_lowering *self, const team_stage *plan, point_list rows) {
    stage *s = plan->source;
    if (self->whole->team > 1 && must_wait(self, s)) print_barrier(self);
    turns axes = open_turns(self, &plan->axes, rows);
    /* Threads that only repeat another's work must not also repeat its steps in order. */
    expr lone = bool_constant(s->owner->pool, true), zero = size_of(s->owner, 0);
    if (!plan->axes.loops.count) lone = equal(member_of(self, &plan->axes), zero);
    EACH (where, axes.points) {
        where->valid = both(where->valid, lone);
        if (plan->where)
            where->valid =
                both(where->valid, gpu_value_at(gpu_instance_at(self, *where), plan->where));
    }
    expr **totals = s->reduce.count ? reduce_points(self, plan, axes.points) : NULL;
    batch work = {0};
    for (int i = 0; i < axes.points.count; i++) {
        rewriter values = totals ? with_totals(s, totals[i]) : (rewriter){0};
        add_results(gpu_instance_at(self, axes.points.at[i]), s, false, &values,
                    equal(member_of(self, &plan->steps), zero), &work);
    }
    print_values(self, work);
    if (plan->steps.threads > 1 && overwrites_what_it_reads(self, work.stores))
        print_line(&self->out, "__syncthreads();");
    print_stores(&self->out, work.stores);
    close_turns(self, axes);
    if (!s->scatters) note_stores(self, s);
}
