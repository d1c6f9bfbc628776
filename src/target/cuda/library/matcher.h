/* What the files that recognise library calls share. */
#pragma once

#include "loop/build.h"
#include "loop/uses.h"
#include "program/gpu.h"
#include "target/cuda/library/library.h"

typedef struct matcher {
    routine *r;
    library_options options;
    const bool *constant; /* by buffer, for those that there were at the start */
    map exact_nodes;
    map readers;    /* by buffer: a stage_list */
    map passed;     /* the stages that come before whatever is added now */
    map taken;      /* the stages that a call stands for */
    map copies;     /* by the first buffer that they read: a stage_list */
    map row_tops;   /* by the buffer of a mask: that of its rows' largest elements */
    map attentions; /* by their second product */
    stage *at;      /* the stage that is being matched, */
    stage_list out; /* and what comes before it in its segment */
} matcher;

/* Closes a stage, which comes just before the one that is being matched. */
void matcher_add(matcher *m, stage *s);

/* ---- Operands (views.c, copies.c) ---- */

static inline bool is_half(frit_dtype dtype) { return dtype == FRIT_F16 || dtype == FRIT_BF16; }
/* What `e` casts to a narrow float, which is then its `value`; or NULL. */
static inline expr rounded_from(expr e) {
    return e->op == OP_DECODE && e->args[0]->op == OP_ENCODE ? e->args[0]->args[0] : NULL;
}
/* `value`, with loads of views replaced by loads of what they show. `user` may be NULL, or adopts
 * the nodes of those views. */
expr through_views(expr value, stage *user);
/* The dtype in which a value that has been seen through its views is held. */
static inline frit_dtype held_type(expr value) {
    return value->op == OP_LOAD ? loaded_buffer(value)->dtype : value->type;
}

/* A library's tensor, in the loops of a stage. Each of its axes counts through some of them. */
typedef struct tensor_loops {
    int rank;
    loop_list axes[VENDOR_MOST_RANK];
} tensor_loops;

/* How such a tensor is laid out afresh. */
typedef struct tensor_layout {
    int order[VENDOR_MOST_RANK]; /* its axes, the slowest first */
    expr pitch;                  /* the room for the fastest, or NULL if there is none to spare */
} tensor_layout;

loop_list one_loop(loop range);
/* Puts loops that are no even walk through the load `value` in the order in which it lies. */
void order_by_memory(loop_list *loops, expr value);

/* Whether `size` elements are known to be a whole number of the units that tensor cores load. */
bool is_aligned(expr size, frit_dtype dtype);
expr aligned_up(expr size, frit_dtype dtype);

/* Whether `value` is a strided view of a buffer of `dtype`. Axes without loops get a stride of 0.
 */
bool view_in_place(expr value, frit_dtype dtype, const tensor_loops *loops, strided_view *out);
/* Whether its strides are those of the layout, which it is then given for axes of size 1 too. */
bool fit_layout(strided_view *view, tensor_layout layout);
/* A new buffer, and the load of it at the loops' point. */
strided_view view_new(routine *r, frit_dtype dtype, const tensor_loops *loops, tensor_layout layout,
                      expr *out_element);
/* A view of what a stage stores of `value`, with zeros in the room to spare. */
strided_view stored_view(matcher *m, expr value, frit_dtype dtype, const tensor_loops *loops,
                         tensor_layout layout);

/* The same load from an output that has its elements, as a cache of keys does, so that they are
 * stored once. That output is then written before the stage that is being matched. */
expr from_output(matcher *m, expr value);

/* ---- Sums of products (sums.c) ---- */

typedef struct product_sum {
    stage *s;
    expr factors[2];   /* left and right, as the stage has them */
    expr left, right;  /* seen through their views */
    bool weighs;       /* the right one is constant */
    bool may_be_empty; /* though its result is not */
    frit_dtype type;   /* in which the factors are multiplied */
    bool tf32;
    loop_list batch, rows, columns, depth; /* axes of both factors, of the left, of the right */
} product_sum;

bool is_sum_of_products(const stage *s);
/* False unless it is one of floats, and worth a launch of its own. */
bool as_product_sum(matcher *m, stage *s, product_sum *out);
static inline bool uses_tensor_cores(const product_sum *sum) {
    return sum->tf32 || is_half(sum->type);
}

/* ---- Epilogues (epilogue.c) ---- */

/* relu(scale * column_scale * sum + bias + addend), in the axes of the sum; absent parts are NULL.
 */
typedef struct epilogue {
    double scale;
    expr column_scale, bias, addend;
    bool relu;
    frit_dtype dtype;
    bool has_sums_stage; /* it includes what the sum's own stage does with its total */
    stage_list maps;     /* that it stands for after that */
} epilogue;

/* What a call can do. */
typedef struct epilogue_limits {
    bool scales;                /* by a number */
    bool adds;                  /* a bias, an addend, and scales of columns that the weights take */
    bool rectifies;             /* cuBLASLt would turn NaN into 0 */
    loop_list bias_loops;       /* that a bias may vary along */
    const tensor_loops *result; /* with `addend_fits` */
    bool (*addend_fits)(strided_view *addend);
} epilogue_limits;

/* Whether the index is the stage's axes in some order. */
bool is_point_of(const stage *s, dims index);
/* Whether it has one result, at such an index. */
bool stores_at_its_point(const stage *s);
/* The position of the one operand of `e` that has `part` in it, or -1. */
int sole_operand_with(expr e, expr part);
/* Whether `e` is its operand at `side` times a factor, plus an amount. One of those may be NULL. */
bool scales_or_shifts(expr e, int side, expr *out_factor, expr *out_amount);
/* The longest that is within the limits. */
epilogue find_epilogue(matcher *m, const product_sum *sum, epilogue_limits limits);
/* Makes the sum and its epilogue views of `element`, a load of the call's result. */
void replace_sum(matcher *m, const product_sum *sum, const epilogue *tail, expr element,
                 stage *call);
/* The right factor times the scales of the columns. */
expr scaled_weights(const product_sum *sum, const epilogue *tail, double scale);
strided_view bias_view(matcher *m, expr bias, frit_dtype dtype, loop_list loops);

/* ---- Calls (call.c) ---- */

/* Adds the call, and if `depth`, the length of its sums, `may_be_empty`, a stage for that case. */
stage *add_call(matcher *m, vendor_call call, expr depth, bool may_be_empty);

/* Each gives false if it leaves the stage as it is. `later` are the stages after it. */
bool call_product(matcher *m, product_sum *sum, stage_list later);
bool call_convolution(matcher *m, const product_sum *sum);
