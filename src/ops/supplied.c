/* Checking what a package says of an operator, and making a definition of it. */
#include "ops/supplied.h"

#include <string.h>

static void check_form(arena *memory, const frit_operator *source) {
    if (!*source->name || strchr(source->name, '.'))
        fail(memory, FRIT_BAD_INPUT, "expected a name with no dot");
    if (!!source->expression + !!source->compose + !!source->kernel != 1 ||
        !source->kernel != !source->shape)
        fail(memory, FRIT_BAD_INPUT,
             "it needs exactly one of: an expression, a composition, or a kernel with a shape "
             "function");
    if (source->has_effects && source->expression)
        fail(memory, FRIT_BAD_INPUT, "an expression cannot have effects");
    for (int i = 0; i < FRIT_MAX_PORTS && source->inputs[i].name; i++) {
        if (i && source->inputs[i - 1].use >= FRIT_VARIADIC)
            fail(memory, FRIT_BAD_INPUT, "only its last input can be variadic");
        for (int earlier = 0; earlier < i; earlier++)
            if (!strcmp(source->inputs[earlier].name, source->inputs[i].name))
                fail(memory, FRIT_BAD_INPUT, "it has two inputs \"%s\"", source->inputs[i].name);
    }
}

static op_def own_signature(const frit_operator *source) {
    op_def def = {.types = source->expression ? PLAIN_DTYPES : ALL_DTYPES,
                  .axes = source->expression ? AXES_OF_ALL : AXES_CHANGE};
    for (int i = 0; i < FRIT_MAX_PORTS && source->inputs[i].name; i++)
        def.inputs[i] =
            (input_def){source->inputs[i].name, source->inputs[i].dtypes, source->inputs[i].use};
    memcpy((void *)def.outputs, (const void *)source->outputs, sizeof def.outputs);
    memcpy(def.attributes, source->attributes, sizeof def.attributes);
    return def;
}

static void add_item(text *out, int position, const char *name, const char *suffix) {
    text_add(out, "%s%s%s", position ? ", " : "", name, suffix);
}

/* Each part of a signature as text, which is empty if it is left out. */
static const char *inputs_text(arena *memory, const op_def *def) {

    text out = {memory};
    for (int i = 0; i < FRIT_MAX_PORTS && def->inputs[i].name; i++)
        add_item(&out, i, input_text(memory, &def->inputs[i]), "");
    return text_chars(&out);
}

static const char *outputs_text(arena *memory, const op_def *def) {
    text out = {memory};
    for (int i = 0; i < FRIT_MAX_PORTS && def->outputs[i]; i++)
        add_item(&out, i, def->outputs[i], "");
    return text_chars(&out);
}

static const char *attributes_text(arena *memory, const op_def *def) {
    text out = {memory};
    for (int i = 0; i < FRIT_MAX_ATTRIBUTES && def->attributes[i].name; i++)
        add_item(&out, i, def->attributes[i].name,
                 arena_format(memory, " (%s)", attribute_kind_name(def->attributes[i].kind)));
    return text_chars(&out);
}

static void check_signature(arena *memory, const op_def *own, const op_def *namesake) {
    static const struct {
        const char *name;
        const char *(*as_text)(arena *, const op_def *);
    } parts[] = {
        {"inputs", inputs_text}, {"outputs", outputs_text}, {"attributes", attributes_text}};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const char *given = parts[i].as_text(memory, own),
                   *known = parts[i].as_text(memory, namesake);
        if (*given && strcmp(given, known) != 0)
            fail(memory, FRIT_BAD_INPUT,
                 "its signature clashes with that of %s%s: its %s are [%s], not [%s]",
                 namesake->package ? "package " : "the built-in",
                 namesake->package ? namesake->package : "", parts[i].name, given, known);
    }
}

const op_def *supplied_operator(arena *owner, const frit_operator *source, const char *package,
                                const op_def *namesake) {
    check_form(owner, source);
    op_def def = own_signature(source);
    if (namesake) {
        check_signature(owner, &def, namesake);
        for (int i = 0; i < FRIT_MAX_ATTRIBUTES; i++)
            if (namesake->attributes[i].kind == FRIT_ATTR_GRAPH || namesake->checks_own_attributes)
                fail(owner, FRIT_UNSUPPORTED, "an operator with subgraphs cannot be replaced");
        def = *namesake;
        if (namesake->package) def.types = ALL_DTYPES;
        if (namesake->pointwise) def.axes = AXES_OF_ALL;
    }
    if (!def.outputs[0] && !source->has_effects) fail(owner, FRIT_BAD_INPUT, "it has no outputs");
    if (source->expression &&
        (!def.inputs[0].name || def.inputs[0].use % FRIT_VARIADIC || def.outputs[1]))
        fail(owner, FRIT_BAD_INPUT, "an expression needs its first input, and gives one output");
    if (source->dtypes) def.types = source->dtypes;
    def.name = source->name;
    def.domain = source->domain;
    def.package = package;
    def.calls_library = false;
    def.has_effects = source->has_effects;
    def.pointwise = NULL;
    def.lower = lower_supplied;
    return arena_copy(owner, &(supplied_def){def, source}, 1, sizeof(supplied_def));
}
