/* Making one of the nodes that compute the same, and one of the small constants that are the same.
 */
#include "passes/passes.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { SMALL_BYTES = 1024 };

/* Things of one hash, the latest first. */
typedef struct candidate {
    void *thing;
    const struct candidate *next;
} candidate;

typedef struct sharer {
    const pass_context *context;
    map nodes, constants; /* candidates, by hash */
} sharer;

static uint64_t weight_hash(const weight *tensor, uint64_t seed) {
    size_t bytes = tensor->data->bytes;
    return XXH3_64bits_withSeed(tensor->form.data, bytes < SMALL_BYTES ? bytes : SMALL_BYTES, seed);
}

/* A branch's nodes stay apart from those around it, since only one of the two may fail. */
static uint64_t node_hash(const frit_node *node) {
    uint64_t hash = XXH3_64bits_withSeed(node->type, strlen(node->type), (uintptr_t)node->owner);
    EACH (input, node->inputs)
        hash = XXH3_64bits_withSeed((const void *)&(*input)->value, sizeof(frit_value), hash);
    uint64_t settings = 0;
    EACH (item, node->attributes) {
        uint64_t own = XXH3_64bits_withSeed(&item->real, sizeof item->real, (uint64_t)item->whole);
        settings += item->tensor ? weight_hash(item->tensor, own) : own;
    }
    return hash + settings;
}

static bool same_node(const frit_node *a, const frit_node *b, const pass_context *context) {
    const op_registry *operators = context->operators;
    bool same = a->owner == b->owner && node_def(a, operators) == node_def(b, operators) &&
                a->inputs.count == b->inputs.count && a->outputs.count == b->outputs.count &&
                same_string(a->engine, b->engine) && same_settings(a, b, NULL);
    for (int i = 0; same && i < a->inputs.count; i++) same = node_input(a, i) == node_input(b, i);
    for (int i = 0; same && i < a->outputs.count; i++)
        same = a->outputs.at[i]
                   ? b->outputs.at[i] && can_join(context, a->outputs.at[i], b->outputs.at[i])
                   : !b->outputs.at[i];
    return same;
}

static void remember(arena *memory, map *table, const void *key, void *thing) {
    map_put(memory, table, key,
            arena_copy(memory, &(candidate){thing, map_get(table, key)}, 1, sizeof(candidate)));
}

static void share_constant(sharer *self, frit_value value) {
    if (!value->uses || !value_constant(value) || value->tensor->data->bytes > SMALL_BYTES) return;
    const void *key = hash_as_key(weight_hash(value->tensor, (uintptr_t)value->owner));
    for (const candidate *known = map_get(&self->constants, key); known; known = known->next) {
        frit_value earlier = known->thing;
        if (earlier->owner != value->owner || !same_weight(earlier->tensor, value->tensor) ||
            !can_join(self->context, earlier, value))
            continue;
        value_replace(value, earlier, true);
        return;
    }
    remember(self->context->scratch, &self->constants, key, value);
}

static void share_node(sharer *self, frit_node *node) {
    const op_registry *operators = self->context->operators;
    if (!node_is_used(node) || node->apart || node_declares_ports(node) ||
        !node_is_pure(node, operators) || node_draws(node))
        return;
    const void *key = hash_as_key(node_hash(node));
    for (const candidate *known = map_get(&self->nodes, key); known; known = known->next) {
        const frit_node *earlier = known->thing;
        if (!same_node(earlier, node, self->context)) continue;
        EACH (output, node->outputs)
            if (*output) replace_result(*output, earlier->outputs.at[(*output)->position], true);
        node_remove(node);
        return;
    }
    remember(self->context->scratch, &self->nodes, key, node);
}

void share_subexpressions(const pass_context *context) {
    sharer self = {context};
    graph_list family = graph_family(context->scratch, context->root);
    EACH (graph, family) {
        EACH (value, (*graph)->constants) share_constant(&self, *value);
        EACH_NODE (node, *graph) share_node(&self, node);
    }
}
