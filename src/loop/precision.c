/* Lower precision, where the user allows it. */
#include "loop/fusion.h"

static bool is_exact(const stage *s, const map *exact_nodes) {
    EACH (name, s->nodes)
        if (map_get_name(exact_nodes, *name)) return true;
    return false;
}

void allow_bf16(routine *r, string_list exact_nodes) {
    map exact = {0};
    EACH (name, exact_nodes) map_put_name(r->memory, &exact, *name, *name);
    stage_list stages = routine_stages(r);
    EACH (s, stages)
        if ((*s)->accumulators.count == 1 && (*s)->accumulators.at[0].value->type == FRIT_F32 &&
            !is_exact(*s, &exact))
            (*s)->factor_type = FRIT_BF16;
}
