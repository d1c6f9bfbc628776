/* Building blocks, and the actions between their segments. */
#include "base/tensor.h"
#include "loop/alternatives.h"
#include "loop/build.h"

static void open_segment(routine *r, block *target) {
    segment *fresh = NEW(r->memory, segment);
    fresh->home = target;
    PUSH(r->memory, target->segments, fresh);
}

block *block_new(routine *r) {
    block *fresh = NEW(r->memory, block);
    fresh->outer = r->current;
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

static void update_size(arena *memory, action *then, expr size, expr value) {
    if (size != value) PUSH(memory, then->updates, (size_update){size, value});
}

static void update_choice(arena *memory, action *then, const rank_choices *ranks, dims given) {
    EACH (shape, ranks->shapes)
        for (int d = 0; shape->rank == given.rank && d < given.rank; d++)
            update_size(memory, then, shape->at[d], given.at[d]);
}

static void update_sizes(routine *r, action *then, transfer move) {
    const buffer *from = move.from, *to = move.to;
    if (!to->ranks) {
        for (int d = 0; d < to->shape.rank; d++)
            update_size(r->memory, then, to->shape.at[d],
                        d < move.append ? plus(to->shape.at[d], 1)
                                        : from->shape.at[d - move.append]);
        return;
    }
    update_size(r->memory, then, to->shape.at[0], element_count(r, from->shape));
    update_size(r->memory, then, to->ranks->rank,
                from->ranks ? from->ranks->rank : size_of(r, from->shape.rank));
    if (!from->ranks)
        update_choice(r->memory, then, to->ranks, from->shape);
    else
        EACH (shape, from->ranks->shapes) update_choice(r->memory, then, to->ranks, *shape);
}

static void add_transfer(routine *r, action *then, transfer move) {
    if (move.from == move.to) return;
    if (move.to->contents)
        add_transfer(r, then, (transfer){move.from->contents->table, move.to->contents->table});
    update_sizes(r, then, move);
    /* The action takes the memory itself, so it needs a buffer that nothing else reads. */
    move.from = buffer_copy(move.from);
    move.from->role = BUFFER_CARRIED;
    move.from->kept = true;
    PUSH(r->memory, then->transfers, move);
}

void hand_over(routine *r, int transfer_count, const transfer transfers[], int update_count,
               const size_update updates[]) {
    action then = {ACTION_HAND_OVER};
    for (int i = 0; i < transfer_count; i++) add_transfer(r, &then, transfers[i]);
    for (int i = 0; i < update_count; i++) PUSH(r->memory, then.updates, updates[i]);
    EACH (update, then.updates)
        if (update->symbol->op != OP_SYMBOL || !r->symbols.at[update->symbol->value.i].varies)
            fail(r->memory, FRIT_INTERNAL, "the size %s cannot be updated",
                 expr_text(update->symbol));
    end_segment(r, then);
}

expr size_as_symbol(routine *r, expr size) {
    expr made = routine_symbol(r, NULL, size->low > 0 ? size->low : 0,
                               size->high < MAX_EXTENT ? size->high : MAX_EXTENT, true);
    hand_over(r, 0, NULL, 1, &(size_update){made, size});
    return made;
}

buffer *with_shallow_sizes(buffer *tensor) {
    routine *r = tensor->owner;
    dims shape = tensor->shape;
    for (int d = 0; d < shape.rank; d++)
        if (shape.at[d]->depth > DEEPEST_SIZE) shape.at[d] = size_as_symbol(r, shape.at[d]);
    const container *held = tensor->contents;
    buffer *table = held ? with_shallow_sizes(held->table) : NULL;
    if (same_dims(&shape, &tensor->shape) && (!held || table == held->table)) return tensor;
    stage *s = stage_begin(r, shape);
    buffer *view = stage_end(s, tensor->dtype, load(tensor, s->index));
    view->ranks = tensor->ranks;
    return held ? container_over(view, table, held->items) : view;
}

void branch(routine *r, expr condition, block *then) {
    end_segment(r, (action){ACTION_BRANCH, .condition = condition, .body = then});
}

void repeat(routine *r, expr condition, block *body) {
    end_segment(r, (action){ACTION_REPEAT, .condition = condition, .body = body});
}
