/* Running a model that has sequences or optionals among its ports, as one that has only tensors. */
#include "base/slab.h"
#include "base/table.h"
#include "model/model.h"
#include "runtime/ports.h"

#include <string.h>

typedef struct translation {
    frit_model *model;
    const run_arguments *given;
    gpu_queue *queue;
    arena *memory;
    LIST(frit_tensor) inputs, outputs; /* those of the caller, and then the added ones */
    bool has_run;
} translation;

const container_port *find_container(container_port_list ports, const char *name) {
    EACH (item, ports)
        if (same_string(item->declared.name, name)) return item;
    return NULL;
}

/* By name, since positions past the caller's ports are the added ones. */
static frit_tensor named(const translation *self, frit_tensor tensor, const frit_port *listed,
                         const char *kind) {
    if (!tensor.name && !listed) fail(self->memory, FRIT_BAD_INPUT, "there are too many %ss", kind);
    if (!tensor.name) tensor.name = listed->name;
    return tensor;
}

static void check_item(const translation *self, const frit_port *expected,
                       const frit_tensor *item) {
    const char *flaw = tensor_fault_anywhere(item);
    if (flaw || !port_accepts(expected, item))
        fail_on(self->memory,
                ports_complaint(error_new(FRIT_BAD_INPUT, "a tensor of input \"%s\" %s%s",
                                          expected->name, flaw ? flaw : "is ",
                                          flaw ? "" : tensor_describe(item).chars),
                                "expects", expected, 1));
    fail_on(self->memory, device_admit(self->queue, item, "a tensor of input", expected->name));
}

/* The elements of all the items, which are copied unless they lie one after another already. They
 * are on the device if any item is. */
static void fill_row(translation *self, const frit_tensor *items, int64_t count, frit_tensor *row) {
    size_t bytes = tensor_dense_bytes(row);
    bool adjoin = bytes;
    for (int64_t i = 0; i < count; i++) {
        row->on_device |= items[i].on_device;
        adjoin =
            adjoin && tensor_is_dense(&items[i]) && items[i].on_device == items->on_device &&
            (!i || items[i].data == (char *)items[i - 1].data + tensor_dense_bytes(&items[i - 1]));
    }
    if (adjoin) {
        row->data = items->data;
        return;
    }
    frit_tensor *own = arena_copy(self->memory, row, 1, sizeof *row);
    fail_on(self->memory, provide_output(self->queue, own, row->name, bytes,
                                         self->model->setting.allocator, &(bool){0}));
    tensor_free_with(self->memory, own);
    char *end = row->data = own->data;
    for (int64_t i = 0; i < count; end += tensor_dense_bytes(&items[i++]))
        fail_on(self->memory, device_copy_dense(self->queue, &items[i], end, row->on_device));
}

/* Adds its table and its ranks to the inputs, and gives its row. */
static frit_tensor packed(translation *self, const container_port *end, frit_tensor given) {
    const frit_port *expected = &end->declared;
    bool present = given.dtype, listed = given.dtype == FRIT_SEQUENCE;
    int64_t count = listed ? given.shape[0] : present;
    if (listed && (count < 0 || (count && !given.data)))
        fail(self->memory, FRIT_BAD_INPUT, "input \"%s\" has no array of tensors", expected->name);
    if (present ? listed != expected->sequence : !expected->optional)
        fail_on(self->memory,
                ports_complaint(error_new(FRIT_BAD_INPUT, "input \"%s\" is %s", expected->name,
                                          !present ? "missing"
                                          : listed ? "a sequence"
                                                   : "no sequence"),
                                "expects", expected, 1));
    const frit_tensor *items = listed ? given.data : &given;
    int64_t(*table)[TABLE_WIDTH] = arena_alloc(self->memory, (size_t)count + 1, sizeof *table),
    *ranks = NEW(self->memory, int64_t);
    for (int64_t i = 0; i < count; i++) {
        check_item(self, expected, &items[i]);
        table[i + 1][TABLE_START] = table[i][TABLE_START] + frit_tensor_count(&items[i]);
        table[i][TABLE_RANK] = items[i].rank;
        memcpy(&table[i][TABLE_SIZES], items[i].shape, sizeof(int64_t) * (size_t)items[i].rank);
        *ranks |= 1 << items[i].rank;
    }
    frit_tensor row = {expected->dtype, 1, {table[count][TABLE_START]}, .name = expected->name};
    fill_row(self, items, count, &row);
    PUSH(self->memory, self->inputs,
         (frit_tensor){FRIT_I64, 2, {count + present, TABLE_WIDTH}, table, .name = end->table});
    PUSH(self->memory, self->inputs, (frit_tensor){FRIT_I64, .data = ranks, .name = end->rank_set});
    return row;
}

static void translate_inputs(translation *self) {
    const run_arguments *given = self->given;
    map places = {0};
    for (int i = 0; i < given->input_count; i++) {
        PUSH(self->memory, self->inputs,
             named(self, given->inputs[i], frit_model_input(self->model, i), "input"));
        map_put_name(self->memory, &places, LAST(self->inputs).name, &given->inputs[i]);
    }
    EACH (end, self->model->containers.inputs) {
        const frit_tensor *own = map_get_name(&places, end->declared.name);
        frit_tensor row = packed(self, end, own ? *own : (frit_tensor){0});
        if (own)
            self->inputs.at[own - given->inputs] = row;
        else
            PUSH(self->memory, self->inputs, row);
    }
}

static void translate_outputs(translation *self) {
    const run_arguments *given = self->given;
    for (int i = 0; i < given->output_count; i++)
        PUSH(self->memory, self->outputs,
             named(self, given->outputs[i], frit_model_output(self->model, i), "output"));
    for (int i = 0; i < given->output_count; i++) {
        const container_port *end =
            find_container(self->model->containers.outputs, self->outputs.at[i].name);
        if (!end) continue;
        frit_tensor_free(&given->outputs[i]);
        if (given->outputs[i].data)
            fail(self->memory, FRIT_BAD_INPUT,
                 "output \"%s\" is a sequence or an optional, which Frit has to allocate",
                 end->declared.name);
        self->outputs.at[i] =
            (frit_tensor){.name = end->declared.name, .on_device = given->outputs[i].on_device};
        PUSH(self->memory, self->outputs, (frit_tensor){.name = end->table});
    }
}

static void unpack(const translation *self, const container_port *end, frit_tensor *row,
                   const frit_tensor *cells, frit_tensor *out) {
    const frit_allocator *allocator = self->model->setting.allocator;
    *out = (frit_tensor){.name = out->name, .on_device = row->on_device};
    int64_t count = cells->shape[0] - 1;
    frit_tensor *items = out;
    if (count >= 0 && end->declared.sequence) {
        size_t bytes = (size_t)count * sizeof *items;
        items = slab_new(allocator, bytes);
        if (!items) fail_on(self->memory, error_no_memory());
        *out = (frit_tensor){FRIT_SEQUENCE, 1,         {count},       memset(items, 0, bytes),
                             bytes,         out->name, .owned = true, .on_device = row->on_device};
    }
    const int64_t *cell = cells->data;
    for (int64_t i = 0; i < count; i++, cell += TABLE_WIDTH) {
        frit_tensor item = {row->dtype, (int)cell[TABLE_RANK],
                            .data = (char *)row->data +
                                    (size_t)cell[TABLE_START] * frit_dtype_size(row->dtype),
                            .on_device = row->on_device};
        memcpy(item.shape, cell + TABLE_SIZES, sizeof *cell * (size_t)item.rank);
        if (count == 1 && row->owned) {
            item.name = items->name;
            item.bytes = row->bytes;
            item.owned = true;
            *items = item;
            *row = (frit_tensor){0};
            return;
        }
        items[i].on_device = row->on_device;
        fail_on(self->memory,
                copy_to_output(self->queue, &item, &items[i], end->declared.name, allocator));
    }
}

static void translate_and_run(void *context) {
    translation *self = context;
    translate_inputs(self);
    translate_outputs(self);
    run_arguments plain = *self->given;
    plain.inputs = self->inputs.at;
    plain.input_count = self->inputs.count;
    plain.outputs = self->outputs.at;
    plain.output_count = self->outputs.count;
    frit_error *error = model_run_plain(self->model, &plain, self->queue);
    const run_arguments *given = self->given;
    /* The run may have freed what the caller's tensors held, so all of them go back. */
    for (int i = 0; i < given->output_count; i++) {
        if (find_container(self->model->containers.outputs, self->outputs.at[i].name)) continue;
        self->outputs.at[i].name = given->outputs[i].name;
        given->outputs[i] = self->outputs.at[i];
        self->outputs.at[i] = (frit_tensor){0};
    }
    fail_on(self->memory, error);
    self->has_run = true;
    for (int i = 0, table = given->output_count; i < given->output_count; i++) {
        const container_port *end =
            find_container(self->model->containers.outputs, self->outputs.at[i].name);
        if (end)
            unpack(self, end, &self->outputs.at[i], &self->outputs.at[table++], &given->outputs[i]);
    }
}

frit_error *model_run_containers(frit_model *model, const run_arguments *given, gpu_queue *queue) {
    translation self = {model, given, queue, arena_new()};
    frit_error *error = arena_try(self.memory, translate_and_run, &self);
    for (int i = 0; self.has_run && i < self.outputs.count; i++) {
        frit_tensor_free(&self.outputs.at[i]);
        if (error && i < given->output_count) frit_tensor_free(&given->outputs[i]);
    }
    arena_free(self.memory);
    return error && self.has_run ? error_after_changes(error, model->variables.count, model->states)
                                 : error;
}
