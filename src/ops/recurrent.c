/* Recurrent layers. Both directions step together, as the first axis of the states. */
#include "ops/attribute_table.h"
#include "ops/repeat.h"

#include <strings.h>

enum { X, W, R, BIAS, LENGTHS, INITIAL_STATES, PEEPHOLES = INITIAL_STATES + 2 };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MOST_ACTIVATIONS = 3 };

typedef struct layer layer;

typedef struct cell_kind {
    int gates, states;
    const char *activations[MOST_ACTIVATIONS];
    /* Gives the next states, the hidden one first. */
    void (*advance)(const layer *self, expr step, buffer *const states[], buffer *next[]);
} cell_kind;

typedef struct activation {
    expr (*apply)(const expr in[]);
    expr in[3]; /* the operand is left open; then alpha and beta */
} activation;

struct layer {
    const op_call *call;
    const cell_kind *kind;
    frit_dtype computed;
    int direction;
    bool batch_first;
    bool resets_late; /* GRU's linear_before_reset */
    expr directions, length, batch, hidden;
    activation activations[2][MOST_ACTIVATIONS];
    buffer *lengths;   /* [batch], checked; or NULL */
    buffer *projected; /* [direction, the first two axes of X, gates * hidden], with the biases */
};

/* ---- Activations ---- */

static expr affine(const expr in[]) { return add(mul(in[0], in[1]), in[2]); }
static expr scaled_tanh(const expr in[]) {
    return mul(in[1], hyperbolic_tangent(mul(in[0], in[2])));
}

static const op_def *activation_named(const op_call *call, const char *name) {
    static const char *const operators[] = {"Relu",      "Tanh",        "Sigmoid",
                                            "LeakyRelu", "HardSigmoid", "ThresholdedRelu",
                                            "Elu",       "Softsign",    "Softplus"};
    static const op_def others[] = {
        {"Affine", .attributes = {{"alpha", .fallback = 1}, {"beta"}}, .pointwise = affine},
        {"ScaledTanh", .attributes = {{"alpha", .fallback = 1}, {"beta", .fallback = 1}},
         .pointwise = scaled_tanh}};
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (!strcasecmp(name, operators[i]))
            return registry_builtin(call->scope->operators, operators[i]);
    for (int i = 0; i < COUNT_OF(others); i++)
        if (!strcasecmp(name, others[i].name)) return &others[i];
    REJECT(call, "there is no activation \"%s\"", name);
}

static double listed_or(const op_call *call, const char *name, int position, double fallback) {
    table given = table_attribute(call, name);
    return position < given.count ? table_float(given, position) : fallback;
}

/* Only a function that has an alpha or a beta takes one from the list. */
static void choose_activations(layer *self) {
    static const char *const lists[] = {"activation_alpha", "activation_beta"};
    const op_call *call = self->call;
    const attribute *names = node_attribute(call->node, "activations");
    int each = self->kind->states + (self->kind->gates > 1), taken[2] = {0};
    int count = each * (int)self->directions->value.i;
    /* RNN's default lists two, whatever the direction. */
    if (names && names->strings.count != count && names->strings.count != 2 * each)
        REJECT(call, "attribute \"activations\" has %d names; expected %d", names->strings.count,
               count);
    for (int i = 0; i < count; i++) {
        const op_def *def = activation_named(call, names ? names->strings.at[i]
                                                         : self->kind->activations[i % each]);
        activation *made = &self->activations[i / each][i % each];
        made->apply = def->pointwise;
        for (int p = 0; p < 2 && def->attributes[p].name; p++) {
            double value = listed_or(call, lists[p], taken[p]++, def->attributes[p].fallback);
            made->in[1 + p] = constant(call->r->pool, self->computed, (scalar){.f = value});
        }
    }
}

static expr apply_activation(activation function, expr x) {
    function.in[0] = x;
    return function.apply(function.in);
}

/* At the point of a stage over [direction, batch, hidden], as are the steps below. */
static expr activated(const layer *self, const stage *s, int which, expr x) {
    expr first = apply_activation(self->activations[0][which], x);
    if (self->direction != BIDIRECTIONAL) return first;
    return choose(is_zero(s->index.at[0]), first, apply_activation(self->activations[1][which], x));
}

static expr gate(const layer *self, const stage *s, int which, expr x) {
    if (node_attribute(self->call->node, "clip")) {
        expr limit = number(x, attribute_float(self->call, "clip"));
        x = clamp(x, negate(limit), limit);
    }
    return activated(self, s, which, x);
}

/* ---- What the cells are made of ---- */

static stage *state_stage(const layer *self) {
    return stage_begin(self->call->r, (dims){3, {self->directions, self->batch, self->hidden}});
}

/* The time of a step, which is also the step of a time. */
static expr time_of(const layer *self, expr direction, expr step) {
    expr backwards = sub(plus(self->length, -1), step);
    if (self->direction == BIDIRECTIONAL) return choose(is_zero(direction), step, backwards);
    return self->direction == REVERSE ? backwards : step;
}

static expr column_of(const layer *self, const stage *s, int part) {
    return add(times(self->hidden, part), s->index.at[2]);
}

/* Of a tensor whose last axis has a part for each gate, with or without an axis for the batch. */
static expr load_part(const layer *self, const stage *s, const buffer *parts, int part) {
    dims index = dims_with(s->index, 2, column_of(self, s, part));
    return load(parts, dims_without(index, parts->shape.rank == 2 ? 2 : 0));
}

static expr load_projected(const layer *self, const stage *s, expr step, int part) {
    dims index = {4, {s->index.at[0], [3] = column_of(self, s, part)}};
    index.at[1 + self->batch_first] = time_of(self, s->index.at[0], step);
    index.at[2 - self->batch_first] = s->index.at[1];
    return load(self->projected, index);
}

/* The product of a state with the recurrence weights of `count` gates from the `first`. */
static buffer *recurred(const layer *self, const buffer *state, int first, int count) {
    stage *s = stage_begin(self->call->r, dims_with(state->shape, 2, times(self->hidden, count)));
    expr k = stage_reduce(s, self->hidden);
    expr factor =
        load(self->call->in[R], (dims){3, {s->index.at[0], column_of(self, s, first), k}});
    return stage_end(s, self->computed,
                     stage_dot(s, load(state, dims_with(s->index, 2, k)), factor));
}

static expr gate_input(const layer *self, const stage *s, expr step, const buffer *sums, int part) {
    return add(load_projected(self, s, step, part), load_part(self, s, sums, part));
}

/* Past the end of its sequence, a row keeps its state. */
static buffer *end_state(const layer *self, stage *s, expr step, const buffer *old, expr value) {
    if (self->lengths) {
        expr end = load_integer(self->lengths, dims_part(s->index, 1, 2));
        value = choose(less(time_of(self, s->index.at[0], step), end), value, load(old, s->index));
    }
    return stage_end(s, self->computed, value);
}

/* ---- Cells ---- */

static void advance_rnn(const layer *self, expr step, buffer *const states[], buffer *next[]) {
    const buffer *sums = recurred(self, states[0], 0, 1);
    stage *s = state_stage(self);
    expr value = gate(self, s, 0, gate_input(self, s, step, sums, 0));
    next[0] = end_state(self, s, step, states[0], value);
}

enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATES };

static void advance_gru(const layer *self, expr step, buffer *const states[], buffer *next[]) {
    const buffer *bias = self->call->in[BIAS];
    const buffer *sums = recurred(self, states[0], 0, GRU_CANDIDATE + self->resets_late);
    stage *s = state_stage(self);
    expr reset = gate(self, s, 0, gate_input(self, s, step, sums, GRU_RESET)), recalled;
    if (self->resets_late) {
        recalled = load_part(self, s, sums, GRU_CANDIDATE);
        if (bias) recalled = add(recalled, load_part(self, s, bias, GRU_GATES + GRU_CANDIDATE));
        recalled = mul(reset, recalled);
    } else {
        const buffer *kept = stage_end(s, self->computed, mul(reset, load(states[0], s->index)));
        const buffer *product = recurred(self, kept, GRU_CANDIDATE, 1);
        s = state_stage(self);
        recalled = load(product, s->index);
    }
    expr update = gate(self, s, 0, gate_input(self, s, step, sums, GRU_UPDATE));
    expr candidate = gate(self, s, 1, add(load_projected(self, s, step, GRU_CANDIDATE), recalled));
    expr value = add(mul(one_minus(update), candidate), mul(update, load(states[0], s->index)));
    next[0] = end_state(self, s, step, states[0], value);
}

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CANDIDATE, LSTM_GATES };

static expr lstm_gate(const layer *self, const stage *s, expr step, const buffer *sums, int part,
                      expr cell) {
    const buffer *peepholes = self->call->in[PEEPHOLES];
    expr x = gate_input(self, s, step, sums, part);
    return gate(self, s, 0, peepholes ? add(x, mul(load_part(self, s, peepholes, part), cell)) : x);
}

static void advance_lstm(const layer *self, expr step, buffer *const states[], buffer *next[]) {
    const buffer *sums = recurred(self, states[0], 0, LSTM_GATES);
    stage *s = state_stage(self);
    expr cell = load(states[1], s->index), input = lstm_gate(self, s, step, sums, LSTM_INPUT, cell);
    expr forget = attribute_int(self->call, "input_forget")
                      ? one_minus(input)
                      : lstm_gate(self, s, step, sums, LSTM_FORGET, cell);
    expr candidate = gate(self, s, 1, gate_input(self, s, step, sums, LSTM_CANDIDATE));
    next[1] = end_state(self, s, step, states[1], add(mul(forget, cell), mul(input, candidate)));

    s = state_stage(self);
    cell = load(next[1], s->index);
    expr output = lstm_gate(self, s, step, sums, LSTM_OUTPUT, cell);
    next[0] = end_state(self, s, step, states[0], mul(output, activated(self, s, 2, cell)));
}

/* ---- Inputs ---- */

/* Exchanges the first two axes if the layout has the batch first. */
static dims laid_out(const layer *self, dims three) {
    return self->batch_first ? (dims){3, {three.at[1], three.at[0], three.at[2]}} : three;
}

static void read_sizes(layer *self) {
    const op_call *call = self->call;
    for (int input = X; input <= R; input++) require_rank(call, input, 3, 3);
    dims x = laid_out(self, call->in[X]->shape);
    self->directions = size_of(call->r, 1 + (self->direction == BIDIRECTIONAL));
    self->length = x.at[0];
    self->batch = x.at[1];
    self->hidden = node_attribute(call->node, "hidden_size")
                       ? size_attribute(call, "hidden_size", 0)
                       : call->in[R]->shape.at[2];
    expr directions = self->directions, columns = times(self->hidden, self->kind->gates);
    require_shape(call, W, (dims){3, {directions, columns, x.at[2]}});
    require_shape(call, R, (dims){3, {directions, columns, self->hidden}});
    require_shape(call, BIAS, (dims){2, {directions, times(columns, 2)}});
    require_shape(call, LENGTHS, (dims){1, {self->batch}});
    require_shape(call, PEEPHOLES, (dims){2, {directions, times(self->hidden, 3)}});
    for (int i = 0; i < self->kind->states; i++)
        require_shape(call, INITIAL_STATES + i,
                      laid_out(self, (dims){3, {directions, self->batch, self->hidden}}));
}

static buffer *checked_lengths(const layer *self) {
    stage *s = stage_begin(self->call->r, (dims){1, {self->batch}});
    expr length = load(self->call->in[LENGTHS], s->index), wide = cast(length, DTYPE_INDEX);
    return stage_end(s, FRIT_I32,
                     checked(in_range(wide, plus(self->length, 1)), length,
                             "input \"sequence_lens\" holds " DETAIL "; expected 0 to " DETAIL,
                             (details){{wide, self->length}}));
}

/* The sum of both biases, but for the one that a late reset gate scales. */
static buffer *joint_bias(const layer *self, expr columns) {
    const buffer *bias = self->call->in[BIAS];
    stage *s = stage_begin(self->call->r, (dims){2, {self->directions, columns}});
    expr column = s->index.at[1], second = load(bias, dims_with(s->index, 1, add(column, columns)));
    if (self->resets_late)
        second =
            choose(less(column, times(self->hidden, GRU_CANDIDATE)), second, zero_like(second));
    return stage_end(s, self->computed, add(load(bias, s->index), second));
}

static buffer *projected_inputs(const layer *self) {
    buffer *const *in = self->call->in;
    routine *r = self->call->r;
    expr columns = times(self->hidden, self->kind->gates),
         depth = matching_size(in[X], 2, in[W], 2);
    dims shape = {4, {self->directions, in[X]->shape.at[0], in[X]->shape.at[1], columns}};
    stage *s = stage_begin(r, shape);
    expr k = stage_reduce(s, depth), *at = s->index.at;
    buffer *product = stage_end(s, self->computed,
                                stage_dot(s, load(in[X], (dims){3, {at[1], at[2], k}}),
                                          load(in[W], (dims){3, {at[0], at[3], k}})));
    if (!in[BIAS]) return product;
    const buffer *bias = joint_bias(self, columns);
    s = stage_begin(r, shape);
    dims column = {2, {s->index.at[0], s->index.at[3]}};
    return stage_end(s, self->computed, add(load(product, s->index), load(bias, column)));
}

static buffer *initial_state(const layer *self, const buffer *given) {
    stage *s = state_stage(self);
    return stage_end(s, self->computed,
                     given ? load(given, laid_out(self, s->index))
                           : cast(size_of(self->call->r, 0), self->computed));
}

/* ---- The recurrence ---- */

static buffer_list build_step(const void *context, expr step, buffer_list carried) {
    const layer *self = context;
    int count = carried.count + 1;
    buffer **next = NEW_ARRAY(self->call->r->memory, buffer *, count);
    self->kind->advance(self, step, carried.at, next);
    next[carried.count] = next[0];
    return (buffer_list){next, count, count};
}

static buffer *end_output(const layer *self, stage *s, expr row, expr time, expr value) {
    expr end = self->lengths ? integer_at(self->lengths, row) : self->length;
    return stage_end(s, self->call->dtype, choose(less(time, end), value, zero_like(value)));
}

static buffer *sequence_output(const layer *self, const buffer *stack) {
    int first = self->batch_first, row_axis = first ? 0 : 2;
    dims shape = {4, {[3] = self->hidden}};
    shape.at[first] = self->length;
    shape.at[first + 1] = self->directions;
    shape.at[row_axis] = self->batch;
    stage *s = stage_begin(self->call->r, shape);
    expr time = s->index.at[first], direction = s->index.at[first + 1], row = s->index.at[row_axis];
    dims index = {4, {time_of(self, direction, time), direction, row, s->index.at[3]}};
    return end_output(self, s, row, time, load(stack, index));
}

static buffer *state_output(const layer *self, const buffer *state) {
    routine *r = self->call->r;
    stage *s = stage_begin(r, laid_out(self, state->shape));
    dims index = laid_out(self, s->index);
    return end_output(self, s, index.at[1], size_of(r, 0), load(state, index));
}

static void lower_layer(op_call *call, const cell_kind *kind, bool resets_late) {
    bool batch_first = bounded_attribute(call, "layout", 0, 1);
    if (node_attribute(call->node, "clip") && !(attribute_float(call, "clip") > 0))
        REJECT(call, "attribute \"clip\" is %g; it must be positive",
               attribute_float(call, "clip"));
    layer self = {
        call,        kind,       dtype_computed(call->dtype), (int)attribute_int(call, "direction"),
        batch_first, resets_late};
    read_sizes(&self);
    choose_activations(&self);
    if (call->in[LENGTHS]) self.lengths = checked_lengths(&self);
    self.projected = projected_inputs(&self);
    buffer_list states = {0};
    for (int i = 0; i < kind->states; i++)
        PUSH(call->r->memory, states, initial_state(&self, call->in[INITIAL_STATES + i]));
    buffer_list results = take_steps(call, self.length, states, build_step, &self);
    give(call, sequence_output(&self, LAST(results)));
    for (int i = 0; i < kind->states; i++) give(call, state_output(&self, results.at[i]));
}

static void lower_rnn(op_call *call) {
    lower_layer(call, &(cell_kind){1, 1, {"Tanh"}, advance_rnn}, false);
}

static void lower_gru(op_call *call) {
    lower_layer(call, &(cell_kind){GRU_GATES, 1, {"Sigmoid", "Tanh"}, advance_gru},
                attribute_int(call, "linear_before_reset"));
}

static void lower_lstm(op_call *call) {
    lower_layer(call, &(cell_kind){LSTM_GATES, 2, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm},
                false);
}

// clang-format off
#define LAYER_INPUTS                                                                               \
    {"X"}, {"W"}, {"R"}, {"B", .use = FRIT_OPTIONAL},                                              \
    {"sequence_lens", DTYPE_BIT(FRIT_I32), FRIT_OPTIONAL}, {"initial_h", .use = FRIT_OPTIONAL}
#define LAYER_ATTRIBUTES                                                                           \
    {"activation_alpha", FRIT_ATTR_FLOATS}, {"activation_beta", FRIT_ATTR_FLOATS},                 \
    {"activations", FRIT_ATTR_STRINGS}, {"clip", FRIT_ATTR_FLOAT},                                 \
    {"direction", FRIT_ATTR_STRING, .choices = {"forward", "reverse", "bidirectional"}},           \
    {"hidden_size"}, {"layout"}
// clang-format on
#define LAYER_DOC                                                                                  \
    "`Y` is zero past the end of a sequence, and an empty sequence ends with states of zero. "     \
    "Without an alpha or a beta, `Affine` takes 1 and 0, and `ScaledTanh` 1 and 1."

const op_def recurrent_ops[] = {
    {"RNN", .inputs = {LAYER_INPUTS}, .outputs = {"Y", "Y_h"}, .types = FLOATS,
     .attributes = {LAYER_ATTRIBUTES}, .doc = LAYER_DOC, .lower = lower_rnn},
    {"GRU", .inputs = {LAYER_INPUTS}, .outputs = {"Y", "Y_h"}, .types = FLOATS,
     .attributes = {LAYER_ATTRIBUTES, {"linear_before_reset"}}, .doc = LAYER_DOC,
     .lower = lower_gru},
    {"LSTM",
     .inputs = {LAYER_INPUTS, {"initial_c", .use = FRIT_OPTIONAL}, {"P", .use = FRIT_OPTIONAL}},
     .outputs = {"Y", "Y_h", "Y_c"}, .types = FLOATS,
     .attributes = {LAYER_ATTRIBUTES, {"input_forget"}},
     .doc = LAYER_DOC " `clip` limits the four gates' inputs and leaves the cell state as it is. "
                      "With `input_forget`, the forget gate is 1 minus the input gate.",
     .lower = lower_lstm},
    {0},
};
