/* Finding operators, and holding a node against its operator's tables. */
#include "graph/operator.h"

#include <string.h>

static const op_def *find_among_own(const op_registry *operators, const char *domain,
                                    const char *type) {
    for (const op_def *const *family = operators->families; *family; family++)
        for (const op_def *def = *family; def->name; def++)
            if (!strcmp(def->name, type) &&
                (!domain || !strcmp(domain, def->domain ? def->domain : "")))
                return def;
    return NULL;
}

const op_def *registry_find(const op_registry *operators, const char *domain, const char *type) {
    const op_def *earliest = NULL;
    for (; operators; operators = operators->extends) {
        const op_def *def = find_among_own(operators, domain, type);
        if (def) earliest = def;
    }
    return earliest;
}

/* ---- Names ---- */

static string_list names_in(arena *memory, const void *table, size_t entry_size, int capacity) {
    string_list names = {0};
    for (int i = 0; i < capacity; i++) {
        const char *name = *(const char *const *)((const char *)table + (size_t)i * entry_size);
        if (name) PUSH(memory, names, name);
    }
    return names;
}

/* The names of a table whose entries each begin with one. */
#define NAMES_IN(call, table)                                                                      \
    names_in((call)->r->memory, (const void *)(table), sizeof *(table), COUNT_OF(table))

static const char *joined(arena *memory, string_list names) {
    text out = {memory};
    EACH (name, names) text_add(&out, "%s%s", name == names.at ? "" : ", ", *name);
    return names.count ? text_chars(&out) : "none";
}

static int position_of(const op_call *call, string_list names, const char *what, const char *name) {
    for (int i = 0; i < names.count; i++)
        if (!strcmp(names.at[i], name)) return i;
    REJECT(call, "there is no %s \"%s\"; Frit knows: %s", what, name,
           joined(call->r->memory, names));
}

/* ---- Ports ---- */

static void place_inputs(op_call *call, buffer *const connected[]) {
    const frit_node *node = call->node;
    string_list ports = NAMES_IN(call, call->def->inputs);
    int last = ports.count - 1;
    bool variadic = ports.count && call->def->inputs[last].use >= PORT_VARIADIC;
    call->in = NEW_ARRAY(call->r->memory, buffer *, MAX_PORTS + node->inputs.count);
    call->input_count = ports.count - variadic;
    for (int i = 0; i < node->inputs.count; i++) {
        const char *name = node->inputs.at[i].port;
        int place = name ? position_of(call, ports, "input", name) : i;
        if (variadic && place >= last) {
            if (!connected[i]) REJECT(call, "a value of input \"%s\" is missing", ports.at[last]);
            place = call->input_count++;
        } else if (place > last) {
            REJECT(call, "it has %d inputs, but takes at most %d: %s", node->inputs.count,
                   ports.count, joined(call->r->memory, ports));
        } else if (call->in[place]) {
            REJECT(call, "input \"%s\" is connected twice", name ? name : ports.at[place]);
        }
        call->in[place] = connected[i];
    }
    for (int i = 0; i < ports.count; i++) {
        port_use use = call->def->inputs[i].use;
        if (!call->in[i] && (use == PORT_REQUIRED || use == PORT_VARIADIC))
            REJECT(call, "input \"%s\" is not connected", ports.at[i]);
    }
}

static const char *dtype_names(arena *memory, unsigned types) {
    string_list names = {0};
    for (frit_dtype dtype = 0; dtype < DTYPE_INDEX; dtype++)
        if (types & DTYPE_BIT(dtype)) PUSH(memory, names, dtype_name(dtype));
    return joined(memory, names);
}

static void check_dtypes(op_call *call) {
    const input_def *input = call->def->inputs, *decider = NULL;
    for (int i = 0; i < call->input_count; i++, input += input->use < PORT_VARIADIC) {
        if (!call->in[i]) continue;
        frit_dtype dtype = call->in[i]->dtype;
        unsigned allowed = input->types ? input->types : call->def->types;
        if (!(allowed & DTYPE_BIT(dtype)))
            REJECT(call, "input \"%s\" is %s; expected one of: %s", input->name, dtype_name(dtype),
                   dtype_names(call->r->memory, allowed));
        if (input->types) continue;
        if (!decider) {
            decider = input;
            call->dtype = dtype;
        } else if (dtype != call->dtype) {
            REJECT(call, "input \"%s\" is %s, but \"%s\" is %s; Cast one of them", input->name,
                   dtype_name(dtype), decider->name, dtype_name(call->dtype));
        }
    }
}

buffer *call_output(const op_call *call, frit_value output) {
    int position = output->position;
    if (output->port)
        position = position_of(call, NAMES_IN(call, call->def->outputs), "output", output->port);
    if (position >= call->out.count)
        REJECT(call, "%d outputs are asked of it, but it gives %d", position + 1, call->out.count);
    return call->out.at[position];
}

/* ---- Attributes ---- */

static const attribute_def *attribute_def_of(const op_call *call, const char *name) {
    string_list names = NAMES_IN(call, call->def->attributes);
    return &call->def->attributes[position_of(call, names, "attribute", name)];
}

int64_t attribute_int(const op_call *call, const char *name) {
    const attribute_def *def = attribute_def_of(call, name);
    const attribute *given = node_attribute(call->node, name);
    if (!given) return (int64_t)def->fallback;
    if (def->kind != ATTRIBUTE_STRING) return given->whole;
    return position_of(call, NAMES_IN(call, def->choices), name, given->string);
}

double attribute_float(const op_call *call, const char *name) {
    const attribute *given = node_attribute(call->node, name);
    if (!given) return attribute_def_of(call, name)->fallback;
    return given->kind == ATTRIBUTE_INT ? (double)given->whole : given->real;
}

static void check_attributes(const op_call *call) {
    static const char *const kinds[] = {"an int",         "a float",          "a string",
                                        "a list of ints", "a list of floats", "a tensor",
                                        "a graph",        "of another kind"};
    EACH (given, call->node->attributes) {
        attribute_kind kind = attribute_def_of(call, given->name)->kind;
        if (given->kind != kind && !(given->kind == ATTRIBUTE_INT && kind == ATTRIBUTE_FLOAT))
            REJECT(call, "attribute \"%s\" is %s; expected %s", given->name, kinds[given->kind],
                   kinds[kind]);
        if (attribute_def_of(call, given->name)->choices[0]) attribute_int(call, given->name);
    }
    for (int i = 0; i < MAX_ATTRIBUTES; i++) {
        const attribute_def *def = &call->def->attributes[i];
        if (def->required && !node_attribute(call->node, def->name))
            REJECT(call, "attribute \"%s\" is not set", def->name);
    }
}

void call_bind(op_call *call, buffer *const connected[]) {
    place_inputs(call, connected);
    check_dtypes(call);
    if (!call->def->checks_own_attributes) check_attributes(call);
}
