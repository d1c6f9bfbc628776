/* From a group to its kernels, and kernels as text. */
#include "kernel/schedule.h"
#include "kernel/words.h"
#include "loop/build.h"
#include "loop/estimate.h"

static void walk_statements(expr_walk *walk, statement_list body) {
    EACH (item, body) {
        walk_add(walk, item->count);
        EACH (write, item->writes) {
            walk_add(walk, write->place);
            walk_add(walk, write->value);
        }
        walk_statements(walk, item->body);
    }
}

static void list_parameters(kernel *code, arena *memory) {
    expr_walk used = {OP_BIT(OP_SYMBOL) | OP_BIT(OP_CHECK)};
    EACH (given, code->arguments) walk_add(&used, given->scratch_offset);
    walk_statements(&used, code->body);
    map messages = {0};
    EACH (node, used.nodes) {
        if ((*node)->op == OP_SYMBOL)
            PUSH(memory, code->sizes, *node);
        else if (map_number(memory, &messages, (*node)->ref) == code->messages.count)
            PUSH(memory, code->messages, (*node)->ref);
    }
}

static kernel kernel_new(const group *source, const machine *target, expr threads,
                         rewriter *assumptions) {
    schedule whole = flatten_group(source, target, assumptions);
    routine *r = whole.owner;
    kernel made = {.cycles = size_of(r, 0)};
    EACH (plan, whole.stages) {
        widen_loads(plan->source);
        schedule_stage(&whole, plan);
        if (!target->nan_extremes && !plan->contracts) watch_nans_apart(plan->source);
        place_locals(&whole, plan);
        made.cycles = add(made.cycles, stage_cycles(plan->source, plan->lanes));
    }
    choose_tiles(&whole, threads);
    plan_prefetches(&whole);
    EACH (plan, whole.stages) expand_primitives(plan->source, target);
    lower_schedule(&whole, &made);
    simplify_vectors(made.body);

    rewriter lengths = {0};
    EACH (tile, whole.tiled) rewriter_replace(&lengths, tile->length, tile->size);
    made.scratch_bytes = rewrite(&lengths, whole.scratch_bytes);
    made.arguments = whole.arguments;
    EACH (given, made.arguments) given->scratch_offset = rewrite(&lengths, given->scratch_offset);
    list_parameters(&made, r->memory);
    return made;
}

/* Strides of 0 or 1, from broadcasts that only the run can decide. */
static expr_list undecided_strides(const group *source) {
    expr_walk strides = {OP_BIT(OP_CAST)};
    expr_list found = {0};
    EACH (s, source->stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads)
            for (int i = 1; i < (*read)->count; i++) walk_add(&strides, (*read)->args[i]);
    }
    EACH (node, strides.nodes)
        if ((*node)->type == DTYPE_INDEX && (*node)->args[0]->type == FRIT_BOOL && is_size(*node))
            PUSH(expr_arena(*node), found, *node);
    return found;
}

kernel_list kernels_for(const group *source, const machine *target, expr threads) {
    arena *memory = expr_arena(threads);
    kernel_list ways = {0};
    expr always = bool_constant(threads->pool, true), none_broadcast = always;
    expr_list strides = undecided_strides(source);
    rewriter assumptions = {0};
    EACH (stride, strides) {
        rewriter_replace(&assumptions, *stride, integer(*stride, 1));
        none_broadcast = both(none_broadcast, (*stride)->args[0]);
    }
    if (strides.count) {
        PUSH(memory, ways, kernel_new(source, target, threads, &assumptions));
        LAST(ways).applies = none_broadcast;
    }
    PUSH(memory, ways, kernel_new(source, target, threads, &(rewriter){0}));
    LAST(ways).applies = always;
    return ways;
}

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
