/* Encoding messages as a list of pieces, so that weights are never copied and nesting costs
 * nothing. */
#pragma once

#include "base/files.h"

typedef struct output {
    arena *memory;
    piece_list pieces;
    size_t bytes;
} output;

/* A field whose length is not yet known. */
typedef struct open_field {
    int piece;
    uint32_t tag;
    size_t start;
} open_field;

open_field field_begin(output *out, uint32_t tag);
void field_end(output *out, open_field field);
/* Neither bytes nor text are copied. */
void put_raw(output *out, const void *start, size_t bytes);
void put_bytes(output *out, uint32_t tag, const void *start, size_t bytes);
void put_text(output *out, uint32_t tag, const char *string);
/* The same, unless it is NULL or empty. */
void put_any_text(output *out, uint32_t tag, const char *string);
void put_number(output *out, uint32_t tag, int64_t value);
void put_float(output *out, uint32_t tag, float value);
void put_property(output *out, uint32_t tag, const char *key, const char *value);
