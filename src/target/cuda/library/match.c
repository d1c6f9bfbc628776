/* Going through the stages in order. A call goes just before the sum that it stands for, which
 * becomes a view of its result, as do the maps of its epilogue. */
#include "loop/constants.h"
#include "loop/fusion.h"
#include "target/cuda/library/attention.h"

void matcher_add(matcher *m, stage *s) {
    stage_insert(s, m->at, &m->out);
    map_put(m->r->memory, &m->passed, s, s);
}

static void match_stage(matcher *m, stage_list later) {
    const attention *found = map_get(&m->attentions, m->at);
    if (found) call_attention(m, found);
    product_sum sum;
    if (map_get(&m->taken, m->at) || !as_product_sum(m, m->at, &sum)) return;
    found = take_attention(m, m->at);
    if (found)
        map_put(m->r->memory, &m->attentions, found->mix, found);
    else if (!call_convolution(m, &sum))
        call_product(m, &sum, later);
}

static bool is_constant_stage(const matcher *m, const stage *s) {
    return m->constant[s->results.at[0].target->id];
}

/* Constants come first, so that a call finds those of all the stages that it stands for. */
static void match_segment(matcher *m, segment *part) {
    m->out = (stage_list){0};
    for (int constants = 1; constants >= 0; constants--)
        EACH (s, part->stages) {
            if (is_constant_stage(m, *s) != constants || map_get(&m->passed, *s)) continue;
            m->at = *s;
            if (!constants) match_stage(m, (stage_list){s + 1, (int)(&LAST(part->stages) - s)});
            matcher_add(m, *s);
        }
    part->stages = m->out;
}

void use_libraries(routine *r, library_options options) {
    matcher m = {r, options, find_constant_buffers(r), name_set(r->memory, options.exact_nodes),
                 find_readers(r)};
    segment_list segments = routine_segments(r);
    EACH (part, segments) match_segment(&m, *part);
    routine_prune(r);
}
