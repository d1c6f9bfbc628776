/* Products of matrices. Any sum of products is one, once its factors are stored. */
#include "loop/constants.h"
#include "loop/estimate.h"
#include "target/cuda/library/matcher.h"

enum { BATCH, ROW, COLUMN };

enum {
    PAYING_USES = 4,  /* of each element of a copy */
    MOST_GROWTH = 32, /* of a copy over its source and the result, unless it is modest */
    MODEST_ELEMENTS = 1 << 24,
    ALIGNING_PAYS = 1 << 27, /* multiply-adds, whose speed then makes up for a launch */
    SIBLING_REACH = 128,     /* stages */
    MOST_SIBLINGS = 8,
};

static const tensor_layout by_rows = {{BATCH, ROW, COLUMN}}, by_columns = {{BATCH, COLUMN, ROW}};

/* Whether it has a stride of 1 along `fast`, and the other keeps its lines apart. */
static bool fit_lines(strided_view *matrix, int fast) {
    int slow = ROW + COLUMN - fast;
    expr length = matrix->sizes.at[fast], *strides = matrix->strides.at;
    bool single = is_number(matrix->sizes.at[slow], 1);
    if (!(is_number(strides[fast], 1) || is_number(length, 1)) ||
        !(single || is_true(less_equal(length, strides[slow]))))
        return false;
    strides[fast] = integer(length, 1);
    if (single) strides[slow] = aligned_up(length, matrix->tensor->dtype);
    return true;
}

static bool fit_rows(strided_view *matrix) { return fit_lines(matrix, COLUMN); }

static bool is_known_unaligned(expr size, frit_dtype dtype) {
    return is_constant(size) && !is_number(size, 1) && !is_aligned(size, dtype);
}

static bool is_misaligned(const strided_view *matrix) {
    frit_dtype dtype = matrix->tensor->dtype;
    bool any = is_constant(matrix->start) && !is_aligned(matrix->start, dtype);
    for (int d = BATCH; d <= COLUMN; d++) any |= is_known_unaligned(matrix->strides.at[d], dtype);
    return any;
}

static bool aligning_pays(const product_sum *sum) {
    return uses_tensor_cores(sum) &&
           estimate_loops(sum->s->axes) * estimate_loops(sum->depth) >= ALIGNING_PAYS;
}

/* One factor as a batch of matrices. */
typedef struct factor {
    expr value;
    tensor_loops loops;
    int summed; /* ROW or COLUMN */
    bool constant;
} factor;

static factor factor_of(const matcher *m, const product_sum *sum, bool right) {
    if (right)
        return (factor){sum->right, {3, {sum->batch, sum->depth, sum->columns}}, ROW, sum->weighs};
    return (factor){sum->left,
                    {3, {sum->batch, sum->rows, sum->depth}},
                    COLUMN,
                    reads_only_constants(sum->factors[0], m->constant)};
}

static bool lies_as_matrix(const product_sum *sum, const factor *side, strided_view *out) {
    return view_in_place(side->value, sum->type, &side->loops, out) &&
           (fit_lines(out, side->summed) || fit_lines(out, ROW + COLUMN - side->summed));
}

/* A copy runs along the sum, which tensor cores like, unless that would turn an activation. */
static tensor_layout copy_layout(const matcher *m, const product_sum *sum, const factor *side) {
    int fast = side->summed;
    loop_list across = side->loops.axes[ROW + COLUMN - fast];
    if (!side->constant && across.count && reads_neighbours(side->value, LAST(across).axis))
        fast = ROW + COLUMN - fast;
    tensor_layout layout = fast == COLUMN ? by_rows : by_columns;
    expr length = loops_extent(m->r, side->loops.axes[fast]);
    if (uses_tensor_cores(sum) && !is_aligned(length, sum->type))
        layout.pitch = aligned_up(length, sum->type);
    return layout;
}

static strided_view factor_view(matcher *m, const product_sum *sum, const factor *side) {
    strided_view view;
    if (lies_as_matrix(sum, side, &view)) {
        bool realigns =
            is_misaligned(&view) && (side->constant ? uses_tensor_cores(sum) : aligning_pays(sum));
        /* Only 16-bit factors reach Hopper's tensor cores whichever way they lie. */
        bool turns = sum->tf32 && side->constant && !is_number(view.strides.at[side->summed], 1);
        if (!realigns && !turns) return view;
    }
    return stored_view(m, side->value, sum->type, &side->loops, copy_layout(m, sum, side));
}

static bool is_affordable(const matcher *m, const product_sum *sum, bool right) {
    factor side = factor_of(m, sum, right);
    strided_view view;
    if (lies_as_matrix(sum, &side, &view)) return true;
    double uses = estimate_loops(right ? sum->rows : sum->columns);
    double elements = estimate_loops(sum->s->axes) * estimate_loops(sum->depth) / uses;
    double sources = estimate_loops(sum->s->axes);
    expr_list loads = loads_of(side.value);
    EACH (read, loads) sources += estimate(element_count(m->r, loaded_buffer(*read)->shape));
    return (side.constant || uses >= PAYING_USES) &&
           (elements <= MODEST_ELEMENTS || elements <= MOST_GROWTH * sources);
}

static void order_loops(product_sum *sum) {
    order_by_memory(&sum->batch, sum->left);
    order_by_memory(&sum->rows, sum->left);
    order_by_memory(&sum->depth, sum->left);
    if (!sum->weighs) order_by_memory(&sum->columns, sum->right);
}

/* ---- Siblings ---- */

typedef struct member {
    product_sum sum;
    epilogue tail;
    expr start; /* among the columns of all */
} member;

typedef LIST(member) member_list;

static tensor_loops result_loops(const product_sum *sum) {
    return (tensor_loops){3, {sum->batch, sum->rows, sum->columns}};
}

static member member_of(matcher *m, const product_sum *sum) {
    tensor_loops loops = result_loops(sum);
    epilogue_limits limits = {true, true, false, sum->columns, &loops, fit_rows};
    return (member){*sum, find_epilogue(m, sum, limits), size_of(m->r, 0)};
}

/* Whether its weights may be laid out with others, or with zeros after them. */
static bool may_widen(const member *one) {
    return one->sum.weighs && !one->sum.batch.count && !one->tail.addend &&
           is_constant(loops_extent(one->sum.s->owner, one->sum.columns)) &&
           is_constant(loops_extent(one->sum.s->owner, one->sum.depth));
}

/* A bias that is no constant would be joined by a launch of its own. */
static bool may_join(const matcher *m, const member *one) {
    return may_widen(one) && (!one->tail.bias || reads_only_constants(one->tail.bias, m->constant));
}

static bool shares_left(const product_sum *other, const product_sum *first) {
    rewriter names = {0};
    return other->type == first->type && other->tf32 == first->tf32 &&
           pair_loops(&names, other->rows, first->rows) &&
           pair_loops(&names, other->depth, first->depth) &&
           rewrite(&names, other->left) == first->left;
}

static void add_siblings(matcher *m, member_list *all, stage_list later) {
    member first = all->at[0];
    for (int i = 0; i < later.count && i < SIBLING_REACH && all->count < MOST_SIBLINGS; i++) {
        product_sum sum;
        if (map_get(&m->taken, later.at[i]) || !as_product_sum(m, later.at[i], &sum)) continue;
        order_loops(&sum);
        if (!shares_left(&sum, &first.sum)) continue;
        member other = member_of(m, &sum);
        if (may_join(m, &other) && other.tail.dtype == first.tail.dtype)
            PUSH(m->r->memory, *all, other);
    }
}

static expr width_of(const member *one) {
    return loops_extent(one->sum.s->owner, one->sum.columns);
}

/* What the member has of `value` at a column of all, and elsewhere `others`. */
static expr within_member(const member *one, const member *first, expr column, expr value,
                          expr others) {
    rewriter names = {0};
    replace_loops(one->sum.s->owner, &names, one->sum.columns, sub(column, one->start));
    if (one != first) pair_loops(&names, one->sum.depth, first->sum.depth);
    expr inside =
        both(less_equal(one->start, column), less(column, add(one->start, width_of(one))));
    return choose(inside, guarded(rewrite(&names, value), inside), others);
}

/* The columns of all the members as those of one, each from an aligned start. */
static member side_by_side(member_list all) {
    member whole = all.at[0];
    expr width = whole.start, zero = number(whole.sum.right, 0);
    EACH (one, all) {
        one->start = width;
        width = add(width, aligned_up(width_of(one), whole.sum.type));
        if (one->tail.scale != all.at[0].tail.scale) whole.tail.scale = 1;
    }
    whole.sum.columns = one_loop(loop_over(width));
    expr column = whole.sum.columns.at[0].axis, weights = zero, bias = zero;
    EACH (one, all) {
        expr own = scaled_weights(&one->sum, &one->tail, one->tail.scale / whole.tail.scale);
        weights = within_member(one, all.at, column, own, weights);
        if (one->tail.bias) bias = within_member(one, all.at, column, one->tail.bias, bias);
    }
    whole.sum.right = weights;
    whole.tail.bias = bias == zero ? NULL : bias;
    whole.tail.column_scale = NULL;
    return whole;
}

/* ---- The call ---- */

/* Products of a batch lie side by side in each row if a factor's do, as heads of attention. */
static bool interleaves_batch(const product_sum *sum, const strided_view *right) {
    return sum->batch.count && sum->rows.count && sum->columns.count &&
           is_number(right->strides.at[COLUMN], 1) &&
           right->strides.at[BATCH] == right->sizes.at[COLUMN];
}

static tensor_layout result_layout(const member *whole, const strided_view *right) {
    if (interleaves_batch(&whole->sum, right) && !whole->tail.addend)
        return (tensor_layout){{ROW, BATCH, COLUMN}};
    tensor_layout layout = by_rows;
    if (aligning_pays(&whole->sum) && is_known_unaligned(width_of(whole), whole->tail.dtype))
        layout.pitch = aligned_up(width_of(whole), whole->tail.dtype);
    return layout;
}

/* Where the member finds its part of the result, given where the whole does. */
static expr element_for(const member *one, const member *whole, expr element) {
    routine *r = one->sum.s->owner;
    rewriter names = {0};
    pair_loops(&names, whole->sum.rows, one->sum.rows);
    replace_loops(r, &names, whole->sum.columns,
                  add(one->start, loops_position(r, one->sum.columns)));
    return rewrite(&names, element);
}

bool call_product(matcher *m, product_sum *sum, stage_list later) {
    order_loops(sum);
    if (!is_affordable(m, sum, false) || !is_affordable(m, sum, true)) return false;
    member whole = member_of(m, sum);
    member_list all = {0};
    PUSH(m->r->memory, all, whole);
    if (may_join(m, &whole)) add_siblings(m, &all, later);
    bool widens = all.count > 1 || (may_widen(&whole) && aligning_pays(sum) &&
                                    is_known_unaligned(width_of(&whole), sum->type));
    if (widens) whole = side_by_side(all);
    whole.sum.right = scaled_weights(&whole.sum, &whole.tail, 1);

    const epilogue *tail = &whole.tail;
    vendor_call call = {{VENDOR_PRODUCT, VENDOR_PLAIN, sum->tf32, .scale = tail->scale}};
    for (int right = 0; right < 2; right++) {
        factor side = factor_of(m, &whole.sum, right);
        call.views[right ? VENDOR_RIGHT : VENDOR_LEFT] = factor_view(m, &whole.sum, &side);
    }
    call.views[VENDOR_BIAS] = bias_view(m, tail->bias, tail->dtype, whole.sum.columns);
    tensor_loops loops = result_loops(&whole.sum);
    if (tail->addend) {
        view_in_place(tail->addend, tail->dtype, &loops, &call.views[VENDOR_ADDEND]);
        fit_rows(&call.views[VENDOR_ADDEND]);
    }
    expr element;
    call.views[VENDOR_RESULT] = view_new(
        m->r, tail->dtype, &loops, result_layout(&whole, &call.views[VENDOR_RIGHT]), &element);
    stage *made = add_call(m, call, loops_extent(m->r, sum->depth), sum->may_be_empty);
    EACH (one, all)
        replace_sum(m, &one->sum, &one->tail, widens ? element_for(one, &whole, element) : element,
                    made);
    return true;
}
