/* How much a group has to do, for profiles. */
#pragma once

#include "loop/form.h"

typedef struct group_work {
    expr operations;   /* on values, not on indices; a multiply-add is two */
    expr bytes;        /* that it reads and writes outside its scratch, each once */
    expr weight_bytes; /* the constants among those */
    /* The type of its factors or else its values: "f32", "f64", "bf16" or "int8". */
    const char *arithmetic;
} group_work;

group_work work_of(const group *kernel);
