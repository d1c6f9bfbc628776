/* The table of targets. */
#include "target/cpu/targets.h"

#include <string.h>

#define X86 "x86_64-unknown-linux-gnu"
#define ARM "aarch64-unknown-linux-gnu"

/* A level, with what its dot products are. */
#define V3(name, ...) {name, 32, 16, 4, {.fma = true, .f16 = true, __VA_ARGS__}}, X86, "x86-64-v3"
#define V4(name, ...)                                                                              \
    {name, 64, 32, 1, {.fma = true, .ldexp = true, .f16 = true, __VA_ARGS__}}, X86, "x86-64-v4"
#define NEON(name, ...)                                                                            \
    {name,                                                                                         \
     16,                                                                                           \
     32,                                                                                           \
     0,                                                                                            \
     {.fma = true, .f16 = true, __VA_ARGS__},                                                      \
     .nan_extremes = true,                                                                         \
     .lane_operands = true,                                                                        \
     .counts_tails = true},                                                                        \
        ARM, "generic"

/* The last that a processor runs is its best. */
static const cpu_target targets[] = {
    {{"x86-64-v2", 16, 16, 0, {.integer_part = FRIT_I16}}, X86, "x86-64-v2", "", HAS_X86_V2},
    {V3("x86-64-v3", .integer_part = FRIT_I16), "", HAS_X86_V3},
    {V3("x86-64-v3+vnni", .integer_part = FRIT_U8), "+avxvnni", HAS_X86_V3 | HAS_AVX_VNNI,
     PRODUCT_OF_BYTES},
    {V4("x86-64-v4", .integer_part = FRIT_I16), "-prefer-256-bit", HAS_X86_V4},
    {V4("x86-64-v4+vnni", .integer_part = FRIT_U8), "-prefer-256-bit,+avx512vnni",
     HAS_X86_V4 | HAS_AVX512_VNNI, PRODUCT_OF_BYTES},
    {V4("x86-64-v4+vnni+bf16", .bf16 = true, .integer_part = FRIT_U8),
     "-prefer-256-bit,+avx512vnni,+avx512bf16", HAS_X86_V4 | HAS_AVX512_VNNI | HAS_AVX512_BF16,
     PRODUCT_OF_BF16},
    {NEON("aarch64", .integer_part = FRIT_I16), "+neon,+fp-armv8,+fix-cortex-a53-835769",
     HAS_AARCH64},
    {NEON("aarch64+dotprod", .integer_part = FRIT_I8), "+neon,+fp-armv8,+dotprod",
     HAS_AARCH64 | HAS_DOTPROD, PRODUCT_OF_BYTES},
    {NEON("aarch64+dotprod+bf16", .bf16 = true, .integer_part = FRIT_I8),
     "+neon,+fp-armv8,+dotprod,+bf16", HAS_AARCH64 | HAS_DOTPROD | HAS_ARM_BF16, PRODUCT_OF_BF16},
};

static bool runs_here(const cpu_target *target) { return !(target->needs & ~platform_features()); }

static const cpu_target *find_target(const char *name, arena *memory) {
    text known = {memory};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        if (!strcmp(targets[i].shape.name, name)) return &targets[i];
        text_add(&known, "%s%s", i ? ", " : "", targets[i].shape.name);
    }
    fail(memory, FRIT_BAD_INPUT, "there is no target \"%s\"; the targets are %s", name,
         text_chars(&known));
}

static cpu_target with_usual_cache(const cpu_target *found) {
    cpu_target chosen = *found;
    chosen.shape.cache_bytes = found->needs & HAS_X86_V4 ? 1 << 20 : 512 << 10;
    return chosen;
}

cpu_target cpu_target_named(const char *name, arena *memory) {
    return with_usual_cache(find_target(name, memory));
}

cpu_target cpu_target_here(const char *name, arena *memory) {
    const cpu_target *best = &targets[COUNT_OF(targets) - 1];
    while (best > targets && !runs_here(best)) best--;
    cpu_target chosen = with_usual_cache(name ? find_target(name, memory) : best);
    if (!runs_here(&chosen))
        fail(memory, FRIT_UNSUPPORTED,
             "this processor cannot run target \"%s\"; its best is \"%s\"", chosen.shape.name,
             best->shape.name);
    size_t cache = platform_cache_bytes(2);
    if (cache) chosen.shape.cache_bytes = (double)cache;
    return chosen;
}

target_choices cpu_targets_named(const char *names, arena *memory) {
    bool named[COUNT_OF(targets)] = {0}, level_is_named = false;
    for (char *rest = arena_string(memory, names), *name; (name = strsep(&rest, ","));)
        named[find_target(name, memory) - targets] = true;
    target_choices chosen = {0};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        if (!targets[i].speeds_up) level_is_named = named[i] |= !names;
        if (named[i] || level_is_named)
            PUSH(memory, chosen, (target_choice){with_usual_cache(&targets[i]), !named[i]});
    }
    return chosen;
}
