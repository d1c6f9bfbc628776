/* What several passes need. */
#include "passes/passes.h"

#include <string.h>

void replace_result(frit_value old, frit_value replacement, bool alike) {
    if (!old->uses) return;
    /* A node that was given a value must not come to update a variable. */
    if (replacement->kind == VALUE_VARIABLE) {
        replacement = node_output(node_helping(old->producer, "Identity", replacement, NULL), 0);
        alike = false;
    }
    value_replace(old, replacement, alike);
}

bool same_weight(const weight *a, const weight *b) {
    if (!a || !b || a->unsupported || b->unsupported) return a == b;
    return a->form.dtype == b->form.dtype && a->form.rank == b->form.rank &&
           !memcmp(a->form.shape, b->form.shape, sizeof a->form.shape) &&
           (a->data == b->data ||
            (a->form.data && b->form.data && !memcmp(a->form.data, b->form.data, a->data->bytes)));
}

static scalar number_of(const attribute *item) {
    return (scalar){.f = item->kind == FRIT_ATTR_INT ? (double)item->whole : item->real};
}

bool same_attribute(const attribute *a, const attribute *b) {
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
    for (int i = 0; def && i < FRIT_MAX_ATTRIBUTES; i++) {
        const frit_attribute_def *known = &def->attributes[i];
        if (!same_string(known->name, item->name) || known->required) continue;
        if (known->kind == FRIT_ATTR_STRING)
            return item->string && same_string(item->string, known->choices[0]);
        return item->kind <= FRIT_ATTR_FLOAT && known->kind <= FRIT_ATTR_FLOAT &&
               number_of(item).f == known->fallback;
    }
    return false;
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
