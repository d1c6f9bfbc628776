/* Values that compilation needs: folded from sizes, measured in the run, or asked of the caller. */
#include "loop/known.h"

#include "loop/build.h"
#include "loop/control.h"

enum { DEEPEST_KNOWN = 24, MAX_MEASURED_ELEMENTS = 1 << 16 };

bool stage_write_out_steps(stage *s, int most_steps) {
    if (!s->reduce.count || s->scatters || stage_stores_steps(s)) return false;
    int64_t steps = 1;
    EACH (range, s->reduce) {
        expr extent = loop_extent(range);
        if (!extent || !is_constant(extent) || extent->value.i > most_steps) return false;
        steps *= extent->value.i > 0 ? extent->value.i : 0;
        if (steps > most_steps) return false;
    }
    int count = s->accumulators.count;
    expr *values = NEW_ARRAY(s->owner->memory, expr, count);
    for (int a = 0; a < count; a++) values[a] = s->accumulators.at[a].init;
    for (int64_t step = 0;; step++) {
        rewriter now = {0};
        for (int a = 0; a < count; a++)
            rewriter_replace(&now, s->accumulators.at[a].value, values[a]);
        if (step == steps) {
            s->reduce.count = s->accumulators.count = 0;
            stage_rewrite(s, &now);
            return true;
        }
        int64_t inner = steps;
        EACH (range, s->reduce) {
            int64_t extent = loop_extent(range)->value.i;
            inner /= extent;
            rewriter_replace(&now, range->axis,
                             plus(rewrite(&now, range->begin), step / inner % extent));
        }
        for (int a = 0; a < count; a++) values[a] = rewrite(&now, s->accumulators.at[a].step);
    }
}

static expr *result_elements(const stage *s, const result *out, int count) {
    routine *r = s->owner;
    expr *elements = NEW_ARRAY(r->memory, expr, count);
    for (int i = 0; i < count; i++) {
        dims point = unflatten_index(r, s->shape, size_of(r, i));
        expr value = cast(result_at(out, point), out->target->dtype);
        /* A check stays in its stage, to fail only if and when that runs. */
        if (!is_size(value) || has_op(value, OP_CHECK) || value->depth > DEEPEST_KNOWN) return NULL;
        elements[i] = value;
    }
    return elements;
}

void stage_find_elements(stage *s) {
    expr count = element_count(s->owner, s->shape);
    if (!is_constant(count) || count->value.i > MAX_KNOWN_ELEMENTS) return;
    expr_list loads = stage_loads(s);
    EACH (read, loads)
        if (!loaded_buffer(*read)->elements) return;
    if (!stage_is_map(s)) {
        s = stage_clone(s);
        if (!stage_write_out_steps(s, FRIT_MAX_RANK)) return;
    }
    EACH (out, s->results)
        if (!out->each_step) out->target->elements = result_elements(s, out, (int)count->value.i);
}

/* Axes, lengths and flags take few values; other types would need a compilation for each run. */
static bool can_pin(frit_dtype dtype) { return dtype_is_signed(dtype) || dtype == FRIT_BOOL; }

/* Leaves so that the session can compile again with what `source` depends on. */
static _Noreturn void ask_for_inputs(buffer *source, bool values) {
    routine *r = source->owner;
    r->lacks_value = true;
    buffer_list pending = {0};
    map reached = {0};
    expr_walk sizes = {OP_BIT(OP_SYMBOL)};
    for (int d = 0; d < source->shape.rank; d++) walk_add(&sizes, source->shape.at[d]);
    if (values) PUSH(r->memory, pending, source);
    while (pending.count) {
        buffer *next = pending.at[--pending.count];
        if (map_get(&reached, next)) continue;
        map_put(r->memory, &reached, next, next);
        expr_list loads = next->writer ? stage_loads(next->writer) : (expr_list){0};
        EACH (read, loads) PUSH(r->memory, pending, loaded_buffer(*read));
    }
    EACH (input, r->inputs) {
        buffer *tensor = input->tensor;
        bool needed = map_get(&reached, tensor);
        for (int d = 0; d < tensor->shape.rank; d++)
            needed |= map_get(&sizes.seen, tensor->shape.at[d]) != NULL;
        if (!needed || tensor->role != BUFFER_INPUT || !can_pin(tensor->dtype)) continue;
        input->wanted = PIN_VALUE;
        r->undecided = true;
    }
    fail(r->memory, FRIT_UNSUPPORTED,
         "the %s of an input (%s) must be known when compiling, but it is computed in the run",
         values ? "value" : "length", buffer_text(source));
}

expr_list buffer_sizes(buffer *source) {
    routine *r = source->owner;
    expr count = element_count(r, source->shape);
    if (!is_constant(count)) ask_for_inputs(source, false);
    if (count->value.i > MAX_MEASURED_ELEMENTS)
        fail(r->memory, FRIT_UNSUPPORTED, "%s is too long for a list of sizes (at most %d)",
             buffer_text(source), MAX_MEASURED_ELEMENTS);
    if (source->data && !source->data->data)
        fail(r->memory, FRIT_UNSUPPORTED,
             "this run needs the model compiled again, with a list of sizes that was not kept");
    expr_list sizes = {0};
    bool is_bool = source->dtype == FRIT_BOOL;
    for (int i = 0; i < count->value.i; i++) {
        expr known = source->elements ? source->elements[i] : NULL;
        if (source->role == BUFFER_CONSTANT && source->data)
            known =
                constant(r->pool, source->dtype, scalar_read(source->dtype, source->data->data, i));
        PUSH(r->memory, sizes,
             known
                 ? cast(known, DTYPE_INDEX)
                 : routine_symbol(r, NULL, is_bool ? 0 : INT64_MIN, is_bool ? 1 : INT64_MAX, true));
    }
    if (sizes.count && !source->elements && source->role != BUFFER_CONSTANT) {
        source->kept = true;
        end_segment(r, (action){ACTION_MEASURE, .measured = source, .symbols = sizes});
        DETACH(r->memory, sizes); /* the caller may change them */
    }
    return sizes;
}

expr_list buffer_constants(buffer *source) {
    bool known = source->elements || source->role == BUFFER_CONSTANT ||
                 is_number(element_count(source->owner, source->shape), 0);
    if (!known) ask_for_inputs(source, true);
    expr_list values = buffer_sizes(source);
    EACH (value, values)
        if (!is_constant(*value)) ask_for_inputs(source, true);
    return values;
}
