/* Ports, to and from text. */
#include "base/port.h"

#include "base/dtype.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

frit_port port_copy(const frit_port *declared, arena *owner) {
    frit_port copy = *declared;
    copy.name = arena_string(owner, declared->name);
    for (int d = 0; d < declared->rank; d++)
        copy.symbols[d] = arena_string(owner, declared->symbols[d]);
    return copy;
}

void port_give_rank(frit_port *declared, int rank) {
    for (declared->rank = 0; declared->rank < rank;) declared->shape[declared->rank++] = -1;
}

void port_apply_layout(arena *memory, frit_port *port) {
    const char *name = frit_layout_name(port->layout);
    if (!name) fail(memory, FRIT_BAD_MODEL, "%d is not a layout", port->layout);
    if (port->layout == FRIT_ND) return;
    int rank = (int)strlen(name);
    if (port->rank < 0) port_give_rank(port, rank);
    if (port->rank != rank)
        fail(memory, FRIT_BAD_MODEL, "layout %s has %d axes, but its shape has %d", name, rank,
             port->rank);
}

bool port_accepts(const frit_port *expected, const frit_tensor *input) {
    if (input->dtype != expected->dtype) return false;
    if (expected->rank >= 0 && input->rank != expected->rank) return false;
    for (int d = 0; d < expected->rank; d++) {
        int64_t size = input->shape[d];
        if (expected->shape[d] >= 0 ? expected->shape[d] != size
                                    : size < expected->least[d] || size > port_most(expected, d))
            return false;
    }
    return true;
}

/* Moves `*at` past a size; gives -1 if there is none. */
static int64_t take_size(const char **at) {
    const char *start = *at;
    int64_t size = strtoll(start, (char **)at, 10);
    return *at == start || size < 0 || size > MAX_EXTENT ? -1 : size;
}

static bool parse_range(const char *at, frit_port *port, int axis) {
    port->least[axis] = take_size(&at);
    if (port->least[axis] < 0 || strncmp(at, "..", 2) != 0) return false;
    at += 2;
    if (!*at) return true;
    port->most[axis] = take_size(&at);
    return !*at && port->most[axis] > 0 && port->most[axis] >= port->least[axis];
}

static bool parse_size(arena *memory, const char *word, frit_port *port, int axis) {
    port->shape[axis] = -1;
    if (!strcmp(word, "?")) return true;
    bool ranged = strstr(word, "..");
    if (isalpha((unsigned char)*word) || *word == '_') {
        const char *range = ranged ? strchr(word, '=') : NULL;
        port->symbols[axis] = range ? split_at(memory, word, '=').at[0] : word;
        return !range || parse_range(range + 1, port, axis);
    }
    if (ranged) return parse_range(word, port, axis);
    port->shape[axis] = take_size(&word);
    return !*word && port->shape[axis] >= 0;
}

void port_parse_shape(arena *memory, const char *shape, frit_port *port) {
    port->rank = shape ? 0 : -1;
    string_list words = split_at(memory, shape ? shape : "", ',');
    EACH (word, words) {
        if (port->rank == FRIT_MAX_RANK)
            fail(memory, FRIT_UNSUPPORTED, "its rank is above the limit of %d", FRIT_MAX_RANK);
        if (!parse_size(memory, *word, port, port->rank++))
            fail(
                memory, FRIT_BAD_MODEL,
                "size %d of its shape is \"%s\"; expected a number from 0 to 2^47, a name, ?, or a "
                "range such as batch=1..64",
                port->rank - 1, *word);
    }
}

static void describe_size(text *out, const frit_port *expected, int d) {
    const char *name = expected->symbols[d];
    if (expected->shape[d] >= 0) {
        text_add(out, "%" PRId64, expected->shape[d]);
    } else if (!port_has_range(expected, d)) {
        text_add(out, "%s", name ? name : "?");
    } else {
        text_add(out, "%s%s%" PRId64 "..", name ? name : "", name ? "=" : "", expected->least[d]);
        if (expected->most[d]) text_add(out, "%" PRId64, expected->most[d]);
    }
}

void port_describe(text *out, const frit_port *expected) {
    text_add(out, "\"%s\"", expected->name);
    if (!expected->dtype && expected->rank < 0) return;
    text_add(out, "%s%s", expected->optional ? " optional" : "",
             expected->sequence ? " sequence of" : "");
    text_add(out, " %s[%s", expected->dtype ? dtype_name(expected->dtype) : "",
             expected->rank < 0 ? "..." : "");
    for (int d = 0; d < expected->rank; d++) {
        if (d) text_add(out, ",");
        describe_size(out, expected, d);
    }
    text_add(out, "]");
}

void fail_with_ports(arena *memory, const char *fault, const char *verb, const frit_port *ports,
                     int count) {
    text out = {memory};
    for (int i = 0; i < count; i++) {
        if (i) text_add(&out, ", ");
        port_describe(&out, &ports[i]);
    }
    fail(memory, FRIT_BAD_INPUT, "%s; the model %s %s", fault, verb,
         count ? text_chars(&out) : "none");
}
