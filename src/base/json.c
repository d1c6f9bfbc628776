/* json-c, with its failures turned into Frit's. */
#include "base/json.h"

#include <errno.h>
#include <json-c/json.h>
#include <math.h>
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

/* json-c would lose its own copy of a key when the table cannot grow. */
static const char *kept(json parent, const char *key) { return arena_string(parent.memory, key); }

static json put(json parent, const char *key, json_object *child) {
    if (key ? json_object_object_add_ex(parent.node, key, child, JSON_C_OBJECT_ADD_CONSTANT_KEY)
            : json_object_array_add(parent.node, child)) {
        json_object_put(child);
        fail_on(parent.memory, error_no_memory());
    }
    return (json){parent.memory, child};
}

json json_table(json parent, const char *key) {
    key = kept(parent, key);
    return put(parent, key, made(parent.memory, json_object_new_object()));
}

json json_list(json parent, const char *key) {
    key = kept(parent, key);
    return put(parent, key, made(parent.memory, json_object_new_array_ext(4)));
}

void json_text(json parent, const char *key, const char *value) {
    key = kept(parent, key);
    put(parent, key, value ? made(parent.memory, json_object_new_string(value)) : NULL);
}

void json_number(json parent, const char *key, int64_t value) {
    key = kept(parent, key);
    put(parent, key, made(parent.memory, json_object_new_int64(value)));
}

void json_real(json parent, const char *key, double value) {
    key = kept(parent, key);
    json_object *node = isfinite(value) ? made(parent.memory, json_object_new_double(value)) : NULL;
    if (node) json_object_set_serializer(node, json_object_double_to_json_string, "%.9g", NULL);
    put(parent, key, node);
}

void json_truth(json parent, const char *key, bool value) {
    key = kept(parent, key);
    put(parent, key, made(parent.memory, json_object_new_boolean(value)));
}

void json_names(json parent, const char *key, string_list names) {
    json list = json_list(parent, key);
    EACH (name, names) json_text(list, NULL, *name);
}

/* json-c leaves out what its buffer cannot grow for, and only errno tells. */
static const char *printed(json whole) {
    errno = 0;
    const char *chars = json_object_to_json_string_ext(whole.node, JSON_C_TO_STRING_NOSLASHESCAPE);
    return errno == ENOMEM ? NULL : chars;
}

char *json_finish(json whole) {
    /* An allocation that succeeds may set errno too, but then the second print needs none. */
    const char *chars = printed(whole);
    if (!chars) chars = printed(whole);
    char *copy = chars ? strdup(chars) : NULL;
    if (!copy) fail_on(whole.memory, error_no_memory());
    return copy;
}
