/* Which build of Frit this is. cmake/build_sources.cmake writes the definition. */
#pragma once

/* A hash of the sources, the same on every processor. Compiled programs are valid only for it. */
extern const char build_sources[];
