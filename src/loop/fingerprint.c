/* Each field of the loop form in turn. */
#include "loop/fingerprint.h"

#include "loop/build.h"

/* A field that is left out here would make the cache stale. */
_Static_assert(sizeof(buffer) == 256 && sizeof(stage) == 400 && sizeof(kernel_call) == 128 &&
                   sizeof(segment) == 136 && sizeof(routine) == 240 &&
                   sizeof(struct expr_node) == 104,
               "a field has been added to the loop form: add it to the fingerprint");

typedef struct printer {
    codec *c;
    routine_links links;
    expr_walk expressions;
    map stage_numbers, segment_numbers;
} printer;

static void put(printer *self, int64_t value) { code_number(self->c, value); }

static void put_number_of(printer *self, map *numbers, const void *item) {
    put(self, item ? map_number(self->c->memory, numbers, item) : -1);
}

static void put_buffer(printer *self, const buffer *tensor) { put(self, tensor ? tensor->id : -1); }

/* The nodes themselves come last. */
static void put_expr(printer *self, expr e) {
    put(self, e ? e->id : -1);
    walk_add(&self->expressions, e);
}

static void put_exprs(printer *self, const expr items[], int64_t count) {
    put(self, items ? count : -1);
    for (int i = 0; items && i < count; i++) put_expr(self, items[i]);
}

static void put_dims(printer *self, const dims *shape) { put_exprs(self, shape->at, shape->rank); }

static void put_shapes(printer *self, dims_list shapes) {
    CODE_EACH (self->c, shape, shapes) put_dims(self, shape);
}

static void put_node(printer *self, expr e) {
    int64_t fields[] = {e->id, e->op, e->type, e->value.i, e->typical, e->low, e->high};
    for (int i = 0; i < COUNT_OF(fields); i++) put(self, fields[i]);
    put_exprs(self, e->args, e->count);
    if (e->op == OP_SYMBOL || e->op == OP_CHECK) code_string(self->c, e->ref);
    if (e->op == OP_AXIS) put_expr(self, e->ref);
    if (e->op == OP_LOAD) put_buffer(self, e->ref);
}

static void describe_buffer(printer *self, const buffer *tensor) {
    int64_t fields[] = {tensor->role,  tensor->dtype,         tensor->position,        tensor->kept,
                        tensor->local, tensor->ranks != NULL, tensor->contents != NULL};
    for (int i = 0; i < COUNT_OF(fields); i++) put(self, fields[i]);
    put_dims(self, &tensor->shape);
    put_exprs(self, tensor->strides, tensor->shape.rank);
    put_expr(self, tensor->start);
    put_number_of(self, &self->stage_numbers, tensor->writer);
    put_number_of(self, &self->segment_numbers, tensor->pieced_in);
    put_number_of(self, &self->links.constant_numbers, tensor->data);
    if ((int)self->links.constant_numbers.count > self->links.constants.count)
        PUSH(self->c->memory, self->links.constants, tensor->data);
    put(self, tensor->data ? (int64_t)tensor->data->bytes : 0);
    put_exprs(self, tensor->elements,
              tensor->elements ? element_count(tensor->owner, tensor->shape)->value.i : 0);
    put_buffer(self, tensor->shares);
    put_buffer(self, tensor->same_as.matrix);
    put(self, tensor->same_as.transposed);
    if (tensor->contents) put_buffer(self, tensor->contents->table);
    if (!tensor->ranks) return;
    put_expr(self, tensor->ranks->rank);
    put_shapes(self, tensor->ranks->shapes);
}

static void put_call(printer *self, kernel_call call) {
    codec *c = self->c;
    put_number_of(self, &self->links.kernel_numbers, (const void *)call.kernel);
    if ((int)self->links.kernel_numbers.count > self->links.kernels.count)
        PUSH(c->memory, self->links.kernels, call.kernel);
    code_string(c, call.engine);
    code_string(c, call.package);
    code_string(c, call.label);
    CODE_EACH (c, tensor, call.inputs) put_buffer(self, *tensor);
    CODE_EACH (c, tensor, call.outputs) put_buffer(self, *tensor);
    put_exprs(self, call.reads.at, call.reads.count);
    code_span(c, (span){call.parameters, call.parameter_bytes});
    put_expr(self, call.parts);
    put_expr(self, call.operations);
    put(self, call.has_effects);
    put(self, call.uses_device);
    put(self, call.step);
}

static void put_loops(printer *self, loop_list loops) {
    CODE_EACH (self->c, range, loops)
        put_exprs(self, (expr[]){range->axis, range->begin, range->end}, 3);
}

static void put_stage(printer *self, stage *s) {
    put_number_of(self, &self->stage_numbers, s);
    int64_t fields[] = {s->factor_type, s->may_quantize, s->decodes, s->joins,       s->band,
                        s->scatters,    s->partial,      s->packs,   s->call != NULL};
    for (int i = 0; i < COUNT_OF(fields); i++) put(self, fields[i]);
    put_dims(self, &s->shape);
    put_dims(self, &s->index);
    put_loops(self, s->axes);
    put_loops(self, s->reduce);
    CODE_EACH (self->c, total, s->accumulators)
        put_exprs(self,
                  (expr[]){total->value, total->init, total->step, total->other, total->merge}, 5);
    CODE_EACH (self->c, out, s->results) {
        put_buffer(self, out->target);
        put_dims(self, &out->index);
        put_expr(self, out->value);
        put(self, out->each_step);
    }
    code_strings(self->c, &s->nodes);
    if (s->call) put_call(self, *s->call);
}

static void put_segment(printer *self, segment *part) {
    codec *c = self->c;
    action *then = &part->then;
    put_number_of(self, &self->segment_numbers, part);
    put_exprs(self, part->requirements.at, part->requirements.count);
    CODE_EACH (c, s, part->stages) put_stage(self, *s);
    put(self, then->kind);
    put_buffer(self, then->measured);
    put_exprs(self, then->symbols.at, then->symbols.count);
    put_expr(self, then->condition);
    CODE_EACH (c, move, then->transfers) {
        put_buffer(self, move->from);
        put_buffer(self, move->to);
        put(self, move->append);
    }
    CODE_EACH (c, update, then->updates)
        put_exprs(self, (expr[]){update->symbol, update->value}, 2);
    put(self, then->body != NULL);
    if (!then->body) return;
    put_expr(self, then->body->turn);
    CODE_EACH (c, inner, then->body->segments) put_segment(self, *inner);
}

static void put_port(printer *self, port *end) {
    code_port(self->c, &end->declared);
    put_buffer(self, end->tensor);
    put(self, end->flat);
}

routine_links routine_fingerprint(const routine *r, codec *out) {
    printer self = {out, .expressions = {ALL_OPS}};
    routine whole = *r;
    CODE_EACH (out, end, whole.inputs) put_port(&self, end);
    CODE_EACH (out, end, whole.outputs) put_port(&self, end);
    CODE_EACH (out, held, whole.variables) {
        code_string(out, held->name);
        put_buffer(&self, held->current);
        put_buffer(&self, held->next);
    }
    CODE_EACH (out, item, whole.engines) {
        code_string(out, item->node);
        code_string(out, item->engine);
        code_string(out, item->type);
    }
    CODE_EACH (out, size, whole.symbols) {
        put_expr(&self, size->leaf);
        put(&self, size->varies);
        put(&self, size_has_name(r, size->leaf));
    }
    put_exprs(&self, (expr[]){r->draws.run, r->draws.entropy}, 2);
    put_segment(&self, r->init);
    CODE_EACH (out, part, r->root->segments) put_segment(&self, *part);
    CODE_EACH (out, tensor, whole.buffers) describe_buffer(&self, *tensor);
    for (int i = 0; i < self.expressions.nodes.count; i++)
        put_node(&self, self.expressions.nodes.at[i]);
    return self.links;
}
