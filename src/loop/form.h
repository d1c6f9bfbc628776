/* The loop form: what every front end produces, fusion reshapes and the interpreter runs.
 *
 * A routine is a tree of blocks. A block is a list of segments, each some stages and then one
 * action that the host takes. Every buffer is written by one stage and never changes afterwards,
 * except those that actions carry from block to block. */
#pragma once

#include "base/blob.h"
#include "base/port.h"
#include "expr/print.h"
#include "expr/rewrite.h"

#include <frit/kernel.h>
#include <frit/session.h>

typedef struct routine routine;
typedef struct stage stage;
typedef struct segment segment;
typedef struct block block;

/* A shape, or an index into one. */
typedef struct dims {
    int rank;
    expr at[FRIT_MAX_RANK];
} dims;

typedef LIST(dims) dims_list;

/* The shapes of a tensor whose rank the run decides. Its buffer is one row of all its elements. */
typedef struct rank_choices {
    expr rank;
    dims_list shapes; /* one for each rank that it may have; none if nothing is known */
} rank_choices;

/* The shapes that a value may have. All zero covers none. */
typedef struct envelope {
    frit_dtype dtype;
    bool any_rank;
    dims_list shapes;        /* one for each rank; NULL where the size varies */
    bool sequence, optional; /* with either, the shapes are those of the tensors inside */
    struct buffer *rank_set; /* with `any_rank`: an input with a bit for each rank, or NULL */
} envelope;

/* A sequence or an optional. Its buffer is one row of the elements of all its tensors. */
typedef struct container {
    envelope items;
    struct buffer *table; /* as base/table.h has it */
} container;

typedef enum buffer_role {
    BUFFER_TEMPORARY,
    BUFFER_INPUT,
    BUFFER_OUTPUT,
    BUFFER_CONSTANT,
    BUFFER_VARIABLE,
    BUFFER_CARRIED, /* handed over by an action */
} buffer_role;

/* A matrix with the same elements as another. */
typedef struct matrix_twin {
    const struct buffer *matrix; /* NULL if there is none */
    bool transposed;
} matrix_twin;

typedef struct buffer {
    routine *owner;
    int id;
    buffer_role role;
    frit_dtype dtype;
    dims shape;
    expr *strides; /* in elements; NULL: dense, last axis fastest */
    expr start;    /* with `strides`: where it begins in the buffer that it shares; NULL: at 0 */
    stage *writer;
    segment *pieced_in; /* instead of a writer: where buffers that share it are written */
    blob *data;         /* of a constant, or a variable's initial value */
    expr *elements;     /* of a small buffer that is known now, in terms of sizes; else NULL */
    const rank_choices *ranks; /* NULL if `shape` is its shape */
    const container *contents; /* NULL for a tensor */
    struct buffer *shares;     /* the buffer whose memory this one lies in, or NULL */
    matrix_twin same_as;       /* of a large constant: the table that it equals */
    int position;              /* among the inputs, outputs or variables, if it is one */
    bool kept;                 /* it has to be in memory, dense, for something other than a load */
    bool kept_for_library;     /* and for nothing else: it may yet become a constant or an output */
    bool local; /* only its own kernel reads it, so it lives in that kernel's scratch */
} buffer;

typedef LIST(buffer *) buffer_list;

typedef struct loop {
    expr axis;
    expr begin, end; /* a reduction's may depend on outer axes and on loads */
} loop;

typedef LIST(loop) loop_list;

typedef struct accumulator {
    expr value; /* a variable: what has been gathered so far */
    expr init;
    expr step;  /* the next value. All of a stage's accumulators step at once. */
    expr other; /* a variable for `merge`: the value of another part of the range */
    expr merge; /* commutative, with `init` as identity; NULL if steps must run in order */
} accumulator;

typedef struct result {
    buffer *target;
    dims index;
    expr value;
    bool each_step; /* stored at each step of the reduction, from the values before the step */
} result;

/* What a stage does in place of loops: it calls a kernel in C on whole tensors. */
typedef struct kernel_call {
    frit_kernel *kernel;
    const char *engine, *package, *label;
    buffer_list inputs; /* NULL where a port is open */
    buffer_list outputs;
    expr_list reads; /* a load of each, so that passes see what it depends on */
    const void *parameters;
    size_t parameter_bytes;
    expr parts; /* that threads may share */
    bool has_effects;
    bool uses_device;      /* on a GPU, it takes the tensors where they are */
    frit_kernel_step step; /* FRIT_START if it works in the background; assembly adds the finish */
    expr operations;       /* of arithmetic; NULL if they are not known */
    const struct vendor_call *vendor; /* what a GPU's library does in the kernel's place, or NULL */
} kernel_call;

/* Whether a stage shares the kernel of one that it reads. */
typedef enum kernel_choice { JOINS_IF_IT_PAYS, JOINS_ALWAYS, JOINS_NEVER } kernel_choice;

/* For every point of `axes`, in any order: start the accumulators, step through `reduce` in order,
 * and store the results. With no `reduce` it is a map. A scan stores at each step. A scatter stores
 * at each step, at computed indices, into a buffer that a copy of its base `shares`. */
struct stage {
    routine *owner;
    segment *home;
    dims shape, index; /* while building: the axes by position, with index 0 for an extent of 1 */
    loop_list axes, reduce;
    LIST(accumulator) accumulators;
    LIST(result) results;
    string_list nodes;       /* the source nodes that it computes */
    const kernel_call *call; /* or NULL; to passes such a stage is a scatter */
    frit_dtype factor_type;  /* its factors may be parts of words of this type (dot_words); or 0 */
    bool may_quantize;       /* its left operand, to 8 bits in short runs */
    bool decodes;            /* its step makes the right operand of a product from several loads */
    kernel_choice joins;     /* set by a pass that has planned its own kernels */
    int band; /* the most rows that a tile of this contraction may have; 0: any number */
    bool scatters;
    bool partial; /* it reduces parts, which another stage then merges */
    bool packs;   /* it lays an operand out for a contraction */
};

typedef LIST(stage *) stage_list;

/* Stages that run as one kernel. All have the `shared` axes, and each reads from the others only
 * what they wrote at the same point of those. */
typedef struct group {
    stage_list stages;
    loop_list shared;
    const char *border;    /* why it did not join the kernel that it reads from */
    expr when;             /* it runs only for sizes for which this holds; NULL: always */
    struct group *special; /* runs in its place where it can; or NULL */
} group;

typedef LIST(group *) group_list;

typedef struct size_update {
    expr symbol, value;
} size_update;

typedef struct transfer {
    buffer *from, *to;
    bool append; /* `from` becomes one more row of `to` */
} transfer;

typedef enum action_kind {
    ACTION_NONE,
    ACTION_MEASURE,   /* reads the integers in `measured` into `symbols` */
    ACTION_BRANCH,    /* runs `body` if `condition` holds */
    ACTION_REPEAT,    /* runs `body` while `condition` holds */
    ACTION_HAND_OVER, /* does all `transfers` and `updates` at once */
} action_kind;

typedef struct action {
    action_kind kind;
    buffer *measured;
    expr_list symbols;
    expr condition;
    block *body;
    LIST(transfer) transfers;
    LIST(size_update) updates;
} action;

struct segment {
    block *home;
    expr_list requirements; /* checks on sizes, made before the stages run */
    stage_list stages;
    group_list groups; /* the stages again, after fusion */
    action then;
};

typedef LIST(segment *) segment_list;

struct block {
    segment_list segments;
    const block *outer;
    expr turn; /* of the body of a loop: how often it has run */
};

/* How much of an input compilation has to see. */
typedef enum pin { PIN_NONE, PIN_RANK, PIN_VALUE } pin;

typedef struct port {
    frit_port declared;
    buffer *tensor;
    pin wanted;
    bool flat; /* an input of any shape, seen as one row of elements */
} port;

/* `current` may also be an input that an output is computed over. */
typedef struct variable {
    const char *name;
    buffer *current, *next; /* `next` is NULL if the routine only reads it */
} variable;

typedef struct symbol {
    expr leaf;
    bool varies; /* an action sets it; the others are fixed when a run starts */
} symbol;

typedef struct node_engine {
    const char *node, *engine, *type;
} node_engine;

/* What random numbers are made from. The runtime sets both symbols as a run starts. */
typedef struct draw_symbols {
    expr run;     /* how many runs of the model began before this one */
    expr entropy; /* differs from model to model */
    int count;    /* of the nodes that have drawn so far; without any, there are no symbols */
} draw_symbols;

struct routine {
    arena *memory;
    expr_pool *pool;
    LIST(port) inputs, outputs;
    LIST(variable) variables;
    LIST(node_engine) engines;
    LIST(symbol) symbols; /* by slot */
    buffer_list buffers;  /* by id */
    draw_symbols draws;
    block *root;
    segment *init; /* stages on constants alone, which run once */

    /* While building. */
    block *current;
    const char *node;
    map named_symbols, required;
    bool lacks_value; /* building left because a value that decides structure is not known */
    bool undecided;   /* it left for a reason that no branch may keep for a run */
    const pin *pins;  /* by input, or NULL */
    const frit_tensor *examples; /* by input: the values that `pins` speak of */
};

/* The stages and actions of a block and of those inside it, in the order of the text. */
void block_segments(const block *outer, arena *memory, segment_list *out);
/* The same for the whole routine, the init segment first. */
segment_list routine_segments(const routine *r);
/* Their stages and groups, in the same order. */
stage_list routine_stages(const routine *r);
group_list routine_groups(const routine *r);

typedef LIST(expr *) expr_slots;

/* Where the stage keeps each of its expressions, other than the axes and variables themselves. */
expr_slots stage_slots(stage *s);
void stage_rewrite(stage *s, rewriter *change);
/* The distinct nodes of the primitives in `ops`. */
expr_list stage_nodes(stage *s, uint64_t ops);
static inline expr_list stage_loads(stage *s) { return stage_nodes(s, OP_BIT(OP_LOAD)); }
/* Its lists are its own. */
stage *stage_clone(const stage *s);
/* Records that `s` now also computes what `other` did, first. */
void stage_adopt_nodes(stage *s, const stage *other);
/* Whether one of its nodes is in a name_set. */
bool stage_computes_any(const stage *s, const map *names);
static inline bool stage_is_map(const stage *s) { return !s->reduce.count && !s->scatters; }
bool stage_stores_steps(const stage *s);
/* Whether each of its accumulators has a `merge`. */
bool stage_merges(const stage *s);
/* Whether a point's steps have to be taken one after another. */
bool stage_is_in_order(const stage *s);
/* Whether it is a reduction over a box, whose steps may come in any order. */
bool stage_reorders(const stage *s);
/* Its axes, and then its reductions. */
loop_list stage_loops(const stage *s);

/* A new axis, from 0. */
static inline loop loop_over(expr end) { return (loop){axis_new(end), integer(end, 0), end}; }
/* Whether it runs from 0 to a size. */
static inline bool is_plain_loop(const loop *range) {
    return is_number(range->begin, 0) && is_size(range->end);
}
loop_list joined_loops(arena *memory, loop_list outer, loop_list inner);
loop_list loops_without(loop_list loops, loop_list others);
/* Those that `e` depends on, and whether there are any. */
loop_list loops_in(expr e, loop_list loops);
bool varies_in(expr e, loop_list loops);
/* The loop over `axis`, or NULL. */
loop *find_loop(loop_list loops, expr axis);
/* Has `names` turn each axis of `from` into that of `to`. False if their ranges differ. */
bool pair_loops(rewriter *names, loop_list from, loop_list to);
/* These take loops whose ends are not below their beginnings. */
expr loops_extent(const routine *r, loop_list loops);
dims loops_shape(loop_list loops);
dims loops_index(loop_list loops);
/* The position of their point among all their points, if they begin at 0; and back. */
expr loops_position(const routine *r, loop_list loops);
void replace_loops(const routine *r, rewriter *names, loop_list loops, expr position);
/* Gives the stage's loops other axes, as well as its expressions. */
void stage_rename(stage *s, rewriter *names);
/* Where `index` counts through some of the stage's axes as its digits, has `digits` turn each into
 * that digit of `element`. Gives how many there are, or -1. */
int invert_index(const stage *s, expr index, expr element, expr extent, rewriter *digits);
/* The value of a map's result at `index`. */
expr result_at(const result *out, dims index);
result *stage_result_for(const stage *s, const buffer *target);
/* How many steps a reduction loop takes at most, as a size; NULL if that depends on more. */
expr loop_extent(const loop *range);

static inline buffer *loaded_buffer(expr load) { return (buffer *)load->ref; }
dims loaded_index(expr load);
expr load_guarded(const buffer *source, dims index, expr guard);
/* A load of `source` with the index and guard of `read`. */
expr same_place_in(const buffer *source, expr read);
static inline bool is_plain_load(expr e) { return e->op == OP_LOAD && is_true(e->args[0]); }
/* If `e` loads what a map stores, that map; else NULL. */
stage *map_behind(expr e);
/* What the writer of a load's buffer stores at its index. */
expr value_behind(expr read);
bool same_dims(const dims *a, const dims *b);
/* The last position of `index` that moves with `axis`, or -1. */
int last_position(dims index, expr axis);
/* Whether a position of `index` moves with both an axis and a reduction, as a window's does. */
bool stage_slides(const stage *s, dims index);
/* Puts the loops in the order in which `index` has their axes. */
void sort_loops(loop_list loops, dims index);
/* Puts them in rising order of `key`. */
void sort_loops_by(loop_list loops, double (*key)(expr axis, const void *context),
                   const void *context);

/* The buffer that owns the memory. */
buffer *buffer_storage(buffer *tensor);
expr buffer_offset(const buffer *tensor, dims index);
expr load_offset(expr read);
/* How far the load moves in memory with each step of `axis`; NULL unless that is always the same.
 */
expr stride_of_load(expr read, expr axis);
/* Whether `value` is a load that moves by one element with each step of `axis`. */
bool reads_neighbours(expr value, expr axis);
/* From its first element to just past its last. */
expr buffer_bytes(const buffer *tensor);

/* Calls `visit` for each stage in turn. What that adds to `before` comes before the stage,
 * which goes if it is left without results. */
void routine_expand(routine *r, void (*visit)(stage *s, stage_list *before, const void *context),
                    const void *context);
/* Removes the stages and results that nothing needs. */
void routine_prune(routine *r);
/* Fails if a stage is ill-typed, or uses an axis, variable or buffer that it does not have. */
void routine_verify(const routine *r);
void stage_print(stage *s, expr_printer *printer);
void group_print(const group *kernel, expr_printer *printer);
/* All of it: its buffers, and then its stages, in their groups if it has any, and its actions. */
const char *routine_text(const routine *r);
