/* Optionals. */
#include "ops/container.h"

static bool is_optional(const buffer *value) {
    return value->contents && value->contents->items.optional;
}

static buffer *absent(const op_call *call) {
    routine *r = call->r;
    const attribute *given = node_attribute(call->node, "type");
    if (!given || !given->type || !given->type->dtype)
        REJECT(call, "without an input it needs a \"type\", of a tensor or a sequence of tensors");
    expr zero = size_of(r, 0);
    return container_over(filled(r, given->type->dtype, (dims){1, {zero}}, zero),
                          filled(r, FRIT_I64, (dims){2, {zero, size_of(r, TABLE_WIDTH)}}, zero),
                          (envelope){.sequence = given->type->sequence, true});
}

static void lower_optional(op_call *call) {
    buffer *value = call->in[0];
    if (value && is_optional(value)) REJECT(call, "its input is an optional already");
    give(call, !value ? absent(call)
               : value->contents
                   ? container_as(value, true, true)
                   : container_of(call->r, (envelope){value->dtype, .optional = true}, &value, 1));
}

static expr is_present(routine *r, const buffer *value) {
    return value && is_optional(value) ? invert(is_zero(table_rows(value)))
                                       : bool_constant(r->pool, value);
}

static void lower_has_element(op_call *call) {
    give(call, filled(call->r, FRIT_BOOL, (dims){0}, is_present(call->r, call->in[0])));
}

static void lower_get_element(op_call *call) {
    buffer *value = call->in[0];
    require(call->r, is_present(call->r, value), "the optional is absent", (details){0});
    give(call, !is_optional(value)               ? value
               : value->contents->items.sequence ? container_as(value, true, false)
                                                 : item_at(value, size_of(call->r, 0)));
}

#define ANY_TO_OUTPUT(use)                                                                         \
    .inputs = {{"input", 0, use, .kinds = ANY_KIND}}, .outputs = {"output"}, .types = ALL_DTYPES

const op_def optional_ops[] = {
    {"Optional", ANY_TO_OUTPUT(FRIT_OPTIONAL), .attributes = {{"type", FRIT_ATTR_OTHER}},
     .makes_containers = true, .lower = lower_optional},
    {"OptionalHasElement", ANY_TO_OUTPUT(FRIT_OPTIONAL), .lower = lower_has_element},
    {"OptionalGetElement", ANY_TO_OUTPUT(FRIT_REQUIRED), .lower = lower_get_element},
    {0},
};
