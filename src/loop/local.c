/* What a kernel keeps to itself. */
#include "loop/build.h"
#include "loop/fusion.h"

enum { READ_INSIDE = 1, READ_OUTSIDE = 2 };

static expr load_twin(rewriter *self, expr e) {
    buffer *twin = e->op == OP_LOAD ? map_get(self->context, loaded_buffer(e)) : NULL;
    return twin ? same_place_in(twin, e) : e;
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

/* Whether the stage is the last to read `old`, and only where it stores `out`. */
static bool replaces(const group *kernel, stage **writer, const result *out, const buffer *old) {
    if (!old->local || old->dtype != out->target->dtype ||
        !same_dims(&old->shape, &out->target->shape))
        return false;
    for (stage **s = writer; s <= &LAST(kernel->stages); s++) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads) {
            dims index = loaded_index(*read);
            if (loaded_buffer(*read) == old && (s != writer || !same_dims(&index, &out->index)))
                return false;
        }
    }
    const dims *written = &stage_result_for(old->writer, old)->index;
    for (int d = 0; d < written->rank; d++)
        if (find_loop(kernel->shared, written->at[d]) !=
            find_loop(kernel->shared, out->index.at[d]))
            return false;
    EACH (other, (*writer)->results)
        if (other->target->shares == old || (other != out && other->target == out->target))
            return false;
    return true;
}

/* A row that is changed in place takes less of the cache. */
static void overwrite_locals(const group *kernel) {
    EACH (s, kernel->stages)
        EACH (out, (*s)->results) {
            expr_list loads = out->target->local ? loads_of(out->value) : (expr_list){0};
            EACH (read, loads)
                if (!out->target->shares && replaces(kernel, s, out, loaded_buffer(*read)))
                    out->target->shares = loaded_buffer(*read);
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
                    CONTAINS((*kernel)->stages, source->writer) ? READ_INSIDE : READ_OUTSIDE;
            }
        }
    EACH (kernel, groups) {
        localise_group(r, *kernel, readers);
        overwrite_locals(*kernel);
    }
}
