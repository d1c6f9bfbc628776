/* Types as text: "f32[batch,128]". Free each result. */
#pragma once

#include <frit/frit.h>

char *port_type(const frit_port *port);
char *tensor_type(const frit_tensor *tensor);
