/* Printing, and ending the command with a message. */
#include "report.h"

#include "progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

void die_of_memory(void) {
    progress_clear();
    fputs("frit: out of memory\n", stderr);
    exit(EXIT_BAD_INPUT);
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) die_of_memory();
    return memory;
}

static char *format_list(const char *format, va_list arguments) {
    char *text;
    if (vasprintf(&text, format, arguments) < 0) die_of_memory();
    return text;
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = format_list(format, arguments);
    va_end(arguments);
    return text;
}

/* Names come from models that people download, and must not drive their terminal. */
char *escaped(const char *text, const char *also) {
    const char *end = text + strlen(text);
    char *made = allocate((size_t)(end - text) + 1, sizeof "\\u0000"), *out = made;
    for (const char *at = text; at < end;) {
        wchar_t character;
        size_t length = mbrtowc(&character, at, (size_t)(end - at), &(mbstate_t){0});
        if (length > (size_t)(end - at) || character > 0x10FFFF) {
            out = stpcpy(out, "\\ufffd");
            length = 1;
        } else if ((iswcntrl((wint_t)character) && character != L'\n') || strchr(also, *at)) {
            out += sprintf(out, "\\u%04x", (unsigned)character);
        } else {
            out = mempcpy(out, at, length);
        }
        at += length;
    }
    return made;
}

static void print_escaped(FILE *stream, const char *format, va_list arguments) {
    char *text = format_list(format, arguments), *safe = escaped(text, "");
    progress_clear();
    fputs(safe, stream);
    free(safe);
    free(text);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stdout, format, arguments);
    va_end(arguments);
}

void die(int exit_status, const char *format, ...) {
    progress_clear();
    fputs("frit: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stderr, format, arguments);
    va_end(arguments);
    fputs(exit_status == EXIT_BAD_USAGE ? "\nSee frit --help.\n" : "\n", stderr);
    exit(exit_status);
}

void die_on(frit_error *error) {
    if (error) die(EXIT_BAD_INPUT, "%s", frit_error_message(error));
}
