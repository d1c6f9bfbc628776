/* A model's plan as JSON. */
#include "session/model.h"

#include <json-c/json.h>
#include <string.h>

typedef struct plan_writer {
    json_object *tasks;
    bool loops;
} plan_writer;

static json_object *json_text(const char *chars) {
    return chars ? json_object_new_string(chars) : NULL;
}

/* A segment's tasks that wait for none of their own wait for the last ones before the segment. */
static json_object *waited_for(const task *job, int first, json_object *earlier) {
    if (!job->after.count) return json_object_get(earlier);
    json_object *after = json_object_new_array();
    EACH (position, job->after)
        json_object_array_add(after, json_object_new_int(first + *position));
    return after;
}

/* Takes the tasks that end what came before, and gives those that end the block. */
static json_object *add_block(plan_writer *w, const program_block *segments, json_object *earlier) {
    EACH (part, *segments) {
        int first = (int)json_object_array_length(w->tasks);
        json_object *latest =
            part->tasks.count ? json_object_new_array() : json_object_get(earlier);
        EACH (job, part->tasks) {
            json_object *entry = json_object_new_object(), *nodes = json_object_new_array();
            EACH (name, job->nodes) json_object_array_add(nodes, json_text(*name));
            json_object_object_add(entry, "nodes", nodes);
            json_object_object_add(entry, "engine", json_text(job->engine));
            json_object_object_add(entry, "after", waited_for(job, first, earlier));
            json_object_object_add(entry, "border", json_text(job->border));
            if (w->loops) json_object_object_add(entry, "loops", json_text(job->loops));
            json_object_array_add(w->tasks, entry);
            if (!job->before.count)
                json_object_array_add(latest,
                                      json_object_new_int(first + (int)(job - part->tasks.at)));
        }
        json_object_put(earlier);
        earlier = add_block(w, &part->otherwise, add_block(w, &part->body, latest));
    }
    return earlier;
}

static json_object *state_updates(const program *code) {
    static const char *const words[] = {[STATE_REPLACED] = "replaced",
                                        [STATE_UNCHANGED] = "unchanged",
                                        [STATE_EXTENDED] = "extended"};
    json_object *updates = json_object_new_object();
    if (code)
        EACH (state, code->states)
            json_object_object_add(updates, code->ports.inputs.at[state->input].name,
                                   json_text(words[state->update]));
    return updates;
}

static uint64_t weight_bytes(const program *code) {
    uint64_t bytes = 0;
    EACH (held, code->storages)
        if (held->where == PLACE_CONSTANT && held->lasts) bytes += held->bytes;
    return bytes;
}

frit_error *frit_model_plan(frit_model *model, bool loops, char **out_json) {
    json_object *plan = json_object_new_object();
    plan_writer w = {json_object_new_array(), loops};
    pthread_mutex_lock(&model->lock);
    const instance *latest = model->instances;
    if (latest) json_object_put(add_block(&w, &latest->code->root, json_object_new_array()));
    json_object_object_add(plan, "target", json_text(latest ? latest->code->target : NULL));
    json_object_object_add(plan, "tasks", w.tasks);
    json_object_object_add(
        plan, "arena_bytes",
        json_object_new_uint64(latest ? executable_arena_bytes(latest->loaded) : 0));
    json_object_object_add(plan, "weight_bytes",
                           json_object_new_uint64(latest ? weight_bytes(latest->code) : 0));
    json_object_object_add(plan, "states", state_updates(latest ? latest->code : NULL));
    json_object_object_add(plan, "kernels_compiled", json_object_new_int(model->kernels_compiled));
    pthread_mutex_unlock(&model->lock);
    const char *chars = json_object_to_json_string_ext(plan, JSON_C_TO_STRING_NOSLASHESCAPE);
    *out_json = chars ? strdup(chars) : NULL;
    json_object_put(plan);
    return *out_json ? NULL : error_no_memory();
}
