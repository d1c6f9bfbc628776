/* What a kernel keeps to itself. */
#include "loop/build.h"
#include "loop/fusion.h"

enum { READ_INSIDE = 1, READ_OUTSIDE = 2 };

static bool has_stage(const group *kernel, const stage *s) {
    EACH (member, kernel->stages)
        if (*member == s) return true;
    return false;
}

static group_list routine_groups(const routine *r) {
    group_list all = {0};
    segment_list segments = routine_segments(r);
    EACH (part, segments)
        EACH (kernel, (*part)->groups) PUSH(r->memory, all, *kernel);
    return all;
}

static expr load_twin(rewriter *self, expr e) {
    buffer *twin = e->op == OP_LOAD ? map_get(self->context, loaded_buffer(e)) : NULL;
    return twin ? load_guarded(twin, loaded_index(e), e->args[0]) : e;
}

static void localise_group(routine *r, const group *kernel, const char readers[]) {
    map twins = {0};
    EACH (member, kernel->stages) {
        stage *s = *member;
        if (twins.count) stage_rewrite(s, &(rewriter){load_twin, &twins, OP_BIT(OP_LOAD)});
        for (int i = 0, count = s->results.count; i < count && !s->scatters; i++) {
            result out = s->results.at[i];
            buffer *tensor = out.target;
            if (!(readers[tensor->id] & READ_INSIDE)) continue;
            if (tensor->kept || tensor->shares || readers[tensor->id] & READ_OUTSIDE) {
                if (!dtype_is_narrow_float(tensor->dtype)) continue;
                out.target = buffer_new(r, tensor->dtype, tensor->shape);
                out.target->writer = s;
                map_put(r->memory, &twins, tensor, out.target);
                PUSH(r->memory, s->results, out);
            }
            out.target->local = true;
            out.target->dtype = dtype_computed(tensor->dtype);
        }
    }
}

void localise_buffers(routine *r) {
    group_list groups = routine_groups(r);
    char *readers = NEW_ARRAY(r->memory, char, r->buffers.count);
    EACH (kernel, groups)
        EACH (s, (*kernel)->stages) {
            expr_list loads = stage_loads(*s);
            EACH (read, loads) {
                const buffer *source = loaded_buffer(*read);
                readers[source->id] |=
                    has_stage(*kernel, source->writer) ? READ_INSIDE : READ_OUTSIDE;
            }
        }
    EACH (kernel, groups) localise_group(r, *kernel, readers);
}

/* x / d as x * (1 / (d * s)) * s, where s is a power of two that keeps the reciprocal normal. */
static expr multiply_by_reciprocal(rewriter *self, expr e) {
    const stage *s = self->context;
    if (e->op != OP_DIV || e->type != FRIT_F32 || e->args[1]->op != OP_LOAD) return e;
    expr divisor = e->args[1], size = absolute(divisor);
    const buffer *source = loaded_buffer(divisor);
    if (!source->writer || !source->writer->accumulators.count ||
        depends_on(divisor, (s->reduce.count ? LAST(s->reduce) : LAST(s->axes)).axis))
        return e;
    expr scale = choose(less(size, number(e, 0x1p-126)), number(e, 0x1p24),
                        choose(less(number(e, 0x1p126), size), number(e, 0.25), number(e, 1)));
    return mul(mul(e->args[0], divide(number(e, 1), mul(divisor, scale))), scale);
}

void use_reciprocals(routine *r) {
    group_list groups = routine_groups(r);
    EACH (kernel, groups)
        EACH (s, (*kernel)->stages)
            if ((*s)->axes.count || (*s)->reduce.count)
                stage_rewrite(*s, &(rewriter){multiply_by_reciprocal, *s, OP_BIT(OP_DIV)});
}
