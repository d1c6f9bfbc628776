/* Seeing inside a model: where its time goes, its machine code, and where it goes wrong.
 *
 *     char *json;
 *     frit_error *error = frit_model_profile(model, inputs, 2, 0, &json);
 *     if (!error) puts(json);
 *     free(json);
 *
 * See also frit_model_plan, and the options `extra_outputs` and `dump_folder`. The manual's page on
 * inspecting has the keys of the JSON. libfrit-runtime has none of this. */
#ifndef FRIT_INSPECT_H
#define FRIT_INSPECT_H

#include <frit/session.h>

/* Runs the model once, and then `runs` times with a clock on each task; 0 is as many as fit in a
 * second. These are ordinary runs, which change states and variables. It then measures the
 * machine's limits. Release the JSON with free(). */
FRIT_API frit_error *frit_model_profile(frit_model *model, const frit_tensor *inputs,
                                        int input_count, int runs, char **out_json);

/* Disassembles one of the `kernels` that the tasks of the plan name. Release the text with free().
 * A GPU's code is refused. */
FRIT_API frit_error *frit_model_assembly(frit_model *model, int number, char **out_text);

/* Runs a graph as `options` would compile it, and compares each value with the interpreter's or,
 * if the options lower the precision, with full precision. A `tolerance` of 0 is that of the dtype.
 * The session lends its operators and threads, and is not changed. A difference is no error, but a
 * finding in the JSON, which is released with free(). */
FRIT_API frit_error *frit_session_compare(frit_session *session, const frit_graph *graph,
                                          const frit_options *options, const frit_tensor *inputs,
                                          int input_count, double tolerance, char **out_json);

#endif
