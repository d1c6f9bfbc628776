/* What sessions need from jobs. */
#pragma once

#include <frit/jobs.h>

/* Cancels the session's jobs and, unless a callback is calling, waits for them. */
void jobs_end_all(const frit_session *session);
