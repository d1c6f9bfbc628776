/* What it takes to make a model again, as it is now, in this process or another: its files, its
 * states and its count of runs. frit_session_save has the variables. */
#ifndef FRIT_COPIES_H
#define FRIT_COPIES_H

#include <frit/session.h>

/* Calls `found` for each file of external data that a model's file names, with its path from the
 * model's folder. libfrit-runtime lacks this call. */
FRIT_API frit_error *frit_data_files(const char *path,
                                     void (*found)(const char *location, void *context),
                                     void *context);

/* Both take a tensor in host memory for each state, in the order of frit_model_state, and wait for
 * a run in progress. A tensor without a dtype stands for a state that has had no run since its
 * start or reset. Those that are read are owned copies. After an error nothing has changed. */
FRIT_API frit_error *frit_model_read_states(frit_model *model, frit_tensor *out_values, int count);
FRIT_API frit_error *frit_model_write_states(frit_model *model, const frit_tensor *values,
                                             int count);

/* The number of runs that have begun, which decides what a seeded operator draws next. */
FRIT_API int64_t frit_model_run_count(const frit_model *model);
FRIT_API void frit_model_set_run_count(frit_model *model, int64_t count);

#endif
