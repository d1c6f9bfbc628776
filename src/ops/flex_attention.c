/* Attention with subgraphs that change its scores. */
#include "ops/attention.h"

/* What the subgraph of this name makes of the scores, if the node has one. */
static buffer *modified(const op_call *call, const char *name, buffer *scores) {
    if (!node_attribute(call->node, name)) return scores;
    buffer_list outputs = lower_subgraph(call, name, BUFFERS(scores));
    if (outputs.count != 1) REJECT(call, "its %s has %d outputs; expected 1", name, outputs.count);
    buffer *changed = outputs.at[0];
    if (changed->ranks || changed->dtype != scores->dtype || changed->shape.rank != 4)
        REJECT(call, "its %s gives %s; expected %s", name, buffer_text(changed),
               buffer_text(scores));
    for (int axis = 0; axis < 4; axis++) matching_size(changed, axis, scores, axis);
    /* The sizes that the subgraph gives may be other formulas, which would hinder fusion. */
    stage *s = stage_begin(call->r, scores->shape);
    return stage_end(s, changed->dtype, load(changed, s->index));
}

static frit_dtype softmax_type(const op_call *call) {
    return dtype_attribute_or(call, "softmax_precision", FLOATS, dtype_computed(call->dtype));
}

static void lower_flex_attention(op_call *call) {
    refuse_if(call, call->variables.count, "a subgraph that updates a variable");
    for (int input = 0; input < 3; input++) require_rank(call, input, 4, 4);
    const buffer *queries = call->in[0], *keys = call->in[1], *values = call->in[2];
    matching_size(keys, HEAD, values, HEAD);
    frit_dtype type = softmax_type(call);
    buffer *scores = scaled_scores(call, queries, keys, node_attribute(call->node, "scale"));
    scores = modified(call, "score_mod", converted(scores, type));
    buffer *weights = modified(call, "prob_mod", softmax(scores, FEATURE, type, false));
    give(call, mixed_values(converted(weights, dtype_computed(call->dtype)), values, call->dtype));
}

const op_def flex_attention_ops[] = {
    {"FlexAttention", .domain = "ai.onnx.preview", .inputs = {{"Q"}, {"K"}, {"V"}},
     .outputs = {"Y"}, .types = FLOATS,
     .attributes = {{"scale", FRIT_ATTR_FLOAT},
                    {"softmax_precision"},
                    {"score_mod", FRIT_ATTR_GRAPH},
                    {"prob_mod", FRIT_ATTR_GRAPH}},
     .doc = "A query whose scores are all minus infinity gives NaN, as Softmax does. A subgraph "
            "that updates a variable is refused.",
     .lower = lower_flex_attention},
    {0},
};
