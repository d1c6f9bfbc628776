/* What several passes need. */
#include "passes/passes.h"

#include <string.h>

frit_value plain_value(frit_value value, frit_node *reader) {
    if (value->kind != VALUE_VARIABLE) return value;
    return node_output(node_helping(reader, "Identity", value, NULL), 0);
}

void replace_result(frit_value old, frit_value replacement, bool alike) {
    if (!old->uses) return;
    frit_value plain = plain_value(replacement, old->producer);
    value_replace(old, plain, alike && plain == replacement);
}

bool same_weight(const weight *a, const weight *b) {
    if (!a || !b || a->unsupported || b->unsupported) return a == b;
    return a->form.dtype == b->form.dtype && a->form.rank == b->form.rank &&
           !memcmp(a->form.shape, b->form.shape, sizeof a->form.shape) &&
           (a->data == b->data ||
            (a->form.data && b->form.data && !memcmp(a->form.data, b->form.data, a->data->bytes)));
}

static scalar number_of(const attribute *item) { return (scalar){.f = attribute_real(item)}; }

static bool same_attribute(const attribute *a, const attribute *b) {
    if (a->kind != b->kind)
        return a->kind + b->kind == FRIT_ATTR_INT + FRIT_ATTR_FLOAT &&
               number_of(a).u == number_of(b).u;
    bool same = a->kind < FRIT_ATTR_GRAPH && a->whole == b->whole &&
                number_of(a).u == number_of(b).u && same_string(a->string, b->string) &&
                same_weight(a->tensor, b->tensor) && a->strings.count == b->strings.count;
    for (int i = 0; same && i < a->strings.count; i++)
        same = !strcmp(a->strings.at[i], b->strings.at[i]);
    return same;
}

static bool is_default(const attribute *item, const op_def *def) {
    const frit_attribute_def *known = find_attribute_def(def, item->name);
    if (!known || known->required) return false;
    if (known->kind == FRIT_ATTR_STRING)
        return item->string && same_string(item->string, known->choices[0]);
    return item->kind <= FRIT_ATTR_FLOAT && known->kind <= FRIT_ATTR_FLOAT &&
           attribute_real(item) == known->fallback;
}

static bool settings_within(const frit_node *a, const frit_node *b, const op_def *def) {
    EACH (item, a->attributes) {
        const attribute *other = node_attribute(b, item->name);
        if (other ? !same_attribute(item, other) : !is_default(item, def)) return false;
    }
    return true;
}

bool same_settings(const frit_node *a, const frit_node *b, const op_def *def) {
    return settings_within(a, b, def) && settings_within(b, a, def);
}
