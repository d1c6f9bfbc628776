/* Types as text, such as "f32[batch,128]", and their sizes. Free each text. */
#pragma once

#include "json.h"

#include <frit/frit.h>

char *port_type(const frit_port *port);
char *tensor_type(const frit_tensor *tensor);
/* Of a shape that nothing has checked. A double is exact for any size that a file can have. */
double tensor_bytes(const frit_tensor *tensor);
/* Adds {"name", "dtype", "shape"} to a list, and gives it. */
json_object *put_port(json_object *list, const frit_port *port);
json_object *put_tensor(json_object *list, const char *name, const frit_tensor *tensor);
