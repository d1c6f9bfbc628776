/* Loads and runs .frit files for tests/python/emulation.py, which writes requests to its standard
 * input. A number is 8 bytes, and a string follows its length. Each answer begins with the message
 * of an error, which is empty after success. */
#include <frit/session.h>

#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LOAD, RUN, FREE, READ_VARIABLE };

static void get(void *bytes, size_t count) {
    if (fread(bytes, 1, count, stdin) != count) exit(0);
}

static void put(const void *bytes, size_t count) {
    if (count && fwrite(bytes, 1, count, stdout) != count) exit(1);
}

static int64_t get_number(void) {
    int64_t number;
    get(&number, sizeof number);
    return number;
}

static void put_number(int64_t number) { put(&number, sizeof number); }

static void *allocate(size_t count, size_t item_bytes) {
    void *memory = calloc(count + 1, item_bytes);
    if (!memory) abort();
    return memory;
}

static char *get_string(size_t *out_length) {
    size_t length = (size_t)get_number();
    char *string = allocate(length, 1);
    get(string, length);
    if (out_length) *out_length = length;
    return string;
}

static bool put_outcome(frit_error *error) {
    const char *message = error ? frit_error_message(error) : "";
    size_t length = strlen(message);
    put_number((int64_t)length);
    put(message, length);
    frit_error_free(error);
    return !length;
}

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static size_t whole_pages(size_t bytes) {
    return (bytes + page_bytes() - 1) / page_bytes() * page_bytes();
}

/* Memory that ends just before a forbidden page, or begins just after one. */
static void *fenced(size_t bytes, bool at_end) {
    size_t room = whole_pages(bytes), page = page_bytes();
    char *start = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || (room && mprotect(start + page, room, PROT_READ | PROT_WRITE)))
        abort();
    return start + page + (at_end ? room - bytes : 0);
}

static void get_tensor(frit_tensor *tensor) {
    tensor->dtype = (frit_dtype)get_number();
    tensor->rank = (int)get_number();
    get(tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    if (tensor->dtype == FRIT_SEQUENCE) {
        frit_tensor *items = tensor->data = allocate((size_t)tensor->shape[0], sizeof *items);
        for (int64_t i = 0; i < tensor->shape[0]; i++) get_tensor(&items[i]);
    } else if (tensor->dtype) {
        tensor->bytes = (size_t)frit_tensor_count(tensor) * frit_dtype_size(tensor->dtype);
        tensor->data = fenced(tensor->bytes, get_number());
        get(tensor->data, tensor->bytes);
    }
}

static void free_input(const frit_tensor *tensor) {
    if (tensor->dtype == FRIT_SEQUENCE) {
        for (int64_t i = 0; i < tensor->shape[0]; i++) free_input((frit_tensor *)tensor->data + i);
        free(tensor->data);
    } else if (tensor->dtype) {
        char *start = (char *)tensor->data - (uintptr_t)tensor->data % page_bytes() - page_bytes();
        munmap(start, whole_pages(tensor->bytes) + 2 * page_bytes());
    }
    free((void *)tensor->name);
}

static void put_tensor(const frit_tensor *tensor) {
    put_number(tensor->dtype);
    put_number(tensor->rank);
    put(tensor->shape, (size_t)tensor->rank * sizeof *tensor->shape);
    if (tensor->dtype == FRIT_SEQUENCE)
        for (int64_t i = 0; i < tensor->shape[0]; i++) put_tensor((frit_tensor *)tensor->data + i);
    else if (tensor->data)
        put(tensor->data, (size_t)frit_tensor_count(tensor) * frit_dtype_size(tensor->dtype));
}

/* What the tests know by a number. */
typedef struct loaded {
    frit_session *session;
    frit_model *model;
} loaded;

static void load(loaded *slot) {
    frit_options options = FRIT_OPTIONS_INIT;
    size_t size;
    char *file = get_string(&size), *target = get_string(NULL);
    options.target = *target ? target : NULL;
    options.threads = (int)get_number();
    options.memory_limit = (size_t)get_number();
    slot->session = frit_session_new();
    put_outcome(frit_session_load_bytes(slot->session, file, size, &options, &slot->model));
    free(file);
    free(target);
}

static void run(const loaded *slot) {
    int input_count = (int)get_number(), output_count = (int)get_number();
    frit_tensor *inputs = allocate((size_t)input_count + (size_t)output_count, sizeof *inputs),
                *outputs = inputs + input_count;
    for (int i = 0; i < input_count + output_count; i++) inputs[i].name = get_string(NULL);
    for (int i = 0; i < input_count; i++) get_tensor(&inputs[i]);
    bool ran = put_outcome(frit_run(slot->model, inputs, input_count, outputs, output_count));
    for (int i = 0; i < output_count; i++) {
        if (ran) put_tensor(&outputs[i]);
        free((void *)outputs[i].name);
        frit_tensor_free(&outputs[i]);
    }
    for (int i = 0; i < input_count; i++) free_input(&inputs[i]);
    free(inputs);
}

static void read_variable(const loaded *slot) {
    char *name = get_string(NULL);
    frit_tensor value = {0};
    if (put_outcome(frit_session_read(slot->session, name, &value))) put_tensor(&value);
    frit_tensor_free(&value);
    free(name);
}

int main(void) {
    enum { MOST_LOADED = 4096 };
    static loaded slots[MOST_LOADED];
    /* No result may depend on the mode of the caller. */
    if (fesetround(FE_UPWARD)) return 1;
    while (!fflush(stdout)) {
        int64_t request = get_number(), number = get_number();
        if (number < 0 || number >= MOST_LOADED) break;
        loaded *slot = &slots[number];
        if (request == LOAD) load(slot);
        if (request == RUN) run(slot);
        if (request == FREE) frit_session_free(slot->session);
        if (request == READ_VARIABLE) read_variable(slot);
    }
    return 1;
}
