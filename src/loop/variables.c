/* Updating variables in place, or where a read would see the new value too soon, by a last copy. */
#include "loop/build.h"
#include "loop/fusion.h"

typedef struct first_write {
    stage *writer;
    result *store;
} first_write;

static first_write find_write(const group *kernel, const buffer *next) {
    EACH (s, kernel->stages)
        EACH (out, (*s)->results)
            if (buffer_storage(out->target) == next) return (first_write){*s, out};
    return (first_write){0};
}

/* Whether `read`, by an earlier stage of the writer's kernel, stays within the part that the same
 * point of the shared axes writes. */
static bool stays_in_own_part(const group *kernel, const result *store, expr read) {
    if (!same_dims(&store->target->shape, &loaded_buffer(read)->shape)) return false;
    EACH (range, kernel->shared) {
        bool matches = false;
        for (int d = 0; d < store->index.rank; d++)
            matches |= store->index.at[d] == range->axis && read->args[1 + d] == range->axis;
        if (!matches) return false;
    }
    return true;
}

/* Whether the kernel reads the old value only where the new one has not been stored. */
static bool reads_in_time(const group *kernel, const buffer *current, first_write write,
                          bool *written) {
    EACH (s, kernel->stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads) {
            if (loaded_buffer(*read) != current) continue;
            if (*written) return false;
            if (!write.writer) continue;
            const result *store = write.store;
            bool safe = *s == write.writer
                            ? load_offset(*read) == buffer_offset(store->target, store->index)
                            : stays_in_own_part(kernel, store, *read);
            if (!safe) return false;
        }
        *written |= *s == write.writer;
    }
    return true;
}

static void note_use(const buffer *tensor, const map *uses, group *kernel) {
    group_list *own = map_get(uses, tensor);
    if (own && (!own->count || LAST(*own) != kernel)) PUSH(tensor->owner->memory, *own, kernel);
}

/* By variable: the kernels that read it or write its next value. */
static group_list *find_uses(const routine *r, const segment *last) {
    group_list *uses = NEW_ARRAY(r->memory, group_list, r->variables.count);
    map variables = {0};
    EACH (held, r->variables) {
        group_list *own = &uses[held - r->variables.at];
        map_put(r->memory, &variables, held->current, own);
        if (held->next) map_put(r->memory, &variables, held->next, own);
    }
    EACH (kernel, last->groups)
        EACH (s, (*kernel)->stages) {
            expr_list loads = stage_loads(*s);
            EACH (read, loads) note_use(loaded_buffer(*read), &variables, *kernel);
            EACH (out, (*s)->results) note_use(buffer_storage(out->target), &variables, *kernel);
        }
    return uses;
}

static bool update_in_place(group_list uses, const variable *held) {
    first_write write = {0};
    bool written = false;
    EACH (kernel, uses) {
        if (!write.writer) write = find_write(*kernel, held->next);
        if (!reads_in_time(*kernel, held->current, write, &written)) return false;
    }
    if (!write.writer) return false;
    held->next->shares = held->current;
    /* A scatter into a variable needs no copy of its base. */
    expr value = write.store->value;
    if (is_plain_load(value) && loaded_buffer(value) == held->current &&
        write.store->target->shares && write.store->target->shares->writer &&
        write.store->target->shares->writer->scatters) {
        write.store->target->writer = NULL;
        *write.store = write.writer->results.at[--write.writer->results.count];
    }
    return true;
}

void update_variables(routine *r) {
    if (!r->variables.count) return;
    segment *last = LAST(r->root->segments);
    const group_list *uses = find_uses(r, last);
    buffer_list late = {0};
    EACH (held, r->variables)
        PUSH(r->memory, late,
             held->next && !update_in_place(uses[held - r->variables.at], held) ? held->next
                                                                                : NULL);
    for (int i = 0; i < late.count; i++) {
        if (!late.at[i]) continue;
        buffer *copy = buffer_copy(late.at[i]);
        copy->shares = r->variables.at[i].current;
        copy->kept = true;
        group *kernel = group_new(copy->writer);
        kernel->border = "the variable is read after its new value is computed";
        PUSH(r->memory, last->groups, kernel);
    }
    routine_prune(r);
}
