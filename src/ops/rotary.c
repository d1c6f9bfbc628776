/* Rotary embedding. */
#include "ops/attention.h"

/* `tokens` is the batch and the length, and `token` a place among them. */
static expr load_angle(const buffer *table, const buffer *positions, dims tokens, dims token,
                       expr pairs, expr pair) {
    routine *r = table->owner;
    expr angles = table->shape.at[table->shape.rank - 1];
    require(r, equal(angles, pairs),
            "a cache has " DETAIL " angles for each position; expected " DETAIL,
            (details){{angles, pairs}});
    buffer given = shaped_like(table, dims_part((positions ? positions : table)->shape, 0, 2));
    buffer wanted = shaped_like(table, tokens);
    require_broadcasts_to(&given, &wanted);
    dims row = broadcast_index(given.shape, tokens, token);
    if (positions) row = (dims){1, {load_index(positions, row, table->shape.at[0])}};
    return load(table, dims_join(r, row, (dims){1, {pair}}));
}

/* The first `2 * pairs` features, turned. */
static buffer *turned_pairs(const buffer *x, int along, rotation by, expr pairs) {
    routine *r = x->owner;
    int side_axis = by.interleaved;
    dims pairing = dims_with((dims){2, {pairs, pairs}}, side_axis, size_of(r, 2));
    stage *s = stage_begin(r, dims_join(r, dims_part(x->shape, 0, 3), pairing));
    dims head = dims_part(s->index, 0, 3), own = dims_part(s->index, 3, 5);
    expr side = own.at[side_axis], pair = own.at[!side_axis];
    dims partner = dims_with(own, side_axis, one_minus(side));
    expr value = load(x, dims_join(r, head, (dims){1, {flatten_index(r, pairing, own)}}));
    expr other = load(x, dims_join(r, head, (dims){1, {flatten_index(r, pairing, partner)}}));
    dims tokens = {2, {x->shape.at[0], x->shape.at[along]}},
         token = {2, {head.at[0], head.at[along]}};
    expr cos = load_angle(by.cosines, by.positions, tokens, token, pairs, pair);
    expr sin = load_angle(by.sines, by.positions, tokens, token, pairs, pair);
    expr turned = multiply_add(other, choose(is_zero(side), negate(sin), sin), mul(value, cos));
    return reshaped(stage_end(s, x->dtype, turned), dims_with(x->shape, FEATURE, times(pairs, 2)));
}

buffer *rotated(buffer *x, int along, rotation by) {
    routine *r = x->owner;
    expr size = x->shape.at[FEATURE];
    require(r, less_equal(by.features, size), "it rotates " DETAIL " features of a head's " DETAIL,
            (details){{by.features, size}});
    expr pairs = equal_share(r, by.features, size_of(r, 2), "rotated features");
    buffer *turned = turned_pairs(x, along, by, pairs);
    if (by.features == size) return turned;
    expr rest = maximum(sub(size, by.features), zero_like(size));
    buffer *parts[] = {turned, part_along(x, FEATURE, by.features, rest)};
    return reshaped(concatenated(parts, 2, FEATURE), x->shape);
}

static void lower_rotary_embedding(op_call *call) {
    enum { DATA, COSINES, SINES, POSITIONS };
    buffer **in = call->in;
    bool flat = rank_of_heads(call) == 3;
    buffer *x = flat ? heads_apart(in[DATA], head_count(call, "num_heads")) : in[DATA];
    int table_rank = in[POSITIONS] ? 2 : 3;
    require_rank(call, COSINES, table_rank, table_rank);
    require_rank(call, SINES, table_rank, table_rank);
    if (in[POSITIONS]) require_rank(call, POSITIONS, 2, 2);
    expr features = size_attribute(call, "rotary_embedding_dim", 0);
    rotation by = {in[COSINES], in[SINES], in[POSITIONS],
                   is_number(features, 0) ? x->shape.at[FEATURE] : features,
                   attribute_int(call, "interleaved")};
    give(call, reshaped(rotated(x, flat ? 1 : 2, by), in[DATA]->shape));
}

const op_def rotary_ops[] = {
    {"RotaryEmbedding",
     .inputs = {{"X"}, {"cos_cache"}, {"sin_cache"}, {"position_ids", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"Y"}, .types = FLOATS,
     .attributes = {{"interleaved"}, {"rotary_embedding_dim"}, {"num_heads"}},
     .lower = lower_rotary_embedding},
    {0},
};
