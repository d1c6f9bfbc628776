/* Each field of a program in turn. */
#include "program/coding.h"

#include "program/vendor.h"

_Static_assert(sizeof(program) == 448 && sizeof(program_segment) == 144 && sizeof(task) == 176 &&
                   sizeof(variant) == 104 && sizeof(storage) == 72 && sizeof(vendor_task) == 176,
               "a field has been added to the program: code it here");

typedef struct program_codec {
    codec c;
    program *whole;
    program_links links;
    map tape_numbers; /* when writing */
    LIST(const tape *) tapes;
} program_codec;

/* Tasks share their formulas, so each tape is coded once. */
static void code_formulas(program_codec *self, const tape **steps) {
    codec *c = &self->c;
    int number = c->reads || !*steps ? -1 : map_number(c->memory, &self->tape_numbers, *steps);
    number = code_below(c, number + 1, self->tapes.count + 2) - 1;
    if (number == self->tapes.count) PUSH(c->memory, self->tapes, code_tape(c, *steps));
    *steps = number < 0 ? NULL : self->tapes.at[number];
}

static const void *code_copy(codec *c, const void *start, size_t *bytes) {
    span found = code_span(c, (span){start, *bytes});
    *bytes = found.bytes;
    return c->reads ? arena_copy(c->memory, found.start, found.bytes, 1) : start;
}

void code_signature(codec *c, signature *ports) {
    CODE_EACH (c, port, ports->inputs) code_port(c, port);
    CODE_EACH (c, port, ports->outputs) code_port(c, port);
}

static void code_storage(program_codec *self, storage *held) {
    codec *c = &self->c;
    CODE(c, held->where);
    CODE(c, held->index);
    CODE(c, held->dtype);
    CODE_STRING(c, held->type);
    code_ints(c, &held->below);
    CODE(c, held->conditional);
    CODE(c, held->bytes);
    CODE(c, held->lasts);
    if (!code_number(c, held->data != NULL)) return;
    held->data = self->links.code_constant(c, held->data, held->dtype, self->links.context);
    if (c->reads) blob_share(self->whole->init_memory, held->data);
}

static void code_call(program_codec *self, variant *way) {
    codec *c = &self->c;
    kernel_task *call = way->context ? (kernel_task *)way->context : NEW(c->memory, kernel_task);
    way->host = code_number(c, way->host != NULL) ? kernel_task_run : NULL;
    way->context = call;
    CODE_STRING(c, way->label);
    call->kernel = self->links.code_kernel(c, call->kernel, way->label, self->links.context);
    int count = (call->input_count = code_count(c, call->input_count));
    count += (call->output_count = code_count(c, call->output_count));
    CODE_ROOM(c, call->forms, count);
    for (int i = 0; i < count; i++) code_form(c, &call->forms[i]);
    code_formulas(self, &call->shapes);
    CODE(c, call->size_count);
    call->parameters = code_copy(c, call->parameters, &call->parameter_bytes);
    call->step = code_below(c, (int)call->step, FRIT_END_RUN);
    if (c->reads) note_background_kernel(self->whole, call, c->memory);
}

static void code_vendor_call(program_codec *self, variant *way) {
    codec *c = &self->c;
    vendor_task *call = way->vendor ? (vendor_task *)way->vendor : NEW(c->memory, vendor_task);
    way->vendor = call;
    CODE(c, call->routine);
    CODE(c, call->activation);
    CODE(c, call->tf32);
    CODE(c, call->causal);
    scalar scale = {.f = call->scale};
    CODE(c, scale.i);
    call->scale = scale.f;
    for (int role = 0; role < VENDOR_ROLES; role++) {
        CODE(c, call->dtypes[role]);
        call->ranks[role] = code_below(c, call->ranks[role], VENDOR_MOST_RANK + 1);
    }
    for (int i = 0; i < VENDOR_MOST_PLACES; i++) {
        CODE(c, call->windows[i].stride);
        CODE(c, call->windows[i].dilation);
        CODE(c, call->windows[i].before);
        CODE(c, call->windows[i].after);
    }
    code_formulas(self, &call->views);
}

static void code_task(program_codec *self, task *job) {
    codec *c = &self->c;
    CODE(c, job->id);
    CODE_EACH (c, way, job->variants) {
        code_formulas(self, &way->formulas);
        code_ints(c, &way->buffers);
        code_ints(c, &way->sizes);
        CODE(c, way->object);
        CODE(c, way->block_threads);
        code_strings(c, &way->messages);
        if (code_number(c, way->context != NULL)) code_call(self, way);
        if (code_number(c, way->vendor != NULL)) code_vendor_call(self, way);
    }
    CODE(c, job->alike);
    code_ints(c, &job->after);
    code_ints(c, &job->before);
    code_ints(c, &job->reads);
    code_ints(c, &job->writes);
    code_strings(c, &job->nodes);
    code_strings(c, &job->operators);
    code_formulas(self, &job->work);
    CODE_STRING(c, job->arithmetic);
    CODE_STRING(c, job->engine);
    CODE_STRING(c, job->package);
    CODE_STRING(c, job->border);
    CODE_STRING(c, job->loops);
}

static void code_segment(program_codec *self, program_segment *part) {
    codec *c = &self->c;
    CODE(c, part->id);
    code_formulas(self, &part->sizes);
    CODE(c, part->first_size);
    CODE(c, part->size_count);
    CODE_EACH (c, wanted, part->allocations) {
        CODE(c, wanted->storage);
        CODE(c, wanted->rank);
        CODE(c, wanted->strided);
    }
    code_ints(c, &part->own_storages);
    CODE_EACH (c, job, part->tasks) code_task(self, job);
    CODE(c, part->updates_variables);
    CODE(c, part->in_background);
    CODE(c, part->step);
    code_formulas(self, &part->formulas);
    code_ints(c, &part->symbols);
    CODE(c, part->measured);
    CODE_EACH (c, move, part->transfers) {
        CODE(c, move->from);
        CODE(c, move->to);
        CODE(c, move->append);
    }
    CODE_EACH (c, inner, part->body) code_segment(self, inner);
}

static void code_interface(program_codec *self, program *p) {
    codec *c = &self->c;
    code_signature(c, &p->ports);
    CODE_EACH (c, binding, p->inputs) {
        CODE(c, binding->as_it_lies);
        CODE(c, binding->flat);
        binding->rank = code_below(c, binding->rank, FRIT_MAX_RANK + 1);
        for (int d = 0; d < binding->rank; d++) CODE(c, binding->slots[d]);
    }
    CODE_EACH (c, held, p->variables) {
        CODE_STRING(c, held->name);
        code_form(c, &held->form);
    }
    CODE_EACH (c, state, p->states) {
        CODE(c, state->input);
        CODE(c, state->output);
        CODE(c, state->update);
        CODE(c, state->axis);
        CODE(c, state->pitch_slot);
        code_formulas(self, &state->first_shape);
        code_formulas(self, &state->length);
    }
    CODE_EACH (c, pair, p->overwrites) {
        CODE(c, pair->input);
        CODE(c, pair->output);
    }
}

static void code_symbols(codec *c, program *p) {
    code_strings(c, &p->symbol_names);
    CODE_ROOM(c, p->symbols, p->symbol_names.count);
    for (int slot = 0; slot < p->symbol_names.count; slot++) {
        CODE(c, p->symbols[slot].nearest_to_one);
        code_ints(c, &p->symbols[slot].segments);
    }
    CODE(c, p->threads_slot);
    CODE(c, p->draws);
    CODE(c, p->run_slot);
    CODE(c, p->entropy_slot);
}

static void code_program(program_codec *self) {
    codec *c = &self->c;
    program *p = self->whole;
    CODE_STRING(c, p->target);
    CODE(c, p->gpu_architecture);
    CODE(c, p->narrow_products);
    CODE_EACH (c, node, p->nodes) {
        CODE_STRING(c, node->name);
        CODE_STRING(c, node->engine);
    }
    code_interface(self, p);
    CODE_EACH (c, held, p->storages) code_storage(self, held);
    code_ints(c, &p->input_storages);
    CODE_EACH (c, object, p->objects) object->bytes = code_copy(c, object->bytes, &object->size);
    code_symbols(c, p);
    code_ints(c, &p->arena_storages);
    CODE(c, p->lone_storages);
    code_formulas(self, &p->arena_bytes);
    code_segment(self, &p->init);
    CODE_EACH (c, part, p->root) code_segment(self, part);
    CODE(c, p->segment_count);
    CODE(c, p->most_registers);
    CODE(c, p->most_formulas);
}

span program_write(program *p, program_links links, arena *memory) {
    program_codec self = {{memory}, p, links};
    code_program(&self);
    return codec_written(&self.c);
}

program *program_read(span bytes, program_links links, arena *owner) {
    program_codec self = {codec_reading(owner, bytes), program_new(owner), links};
    code_program(&self);
    return self.whole;
}
