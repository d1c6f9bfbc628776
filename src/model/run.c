/* Running a model: matching tensors to ports, and choosing a program for them. */
#include "base/platform.h"
#include "model/model.h"
#include "runtime/background.h"
#include "runtime/ports.h"

#include <stdlib.h>
#include <string.h>

static frit_error *run_instance(frit_model *model, const instance *chosen,
                                const run_request *request) {
    long_lock *turns = model->variables.count ? &model->session->variables.lock : NULL;
    if (turns) TRY(long_lock_take(turns, request->cancelled));
    gpu_queue *queue = turns ? request->queue : NULL;
    frit_error *error = queue ? take_variables_turn(model->session, queue) : NULL;
    if (!error)
        error = model->states ? states_run(model->states, chosen->code, chosen->loaded, request)
                              : executable_run(chosen->loaded, request);
    if (queue) error = gpu_end_turn(queue, error);
    if (turns) long_lock_release(turns);
    return error;
}

static frit_error *refuse_version(const frit_model *model, version wanted,
                                  const run_request *request) {
    if (wanted.loose || !wanted.fed)
        return error_new(
            FRIT_BAD_INPUT,
            "the inputs' sizes named \"%s\" differ, and the runtime cannot compile for "
            "that; give them different names in the model, or fix them with --shape, "
            "and run `frit compile` again",
            broken_hint(&model->names, request->inputs));
    int fed = 0;
    while (!wanted.fed[fed]) fed++;
    return error_new(FRIT_BAD_INPUT,
                     "input \"%s\" has its initialiser compiled in, and the runtime cannot compile "
                     "again; remove that from the model, and run `frit compile` again",
                     model->ports.inputs.at[fed].name);
}

static frit_error *run_cached(frit_model *model, version wanted, const run_request *request) {
    if (!model->compiler) return refuse_version(model, wanted, request);
    instance *chosen;
    TRY(long_lock_take(&model->lock, request->cancelled));
    frit_error *error = model->compiler->acquire(model, wanted, request, &chosen);
    long_lock_release(&model->lock);
    if (error) return error;
    error = run_instance(model, chosen, request);
    if (!long_lock_take_quietly(&model->lock)) return error;
    chosen->users--;
    chosen->captured |= gpu_is_captured(request->queue);
    long_lock_release(&model->lock);
    return error;
}

/* `fed` has room for each input, and is zeroed if any has an initialiser. */
static frit_error *choose_and_run(frit_model *model, const run_request *request, bool fed[]) {
    /* A gear's program has no symbol for a size to be bound to. */
    version wanted = {request->size_count ? NO_GEAR : choose_gear(&model->names, request->inputs),
                      broken_hint(&model->names, request->inputs) != NULL};
    for (int i = model->ports.inputs.count - model->initialized_count;
         i < model->ports.inputs.count; i++) {
        fed[i] = request->inputs[i];
        if (fed[i]) wanted.fed = fed;
    }
    _Atomic(instance *) *standing = &model->standing[1 + wanted.gear];
    if (!*standing && !gpu_is_captured(request->queue)) TRY(frit_model_compile(model));
    instance *chosen = *standing;
    if (!chosen || wanted.loose || wanted.fed) return run_cached(model, wanted, request);
    if (model->latest != chosen) model->latest = chosen;
    return run_instance(model, chosen, request);
}

/* Room for what a run holds for each port. */
typedef struct port_room {
    const frit_tensor **inputs;
    frit_tensor **outputs;
    bool *fed;
} port_room;

static bool any_on_device(const frit_tensor tensors[], int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i].on_device) return true;
    return false;
}

static frit_error *admit_all(gpu_queue *queue, const port_list *ports,
                             const frit_tensor *const tensors[], const char *kind) {
    for (int i = 0; i < ports->count; i++)
        if (tensors[i]) TRY(device_admit(queue, tensors[i], kind, ports->at[i].name));
    return NULL;
}

static frit_error *run_with_states(frit_model *model, run_request *request, bool fed[]) {
    TRY(gpu_refuse_capture(request->queue, "it has states, which the host keeps track of"));
    TRY(long_lock_take(&model->states->lock, request->cancelled));
    frit_error *error = states_begin(model->states, request);
    if (!error) error = choose_and_run(model, request, fed);
    if (request->queue) error = gpu_end_turn(request->queue, error);
    long_lock_release(&model->states->lock);
    return error;
}

static frit_error *match_ports(frit_model *model, const run_arguments *given, gpu_queue *queue,
                               port_room room) {
    const signature *ports = shown_ports(model);
    TRY(match_inputs(&ports->inputs, plain_input_count(model), given->inputs, given->input_count,
                     room.inputs));
    TRY(match_outputs(&ports->outputs, given->outputs, given->output_count, room.outputs));
    if (any_on_device(given->inputs, given->input_count))
        TRY(admit_all(queue, &ports->inputs, room.inputs, "input"));
    if (any_on_device(given->outputs, given->output_count))
        TRY(admit_all(queue, &ports->outputs, (const frit_tensor **)room.outputs, "output"));
    return NULL;
}

static frit_error *run_in(frit_model *model, const run_arguments *given, gpu_queue *queue,
                          port_room room) {
    run_request request = {given->sizes,   given->size_count, room.inputs,
                           room.outputs,   given->cancelled,  queue,
                           given->observer};
    frit_error *refusal = match_ports(model, given, queue, room);
    /* Other processes may be waiting for this run. */
    const instance *usual = refusal ? model->standing[0] : NULL;
    if (refusal) return usual ? background_end(usual->code, &request, refusal) : refusal;
    frit_size deduced[model->ruled_size_count + 1];
    if (model->rules) {
        TRY(model->compiler->apply_rules(model->rules, given->sizes, given->size_count, room.inputs,
                                         deduced));
        request.sizes = deduced;
        request.size_count = model->ruled_size_count;
    }
    return model->states ? run_with_states(model, &request, room.fed)
                         : choose_and_run(model, &request, room.fed);
}

frit_error *model_run_plain(frit_model *model, const run_arguments *given, gpu_queue *queue) {
    enum { MOST_ON_STACK = 4096 };
    size_t inputs = (size_t)model->ports.inputs.count, outputs = (size_t)model->ports.outputs.count;
    size_t words = inputs + outputs + inputs / sizeof(void *) + 1;
    void *on_stack[words > MOST_ON_STACK ? 1 : words];
    void **room = words > MOST_ON_STACK ? (void **)malloc(words * sizeof(void *)) : on_stack;
    if (!room) return error_no_memory();
    bool *fed = (bool *)(room + inputs + outputs);
    if (model->initialized_count) memset(fed, 0, inputs);
    frit_error *error =
        run_in(model, given, queue,
               (port_room){(const frit_tensor **)room, (frit_tensor **)room + inputs, fed});
    if (room != on_stack) free((void *)room);
    return error;
}

static frit_error *run_on_device(frit_model *model, const run_arguments *given) {
    bool is_plain = !model->containers.inputs.count && !model->containers.outputs.count;
    __typeof__(model_run_plain) *run = is_plain ? model_run_plain : model_run_containers;
    if (!model->setting.device) return run(model, given, NULL);
    gpu_queue queue;
    TRY(gpu_begin(model->setting.device, given->stream, &queue));
    queue.holder = model->setting.on_gpu;
    return gpu_end(&queue, run(model, given, &queue));
}

frit_error *model_run(frit_model *model, const run_arguments *given) {
    if (!model) return error_new(FRIT_BAD_INPUT, "there is no model to run");
    uint64_t mode = platform_reset_float_mode();
    frit_error *error = run_on_device(model, given);
    platform_restore_float_mode(mode);
    return error;
}

frit_error *frit_run_on_stream(frit_model *model, void *stream, const frit_size *sizes,
                               int size_count, const frit_tensor *inputs, int input_count,
                               frit_tensor *outputs, int output_count) {
    return model_run(model, &(run_arguments){sizes, size_count, inputs, input_count, outputs,
                                             output_count, .stream = stream});
}

frit_error *frit_run_sized(frit_model *model, const frit_size *sizes, int size_count,
                           const frit_tensor *inputs, int input_count, frit_tensor *outputs,
                           int output_count) {
    return model_run(
        model, &(run_arguments){sizes, size_count, inputs, input_count, outputs, output_count});
}

frit_error *frit_run(frit_model *model, const frit_tensor *inputs, int input_count,
                     frit_tensor *outputs, int output_count) {
    return model_run(model, &(run_arguments){NULL, 0, inputs, input_count, outputs, output_count});
}
