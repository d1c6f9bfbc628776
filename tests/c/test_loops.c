/* The public loop builder: what its nodes compute, how sizes are found, and what it refuses. */
#include "loop_support.h"

#include <math.h>

static frit_error *finish(fixture *f, frit_loops *loops, nodes list, frit_model **out_model) {
    with_nodes(loops, list);
    frit_error *error = frit_session_add_loops(f->session, loops, &f->options, out_model);
    frit_loops_free(loops);
    return error;
}

static frit_model *compile(fixture *f, frit_loops *loops, nodes list) {
    frit_model *model;
    assert_ok(finish(f, loops, list, &model));
    return model;
}

typedef struct call {
    const char *shapes[3]; /* of the inputs, which hold 0, 1, 2... */
    frit_size sizes[3];
} call;

static frit_error *try_run(fixture *f, frit_model *model, call with, frit_tensor *y) {
    frit_tensor inputs[3];
    int count = frit_model_input_count(model), size_count = 0;
    for (int i = 0; i < count; i++)
        inputs[i] = make_tensor(f, frit_model_input(model, i)->dtype, with.shapes[i], NO_VALUES);
    while (size_count < 3 && with.sizes[size_count].name) size_count++;
    *y = (frit_tensor){0};
    return frit_run_sized(model, with.sizes, size_count, inputs, count, y, 1);
}

static frit_tensor *run(fixture *f, frit_model *model, call with) {
    frit_tensor *y = NEW(f->memory, frit_tensor);
    assert_ok(try_run(f, model, with, y));
    return y;
}

static frit_error *refusal(fixture *f, frit_model *model, call with) {
    frit_tensor y;
    return try_run(f, model, with, &y);
}

/* ---- Operations ---- */

static double logistic(double x) { return 1 / (1 + exp(-x)); }
static double negated(double x) { return -x; }

static void unary_nodes_follow_the_c_library(void **state) {
    const struct {
        const char *op;
        double (*exact)(double);
    } cases[] = {{"negate", negated},  {"abs", fabs},         {"floor", floor}, {"ceil", ceil},
                 {"round", nearbyint}, {"sqrt", sqrt},        {"exp", exp},     {"log", log},
                 {"tanh", tanh},       {"sigmoid", logistic}, {"erf", erf},     {"sin", sin},
                 {"cos", cos}};
    frit_tensor x = make_tensor(*state, FRIT_F32, "1,4", VALUES(-1.25, 0.5, 2.5, 3.75));
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_model *model =
            compile(*state, n_by_m(), NODES(MATRIX_A, {"b", cases[c].op, {"a"}}, GIVE("b")));
        frit_tensor y = {0};
        assert_ok(frit_run(model, &x, 1, &y, 1));
        for (int i = 0; i < 4; i++) {
            double found = frit_tensor_get(&y, i), exact = cases[c].exact(frit_tensor_get(&x, i));
            assert_true(isnan(exact) ? isnan(found) : fabs(found - exact) <= 0x1p-21 * fabs(exact));
        }
        frit_tensor_free(&y);
    }
}

static void binary_nodes_take_constants(void **state) {
    const struct {
        const char *op;
        frit_dtype dtype;
        const char *form;
        values wanted; /* of 0, 1, 2, 3 with 2 */
    } cases[] = {
        {"add", FRIT_BF16, "bf16[4]", VALUES(2, 3, 4, 5)},
        {"subtract", FRIT_U8, "u8[4]", VALUES(254, 255, 0, 1)},
        {"multiply", FRIT_I64, "i64[4]", VALUES(0, 2, 4, 6)},
        {"divide", FRIT_F64, "f64[4]", VALUES(0, 0.5, 1, 1.5)},
        {"divide", FRIT_I32, "i32[4]", VALUES(0, 0, 1, 1)},
        {"remainder", FRIT_F32, "f32[4]", VALUES(0, 1, 0, 1)},
        {"power", FRIT_F16, "f16[4]", VALUES(0, 1, 4, 9)},
        {"maximum", FRIT_F32, "f32[4]", VALUES(2, 2, 2, 3)},
        {"minimum", FRIT_I8, "i8[4]", VALUES(0, 1, 2, 2)},
        {"and", FRIT_U16, "u16[4]", VALUES(0, 0, 2, 2)},
        {"or", FRIT_I32, "i32[4]", VALUES(2, 3, 2, 3)},
        {"xor", FRIT_BOOL, "bool[4]", VALUES(1, 0, 0, 0)},
        {"equal", FRIT_F32, "bool[4]", VALUES(0, 0, 1, 0)},
        {"not_equal", FRIT_I32, "bool[4]", VALUES(1, 1, 0, 1)},
        {"less", FRIT_F16, "bool[4]", VALUES(1, 1, 0, 0)},
        {"less_equal", FRIT_F32, "bool[4]", VALUES(1, 1, 1, 0)},
        {"greater", FRIT_U8, "bool[4]", VALUES(0, 0, 0, 1)},
        {"greater_equal", FRIT_F32, "bool[4]", VALUES(0, 0, 1, 1)},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_dtype dtype = cases[c].dtype;
        frit_model *model = compile(*state, with_axes("n", "1", "1"),
                                    NODES(DATA("x", dtype), {"a", "load", {"x"}, "i"},
                                          {"two", "constant", .tensor = {dtype}, .value = 2},
                                          {"b", cases[c].op, {"a", "two"}}, GIVE("b")));
        assert_tensor(run(*state, model, (call){{"4"}}), cases[c].form, cases[c].wanted);
    }
}

static void reductions_fold_any_axes(void **state) {
    const struct {
        const char *op;
        frit_loop_tensor tensor;
        const char *input, *form;
        values wanted;
    } cases[] = {
        {"sum", {.axes = "i"}, "2,3", "f32[2]", VALUES(3, 12)},
        {"sum", {.strides = "0,1"}, "2,3", "f32[1,3]", VALUES(3, 5, 7)},
        {"max", {.extents = "n,1"}, "2,3", "f32[2,1]", VALUES(2, 5)},
        {"min", {.axes = "j"}, "2,3", "f32[3]", VALUES(0, 1, 2)},
        {"product", {.extents = "n,m", .strides = "1,0"}, "2,3", "f32[2,1]", VALUES(0, 60)},
        {"sum", {.axes = ""}, "2,3", "f32[]", VALUES(15)},
        {"max", {.axes = "i"}, "2,0", "f32[2]", VALUES(-INFINITY, -INFINITY)},
        {"sum", {.axes = "i"}, "0,3", "f32[0]", NO_VALUES},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_model *model = compile(
            *state, n_by_m(),
            NODES(MATRIX_A, {"b", cases[c].op, {"a"}, .tensor = cases[c].tensor}, GIVE("b")));
        assert_tensor(run(*state, model, (call){{cases[c].input}}), cases[c].form, cases[c].wanted);
    }
}

static void a_matrix_product_deduces_sizes_from_both_inputs(void **state) {
    frit_model *model =
        compile(*state, with_axes("n", "m", "p"),
                NODES(DATA("x", FRIT_F32), DATA("w", FRIT_F32), {"a", "load", {"x"}, "i,k"},
                      {"b", "load", {"w"}, "k,j"}, {"terms", "multiply", {"a", "b"}},
                      {"dots", "sum", {"terms"}, "i,j,k", {.axes = "i,j"}}, GIVE("dots")));
    assert_tensor(run(*state, model, (call){{"2,3", "3,2"}}), "f32[2,2]", VALUES(10, 13, 28, 40));
    assert_tensor(run(*state, model, (call){{"6", "3,2"}}), "f32[2,2]", VALUES(10, 13, 28, 40));
    assert_error(refusal(*state, model, (call){{"2,3", "4,2"}}), FRIT_BAD_INPUT,
                 "\"w\" is f32[4,2], which makes p 4, but the other inputs and sizes make it 3");
}

static void indices_make_a_triangular_mask(void **state) {
    frit_model *model =
        compile(*state, n_by_m(),
                NODES(MATRIX_A, {"row", "index", .loops = "i", .tensor = {FRIT_I32}},
                      {"column", "index", .loops = "j", .tensor = {FRIT_I32}},
                      {"above", "less", {"row", "column"}}, {"below", "not", {"above"}},
                      {"fill", "constant", .tensor = {FRIT_F32}, .value = -1},
                      {"squares", "fma", {"a", "a", "fill"}},
                      {"masked", "where", {"below", "squares", "fill"}}, GIVE("masked")));
    assert_tensor(run(*state, model, (call){{"2,3"}}), "f32[2,3]", VALUES(-1, -1, -1, 8, 15, -1));
}

static void casts_round_and_truth_folds(void **state) {
    frit_model *model =
        compile(*state, n_by_m(),
                NODES(MATRIX_A, {"big", "constant", .tensor = {FRIT_F32}, .value = 256},
                      {"b", "add", {"a", "big"}}, {"narrow", "cast", {"b"}, .tensor = {FRIT_BF16}},
                      {"wide", "cast", {"narrow"}, .tensor = {FRIT_I32}}, GIVE("wide")));
    assert_tensor(run(*state, model, (call){{"1,4"}}), "i32[1,4]", VALUES(256, 256, 258, 260));
    for (int any = 0; any < 2; any++) {
        model =
            compile(*state, n_by_m(),
                    NODES(MATRIX_A, {"b", "cast", {"a"}, .tensor = {FRIT_BOOL}},
                          {"c", any ? "any" : "all", {"b"}, .tensor = {.axes = "i"}}, GIVE("c")));
        assert_tensor(run(*state, model, (call){{"2,2"}}), "bool[2]", VALUES(any, 1));
    }
}

static void a_sum_counts_a_broadcast_axis(void **state) {
    frit_model *model = compile(
        *state, n_by_m(),
        NODES(DATA("x", FRIT_F32), {"a", "load", {"x"}, "i,j", {.strides = "1,0"}},
              {"b", "broadcast", {"a"}}, {"c", "sum", {"b"}, .tensor = {.axes = "i"}}, GIVE("c")));
    assert_tensor(run(*state, model, (call){{"3"}, {{"m", 5}}}), "f32[3]", VALUES(0, 5, 10));
    assert_tensor(run(*state, model, (call){{"3,1"}, {{"m", 2}}}), "f32[3]", VALUES(0, 2, 4));
    assert_error(refusal(*state, model, (call){{"3"}}), FRIT_BAD_INPUT,
                 "size \"m\" does not follow");
}

static void integer_division_by_zero_names_the_node(void **state) {
    frit_model *model = compile(*state, n_by_m(),
                                NODES(DATA("x", FRIT_I32), {"a", "load", {"x"}, "i,j"},
                                      {"ratio", "divide", {"a", "a"}}, GIVE("ratio")));
    assert_error(refusal(*state, model, (call){{"2,2"}}), FRIT_BAD_INPUT,
                 "node \"ratio\" (divide): integer division by zero");
}

/* ---- Memory ---- */

static frit_model *copier(fixture *f, frit_loop_tensor loaded, frit_loop_tensor stored) {
    return compile(f, n_by_m(),
                   NODES(DATA("x", FRIT_F32), {"a", "load", {"x"}, "i,j", loaded},
                         {"stored", "store", {"a"}, .tensor = stored},
                         {"y", "output", {"stored"}}));
}

static void loads_follow_their_strides(void **state) {
    frit_loop_tensor dense = {0};
    frit_model *transpose = copier(*state, (frit_loop_tensor){.strides = "1,n"}, dense);
    assert_tensor(run(*state, transpose, (call){{"2,3"}}), "f32[3,2]", VALUES(0, 3, 1, 4, 2, 5));

    frit_model *padded = copier(*state, (frit_loop_tensor){.strides = "p,1", .offset = "1"}, dense);
    call with = {{"7"}, {{"n", 2}, {"m", 2}, {"p", 4}}};
    assert_tensor(run(*state, padded, with), "f32[2,2]", VALUES(1, 2, 5, 6));
    with.shapes[0] = "6";
    assert_error(
        refusal(*state, padded, with), FRIT_BAD_INPUT,
        "node \"a\" (load): \"x\" is too small: it has 6 elements, and the strides need 7");
    assert_tensor(run(*state, padded, (call){{"0"}, {{"n", 9}, {"m", 0}, {"p", 4}}}), "f32[9,0]",
                  NO_VALUES);

    frit_model *mirror =
        copier(*state, (frit_loop_tensor){.strides = "m,-1", .offset = "p"}, dense);
    with = (call){{"6"}, {{"n", 2}, {"m", 3}, {"p", 2}}};
    assert_tensor(run(*state, mirror, with), "f32[2,3]", VALUES(2, 1, 0, 5, 4, 3));
    with.sizes[2].value = 1;
    assert_error(refusal(*state, mirror, with), FRIT_BAD_INPUT, "element -1, before the start");
}

static void stores_follow_their_strides(void **state) {
    frit_loop_tensor dense = {0};
    frit_model *model = copier(*state, dense, (frit_loop_tensor){.axes = "j,i"});
    assert_tensor(run(*state, model, (call){{"2,3"}}), "f32[3,2]", VALUES(0, 3, 1, 4, 2, 5));

    model = copier(*state, dense, (frit_loop_tensor){.strides = "1,n"});
    frit_tensor *y = run(*state, model, (call){{"2,3"}});
    assert_memory_equal(y->data, ((float[]){0, 3, 1, 4, 2, 5}), 6 * sizeof(float));
    assert_tensor(y, "f32[2,3]", VALUES(0, 1, 2, 3, 4, 5));

    model = copier(*state, dense, (frit_loop_tensor){.strides = "p,1"});
    y = run(*state, model, (call){{"2,2"}, {{"p", 4}}});
    assert_memory_equal(y->data, ((float[]){0, 1, 0, 0, 2, 3}), 6 * sizeof(float));
    assert_tensor(y, "f32[2,2]", VALUES(0, 1, 2, 3));
    assert_error(refusal(*state, model, (call){{"2,3"}, {{"p", 2}}}), FRIT_BAD_INPUT,
                 "overlap: the axis i has stride 2 and needs at least 3");
    assert_error(refusal(*state, model, (call){{"2,1"}, {{"p", 0}}}), FRIT_BAD_INPUT, "overlap");
}

static void a_store_can_be_loaded_in_another_shape(void **state) {
    const struct {
        const char *stored_strides;
        frit_loop_tensor loaded;
        const char *form;
        values wanted;
    } cases[] = {
        {"m,1", {.axes = "k"}, "f32[6]", VALUES(0, 1, 2, 3, 4, 5)},
        {"1,n", {.axes = "k"}, "f32[6]", VALUES(0, 3, 1, 4, 2, 5)},
        {"m,1", {.axes = "j,i"}, "f32[3,2]", VALUES(0, 1, 2, 3, 4, 5)},
        {"m,1", {.axes = "j,i", .strides = "1,m"}, "f32[3,2]", VALUES(0, 3, 1, 4, 2, 5)},
        {"m,1", {.axes = "i", .strides = "m+1", .offset = "1"}, "f32[2]", VALUES(1, 5)},
        {"m+3,1", {0}, "f32[2,3]", VALUES(0, 1, 2, 3, 4, 5)},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_model *model =
            compile(*state, n_by_m(),
                    NODES(MATRIX_A,
                          {"kept", "store", {"a"}, .tensor = {.strides = cases[c].stored_strides}},
                          {"b", "load", {"kept"}, .tensor = cases[c].loaded}, GIVE("b")));
        assert_tensor(run(*state, model, (call){{"2,3"}}), cases[c].form, cases[c].wanted);
        if (cases[c].loaded.offset)
            assert_error(refusal(*state, model, (call){{"2,2"}}), FRIT_BAD_INPUT, "too small");
    }
}

static void one_store_can_be_two_outputs(void **state) {
    frit_model *model =
        compile(*state, n_by_m(), NODES(MATRIX_A, GIVE("a"), {"z", "output", {"stored"}}));
    frit_tensor x = make_tensor(*state, FRIT_F32, "1,2", NO_VALUES), outputs[2] = {0};
    assert_ok(frit_run(model, &x, 1, outputs, 2));
    for (int i = 0; i < 2; i++) assert_tensor(&outputs[i], "f32[1,2]", VALUES(0, 1));
}

/* ---- Sizes ---- */

static void a_product_of_sizes_binds_in_parts_or_whole(void **state) {
    frit_model *model =
        compile(*state, with_axes("n*p", "m", "1"),
                NODES(MATRIX_A, {"b", "max", {"a"}, .tensor = {.axes = "i"}}, GIVE("b")));
    const call calls[] = {
        {{"2,2,3"}},
        {{"4,3"}},
        {{"4,3"}, {{"p", 2}}},
        {{"12"}, {{"m", 3}}},
        {{"2,6"}, {{"m", 3}}},
        {{"12"}, {{"n", 1}, {"p", 4}}},
        {{"5,5"}, {{"n", 4}, {"p", 1}, {"m", 3}}},
    };
    for (int c = 0; c < COUNT_OF(calls); c++)
        assert_tensor(run(*state, model, calls[c]), "f32[4]", VALUES(2, 5, 8, 11));

    const struct {
        call with;
        const char *words;
    } faults[] = {
        {{{"12"}}, "size \"n\" does not follow from the shapes of the inputs; give it by name"},
        {{{"13"}, {{"m", 3}}}, "\"x\" is f32[13], but n*m*p cannot be 13"},
        {{{"4,3"}, {{"q", 3}}}, "no size \"q\"; its sizes are: n, m, p"},
        {{{"4,3"}, {{"m", -3}}}, "size \"m\" is -3"},
        {{{"4,3"}, {{"m", 3}, {"m", 3}}}, "given twice"},
        {{{"4,3"}, {{"n", INT64_C(1) << 40}, {"p", INT64_C(1) << 40}, {"m", 1}}}, "past the limit"},
        {{{"4,3"}, {{"n", INT64_C(1) << 40}, {"p", 1}, {"m", INT64_C(1) << 40}}}, "too small"},
    };
    for (int c = 0; c < COUNT_OF(faults); c++)
        assert_error(refusal(*state, model, faults[c].with), FRIT_BAD_INPUT, faults[c].words);
}

static void a_data_node_may_state_its_extents(void **state) {
    frit_model *model =
        compile(*state, with_axes("n", "m - 1", "1"),
                NODES({"x", "data", .tensor = {FRIT_F32, .extents = "n,m"}},
                      {"left", "load", {"x"}, "i,j", {.strides = "m,1"}},
                      {"right", "load", {"x"}, "i,j", {.strides = "m,1", .offset = "1"}},
                      {"pairs", "add", {"left", "right"}}, GIVE("pairs")));
    assert_tensor(run(*state, model, (call){{"2,3"}}), "f32[2,2]", VALUES(1, 3, 7, 9));
    assert_error(refusal(*state, model, (call){{"2,0"}}), FRIT_BAD_INPUT,
                 "j has the negative extent -1");
}

/* ---- Faulty graphs ---- */

static void faulty_nodes_are_named(void **state) {
    const struct {
        frit_loop_node node;
        const char *words;
    } cases[] = {
        {{"a", "exp", {"a"}}, "node \"a\" is declared twice"},
        {{NULL, "exp", {"a"}}, "node number 3 has no name"},
        {{"b"}, "node \"b\" has no op"},
        {{"b", "expo", {"a"}}, "node \"b\" (expo): no such operation; there are data, load"},
        {{"b", "exp", {"c"}}, "node \"b\" (exp): its input \"c\" is not a node"},
        {{"b", "add", {"a"}}, "takes 2 inputs, but input 1 is missing"},
        {{"b", "exp", {"a", "a"}}, "takes 1 input, but input 1 is given"},
        {{"b", "exp", {"b"}}, "node \"b\" (exp): is in a cycle"},
        {{"b", "load", {"stored"}}, "is in a cycle: its input \"b\" depends on it"},
        {{"b", "exp", {"x"}}, "\"x\" (data) must be a value"},
        {{"b", "load", {"a"}}, "must be a data node or a store"},
        {{"b", "output", {"a"}}, "must be a store"},
        {{"b", "add", {"a", "one"}}, "\"a\" and \"one\" are f32 and i32"},
        {{"b", "exp", {"one"}}, "does not work on i32"},
        {{"b", "where", {"a", "a", "a"}}, "its condition \"a\" is f32, not bool"},
        {{"b", "exp", {"a"}, .tensor = {FRIT_F16}}, "is described as f16 but gives f32"},
        {{"b", "cast", {"a"}}, "needs a dtype"},
        {{"b", "cast", {"a"}, .tensor = {(frit_dtype)99}}, "99 is not a dtype"},
        {{"b", "load", {"x"}}, "needs loops or axes"},
        {{"b", "exp", {"a"}, "i,z"}, "\"z\" in \"i,z\" is not an axis"},
        {{"b", "exp", {"a"}, "i,i"}, "has the axis i twice"},
        {{"b", "exp", {"a"}, "i", {.axes = "i,j"}}, "its loops lack the axis j"},
        {{"b", "exp", {"a"}, .tensor = {.strides = "1,0"}}, "drops the axis j"},
        {{"b", "exp", {"a"}, .tensor = {.strides = "1"}}, "has 2 axes, but \"1\" lists 1"},
        {{"b", "exp", {"a"}, .tensor = {.extents = "n,2*m"}}, "has extent 2*m on the axis j"},
        {{"b", "exp", {"a"}, .tensor = {.extents = "n,1", .strides = "1,1"}}, "or 1 with stride 0"},
        {{"b", "exp", {"a"}, .tensor = {.strides = "q,1"}}, "uses \"q\", which is not a size"},
        {{"b", "exp", {"a"}, .tensor = {.strides = "m/2,1"}}, "\"m/2\" at character 2"},
        {{"b", "exp", {"a"}, .tensor = {.strides = "m*,1"}}, "\"m*\" at character 3"},
        {{"b", "exp", {"a"}, .tensor = {.strides = "99999999999999999999,1"}}, "limit of 2^47"},
        {{"b", "exp", {"a"}, .tensor = {.offset = "1"}}, "only a load may have"},
        {{"b", "sum", {"a"}}, "reduces nothing"},
        {{"b", "index", .loops = "i,j", .tensor = {FRIT_I32}}, "one axis, not 2"},
    };
    frit_model *model;
    for (int c = 0; c < COUNT_OF(cases); c++)
        assert_error(finish(*state, n_by_m(),
                            NODES(MATRIX_A, {"one", "constant", .tensor = {FRIT_I32}, .value = 1},
                                  cases[c].node, GIVE("b")),
                            &model),
                     FRIT_BAD_MODEL, cases[c].words);
}

static void faulty_graphs_are_refused(void **state) {
    frit_model *model;
    assert_error(finish(*state, n_by_m(), NODES(MATRIX_A), &model), FRIT_BAD_MODEL,
                 "\"test\" has no output node");
    assert_error(finish(*state, with_axes("n", "m m", "1"), NODES(MATRIX_A, GIVE("a")), &model),
                 FRIT_BAD_MODEL, "axis \"j\": cannot read the formula");
    assert_error(
        finish(*state, n_by_m(),
               NODES(MATRIX_A, GIVE("a"), {"z", "output", {"stored"}, .tensor = {.axes = "j,i"}}),
               &model),
        FRIT_BAD_MODEL, "differ from those of the store \"stored\"");
    assert_error(finish(*state, n_by_m(),
                        NODES(MATRIX_A, {"kept", "store", {"a"}, .tensor = {.strides = "m+1,1"}},
                              {"b", "load", {"kept"}, .tensor = {.axes = "k"}}, GIVE("b")),
                        &model),
                 FRIT_UNSUPPORTED, "\"kept\" is stored with gaps");

    frit_loops *loops = with_axes("n", NULL, "1");
    frit_loops_size(loops, "2n");
    assert_error(finish(*state, loops, NODES(MATRIX_A, GIVE("a")), &model), FRIT_BAD_MODEL,
                 "axis \"j\" has no extent");
    assert_error(finish(*state, NULL, NODES(MATRIX_A), &model), FRIT_NO_MEMORY, "out of memory");
}

static void a_long_chain_may_be_declared_backwards(void **state) {
    enum { LENGTH = 3000 };
    arena *memory = ((fixture *)*state)->memory;
    frit_loops *loops = n_by_m();
    for (int i = 0; i < LENGTH; i++) {
        const char *next = i + 1 < LENGTH ? arena_format(memory, "v%d", i + 1) : "a";
        frit_loops_add(loops,
                       &(frit_loop_node){arena_format(memory, "v%d", i), "add", {next, "a"}});
    }
    frit_model *model = compile(*state, loops, NODES(MATRIX_A, GIVE("v0")));
    assert_tensor(run(*state, model, (call){{"1,2"}}), "f32[1,2]", VALUES(0, LENGTH + 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_BOTH_WAYS(unary_nodes_follow_the_c_library),
        TEST_BOTH_WAYS(binary_nodes_take_constants),
        TEST_BOTH_WAYS(reductions_fold_any_axes),
        TEST_BOTH_WAYS(a_matrix_product_deduces_sizes_from_both_inputs),
        TEST_BOTH_WAYS(indices_make_a_triangular_mask),
        TEST_BOTH_WAYS(casts_round_and_truth_folds),
        TEST_BOTH_WAYS(a_sum_counts_a_broadcast_axis),
        TEST_BOTH_WAYS(integer_division_by_zero_names_the_node),
        TEST_BOTH_WAYS(loads_follow_their_strides),
        TEST_BOTH_WAYS(stores_follow_their_strides),
        TEST_BOTH_WAYS(a_store_can_be_loaded_in_another_shape),
        TEST_BOTH_WAYS(one_store_can_be_two_outputs),
        TEST(a_product_of_sizes_binds_in_parts_or_whole),
        TEST_BOTH_WAYS(a_data_node_may_state_its_extents),
        TEST(faulty_nodes_are_named),
        TEST(faulty_graphs_are_refused),
        TEST_BOTH_WAYS(a_long_chain_may_be_declared_backwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
