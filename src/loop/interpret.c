/* The meaning of a stage, written to be plainly right. */
#include "loop/interpret.h"

#include "expr/simplify.h"
#include "expr/tape.h"
#include "loop/build.h"

#include <string.h>

/* A tape that gives the offset and value of some results, then perhaps each accumulator's next. */
typedef struct phase {
    const tape *steps;
    int_list targets;
    int assigned;
} phase;

struct interpreted_stage {
    int axis_count, loop_count, accumulator_count, buffer_count;
    const tape **bounds; /* by loop */
    phase start, step, finish;
    frit_dtype *dtypes;
    int registers, outputs;
    int tile_points;
};

void routine_widen(routine *r) {
    EACH (item, r->buffers) {
        buffer *tensor = *item;
        const buffer *storage = buffer_storage(tensor);
        if (dtype_is_float(tensor->dtype) && storage->role == BUFFER_TEMPORARY && !storage->kept)
            tensor->dtype = FRIT_F64;
    }
}

typedef struct preparation {
    stage *source;
    arena *owner;
    interpreted_stage *made;
    buffer_list buffers;
    expr_list leaves;
} preparation;

static int buffer_position(preparation *p, buffer *tensor) {
    int position = INDEX_OF(p->buffers, tensor);
    if (position == p->buffers.count) PUSH(tensor->owner->memory, p->buffers, tensor);
    return position;
}

static expr load_by_offset(rewriter *self, expr e) {
    if (e->op != OP_LOAD) return e;
    buffer_position(self->context, loaded_buffer(e));
    expr args[] = {e->args[0], load_offset(e)};
    return expr_make(e->pool,
                     (struct expr_node){OP_LOAD, e->type, .count = 2, .ref = e->ref, .args = args});
}

static const tape *make_tape(preparation *p, int count, expr outputs[]) {
    rewriter flatten = {load_by_offset, p, OP_BIT(OP_LOAD)};
    for (int i = 0; i < count; i++) outputs[i] = rewrite(&flatten, outputs[i]);
    const tape *steps =
        tape_new(p->owner, (tape_source){count, outputs, p->leaves.count, p->leaves.at,
                                         p->buffers.count, (const void *const *)p->buffers.at,
                                         .wide = true, .steady_leaves = p->made->loop_count - 1});
    if (tape_registers(steps) > p->made->registers) p->made->registers = tape_registers(steps);
    if (count > p->made->outputs) p->made->outputs = count;
    return steps;
}

typedef enum moment { START, STEP, FINISH } moment;

static phase make_phase(preparation *p, moment when) {
    stage *s = p->source;
    arena *memory = s->owner->memory;
    phase made = {.assigned = when == FINISH ? 0 : s->accumulators.count};
    expr_list outputs = {0};
    EACH (out, s->results) {
        if (when != (out->each_step ? STEP : FINISH)) continue;
        PUSH(p->owner, made.targets, buffer_position(p, out->target));
        PUSH(memory, outputs, buffer_offset(out->target, out->index));
        PUSH(memory, outputs, out->value);
    }
    for (int a = 0; a < made.assigned; a++)
        PUSH(memory, outputs,
             when == START ? s->accumulators.at[a].init : s->accumulators.at[a].step);
    made.steps = make_tape(p, outputs.count, outputs.at);
    return made;
}

static expr point_count(const stage *s) {
    expr points = size_of(s->owner, 1);
    EACH (range, s->axes) points = mul(points, maximum(range->end, integer(points, 0)));
    return points;
}

/* The points of a tile take each step together, so they must have the same steps. */
static int tile_points(const stage *s) {
    enum { MOST_POINTS = 64 };
    EACH (range, s->reduce)
        if (varies_in(range->begin, s->axes) || varies_in(range->end, s->axes)) return 1;
    int64_t most = point_count(s)->high;
    return most < 1 ? 1 : most < MOST_POINTS ? (int)most : MOST_POINTS;
}

const interpreted_stage *interpreter_prepare(stage *s, arena *owner, buffer_list *out_buffers) {
    arena *memory = s->owner->memory;
    interpreted_stage *made = NEW(owner, interpreted_stage);
    preparation p = {s, owner, made};
    loop_list loops = stage_loops(s);
    EACH (range, loops) PUSH(memory, p.leaves, range->axis);
    EACH (total, s->accumulators) PUSH(memory, p.leaves, total->value);
    *made = (interpreted_stage){s->axes.count, loops.count, s->accumulators.count,
                                .bounds = NEW_ARRAY(owner, const tape *, loops.count),
                                .tile_points = tile_points(s)};
    for (int i = 0; i < loops.count; i++)
        made->bounds[i] = make_tape(&p, 2, (expr[]){loops.at[i].begin, loops.at[i].end});
    made->start = make_phase(&p, START);
    made->step = make_phase(&p, STEP);
    made->finish = make_phase(&p, FINISH);
    made->buffer_count = p.buffers.count;
    made->dtypes = NEW_ARRAY(owner, frit_dtype, p.buffers.count);
    for (int i = 0; i < p.buffers.count; i++) made->dtypes[i] = p.buffers.at[i]->dtype;
    *out_buffers = p.buffers;
    return made;
}

expr interpreter_tiles(const stage *s) {
    return ceil_div(point_count(s), size_of(s->owner, tile_points(s)));
}

size_t interpreter_scratch_bytes(const interpreted_stage *prepared) {
    int scalars = prepared->tile_points * (prepared->registers + prepared->outputs +
                                           prepared->loop_count + prepared->accumulator_count);
    return sizeof(scalar) * (size_t)scalars + sizeof(tape_buffer) * (size_t)prepared->buffer_count;
}

typedef struct machine {
    const interpreted_stage *running;
    tape_frame frame;
    scalar *leaves, *outputs;
    const char *failure;
    const host_run *run;
    unsigned steps;
    int points; /* that are in progress */
} machine;

static bool evaluate(machine *m, const tape *steps) {
    enum { STEPS_BETWEEN_CHECKS = 1024 };
    if (++m->steps % STEPS_BETWEEN_CHECKS == 0 && m->run->should_stop &&
        m->run->should_stop(m->run->asked))
        m->failure = cancelled_message;
    if (!m->failure) m->failure = tape_run_points(steps, &m->frame, m->points, m->outputs);
    return !m->failure;
}

static void run_phase(machine *m, const phase *now) {
    if (!evaluate(m, now->steps)) return;
    const scalar *next = m->outputs;
    EACH (target, now->targets) {
        const tape_buffer *into = &m->frame.buffers[*target];
        for (int p = 0; p < m->points; p++)
            scalar_write(into->dtype, into->data, next[p].i, next[m->points + p]);
        next += 2 * m->points;
    }
    memcpy(m->leaves + m->running->loop_count * m->points, next,
           sizeof *next * (size_t)(now->assigned * m->points));
}

static void run_steps(machine *m, int depth) {
    const interpreted_stage *s = m->running;
    if (depth == s->loop_count) {
        run_phase(m, &s->step);
    } else if (evaluate(m, s->bounds[depth])) {
        int64_t end = m->outputs[m->points].i;
        for (int64_t i = m->outputs[0].i; i < end && !m->failure; i++) {
            for (int p = 0; p < m->points; p++) m->leaves[depth * m->points + p].i = i;
            run_steps(m, depth + 1);
            m->frame.again = depth + 1 == s->loop_count;
        }
        m->frame.again = false;
    }
}

/* Points are counted with the last axis fastest. */
static void run_tiles(machine *m) {
    const interpreted_stage *s = m->running;
    int axis_count = s->axis_count;
    int64_t extents[axis_count + 1], all = 1;
    for (int d = 0; d < axis_count; d++) {
        if (!evaluate(m, s->bounds[d])) return;
        extents[d] = m->outputs[1].i;
        all = saturating_mul(all, extents[d]);
    }
    for (int64_t tile = m->run->begin; tile < m->run->end && !m->failure; tile++) {
        int64_t first = tile * s->tile_points;
        m->points = all - first < s->tile_points ? (int)(all - first) : s->tile_points;
        for (int p = 0; p < m->points; p++) {
            int64_t rest = first + p;
            for (int d = axis_count - 1; d >= 0; d--) {
                m->leaves[d * m->points + p].i = rest % extents[d];
                rest /= extents[d];
            }
        }
        run_phase(m, &s->start);
        run_steps(m, axis_count);
        run_phase(m, &s->finish);
    }
}

const char *interpreter_run(const host_run *run) {
    const interpreted_stage *s = run->context;
    tape_buffer *typed = run->scratch;
    for (int i = 0; i < s->buffer_count; i++)
        typed[i] = (tape_buffer){s->dtypes[i], run->buffers[i]};
    scalar *registers = (scalar *)(typed + s->buffer_count);
    scalar *outputs = registers + s->registers * s->tile_points;
    scalar *leaves = outputs + s->outputs * s->tile_points;
    machine m = {s,          {run->symbols, leaves, typed, registers}, leaves, outputs, .run = run,
                 .points = 1};
    run_tiles(&m);
    memcpy(run->found, m.frame.found, sizeof m.frame.found);
    return m.failure;
}
