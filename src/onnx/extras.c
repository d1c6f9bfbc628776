/* Each key, written and read side by side. */
#include "onnx/extras.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct keys {
    arena *memory;
    property_list *properties;
} keys;

static const char *full_key(keys self, const char *key, const char *part) {
    return arena_format(self.memory, RESERVED_PREFIX "%s%s", key, part);
}

static void put(keys self, const char *key, const char *part, const char *value) {
    if (value) PUSH(self.memory, *self.properties, (property){full_key(self, key, part), value});
}

static const char *take(keys self, const char *key, const char *part) {
    if (!self.properties->count) return NULL;
    const char *whole = full_key(self, key, part), *value = find_property(*self.properties, whole);
    set_property(self.memory, self.properties, whole, NULL);
    return value;
}

static bool has_extras(property_list properties) {
    EACH (entry, properties)
        if (is_reserved_key(entry->key)) return true;
    return false;
}

static const char *flag(bool set) { return set ? "1" : NULL; }
static const char *decimal(keys self, int64_t value) {
    return arena_format(self.memory, "%" PRId64, value);
}

/* ---- Nodes ---- */

static void put_names(keys self, const char *key, string_list names) {
    for (int i = 0; i < names.count; i++)
        put(self, key, decimal(self, i), names.at[i] ? names.at[i] : "");
}

static string_list take_names(keys self, const char *key) {
    string_list names = {0};
    for (const char *name; (name = take(self, key, decimal(self, names.count)));)
        PUSH(self.memory, names, *name ? name : NULL);
    return names;
}

property_list node_extras(arena *memory, const frit_node *node, map *numbers, int64_t opset) {
    property_list extras = {0};
    keys self = {memory, &extras};
    if (node->holds_up.count) put(self, "id", "", decimal(self, map_number(memory, numbers, node)));
    text earlier = {memory};
    EACH (source, node->waits_for)
        text_add(&earlier, "%s%d", earlier.length ? "," : "", map_number(memory, numbers, *source));
    put(self, "after", "", earlier.chars);
    put(self, "engine", "", node->engine);
    put(self, "added", "", flag(node->added));
    put(self, "opset", "", opset ? decimal(self, opset) : NULL);
    put_names(self, "input.", node->ports.inputs);
    put_names(self, "output.", node->ports.outputs);
    put(self, "variadic", "", flag(node->ports.variadic));
    EACH (item, node->attributes) {
        if (item->kind != FRIT_ATTR_FLOAT || (float)item->real == item->real || isnan(item->real))
            continue;
        uint64_t bits;
        memcpy(&bits, &item->real, sizeof bits);
        put(self, "double.", item->name, arena_format(memory, "%016" PRIx64, bits));
    }
    return extras;
}

void adopt_node_extras(frit_node *node) {
    if (!has_extras(node->said.metadata)) return;
    keys self = {node->owner->memory, &node->said.metadata};
    node->engine = take(self, "engine", "");
    node->added = take(self, "added", "");
    const char *opset = take(self, "opset", "");
    if (opset) node->opset = strtoll(opset, NULL, 10);
    node->ports.inputs = take_names(self, "input.");
    node->ports.outputs = take_names(self, "output.");
    node->ports.variadic = take(self, "variadic", "") && node->ports.inputs.count;
    EACH (item, node->attributes) {
        const char *exact = take(self, "double.", item->name);
        uint64_t bits = exact ? strtoull(exact, NULL, 16) : 0;
        double value;
        memcpy(&value, &bits, sizeof value);
        /* Another tool may have changed the attribute since. */
        if (exact && (float)value == item->real) item->real = value;
    }
}

void adopt_control_edges(frit_graph *graph) {
    arena *memory = graph->memory;
    map by_id = {0};
    EACH_NODE (node, graph) {
        const char *id = has_extras(node->said.metadata)
                             ? take((keys){memory, &node->said.metadata}, "id", "")
                             : NULL;
        if (id) map_put_name(memory, &by_id, id, node);
    }
    EACH_NODE (node, graph) {
        if (!has_extras(node->said.metadata)) continue;
        char *rest = arena_string(memory, take((keys){memory, &node->said.metadata}, "after", ""));
        for (const char *id; (id = strsep(&rest, ","));) {
            frit_node *earlier = map_get_name(&by_id, id);
            if (!earlier)
                fail(memory, FRIT_BAD_MODEL,
                     "%s waits for a node with " RESERVED_PREFIX "id \"%s\", which its graph lacks",
                     node_label(memory, node), id);
            node_wait_for(node, earlier);
        }
    }
}

/* ---- Ports ---- */

property_list port_extras(arena *memory, const graph_port *end, const frit_port *saved) {
    property_list extras = {0};
    keys self = {memory, &extras};
    const frit_port *declared = &end->declared;
    put(self, "checked", "", flag(end->checked));
    put(self, "untyped", "", flag(saved->dtype && !declared->dtype));
    put(self, "layout", "", declared->layout ? frit_layout_name(declared->layout) : NULL);
    put(self, "device", "", flag(declared->placement == FRIT_DEVICE));
    for (int d = 0; d < declared->rank; d++)
        if (port_has_range(declared, d))
            put(self, "range.", decimal(self, d),
                arena_format(memory, "%" PRId64 "..%s", declared->least[d],
                             declared->most[d] ? decimal(self, declared->most[d]) : ""));
    return extras;
}

void adopt_port_extras(arena *memory, graph_port *end) {
    if (!has_extras(end->said.metadata)) return;
    keys self = {memory, &end->said.metadata};
    frit_port *declared = &end->declared;
    end->checked = take(self, "checked", "");
    if (take(self, "untyped", "")) declared->dtype = FRIT_NO_DTYPE;
    declared->placement = take(self, "device", "") ? FRIT_DEVICE : FRIT_HOST;
    const char *layout = take(self, "layout", "");
    while (layout && !same_string(layout, frit_layout_name(declared->layout)))
        if (!frit_layout_name(++declared->layout))
            fail(memory, FRIT_BAD_MODEL, "\"%s\" has the unknown layout \"%s\"", declared->name,
                 layout);
    port_apply_layout(memory, declared);
    for (int d = 0; d < declared->rank; d++) {
        frit_port range = {0};
        port_parse_shape(memory, take(self, "range.", decimal(self, d)), &range);
        declared->least[d] = range.least[0];
        declared->most[d] = range.most[0];
    }
}
