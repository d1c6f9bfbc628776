/* json-c, with its failures turned into Frit's. */
#include "base/json.h"

#include <json-c/json.h>
#include <string.h>

static void release(void *node) { json_object_put(node); }

static json_object *made(arena *memory, json_object *node) {
    if (!node) fail_on(memory, error_no_memory());
    return node;
}

json json_new(arena *memory) {
    json whole = {memory, made(memory, json_object_new_object())};
    arena_defer(memory, release, whole.node);
    return whole;
}

static json put(json parent, const char *key, json_object *child) {
    if (key ? json_object_object_add(parent.node, key, child)
            : json_object_array_add(parent.node, child)) {
        json_object_put(child);
        fail_on(parent.memory, error_no_memory());
    }
    return (json){parent.memory, child};
}

json json_table(json parent, const char *key) {
    return put(parent, key, made(parent.memory, json_object_new_object()));
}

json json_list(json parent, const char *key) {
    return put(parent, key, made(parent.memory, json_object_new_array_ext(4)));
}

void json_text(json parent, const char *key, const char *value) {
    put(parent, key, value ? made(parent.memory, json_object_new_string(value)) : NULL);
}

void json_number(json parent, const char *key, int64_t value) {
    put(parent, key, made(parent.memory, json_object_new_int64(value)));
}

char *json_finish(json whole) {
    const char *chars = json_object_to_json_string_ext(whole.node, JSON_C_TO_STRING_NOSLASHESCAPE);
    char *copy = chars ? strdup(chars) : NULL;
    if (!copy) fail_on(whole.memory, error_no_memory());
    return copy;
}
