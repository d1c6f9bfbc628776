/* Products of quantised operands, as products of integers. With scales and zero points that do not
 * change along the sum,
 *
 *     sum s (a - x) t (b - y) = s t (sum a b - x sum (b - y) - y sum a)
 *
 * however the operands were spelled. Integers wrap, so only the result has to fit in 32 bits. */
#include "loop/quantized.h"

#include "loop/build.h"
#include "loop/constants.h"
#include "loop/contraction.h"
#include "loop/fusion.h"

enum {
    BYTES = DTYPE_BIT(FRIT_U8) | DTYPE_BIT(FRIT_I8),
    LONGEST_EXACT_SUM = INT32_MAX / (255 * 255),
};

/* scale * (stored - zero) */
typedef struct quantized {
    expr stored, zero; /* of one 8-bit type */
    expr scale;        /* NULL: 1 */
} quantized;

static bool is_byte(expr e) { return DTYPE_BIT(e->type) & BYTES; }

/* Where `inside` does not hold the operand is 0, so the zero point stands for it. */
static bool pad_with_zero_point(const stage *s, quantized *q, expr inside) {
    EACH (range, s->axes)
        if (depends_on(inside, range->axis) &&
            (depends_on(q->zero, range->axis) || depends_on(q->scale, range->axis)))
            return false;
    q->stored = choose(inside, guarded(q->stored, inside), q->zero);
    return true;
}

static bool is_plain(const quantized *q) { return !q->scale && is_number(q->zero, 0); }

static bool as_quantized(const stage *s, expr e, int maps, quantized *out);

static bool subtract_zero_point(const stage *s, expr zero, int maps, quantized *q) {
    quantized point;
    if (!is_plain(q) || varies_in(zero, s->reduce)) return false;
    if (is_constant(zero)) {
        q->zero = cast(zero, q->stored->type);
        return cast(q->zero, zero->type) == zero;
    }
    if (!as_quantized(s, zero, maps, &point) || !is_plain(&point)) return false;
    q->zero = point.stored;
    return q->zero->type == q->stored->type;
}

static bool as_quantized(const stage *s, expr e, int maps, quantized *out) {
    *out = (quantized){e, number(e, 0)};
    if (is_byte(e)) return true;
    if (e->type != FRIT_F32 && e->type != FRIT_I32) return false;
    const expr *args = e->args;
    switch (e->op) {
    case OP_LOAD: {
        expr value = maps < MOST_MAPS ? looked_through(e) : NULL;
        return value && as_quantized(s, value, maps + 1, out) &&
               pad_with_zero_point(s, out, args[0]);
    }
    case OP_SELECT:
        return is_number(args[2], 0) && as_quantized(s, args[1], maps, out) &&
               pad_with_zero_point(s, out, args[0]);
    case OP_CAST: return as_quantized(s, args[0], maps, out) && !out->scale;
    case OP_SUB:
        return as_quantized(s, args[0], maps, out) && subtract_zero_point(s, args[1], maps, out);
    case OP_MUL: {
        bool first = varies_in(args[0], s->reduce);
        if (e->type != FRIT_F32 || varies_in(args[first], s->reduce) ||
            !as_quantized(s, args[!first], maps, out))
            return false;
        out->scale = out->scale ? mul(out->scale, args[first]) : args[first];
        return true;
    }
    default: return false;
    }
}

/* An operand as the target multiplies it, and the zero point that goes with that. Both are i32. */
typedef struct factor {
    expr value, zero;
} factor;

static factor as_factor(quantized q, frit_dtype type) {
    expr zero = cast(q.zero, FRIT_I32);
    expr shift = type == FRIT_I16
                     ? zero
                     : integer(zero, scalar_lowest(q.stored->type).i - scalar_lowest(type).i);
    return (factor){sub(cast(q.stored, FRIT_I32), shift),
                    shift == zero ? integer(zero, 0) : sub(zero, shift)};
}

/* `weight` times the sum of `term` over the reduction of `s`, which a new stage makes. */
static expr weighted_sum(const stage *s, expr term, expr weight, stage_list *stages) {
    if (is_number(weight, 0)) return weight;
    projection sums = stage_project(s->owner, s->axes, term);
    EACH (range, s->reduce) projection_reduce(&sums, *range);
    buffer *totals = stage_result(sums.s, FRIT_I32, stage_sum(sums.s, rewrite(&sums.own, term)));
    stage_insert(sums.s, s, stages);
    return mul(load(totals, sums.index), weight);
}

static bool has_own_axis(const stage *s, expr operand, expr other) {
    EACH (range, s->axes)
        if (depends_on(operand, range->axis) && !depends_on(other, range->axis)) return true;
    return false;
}

typedef struct factoring {
    frit_dtype part;
    const bool *constant;
} factoring;

static void factor_product(stage *s, stage_list *stages, const void *context) {
    const factoring *self = context;
    frit_dtype part = self->part;
    contraction product;
    quantized q[2];
    if (!as_contraction(s, &product)) return;
    accumulator old = s->accumulators.at[0];
    expr steps = loops_extent(s->owner, s->reduce);
    if (old.step->op != OP_FMA || old.step->args[2] != old.value || is_byte(old.value) ||
        !as_quantized(s, product.left, 0, &q[0]) || !as_quantized(s, product.right, 0, &q[1]) ||
        !has_own_axis(s, q[1].stored, q[0].stored) ||
        (old.value->type == FRIT_F32 && steps->high > LONGEST_EXACT_SUM))
        return;
    /* Only the first may be unsigned. A shift calls for sums of the other, so that is the weight.
     */
    bool swap = reads_only_constants(q[0].stored, self->constant);
    factor a = as_factor(q[swap], part), b = as_factor(q[!swap], part == FRIT_U8 ? FRIT_I8 : part);
    s->accumulators.count = 0;
    s->factor_type = part;
    expr total = stage_dot(s, a.value, b.value);
    total = sub(total, weighted_sum(s, sub(b.value, b.zero), a.zero, stages));
    total = cast(sub(total, weighted_sum(s, a.value, b.zero, stages)), old.value->type);
    expr scale = q[0].scale && q[1].scale ? mul(q[0].scale, q[1].scale) : q[!q[0].scale].scale;
    EACH (out, s->results)
        out->value = substitute(out->value, old.value, scale ? mul(total, scale) : total);
}

void factor_quantized_products(routine *r, frit_dtype part) {
    routine_expand(r, factor_product, &(factoring){part, find_constant_buffers(r)});
    routine_prune(r);
}
