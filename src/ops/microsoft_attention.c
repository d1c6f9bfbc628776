/* The attention operators of ONNX Runtime, from the steps of ONNX's own. */
#include "ops/attention.h"
#include "ops/quantize.h"

#include <math.h>

/* ---- Shared steps ---- */

typedef struct heads {
    buffer *queries, *keys, *values;
} heads;

static buffer *heads_first(buffer *x, expr count) { return heads_swapped(heads_apart(x, count)); }

/* The next `width` features, from `*first` on. */
static buffer *next_part(buffer *packed, expr *first, expr width) {
    buffer *part = part_along(packed, packed->shape.rank - 1, *first, width);
    *first = add(*first, width);
    return part;
}

/* Queries, keys and values that lie side by side on the last axis. */
static heads unpacked(buffer *packed, const expr widths[3]) {
    expr found = packed->shape.at[packed->shape.rank - 1], first = zero_like(found);
    expr wanted = add(add(widths[0], widths[1]), widths[2]);
    require(packed->owner, equal(found, wanted),
            "queries, keys and values are packed in " DETAIL " features; expected " DETAIL,
            (details){{found, wanted}});
    heads parts;
    parts.queries = next_part(packed, &first, widths[0]);
    parts.keys = next_part(packed, &first, widths[1]);
    parts.values = next_part(packed, &first, widths[2]);
    return parts;
}

/* The tensor at one index of an axis, which it then lacks. */
static buffer *picked(buffer *source, int axis, int index) {
    routine *r = source->owner;
    return reshaped(part_along(source, axis, size_of(r, index), size_of(r, 1)),
                    dims_without(source->shape, 1u << axis));
}

static void require_together(const op_call *call, int first) {
    if (!call->in[first] != !call->in[first + 1])
        REJECT(call, "inputs \"%s\" and \"%s\" go together", call->def->inputs[first].name,
               call->def->inputs[first + 1].name);
}

/* A scale of 0 stands for the default. */
static buffer *scores_of(const op_call *call, heads all) {
    matching_size(all.keys, HEAD, all.values, HEAD);
    return scaled_scores(call, all.queries, all.keys, attribute_float(call, "scale") != 0);
}

static buffer *biased_scores(buffer *scores, const buffer *bias) {
    if (!bias) return scores;
    require_broadcasts_to(bias, scores);
    stage *s = stage_begin(scores->owner, scores->shape);
    return stage_end(s, scores->dtype, add(load_at(s, scores), load_at(s, bias)));
}

static buffer *end_hiding(stage *s, const buffer *scores, expr seen) {
    expr score = load_at(s, scores);
    return stage_end(s, scores->dtype, choose(seen, score, number(score, -INFINITY)));
}

static expr load_size(const buffer *list, expr position) {
    return cast(load(list, (dims){1, {position}}), DTYPE_INDEX);
}

/* ---- Attention and MultiHeadAttention ---- */

/* A list has where the keys of each batch entry end; if it is twice as long as the batch, also
 * where they start. The third form adds offsets that follow from those ends. */
static expr listed_key(const buffer *list, const stage *s) {
    expr batch = s->shape.at[BATCH], length = list->shape.at[0];
    expr entry = s->index.at[BATCH], key = s->index.at[FEATURE];
    expr has_starts = equal(length, times(batch, 2));
    require(
        list->owner,
        either(has_starts, either(equal(length, batch), equal(length, plus(times(batch, 3), 2)))),
        "the mask lists " DETAIL " positions for a batch of " DETAIL
        "; expected batch, 2 * batch or 3 * batch + 2",
        (details){{length, batch}});
    expr before_end = less(key, load_size(list, entry));
    if (is_false(has_starts)) return before_end;
    return both(before_end,
                less_equal(zero_unless(has_starts, load_size(list, add(batch, entry))), key));
}

/* A mask of flags, with the four axes of the scores. */
static buffer *flags_for(buffer *mask, dims scores, expr past) {
    routine *r = mask->owner;
    const expr *sizes = mask->shape.at;
    int rank = mask->shape.rank;
    expr one = size_of(r, 1);
    if (rank < 4)
        return reshaped(mask,
                        (dims){4, {sizes[0], one, rank == 3 ? sizes[1] : one, sizes[rank - 1]}});
    expr keys = scores.at[FEATURE], needed = maximum(keys, add(past, scores.at[TOKEN]));
    expr covered = minimum(sizes[TOKEN], sizes[FEATURE]);
    require(r, less_equal(needed, covered),
            "the mask covers " DETAIL " tokens, but there are " DETAIL,
            (details){{covered, needed}});
    return part_along(part_along(mask, TOKEN, past, scores.at[TOKEN]), FEATURE, size_of(r, 0),
                      keys);
}

/* What a mask adds to the scores: 0, or "mask_filter_value" for a key that is padding. */
static buffer *mask_penalties(const op_call *call, buffer *mask, const buffer *scores, expr past) {
    if (!mask) return NULL;
    if (mask->shape.rank < 1 || mask->shape.rank > 4)
        REJECT(call, "the mask is %s; expected rank 1 to 4", buffer_text(mask));
    buffer *flags = mask->shape.rank > 1 ? flags_for(mask, scores->shape, past) : NULL;
    stage *s =
        stage_begin(call->r, flags ? flags->shape
                                   : collapsed(call->r, scores->shape, axis_range(HEAD, FEATURE)));
    expr seen;
    if (flags) {
        /* One flag for all the keys changes no weight, but adding it would round the scores. */
        expr flag = load_at(s, flags), width = s->shape.at[FEATURE];
        seen = either(less(zero_like(flag), flag), equal(width, one_like(width)));
    } else {
        seen = listed_key(mask, s);
    }
    expr zero = cast(size_of(call->r, 0), scores->dtype);
    return stage_end(s, scores->dtype,
                     choose(seen, zero, number(zero, attribute_float(call, "mask_filter_value"))));
}

/* Gives the first output, and returns the scores before their softmax. `past` counts the keys that
 * come before the first query. */
static buffer *attend(op_call *call, heads all, buffer *mask, const buffer *bias, expr past) {
    buffer *scores = biased_scores(scores_of(call, all), bias);
    scores = biased_scores(scores, mask_penalties(call, mask, scores, past));
    if (attribute_int(call, "unidirectional")) {
        /* A lone query sees all the keys, also where they are another sequence's. */
        expr queries = scores->shape.at[TOKEN], keys = scores->shape.at[FEATURE];
        if (add(past, queries) != keys)
            past = choose(equal(queries, one_like(queries)), keys, past);
        stage *s = stage_begin(call->r, scores->shape);
        scores =
            end_hiding(s, scores, less_equal(s->index.at[FEATURE], add(s->index.at[TOKEN], past)));
    }
    buffer *weights = softmax(scores, FEATURE, scores->dtype, false);
    give(call, heads_joined(mixed_values(weights, all.values, call->dtype)));
    return scores;
}

static heads projected_heads(const op_call *call, buffer *projected) {
    routine *r = call->r;
    const attribute *listed = node_attribute(call->node, "qkv_hidden_sizes");
    expr widths[3], count = size_attribute(call, "num_heads", 1);
    if (listed) {
        expr_list sizes = buffer_constants(weight_buffer(r, listed->tensor));
        if (sizes.count != 3)
            REJECT(call, "attribute \"qkv_hidden_sizes\" has %d values; expected 3", sizes.count);
        for (int i = 0; i < 3; i++) {
            if (sizes.at[i]->low < 1 || sizes.at[i]->low > INT32_MAX)
                REJECT(call, "attribute \"qkv_hidden_sizes\" has %" PRId64 "; expected 1 to %d",
                       sizes.at[i]->low, INT32_MAX);
            widths[i] = sizes.at[i];
        }
    } else {
        widths[0] = widths[1] = widths[2] =
            equal_share(r, projected->shape.at[2], size_of(r, 3), "columns of weights");
    }
    heads flat = unpacked(projected, widths);
    flat.queries = heads_first(flat.queries, count);
    flat.keys = heads_first(flat.keys, count);
    flat.values = heads_first(flat.values, count);
    return flat;
}

/* Keys and values of the past and the present are stacked on a first axis of size 2. */
static void attend_projected(op_call *call, buffer *projected, buffer *mask, int past,
                             const buffer *bias) {
    routine *r = call->r;
    refuse_if(call, attribute_int(call, "past_present_share_buffer"), "past_present_share_buffer");
    refuse_if(call, attribute_int(call, "do_rotary"), "do_rotary");
    heads all = projected_heads(call, projected);
    buffer *earlier = call->in[past];
    if (earlier) {
        require_rank(call, past, 5, 5);
        require_length(call, past, 0, size_of(r, 2));
        all.keys = concatenated((buffer *[]){picked(earlier, 0, 0), all.keys}, 2, TOKEN);
        all.values = concatenated((buffer *[]){picked(earlier, 0, 1), all.values}, 2, TOKEN);
    }
    attend(call, all, mask, bias, earlier ? earlier->shape.at[1 + TOKEN] : size_of(r, 0));
    if (all.keys->shape.at[FEATURE] != all.values->shape.at[FEATURE]) return;
    dims layer = dims_join(r, (dims){1, {size_of(r, 1)}}, all.keys->shape);
    buffer *keys = reshaped(all.keys, layer);
    give(call, concatenated((buffer *[]){keys, reshaped(all.values, layer)}, 2, 0));
}

static void lower_attention(op_call *call) {
    enum { DATA, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    buffer **in = call->in;
    require_rank(call, DATA, 3, 3);
    require_rank(call, WEIGHTS, 2, 2);
    buffer *projected = with_bias(call, APPLY(call, "MatMul", in[DATA], in[WEIGHTS]), in[BIAS]);
    attend_projected(call, projected, in[MASK], PAST, in[SCORE_BIAS]);
}

static void lower_quantized_attention(op_call *call) {
    enum { DATA, WEIGHTS, BIAS, DATA_SCALE, WEIGHT_SCALE, MASK, DATA_ZERO, WEIGHT_ZERO, PAST };
    buffer **in = call->in;
    require_rank(call, DATA, 3, 3);
    require_rank(call, WEIGHTS, 2, 2);
    buffer *scale = scalar_input(call, DATA_SCALE);
    buffer *zero = in[DATA_ZERO] ? scalar_input(call, DATA_ZERO) : NULL;
    buffer *product = APPLY(call, "MatMulIntegerToFloat", in[DATA], in[WEIGHTS], scale,
                            in[WEIGHT_SCALE], zero, in[WEIGHT_ZERO]);
    attend_projected(call, with_bias(call, product, in[BIAS]), in[MASK], PAST, NULL);
}

enum { QUERY, KEY, VALUE };

/* From an input [batch, tokens, heads, parts, size], as [batch, tokens, heads * size]. */
static buffer *interleaved_part(const op_call *call, int input, int parts, int which) {
    require_rank(call, input, 5, 5);
    require_length(call, input, 2, size_attribute(call, "num_heads", 1));
    require_length(call, input, 3, size_of(call->r, parts));
    const expr *sizes = call->in[input]->shape.at;
    return reshaped(picked(call->in[input], 3, which),
                    (dims){3, {sizes[0], sizes[1], mul(sizes[2], sizes[4])}});
}

/* Queries have rank 3; keys and values have that too, or have their heads first already. */
static heads given_heads(const op_call *call) {
    buffer **in = call->in;
    heads all = {in[QUERY], in[KEY], in[VALUE]};
    if (!in[KEY] && in[VALUE]) REJECT(call, "input \"value\" needs input \"key\"");
    if (in[KEY])
        require_rank(call, QUERY, 3, 3);
    else
        all.queries = interleaved_part(call, QUERY, 3, 0);
    if (in[VALUE]) {
        int rank = in[KEY]->shape.rank == 4 ? 4 : 3;
        require_rank(call, KEY, rank, rank);
        require_rank(call, VALUE, rank, rank);
        return all;
    }
    int packed = in[KEY] ? KEY : QUERY, parts = in[KEY] ? 2 : 3;
    all.keys = interleaved_part(call, packed, parts, parts - 2);
    all.values = interleaved_part(call, packed, parts, parts - 1);
    return all;
}

static expr hidden_size(const buffer *x) {
    return x->shape.rank == 3 ? x->shape.at[2] : mul(x->shape.at[HEAD], x->shape.at[FEATURE]);
}

/* What has its heads first comes from a cache, and has its bias in it. */
static buffer *biased_heads(const op_call *call, buffer *x, buffer *bias) {
    if (x->shape.rank == 4) return x;
    return heads_first(with_bias(call, x, bias), size_attribute(call, "num_heads", 1));
}

static void lower_multi_head_attention(op_call *call) {
    enum { BIAS = VALUE + 1, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
    buffer **in = call->in;
    refuse_if(call, in[PAST_LENGTH] || in[BEAMS],
              "a shared cache (past_sequence_length, cache_indirection)");
    require_together(call, PAST_KEY);
    heads all = given_heads(call), biases = {0};
    if (in[BIAS]) {
        require_rank(call, BIAS, 1, 1);
        biases = unpacked(in[BIAS], (expr[]){hidden_size(all.queries), hidden_size(all.keys),
                                             hidden_size(all.values)});
    }
    all.queries = biased_heads(call, all.queries, biases.queries);
    all.keys = after_past(call, PAST_KEY, biased_heads(call, all.keys, biases.keys));
    all.values = after_past(call, PAST_VALUE, biased_heads(call, all.values, biases.values));
    matching_size(all.queries, HEAD, all.keys, HEAD);
    buffer *scores = attend(call, all, in[MASK], in[SCORE_BIAS],
                            in[PAST_KEY] ? in[PAST_KEY]->shape.at[TOKEN] : size_of(call->r, 0));
    give(call, all.keys);
    give(call, all.values);
    give(call, converted(scores, call->dtype));
}

/* ---- RotaryEmbedding ---- */

static buffer *end_positions(stage *s, expr position) {
    return stage_end(s, FRIT_I64,
                     checked(invert(is_negative(position)), position,
                             "a position is " DETAIL "; it cannot be negative",
                             (details){{position}}));
}

/* The positions [batch, tokens]: those of `ids`, but where `counts_on`, its first and so on. */
static buffer *token_positions(const buffer *ids, dims tokens, expr counts_on) {
    routine *r = ids->owner;
    expr count = element_count(r, ids->shape), fits = less(zero_like(count), count);
    expr each_has_one = bool_constant(r->pool, false);
    if (ids->shape.rank == 2)
        each_has_one =
            both(equal(ids->shape.at[0], tokens.at[0]), equal(ids->shape.at[1], tokens.at[1]));
    require(r, either(each_has_one, both(counts_on, fits)),
            "there are " DETAIL " position ids for a batch of " DETAIL " with " DETAIL " tokens",
            (details){{count, tokens.at[0], tokens.at[1]}});
    stage *s = stage_begin(r, tokens);
    dims index = {ids->shape.rank};
    expr zero = zero_like(count);
    for (int axis = 0; axis < index.rank; axis++)
        index.at[axis] = index.rank == 2 ? choose(counts_on, zero, s->index.at[axis]) : zero;
    return end_positions(
        s, add(load(ids, index), cast(choose(counts_on, s->index.at[1], zero), FRIT_I64)));
}

/* By the tables at input `cosines` and the one after it, which say how many features turn. */
static rotation rotation_by(const op_call *call, int cosines, const char *interleaved) {
    require_rank(call, cosines, 2, 2);
    require_rank(call, cosines + 1, 2, 2);
    return (rotation){call->in[cosines], call->in[cosines + 1],
                      .features = times(call->in[cosines]->shape.at[1], 2),
                      attribute_int(call, interleaved)};
}

static void lower_rotary_embedding(op_call *call) {
    enum { DATA, POSITIONS, COSINES };
    routine *r = call->r;
    refuse_if(call, attribute_int(call, "is_packed_batching"), "is_packed_batching");
    refuse_if(call, attribute_float(call, "scale") != 1, "a scale other than 1");
    rotation by = rotation_by(call, COSINES, "interleaved");
    buffer *x = call->in[DATA];
    int along = rank_of_heads(call) - 2;
    expr count = size_attribute(call, "num_heads", 0),
         features = size_attribute(call, "rotary_embedding_dim", 0);
    if (along == 1 && is_number(count, 0)) {
        if (!is_number(features, 0))
            REJECT(call, "attribute \"rotary_embedding_dim\" needs \"num_heads\"");
        count = equal_share(r, x->shape.at[2], by.features, "features");
        x = reshaped(x, (dims){4, {x->shape.at[0], x->shape.at[1], count, by.features}});
    } else if (along == 1) {
        x = heads_apart(x, count);
    }
    by.features = is_number(features, 0) ? x->shape.at[FEATURE] : features;
    const buffer *ids = call->in[POSITIONS];
    by.positions = token_positions(ids, (dims){2, {x->shape.at[0], x->shape.at[along]}},
                                   equal(element_count(r, ids->shape), size_of(r, 1)));
    give(call, reshaped(rotated(x, along, by), call->in[DATA]->shape));
}

/* ---- GroupQueryAttention ---- */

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
#define OPEN(name) {name, .use = FRIT_OPTIONAL}
#define OPEN_INDICES(name) {name, INDICES, FRIT_OPTIONAL}
#define HEADS {"num_heads", .required = true}, {"scale", FRIT_ATTR_FLOAT}
#define MASKING {"unidirectional"}, {"mask_filter_value", FRIT_ATTR_FLOAT, -10000}
#define QUANTISATION(name) {name, FRIT_ATTR_STRING, .choices = {"NONE", "PER_TENSOR", "PER_CHANNEL"}}
#define PROJECTED_REFUSALS "`past_present_share_buffer` and `do_rotary` are refused."
// clang-format on

const op_def microsoft_attention_ops[] = {
    {"Attention", MICROSOFT,
     .inputs = {{"input"},
                {"weights"},
                OPEN("bias"),
                OPEN_INDICES("mask_index"),
                OPEN("past"),
                OPEN("attention_bias"),
                OPEN_INDICES("past_sequence_length")},
     .outputs = {"output", "present"}, .types = FLOATS,
     .attributes = {HEADS,
                    MASKING,
                    {"qkv_hidden_sizes", FRIT_ATTR_INTS},
                    {"past_present_share_buffer"},
                    {"do_rotary"},
                    {"rotary_embedding_dim"}},
     .doc = PROJECTED_REFUSALS " There is no `present` where keys and values differ in size.",
     .lower = lower_attention},
    {"QAttention", MICROSOFT,
     .inputs = {{"input", BYTE_TYPES},
                {"weight", BYTE_TYPES},
                {"bias"},
                {"input_scale"},
                {"weight_scale"},
                OPEN_INDICES("mask_index"),
                {"input_zero_point", BYTE_TYPES, FRIT_OPTIONAL},
                {"weight_zero_point", BYTE_TYPES, FRIT_OPTIONAL},
                OPEN("past")},
     .outputs = {"output", "present"}, .types = SCALE_TYPES,
     .attributes = {HEADS, MASKING, {"past_present_share_buffer"}, {"do_rotary"}},
     .doc = PROJECTED_REFUSALS, .lower = lower_quantized_attention},
    {"MultiHeadAttention", MICROSOFT,
     .inputs = {{"query"},
                OPEN("key"),
                OPEN("value"),
                OPEN("bias"),
                OPEN_INDICES("key_padding_mask"),
                OPEN("attention_bias"),
                OPEN("past_key"),
                OPEN("past_value"),
                OPEN_INDICES("past_sequence_length"),
                OPEN_INDICES("cache_indirection")},
     .outputs = {"output", "present_key", "present_value", "qk"}, .types = FLOATS,
     .attributes = {HEADS, MASKING},
     .doc = "`past_sequence_length` and `cache_indirection` are refused. Keys and values of rank 4 "
            "get no bias. `qk` holds the masked scores before their softmax.",
     .lower = lower_multi_head_attention},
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
    {"RotaryEmbedding", MICROSOFT,
     .inputs = {{"input"}, {"position_ids", I64_ONLY}, {"cos_cache"}, {"sin_cache"}},
     .outputs = {"output"}, .types = FLOATS,
     .attributes = {{"interleaved"},
                    {"num_heads"},
                    {"rotary_embedding_dim"},
                    {"is_packed_batching"},
                    {"scale", FRIT_ATTR_FLOAT, 1}},
     .doc = "`is_packed_batching` and a `scale` other than 1 are refused.",
     .lower = lower_rotary_embedding},
    {0},
};
