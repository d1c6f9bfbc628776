/* Loads and stores. Those whose offsets differ by constants and fill an aligned run become one
 * vector, whichever loops they came from. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "target/cuda/printer.h"

/* Neighbours in memory, the lowest first. A load has no value. */
typedef struct run {
    int length;
    const store *at[VECTOR_BYTES];
} run;

static int64_t constant_part(expr offset) {
    int count = term_count(offset);
    term terms[count];
    terms_of(offset, terms);
    for (int i = 0; i < count; i++)
        if (!terms[i].product) return terms[i].coefficient;
    return 0;
}

/* `waiting` has the accesses by their addresses; it loses those that are given. */
static run take_run(printer *self, map *waiting, const store *one) {
    expr offset = one->place->args[1];
    run found = {1, {one}};
    for (int length = VECTOR_BYTES / dtype_size(one->place->type); length > found.length;
         length /= 2) {
        int64_t lane = constant_part(offset) & (length - 1);
        run tried = {0};
        while (is_multiple(plus(offset, -lane), length) && tried.length < length &&
               (tried.at[tried.length] =
                    map_get(waiting, element_beside(one->place, tried.length - lane))))
            tried.length++;
        if (tried.length == length && tried.at[lane] == one) found = tried;
    }
    for (int i = 0; i < found.length; i++)
        map_put(self->r->memory, waiting, element_beside(found.at[i]->place, 0), NULL);
    return found;
}

static const char *vector_type(printer *self, frit_dtype type, int length) {
    const char *name = TEXT("%sx%d", type_text(type), length);
    if (!map_get_name(&self->vector_types, name))
        text_add(&self->types, "typedef struct __attribute__((aligned(%d))) { %s at[%d]; } %s;\n",
                 length * dtype_size(type), type_text(type), length, name);
    map_put_name(self->r->memory, &self->vector_types, name, name);
    return name;
}

/* "if (...) ", or nothing. An index that failed its check is not followed. */
static const char *condition_for(printer *self, expr guard, expr offset) {
    const char *holds = print_value(self, guard);
    print_value(self, offset);
    if (has_op(offset, OP_CHECK)) return TEXT("if (%s && !failed) ", holds);
    return is_true(guard) ? "" : TEXT("if (%s) ", holds);
}

/* Moves a run between memory and the vector `name`. Where its guards differ, as at the end of a
 * row, it goes an element at a time. */
static void move_run(printer *self, run whole, const char *name) {
    expr first = whole.at[0]->place, guard = first->args[0], offset = first->args[1];
    bool stores = whole.at[0]->value, alike = true;
    for (int i = 1; i < whole.length; i++) {
        alike &= whole.at[i]->place->args[0] == first->args[0];
        guard = both(guard, whole.at[i]->place->args[0]);
    }
    const char *conditions[VECTOR_BYTES], *all = condition_for(self, guard, offset);
    for (int i = 0; !alike && i < whole.length; i++)
        conditions[i] = condition_for(self, whole.at[i]->place->args[0], offset);
    const char *address = TEXT("(b%d + %s)", loaded_buffer(first)->id, print_value(self, offset));
    const char *memory =
        whole.length > 1 ? TEXT("*(%s *)%s", vector_type(self, first->type, whole.length), address)
                         : TEXT("*%s", address);
    print_line(self, "%s%s = %s;%s", all, stores ? memory : name, stores ? name : memory,
               alike ? "" : " else {");
    for (int i = 0; !alike && i < whole.length; i++) {
        const char *element = TEXT("%s[%d]", address, i), *lane = TEXT("%s.at[%d]", name, i);
        print_line(self, "  %s%s = %s;%s", conditions[i], stores ? element : lane,
                   stores ? lane : element, i == whole.length - 1 ? " }" : "");
    }
}

static void load_run(printer *self, run whole) {
    frit_dtype type = whole.at[0]->place->type;
    const char *name = fresh_name(self);
    if (whole.length > 1)
        print_line(self, "%s %s = {{0}};", vector_type(self, type, whole.length), name);
    else
        print_line(self, "%s %s = 0;", type_text(type), name);
    move_run(self, whole, name);
    for (int i = 0; i < whole.length; i++)
        name_value(self, whole.at[i]->place, whole.length > 1 ? TEXT("%s.at[%d]", name, i) : name);
}

static void store_run(printer *self, run whole) {
    const char *name = print_value(self, whole.at[0]->value);
    if (whole.length > 1) {
        text lanes = {self->r->memory};
        for (int i = 0; i < whole.length; i++)
            text_add(&lanes, "%s%s", i ? ", " : "", print_value(self, whole.at[i]->value));
        name = fresh_name(self);
        print_line(self, "%s %s = {{%s}};",
                   vector_type(self, whole.at[0]->place->type, whole.length), name,
                   text_chars(&lanes));
    }
    move_run(self, whole, name);
}

static void print_runs(printer *self, store_list accesses, void (*print_run)(printer *, run)) {
    map waiting = {0}, done = {0};
    EACH (access, accesses)
        map_put(self->r->memory, &waiting, element_beside(access->place, 0), access);
    EACH (access, accesses) {
        if (map_get(&done, access)) continue;
        run whole = take_run(self, &waiting, access);
        print_run(self, whole);
        for (int i = 0; i < whole.length; i++) map_put(self->r->memory, &done, whole.at[i], access);
    }
}

static void find_new_loads(printer *self, expr e, map *seen, store_list *out) {
    if (!has_op(e, OP_LOAD) || map_get(&self->values, e) || map_get(seen, e)) return;
    map_put(self->r->memory, seen, e, e);
    if (e->op == OP_LOAD) PUSH(self->r->memory, *out, (store){e});
    for (int i = 0; e->op != OP_LOAD && i < e->count; i++)
        find_new_loads(self, e->args[i], seen, out);
}

static store_list new_loads(printer *self, expr_list values) {
    store_list loads = {0};
    map seen = {0};
    EACH (value, values) find_new_loads(self, *value, &seen, &loads);
    return loads;
}

void print_loads(printer *self, expr_list values) {
    store_list loads = new_loads(self, values);
    if (!loads.count) return;
    expr_list operands = {0};
    EACH (read, loads)
        for (int i = 0; i < read->place->count; i++)
            PUSH(self->r->memory, operands, read->place->args[i]);
    print_loads(self, operands);
    print_runs(self, new_loads(self, values), load_run);
}

void print_stores(printer *self, store_list stores) {
    expr_list operands = {0};
    EACH (write, stores) {
        PUSH(self->r->memory, operands, write->value);
        for (int i = 0; i < write->place->count; i++)
            PUSH(self->r->memory, operands, write->place->args[i]);
    }
    print_loads(self, operands);
    print_runs(self, stores, store_run);
}
