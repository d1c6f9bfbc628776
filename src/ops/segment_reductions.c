/* TensorFlow's segment reductions, and their gradients. */
#include "ops/segments.h"

#include <float.h>

typedef enum layout { SORTED, UNSORTED, SPARSE } layout;
typedef enum combiner { SUM, MEAN, SQRT_N, MAX, MIN, PROD } combiner;

static const primitive folds[] = {[SUM] = OP_ADD, [MEAN] = OP_ADD, [SQRT_N] = OP_ADD,
                                  [MAX] = OP_MAX, [MIN] = OP_MIN,  [PROD] = OP_MUL};

/* All begin with the same ports: a tensor, the indices if they are sparse, and the ids. */
typedef struct operands {
    buffer *indices, *ids;
    dims id_shape; /* before it was made one axis */
    int last;      /* the port after the ids */
} operands;

static operands operands_of(const op_call *call, layout kind) {
    int ids = kind == SPARSE ? 2 : 1;
    if (kind != UNSORTED) {
        require_rank(call, 0, 1, FRIT_MAX_RANK);
        for (int input = 1; input <= ids; input++) require_rank(call, input, 1, 1);
    }
    if (kind == SPARSE) matching_size(call->in[1], 0, call->in[2], 0);
    return (operands){kind == SPARSE ? call->in[1] : NULL, flattened(call->in[ids]),
                      call->in[ids]->shape, ids + 1};
}

/* The data at this port, with one axis for all those that the ids have. */
static buffer *data_rows(const op_call *call, int input, const operands *given) {
    buffer *data = call->in[input];
    int rank = given->id_shape.rank;
    require_rank(call, input, rank, FRIT_MAX_RANK);
    if (given->indices) return data;
    for (int axis = 0; axis < rank; axis++) matching_size(data, axis, call->in[1], axis);
    return reshaped(data, dims_join(call->r, given->ids->shape,
                                    dims_part(data->shape, rank, data->shape.rank)));
}

static buffer *fold_rows(const segments *by, const buffer *data, const buffer *indices,
                         primitive op) {
    segment_walk walk = segments_begin(by, data->shape);
    return segments_end(&walk, op, load_picked(data, indices, walk.member), NULL);
}

/* The lowest or highest finite value of the dtype. */
static expr finite_limit(const routine *r, frit_dtype dtype, bool lowest) {
    if (!dtype_is_float(dtype))
        return constant(r->pool, dtype, lowest ? scalar_lowest(dtype) : scalar_highest(dtype));
    double highest = dtype == FRIT_F64   ? DBL_MAX
                     : dtype == FRIT_F32 ? FLT_MAX
                                         : narrow_float_largest(dtype);
    return constant(r->pool, FRIT_F64, (scalar){.f = lowest ? -highest : highest});
}

static void lower_segments(op_call *call, layout kind, combiner how) {
    operands given = operands_of(call, kind);
    buffer *data = data_rows(call, 0, &given);
    expr count = call->in[given.last] ? size_input(call, given.last) : NULL;
    segments by = kind == UNSORTED ? (segments){count, NULL, given.ids, "segment id", true}
                                   : sorted_segments(given.ids, count);
    buffer *sizes = segment_sizes(&by), *totals = fold_rows(&by, data, given.indices, folds[how]);
    if (how == MEAN || how == SQRT_N) totals = per_member(totals, sizes, how == SQRT_N);
    if (how == MAX || how == MIN)
        totals = unless_empty(totals, sizes,
                              kind == UNSORTED ? finite_limit(call->r, call->dtype, how == MAX)
                                               : size_of(call->r, 0));
    give(call, converted(totals, call->dtype));
}

/* ---- Gradients. Each of these gives a row for each member. ---- */

static stage *members_begin(const segments *by, const buffer *grad) {
    return stage_begin(grad->owner, dims_with(grad->shape, 0, by->ids->shape.at[0]));
}

static buffer *linear_gradient(const segments *by, buffer *grad, combiner how) {
    if (how != SUM) grad = per_member(grad, segment_sizes(by), how == SQRT_N);
    stage *s = members_begin(by, grad);
    return stage_end(s, dtype_computed(grad->dtype), load_for_member(by, grad, s->index));
}

static buffer *extreme_gradient(const segments *by, const buffer *grad, const buffer *data,
                                const buffer *indices, primitive op) {
    buffer *extremes = fold_rows(by, data, indices, op);
    stage *s = members_begin(by, grad);
    buffer *wins = stage_end(
        s, FRIT_BOOL,
        both(is_member(by, s->index.at[0]),
             equal(load_picked(data, indices, s->index), load_for_member(by, extremes, s->index))));
    segment_walk walk = segments_begin(by, grad->shape);
    buffer *ties = segments_end(&walk, OP_ADD, cast(load(wins, walk.member), FRIT_I32), NULL);
    s = members_begin(by, grad);
    expr whole = load_for_member(by, grad, s->index);
    expr share = divide(whole, cast(load_for_member(by, ties, s->index), whole->type));
    return stage_end(s, share->type, choose(load_at(s, wins), share, zero_like(share)));
}

/* Zeros are counted apart, since a product cannot be divided by them. */
static buffer *product_gradient(const segments *by, const buffer *grad, const buffer *data,
                                const buffer *indices) {
    segment_walk walk = segments_begin(by, grad->shape);
    expr x = load_picked(data, indices, walk.member);
    buffer *products = segments_end(&walk, OP_MUL, x, invert(is_zero(x)));
    walk = segments_begin(by, grad->shape);
    buffer *zeros = segments_end(
        &walk, OP_ADD, cast(is_zero(load_picked(data, indices, walk.member)), FRIT_I32), NULL);
    stage *s = members_begin(by, grad);
    x = load_picked(data, indices, s->index);
    expr others =
        divide(load_for_member(by, products, s->index), choose(is_zero(x), one_like(x), x));
    expr matters = both(is_member(by, s->index.at[0]),
                        equal(load_for_member(by, zeros, s->index), cast(is_zero(x), FRIT_I32)));
    expr slope = mul(load_for_member(by, grad, s->index), others);
    return stage_end(s, slope->type, choose(matters, slope, zero_like(slope)));
}

static void lower_segments_grad(op_call *call, layout kind, combiner how) {
    buffer *grad = call->in[0], *data = NULL, *members;
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    operands given = operands_of(call, kind);
    segments by = {grad->shape.at[0], NULL, given.ids, "segment id", kind == UNSORTED};
    dims row = dims_part(grad->shape, 1, grad->shape.rank);
    if (folds[how] == OP_ADD) {
        members = linear_gradient(&by, grad, how);
    } else {
        int rank = given.id_shape.rank + row.rank;
        require_rank(call, given.last, rank, rank);
        data = data_rows(call, given.last, &given);
        for (int axis = 1; axis <= row.rank; axis++) matching_size(grad, axis, data, axis);
        members = how == PROD ? product_gradient(&by, grad, data, given.indices)
                              : extreme_gradient(&by, grad, data, given.indices, folds[how]);
    }
    if (kind == SPARSE) {
        expr rows = data ? data->shape.at[0] : size_input(call, given.last);
        members = segment_sums(&(segments){rows, NULL, given.indices, "index"}, members);
    } else {
        members = reshaped(members, dims_join(call->r, given.id_shape, row));
    }
    give(call, converted(members, call->dtype));
}

/* ---- The table ---- */

#define IDS {"segment_ids", INDICES}
#define PICKS {"indices", INDICES}, IDS
#define COUNT {"num_segments", INDICES}
#define LINEAR_DENSE {0}
#define LINEAR_SPARSE {"output_dim0", INDICES}
#define OF_DATA_DENSE {"data"}
#define OF_DATA_SPARSE {"data"}
#define LINEAR_DOC(sparse) sparse
#define OF_DATA_DOC(sparse) " Where a largest or least is taken, equal ones share it equally."

/* name, combiner, dtypes, the gradient's last port, the sparse one's data and output, what it
 * gives, and what an empty segment gives if sorted and if not */
// clang-format off
#define COMBINERS(X)                                                                               \
    X(Sum, SUM, NUMBERS, LINEAR, "data", "output", "the sum", "0", "0")                            \
    X(Mean, MEAN, FLOATS, LINEAR, "x", "y", "the mean", "0", "0")                                  \
    X(SqrtN, SQRT_N, FLOATS, LINEAR, "data", "output",                                             \
      "the sum, divided by the square root of the number,", "0", "0")                              \
    X(Max, MAX, NUMBERS, OF_DATA, "data", "output", "the largest", "0", "the lowest finite value") \
    X(Min, MIN, NUMBERS, OF_DATA, "data", "output", "the least", "0", "the highest finite value")  \
    X(Prod, PROD, NUMBERS, OF_DATA, "data", "output", "the product", "1", "1")

#define LOWERINGS(kind, how)                                                                       \
    static void lower_##kind##_##how(op_call *call) { lower_segments(call, kind, how); }           \
    static void lower_##kind##_##how##_grad(op_call *call) { lower_segments_grad(call, kind, how); }
#define X(name, how, ...) LOWERINGS(SORTED, how) LOWERINGS(UNSORTED, how) LOWERINGS(SPARSE, how)
COMBINERS(X)
#undef X

#define ROW(name, dtypes, function, output, text, ...)                                             \
    {name, .domain = "frit", .inputs = {__VA_ARGS__}, .outputs = {output}, .types = (dtypes),      \
     .lower = (function), .doc = text},

#define DEFINES(what, rows, empty)                                                                 \
    "In TensorFlow's manner, row `s` of the output is " what " of the rows `" rows "` whose "      \
    "`segment_ids[j]` is `s`. An empty segment gives " empty ". "
#define SORTED_DOC "Negative or unsorted ids are errors that give the position."
#define COUNTED_DOC "There are as many rows as the last id plus one. " SORTED_DOC
#define INDEX_DOC " So are indices out of range."
#define GRADIENT_DOC(name)                                                                         \
    "The gradient of " name " by its data. `grad` has a row for each segment."

#define X(name, how, dtypes, last, data, output, what, empty, unsorted_empty)                      \
    ROW("Segment" #name, dtypes, lower_SORTED_##how, "output",                                     \
        DEFINES(what, "data[j]", empty) COUNTED_DOC, {"data"}, IDS)                                \
    ROW("UnsortedSegment" #name, dtypes, lower_UNSORTED_##how, "output",                           \
        DEFINES(what, "data[j]", unsorted_empty) "The ids may span any leading axes of the data. " \
        "A negative id drops its row, and one from `num_segments` up is an error.",                \
        {"data"}, IDS, COUNT)                                                                      \
    ROW("SparseSegment" #name, dtypes, lower_SPARSE_##how, output,                                 \
        DEFINES(what, data "[indices[j]]", empty) COUNTED_DOC INDEX_DOC, {data}, PICKS)            \
    ROW("SparseSegment" #name "WithNumSegments", dtypes, lower_SPARSE_##how, "output",             \
        "SparseSegment" #name " with `num_segments` rows, which must be above every id.",          \
        {"data"}, PICKS, COUNT)                                                                    \
    ROW("Segment" #name "Grad", FLOATS, lower_SORTED_##how##_grad, "output",                       \
        GRADIENT_DOC("Segment" #name) last##_DOC(""), {"grad"}, IDS, last##_DENSE)      \
    ROW("UnsortedSegment" #name "Grad", FLOATS, lower_UNSORTED_##how##_grad, "output",             \
        GRADIENT_DOC("UnsortedSegment" #name) last##_DOC(""),                           \
        {"grad"}, IDS, last##_DENSE)                                                               \
    ROW("SparseSegment" #name "Grad", FLOATS, lower_SPARSE_##how##_grad, "output",                 \
        GRADIENT_DOC("SparseSegment" #name)                                                        \
        last##_DOC(" The data has `output_dim0` rows."), {"grad"}, PICKS, last##_SPARSE)

const op_def segment_reductions_ops[] = {
    COMBINERS(X)
    {0},
};
// clang-format on
