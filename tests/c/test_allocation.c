/* A warm run into the caller's memory calls no allocator, on any thread. */
#include "loop_support.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/types.h>

/* ---- Counting ---- */

static atomic_int allocations;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker and the libraries fix these names
void *__real_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset);

void *__wrap_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
    allocations++;
    return __real_mmap(at, bytes, protection, flags, file, offset);
}

#ifdef SANITIZED
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

static void count_malloc(__attribute__((unused)) const volatile void *data,
                         __attribute__((unused)) size_t bytes) {
    allocations++;
}
static void ignore_free(__attribute__((unused)) const volatile void *data) {}

__attribute__((constructor)) static void install_hooks(void) {
    __sanitizer_install_malloc_and_free_hooks(count_malloc, ignore_free);
}
#else
/* Replacing them, unlike wrapping them, also counts the calls that the C library itself makes. */
#define COUNTED(name, original, parameters, arguments)                                             \
    void *original parameters;                                                                     \
    __attribute__((visibility("default"))) void *name parameters {                                 \
        allocations++;                                                                             \
        return original arguments;                                                                 \
    }

COUNTED(malloc, __libc_malloc, (size_t bytes), (bytes))
COUNTED(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, __libc_realloc, (void *old, size_t bytes), (old, bytes))
COUNTED(aligned_alloc, __libc_memalign, (size_t alignment, size_t bytes), (alignment, bytes))

__attribute__((visibility("default"))) int posix_memalign(void **out, size_t alignment,
                                                          size_t bytes) {
    *out = aligned_alloc(alignment, bytes);
    return *out ? 0 : ENOMEM;
}
#endif
// NOLINTEND(bugprone-reserved-identifier)

/* ---- Runs ---- */

enum { RUNS = 20 };

/* For models with one input and one output, which is no larger. */
static void check_warm_runs(fixture *f, frit_model *model, const char *first, const char *second) {
    frit_tensor x[] = {make_tensor(f, FRIT_F32, first, NO_VALUES),
                       make_tensor(f, FRIT_F32, second, NO_VALUES)};
    frit_tensor y = make_tensor(f, FRIT_F32, first, NO_VALUES), expected = {0};
    allocations = 0;
    assert_ok(frit_run(model, &x[0], 1, &expected, 1));
    assert_true(allocations > 0); /* of the output: the counter works */
    assert_ok(frit_run(model, &x[1], 1, &y, 1));

    allocations = 0;
    frit_error *error = NULL;
    for (int i = RUNS; i >= 0 && !error; i--) error = frit_run(model, &x[i % 2], 1, &y, 1);
    assert_int_equal(allocations, 0);
    assert_ok(error);
    assert_memory_equal(y.data, expected.data,
                        (size_t)frit_tensor_count(&expected) * sizeof(float));
    frit_tensor_free(&expected);
}

static frit_model *one_kernel(fixture *f, const char *shape) {
    frit_graph *g = frit_graph_new("one_kernel");
    frit_value x = frit_input(g, "x", FRIT_F32, shape);
    frit_output(g, "y", frit_op(g, "Relu", FRIT_IN(frit_op(g, "Add", FRIT_IN(x, x)))));
    return compile_graph(f, g);
}

/* Rows and then columns: there is an intermediate in the arena, and scratch in the kernels. */
static frit_model *two_softmaxes(fixture *f, const char *shape) {
    frit_graph *g = frit_graph_new("two_softmaxes");
    frit_value rows = frit_op(g, "Softmax", FRIT_IN(frit_input(g, "x", FRIT_F32, shape)));
    frit_value columns = frit_op(g, "Softmax", FRIT_IN(rows));
    frit_node_set_int(frit_value_node(columns), "axis", 0);
    frit_output(g, "y", columns);
    return compile_graph(f, g);
}

static void with_static_sizes(void **state) {
    check_warm_runs(*state, one_kernel(*state, "2,4"), "2,4", "2,4");
    check_warm_runs(*state, two_softmaxes(*state, "9,33"), "9,33", "9,33");
}

static void with_symbolic_sizes_that_change(void **state) {
    check_warm_runs(*state, one_kernel(*state, "batch,4"), "5,4", "2,4");
    check_warm_runs(*state, two_softmaxes(*state, "rows,columns"), "9,33", "4,7");
}

static void with_a_rank_that_the_first_run_decides(void **state) {
    check_warm_runs(*state, one_kernel(*state, NULL), "5,4", "7");
}

static void with_several_threads(void **state) {
    fixture *f = *state;
    f->options.threads = 2;
    check_warm_runs(f, two_softmaxes(f, "rows,columns"), "512,512", "300,400");
}

static void with_a_loop_graph(void **state) {
    fixture *f = *state;
    frit_loops *loops = with_nodes(
        n_by_m(), NODES(MATRIX_A, {"b", "sum", {"a"}, .tensor = {.axes = "i"}}, GIVE("b")));
    frit_model *model;
    assert_ok(frit_session_add_loops(f->session, loops, &f->options, &model));
    frit_loops_free(loops);
    check_warm_runs(f, model, "9,33", "4,7");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(with_static_sizes),
        TEST(with_symbolic_sizes_that_change),
        TEST(with_a_rank_that_the_first_run_decides),
        TEST(with_several_threads),
        TEST(with_a_loop_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
