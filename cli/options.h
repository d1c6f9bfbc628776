/* The commands and their options, for the parser and for --help. */
#pragma once

#include <stdbool.h>

typedef enum command {
    COMMAND_RUN,
    COMMAND_COMPILE,
    COMMAND_BENCH,
    COMMAND_INSPECT,
    COMMAND_CHECK,
    COMMAND_OPS,
    COMMAND_COUNT
} command;

typedef struct command_facts {
    const char *name, *usage, *summary, *details, *examples;
} command_facts;

extern const command_facts command_table[COMMAND_COUNT];

/* A letter stands for itself. */
enum {
    SHAPE = 256,
    RAW,
    RUNS,
    PROFILE,
    JSON,
    LOOPS,
    ASSEMBLY,
    HTML,
    TOLERANCE,
    FETCH,
    DUMP,
    THREADS,
    DEVICE,
    TARGET,
    PRECISION,
    EXACT,
    GEAR,
    STATE,
    LAYOUT,
    ENGINE,
    DISABLE_PASS,
    PACKAGE,
    NO_CACHE,
    INTERPRET,
    VERSION
};

typedef struct option_facts {
    int code;
    const char *name, *value; /* the second is NULL if it takes none */
    unsigned commands;        /* a bit for each whose help lists it */
    const char *help;
    bool strict; /* the other commands refuse it */
} option_facts;

/* It ends with a nameless entry. An option that differs by command has a row for each. */
extern const option_facts option_table[];

/* COMMAND_COUNT prints the overview. */
void say_help(command which);
