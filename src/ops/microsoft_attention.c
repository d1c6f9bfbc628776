/* ONNX Runtime's Attention, QAttention and MultiHeadAttention. */
#include "ops/microsoft_heads.h"
#include "ops/quantize.h"

#include <math.h>

/* The tensor at one index of an axis, which it then lacks. */
static buffer *picked(buffer *source, int axis, int index) {
    routine *r = source->owner;
    return reshaped(part_along(source, axis, size_of(r, index), size_of(r, 1)),
                    dims_without(source->shape, 1u << axis));
}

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
    expr before_end = less(key, integer_at(list, entry));
    if (is_false(has_starts)) return before_end;
    return both(before_end,
                less_equal(zero_unless(has_starts, integer_at(list, add(batch, entry))), key));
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
        scores = end_hiding(
            s, scores, less_equal(s->index.at[FEATURE], add(s->index.at[TOKEN], past)), -INFINITY);
    }
    buffer *weights = softmax(scores, FEATURE, scores->dtype, false);
    give(call, heads_joined(mixed_values(weights, all.values, call->dtype)));
    return scores;
}

static heads projected_heads(const op_call *call, buffer *projected) {
    routine *r = call->r;
    const int64_t *listed = sizes_attribute(call, "qkv_hidden_sizes", 3, 1);
    expr widths[3], count = size_attribute(call, "num_heads", 1);
    if (listed)
        for (int i = 0; i < 3; i++) widths[i] = size_of(r, listed[i]);
    else
        widths[0] = widths[1] = widths[2] =
            equal_share(r, projected->shape.at[2], size_of(r, 3), "columns of weights");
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

enum { HEAD_BIAS = VALUE + 1, KEY_MASK, KEY_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };

/* A cache of a fixed length, with the fresh tokens from row `past` on. */
static buffer *written_at(const op_call *call, int input, const buffer *fresh, expr past) {
    require_rank(call, input, 4, 4);
    const buffer *cache = call->in[input];
    expr rows = cache->shape.at[TOKEN], length = add(past, fresh->shape.at[TOKEN]);
    require_shape(call, input, dims_with(fresh->shape, TOKEN, rows));
    require(call->r, less_equal(length, rows),
            "the cache holds " DETAIL " tokens, but there are " DETAIL, (details){{rows, length}});
    stage *s = stage_begin(call->r, cache->shape);
    expr token = sub(s->index.at[TOKEN], past), is_fresh = in_range(token, fresh->shape.at[TOKEN]);
    return stage_end(s, cache->dtype,
                     choose(is_fresh,
                            guarded(load(fresh, dims_with(s->index, TOKEN, token)), is_fresh),
                            load(cache, s->index)));
}

/* The first `length` tokens of each batch entry. In a beam search, those of the past lie in the
 * entries of the beams that they came from. */
static buffer *along_beams(const op_call *call, buffer *cache, expr past, expr length) {
    routine *r = call->r;
    buffer *used = part_along(cache, TOKEN, zero_like(length), length);
    const buffer *beams = call->in[BEAMS];
    if (!beams) return used;
    require_rank(call, BEAMS, 3, 3);
    expr width = at_least_one(beams->shape.at[1]), batch = cache->shape.at[BATCH];
    require_shape(
        call, BEAMS,
        (dims){3, {equal_share(r, batch, width, "batch entries"), width, cache->shape.at[TOKEN]}});
    stage *s = stage_begin(r, (dims){2, {batch, past}});
    expr entry = s->index.at[0], search = floor_div(entry, width);
    expr beam = load_index(beams, (dims){3, {search, mod(entry, width), s->index.at[1]}}, width);
    const buffer *sources = stage_end(s, FRIT_I64, cast(add(mul(search, width), beam), FRIT_I64));

    s = stage_begin(r, used->shape);
    expr token = s->index.at[TOKEN], is_past = less(token, past);
    entry = s->index.at[BATCH];
    expr source = cast(guarded(load(sources, (dims){2, {entry, token}}), is_past), DTYPE_INDEX);
    return stage_end(s, used->dtype,
                     load(used, dims_with(s->index, BATCH, choose(is_past, source, entry))));
}

static void lower_multi_head_attention(op_call *call) {
    buffer **in = call->in;
    bool is_shared = in[PAST_KEY] && in[PAST_LENGTH];
    refuse_if(call, in[BEAMS] && in[PAST_KEY] && !is_shared,
              "cache_indirection without past_sequence_length");
    require_together(call, PAST_KEY, PAST_VALUE);
    heads all = given_heads(call), biases = {0};
    if (in[HEAD_BIAS]) {
        require_rank(call, HEAD_BIAS, 1, 1);
        biases = unpacked(in[HEAD_BIAS], (expr[]){hidden_size(all.queries), hidden_size(all.keys),
                                                  hidden_size(all.values)});
    }
    all.queries = biased_heads(call, all.queries, biases.queries);
    buffer *keys = biased_heads(call, all.keys, biases.keys);
    buffer *values = biased_heads(call, all.values, biases.values);
    expr past = size_of(call->r, 0);
    if (is_shared) {
        past = size_input(call, PAST_LENGTH);
        expr length = add(past, keys->shape.at[TOKEN]);
        keys = written_at(call, PAST_KEY, keys, past);
        values = written_at(call, PAST_VALUE, values, past);
        all.keys = along_beams(call, keys, past, length);
        all.values = along_beams(call, values, past, length);
    } else {
        all.keys = keys = after_past(call, PAST_KEY, keys);
        all.values = values = after_past(call, PAST_VALUE, values);
        if (in[PAST_KEY]) past = in[PAST_KEY]->shape.at[TOKEN];
    }
    matching_size(all.queries, HEAD, all.keys, HEAD);
    buffer *scores = attend(call, all, in[KEY_MASK], in[KEY_BIAS], past);
    give(call, keys);
    give(call, values);
    give(call, converted(scores, call->dtype));
}

// clang-format off
#define MASKING {"unidirectional"}, {"mask_filter_value", FRIT_ATTR_FLOAT, -10000}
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
     .doc = "With `past_sequence_length`, the present is a new tensor as long as the past. Without "
            "it, `cache_indirection` of a past is refused. It applies to any number of queries, in "
            "ONNX Runtime only to one. Keys and values of rank 4 get no bias. `qk` holds the "
            "masked scores before their softmax.",
     .lower = lower_multi_head_attention},
    {0},
};
