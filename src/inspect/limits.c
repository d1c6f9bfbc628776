/* A probe is one node on a matrix with any number of rows. Being graphs, probes serve every target
 * and device alike. */
#include "inspect/limits.h"

#include "base/tensor.h"
#include "base/watch.h"
#include "inspect/recording.h"

#include <frit/edit.h>
#include <math.h>
#include <string.h>

enum {
    ROW_BYTES = 4096,
    LARGEST_POWER = 28, /* of 2, in bytes: far more than a cache holds */
    FIRST_ROWS = 96,
    MOST_ROWS = 1 << 15,
};
static const double probe_seconds = 0.02, long_enough_seconds = 1e-3;

typedef struct traffic_probe {
    const char *type;
    int passes; /* over as many bytes as its input has */
    frit_model *model;
    double rates[LARGEST_POWER + 1];
} traffic_probe;

struct machine_limits {
    arena *memory;
    frit_session *session;
    frit_options options;
    traffic_probe copying, reading;
    map peaks; /* by arithmetic */
};

machine_limits *limits_new(const frit_model *model, const char *target, arena *memory) {
    machine_limits *self = NEW(memory, machine_limits);
    *self = (machine_limits){memory,
                             frit_session_new_with(NULL, model->setting.pool),
                             FRIT_OPTIONS_INIT,
                             {"Neg", 2},
                             {"ReduceSum", 1}};
    arena_defer(memory, (void (*)(void *))frit_session_free, self->session);
    const gpu *device = model->setting.device;
    self->options.device = device ? arena_format(memory, "cuda:%d", device->number) : NULL;
    self->options.target = same_string(target, "interpreter") ? NULL : target;
    self->options.threads = model->setting.threads;
    self->options.no_cache = true;
    return self;
}

/* Zeros, on pages that have been touched. */
static frit_tensor matrix_of(frit_dtype dtype, int64_t rows, int64_t columns, arena *memory) {
    frit_tensor made = {dtype, 2, {rows, columns}};
    size_t bytes = tensor_dense_bytes(&made);
    made.data = memset(blob_new(memory, bytes)->data, 0, bytes);
    return made;
}

typedef struct probe_graph {
    const char *type, *precision;
    frit_dtype dtype;
    int columns;
    const frit_tensor *operand; /* a constant second input, or NULL */
} probe_graph;

static frit_model *probe_model(machine_limits *self, probe_graph probe) {
    frit_graph *graph = frit_graph_new("probe");
    arena_defer(self->memory, (void (*)(void *))frit_graph_free, graph);
    frit_value in[] = {
        frit_input(graph, "x", probe.dtype, arena_format(self->memory, "rows,%d", probe.columns)),
        probe.operand ? frit_constant(graph, probe.operand) : NULL};
    frit_output(graph, "y", frit_op(graph, probe.type, in, probe.operand ? 2 : 1));
    frit_options options = self->options;
    options.precision = probe.precision;
    frit_model *model = NULL;
    fail_on(self->memory,
            graph ? frit_session_add(self->session, graph, &options, &model) : error_no_memory());
    return model;
}

typedef struct trial {
    frit_model *model;
    int64_t rows;
    arena *memory;
    double seconds; /* the least of its longest task */
} trial;

static void run_trial(void *context) {
    trial *self = context;
    const frit_port *port = frit_model_input(self->model, 0);
    frit_tensor input = matrix_of(port->dtype, self->rows, port->shape[1], self->memory);
    recording found =
        record_runs(self->model, &input, 1, (run_budget){0, probe_seconds}, self->memory);
    EACH (record, found.tasks) self->seconds = fmax(self->seconds, least_time((*record)->seconds));
}

static double best_seconds(machine_limits *self, frit_model *model, int64_t rows) {
    watch_report("measuring the machine's limits", 0, 0);
    trial job = {model, rows, arena_new()};
    frit_error *error = arena_try(job.memory, run_trial, &job);
    arena_free(job.memory);
    fail_on(self->memory, error);
    return job.seconds;
}

static double measure_peak(machine_limits *self, const char *arithmetic) {
    /* A GPU needs a longer sum before its memory stops being the limit. */
    int size = self->options.device ? 1024 : 384;
    probe_graph probe = {"MatMul", NULL, FRIT_F32, size};
    if (same_string(arithmetic, "int8"))
        probe = (probe_graph){"MatMulInteger", NULL, FRIT_U8, size};
    if (same_string(arithmetic, "f64")) probe.dtype = FRIT_F64;
    if (same_string(arithmetic, "f16")) probe.dtype = FRIT_F16;
    if (same_string(arithmetic, "bf16")) probe.dtype = FRIT_BF16;
    if (same_string(arithmetic, "bf16") || same_string(arithmetic, "tf32"))
        probe.precision = arithmetic;
    frit_tensor weights =
        matrix_of(probe.dtype == FRIT_U8 ? FRIT_I8 : probe.dtype, size, size, self->memory);
    probe.operand = &weights;
    frit_model *model = probe_model(self, probe);
    double peak = 0, seconds = 0;
    for (int64_t rows = FIRST_ROWS; rows <= MOST_ROWS && seconds < long_enough_seconds; rows *= 2) {
        seconds = best_seconds(self, model, rows);
        peak = fmax(peak, 2.0 * (double)rows * size * size / seconds);
    }
    return peak;
}

double limit_of_operations(machine_limits *self, const char *arithmetic) {
    double *known = map_get_name(&self->peaks, arithmetic);
    if (known) return *known;
    double peak = measure_peak(self, arithmetic);
    map_put_name(self->memory, &self->peaks, arithmetic,
                 arena_copy(self->memory, &peak, 1, sizeof peak));
    return peak;
}

/* At the power of two below, which a cache is at least as likely to hold. */
static double traffic_rate(machine_limits *self, traffic_probe *probe, double bytes) {
    int power = (int)fmin(log2(fmax(bytes, 2.0 * ROW_BYTES)), LARGEST_POWER);
    if (probe->rates[power]) return probe->rates[power];
    frit_tensor last_axis = {FRIT_I64, 1, {1}, &(int64_t){1}};
    if (!probe->model)
        probe->model =
            probe_model(self, (probe_graph){probe->type, NULL, FRIT_F32, ROW_BYTES / sizeof(float),
                                            probe == &self->reading ? &last_axis : NULL});
    int64_t moved = INT64_C(1) << power;
    return probe->rates[power] =
               (double)moved / best_seconds(self, probe->model, moved / probe->passes / ROW_BYTES);
}

double limit_of_copying(machine_limits *self, double bytes) {
    return traffic_rate(self, &self->copying, bytes);
}

double limit_of_reading(machine_limits *self, double bytes) {
    return traffic_rate(self, &self->reading, bytes);
}
