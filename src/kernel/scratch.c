/* Laying out what a tile has to itself in its worker's scratch. */
#include "base/slab.h"
#include "kernel/schedule.h"
#include "loop/build.h"

static void place_in_scratch(schedule *whole, const buffer *flat, expr count) {
    expr line = integer(count, SLAB_ALIGNMENT / dtype_size(flat->dtype));
    whole->arguments.at[flat->id].scratch_offset = whole->scratch_bytes;
    whole->scratch_bytes = add(whole->scratch_bytes, times(ceil_div(count, line), SLAB_ALIGNMENT));
}

buffer *scratch_buffer(schedule *whole, frit_dtype dtype, expr count) {
    buffer *flat = local_argument(whole->owner, &whole->arguments, dtype, count);
    place_in_scratch(whole, flat, count);
    return flat;
}

typedef struct local_layout {
    const buffer *flat;
    expr own_stride, shared_offset;
} local_layout;

static expr local_offset(const local_layout *layout, expr own) {
    return add(mul(own, layout->own_stride), layout->shared_offset);
}

static expr place_load(rewriter *change, expr e) {
    const local_layout *layout = change->context;
    if (e->op != OP_LOAD || loaded_buffer(e) != layout->flat) return e;
    return flat_load(layout->flat, e->args[0], local_offset(layout, e->args[1]), 0);
}

/* Within a tile, the writer's vector axis is the fastest, then the buffer's own axes. */
void place_locals(schedule *whole, const stage_schedule *plan) {
    routine *r = whole->owner;
    EACH (out, plan->source->results) {
        if (!out->target->local || whole->arguments.at[out->target->id].scratch_offset) continue;
        local_layout layout = {out->target, size_of(r, 1), size_of(r, 0)};
        const tiled_axis *fastest = tile_along(whole, plan->vector_axis);
        if (fastest) {
            layout.own_stride = fastest->length;
            layout.shared_offset = sub(fastest->range.axis, fastest->start);
        }
        expr own = out->target->shape.at[0],
             line = size_of(r, SLAB_ALIGNMENT / dtype_size(out->target->dtype));
        /* Rows of vectors start on a cache line. */
        if (is_number(layout.own_stride, 1) && own->high > line->value.i)
            own = mul(ceil_div(own, line), line);
        expr count = mul(own, layout.own_stride);
        for (int i = whole->tiled.count - 1; i >= 0; i--) {
            const tiled_axis *tile = &whole->tiled.at[i];
            if (tile->range.axis == plan->vector_axis) continue;
            layout.shared_offset =
                add(layout.shared_offset, mul(sub(tile->range.axis, tile->start), count));
            count = mul(count, tile->length);
        }
        place_in_scratch(whole, out->target, count);
        EACH (user, whole->stages) {
            if (user > plan)
                stage_rewrite(user->source, &(rewriter){place_load, &layout, OP_BIT(OP_LOAD)});
            EACH (store, user->source->results)
                if (store->target == layout.flat)
                    store->index.at[0] = local_offset(&layout, store->index.at[0]);
        }
    }
}
