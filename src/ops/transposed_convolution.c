/* Transposed convolution, as dense contractions that never multiply by an inserted zero.
 *
 * Along an axis, tap t of input i lands on the output i * stride + t * dilation - before. Taps that
 * lie a period apart land on the same residue of the stride, so each phase, named by its first tap,
 * is an ordinary convolution. Phases with as many taps are the columns of one contraction, and a
 * view then interleaves them all. */
#include "expr/polynomial.h"
#include "ops/convolution.h"

enum {
    MOST_AXES = 4,
    SHORT_AXIS = 24,   /* places, among which one more matters */
    MANY_FILTERS = 32, /* these fill vectors without the other phases */
};

/* Some neighbouring phases of one axis. */
typedef struct phases {
    expr first, count, taps;
} phases;

typedef struct spread_axis {
    expr stride, dilation, before;
    int64_t common, inverse; /* inverse * dilation % stride is their greatest common divisor */
    expr period;
    expr places; /* of each phase */
    LIST(phases) kinds;
} spread_axis;

typedef struct spreading {
    const buffer *x, *weights;
    sliding_window window;
    expr groups, channels, filters; /* the last two within a group */
    spread_axis axes[MOST_AXES];
} spreading;

/* ---- Phases ---- */

/* How many strides after its input a tap lands. */
static expr lag_of(const spread_axis *along, expr tap) {
    return floor_div(sub(mul(tap, along->dilation), along->before), along->stride);
}

static expr last_lag(const spread_axis *along, phases kind) {
    return lag_of(along, plus(add(kind.first, kind.count), -1));
}

static spread_axis spread_axis_of(const spreading *self, int axis) {
    routine *r = self->x->owner;
    const sliding_window *window = &self->window;
    spread_axis along = {window->strides.at[axis], window->dilations.at[axis],
                         window->before.at[axis]};
    common_unit unit = unit_of(along.dilation->value.i, along.stride->value.i);
    along.common = unit.size;
    along.inverse = unit.of_a;
    along.period = size_of(r, along.stride->value.i / along.common);
    along.places = ceil_div(window->output.at[axis], along.stride);
    /* Phases that lag differently need a place more if they stay together. */
    bool parted = is_number(along.dilation, 1) && along.places->high <= SHORT_AXIS &&
                  self->filters->low >= MANY_FILTERS;
    expr taps = window->taps.at[axis], longer = mod(taps, along.period);
    expr earlier = parted ? mod(along.before, along.period) : zero_like(taps);
    expr cuts[] = {zero_like(taps), minimum(earlier, longer), maximum(earlier, longer),
                   along.period};
    for (int i = 0; i + 1 < COUNT_OF(cuts); i++) {
        phases kind = {cuts[i], maximum(sub(cuts[i + 1], cuts[i]), zero_like(taps)),
                       maximum(ceil_div(sub(taps, cuts[i]), along.period), zero_like(taps))};
        if (!is_number(kind.count, 0) && !is_number(kind.taps, 0))
            PUSH(r->memory, along.kinds, kind);
    }
    return along;
}

/* ---- The contractions ---- */

/* [batch, spatial..., channel], with a border for every tap. Position 0 is at `origin`. */
static const buffer *padded_input(const spreading *self, dims *origin) {
    routine *r = self->x->owner;
    dims input = self->window.input, shape = input;
    for (int axis = 0; axis < input.rank; axis++) {
        const spread_axis *along = &self->axes[axis];
        origin->at[axis] = lag_of(along, plus(self->window.taps.at[axis], -1));
        expr reach = sub(origin->at[axis], lag_of(along, size_of(r, 0)));
        shape.at[axis] = add(along->places, maximum(reach, zero_like(reach)));
    }
    stage *s = stage_begin(r, dims_join(r, dims_join(r, dims_part(self->x->shape, 0, 1), shape),
                                        dims_part(self->x->shape, 1, 2)));
    dims index = {2 + input.rank, {s->index.at[0], s->index.at[1 + input.rank]}};
    expr inside = bool_constant(r->pool, true);
    for (int axis = 0; axis < input.rank; axis++) {
        index.at[FIRST_SPATIAL + axis] = sub(s->index.at[1 + axis], origin->at[axis]);
        inside = both(inside, in_range(index.at[FIRST_SPATIAL + axis], input.at[axis]));
    }
    s->packs = !is_true(inside);
    expr value = guarded(load(self->x, index), inside);
    return stage_end(s, value->type, value);
}

/* The last two axes of the sums. With one filter a group, the groups have to fill the vectors. */
static dims group_and_column(const spreading *self, expr part, expr column) {
    return is_number(self->filters, 1) ? (dims){2, {column, part}} : (dims){2, {part, column}};
}

static dims column_shape(const spreading *self, const phases kinds[]) {
    dims shape = {0};
    for (; shape.rank < self->window.input.rank; shape.rank++)
        shape.at[shape.rank] = kinds[shape.rank].count;
    shape.at[shape.rank++] = self->filters;
    return shape;
}

/* [tap..., channel, group and column]. The last tap comes first, so that the input is read
 * forwards. */
static const buffer *phase_weights(const spreading *self, const phases kinds[]) {
    routine *r = self->x->owner;
    int rank = self->window.input.rank;
    dims depth = {rank + 1}, columns = column_shape(self, kinds), column = columns, tap = {rank};
    for (int axis = 0; axis < rank; axis++) depth.at[axis] = kinds[axis].taps;
    depth.at[rank] = self->channels;
    stage *s = stage_begin(r, dims_join(r, depth, (dims){1, {self->groups}}));
    for (int d = 0; d < column.rank; d++) column.at[d] = stage_reduce(s, columns.at[d]);
    for (int axis = 0; axis < rank; axis++) {
        expr turn = sub(plus(kinds[axis].taps, -1), s->index.at[axis]);
        tap.at[axis] =
            add(add(kinds[axis].first, column.at[axis]), mul(turn, self->axes[axis].period));
    }
    expr part = s->index.at[rank + 1], channel = add(mul(part, self->channels), s->index.at[rank]);
    dims shape =
        dims_join(r, depth, group_and_column(self, self->groups, element_count(r, columns)));
    dims index = dims_join(r, dims_part(s->index, 0, rank + 1),
                           group_and_column(self, part, flatten_index(r, columns, column)));
    expr value = load(self->weights, dims_join(r, (dims){2, {channel, column.at[rank]}}, tap));
    buffer *arranged = stage_step_result(s, self->weights->dtype, shape, index, value);
    stage_close(s);
    return arranged;
}

/* [batch, place..., group and column] */
static const buffer *phase_sums(const spreading *self, const phases kinds[], const buffer *input,
                                dims origin) {
    routine *r = input->owner;
    int rank = self->window.input.rank;
    const buffer *weights = phase_weights(self, kinds);
    dims shape = dims_part(input->shape, 0, rank + 1), tap = {rank + 1};
    for (int axis = 0; axis < rank; axis++) {
        const spread_axis *along = &self->axes[axis];
        expr more = sub(last_lag(along, kinds[axis]), lag_of(along, kinds[axis].first));
        shape.at[1 + axis] = add(along->places, maximum(more, zero_like(more)));
    }
    stage *s = stage_begin(r, dims_join(r, shape, dims_part(weights->shape, rank + 1, rank + 3)));
    dims position = dims_part(s->index, 0, rank + 2),
         last = dims_part(s->index, rank + 1, rank + 3);
    for (int d = 0; d <= rank; d++) tap.at[d] = stage_reduce(s, weights->shape.at[d]);
    for (int axis = 0; axis < rank; axis++) {
        const spread_axis *along = &self->axes[axis];
        expr turn = sub(plus(kinds[axis].taps, -1), tap.at[axis]);
        expr lag = add(last_lag(along, kinds[axis]),
                       times(turn, along->dilation->value.i / along->common));
        position.at[1 + axis] = sub(add(position.at[1 + axis], origin.at[axis]), lag);
    }
    expr part = group_and_column(self, last.at[0], last.at[1]).at[0];
    position.at[rank + 1] = add(mul(part, self->channels), tap.at[rank]);
    return stage_end(s, dtype_computed(input->dtype),
                     stage_dot(s, load(input, position), load(weights, dims_join(r, tap, last))));
}

/* The element of `sums` that the output has at `index`, where `*chosen` says that it has one. */
static expr load_phase(const spreading *self, const phases kinds[], const buffer *sums, dims index,
                       expr *chosen) {
    routine *r = sums->owner;
    int rank = self->window.input.rank;
    dims channel = unflatten_index(r, (dims){2, {self->groups, self->filters}}, index.at[1]);
    dims place = {rank + 1, {index.at[0]}}, column = {rank + 1};
    *chosen = bool_constant(r->pool, true);
    for (int axis = 0; axis < rank; axis++) {
        const spread_axis *along = &self->axes[axis];
        expr output = index.at[FIRST_SPATIAL + axis], common = size_of(r, along->common);
        expr residue = add(mod(output, along->stride), along->before);
        expr first_tap = mod(times(floor_div(residue, common), along->inverse), along->period);
        column.at[axis] = sub(first_tap, kinds[axis].first);
        place.at[1 + axis] = floor_div(output, along->stride);
        if (sums->shape.at[1 + axis] != along->places)
            place.at[1 + axis] = add(place.at[1 + axis],
                                     sub(last_lag(along, kinds[axis]), lag_of(along, first_tap)));
        if (is_number(kinds[axis].count, 1)) column.at[axis] = size_of(r, 0);
        *chosen =
            both(*chosen, both(is_zero(mod(residue, common)),
                               in_range(sub(first_tap, kinds[axis].first), kinds[axis].count)));
    }
    column.at[rank] = channel.at[1];
    expr flat = flatten_index(r, column_shape(self, kinds), column);
    return guarded(load(sums, dims_join(r, place, group_and_column(self, channel.at[0], flat))),
                   *chosen);
}

static buffer *interleaved(spreading *self) {
    routine *r = self->x->owner;
    int rank = self->window.input.rank, count = 1;
    for (int axis = 0; axis < rank; axis++) {
        self->axes[axis] = spread_axis_of(self, axis);
        count *= self->axes[axis].kinds.count;
    }
    dims origin = {rank}, head = {2, {self->x->shape.at[0], mul(self->groups, self->filters)}};
    const buffer *input = padded_input(self, &origin);
    stage *s = stage_begin(r, dims_join(r, head, self->window.output));
    expr value = constant(r->pool, input->dtype, (scalar){0});
    for (int i = 0; i < count; i++) {
        phases kinds[MOST_AXES];
        for (int axis = 0, rest = i; axis < rank; rest /= self->axes[axis++].kinds.count)
            kinds[axis] = self->axes[axis].kinds.at[rest % self->axes[axis].kinds.count];
        expr chosen, sum = load_phase(self, kinds, phase_sums(self, kinds, input, origin), s->index,
                                      &chosen);
        value = i ? choose(chosen, sum, value) : sum;
    }
    return stage_end(s, input->dtype, value);
}

buffer *spread_out(const op_call *call, const buffer *x, const buffer *weights,
                   sliding_window window) {
    if (window.input.rank > MOST_AXES)
        fail(call->r->memory, FRIT_UNSUPPORTED, "it has %d spatial axes, above the limit of %d",
             window.input.rank, MOST_AXES);
    spreading self = {x, weights, window, size_attribute(call, "group", 1)};
    self.channels = equal_share(call->r, matching_size(x, 1, weights, 0), self.groups, "channels");
    self.filters = weights->shape.at[1];
    return interleaved(&self);
}

/* ---- The operator ---- */

static sliding_window spread_window(const op_call *call) {
    sliding_window window = window_given(call, call->in[0], call->in[1]);
    int rank = window.input.rank;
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
    give_with_bias(call, spread_out(call, call->in[0], call->in[1], spread_window(call)));
}

const op_def transposed_convolution_ops[] = {
    {"ConvTranspose", .axes = AXES_CHANNELS_FIRST, CONVOLVES,
     .attributes = {CONVOLUTION_ATTRIBUTES,
                    {"output_padding", FRIT_ATTR_INTS},
                    {"output_shape", FRIT_ATTR_INTS}},
     .doc = "More than 4 spatial axes are refused.", .lower = lower_conv_transpose},
    {0},
};
