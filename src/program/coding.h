/* A program as bytes, which only the build that wrote them can read. */
#pragma once

#include "base/codec.h"
#include "program/calls.h"

/* What a program refers to and does not hold. Each function codes a reference, as code_number does.
 */
typedef struct program_links {
    blob *(*code_constant)(codec *c, blob *data, frit_dtype dtype, void *context);
    frit_kernel *(*code_kernel)(codec *c, frit_kernel *kernel, const char *label, void *context);
    void *context;
} program_links;

/* The program is not loaded, and has no task of the interpreter's. */
span program_write(program *p, program_links links, arena *memory);
/* It lives in `owner`, and does not refer to `bytes`. */
program *program_read(span bytes, program_links links, arena *owner);

void code_signature(codec *c, signature *ports);
