/* Each GGUF format, as the value at one position of a block. */
#include "ops/gguf.h"

#include <string.h>

/* A block is cut into runs, within which scales and shifts stay the same. */
typedef struct place {
    const buffer *bytes, *levels;
    expr start;       /* of the block, in bytes */
    expr run, within; /* the position is run * length + within */
    int64_t length;
} place;

static expr position(const place *at) { return add(times(at->run, at->length), at->within); }
static expr over(expr index, int64_t divisor) { return floor_div(index, integer(index, divisor)); }
static expr modulo(expr index, int64_t divisor) { return mod(index, integer(index, divisor)); }
static expr real(expr whole) { return cast(whole, FRIT_F32); }
static expr moved_up(expr bits, int count) { return shift_left(bits, integer(bits, count)); }

static expr byte_at(const place *at, int64_t offset, expr index) {
    return load(
        at->bytes,
        (dims){1, {add(at->start, index ? plus(index, offset) : integer(at->start, offset))}});
}

static expr u16_at(const place *at, int64_t offset) {
    return join(byte_at(at, offset, NULL), byte_at(at, offset + 1, NULL));
}

static expr f16_at(const place *at, int64_t offset) { return decode(u16_at(at, offset), FRIT_F16); }

static expr bits_of(expr byte, expr first, int count) {
    expr whole = cast(byte, FRIT_I32);
    return both(shift_right(whole, cast(first, FRIT_I32)), integer(whole, (1 << count) - 1));
}

/* Fields of `bits` bits, where `row` neighbouring bytes give their lowest, then their next, and so
 * on. It is the one at `index`, as i32. */
static expr field_at(const place *at, int64_t offset, int bits, int64_t row, expr index) {
    expr plane = over(index, row);
    expr byte = byte_at(at, offset, add(times(over(plane, 8 / bits), row), modulo(index, row)));
    return bits_of(byte, times(modulo(plane, 8 / bits), bits), bits);
}

static expr code(const place *at, int64_t offset, int bits, int64_t row) {
    return field_at(at, offset, bits, row, position(at));
}

static expr signed_byte(const place *at, int64_t offset, expr index) {
    return real(cast(byte_at(at, offset, index), FRIT_I8));
}

static expr centered_on(expr whole, int64_t middle) { return real(plus(whole, -middle)); }

/* ---- One scale a block ---- */

static expr five_bits(const place *at, int64_t offset) {
    return either(code(at, offset + 4, 4, 16), moved_up(code(at, offset, 1, 1), 4));
}

static expr scaled(const place *at, expr steps) { return mul(f16_at(at, 0), steps); }
static expr raised(const place *at, expr whole) {
    return add(scaled(at, real(whole)), f16_at(at, 2));
}

static expr q1_0(const place *at) {
    return scaled(at, centered_on(times(code(at, 2, 1, 1), 2), 1));
}
static expr q2_0(const place *at) { return scaled(at, centered_on(code(at, 2, 2, 1), 1)); }
static expr q4_0(const place *at) { return scaled(at, centered_on(code(at, 2, 4, 16), 8)); }
static expr q4_1(const place *at) { return raised(at, code(at, 4, 4, 16)); }
static expr q5_0(const place *at) { return scaled(at, centered_on(five_bits(at, 2), 16)); }
static expr q5_1(const place *at) { return raised(at, five_bits(at, 4)); }
static expr q8_0(const place *at) { return scaled(at, signed_byte(at, 2, position(at))); }
static expr q8_1(const place *at) { return scaled(at, signed_byte(at, 4, position(at))); }

static expr q8_k(const place *at) {
    return mul(bitcast(join(u16_at(at, 0), u16_at(at, 2)), FRIT_F32),
               signed_byte(at, 4, position(at)));
}

static expr tq2_0(const place *at) {
    return mul(f16_at(at, 64), centered_on(code(at, 0, 2, 32), 1));
}

/* A byte is a fraction of 256 whose digits in base 3 count. Rows of 32, 16 and 4 bytes follow one
 * another, and give their first digits, then their second, and so on. */
static expr tq1_0(const place *at) {
    static const struct {
        int64_t first, offset, row;
    } parts[] = {{0, 0, 32}, {160, 32, 16}, {240, 48, 4}};
    expr index = NULL, digit = NULL, start = times(at->run, at->length);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        expr rest = plus(start, -parts[i].first), reached = invert(is_negative(rest));
        expr own = plus(modulo(rest, parts[i].row), parts[i].offset);
        index = i ? choose(reached, own, index) : own;
        digit = i ? choose(reached, over(rest, parts[i].row), digit) : over(rest, parts[i].row);
    }
    expr fraction = byte_at(at, 0, add(index, at->within));
    for (int i = 0; i < 4; i++)
        fraction = choose(less(integer(digit, i), digit), times(fraction, 3), fraction);
    expr tripled = times(cast(fraction, FRIT_I32), 3);
    return mul(f16_at(at, 52), centered_on(shift_right(tripled, integer(tripled, 8)), 1));
}

/* ---- A scale for each run, under the block's ---- */

static expr q2_k(const place *at) {
    expr pair = times(at->run, 2);
    expr scale = mul(f16_at(at, 80), real(field_at(at, 0, 4, 1, pair)));
    expr drop = mul(f16_at(at, 82), real(field_at(at, 0, 4, 1, plus(pair, 1))));
    return sub(mul(scale, real(code(at, 16, 2, 32))), drop);
}

static expr q3_k(const place *at) {
    expr steps =
        either(field_at(at, 96, 4, 8, at->run), moved_up(field_at(at, 104, 2, 4, at->run), 4));
    expr value = either(code(at, 32, 2, 32), moved_up(code(at, 0, 1, 32), 2));
    return mul(mul(f16_at(at, 108), centered_on(steps, 32)), centered_on(value, 4));
}

/* The run's scale (0) or drop (1). The first four have a byte each, whose spare bits complete the
 * nibbles of the last four. */
static expr six_bit_factor(const place *at, int64_t which) {
    expr slot = modulo(at->run, 4), own = byte_at(at, 4 + 4 * which, slot);
    expr late = either(bits_of(byte_at(at, 12, slot), integer(slot, 4 * which), 4),
                       moved_up(bits_of(own, integer(slot, 6), 2), 4));
    expr steps = choose(less(at->run, integer(slot, 4)), bits_of(own, zero_like(slot), 6), late);
    return mul(f16_at(at, 2 * which), real(steps));
}

static expr with_six_bit_factors(const place *at, expr value) {
    return sub(mul(six_bit_factor(at, 0), real(value)), six_bit_factor(at, 1));
}

static expr q4_k(const place *at) { return with_six_bit_factors(at, code(at, 16, 4, 32)); }

static expr q5_k(const place *at) {
    return with_six_bit_factors(at, either(code(at, 48, 4, 32), moved_up(code(at, 16, 1, 32), 4)));
}

static expr q6_k(const place *at) {
    expr value = either(code(at, 0, 4, 64), moved_up(code(at, 128, 2, 32), 4));
    return mul(mul(f16_at(at, 208), signed_byte(at, 192, at->run)), centered_on(value, 32));
}

/* ---- Codes that stand for uneven levels ---- */

enum { LEVEL_COUNT = 16 };
static const float iq4_levels[LEVEL_COUNT] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};

static expr level(const place *at, int64_t offset) {
    return load(at->levels, (dims){1, {cast(code(at, offset, 4, 16), DTYPE_INDEX)}});
}

static expr iq4_nl(const place *at) { return scaled(at, level(at, 2)); }

static expr iq4_xs(const place *at) {
    expr part = over(at->run, 2);
    expr steps = either(field_at(at, 4, 4, 1, part), moved_up(field_at(at, 2, 2, 1, part), 4));
    return mul(scaled(at, centered_on(steps, 32)), level(at, 8));
}

/* Twice the 4-bit float, with no -0. */
static expr doubled_f4(const place *at, int64_t offset, int64_t row) {
    expr value = decode(cast(code(at, offset, 4, row), FRIT_U8), FRIT_F4E2M1);
    return multiply_add(value, number(value, 2), number(value, 0));
}

/* Half the 8-bit float, whose last code is no NaN here. */
static expr halved_f8(expr byte, frit_dtype dtype, double of_last) {
    expr value = decode(byte, dtype);
    return choose(is_nan(value), number(value, of_last), mul(value, number(value, 0.5)));
}

static expr mxfp4(const place *at) {
    return mul(halved_f8(byte_at(at, 0, NULL), FRIT_F8E8M0, 0x1p127), doubled_f4(at, 1, 16));
}

static expr nvfp4(const place *at) {
    expr byte = byte_at(at, 0, over(at->run, 2)),
         size = absolute(halved_f8(byte, FRIT_F8E4M3FN, 240));
    return mul(choose(equal(byte, integer(byte, 0x7F)), zero_like(size), size),
               doubled_f4(at, 4, 8));
}

typedef struct block_format {
    const char *name;
    int64_t elements, bytes, run;
    expr (*value)(const place *at);
    const float *levels;
} block_format;

// clang-format off
static const block_format formats[] = {
    {"gguf:q1_0", 128, 18, 8, q1_0},    {"gguf:q2_0", 64, 18, 4, q2_0},
    {"gguf:q4_0", 32, 18, 16, q4_0},    {"gguf:q4_1", 32, 20, 16, q4_1},
    {"gguf:q5_0", 32, 22, 8, q5_0},     {"gguf:q5_1", 32, 24, 8, q5_1},
    {"gguf:q8_0", 32, 34, 32, q8_0},    {"gguf:q8_1", 32, 36, 32, q8_1},
    {"gguf:q2_k", 256, 84, 16, q2_k},   {"gguf:q3_k", 256, 110, 16, q3_k},
    {"gguf:q4_k", 256, 144, 32, q4_k},  {"gguf:q5_k", 256, 176, 32, q5_k},
    {"gguf:q6_k", 256, 210, 16, q6_k},  {"gguf:q8_k", 256, 292, 256, q8_k},
    {"gguf:tq1_0", 256, 54, 4, tq1_0},  {"gguf:tq2_0", 256, 66, 32, tq2_0},
    {"gguf:mxfp4", 32, 17, 16, mxfp4},  {"gguf:nvfp4", 64, 36, 8, nvfp4},
    {"gguf:iq4_nl", 32, 18, 16, iq4_nl, iq4_levels},
    {"gguf:iq4_xs", 256, 136, 16, iq4_xs, iq4_levels},
};
// clang-format on

static const block_format *format_named(arena *memory, const char *name) {
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (!strcmp(formats[i].name, name)) return &formats[i];
    fail(memory, FRIT_UNSUPPORTED, "the format \"%s\" is not supported", name);
}

buffer *gguf_decoded(const buffer *bytes, const char *format_name, dims shape) {
    routine *r = bytes->owner;
    const block_format *format = format_named(r->memory, format_name);
    expr row = shape.at[shape.rank - 1], elements = size_of(r, format->elements);
    require(r, is_zero(mod(row, elements)),
            "the last size is " DETAIL ", which is no multiple of the block's " DETAIL,
            (details){{row, elements}});
    expr blocks = floor_div(element_count(r, shape), elements),
         needed = times(blocks, format->bytes);
    require(r, equal(bytes->shape.at[0], needed),
            "it has " DETAIL " bytes, but the shape needs " DETAIL,
            (details){{bytes->shape.at[0], needed}});
    const buffer *levels =
        format->levels
            ? weight_buffer(r, weight_of(r->memory, FRIT_F32, LEVEL_COUNT, format->levels))
            : NULL;
    stage *s =
        stage_begin(r, (dims){3, {blocks, over(elements, format->run), size_of(r, format->run)}});
    place at = {bytes,          levels,         times(s->index.at[0], format->bytes),
                s->index.at[1], s->index.at[2], format->run};
    return reshaped(stage_end(s, FRIT_F32, format->value(&at)), shape);
}
