/* Stages and routines as text. */
#include "loop/build.h"

static void start_line(expr_printer *printer) {
    text_add(printer->out, "%*s", 2 * printer->indent, "");
}

static void print_loops(expr_printer *printer, const char *word, loop_list loops) {
    expr_list bounds = {0};
    EACH (range, loops) {
        PUSH(printer->out->memory, bounds, range->begin);
        PUSH(printer->out->memory, bounds, range->end);
    }
    print_parts(printer, bounds.count, bounds.at);
    start_line(printer);
    text_add(printer->out, "%s", loops.count ? word : "once");
    EACH (range, loops) {
        text_add(printer->out, range == loops.at ? " " : ", ");
        print_expr(printer, range->axis);
        text_add(printer->out, " in ");
        print_expr(printer, range->begin);
        text_add(printer->out, "..");
        print_expr(printer, range->end);
    }
    text_add(printer->out, ":\n");
    printer->indent++;
}

static void print_assignment(expr_printer *printer, expr target, expr value) {
    print_parts(printer, 1, &value);
    start_line(printer);
    print_expr(printer, target);
    text_add(printer->out, " = ");
    print_expr(printer, value);
    text_add(printer->out, "\n");
}

static void print_results(expr_printer *printer, const stage *s, bool each_step) {
    EACH (out, s->results) {
        if (out->each_step != each_step) continue;
        expr parts[FRIT_MAX_RANK + 1] = {out->value};
        for (int d = 0; d < out->index.rank; d++) parts[1 + d] = out->index.at[d];
        print_parts(printer, 1 + out->index.rank, parts);
        start_line(printer);
        print_buffer(printer, out->target);
        text_add(printer->out, "[");
        for (int d = 0; d < out->index.rank; d++) {
            if (d) text_add(printer->out, ", ");
            print_expr(printer, out->index.at[d]);
        }
        text_add(printer->out, "] = ");
        print_expr(printer, out->value);
        text_add(printer->out, "\n");
    }
}

void stage_print(stage *s, expr_printer *printer) {
    if (s->call) {
        start_line(printer);
        text_add(printer->out, "call %s %s\n", s->call->vendor ? "a library's" : "the kernel of",
                 s->call->label);
        return;
    }
    print_loops(printer, "for", s->axes);
    EACH (total, s->accumulators) print_assignment(printer, total->value, total->init);
    if (s->reduce.count) {
        print_loops(printer, "reduce", s->reduce);
        print_results(printer, s, true);
        EACH (total, s->accumulators) print_assignment(printer, total->value, total->step);
        printer->indent--;
    }
    print_results(printer, s, false);
    printer->indent--;
}

void group_print(const group *kernel, expr_printer *printer) {
    if (kernel->when) {
        start_line(printer);
        text_add(printer->out, "if %s:\n", expr_text(kernel->when));
    }
    EACH (s, kernel->stages) stage_print(*s, printer);
}

/* ---- Routines ---- */

/* A buffer keeps its number from step to step, so that the texts of two can be compared. */
static void print_by_id(expr_printer *printer, const void *tensor) {
    map_number(printer->out->memory, &printer->buffers, tensor);
    text_add(printer->out, "b%d", ((const buffer *)tensor)->id);
}

static void print_heading(expr_printer *printer, const char *word, const char *words) {
    start_line(printer);
    text_add(printer->out, "%s %s\n", word, words);
}

static void print_named(const stage *s, expr_printer *printer) {
    print_heading(printer, "#", joined_names(s->owner->memory, s->nodes));
    /* Each stage numbers its own axes and parts. */
    printer->names = printer->leaves = (map){0};
    stage_print((stage *)s, printer);
}

static void print_segment(const segment *part, expr_printer *printer);

static void print_action(const action *then, expr_printer *printer) {
    EACH (leaf, then->symbols) print_heading(printer, "measure", expr_text(*leaf));
    EACH (update, then->updates) print_assignment(printer, update->symbol, update->value);
    EACH (move, then->transfers) {
        start_line(printer);
        print_buffer(printer, move->to);
        text_add(printer->out, move->append ? " grows by " : " takes ");
        print_buffer(printer, move->from);
        text_add(printer->out, "\n");
    }
    if (!then->body) return;
    print_heading(printer, then->kind == ACTION_REPEAT ? "while" : "if",
                  expr_text(then->condition));
    printer->indent++;
    EACH (part, then->body->segments) print_segment(*part, printer);
    printer->indent--;
}

static void print_segment(const segment *part, expr_printer *printer) {
    EACH (check, part->requirements) print_heading(printer, "require", expr_text(*check));
    EACH (kernel, part->groups) {
        const char *border = (*kernel)->border;
        print_heading(printer, "kernel:", border ? border : "");
        printer->indent++;
        EACH (s, (*kernel)->stages) print_named(*s, printer);
        printer->indent--;
    }
    for (int i = 0; !part->groups.count && i < part->stages.count; i++)
        print_named(part->stages.at[i], printer);
    print_action(&part->then, printer);
}

const char *routine_text(const routine *r) {
    static const char *const roles[] = {
        [BUFFER_TEMPORARY] = "",         [BUFFER_INPUT] = " input",
        [BUFFER_OUTPUT] = " output",     [BUFFER_CONSTANT] = " constant",
        [BUFFER_VARIABLE] = " variable", [BUFFER_CARRIED] = " carried"};
    text body = {r->memory}, whole = {r->memory};
    expr_printer printer = {&body, .buffer_name = print_by_id, .indent = 1};
    text_add(&body, "on loading:\n");
    print_segment(r->init, &printer);
    text_add(&body, "in each run:\n");
    EACH (part, r->root->segments) print_segment(*part, &printer);
    EACH (item, r->buffers) {
        const buffer *tensor = *item;
        if (!map_get(&printer.buffers, tensor)) continue;
        text_add(&whole, "b%d: %s%s%s", tensor->id, buffer_text(tensor), roles[tensor->role],
                 tensor->local ? " in scratch" : "");
        text_add(&whole, tensor->shares ? " in b%d\n" : "\n",
                 tensor->shares ? tensor->shares->id : 0);
    }
    text_add(&whole, "%s", text_chars(&body));
    return whole.chars;
}
