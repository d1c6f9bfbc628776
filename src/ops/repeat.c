/* Operators that run a body again and again. */
#include "ops/repeat.h"

#include "loop/alternatives.h"
#include "ops/attribute_table.h"

typedef LIST(transfer) transfer_list;
typedef LIST(size_update) update_list;

typedef struct looping {
    op_call *call;
    /* The body's inputs, given the carried values. It is called inside the body. */
    buffer_list (*body_inputs)(const struct looping *self, buffer_list carried);
    int hidden;          /* of the body's outputs, those before the carried values */
    buffer_list initial; /* the carried values, and then the call's variables */
    int value_count;
    step_builder *build; /* in place of the subgraph and its inputs, if not NULL */
    const void *context;

    int outer_symbols; /* symbols from this slot on belong to the loop */
    expr iteration;
    block *body;
    buffer_list carried, next;
    buffer_list results; /* of the body, without the variables */
    /* The hand-overs before the loop and at the end of its body. */
    transfer_list first_transfers, next_transfers;
    update_list first_updates, next_updates;
} looping;

static void append(arena *memory, buffer_list *list, buffer *const items[], int count) {
    for (int i = 0; i < count; i++) PUSH(memory, *list, items[i]);
}

static buffer_list body_results(const looping *self) {
    if (self->build) return self->build(self->context, self->iteration, self->carried);
    const op_call *call = self->call;
    int values = self->value_count;
    buffer_list inputs = self->body_inputs(self, (buffer_list){self->carried.at, values, values});
    for (int i = 0; i < call->variables.count; i++)
        PUSH(call->r->memory, inputs, self->carried.at[values + i]);
    return lower_subgraph(call, "body", inputs);
}

/* Lowers the body into a new block, for carried values within the envelopes. */
static void lower_body(looping *self, const envelope envelopes[]) {
    op_call *call = self->call;
    routine *r = call->r;
    int values = self->value_count, variables = call->variables.count;
    self->carried = self->next = (buffer_list){0};
    for (int i = 0; i < self->initial.count; i++)
        PUSH(r->memory, self->carried, envelope_carrier(r, &envelopes[i]));
    block *outer = block_enter(r, self->body = block_new(r));
    self->body->turn = self->iteration;
    self->results = body_results(self);
    self->results.count -= variables;
    block_enter(r, outer);
    if (self->results.count < self->hidden + values ||
        (self->hidden && self->results.at[0]->dtype != FRIT_BOOL))
        REJECT(call, "its body must give %s%d carried values",
               self->hidden ? "a bool and then " : "", values);
    for (int i = 0; i < self->initial.count; i++)
        PUSH(r->memory, self->next,
             self->results.at[i < values ? self->hidden + i : self->results.count + i - values]);
}

/* What a loop made of a carried value when it was last lowered. */
typedef struct history {
    unsigned first_ranks;
    envelope settled;
    bool changes_rank;
} history;

typedef LIST(history) history_list;

/* A loop inside another is lowered again whenever that one is. If it started afresh each time, the
 * work would double with each level. */
static history *start_from_history(const looping *self, envelope envelopes[]) {
    const op_call *call = self->call;
    arena *memory = call->r->memory;
    bool is_nested = !self->build && call->node->owner->outer;
    history_list *known = is_nested ? map_get(&call->scope->loops, call->node) : NULL;
    if (!known || known->count != self->initial.count) {
        known = NEW(memory, history_list);
        *known =
            (history_list){NEW_ARRAY(memory, history, self->initial.count), self->initial.count};
        if (is_nested) map_put(memory, &call->scope->loops, call->node, known);
    }
    for (int i = 0; i < known->count; i++) {
        history *past = &known->at[i];
        unsigned ranks = envelope_ranks(&envelopes[i]);
        if (!(past->first_ranks & ~ranks) && past->settled.sequence == envelopes[i].sequence)
            envelope_widen_like(&envelopes[i], memory, &past->settled);
        *past = (history){ranks, .changes_rank = past->changes_rank};
    }
    return known->at;
}

/* Then a copy of the loop for each rank would gain nothing, and double the code at each level. */
static bool changes_rank_anyway(const op_call *call, int value) {
    const history_list *known = map_get(&call->scope->loops, call->node);
    return known && value >= 0 && value < known->count && known->at[value].changes_rank;
}

/* Lowers the body until it changes no size or rank that it was taken to keep. */
static void settle_body(looping *self) {
    routine *r = self->call->r;
    append(r->memory, &self->initial, self->call->variables.at, self->call->variables.count);
    self->outer_symbols = r->symbols.count;
    self->iteration = varying_size(r);
    envelope *envelopes = NEW_ARRAY(r->memory, envelope, self->initial.count);
    for (int i = 0; i < self->initial.count; i++)
        envelope_cover(&envelopes[i], self->initial.at[i], false);
    history *past = start_from_history(self, envelopes);
    for (bool widened = true; widened;) {
        lower_body(self, envelopes);
        widened = false;
        for (int i = 0; i < self->initial.count; i++) {
            const buffer *before = self->carried.at[i], *after = self->next.at[i];
            if (before->dtype != after->dtype)
                REJECT(self->call, "carried value %d is %s and then %s: the dtypes differ", i,
                       buffer_text(before), buffer_text(after));
            widened |= envelope_cover(&envelopes[i], after, true);
        }
    }
    for (int i = 0; i < self->initial.count; i++) {
        past[i].settled = envelopes[i];
        past[i].changes_rank |= envelope_ranks(&envelopes[i]) != past[i].first_ranks;
    }
}

static bool is_known_outside(const looping *self, expr size) {
    expr_walk symbols = {OP_BIT(OP_SYMBOL)};
    walk_add(&symbols, size);
    EACH (leaf, symbols.nodes)
        if ((*leaf)->value.i >= self->outer_symbols) return false;
    return true;
}

static void update_each_time(looping *self, expr size, expr first, expr next) {
    arena *memory = self->call->r->memory;
    PUSH(memory, self->first_updates, (size_update){size, first});
    PUSH(memory, self->next_updates, (size_update){size, next});
}

static void require_known_rank(const op_call *call, const buffer *tensor, const char *what) {
    if (tensor->contents) REJECT(call, "a scan output must be a tensor");
    if (!tensor->ranks) return;
    if (!tensor->ranks->shapes.count) leave_undecided(call->r, what);
    fail(call->r->memory, FRIT_UNSUPPORTED, "%s depends on the branch that is taken", what);
}

/* The stack of a row from each iteration. Call it inside the body, with `outer` around that. */
static buffer *stack_rows(looping *self, buffer *row, block *outer) {
    routine *r = self->call->r;
    require_known_rank(self->call, row, "the rank of a scan output");
    dims shape = dims_join(r, (dims){1, {varying_size(r)}}, row->shape);
    dims empty = dims_with(shape, 0, size_of(r, 0));
    for (int axis = 1; axis < shape.rank; axis++) {
        expr size = shape.at[axis];
        if (is_known_outside(self, size)) continue;
        shape.at[axis] = varying_size(r);
        empty.at[axis] = size_of(r, 0);
        require(r, either(is_zero(self->iteration), equal(size, shape.at[axis])),
                "a scan output changes size from " DETAIL " to " DETAIL " in iteration " DETAIL,
                (details){{shape.at[axis], size, self->iteration}});
    }
    buffer *stack = carried_buffer(r, row->dtype, shape);
    PUSH(r->memory, self->next_transfers, (transfer){row, stack, .append = true});
    block_enter(r, outer);
    PUSH(r->memory, self->first_transfers,
         (transfer){filled(r, row->dtype, empty, size_of(r, 0)), stack});
    block_enter(r, self->body);
    return stack;
}

/* Ends the body, and repeats it while `condition` holds. Gives the carried values, the stacks and
 * the variables. */
static void finish_loop(looping *self, expr condition) {
    op_call *call = self->call;
    routine *r = call->r;
    block *outer = block_enter(r, self->body);
    update_each_time(self, self->iteration, size_of(r, 0), plus(self->iteration, 1));
    for (int i = 0; i < self->initial.count; i++) {
        PUSH(r->memory, self->first_transfers,
             (transfer){self->initial.at[i], self->carried.at[i]});
        PUSH(r->memory, self->next_transfers, (transfer){self->next.at[i], self->carried.at[i]});
    }
    append(r->memory, &call->out, self->carried.at, self->value_count);
    for (int i = self->hidden + self->value_count; i < self->results.count; i++)
        give(call, stack_rows(self, self->results.at[i], outer));
    for (int i = self->value_count; i < self->carried.count; i++) give(call, self->carried.at[i]);
    hand_over(r, self->next_transfers.count, self->next_transfers.at, self->next_updates.count,
              self->next_updates.at);

    block_enter(r, outer);
    hand_over(r, self->first_transfers.count, self->first_transfers.at, self->first_updates.count,
              self->first_updates.at);
    repeat(r, condition, self->body);
}

buffer_list take_steps(const op_call *call, expr length, buffer_list initial, step_builder *build,
                       const void *context) {
    routine *r = call->r;
    op_call inner = {r, call->node, call->scope};
    bool single = is_number(length, 1);
    if (single) {
        inner.out = build(context, size_of(r, 0), initial);
    } else {
        looping self = {&inner, .value_count = initial.count, .build = build, .context = context};
        append(r->memory, &self.initial, initial.at, initial.count);
        settle_body(&self);
        finish_loop(&self, less(self.iteration, length));
    }
    for (int i = initial.count; i < inner.out.count; i++) {
        const buffer *rows = inner.out.at[i];
        dims row = dims_without(rows->shape, !single);
        stage *s = stage_begin(r, dims_join(r, (dims){1, {length}}, row));
        inner.out.at[i] = stage_end(s, rows->dtype, load(rows, dims_without(s->index, single)));
    }
    return inner.out;
}

/* ---- Loop ---- */

enum { TRIP_COUNT, CONDITION, FIRST_CARRIED };

/* Some exporters declare the body's counter and condition with one axis. */
static buffer *body_scalar(const op_call *call, int input, frit_dtype dtype, expr value) {
    dims shape = {0};
    EACH (declared, node_attribute(call->node, "body")->subgraph->inputs)
        if (declared->index == input && declared->declared.rank == 1)
            shape = (dims){1, {size_of(call->r, 1)}};
    return buffer_of(call->r, dtype, shape, &value);
}

static buffer_list loop_body_inputs(const looping *self, buffer_list carried) {
    routine *r = self->call->r;
    buffer_list inputs = {0};
    PUSH(r->memory, inputs, body_scalar(self->call, 0, FRIT_I64, self->iteration));
    PUSH(r->memory, inputs, body_scalar(self->call, 1, FRIT_BOOL, bool_constant(r->pool, true)));
    append(r->memory, &inputs, carried.at, carried.count);
    return inputs;
}

/* What the loop asks before each iteration, given what it asked before the first. Without an input
 * for the condition, ONNX ignores the body's. */
static expr goes_on(looping *self, expr at_first) {
    routine *r = self->call->r;
    if (!self->call->in[CONDITION]) return at_first;
    block *outer = block_enter(r, self->body);
    expr again = truth_of(as_scalar(self->results.at[0], "the body's condition"));
    block_enter(r, outer);
    if (is_true(again)) return at_first;
    expr going = varying_size(r);
    update_each_time(self, going, cast(at_first, DTYPE_INDEX), cast(again, DTYPE_INDEX));
    return invert(is_zero(going));
}

static bool loop_takes_any_rank(const op_call *call, int input) {
    return changes_rank_anyway(call, input - FIRST_CARRIED);
}

static void lower_loop(op_call *call) {
    routine *r = call->r;
    buffer **in = call->in;
    if (!in[TRIP_COUNT] && !in[CONDITION])
        REJECT(call, "it has neither a trip count nor a condition, so it would never end");
    expr trips = in[TRIP_COUNT] ? scalar_size(scalar_input(call, TRIP_COUNT)) : NULL;
    expr condition =
        in[CONDITION] ? truth_of(scalar_input(call, CONDITION)) : bool_constant(r->pool, true);
    looping self = {call, loop_body_inputs, 1, .value_count = call->input_count - FIRST_CARRIED};
    append(r->memory, &self.initial, in + FIRST_CARRIED, self.value_count);
    settle_body(&self);
    condition = goes_on(&self, condition);
    finish_loop(&self, trips ? both(condition, less(self.iteration, trips)) : condition);
}

/* ---- Scan ---- */

/* Item `position` of a list that has one for each of `count` tensors, or that is not set. */
static int64_t listed_or_zero(const op_call *call, const char *name, int position, int count) {
    table given = table_attribute(call, name);
    return given.tensor ? table_int(table_of_length(call, given, count), position) : 0;
}

/* How a scan goes through one tensor. */
typedef struct passage {
    int axis;
    bool backwards;
} passage;

static passage input_passage(const op_call *call, int first, int input) {
    int count = call->input_count - first;
    require_known_rank(call, call->in[input], "the rank of a scan input");
    return (passage){valid_axis(call, listed_or_zero(call, "scan_input_axes", input - first, count),
                                call->in[input]->shape.rank),
                     listed_or_zero(call, "scan_input_directions", input - first, count)};
}

static expr place_along(passage way, expr length, expr step) {
    return way.backwards ? sub(plus(length, -1), step) : step;
}

static buffer_list scan_body_inputs(const looping *self, buffer_list carried) {
    const op_call *call = self->call;
    routine *r = call->r;
    buffer_list inputs = {0};
    append(r->memory, &inputs, carried.at, carried.count);
    for (int i = self->value_count; i < call->input_count; i++) {
        const buffer *whole = call->in[i];
        passage way = input_passage(call, self->value_count, i);
        stage *s = stage_begin(r, dims_without(whole->shape, 1u << way.axis));
        dims at = dims_inserted(r, s->index, way.axis,
                                place_along(way, whole->shape.at[way.axis], self->iteration));
        PUSH(r->memory, inputs, stage_end(s, whole->dtype, load(whole, at)));
    }
    return inputs;
}

static buffer *scan_output(const op_call *call, const buffer *stack, expr length, int position,
                           int count) {
    routine *r = call->r;
    dims row = dims_without(stack->shape, 1);
    passage way = {valid_axis(call, listed_or_zero(call, "scan_output_axes", position, count),
                              stack->shape.rank),
                   listed_or_zero(call, "scan_output_directions", position, count)};
    stage *s = stage_begin(r, dims_inserted(r, row, way.axis, length));
    dims step = {1, {place_along(way, length, s->index.at[way.axis])}};
    return stage_end(s, stack->dtype,
                     load(stack, dims_join(r, step, dims_without(s->index, 1u << way.axis))));
}

static bool scan_takes_any_rank(const op_call *call, int input) {
    const attribute *scanned = node_attribute(call->node, "num_scan_inputs");
    return changes_rank_anyway(call, input) && scanned->whole < call->node->inputs.count - input;
}

static void lower_scan(op_call *call) {
    int scanned = bounded_attribute(call, "num_scan_inputs", 1, call->input_count);
    int first = call->input_count - scanned, axis = input_passage(call, first, first).axis;
    for (int i = first + 1; i < call->input_count; i++)
        matching_size(call->in[first], axis, call->in[i], input_passage(call, first, i).axis);
    expr length = call->in[first]->shape.at[axis];

    looping self = {call, scan_body_inputs, .value_count = first};
    append(call->r->memory, &self.initial, call->in, first);
    settle_body(&self);
    finish_loop(&self, less(self.iteration, length));
    for (int i = first; i < self.results.count; i++)
        call->out.at[i] =
            scan_output(call, call->out.at[i], length, i - first, self.results.count - first);
}

#define BODY {"body", FRIT_ATTR_GRAPH, .required = true}

const op_def repeat_ops[] = {
    {"Loop",
     .inputs = {{"M", I64_ONLY, FRIT_OPTIONAL},
                {"cond", BOOLS, FRIT_OPTIONAL},
                {"v_initial", ALL_DTYPES, FRIT_OPTIONAL_VARIADIC, .kinds = ANY_KIND}},
     .outputs = {"v_final_and_scan_outputs"}, .axes = AXES_OF_LOOP, .attributes = {BODY},
     .doc = "As ONNX specifies, without a `cond` input it ignores the condition that its body "
            "gives. A scan output whose rank depends on a branch is refused.",
     .takes_any_rank = loop_takes_any_rank, .lower = lower_loop},
    {"Scan", .inputs = {{"initial_state_and_scan_inputs", ALL_DTYPES, FRIT_VARIADIC}},
     .outputs = {"final_state_and_scan_outputs"}, .axes = AXES_OF_SCAN,
     .attributes = {BODY,
                    {"num_scan_inputs", .required = true},
                    {"scan_input_axes", FRIT_ATTR_INTS},
                    {"scan_input_directions", FRIT_ATTR_INTS},
                    {"scan_output_axes", FRIT_ATTR_INTS},
                    {"scan_output_directions", FRIT_ATTR_INTS}},
     .doc = "A scan input or output whose rank depends on a branch is refused.",
     .takes_any_rank = scan_takes_any_rank, .lower = lower_scan},
    {0},
};
