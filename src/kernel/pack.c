/* Packing the right operand of a contraction into panels, each as wide as a register tile. */
#include "kernel/pack.h"

#include "loop/build.h"
#include "loop/constants.h"
#include "loop/contraction.h"
#include "loop/estimate.h"

enum {
    FEW_ROWS = 32,
    FEWEST_COLUMNS = 4, /* with fewer, vectors run along the sum instead */
};

static double sharing_rows(const stage *s, const contraction *product) {
    double rows = 1;
    EACH (range, s->axes)
        if (!depends_on(product->right, range->axis)) rows *= estimate_loop(range);
    return rows;
}

/* Whether the operand is rows of neighbouring columns that stay in the cache as they are, or that
 * are read only a few times. */
static bool is_usable_in_place(const stage *s, const contraction *product, const machine *target) {
    expr right = product->right;
    if (!reads_neighbours(right, product->columns->axis)) return false;
    double bytes =
        estimate_loop(product->columns) * estimate_loops(s->reduce) * dtype_size(right->type);
    return bytes <= target->cache_bytes / 8 || sharing_rows(s, product) <= FEW_ROWS;
}

static void pack(stage *s, const contraction *product, expr operand, const machine *target,
                 stage_list *out) {
    routine *r = s->owner;
    const loop *columns = product->columns;
    register_tile tile = choose_register_tile(target, s, product);
    expr width = size_of(r, (int64_t)tile.vectors * tile.lanes);
    dims shape = {0}, index = {0};
    EACH (range, s->axes) {
        if (!depends_on(operand, range->axis)) continue;
        shape.at[shape.rank] = range == columns ? ceil_div(range->end, width) : range->end;
        index.at[index.rank++] = range == columns ? floor_div(range->axis, width) : range->axis;
        shape.rank++;
    }
    int panel = shape.rank - 1;
    EACH (range, s->reduce) {
        if (s->decodes && !depends_on(operand, range->axis)) continue;
        shape.at[shape.rank++] = range->end;
        index.at[index.rank++] = range->axis;
    }
    /* Nothing reads the vectors past the last column. */
    expr vectors = ceil_div(columns->end, size_of(r, tile.lanes));
    shape.at[shape.rank++] = times(minimum(vectors, size_of(r, tile.vectors)), tile.lanes);
    index.at[index.rank++] = mod(columns->axis, width);

    stage *packer = stage_begin(r, shape);
    packer->shape.at[shape.rank - 1] = width;
    expr column = add(mul(packer->index.at[panel], width), packer->index.at[shape.rank - 1]);
    rewriter at = {0};
    rewriter_replace(&at, columns->axis, column);
    for (int d = 0; d < shape.rank - 1; d++)
        if (d != panel) rewriter_replace(&at, index.at[d], packer->index.at[d]);
    expr value = guarded(rewrite(&at, operand), less(column, columns->end));
    /* Threads then share it out as they did its source. */
    int outer = 0;
    for (int d = 0; d <= panel; d++) outer += !is_constant(packer->index.at[d]);
    if (value->op == OP_LOAD) sort_loops((loop_list){packer->axes.at, outer}, loaded_index(value));
    /* Narrow weights stay narrow. */
    buffer *packed = stage_result(
        packer, value->op == OP_LOAD ? loaded_buffer(value)->dtype : value->type, value);
    stage_insert(packer, s, out);
    packer->packs = true;
    accumulator *total = &s->accumulators.at[0];
    total->step = substitute(total->step, operand, load(packed, index));
}

bool is_worth_a_copy(const stage *s, const contraction *product, const bool constant[]) {
    if (s->axes.count + s->reduce.count >= FRIT_MAX_RANK ||
        product->columns->end->high < FEWEST_COLUMNS || product->right->type == DTYPE_INDEX)
        return false;
    if (reads_only_constants(product->right, constant)) return true;
    return sharing_rows(s, product) >= PAYING_ROWS;
}

static bool wants_vectors_along_sum(const stage *s, const contraction *product,
                                    const machine *target) {
    int lanes = target->vector_bytes / dtype_size(product->right->type);
    expr step = s->accumulators.at[0].step;
    return step->op == OP_FMA && reads_neighbours(product->left, LAST(s->reduce).axis) &&
           is_slim((double)product->columns->end->high, estimate_loop(&LAST(s->reduce)), lanes) &&
           sharing_rows(s, product) >= PAYING_ROWS &&
           s->axes.count + s->reduce.count <= FRIT_MAX_RANK;
}

static void pack_along_sum(stage *s, expr right, stage_list *out) {
    expr *step = &s->accumulators.at[0].step;
    if (!reads_neighbours(right, LAST(s->reduce).axis))
        *step = substitute(*step, right, copy_rows(s, right, right->type, out));
}

typedef struct packing {
    const machine *target;
    const bool *constant;
} packing;

static void pack_right(stage *s, stage_list *out, const void *context) {
    const packing *self = context;
    contraction product;
    if (!as_contraction(s, &product)) return;
    if (wants_vectors_along_sum(s, &product, self->target)) {
        pack_along_sum(s, product.right, out);
        return;
    }
    if (!is_worth_a_copy(s, &product, self->constant)) return;
    if (s->decodes) {
        expr_list loads = loads_of(product.left);
        EACH (read, loads)
            if (depends_on(*read, product.columns->axis))
                pack(s, &product, *read, self->target, out);
    } else if (reads_only_constants(product.right, self->constant) ||
               !is_usable_in_place(s, &product, self->target)) {
        pack(s, &product, product.right, self->target, out);
    }
}

void pack_operands(routine *r, const machine *target) {
    routine_expand(r, pack_right, &(packing){target, find_constant_buffers(r)});
}
