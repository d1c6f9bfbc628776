/* Printing, and ending the command with a message. */
#pragma once

#include <frit/error.h>
#include <stddef.h>

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

#define FORMAT_AT(position) __attribute__((format(printf, position, (position) + 1)))

/* printf, except that control characters other than newline are escaped as JSON would. */
void say(const char *format, ...) FORMAT_AT(1);
/* The text with those escapes, and with them for the characters in `also`. To be freed. */
char *escaped(const char *text, const char *also);
/* A new string, to be freed. */
char *format_text(const char *format, ...) FORMAT_AT(1);

_Noreturn void die(int exit_status, const char *format, ...) FORMAT_AT(2);
_Noreturn void die_of_memory(void);
void die_on(frit_error *error);
/* Zeroed, and never NULL. */
void *allocate(size_t count, size_t size);
