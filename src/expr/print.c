/* Expressions as text. */
#include "expr/print.h"

#include "expr/rewrite.h"

#include <inttypes.h>

enum { DEEPEST_INLINE = 12 };

void print_buffer(expr_printer *printer, const void *buffer) {
    if (printer->buffer_name)
        printer->buffer_name(printer, buffer);
    else
        text_add(printer->out, "b%d", map_number(printer->out->memory, &printer->buffers, buffer));
}

static void print_constant(text *out, expr e) {
    if (e->type == FRIT_BOOL)
        text_add(out, e->value.i ? "true" : "false");
    else if (dtype_is_float(e->type))
        text_add(out, e->type == FRIT_F32 ? "%.9gf" : "%.17gd", e->value.f);
    else
        text_add(out, "%" PRId64 "%s", e->value.i,
                 e->type == DTYPE_INDEX ? "" : dtype_name(e->type));
}

static void print_operands(expr_printer *printer, expr e, int first, const char *brackets) {
    text_add(printer->out, "%c", brackets[0]);
    for (int i = first; i < e->count; i++) {
        if (i > first) text_add(printer->out, ", ");
        print_expr(printer, e->args[i]);
    }
    text_add(printer->out, "%c", brackets[1]);
}

static bool is_infix(expr e) { return primitives[e->op].text[0] < 'a' || e->op == OP_OR; }

static void print_infix(expr_printer *printer, expr e) {
    for (int i = 0; i < 2; i++) {
        expr operand = e->args[i];
        bool binds = (operand->op == e->op && i == 0) || (operand->op == OP_MUL && e->op == OP_ADD);
        bool bare = binds || !is_infix(operand) || map_get(&printer->names, operand);
        if (i) text_add(printer->out, " %s ", primitives[e->op].text);
        if (!bare) text_add(printer->out, "(");
        print_expr(printer, operand);
        if (!bare) text_add(printer->out, ")");
    }
}

static void print_load(expr_printer *printer, expr e) {
    print_buffer(printer, e->ref);
    print_operands(printer, e, 1, "[]");
    if (e->value.i) text_add(printer->out, "x%d", e->lanes);
    if (is_true(e->args[0])) return;
    text_add(printer->out, ".if(");
    print_expr(printer, e->args[0]);
    text_add(printer->out, ")");
}

static void print_function(expr_printer *printer, expr e) {
    text *out = printer->out;
    text_add(out, "%s", e->op == OP_CALL ? libm_table[e->value.i].name : primitives[e->op].text);
    if (e->op == OP_CAST || e->op == OP_BITCAST) text_add(out, "_%s", dtype_name(e->type));
    if (e->op == OP_ENCODE || e->op == OP_DECODE || e->op == OP_DOT)
        text_add(out, "_%s", dtype_name((frit_dtype)e->value.i));
    if (e->op == OP_CHECK) text_add(out, "%d", map_number(out->memory, &printer->messages, e->ref));
    for (int i = 0; e->op == OP_SHUFFLE && i < e->lanes; i++)
        text_add(out, "_%d", ((const int *)e->ref)[i]);
    print_operands(printer, e, 0, "()");
}

void print_expr(expr_printer *printer, expr e) {
    text *out = printer->out;
    const char *name = map_get(&printer->names, e);
    if (e->op == OP_SYMBOL && !printer->anonymous) name = e->ref;
    if (name)
        text_add(out, "%s", name);
    else if (is_constant(e))
        print_constant(out, e);
    else if (e->op == OP_LANE)
        text_add(out, "lanes%d", e->lanes);
    else if (!e->count)
        text_add(out, "%c%d", e->op == OP_AXIS ? 'i' : primitives[e->op].text[0],
                 map_number(out->memory, &printer->leaves, e));
    else if (e->op == OP_LOAD)
        print_load(printer, e);
    else if (is_infix(e))
        print_infix(printer, e);
    else
        print_function(printer, e);
}

void print_parts(expr_printer *printer, int count, const expr roots[]) {
    arena *memory = printer->out->memory;
    expr_walk walk = {ALL_OPS};
    for (int i = 0; i < count; i++) walk_add(&walk, roots[i]);
    map used = {0}, shared = {0};
    EACH (node, walk.nodes)
        for (int i = 0; i < (*node)->count; i++) {
            expr operand = (*node)->args[i];
            map_put(memory, map_get(&used, operand) ? &shared : &used, operand, operand);
        }
    printer->names = (map){0};
    EACH (node, walk.nodes) {
        expr e = *node;
        bool small = e->depth <= (e->type == DTYPE_INDEX ? 3 : 0);
        if (small || (!map_get(&shared, e) && e->depth % DEEPEST_INLINE)) continue;
        const char *name = arena_format(memory, "t%zu", printer->names.count);
        text_add(printer->out, "%*s%s = ", 2 * printer->indent, "", name);
        print_expr(printer, e);
        text_add(printer->out, "\n");
        map_put(memory, &printer->names, e, name);
    }
}

const char *expr_text(expr e) {
    if (e->depth > DEEPEST_INLINE) return "?";
    text out = {expr_arena(e)};
    print_expr(&(expr_printer){&out}, e);
    return text_chars(&out);
}
