/* Operators that read and assign variables. Given any other value, they only give what it would
 * become. */
#include "ops/update.h"

buffer *fitted_input(const op_call *call, int input, int target) {
    const char *name = node_input(call->node, target)->name;
    return routine_fit_variable(call->r, name ? name : input_at(call->def, target)->name,
                                call->in[target], call->in[input]);
}

static void lower_read(op_call *call) { give(call, call->in[0]); }

static void lower_assign(op_call *call) { give(call, fitted_input(call, 1, 0)); }

static void lower_increase(op_call *call) { give(call, changed_by(call->in[0], add, call->in[1])); }
static void lower_decrease(op_call *call) { give(call, changed_by(call->in[0], sub, call->in[1])); }

#define OURS .domain = "frit", .axes = AXES_OF_ALL

const op_def update_ops[] = {
    {"ReadVariable", OURS, .inputs = {{"ref", .access = READS_LATEST}}, .outputs = {"value"},
     .types = ALL_DTYPES, .lower = lower_read,
     .doc = "The latest value of a [variable](sessions.md#variables)."},
    {"Assign", OURS, .inputs = {UPDATED("ref"), {"value", ALL_DTYPES}}, .outputs = {"output"},
     .types = ALL_DTYPES, .lower = lower_assign, .doc = "TensorFlow's `ref = value`." UPDATE_DOC},
    {"AssignAdd", OURS, .inputs = {UPDATED("ref"), {"value"}}, .outputs = {"output"},
     .types = NUMBERS, .lower = lower_increase,
     .doc = "TensorFlow's `ref += value`, where `value` broadcasts." UPDATE_DOC},
    {"AssignSub", OURS, .inputs = {UPDATED("ref"), {"value"}}, .outputs = {"output"},
     .types = NUMBERS, .lower = lower_decrease,
     .doc = "TensorFlow's `ref -= value`, where `value` broadcasts." UPDATE_DOC},
    {0},
};
