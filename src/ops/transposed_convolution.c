/* Transposed convolution, as dense contractions that never multiply by an inserted zero.
 *
 * Along an axis, tap t of input i lands on the output i * stride + t * dilation - before. Taps that
 * lie `period` apart land on the same residue of the stride, so each phase, named by its first tap,
 * is an ordinary convolution. Some phases have one more tap than others, which makes at most two
 * contractions an axis; a view then interleaves them. */
#include "ops/convolution.h"

enum { MOST_AXES = 4 };

typedef struct spreading {
    const buffer *x, *weights;
    sliding_window window;
    expr groups, channels, filters; /* the last two within a group */
    int64_t common[MOST_AXES];      /* the greatest common divisor of stride and dilation */
} spreading;

/* The phases of an axis that have the same number of taps. */
typedef struct phases {
    expr first, count, taps;
} phases;

static expr reduced(const spreading *self, dims steps, int axis) {
    return integer(steps.at[axis], steps.at[axis]->value.i / self->common[axis]);
}

static phases phases_of(const spreading *self, int axis, bool longer) {
    expr period = reduced(self, self->window.strides, axis), taps = self->window.taps.at[axis];
    expr spare = mod(taps, period), each = floor_div(taps, period);
    return longer ? (phases){zero_like(taps), spare, plus(each, 1)}
                  : (phases){spare, sub(period, spare), each};
}

static dims sum_axes(const routine *r, expr batch, dims places, dims phase, dims channel) {
    return dims_join(r, dims_join(r, dims_join(r, (dims){1, {batch}}, places), phase), channel);
}

/* The sums for the phases that are `longer` along those axes and shorter along the others, or NULL
 * if they have no terms. */
static buffer *phase_sums(const spreading *self, axis_set longer) {
    routine *r = self->x->owner;
    const sliding_window *window = &self->window;
    int rank = window->input.rank;
    dims places = {rank}, counts = {rank}, position = {rank}, tap = {rank};
    for (int axis = 0; axis < rank; axis++) {
        phases kind = phases_of(self, axis, has_axis(longer, axis));
        if (is_number(kind.count, 0) || is_number(kind.taps, 0)) return NULL;
        places.at[axis] = ceil_div(window->output.at[axis], window->strides.at[axis]);
        counts.at[axis] = kind.count;
    }
    stage *s = stage_begin(r, sum_axes(r, self->x->shape.at[0], places, counts,
                                       (dims){2, {self->groups, self->filters}}));
    expr inside = bool_constant(r->pool, true);
    for (int axis = 0; axis < rank; axis++) {
        phases kind = phases_of(self, axis, has_axis(longer, axis));
        /* Last tap first, so that the input is read forwards. */
        expr turn = sub(plus(kind.taps, -1), stage_reduce(s, kind.taps));
        tap.at[axis] = add(add(kind.first, s->index.at[1 + rank + axis]),
                           mul(turn, reduced(self, window->strides, axis)));
        expr lands = sub(mul(tap.at[axis], window->dilations.at[axis]), window->before.at[axis]);
        position.at[axis] = sub(s->index.at[1 + axis], floor_div(lands, window->strides.at[axis]));
        inside = both(inside, in_range(position.at[axis], window->input.at[axis]));
    }
    expr channel =
        add(mul(s->index.at[2 * rank + 1], self->channels), stage_reduce(s, self->channels));
    expr value = load(self->x, dims_join(r, (dims){2, {s->index.at[0], channel}}, position));
    expr factor =
        load(self->weights, dims_join(r, (dims){2, {channel, s->index.at[2 * rank + 2]}}, tap));
    return stage_end(s, value->type, stage_dot(s, guarded(value, inside), factor));
}

/* The greatest common divisor; `*multiple` of `a` leaves it as the remainder by `b`. */
static int64_t euclid(int64_t a, int64_t b, int64_t *multiple) {
    int64_t next_multiple = 0;
    for (*multiple = 1; b;) {
        int64_t quotient = a / b, rest = a % b, later = *multiple - quotient * next_multiple;
        a = b;
        b = rest;
        *multiple = next_multiple;
        next_multiple = later;
    }
    return a;
}

static buffer *interleaved(spreading *self, frit_dtype type) {
    routine *r = self->x->owner;
    const sliding_window *window = &self->window;
    int rank = window->input.rank;
    int64_t inverse[MOST_AXES];
    for (int axis = 0; axis < rank; axis++)
        self->common[axis] = euclid(window->dilations.at[axis]->value.i,
                                    window->strides.at[axis]->value.i, &inverse[axis]);
    const buffer *sums[1 << MOST_AXES];
    for (axis_set longer = 0; longer < 1u << rank; longer++)
        sums[longer] = phase_sums(self, longer);

    dims head = {2, {self->x->shape.at[0], mul(self->groups, self->filters)}};
    stage *s = stage_begin(r, dims_join(r, head, window->output));
    dims channel = unflatten_index(r, (dims){2, {self->groups, self->filters}}, s->index.at[1]);
    expr value = constant(r->pool, type, (scalar){0});
    int kinds = 0;
    for (axis_set longer = 0; longer < 1u << rank; longer++) {
        if (!sums[longer]) continue;
        dims place = {rank}, phase = {rank};
        expr chosen = bool_constant(r->pool, true);
        for (int axis = 0; axis < rank; axis++) {
            phases kind = phases_of(self, axis, has_axis(longer, axis));
            expr output = s->index.at[FIRST_SPATIAL + axis], stride = window->strides.at[axis];
            expr residue = add(mod(output, stride), window->before.at[axis]);
            expr common = size_of(r, self->common[axis]);
            expr first_tap = mod(times(floor_div(residue, common), inverse[axis]),
                                 reduced(self, window->strides, axis));
            place.at[axis] = floor_div(output, stride);
            phase.at[axis] = sub(first_tap, kind.first);
            chosen = both(
                chosen, both(is_zero(mod(residue, common)), in_range(phase.at[axis], kind.count)));
        }
        expr sum =
            guarded(load(sums[longer], sum_axes(r, s->index.at[0], place, phase, channel)), chosen);
        value = kinds++ ? choose(chosen, sum, value) : sum;
    }
    return stage_end(s, type, value);
}

static sliding_window spread_window(const op_call *call) {
    sliding_window window = window_given(call, call->in[0], call->in[1]);
    int rank = window.input.rank;
    if (rank > MOST_AXES)
        fail(call->r->memory, FRIT_UNSUPPORTED, "it has %d spatial axes, above the limit of %d",
             rank, MOST_AXES);
    auto_pad mode = (auto_pad)attribute_int(call, "auto_pad");
    bool stated = node_attribute(call->node, "output_shape");
    dims extra = window_attribute(call, "output_padding", rank, 0);
    window.output = window_attribute(call, "output_shape", rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        expr size = window.input.at[axis], stride = window.strides.at[axis];
        expr whole =
            add(add(mul(plus(size, -1), stride), window_span(&window, axis)), extra.at[axis]);
        if (!stated && mode < PAD_SAME_UPPER) {
            expr kept = sub(whole, add(window.before.at[axis], window.after.at[axis]));
            window.output.at[axis] = valid_size(call->r, kept, "an output size after padding");
            continue;
        }
        if (!stated) window.output.at[axis] = mul(size, stride);
        window_pad_evenly(&window, axis,
                          maximum(sub(whole, window.output.at[axis]), zero_like(size)),
                          mode == PAD_SAME_UPPER);
    }
    return window;
}

static void lower_conv_transpose(op_call *call) {
    spreading self = {call->in[0], call->in[1], spread_window(call)};
    self.groups = size_attribute(call, "group", 1);
    self.channels =
        equal_share(call->r, matching_size(self.x, 1, self.weights, 0), self.groups, "channels");
    self.filters = self.weights->shape.at[1];
    give_with_bias(call, interleaved(&self, dtype_computed(call->dtype)));
}

const op_def transposed_convolution_ops[] = {
    {"ConvTranspose", CONVOLVES,
     .attributes = {CONVOLUTION_ATTRIBUTES,
                    {"output_padding", ATTRIBUTE_INTS},
                    {"output_shape", ATTRIBUTE_INTS}},
     .lower = lower_conv_transpose},
    {0},
};
