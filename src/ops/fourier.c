/* The fast Fourier transform: Stockham's passes, each one contraction and some twiddle factors.
 * Vectors run along the frequencies that are done, so a single signal fills them too. */
#include "ops/fourier.h"

#include "loop/control.h"
#include "ops/repeat.h"

#include <math.h>

enum {
    USUAL_RADIX = 32,    /* at most */
    VECTOR_RADIX = 16,   /* its multiples fill whole vectors */
    LARGEST_RADIX = 128, /* a larger prime factor is cheaper as a convolution */
    LOOP_RADIX = 4,      /* for a length that only the run knows */
    MOST_LOOP_PASSES = 20,
    LARGEST_EXACT_TABLE = 1 << 17, /* the init step takes no larger ones */
};

typedef struct complex_number {
    expr re, im;
} complex_number;

static complex_number product(complex_number a, complex_number b) {
    return (complex_number){sub(mul(a.re, b.re), mul(a.im, b.im)),
                            add(mul(a.re, b.im), mul(a.im, b.re))};
}

static complex_number conjugate(complex_number z) { return (complex_number){z.re, negate(z.im)}; }

/* The first axis of the index is ignored. */
static complex_number load_complex(const buffer *planes, dims index) {
    const routine *r = planes->owner;
    expr re = load(planes, dims_with(index, 0, size_of(r, 0)));
    if (is_number(planes->shape.at[0], 1)) return (complex_number){re, zero_like(re)};
    return (complex_number){re, load(planes, dims_with(index, 0, size_of(r, 1)))};
}

/* The first axis of the stage is the part. */
static buffer *end_complex(stage *s, complex_number z) {
    return stage_end(s, z.re->type, choose(is_zero(s->index.at[0]), z.re, z.im));
}

/* Turns by phase / period of a circle, for the table that the stage makes; quarters are exact. A
 * table that is made once is computed in f64. */
static complex_number unit_root(const stage *s, expr phase, expr period, bool inverse,
                                frit_dtype type) {
    expr count = element_count(s->owner, s->shape);
    bool once = is_constant(period) && count->high <= 2 * (int64_t)LARGEST_EXACT_TABLE;
    period = at_least_one(period);
    phase = mod(phase, period);
    expr nearest = choose(less(period, times(phase, 2)), sub(phase, period), phase);
    expr angle = cast(nearest, once ? FRIT_F64 : type);
    angle = mul(divide(angle, cast(period, angle->type)), number(angle, (inverse ? 2 : -2) * M_PI));
    expr quarters = times(absolute(nearest), 4), zero = zero_like(angle);
    return (complex_number){
        cast(choose(equal(quarters, period), zero, cosine(angle)), type),
        cast(choose(equal(quarters, times(period, 2)), zero, sine(angle)), type)};
}

/* ---- Passes ---- */

/* The transform of length `radix`, as a real matrix: [part, frequency, input part, position]. */
static buffer *butterfly_matrix(const buffer *planes, expr radix, bool inverse) {
    routine *r = planes->owner;
    stage *s = stage_begin(r, (dims){4, {size_of(r, 2), radix, planes->shape.at[0], radix}});
    expr *at = s->index.at;
    complex_number w = unit_root(s, mul(at[1], at[3]), radix, inverse, planes->dtype);
    expr real = is_zero(at[2]);
    return end_complex(
        s, (complex_number){choose(real, w.re, negate(w.im)), choose(real, w.im, w.re)});
}

/* `sums` is [part, signal, position, new digit of the frequency, its earlier digits]. */
static buffer *twiddled(const buffer *sums, bool inverse) {
    routine *r = sums->owner;
    const axis_set ignored = 1u << 1 | 1u << 4;
    stage *s = stage_begin(r, dims_without(sums->shape, ignored));
    expr phase = mul(s->index.at[1], s->index.at[2]), period = mul(s->shape.at[1], s->shape.at[2]);
    const buffer *factors = end_complex(s, unit_root(s, phase, period, inverse, sums->dtype));
    s = stage_begin(r, sums->shape);
    return end_complex(s, product(load_complex(sums, s->index),
                                  load_complex(factors, dims_without(s->index, ignored))));
}

/* Each signal holds `done` interleaved sequences that are still to be transformed. This splits each
 * of them into `radix` shorter ones. */
static buffer *next_pass(buffer *planes, expr done, expr radix, bool inverse) {
    routine *r = planes->owner;
    expr parts = planes->shape.at[0], signals = planes->shape.at[1], two = size_of(r, 2);
    expr rest = floor_div(planes->shape.at[2], mul(done, radix));
    const buffer *matrix = butterfly_matrix(planes, radix, inverse);
    const buffer *terms = reshaped(planes, (dims){5, {parts, signals, radix, rest, done}});
    stage *s = stage_begin(r, (dims){5, {two, signals, rest, radix, done}});
    expr *at = s->index.at, part = stage_reduce(s, parts), k = stage_reduce(s, radix);
    expr sum = stage_dot(s, load(matrix, (dims){4, {at[0], at[3], part, k}}),
                         load(terms, (dims){5, {part, at[1], k, at[2], at[4]}}));
    buffer *sums = stage_end(s, planes->dtype, sum);
    return reshaped(is_number(rest, 1) ? sums : twiddled(sums, inverse),
                    dims_with(planes->shape, 0, two));
}

/* 0 if no factor is small enough. */
static int64_t next_radix(int64_t length) {
    if (length <= USUAL_RADIX) return length;
    for (int64_t radix = USUAL_RADIX; radix >= VECTOR_RADIX; radix -= VECTOR_RADIX)
        if (length % radix == 0 && (radix == VECTOR_RADIX || length / radix >= VECTOR_RADIX))
            return radix;
    for (int64_t radix = USUAL_RADIX; radix > 1; radix--)
        if (length % radix == 0) return radix;
    for (int64_t radix = USUAL_RADIX + 1; radix <= LARGEST_RADIX; radix++)
        if (length % radix == 0) return radix;
    return 0;
}

static bool has_small_factors(int64_t length) {
    while (length > 1 && next_radix(length)) length /= next_radix(length);
    return length == 1;
}

static buffer *fixed_passes(buffer *planes, bool inverse) {
    routine *r = planes->owner;
    int64_t length = planes->shape.at[2]->value.i, done = 1;
    do {
        int64_t radix = next_radix(length / done);
        planes = next_pass(planes, size_of(r, done), size_of(r, radix), inverse);
        done *= radix;
    } while (done < length);
    return planes;
}

/* ---- Any length: Bluestein's convolution with a chirp ---- */

static expr radix_power(expr exponent) {
    expr power = one_like(exponent);
    for (int64_t i = 1, value = LOOP_RADIX; i <= MOST_LOOP_PASSES; i++, value *= LOOP_RADIX)
        power = choose(less(exponent, integer(exponent, i)), power, integer(exponent, value));
    return power;
}

static buffer_list build_pass(const void *inverse, expr pass, buffer_list carried) {
    routine *r = carried.at[0]->owner;
    expr done = radix_power(pass);
    buffer_list next = {0};
    PUSH(r->memory, next,
         next_pass(carried.at[0], done, size_of(r, LOOP_RADIX), *(const bool *)inverse));
    return next;
}

/* A length that suits the passes. */
typedef struct padding {
    expr length;
    expr passes; /* of the loop; NULL if the length is fixed */
} padding;

static padding padding_for(routine *r, expr least) {
    if (is_constant(least)) {
        int64_t length = 1;
        while (length < least->value.i) length *= 2;
        return (padding){size_of(r, length)};
    }
    expr passes = size_of(r, 1);
    for (int64_t i = 1, value = LOOP_RADIX; i < MOST_LOOP_PASSES; i++, value *= LOOP_RADIX)
        passes = choose(less(size_of(r, value), least), size_of(r, i + 1), passes);
    /* A symbol keeps the formulas of the kernels short. */
    expr quotient =
        routine_symbol(r, NULL, 1, radix_power(size_of(r, MOST_LOOP_PASSES))->high, true);
    hand_over(r, 0, NULL, 1, &(size_update){quotient, radix_power(plus(passes, -1))});
    return (padding){times(quotient, LOOP_RADIX), passes};
}

static buffer *padded_transform(const op_call *call, padding room, buffer *planes, bool inverse) {
    if (!room.passes) return fixed_passes(planes, inverse);
    return take_steps(call, room.passes, (buffer_list){&planes, 1, 1}, build_pass, &inverse).at[0];
}

static complex_number load_chirp(const buffer *chirp, expr position) {
    return load_complex(chirp, (dims){2, {position, position}});
}

static buffer *end_padded(stage *s, expr inside, complex_number z) {
    return end_complex(s, (complex_number){zero_unless(inside, z.re), zero_unless(inside, z.im)});
}

static buffer *convolved(const op_call *call, const buffer *planes, bool inverse) {
    routine *r = call->r;
    expr length = planes->shape.at[2], two = size_of(r, 2);
    padding room = padding_for(r, plus(times(length, 2), -1));
    dims shape = {3, {two, planes->shape.at[1], room.length}};
    stage *s = stage_begin(r, (dims){2, {two, length}});
    const buffer *chirp = end_complex(
        s, unit_root(s, square(s->index.at[1]), times(length, 2), inverse, planes->dtype));

    s = stage_begin(r, dims_with(shape, 1, size_of(r, 1)));
    expr distance = minimum(s->index.at[2], sub(room.length, s->index.at[2]));
    buffer *filter = end_padded(s, less(distance, length), conjugate(load_chirp(chirp, distance)));
    filter = padded_transform(call, room, filter, false);

    s = stage_begin(r, shape);
    buffer *work =
        end_padded(s, less(s->index.at[2], length),
                   product(load_complex(planes, s->index), load_chirp(chirp, s->index.at[2])));
    work = padded_transform(call, room, work, false);
    s = stage_begin(r, shape);
    work = end_complex(s, product(load_complex(work, s->index), load_complex(filter, s->index)));
    work = padded_transform(call, room, work, true);

    s = stage_begin(r, dims_with(shape, 2, length));
    complex_number z = product(load_complex(work, s->index), load_chirp(chirp, s->index.at[2]));
    expr scale = reciprocal(cast(room.length, planes->dtype));
    return end_complex(s, (complex_number){mul(z.re, scale), mul(z.im, scale)});
}

buffer *fourier_transform(const op_call *call, buffer *planes, bool inverse) {
    expr length = planes->shape.at[2];
    if (is_number(length, 0))
        return filled(call->r, planes->dtype, dims_with(planes->shape, 0, integer(length, 2)),
                      length);
    if (is_constant(length) && has_small_factors(length->value.i))
        return fixed_passes(planes, inverse);
    return convolved(call, planes, inverse);
}
