/* Reading, building and printing JSON. A lack of memory ends the command. */
#pragma once

#include <frit/error.h>
#include <json-c/json.h>

#define EACH_ITEM(item, list)                                                                      \
    for (size_t item##_index = 0; item##_index < json_object_array_length(list); item##_index++)   \
        for (json_object * (item) = json_object_array_get_idx(list, item##_index),                 \
                           *item##_once = list;                                                    \
             item##_once; item##_once = NULL)

json_object *parse_json(const char *json);
/* Ends the command on the error. Otherwise it reads what the call has written, and frees that. */
json_object *parse_result(frit_error *error, char **text);

/* These give NULL or 0 if the member is missing or null. */
json_object *member(json_object *object, const char *key);
const char *member_text(json_object *object, const char *key);
double member_number(json_object *object, const char *key);

json_object *new_table(void);
/* These add to an object, or with a NULL key to an array, and give the child. */
json_object *put(json_object *parent, const char *key, json_object *child);
json_object *put_table(json_object *parent, const char *key);
json_object *put_list(json_object *parent, const char *key);
/* NULL gives null. */
void put_string(json_object *parent, const char *key, const char *value);
void put_integer(json_object *parent, const char *key, int64_t value);
void put_real(json_object *parent, const char *key, double value);

/* On one line, as `escaped` gives it. To be freed. */
char *compact_json(json_object *object, const char *also_escaped);
void say_json(json_object *object);
