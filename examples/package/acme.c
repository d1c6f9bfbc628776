/* An operator package: an operator in each of the three forms, its own Softsign, and a pass. */
#include <frit/frit.h>

#include <math.h>
#include <stdlib.h>

#define F32_ONLY FRIT_DTYPE_BIT(FRIT_F32)

/* ---- By expression: x + sin(alpha x)^2 / alpha. It fuses, for every dtype. ---- */

static frit_expr snake(frit_call *call, const frit_expr in[]) {
    frit_expr alpha = frit_call_number(call, in[0], frit_call_float(call, "alpha"));
    frit_expr wave = FRIT_APPLY(call, "Sin", FRIT_APPLY(call, "Mul", alpha, in[0]));
    frit_expr square = FRIT_APPLY(call, "Mul", wave, wave);
    return FRIT_APPLY(call, "Add", in[0], FRIT_APPLY(call, "Div", square, alpha));
}

/* ---- By composition: takes each row's mean from it. It fuses too. ---- */

static void center(frit_call *call, frit_graph *graph, const frit_value in[]) {
    int64_t axis = frit_call_int(call, "axis");
    frit_value axes = frit_constant(graph, &(frit_tensor){FRIT_I64, 1, {1}, &axis});
    frit_value mean = frit_op(graph, "ReduceMean", FRIT_IN(in[0], axes));
    frit_output(graph, "Y", frit_op(graph, "Sub", FRIT_IN(in[0], mean)));
}

/* ---- As a kernel in C: sorts each row of a matrix. ---- */

static void sort_shape(frit_call *call) {
    if (frit_call_rank(call, 0) != 2) frit_call_reject(call, "its input must be a matrix");
    frit_expr shape[] = {frit_call_size(call, 0, 0), frit_call_size(call, 0, 1)};
    bool descending = frit_call_int(call, "descending");
    frit_call_give(call, FRIT_F32, 2, shape);
    frit_call_keep(call, &descending, sizeof descending);
    frit_call_split(call, shape[0]);
}

static int rising(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static int falling(const void *a, const void *b) { return rising(b, a); }

static const char *sort_rows(const frit_kernel_run *run) {
    int64_t length = run->inputs[0].shape[1];
    for (int64_t row = run->begin; row < run->end; row++) {
        const float *in = (const float *)run->inputs[0].data + row * length;
        float *out = (float *)run->outputs[0].data + row * length;
        for (int64_t i = 0; i < length; i++) {
            if (isnan(in[i])) return "a row holds NaN, which has no place in the order";
            out[i] = in[i];
        }
        qsort(out, (size_t)length, sizeof *out, *(const bool *)run->parameters ? falling : rising);
    }
    return NULL;
}

/* ---- In the place of a built-in, for f32. Other dtypes still get Frit's. ---- */

static void same_shape(frit_call *call) {
    frit_expr shape[FRIT_MAX_RANK];
    int rank = frit_call_rank(call, 0);
    for (int axis = 0; axis < rank; axis++) shape[axis] = frit_call_size(call, 0, axis);
    frit_call_give(call, frit_call_dtype(call, 0), rank, shape);
}

static const char *softsign(const frit_kernel_run *run) {
    const float *in = run->inputs[0].data;
    float *out = run->outputs[0].data;
    for (int64_t i = frit_tensor_count(run->inputs); i--;)
        out[i] = in[i] / (1 + (in[i] < 0 ? -in[i] : in[i]));
    return NULL;
}

/* ---- A pass: centring twice is centring once. ---- */

static frit_graph *centred(int times) {
    frit_graph *graph = frit_graph_new("centred");
    frit_value value = frit_input(graph, "x", FRIT_NO_DTYPE, NULL);
    while (times--) value = frit_op(graph, "com.acme.Center", FRIT_IN(value));
    frit_output(graph, "y", value);
    return graph;
}

static frit_error *center_once(frit_graph *graph, void *context) {
    (void)context;
    frit_graph *twice = centred(2), *once = centred(1);
    frit_error *error =
        frit_graph_apply(graph, &(frit_pass){"twice", .pattern = twice, .replacement = once});
    frit_graph_free(twice);
    frit_graph_free(once);
    return error;
}

static const frit_operator operators[] = {
    {"Snake",
     "com.acme",
     {{"X"}},
     {"Y"},
     .attributes = {{"alpha", FRIT_ATTR_FLOAT, 1}},
     .expression = snake},
    {"Center",
     "com.acme",
     {{"X"}},
     {"Y"},
     .attributes = {{"axis", FRIT_ATTR_INT, -1}},
     .compose = center},
    {"SortRows",
     "com.acme",
     {{"X"}},
     {"Y"},
     F32_ONLY,
     {{"descending"}},
     .shape = sort_shape,
     .kernel = sort_rows},
    {"Softsign", .dtypes = F32_ONLY, .shape = same_shape, .kernel = softsign},
    {0},
};

static const frit_pass passes[] = {{"center_once", center_once}, {0}};

FRIT_PACKAGE("acme", operators, passes);
