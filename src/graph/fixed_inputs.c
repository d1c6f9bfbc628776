/* A shape narrows the input's port, and a value takes the input's place as a constant. */
#include "graph/fixed_inputs.h"

typedef struct found_input {
    graph_port_list *list;
    graph_port *port;
} found_input;

static found_input find_input(frit_graph *root, const char *name) {
    graph_port_list *lists[] = {&root->inputs, &root->initialized};
    string_list names = {0};
    for (int i = 0; i < COUNT_OF(lists); i++)
        EACH (input, *lists[i]) {
            if (same_string(input->declared.name, name)) return (found_input){lists[i], input};
            if (!i) PUSH(root->memory, names, input->declared.name);
        }
    fail(root->memory, FRIT_BAD_INPUT, "the model has no input \"%s\" to fix; it has: %s",
         name ? name : "", joined_names(root->memory, names));
}

static void check_fit(arena *memory, const frit_port *declared, frit_tensor given) {
    if (!given.data && !given.dtype) given.dtype = declared->dtype;
    const char *fault = given.data ? tensor_fault(&given) : tensor_shape_fault(&given);
    if (!fault && !port_is_container(declared) && port_accepts(declared, &given)) return;
    text expected = {memory};
    port_describe(&expected, declared);
    fail(memory, FRIT_BAD_INPUT, "input %s cannot be fixed to a tensor that %s%s",
         text_chars(&expected), fault ? fault : "is ", fault ? "" : tensor_describe(&given).chars);
}

static void fix_size(frit_port *declared, int axis, int64_t size) {
    declared->shape[axis] = size;
    declared->symbols[axis] = NULL;
    declared->least[axis] = declared->most[axis] = 0;
}

static void make_constant(frit_graph *root, found_input input, const frit_tensor *given) {
    frit_value old = input.port->link->value;
    const weight *tensor = weight_over(root->memory, given, tensor_to_blob(root->memory, given));
    value_replace(old, constant_new(root, old->name, tensor), false);
    int index = input.port->index;
    REMOVE(*input.list, input.port);
    if (input.list != &root->inputs) return;
    EACH (later, root->inputs) later->index -= later->index > index;
}

void graph_fix_inputs(frit_graph *root, const frit_tensor fixed[], int count) {
    map sizes = {0};
    for (int i = 0; i < count; i++) {
        found_input input = find_input(root, fixed[i].name);
        frit_port *declared = &input.port->declared;
        check_fit(root->memory, declared, fixed[i]);
        for (int d = 0; d < fixed[i].rank; d++) {
            if (declared->rank >= 0 && declared->symbols[d])
                map_put_name(root->memory, &sizes, declared->symbols[d], &fixed[i].shape[d]);
            fix_size(declared, d, fixed[i].shape[d]);
        }
        declared->rank = fixed[i].rank;
        if (fixed[i].data) make_constant(root, input, &fixed[i]);
    }
    /* The other inputs follow, where they have a size of the same name. */
    EACH (input, root->inputs)
        for (int d = 0; !port_is_container(&input->declared) && d < input->declared.rank; d++) {
            const char *name = input->declared.symbols[d];
            const int64_t *size = name ? map_get_name(&sizes, name) : NULL;
            if (size) fix_size(&input->declared, d, *size);
        }
}
