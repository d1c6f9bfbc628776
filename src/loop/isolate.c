/* Numbering a group's parts by traversal, which gives both its key and the way to copy it. */
#include "loop/isolate.h"

#include "loop/build.h"

#include <string.h>

/* ---- Where expressions are kept. A new field that points into the routine belongs here. ---- */

static void add_loop_slots(arena *memory, loop_list loops, expr_slots *out) {
    EACH (range, loops) {
        PUSH(memory, *out, &range->end);
        PUSH(memory, *out, &range->axis);
        PUSH(memory, *out, &range->begin);
    }
}

static expr_slots all_slots(stage *s) {
    arena *memory = s->owner->memory;
    expr_slots slots = {0}, values = stage_slots(s);
    add_loop_slots(memory, s->axes, &slots);
    EACH (range, s->reduce) PUSH(memory, slots, &range->axis);
    EACH (total, s->accumulators) {
        PUSH(memory, slots, &total->value);
        PUSH(memory, slots, &total->other);
    }
    EACH (slot, values) PUSH(memory, slots, *slot);
    return slots;
}

static expr_slots buffer_slots(buffer *tensor) {
    arena *memory = tensor->owner->memory;
    expr_slots slots = {0};
    for (int d = 0; d < tensor->shape.rank; d++) PUSH(memory, slots, &tensor->shape.at[d]);
    for (int d = 0; tensor->strides && d < tensor->shape.rank; d++)
        PUSH(memory, slots, &tensor->strides[d]);
    if (tensor->start) PUSH(memory, slots, &tensor->start);
    return slots;
}

#define CLEAR(field) memset((void *)&(field), 0, sizeof(field))

/* A stage without all that points into its routine: its flags. */
static void copy_flags(stage *to, const stage *from) {
    memcpy(to, from, sizeof *to);
    to->owner = NULL;
    to->home = NULL;
    CLEAR(to->shape);
    CLEAR(to->index);
    CLEAR(to->axes);
    CLEAR(to->reduce);
    CLEAR(to->accumulators);
    CLEAR(to->results);
    CLEAR(to->nodes);
}

/* ---- The key ---- */

typedef struct tracer {
    outline made;
    arena *memory;
    LIST(char) key;
} tracer;

/* Seven bits a character, none of which is zero. */
static void note(tracer *self, uint64_t value) {
    for (; value >= 0x7F; value >>= 7) PUSH(self->memory, self->key, (char)(value | 0x80));
    PUSH(self->memory, self->key, (char)(value + 1));
}

static void note_all(tracer *self, int count, const int64_t values[]) {
    for (int i = 0; i < count; i++) note(self, (uint64_t)values[i]);
}

#define NOTE(self, ...)                                                                            \
    note_all(self, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* Notes a part's number if it has been met, and otherwise that it is described next. */
static bool note_known(tracer *self, const void *part) {
    const int *number = map_get(&self->made.numbers, part);
    note(self, !part ? 0 : !number ? 1 : 2 + (uint64_t)*number);
    return !part || number;
}

static void give_number(tracer *self, const void *part, int number) {
    map_put(self->memory, &self->made.numbers, part,
            arena_copy(self->memory, &number, 1, sizeof number));
}

static void trace_buffer(tracer *self, buffer *tensor);

static void trace(tracer *self, expr e) {
    if (note_known(self, e)) return;
    NOTE(self, e->op, e->type, e->lanes, e->count);
    for (int i = 0; i < e->count; i++) trace(self, e->args[i]);
    if (e->op == OP_SYMBOL || e->op == OP_AXIS)
        NOTE(self, e->low, e->high, e->typical);
    else
        note(self, e->value.u);
    if (e->op == OP_SYMBOL) PUSH(self->memory, self->made.symbols, e);
    if (e->op == OP_AXIS) trace(self, e->ref);
    if (e->op == OP_LOAD) trace_buffer(self, loaded_buffer(e));
    if (e->op == OP_CHECK)
        for (const char *letter = e->ref; letter == e->ref || letter[-1]; letter++)
            note(self, (unsigned char)*letter);
    give_number(self, e, self->made.nodes.count);
    PUSH(self->memory, self->made.nodes, e);
}

static void trace_slots(tracer *self, expr_slots slots) {
    note(self, (uint64_t)slots.count);
    EACH (slot, slots) trace(self, **slot);
}

static void trace_buffer(tracer *self, buffer *tensor) {
    if (note_known(self, tensor)) return;
    give_number(self, tensor, self->made.buffers.count);
    PUSH(self->memory, self->made.buffers, tensor);
    NOTE(self, tensor->role == BUFFER_CONSTANT, tensor->dtype, tensor->shape.rank,
         tensor->strides != NULL, tensor->local);
    trace_slots(self, buffer_slots(tensor));
    trace_buffer(self, tensor->shares);
}

static void trace_stage(tracer *self, stage *s) {
    stage flags;
    int64_t words[sizeof flags / sizeof(int64_t)];
    copy_flags(&flags, s);
    memcpy(words, &flags, sizeof words);
    note_all(self, COUNT_OF(words), words);
    NOTE(self, s->axes.count, s->reduce.count, s->accumulators.count, s->results.count);
    EACH (total, s->accumulators) note(self, total->merge != NULL);
    trace_slots(self, all_slots(s));
    EACH (out, s->results) {
        note(self, out->each_step);
        trace_buffer(self, out->target);
    }
}

outline outline_group(const group *source, expr first) {
    tracer self = {{source}, expr_arena(first)};
    trace(&self, first);
    expr_slots shared = {0};
    add_loop_slots(self.memory, source->shared, &shared);
    trace_slots(&self, shared);
    trace(&self, source->when);
    EACH (s, source->stages) trace_stage(&self, *s);
    PUSH(self.memory, self.key, 0);
    self.made.key = self.key.at;
    return self.made;
}

/* ---- The copy ---- */

typedef struct copier {
    const outline *traced;
    routine *into;
    expr *twins;
} copier;

static int number_of(const copier *self, const void *part) {
    return *(const int *)map_get(&self->traced->numbers, part);
}

static buffer *twin_buffer(const copier *self, const buffer *tensor) {
    return tensor ? self->into->buffers.at[number_of(self, tensor)] : NULL;
}

static expr copy_node(const copier *self, expr e) {
    routine *r = self->into;
    switch (e->op) {
    case OP_CONST: return constant(r->pool, e->type, e->value);
    case OP_SYMBOL:
        return symbol_expect(routine_symbol(r, e->ref, e->low, e->high, false), e->typical);
    case OP_VARIABLE: return variable_new(r->pool, e->type, e->lanes);
    case OP_AXIS:
        return axis_within(r->pool, e->ref ? self->twins[number_of(self, e->ref)] : NULL, e->high);
    default: break;
    }
    expr args[MAX_OPERANDS];
    for (int i = 0; i < e->count; i++) args[i] = self->twins[number_of(self, e->args[i])];
    const void *ref = e->op == OP_LOAD ? twin_buffer(self, e->ref) : e->ref;
    return expr_make(r->pool, (struct expr_node){e->op, e->type, 1, e->count, e->value, ref, args});
}

static void replace_slots(const copier *self, expr_slots slots) {
    EACH (slot, slots) **slot = self->twins[number_of(self, **slot)];
}

static stage *copy_stage(const copier *self, const stage *source) {
    stage moved = *source;
    moved.owner = self->into;
    stage *copy = stage_clone(&moved);
    copy->shape = copy->index = (dims){0};
    copy->home = NULL;
    replace_slots(self, all_slots(copy));
    EACH (out, copy->results) {
        out->target = twin_buffer(self, out->target);
        out->target->writer = copy;
    }
    return copy;
}

group *isolate_group(const outline *traced, routine *into) {
    arena *memory = into->memory;
    copier self = {traced, into, NEW_ARRAY(memory, expr, traced->nodes.count)};
    for (int i = 0; i < traced->buffers.count; i++)
        PUSH(memory, into->buffers, NEW(memory, buffer));
    for (int i = 0; i < traced->nodes.count; i++)
        self.twins[i] = copy_node(&self, traced->nodes.at[i]);
    for (int i = 0; i < traced->buffers.count; i++) {
        const buffer *from = traced->buffers.at[i];
        buffer *to = into->buffers.at[i];
        *to = (buffer){into,
                       i,
                       from->role == BUFFER_CONSTANT ? BUFFER_CONSTANT : BUFFER_TEMPORARY,
                       .dtype = from->dtype,
                       from->shape,
                       .start = from->start,
                       .shares = twin_buffer(&self, from->shares),
                       .local = from->local};
        if (from->strides)
            to->strides = (expr *)arena_copy(memory, (const void *)from->strides,
                                             (size_t)from->shape.rank, sizeof(expr));
        replace_slots(&self, buffer_slots(to));
    }
    group *copy = arena_copy(memory, traced->source, 1, sizeof *copy);
    DETACH(memory, copy->shared);
    DETACH(memory, copy->stages);
    expr_slots shared = {0};
    add_loop_slots(memory, copy->shared, &shared);
    if (copy->when) PUSH(memory, shared, &copy->when);
    copy->special = NULL;
    replace_slots(&self, shared);
    EACH (s, copy->stages) *s = copy_stage(&self, *s);
    return copy;
}
