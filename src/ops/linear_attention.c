/* Attention and convolution with a running state. */
#include "ops/repeat.h"

/* ---- LinearAttention ---- */

enum { QUERY, KEY, VALUE, PAST_STATE, DECAY, BETA };
enum { GATED_DELTA, LINEAR, GATED, DELTA };

typedef struct recurrence {
    const op_call *call;
    expr query_heads, key_heads, state_heads, output_heads;
    expr batch, length, key_width, value_width;
    buffer *retention; /* exp(decay), as [batch, length, state head, key width]; or NULL */
} recurrence;

/* Which of `fewer` heads serves one of `all`. */
static expr shared_head(expr head, expr all, expr fewer) {
    return floor_div(head, floor_div(all, fewer));
}

/* The steps below have stages whose first axes are the batch and a head. */
static expr load_token(const recurrence *self, const stage *s, int input, expr time, expr column) {
    return load(self->call->in[input], (dims){3, {s->index.at[0], time, column}});
}

static expr load_key(const recurrence *self, const stage *s, expr time, expr i) {
    expr head = shared_head(s->index.at[1], self->state_heads, self->key_heads);
    return load_token(self, s, KEY, time, add(mul(head, self->key_width), i));
}

static expr decayed(const recurrence *self, const stage *s, expr time, expr i, expr x) {
    if (!self->retention) return x;
    return mul(x, load(self->retention, (dims){4, {s->index.at[0], time, s->index.at[1], i}}));
}

/* What the token writes under its key, as [batch, state head, value width]. */
static buffer *written_value(const recurrence *self, expr time, const buffer *state) {
    const buffer *beta = self->call->in[BETA];
    stage *s = stage_begin(self->call->r, dims_without(state->shape, 1u << 2));
    expr head = s->index.at[1], j = s->index.at[2];
    expr value = load_token(self, s, VALUE, time, add(mul(head, self->value_width), j));
    if (!beta) return stage_end(s, FRIT_F32, value);
    expr i = stage_reduce(s, self->key_width);
    expr recalled = stage_dot(s, decayed(self, s, time, i, load_key(self, s, time, i)),
                              load(state, (dims){4, {s->index.at[0], head, i, j}}));
    expr column = choose(equal(beta->shape.at[2], self->state_heads), head, zero_like(head));
    return stage_end(s, FRIT_F32,
                     mul(load_token(self, s, BETA, time, column), sub(value, recalled)));
}

static buffer *next_state(const recurrence *self, expr time, const buffer *state) {
    const buffer *written = written_value(self, time, state);
    stage *s = stage_begin(self->call->r, state->shape);
    expr i = s->index.at[2];
    expr news = mul(load_key(self, s, time, i), load(written, dims_without(s->index, 1u << 2)));
    return stage_end(s, FRIT_F32, add(decayed(self, s, time, i, load(state, s->index)), news));
}

static buffer *read_out(const recurrence *self, expr time, const buffer *state) {
    expr heads = self->output_heads;
    stage *s = stage_begin(self->call->r, (dims){3, {self->batch, heads, self->value_width}});
    expr i = stage_reduce(s, self->key_width), head = s->index.at[1];
    expr column = add(mul(shared_head(head, heads, self->query_heads), self->key_width), i);
    dims place = {4,
                  {s->index.at[0], shared_head(head, heads, self->state_heads), i, s->index.at[2]}};
    return stage_end(s, FRIT_F32,
                     stage_dot(s, load_token(self, s, QUERY, time, column), load(state, place)));
}

static buffer_list build_token(const void *context, expr time, buffer_list carried) {
    const recurrence *self = context;
    arena *memory = self->call->r->memory;
    buffer *state = next_state(self, time, carried.at[0]);
    buffer *output = read_out(self, time, state);
    buffer_list results = {0};
    PUSH(memory, results, state);
    PUSH(memory, results, output);
    PUSH(memory, results, state);
    return results;
}

static void read_heads(recurrence *self) {
    const op_call *call = self->call;
    self->output_heads = self->query_heads = size_attribute(call, "q_num_heads", 1);
    self->state_heads = self->key_heads = size_attribute(call, "kv_num_heads", 1);
    equal_share(call->r, self->query_heads, self->key_heads, "query heads");
    expr value_heads = size_attribute(call, "v_num_heads", 0);
    if (is_number(value_heads, 0)) return;
    if (self->query_heads != self->key_heads)
        REJECT(call, "with \"v_num_heads\", \"q_num_heads\" and \"kv_num_heads\" must be equal");
    equal_share(call->r, value_heads, self->key_heads, "value heads");
    self->output_heads = self->state_heads = value_heads;
}

/* It has a column for each state head, or else `other_width` columns. */
static void require_gate(const recurrence *self, int input, bool needed, expr other_width) {
    const op_call *call = self->call;
    if (needed != (call->in[input] != NULL))
        REJECT(call, "its update rule %s input \"%s\"", needed ? "needs" : "takes no",
               call->def->inputs[input].name);
    if (!needed) return;
    require_rank(call, input, 3, 3);
    expr given = call->in[input]->shape.at[2];
    expr width = choose(equal(given, other_width), other_width, self->state_heads);
    require_shape(call, input, (dims){3, {self->batch, self->length, width}});
}

static void read_sizes(recurrence *self) {
    const op_call *call = self->call;
    routine *r = call->r;
    for (int input = QUERY; input <= VALUE; input++) require_rank(call, input, 3, 3);
    dims query = call->in[QUERY]->shape;
    expr values = call->in[VALUE]->shape.at[2];
    self->batch = query.at[0];
    self->length = query.at[1];
    self->key_width = equal_share(r, query.at[2], self->query_heads, "query columns");
    self->value_width = equal_share(r, values, self->state_heads, "value columns");
    require(r, less(size_of(r, 0), minimum(self->key_width, self->value_width)),
            "the heads of keys and values cannot be empty", (details){0});
    require_shape(call, KEY, dims_with(query, 2, mul(self->key_heads, self->key_width)));
    require_shape(call, VALUE, dims_with(query, 2, values));
    int64_t rule = attribute_int(call, "update_rule");
    require_gate(self, DECAY, rule == GATED || rule == GATED_DELTA,
                 mul(self->state_heads, self->key_width));
    require_gate(self, BETA, rule == DELTA || rule == GATED_DELTA, size_of(r, 1));
}

static buffer *retention_of(const recurrence *self) {
    dims shape = {4, {self->batch, self->length, self->state_heads, self->key_width}};
    stage *s = stage_begin(self->call->r, shape);
    expr head = s->index.at[2];
    expr column = choose(equal(self->call->in[DECAY]->shape.at[2], self->state_heads), head,
                         add(mul(head, self->key_width), s->index.at[3]));
    return stage_end(s, FRIT_F32, exponential(load_token(self, s, DECAY, s->index.at[1], column)));
}

static buffer *scaled_output(const recurrence *self, const buffer *stack) {
    routine *r = self->call->r;
    dims shape = {4, {self->batch, self->length, self->output_heads, self->value_width}};
    stage *s = stage_begin(r, shape);
    expr *at = s->index.at, value = load(stack, (dims){4, {at[1], at[0], at[2], at[3]}});
    double given = attribute_float(self->call, "scale");
    expr scale = given != 0 ? number(value, given)
                            : reciprocal(square_root(cast(self->key_width, FRIT_F32)));
    return reshaped(stage_end(s, self->call->dtype, mul(value, scale)),
                    (dims){3, {self->batch, self->length, mul(shape.at[2], shape.at[3])}});
}

static void lower_linear_attention(op_call *call) {
    routine *r = call->r;
    recurrence self = {call};
    read_heads(&self);
    read_sizes(&self);
    dims shape = {4, {self.batch, self.state_heads, self.key_width, self.value_width}};
    require_shape(call, PAST_STATE, shape);
    if (call->in[DECAY]) self.retention = retention_of(&self);
    buffer *past = call->in[PAST_STATE];
    stage *s = stage_begin(r, shape);
    buffer *first =
        stage_end(s, FRIT_F32, past ? load(past, s->index) : cast(size_of(r, 0), FRIT_F32));
    buffer_list results =
        take_steps(call, self.length, (buffer_list){&first, 1, 1}, build_token, &self);
    frit_dtype state_dtype = past ? past->dtype : call->dtype;
    give(call, scaled_output(&self, results.at[1]));
    give(call, converted(results.at[0], state_dtype));
    give(call, converted(transposed(results.at[2], (int[]){1, 0, 2, 3, 4}), state_dtype));
}

/* ---- CausalConvWithState ---- */

enum { SAMPLES, WEIGHT, BIAS, HISTORY };

static void lower_causal_convolution(op_call *call) {
    routine *r = call->r;
    buffer **in = call->in;
    require_rank(call, SAMPLES, 3, 3);
    require_rank(call, WEIGHT, 3, 3);
    dims shape = in[SAMPLES]->shape;
    expr taps = in[WEIGHT]->shape.at[2], dilation = size_attribute(call, "dilation", 1);
    require(r, less(size_of(r, 0), taps), "its kernel is empty", (details){0});
    dims history = dims_with(shape, 2, mul(maximum(plus(taps, -1), size_of(r, 0)), dilation));
    require_shape(call, WEIGHT, (dims){3, {shape.at[1], size_of(r, 1), taps}});
    require_shape(call, BIAS, dims_part(shape, 1, 2));
    require_shape(call, HISTORY, history);
    buffer *past = in[HISTORY] ? in[HISTORY] : filled(r, call->dtype, history, size_of(r, 0));
    const buffer *all = concatenated((buffer *[]){past, in[SAMPLES]}, 2, 2);

    stage *s = stage_begin(r, shape);
    expr tap = stage_reduce(s, taps), channel = s->index.at[1];
    expr sample = load(all, dims_with(s->index, 2, add(s->index.at[2], mul(tap, dilation))));
    expr z = stage_dot(s, load(in[WEIGHT], (dims){3, {channel, size_of(r, 0), tap}}), sample);
    if (in[BIAS]) z = add(z, load(in[BIAS], (dims){1, {channel}}));
    give(call,
         stage_end(s, call->dtype, attribute_int(call, "activation") ? mul(z, sigmoid(z)) : z));

    s = stage_begin(r, history);
    give(call, stage_end(s, call->dtype,
                         load(all, dims_with(s->index, 2, add(s->index.at[2], shape.at[2])))));
}

enum { UP_TO_F32 = FLOATS & ~DTYPE_BIT(FRIT_F64) };

const op_def linear_attention_ops[] = {
    {"LinearAttention", .since = 27,
     .inputs = {{"query"},
                {"key"},
                {"value"},
                {"past_state", UP_TO_F32, FRIT_OPTIONAL},
                {"decay", .use = FRIT_OPTIONAL},
                {"beta", .use = FRIT_OPTIONAL}},
     .outputs = {"output", "present_state", "states"}, .types = UP_TO_F32,
     .attributes = {{"chunk_size", .fallback = 64},
                    {"kv_num_heads", .required = true},
                    {"q_num_heads", .required = true},
                    {"v_num_heads"},
                    {"scale", FRIT_ATTR_FLOAT},
                    {"update_rule", FRIT_ATTR_STRING,
                     .choices = {"gated_delta", "linear", "gated", "delta"}}},
     .lower = lower_linear_attention},
    {"CausalConvWithState", .since = 27,
     .inputs = {{"input"},
                {"weight"},
                {"bias", .use = FRIT_OPTIONAL},
                {"past_state", .use = FRIT_OPTIONAL}},
     .outputs = {"output", "present_state"}, .types = UP_TO_F32,
     .attributes = {{"activation", FRIT_ATTR_STRING, .choices = {"none", "silu", "swish"}},
                    {"dilation", .fallback = 1}},
     .lower = lower_causal_convolution},
    {0},
};
