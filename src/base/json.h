/* Building JSON in work that runs under arena_try. */
#pragma once

#include "base/containers.h"

/* An object or an array. It is freed with the arena. */
typedef struct json {
    arena *memory;
    struct json_object *node;
} json;

json json_new(arena *memory);
/* These add to an object, or with a NULL key to an array. */
json json_table(json parent, const char *key);
json json_list(json parent, const char *key);
/* NULL gives null. */
void json_text(json parent, const char *key, const char *value);
void json_number(json parent, const char *key, int64_t value);
/* With nine digits. What is not finite gives null. */
void json_real(json parent, const char *key, double value);
void json_truth(json parent, const char *key, bool value);
void json_names(json parent, const char *key, string_list names);
/* The text, to be released with free(). */
char *json_finish(json whole);
