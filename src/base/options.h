/* Taking the options of a caller that may have been built with an older header. */
#pragma once

#include "base/error.h"

#include <frit/session.h>

/* `given` may be NULL. It fails if a list is missing. */
frit_error *options_read(const frit_options *given, frit_options *out);
