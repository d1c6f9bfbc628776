/* What sessions need from jobs. */
#pragma once

#include <frit/jobs.h>

/* Jobs that have to run one after another. Only the queue of jobs touches it. */
typedef struct job_line {
    frit_job *last;
} job_line;

/* Cancels the session's jobs and, unless a callback is calling, waits for them. */
void jobs_end_all(const frit_session *session);
