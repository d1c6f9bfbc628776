/* Printing, and ending the command with a message. */
#pragma once

#include <frit/error.h>
#include <json-c/json.h>
#include <stddef.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

#define FORMAT_AT(position) __attribute__((format(printf, position, (position) + 1)))

/* printf, except that control characters other than newline are escaped as JSON would. */
void say(const char *format, ...) FORMAT_AT(1);
/* A new string, to be freed. */
char *format_text(const char *format, ...) FORMAT_AT(1);

_Noreturn void die(int exit_status, const char *format, ...) FORMAT_AT(2);
void die_on(frit_error *error);
/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size);

json_object *parse_json(const char *json);
/* NULL if the member is missing or null. */
const char *member_text(json_object *object, const char *key);
void say_json(json_object *object);
