/* ONNX Runtime's RotaryEmbedding. */
#include "ops/microsoft_rotary.h"

#include "ops/quantize.h"

static buffer *end_positions(stage *s, expr position) {
    return stage_end(s, FRIT_I64,
                     checked(invert(is_negative(position)), position,
                             "a position is " DETAIL "; it cannot be negative",
                             (details){{position}}));
}

buffer *token_positions(const buffer *ids, dims tokens, expr counts_on) {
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

rotation rotation_by(const op_call *call, int cosines, const char *interleaved) {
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

const op_def microsoft_rotary_ops[] = {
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
