/* Works out the readings of a loop graph's inputs, and which of its sizes go together. */
#include "loop/written_rules.h"

typedef struct planner {
    const written_graph *graph;
    arena *owner;
    size_rules *rules;
} planner;

static void add_formula(const planner *p, formula_list *list, formula f) {
    PUSH(p->owner, *list,
         (named_formula){f, formula_text(p->owner, &p->graph->declared->sizes, f)});
}

static void note_formula(const planner *p, formula f) {
    EACH (known, p->rules->formulas) {
        if (formula_equal(known->value, f)) return;
    }
    add_formula(p, &p->rules->formulas, f);
}

static void note_formulas(const planner *p) {
    for (int i = 0; i < p->graph->declared->axes.count; i++)
        note_formula(p, p->graph->axes[i].extent);
    EACH (node, p->graph->order) {
        written_kind kind = (*node)->op->kind;
        if (kind != WRITTEN_DATA && kind != WRITTEN_LOAD && kind != WRITTEN_STORE) continue;
        note_formula(p, (*node)->offset);
        EACH (dim, (*node)->dims) {
            note_formula(p, dim->extent);
            note_formula(p, dim->stride);
        }
    }
}

/* With `b` as UNUSED_FAMILY, whether `a` appears nowhere. */
static bool always_together(const size_rules *rules, int a, int b) {
    EACH (f, rules->formulas) {
        EACH (term, f->value) {
            if (monomial_power(term, a) != monomial_power(term, b)) return false;
        }
    }
    return true;
}

static void find_families(const planner *p) {
    size_rules *rules = p->rules;
    rules->family = NEW_ARRAY(p->owner, int, rules->names.count);
    for (int size = 0; size < rules->names.count; size++) {
        int eldest = UNUSED_FAMILY;
        while (!always_together(rules, size, eldest)) eldest++;
        rules->family[size] = eldest;
    }
}

/* The dims, in memory order, of the load that sees the most axes of `data` and all its elements. */
static bool widest_dense_load(const planner *p, const written_node *data, written_dims *out) {
    int most = -1, order[FRIT_MAX_RANK];
    EACH (user, p->graph->order) {
        const written_node *node = *user;
        if (node->inputs[0] != data || node->offset.count) continue;
        int varying = 0;
        EACH (dim, node->dims) varying += dim_varies(dim);
        if (varying <= most || !dense_order(p->owner, node->dims, order)) continue;
        most = varying;
        *out = (written_dims){0};
        for (int i = 0; i < node->dims.count; i++) PUSH(p->owner, *out, node->dims.at[order[i]]);
    }
    return most >= 0;
}

/* A product of sizes may arrive as one axis for each. */
static void add_factors(const planner *p, formula_list *reading, formula extent) {
    if (!is_plain_product(extent)) {
        add_formula(p, reading, extent);
        return;
    }
    EACH (size, extent.at->sizes) add_formula(p, reading, formula_size(p->owner, *size));
}

static input_rule rule_for(const planner *p, const written_node *data) {
    input_rule rule = {arena_string(p->owner, data->declared->name)};
    written_dims shape = data->dims;
    if (!data->declared->tensor.extents && !widest_dense_load(p, data, &shape)) return rule;

    formula count = formula_number(p->owner, 1);
    EACH (dim, shape) {
        add_formula(p, &rule.readings[AXIS_PER_DIM], dim->extent);
        if (!formula_is_one(dim->extent))
            add_formula(p, &rule.readings[AXIS_PER_VARYING_DIM], dim->extent);
        add_factors(p, &rule.readings[AXIS_PER_FACTOR], dim->extent);
        count = formula_product(p->owner, count, dim->extent);
    }
    add_formula(p, &rule.count, count);
    return rule;
}

size_rules *size_rules_new(const written_graph *graph, arena *owner) {
    size_rules *rules = NEW(owner, size_rules);
    planner p = {graph, owner, rules};
    EACH (name, graph->declared->sizes.by_number)
        PUSH(owner, rules->names, arena_string(owner, *name));
    rules->all_names = joined_names(owner, rules->names);
    note_formulas(&p);
    find_families(&p);
    EACH (data, graph->inputs) PUSH(owner, rules->inputs, rule_for(&p, *data));
    return rules;
}

size_rules *loops_size_rules(const frit_loops *loops, arena *owner) {
    return size_rules_new(written_resolve(loops, owner), owner);
}

int size_rules_count(const size_rules *rules) { return rules->names.count; }
