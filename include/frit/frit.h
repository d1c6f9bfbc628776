/* Frit compiles tensor graphs to fused native code and runs them. This header is the whole API.
 *
 *     frit_graph *g = frit_graph_new("softplus_backward");
 *     frit_value dy = frit_input(g, "gradients", FRIT_F32, "1,4");
 *     frit_value x = frit_input(g, "features", FRIT_F32, "batch,4");
 *     frit_output(g, "backprops", frit_op(g, "SoftplusGrad", FRIT_IN(dy, x)));
 *
 *     frit_session *session = frit_session_new();
 *     frit_model *model;
 *     frit_error *error = frit_session_add(session, g, NULL, &model);
 *     if (!error) error = frit_run(model, inputs, 2, outputs, 1);
 *     if (error) fprintf(stderr, "%s\n", frit_error_message(error));
 *
 * The library needs no set-up call, and never aborts, exits or prints. LLVM does abort if memory
 * runs out while it compiles a kernel, so Frit first checks that there is room. */
#ifndef FRIT_FRIT_H
#define FRIT_FRIT_H

#include <frit/copies.h>
#include <frit/edit.h>
#include <frit/error.h>
#include <frit/graph.h>
#include <frit/inspect.h>
#include <frit/jobs.h>
#include <frit/loops.h>
#include <frit/package.h>
#include <frit/passes.h>
#include <frit/session.h>
#include <frit/tensor.h>
#include <frit/watch.h>

#endif
