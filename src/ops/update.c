/* Operators that read and update variables, the optimisers among them. Given any other value, they
 * only give what it would become. */
#include "ops/common.h"

static const char *variable_name(const op_call *call) {
    frit_value target = node_input(call->node, 0);
    return target->name ? target->name : call->def->inputs[0].name;
}

static void lower_read(op_call *call) { give(call, call->in[0]); }

static void lower_assign(op_call *call) {
    give(call, routine_fit_variable(call->r, variable_name(call), call->in[0], call->in[1]));
}

/* `rule` gets an element of each input, broadcast to the first, and changes those that are updated.
 */
static void update_by(op_call *call, void (*rule)(const op_call *call, expr in[])) {
    expr in[FRIT_MAX_PORTS] = {0};
    for (int i = 1; i < call->input_count; i++) {
        if (call->def->inputs[i].access == UPDATES_IT)
            call->in[i] =
                routine_fit_variable(call->r, variable_name(call), call->in[0], call->in[i]);
        require_broadcasts_to(call->in[i], call->in[0]);
    }
    for (int updated = 0; call->def->inputs[updated].access == UPDATES_IT; updated++) {
        stage *s = stage_begin(call->r, call->in[0]->shape);
        for (int i = 0; i < call->input_count; i++) in[i] = load_at(s, call->in[i]);
        rule(call, in);
        give(call, stage_end(s, call->dtype, in[updated]));
    }
}

#define UPDATE(name)                                                                               \
    static void name##_rule(const op_call *call, expr in[]);                                       \
    static void lower_##name(op_call *call) { update_by(call, name##_rule); }                      \
    static void name##_rule(__attribute__((unused)) const op_call *call, expr in[])

UPDATE(increase) { in[0] = add(in[0], in[1]); }
UPDATE(decrease) { in[0] = sub(in[0], in[1]); }
UPDATE(descend) { in[0] = sub(in[0], mul(in[1], in[2])); }

UPDATE(momentum) {
    enum { VAR, ACCUM, LR, GRAD, MOMENTUM };
    in[ACCUM] = add(mul(in[ACCUM], in[MOMENTUM]), in[GRAD]);
    expr step = attribute_int(call, "use_nesterov") ? add(mul(in[ACCUM], in[MOMENTUM]), in[GRAD])
                                                    : in[ACCUM];
    in[VAR] = sub(in[VAR], mul(in[LR], step));
}

static expr complement(expr x) { return sub(one_like(x), x); }

UPDATE(adam) {
    enum { VAR, M, V, BETA1_POWER, BETA2_POWER, LR, BETA1, BETA2, EPSILON, GRAD };
    in[M] = add(in[M], mul(sub(in[GRAD], in[M]), complement(in[BETA1])));
    in[V] = add(in[V], mul(sub(square(in[GRAD]), in[V]), complement(in[BETA2])));
    expr rate =
        divide(mul(in[LR], square_root(complement(in[BETA2_POWER]))), complement(in[BETA1_POWER]));
    in[VAR] = sub(in[VAR], divide(mul(rate, in[M]), add(square_root(in[V]), in[EPSILON])));
}

#define UPDATED(name) {name, .access = UPDATES_IT}
#define OURS .domain = "frit", .axes = AXES_OF_ALL

const op_def update_ops[] = {
    {"ReadVariable", OURS, .inputs = {{"ref", .access = READS_LATEST}}, .outputs = {"value"},
     .types = ALL_DTYPES, .lower = lower_read},
    {"Assign", OURS, .inputs = {UPDATED("ref"), {"value", ALL_DTYPES}}, .outputs = {"output"},
     .types = ALL_DTYPES, .lower = lower_assign},
    {"AssignAdd", OURS, .inputs = {UPDATED("ref"), {"value"}}, .outputs = {"output"},
     .types = NUMBERS, .lower = lower_increase},
    {"AssignSub", OURS, .inputs = {UPDATED("ref"), {"value"}}, .outputs = {"output"},
     .types = NUMBERS, .lower = lower_decrease},
    {"ApplyGradientDescent", OURS, .inputs = {UPDATED("var"), {"alpha"}, {"delta"}},
     .outputs = {"var"}, .types = FLOATS, .lower = lower_descend},
    {"ApplyMomentum", OURS,
     .inputs = {UPDATED("var"), UPDATED("accum"), {"lr"}, {"grad"}, {"momentum"}},
     .outputs = {"var", "accum"}, .types = FLOATS, .attributes = {{"use_nesterov"}},
     .lower = lower_momentum},
    {"ApplyAdam", OURS,
     .inputs = {UPDATED("var"),
                UPDATED("m"),
                UPDATED("v"),
                {"beta1_power"},
                {"beta2_power"},
                {"lr"},
                {"beta1"},
                {"beta2"},
                {"epsilon"},
                {"grad"}},
     .outputs = {"var", "m", "v"}, .types = FLOATS, .lower = lower_adam},
    {0},
};
