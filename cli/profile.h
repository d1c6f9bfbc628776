/* What `frit bench --profile` adds. */
#pragma once

#include "job.h"

/* As frit_model_profile gives it, but the trace goes to a file, whose name takes its place. */
json_object *take_profile(const job *work);
void say_profile(json_object *profile);
/* In 13 columns. */
void say_time(double seconds);
