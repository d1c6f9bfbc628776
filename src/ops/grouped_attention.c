/* ONNX Runtime's GroupQueryAttention. */
#include "ops/grouped_cache.h"
#include "ops/microsoft_rotary.h"
#include "ops/quantize.h"

#include <math.h>

static heads grouped_heads(const op_call *call) {
    buffer **in = call->in;
    expr count = size_attribute(call, "num_heads", 1),
         groups = size_attribute(call, "kv_num_heads", 1);
    require_rank(call, QUERY, 3, 3);
    for (int input = KEY; in[KEY] && input <= VALUE; input++) {
        require_rank(call, input, 3, 3);
        matching_size(in[input], 0, in[QUERY], 0);
        matching_size(in[input], 1, in[QUERY], 1);
    }
    heads all = {in[QUERY], in[KEY], in[VALUE]};
    if (!in[KEY]) {
        expr size =
            equal_share(call->r, in[QUERY]->shape.at[2], add(count, times(groups, 2)), "features");
        all = unpacked(in[QUERY], (expr[]){mul(count, size), mul(groups, size), mul(groups, size)});
    }
    all.queries = heads_first(all.queries, count);
    all.keys = heads_first(all.keys, groups);
    all.values = heads_first(all.values, groups);
    return all;
}

static buffer *normalised_heads(const op_call *call, buffer *x, int input) {
    if (!call->in[input]) return x;
    require_row_of(call->in[input], x);
    const char *name = input == QUERY_NORM ? "q_norm_epsilon" : "k_norm_epsilon";
    if (!node_attribute(call->node, name)) name = "qk_norm_epsilon";
    attribute settings[] = {{"epsilon", FRIT_ATTR_FLOAT, .real = attribute_float(call, name)}, {0}};
    return apply_operator(call, "RMSNormalization", BUFFERS(x, call->in[input]), settings).at[0];
}

static heads rotated_heads(const op_call *call, heads all, progress step) {
    if (!call->in[COSINE_TABLE]) REJECT(call, "do_rotary needs \"cos_cache\" and \"sin_cache\"");
    rotation by = rotation_by(call, COSINE_TABLE, "rotary_interleaved");
    dims tokens = {2, {all.queries->shape.at[BATCH], step.tokens}};
    if (call->in[POSITION_IDS]) {
        by.positions = token_positions(call->in[POSITION_IDS], tokens, step.is_prompt);
    } else {
        stage *s = stage_begin(call->r, tokens);
        expr token = s->index.at[1], position = add(past_length(step, s), token);
        /* Padding may lie past the end of the tables. */
        if (step.counts)
            position = choose(less(token, new_count(step, s)), position, zero_like(token));
        by.positions = stage_end(s, FRIT_I64, cast(position, FRIT_I64));
    }
    all.queries = rotated(all.queries, TOKEN, by);
    all.keys = rotated(all.keys, TOKEN, by);
    return all;
}

/* At a point of the scores. */
static expr key_position(progress step, const stage *s) {
    return add(first_cached(step, s), s->index.at[FEATURE]);
}

/* `hidden` stands for the score of a key that a query does not see. */
static buffer *scores_in_reach(const op_call *call, const buffer *scores, progress step,
                               double hidden) {
    expr window = size_attribute(call, "local_window_size", -1);
    bool causal = attribute_int(call, "causal");
    if (window->low >= 0 && !causal) REJECT(call, "a local window needs attribute \"causal\"");
    stage *s = stage_begin(call->r, scores->shape);
    expr query = add(past_length(step, s), s->index.at[TOKEN]), key = key_position(step, s);
    expr end = full_length(step, s);
    expr seen = less(key, causal ? minimum(end, plus(query, 1)) : end);
    if (window->low >= 0) seen = both(seen, less(sub(query, window), key));
    return end_hiding(s, scores, seen, hidden);
}

/* A sink is the score of one more key, which has no value. */
static buffer *weights_with_sinks(const op_call *call, buffer *scores) {
    routine *r = call->r;
    const buffer *sinks = call->in[HEAD_SINKS];
    if (!sinks && attribute_int(call, "smooth_softmax") != 1)
        return softmax(scores, FEATURE, scores->dtype, true);
    if (sinks) {
        require_rank(call, HEAD_SINKS, 1, 1);
        matching_size(sinks, 0, scores, HEAD);
    }
    expr zero = size_of(r, 0);
    stage *s = stage_begin(r, collapsed(r, scores->shape, 1u << FEATURE));
    buffer *extra = stage_end(s, scores->dtype,
                              sinks ? load(sinks, dims_part(s->index, HEAD, TOKEN))
                                    : cast(zero, scores->dtype));
    buffer *all = concatenated((buffer *[]){scores, extra}, 2, FEATURE);
    return part_along(softmax(all, FEATURE, all->dtype, true), FEATURE, zero,
                      scores->shape.at[FEATURE]);
}

/* It has a column for each position, and may have more. */
static buffer *bias_of_keys(const op_call *call, progress step, dims scores) {
    expr keys = step.total;
    buffer *bias = call->in[KEY_BIAS];
    if (!bias) return NULL;
    require_rank(call, KEY_BIAS, 4, 4);
    expr covered = bias->shape.at[FEATURE];
    require(call->r, less_equal(keys, covered),
            "attention_bias covers " DETAIL " keys, but there are " DETAIL,
            (details){{covered, keys}});
    if (!step.stride) return part_along(bias, FEATURE, zero_like(keys), keys);
    dims all = dims_with(scores, FEATURE, covered);
    buffer everywhere = shaped_like(bias, all);
    require_broadcasts_to(bias, &everywhere);
    stage *s = stage_begin(call->r, scores);
    expr key = key_position(step, s);
    dims place = broadcast_index(bias->shape, all, dims_with(s->index, FEATURE, key));
    return stage_end(s, bias->dtype, zero_unless(less(key, covered), load(bias, place)));
}

enum { NO_SCORES, BEFORE_SOFTMAX, AFTER_SOFTMAX };

static void check_grouped_attention(const op_call *call) {
    buffer **in = call->in;
    int shown = bounded_attribute(call, "qk_output", NO_SCORES, AFTER_SOFTMAX);
    refuse_if(call, shown && attribute_int(call, "sliding_window_cache"),
              "qk_output with a sliding cache");
    require_together(call, KEY, VALUE);
    require_together(call, CACHED_KEYS, CACHED_VALUES);
    require_together(call, COSINE_TABLE, SINE_TABLE);
    require_together(call, QUERY_NORM, KEY_NORM);
    for (int input = CACHED_KEYS; input <= CACHED_VALUES; input++)
        if (in[input]) require_rank(call, input, 4, 4);
}

static void lower_grouped_attention(op_call *call) {
    check_grouped_attention(call);
    heads all = grouped_heads(call);
    progress step = progress_of(call, all.queries->shape);
    all.queries = normalised_heads(call, all.queries, QUERY_NORM);
    all.keys = normalised_heads(call, all.keys, KEY_NORM);
    if (attribute_int(call, "do_rotary")) all = rotated_heads(call, all, step);
    cache_update keys = cache_with(call, CACHED_KEYS, all.keys, step);
    cache_update values = cache_with(call, CACHED_VALUES, all.values, step);
    buffer *scores =
        capped_scores(call, scores_of(call, (heads){all.queries, keys.seen, values.seen}));
    scores = biased_scores(scores, bias_of_keys(call, step, scores->shape));
    buffer *weights = weights_with_sinks(call, scores_in_reach(call, scores, step, -INFINITY));
    give(call, heads_joined(mixed_values(weights, values.seen, call->dtype)));
    give(call, keys.present);
    give(call, values.present);
    int64_t shown = attribute_int(call, "qk_output");
    if (shown)
        give(call,
             converted(shown == AFTER_SOFTMAX ? weights : scores_in_reach(call, scores, step, 0),
                       call->dtype));
}

// clang-format off
#define CACHE(name) {name, FLOATS | BYTE_TYPES | FLOAT8S, FRIT_OPTIONAL}
#define QUANTISATION(name) {name, FRIT_ATTR_STRING, .choices = {"NONE", "PER_TENSOR", "PER_CHANNEL"}}
// clang-format on

const op_def grouped_attention_ops[] = {
    {"GroupQueryAttention", MICROSOFT,
     .inputs = {{"query"},
                OPEN("key"),
                OPEN("value"),
                CACHE("past_key"),
                CACHE("past_value"),
                {"seqlens_k", DTYPE_BIT(FRIT_I32)},
                {"total_sequence_length", DTYPE_BIT(FRIT_I32)},
                OPEN("cos_cache"),
                OPEN("sin_cache"),
                {"position_ids", I64_ONLY, FRIT_OPTIONAL},
                OPEN("attention_bias"),
                OPEN("head_sink"),
                {"k_scale", FLOATS, FRIT_OPTIONAL},
                {"v_scale", FLOATS, FRIT_OPTIONAL},
                OPEN("q_norm_weight"),
                OPEN("k_norm_weight"),
                OPEN_INDICES("query_seqlens")},
     .outputs = {"output", "present_key", "present_value", "output_qk"}, .types = FLOATS,
     .attributes = {HEADS,
                    {"kv_num_heads", .required = true},
                    {"causal", FRIT_ATTR_INT, 1},
                    {"local_window_size", FRIT_ATTR_INT, -1},
                    {"softcap", FRIT_ATTR_FLOAT},
                    {"smooth_softmax", FRIT_ATTR_INT, -1},
                    {"do_rotary"},
                    {"rotary_interleaved"},
                    {"qk_norm_epsilon", FRIT_ATTR_FLOAT, 1e-6F},
                    {"q_norm_epsilon", FRIT_ATTR_FLOAT},
                    {"k_norm_epsilon", FRIT_ATTR_FLOAT},
                    {"qk_output"},
                    {"sliding_window_cache"},
                    QUANTISATION("k_quant_type"),
                    QUANTISATION("v_quant_type"),
                    {"kv_cache_bit_width"}},
     .doc = "The present cache is a new tensor with zeros after each sequence's new tokens. It is "
            "as long as the past one, or unless it slides as `total_sequence_length` if that is "
            "more. A quantised cache is i8, or u8 with two values of 4 bits in a byte, and new "
            "tokens too are read from it. A cache of 8-bit floats, and `qk_output` with a sliding "
            "cache, are refused.",
     .lower = lower_grouped_attention},
    {0},
};
