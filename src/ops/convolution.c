/* Convolutions. The sum is one contraction with the axes [batch, spatial..., group, filter], so
 * that its columns are neighbouring channels; a view then puts the channels first. */
#include "ops/convolution.h"

static dims channels_last(const routine *r, expr batch, dims spatial, expr part, expr filter) {
    return dims_join(r, dims_join(r, (dims){1, {batch}}, spatial), (dims){2, {part, filter}});
}

static dims channels_first(const routine *r, expr batch, expr channel, dims spatial) {
    return dims_join(r, (dims){2, {batch, channel}}, spatial);
}

/* Where sums of `groups` times `filters` channels have the element at a channels-first index. */
static dims sum_index(const routine *r, dims index, expr groups, expr filters) {
    dims channel = unflatten_index(r, (dims){2, {groups, filters}}, index.at[1]);
    return channels_last(r, index.at[0], spatial_part(index), channel.at[0], channel.at[1]);
}

buffer *convolved(const op_call *call, const buffer *x, const buffer *weights, frit_dtype type) {
    routine *r = call->r;
    sliding_window window = window_over(call, x, weights, false);
    int rank = window.input.rank;
    expr groups = size_attribute(call, "group", 1), channels = weights->shape.at[1];
    require(r, equal(x->shape.at[1], mul(groups, channels)),
            "the data has " DETAIL " channels, but the weights take " DETAIL " in each of " DETAIL
            " groups",
            (details){{x->shape.at[1], channels, groups}});
    expr filters = equal_share(r, weights->shape.at[0], groups, "filters");

    stage *s = stage_begin(r, channels_last(r, x->shape.at[0], window.output, groups, filters));
    expr part = s->index.at[rank + 1], filter = add(mul(part, filters), s->index.at[rank + 2]);
    dims tap = window_taps(&window, s);
    expr channel = stage_reduce(s, channels);
    dims position = window_position(&window, dims_part(s->index, 1, rank + 1), tap);
    dims from = channels_first(r, s->index.at[0], add(mul(part, channels), channel), position);
    expr value = guarded(load(x, from), window_inside(&window, position));
    expr factor = load(weights, channels_first(r, filter, channel, tap));
    buffer *sums = stage_end(s, type, stage_dot(s, cast(value, type), cast(factor, type)));

    s = stage_begin(r, channels_first(r, x->shape.at[0], weights->shape.at[0], window.output));
    return stage_end(s, type, load(sums, sum_index(r, s->index, groups, filters)));
}

void give_with_bias(op_call *call, const buffer *sums) {
    const buffer *bias = call->in[2];
    if (bias) {
        require_rank(call, 2, 1, 1);
        matching_size(bias, 0, sums, 1);
    }
    stage *s = stage_begin(call->r, sums->shape);
    expr value = load(sums, s->index);
    if (bias) value = add(value, load(bias, dims_part(s->index, 1, 2)));
    give(call, stage_end(s, call->dtype, value));
}

static void lower_conv(op_call *call) {
    give_with_bias(call, convolved(call, call->in[0], call->in[1], dtype_computed(call->dtype)));
}

const op_def convolution_ops[] = {
    {"Conv", CONVOLVES, .attributes = {CONVOLUTION_ATTRIBUTES}, .lower = lower_conv},
    {0},
};
