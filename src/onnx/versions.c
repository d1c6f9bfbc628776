/* The versions that a saved graph names, and what each has added that calls for it. */
#include "onnx/versions.h"

#include "graph/infer.h"
#include "onnx/extras.h"

#include <fnmatch.h>
#include <string.h>

enum {
    FORMAT_VERSION = 10, /* the first with metadata on nodes */
    UPGRADED_OPSET = 18, /* the oldest that spells nodes as upgrade_node leaves them */
    BUILDER_OPSET = 24,  /* newer ones add little, and other tools lag */
};

enum {
    BF16 = DTYPE_BIT(FRIT_BF16),
    TWO_BITS = DTYPE_BIT(FRIT_I2) | DTYPE_BIT(FRIT_U2),
    SIX_BITS = DTYPE_BIT(FRIT_F6E2M3) | DTYPE_BIT(FRIT_F6E3M2),
};

static unsigned dtype_bit_of(frit_value value) {
    return value ? DTYPE_BIT(value_type(value)->dtype) : 0;
}

/* Of its inputs and outputs, a bit for each. */
static unsigned node_dtypes(const frit_node *node) {
    unsigned dtypes = 0;
    EACH (input, node->inputs) dtypes |= dtype_bit_of((*input)->value);
    EACH (output, node->outputs) dtypes |= dtype_bit_of(*output);
    return dtypes;
}

/* These two give 0 if no recent version is needed. */
static int format_for_dtypes(unsigned dtypes) {
    return dtypes & SIX_BITS                 ? 14
           : dtypes & TWO_BITS               ? 13
           : dtypes & DTYPE_BIT(FRIT_F8E8M0) ? 12
           : dtypes & DTYPE_BIT(FRIT_F4E2M1) ? 11
                                             : 0;
}

static int opset_for_dtypes(unsigned dtypes) {
    return dtypes & SIX_BITS ? 28 : dtypes & TWO_BITS ? 25 : 0;
}

static bool floors_floats(const frit_node *node) {
    const attribute *truncates = node_attribute(node, "fmod");
    return node_dtypes(node) & FLOATS && !(truncates && truncates->whole);
}

static bool has_narrow_indices(const frit_node *node) {
    return dtype_bit_of(node_input(node, 1)) == DTYPE_BIT(FRIT_I32);
}

static bool takes_means(const frit_node *node) {
    const attribute *reduction = node_attribute(node, "reduction");
    return reduction && same_string(reduction->string, "mean");
}

static bool multiplies_no_matrix(const frit_node *node) {
    int rank = node_input(node, 0) ? value_type(node_input(node, 0))->rank : -1;
    return rank >= 0 && rank != 2;
}

static bool has_third_output(const frit_node *node) { return node->outputs.count > 2; }

static bool has_real(const frit_node *node, const char *name, double value) {
    const attribute *found = node_attribute(node, name);
    return found && found->real == value;
}

static bool has_new_coefficients(const frit_node *node) {
    return !has_real(node, "alpha", OLD_HAMMING_ALPHA) || !has_real(node, "beta", OLD_HAMMING_BETA);
}

/* What ONNX has added, since opset 24, to operators that it had before. A node uses an addition if
 * it has any of the dtypes, or the attribute, or passes the test. */
static const struct {
    const char *types; /* a shell pattern */
    int since;
    unsigned dtypes;
    const char *attribute;
    bool (*test)(const frit_node *node);
} additions[] = {
    {"Attention", 25, .attribute = "left_window_size"},
    {"Attention", 25, .attribute = "right_window_size"},
    {"Range", 27, BF16 | DTYPE_BIT(FRIT_F16), "stash_type"},
    {"@(Compress|Einsum|OneHot|ReverseSequence|Unique)", 28, BF16},
    {"BitShift", 28, SIGNED},
    {"Celu", 28, FLOATS & ~DTYPE_BIT(FRIT_F32)},
    {"Mod", 28, .test = floors_floats},
    {"Optional*", 28, BF16 | TINY_DTYPES},
    {"SpaceToDepth", 28, .attribute = "mode"},
    {"@(GatherND|ScatterND)", 29, .test = has_narrow_indices},
    {"@(ScatterElements|ScatterND)", 29, .test = takes_means},
    {"CausalConvWithState", 29, .attribute = "dilation"},
    {"Gemm", 29, .test = multiplies_no_matrix},
    {"HammingWindow", HAMMING_COEFFICIENTS_SINCE, .test = has_new_coefficients},
    {"LinearAttention", 29, .attribute = "v_num_heads", has_third_output},
    {"MeanVarianceNormalization", 29, .attribute = "epsilon"},
};

/* What the attributes, dtypes and ranks of a node of ONNX's domain need, or 0. */
static int opset_for_form(const frit_node *node) {
    unsigned dtypes = node_dtypes(node);
    int needed = 0;
    for (int i = 0; i < COUNT_OF(additions); i++) {
        if (additions[i].since <= needed || fnmatch(additions[i].types, node->type, FNM_EXTMATCH))
            continue;
        if (dtypes & additions[i].dtypes ||
            (additions[i].attribute && node_attribute(node, additions[i].attribute)) ||
            (additions[i].test && additions[i].test(node)))
            needed = additions[i].since;
    }
    return needed;
}

const char *saved_domain(const frit_node *node, const op_registry *operators) {
    const op_def *def = node_def(node, operators);
    return def ? domain_of(def) : node->domain ? node->domain : ANY_DOMAIN;
}

opset_import *import_of(arena *memory, model_facts *facts, const char *domain) {
    EACH (used, facts->opsets)
        if (!strcmp(used->domain, domain)) return used;
    PUSH(memory, facts->opsets, (opset_import){domain, 1});
    return &LAST(facts->opsets);
}

static void raise_to(opset_import *used, int64_t version) {
    if (used->version < version) used->version = version;
}

model_facts facts_to_save(arena *memory, const frit_graph *root, bool for_archive) {
    const op_registry *operators = inference_operators(root);
    model_facts facts = root->facts;
    DETACH(memory, facts.opsets);
    raise_to(import_of(memory, &facts, ""), UPGRADED_OPSET);
    unsigned dtypes = 0;
    EACH (end, root->outputs) dtypes |= DTYPE_BIT(value_type(end->link->value)->dtype);
    node_list nodes = graph_all_nodes(memory, root);
    EACH (node, nodes) {
        const op_def *def = node_def(*node, operators);
        opset_import *used = import_of(memory, &facts, saved_domain(*node, operators));
        dtypes |= node_dtypes(*node);
        if (def && !(*node)->opset) raise_to(used, def->since);
        if (*used->domain) continue;
        /* Those of a function may be newer than the model. */
        raise_to(used, !(*node)->opset ? BUILDER_OPSET : def ? (*node)->opset : 0);
        if (def) raise_to(used, opset_for_form(*node));
    }
    raise_to(import_of(memory, &facts, ""), opset_for_dtypes(dtypes));
    /* Only Frit reads an archive, and by this it tells whether initialisers are meant to be fed. */
    if (for_archive && facts.format_version) return facts;
    int format = format_for_dtypes(dtypes) ? format_for_dtypes(dtypes) : FORMAT_VERSION;
    if (facts.format_version < format) facts.format_version = format;
    return facts;
}
