/* Fourier transforms, windows and filter banks. */
#include "ops/fourier.h"

#include <math.h>

/* ---- DFT and STFT. Their tensors have a last axis of one real part, or of both parts. ---- */

static expr part_count(const buffer *signal) {
    routine *r = signal->owner;
    expr parts = signal->shape.at[signal->shape.rank - 1];
    require(r, in_range(plus(parts, -1), size_of(r, 2)),
            "the last axis of the signal has size " DETAIL "; expected 1 (real) or 2 (complex)",
            (details){{parts}});
    return parts;
}

/* A length that is an input of the model is compiled in, since a fixed one is much faster. */
static expr transform_length(const op_call *call, int input) {
    buffer *given = scalar_input(call, input);
    return call->in[input]->role == BUFFER_INPUT ? buffer_constants(given).at[0]
                                                 : scalar_size(given);
}

static expr positive_size(routine *r, expr size, const char *what) {
    require(r, less(size_of(r, 0), size),
            arena_format(r->memory, "%s is " DETAIL "; it must be positive", what),
            (details){{size}});
    return at_least_one(size);
}

/* The part, the other axes, and the position along `axis`. */
static dims plane_order(const routine *r, dims all, int axis) {
    int last = all.rank - 1;
    dims head = dims_join(r, (dims){1, {all.at[last]}}, dims_without(all, 1u << axis | 1u << last));
    return dims_join(r, head, (dims){1, {all.at[axis]}});
}

typedef struct transform {
    int axis;
    bool inverse;
    expr kept, parts; /* positions and parts of the result */
} transform;

static buffer *transformed(const op_call *call, const buffer *signal, transform how) {
    routine *r = call->r;
    int last = signal->shape.rank - 1, order[FRIT_MAX_RANK] = {last};
    for (int axis = 0; axis < last - 1; axis++) order[1 + axis] = axis + (axis >= how.axis);
    order[last] = how.axis;
    dims shape = plane_order(r, signal->shape, how.axis);
    dims flat = {3, {shape.at[0], element_count(r, dims_part(shape, 1, last)), shape.at[last]}};
    buffer *planes =
        fourier_transform(call, reshaped(transposed(signal, order), flat), how.inverse);
    planes = reshaped(planes, dims_with(shape, 0, size_of(r, 2)));
    stage *s =
        stage_begin(r, dims_with(dims_with(signal->shape, how.axis, how.kept), last, how.parts));
    expr value = load(planes, plane_order(r, s->index, how.axis));
    if (how.inverse) value = divide(value, cast(shape.at[last], value->type));
    return stage_end(s, call->dtype, value);
}

/* The shape with a fixed number of parts. */
static dims with_parts(const buffer *signal, dims shape) {
    expr parts = part_count(signal);
    return dims_with(shape, shape.rank - 1, is_constant(parts) ? parts : integer(parts, 2));
}

static expr load_sample(const buffer *signal, dims index) {
    int last = index.rank - 1;
    return zero_unless(less(index.at[last], signal->shape.at[last]), load(signal, index));
}

static expr unique_bins(expr length) { return plus(floor_div(length, integer(length, 2)), 1); }

/* Cut or padded to `length`. If `mirrored`, its second half is the conjugate of its first. */
static buffer *fitted(const buffer *signal, int axis, expr length, bool mirrored) {
    stage *s =
        stage_begin(signal->owner, with_parts(signal, dims_with(signal->shape, axis, length)));
    expr own = s->index.at[axis], from = mirrored ? minimum(own, sub(length, own)) : own;
    expr value = zero_unless(less(from, signal->shape.at[axis]),
                             load_sample(signal, dims_with(s->index, axis, from)));
    expr flips = both(not_equal(from, own), invert(is_zero(s->index.at[s->index.rank - 1])));
    return stage_end(s, value->type, choose(flips, negate(value), value));
}

static void lower_dft(op_call *call) {
    enum { SIGNAL, LENGTH, AXIS };
    routine *r = call->r;
    require_rank(call, SIGNAL, 2, FRIT_MAX_RANK);
    dims shape = call->in[SIGNAL]->shape;
    int64_t asked = call->in[AXIS] ? buffer_constants(scalar_input(call, AXIS)).at[0]->value.i : -2;
    int axis = valid_axis(call, asked, shape.rank);
    if (axis == shape.rank - 1)
        REJECT(call, "axis %" PRId64 " holds the real and imaginary parts", asked);
    bool inverse = attribute_int(call, "inverse"), onesided = attribute_int(call, "onesided");
    bool to_real = inverse && onesided;
    expr length = call->in[LENGTH] ? transform_length(call, LENGTH)
                  : to_real        ? times(plus(shape.at[axis], -1), 2)
                                   : shape.at[axis];
    length = positive_size(r, length, "the length of the transform");
    transform how = {axis, inverse, onesided && !inverse ? unique_bins(length) : length,
                     size_of(r, to_real ? 1 : 2)};
    give(call, transformed(call, fitted(call->in[SIGNAL], axis, length, to_real), how));
}

static void lower_stft(op_call *call) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    routine *r = call->r;
    const buffer *signal = call->in[SIGNAL], *window = call->in[WINDOW];
    require_rank(call, SIGNAL, 3, 3);
    if (window) require_rank(call, WINDOW, 1, 1);
    expr samples = signal->shape.at[1];
    expr step = positive_size(r, scalar_size(scalar_input(call, STEP)), "input \"frame_step\"");
    expr length = call->in[LENGTH] ? transform_length(call, LENGTH)
                  : window         ? window->shape.at[0]
                                   : samples;
    length = positive_size(r, length, "the length of a frame");
    require_shape(call, WINDOW, (dims){1, {length}});
    require(r, less_equal(length, samples),
            "a frame of " DETAIL " samples is longer than the signal of " DETAIL,
            (details){{length, samples}});
    expr frames = plus(floor_div(maximum(sub(samples, length), size_of(r, 0)), step), 1);
    stage *s = stage_begin(r, with_parts(signal, (dims){4, {signal->shape.at[0], frames, length}}));
    expr *at = s->index.at;
    expr value = load_sample(signal, (dims){3, {at[0], add(mul(at[1], step), at[2]), at[3]}});
    if (window) value = mul(value, load(window, (dims){1, {at[2]}}));
    transform how = {2, false, attribute_int(call, "onesided") ? unique_bins(length) : length,
                     size_of(r, 2)};
    give(call, transformed(call, stage_end(s, value->type, value), how));
}

/* ---- Windows ---- */

static void give_table(op_call *call, stage *s, expr value) {
    frit_dtype dtype = dtype_attribute(call, "output_datatype", NUMBERS);
    give(call, stage_end(s, dtype, cast(value, dtype)));
}

/* The sum of terms[k] * cos(k * angle), where the angle goes once around. */
static void cosine_window(op_call *call, int count, const double terms[]) {
    routine *r = call->r;
    expr size = size_input(call, 0);
    expr period = at_least_one(plus(size, attribute_int(call, "periodic") ? 0 : -1));
    stage *s = stage_begin(r, (dims){1, {size}});
    expr share = divide(cast(s->index.at[0], FRIT_F64), cast(period, FRIT_F64));
    expr value = number(share, terms[0]);
    for (int k = 1; k < count; k++)
        value = add(value,
                    mul(number(share, terms[k]), cosine(mul(share, number(share, 2 * M_PI * k)))));
    give_table(call, s, value);
}

static void lower_hann(op_call *call) { cosine_window(call, 2, (double[]){0.5, -0.5}); }
static void lower_blackman(op_call *call) { cosine_window(call, 3, (double[]){0.42, -0.5, 0.08}); }
static void lower_hamming(op_call *call) {
    cosine_window(call, 2,
                  (double[]){attribute_float(call, "alpha"), -attribute_float(call, "beta")});
}

/* ---- MelWeightMatrix ---- */

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE, MEL_CORNER_HERTZ = 700 };

/* The mel of an edge, but for a factor that would cancel. */
static expr mel_of(const op_call *call, int input) {
    expr hertz = cast(load_scalar(scalar_input(call, input)), FRIT_F64);
    return call_libm(LIBM_log1p, divide(hertz, number(hertz, MEL_CORNER_HERTZ)), NULL);
}

/* The bins at which the triangles begin, peak and end. */
static buffer *band_corners(const op_call *call, expr bands, expr length) {
    routine *r = call->r;
    expr rate = positive_size(r, scalar_size(scalar_input(call, SAMPLE_RATE)), "the sample rate");
    expr low = mel_of(call, LOWER_EDGE), high = mel_of(call, UPPER_EDGE), count = plus(bands, 2);
    stage *s = stage_begin(r, (dims){1, {count}});
    expr step = divide(sub(high, low), cast(count, FRIT_F64));
    expr mel = add(mul(cast(s->index.at[0], FRIT_F64), step), low);
    expr hertz = times(call_libm(LIBM_expm1, mel, NULL), MEL_CORNER_HERTZ);
    expr bin =
        round_down(divide(mul(cast(plus(length, 1), FRIT_F64), hertz), cast(rate, FRIT_F64)));
    return stage_end(s, FRIT_F64,
                     checked(in_range(bin, cast(unique_bins(length), FRIT_F64)), bin,
                             "a band lies outside the range from 0 to half the sample rate",
                             (details){0}));
}

static void lower_mel_weights(op_call *call) {
    routine *r = call->r;
    expr bands = size_input(call, BANDS);
    expr length = size_input(call, DFT_LENGTH);
    const buffer *corners = band_corners(call, bands, length);
    stage *s = stage_begin(r, (dims){2, {unique_bins(length), bands}});
    expr bin = cast(s->index.at[0], FRIT_F64), at[3];
    for (int i = 0; i < 3; i++) at[i] = load(corners, (dims){1, {plus(s->index.at[1], i)}});
    expr foot = choose(less(bin, at[1]), at[0], at[2]);
    expr slope = maximum(divide(sub(bin, foot), sub(at[1], foot)), zero_like(bin));
    give_table(call, s,
               choose(equal(bin, at[1]), one_like(bin),
                      choose(equal(foot, at[1]), zero_like(bin), slope)));
}

#define OUTPUT_DATATYPE {"output_datatype", .fallback = FRIT_F32}
#define WINDOW_PORTS .inputs = {{"size", INDICES}}, .outputs = {"output"}
#define WINDOW_ATTRIBUTES OUTPUT_DATATYPE, {"periodic", .fallback = 1}
#define LENGTH_DOC                                                                                 \
    "Any length takes O(n log n) time; a fixed one without a prime factor above 128 is the "       \
    "fastest. A length that is an input of the model is compiled in, once for each value. With "   \
    "`onesided`, a complex signal gives the first half of its spectrum."

const op_def signal_ops[] = {
    {"DFT",
     .inputs = {{"input"},
                {"dft_length", INDICES, FRIT_OPTIONAL},
                {"axis", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = FLOATS, .attributes = {{"inverse"}, {"onesided"}},
     .doc = LENGTH_DOC, .lower = lower_dft},
    {"STFT",
     .inputs = {{"signal"},
                {"frame_step", INDICES},
                {"window", .use = FRIT_OPTIONAL},
                {"frame_length", INDICES, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = FLOATS, .attributes = {{"onesided", .fallback = 1}},
     .doc = LENGTH_DOC " A signal that is shorter than one frame is an error.",
     .lower = lower_stft},
    {"HannWindow", WINDOW_PORTS, .attributes = {WINDOW_ATTRIBUTES}, .lower = lower_hann},
    {"HammingWindow", .since = 29, WINDOW_PORTS,
     .attributes = {WINDOW_ATTRIBUTES,
                    {"alpha", FRIT_ATTR_FLOAT, 0.54F},
                    {"beta", FRIT_ATTR_FLOAT, 0.46F}},
     .lower = lower_hamming},
    {"BlackmanWindow", WINDOW_PORTS, .attributes = {WINDOW_ATTRIBUTES}, .lower = lower_blackman},
    {"MelWeightMatrix",
     .inputs = {{"num_mel_bins", INDICES},
                {"dft_length", INDICES},
                {"sample_rate", INDICES},
                {"lower_edge_hertz"},
                {"upper_edge_hertz"}},
     .outputs = {"output"}, .types = FLOATS, .attributes = {OUTPUT_DATATYPE},
     .doc = "As in ONNX's reference, the corners of the triangles lie on whole bins, and are "
            "`num_mel_bins + 2` points that stop one step short of the upper edge.",
     .lower = lower_mel_weights},
    {0},
};
