/* The meaning of a stage, written to be plainly right. */
#include "loop/interpret.h"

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
    const tape *steps = tape_new(
        p->owner, (tape_source){count, outputs, p->leaves.count, p->leaves.at, p->buffers.count,
                                (const void *const *)p->buffers.at, .wide = true});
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

const interpreted_stage *interpreter_prepare(stage *s, arena *owner, buffer_list *out_buffers) {
    arena *memory = s->owner->memory;
    interpreted_stage *made = NEW(owner, interpreted_stage);
    preparation p = {s, owner, made};
    loop_list loops = stage_loops(s);
    EACH (range, loops) PUSH(memory, p.leaves, range->axis);
    EACH (total, s->accumulators) PUSH(memory, p.leaves, total->value);
    *made = (interpreted_stage){s->axes.count, loops.count, s->accumulators.count,
                                .bounds = NEW_ARRAY(owner, const tape *, loops.count)};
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
    expr points = size_of(s->owner, 1);
    EACH (range, s->axes) points = mul(points, maximum(range->end, integer(points, 0)));
    return points;
}

size_t interpreter_scratch_bytes(const interpreted_stage *prepared) {
    int scalars = prepared->registers + prepared->outputs + prepared->loop_count +
                  prepared->accumulator_count;
    return sizeof(scalar) * (size_t)scalars + sizeof(tape_buffer) * (size_t)prepared->buffer_count;
}

typedef struct machine {
    const interpreted_stage *running;
    tape_frame frame;
    scalar *leaves, *outputs;
    const char *failure;
    const host_run *run;
    unsigned steps;
} machine;

static bool evaluate(machine *m, const tape *steps) {
    enum { STEPS_BETWEEN_CHECKS = 1024 };
    if (++m->steps % STEPS_BETWEEN_CHECKS == 0 && m->run->should_stop &&
        m->run->should_stop(m->run->asked))
        m->failure = cancelled_message;
    if (!m->failure) m->failure = tape_run(steps, &m->frame, m->outputs);
    return !m->failure;
}

static void run_phase(machine *m, const phase *now) {
    if (!evaluate(m, now->steps)) return;
    const scalar *next = m->outputs;
    EACH (target, now->targets) {
        const tape_buffer *into = &m->frame.buffers[*target];
        scalar_write(into->dtype, into->data, next[0].i, next[1]);
        next += 2;
    }
    for (int a = 0; a < now->assigned; a++) m->leaves[m->running->loop_count + a] = next[a];
}

static void run_steps(machine *m, int depth) {
    const interpreted_stage *s = m->running;
    if (depth == s->loop_count) {
        run_phase(m, &s->step);
    } else if (evaluate(m, s->bounds[depth])) {
        for (int64_t i = m->outputs[0].i, end = m->outputs[1].i; i < end && !m->failure; i++) {
            m->leaves[depth].i = i;
            run_steps(m, depth + 1);
        }
    }
}

/* A tile is one point of the axes, counted with the last fastest. */
static void run_points(machine *m) {
    const interpreted_stage *s = m->running;
    int axis_count = s->axis_count;
    int64_t extents[axis_count + 1];
    for (int d = 0; d < axis_count; d++) {
        if (!evaluate(m, s->bounds[d])) return;
        extents[d] = m->outputs[1].i;
    }
    for (int64_t point = m->run->begin; point < m->run->end && !m->failure; point++) {
        int64_t rest = point;
        for (int d = axis_count - 1; d >= 0; d--) {
            m->leaves[d].i = rest % extents[d];
            rest /= extents[d];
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
    scalar *outputs = registers + s->registers, *leaves = outputs + s->outputs;
    machine m = {s, {run->symbols, leaves, typed, registers}, leaves, outputs, .run = run};
    run_points(&m);
    memcpy(run->found, m.frame.found, sizeof m.frame.found);
    return m.failure;
}
