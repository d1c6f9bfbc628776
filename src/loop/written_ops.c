/* The operations that the nodes of a loop graph can name. */
#include "loop/written_graph.h"

#include <string.h>

static expr first(const expr in[]) { return in[0]; }
static expr differs(const expr in[]) { return not_equal(in[0], in[1]); }
static expr greater(const expr in[]) { return less(in[1], in[0]); }
static expr greater_equal(const expr in[]) { return less_equal(in[1], in[0]); }
static expr power(const expr in[]) { return call_libm(LIBM_pow, in[0], in[1]); }

static expr quotient(const expr in[]) { return divide(in[0], checked_divisor(in[1])); }
static expr left_over(const expr in[]) { return rem(in[0], checked_divisor(in[1])); }

static const written_op ops[] = {
    {"data", WRITTEN_DATA, 0, ALL_DTYPES},
    {"load", WRITTEN_LOAD, 1, ALL_DTYPES},
    {"store", WRITTEN_STORE, 1, ALL_DTYPES, .compose = first},
    {"output", WRITTEN_OUTPUT, 1, ALL_DTYPES},
    {"constant", WRITTEN_CONSTANT, 0, ALL_DTYPES},
    {"index", WRITTEN_INDEX, 0, NUMBERS},
    {"broadcast", WRITTEN_BROADCAST, 1, ALL_DTYPES, .compose = first},
    {"cast", WRITTEN_CAST, 1, ALL_DTYPES},
    {"where", WRITTEN_WHERE, 3, ALL_DTYPES, OP_SELECT},

    {"max", WRITTEN_REDUCE, 1, NUMBERS, OP_MAX},
    {"min", WRITTEN_REDUCE, 1, NUMBERS, OP_MIN},
    {"sum", WRITTEN_REDUCE, 1, NUMBERS, OP_ADD},
    {"product", WRITTEN_REDUCE, 1, NUMBERS, OP_MUL},
    {"all", WRITTEN_REDUCE, 1, BOOLS, OP_AND},
    {"any", WRITTEN_REDUCE, 1, BOOLS, OP_OR},

    {"add", WRITTEN_MAP, 2, NUMBERS, OP_ADD},
    {"subtract", WRITTEN_MAP, 2, NUMBERS, OP_SUB},
    {"multiply", WRITTEN_MAP, 2, NUMBERS, OP_MUL},
    {"divide", WRITTEN_MAP, 2, NUMBERS, .compose = quotient},
    {"remainder", WRITTEN_MAP, 2, NUMBERS, .compose = left_over},
    {"maximum", WRITTEN_MAP, 2, NUMBERS, OP_MAX},
    {"minimum", WRITTEN_MAP, 2, NUMBERS, OP_MIN},
    {"negate", WRITTEN_MAP, 1, FLOATS | SIGNED, OP_NEG},
    {"abs", WRITTEN_MAP, 1, FLOATS | SIGNED, OP_ABS},

    {"fma", WRITTEN_MAP, 3, FLOATS, OP_FMA},
    {"power", WRITTEN_MAP, 2, FLOATS, .compose = power},
    {"floor", WRITTEN_MAP, 1, FLOATS, OP_FLOOR},
    {"ceil", WRITTEN_MAP, 1, FLOATS, OP_CEIL},
    {"round", WRITTEN_MAP, 1, FLOATS, OP_ROUND},
    {"sqrt", WRITTEN_MAP, 1, FLOATS, OP_SQRT},
    {"exp", WRITTEN_MAP, 1, FLOATS, OP_EXP},
    {"log", WRITTEN_MAP, 1, FLOATS, OP_LOG},
    {"tanh", WRITTEN_MAP, 1, FLOATS, OP_TANH},
    {"sigmoid", WRITTEN_MAP, 1, FLOATS, OP_SIGMOID},
    {"erf", WRITTEN_MAP, 1, FLOATS, OP_ERF},
    {"sin", WRITTEN_MAP, 1, FLOATS, OP_SIN},
    {"cos", WRITTEN_MAP, 1, FLOATS, OP_COS},

    {"and", WRITTEN_MAP, 2, INTEGERS | BOOLS, OP_AND},
    {"or", WRITTEN_MAP, 2, INTEGERS | BOOLS, OP_OR},
    {"xor", WRITTEN_MAP, 2, INTEGERS | BOOLS, OP_XOR},
    {"not", WRITTEN_MAP, 1, INTEGERS | BOOLS, OP_NOT},

    {"equal", WRITTEN_COMPARE, 2, ALL_DTYPES, OP_EQ},
    {"not_equal", WRITTEN_COMPARE, 2, ALL_DTYPES, .compose = differs},
    {"less", WRITTEN_COMPARE, 2, NUMBERS, OP_LT},
    {"less_equal", WRITTEN_COMPARE, 2, NUMBERS, OP_LE},
    {"greater", WRITTEN_COMPARE, 2, NUMBERS, .compose = greater},
    {"greater_equal", WRITTEN_COMPARE, 2, NUMBERS, .compose = greater_equal},
};

const written_op *written_op_find(const char *name) {
    for (int i = 0; i < COUNT_OF(ops); i++)
        if (!strcmp(ops[i].name, name)) return &ops[i];
    return NULL;
}

const char *written_op_names(arena *memory) {
    text names = {memory};
    for (int i = 0; i < COUNT_OF(ops); i++) text_add(&names, "%s%s", i ? ", " : "", ops[i].name);
    return text_chars(&names);
}
