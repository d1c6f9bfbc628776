/* Operators that run one of their subgraphs. */
#include "loop/alternatives.h"
#include "ops/common.h"

typedef struct branches {
    const op_call *call;
    string_list names;
} branches;

static buffer_list lower_branch(void *context, int which) {
    const branches *all = context;
    return lower_subgraph(all->call, all->names.at[which], all->call->variables);
}

static void lower_if(op_call *call) {
    expr holds = truth_of(scalar_input(call, 0));
    branches both_ways = {call, {(const char *[]){"then_branch", "else_branch"}, 2}};
    call->out = build_alternatives(
        call->r, (alternatives){2, (expr[]){holds, invert(holds)}, lower_branch, &both_ways});
}

/* As in TensorFlow, an index that names no branch takes the last. */
static void lower_case(op_call *call) {
    routine *r = call->r;
    int count = call->node->attributes.count;
    branches all = {call};
    expr index = scalar_size(scalar_input(call, 0));
    expr_list conditions = {0};
    for (int i = 0; i < count || !i; i++) {
        PUSH(r->memory, all.names, arena_format(r->memory, "branch_%d", i));
        const attribute *given = node_attribute(call->node, LAST(all.names));
        if (!given || !given->subgraph)
            REJECT(call, "it has no graph \"%s\"; its attributes are branch_0, branch_1 and so on",
                   LAST(all.names));
        PUSH(r->memory, conditions,
             i < count - 1 ? equal(index, size_of(r, i)) : invert(in_range(index, size_of(r, i))));
    }
    if (count == 1) conditions.at[0] = bool_constant(r->pool, true);
    call->out = build_alternatives(r, (alternatives){count, conditions.at, lower_branch, &all});
}

const op_def branch_ops[] = {
    {"If", .inputs = {{"cond", BOOLS}}, .outputs = {"outputs"}, .axes = AXES_OF_BRANCHES,
     .attributes = {{"then_branch", FRIT_ATTR_GRAPH, .required = true},
                    {"else_branch", FRIT_ATTR_GRAPH, .required = true}},
     .lower = lower_if},
    {"Case", .domain = "frit", .inputs = {{"branch_index", INDICES}}, .outputs = {"outputs"},
     .axes = AXES_OF_BRANCHES, .checks_own_attributes = true,
     .doc = "Runs one of its graph attributes `branch_0`, `branch_1` and so on. As in TensorFlow, "
            "an index that names none takes the last.",
     .lower = lower_case},
    {0},
};
