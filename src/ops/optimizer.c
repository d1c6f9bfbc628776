/* Optimiser steps. A rule is written for one element, and serves the operator for one variable, the
 * one for lists of them, and ONNX's. */
#include "ops/update.h"

#include <string.h>

/* What a rule may read and change, by the name of its port. */
// clang-format off
#define ROLES(X)                                                                                   \
    X(VAR, "var") X(ACCUM, "accum") X(M, "m") X(V, "v") X(MS, "ms") X(MG, "mg") X(MOM, "mom")      \
    X(LINEAR, "linear") X(GRAD, "grad") X(DELTA, "delta") X(ALPHA, "alpha") X(LR, "lr")            \
    X(MOMENTUM, "momentum") X(DAMPENING, "dampening") X(WEIGHT_DECAY, "weight_decay")              \
    X(STEP, "step") X(BETA1_POWER, "beta1_power") X(BETA2_POWER, "beta2_power") X(BETA1, "beta1")  \
    X(BETA2, "beta2") X(EPSILON, "epsilon") X(RHO, "rho") X(L1, "l1") X(L2, "l2")                  \
    X(L2_SHRINKAGE, "l2_shrinkage") X(LR_POWER, "lr_power") X(RATE, "R") X(UPDATE_COUNT, "T")
// clang-format on

typedef enum role {
    NO_ROLE,
#define X(id, name) id,
    ROLES(X)
#undef X
        ROLE_COUNT
} role;

static role role_named(const char *name) {
#define X(id, text) [id] = (text),
    static const char *const names[] = {ROLES(X)};
#undef X
    for (role found = VAR; found < ROLE_COUNT; found++)
        if (!strcmp(names[found], name)) return found;
    return NO_ROLE;
}

/* It gets an element for each role, or NULL, and changes those that are updated. */
typedef void rule(const op_call *call, expr in[]);

/* ---- Rules ---- */

/* Moves a running mean, of which `decay` stays, towards `x`. */
static expr averaged(expr mean, expr x, expr decay) {
    return add(mean, mul(sub(x, mean), one_minus(decay)));
}

static void add_weight_decay(expr in[], expr decay) {
    if (decay && !is_number(decay, 0)) in[GRAD] = add(in[GRAD], mul(decay, in[VAR]));
}

static void descent_rule(__attribute__((unused)) const op_call *call, expr in[]) {
    in[VAR] = sub(in[VAR], mul(in[ALPHA], in[DELTA]));
}

/* `gain` scales the gradient, but not in a step numbered 0. */
static void step_with_momentum(expr in[], expr gain, bool nesterov) {
    add_weight_decay(in, in[WEIGHT_DECAY]);
    if (in[STEP]) gain = choose(less(zero_like(gain), in[STEP]), gain, one_like(gain));
    in[ACCUM] = add(mul(in[ACCUM], in[MOMENTUM]), mul(gain, in[GRAD]));
    expr step = nesterov ? add(mul(in[ACCUM], in[MOMENTUM]), in[GRAD]) : in[ACCUM];
    in[VAR] = sub(in[VAR], mul(in[LR], step));
}

static void momentum_rule(const op_call *call, expr in[]) {
    step_with_momentum(in, in[DAMPENING] ? one_minus(in[DAMPENING]) : one_like(in[VAR]),
                       attribute_int(call, "use_nesterov"));
}

static expr corrected_rate(expr rate, expr beta1_power, expr beta2_power) {
    return divide(mul(rate, square_root(one_minus(beta2_power))), one_minus(beta1_power));
}

static void step_with_moments(expr in[], expr rate) {
    in[M] = averaged(in[M], in[GRAD], in[BETA1]);
    in[V] = averaged(in[V], square(in[GRAD]), in[BETA2]);
    in[VAR] = sub(in[VAR], divide(mul(rate, in[M]), add(square_root(in[V]), in[EPSILON])));
}

static void adam_rule(__attribute__((unused)) const op_call *call, expr in[]) {
    step_with_moments(in, corrected_rate(in[LR], in[BETA1_POWER], in[BETA2_POWER]));
}

static void adam_w_rule(const op_call *call, expr in[]) {
    if (attribute_int(call, "decoupled"))
        in[VAR] = mul(in[VAR], one_minus(mul(in[LR], in[WEIGHT_DECAY])));
    else
        add_weight_decay(in, in[WEIGHT_DECAY]);
    in[EPSILON] = mul(in[EPSILON], square_root(one_minus(in[BETA2_POWER])));
    adam_rule(call, in);
}

static void step_by_root(expr in[], bool accumulates) {
    if (accumulates) in[ACCUM] = add(in[ACCUM], square(in[GRAD]));
    expr root = square_root(in[ACCUM]);
    in[VAR] =
        sub(in[VAR], divide(mul(in[LR], in[GRAD]), in[EPSILON] ? add(root, in[EPSILON]) : root));
}

static void adagrad_rule(const op_call *call, expr in[]) {
    step_by_root(in, attribute_int(call, "update_slots"));
}

static void rms_prop_rule(const op_call *call, expr in[]) {
    expr variance = in[MS] = averaged(in[MS], square(in[GRAD]), in[RHO]);
    if (in[MG]) {
        in[MG] = averaged(in[MG], in[GRAD], in[RHO]);
        variance = sub(variance, square(in[MG]));
    }
    expr root = attribute_int(call, "epsilon_outside") ? add(square_root(variance), in[EPSILON])
                                                       : square_root(add(variance, in[EPSILON]));
    in[MOM] = add(mul(in[MOM], in[MOMENTUM]), divide(mul(in[LR], in[GRAD]), root));
    in[VAR] = sub(in[VAR], in[MOM]);
}

/* x^-power, for an x that is not negative. */
static expr inverse_power(expr x, expr power) {
    expr general = exponential(mul(negate(power), logarithm(x)));
    return choose(equal(power, number(x, -0.5)), square_root(x),
                  choose(is_zero(power), one_like(x), general));
}

static void ftrl_rule(__attribute__((unused)) const op_call *call, expr in[]) {
    expr before = inverse_power(in[ACCUM], in[LR_POWER]), per_rate = reciprocal(in[LR]);
    in[ACCUM] = add(in[ACCUM], square(in[GRAD]));
    expr after = inverse_power(in[ACCUM], in[LR_POWER]);
    if (in[L2_SHRINKAGE]) add_weight_decay(in, times(in[L2_SHRINKAGE], 2));
    in[LINEAR] = add(in[LINEAR], sub(in[GRAD], mul(mul(sub(after, before), per_rate), in[VAR])));
    expr excess = sub(clamp(in[LINEAR], negate(in[L1]), in[L1]), in[LINEAR]);
    in[VAR] = choose(is_zero(excess), excess,
                     divide(excess, add(mul(after, per_rate), times(in[L2], 2))));
}

/* ---- ONNX's settings for the same rules ---- */

static expr setting(const op_call *call, const expr in[], const char *name) {
    return number(in[VAR], attribute_float(call, name));
}

static void onnx_momentum_rule(const op_call *call, expr in[]) {
    in[LR] = in[RATE];
    in[STEP] = in[UPDATE_COUNT];
    in[MOMENTUM] = setting(call, in, "alpha");
    in[WEIGHT_DECAY] = setting(call, in, "norm_coefficient");
    step_with_momentum(in, setting(call, in, "beta"), attribute_int(call, "mode"));
}

static void onnx_adagrad_rule(const op_call *call, expr in[]) {
    in[LR] = divide(in[RATE], plus(mul(in[UPDATE_COUNT], setting(call, in, "decay_factor")), 1));
    in[EPSILON] = setting(call, in, "epsilon");
    add_weight_decay(in, setting(call, in, "norm_coefficient"));
    step_by_root(in, true);
}

static void onnx_adam_rule(const op_call *call, expr in[]) {
    in[BETA1] = setting(call, in, "alpha");
    in[BETA2] = setting(call, in, "beta");
    in[EPSILON] = setting(call, in, "epsilon");
    add_weight_decay(in, setting(call, in, "norm_coefficient"));
    step_with_moments(in, in[RATE]);
    in[VAR] = mul(in[VAR], one_minus(setting(call, in, "norm_coefficient_post")));
}

/* ---- Applying a rule ---- */

/* The next value of one of the tensors, which are by role. A stage for each lets fusion drop those
 * that nothing reads. */
static buffer *stepped(const op_call *call, rule *apply, buffer *const tensors[], dims shape,
                       role wanted) {
    stage *s = stage_begin(call->r, shape);
    expr in[ROLE_COUNT] = {0};
    for (role i = VAR; i < ROLE_COUNT; i++)
        if (tensors[i]) in[i] = cast(load_at(s, tensors[i]), dtype_computed(call->dtype));
    apply(call, in);
    return stage_end(s, call->dtype, in[wanted]);
}

static void step_one(op_call *call, rule *apply) {
    const input_def *ports = call->def->inputs;
    dims shape = call->in[0]->shape;
    buffer *tensors[ROLE_COUNT] = {0};
    for (int i = 0; i < call->input_count; i++) {
        if (!call->in[i]) continue;
        buffer *given = ports[i].access == UPDATES_IT ? fitted_input(call, i, 0) : call->in[i];
        require_broadcasts_to(given, call->in[0]);
        tensors[role_named(ports[i].name)] = given;
    }
    for (int i = 0; ports[i].access == UPDATES_IT; i++)
        give(call, stepped(call, apply, tensors, shape, role_named(ports[i].name)));
}

static bool is_gradient(role list) { return list == GRAD || list == DELTA; }

/* The shape of the tensors that lie `length` apart from the input `first` on. */
static dims common_shape(op_call *call, int first, int length, const role lists[]) {
    buffer whole = shaped_like(call->in[first], call->in[first]->shape);
    for (int i = 1, input = first + length; lists[i]; i++, input += length)
        if (input_at(call->def, first)->access != UPDATES_IT)
            whole.shape = broadcast_pair(&whole, call->in[input], 0);
        else if (is_gradient(lists[i]))
            require_broadcasts_to(call->in[input], call->in[first]);
        else
            call->in[input] = fitted_input(call, input, first);
    return whole.shape;
}

/* The variadic port has a list for each of `lists`; the ports before it are scalars. */
static void step_lists(op_call *call, rule *apply, const role lists[]) {
    buffer *tensors[ROLE_COUNT] = {0};
    int first = 0, list_count = 0;
    for (; call->def->inputs[first].use != FRIT_VARIADIC; first++)
        if (call->in[first])
            tensors[role_named(call->def->inputs[first].name)] = scalar_input(call, first);
    while (lists[list_count]) list_count++;
    int given = call->input_count - first, length = given / list_count;
    if (length * list_count != given)
        REJECT(call, "input \"%s\" has %d values; expected %d lists of one length",
               call->def->inputs[first].name, given, list_count);
    for (int i = length; i < given; i++) give(call, NULL);
    for (int member = 0; member < length; member++) {
        dims shape = common_shape(call, first + member, length, lists);
        for (int i = 0; i < list_count; i++)
            tensors[lists[i]] = call->in[first + i * length + member];
        for (int i = 0, output = member; i < list_count; i++) {
            if (is_gradient(lists[i])) continue;
            call->out.at[output] = stepped(call, apply, tensors, shape, lists[i]);
            output += length;
        }
    }
}

#define LISTS(...)                                                                                 \
    (const role[]) { __VA_ARGS__, NO_ROLE }

static void lower_onnx_momentum(op_call *call) {
    step_lists(call, onnx_momentum_rule, LISTS(VAR, GRAD, ACCUM));
}

static void lower_onnx_adagrad(op_call *call) {
    step_lists(call, onnx_adagrad_rule, LISTS(VAR, GRAD, ACCUM));
}

/* The powers are costly, so the rate is corrected once for all elements. */
static void lower_onnx_adam(op_call *call) {
    expr rate = cast(load_scalar(scalar_input(call, 0)), FRIT_F64);
    expr count = cast(load_scalar(scalar_input(call, 1)), FRIT_F64);
    expr corrected = corrected_rate(
        rate, call_libm(LIBM_pow, number(rate, attribute_float(call, "alpha")), count),
        call_libm(LIBM_pow, number(rate, attribute_float(call, "beta")), count));
    call->in[0] = filled(call->r, dtype_computed(call->dtype), (dims){0},
                         choose(less(zero_like(count), count), corrected, rate));
    step_lists(call, onnx_adam_rule, LISTS(VAR, GRAD, M, V));
}

/* ---- The table ---- */

#define LOWERINGS(name, apply, ...)                                                                \
    static void lower_##name(op_call *call) { step_one(call, apply); }                             \
    static void lower_multi_##name(op_call *call) { step_lists(call, apply, LISTS(__VA_ARGS__)); }

LOWERINGS(descent, descent_rule, VAR, DELTA)
LOWERINGS(momentum, momentum_rule, VAR, ACCUM, GRAD)
LOWERINGS(adam, adam_rule, VAR, M, V, GRAD)
LOWERINGS(adam_w, adam_w_rule, VAR, M, V, GRAD)
LOWERINGS(adagrad, adagrad_rule, VAR, ACCUM, GRAD)
LOWERINGS(rms_prop, rms_prop_rule, VAR, MS, MOM, GRAD)
LOWERINGS(centered, rms_prop_rule, VAR, MG, MS, MOM, GRAD)
LOWERINGS(ftrl, ftrl_rule, VAR, ACCUM, LINEAR, GRAD)

// clang-format off
#define ALL(...) __VA_ARGS__
/* An operator for one variable and one for lists. Its ports are the `state`, those `before` the
 * gradient, and those `after`. These two are in parentheses, with a comma after each port. */
#define OPTIMIZER(name, function, state, before, gradient, after, settings, text)                  \
    {"Apply" name, .domain = "frit", .axes = AXES_OF_ALL, .types = FLOATS,                         \
     .inputs = {state(AS_INPUT) ALL before {gradient}, ALL after},                                 \
     .outputs = {state(AS_OUTPUT)}, .attributes = {ALL settings}, .lower = lower_##function,       \
     .doc = text UPDATE_DOC " The other inputs broadcast."},                                       \
    {"MultiApply" name, .domain = "frit", .types = FLOATS,                                         \
     .inputs = {ALL before ALL after                                                               \
                {"tensors", 0, FRIT_VARIADIC, UPDATES_IT,                                          \
                 sizeof (char[]){state(AS_ONE) 1}}},                                               \
     .outputs = {"outputs"}, .attributes = {ALL settings}, .lower = lower_multi_##function,        \
     .doc = "Apply" name " for several variables at once, with scalar settings. `tensors` is "     \
            "lists of one length, one after another: " state(AS_TEXT) "`" gradient "`. The "       \
            "outputs are the new values of all but the last list, in the same order."}
#define AS_INPUT(name) UPDATED(name),
#define AS_OUTPUT(name) name,
#define AS_ONE(name) 1,
#define AS_TEXT(name) "`" name "`, "

#define NO_STATE(X) X("var")
#define ACCUMULATOR(X) X("var") X("accum")
#define MOMENTS(X) X("var") X("m") X("v")
#define SQUARES(X) X("var") X("ms") X("mom")
#define CENTERED_SQUARES(X) X("var") X("mg") X("ms") X("mom")
#define FTRL_STATE(X) X("var") X("accum") X("linear")

#define POWERS {"beta1_power"}, {"beta2_power"}
#define RMS_PORTS ({"lr"}, {"rho"}, {"momentum"}, {"epsilon"},)
#define RMS_DOC                                                                                    \
    " With `epsilon_outside`, `epsilon` is added after the root, which at a constant rate is "     \
    "PyTorch's RMSprop."

#define ONNX_OPTIMIZER                                                                             \
    .domain = "ai.onnx.preview.training", .types = FLOATS, .outputs = {"outputs"},                 \
    .inputs = {{"R", FLOATS}, {"T", I64_ONLY}, {"inputs", .use = FRIT_VARIADIC}}
#define NEEDED(name) {name, FRIT_ATTR_FLOAT, .required = true}

const op_def optimizer_ops[] = {
    OPTIMIZER("GradientDescent", descent, NO_STATE, ({"alpha"},), "delta", (), ({0}),
              "TensorFlow's `var -= alpha * delta`."),
    OPTIMIZER("Momentum", momentum, ACCUMULATOR, ({"lr"},), "grad", ({"momentum"},),
              ({"use_nesterov"}),
              "TensorFlow's `accum = accum * momentum + grad`, then `var -= lr * accum`; with "
              "`use_nesterov`, `var -= lr * (accum * momentum + grad)`."),
    OPTIMIZER("SGD", momentum, ACCUMULATOR, ({"lr"},), "grad",
              ({"momentum"}, {"dampening", .use = FRIT_OPTIONAL},
               {"weight_decay", .use = FRIT_OPTIONAL}, {"step", INDICES, FRIT_OPTIONAL},),
              ({"use_nesterov"}),
              "PyTorch's SGD: ApplyMomentum on `grad + weight_decay * var`, of which `accum` takes "
              "`1 - dampening` times as much. `step` counts the steps before this one; if it is 0, "
              "nothing is dampened."),
    OPTIMIZER("Adam", adam, MOMENTS, (POWERS, {"lr"}, {"beta1"}, {"beta2"}, {"epsilon"},), "grad",
              (), ({0}),
              "TensorFlow's: `m += (grad - m) * (1 - beta1)`, `v += (grad^2 - v) * (1 - beta2)` "
              "and `var -= lr * sqrt(1 - beta2_power) / (1 - beta1_power) * m / (sqrt(v) + "
              "epsilon)`."),
    OPTIMIZER("AdamW", adam_w, MOMENTS,
              (POWERS, {"lr"}, {"weight_decay"}, {"beta1"}, {"beta2"}, {"epsilon"},), "grad", (),
              ({"decoupled", FRIT_ATTR_INT, 1}),
              "PyTorch's AdamW: `var *= 1 - lr * weight_decay`, then ApplyAdam, but with `epsilon` "
              "added to `sqrt(v / (1 - beta2_power))`. If `decoupled` is 0 it is PyTorch's Adam, "
              "which adds `weight_decay * var` to `grad` instead."),
    OPTIMIZER("Adagrad", adagrad, ACCUMULATOR, ({"lr"},), "grad", (),
              ({"update_slots", FRIT_ATTR_INT, 1}),
              "TensorFlow's `accum += grad^2`, unless `update_slots` is 0, then `var -= lr * grad "
              "/ sqrt(accum)`."),
    OPTIMIZER("AdagradV2", adagrad, ACCUMULATOR, ({"lr"}, {"epsilon"},), "grad", (),
              ({"update_slots", FRIT_ATTR_INT, 1}),
              "TensorFlow's: ApplyAdagrad with `epsilon` added to the root, as in PyTorch."),
    OPTIMIZER("RMSProp", rms_prop, SQUARES, RMS_PORTS, "grad", (), ({"epsilon_outside"}),
              "TensorFlow's `ms += (grad^2 - ms) * (1 - rho)`, `mom = mom * momentum + lr * grad / "
              "sqrt(ms + epsilon)` and `var -= mom`." RMS_DOC),
    OPTIMIZER("CenteredRMSProp", centered, CENTERED_SQUARES, RMS_PORTS, "grad", (),
              ({"epsilon_outside"}),
              "TensorFlow's: `mg += (grad - mg) * (1 - rho)`, and ApplyRMSProp with `ms - mg^2` "
              "under the root." RMS_DOC),
    OPTIMIZER("Ftrl", ftrl, FTRL_STATE, (), "grad", ({"lr"}, {"l1"}, {"l2"}, {"lr_power"},), ({0}),
              "TensorFlow's: with `p` and `q` for `accum^-lr_power` before and after `accum += "
              "grad^2`, `linear += grad - (q - p) / lr * var`. Then `var` is `(sign(linear) * l1 - "
              "linear) / (q / lr + 2 * l2)` where `|linear| > l1`, and else 0."),
    OPTIMIZER("FtrlV2", ftrl, FTRL_STATE, (), "grad",
              ({"lr"}, {"l1"}, {"l2"}, {"l2_shrinkage"}, {"lr_power"},), ({0}),
              "TensorFlow's: ApplyFtrl in which `linear` also gains `2 * l2_shrinkage * var`."),

    {"Momentum", ONNX_OPTIMIZER, .lower = lower_onnx_momentum,
     .attributes = {NEEDED("alpha"), NEEDED("beta"), NEEDED("norm_coefficient"),
                    {"mode", FRIT_ATTR_STRING, .required = true,
                     .choices = {"standard", "nesterov"}}}},
    {"Adagrad", ONNX_OPTIMIZER, .lower = lower_onnx_adagrad,
     .attributes = {{"decay_factor", FRIT_ATTR_FLOAT}, {"epsilon", FRIT_ATTR_FLOAT, 1e-6F},
                    {"norm_coefficient", FRIT_ATTR_FLOAT}}},
    {"Adam", ONNX_OPTIMIZER, .lower = lower_onnx_adam,
     .attributes = {{"alpha", FRIT_ATTR_FLOAT, 0.9F}, {"beta", FRIT_ATTR_FLOAT, 0.999F},
                    {"epsilon", FRIT_ATTR_FLOAT, 1e-6F}, {"norm_coefficient", FRIT_ATTR_FLOAT},
                    {"norm_coefficient_post", FRIT_ATTR_FLOAT}}},
    {0},
};
// clang-format on
