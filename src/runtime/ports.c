/* Matching tensors to ports, and the errors that say what a model expects. */
#include "runtime/ports.h"

#include "base/slab.h"
#include "base/tensor.h"

#include <inttypes.h>
#include <string.h>

typedef struct complaint {
    arena *memory;
    const frit_error *fault;
    const char *verb;
    const frit_port *ports;
    int count;
} complaint;

static void word_complaint(void *context) {
    const complaint *c = context;
    fail_with_ports(c->memory, frit_error_message(c->fault), c->verb, c->ports, c->count);
}

frit_error *ports_complaint(frit_error *fault, const char *verb, const frit_port *ports,
                            int count) {
    complaint c = {arena_new(), fault, verb, ports, count};
    frit_error *error = arena_try(c.memory, word_complaint, &c);
    arena_free(c.memory);
    frit_error_free(fault);
    return error;
}

#define BAD_INPUT(...) error_new(FRIT_BAD_INPUT, __VA_ARGS__)

/* Tensors mostly come in the order of the ports, so the search starts there. */
static int find_port(const port_list *ports, const char *name, int position) {
    if (!name) return position < ports->count ? position : -1;
    for (int i = 0; i < ports->count; i++) {
        int candidate = (position + i) % ports->count;
        if (!strcmp(ports->at[candidate].name, name)) return candidate;
    }
    return -1;
}

static frit_error *match(const port_list *ports, const char *kind, const frit_tensor *tensors,
                         int count, const frit_tensor *out[]) {
    for (int i = 0; i < ports->count; i++) out[i] = NULL;
    for (int i = 0; i < count; i++) {
        const char *name = tensors[i].name;
        int position = find_port(ports, name, i);
        if (position < 0 && name) return BAD_INPUT("there is no %s named \"%s\"", kind, name);
        if (position < 0) return BAD_INPUT("%d %ss are too many", count, kind);
        if (out[position])
            return BAD_INPUT("%s \"%s\" is given twice", kind, ports->at[position].name);
        out[position] = &tensors[i];
    }
    return NULL;
}

frit_error *match_inputs(const port_list *ports, int needed, const frit_tensor *inputs, int count,
                         const frit_tensor *out[]) {
    frit_error *fault = match(ports, "input", inputs, count, out);
    for (int i = 0; !fault && i < needed; i++)
        if (!out[i]) fault = BAD_INPUT("input \"%s\" is missing", ports->at[i].name);
    if (fault) return ports_complaint(fault, "expects", ports->at, needed);
    for (int i = 0; i < ports->count; i++) {
        const frit_port *expected = &ports->at[i];
        if (!out[i]) continue;
        const char *flaw = tensor_fault_anywhere(out[i]);
        if (flaw || !port_accepts(expected, out[i]))
            return ports_complaint(BAD_INPUT("input \"%s\" %s%s", expected->name,
                                             flaw ? flaw : "is ",
                                             flaw ? "" : tensor_describe(out[i]).chars),
                                   "expects", expected, 1);
    }
    return NULL;
}

frit_error *match_outputs(const port_list *ports, frit_tensor *outputs, int count,
                          frit_tensor *out[]) {
    frit_error *fault = match(ports, "output", outputs, count, (const frit_tensor **)out);
    return fault ? ports_complaint(fault, "gives", ports->at, ports->count) : NULL;
}

static frit_error *bind_named(const program *p, const frit_size *given, int64_t symbols[]) {
    if (!given->name) return BAD_INPUT("a size has no name");
    if (given->value < 0 || given->value > MAX_EXTENT)
        return BAD_INPUT("size \"%s\" is %" PRId64 ", outside 0 to 2^47", given->name,
                         given->value);
    for (int slot = 0; slot < p->symbol_names.count; slot++) {
        const char *name = p->symbol_names.at[slot];
        if (!name || strcmp(name, given->name) != 0) continue;
        if (symbols[slot] >= 0 && symbols[slot] != given->value)
            return BAD_INPUT("size \"%s\" is given twice", name);
        symbols[slot] = given->value;
        return NULL;
    }
    return ports_complaint(BAD_INPUT("there is no size named \"%s\"", given->name), "expects",
                           p->ports.inputs.at, p->ports.inputs.count);
}

frit_error *bind_symbols(const program *p, const frit_size *sizes, int size_count,
                         const frit_tensor *const inputs[], int64_t symbols[]) {
    memset(symbols, 0xFF, sizeof *symbols * (size_t)p->symbol_names.count);
    for (int i = 0; i < size_count; i++) {
        frit_error *error = bind_named(p, &sizes[i], symbols);
        if (error) return error;
    }
    for (int i = 0; i < p->inputs.count; i++) {
        const input_binding *binding = &p->inputs.at[i];
        for (int d = 0; inputs[i] && d < binding->rank; d++) {
            int slot = binding->slots[d];
            if (slot < 0) continue;
            int64_t size = binding->flat ? frit_tensor_count(inputs[i]) : inputs[i]->shape[d];
            if (symbols[slot] >= 0 && symbols[slot] != size)
                return ports_complaint(
                    BAD_INPUT("input \"%s\" is %s, but %s is %" PRId64 " elsewhere",
                              p->ports.inputs.at[i].name, tensor_describe(inputs[i]).chars,
                              p->symbol_names.at[slot], symbols[slot]),
                    "expects", p->ports.inputs.at, p->ports.inputs.count);
            symbols[slot] = size;
        }
    }
    EACH (state, p->states) {
        const frit_tensor *input = inputs[state->input];
        if (input && state->pitch_slot >= 0)
            symbols[state->pitch_slot] =
                input->strides[state->axis]
                    ? input->strides[state->axis - 1] / input->strides[state->axis]
                    : 0;
    }
    return NULL;
}

frit_error *provide_output(gpu_queue *queue, frit_tensor *output, const char *name, size_t bytes,
                           const frit_allocator *allocator, bool *allocated) {
    if (output->owned && output->bytes < bytes) frit_tensor_free(output);
    if (output->data && output->bytes < bytes)
        return BAD_INPUT("output \"%s\" is %s and needs %zu bytes, but its buffer has %zu", name,
                         tensor_describe(output).chars, bytes, output->bytes);
    if ((uintptr_t)output->data % frit_dtype_size(output->dtype))
        return BAD_INPUT("the buffer of output \"%s\" is not aligned to its dtype", name);
    if (output->data) return NULL;
    if (output->on_device)
        TRY(gpu_allocate(queue, bytes, &output->data));
    else
        output->data = slab_new(allocator, bytes);
    if (!output->data)
        return error_new(FRIT_NO_MEMORY, "cannot allocate %zu bytes for output \"%s\"", bytes,
                         name);
    output->bytes = bytes;
    output->owned = *allocated = true;
    return NULL;
}

frit_error *copy_to_output(gpu_queue *queue, const frit_tensor *value, frit_tensor *output,
                           const char *name, const frit_allocator *allocator) {
    output->dtype = value->dtype;
    output->rank = value->rank;
    output->strided = false;
    memcpy(output->shape, value->shape, sizeof output->shape);
    bool allocated = false;
    TRY(provide_output(queue, output, name, tensor_dense_bytes(value), allocator, &allocated));
    frit_error *error = device_copy_dense(queue, value, output->data, output->on_device);
    if (error && allocated) frit_tensor_free(output);
    return error;
}
