/* Tables of numbers that a node has as attributes, and finding a key in one. */
#include "ops/attribute_table.h"

#include "base/tensor.h"

#include <stdlib.h>

/* Leaves room for positions that are made of several. */
enum { MOST_VALUES = INT32_MAX / 8 };

table table_attribute(const op_call *call, const char *name) {
    const attribute *given = node_attribute(call->node, name);
    if (!given) return (table){name};
    const weight *tensor = given->tensor;
    if (tensor->unsupported)
        fail(call->r->memory, FRIT_UNSUPPORTED, "attribute \"%s\" has the unsupported type %s",
             name, tensor->unsupported);
    size_t count = tensor_dense_bytes(&tensor->form) / (size_t)dtype_size(tensor->form.dtype);
    if (count > MOST_VALUES)
        fail(call->r->memory, FRIT_UNSUPPORTED, "attribute \"%s\" has more than %d values", name,
             MOST_VALUES);
    return (table){name, tensor, (int)count};
}

table either_table(const op_call *call, table a, table b) {
    if (a.count && b.count)
        REJECT(call, "attributes \"%s\" and \"%s\" exclude each other", a.name, b.name);
    return b.count ? b : a;
}

table table_of_length(const op_call *call, table given, int64_t count) {
    if (given.count != count)
        REJECT(call, "attribute \"%s\" has %d values; expected %" PRId64, given.name, given.count,
               count);
    return given;
}

void refuse_strings(const op_call *call, const char *name) {
    const attribute *given = node_attribute(call->node, name);
    if (given && given->strings.count)
        fail(call->r->memory, FRIT_UNSUPPORTED,
             "attribute \"%s\" needs tensors of strings, which are not supported", name);
}

scalar table_value(table source, int position, frit_dtype dtype) {
    const frit_tensor *form = &source.tensor->form;
    return scalar_convert(scalar_read(form->dtype, form->data, position), form->dtype, dtype);
}

int table_index(const op_call *call, table source, int position, int64_t end) {
    int64_t value = table_int(source, position);
    if (value < 0 || value >= end)
        REJECT(call,
               "value %d of attribute \"%s\" is %" PRId64
               "; expected at least 0 and less than %" PRId64,
               position, source.name, value, end);
    return (int)value;
}

buffer *table_buffer(routine *r, table source) {
    return constant_buffer(r, &(frit_tensor){source.tensor->form.dtype, 1, {source.count}},
                           source.tensor->data);
}

buffer *list_buffer(routine *r, frit_dtype dtype, int count, const void *values) {
    return weight_buffer(r, weight_of(r->memory, dtype, count, values));
}

/* ---- Searching ---- */

typedef struct placed_key {
    int64_t key;
    int position;
} placed_key;

static int compare_keys(const void *left, const void *right) {
    const placed_key *a = left, *b = right;
    return a->key == b->key ? a->position - b->position : a->key < b->key ? -1 : 1;
}

key_set key_set_of(arena *memory, int count, const int64_t keys[]) {
    key_set set = {NEW_ARRAY(memory, placed_key, count + 1), count};
    for (int i = 0; i < count; i++) set.sorted[i] = (placed_key){keys[i], i};
    qsort(set.sorted, (size_t)count, sizeof *set.sorted, compare_keys);
    if (!count) set.sorted[set.count++].position = -1; /* a search ends at some key */
    return set;
}

int key_position(key_set set, int64_t key) {
    const placed_key *at = set.sorted;
    for (int rest = set.count; rest > 1; rest -= rest / 2)
        if (at[rest / 2].key <= key) at += rest / 2;
    return at->key == key ? at->position : -1;
}

buffer *key_positions(key_set set, const buffer *keys) {
    routine *r = keys->owner;
    int64_t *sorted = NEW_ARRAY(r->memory, int64_t, set.count);
    int *positions = NEW_ARRAY(r->memory, int, set.count);
    for (int i = 0; i < set.count; i++) {
        sorted[i] = set.sorted[i].key;
        positions[i] = set.sorted[i].position;
    }
    const buffer *known = list_buffer(r, FRIT_I64, set.count, sorted);
    const buffer *places = list_buffer(r, FRIT_I32, set.count, positions);
    stage *s = stage_begin(r, keys->shape);
    expr key = load(keys, s->index), at = cast(size_of(r, 0), FRIT_I32);
    for (int rest = set.count; rest > 1; rest -= rest / 2) {
        expr further = plus(at, rest / 2);
        at = choose(less_equal(load_item(known, further), key), further, at);
    }
    return stage_end(
        s, FRIT_I32,
        choose(equal(load_item(known, at), key), load_item(places, at), integer(at, -1)));
}
