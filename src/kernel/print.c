/* Kernels as text. */
#include "kernel/kernel.h"

static void print_step(expr_printer *printer, const statement *step) {
    expr_list roots = {0};
    EACH (write, step->writes) {
        for (int i = 0; i < write->place->count; i++)
            PUSH(printer->out->memory, roots, write->place->args[i]);
        PUSH(printer->out->memory, roots, write->value);
    }
    print_parts(printer, roots.count, roots.at);
    EACH (write, step->writes) {
        text_add(printer->out, "%*s%s", 2 * printer->indent, "", write->value ? "" : "prefetch ");
        print_expr(printer, write->place);
        if (write->kind == WRITE_VARIABLE) text_add(printer->out, ":%d", write->place->lanes);
        if (write->value) {
            text_add(printer->out, " = ");
            print_expr(printer, write->value);
        }
        text_add(printer->out, write == &LAST(step->writes) ? "\n" : ",\n");
    }
}

static void print_statements(expr_printer *printer, statement_list body) {
    EACH (item, body) {
        if (!item->counter) {
            print_step(printer, item);
            continue;
        }
        print_parts(printer, 1, &item->count);
        text_add(printer->out, "%*sfor ", 2 * printer->indent++, "");
        print_expr(printer, item->counter);
        text_add(printer->out, " below ");
        print_expr(printer, item->count);
        text_add(printer->out, ":\n");
        print_statements(printer, item->body);
        printer->indent--;
    }
}

static void print_argument(expr_printer *printer, const void *flat) {
    const buffer *memory = flat;
    text_add(printer->out, "b%d_%s", memory->id, dtype_name(memory->dtype));
}

const char *kernel_text(const kernel *code) {
    text out = {expr_arena(code->tile)};
    expr_printer printer = {&out, .buffer_name = print_argument, .anonymous = true};
    EACH (message, code->messages) map_number(out.memory, &printer.messages, *message);
    /* Code relies on the bounds of its sizes. */
    EACH (size, code->sizes) {
        print_expr(&printer, *size);
        text_add(&out, " in %g..%g\n", (double)(*size)->low, (double)(*size)->high);
    }
    EACH (given, code->arguments) {
        if (given->scratch_offset) print_parts(&printer, 1, &given->scratch_offset);
        print_buffer(&printer, given->flat);
        text_add(&out, "%s", given->scratch_offset ? " at " : "");
        if (given->scratch_offset) print_expr(&printer, given->scratch_offset);
        text_add(&out, "\n");
    }
    text_add(&out, "tile ");
    print_expr(&printer, code->tile);
    text_add(&out, ":\n");
    printer.indent++;
    print_statements(&printer, code->body);
    return text_chars(&out);
}
