/* Branches and loops. */
#include "loop/control.h"
#include "ops/common.h"

typedef LIST(transfer) transfer_list;
typedef LIST(size_update) update_list;

static expr truth_of(buffer *condition) { return invert(is_zero(scalar_size(condition))); }

static const char *comparison(const char *what, int number, const buffer *a, const buffer *b) {
    return arena_format(a->owner->memory, "%s %d is %s and then %s", what, number, buffer_text(a),
                        buffer_text(b));
}

static void require_same_form(const op_call *call, const char *what, int number, const buffer *a,
                              const buffer *b) {
    if (a->dtype != b->dtype) REJECT(call, "%s: the dtypes differ", comparison(what, number, a, b));
    if (a->shape.rank != b->shape.rank)
        fail(call->r->memory, FRIT_UNSUPPORTED, "%s: ranks that differ are not supported",
             comparison(what, number, a, b));
}

/* ---- If ---- */

static buffer_list lower_branch(const op_call *call, const char *name, block *target) {
    block *outer = block_enter(call->r, target);
    buffer_list outputs = lower_subgraph(call, name, (buffer_list){0});
    block_enter(call->r, outer);
    return outputs;
}

static void hand_over_in(routine *r, block *target, buffer_list from, buffer_list to) {
    transfer_list transfers = {0};
    for (int i = 0; i < to.count; i++) PUSH(r->memory, transfers, (transfer){from.at[i], to.at[i]});
    block *outer = block_enter(r, target);
    hand_over(r, transfers.count, transfers.at, 0, NULL);
    block_enter(r, outer);
}

/* What follows is compiled for one rank, so a condition that chooses between two has to be known.
 * Asking for it leaves: to compile again for the inputs of each run, or with an error. */
static void ask_for_condition(const op_call *call, const char *difference) {
    arena *memory = call->r->memory;
    arena_set_context(memory, arena_format(memory, "%s: %s, so its condition decides a rank",
                                           arena_context(memory), difference));
    buffer_constants(call->in[0]);
}

static void lower_if(op_call *call) {
    routine *r = call->r;
    expr condition = truth_of(scalar_input(call, 0));
    if (is_constant(condition)) {
        const char *taken = is_true(condition) ? "then_branch" : "else_branch";
        call->out = lower_subgraph(call, taken, (buffer_list){0});
        return;
    }
    block *then = block_new(r), *otherwise = block_new(r);
    buffer_list yes = lower_branch(call, "then_branch", then);
    buffer_list no = lower_branch(call, "else_branch", otherwise);
    if (yes.count != no.count)
        REJECT(call, "its branches have %d and %d outputs", yes.count, no.count);
    for (int i = 0; i < yes.count; i++) {
        if (yes.at[i]->shape.rank != no.at[i]->shape.rank)
            ask_for_condition(call, comparison("branch output", i, yes.at[i], no.at[i]));
        require_same_form(call, "branch output", i, yes.at[i], no.at[i]);
        dims shape = yes.at[i]->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (shape.at[axis] != no.at[i]->shape.at[axis]) shape.at[axis] = varying_size(r);
        give(call, carried_buffer(r, yes.at[i]->dtype, shape));
    }
    hand_over_in(r, then, yes, call->out);
    hand_over_in(r, otherwise, no, call->out);
    branch(r, condition, then, otherwise);
}

/* ---- Loop ---- */

enum { TRIP_COUNT, CONDITION, FIRST_CARRIED };

typedef struct looping {
    op_call *call;
    int carried_count;
    int outer_symbols; /* symbols from this slot on belong to the loop */
    expr iteration;
    axis_set *changing; /* by carried value: the axes whose size is not the same each time */
    block *body;
    buffer_list carried;
    buffer_list results; /* of the body: the condition, the carried values, then the rows */
    /* The hand-overs before the loop and at the end of its body. */
    transfer_list first_transfers, next_transfers;
    update_list first_updates, next_updates;
} looping;

/* Some exporters declare the body's counter and condition with one axis. */
static buffer *body_scalar(const op_call *call, int input, frit_dtype dtype, expr value) {
    dims shape = {0};
    EACH (declared, node_attribute(call->node, "body")->subgraph->inputs)
        if (declared->index == input && declared->declared.rank == 1)
            shape = (dims){1, {size_of(call->r, 1)}};
    return buffer_of(call->r, dtype, shape, &value);
}

/* Lowers the body into a new block, taking only the `changing` sizes to change. */
static void lower_body(looping *self) {
    op_call *call = self->call;
    routine *r = call->r;
    buffer_list inputs = {0};
    self->carried.count = 0;
    PUSH(r->memory, inputs, body_scalar(call, 0, FRIT_I64, self->iteration));
    PUSH(r->memory, inputs, body_scalar(call, 1, FRIT_BOOL, bool_constant(r->pool, true)));
    for (int i = 0; i < self->carried_count; i++) {
        const buffer *initial = call->in[FIRST_CARRIED + i];
        dims shape = initial->shape;
        for (int axis = 0; axis < shape.rank; axis++)
            if (has_axis(self->changing[i], axis)) shape.at[axis] = varying_size(r);
        PUSH(r->memory, self->carried, carried_buffer(r, initial->dtype, shape));
        PUSH(r->memory, inputs, LAST(self->carried));
    }
    self->body = block_new(r);
    block *outer = block_enter(r, self->body);
    self->results = lower_subgraph(call, "body", inputs);
    block_enter(r, outer);
    if (self->results.count <= self->carried_count || self->results.at[0]->dtype != FRIT_BOOL)
        REJECT(call, "its body must give a bool and then %d carried values", self->carried_count);
}

/* Whether the body changes a size that it was taken to keep. */
static bool find_changes(looping *self) {
    bool found = false;
    for (int i = 0; i < self->carried_count; i++) {
        const buffer *before = self->carried.at[i], *after = self->results.at[1 + i];
        require_same_form(self->call, "carried value", i, before, after);
        axis_set known = self->changing[i];
        for (int axis = 0; axis < before->shape.rank; axis++)
            if (before->shape.at[axis] != after->shape.at[axis]) self->changing[i] |= 1u << axis;
        found |= self->changing[i] != known;
    }
    return found;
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

/* The stack of a row from each iteration. Call it inside the body, with `outer` around that. */
static buffer *stack_rows(looping *self, buffer *row, block *outer) {
    routine *r = self->call->r;
    dims shape = dims_join(r, (dims){1, {varying_size(r)}}, row->shape);
    dims empty = dims_with(shape, 0, size_of(r, 0));
    for (int axis = 1; axis < shape.rank; axis++) {
        expr size = shape.at[axis];
        if (is_known_outside(self, size)) continue;
        shape.at[axis] = varying_size(r);
        empty.at[axis] = size_of(r, 0);
        PUSH(r->memory, self->next_updates, (size_update){shape.at[axis], size});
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

/* What the loop asks before each iteration, given what it asked before the first. Without an input
 * for the condition, ONNX ignores the body's. */
static expr goes_on(looping *self, expr at_first) {
    routine *r = self->call->r;
    if (!self->call->in[CONDITION]) return at_first;
    expr again = truth_of(as_scalar(self->results.at[0], "the body's condition"));
    if (is_true(again)) return at_first;
    expr going = varying_size(r);
    update_each_time(self, going, cast(at_first, DTYPE_INDEX), cast(again, DTYPE_INDEX));
    return invert(is_zero(going));
}

static void lower_loop(op_call *call) {
    routine *r = call->r;
    buffer **in = call->in;
    if (!in[TRIP_COUNT] && !in[CONDITION])
        REJECT(call, "it has neither a trip count nor a condition, so it would never end");
    expr trips = in[TRIP_COUNT] ? scalar_size(scalar_input(call, TRIP_COUNT)) : NULL;
    expr condition =
        in[CONDITION] ? truth_of(scalar_input(call, CONDITION)) : bool_constant(r->pool, true);

    looping self = {call, call->input_count - FIRST_CARRIED, r->symbols.count};
    self.iteration = varying_size(r);
    self.changing = NEW_ARRAY(r->memory, axis_set, self.carried_count);
    do lower_body(&self);
    while (find_changes(&self));

    block *outer = block_enter(r, self.body);
    update_each_time(&self, self.iteration, size_of(r, 0), plus(self.iteration, 1));
    condition = goes_on(&self, condition);
    for (int i = 0; i < self.carried_count; i++) {
        buffer *carried = self.carried.at[i];
        PUSH(r->memory, self.first_transfers, (transfer){in[FIRST_CARRIED + i], carried});
        PUSH(r->memory, self.next_transfers, (transfer){self.results.at[1 + i], carried});
        give(call, carried);
    }
    for (int i = 1 + self.carried_count; i < self.results.count; i++)
        give(call, stack_rows(&self, self.results.at[i], outer));
    hand_over(r, self.next_transfers.count, self.next_transfers.at, self.next_updates.count,
              self.next_updates.at);

    block_enter(r, outer);
    hand_over(r, self.first_transfers.count, self.first_transfers.at, self.first_updates.count,
              self.first_updates.at);
    repeat(r, trips ? both(condition, less(self.iteration, trips)) : condition, self.body);
}

const op_def control_ops[] = {
    {"If", .inputs = {{"cond", BOOLS}}, .outputs = {"outputs"},
     .attributes = {{"then_branch", ATTRIBUTE_GRAPH, .required = true},
                    {"else_branch", ATTRIBUTE_GRAPH, .required = true}},
     .lower = lower_if},
    {"Loop",
     .inputs = {{"M", I64_ONLY, PORT_OPTIONAL},
                {"cond", BOOLS, PORT_OPTIONAL},
                {"v_initial", ALL_DTYPES, PORT_OPTIONAL_VARIADIC}},
     .outputs = {"v_final_and_scan_outputs"},
     .attributes = {{"body", ATTRIBUTE_GRAPH, .required = true}}, .lower = lower_loop},
    {0},
};
