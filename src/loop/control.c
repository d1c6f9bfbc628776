/* Building blocks, and the actions between their segments. */
#include "loop/control.h"

#include "base/tensor.h"
#include "loop/build.h"

static void open_segment(routine *r, block *target) {
    segment *fresh = NEW(r->memory, segment);
    fresh->home = target;
    PUSH(r->memory, target->segments, fresh);
}

block *block_new(routine *r) {
    block *fresh = NEW(r->memory, block);
    open_segment(r, fresh);
    return fresh;
}

block *block_enter(routine *r, block *target) {
    block *previous = r->current;
    r->current = target;
    return previous;
}

void end_segment(routine *r, action then) {
    LAST(r->current->segments)->then = then;
    open_segment(r, r->current);
}

expr varying_size(routine *r) { return routine_symbol(r, NULL, 0, MAX_EXTENT, true); }

buffer *carried_buffer(routine *r, frit_dtype dtype, dims shape) {
    buffer *tensor = buffer_new(r, dtype, shape);
    tensor->role = BUFFER_CARRIED;
    tensor->kept = true;
    return tensor;
}

void hand_over(routine *r, int transfer_count, const transfer transfers[], int update_count,
               const size_update updates[]) {
    action then = {ACTION_HAND_OVER};
    for (int i = 0; i < transfer_count; i++) {
        /* The action takes the memory itself, so it needs a buffer that nothing else reads. */
        transfer move = transfers[i];
        move.from = buffer_copy(move.from);
        move.from->role = BUFFER_CARRIED;
        move.from->kept = true;
        PUSH(r->memory, then.transfers, move);
        for (int d = 0; d < move.to->shape.rank; d++) {
            expr size = move.to->shape.at[d];
            size_update update = {size, d < move.append ? plus(size, 1)
                                                        : move.from->shape.at[d - move.append]};
            if (update.symbol != update.value) PUSH(r->memory, then.updates, update);
        }
    }
    for (int i = 0; i < update_count; i++) PUSH(r->memory, then.updates, updates[i]);
    EACH (update, then.updates)
        if (update->symbol->op != OP_SYMBOL || !r->symbols.at[update->symbol->value.i].varies)
            fail(r->memory, FRIT_INTERNAL, "the size %s cannot be updated",
                 expr_text(update->symbol));
    end_segment(r, then);
}

void branch(routine *r, expr condition, block *then, block *otherwise) {
    end_segment(
        r, (action){ACTION_BRANCH, .condition = condition, .body = then, .otherwise = otherwise});
}

void repeat(routine *r, expr condition, block *body) {
    end_segment(r, (action){ACTION_REPEAT, .condition = condition, .body = body});
}
