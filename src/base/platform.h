/* All that is particular to Linux and to the processor that Frit itself runs on. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Fresh pages, huge where that wastes little; NULL when memory is short. */
void *platform_map(size_t bytes);
void platform_unmap(void *pages, size_t bytes);
/* Whether the limits of the process, and a system that does not overcommit, allow this many more.
 */
bool platform_has_room(size_t bytes);
/* Gives the system the whole pages among these bytes, which stay usable but lose their content. */
void platform_drop_pages(void *start, size_t bytes);
/* The pages of a read-only file mapping that hold these bytes are read again when next used. */
void platform_drop_file_pages(const void *start, size_t bytes);
/* The same for all the code of the library that has this function, if it is mapped from a file. */
void platform_drop_code_pages(uintptr_t function);
/* Gives the system the pages that malloc holds free. */
void platform_trim_heap(void);
/* Makes pages read-only, or forbids all access. */
bool platform_restrict(void *pages, size_t bytes, bool readable);
/* Turns writable pages into executable ones. */
bool platform_make_executable(void *pages, size_t bytes);

/* Whether the path is a link to an open descriptor, as /dev/stdout is. */
bool platform_names_a_descriptor(const char *path);

/* These two obey the process's affinity and cgroup. */
int platform_core_count(void);
size_t platform_memory_bytes(void);
/* The data cache of level 1 or 2; 0 if unknown. */
size_t platform_cache_bytes(int level);

typedef enum processor_feature {
    HAS_X86_V2 = 1,
    HAS_X86_V3 = 2,
    HAS_X86_V4 = 4,
    HAS_AVX_VNNI = 8,
    HAS_AVX512_VNNI = 16,
    HAS_AVX512_BF16 = 32,
    HAS_AARCH64 = 64,
    HAS_DOTPROD = 128,
    HAS_ARM_BF16 = 256,
} processor_feature;

/* The bits of all that this processor has. */
unsigned platform_features(void);

/* Sleeps while `word` holds `value`. It may wake early. */
void platform_sleep(atomic_int *word, int value);
void platform_wake(atomic_int *word);
/* One turn of a spin loop. */
void platform_pause(void);
/* Sleeps for a tenth of a millisecond, between looks at something that seldom needs waiting for. */
void platform_nap(void);
int64_t platform_nanoseconds(void);
/* Bits that differ from call to call and from process to process. */
uint64_t platform_entropy(void);

/* Sets IEEE arithmetic (to nearest, subnormals kept, no traps) and returns the mode to restore. */
uint64_t platform_reset_float_mode(void);
void platform_restore_float_mode(uint64_t mode);
