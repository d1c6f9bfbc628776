/* Expressions laid out as steps, each of which fills the register of its own number. */
#include "expr/tape.h"

#include "expr/rewrite.h"
#include "expr/simplify.h"

typedef struct tape_step {
    primitive op;
    frit_dtype type, from;
    int count, args[2 + MAX_DETAILS];
    scalar value; /* also the position of a leaf or buffer */
    const char *message;
    bool steady; /* it need not run again */
} tape_step;

struct tape {
    int step_count, output_count;
    tape_step *steps;
    int *outputs;
    bool wide;
};

static int position_in(arena *memory, const void *const *items, int count, const void *item) {
    int position = list_find((const void *)items, count, item);
    if (position < count) return position;
    fail(memory, FRIT_INTERNAL, "an expression uses a value that is not at hand");
}

tape *tape_new(arena *owner, tape_source source) {
    expr_walk walk = {ALL_OPS};
    for (int i = 0; i < source.output_count; i++) walk_add(&walk, source.outputs[i]);
    tape *result = NEW(owner, tape);
    *result =
        (tape){walk.nodes.count, source.output_count, NEW_ARRAY(owner, tape_step, walk.nodes.count),
               NEW_ARRAY(owner, int, source.output_count), source.wide};
    map registers = {0};
    for (int i = 0; i < walk.nodes.count; i++) {
        expr e = walk.nodes.at[i];
        arena *memory = expr_arena(e);
        tape_step *step = &result->steps[map_number(memory, &registers, e)];
        *step = (tape_step){e->op, e->type, .count = e->count, .value = e->value,
                            .steady = e->op != OP_LOAD};
        for (int j = 0; j < e->count; j++) {
            step->args[j] = map_number(memory, &registers, e->args[j]);
            step->from = e->args[j]->type;
            step->steady &= result->steps[step->args[j]].steady;
        }
        if (e->op == OP_CHECK) step->message = arena_string(owner, e->ref);
        if (e->op == OP_LOAD)
            step->value.i = position_in(memory, source.buffers, source.buffer_count, e->ref);
        if (e->op != OP_AXIS && e->op != OP_VARIABLE) continue;
        step->value.i =
            position_in(memory, (const void *const *)source.leaves, source.leaf_count, e);
        step->steady = step->value.i < source.steady_leaves;
    }
    for (int i = 0; i < source.output_count; i++)
        result->outputs[i] = *(int *)map_get(&registers, source.outputs[i]);
    return result;
}

const tape *tape_with_slots(arena *owner, const tape *source, const int slots[],
                            const tape *earlier) {
    for (int i = 0; earlier && i < source->step_count; i++)
        if (source->steps[i].op == OP_SYMBOL &&
            earlier->steps[i].value.i != slots[source->steps[i].value.i])
            earlier = NULL;
    if (earlier) return earlier;
    tape *copy = arena_copy(owner, source, 1, sizeof *source);
    copy->steps = arena_copy(owner, source->steps, (size_t)source->step_count, sizeof(tape_step));
    copy->outputs = arena_copy(owner, source->outputs, (size_t)source->output_count, sizeof(int));
    for (tape_step *step = copy->steps; step < copy->steps + copy->step_count; step++) {
        if (step->op == OP_SYMBOL) step->value.i = slots[step->value.i];
        step->message = arena_string(owner, step->message);
    }
    return copy;
}

const tape *code_tape(codec *c, const tape *steps) {
    tape *self = (tape *)steps;
    CODE_ROOM(c, self, 1);
    self->step_count = code_count(c, self->step_count);
    CODE_ROOM(c, self->steps, self->step_count);
    for (tape_step *step = self->steps; step < self->steps + self->step_count; step++) {
        CODE(c, step->op);
        CODE(c, step->type);
        CODE(c, step->from);
        CODE(c, step->value.i);
        CODE_STRING(c, step->message);
        step->count = code_below(c, step->count, COUNT_OF(step->args) + 1);
        for (int j = 0; j < step->count; j++) CODE(c, step->args[j]);
    }
    self->output_count = code_count(c, self->output_count);
    CODE_ROOM(c, self->outputs, self->output_count);
    for (int i = 0; i < self->output_count; i++) CODE(c, self->outputs[i]);
    CODE(c, self->wide);
    return self;
}

void tape_symbols(const tape *steps, arena *memory, int_list *out) {
    for (int i = 0; i < steps->step_count; i++)
        if (steps->steps[i].op == OP_SYMBOL) PUSH(memory, *out, (int)steps->steps[i].value.i);
}

int tape_registers(const tape *steps) { return steps->step_count; }

/* Inlined, so that a single point pays for no loops. */
__attribute__((always_inline)) static inline const char *
run_points(const tape *steps, tape_frame *frame, int count, scalar outputs[]) {
    const scalar *registers = frame->registers;
    for (int i = 0; i < steps->step_count; i++) {
        if (frame->again && steps->steps[i].steady) continue;
        const tape_step step = steps->steps[i];
        scalar *out = frame->registers + i * count;
        /* An operand that it lacks is register 0. */
        const scalar *a = registers + step.args[0] * count, *b = registers + step.args[1] * count,
                     *c = registers + step.args[2] * count;
        switch (step.op) {
        case OP_CONST:
            for (int p = 0; p < count; p++) out[p] = step.value;
            break;
        case OP_SYMBOL:
            for (int p = 0; p < count; p++) out[p].i = frame->symbols[step.value.i];
            break;
        case OP_AXIS:
        case OP_VARIABLE:
            for (int p = 0; p < count; p++) out[p] = frame->leaves[step.value.i * count + p];
            break;
        case OP_LOAD: {
            tape_buffer source = frame->buffers[step.value.i];
            for (int p = 0; p < count; p++)
                out[p] = a[p].i ? scalar_read(source.dtype, source.data, b[p].i) : (scalar){0};
            break;
        }
        case OP_CHECK:
            for (int p = 0; p < count; p++) {
                out[p] = b[p];
                if (a[p].i) continue;
                for (int j = 0; j < MAX_DETAILS; j++)
                    frame->found[j] =
                        2 + j < step.count ? registers[step.args[2 + j] * count + p].i : 0;
                return step.message;
            }
            break;
        default:
            /* Offsets and sizes are most of the work. */
            if (step.type == DTYPE_INDEX && step.op == OP_ADD)
                for (int p = 0; p < count; p++) out[p].i = saturating_add(a[p].i, b[p].i);
            else if (step.type == DTYPE_INDEX && step.op == OP_MUL)
                for (int p = 0; p < count; p++) out[p].i = saturating_mul(a[p].i, b[p].i);
            else
                for (int p = 0; p < count; p++)
                    out[p] = evaluate_primitive(step.op, step.type, step.from, step.value,
                                                (scalar[]){a[p], b[p], c[p]}, steps->wide);
        }
    }
    for (int i = 0; i < steps->output_count; i++)
        for (int p = 0; p < count; p++)
            outputs[i * count + p] = registers[steps->outputs[i] * count + p];
    return NULL;
}

const char *tape_run(const tape *steps, tape_frame *frame, scalar outputs[]) {
    return run_points(steps, frame, 1, outputs);
}

const char *tape_run_points(const tape *steps, tape_frame *frame, int count, scalar outputs[]) {
    return run_points(steps, frame, count, outputs);
}
