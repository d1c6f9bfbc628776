/* Printing, and ending the command with a message. */
#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

static _Noreturn void die_of_memory(void) {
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
static void print_escaped(FILE *stream, const char *format, va_list arguments) {
    char *text = format_list(format, arguments);
    for (const char *at = text, *end = text + strlen(text); at < end;) {
        wchar_t character;
        size_t length = mbrtowc(&character, at, (size_t)(end - at), &(mbstate_t){0});
        if (length > (size_t)(end - at) || character > 0x10FFFF) {
            fputs("\\ufffd", stream);
            length = 1;
        } else if (iswcntrl((wint_t)character) && character != L'\n') {
            fprintf(stream, "\\u%04x", (unsigned)character);
        } else {
            fwrite(at, 1, length, stream);
        }
        at += length;
    }
    free(text);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_escaped(stdout, format, arguments);
    va_end(arguments);
}

void die(int exit_status, const char *format, ...) {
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

json_object *parse_json(const char *json) {
    json_object *object = json_tokener_parse(json);
    if (!object) die(EXIT_BAD_INPUT, "the library gave JSON that cannot be read");
    return object;
}

const char *member_text(json_object *object, const char *key) {
    return json_object_get_string(json_object_object_get(object, key));
}

void say_json(json_object *object) {
    int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    say("%s\n", json_object_to_json_string_ext(object, style));
}
