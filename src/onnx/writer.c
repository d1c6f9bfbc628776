/* Turning a graph into ONNX's messages. */
#include "onnx/writer.h"

#include "graph/infer.h"
#include "graph/order.h"
#include "graph/ports.h"
#include "onnx/extras.h"
#include "onnx/reader.h"
#include "onnx/versions.h"

#include <string.h>

enum {

    EXTERNAL_FROM_BYTES = 1024,
    DATA_ALIGNMENT = 64,
};

static void put_properties(output *out, uint32_t tag, property_list properties) {
    EACH (entry, properties) put_property(out, tag, entry->key, entry->value);
}

/* ---- Tensors and ports ---- */

typedef struct external_place {
    const char *file;
    size_t offset;
} external_place;

static external_place place_elsewhere(writer *self, const blob *data) {
    static const char padding[DATA_ALIGNMENT];
    saved_weights *saved = self->saved;
    const void *key = hash_as_key(data->serial << 1);
    const external_place *known = saved ? map_get(&saved->by_serial, key) : NULL;
    if (known) return *known;
    put_raw(&self->data, padding, -self->data.bytes % DATA_ALIGNMENT);
    external_place place = {self->data_file, self->data.bytes};
    put_raw(&self->data, data->data, data->bytes);
    if (!saved) return place;
    place.file = arena_string(saved->memory, place.file);
    map_put(saved->memory, &saved->by_serial, key,
            arena_copy(saved->memory, &place, 1, sizeof place));
    return place;
}

static void write_elsewhere(writer *self, const blob *data) {
    output *out = &self->out;
    external_place place = place_elsewhere(self, data);
    put_property(out, onnx_Tensor_external_tag, "location", place.file);
    put_property(out, onnx_Tensor_external_tag, "offset",
                 arena_format(out->memory, "%zu", place.offset));
    put_property(out, onnx_Tensor_external_tag, "length",
                 arena_format(out->memory, "%zu", data->bytes));
    put_number(out, onnx_Tensor_location_tag, LOCATION_EXTERNAL);
}

static void write_elements(writer *self, const weight *tensor) {
    output *out = &self->out;
    blob *data = tensor->data;
    frit_dtype dtype = tensor->form.dtype;
    if (self->archive && data->bytes >= EXTERNAL_FROM_BYTES) {
        put_property(
            out, onnx_Tensor_external_tag, RESERVED_PREFIX "weight",
            arena_format(out->memory, "%d", archive_add_weight(self->archive, data, dtype)));
        put_number(out, onnx_Tensor_location_tag, LOCATION_EXTERNAL);
        return;
    }
    if (dtype_bits(dtype) < 8) {
        blob *packed = blob_new(out->memory, packed_bytes(dtype, data->bytes));
        pack_elements(dtype, data->bytes, data->data, packed->data);
        data = packed;
    }
    if (self->data_file && data->bytes >= EXTERNAL_FROM_BYTES)
        write_elsewhere(self, data);
    else
        put_bytes(out, onnx_Tensor_raw_tag, data->data, data->bytes);
}

/* `variable_name` is NULL unless it is the first value of one. */
static void write_tensor(writer *self, uint32_t tag, const char *name, const weight *tensor,
                         const char *variable_name) {
    output *out = &self->out;
    const blob *data = tensor->data;
    open_field field = field_begin(out, tag);
    if (tensor->unsupported) {
        if (!data->bytes)
            fail(out->memory, FRIT_UNSUPPORTED,
                 "a tensor of the unsupported type %s has external data, and cannot be saved",
                 tensor->unsupported);
        put_raw(out, data->data, data->bytes);
    } else {
        for (int d = 0; d < tensor->form.rank; d++)
            put_number(out, onnx_Tensor_shape_tag, tensor->form.shape[d]);
        put_number(out, onnx_Tensor_dtype_tag, tensor->form.dtype);
        write_elements(self, tensor);
    }
    /* Of two names, the later counts. */
    put_any_text(out, onnx_Tensor_name_tag, name);
    if (variable_name) put_property(out, onnx_Tensor_metadata_tag, VARIABLE_KEY, "1");
    if (variable_name && !same_string(variable_name, name))
        put_property(out, onnx_Tensor_metadata_tag, NAME_KEY, variable_name);
    field_end(out, field);
}

static void write_tensor_type(output *out, const frit_port *type) {
    open_field tensor = field_begin(out, onnx_Type_tensor_tag);
    if (type->dtype) put_number(out, onnx_TensorType_dtype_tag, type->dtype);
    if (type->rank >= 0) {
        open_field shape = field_begin(out, onnx_TensorType_shape_tag);
        for (int d = 0; d < type->rank; d++) {
            open_field size = field_begin(out, onnx_Shape_sizes_tag);
            if (type->shape[d] >= 0) put_number(out, onnx_Size_value_tag, type->shape[d]);
            put_any_text(out, onnx_Size_name_tag, type->symbols[d]);
            field_end(out, size);
        }
        field_end(out, shape);
    }
    field_end(out, tensor);
}

static void write_type(output *out, uint32_t tag, frit_port type) {
    open_field whole = field_begin(out, tag);
    if (port_is_container(&type)) {
        open_field holder =
            field_begin(out, type.optional ? onnx_Type_maybe_tag : onnx_Type_sequence_tag);
        *(type.optional ? &type.optional : &type.sequence) = false;
        write_type(out, onnx_Holder_inner_tag, type);
        field_end(out, holder);
    } else {
        write_tensor_type(out, &type);
    }
    field_end(out, whole);
}

static bool contradicts(const frit_port *hint, const frit_port *found) {
    bool differs = hint->dtype && found->dtype && hint->dtype != found->dtype;
    if (hint->rank < 0 || found->rank < 0) return differs;
    differs |= hint->rank != found->rank;
    for (int d = 0; !differs && d < hint->rank; d++)
        differs = hint->shape[d] >= 0 && found->shape[d] >= 0 && hint->shape[d] != found->shape[d];
    return differs;
}

/* Other tools want a type, and hold it against their own inference. */
static frit_port type_to_save(const graph_port *end, frit_value value, bool is_input) {
    const frit_port *found = value_type(value);
    frit_port type = end->declared;
    if (!end->checked && !is_input && contradicts(&type, found)) type = (frit_port){.rank = -1};
    if (!type.dtype) {
        type.dtype = found->dtype;
        type.sequence = found->sequence;
        type.optional = found->optional;
    }
    if (type.rank >= 0 || end->checked || is_input || port_is_container(found)) return type;
    type.rank = found->rank;
    for (int d = 0; d < found->rank; d++) {
        type.shape[d] = found->shape[d];
        type.symbols[d] = size_has_name(value_facts(value)->owner, value_facts(value)->shape.at[d])
                              ? found->symbols[d]
                              : NULL;
    }
    return type;
}

static void write_port(writer *self, uint32_t tag, const char *name, const graph_port *end,
                       frit_value value) {
    output *out = &self->out;
    open_field field = field_begin(out, tag);
    put_text(out, onnx_Port_name_tag, name);
    frit_port type = type_to_save(end, value, tag == onnx_Graph_inputs_tag && !value->owner->outer);
    if (end->unsupported)
        put_bytes(out, onnx_Port_type_tag, end->type.start, end->type.bytes);
    else if (type.dtype || type.rank >= 0)
        write_type(out, onnx_Port_type_tag, type);
    put_any_text(out, onnx_Port_description_tag, end->said.description);
    put_properties(out, onnx_Port_metadata_tag, end->said.metadata);
    put_properties(out, onnx_Port_metadata_tag, port_extras(out->memory, end, &type));
    field_end(out, field);
}

/* ---- Nodes ---- */

static void write_graph(writer *self, uint32_t tag, const frit_graph *graph,
                        const name_scope *outer);

static void write_attribute(writer *self, attribute item, const op_def *def,
                            const name_scope *scope) {
    output *out = &self->out;
    if (item.kind == FRIT_ATTR_OTHER) {
        put_bytes(out, onnx_Node_attributes_tag, item.other.start, item.other.bytes);
        return;
    }
    const frit_attribute_def *known = find_attribute_def(def, item.name);
    if (item.kind == FRIT_ATTR_INT && known && known->kind == FRIT_ATTR_FLOAT)
        item = (attribute){item.name, FRIT_ATTR_FLOAT, .real = attribute_real(&item)};
    open_field field = field_begin(out, onnx_Node_attributes_tag);
    put_text(out, onnx_Attribute_name_tag, item.name);
    switch (item.kind) {
    case FRIT_ATTR_INT: put_number(out, onnx_Attribute_whole_tag, item.whole); break;
    case FRIT_ATTR_FLOAT: put_float(out, onnx_Attribute_real_tag, (float)item.real); break;
    case FRIT_ATTR_STRING: put_text(out, onnx_Attribute_string_tag, item.string); break;
    case FRIT_ATTR_TENSOR:
        write_tensor(self, onnx_Attribute_tensor_tag, NULL, item.tensor, NULL);
        break;
    case FRIT_ATTR_GRAPH: write_graph(self, onnx_Attribute_graph_tag, item.subgraph, scope); break;
    case FRIT_ATTR_STRINGS:
        EACH (string, item.strings) put_text(out, onnx_Attribute_strings_tag, *string);
        break;
    default:
        for (int64_t i = 0; i < item.tensor->form.shape[0]; i++)
            if (item.kind == FRIT_ATTR_INTS)
                put_number(out, onnx_Attribute_wholes_tag,
                           ((const int64_t *)item.tensor->form.data)[i]);
            else
                put_float(out, onnx_Attribute_reals_tag,
                          ((const float *)item.tensor->form.data)[i]);
    }
    put_number(out, onnx_Attribute_kind_tag, attribute_codes[item.kind]);
    field_end(out, field);
}

static void write_node(writer *self, const frit_node *node, const name_scope *scope) {
    output *out = &self->out;
    const op_def *def = node_def(node, self->operators);
    open_field field = field_begin(out, onnx_Graph_nodes_tag);
    EACH (input, node->inputs)
        put_text(out, onnx_Node_inputs_tag,
                 (*input)->value ? self->names[(*input)->value->id] : "");
    EACH (value, node->outputs)
        put_text(out, onnx_Node_outputs_tag, *value ? self->names[(*value)->id] : "");
    put_text(out, onnx_Node_name_tag, saved_node_name(self, node));
    put_text(out, onnx_Node_type_tag, node->type);
    bool has_fixed_coefficients =
        def && !strcmp(def->name, "HammingWindow") && self->opset < HAMMING_COEFFICIENTS_SINCE;
    EACH (item, node->attributes)
        if (!has_fixed_coefficients ||
            !(same_string(item->name, "alpha") || same_string(item->name, "beta")))
            write_attribute(self, *item, def, scope);
    /* Frit counts the outputs, as ONNX once did. */
    if (def && !strcmp(def->name, "Split") && !node_input(node, 1) &&
        !node_attribute(node, "num_outputs"))
        write_attribute(self, (attribute){"num_outputs", FRIT_ATTR_INT, node->outputs.count}, def,
                        scope);
    put_any_text(out, onnx_Node_description_tag, node->said.description);
    put_any_text(out, onnx_Node_domain_tag, saved_domain(node, self->operators));
    put_properties(out, onnx_Node_metadata_tag, node->said.metadata);
    bool older = !def && node->opset != self->opset && same_string(node->domain, "");
    put_properties(out, onnx_Node_metadata_tag,
                   node_extras(out->memory, node, &self->node_numbers, older ? node->opset : 0));
    field_end(out, field);
}

static void write_alias(output *out, const char *source, const char *name) {
    open_field field = field_begin(out, onnx_Graph_nodes_tag);
    put_text(out, onnx_Node_inputs_tag, source);
    put_text(out, onnx_Node_outputs_tag, name);
    put_text(out, onnx_Node_type_tag, "Identity");
    put_property(out, onnx_Node_metadata_tag, ALIAS_KEY, "1");
    field_end(out, field);
}

/* ---- Graphs and the model ---- */

static void write_initializer(writer *self, frit_value value) {
    write_tensor(self, onnx_Graph_initializers_tag, self->names[value->id], value->tensor,
                 value->kind == VALUE_VARIABLE ? value->name : NULL);
}

static void write_graph(writer *self, uint32_t tag, const frit_graph *graph,
                        const name_scope *outer) {
    output *out = &self->out;
    name_scope scope = {outer};
    string_list outputs = name_values(self, graph, &scope);
    open_field field = field_begin(out, tag);
    node_list order = graph_order(out->memory, graph);
    EACH (node, order) write_node(self, *node, &scope);
    for (int i = 0; i < outputs.count; i++) {
        const char *source = self->names[graph->outputs.at[i].link->value->id];
        if (strcmp(source, outputs.at[i]) != 0) write_alias(out, source, outputs.at[i]);
    }
    put_text(out, onnx_Graph_name_tag, graph->name && *graph->name ? graph->name : "graph");
    EACH (value, graph->constants) write_initializer(self, *value);
    EACH (value, graph->variables) write_initializer(self, *value);
    EACH (input, graph->initialized) write_initializer(self, input->link->value);
    put_any_text(out, onnx_Graph_description_tag, graph->said.description);
    port_pointers inputs = all_inputs(out->memory, graph);
    EACH (input, inputs) {
        frit_value value = (*input)->link->value;
        write_port(self, onnx_Graph_inputs_tag, self->names[value->id], *input, value);
    }
    for (int i = 0; i < outputs.count; i++)
        write_port(self, onnx_Graph_outputs_tag, outputs.at[i], &graph->outputs.at[i],
                   graph->outputs.at[i].link->value);
    EACH (node, order)
        EACH (value, (*node)->outputs)
            if (*value && (*value)->hint)
                write_port(self, onnx_Graph_hints_tag, self->names[(*value)->id],
                           &(graph_port){*(*value)->hint}, *value);
    put_properties(out, onnx_Graph_metadata_tag, graph->said.metadata);
    field_end(out, field);
}

void write_model(writer *self, frit_graph *root) {
    output *out = &self->out;
    arena *memory = out->memory;
    self->operators = inference_operators(root);
    model_facts facts = facts_to_save(memory, root, self->archive);
    self->opset = import_of(memory, &facts, "")->version;
    self->names = NEW_ARRAY(memory, const char *, root->value_count);

    put_number(out, onnx_Model_format_version_tag, facts.format_version);
    put_any_text(out, onnx_Model_producer_tag, facts.producer ? facts.producer : "frit");
    put_any_text(out, onnx_Model_producer_version_tag, facts.producer_version);
    put_any_text(out, onnx_Model_domain_tag, facts.domain);
    if (facts.version) put_number(out, onnx_Model_version_tag, facts.version);
    put_any_text(out, onnx_Model_description_tag, facts.said.description);
    write_graph(self, onnx_Model_graph_tag, root, NULL);
    EACH (used, facts.opsets) {
        open_field field = field_begin(out, onnx_Model_opsets_tag);
        put_text(out, onnx_Opset_domain_tag, used->domain);
        put_number(out, onnx_Opset_version_tag, used->version);
        field_end(out, field);
    }
    put_properties(out, onnx_Model_metadata_tag, facts.said.metadata);
    EACH (function, facts.functions)
        put_bytes(out, onnx_Model_functions_tag, function->start, function->bytes);
}
