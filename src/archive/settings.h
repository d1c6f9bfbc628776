/* The options that decide a model's code, and that its file therefore remembers: precision, exact
 * nodes, states, gears, layouts, engines and disabled passes. */
#pragma once

#include "base/codec.h"

void code_settings(codec *c, frit_options *options);
/* Of the settings alone. */
frit_options settings_copy(frit_options options, arena *owner);
/* `given`, with the stored setting wherever it has none. */
frit_options with_settings(frit_options given, const frit_options *stored);
/* Whether `given` asks for other code than was compiled with the stored settings. */
bool changes_code(frit_options given, const frit_options *stored, arena *memory);
