/* Attention, from the same steps that an exporter would spell out. */
#include "ops/attention.h"

#include <math.h>

/* ---- Steps ---- */

buffer *heads_apart(buffer *x, expr heads) {
    expr size = equal_share(x->owner, x->shape.at[2], heads, "features");
    return reshaped(x, (dims){4, {x->shape.at[0], x->shape.at[1], heads, size}});
}

buffer *heads_swapped(const buffer *x) { return transposed(x, (int[]){0, 2, 1, 3}); }

buffer *heads_joined(const buffer *x) {
    const expr *sizes = x->shape.at;
    return reshaped(heads_swapped(x),
                    (dims){3, {sizes[BATCH], sizes[TOKEN], mul(sizes[HEAD], sizes[FEATURE])}});
}

buffer *after_past(const op_call *call, int past, buffer *fresh) {
    if (!call->in[past]) return fresh;
    require_rank(call, past, 4, 4);
    return concatenated((buffer *[]){converted(call->in[past], fresh->dtype), fresh}, 2, TOKEN);
}

/* Each head of `left` times the head of `right` that it shares with its neighbours. */
static buffer *head_products(const buffer *left, const buffer *right, int summed,
                             frit_dtype dtype) {
    routine *r = left->owner;
    int kept = summed == TOKEN ? FEATURE : TOKEN;
    matching_size(left, BATCH, right, BATCH);
    expr depth = matching_size(left, FEATURE, right, summed);
    expr sharers = equal_share(r, left->shape.at[HEAD], right->shape.at[HEAD], "query heads");
    stage *s = stage_begin(r, dims_with(left->shape, FEATURE, right->shape.at[kept]));
    dims index = s->index;
    index.at[HEAD] = floor_div(index.at[HEAD], sharers);
    index.at[kept] = s->index.at[FEATURE];
    index.at[summed] = stage_reduce(s, depth);
    expr factor = load(left, dims_with(s->index, FEATURE, index.at[summed]));
    return stage_end(s, dtype, stage_dot(s, factor, cast(load(right, index), factor->type)));
}

buffer *scaled_scores(const op_call *call, const buffer *queries, const buffer *keys,
                      bool scaled_by_attribute) {
    buffer *products = head_products(queries, keys, FEATURE, dtype_computed(queries->dtype));
    stage *s = stage_begin(call->r, products->shape);
    expr score = load_at(s, products);
    expr scale = scaled_by_attribute
                     ? number(score, attribute_float(call, "scale"))
                     : reciprocal(square_root(cast(queries->shape.at[FEATURE], score->type)));
    return stage_end(s, score->type, mul(score, scale));
}

buffer *capped_scores(const op_call *call, buffer *scores) {
    double cap = attribute_float(call, "softcap");
    if (!(cap > 0)) return scores;
    stage *s = stage_begin(call->r, scores->shape);
    expr score = load_at(s, scores);
    expr squashed = hyperbolic_tangent(mul(score, number(score, 1 / cap)));
    return stage_end(s, score->type, mul(squashed, number(score, cap)));
}

buffer *mixed_values(const buffer *weights, const buffer *values, frit_dtype dtype) {
    return head_products(weights, values, TOKEN, dtype);
}

/* ---- Attention ---- */

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
enum { SCORES_RAW, SCORES_CAPPED, SCORES_MASKED, SCORES_NORMAL, SCORE_STEPS };

expr head_count(const op_call *call, const char *attribute_name) {
    if (!node_attribute(call->node, attribute_name))
        REJECT(call, "an input of rank 3 needs attribute \"%s\"", attribute_name);
    return size_attribute(call, attribute_name, 1);
}

int rank_of_heads(const op_call *call) {
    require_rank(call, 0, 3, 4);
    return call->in[0]->shape.rank;
}

static buffer *heads_first(const op_call *call, int input, const char *attribute_name) {
    int rank = rank_of_heads(call);
    require_rank(call, input, rank, rank);
    if (rank == 4) return call->in[input];
    return heads_swapped(heads_apart(call->in[input], head_count(call, attribute_name)));
}

/* Whether the key at the stage's point is near enough to its query, and is no padding. */
static expr within_reach(const op_call *call, const stage *s) {
    expr query = s->index.at[TOKEN], key = s->index.at[FEATURE];
    expr seen = bool_constant(call->r->pool, true);
    if (call->in[PAST_KEY]) query = add(query, call->in[PAST_KEY]->shape.at[TOKEN]);
    if (call->in[LENGTHS]) {
        expr length = load_integer(call->in[LENGTHS], dims_part(s->index, 0, 1));
        length = clamp(length, zero_like(length), integer(length, INT32_MAX));
        query = add(query, sub(length, s->shape.at[TOKEN]));
        seen = less(key, length);
    }
    expr left = size_attribute(call, "left_window_size", -1);
    expr right = size_attribute(call, "right_window_size", -1);
    if (attribute_int(call, "is_causal")) right = zero_like(right);
    if (left->value.i >= 0) seen = both(seen, less_equal(sub(query, left), key));
    if (right->value.i >= 0) seen = both(seen, less_equal(key, add(query, right)));
    return seen;
}

/* The mask's last axis does not broadcast: keys beyond its end are hidden. */
static buffer *masked_scores(const op_call *call, buffer *scores) {
    const buffer *mask = call->in[MASK];
    stage *s = stage_begin(call->r, scores->shape);
    expr score = load_at(s, scores), hidden = number(score, -INFINITY),
         seen = within_reach(call, s);
    if (mask) {
        require_rank(call, MASK, 1, 4);
        int last = mask->shape.rank - 1;
        expr length = mask->shape.at[last], keys = s->shape.at[FEATURE];
        buffer rows = shaped_like(scores, dims_with(s->shape, FEATURE, length));
        require_broadcasts_to(mask, &rows);
        require(call->r, less_equal(length, keys),
                "the mask covers " DETAIL " keys, but there are " DETAIL,
                (details){{length, keys}});
        expr covered = less(s->index.at[FEATURE], length);
        expr given =
            guarded(load(mask, broadcast_index(mask->shape, rows.shape, s->index)), covered);
        if (mask->dtype != FRIT_BOOL) {
            score = add(score, cast(given, score->type));
            given = both(covered, not_equal(cast(given, score->type), hidden));
        }
        seen = both(seen, given);
    }
    return is_true(seen) ? scores : stage_end(s, score->type, choose(seen, score, hidden));
}

static void lower_attention(op_call *call) {
    buffer **in = call->in;
    require_together(call, PAST_KEY, PAST_VALUE);
    if (in[PAST_KEY] && in[LENGTHS])
        REJECT(call, "inputs \"past_key\" and \"nonpad_kv_seqlen\" cannot both be connected");
    int shown = bounded_attribute(call, "qk_matmul_output_mode", SCORES_RAW, SCORES_NORMAL);
    buffer *queries = heads_first(call, QUERY, "q_num_heads");
    buffer *keys = after_past(call, PAST_KEY, heads_first(call, KEY, "kv_num_heads"));
    buffer *values = after_past(call, PAST_VALUE, heads_first(call, VALUE, "kv_num_heads"));
    matching_size(keys, HEAD, values, HEAD);
    if (in[LENGTHS]) {
        require_rank(call, LENGTHS, 1, 1);
        matching_size(in[LENGTHS], 0, queries, BATCH);
    }
    frit_dtype type = dtype_computed(call->dtype);
    buffer *scores[SCORE_STEPS];
    scores[SCORES_RAW] = scaled_scores(call, queries, keys, node_attribute(call->node, "scale"));
    scores[SCORES_CAPPED] = capped_scores(call, scores[SCORES_RAW]);
    buffer *masked = scores[SCORES_MASKED] = masked_scores(call, scores[SCORES_CAPPED]);
    bool hides = masked != scores[SCORES_CAPPED];
    if (attribute_int(call, "softmax_precision") == FRIT_F64) masked = converted(masked, FRIT_F64);
    scores[SCORES_NORMAL] = converted(softmax(masked, FEATURE, masked->dtype, hides), type);
    buffer *mixed = mixed_values(scores[SCORES_NORMAL], values, call->dtype);
    give(call, rank_of_heads(call) == 3 ? heads_joined(mixed) : mixed);
    give(call, keys);
    give(call, values);
    give(call, converted(scores[shown], call->dtype));
}

const op_def attention_ops[] = {
    {"Attention",
     .inputs = {{"Q"},
                {"K"},
                {"V", FLOATS},
                {"attn_mask", PLAIN_DTYPES, FRIT_OPTIONAL},
                {"past_key", .use = FRIT_OPTIONAL},
                {"past_value", FLOATS, FRIT_OPTIONAL},
                {"nonpad_kv_seqlen", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"Y", "present_key", "present_value", "qk_matmul_output"}, .types = FLOATS,
     .attributes = {{"is_causal"},
                    {"q_num_heads"},
                    {"kv_num_heads"},
                    {"scale", FRIT_ATTR_FLOAT},
                    {"softcap", FRIT_ATTR_FLOAT},
                    {"softmax_precision"},
                    {"qk_matmul_output_mode"},
                    {"left_window_size", FRIT_ATTR_INT, -1},
                    {"right_window_size", FRIT_ATTR_INT, -1}},
     .doc = "A query that may see no key gives zeros. Keys past the end of the mask are hidden.",
     .lower = lower_attention},
    {0},
};
