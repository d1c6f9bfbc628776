/* The operators and passes that there are, as JSON. */
#include "base/json.h"
#include "graph/operator.h"
#include "passes/pipeline.h"

#include <limits.h>

static void add_operator(json entry, const op_def *def) {
    json_text(entry, "name", def->name);
    json_text(entry, "domain", domain_of(def));
    json inputs = json_list(entry, "inputs"), outputs = json_list(entry, "outputs"),
         attributes = json_list(entry, "attributes");
    for (int i = 0; i < FRIT_MAX_PORTS && def->inputs[i].name; i++)
        json_text(inputs, NULL, input_text(entry.memory, &def->inputs[i]));
    for (int i = 0; i < FRIT_MAX_PORTS && def->outputs[i]; i++)
        json_text(outputs, NULL, def->outputs[i]);
    for (int i = 0; i < FRIT_MAX_ATTRIBUTES && def->attributes[i].name; i++)
        json_text(attributes, NULL, def->attributes[i].name);
    json_text(entry, "engine", engine_of(def));
    json_text(entry, "package", def->package);
    json_text(entry, "doc", def->doc);
    json dtypes = json_list(entry, "dtypes");
    for (frit_dtype dtype = 1; dtype < CHAR_BIT * sizeof def->types; dtype++)
        if (def->types & DTYPE_BIT(dtype) && frit_dtype_name(dtype))
            json_text(dtypes, NULL, frit_dtype_name(dtype));
}

static void add_pass(json list, const char *name, const char *package) {
    json entry = json_table(list, NULL);
    json_text(entry, "name", name);
    json_text(entry, "package", package);
}

typedef struct description {
    arena *memory;
    char *text;
} description;

static void describe(void *context) {
    description *job = context;
    const op_registry *operators = current_operators(job->memory);
    string_list names = {0}, builtins = builtin_pass_names(job->memory);
    EACH (def, operators->defs)
        if (registry_named(operators, (*def)->name).at[0] == *def)
            PUSH(job->memory, names, (*def)->name);
    sort_names(names);
    json whole = json_new(job->memory), list = json_list(whole, "operators"),
         passes = json_list(whole, "passes");
    EACH (name, names) {
        def_list namesakes = registry_named(operators, *name);
        EACH (def, namesakes) add_operator(json_table(list, NULL), *def);
    }
    EACH (item, operators->passes) add_pass(passes, item->pass->name, item->package);
    EACH (name, builtins) add_pass(passes, *name, NULL);
    job->text = json_finish(whole);
}

frit_error *frit_registry_describe(char **out_json) {
    description job = {arena_new()};
    frit_error *error = arena_try(job.memory, describe, &job);
    arena_free(job.memory);
    *out_json = job.text;
    return error;
}
