/* Dividing a row by its total: the reduction stores the reciprocal, and the row is multiplied. */
#include "loop/build.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

enum { FEWEST_USES = 4 };

/* x / d is x * (1 / (d * s)) * s, where s is a power of two that keeps the reciprocal normal. */
typedef struct reciprocal {
    buffer *inverse, *scale; /* `scale` is NULL where it would always be 1 */
} reciprocal;

typedef struct divider {
    stage *at;
    map *made; /* by divisor */
} divider;

static buffer *store_beside(const buffer *divisor, expr value) {
    stage *writer = divisor->writer;
    result out = *stage_result_for(writer, divisor);
    out.target = buffer_new(writer->owner, FRIT_F32, divisor->shape);
    out.target->writer = writer;
    out.value = value;
    PUSH(writer->owner->memory, writer->results, out);
    return out.target;
}

static reciprocal *reciprocal_new(const buffer *divisor) {
    expr d = stage_result_for(divisor->writer, divisor)->value, one = number(d, 1);
    reciprocal *made = NEW(divisor->owner->memory, reciprocal);
    /* A square root has half the exponent's range. */
    if (d->op != OP_SQRT) {
        expr scale = choose(less(absolute(d), number(d, 0x1p-126)), number(d, 0x1p24),
                            choose(less(number(d, 0x1p126), absolute(d)), number(d, 0.25), one));
        made->scale = store_beside(divisor, scale);
        d = mul(d, scale);
    }
    made->inverse = store_beside(divisor, divide(one, d));
    return made;
}

static expr multiply_instead(rewriter *self, expr e) {
    const divider *work = self->context;
    if (e->op != OP_DIV || e->type != FRIT_F32 || !is_plain_load(e->args[1])) return e;
    const buffer *divisor = loaded_buffer(e->args[1]);
    const stage *writer = divisor->writer;
    if (!writer || writer->home != work->at->home || writer->home == writer->owner->init ||
        !writer->accumulators.count || stage_result_for(writer, divisor)->each_step ||
        estimate(stage_steps(work->at, (loop_list){0})) <
            FEWEST_USES * estimate_loops(writer->axes))
        return e;
    const reciprocal *parts = map_get(work->made, divisor);
    if (!parts)
        map_put(writer->owner->memory, work->made, divisor, parts = reciprocal_new(divisor));
    dims index = loaded_index(e->args[1]);
    expr product = mul(e->args[0], load(parts->inverse, index));
    return parts->scale ? mul(product, load(parts->scale, index)) : product;
}

void use_reciprocals(routine *r) {
    map made = {0};
    stage_list stages = routine_stages(r);
    EACH (s, stages)
        stage_rewrite(*s, &(rewriter){multiply_instead, &(divider){*s, &made}, OP_BIT(OP_DIV)});
    routine_prune(r);
}
