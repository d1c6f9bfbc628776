/* Each allocation and each write fails in turn. The arguments are how many to try in each test,
 * and a pattern for the names of tests.
 */
#include "faults.h"
#include "loop_support.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A weight of this square is large enough to be read where it lies in a file. */
enum { WIDTH = 128, ROWS = 3, MOST_OUTPUTS = 4 };

static float numbers[WIDTH * WIDTH];
static frit_options options;

#define MATRIX(rows, columns) ((frit_tensor){FRIT_F32, 2, {rows, columns}, numbers})
#define VECTOR(length) ((frit_tensor){FRIT_F32, 1, {length}, numbers})
#define INTEGER(rank, value) ((frit_tensor){FRIT_I64, rank, {1}, &(int64_t){value}})
#define FLAG(value) ((frit_tensor){FRIT_BOOL, .data = &(bool){value}})
#define TENSORS(...) FRIT_LIST(frit_tensor, __VA_ARGS__)

/* ---- Graphs ---- */

static frit_value concatenated(frit_graph *g, frit_value a, frit_value b) {
    frit_value both = frit_op(g, "Concat", FRIT_IN(a, b));
    frit_node_set_int(frit_value_node(both), "axis", 0);
    return both;
}

static frit_graph *layer(void) {
    frit_graph *g = frit_graph_new("layer");
    frit_value x = frit_input(g, "x", FRIT_F32, "batch,128");
    frit_value product = frit_op(g, "MatMul", FRIT_IN(x, frit_constant(g, &MATRIX(WIDTH, WIDTH))));
    frit_value bias = frit_op(g, "Neg", FRIT_IN(frit_constant(g, &VECTOR(WIDTH))));
    frit_output(g, "y", frit_op(g, "Add", FRIT_IN(product, bias)));
    return g;
}

static frit_graph *branch_and_loop(void) {
    frit_graph *g = frit_graph_new("control");
    frit_value x = frit_input(g, "x", FRIT_F32, "n");
    frit_node *branch = frit_node_new(g, "If", "branch");
    frit_node_connect(branch, "cond", frit_input(g, "condition", FRIT_BOOL, ""));
    frit_graph *yes = frit_node_subgraph(branch, "then_branch");
    frit_value squares = frit_op(yes, "Mul", FRIT_IN(frit_constant(yes, &VECTOR(1)), x));
    frit_output(yes, "squares", squares);
    frit_graph *no = frit_node_subgraph(branch, "else_branch");
    frit_output(no, "twice", concatenated(no, x, x));

    frit_node *loop = frit_node_new(g, "Loop", "steps");
    frit_node_connect(loop, "M", frit_input(g, "trips", FRIT_I64, ""));
    frit_node_connect(loop, "v_initial", frit_node_output_at(branch, 0));
    frit_graph *body = frit_node_subgraph(loop, "body");
    frit_input(body, "step", FRIT_I64, "");
    frit_output(body, "go_on", frit_input(body, "going", FRIT_BOOL, ""));
    frit_value carried = frit_input(body, "carried", FRIT_F32, "?");
    frit_output(body, "next", frit_op(body, "Add", FRIT_IN(carried, carried)));
    frit_output(body, "record", carried);
    frit_output(g, "last", frit_node_output_at(loop, 0));
    frit_output(g, "history", frit_node_output_at(loop, 1));
    return g;
}

/* Its axes are an input, so each value of them has a program. */
static frit_graph *reduction(void) {
    frit_graph *g = frit_graph_new("reduction");
    frit_value x = frit_input(g, "x", FRIT_F32, "rows,4");
    frit_output(g, "y", frit_op(g, "ReduceSum", FRIT_IN(x, frit_input(g, "axes", FRIT_I64, "1"))));
    return g;
}

/* It adds its input to two variables. */
static frit_graph *counters(void) {
    frit_graph *g = frit_graph_new("counters");
    frit_value step = frit_input(g, "step", FRIT_F32, "2");
    for (int i = 0; i < 2; i++) {
        frit_value total = frit_variable(g, i ? "second" : "first", &VECTOR(2));
        frit_assign(g, total, frit_op(g, "Add", FRIT_IN(total, step)));
        if (i) frit_output(g, "before", total);
    }
    return g;
}

/* The same, with a state that grows, one that is replaced, and perhaps a sequence. */
static frit_graph *decoder(bool with_sequence) {
    static const frit_state pairs[] = {{"past", "present"}, {"sum", "next_sum"}};
    options.states = pairs;
    options.state_count = COUNT_OF(pairs);
    frit_graph *g = counters();
    frit_value step = frit_graph_input(g, 0);
    frit_value present = concatenated(g, frit_input(g, "past", FRIT_F32, "length"), step);
    frit_output(g, "present", present);
    frit_output(g, "next_sum",
                frit_op(g, "Add", FRIT_IN(frit_input(g, "sum", FRIT_F32, "2"), step)));
    if (with_sequence) frit_output(g, "list", frit_op(g, "SequenceConstruct", FRIT_IN(step, step)));
    return g;
}

/* ---- Steps ---- */

static frit_session *new_session(const frit_allocator *allocator) {
    frit_session *session = NULL;
    for (faults_begin(); !(session = frit_session_new_with(allocator, NULL));)
        was_refused(frit_session_load(session, "none.onnx", NULL, NULL));
    faults_end();
    return session;
}

static frit_model *added(frit_session *session, frit_graph *graph) {
    frit_model *model;
    STEP(frit_session_add(session, graph, &options, &model));
    frit_graph_free(graph);
    return model;
}

static frit_model *added_without_faults(frit_session *session, frit_graph *graph) {
    frit_model *model;
    assert_ok(frit_session_add(session, graph, &options, &model));
    frit_graph_free(graph);
    return model;
}

static void observe_tensor(frit_tensor *tensor) {
    observe(tensor->shape, sizeof *tensor->shape * (size_t)tensor->rank);
    if (tensor->dtype == FRIT_SEQUENCE)
        for (int i = 0; i < tensor->shape[0]; i++) observe_tensor((frit_tensor *)tensor->data + i);
    else
        observe(tensor->data, (size_t)frit_tensor_count(tensor) * frit_dtype_size(tensor->dtype));
    frit_tensor_free(tensor);
}

static void observe_text(char *text) {
    observe(text, strlen(text));
    free(text);
}

/* A failed run must leave nothing to free. */
static frit_error *run_afresh(frit_model *model, const frit_tensor inputs[], int count,
                              frit_tensor outputs[]) {
    memset(outputs, 0, sizeof *outputs * MOST_OUTPUTS);
    return frit_run(model, inputs, count, outputs, frit_model_output_count(model));
}

static void run(frit_model *model, const frit_tensor inputs[], int count) {
    frit_tensor outputs[MOST_OUTPUTS];
    STEP(run_afresh(model, inputs, count, outputs));
    for (int i = 0; i < frit_model_output_count(model); i++) observe_tensor(&outputs[i]);
}

static void run_control(frit_model *model) {
    run(model, TENSORS(VECTOR(3), FLAG(true), INTEGER(0, 5)));
    run(model, TENSORS(VECTOR(40), FLAG(false), INTEGER(0, 2)));
}

static void observe_variables(frit_session *session) {
    const char *name;
    for (int i = 0; (name = frit_session_variable(session, i)); i++) {
        frit_tensor value = {0};
        STEP(frit_session_read(session, name, &value));
        observe(name, strlen(name));
        observe_tensor(&value);
    }
}

/* ---- Graphs, models and runs ---- */

static frit_error *build_control(frit_graph **out) {
    *out = branch_and_loop();
    frit_error *error = frit_graph_take_error(*out);
    if (!error) return NULL;
    /* What was built so far can still be looked at. */
    faults_end();
    frit_error_free(frit_graph_infer(*out, NULL));
    frit_graph_free(*out);
    return error;
}

static void observe_graph(frit_graph *graph) {
    void *bytes;
    size_t size;
    STEP(frit_graph_serialize(graph, &bytes, &size));
    observe(bytes, size);
    free(bytes);
}

static void building(void) {
    frit_graph *graph, *copy;
    char *text;
    STEP(build_control(&graph));
    STEP(frit_graph_copy(graph, &copy));
    STEP(frit_graph_describe(copy, &text));
    observe_text(text);
    STEP(frit_graph_infer(copy, NULL));
    observe_graph(copy);
    frit_graph_free(copy);
    frit_graph_free(graph);
}

static frit_error *swap_negation(frit_graph *g, __attribute__((unused)) void *context) {
    for (frit_node *node = NULL; (node = frit_graph_next_node(g, node));)
        if (!strcmp(frit_node_type(node), "Neg"))
            frit_node_replace(
                node, frit_value_node(frit_op(g, "Abs", FRIT_IN(frit_node_input(node, 0)))));
    return NULL;
}

/* A graph that may be half changed must refuse all further use. */
static frit_error *spoiled_if_failed(frit_graph *graph, frit_error *error) {
    faults_end();
    if (!error) return NULL;
    frit_error_free(frit_graph_take_error(graph));
    frit_session *session = frit_session_new();
    assert_error(frit_session_add(session, graph, NULL, NULL), FRIT_NO_MEMORY, "out of memory");
    assert_error(frit_graph_save(graph, "spoiled.onnx", false), FRIT_NO_MEMORY, "out of memory");
    frit_session_free(session);
    frit_graph_free(graph);
    return error;
}

static frit_error *edit_layer(frit_graph **out) {
    faults_end();
    frit_graph *g = *out = layer();
    frit_node *product = frit_graph_next_node(g, NULL), *bias = frit_graph_next_node(g, product);
    faults_begin();
    frit_node_wait_for(product, bias);
    frit_node_annotate(product, "key", "value");
    swap_negation(g, NULL);
    frit_graph_sort(g);
    frit_node_stop_waiting(product, frit_node_waits_for(product, 0));
    return spoiled_if_failed(g, frit_graph_take_error(g));
}

static void editing(void) {
    frit_graph *graph;
    STEP(edit_layer(&graph));
    observe_graph(graph);
    frit_graph_free(graph);
}

static frit_graph *of_one_node(const char *type) {
    frit_graph *g = frit_graph_new(type);
    frit_output(g, "y", frit_op(g, type, FRIT_IN(frit_input(g, "x", FRIT_NO_DTYPE, NULL))));
    return g;
}

static frit_error *optimize_new(frit_graph *(*build)(void), frit_graph **out) {
    faults_end();
    *out = build();
    faults_begin();
    return spoiled_if_failed(*out, frit_graph_optimize(*out, &options));
}

static void optimizing(void) {
    frit_graph *graph, *from = of_one_node("Abs"), *to = of_one_node("Floor");
    const frit_pass passes[] = {{"swap", swap_negation}, {"floor", NULL, from, to}};
    options.passes = passes;
    options.pass_count = COUNT_OF(passes);
    for (int i = 0; i < 2; i++) {
        STEP(optimize_new(i ? layer : branch_and_loop, &graph));
        observe_graph(graph);
        frit_graph_free(graph);
    }
    frit_graph_free(from);
    frit_graph_free(to);
}

static void interpreting(void) {
    options.interpret = true;
    frit_session *session = new_session(NULL);
    run_control(added(session, branch_and_loop()));
    frit_session_free(session);
}

static void compiling(void) {
    options.no_cache = true;
    options.threads = 2;
    frit_session *session = new_session(&failing_allocator);
    run(added(session, layer()), TENSORS(MATRIX(ROWS, WIDTH)));
    frit_session_free(session);
}

static void compiling_later_with_gears(void) {
    static const int64_t sizes[] = {2};
    static const frit_gear gear = {"batch", sizes, 1};
    options.compile_later = true;
    options.gears = &gear;
    options.gear_count = 1;
    frit_session *session = frit_session_new();
    frit_model *model = added(session, layer());
    run(model, TENSORS(MATRIX(2, WIDTH)));
    run(model, TENSORS(MATRIX(ROWS, WIDTH)));
    frit_session_free(session);
}

static void compiling_on_demand(void) {
    frit_session *session = frit_session_new();
    frit_model *model = added(session, reduction());
    for (int turn = 0; turn < 3; turn++) run(model, TENSORS(MATRIX(ROWS, 4), INTEGER(1, turn % 2)));
    frit_session_free(session);
}

static frit_error *add_row_sums(frit_session *session, frit_model **out) {
    frit_loops *loops = with_nodes(
        n_by_m(), NODES(MATRIX_A, {"b", "sum", {"a"}, .tensor = {.axes = "i"}}, GIVE("b")));
    frit_error *error = frit_session_add_loops(session, loops, &options, out);
    if (!error) error = frit_session_register_loops(session, "own", "RowSums", loops);
    frit_loops_free(loops);
    return error;
}

static void loop_graphs(void) {
    frit_session *session = frit_session_new();
    frit_model *model;
    STEP(add_row_sums(session, &model));
    run(model, TENSORS(MATRIX(ROWS, 4)));
    frit_graph *g = frit_graph_new("user");
    frit_output(g, "y", frit_op(g, "own.RowSums", FRIT_IN(frit_input(g, "x", FRIT_F32, "n,4"))));
    run(added(session, g), TENSORS(MATRIX(ROWS, 4)));
    frit_session_free(session);
}

static void running(void) {
    frit_session *session = frit_session_new_with(&failing_allocator, NULL);
    frit_model *model = added_without_faults(session, branch_and_loop());
    run_control(model);
    frit_tensor strided = {FRIT_F32, 1, {9}, numbers, .strided = true, .strides = {2}};
    run(model, TENSORS(strided, FLAG(false), INTEGER(0, 30)));
    frit_session_free(session);
}

static frit_error *run_as_job(frit_model *model, frit_tensor *output) {
    frit_job *job;
    const frit_tensor input = MATRIX(ROWS, WIDTH);
    *output = (frit_tensor){0};
    TRY(frit_run_async(model, &input, 1, output, 1, NULL, NULL, &job));
    frit_error *error = frit_job_wait(job);
    frit_job_free(job);
    return error;
}

static void jobs(void) {
    frit_session *session = frit_session_new();
    frit_model *model = added_without_faults(session, layer());
    frit_tensor output;
    STEP(run_as_job(model, &output));
    observe_tensor(&output);
    frit_session_free(session);
}

static void plans(void) {
    frit_session *session = frit_session_new();
    frit_model *model = added_without_faults(session, layer());
    char *text;
    STEP(frit_model_plan(model, true, &text));
    observe_text(text);
    STEP(frit_model_verify(model));
    STEP(frit_model_assembly(model, 0, &text));
    observe_text(text);
    frit_session_free(session);
}

static frit_graph *cosine(void) {
    frit_graph *g = frit_graph_new("cosine");
    frit_output(g, "y", frit_op(g, "Cos", FRIT_IN(frit_input(g, "x", FRIT_F32, "4"))));
    return g;
}

static void checking(void) {
    frit_session *session = frit_session_new();
    frit_graph *graph = cosine();
    char *text;
    STEP(frit_session_compare(session, graph, &options, TENSORS(VECTOR(4)), 0, &text));
    observe_text(text);
    frit_graph_free(graph);
    frit_session_free(session);
}

/* Its times differ, and measuring the machine is slow, so this is no sweep. */
static void profiling(void **state) {
    (void)state;
    frit_session *session = frit_session_new();
    frit_model *model = added_without_faults(session, cosine());
    char *text;
    int refusals = 0;
    for (int granted = 0;; granted += 1 + granted / 2, refusals++) {
        refuse_after(FAULT_OF_MEMORY, granted);
        faults_begin();
        if (!was_refused(frit_model_profile(model, TENSORS(VECTOR(4)), 1, &text))) break;
    }
    assert_true(refusals > 5);
    assert_non_null(strstr(text, "\"Cos\""));
    free(text);
    frit_session_free(session);
}

static void dumping(void) {
    frit_session *session = frit_session_new();
    options.dump_folder = "dump";
    run(added(session, cosine()), TENSORS(VECTOR(4)));
    frit_session_free(session);
}

/* ---- Variables and states ---- */

static double first_element(frit_session *session, const char *name) {
    frit_tensor value = {0};
    assert_ok(frit_session_read(session, name, &value));
    double element = frit_tensor_get(&value, 0);
    frit_tensor_free(&value);
    return element;
}

/* Gives what the states hold, and leaves them and the variables a step further. */
static int64_t length_of_state(frit_model *model) {
    frit_tensor present = {.name = "present"};
    assert_ok(frit_run(model, &VECTOR(2), 1, &present, 1));
    int64_t length = present.shape[0] - 2;
    frit_tensor_free(&present);
    return length;
}

/* Each output that is allocated, also after the kernels, may be the one that fails. */
static void check_failed_run(bool with_sequence, bool as_job) {
    frit_session *session = frit_session_new();
    frit_model *model = added_without_faults(session, decoder(with_sequence));
    assert_int_equal(length_of_state(model), 0);
    double before = first_element(session, "first");
    frit_tensor step = VECTOR(2), outputs[] = {{0}, {.name = "present"}, {.name = "list"}};
    frit_job *job = NULL;
    faults_begin();
    frit_error *error =
        as_job ? frit_run_async(model, &step, 1, outputs, 2 + with_sequence, NULL, NULL, &job)
               : frit_run(model, &step, 1, outputs, 2 + with_sequence);
    if (job) error = frit_job_wait(job);
    frit_job_free(job);
    bool variables_reported = strstr(frit_error_message(error), "variables"),
         states_reported = strstr(frit_error_message(error), "states");
    if (was_refused(error)) {
        assert_true(variables_reported || first_element(session, "first") == before);
        assert_true(states_reported ? with_sequence : length_of_state(model) == 2);
    } else {
        assert_true(first_element(session, "first") != before);
        assert_int_equal(length_of_state(model), 4);
        for (int i = 0; i < COUNT_OF(outputs); i++) frit_tensor_free(&outputs[i]);
    }
    frit_session_free(session);
}

static void failed_runs_report_changes(void) { check_failed_run(false, false); }
static void failed_jobs_report_changes(void) { check_failed_run(false, true); }
static void failed_sequences_report_changes(void) { check_failed_run(true, false); }

static frit_error *without_variables_if_failed(frit_session *session, frit_error *error) {
    if (error) assert_null(frit_session_variable(session, 0));
    return error;
}

static void adding_variables_and_states(void) {
    frit_session *session = frit_session_new_with(&failing_allocator, NULL);
    frit_graph *graph = decoder(false);
    frit_model *model;
    STEP(without_variables_if_failed(session, frit_session_add(session, graph, &options, &model)));
    frit_graph_free(graph);
    for (int turn = 0; turn < 30; turn++) run(model, TENSORS(VECTOR(2)));
    observe_variables(session);
    frit_session_free(session);
}

static void copying_states(void) {
    frit_session *session = frit_session_new_with(&failing_allocator, NULL);
    frit_model *model = added_without_faults(session, decoder(false));
    frit_tensor copies[2];
    run(model, TENSORS(VECTOR(2)));
    STEP(frit_model_read_states(model, copies, 2));
    frit_model_reset_state(model);
    STEP(frit_model_write_states(model, copies, 2));
    for (int k = 0; k < 2; k++) frit_tensor_free(&copies[k]);
    assert_int_equal(length_of_state(model), 2);
    frit_session_free(session);
}

/* Enough of them for the session's list and map to grow. */
static void restoring_variables(void) {
    frit_graph *g = frit_graph_new("many");
    for (char name[] = "a"; *name <= 'i'; ++*name)
        frit_output(g, name, frit_variable(g, name, &VECTOR(*name - 'a' + 1)));
    assert_ok(frit_graph_save(g, "many.onnx", false));
    frit_graph_free(g);
    frit_session *session = frit_session_new();
    STEP(without_variables_if_failed(session, frit_session_restore(session, "many.onnx")));
    STEP(frit_session_write(session, "a", &(frit_tensor){FRIT_F32, 1, {1}, numbers + 5}));
    observe_variables(session);
    frit_session_free(session);
}

/* ---- Files ---- */

static void load_and_run(const char *path) {
    frit_session *session = frit_session_new();
    frit_model *model;
    STEP(frit_session_load(session, path, &options, &model));
    observe(frit_model_description(model), strlen(frit_model_description(model)));
    run(model, TENSORS(MATRIX(ROWS, WIDTH)));
    frit_session_free(session);
}

static void count_file(__attribute__((unused)) const char *location, void *count) {
    ++*(int *)count;
}

static void loading_onnx(void) {
    frit_graph *graph = layer();
    if (access("layer.onnx", F_OK)) assert_ok(frit_graph_save(graph, "layer.onnx", true));
    frit_graph_free(graph);
    load_and_run("layer.onnx");
    int data_files = 0;
    STEP(frit_data_files("layer.onnx", count_file, &data_files));
    assert_int_equal(data_files, 1);
}

static void parsing_onnx(void) {
    frit_graph *graph = branch_and_loop(), *parsed;
    void *bytes;
    size_t size;
    assert_ok(frit_graph_serialize(graph, &bytes, &size));
    STEP(frit_graph_parse(bytes, size, &parsed));
    assert_ok(frit_graph_infer(parsed, NULL));
    observe_graph(parsed);
    frit_graph_free(parsed);
    frit_graph_free(graph);
    free(bytes);
}

static frit_error *compile_to_file(frit_graph *graph, const char *path) {
    frit_options one_target = options;
#ifdef __x86_64__
    one_target.target = "x86-64-v2";
#endif
    frit_session *session = frit_session_new();
    frit_error *error = frit_session_compile(session, graph, &one_target, path);
    frit_session_free(session);
    return error;
}

static void loading_a_compiled_file(void) {
    frit_graph *graph = layer();
    if (access("layer.frit", F_OK)) assert_ok(compile_to_file(graph, "layer.frit"));
    frit_graph_free(graph);
    load_and_run("layer.frit");
}

/* In ONNX a repeated name is only a hint, and the file has no program for a run that breaks it. */
static void compiling_a_stored_graph_on_demand(void) {
    /* g (float[n] a, float[n] b) => (y) { y = Unsqueeze<axes=[0]>(Add(a, b)) }, in opset 11. */
    static const char hinted[] =
        "\010\007\072\140\012\020\012\001a\012\001b\022\001t\042\003Add\072\000\012\040\012\001t"
        "\022\001y\042\011Unsqueeze\052\013\012\004axes\100\000\240\001\007\072\000\022\001gZ\020"
        "\012\001a\022\013\012\011\010\001\022\005\012\003\022\001nZ\020\012\001b\022\013\012\011"
        "\010\001\022\005\012\003\022\001nb\003\012\001yB\004\012\000\020\013";
    if (access("hinted.frit", F_OK)) {
        frit_graph *graph;
        assert_ok(frit_graph_parse(hinted, sizeof hinted - 1, &graph));
        assert_ok(compile_to_file(graph, "hinted.frit"));
        frit_graph_free(graph);
    }
    frit_session *session = frit_session_new();
    frit_model *stored, *parsed;
    STEP(frit_session_load(session, "hinted.frit", &options, &stored));
    STEP(frit_session_load_bytes(session, hinted, sizeof hinted - 1, &options, &parsed));
    run(stored, TENSORS(VECTOR(3), VECTOR(1)));
    run(parsed, TENSORS(VECTOR(3), VECTOR(3)));
    frit_session_free(session);
}

static uint64_t tree_sum;

static int add_to_sum(const char *path, __attribute__((unused)) const struct stat *facts, int kind,
                      __attribute__((unused)) struct FTW *place) {
    if (kind != FTW_F) return 0;
    uint64_t sum = 0;
    for (const char *letter = path; *letter; letter++) sum = 31 * sum + (uint64_t)*letter;
    FILE *file = fopen(path, "rb");
    if (!file) return 1;
    for (int byte; (byte = getc_unlocked(file)) != EOF;) sum = 31 * sum + (uint64_t)byte;
    tree_sum += sum;
    return fclose(file);
}

/* Of the names and contents of the files in and under it. */
static uint64_t sum_of_files(const char *folder) {
    tree_sum = 0;
    assert_int_equal(nftw(folder, add_to_sum, 8, FTW_PHYS), 0);
    return tree_sum;
}

static int remove_one(const char *path, __attribute__((unused)) const struct stat *facts,
                      __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *place) {
    return remove(path);
}

static int remove_tree(const char *folder) {
    return nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_empty(const char *folder) {
    remove_tree(folder);
    assert_int_equal(mkdir(folder, S_IRWXU), 0);
}

static frit_error *unchanged_if_failed(uint64_t before, frit_error *error) {
    if (error) assert_true(sum_of_files("out") == before);
    return error;
}

#define WRITING_STEP(call)                                                                         \
    do {                                                                                           \
        uint64_t before = sum_of_files("out");                                                     \
        STEP(unchanged_if_failed(before, call));                                                   \
        uint64_t after = sum_of_files("out");                                                      \
        assert_true(after != before);                                                              \
        observe(&after, sizeof after);                                                             \
    } while (0)

/* Each of these writes a new file, and then another over it. */
static void saving_a_graph(void) {
    make_empty("out");
    frit_graph *graph = layer();
    WRITING_STEP(frit_graph_save(graph, "out/model.onnx", true));
    frit_output(graph, "more", frit_constant(graph, &MATRIX(WIDTH, WIDTH - 1)));
    WRITING_STEP(frit_graph_save(graph, "out/model.onnx", true));
    frit_graph_free(graph);
}

static void saving_variables(void) {
    make_empty("out");
    frit_session *session = frit_session_new();
    frit_model *model = added_without_faults(session, counters());
    WRITING_STEP(frit_session_save(session, "out/variables.onnx"));
    assert_ok(frit_run(model, &VECTOR(2), 1, NULL, 0));
    WRITING_STEP(frit_session_save(session, "out/variables.onnx"));
    frit_session_free(session);
}

static void saving_a_compiled_file(void) {
    make_empty("out");
    frit_graph *graph = layer(), *other = counters();
    WRITING_STEP(compile_to_file(graph, "out/model.frit"));
    WRITING_STEP(compile_to_file(other, "out/model.frit"));
    frit_graph_free(other);
    frit_graph_free(graph);
}

/* The cache does without an entry that it cannot write, and the next compilation makes it. */
static void filling_the_cache(void) {
    make_empty("out");
    setenv("FRIT_CACHE_DIR", "out/cache", true);
    frit_session *session = frit_session_new();
    added(session, counters());
    uint64_t first = sum_of_files("out");
    frit_model *model = added_without_faults(session, counters());
    assert_true(sum_of_files("out") && (!first || first == sum_of_files("out")));
    frit_tensor outputs[MOST_OUTPUTS];
    assert_ok(run_afresh(model, TENSORS(VECTOR(2)), outputs));
    observe_tensor(outputs);
    frit_session_free(session);
}

/* ---- What a process does once ---- */

static void without_threads(__attribute__((unused)) void **state) {
    options.threads = 4;
    frit_session *session = frit_session_new();
    frit_tensor alone, together, outputs[MOST_OUTPUTS];
    refuse_after(FAULT_OF_THREADS, 0);
    faults_begin();
    frit_model *model = added_without_faults(session, layer());
    assert_ok(run_afresh(model, TENSORS(MATRIX(WIDTH, WIDTH)), outputs));
    alone = *outputs;
    assert_error(run_as_job(model, &together), FRIT_SYSTEM_ERROR, "cannot start a thread");
    faults_end();
    assert_ok(run_as_job(model, &together));
    assert_memory_equal(alone.data, together.data, sizeof(float) * ROWS * WIDTH);
    frit_tensor_free(&alone);
    frit_tensor_free(&together);
    frit_session_free(session);
}

/* Another path makes the process list its packages and operators again. */
static void finding_operators(__attribute__((unused)) void **state) {
    make_empty("out");
    setenv("FRIT_OP_PATH", "out", true);
    frit_graph *graph = frit_graph_new("empty");
    frit_error *error;
    int granted = 0;
    do {
        refuse_after(FAULT_OF_MEMORY, granted++);
        faults_begin();
        error = frit_graph_infer(graph, NULL);
    } while (was_refused(error));
    assert_true(granted > 2);
    frit_graph_free(graph);
}

/* Writing past it would raise SIGXFSZ, which ends a process. */
static void under_a_limit_on_file_sizes(__attribute__((unused)) void **state) {
    make_empty("out");
    frit_graph *graph = layer();
    struct rlimit old;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &old), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, old.rlim_max}), 0);
    frit_error *error = frit_graph_save(graph, "out/model.onnx", false);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &old), 0);
    assert_error(error, FRIT_SYSTEM_ERROR, "File too large");
    assert_int_equal(sum_of_files("out"), 0);
    frit_graph_free(graph);
}

/* ---- The list ---- */

static int reset(__attribute__((unused)) void **state) {
    faults_end();
    options = (frit_options)FRIT_OPTIONS_INIT;
    options.threads = 1;
    return setenv("FRIT_CACHE_DIR", "cache", true);
}

typedef struct swept {
    scenario *play;
    fault_kind kind;
} swept;

static void run_sweep(void **state) {
    const swept *test = *state;
    sweep(test->play, test->kind);
}

#define SWEEP(play, kind)                                                                          \
    {                                                                                              \
        #play " (" #kind ")", run_sweep, reset, NULL, &(swept) { play, FAULT_OF_##kind }           \
    }
#define SWEEP_BOTH(play) SWEEP(play, MEMORY), SWEEP(play, DISK)

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(without_threads, reset), /* before any other has started them */
        cmocka_unit_test_setup(finding_operators, reset),
        SWEEP(building, MEMORY),
        SWEEP(editing, MEMORY),
        SWEEP(optimizing, MEMORY),
        SWEEP(interpreting, MEMORY),
        SWEEP(compiling, MEMORY),
        SWEEP(compiling_later_with_gears, MEMORY),
        SWEEP(compiling_on_demand, MEMORY),
        SWEEP(loop_graphs, MEMORY),
        SWEEP(running, MEMORY),
        SWEEP(jobs, MEMORY),
        SWEEP(plans, MEMORY),
        SWEEP(checking, MEMORY),
        SWEEP_BOTH(dumping),
        SWEEP(failed_runs_report_changes, MEMORY),
        SWEEP(failed_jobs_report_changes, MEMORY),
        SWEEP(failed_sequences_report_changes, MEMORY),
        SWEEP(adding_variables_and_states, MEMORY),
        SWEEP(copying_states, MEMORY),
        SWEEP(restoring_variables, MEMORY),
        SWEEP(loading_onnx, MEMORY),
        SWEEP(parsing_onnx, MEMORY),
        SWEEP(compiling_a_stored_graph_on_demand, MEMORY),
        SWEEP(loading_a_compiled_file, MEMORY),
        SWEEP_BOTH(saving_a_graph),
        SWEEP_BOTH(saving_variables),
        SWEEP_BOTH(saving_a_compiled_file),
        SWEEP_BOTH(filling_the_cache),
        cmocka_unit_test_setup(under_a_limit_on_file_sizes, reset),
        cmocka_unit_test_setup(profiling, reset), /* last: later runs give back its large outputs */
    };
    most_trials = count > 1 ? (int)strtol(arguments[1], NULL, 10) : DEFAULT_TRIALS;
    if (count > 2) cmocka_set_test_filter(arguments[2]);
    for (int i = 0; i < COUNT_OF(numbers); i++) numbers[i] = (float)(i % 7 + 1);
    char folder[] = P_tmpdir "/frit-faults-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder)) return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return remove_tree(folder) || failures;
}
