/* Operators on the bits of elements. */
#include "base/tensor.h"
#include "expr/polynomial.h"
#include "ops/common.h"
#include "ops/gguf.h"

static void lower_bit_cast(op_call *call) {
    frit_dtype from = call->dtype, to = dtype_attribute(call, "to", ALL_DTYPES);
    if (dtype_bits(from) != dtype_bits(to))
        REJECT(call, "%s has %d bits, but %s has %d", dtype_name(from), dtype_bits(from),
               dtype_name(to), dtype_bits(to));
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr bits = to_stored(load(call->in[0], s->index), from);
    give(call, stage_end(s, to, from_stored(bitcast(bits, dtype_stored(to)), to)));
}

/* ---- Pack and Unpack: codes are the digits of groups, whose bits are cut into words ---- */

enum { WORD_TYPES = DTYPE_BIT(FRIT_U8) | DTYPE_BIT(FRIT_U32), LARGEST_RADIX = 256 };

typedef struct packing {
    int axis;
    int64_t radix, digits, group_bits, word_bits;
    frit_dtype holder; /* of a group or a word */
} packing;

static packing packing_of(const op_call *call, frit_dtype word) {
    bool has_bits = node_attribute(call->node, "bits");
    if (has_bits == (node_attribute(call->node, "radix") != NULL) ||
        has_bits == (node_attribute(call->node, "group_size") != NULL))
        REJECT(call, "it needs either \"bits\", or both \"radix\" and \"group_size\"");
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    packing p = {axis_attribute(call),
                 has_bits ? 1 << bounded_attribute(call, "bits", 1, 8)
                          : bounded_attribute(call, "radix", 2, LARGEST_RADIX),
                 has_bits ? 1 : bounded_attribute(call, "group_size", 1, INT32_MAX),
                 .word_bits = dtype_bits(word)};
    int64_t values = 1;
    for (int64_t i = 0; i < p.digits; i++)
        if (__builtin_mul_overflow(values, p.radix, &values))
            REJECT(call, "\"radix\" to the power of \"group_size\" is above 2^63 - 1");
    p.group_bits = 64 - __builtin_clzll((uint64_t)values - 1);
    p.holder = p.group_bits > 32 ? FRIT_U64 : FRIT_U32;
    return p;
}

static expr group_count(const packing *p, expr codes) {
    return ceil_div(codes, integer(codes, p->digits));
}

static expr word_count(const packing *p, expr groups) {
    return ceil_div(times(groups, p->group_bits), integer(groups, p->word_bits));
}

/* The element of `source` at the stage's point, but at `position` of the axis; 0 past its end. */
static expr load_along(const stage *s, const packing *p, const buffer *source, expr position) {
    expr read = load(source, dims_with(s->index, p->axis, position));
    return cast(guarded(read, less(position, source->shape.at[p->axis])), p->holder);
}

/* The bits of `source`, which has `from` in an element, as `count` elements of `to` bits. */
static buffer *recut(const packing *p, const buffer *source, int64_t from, int64_t to, expr count,
                     frit_dtype dtype) {
    stage *s = stage_begin(source->owner, dims_with(source->shape, p->axis, count));
    /* Either length may divide the other, which the index rules should get to see. */
    int64_t common = unit_of(from, to).size;
    expr steps = times(s->index.at[p->axis], to / common), period = integer(steps, from / common);
    expr first = floor_div(steps, period), skipped = times(mod(steps, period), common);
    expr bits = cast(load(source, dims_with(s->index, p->axis, first)), p->holder);
    bits = shift_right(bits, cast(skipped, p->holder));
    for (int64_t i = 1; i * from - (from - common) < to; i++) {
        expr place = sub(integer(steps, i * from), skipped);
        expr part = shift_left(load_along(s, p, source, plus(first, i)), cast(place, p->holder));
        bits = either(bits, choose(less(place, integer(place, to)), part, zero_like(part)));
    }
    return stage_end(s, dtype, cast(both(bits, integer(bits, INT64_MAX >> (63 - to))), dtype));
}

static buffer *as_groups(const packing *p, const buffer *codes) {
    expr count = group_count(p, codes->shape.at[p->axis]);
    stage *s = stage_begin(codes->owner, dims_with(codes->shape, p->axis, count));
    expr first = times(s->index.at[p->axis], p->digits), sum = cast(zero_like(first), p->holder);
    for (int64_t i = p->digits - 1; i >= 0; i--)
        sum = add(times(sum, p->radix), load_along(s, p, codes, plus(first, i)));
    return stage_end(s, p->holder, sum);
}

static buffer *as_digits(const packing *p, const buffer *groups, expr count) {
    stage *s = stage_begin(groups->owner, dims_with(groups->shape, p->axis, count));
    expr position = s->index.at[p->axis], digits = integer(position, p->digits);
    expr rest = load(groups, dims_with(s->index, p->axis, floor_div(position, digits)));
    expr radix = integer(rest, p->radix), wanted = cast(mod(position, digits), p->holder);
    /* Unlike one division by a power that varies, these are multiplications. */
    for (int64_t i = 1; i < p->digits; i *= 2) {
        rest = choose(is_zero(both(wanted, integer(wanted, i))), rest, divide(rest, radix));
        radix = square(radix);
    }
    return stage_end(s, FRIT_U8, cast(rem(rest, integer(rest, p->radix)), FRIT_U8));
}

static void lower_pack(op_call *call) {
    frit_dtype word = dtype_attribute(call, "output_type", WORD_TYPES);
    packing p = packing_of(call, word);
    const buffer *groups = p.digits > 1 ? as_groups(&p, call->in[0]) : call->in[0];
    give(call, recut(&p, groups, p.group_bits, p.word_bits,
                     word_count(&p, groups->shape.at[p.axis]), word));
}

static void lower_unpack(op_call *call) {
    packing p = packing_of(call, call->dtype);
    const buffer *words = call->in[0];
    expr count = size_input(call, 1);
    expr groups = group_count(&p, count), needed = word_count(&p, groups);
    require(call->r,
            both(equal(words->shape.at[p.axis], needed),
                 less_equal(count, size_of(call->r, MAX_EXTENT))),
            DETAIL " codes take " DETAIL " words, but the axis has " DETAIL,
            (details){{count, needed, words->shape.at[p.axis]}});
    buffer *cut =
        recut(&p, words, p.word_bits, p.group_bits, groups, p.digits > 1 ? p.holder : FRIT_U8);
    give(call, p.digits > 1 ? as_digits(&p, cut, count) : cut);
}

static void lower_dequantize_packed(op_call *call) {
    frit_dtype dtype = dtype_attribute(call, "output_dtype", FLOATS);
    require_rank(call, 0, 1, 1);
    dims shape = shape_attribute(call, "shape");
    if (!shape.rank) REJECT(call, "attribute \"shape\" is empty");
    const char *format = node_attribute(call->node, "format")->string;
    give(call, converted(gguf_decoded(call->in[0], format, shape), dtype));
}

#define PACKING_ATTRIBUTES {"axis", FRIT_ATTR_INT, -1}, {"bits"}, {"radix"}, {"group_size"}

const op_def packing_ops[] = {
    {"BitCast", .since = 26, .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = ALL_DTYPES,
     .attributes = {{"to", .required = true}}, .lower = lower_bit_cast,
     .doc = "To bool, every byte but 0 gives true."},
    {"Pack", .since = 29, .axes = AXES_OF_FIRST, X_TO_Y, .types = DTYPE_BIT(FRIT_U8),
     .attributes = {PACKING_ATTRIBUTES, {"output_type", FRIT_ATTR_INT, FRIT_U8}},
     .lower = lower_pack,
     .doc = "Codes are not checked: one that is too large spoils its neighbours."},
    {"Unpack", .since = 29, .axes = AXES_OF_FIRST, .inputs = {{"X"}, {"count", I64_ONLY}},
     .outputs = {"Y"}, .types = WORD_TYPES, .attributes = {PACKING_ATTRIBUTES},
     .lower = lower_unpack},
    {"DequantizePacked", .since = 29, .inputs = {{"x"}}, .outputs = {"y"},
     .types = DTYPE_BIT(FRIT_U8),
     .attributes = {{"format", FRIT_ATTR_STRING, .required = true},
                    {"shape", FRIT_ATTR_INTS, .required = true},
                    {"output_dtype", FRIT_ATTR_INT, FRIT_F32}},
     .lower = lower_dequantize_packed,
     .doc = "The seven formats that index a grid are refused: `gguf:iq1_s`, `iq1_m`, `iq2_xxs`, "
            "`iq2_xs`, `iq2_s`, `iq3_xxs` and `iq3_s`."},
    {0},
};
