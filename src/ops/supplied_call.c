/* Lowering a node by the functions of a package, and the calls that those make. No failure jumps
 * across them: each call keeps its error until the function has returned. */
#include "base/cuda_library.h"
#include "ops/common.h"
#include "ops/supplied.h"

#include <string.h>

struct frit_call {
    op_call *inner;
    frit_error *error;
    kernel_call kernel;
};

/* ---- The three forms ---- */

static void finish(frit_call *call) { fail_on(call->inner->r->memory, call->error); }

static void lower_expression(frit_call *call, const frit_operator *source) {
    op_call *inner = call->inner;
    stage *s = stage_begin(inner->r, broadcast_all(inner->input_count, inner->in));
    expr *in = NEW_ARRAY(inner->r->memory, expr, FRIT_MAX_PORTS + inner->input_count);
    for (int i = 0; i < inner->input_count; i++)
        if (inner->in[i]) in[i] = load_at(s, inner->in[i]);
    expr value = source->expression(call, in);
    finish(call);
    frit_dtype dtype = value && value->type == FRIT_BOOL ? FRIT_BOOL
                       : inner->dtype                    ? inner->dtype
                                                         : inner->in[0]->dtype;
    if (!value || value->type != dtype_computed(dtype))
        REJECT(inner, "its expression gives %s; expected bool or %s",
               value ? dtype_name(value->type) : "NULL", dtype_name(dtype_computed(dtype)));
    give(inner, stage_end(s, dtype, value));
}

static void free_graph(void *graph) { frit_graph_free(graph); }

static void lower_composed(frit_call *call, const frit_operator *source) {
    op_call *inner = call->inner;
    arena *memory = inner->r->memory;
    frit_graph *parts = frit_graph_new(source->name);
    if (!parts) fail_on(memory, error_no_memory());
    arena_defer(memory, free_graph, parts);
    frit_value *in = NEW_ARRAY(memory, frit_value, FRIT_MAX_PORTS + inner->input_count);
    buffer_list given = {0};
    for (int i = 0; i < inner->input_count; i++) {
        if (!inner->in[i]) continue;
        in[i] = frit_input(parts, arena_format(memory, "input %d", i), inner->in[i]->dtype, NULL);
        PUSH(memory, given, inner->in[i]);
    }
    source->compose(call, parts, in);
    finish(call);
    inner->out = lower_composition(inner, parts, given);
}

static void lower_kernel(frit_call *call, const frit_operator *source) {
    op_call *inner = call->inner;
    call->kernel = (kernel_call){source->kernel, .inputs = {inner->in, inner->input_count}};
    source->shape(call);
    finish(call);
    if (call->kernel.step) call->kernel.parts = NULL;
    call_kernel(inner, call->kernel);
}

void lower_supplied(op_call *inner) {
    const frit_operator *source = ((const supplied_def *)inner->def)->source;
    (source->expression ? lower_expression
     : source->compose  ? lower_composed
                        : lower_kernel)(&(frit_call){inner}, source);
}

/* ---- What they call ---- */

typedef struct question {
    void (*answer)(struct question *asked);
    frit_call *call;
    const char *text;
    int input, count;
    int64_t whole;
    double real;
    const expr *operands;
    const void *bytes;
    op_call *inner;
    expr made;
} question;

static void serve(void *context) {
    question *asked = context;
    if (asked->count < 0 || (asked->count && !asked->operands))
        REJECT(asked->inner, "a list is not valid");
    for (int i = 0; i < asked->count; i++)
        if (!asked->operands[i]) REJECT(asked->inner, "an expression or size is NULL");
    if (!asked->text) asked->text = "";
    asked->answer(asked);
}

static question ask(question asked) {
    asked.inner = asked.call->inner;
    if (!asked.call->error) asked.call->error = arena_try(asked.inner->r->memory, serve, &asked);
    return asked.call->error ? (question){0} : asked;
}

static void answer_int(question *asked) { asked->whole = attribute_int(asked->inner, asked->text); }
static void answer_float(question *asked) {
    asked->real = attribute_float(asked->inner, asked->text);
}

int64_t frit_call_int(frit_call *call, const char *name) {
    return ask((question){answer_int, call, name}).whole;
}
double frit_call_float(frit_call *call, const char *name) {
    return ask((question){answer_float, call, name}).real;
}
const frit_node *frit_call_node(const frit_call *call) { return call->inner->node; }
int frit_call_input_count(const frit_call *call) { return call->inner->input_count; }

static const buffer *input_of(const frit_call *call, int input) {
    return input >= 0 && input < call->inner->input_count ? call->inner->in[input] : NULL;
}

frit_dtype frit_call_dtype(const frit_call *call, int input) {
    return input_of(call, input) ? input_of(call, input)->dtype : FRIT_NO_DTYPE;
}

int frit_call_rank(const frit_call *call, int input) {
    return input_of(call, input) ? input_of(call, input)->shape.rank : 0;
}

static void answer_size(question *asked) {
    const buffer *input = input_of(asked->call, asked->input);
    if (!input) REJECT(asked->inner, "it has no input %d", asked->input);
    asked->made = input->shape.at[valid_axis(asked->inner, asked->whole, input->shape.rank)];
}

frit_expr frit_call_size(frit_call *call, int input, int axis) {
    return ask((question){answer_size, call, .input = input, .whole = axis}).made;
}

static void answer_fixed_size(question *asked) {
    asked->made = size_of(asked->inner->r, asked->whole);
}

frit_expr frit_call_fixed_size(frit_call *call, int64_t value) {
    return ask((question){answer_fixed_size, call, .whole = value}).made;
}

static void answer_number(question *asked) {
    asked->made = number(asked->operands[0], asked->real);
}

frit_expr frit_call_number(frit_call *call, frit_expr like, double value) {
    return ask((question){answer_number, call, .count = 1, .real = value, .operands = &like}).made;
}

/* The type that the operands of the operator's own type have. */
static frit_dtype check_operands(const question *asked, const op_def *def, int ports) {
    frit_dtype own = FRIT_NO_DTYPE;
    for (int i = 0; i < ports || i < asked->count; i++) {
        const input_def *input = input_at(def, i);
        if (i >= ports || (i >= asked->count && input->use != FRIT_OPTIONAL))
            REJECT(asked->inner, "%s takes %d operands, not %d", def->name, ports, asked->count);
        if (i >= asked->count) continue;
        frit_dtype type = asked->operands[i]->type;
        if (!own && !input->types) own = type;
        if (!(DTYPE_BIT(type == DTYPE_INDEX ? FRIT_I64 : type) &
              (input->types ? input->types : def->types)) ||
            (!input->types && type != own))
            REJECT(asked->inner, "operand %d of %s cannot be %s", i, def->name,
                   type == DTYPE_INDEX ? "a size" : dtype_name(type));
    }
    return own;
}

static void answer_apply(question *asked) {
    routine *r = asked->inner->r;
    const op_def *def = registry_builtin(asked->inner->scope->operators, asked->text);
    if (!def || !def->pointwise)
        REJECT(asked->inner, "\"%s\" is not a built-in elementwise operator", asked->text);
    int ports = def->inputs[0].use == FRIT_VARIADIC ? 2 : 0;
    while (def->inputs[ports].name) ports++;
    frit_dtype own = check_operands(asked, def, ports);
    expr in[FRIT_MAX_PORTS + FRIT_MAX_ATTRIBUTES] = {0};
    memcpy((void *)in, (const void *)asked->operands, sizeof *in * (size_t)asked->count);
    for (int i = 0; i < FRIT_MAX_ATTRIBUTES && def->attributes[i].name; i++) {
        const frit_attribute_def *setting = &def->attributes[i];
        in[ports + i] = attribute_operand(r, setting, own,
                                          setting->kind == FRIT_ATTR_FLOAT
                                              ? (scalar){.f = setting->fallback}
                                              : (scalar){.i = (int64_t)setting->fallback});
    }
    bool divides = !strcmp(def->name, "Div");
    if (own != DTYPE_INDEX || !(divides || !strcmp(def->name, "Mod"))) {
        asked->made = def->pointwise(in);
        return;
    }
    require(r, less(size_of(r, 0), in[1]), "a size is divided by " DETAIL, (details){{in[1]}});
    asked->made = (divides ? floor_div : mod)(in[0], maximum(in[1], size_of(r, 1)));
}

frit_expr frit_call_apply(frit_call *call, const char *type, const frit_expr *operands, int count) {
    return ask((question){answer_apply, call, type, .count = count, .operands = operands}).made;
}

static void answer_reject(question *asked) { REJECT(asked->inner, "%s", asked->text); }
void frit_call_reject(frit_call *call, const char *message) {
    ask((question){answer_reject, call, message});
}

static expr size_operand(const question *asked, int position, frit_dtype type) {
    expr operand = asked->operands[position];
    if (operand->type != type || !is_size(operand))
        REJECT(asked->inner, "expected a %ssize", type == FRIT_BOOL ? "condition on a " : "");
    return operand;
}

static void answer_require(question *asked) {
    require(asked->inner->r, size_operand(asked, 0, FRIT_BOOL), asked->text, (details){0});
}

void frit_call_require(frit_call *call, frit_expr condition, const char *message) {
    ask((question){answer_require, call, message, .count = 1, .operands = &condition});
}

static void answer_give(question *asked) {
    routine *r = asked->inner->r;
    dims shape = {valid_rank(r, asked->count)};
    if (!dtype_from_code(asked->whole))
        REJECT(asked->inner, "%" PRId64 " is not a dtype", asked->whole);
    for (int d = 0; d < shape.rank; d++)
        shape.at[d] = valid_size(r, size_operand(asked, d, DTYPE_INDEX), "a size of an output");
    give(asked->inner, buffer_new(r, dtype_from_code(asked->whole), shape));
}

void frit_call_give(frit_call *call, frit_dtype dtype, int rank, const frit_expr *shape) {
    ask((question){answer_give, call, .count = rank, .whole = dtype, .operands = shape});
}

static void answer_keep(question *asked) {
    asked->call->kernel.parameter_bytes = (size_t)asked->whole;
    asked->call->kernel.parameters =
        arena_copy(asked->inner->r->memory, asked->bytes, (size_t)asked->whole, 1);
}

void frit_call_keep(frit_call *call, const void *parameters, size_t bytes) {
    ask((question){answer_keep, call, .whole = parameters ? (int64_t)bytes : 0,
                   .bytes = parameters});
}

static void answer_split(question *asked) {
    asked->call->kernel.parts = size_operand(asked, 0, DTYPE_INDEX);
}

void frit_call_split(frit_call *call, frit_expr parts) {
    ask((question){answer_split, call, .count = 1, .operands = &parts});
}

void frit_call_use_device(frit_call *call) { call->kernel.uses_device = true; }

void frit_call_use_background(frit_call *call) {
    if (!call->inner->def->has_effects)
        frit_call_reject(call, "a kernel that works in the background must have effects");
    call->kernel.step = FRIT_START;
}

void *frit_open_cuda_library(const char *soname) { return open_cuda_library(soname); }
