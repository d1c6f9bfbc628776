/* Operator packages: shared libraries that supply operators and passes.
 *
 *     static frit_expr cube(frit_call *call, const frit_expr in[]) {
 *         return FRIT_APPLY(call, "Mul", in[0], FRIT_APPLY(call, "Mul", in[0], in[0]));
 *     }
 *     static const frit_operator operators[] = {
 *         {"Cube", "com.example", {{"X"}}, {"Y"}, .expression = cube}, {0}};
 *     FRIT_PACKAGE("example", operators, NULL);
 *
 * An operator comes from the first of these that has it and takes the node's dtypes: the folders of
 * FRIT_OP_PATH in order, the packages loaded by a call in order, and the built-ins. A package stays
 * for the life of the process. Its functions may be called from several threads at once. */
#ifndef FRIT_PACKAGE_H
#define FRIT_PACKAGE_H

#include <frit/edit.h>
#include <frit/kernel.h>
#include <frit/passes.h>

enum { FRIT_PACKAGE_ABI = 1 };
enum { FRIT_MAX_PORTS = 20, FRIT_MAX_ATTRIBUTES = 20, FRIT_MAX_CHOICES = 12 };

#define FRIT_DTYPE_BIT(dtype) (1u << (dtype))

typedef enum frit_port_use {
    FRIT_REQUIRED,
    FRIT_OPTIONAL,
    FRIT_VARIADIC,         /* the last port: one value or more */
    FRIT_OPTIONAL_VARIADIC /* the last port: any number */
} frit_port_use;

typedef struct frit_input_def {
    const char *name;
    unsigned dtypes; /* 0: one of the operator's, the same on all such ports */
    frit_port_use use;
} frit_input_def;

typedef struct frit_attribute_def {
    const char *name;
    frit_attribute_kind kind;
    double fallback; /* of an int or a float */
    bool required;
    const char *choices[FRIT_MAX_CHOICES]; /* of a string; the first is the default */
} frit_attribute_def;

/* A node that is being compiled or inferred. Like a builder it keeps its first error, after which
 * the calls on it give NULL or 0. It lasts until the function that was given it returns. */
typedef struct frit_call frit_call;
/* An element's value, or a size. */
typedef const struct expr_node *frit_expr;

/* One that replaces another may leave out its ports and attributes; any that it lists must agree.
 */
typedef struct frit_operator {
    const char *name;
    const char *domain; /* NULL is ONNX's */
    frit_input_def inputs[FRIT_MAX_PORTS];
    const char *outputs[FRIT_MAX_PORTS];
    unsigned dtypes; /* of FRIT_DTYPE_BIT; 0: any */
    frit_attribute_def attributes[FRIT_MAX_ATTRIBUTES];

    /* One of three forms follows. The first two fuse with the nodes around them. */

    /* An element of the result, from one of each input, broadcast; NULL for an open port. Narrow
     * floats come as f32. The result is bool or has the operator's dtype. */
    frit_expr (*expression)(frit_call *call, const frit_expr in[]);
    /* Builds nodes in `graph`, and gives each output in turn to frit_output. A node of the
     * operator's own type gets the implementation that this one replaces. */
    void (*compose)(frit_call *call, frit_graph *graph, const frit_value in[]);
    /* `shape` calls frit_call_give for each output, and `kernel` fills them in each run. */
    void (*shape)(frit_call *call);
    frit_kernel *kernel;
    /* The kernel runs even if nothing uses its outputs, and in order with others like it. A
     * composition that holds such a kernel says so too. */
    bool has_effects;
} frit_operator;

typedef struct frit_package {
    int abi; /* FRIT_PACKAGE_ABI */
    const char *name;
    const frit_operator *operators; /* NULL, or ends with a nameless entry */
    const frit_pass *passes;        /* likewise */
} frit_package;

/* Makes a shared library a package. */
#ifdef __cplusplus
#define FRIT_PACKAGE(name, operators, passes)                                                      \
    FRIT_API const frit_package frit_package_entry = {FRIT_PACKAGE_ABI, name, operators, passes}
#else
#define FRIT_PACKAGE(name, operators, passes)                                                      \
    FRIT_API extern const frit_package frit_package_entry;                                         \
    const frit_package frit_package_entry = {FRIT_PACKAGE_ABI, name, operators, passes}
#endif

/* These serve the graphs that are inferred or added later. Loading a package again does nothing. */
FRIT_API frit_error *frit_package_load(const char *path);
/* For a package that is part of the program. It must last as long as the process. */
FRIT_API frit_error *frit_package_register(const frit_package *package);

/* The operators in order of name and then of priority, and the passes in the order of their runs:
 * {"operators": [{"name", "domain", "inputs", "outputs", "attributes", "engine", "package", "doc",
 * "dtypes"}], "passes": [{"name", "package"}]}. A built-in's package is null. Release it with
 * free(). */
FRIT_API frit_error *frit_registry_describe(char **out_json);

/* ---- For an operator's functions ---- */

/* An attribute, or its default. A string is given as its position among the choices. */
FRIT_API int64_t frit_call_int(frit_call *call, const char *name);
FRIT_API double frit_call_float(frit_call *call, const char *name);
/* For its other attributes. */
FRIT_API const frit_node *frit_call_node(const frit_call *call);

/* With those that are left open, which have no dtype. */
FRIT_API int frit_call_input_count(const frit_call *call);
FRIT_API frit_dtype frit_call_dtype(const frit_call *call, int input);
FRIT_API int frit_call_rank(const frit_call *call, int input);
/* A negative axis counts from the end. */
FRIT_API frit_expr frit_call_size(frit_call *call, int input, int axis);
/* A size that is this number. */
FRIT_API frit_expr frit_call_fixed_size(frit_call *call, int64_t value);
/* A number in the type of `like`. */
FRIT_API frit_expr frit_call_number(frit_call *call, frit_expr like, double value);
/* A built-in elementwise operator, such as "Mul", "Tanh", "Less" or "Where", with the defaults of
 * its attributes. On sizes: Add, Sub, Mul, Div (rounding down), Mod, Min, Max and comparisons. */
FRIT_API frit_expr frit_call_apply(frit_call *call, const char *type, const frit_expr *operands,
                                   int count);

/* Refuses the node. */
FRIT_API void frit_call_reject(frit_call *call, const char *message);
/* Refuses the node, or else each run, unless this comparison of sizes holds. */
FRIT_API void frit_call_require(frit_call *call, frit_expr condition, const char *message);

/* For a shape function: declares the next output. */
FRIT_API void frit_call_give(frit_call *call, frit_dtype dtype, int rank, const frit_expr *shape);
/* For a shape function: bytes, such as attributes, of which the kernel gets a copy. */
FRIT_API void frit_call_keep(frit_call *call, const void *parameters, size_t bytes);
/* For a shape function: the work has this many parts, which threads may share. The default is 1. */
FRIT_API void frit_call_split(frit_call *call, frit_expr parts);
/* For a shape function: on a GPU, the kernel gets tensors that are `on_device` and a stream, and
 * all its parts in one call. Otherwise it gets copies on the host. */
FRIT_API void frit_call_use_device(frit_call *call);
/* For the shape function of an operator with effects: the kernel is called to start and later to
 * finish its work, as one part (frit_kernel_step), and tasks that do not need its outputs run in
 * between. On a GPU, the start has a stream of its own, which the finish waits for. */
FRIT_API void frit_call_use_background(frit_call *call);

/* For a kernel: dlopen's handle of one of CUDA's libraries, such as "libnccl.so.2", from where Frit
 * takes its own; or NULL, and dlerror() says why. */
FRIT_API void *frit_open_cuda_library(const char *soname);

#define FRIT_APPLY(call, type, ...) frit_call_apply(call, type, FRIT_LIST(frit_expr, __VA_ARGS__))

#endif
