/* Measures what the machine can do at best. limits.py builds this with OpenMP and loads it. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64, CHAINS = 16 };
#elif defined(__AVX__)
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#else
enum { VECTOR_BYTES = 16, CHAINS = 12 };
#endif
enum { LANES = VECTOR_BYTES / sizeof(float), TRIALS = 15, STREAMS = 4, HUGE_PAGE = 2 << 20 };

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

/* Makes the compiler believe that the memory is used. */
static void keep(const void *memory) { __asm__ volatile("" : : "r"(memory) : "memory"); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* The least time that `threads` threads take to do a share each. */
static double best_seconds(int threads, void (*work)(const void *, int), const void *job) {
    double best = 1e9;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = now();
#pragma omp parallel for num_threads(threads) schedule(static)
        for (int thread = 0; thread < threads; thread++) work(job, thread);
        double seconds = now() - start;
        if (seconds < best) best = seconds;
    }
    return best;
}

/* Defines a function that takes independent sums through many steps of one instruction. */
#define ARITHMETIC(name, update_sum)                                                               \
    static void name(const void *steps, int thread) {                                              \
        vector sums[CHAINS], factor = (vector){0} + 0.5f, addend = factor + (float)thread;         \
        for (int chain = 0; chain < CHAINS; chain++) sums[chain] = addend * (float)(chain + 3);    \
        for (long step = *(const long *)steps; step > 0; step--) {                                 \
            _Pragma("GCC unroll 16") for (int chain = 0; chain < CHAINS; chain++) {                \
                vector sum = sums[chain];                                                          \
                update_sum;                                                                        \
                sums[chain] = sum;                                                                 \
            }                                                                                      \
        }                                                                                          \
        vector total = {0};                                                                        \
        for (int chain = 0; chain < CHAINS; chain++) total += sums[chain];                         \
        keep(&total);                                                                              \
    }
/* With intrinsics, GCC copies every sum in every step. */
#define DOT(instruction) __asm__(instruction " %2, %1, %0" : "+v"(sum) : "v"(factor), "v"(addend))

ARITHMETIC(multiply_add, sum = sum * factor + addend)
#if defined(__AVX512BF16__)
ARITHMETIC(dot_bf16, DOT("vdpbf16ps"))
#endif
#if defined(__AVX512VNNI__)
ARITHMETIC(dot_int8, DOT("vpdpbusd"))
#endif

enum { F32, BF16, INT8, PRECISIONS };

/* Without an AVX-512 dot product for the precision, this is the peak in f32. */
double peak_flops(int threads, int precision) {
    void (*const work[PRECISIONS])(const void *, int) = {
        [F32] = multiply_add,
#if defined(__AVX512BF16__)
        [BF16] = dot_bf16,
#endif
#if defined(__AVX512VNNI__)
        [INT8] = dot_int8,
#endif
    };
    if (!work[precision]) precision = F32;
    long steps = 1000000;
    double flops = 2.0 * (LANES << precision) * CHAINS * (double)steps * threads;
    return flops / best_seconds(threads, work[precision], &steps);
}

/* Lengths are in vectors, for one of a thread's streams. */
typedef struct traffic {
    vector *memory;
    long read, written, repeats;
} traffic;

/* Reads and writes go together for as long as both last, as in a fused kernel. */
static void stream(const void *job, int thread) {
    traffic own = *(const traffic *)job;
    vector *in = own.memory + thread * STREAMS * (own.read + own.written);
    vector *out = in + STREAMS * own.read;
    long both = own.read < own.written ? own.read : own.written;
    for (long repeat = 0; repeat < own.repeats; repeat++) {
        vector total = {0};
        for (long i = 0; i < STREAMS * both; i++) out[i] = in[i] + 1;
        for (long i = STREAMS * both; i < STREAMS * own.written; i++) out[i] = total + 1;
        const vector *rest = in + STREAMS * both;
        for (long i = 0, length = own.read - both; i < length; i++)
            total += (rest[i] + rest[i + length]) + (rest[i + 2 * length] + rest[i + 3 * length]);
        keep(&total);
    }
}

/* The time to move so many bytes again and again, from whichever cache holds them; -1 if they
 * cannot be allocated. */
double traffic_seconds(int threads, long bytes_read, long bytes_written) {
    long share = (long)threads * STREAMS * VECTOR_BYTES, bytes = bytes_read + bytes_written;
    size_t room = (size_t)(bytes / HUGE_PAGE + 1) * HUGE_PAGE;
    traffic job = {aligned_alloc(HUGE_PAGE, room), bytes_read / share, bytes_written / share,
                   1 + (32 << 20) / (bytes + share)};
    if (!job.memory) return -1;
    madvise(job.memory, room, MADV_HUGEPAGE);
    memset(job.memory, 0, room);
    double seconds = best_seconds(threads, stream, &job) / (double)job.repeats;
    free(job.memory);
    return seconds;
}
