/* Checking the loop form, so that a fault in a pass is an error and not a wrong result. */
#include "loop/build.h"

static void expect(const stage *s, bool ok, const char *fault) {
    if (!ok)
        fail(s->owner->memory, FRIT_INTERNAL, "a stage of \"%s\" %s",
             s->nodes.count ? s->nodes.at[0] : "an output", fault);
}

static void verify_leaves(stage *s) {
    arena *memory = s->owner->memory;
    map own = {0};
    EACH (range, s->axes) {
        expect(s, is_plain_loop(range), "has an axis of no fixed size");
        map_put(memory, &own, range->axis, s);
    }
    EACH (range, s->reduce) map_put(memory, &own, range->axis, s);
    EACH (total, s->accumulators) {
        expect(s, total->step && total->step->type == total->value->type, "has an ill-typed step");
        map_put(memory, &own, total->value, s);
        map_put(memory, &own, total->other, s);
    }
    expr_list leaves = stage_nodes(s, OP_BIT(OP_AXIS) | OP_BIT(OP_VARIABLE));
    EACH (leaf, leaves) expect(s, map_get(&own, *leaf), "uses an axis or variable of another");
}

static void verify_accesses(stage *s, bool written[]) {
    EACH (out, s->results) {
        expect(s, out->index.rank == out->target->shape.rank, "stores at an index of another rank");
        expect(s, out->target->writer == s, "stores into the buffer of another");
        written[out->target->id] = s->scatters;
    }
    expr_list loads = stage_loads(s);
    EACH (read, loads) {
        const buffer *source = loaded_buffer(*read);
        expect(s, !source->writer || written[source->id], "loads what is not written yet");
    }
    EACH (out, s->results) written[out->target->id] = true;
}

void routine_verify(const routine *r) {
    bool *written = NEW_ARRAY(r->memory, bool, r->buffers.count);
    stage_list stages = routine_stages(r);
    EACH (s, stages) {
        verify_leaves(*s);
        verify_accesses(*s, written);
    }
}
