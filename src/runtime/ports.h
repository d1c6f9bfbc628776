/* Holding the caller's tensors against a model's ports. */
#pragma once

#include "program/program.h"

/* Puts each input at the position of its port, and checks its dtype and its fixed sizes. */
frit_error *match_inputs(const port_list *ports, const frit_tensor *inputs, int count,
                         const frit_tensor *out[]);
/* The same for outputs; those not asked for are NULL. */
frit_error *match_outputs(const port_list *ports, frit_tensor *outputs, int count,
                          frit_tensor *out[]);

/* Sets the slots of `symbols` that are fixed for a run, which must hold -1, from the names given
 * and the inputs. */
frit_error *bind_symbols(const program *p, const frit_size *sizes, int size_count,
                         const frit_tensor *const inputs[], int64_t symbols[]);

/* Gives `output` room for `bytes`: the caller's own if it brought any. */
frit_error *provide_output(frit_tensor *output, const char *name, size_t bytes, bool *allocated);
