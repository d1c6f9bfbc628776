/* Holding a node against its operator's tables. */
#include "graph/operator.h"

#include "loop/control.h"

#include <string.h>

/* ---- Names ---- */

static const char *name_in(const void *table, size_t entry_size, int position) {
    return *(const char *const *)((const char *)table + (size_t)position * entry_size);
}

static string_list names_in(arena *memory, const void *table, size_t entry_size, int capacity) {
    string_list names = {0};
    for (int i = 0; i < capacity; i++) {
        const char *name = name_in(table, entry_size, i);
        if (name) PUSH(memory, names, name);
    }
    return names;
}

/* The names of a table whose entries each begin with one. */
#define NAMES_IN(memory, table)                                                                    \
    names_in(memory, (const void *)(table), sizeof *(table), COUNT_OF(table))

/* The position of a name in such a table, which fails if there is none. */
#define POSITION_IN(memory, table, what, name)                                                     \
    position_in(memory, (const void *)(table), sizeof *(table), COUNT_OF(table), what, name)

static int position_in(arena *memory, const void *table, size_t entry_size, int capacity,
                       const char *what, const char *name) {
    for (int i = 0; i < capacity; i++)
        if (same_string(name_in(table, entry_size, i), name)) return i;
    fail(memory, FRIT_BAD_MODEL, "there is no %s \"%s\"; Frit knows: %s", what, name,
         joined_names(memory, names_in(memory, table, entry_size, capacity)));
}

int find_name(string_list names, const char *name) {
    for (int i = 0; i < names.count; i++)
        if (same_string(names.at[i], name)) return i;
    return -1;
}

/* ---- Ports ---- */

int input_position(arena *memory, const op_def *def, const char *name) {
    return POSITION_IN(memory, def->inputs, "input", name);
}

int output_position(arena *memory, const op_def *def, const char *name) {
    return POSITION_IN(memory, def->outputs, "output", name);
}

const char *input_text(arena *memory, const input_def *input) {
    bool optional = input->use == FRIT_OPTIONAL || input->use == FRIT_OPTIONAL_VARIADIC;
    return arena_format(memory, "%s%s%s", input->name, optional ? "?" : "",
                        input->use >= FRIT_VARIADIC ? "..." : "");
}

const input_def *input_at(const op_def *def, int position) {
    for (int i = 0; i < FRIT_MAX_PORTS && def->inputs[i].name; i++)
        if (i == position || def->inputs[i].use >= FRIT_VARIADIC) return &def->inputs[i];
    return NULL;
}

const char *declared_input(const frit_node *node, int position) {
    const string_list *names = &node->ports.inputs;
    return position < names->count ? names->at[position]
           : node->ports.variadic  ? LAST(*names)
                                   : NULL;
}

variable_access variable_access_at(const frit_node *node, const op_def *def, int position) {
    frit_value value = node_input(node, position);
    const input_def *input =
        value && value->kind == VALUE_VARIABLE ? input_at(def, position) : NULL;
    if (!input) return READS_FIRST;
    if (!input->lists) return input->access;
    int first = (int)(input - def->inputs), length = (node->inputs.count - first) / input->lists;
    return position - first < length * (input->lists - 1) ? input->access : READS_FIRST;
}

int updating_output(const op_def *def, int position) {
    const input_def *input = input_at(def, position);
    return input->lists ? position - (int)(input - def->inputs) : position;
}

static void place_inputs(op_call *call, buffer *const connected[]) {
    const frit_node *node = call->node;
    arena *memory = call->r->memory;
    string_list ports = NAMES_IN(memory, call->def->inputs);
    int last = ports.count - 1;
    bool variadic = ports.count && call->def->inputs[last].use >= FRIT_VARIADIC;
    call->in = NEW_ARRAY(memory, buffer *, FRIT_MAX_PORTS + node->inputs.count);
    call->input_count = ports.count - variadic;
    for (int i = 0; i < node->inputs.count; i++) {
        const char *name = declared_input(node, i);
        int place = name ? input_position(memory, call->def, name) : i;
        if (variadic && place >= last) {
            if (!connected[i]) REJECT(call, "a value of input \"%s\" is missing", ports.at[last]);
            place = call->input_count++;
        } else if (place > last) {
            REJECT(call, "it has %d inputs, but takes at most %d: %s", node->inputs.count,
                   ports.count, joined_names(memory, ports));
        } else if (call->in[place]) {
            REJECT(call, "input \"%s\" is connected twice", ports.at[place]);
        }
        call->in[place] = connected[i];
    }
    for (int i = 0; i < ports.count; i++) {
        frit_port_use use = call->def->inputs[i].use;
        if (!call->in[i] && (use == FRIT_REQUIRED || use == FRIT_VARIADIC))
            REJECT(call, "input \"%s\" is not connected", ports.at[i]);
    }
}

static const char *dtype_names(arena *memory, unsigned types) {
    string_list names = {0};
    for (frit_dtype dtype = 0; dtype < DTYPE_INDEX; dtype++)
        if (types & DTYPE_BIT(dtype)) PUSH(memory, names, dtype_name(dtype));
    return joined_names(memory, names);
}

/* Without `insists`, it only tells whether the implementation takes each of them. */
static bool check_dtypes(op_call *call, bool insists) {
    const input_def *input = call->def->inputs, *decider = NULL;
    for (int i = 0; i < call->input_count; i++, input += input->use < FRIT_VARIADIC) {
        if (!call->in[i] || !call->in[i]->dtype) continue;
        frit_dtype dtype = call->in[i]->dtype;
        const container *held = call->in[i]->contents;
        if (input->kinds == ONLY_SEQUENCES ? !held || !held->items.sequence : held && !input->kinds)
            REJECT(call, "input \"%s\" must be a %s", input->name,
                   input->kinds ? "sequence" : "tensor");
        unsigned allowed = input->types ? input->types : call->def->types;
        if (!(allowed & DTYPE_BIT(dtype))) {
            if (!insists) return false;
            REJECT(call, "input \"%s\" is %s; expected one of: %s", input->name, dtype_name(dtype),
                   dtype_names(call->r->memory, allowed));
        }
        if (input->types) continue;
        if (!decider) {
            decider = input;
            call->dtype = dtype;
        } else if (dtype != call->dtype) {
            REJECT(call, "input \"%s\" is %s, but \"%s\" is %s; Cast one of them", input->name,
                   dtype_name(dtype), decider->name, dtype_name(call->dtype));
        }
    }
    return true;
}

buffer *call_output(const op_call *call, buffer_list given, frit_value output) {
    const string_list *names = &call->node->ports.outputs;
    int position = output->position;
    if (position < names->count && names->at[position])
        position = output_position(call->r->memory, node_def(call->node, call->scope->operators),
                                   names->at[position]);
    if (position >= given.count)
        REJECT(call, "%d outputs are asked of it, but it gives %d", position + 1, given.count);
    return given.at[position];
}

/* ---- Attributes ---- */

const frit_attribute_def *find_attribute_def(const op_def *def, const char *name) {
    for (int i = 0; def && i < FRIT_MAX_ATTRIBUTES; i++)
        if (same_string(def->attributes[i].name, name)) return &def->attributes[i];
    return NULL;
}

static const frit_attribute_def *attribute_def_of(const op_call *call, const char *name) {
    return &call->def->attributes[POSITION_IN(call->r->memory, call->def->attributes, "attribute",
                                              name)];
}

int64_t attribute_int(const op_call *call, const char *name) {
    const frit_attribute_def *def = attribute_def_of(call, name);
    const attribute *given = node_attribute(call->node, name);
    if (!given) return (int64_t)def->fallback;
    if (def->kind != FRIT_ATTR_STRING) return given->whole;
    return POSITION_IN(call->r->memory, def->choices, name, given->string);
}

double attribute_float(const op_call *call, const char *name) {
    const attribute *given = node_attribute(call->node, name);
    return given ? attribute_real(given) : attribute_def_of(call, name)->fallback;
}

const char *attribute_kind_name(frit_attribute_kind kind) {
    static const char *const names[] = {"an int",         "a float",          "a string",
                                        "a list of ints", "a list of floats", "a list of strings",
                                        "a tensor",       "a graph",          "of another kind"};
    return names[(unsigned)kind < FRIT_ATTR_OTHER ? kind : FRIT_ATTR_OTHER];
}

static void check_attributes(const op_call *call) {
    EACH (given, call->node->attributes) {
        frit_attribute_kind kind = attribute_def_of(call, given->name)->kind;
        if (given->kind != kind && !(given->kind == FRIT_ATTR_INT && kind == FRIT_ATTR_FLOAT))
            REJECT(call, "attribute \"%s\" is %s; expected %s", given->name,
                   attribute_kind_name(given->kind), attribute_kind_name(kind));
        if (attribute_def_of(call, given->name)->choices[0]) attribute_int(call, given->name);
    }
    for (int i = 0; i < FRIT_MAX_ATTRIBUTES; i++) {
        const frit_attribute_def *def = &call->def->attributes[i];
        if (def->required && !node_attribute(call->node, def->name))
            REJECT(call, "attribute \"%s\" is not set", def->name);
    }
}

/* ---- Choosing an implementation ---- */

static bool is_composing(const op_call *call, const op_def *def) {
    EACH (outer, call->scope->composing)
        if (*outer == def) return true;
    return false;
}

static def_list implementations(const op_call *call) {
    arena *memory = call->r->memory;
    const frit_node *node = call->node;
    if (node->own_def) return (def_list){(const op_def **)&node->own_def, 1};
    const char *domain = domain_of(node_def(node, call->scope->operators));
    def_list all = registry_named(call->scope->operators, node->type), allowed = {0};
    string_list engines = {0};
    EACH (def, all) {
        if (strcmp(domain_of(*def), domain) != 0 || is_composing(call, *def)) continue;
        PUSH(memory, engines, (*def)->package ? (*def)->package : engine_of(*def));
        if (!node->engine || same_string(node->engine, engine_of(*def)) ||
            same_string(node->engine, (*def)->package))
            PUSH(memory, allowed, *def);
    }
    if (!engines.count) REJECT(call, "the operator is composed of itself");
    if (!allowed.count)
        fail(memory, FRIT_BAD_INPUT, "it is pinned to \"%s\", but the operator comes only from: %s",
             node->engine, joined_names(memory, engines));
    return allowed;
}

void call_bind(op_call *call, buffer *const connected[]) {
    def_list choices = implementations(call);
    EACH (def, choices) {
        call->def = *def;
        place_inputs(call, connected);
        if (check_dtypes(call, def == &LAST(choices))) break;
    }
    if (!call->def->checks_own_attributes) check_attributes(call);
}

void call_build(op_call *call) {
    (call->def->pointwise ? lower_pointwise : call->def->lower)(call);
    EACH (output, call->out) *output = with_shallow_sizes(*output);
}

void leave_undecided(routine *r, const char *lacking) {
    r->undecided = true;
    fail(r->memory, FRIT_UNSUPPORTED, "%s is not known", lacking);
}
