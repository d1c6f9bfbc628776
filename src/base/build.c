/* The release. */
#include <frit/session.h>

const char *frit_version(void) { return FRIT_VERSION; }
