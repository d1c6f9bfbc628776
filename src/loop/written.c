/* The public loop builder, which records declarations. */
#include "loop/written_graph.h"

#include <stdlib.h>

typedef struct declaration {
    frit_loops *loops;
    const char *name, *extent;
    const frit_loop_node *node;
} declaration;

static void declare(void (*record)(void *), declaration what) {
    frit_loops *loops = what.loops;
    if (loops && !loops->error) loops->error = arena_try(loops->memory, record, &what);
}

/* Gives `name` the next number in `numbers`, and returns a copy of it. */
static const char *claim(arena *memory, map *numbers, const char *kind, const char *name) {
    int number = (int)numbers->count;
    if (!name || !*name) fail(memory, FRIT_BAD_MODEL, "%s number %d has no name", kind, number);
    if (map_get_name(numbers, name))
        fail(memory, FRIT_BAD_MODEL, "%s \"%s\" is declared twice", kind, name);
    const char *copy = arena_string(memory, name);
    map_put_name(memory, numbers, copy, arena_copy(memory, &number, 1, sizeof number));
    return copy;
}

static const char *claim_identifier(arena *memory, map *numbers, const char *kind,
                                    const char *name) {
    const char *copy = claim(memory, numbers, kind, name);
    if (!is_identifier(copy))
        fail(memory, FRIT_BAD_MODEL,
             "%s \"%s\": a name has letters, digits and _, and starts with no digit", kind, name);
    return copy;
}

static void record_name(void *context) {
    const declaration *what = context;
    what->loops->name = arena_string(what->loops->memory, what->name ? what->name : "");
}

static void record_size(void *context) {
    const declaration *what = context;
    arena *memory = what->loops->memory;
    size_names *sizes = &what->loops->sizes;
    PUSH(memory, sizes->by_number, claim_identifier(memory, &sizes->numbers, "size", what->name));
}

static void record_axis(void *context) {
    const declaration *what = context;
    frit_loops *loops = what->loops;
    arena *memory = loops->memory;
    const char *name = claim_identifier(memory, &loops->axis_numbers, "axis", what->name);
    if (!what->extent) fail(memory, FRIT_BAD_MODEL, "axis \"%s\" has no extent", name);
    PUSH(memory, loops->axes, (declared_axis){name, arena_string(memory, what->extent)});
}

static void record_node(void *context) {
    const declaration *what = context;
    frit_loops *loops = what->loops;
    arena *memory = loops->memory;
    if (!what->node) fail(memory, FRIT_BAD_MODEL, "node number %d is NULL", loops->nodes.count);
    frit_loop_node node = *what->node;
    node.name = claim(memory, &loops->node_numbers, "node", node.name);
    if (!node.op) fail(memory, FRIT_BAD_MODEL, "node \"%s\" has no op", node.name);
    const char **strings[] = {&node.op,
                              &node.loops,
                              &node.tensor.axes,
                              &node.tensor.extents,
                              &node.tensor.strides,
                              &node.tensor.offset};
    for (int i = 0; i < COUNT_OF(strings); i++) *strings[i] = arena_string(memory, *strings[i]);
    for (int i = 0; i < FRIT_LOOP_MAX_INPUTS; i++)
        node.inputs[i] = arena_string(memory, node.inputs[i]);
    PUSH(memory, loops->nodes, node);
}

frit_loops *frit_loops_new(const char *name) {
    frit_loops *loops = calloc(1, sizeof *loops);
    if (!loops) return NULL;
    loops->memory = arena_new();
    declare(record_name, (declaration){loops, name});
    return loops;
}

void frit_loops_free(frit_loops *loops) {
    if (!loops) return;
    frit_error_free(loops->error);
    arena_free(loops->memory);
    free(loops);
}

void frit_loops_size(frit_loops *loops, const char *name) {
    declare(record_size, (declaration){loops, name});
}

void frit_loops_axis(frit_loops *loops, const char *name, const char *extent) {
    declare(record_axis, (declaration){loops, name, extent});
}

void frit_loops_add(frit_loops *loops, const frit_loop_node *node) {
    declare(record_node, (declaration){loops, .node = node});
}

void loops_check_built(arena *memory, const frit_loops *loops) {
    if (!loops) fail(memory, FRIT_NO_MEMORY, "out of memory");
    fail_on(memory, error_copy(loops->error));
}

static void release(void *loops) { frit_loops_free(loops); }

const frit_loops *loops_copy(const frit_loops *loops, arena *owner) {
    loops_check_built(owner, loops);
    frit_loops *copy = frit_loops_new(loops->name);
    arena_defer(owner, release, copy);
    EACH (size, loops->sizes.by_number) frit_loops_size(copy, *size);
    EACH (axis, loops->axes) frit_loops_axis(copy, axis->name, axis->extent);
    EACH (node, loops->nodes) frit_loops_add(copy, node);
    loops_check_built(owner, copy);
    return copy;
}
