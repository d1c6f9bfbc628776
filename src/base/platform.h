/* All that is particular to Linux and to the processor that Frit itself runs on. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fresh pages, huge where that wastes little; NULL when memory is short. */
void *platform_map(size_t bytes);
void platform_unmap(void *pages, size_t bytes);
/* Turns writable pages into executable ones. */
bool platform_make_executable(void *pages, size_t bytes);

/* These two obey the process's affinity and cgroup. */
int platform_core_count(void);
size_t platform_memory_bytes(void);
/* The data cache of level 1 or 2; 0 if unknown. */
size_t platform_cache_bytes(int level);
/* The best target that this processor runs: "x86-64-v2", "-v3", "-v4" or "aarch64". */
const char *platform_target(void);

/* Sleeps while `word` holds `value`. It may wake early. */
void platform_sleep(atomic_int *word, int value);
void platform_wake(atomic_int *word);
/* One turn of a spin loop. */
void platform_pause(void);
int64_t platform_nanoseconds(void);

/* Sets IEEE arithmetic (to nearest, subnormals kept, no traps) and returns the mode to restore. */
uint64_t platform_reset_float_mode(void);
void platform_restore_float_mode(uint64_t mode);
