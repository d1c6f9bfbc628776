/* Operators on weights of 2, 4 or 8 bits, which have a scale and a zero point for each block. */
#include "ops/apply.h"
#include "ops/quantize.h"

enum { A, B, SCALES, ZERO_POINTS, GROUPS, BIAS };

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

/* [K, N], where the input "g_idx" says which block's scale and zero point each row has. */
static buffer *regrouped_weights(const op_call *call, const buffer *bytes, const buffer *scales,
                                 const buffer *zeros, expr depth) {
    routine *r = call->r;
    expr length = block_length(call);
    require_rank(call, GROUPS, 1, 1);
    expr listed = call->in[GROUPS]->shape.at[0];
    require(r, less_equal(depth, listed), "g_idx has " DETAIL " elements, but K is " DETAIL,
            (details){{listed, depth}});
    stage *s = stage_begin(r, (dims){1, {depth}});
    const buffer *groups = stage_end(
        s, FRIT_I64, cast(load_index(call->in[GROUPS], s->index, scales->shape.at[1]), FRIT_I64));
    s = stage_begin(r, (dims){2, {depth, scales->shape.at[0]}});
    expr k = s->index.at[0], column = s->index.at[1];
    expr own = integer_at(groups, k);
    return stage_end(s, FRIT_F32,
                     load_weight(bytes, (dims){3, {column, floor_div(k, length), mod(k, length)}},
                                 scales, zeros, (dims){2, {column, own}}, valid_bits(call)));
}

static void lower_matmul_bits(op_call *call) {
    routine *r = call->r;
    const buffer *a = call->in[A];
    refuse_if(call, attribute_int(call, "weight_prepacked"), "weight_prepacked");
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
    buffer *bias = call->in[BIAS] ? input_as(call, BIAS, (dims){1, {columns}}) : NULL;
    if (call->in[GROUPS]) {
        buffer *product = APPLY(call, "MatMul", converted(call->in[A], FRIT_F32),
                                regrouped_weights(call, bytes, scales, zeros, depth));
        give(call, converted(with_bias(call, product, bias ? converted(bias, FRIT_F32) : NULL),
                             call->dtype));
        return;
    }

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

/* ---- GatherBlockQuantized ---- */

enum {
    SMALL_FLOATS = FLOAT8S | DTYPE_BIT(FRIT_F4E2M1),
    NIBBLES = DTYPE_BIT(FRIT_I4) | DTYPE_BIT(FRIT_U4)
};

typedef struct block_table {
    const buffer *data, *scales, *zeros;
    dims shape, blocks;
    int axis;     /* along which the blocks lie */
    expr length;  /* of a block */
    int64_t bits; /* of the values that are packed into u8; otherwise 0 */
} block_table;

static block_table block_table_of(const op_call *call) {
    const buffer *data = call->in[0], *zeros = call->in[ZERO_POINTS];
    bool floats = DTYPE_BIT(data->dtype) & SMALL_FLOATS;
    if (zeros && (floats || zeros->dtype != data->dtype))
        REJECT(call, "data of type %s cannot have zero points of type %s", dtype_name(data->dtype),
               dtype_name(zeros->dtype));
    block_table table = {
        data, .shape = data->shape,
        .axis = valid_axis(call, attribute_int(call, "quantize_axis"), data->shape.rank)};
    expr *extent = &table.shape.at[table.axis];
    if (data->dtype == FRIT_U8) {
        refuse_if(call, table.axis != data->shape.rank - 1,
                  "a quantize_axis of u8 other than the last");
        table.bits = valid_bits(call);
        *extent = times(*extent, 8 / table.bits);
    }
    table.length =
        floats && !attribute_int(call, "block_size") ? at_least_one(*extent) : block_length(call);
    table.blocks = dims_with(table.shape, table.axis, ceil_div(*extent, table.length));
    if (floats) {
        buffer each_block = shaped_like(data, table.blocks);
        require_rank(call, SCALES, data->shape.rank, data->shape.rank);
        require_length(call, SCALES, table.axis, table.blocks.at[table.axis]);
        require_broadcasts_to(call->in[SCALES], &each_block);
    }
    table.scales = floats ? call->in[SCALES] : input_as(call, SCALES, table.blocks);
    if (zeros)
        table.zeros = table.bits ? zero_points_of(call, table.blocks, table.bits)
                                 : input_as(call, ZERO_POINTS, table.blocks);
    return table;
}

static expr load_from_blocks(block_table table, dims index) {
    dims place = dims_with(index, table.axis, floor_div(index.at[table.axis], table.length));
    if (table.bits)
        return load_weight(table.data, index, table.scales, table.zeros, place, table.bits);
    expr value = cast(load(table.data, index), FRIT_F32);
    if (table.zeros) value = sub(value, cast(load(table.zeros, place), FRIT_F32));
    return mul(value,
               load(table.scales, broadcast_index(table.scales->shape, table.blocks, place)));
}

static void lower_gather_blocks(op_call *call) {
    routine *r = call->r;
    const buffer *indices = call->in[1];
    block_table table = block_table_of(call);
    int rank = table.shape.rank, axis = valid_axis(call, attribute_int(call, "gather_axis"), rank);
    refuse_if(call, table.bits && axis != 0, "a gather_axis of u8 other than 0");
    int after = axis + indices->shape.rank;
    stage *s = stage_begin(r, dims_spliced(r, table.shape, axis, axis + 1, indices->shape));
    expr rows = table.shape.at[axis];
    expr row = from_end(load_integer(indices, dims_part(s->index, axis, after)), rows);
    dims index = dims_spliced(r, s->index, axis, after, (dims){1, {row}});
    give(call, stage_end(s, call->dtype,
                         zero_unless(in_range(row, rows), load_from_blocks(table, index))));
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
     .doc = "The weights have 2, 4 or 8 bits. With `g_idx` they are expanded to f32, and "
            "`accuracy_level` is ignored. `weight_prepacked` is refused.",
     .lower = lower_matmul_bits},
    {"GatherBlockQuantized", MICROSOFT,
     .inputs = {{"data", DTYPE_BIT(FRIT_U8) | NIBBLES | SMALL_FLOATS},
                {"indices", INDICES},
                {"scales"},
                {"zero_points", DTYPE_BIT(FRIT_U8) | NIBBLES, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = SCALE_TYPES,
     .attributes = {{"bits", FRIT_ATTR_INT, 4},
                    {"block_size", FRIT_ATTR_INT, 128},
                    {"gather_axis"},
                    {"quantize_axis", FRIT_ATTR_INT, 1}},
     .doc = "The data is i4, u4, or floats of 8 or 4 bits; or u8 that holds values of 2, 4 or 8 "
            "bits. That is gathered along its first axis and has its blocks along its last; other "
            "axes are refused. An index out of range gives zeros.",
     .lower = lower_gather_blocks},
    {0},
};
