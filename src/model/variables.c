/* A session's variables: making, reading and writing them. */
#include "model/session.h"
#include "runtime/ports.h"

#include <string.h>

typedef struct held_variable {
    frit_tensor value; /* first, so that it leads back here */
    arena *memory;     /* of its data */
    int claims;
} held_variable;

typedef struct access {
    frit_session *session;
    const char *name;
    const frit_tensor *given;
    frit_tensor *copy;
    named_value_list values;
    bool overwrites;
    string_list names;
} access;

static frit_error *with_variables(void (*work)(void *), access request) {
    TRY(session_check(request.session));
    session_variables *all = &request.session->variables;
    if (!request.name) request.name = "";
    pthread_mutex_lock(&all->lock);
    frit_error *error = arena_try(all->memory, work, &request);
    pthread_mutex_unlock(&all->lock);
    return error;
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

static frit_tensor *find_variable(const access *request) {
    session_variables *all = &request->session->variables;
    frit_tensor *value = find_fitting(all, request->name, request->given);
    if (!value)
        fail(all->memory, FRIT_BAD_INPUT, "the session has no variable \"%s\"", request->name);
    return value;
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
    held->memory = arena_new_within(all->memory);
    held->value.data =
        blob_new_from(held->memory, session->allocator, tensor_dense_bytes(initial))->data;
    tensor_copy_dense(initial, held->value.data);
    PUSH(all->memory, all->names, arena_string(all->memory, name));
    map_put_name(all->memory, &all->by_name, LAST(all->names), held);
}

static held_variable *held_as(const session_variables *all, const char *name) {
    return map_get_name(&all->by_name, name);
}

/* All that can fail comes before any value is overwritten. */
static void adopt(void *context) {
    const access *request = context;
    session_variables *all = &request->session->variables;
    named_value_list given = request->values;
    EACH (value, given) find_fitting(all, value->name, &value->tensor);
    EACH (value, given)
        if (!map_get_name(&all->by_name, value->name))
            make_variable(request->session, value->name, &value->tensor);
    EACH (value, given) held_as(all, value->name)->claims++;
    if (!request->overwrites) return;
    EACH (value, given)
        tensor_copy_dense(&value->tensor, find_fitting(all, value->name, NULL)->data);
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

void session_unclaim_variables(frit_session *session, string_list names) {
    frit_error_free(with_variables(unclaim, (access){session, .names = names}));
}

void *session_variable_data(frit_session *session, const char *name) {
    pthread_mutex_lock(&session->variables.lock);
    const frit_tensor *value = map_get_name(&session->variables.by_name, name);
    pthread_mutex_unlock(&session->variables.lock);
    return value->data;
}

const char *frit_session_variable(frit_session *session, int index) {
    if (!session) return NULL;
    session_variables *all = &session->variables;
    pthread_mutex_lock(&all->lock);
    const char *name = index >= 0 && index < all->names.count ? all->names.at[index] : NULL;
    pthread_mutex_unlock(&all->lock);
    return name;
}

static void read_variable(void *context) {
    const access *request = context;
    fail_on(request->session->variables.memory,
            copy_to_output(find_variable(request), request->copy, request->name,
                           request->session->allocator));
}

frit_error *frit_session_read(frit_session *session, const char *variable, frit_tensor *out_value) {
    return with_variables(read_variable, (access){session, variable, .copy = out_value});
}

static void write_variable(void *context) {
    const access *request = context;
    const char *fault = tensor_fault(request->given);
    if (fault)
        fail(request->session->variables.memory, FRIT_BAD_INPUT, "the variable's new value %s",
             fault);
    tensor_copy_dense(request->given, find_variable(request)->data);
}

frit_error *frit_session_write(frit_session *session, const char *variable,
                               const frit_tensor *value) {
    return with_variables(write_variable, (access){session, variable, value});
}
