/* Older opsets, rewritten as the newest, so that each operator is defined once. */
#include "onnx/reader.h"
#include "onnx/versions.h"

#include <float.h>
#include <fnmatch.h>
#include <string.h>

/* ---- Edits ---- */

/* Removes the attribute and gives it, if the node has it and it is of this kind. One of another
 * kind stays, and lowering refuses it. */
static bool take(frit_node *node, const char *name, frit_attribute_kind kind, attribute *out) {
    attribute *found = node_attribute(node, name);
    if (!found || found->kind != kind) return false;
    *out = *found;
    node_unset_attribute(node, name);
    return true;
}

static void set_int(frit_node *node, const char *name, int64_t value) {
    node_set_attribute(node, (attribute){name, FRIT_ATTR_INT, .whole = value});
}

static void set_string(frit_node *node, const char *name, const char *value) {
    node_set_attribute(node, (attribute){name, FRIT_ATTR_STRING, .string = value});
}

static frit_value first_input(const frit_node *node) { return node_input(node, 0); }
static frit_value result_of(frit_node *node) { return node_output(node, 0); }

void take_over_output(frit_node *node, frit_value value) {
    value->producer = node;
    value->position = 0;
    PUSH(node->owner->memory, node->outputs, value);
}

static frit_value helped(frit_node *node, const char *type, frit_value a, frit_value b) {
    return result_of(node_helping(node, type, a, b));
}

/* A list of one, or with a `count` of -1 a scalar. */
static frit_value whole_constant(frit_node *node, int count, int64_t value) {
    return constant_new(node->owner, NULL, weight_of(node->owner->memory, FRIT_I64, count, &value));
}

/* Passes one of the node's outputs through a helper, whose result its users then see. */
static frit_node *follow(frit_node *node, int position, const char *type, frit_value second) {
    frit_value seen = node->outputs.at[position];
    node->outputs.at[position] = NULL;
    frit_node *after = node_helping(node, type, node_output(node, position), second);
    node_move_before(after, node->next);
    take_over_output(after, seen);
    return after;
}

static void ints_to_input(frit_node *node, const char *name, int position) {
    attribute list;
    if (take(node, name, FRIT_ATTR_INTS, &list))
        node_set_input(node, position, constant_new(node->owner, NULL, list.tensor));
}

/* The input gets the type of the node's first. */
static void float_to_input(frit_node *node, const char *name, double fallback, int position) {
    attribute given = {.real = fallback};
    take(node, name, FRIT_ATTR_FLOAT, &given);
    const weight *tensor = weight_of(node->owner->memory, FRIT_F64, -1, &given.real);
    frit_value value = constant_new(node->owner, NULL, tensor);
    node_set_input(node, position, helped(node, "CastLike", value, first_input(node)));
}

/* ---- Operators ---- */

static void axes_to_input(frit_node *node) { ints_to_input(node, "axes", 1); }

static void upgrade_split(frit_node *node) { ints_to_input(node, "split", 1); }

static void upgrade_slice(frit_node *node) {
    ints_to_input(node, "starts", 1);
    ints_to_input(node, "ends", 2);
    ints_to_input(node, "axes", 3);
}

static void upgrade_clip(frit_node *node) {
    float_to_input(node, "min", -FLT_MAX, 1);
    float_to_input(node, "max", FLT_MAX, 2);
}

static void upgrade_pad(frit_node *node) {
    ints_to_input(node, "pads", 1);
    float_to_input(node, "value", 0, 2);
}

/* It had only scales, and one way to find a position. */
static void upgrade_resize(frit_node *node) {
    attribute scales;
    node->type = "Resize";
    if (take(node, "scales", FRIT_ATTR_FLOATS, &scales))
        node_set_input(node, 1, constant_new(node->owner, NULL, scales.tensor));
    if (node->inputs.count != 2) return;
    node_set_input(node, 2, node_input(node, 1));
    node_set_input(node, 1, NULL);
    set_string(node, "coordinate_transformation_mode", "asymmetric");
    set_string(node, "nearest_mode", "floor");
}

static void upgrade_top_k(frit_node *node) {
    attribute k;
    if (take(node, "k", FRIT_ATTR_INT, &k))
        node_set_input(node, 1, whole_constant(node, 1, k.whole));
}

/* A negative index was out of range, and did not count from the end. */
static void upgrade_one_hot(frit_node *node) {
    frit_node *widen = node_helping(node, "Cast", first_input(node), NULL);
    set_int(widen, "to", FRIT_I64);
    frit_value negative = helped(node, "Less", result_of(widen), whole_constant(node, -1, 0));
    frit_node *replace = node_helping(node, "Where", negative, whole_constant(node, -1, INT64_MAX));
    node_set_input(replace, 2, result_of(widen));
    node_set_input(node, 0, result_of(replace));
}

static void upgrade_scatter(frit_node *node) { node->type = "ScatterElements"; }

static void drop_ratio(frit_node *node) { take(node, "ratio", FRIT_ATTR_FLOAT, &(attribute){0}); }

static void mask_in_data_type(frit_node *node) {
    if (node_output_if_any(node, 1)) follow(node, 1, "CastLike", first_input(node));
}

/* The body goes one level deeper, to a node of the graph that takes its place. */
static void move_body(frit_graph *body, frit_node *holder) {
    body->holder = holder;
    body->outer = holder->owner;
    graph_list family = graph_family(body->memory, body);
    EACH (graph, family) {
        (*graph)->depth++;
        graph_check_depth(*graph);
    }
}

static graph_port untyped_port(arena *memory, const char *role, int position) {
    return (graph_port){{.name = arena_format(memory, "batch_%s_%d", role, position), .rank = -1},
                        .index = position};
}

/* All its tensors had a batch axis, so it becomes a Scan of that axis around one of the next. */
static void upgrade_scan(frit_node *node) {
    arena *memory = node->owner->memory;
    if (first_input(node))
        fail(memory, FRIT_UNSUPPORTED, "input \"sequence_lens\" is not supported");
    attribute *held = node_attribute(node, "body"), setting;
    if (!node->inputs.count || !held || !held->subgraph) return;
    attribute body = *held;
    frit_graph *one_item = graph_new(memory, node, "batch_item");
    frit_node *inner = node_new(one_item, "", "Scan", node->name);
    inner->added = true;
    inner->opset = node->opset;
    move_body(body.subgraph, inner);
    node_set_attribute(inner, body);
    held->subgraph = one_item; /* unsetting it would take the body apart */
    if (take(node, "num_scan_inputs", FRIT_ATTR_INT, &setting)) node_set_attribute(inner, setting);
    if (take(node, "directions", FRIT_ATTR_INTS, &setting)) {
        setting.name = "scan_input_directions";
        node_set_attribute(inner, setting);
    }
    int count = node->inputs.count - 1;
    for (int i = 0; i <= count; i++) node_set_input(node, i, node_input(node, i + 1));
    node->inputs.count = count;
    for (int i = 0; i < count; i++)
        node_set_input(inner, i, graph_add_input(one_item, untyped_port(memory, "item", i), NULL));
    for (int i = 0; i < body.subgraph->outputs.count; i++)
        graph_add_output(one_item, untyped_port(memory, "result", i), node_output(inner, i));
    set_int(node, "num_scan_inputs", count);
}

static void drop_spatial(frit_node *node) {
    attribute spatial;
    if (take(node, "spatial", FRIT_ATTR_INT, &spatial) && !spatial.whole)
        fail(node->owner->memory, FRIT_UNSUPPORTED, "spatial=0 is not supported");
}

/* It worked on all axes from `axis` on, as one. The rank is not known here, so the axes before are
 * kept apart where they can be counted: then, if `axis` is the last, both reshapes do nothing. */
static void upgrade_softmax(frit_node *node) {
    attribute given = {.whole = 1};
    if (!take(node, "axis", FRIT_ATTR_INT, &given) && node_attribute(node, "axis")) return;
    int64_t axis = given.whole;
    if (axis == -1 || !node_output_if_any(node, 0)) return;
    frit_value x = first_input(node);
    frit_node *merge;
    if (axis >= 0 && axis < FRIT_MAX_RANK) {
        int64_t sizes[FRIT_MAX_RANK] = {0};
        sizes[axis] = -1;
        const weight *shape = weight_of(node->owner->memory, FRIT_I64, (int)axis + 1, sizes);
        merge = node_helping(node, "Reshape", x, constant_new(node->owner, NULL, shape));
    } else {
        merge = node_helping(node, "Flatten", x, NULL);
        set_int(merge, "axis", axis);
    }
    node_set_input(node, 0, result_of(merge));
    frit_value shape = helped(node, "Shape", x, NULL);
    set_int(follow(node, 0, "Reshape", shape), "allowzero", 1);
}

static void upgrade_dft(frit_node *node) {
    attribute axis = {.whole = 1};
    take(node, "axis", FRIT_ATTR_INT, &axis);
    node_set_input(node, 2, whole_constant(node, -1, axis.whole));
}

/* Its modes were "bilinear" and "bicubic". */
static void upgrade_grid_sample(frit_node *node) {
    attribute *mode = node_attribute(node, "mode");
    if (mode && mode->string && !strncmp(mode->string, "bi", 2)) mode->string += 2;
}

static void upgrade_roi_align(frit_node *node) {
    set_string(node, "coordinate_transformation_mode", "output_half_pixel");
}

static void upgrade_hamming(frit_node *node) {
    node_set_attribute(node, (attribute){"alpha", FRIT_ATTR_FLOAT, .real = OLD_HAMMING_ALPHA});
    node_set_attribute(node, (attribute){"beta", FRIT_ATTR_FLOAT, .real = OLD_HAMMING_BETA});
}

/* ---- Before opset 7 ---- */

static void drop_output_sequence(frit_node *node) { node_unset_attribute(node, "output_sequence"); }

static void drop_consumed_inputs(frit_node *node) { node_unset_attribute(node, "consumed_inputs"); }

/* Gives the second input axes of size 1 at its end, so that its first lies at `axis` of the other.
 */
static void align_second(frit_node *node, int64_t axis) {
    frit_value second = node_input(node, 1), shape = helped(node, "Shape", second, NULL);
    frit_node *tail = node_helping(node, "Shape", first_input(node), NULL);
    set_int(tail, "start", axis);
    frit_value missing = helped(node, "Sub", helped(node, "Shape", result_of(tail), NULL),
                                helped(node, "Shape", shape, NULL));
    frit_node *pads = node_helping(node, "Concat", whole_constant(node, 1, 0), missing);
    set_int(pads, "axis", 0);
    frit_node *longer = node_helping(node, "Pad", shape, result_of(pads));
    node_set_input(longer, 2, whole_constant(node, -1, 1));
    node_set_input(node, 1, helped(node, "Reshape", second, result_of(longer)));
}

static void upgrade_broadcast(frit_node *node) {
    attribute wanted = {0}, axis;
    take(node, "broadcast", FRIT_ATTR_INT, &wanted);
    if (take(node, "axis", FRIT_ATTR_INT, &axis) && wanted.whole) align_second(node, axis.whole);
}

static void slope_by_channel(frit_node *node) { align_second(node, 1); }

static void require_test_mode(frit_node *node) {
    attribute testing;
    if (!take(node, "is_test", FRIT_ATTR_INT, &testing) || !testing.whole)
        fail(node->owner->memory, FRIT_UNSUPPORTED, "before opset 7, only is_test=1 is supported");
}

static void upgrade_reshape(frit_node *node) { ints_to_input(node, "shape", 1); }

static void upgrade_concat(frit_node *node) {
    if (!node_attribute(node, "axis")) set_int(node, "axis", 1);
}

/* Opset 6 gave its defaults more digits. */
static void upgrade_selu(frit_node *node) {
    static const attribute defaults[] = {{"alpha", FRIT_ATTR_FLOAT, .real = 1.6732f},
                                         {"gamma", FRIT_ATTR_FLOAT, .real = 1.0507f}};
    for (int i = 0; i < COUNT_OF(defaults); i++)
        if (!node_attribute(node, defaults[i].name)) node_set_attribute(node, defaults[i]);
}

static const struct {
    const char *types; /* a shell pattern */
    int changed_in;
    void (*upgrade)(frit_node *node);
} changes[] = {
    {"*", 6, drop_consumed_inputs},
    {"@(Add|Sub|Mul|Div|Pow|And|Or|Xor|Equal|Greater|Less|Gemm)", 7, upgrade_broadcast},
    {"@(BatchNormalization|Dropout)", 7, require_test_mode},
    {"@(RNN|GRU|LSTM)", 7, drop_output_sequence},
    {"BatchNormalization", 9, drop_spatial},
    {"Clip", 11, upgrade_clip},
    {"Concat", 4, upgrade_concat},
    {"DFT", 20, upgrade_dft},
    {"Dropout", 10, mask_in_data_type},
    {"Dropout", 12, drop_ratio},
    {"GridSample", 20, upgrade_grid_sample},
    {"HammingWindow", HAMMING_COEFFICIENTS_SINCE, upgrade_hamming},
    {"Hardmax", 13, upgrade_softmax},
    {"LogSoftmax", 13, upgrade_softmax},
    {"OneHot", 11, upgrade_one_hot},
    {"Pad", 11, upgrade_pad},
    {"PRelu", 7, slope_by_channel},
    {"Reduce*", 18, axes_to_input},
    {"Reshape", 5, upgrade_reshape},
    {"Resize", 11, upgrade_resize},
    {"RoiAlign", 16, upgrade_roi_align},
    {"Scan", 9, upgrade_scan},
    {"Scatter", NEWEST_OPSET + 1, upgrade_scatter},
    {"Selu", 6, upgrade_selu},
    {"Slice", 10, upgrade_slice},
    {"Softmax", 13, upgrade_softmax},
    {"Split", 13, upgrade_split},
    {"Squeeze", 13, axes_to_input},
    {"TopK", 10, upgrade_top_k},
    {"Unsqueeze", 13, axes_to_input},
    {"Upsample", NEWEST_OPSET + 1, upgrade_resize},
};

void upgrade_node(frit_node *node) {
    for (int i = 0; i < COUNT_OF(changes); i++)
        if (node->opset < changes[i].changed_in &&
            !fnmatch(changes[i].types, node->type, FNM_EXTMATCH))
            changes[i].upgrade(node);
}
