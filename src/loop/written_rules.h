/* How the sizes of a loop graph follow from the shapes of its inputs.
 *
 * Each input has a few readings: lists of formulas that its shape may be. The first that fits its
 * rank, and the sizes given by name, becomes equations, which are solved one unknown at a time. */
#pragma once

#include "loop/written.h"
#include "loop/written_graph.h"

typedef struct named_formula {
    formula value;
    const char *text;
} named_formula;

typedef LIST(named_formula) formula_list;

enum { AXIS_PER_DIM, AXIS_PER_VARYING_DIM, AXIS_PER_FACTOR, READING_COUNT };

/* Its lists are empty if the graph says nothing about the input's shape. */
typedef struct input_rule {
    const char *name;
    formula_list readings[READING_COUNT];
    formula_list count; /* the last resort: one formula, for the number of elements */
} input_rule;

struct size_rules {
    string_list names;
    const char *all_names;
    formula_list formulas; /* every one that the graph has */
    /* By size. Sizes of one family only ever appear as their whole product. */
    int *family;
    LIST(input_rule) inputs;
};

enum { UNKNOWN = -1, UNUSED_FAMILY = -1 };

size_rules *size_rules_new(const written_graph *graph, arena *owner);
/* Whether it multiplies sizes and nothing else, so that it may arrive as an axis for each. */
static inline bool is_plain_product(formula f) { return f.count == 1 && f.at->factor == 1; }

enum { ELEMENT_COUNT = -1 };

/* `side` is the extent of an input along `axis`, or its ELEMENT_COUNT. */
typedef struct equation {
    const named_formula *side;
    int input, axis;
} equation;

/* It decides which equation gives which size. The arithmetic is left to two functions: on numbers
 * for a run, and on expressions for an operator. */
typedef struct solver {
    const size_rules *rules;
    const frit_size *given;
    int given_count;
    const frit_tensor *const *inputs; /* an extent may be UNKNOWN */
    frit_size *sizes;
    const char *how_to_give; /* a size, for messages */

    /* Sets `size` so that `e` holds when its other unknowns are 1; false if no value does. */
    bool (*bind)(const struct solver *s, equation e, int size);
    /* Called for each equation at the end, when some sizes may still be UNKNOWN. */
    frit_error *(*check)(const struct solver *s, equation e);
} solver;

/* The reading that applies to an input, once the given sizes are bound. */
const formula_list *solver_reading(const solver *s, int input);
bool solver_knows(const solver *s, formula f);
frit_error *solver_run(const solver *s);

/* Formats that take the input's name, its shape and the formula, and then the numbers. */
#define CONTRADICTION(found, wanted)                                                               \
    "input \"%s\" is %s, which makes %s " found ", but the other inputs and sizes make it " wanted
#define IMPOSSIBLE(found) "input \"%s\" is %s, but %s cannot be " found
#define PAST_LIMIT "these sizes take %s past the limit of 2^47"
