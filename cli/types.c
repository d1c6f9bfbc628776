/* Types as text and JSON. */
#include "types.h"

#include "report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

char *port_type(const frit_port *port) {
    const char *dtype = port->dtype ? frit_dtype_name(port->dtype) : "?";
    if (port->rank <= 0) return format_text("%s[%s]", dtype, port->rank ? "..." : "");
    char *text = format_text("%s[", dtype);
    for (int axis = 0; axis < port->rank; axis++) {
        char *before = text, after = axis + 1 < port->rank ? ',' : ']';
        const char *symbol = port->symbols[axis] ? port->symbols[axis] : "?";
        text = port->shape[axis] < 0
                   ? format_text("%s%s%c", before, symbol, after)
                   : format_text("%s%" PRId64 "%c", before, port->shape[axis], after);
        free(before);
    }
    return text;
}

static frit_port port_of(const frit_tensor *tensor) {
    frit_port port = {.dtype = tensor->dtype, .rank = tensor->rank};
    memcpy(port.shape, tensor->shape, sizeof port.shape);
    return port;
}

char *tensor_type(const frit_tensor *tensor) {
    frit_port port = port_of(tensor);
    return port_type(&port);
}

double tensor_bytes(const frit_tensor *tensor) {
    double bytes = (double)frit_dtype_size(tensor->dtype);
    for (int axis = 0; axis < tensor->rank; axis++) bytes *= (double)tensor->shape[axis];
    return bytes;
}

json_object *put_port(json_object *list, const frit_port *port) {
    json_object *entry = put_table(list, NULL);
    put_string(entry, "name", port->name);
    put_string(entry, "dtype", frit_dtype_name(port->dtype));
    json_object *shape = port->rank < 0 ? put(entry, "shape", NULL) : put_list(entry, "shape");
    for (int axis = 0; axis < port->rank; axis++)
        if (port->shape[axis] >= 0)
            put_integer(shape, NULL, port->shape[axis]);
        else
            put_string(shape, NULL, port->symbols[axis]);
    return entry;
}

json_object *put_tensor(json_object *list, const char *name, const frit_tensor *tensor) {
    frit_port port = port_of(tensor);
    port.name = name;
    return put_port(list, &port);
}
