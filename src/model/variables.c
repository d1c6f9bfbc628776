/* A session's variables: making, reading and writing them. */
#include "model/session.h"
#include "runtime/ports.h"

#include <string.h>

typedef struct held_variable {
    frit_tensor value; /* first, so that it leads back here */
    arena *memory;     /* of its data */
    int claims;
    bool is_placed; /* a model uses it, on: */
    gpu *device;
} held_variable;

typedef struct access {
    frit_session *session;
    const char *name;
    const frit_tensor *given;
    frit_tensor *copy;
    named_value_list values;
    bool overwrites;
    string_list names;
    gpu *device;
} access;

static frit_error *with_variables(void (*work)(void *), access request) {
    TRY(session_check(request.session));
    session_variables *all = &request.session->variables;
    if (!request.name) request.name = "";
    return long_lock_try(&all->lock, all->memory, work, &request);
}

/* NULL if there is none. It must have the dtype and shape of `given`, if that is set. */
static frit_tensor *find_fitting(session_variables *all, const char *name,
                                 const frit_tensor *given) {
    frit_tensor *value = map_get_name(&all->by_name, name);
    if (value && given && strcmp(tensor_describe(value).chars, tensor_describe(given).chars) != 0)
        fail(all->memory, FRIT_BAD_INPUT, "variable \"%s\" is %s in the session, not %s", name,
             tensor_describe(value).chars, tensor_describe(given).chars);
    return value;
}

static const held_variable *find_variable(const access *request) {
    session_variables *all = &request->session->variables;
    frit_tensor *value = find_fitting(all, request->name, request->given);
    if (!value)
        fail(all->memory, FRIT_BAD_INPUT, "the session has no variable \"%s\"", request->name);
    return (held_variable *)value;
}

static void free_data(void *resource) {
    held_variable *held = resource;
    arena_free(held->memory);
    held->memory = NULL;
}

static void make_variable(frit_session *session, const char *name, const frit_tensor *initial) {
    session_variables *all = &session->variables;
    held_variable *held = arena_copy(all->memory, &(held_variable){*initial}, 1, sizeof *held);
    arena_defer(all->memory, free_data, held);
    PUSH(all->memory, all->names, arena_string(all->memory, name));
    map_put_name(all->memory, &all->by_name, LAST(all->names), held);
    held->memory = arena_new_within(all->memory);
    held->value.data =
        blob_new_from(held->memory, session->allocator, tensor_dense_bytes(initial))->data;
    tensor_copy_dense(initial, held->value.data);
}

static held_variable *held_as(const session_variables *all, const char *name) {
    return map_get_name(&all->by_name, name);
}

/* One copy in or out, which is on the default stream if the variable is on a GPU. */
static frit_error *exchange(frit_session *session, const held_variable *held, const char *name,
                            const frit_tensor *given, frit_tensor *copy) {
    gpu_queue own, *queue = held->device ? &own : NULL;
    if (queue) TRY(gpu_begin(held->device, NULL, queue));
    frit_error *error = device_admit(queue, given ? given : copy, "the value of variable", name);
    if (queue && !error) error = take_variables_turn(session, queue);
    if (!error)
        error = given ? device_copy_dense(queue, given, held->value.data, queue)
                      : copy_to_output(queue, &held->value, copy, name, session->allocator);
    return queue ? gpu_end(queue, error) : error;
}

/* It cannot fail, and also removes one that was only half made. */
static void remove_unclaimed(session_variables *all) {
    int kept = 0;
    EACH (name, all->names) {
        held_variable *held = held_as(all, *name);
        if (held && held->claims) {
            all->names.at[kept++] = *name;
            continue;
        }
        if (!held) continue;
        free_data(held);
        map_put_name(all->memory, &all->by_name, *name, NULL);
    }
    all->names.count = kept;
}

static void make_missing(void *context) {
    const access *request = context;
    EACH (value, request->values)
        if (!held_as(&request->session->variables, value->name))
            make_variable(request->session, value->name, &value->tensor);
}

/* All that can fail comes before any value is overwritten. */
static void adopt(void *context) {
    const access *request = context;
    session_variables *all = &request->session->variables;
    named_value_list given = request->values;
    EACH (value, given) find_fitting(all, value->name, &value->tensor);
    frit_error *error = arena_try(all->memory, make_missing, context);
    if (error) remove_unclaimed(all);
    fail_on(all->memory, error);
    EACH (value, given) held_as(all, value->name)->claims++;
    if (!request->overwrites) return;
    EACH (value, given)
        fail_on(all->memory, exchange(request->session, held_as(all, value->name), value->name,
                                      &value->tensor, NULL));
}

frit_error *session_claim_variables(frit_session *session, named_value_list given,
                                    bool overwrites) {
    if (!given.count) return NULL;
    return with_variables(adopt, (access){session, .values = given, .overwrites = overwrites});
}

static void unclaim(void *context) {
    const access *request = context;
    session_variables *all = &request->session->variables;
    EACH (name, request->names) held_as(all, *name)->claims--;
    remove_unclaimed(all);
}

void session_unclaim_variables(frit_session *session, string_list names) {
    frit_error_free(with_variables(unclaim, (access){session, .names = names}));
}

typedef struct move {
    held_variable *held;
    gpu_queue queue;
    arena *memory;
    void *data;
} move;

static void upload(void *context) {
    move *job = context;
    const frit_tensor *value = &job->held->value;
    job->data = gpu_blob(job->memory, &job->queue, tensor_dense_bytes(value))->data;
    fail_on(job->memory, device_copy_dense(&job->queue, value, job->data, true));
}

static void move_to_gpu(session_variables *all, held_variable *held, gpu *device) {
    move job = {held, .memory = arena_new_within(all->memory)};
    frit_error *error = gpu_begin_loading(device, &job.queue);
    if (!error) error = gpu_end(&job.queue, arena_try(job.memory, upload, &job));
    arena_free(error ? job.memory : held->memory);
    fail_on(all->memory, error);
    held->memory = job.memory;
    held->value.data = job.data;
    held->value.on_device = true;
    held->device = device;
}

static void place(void *context) {
    const access *request = context;
    session_variables *all = &request->session->variables;
    EACH (name, request->names) {
        const held_variable *held = held_as(all, *name);
        if (!held->is_placed || held->device == request->device) continue;
        fail(all->memory, FRIT_UNSUPPORTED,
             "variable \"%s\" is on device \"%s\" in the session, and models on two devices "
             "cannot share it",
             *name,
             held->device ? arena_format(all->memory, "cuda:%d", held->device->number) : "cpu");
    }
    EACH (name, request->names) {
        held_variable *held = held_as(all, *name);
        if (held->device != request->device) move_to_gpu(all, held, request->device);
        held->is_placed = true;
    }
}

frit_error *session_place_variables(frit_session *session, string_list names, gpu *device) {
    return with_variables(place, (access){session, .names = names, .device = device});
}

const frit_tensor *variable_on_host(frit_session *session, const char *name, arena *owner) {
    const held_variable *held = held_as(&session->variables, name);
    if (!held->device) return &held->value;
    frit_tensor *copy = NEW(owner, frit_tensor);
    tensor_free_with(owner, copy);
    fail_on(owner, exchange(session, held, name, NULL, copy));
    return copy;
}

frit_error *session_variable_data(frit_session *session, const char *name, void **out) {
    TRY(long_lock_take(&session->variables.lock, NULL));
    const frit_tensor *value = map_get_name(&session->variables.by_name, name);
    *out = value->data;
    long_lock_release(&session->variables.lock);
    return NULL;
}

const char *frit_session_variable(frit_session *session, int index) {
    if (!session) return NULL;
    session_variables *all = &session->variables;
    if (!long_lock_take_quietly(&all->lock)) return NULL;
    const char *name = index >= 0 && index < all->names.count ? all->names.at[index] : NULL;
    long_lock_release(&all->lock);
    return name;
}

static void read_variable(void *context) {
    const access *request = context;
    fail_on(request->session->variables.memory,
            exchange(request->session, find_variable(request), request->name, NULL, request->copy));
}

frit_error *frit_session_read(frit_session *session, const char *variable, frit_tensor *out_value) {
    return with_variables(read_variable, (access){session, variable, .copy = out_value});
}

static void write_variable(void *context) {
    const access *request = context;
    const char *fault = tensor_fault_anywhere(request->given);
    if (fault)
        fail(request->session->variables.memory, FRIT_BAD_INPUT, "the variable's new value %s",
             fault);
    fail_on(request->session->variables.memory, exchange(request->session, find_variable(request),
                                                         request->name, request->given, NULL));
}

frit_error *frit_session_write(frit_session *session, const char *variable,
                               const frit_tensor *value) {
    if (!value) return error_new(FRIT_BAD_INPUT, "the variable's new value is NULL");
    return with_variables(write_variable, (access){session, variable, value});
}
