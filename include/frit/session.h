/* Sessions compile graphs into models, run them and hold their variables.
 *
 * libfrit-runtime has all of this but frit_session_add, _add_loops, _compile, _register_loops,
 * _save and _restore, and frit_model_plan and _verify. */
#ifndef FRIT_SESSION_H
#define FRIT_SESSION_H

#include <frit/tensor.h>

typedef struct frit_graph frit_graph;
typedef struct frit_loops frit_loops;
typedef struct frit_pass frit_pass;
typedef struct frit_session frit_session;
typedef struct frit_model frit_model;

/* An output that the model keeps, and feeds to an input in the next run. Neither is then among the
 * model's ports, but both can still be named: feeding the input sets the state, and asking for the
 * output copies it. It starts as zeros, with the sizes that the other inputs give and 0 for the
 * rest. One that only grows, as a key-value cache does, is extended in place. */
typedef struct frit_state {
    const char *input, *output;
} frit_state;

/* Values of a named size that each get code of their own; with several sizes, each combination. */
typedef struct frit_gear {
    const char *symbol;
    const int64_t *sizes;
    int count;
} frit_gear;

/* An input or output that the caller holds in another layout than the graph has for it. */
typedef struct frit_port_layout {
    const char *port;
    frit_layout layout;
} frit_port_layout;

/* As frit_node_pin, by the node's name. */
typedef struct frit_node_engine {
    const char *node, *engine;
} frit_node_engine;

/* Start from FRIT_OPTIONS_INIT, which records the struct's size so that it can grow. */
typedef struct frit_options {
    size_t struct_size;
    const char *id;           /* for frit_session_find; unique within the session */
    const char *device;       /* "cpu", the default; or "cuda" or "cuda:N" for an NVIDIA GPU */
    const char *target;       /* such as "x86-64-v4+vnni" or "cuda:sm_90"; default: the best */
    size_t memory_limit;      /* bytes for all its runs together; default: all of the device's */
    int threads;              /* default: every core that the process may use */
    bool interpret;           /* run unfused on the reference interpreter, in float64: slow */
    const frit_state *states; /* read only while the model is added */
    int state_count;
    int exact_node_count;
    const char *const *exact_nodes; /* nodes that `precision` does not apply to */
    const char *precision;  /* "f32", the default; "bf16" lets products round their factors, and
                               "declared" only those of two bf16 tensors; "tf32" is for GPUs */
    const frit_gear *gears; /* this and the other lists are read only while the model is added */
    const frit_port_layout *layouts;
    const frit_node_engine *engines;
    const frit_pass *passes;
    const char *const *disabled_passes;
    int gear_count, layout_count, engine_count, pass_count, disabled_pass_count;
    bool compile_later; /* check the graph now; compile in frit_model_compile or the first run */
    /* Inputs by name. One with `data` becomes a constant, and is no longer an input. One without
     * gets that shape, and so do the sizes of other inputs that have the same names. */
    const frit_tensor *fixed_inputs;
    int fixed_input_count;
    bool no_cache; /* neither read nor write the compile cache */
    /* Outputs that are computed over an input of their dtype and shape. A run that brings the
     * input's memory as the output's buffer updates it in place, and a scatter touches only what it
     * changes; one that fails may have changed it. Any other run first copies the input. */
    int in_place_count;
    const frit_state *in_place;
    /* More outputs, after the graph's own, by the name of a value, a node, or "node:1" for its
     * second output. They are stored, so less may be fused. */
    const char *const *extra_outputs;
    /* A folder for the graph after each pass, the loops after each step, and each kernel's code. It
     * is made if missing. The compile cache is then not used. */
    const char *dump_folder;
    int extra_output_count;
} frit_options;

#ifdef __cplusplus
#define FRIT_OPTIONS_INIT                                                                          \
    [] {                                                                                           \
        frit_options options{};                                                                    \
        options.struct_size = sizeof options;                                                      \
        return options;                                                                            \
    }()
#else
#define FRIT_OPTIONS_INIT {.struct_size = sizeof(frit_options)}
#endif

/* Host memory for the tensors of a session: weights, variables, states, working memory and the
 * outputs that runs allocate. Any thread may call it, until the last of those is freed. */
typedef struct frit_allocator {
    void *(*allocate)(size_t bytes, void *context); /* aligned as by malloc; NULL if it cannot */
    void (*release)(void *memory, size_t bytes, void *context);
    void *context;
} frit_allocator;

/* Threads for a session's runs and compilations. `run` calls `work(job, i)` once for each i from 0
 * to `count` - 1, on any threads, at once or one after another, and returns when all have returned.
 */
typedef struct frit_thread_pool {
    void (*run)(int count, void (*work)(void *job, int index), void *job, void *context);
    void *context;
} frit_thread_pool;

/* An input or output of a model. */
typedef struct frit_port {
    const char *name;
    frit_dtype dtype;
    frit_layout layout;
    frit_placement placement;
    int rank;                           /* -1: not known before a run */
    int64_t shape[FRIT_MAX_RANK];       /* -1: not fixed */
    const char *symbols[FRIT_MAX_RANK]; /* the name of a size that is not fixed, or NULL */
    int64_t least[FRIT_MAX_RANK];       /* the range of such a size */
    int64_t most[FRIT_MAX_RANK];        /* 0: no limit */
    bool sequence;                      /* of such tensors; see FRIT_SEQUENCE */
    bool optional;                      /* it may be absent, as a tensor without a dtype is */
} frit_port;

typedef struct frit_size {
    const char *name;
    int64_t value;
} frit_size;

FRIT_API const char *frit_version(void);

/* NULL when memory is short, which the calls below report as an error. */
FRIT_API frit_session *frit_session_new(void);
/* The same, with the caller's allocator or threads. Either may be NULL, and both are copied. */
FRIT_API frit_session *frit_session_new_with(const frit_allocator *allocator,
                                             const frit_thread_pool *threads);
/* Cancels its jobs and waits for them, and removes its models. No other call may be in progress. */
FRIT_API void frit_session_free(frit_session *session);

/* Compiles a graph. `options` may be NULL. The session owns the model; the caller keeps the graph
 * and may free it at once. Returns the builder's first error, if it had one. */
FRIT_API frit_error *frit_session_add(frit_session *session, const frit_graph *graph,
                                      const frit_options *options, frit_model **out_model);
FRIT_API frit_error *frit_session_add_loops(frit_session *session, const frit_loops *loops,
                                            const frit_options *options, frit_model **out_model);
/* Adds the model of an ONNX file or a .frit file. Afterwards nothing refers to the file or bytes.
 *
 * A .frit file holds native code: trust it as you would a shared library. One that is named .onnx
 * is refused, but bytes have no name: read those of a stranger with frit_graph_parse, which takes
 * no code. If the file's code cannot serve this processor, release or options, the full library
 * compiles the graph inside; libfrit-runtime, which reads no ONNX, fails. Options that are left out
 * are those that the file was compiled with. */
FRIT_API frit_error *frit_session_load(frit_session *session, const char *path,
                                       const frit_options *options, frit_model **out_model);
FRIT_API frit_error *frit_session_load_bytes(frit_session *session, const void *bytes, size_t size,
                                             const frit_options *options, frit_model **out_model);
/* Compiles a graph into a .frit file, whole or not at all, with the session's operators and
 * threads. The options' `target` may list several between commas, whether or not this processor
 * runs them; by default it is every level, or if `device` is a GPU, that GPU's. It refuses a graph
 * whose structure an input decides, unless that is among the `fixed_inputs`. */
FRIT_API frit_error *frit_session_compile(frit_session *session, const frit_graph *graph,
                                          const frit_options *options, const char *path);
/* Makes a loop graph an operator of the graphs that are added to this session later. Its ports are
 * the "data" and "output" nodes, and an int attribute gives the size of its name. A NULL or empty
 * `domain` is ONNX's. The session keeps a copy. Returns the builder's first error, if it had one.
 */
FRIT_API frit_error *frit_session_register_loops(frit_session *session, const char *domain,
                                                 const char *name, const frit_loops *loops);
/* The model that was added under `id`, or NULL. */
FRIT_API frit_model *frit_session_find(frit_session *session, const char *id);

/* frit_run on the model of this id, which another thread may remove meanwhile. */
FRIT_API frit_error *frit_session_run(frit_session *session, const char *id,
                                      const frit_tensor *inputs, int input_count,
                                      frit_tensor *outputs, int output_count);
/* Frees the model, once its jobs and the runs of frit_session_run have ended. Variables stay. */
FRIT_API frit_error *frit_session_remove(frit_session *session, const char *id);
/* Keeps a model usable, even after its removal, until it is released as often. */
FRIT_API void frit_model_retain(frit_model *model);
FRIT_API void frit_model_release(frit_model *model);
/* Compiles a model that was added with `compile_later`, unless that has been done. */
FRIT_API frit_error *frit_model_compile(frit_model *model);

/* The names of the variables, in the order of their making, and then NULL. */
FRIT_API const char *frit_session_variable(frit_session *session, int index);
/* Writes all variables to a file, whole or not at all. It is ONNX, with an initialiser for each. */
FRIT_API frit_error *frit_session_save(frit_session *session, const char *path);
/* Sets the variables that such a file has, and makes those that the session lacks. If one does not
 * fit, none is changed. */
FRIT_API frit_error *frit_session_restore(frit_session *session, const char *path);
/* Copies a variable out (the tensor is treated as a run's output is) or in. A variable lies on the
 * device of the first model that has it, and a model on another device is refused. */
FRIT_API frit_error *frit_session_read(frit_session *session, const char *variable,
                                       frit_tensor *out_value);
FRIT_API frit_error *frit_session_write(frit_session *session, const char *variable,
                                        const frit_tensor *value);

/* Of a model that was loaded: what frit_graph_describe says of its graph. Else NULL. */
FRIT_API const char *frit_model_description(const frit_model *model);

/* Ports live as long as the model. An index out of range gives NULL, and a NULL model has none. */
FRIT_API int frit_model_input_count(const frit_model *model);
FRIT_API int frit_model_output_count(const frit_model *model);
FRIT_API const frit_port *frit_model_input(const frit_model *model, int index);
FRIT_API const frit_port *frit_model_output(const frit_model *model, int index);
/* The input of a state, in the order of the options. */
FRIT_API const frit_port *frit_model_state(const frit_model *model, int index);

/* An input that has an initialiser: a run may name it, to feed another value. */
FRIT_API const frit_port *frit_model_initializer(const frit_model *model, int index);

/* Makes the states as they were before the first run. It waits for a run in progress. */
FRIT_API void frit_model_reset_state(frit_model *model);

/* The plan of the latest run, or of the compiled program before any, as JSON. Release it with
 * free(). With `loops`, each task also has its loops as text. */
FRIT_API frit_error *frit_model_plan(frit_model *model, bool loops, char **out_json);

/* Proves, for the sizes of that plan, that no two tasks that may run at once touch the same bytes,
 * unless both only read, and that nothing in the arena is overwritten before its last use. */
FRIT_API frit_error *frit_model_verify(frit_model *model);

/* Runs a model on all of its inputs and gives the outputs asked for. Many threads may call it at
 * once; runs that use variables or states take turns, and one that fails leaves both alone, unless
 * its error says that it may have changed them. An input that an output overlaps is copied first;
 * outputs that overlap each other are refused. After an error, nothing that the run allocated is
 * left to free. */
FRIT_API frit_error *frit_run(frit_model *model, const frit_tensor *inputs, int input_count,
                              frit_tensor *outputs, int output_count);
/* The same, with symbolic sizes bound by name. The inputs give those that are left out. */
FRIT_API frit_error *frit_run_sized(frit_model *model, const frit_size *sizes, int size_count,
                                    const frit_tensor *inputs, int input_count,
                                    frit_tensor *outputs, int output_count);
/* The same, after the work that a CUstream holds, and before what it is given later. NULL is the
 * default stream, which the calls above use. A run whose outputs are all `on_device` may return
 * before the GPU has finished. A model on the processor ignores the stream.
 *
 * The stream may be capturing if the run needs no wait and has no states or random numbers. That
 * graph is good for as long as the model. */
FRIT_API frit_error *frit_run_on_stream(frit_model *model, void *stream, const frit_size *sizes,
                                        int size_count, const frit_tensor *inputs, int input_count,
                                        frit_tensor *outputs, int output_count);
/* The number of the model's GPU, or -1 if it runs on the processor. */
FRIT_API int frit_model_gpu(const frit_model *model);

#endif
