/* json-c, with its failures checked. */
#include "json.h"

#include "report.h"

#include <errno.h>
#include <stdlib.h>

static json_object *made(json_object *node) {
    if (!node) die_of_memory();
    return node;
}

/* The library's JSON is well formed. */
json_object *parse_json(const char *json) { return made(json_tokener_parse(json)); }

json_object *parse_result(frit_error *error, char **text) {
    die_on(error);
    json_object *object = parse_json(*text);
    free(*text);
    return object;
}

json_object *member(json_object *object, const char *key) {
    return json_object_object_get(object, key);
}

const char *member_text(json_object *object, const char *key) {
    return json_object_get_string(member(object, key));
}

double member_number(json_object *object, const char *key) {
    return json_object_get_double(member(object, key));
}

json_object *new_table(void) { return made(json_object_new_object()); }

json_object *put(json_object *parent, const char *key, json_object *child) {
    if (key ? json_object_object_add(parent, key, child) : json_object_array_add(parent, child))
        die_of_memory();
    return child;
}

json_object *put_table(json_object *parent, const char *key) {
    return put(parent, key, new_table());
}

json_object *put_list(json_object *parent, const char *key) {
    return put(parent, key, made(json_object_new_array()));
}

void put_string(json_object *parent, const char *key, const char *value) {
    put(parent, key, value ? made(json_object_new_string(value)) : NULL);
}

void put_integer(json_object *parent, const char *key, int64_t value) {
    put(parent, key, made(json_object_new_int64(value)));
}

void put_real(json_object *parent, const char *key, double value) {
    json_object *number = put(parent, key, made(json_object_new_double(value)));
    json_object_set_serializer(number, json_object_double_to_json_string, "%.9g", NULL);
}

/* json-c leaves out what its buffer cannot grow for, and only errno tells. An allocation that
 * succeeds may set that too, but then the second print needs none. */
static const char *printed(json_object *object, int style) {
    for (int attempt = 0; attempt < 2; attempt++) {
        errno = 0;
        const char *text =
            json_object_to_json_string_ext(object, style | JSON_C_TO_STRING_NOSLASHESCAPE);
        if (text && errno != ENOMEM) return text;
    }
    die_of_memory();
}

char *compact_json(json_object *object, const char *also_escaped) {
    return escaped(printed(object, JSON_C_TO_STRING_PLAIN), also_escaped);
}

void say_json(json_object *object) {
    say("%s\n", printed(object, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED));
}
