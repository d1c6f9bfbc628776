/* Removing a last copy by giving its source the memory of its target. */
#include "loop/build.h"
#include "loop/fusion.h"

static void forward(stage *copy, segment *const last_read[]) {
    if (!stage_is_map(copy) || copy->results.count != 1) return;
    const result *out = &copy->results.at[0];
    expr read = out->value;
    if (!is_plain_load(read)) return;
    buffer *source = loaded_buffer(read), *target = out->target;
    routine *r = copy->owner;
    /* A call needs only dense memory that no input shares. */
    bool for_call = (source->kept_for_library || (source->writer && source->writer->call)) &&
                    target->role == BUFFER_OUTPUT;
    if (!target->kept || target->strides || last_read[target->id] ||
        source->dtype != target->dtype || source->role != BUFFER_TEMPORARY ||
        (source->kept && !for_call) || source->shares ||
        (source->writer ? source->writer->home : source->pieced_in) != copy->home ||
        element_count(r, source->shape) != element_count(r, target->shape) ||
        load_offset(read) != buffer_offset(target, out->index))
        return;
    /* The action that ends the segment takes a carried buffer's memory away. */
    if (target->role == BUFFER_CARRIED && last_read[source->id] != copy->home) return;
    source->shares = target;
    target->writer = NULL;
    if (source->writer) {
        stage_adopt_nodes(copy, source->writer);
        source->writer->nodes = copy->nodes;
    }
    copy->results.count = 0;
}

void forward_copies(routine *r) {
    segment **last_read = NEW_ARRAY(r->memory, segment *, r->buffers.count);
    stage_list stages = routine_stages(r);
    EACH (s, stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads) last_read[loaded_buffer(*read)->id] = (*s)->home;
    }
    EACH (s, stages) forward(*s, last_read);
    routine_prune(r);
}
