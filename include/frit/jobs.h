/* Runs that go on while their caller does something else.
 *
 *     frit_job *job;
 *     frit_error *error = frit_run_async(model, inputs, 1, outputs, 1, NULL, NULL, &job);
 *     if (!error) error = frit_job_wait(job);
 *     frit_job_free(job);
 *
 * Jobs run on threads of Frit's own, up to one a core. Those that use a session's variables, or one
 * model's states, run in the order in which they were started. */
#ifndef FRIT_JOBS_H
#define FRIT_JOBS_H

#include <frit/session.h>

typedef struct frit_job frit_job;

/* `error` is NULL after a success, and is only lent. It must not wait for a job. */
typedef void frit_job_callback(const frit_error *error, void *context);

/* Starts frit_run. The two arrays, and what they point to, must stay until the job has ended.
 * Unless this call fails, `callback` is called once, on any thread. It and `out_job` may be NULL.
 */
FRIT_API frit_error *frit_run_async(frit_model *model, const frit_tensor *inputs, int input_count,
                                    frit_tensor *outputs, int output_count,
                                    frit_job_callback *callback, void *context, frit_job **out_job);

/* Whether the job has ended, and its callback has returned. */
FRIT_API bool frit_job_is_done(frit_job *job);
/* Waits for that, and gives the run's error, which the caller frees. */
FRIT_API frit_error *frit_job_wait(frit_job *job);
/* Ends the job with FRIT_CANCELLED, unless it finishes first: at once if it has not begun, and
 * otherwise between tiles of a kernel or turns of a loop. */
FRIT_API void frit_job_cancel(frit_job *job);
/* Gives up the handle. The job goes on. */
FRIT_API void frit_job_free(frit_job *job);

#endif
