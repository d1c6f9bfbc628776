/* libfrit-runtime, on the model that tests/python/test_compiled_files.py describes. */
#include <frit/session.h>

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static char content[1 << 18];

/* The file goes to an odd address. */
static size_t read_content(void) {
    FILE *file = fopen(COMPILED_FILE, "rb");
    if (!file) abort();
    size_t size = fread(content + 1, 1, sizeof content - 1, file);
    assert_true(feof(file));
    assert_int_equal(fclose(file), 0);
    return size;
}

/* Each run doubles `x` twice, scales it by -8 and -7, and adds that to the state. */
static bool runs_rightly(frit_session *session, frit_model *model) {
    bool right = true;
    for (int turn = 1; turn <= 3; turn++) {
        float x[] = {1, 2}, y[2] = {0}, runs = 0;
        int64_t trips = 2;
        frit_tensor in[] = {{FRIT_F32, 2, {1, 2}, x}, {FRIT_I64, .data = &trips}};
        frit_tensor out = {.data = y, sizeof y}, count = {.data = &runs, sizeof runs};
        right = right && !frit_run(model, in, 2, &out, 1) &&
                !frit_session_read(session, "runs", &count) && runs == (float)turn &&
                y[0] == (float)(turn * -8 * 4) && y[1] == (float)(turn * -7 * 8);
    }
    return right;
}

static void loads_from_a_path(void **state) {
    (void)state;
    frit_session *session = frit_session_new();
    frit_model *model;
    assert_null(frit_session_load(session, COMPILED_FILE, NULL, &model));
    assert_string_equal(frit_model_input(model, 0)->symbols[0], "batch");
    assert_string_equal(frit_model_state(model, 0)->name, "past");
    assert_true(runs_rightly(session, model));
    frit_session_free(session);
}

static void refuses_each_truncation(void **state) {
    (void)state;
    frit_session *session = frit_session_new();
    for (size_t size = read_content(); size-- > 1;) {
        frit_error *error = frit_session_load_bytes(session, content + 1, size, NULL, NULL);
        assert_int_equal(frit_error_status(error), FRIT_BAD_MODEL);
        assert_non_null(strstr(frit_error_message(error), "truncated"));
        frit_error_free(error);
    }
    frit_session_free(session);
}

static void refuses_a_later_format(void **state) {
    (void)state;
    enum { VERSION_AT = 8, CHECKSUM_AT = 48 };
    size_t size = read_content();
    char *header = content + 1;
    header[VERSION_AT] = 99;
    XXH128_hash_t hash = XXH3_128bits(header, CHECKSUM_AT);
    uint64_t halves[] = {hash.high64, hash.low64};
    memcpy(header + CHECKSUM_AT, halves, sizeof halves);
    frit_session *session = frit_session_new();
    frit_error *error = frit_session_load_bytes(session, header, size, NULL, NULL);
    assert_int_equal(frit_error_status(error), FRIT_UNSUPPORTED);
    assert_non_null(strstr(frit_error_message(error), "has format 99"));
    frit_error_free(error);
    frit_session_free(session);
}

/* No file can be opened any more, and asking for writable code ends the process. */
static bool confine(void) {
    enum { WRITABLE_CODE = PROT_WRITE | PROT_EXEC };
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | ENOENT),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mmap, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_STMT(BPF_ALU | BPF_AND, WRITABLE_CODE),
        BPF_JUMP(BPF_JMP | BPF_JEQ, WRITABLE_CODE, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

enum { RIGHT, WRONG, NOT_CONFINED };

static int run_confined(size_t size) {
    if (clearenv() || !confine()) return NOT_CONFINED;
    if (fopen("/proc/self/maps", "r")) return WRONG;
    frit_session *session = frit_session_new();
    frit_model *model;
    if (frit_session_load_bytes(session, content + 1, size, NULL, &model)) return WRONG;
    memset(content, 0, sizeof content);
    return runs_rightly(session, model) ? RIGHT : WRONG;
}

static void needs_no_files_no_environment_and_no_writable_code(void **state) {
    (void)state;
    size_t size = read_content();
    pid_t child = fork();
    if (!child) _exit(run_confined(size));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    if (WEXITSTATUS(status) == NOT_CONFINED) skip(); /* emulators have no such filters */
    assert_int_equal(WEXITSTATUS(status), RIGHT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(needs_no_files_no_environment_and_no_writable_code),
        cmocka_unit_test(loads_from_a_path),
        cmocka_unit_test(refuses_each_truncation),
        cmocka_unit_test(refuses_a_later_format),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
