/* A state's next value is prepared beside the one that it has, or past that one's end, and takes
 * its place only when the run has succeeded. */
#include "model/states.h"

#include "base/slab.h"
#include "base/tensor.h"
#include "model/model.h"
#include "runtime/ports.h"

#include <frit/copies.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_SPARE = 16 };

struct kept_state {
    bool is_set;
    frit_tensor value, spare; /* both own their data */

    /* Of the run in progress. */
    frit_tensor before; /* what the program reads */
    frit_tensor after;  /* a view of what it leaves, in `value` or in `spare` */
    bool fed;
    frit_tensor *copy; /* that the caller asked for */
};

/* ---- Ports ---- */

/* Moves the ports of the states, which are `kept`, to the end. Gives each port's new place. */
static int *put_last(const port_list *ports, int_list kept, port_list *out, arena *owner) {
    int *positions = NEW_ARRAY(owner, int, ports->count), shown = 0;
    *out = (port_list){NEW_ARRAY(owner, frit_port, ports->count), ports->count};
    for (int i = 0; i < ports->count; i++) positions[i] = -1;
    for (int k = 0; k < kept.count; k++) {
        if (positions[kept.at[k]] >= 0)
            fail(owner, FRIT_BAD_INPUT, "state: \"%s\" is in two pairs",
                 ports->at[kept.at[k]].name);
        positions[kept.at[k]] = ports->count - kept.count + k;
    }
    for (int i = 0; i < ports->count; i++) {
        if (positions[i] < 0) positions[i] = shown++;
        out->at[positions[i]] = ports->at[i];
    }
    return positions;
}

static bool could_fit(const frit_port *input, const frit_port *output) {
    if (output->dtype && output->dtype != input->dtype) return false;
    if (input->rank < 0 || output->rank < 0) return true;
    bool fits = input->rank == output->rank;
    for (int d = 0; fits && d < input->rank; d++)
        fits = input->shape[d] < 0 || output->shape[d] < 0 || input->shape[d] == output->shape[d];
    return fits;
}

static void check_pair(const frit_port *input, const frit_port *output, arena *memory) {
    if (could_fit(input, output)) return;
    text message = {memory};
    text_add(&message, "state: output ");
    port_describe(&message, output);
    text_add(&message, " cannot be fed to input ");
    port_describe(&message, input);
    fail(memory, FRIT_BAD_INPUT, "%s", text_chars(&message));
}

static void free_value(const gpu_queue *queue, frit_tensor *value) {
    device_free(queue, value->data, value->on_device);
    *value = (frit_tensor){0};
}

static void free_values(void *resource) {
    const state_set *self = resource;
    for (int k = 0; k < self->pairs.count; k++) {
        free_value(NULL, &self->at[k].value);
        free_value(NULL, &self->at[k].spare);
    }
}

state_set *states_new(const signature *ports, const frit_state named[], int count,
                      run_setting setting, arena *owner) {
    state_set *self = NEW(owner, state_set);
    *self = (state_set){LONG_LOCK_INIT,
                        .at = NEW_ARRAY(owner, kept_state, count),
                        .setting = setting,
                        .inputs = NEW_ARRAY(owner, const frit_tensor *, ports->inputs.count),
                        .outputs = NEW_ARRAY(owner, frit_tensor *, ports->outputs.count),
                        .asked = NEW_ARRAY(owner, frit_tensor *, ports->outputs.count),
                        .brought = NEW_ARRAY(owner, void *, ports->outputs.count)};
    arena_defer(owner, free_values, self);
    int_list inputs = {0}, outputs = {0};
    for (int k = 0; k < count; k++) {
        overwrite pair = ports_paired(ports, named[k], "state", owner);
        PUSH(owner, inputs, pair.input);
        PUSH(owner, outputs, pair.output);
        check_pair(&ports->inputs.at[LAST(inputs)], &ports->outputs.at[LAST(outputs)], owner);
        PUSH(owner, self->pairs, (program_state){LAST(inputs), LAST(outputs)});
    }
    self->input_positions = put_last(&ports->inputs, inputs, &self->ports.inputs, owner);
    self->output_positions = put_last(&ports->outputs, outputs, &self->ports.outputs, owner);
    return self;
}

static const frit_port *input_port(const state_set *self, int k) {
    return &self->ports.inputs.at[self->input_positions[self->pairs.at[k].input]];
}

/* ---- Memory ---- */

static void swap_values(kept_state *state) {
    frit_tensor old = state->value;
    state->value = state->spare;
    state->spare = old;
}

void states_reset(state_set *self) {
    if (!long_lock_take_quietly(&self->lock)) return;
    for (kept_state *state = self->at; state < self->at + self->pairs.count; state++) {
        /* The next sequence will want as much room, and fresh pages are slow. */
        if (state->value.bytes > state->spare.bytes) swap_values(state);
        state->is_set = false;
    }
    long_lock_release(&self->lock);
}

static frit_error *reserve_spare(const state_set *self, int k, double bytes) {
    frit_tensor *spare = &self->at[k].spare;
    if (spare->data && (double)spare->bytes >= bytes) return NULL;
    double held = bytes;
    for (int other = 0; other < self->pairs.count; other++)
        held +=
            other == k ? 0 : (double)(self->at[other].value.bytes + self->at[other].spare.bytes);
    if (held > (double)self->setting.memory_bytes)
        return error_new(FRIT_NO_MEMORY, "the states need %.0f bytes, but memory_limit is %zu",
                         held, self->setting.memory_bytes);
    free_value(self->queue, spare);
    void *data;
    TRY(device_allocate(self->queue, self->setting.allocator, (size_t)bytes, &data));
    *spare = (frit_tensor){.data = data, (size_t)bytes, .owned = true, .on_device = self->queue};
    return NULL;
}

/* The elements of axes `begin` to `end`. */
static int64_t span_of(const frit_tensor *form, int begin, int end) {
    int64_t count = 1;
    for (int d = begin; d < end; d++) count *= form->shape[d];
    return count;
}

static void set_strides(frit_tensor *form, int axis, int64_t capacity) {
    form->strided = true;
    for (int64_t d = form->rank - 1, stride = 1; d >= 0; d--) {
        form->strides[d] = stride;
        stride *= d == axis ? capacity : form->shape[d];
    }
}

/* Whether the value is laid out to be extended along `axis`, as far as `length`. */
static bool has_room(const frit_tensor *value, int axis, int64_t length) {
    int64_t row = span_of(value, axis + 1, value->rank);
    if (!value->strided || !row) return false;
    int64_t capacity = (axis ? value->strides[axis - 1]
                             : (int64_t)(value->bytes / frit_dtype_size(value->dtype))) /
                       row;
    frit_tensor wanted = *value;
    set_strides(&wanted, axis, capacity);
    return capacity >= length &&
           !memcmp(wanted.strides, value->strides, sizeof(int64_t) * (size_t)value->rank);
}

/* `to` is dense from `axis` on. */
static void copy_blocks(const frit_tensor *from, const frit_tensor *to, int axis) {
    frit_tensor block = *from;
    int64_t size = dtype_size(from->dtype), total = frit_tensor_count(from);
    for (int d = 0; d < axis; d++) block.shape[d] = 1;
    for (int64_t at = 0, count = frit_tensor_count(&block); at < total; at += count) {
        block.data = (char *)from->data + tensor_offset(from, at) * size;
        tensor_copy_dense(&block, (char *)to->data + tensor_offset(to, at) * size);
    }
}

/* Copies what the run starts from into the spare tensor, with `capacity` along `axis`. */
static frit_error *move_to_spare(const state_set *self, int k, int axis, int64_t capacity) {
    kept_state *state = &self->at[k];
    frit_tensor *spare = &state->spare, moved = state->before;
    int64_t size = dtype_size(moved.dtype), blocks = span_of(&moved, 0, axis),
            row = span_of(&moved, axis + 1, moved.rank);
    TRY(reserve_spare(self, k, (double)(blocks * row * size) * (double)capacity));
    if (axis && blocks && row) {
        /* An odd multiple, so that the blocks do not all fall in the same sets of the cache. */
        int64_t most = (int64_t)spare->bytes / (blocks * row * size) / FEWEST_SPARE;
        if (most * FEWEST_SPARE > capacity) capacity = (most - 1 + most % 2) * FEWEST_SPARE;
    }
    set_strides(&moved, axis, capacity);
    moved.data = spare->data;
    moved.bytes = spare->bytes;
    moved.owned = true;
    moved.on_device = self->queue;
    if (self->queue)
        TRY(gpu_copy(self->queue, &moved, &state->before));
    else
        copy_blocks(&state->before, &moved, axis);
    state->before = *spare = moved;
    return NULL;
}

/* ---- Runs ---- */

static const uint64_t zero;

bool state_is_unset(const frit_tensor *input) { return input->data == &zero; }

static frit_tensor zeros_for(const frit_port *declared) {
    frit_tensor zeros = {declared->dtype, declared->rank, .data = (void *)&zero, .strided = true};
    for (int d = 0; d < declared->rank; d++)
        zeros.shape[d] = declared->shape[d] < 0 ? 0 : declared->shape[d];
    return zeros;
}

frit_error *states_begin(state_set *self, run_request *request) {
    self->queue = request->queue;
    if (self->queue) TRY(gpu_take_turn(self->queue, &self->turn));
    for (int i = 0; i < self->ports.inputs.count; i++)
        self->inputs[i] = request->inputs[self->input_positions[i]];
    for (int i = 0; i < self->ports.outputs.count; i++)
        self->outputs[i] = request->outputs[self->output_positions[i]];
    request->inputs = self->inputs;
    request->outputs = self->outputs;
    for (int k = 0; k < self->pairs.count; k++) {
        kept_state *state = &self->at[k];
        const frit_port *declared = input_port(self, k);
        const frit_tensor **input = &self->inputs[self->pairs.at[k].input];
        if (!*input && !state->is_set && declared->rank < 0)
            return error_new(FRIT_BAD_INPUT, "state \"%s\" has no known rank, so feed it first",
                             declared->name);
        state->fed = *input;
        state->before = *input ? **input : state->is_set ? state->value : zeros_for(declared);
        state->copy = self->outputs[self->pairs.at[k].output];
        *input = &state->before;
    }
    return NULL;
}

static frit_error *evaluate(const tape *formulas, const int64_t symbols[], scalar out[]) {
    scalar registers[tape_registers(formulas) + 1];
    tape_frame at = {.symbols = symbols, .registers = registers};
    const char *failure = tape_run(formulas, &at, out);
    return failure ? check_error(FRIT_BAD_INPUT, failure, at.found) : NULL;
}

/* Gives the states that have no value their sizes, and holds the others against the run's. */
static frit_error *settle_shape(const state_set *self, int k, const program *code,
                                const int64_t given[], const int64_t symbols[]) {
    kept_state *state = &self->at[k];
    const input_binding *binding = &code->inputs.at[code->states.at[k].input];
    const char *name = input_port(self, k)->name;
    if (state->fed) return NULL;
    for (int d = 0; state->is_set && d < binding->rank; d++) {
        int slot = binding->slots[d];
        if (slot >= 0 && given[slot] >= 0 && given[slot] != state->value.shape[d])
            return error_new(
                FRIT_BAD_INPUT,
                "state \"%s\" is %s, but %s is now %" PRId64 "; reset the state, or feed it", name,
                tensor_describe(&state->value).chars, code->symbol_names.at[slot], given[slot]);
    }
    if (state->is_set) return NULL;
    scalar shape[FRIT_MAX_RANK];
    TRY(evaluate(code->states.at[k].first_shape, symbols, shape));
    for (int d = 0; d < state->before.rank; d++) state->before.shape[d] = shape[d].i;
    const char *fault = tensor_shape_fault(&state->before);
    if (!fault && !port_accepts(input_port(self, k), &state->before))
        fault = "would start outside the range of its sizes, so feed it first";
    return fault ? error_new(FRIT_BAD_INPUT, "state \"%s\" %s", name, fault) : NULL;
}

/* `symbols` has room for twice their count. */
static frit_error *settle_shapes(state_set *self, const program *code, const run_request *request,
                                 int64_t symbols[]) {
    int count = code->symbol_names.count;
    int64_t *given = symbols + count;
    EACH (pair, self->pairs) self->inputs[pair->input] = NULL;
    TRY(bind_symbols(code, request->sizes, request->size_count, self->inputs, given));
    for (int slot = 0; slot < count; slot++) symbols[slot] = given[slot] > 0 ? given[slot] : 0;
    for (int k = 0; k < self->pairs.count; k++) {
        TRY(settle_shape(self, k, code, given, symbols));
        self->inputs[self->pairs.at[k].input] = &self->at[k].before;
    }
    return bind_symbols(code, request->sizes, request->size_count, self->inputs, symbols);
}

static frit_error *make_room(const state_set *self, int k, int axis, int64_t length) {
    kept_state *state = &self->at[k];
    bool continues = state->is_set && !state->fed;
    if (continues && has_room(&state->value, axis, length)) return NULL;
    if (length > MAX_EXTENT) length = MAX_EXTENT;
    if (length < state->before.shape[axis]) length = state->before.shape[axis];
    TRY(move_to_spare(self, k, axis, ((2 * length / FEWEST_SPARE + 1) | 1) * FEWEST_SPARE));
    if (!continues) return NULL;
    /* Only the layout has changed, and freeing now spares holding every state twice. */
    swap_values(state);
    free_value(self->queue, &state->spare);
    return NULL;
}

static frit_error *prepare(state_set *self, int k, const program_state *plan,
                           const int64_t symbols[]) {
    kept_state *state = &self->at[k];
    self->outputs[plan->output] = plan->update == STATE_REPLACED ? &state->spare : NULL;
    if (plan->update == STATE_REPLACED) {
        /* The run frees one that is too small, as it would a caller's, which this is not. */
        if (self->queue && state->spare.data) gpu_adopt(self->queue, state->spare.data);
        state->spare.on_device = self->queue;
        return NULL;
    }
    scalar length = {0};
    if (plan->update == STATE_EXTENDED) {
        TRY(evaluate(plan->length, symbols, &length));
        TRY(make_room(self, k, plan->axis, length.i));
    } else if (state->fed || !state->is_set) {
        TRY(move_to_spare(self, k, 0, state->before.rank ? state->before.shape[0] : 1));
    }
    state->after = state->before;
    if (plan->update == STATE_EXTENDED) state->after.shape[plan->axis] = length.i;
    return NULL;
}

static frit_error *finish(const state_set *self, int k, const program_state *plan) {
    kept_state *state = &self->at[k];
    if (plan->update == STATE_REPLACED) state->after = state->spare;
    const frit_port *declared = input_port(self, k);
    const char *name = self->ports.outputs.at[self->output_positions[plan->output]].name;
    if (!port_accepts(declared, &state->after))
        return ports_complaint(error_new(FRIT_BAD_INPUT, "output \"%s\" is %s, and is a state",
                                         name, tensor_describe(&state->after).chars),
                               "expects", declared, 1);
    return state->copy ? copy_to_output(self->queue, &state->after, state->copy, name,
                                        self->setting.allocator)
                       : NULL;
}

static void commit(const state_set *self, kept_state *state, const program_state *plan) {
    if (state->after.data == state->spare.data) swap_values(state);
    state->value = state->after;
    state->is_set = true;
    if (plan->update == STATE_REPLACED) return;
    if (self->queue) free_value(self->queue, &state->spare);
    frit_tensor_free(&state->spare);
}

static frit_error *run_and_finish(state_set *self, const program *code, executable *loaded,
                                  const run_request *request, int64_t symbols[]) {
    TRY(settle_shapes(self, code, request, symbols));
    for (int k = 0; k < self->pairs.count; k++) TRY(prepare(self, k, &code->states.at[k], symbols));
    TRY(executable_run(loaded, request));
    for (int k = 0; k < self->pairs.count; k++) {
        frit_error *error = finish(self, k, &code->states.at[k]);
        if (error) return error_after_changes(error, code->variables.count, false);
    }
    return NULL;
}

frit_error *states_run(state_set *self, const program *code, executable *loaded,
                       const run_request *request) {
    int count = self->ports.outputs.count;
    frit_tensor **asked = self->asked;
    void **brought = self->brought;
    for (int i = 0; i < count; i++) {
        asked[i] = self->outputs[i];
        brought[i] = asked[i] ? asked[i]->data : NULL;
    }
    int64_t *symbols = malloc((2 * (size_t)code->symbol_names.count + 1) * sizeof *symbols);
    if (!symbols) return error_no_memory();
    frit_error *error = run_and_finish(self, code, loaded, request, symbols);
    free(symbols);
    for (int i = 0; error && i < count; i++)
        if (asked[i] && asked[i]->data != brought[i]) frit_tensor_free(asked[i]);
    for (int k = 0; !error && k < self->pairs.count; k++)
        commit(self, &self->at[k], &code->states.at[k]);
    return error;
}

/* ---- Copies ---- */

static frit_error *read_values(state_set *self, frit_tensor copies[]) {
    frit_error *error = NULL;
    for (int k = 0; !error && k < self->pairs.count; k++)
        if (self->at[k].is_set)
            error = copy_to_output(self->queue, &self->at[k].value, &copies[k],
                                   input_port(self, k)->name, self->setting.allocator);
    for (int k = 0; error && k < self->pairs.count; k++) frit_tensor_free(&copies[k]);
    return error;
}

static frit_error *write_spare(const state_set *self, int k, const frit_tensor *given) {
    const frit_port *declared = input_port(self, k);
    const char *fault = tensor_fault(given);
    if (fault) return error_new(FRIT_BAD_INPUT, "state \"%s\" %s", declared->name, fault);
    if (!port_accepts(declared, given))
        return ports_complaint(error_new(FRIT_BAD_INPUT, "state \"%s\" cannot be %s",
                                         declared->name, tensor_describe(given).chars),
                               "expects", declared, 1);
    TRY(reserve_spare(self, k, (double)tensor_dense_bytes(given)));
    frit_tensor *spare = &self->at[k].spare;
    spare->dtype = given->dtype;
    spare->rank = given->rank;
    spare->strided = false;
    memcpy(spare->shape, given->shape, sizeof spare->shape);
    return device_copy_dense(self->queue, given, spare->data, self->queue);
}

static frit_error *write_values(state_set *self, const frit_tensor given[]) {
    for (int k = 0; k < self->pairs.count; k++)
        if (given[k].dtype) TRY(write_spare(self, k, &given[k]));
    for (int k = 0; k < self->pairs.count; k++) {
        kept_state *state = &self->at[k];
        state->is_set = given[k].dtype;
        if (!state->is_set) continue;
        swap_values(state);
        free_value(self->queue, &state->spare);
    }
    return NULL;
}

/* One of `given` and `copies` is NULL. The lock is held. */
static frit_error *exchange_values(state_set *self, const frit_tensor given[],
                                   frit_tensor copies[]) {
    gpu_queue own, *queue = self->setting.device ? &own : NULL;
    if (queue) TRY(gpu_begin(self->setting.device, NULL, queue));
    self->queue = queue;
    frit_error *error = queue ? gpu_take_turn(queue, &self->turn) : NULL;
    if (!error) error = given ? write_values(self, given) : read_values(self, copies);
    self->queue = NULL;
    return queue ? gpu_end(queue, error) : error;
}

static frit_error *exchange_states(frit_model *model, const frit_tensor given[],
                                   frit_tensor copies[], int count) {
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to have states");
    if (count != state_count(model) || (count && !given && !copies))
        return error_new(FRIT_BAD_INPUT, "the model has %d states, and needs a tensor for each",
                         state_count(model));
    if (!count) return NULL;
    if (copies) memset(copies, 0, (size_t)count * sizeof *copies);
    TRY(long_lock_take(&model->states->lock, NULL));
    frit_error *error = exchange_values(model->states, given, copies);
    long_lock_release(&model->states->lock);
    return error;
}

frit_error *frit_model_read_states(frit_model *model, frit_tensor *out_values, int count) {
    return exchange_states(model, NULL, out_values, count);
}

frit_error *frit_model_write_states(frit_model *model, const frit_tensor *values, int count) {
    return exchange_states(model, values, NULL, count);
}

int64_t frit_model_run_count(const frit_model *model) {
    return model ? model->setting.draws->runs : 0;
}

void frit_model_set_run_count(frit_model *model, int64_t count) {
    if (model) model->setting.draws->runs = count > 0 ? count : 0;
}
