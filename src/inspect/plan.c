/* A model's plan as JSON, its kernels' assembly, and the proof of its memory. */
#include "base/json.h"
#include "model/model.h"
#include "runtime/cuda/streams.h"
#include "target/cpu/cpu.h"

#include <frit/inspect.h>
#include <string.h>

typedef struct plan_writer {
    frit_model *model;
    bool loops;
    int kernel;
    arena *memory;
    const program *code;
    memory_map places;
    json tasks;
    int task_count;
    char *text;
} plan_writer;

static void add_tensors(const plan_writer *w, json list, int_list storages) {
    static const char *const places[] = {
        [PLACE_INPUT] = "input",       [PLACE_OUTPUT] = "output", [PLACE_CONSTANT] = "weights",
        [PLACE_VARIABLE] = "variable", [PLACE_ARENA] = "arena",   [PLACE_DYNAMIC] = "dynamic",
        [PLACE_SEGMENT] = "dynamic"};
    const program *p = w->code;
    EACH (index, storages) {
        const storage *held = &p->storages.at[*index];
        json entry = json_table(list, NULL);
        json_number(entry, "tensor", *index);
        json_text(entry, "type", held->type);
        json_text(entry, "place", places[held->where]);
        if (held->where == PLACE_ARENA || held->where == PLACE_CONSTANT) {
            json_number(entry, "offset", (int64_t)w->places.storages[*index].offset);
            json_number(entry, "bytes", (int64_t)w->places.storages[*index].bytes);
        } else if (held->where != PLACE_DYNAMIC && held->where != PLACE_SEGMENT) {
            json_text(entry, "name",
                      held->where == PLACE_INPUT    ? p->ports.inputs.at[held->index].name
                      : held->where == PLACE_OUTPUT ? p->ports.outputs.at[held->index].name
                                                    : p->variables.at[held->index].name);
        }
    }
}

/* A kernel in C gets all that it reads from the GPU, and sends back all that it writes. */
static void add_gpu_facts(const plan_writer *w, json entry, const task *job, int stream) {
    json_number(entry, "stream", stream);
    if (!job->variants.at->host) return;
    json copies = json_table(entry, "copies");
    add_tensors(w, json_list(copies, "to_host"), job->reads);
    add_tensors(w, json_list(copies, "to_device"), job->writes);
}

/* A task that waits for none of its own segment waits for the `earlier` ones. */
static json add_task(plan_writer *w, const task *job, int first, int_list earlier) {
    json entry = json_table(w->tasks, NULL);
    json_names(entry, "nodes", job->nodes);
    json_names(entry, "operators", job->operators);
    json kernels = json_list(entry, "kernels");
    EACH (way, job->variants)
        if (!way->host && !way->vendor) json_number(kernels, NULL, way->object);
    json_text(entry, "engine", job->engine);
    if (job->package) json_text(entry, "package", job->package);
    json after = json_list(entry, "after");
    EACH (position, job->after) json_number(after, NULL, first + *position);
    for (int i = 0; !job->after.count && i < earlier.count; i++)
        json_number(after, NULL, earlier.at[i]);
    json_text(entry, "border", job->border);
    add_tensors(w, json_list(entry, "inputs"), job->reads);
    add_tensors(w, json_list(entry, "outputs"), job->writes);
    if (w->loops) json_text(entry, "loops", job->loops);
    return entry;
}

/* Takes the tasks that end what came before, and gives those that end the block. */
static int_list add_block(plan_writer *w, const program_block *segments, int_list earlier) {
    EACH (part, *segments) {
        int first = w->task_count;
        int_list latest = {0};
        const int *streams = w->code->gpu_architecture ? assign_streams(w->memory, part) : NULL;
        EACH (job, part->tasks) {
            json entry = add_task(w, job, first, earlier);
            if (streams) add_gpu_facts(w, entry, job, streams[job - part->tasks.at]);
            if (!job->before.count) PUSH(w->memory, latest, w->task_count);
            w->task_count++;
        }
        earlier = add_block(w, &part->body, part->tasks.count ? latest : earlier);
    }
    return earlier;
}

static void add_gear(const plan_writer *w, json plan, const instance *latest) {
    if (!latest || latest->serves.gear == NO_GEAR) {
        json_text(plan, "gear", NULL);
        return;
    }
    const size_names *names = &w->model->names;
    json gear = json_table(plan, "gear");
    for (int i = 0; i < names->geared.count; i++)
        json_number(gear, names->geared.at[i].name, gear_size(names, latest->serves.gear, i));
}

static const instance *find_latest(plan_writer *w) {
    static const program none;
    const instance *latest = w->model->latest;
    w->code = latest ? latest->code : &none;
    if (latest) w->places = executable_map(latest->loaded, w->memory);
    return latest;
}

static void write_plan(void *context) {
    static const char *const updates[] = {[STATE_REPLACED] = "replaced",
                                          [STATE_UNCHANGED] = "unchanged",
                                          [STATE_EXTENDED] = "extended"};
    plan_writer *w = context;
    const instance *latest = find_latest(w);
    json plan = json_new(w->memory);
    json_text(plan, "target", w->code->target);
    add_gear(w, plan, latest);
    w->tasks = json_list(plan, "tasks");
    add_block(w, &w->code->root, (int_list){0});
    json engines = json_table(plan, "engines");
    EACH (node, w->code->nodes) json_text(engines, node->name, node->engine);
    json_number(plan, "arena_bytes", (int64_t)w->places.arena_bytes);
    size_t weight_bytes = 0;
    executable_list all = model_executables(w->model, w->memory);
    EACH (loaded, all)
        if (executable_weight_bytes(*loaded) > weight_bytes)
            weight_bytes = executable_weight_bytes(*loaded);
    json_number(plan, "weight_bytes", (int64_t)weight_bytes);
    json states = json_table(plan, "states");
    EACH (state, w->code->states)
        json_text(states, w->code->ports.inputs.at[state->input].name, updates[state->update]);
    json_number(plan, "kernels_compiled", w->model->kernels_compiled);
    w->text = json_finish(plan);
}

static void verify_plan(void *context) {
    plan_writer *w = context;
    if (find_latest(w)) verify_memory(w->code, w->places, w->memory);
}

static void disassemble(void *context) {
    plan_writer *w = context;
    w->text = strdup(cpu_disassemble((cpu_target[]){cpu_target_named(w->code->target, w->memory)},
                                     w->code->objects.at[w->kernel], w->memory));
    if (!w->text) fail_on(w->memory, error_no_memory());
}

static void write_assembly(void *context) {
    plan_writer *w = context;
    find_latest(w);
    if (w->kernel < 0 || w->kernel >= w->code->objects.count)
        fail(w->memory, FRIT_BAD_INPUT, "there is no kernel %d; the plan has %d", w->kernel,
             w->code->objects.count);
    if (w->code->gpu_architecture)
        fail(w->memory, FRIT_UNSUPPORTED,
             "Frit cannot disassemble a GPU's code; a dump has each kernel's source and cubin");
    forks_hold_off();
    frit_error *error = arena_try(w->memory, disassemble, w);
    forks_allow();
    fail_on(w->memory, error);
}

static frit_error *look_at_plan(plan_writer *w, void (*work)(void *)) {
    if (!w->model) return error_new(FRIT_BAD_INPUT, "there is no model");
    w->memory = arena_new();
    frit_error *error = long_lock_try(&w->model->lock, w->memory, work, w);
    arena_free(w->memory);
    return error;
}

frit_error *frit_model_plan(frit_model *model, bool loops, char **out_json) {
    plan_writer w = {model, loops};
    frit_error *error = look_at_plan(&w, write_plan);
    *out_json = w.text;
    return error;
}

frit_error *frit_model_verify(frit_model *model) {
    return look_at_plan(&(plan_writer){model}, verify_plan);
}

frit_error *frit_model_assembly(frit_model *model, int number, char **out_text) {
    plan_writer w = {model, .kernel = number};
    frit_error *error = look_at_plan(&w, write_assembly);
    *out_text = w.text;
    return error;
}
