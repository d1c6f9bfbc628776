/* Operators on weights of 2, 4 or 8 bits, which have a scale and a zero point for each block. */
#include "ops/apply.h"
#include "ops/quantize.h"

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };

/* Exporters differ in which axes they merge. */
static buffer *input_as(const op_call *call, int input, dims shape) {
    expr found = element_count(call->r, call->in[input]->shape),
         wanted = element_count(call->r, shape);
    require(call->r, equal(found, wanted),
            arena_format(call->r->memory,
                         "input \"%s\" has " DETAIL
                         " elements, but the attributes call for " DETAIL,
                         call->def->inputs[input].name),
            (details){{found, wanted}});
    return reshaped(call->in[input], shape);
}

/* The value at `index` of bytes whose last axis holds values of `bits` bits, the lowest first. */
static expr load_bits(const buffer *bytes, dims index, int64_t bits) {
    expr position = index.at[index.rank - 1], per_byte = integer(position, 8 / bits);
    expr byte = load(bytes, dims_with(index, index.rank - 1, floor_div(position, per_byte)));
    expr moved = shift_right(byte, cast(times(mod(position, per_byte), bits), FRIT_U8));
    return both(moved, integer(byte, (1 << bits) - 1));
}

static int64_t valid_bits(const op_call *call) {
    int64_t bits = attribute_int(call, "bits");
    if (bits != 2 && bits != 4 && bits != 8)
        fail(call->r->memory, FRIT_UNSUPPORTED,
             "attribute \"bits\" is %" PRId64 "; expected 2, 4 or 8", bits);
    return bits;
}

static expr block_length(const op_call *call) {
    expr length = size_attribute(call, "block_size", 1);
    if (length->low < 16 || length->low & (length->low - 1))
        REJECT(call, "attribute \"block_size\" is %" PRId64 "; expected a power of two from 16 up",
               length->low);
    return length;
}

/* NULL if the input is open. Those of u8 are packed as the weights are. */
static buffer *zero_points_of(const op_call *call, dims blocks, int64_t bits) {
    const buffer *given = call->in[ZERO_POINTS];
    if (!given) return NULL;
    expr *last = &blocks.at[blocks.rank - 1];
    if (given->dtype == FRIT_U8) *last = ceil_div(*last, size_of(call->r, 8 / bits));
    return input_as(call, ZERO_POINTS, blocks);
}

/* The weight at `index`, which lies in the block at `place`. */
static expr load_weight(const buffer *bytes, dims index, const buffer *scales, const buffer *zeros,
                        dims place, int64_t bits) {
    expr value = cast(load_bits(bytes, index, bits), FRIT_F32);
    expr zero = !zeros                    ? integer(value, 1 << (bits - 1))
                : zeros->dtype == FRIT_U8 ? cast(load_bits(zeros, place, bits), FRIT_F32)
                                          : load(zeros, place);
    return mul(sub(value, zero), load(scales, place));
}

static void lower_matmul_bits(op_call *call) {
    routine *r = call->r;
    const buffer *a = call->in[A];
    if (call->in[GROUPS] || attribute_int(call, "weight_prepacked"))
        fail(r->memory, FRIT_UNSUPPORTED, "g_idx and weight_prepacked are not supported");
    int64_t bits = valid_bits(call);
    expr depth = size_attribute(call, "K", 1), columns = size_attribute(call, "N", 1),
         length = block_length(call);
    require_rank(call, A, 1, FRIT_MAX_RANK);
    int last = a->shape.rank - 1;
    require(r, equal(a->shape.at[last], depth),
            "the rows of A have " DETAIL " elements, but K is " DETAIL,
            (details){{a->shape.at[last], depth}});
    dims blocks = {2, {columns, ceil_div(depth, length)}};
    const buffer *bytes =
        input_as(call, B, (dims){3, {columns, blocks.at[1], size_of(r, length->low * bits / 8)}});
    const buffer *scales = input_as(call, SCALES, blocks),
                 *zeros = zero_points_of(call, blocks, bits);
    const buffer *bias = call->in[BIAS] ? input_as(call, BIAS, (dims){1, {columns}}) : NULL;

    stage *s = stage_begin(r, dims_with(a->shape, last, columns));
    dims place = {2, {s->index.at[last], stage_reduce(s, blocks.at[1])}};
    expr within = stage_reduce(s, length), k = add(mul(place.at[1], length), within);
    expr factor = load_weight(bytes, (dims){3, {place.at[0], place.at[1], within}}, scales, zeros,
                              place, bits);
    expr total =
        stage_dot(s, guarded(load(a, dims_with(s->index, last, k)), less(k, depth)), factor);
    s->may_quantize = attribute_int(call, "accuracy_level") == 4;
    give(call, stage_end(s, call->dtype,
                         bias ? add(total, load(bias, (dims){1, {place.at[0]}})) : total));
}

static void lower_gather_blocks(op_call *call) {
    routine *r = call->r;
    const buffer *bytes = call->in[0], *indices = call->in[1];
    int64_t bits = valid_bits(call);
    expr length = block_length(call);
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    int rank = bytes->shape.rank, last = rank - 1, index_rank = indices->shape.rank;
    refuse_if(call, valid_axis(call, attribute_int(call, "gather_axis"), rank) != 0,
              "a gather_axis other than 0");
    refuse_if(call, valid_axis(call, attribute_int(call, "quantize_axis"), rank) != last,
              "a quantize_axis other than the last");
    dims table = dims_with(bytes->shape, last, times(bytes->shape.at[last], 8 / bits));
    dims blocks = dims_with(table, last, ceil_div(table.at[last], length));
    const buffer *scales = input_as(call, SCALES, blocks),
                 *zeros = zero_points_of(call, blocks, bits);

    stage *s = stage_begin(r, dims_join(r, indices->shape, dims_part(table, 1, rank)));
    expr row =
        from_end(cast(load(indices, dims_part(s->index, 0, index_rank)), DTYPE_INDEX), table.at[0]);
    dims index = dims_join(r, (dims){1, {row}}, dims_part(s->index, index_rank, s->index.rank));
    dims place = dims_with(index, last, floor_div(index.at[last], length));
    give(call, stage_end(s, call->dtype,
                         zero_unless(in_range(row, table.at[0]),
                                     load_weight(bytes, index, scales, zeros, place, bits))));
}

const op_def matmul_bits_ops[] = {
    {"MatMulNBits", MICROSOFT,
     .inputs = {{"A"},
                {"B", DTYPE_BIT(FRIT_U8)},
                {"scales"},
                {"zero_points", SCALE_TYPES | DTYPE_BIT(FRIT_U8), FRIT_OPTIONAL},
                {"g_idx", INDICES, FRIT_OPTIONAL},
                {"bias", .use = FRIT_OPTIONAL}},
     .outputs = {"Y"}, .types = SCALE_TYPES,
     .attributes = {{"K", .required = true},
                    {"N", .required = true},
                    {"block_size", .required = true},
                    {"bits", FRIT_ATTR_INT, 4},
                    {"accuracy_level"},
                    {"weight_prepacked"}},
     .doc = "The weights have 2, 4 or 8 bits. `g_idx` and `weight_prepacked` are refused.",
     .lower = lower_matmul_bits},
    {"GatherBlockQuantized", MICROSOFT,
     .inputs = {{"data", DTYPE_BIT(FRIT_U8)},
                {"indices", INDICES},
                {"scales"},
                {"zero_points", DTYPE_BIT(FRIT_U8), FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = SCALE_TYPES,
     .attributes = {{"bits", FRIT_ATTR_INT, 4},
                    {"block_size", FRIT_ATTR_INT, 128},
                    {"gather_axis"},
                    {"quantize_axis", FRIT_ATTR_INT, 1}},
     .doc = "The data is u8 that holds values of 2, 4 or 8 bits. It is gathered along its first "
            "axis and has its blocks along its last; anything else is refused. An index out of "
            "range gives zeros.",
     .lower = lower_gather_blocks},
    {0},
};
