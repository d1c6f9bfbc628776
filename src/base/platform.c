/* Linux on x86-64 and AArch64. */
#include "base/platform.h"

#include "base/cgroup.h"

#include <linux/futex.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

/* A last huge page is used if it would be at least half full. */
static size_t mapped_bytes(size_t bytes) {
    size_t unit = bytes % HUGE_PAGE >= HUGE_PAGE / 2 ? HUGE_PAGE : (size_t)sysconf(_SC_PAGESIZE);
    return (bytes + unit - 1) / unit * unit;
}

void *platform_map(size_t bytes) {
    size_t wanted = mapped_bytes(bytes), slack = wanted >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start =
        mmap(NULL, wanted + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (!slack) return start;
    size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (before) munmap(start, before);
    munmap(start + before + wanted, slack - before);
    madvise(start + before, wanted, MADV_HUGEPAGE);
    return start + before;
}

void platform_unmap(void *pages, size_t bytes) { munmap(pages, mapped_bytes(bytes)); }

bool platform_has_room(size_t bytes) {
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start != MAP_FAILED && !munmap(start, bytes);
}

void platform_drop_file_pages(const void *start, size_t bytes) {
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    if (bytes) madvise((char *)start - before, before + bytes, MADV_DONTNEED);
}

void platform_drop_pages(void *start, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), before = -(uintptr_t)start % page;
    if (bytes > before)
        madvise((char *)start + before, (bytes - before) / page * page, MADV_DONTNEED);
}

void platform_drop_code_pages(uintptr_t function) {
    FILE *file = fopen("/proc/self/maps", "re");
    if (!file) return;
    char *line = NULL, *rest;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (start <= function && function < end && !strncmp(rest, " r-xp", 5) && strchr(rest, '/'))
            syscall(SYS_madvise, start, end - start, MADV_DONTNEED);
    }
    free(line);
    (void)fclose(file);
}

void platform_trim_heap(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

bool platform_restrict(void *pages, size_t bytes, bool readable) {
    return mprotect(pages, bytes, readable ? PROT_READ : PROT_NONE) == 0;
}

bool platform_make_executable(void *pages, size_t bytes) {
    __builtin___clear_cache(pages, (char *)pages + bytes);
    return mprotect(pages, mapped_bytes(bytes), PROT_READ | PROT_EXEC) == 0;
}

bool platform_names_a_descriptor(const char *path) {
    static const char folder[] = "/proc/self/fd/";
    char target[sizeof folder] = "";
    return readlink(path, target, sizeof target - 1) > 0 && !strcmp(target, folder);
}

int platform_core_count(void) {
    cpu_set_t allowed[8]; /* one has room for 1,024 cores, and Linux allows 8,192 */
    int64_t cores = sched_getaffinity(0, sizeof allowed, allowed)
                        ? sysconf(_SC_NPROCESSORS_ONLN)
                        : CPU_COUNT_S(sizeof allowed, allowed);
    int64_t quota = cgroup_read_limits("").cores;
    if (quota < cores) cores = quota;
    return cores > 0 ? (int)cores : 1;
}

size_t platform_memory_bytes(void) {
    size_t bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t limit = (size_t)cgroup_read_limits("").memory_bytes;
    return limit < bytes ? limit : bytes;
}

size_t platform_cache_bytes(int level) {
    long bytes = sysconf(level == 1 ? _SC_LEVEL1_DCACHE_SIZE : _SC_LEVEL2_CACHE_SIZE);
    return bytes > 0 ? (size_t)bytes : 0;
}

void platform_sleep(atomic_int *word, int value) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void platform_wake(atomic_int *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void platform_nap(void) { nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL); }

int64_t platform_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

uint64_t platform_entropy(void) {
    uint64_t bits;
    return getentropy(&bits, sizeof bits) ? (uint64_t)platform_nanoseconds() : bits;
}

#if defined(__x86_64__)

unsigned platform_features(void) {
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt")) return 0;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return HAS_X86_V2;
    bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512cd");
    return HAS_X86_V2 | HAS_X86_V3 | (wide ? HAS_X86_V4 : 0) |
           (__builtin_cpu_supports("avxvnni") ? HAS_AVX_VNNI : 0) |
           (__builtin_cpu_supports("avx512vnni") ? HAS_AVX512_VNNI : 0) |
           (__builtin_cpu_supports("avx512bf16") ? HAS_AVX512_BF16 : 0);
}

void platform_pause(void) { __builtin_ia32_pause(); }

/* MXCSR, and above it the x87's control word, which printf and strtod take their rounding from. */
enum { X87_SHIFT = 16, X87_TRAP_MASKS = 0x3F, STICKY_FLAGS = 0x3F };
enum { IEEE_MODE = 0x037F << X87_SHIFT | 0x1F80 };

static uint64_t float_mode(void) {
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (uint64_t)x87 << X87_SHIFT | __builtin_ia32_stmxcsr();
}

static void set_float_mode(uint64_t mode) {
    uint16_t x87 = (uint16_t)(mode >> X87_SHIFT);
    /* A flag that was raised meanwhile would trap once it is unmasked. */
    if (~x87 & X87_TRAP_MASKS) __asm__ volatile("fnclex");
    __asm__ volatile("fldcw %0" : : "m"(x87));
    __builtin_ia32_ldmxcsr((uint16_t)mode);
}

#elif defined(__aarch64__)

unsigned platform_features(void) {
    return HAS_AARCH64 | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? HAS_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_BF16 ? HAS_ARM_BF16 : 0);
}

void platform_pause(void) { __asm__ volatile("yield"); }

enum { IEEE_MODE = 0, STICKY_FLAGS = 0 };
static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }

#else
#error "Frit runs on x86-64 and AArch64"
#endif

uint64_t platform_reset_float_mode(void) {
    uint64_t mode = float_mode();
    if ((mode & ~(uint64_t)STICKY_FLAGS) == IEEE_MODE) return IEEE_MODE;
    set_float_mode(IEEE_MODE);
    return mode;
}

void platform_restore_float_mode(uint64_t mode) {
    if (mode != IEEE_MODE) set_float_mode(mode);
}
