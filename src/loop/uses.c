/* Going through all the loads of a routine. */
#include "loop/uses.h"

int *count_uses(const routine *r) {
    stage_list stages = routine_stages(r);
    int *uses = NEW_ARRAY(r->memory, int, r->buffers.count);
    EACH (s, stages) {
        expr_list nodes = stage_nodes(*s, ALL_OPS);
        EACH (node, nodes)
            for (int i = 0; i < (*node)->count; i++)
                if ((*node)->args[i]->op == OP_LOAD) uses[loaded_buffer((*node)->args[i])->id]++;
        expr_slots slots = stage_slots(*s);
        EACH (slot, slots)
            if ((**slot)->op == OP_LOAD) uses[loaded_buffer(**slot)->id]++;
    }
    return uses;
}

stage_list *stages_for(arena *memory, map *lists, const void *key) {
    stage_list *found = map_get(lists, key);
    if (!found) map_put(memory, lists, key, found = NEW(memory, stage_list));
    return found;
}

map find_readers(const routine *r) {
    map readers = {0};
    stage_list stages = routine_stages(r);
    EACH (s, stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads) {
            stage_list *own = stages_for(r->memory, &readers, loaded_buffer(*read));
            if (!own->count || LAST(*own) != *s) PUSH(r->memory, *own, *s);
        }
    }
    return readers;
}

stage_list readers_of(const map *readers, const buffer *tensor) {
    const stage_list *own = map_get(readers, tensor);
    return own ? *own : (stage_list){0};
}
