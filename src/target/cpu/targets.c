/* The processors that Frit generates code for. */
#include "base/platform.h"
#include "target/cpu/cpu.h"

#include <string.h>

#define X86 "x86_64-unknown-linux-gnu"

/* Within a triple, a processor that runs one target runs those before it. */
static const cpu_target targets[] = {
    {{"x86-64-v2", 16, 16, 0, {0}}, X86, "x86-64-v2", ""},
    {{"x86-64-v3", 32, 16, 4, {.fma = true, .f16 = true}}, X86, "x86-64-v3", ""},
    {{"x86-64-v4", 64, 32, 1, {.fma = true, .ldexp = true, .f16 = true}},
     X86,
     "x86-64-v4",
     "-prefer-256-bit"},
    {{"aarch64", 16, 32, 0, {.fma = true, .f16 = true}, .nan_extremes = true},
     "aarch64-unknown-linux-gnu",
     "generic",
     "+neon,+fp-armv8"},
};

static const cpu_target *find_target(const char *name, arena *memory) {
    text known = {memory};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        if (!strcmp(targets[i].shape.name, name)) return &targets[i];
        text_add(&known, "%s%s", i ? ", " : "", targets[i].shape.name);
    }
    fail(memory, FRIT_BAD_INPUT, "there is no target \"%s\"; the targets are %s", name,
         text_chars(&known));
}

cpu_target cpu_target_named(const char *name, arena *memory) {
    const cpu_target *best = find_target(platform_target(), memory);
    const cpu_target *found = name ? find_target(name, memory) : best;
    if (found > best || strcmp(found->triple, best->triple) != 0)
        fail(memory, FRIT_UNSUPPORTED,
             "this processor cannot run target \"%s\"; its best is \"%s\"", name, best->shape.name);
    cpu_target chosen = *found;
    size_t cache = platform_cache_bytes(2);
    chosen.shape.cache_bytes = cache ? (double)cache : 512 << 10;
    return chosen;
}
