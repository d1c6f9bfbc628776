/* Sessions: their models, their operators and their variables. */
#include "base/tensor.h"
#include "ops/builtin.h"
#include "ops/registered.h"
#include "runtime/ports.h"
#include "session/model.h"

#include <stdlib.h>
#include <string.h>

const char *frit_version(void) { return FRIT_VERSION; }

frit_session *frit_session_new(void) {
    frit_session *session = malloc(sizeof *session);
    if (!session) return NULL;
    *session =
        (frit_session){arena_new(), PTHREAD_MUTEX_INITIALIZER, .operators = builtin_operators()};
    if (session->memory) return session;
    free(session);
    return NULL;
}

void frit_session_free(frit_session *session) {
    if (!session) return;
    EACH (model, session->models) model_free(*model);
    arena_free(session->memory);
    free(session);
}

static frit_error *with_lock(frit_session *session, void (*work)(void *), void *context) {
    if (!session) return error_no_memory();
    pthread_mutex_lock(&session->lock);
    frit_error *error = arena_try(session->memory, work, context);
    pthread_mutex_unlock(&session->lock);
    return error;
}

static frit_model *find_model(const frit_session *session, const char *id) {
    EACH (model, session->models)
        if (id && (*model)->id && !strcmp((*model)->id, id)) return *model;
    return NULL;
}

frit_model *frit_session_find(frit_session *session, const char *id) {
    if (!session) return NULL;
    pthread_mutex_lock(&session->lock);
    frit_model *model = find_model(session, id);
    pthread_mutex_unlock(&session->lock);
    return model;
}

static void list_model(void *context) {
    frit_model *model = context;
    frit_session *session = model->session;
    if (find_model(session, model->id))
        fail(session->memory, FRIT_BAD_INPUT, "the session already has a model with id \"%s\"",
             model->id);
    PUSH(session->memory, session->models, model);
}

static frit_error *add_model(frit_session *session, const frit_graph *graph,
                             const frit_loops *loops, const frit_options *options,
                             frit_model **out_model) {
    frit_model *model = NULL;
    frit_error *error = session && (graph || loops)
                            ? model_new(session, graph, loops, options, &model)
                            : error_no_memory();
    if (!error) error = with_lock(session, list_model, model);
    if (error) model_free(model);
    if (out_model) *out_model = error ? NULL : model;
    return error;
}

frit_error *frit_session_add(frit_session *session, const frit_graph *graph,
                             const frit_options *options, frit_model **out_model) {
    return add_model(session, graph, NULL, options, out_model);
}

frit_error *frit_session_add_loops(frit_session *session, const frit_loops *loops,
                                   const frit_options *options, frit_model **out_model) {
    return add_model(session, NULL, loops, options, out_model);
}

typedef struct new_operator {
    frit_session *session;
    const char *domain, *name;
    const frit_loops *loops;
} new_operator;

static void register_operator(void *context) {
    const new_operator *op = context;
    frit_session *session = op->session;
    session->operators =
        registry_with_loops(session->operators, op->domain, op->name, op->loops, session->memory);
}

frit_error *frit_session_register_loops(frit_session *session, const char *domain, const char *name,
                                        const frit_loops *loops) {
    return with_lock(session, register_operator, &(new_operator){session, domain, name, loops});
}

typedef struct variable_access {
    frit_session *session;
    const char *name;
    const frit_tensor *given;
    const blob *initial;
    frit_tensor *copy;
    void *data;
} variable_access;

/* The variable, which must have the dtype and shape of `given` if that is set. */
static frit_tensor *find_variable(const variable_access *access) {
    arena *memory = access->session->memory;
    frit_tensor *value =
        access->name ? map_get_name(&access->session->variables, access->name) : NULL;
    if (!value)
        fail(memory, FRIT_BAD_INPUT, "the session has no variable \"%s\"",
             access->name ? access->name : "");
    if (access->given &&
        strcmp(tensor_describe(value).chars, tensor_describe(access->given).chars) != 0)
        fail(memory, FRIT_BAD_INPUT, "variable \"%s\" is %s in the session, not %s", access->name,
             tensor_describe(value).chars, tensor_describe(access->given).chars);
    return value;
}

static void provide_variable(void *context) {
    variable_access *access = context;
    frit_session *session = access->session;
    if (!map_get_name(&session->variables, access->name)) {
        frit_tensor *value = arena_copy(session->memory, access->given, 1, sizeof *value);
        value->data = access->initial->data;
        value->data = tensor_to_blob(session->memory, value)->data;
        map_put_name(session->memory, &session->variables,
                     arena_string(session->memory, access->name), value);
    }
    access->data = find_variable(access)->data;
}

frit_error *session_variable_data(frit_session *session, const program_variable *wanted,
                                  void **out) {
    variable_access access = {session, wanted->name, &wanted->form, wanted->initial};
    frit_error *error = with_lock(session, provide_variable, &access);
    *out = access.data;
    return error;
}

static void read_variable(void *context) {
    const variable_access *access = context;
    fail_on(access->session->memory,
            copy_to_output(find_variable(access), access->copy, access->name));
}

frit_error *frit_session_read(frit_session *session, const char *name, frit_tensor *out_value) {
    return with_lock(session, read_variable, &(variable_access){session, name, .copy = out_value});
}

static void write_variable(void *context) {
    const variable_access *access = context;
    const char *fault = tensor_fault(access->given);
    if (fault) fail(access->session->memory, FRIT_BAD_INPUT, "the variable's new value %s", fault);
    tensor_copy_dense(access->given, find_variable(access)->data);
}

frit_error *frit_session_write(frit_session *session, const char *name, const frit_tensor *value) {
    return with_lock(session, write_variable, &(variable_access){session, name, value});
}
