/* The package's operators. One kernel serves all the collectives. */
#include "courier.h"
#include "gpu.h"
#include "world.h"

#include <frit/frit.h>

#include <inttypes.h>

#define DOMAIN "frit.collectives"
#define BIT(name) FRIT_DTYPE_BIT(FRIT_##name)
#define FLOATS (BIT(F16) | BIT(BF16) | BIT(F32) | BIT(F64))
#define REDUCIBLE                                                                                  \
    (FLOATS | BIT(I8) | BIT(I16) | BIT(I32) | BIT(I64) | BIT(U8) | BIT(U16) | BIT(U32) |           \
     BIT(U64) | BIT(BOOL))

/* ---- In a run ---- */

static const char *start(const frit_kernel_run *run) {
    const settings *set = run->parameters;
    const frit_tensor *in = run->inputs, *out = run->outputs;
    const char *failure = world_open(set->timeout);
    if (failure) return failure;
    if (set->root >= world.size)
        return message("its root is %" PRId64 ", but the last rank is %d", set->root,
                       world.size - 1);
    collective work = {*set, in->dtype,
                       (size_t)frit_tensor_count(set->kind == ALL_GATHER ? in : out), in->data,
                       out->data};
    return in->on_device ? gpu_start(run, work) : courier_start(note_for(run), work);
}

static const char *communicate(const frit_kernel_run *run) {
    if (run->step == FRIT_START) return start(run);
    if (run->step == FRIT_FINISH) return run->inputs->on_device ? NULL : courier_finish(run);
    const char *failure = world_open(DEFAULT_TIMEOUT);
    return failure ? failure : courier_end_run(run);
}

static const char *tell_place(const frit_kernel_run *run) {
    for (int i = 0; i < run->output_count; i++)
        *(int64_t *)run->outputs[i].data = ((const int64_t *)run->parameters)[i];
    return NULL;
}

/* ---- Shapes ---- */

static double timeout_of(frit_call *call) {
    double timeout = frit_call_float(call, "timeout");
    if (timeout > 0) return timeout;
    frit_call_reject(call, "its timeout must be above 0");
    return DEFAULT_TIMEOUT;
}

/* It is a number in the program, and so in the compile cache's key. */
static int world_size(frit_call *call) {
    const char *failure = world_open(timeout_of(call));
    if (failure) frit_call_reject(call, failure);
    return failure ? 1 : world.size;
}

static void world_shape(frit_call *call) {
    int64_t size = world_size(call), place[] = {world.rank, size};
    for (int i = 0; i < 2; i++) frit_call_give(call, FRIT_I64, 0, NULL);
    frit_call_keep(call, place, sizeof place);
}

static reduction reduction_of(frit_call *call) {
    reduction chosen = (reduction)frit_call_int(call, "reduction");
    frit_dtype dtype = frit_call_dtype(call, 0);
    if (chosen == MEAN && !(FLOATS & FRIT_DTYPE_BIT(dtype)))
        frit_call_reject(call, message("a mean takes floats, not %s", frit_dtype_name(dtype)));
    if (chosen == SUM && dtype == FRIT_BOOL)
        frit_call_reject(call, "bool has no sum; its \"max\" is any, and its \"min\" is all");
    return chosen;
}

/* The output has `first`, unless that is NULL, and then the input's sizes from axis `from` on. */
static void declare(frit_call *call, settings set, frit_expr first, int from) {
    frit_expr shape[FRIT_MAX_RANK + 1] = {first};
    int rank = first != NULL;
    for (int d = from; d < frit_call_rank(call, 0); d++) shape[rank++] = frit_call_size(call, 0, d);
    frit_call_give(call, frit_call_dtype(call, 0), rank, shape);
    set.tag = frit_call_int(call, "tag");
    set.timeout = timeout_of(call);
    frit_call_keep(call, &set, sizeof set);
    frit_call_use_background(call);
    if (gpu_takes(set.kind, frit_call_dtype(call, 0))) frit_call_use_device(call);
}

static void all_reduce_shape(frit_call *call) {
    declare(call, (settings){ALL_REDUCE, reduction_of(call), -1}, NULL, 0);
}

static void broadcast_shape(frit_call *call) {
    int64_t root = frit_call_int(call, "root");
    if (root < 0) frit_call_reject(call, "its root is negative");
    declare(call, (settings){BROADCAST, .axis = -1, root}, NULL, 0);
}

/* The axis of the operator that this one is a part of, or -1. */
static int64_t outer_axis(frit_call *call, int rank) {
    int64_t axis = frit_call_int(call, "for_axis");
    if (axis < -1 || axis >= rank) frit_call_reject(call, "for_axis is no axis of a block");
    return axis;
}

static void gather_blocks_shape(frit_call *call) {
    declare(call, (settings){ALL_GATHER, .axis = outer_axis(call, frit_call_rank(call, 0))},
            frit_call_fixed_size(call, world_size(call)), 0);
}

static void scatter_blocks_shape(frit_call *call) {
    frit_expr ranks = frit_call_fixed_size(call, world_size(call));
    frit_call_require(call, FRIT_APPLY(call, "Equal", frit_call_size(call, 0, 0), ranks),
                      "its first axis must have one block for each rank");
    int64_t axis = outer_axis(call, frit_call_rank(call, 0) - 1);
    declare(call, (settings){REDUCE_SCATTER, reduction_of(call), axis}, NULL, 1);
}

/* ---- Along an axis: views around the blocks, which fuse with the nodes next to them ---- */

typedef struct along {
    frit_call *call;
    frit_graph *graph;
    int rank, axis, ranks;
} along;

static bool find_axis(along *self) {
    int64_t axis = frit_call_int(self->call, "axis");
    self->rank = frit_call_rank(self->call, 0);
    self->axis = (int)(axis < 0 ? axis + self->rank : axis);
    self->ranks = world_size(self->call);
    if (self->rank == FRIT_MAX_RANK)
        frit_call_reject(self->call, message("it takes at most %d axes", FRIT_MAX_RANK - 1));
    return frit_call_size(self->call, 0, axis == (int)axis ? (int)axis : FRIT_MAX_RANK);
}

static frit_value numbers(const along *self, int64_t values[], int count) {
    return frit_constant(self->graph, &(frit_tensor){FRIT_I64, 1, {count}, values});
}

/* The shape of `x`, after "Mul" or "Div" of the axis by the number of ranks. */
static frit_value scaled_shape(const along *self, const char *type, frit_value x) {
    int64_t factors[FRIT_MAX_RANK];
    for (int d = 0; d < self->rank; d++) factors[d] = d == self->axis ? self->ranks : 1;
    frit_value shape = frit_op(self->graph, "Shape", FRIT_IN(x));
    return frit_op(self->graph, type, FRIT_IN(shape, numbers(self, factors, self->rank)));
}

static frit_value reshaped(const along *self, frit_value x, frit_value shape) {
    frit_value y = frit_op(self->graph, "Reshape", FRIT_IN(x, shape));
    frit_node_set_int(frit_value_node(y), "allowzero", 1);
    return y;
}

/* The order of a block's axes and one more, in which that one has moved. */
static void order_moving(const along *self, int from, int to, int64_t out[]) {
    for (int d = 0, next = 0; d <= self->rank; d++) {
        next += next == from;
        out[d] = d == to ? from : next++;
    }
}

static frit_value moved(const along *self, frit_value x, int from, int to) {
    int64_t order[FRIT_MAX_RANK];
    order_moving(self, from, to, order);
    frit_value y = frit_op(self->graph, "Transpose", FRIT_IN(x));
    frit_node_set_ints(frit_value_node(y), "perm", order, self->rank + 1);
    return y;
}

static frit_value on_blocks(const along *self, const char *type, frit_value x) {
    frit_value y = frit_op(self->graph, type, FRIT_IN(x));
    frit_node_set_int(frit_value_node(y), "for_axis", self->axis);
    frit_node_set_int(frit_value_node(y), "tag", frit_call_int(self->call, "tag"));
    frit_node_set_float(frit_value_node(y), "timeout", frit_call_float(self->call, "timeout"));
    return y;
}

static void all_gather(frit_call *call, frit_graph *graph, const frit_value in[]) {
    along self = {call, graph};
    if (!find_axis(&self)) return;
    frit_value blocks =
        moved(&self, on_blocks(&self, DOMAIN ".AllGatherBlocks", in[0]), 0, self.axis);
    frit_output(graph, "Y", reshaped(&self, blocks, scaled_shape(&self, "Mul", in[0])));
}

static void reduce_scatter(frit_call *call, frit_graph *graph, const frit_value in[]) {
    static const char *const names[] = REDUCTION_NAMES;
    along self = {call, graph};
    if (!find_axis(&self)) return;
    frit_expr rest = FRIT_APPLY(call, "Mod", frit_call_size(call, 0, self.axis),
                                frit_call_fixed_size(call, self.ranks));
    frit_call_require(call, FRIT_APPLY(call, "Equal", rest, frit_call_fixed_size(call, 0)),
                      message("axis %d does not divide among %d ranks", self.axis, self.ranks));
    frit_value sizes = frit_op(
        graph, "Concat",
        FRIT_IN(numbers(&self, &(int64_t){self.ranks}, 1), scaled_shape(&self, "Div", in[0])));
    frit_node_set_int(frit_value_node(sizes), "axis", 0);
    int64_t order[FRIT_MAX_RANK];
    order_moving(&self, 0, self.axis, order);
    sizes = frit_op(graph, "Gather", FRIT_IN(sizes, numbers(&self, order, self.rank + 1)));
    frit_value blocks = moved(&self, reshaped(&self, in[0], sizes), self.axis, 0);
    frit_value y = on_blocks(&self, DOMAIN ".ReduceScatterBlocks", blocks);
    frit_node_set_string(frit_value_node(y), "reduction", names[reduction_of(call)]);
    frit_output(graph, "Y", y);
}

#define REDUCTION {"reduction", FRIT_ATTR_STRING, .choices = REDUCTION_NAMES}
#define TIMEOUT {"timeout", FRIT_ATTR_FLOAT, DEFAULT_TIMEOUT}
#define FOR_AXIS {"for_axis", FRIT_ATTR_INT, -1}
#define COLLECTIVE(name, dtypes, ...)                                                              \
    name, DOMAIN, {{"X"}}, {"Y"}, dtypes, {__VA_ARGS__, {"tag"}, TIMEOUT}, .has_effects = true

static const frit_operator operators[] = {
    {COLLECTIVE("AllReduce", REDUCIBLE, REDUCTION), .shape = all_reduce_shape, communicate},
    {COLLECTIVE("Broadcast", 0, {"root"}), .shape = broadcast_shape, communicate},
    {COLLECTIVE("AllGather", 0, {"axis"}), .compose = all_gather},
    {COLLECTIVE("ReduceScatter", REDUCIBLE, REDUCTION, {"axis"}), .compose = reduce_scatter},
    {COLLECTIVE("AllGatherBlocks", 0, FOR_AXIS), .shape = gather_blocks_shape, communicate},
    {COLLECTIVE("ReduceScatterBlocks", REDUCIBLE, REDUCTION, FOR_AXIS),
     .shape = scatter_blocks_shape, communicate},
    {"World", DOMAIN, .outputs = {"rank", "size"}, .attributes = {TIMEOUT}, .shape = world_shape,
     tell_place},
    {0},
};

FRIT_PACKAGE("collectives", operators, NULL);
