/* ONNX Runtime's GroupQueryAttention, which keeps a cache for sequences of different lengths. */
#include "ops/microsoft_heads.h"
#include "ops/microsoft_rotary.h"
#include "ops/quantize.h"

// clang-format off
enum {
    CACHED_KEYS = VALUE + 1, CACHED_VALUES, LAST_KEYS, TOTAL_LENGTH, COSINE_TABLE, SINE_TABLE,
    POSITION_IDS, KEY_BIAS, HEAD_SINKS, KEY_SCALE, VALUE_SCALE, QUERY_NORM, KEY_NORM, QUERY_LENGTHS,
};
// clang-format on

/* Where a step stands in the sequences of its batch. */
typedef struct progress {
    expr tokens, total;    /* that are new; and with those of the longest past */
    expr is_prompt;        /* there is no past, and shorter sequences are padded at their ends */
    const buffer *lengths; /* for each entry, with the new tokens */
} progress;

static progress progress_of(const op_call *call, dims queries) {
    routine *r = call->r;
    buffer *last_keys = call->in[LAST_KEYS], *cache = call->in[CACHED_KEYS];
    expr tokens = queries.at[TOKEN], batch = queries.at[BATCH];
    expr total = valid_size(r, scalar_size(scalar_input(call, TOTAL_LENGTH)),
                            "input \"total_sequence_length\"");
    require(r, less_equal(tokens, total),
            "total_sequence_length is " DETAIL ", but " DETAIL " tokens are new",
            (details){{total, tokens}});
    expr count = element_count(r, last_keys->shape), is_prompt = equal(tokens, total);
    require(r, equal(count, batch), "seqlens_k has " DETAIL " elements for a batch of " DETAIL,
            (details){{count, batch}});
    last_keys = reshaped(last_keys, (dims){1, {batch}});
    expr lowest = choose(is_prompt, zero_like(total), tokens);
    expr highest = cache ? minimum(total, add(cache->shape.at[TOKEN], tokens)) : tokens;
    stage *s = stage_begin(r, last_keys->shape);
    expr length = plus(load_size(last_keys, s->index.at[0]), 1);
    length = checked(both(less_equal(lowest, length), less_equal(length, highest)), length,
                     "seqlens_k gives a sequence " DETAIL " tokens; expected " DETAIL " to " DETAIL,
                     (details){{length, lowest, highest}});
    return (progress){tokens, total, is_prompt, stage_end(s, FRIT_I64, cast(length, FRIT_I64))};
}

/* The tokens before the new ones, in the batch entry at the stage's point. */
static expr past_length(progress step, const stage *s) {
    expr past = sub(load_size(step.lengths, s->index.at[BATCH]), step.tokens);
    return maximum(past, zero_like(past));
}

/* The past of each entry, then its new tokens, then zeros. */
static buffer *cache_with(const op_call *call, int input, buffer *fresh, progress step) {
    const buffer *cache = call->in[input];
    expr capacity = step.total;
    if (cache) {
        for (int axis = 0; axis < 4; axis++)
            if (axis != TOKEN) matching_size(cache, axis, fresh, axis);
        capacity = maximum(capacity, matching_size(call->in[CACHED_KEYS], TOKEN, cache, TOKEN));
    }
    stage *s = stage_begin(call->r, dims_with(fresh->shape, TOKEN, capacity));
    expr token = sub(s->index.at[TOKEN], past_length(step, s));
    expr value =
        zero_unless(in_range(token, step.tokens), load(fresh, dims_with(s->index, TOKEN, token)));
    if (cache && !is_number(cache->shape.at[TOKEN], 0))
        value =
            choose(is_negative(token), guarded(load(cache, s->index), is_negative(token)), value);
    return stage_end(s, fresh->dtype, value);
}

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
    attribute settings[] = {
        {"epsilon", FRIT_ATTR_FLOAT, .real = attribute_float(call, "qk_norm_epsilon")}, {0}};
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
        by.positions =
            stage_end(s, FRIT_I64, cast(add(past_length(step, s), s->index.at[1]), FRIT_I64));
    }
    all.queries = rotated(all.queries, TOKEN, by);
    all.keys = rotated(all.keys, TOKEN, by);
    return all;
}

static buffer *scores_in_reach(const op_call *call, const buffer *scores, progress step) {
    expr window = size_attribute(call, "local_window_size", -1);
    bool causal = attribute_int(call, "causal");
    if (window->low >= 0 && !causal) REJECT(call, "a local window needs attribute \"causal\"");
    stage *s = stage_begin(call->r, scores->shape);
    expr query = add(past_length(step, s), s->index.at[TOKEN]), key = s->index.at[FEATURE];
    expr end = load_size(step.lengths, s->index.at[BATCH]);
    expr seen = less(key, causal ? minimum(end, plus(query, 1)) : end);
    if (window->low >= 0) seen = both(seen, less(sub(query, window), key));
    return end_hiding(s, scores, seen);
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

/* It may be as long as the cache. */
static buffer *bias_of_keys(const op_call *call, expr keys) {
    buffer *bias = call->in[KEY_BIAS];
    if (!bias) return NULL;
    require_rank(call, KEY_BIAS, 4, 4);
    expr covered = bias->shape.at[FEATURE];
    require(call->r, less_equal(keys, covered),
            "attention_bias covers " DETAIL " keys, but there are " DETAIL,
            (details){{covered, keys}});
    return part_along(bias, FEATURE, zero_like(keys), keys);
}

static void check_grouped_attention(const op_call *call) {
    buffer **in = call->in;
    refuse_if(call,
              in[KEY_SCALE] || in[VALUE_SCALE] || attribute_int(call, "k_quant_type") ||
                  attribute_int(call, "v_quant_type"),
              "a quantised cache");
    refuse_if(call, attribute_int(call, "sliding_window_cache"), "sliding_window_cache");
    refuse_if(call, attribute_int(call, "qk_output"), "qk_output");
    refuse_if(call, in[QUERY_LENGTHS], "query_seqlens");
    require_together(call, KEY);
    require_together(call, CACHED_KEYS);
    require_together(call, COSINE_TABLE);
    require_together(call, QUERY_NORM);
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
    buffer *keys = cache_with(call, CACHED_KEYS, all.keys, step);
    buffer *values = cache_with(call, CACHED_VALUES, all.values, step);
    all.keys = part_along(keys, TOKEN, zero_like(step.total), step.total);
    all.values = part_along(values, TOKEN, zero_like(step.total), step.total);
    buffer *scores = capped_scores(call, scores_of(call, all));
    scores = scores_in_reach(call, biased_scores(scores, bias_of_keys(call, step.total)), step);
    give(call,
         heads_joined(mixed_values(weights_with_sinks(call, scores), all.values, call->dtype)));
    give(call, keys);
    give(call, values);
}

// clang-format off
#define QUANTISATION(name) {name, FRIT_ATTR_STRING, .choices = {"NONE", "PER_TENSOR", "PER_CHANNEL"}}
// clang-format on

const op_def grouped_attention_ops[] = {
    {"GroupQueryAttention", MICROSOFT,
     .inputs = {{"query"},
                OPEN("key"),
                OPEN("value"),
                OPEN("past_key"),
                OPEN("past_value"),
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
     .outputs = {"output", "present_key", "present_value"}, .types = FLOATS,
     .attributes = {HEADS,
                    {"kv_num_heads", .required = true},
                    {"causal", FRIT_ATTR_INT, 1},
                    {"local_window_size", FRIT_ATTR_INT, -1},
                    {"softcap", FRIT_ATTR_FLOAT},
                    {"smooth_softmax", FRIT_ATTR_INT, -1},
                    {"do_rotary"},
                    {"rotary_interleaved"},
                    {"qk_norm_epsilon", FRIT_ATTR_FLOAT, 1e-6F},
                    {"qk_output"},
                    {"sliding_window_cache"},
                    QUANTISATION("k_quant_type"),
                    QUANTISATION("v_quant_type"),
                    {"kv_cache_bit_width"}},
     .doc = "The present cache is a new tensor, as long as the past one or as "
            "`total_sequence_length` if that is more, with zeros after each sequence's new tokens. "
            "A quantised cache, `sliding_window_cache`, `qk_output`, `query_seqlens` and separate "
            "epsilons for queries and keys are refused.",
     .lower = lower_grouped_attention},
    {0},
};
