/* Lower precision, where the user allows it. */
#include "loop/contraction.h"
#include "loop/fusion.h"

/* Whether it is a bf16 number in the model, perhaps seen through views and a widening. */
static bool is_bf16_already(expr value) {
    enum { MOST_VIEWS = 16 };
    for (int i = 0; i < MOST_VIEWS && value->op == OP_LOAD; i++) {
        const buffer *source = loaded_buffer(value);
        if (source->dtype == FRIT_BF16) return true;
        if (!map_behind(value)) return false;
        value = stage_result_for(source->writer, source)->value;
    }
    return false;
}

static bool has_bf16_factors(const stage *s) {
    contraction product;
    return as_contraction(s, &product) && is_bf16_already(product.left) &&
           is_bf16_already(product.right);
}

void allow_bf16(routine *r, bf16_products which, string_list exact_nodes) {
    map exact = name_set(r->memory, exact_nodes);
    stage_list stages = routine_stages(r);
    EACH (s, stages)
        if ((*s)->accumulators.count == 1 && (*s)->accumulators.at[0].value->type == FRIT_F32 &&
            (which == BF16_ALL || has_bf16_factors(*s)) && !stage_computes_any(*s, &exact))
            (*s)->factor_type = FRIT_BF16;
}
