/* Removing what no output needs. */
#include "loop/form.h"

static bool is_needed(const buffer *tensor, const bool loaded[]) {
    for (; tensor; tensor = tensor->shares)
        if (tensor->kept || loaded[tensor->id]) return true;
    return false;
}

static void prune_results(stage *s, bool loaded[]) {
    int kept = 0;
    EACH (out, s->results)
        if (is_needed(out->target, loaded)) s->results.at[kept++] = *out;
    s->results.count = kept;
    if (!kept) return;
    expr_list loads = stage_loads(s);
    EACH (read, loads) loaded[loaded_buffer(*read)->id] = true;
}

static void drop_empty_stages(stage_list *stages) {
    int kept = 0;
    EACH (s, *stages)
        if ((*s)->results.count) stages->at[kept++] = *s;
    stages->count = kept;
}

/* A stack is read only after its loop, so by now all its readers have been seen. */
static void drop_unread_rows(action *then, const bool loaded[]) {
    int kept = 0;
    EACH (move, then->transfers) {
        if (move->append && !loaded[move->to->id])
            move->from->kept = false;
        else
            then->transfers.at[kept++] = *move;
    }
    then->transfers.count = kept;
}

void routine_prune(routine *r) {
    bool *loaded = NEW_ARRAY(r->memory, bool, r->buffers.count);
    segment_list segments = routine_segments(r);
    for (int i = segments.count - 1; i >= 0; i--) {
        segment *part = segments.at[i];
        drop_unread_rows(&part->then, loaded);
        for (int j = part->stages.count - 1; j >= 0; j--) prune_results(part->stages.at[j], loaded);
        drop_empty_stages(&part->stages);
        EACH (kernel, part->groups) drop_empty_stages(&(*kernel)->stages);
    }
}
