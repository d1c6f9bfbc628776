/* Applies a loop graph to the buffers of a routine, whose shapes are expressions. */
#include "base/tensor.h"
#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/written_rules.h"

struct loop_operator {
    const written_graph *graph;
    const size_rules *rules;
};

const loop_operator *loop_operator_new(const frit_loops *loops, arena *owner) {
    loop_operator *op = NEW(owner, loop_operator);
    op->graph = written_resolve(loops_copy(loops, owner), owner);
    op->rules = size_rules_new(op->graph, owner);
    return op;
}

static loop_ports ports_of(written_node_list nodes, arena *memory) {
    loop_ports ports = {0};
    EACH (node, nodes) PUSH(memory, ports, (loop_port){(*node)->declared->name, (*node)->dtype});
    return ports;
}

loop_ports loop_operator_inputs(const loop_operator *op, arena *memory) {
    return ports_of(op->graph->inputs, memory);
}

loop_ports loop_operator_outputs(const loop_operator *op, arena *memory) {
    return ports_of(op->graph->outputs, memory);
}

/* ---- Sizes ---- */

typedef struct application {
    solver base; /* it has 1 for each size that is deduced here */
    routine *r;
    buffer *const *operands;
    expr *deduced; /* by size, or NULL */
} application;

/* By number. One that is still unknown is 1. */
static expr *current_sizes(const application *a) {
    int count = a->base.rules->names.count;
    expr *sizes = NEW_ARRAY(a->r->memory, expr, count);
    for (int i = 0; i < count; i++) {
        int64_t value = a->base.sizes[i].value;
        sizes[i] = a->deduced[i] ? a->deduced[i] : size_of(a->r, value == UNKNOWN ? 1 : value);
    }
    return sizes;
}

static expr observed(const application *a, equation e) {
    dims shape = a->operands[e.input]->shape;
    return e.axis == ELEMENT_COUNT ? element_count(a->r, shape) : shape.at[e.axis];
}

static void require_of(const application *a, equation e, expr ok, const char *format,
                       details found) {
    require(a->r, ok,
            arena_format(a->r->memory, format, a->base.rules->inputs.at[e.input].name,
                         buffer_text(a->operands[e.input]), e.side->text),
            found);
}

static bool bind_expression(const solver *s, equation e, int size) {
    const application *a = (const application *)s;
    expr *sizes = current_sizes(a), zero = size_of(a->r, 0), solution, left_over;
    expr at_one = formula_expr(a->r->pool, sizes, e.side->value);
    sizes[size] = zero;
    expr at_zero = formula_expr(a->r->pool, sizes, e.side->value);
    expr slope = sub(at_one, at_zero), amount = sub(observed(a, e), at_zero);
    if (slope == zero) return false;

    /* An exact quotient keeps the products that neighbours match, and holds for empty inputs. */
    polynomial_divide(amount, slope, &solution, &left_over);
    if (left_over != zero) {
        require_of(a, e, not_equal(slope, zero),
                   "input \"%s\" is %s, but a factor of %s is 0, so the others do not follow",
                   (details){0});
        solution = floor_div(choose(less(slope, zero), negate(amount), amount),
                             maximum(absolute(slope), size_of(a->r, 1)));
    }
    require_of(a, e, both(less_equal(zero, solution), equal(mul(solution, slope), amount)),
               IMPOSSIBLE(DETAIL), (details){{observed(a, e)}});
    a->deduced[size] = maximum(solution, zero);
    s->sizes[size].value = 1;
    return true;
}

static frit_error *check_expression(const solver *s, equation e) {
    const application *a = (const application *)s;
    if (!solver_knows(s, e.side->value)) return NULL;
    expr found = observed(a, e), wanted = formula_expr(a->r->pool, current_sizes(a), e.side->value);
    require_of(a, e, equal(found, wanted), CONTRADICTION(DETAIL, DETAIL),
               (details){{found, wanted}});
    return NULL;
}

/* Factor by factor, since a product that is too large may wrap. */
static void require_bounded(const application *a, const expr sizes[], const named_formula *f) {
    expr one = size_of(a->r, 1), limit = size_of(a->r, MAX_EXTENT);
    EACH (part, f->value) {
        expr product = absolute(size_of(a->r, part->factor));
        EACH (size, part->sizes) {
            require(a->r, less_equal(sizes[*size], floor_div(limit, maximum(product, one))),
                    arena_format(a->r->memory, PAST_LIMIT, f->text), (details){0});
            product = mul(product, sizes[*size]);
        }
    }
}

static const frit_tensor *const *static_shapes(const application *a) {
    int count = a->base.rules->inputs.count;
    const frit_tensor **forms = NEW_ARRAY(a->r->memory, const frit_tensor *, count);
    for (int i = 0; i < count; i++) {
        dims shape = a->operands[i]->shape;
        frit_tensor *form = NEW(a->r->memory, frit_tensor);
        form->rank = shape.rank;
        for (int d = 0; d < shape.rank; d++)
            form->shape[d] = is_constant(shape.at[d]) ? shape.at[d]->value.i : UNKNOWN;
        forms[i] = form;
    }
    return forms;
}

static const expr *deduce_sizes(application *a) {
    arena *memory = a->r->memory;
    const size_rules *rules = a->base.rules;
    a->base.inputs = static_shapes(a);
    a->base.sizes = NEW_ARRAY(memory, frit_size, rules->names.count);
    a->deduced = NEW_ARRAY(memory, expr, rules->names.count);
    const frit_error *error = arena_adopt_error(memory, solver_run(&a->base));
    if (error) fail(memory, FRIT_BAD_MODEL, "%s", frit_error_message(error));
    const expr *sizes = current_sizes(a);
    EACH (f, rules->formulas) require_bounded(a, sizes, f);
    return sizes;
}

/* ---- Stages ---- */

/* Such an axis stays several, so that its loops and outputs match those of its neighbours. */
static bool arrived_in_factors(const solver *s, formula extent) {
    if (!is_plain_product(extent) || extent.at->sizes.count < 2) return false;
    for (int i = 0; i < s->rules->inputs.count; i++) {
        const formula_list *readings = s->rules->inputs.at[i].readings;
        if (solver_reading(s, i) != &readings[AXIS_PER_FACTOR]) continue;
        EACH (dim, readings[AXIS_PER_DIM]) {
            if (formula_equal(dim->value, extent)) return true;
        }
    }
    return false;
}

buffer_list loop_operator_apply(const loop_operator *op, routine *r, const frit_size *given,
                                int given_count, buffer *const operands[]) {
    application a = {{op->rules, given, given_count, .how_to_give = "as an attribute",
                      .bind = bind_expression, .check = check_expression},
                     r,
                     operands};
    const expr *sizes = deduce_sizes(&a);
    int axis_count = op->graph->declared->axes.count, count = op->graph->outputs.count;
    bool *factored = NEW_ARRAY(r->memory, bool, axis_count);
    for (int i = 0; i < axis_count; i++)
        factored[i] = arrived_in_factors(&a.base, op->graph->axes[i].extent);
    buffer_list outputs = {NEW_ARRAY(r->memory, buffer *, count), count, count};
    written_add_stages(op->graph, r, sizes, factored, operands, outputs.at);
    return outputs;
}
