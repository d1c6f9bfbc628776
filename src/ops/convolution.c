/* Convolutions. The sum is one contraction with the axes [batch, spatial..., group, filter], so
 * that its columns are neighbouring channels; a view then puts the channels first. With many small
 * groups, the last two axes change places. */
#include "ops/convolution.h"

enum { FEW_FILTERS = 8, MANY_GROUPS = 8 };

typedef struct grouping {
    expr groups;
    bool groups_last; /* a group's few filters would not fill a vector */
} grouping;

static dims channels_last(const routine *r, grouping order, dims outer, expr part, expr member) {
    return dims_join(r, outer,
                     order.groups_last ? (dims){2, {member, part}} : (dims){2, {part, member}});
}

static dims channels_first(const routine *r, expr batch, expr channel, dims spatial) {
    return dims_join(r, (dims){2, {batch, channel}}, spatial);
}

/* A copy in which the channels of `axis` come last, and those of a group lie `groups` apart. */
static const buffer *regrouped(const buffer *source, int axis, grouping order, expr members) {
    routine *r = source->owner;
    int others = source->shape.rank - 1;
    stage *s = stage_begin(
        r, channels_last(r, order, dims_without(source->shape, 1u << axis), order.groups, members));
    expr channel = add(mul(s->index.at[others + 1], members), s->index.at[others]);
    dims index = dims_inserted(r, dims_part(s->index, 0, others), axis, channel);
    s->packs = true;
    return stage_end(s, source->dtype, load(source, index));
}

expr filters_in_group(const op_call *call, const buffer *x, const buffer *weights) {
    expr groups = size_attribute(call, "group", 1), channels = weights->shape.at[1];
    require(call->r, equal(x->shape.at[1], mul(groups, channels)),
            "the data has " DETAIL " channels, but the weights take " DETAIL " in each of " DETAIL
            " groups",
            (details){{x->shape.at[1], channels, groups}});
    return equal_share(call->r, weights->shape.at[0], groups, "filters");
}

buffer *convolved(const op_call *call, const buffer *x, const buffer *weights, frit_dtype type) {
    routine *r = call->r;
    sliding_window window = window_over(call, x, weights, false);
    int rank = window.input.rank;
    expr groups = size_attribute(call, "group", 1), channels = weights->shape.at[1];
    expr total = weights->shape.at[0], filters = filters_in_group(call, x, weights);

    /* An input has its places side by side, and vectors can run along those instead. */
    grouping order = {groups, dtype_is_float(type) && x->role != BUFFER_INPUT && filters->low > 1 &&
                                  filters->high <= FEW_FILTERS && groups->low >= MANY_GROUPS};
    if (order.groups_last) weights = regrouped(weights, 0, order, filters);
    bool copied = order.groups_last && !is_number(channels, 1);
    if (copied) x = regrouped(x, 1, order, channels);

    dims places = dims_join(r, dims_part(x->shape, 0, 1), window.output);
    stage *s = stage_begin(r, channels_last(r, order, places, groups, filters));
    expr part = s->index.at[rank + 1 + order.groups_last],
         filter = s->index.at[rank + 2 - order.groups_last];
    dims tap = window_taps(&window, s), batch = dims_part(s->index, 0, 1);
    expr channel = stage_reduce(s, channels);
    dims position = window_position(&window, dims_part(s->index, 1, rank + 1), tap);
    dims from = copied
                    ? channels_last(r, order, dims_join(r, batch, position), part, channel)
                    : channels_first(r, batch.at[0], add(mul(part, channels), channel), position);
    dims with = order.groups_last
                    ? channels_last(r, order, dims_join(r, (dims){1, {channel}}, tap), part, filter)
                    : channels_first(r, add(mul(part, filters), filter), channel, tap);
    expr value = guarded(load(x, from), window_inside(&window, position));
    buffer *sums =
        stage_end(s, type, stage_dot(s, cast(value, type), cast(load(weights, with), type)));

    s = stage_begin(r, channels_first(r, places.at[0], total, window.output));
    dims within = unflatten_index(r, (dims){2, {groups, filters}}, s->index.at[1]);
    return stage_end(s, type,
                     load(sums, channels_last(r, order, dims_without(s->index, 1u << 1),
                                              within.at[0], within.at[1])));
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
    {"Conv", .axes = AXES_CHANNELS_FIRST, CONVOLVES, .attributes = {CONVOLUTION_ATTRIBUTES},
     .lower = lower_conv},
    {0},
};
