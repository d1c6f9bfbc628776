/* Deduces the sizes of a loop graph from the shapes of a run's inputs.
 *
 * Each input has a few readings: lists of formulas that its shape may be. The first that fits its
 * rank, and the sizes given by name, becomes equations, which are solved one unknown at a time. */
#include "base/tensor.h"
#include "loop/written.h"
#include "loop/written_graph.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct named_formula {
    formula value;
    const char *text;
} named_formula;

typedef LIST(named_formula) formula_list;

typedef struct input_rule {
    const char *name;
    LIST(formula_list) readings;
    formula_list count; /* the last resort: one formula, for the number of elements */
} input_rule;

struct size_rules {
    string_list names;
    const char *all_names;
    formula_list formulas; /* every one that the graph has */
    /* By size. Sizes of one family only ever appear as their whole product. */
    int *family;
    LIST(input_rule) inputs;
};

enum { UNKNOWN = -1, UNUSED_FAMILY = -1 };

/* ---- Making the rules ---- */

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
    if (extent.count != 1 || extent.at->factor != 1) {
        add_formula(p, reading, extent);
        return;
    }
    EACH (size, extent.at->sizes) add_formula(p, reading, formula_size(p->owner, *size));
}

static input_rule rule_for(const planner *p, const written_node *data) {
    input_rule rule = {arena_string(p->owner, data->declared->name)};
    written_dims shape = data->dims;
    if (!data->declared->tensor.extents && !widest_dense_load(p, data, &shape)) return rule;

    formula_list all = {0}, varying = {0}, factors = {0};
    formula count = formula_number(p->owner, 1);
    EACH (dim, shape) {
        add_formula(p, &all, dim->extent);
        if (!formula_is_one(dim->extent)) add_formula(p, &varying, dim->extent);
        add_factors(p, &factors, dim->extent);
        count = formula_product(p->owner, count, dim->extent);
    }
    PUSH(p->owner, rule.readings, all);
    PUSH(p->owner, rule.readings, varying);
    PUSH(p->owner, rule.readings, factors);
    add_formula(p, &rule.count, count);
    return rule;
}

size_rules *loops_size_rules(const frit_loops *loops, arena *owner) {
    size_rules *rules = NEW(owner, size_rules);
    planner p = {written_resolve(loops, owner), owner, rules};
    text all_names = {owner};
    EACH (name, loops->sizes.by_number) {
        text_add(&all_names, "%s%s", rules->names.count ? ", " : "", *name);
        PUSH(owner, rules->names, arena_string(owner, *name));
    }
    rules->all_names = rules->names.count ? text_chars(&all_names) : "none";
    note_formulas(&p);
    find_families(&p);
    EACH (data, p.graph->inputs) PUSH(owner, rules->inputs, rule_for(&p, *data));
    return rules;
}

int size_rules_count(const size_rules *rules) { return rules->names.count; }

/* ---- Applying them ---- */

typedef struct solver {
    const size_rules *rules;
    const frit_size *given;
    int given_count;
    frit_size *sizes;
} solver;

static bool is_given(const solver *s, int size) {
    for (int i = 0; i < s->given_count; i++)
        if (!strcmp(s->given[i].name, s->sizes[size].name)) return true;
    return false;
}

static bool all_given(const solver *s, formula f) {
    EACH (term, f) {
        EACH (size, term->sizes) {
            if (!is_given(s, *size)) return false;
        }
    }
    return true;
}

/* A formula as `slope * unknowns + rest`. Doubles are exact far past any size that is allowed, and
 * do not overflow. */
typedef struct line {
    double slope, rest;
    double magnitude;         /* of the largest term */
    const monomial *unknowns; /* a term with all of the unknown sizes, or NULL */
    bool several, tangled;    /* more than one is unknown; they are not just one product */
} line;

static line evaluate(const solver *s, formula f) {
    line form = {0};
    int first = UNKNOWN;
    EACH (term, f) {
        double product = (double)term->factor;
        bool known = true;
        EACH (size, term->sizes) {
            if (s->sizes[*size].value != UNKNOWN) {
                product *= (double)s->sizes[*size].value;
                continue;
            }
            known = false;
            if (first == UNKNOWN) first = *size;
            form.several |= *size != first;
            form.tangled |= s->rules->family[*size] != s->rules->family[first] ||
                            monomial_power(term, *size) > 1;
            form.unknowns = term;
        }
        *(known ? &form.rest : &form.slope) += product;
        form.magnitude = fmax(form.magnitude, fabs(product));
    }
    return form;
}

/* Whether it could bind some sizes so that `f` is `value`. */
static bool solve(const solver *s, formula f, int64_t value, bool whole_products) {
    line form = evaluate(s, f);
    if (!form.unknowns || form.tangled || form.slope == 0) return false;
    if (form.several && !whole_products) return false;
    double solution = ((double)value - form.rest) / form.slope;
    if (!(solution >= 0 && solution <= (double)MAX_EXTENT) || solution != floor(solution))
        return false;
    EACH (size, form.unknowns->sizes) {
        if (s->sizes[*size].value != UNKNOWN) continue;
        s->sizes[*size].value = (int64_t)solution;
        solution = 1;
    }
    return true;
}

typedef struct equations {
    formula_list formulas;
    int64_t values[FRIT_MAX_RANK];
} equations;

static bool fits(const solver *s, formula_list reading, const frit_tensor *input) {
    if (reading.count != input->rank) return false;
    for (int i = 0; i < reading.count; i++) {
        formula f = reading.at[i].value;
        if (all_given(s, f) && evaluate(s, f).rest != (double)input->shape[i]) return false;
    }
    return true;
}

/* An input whose sizes are all given by name is only memory, and may be larger than they need. */
static equations equations_of(const solver *s, const input_rule *rule, const frit_tensor *input) {
    if (!rule->count.count || all_given(s, rule->count.at->value)) return (equations){0};
    EACH (reading, rule->readings) {
        if (!fits(s, *reading, input)) continue;
        equations set = {*reading};
        memcpy(set.values, input->shape, sizeof set.values);
        return set;
    }
    return (equations){rule->count, {frit_tensor_count(input)}};
}

/* Whether it bound anything. Binding a whole product is a guess at its factors, so it stops there,
 * for the caller to try what is certain first. */
static bool solve_some(const solver *s, const frit_tensor *const inputs[], bool whole_products) {
    bool progress = false;
    for (int i = 0; i < s->rules->inputs.count; i++) {
        equations set = equations_of(s, &s->rules->inputs.at[i], inputs[i]);
        for (int k = 0; k < set.formulas.count; k++) {
            progress |= solve(s, set.formulas.at[k].value, set.values[k], whole_products);
            if (progress && whole_products) return true;
        }
    }
    return progress;
}

static frit_error *check_input(const solver *s, const input_rule *rule, const frit_tensor *input) {
    equations set = equations_of(s, rule, input);
    for (int k = 0; k < set.formulas.count; k++) {
        const named_formula *f = &set.formulas.at[k];
        line form = evaluate(s, f->value);
        if (!form.unknowns && form.rest != (double)set.values[k])
            return error_new(FRIT_BAD_INPUT,
                             "input \"%s\" is %s, which makes %s %" PRId64
                             ", but the other inputs and sizes make it %.0f",
                             rule->name, tensor_describe(input).chars, f->text, set.values[k],
                             form.rest);
        if (form.unknowns && !form.tangled && form.slope != 0)
            return error_new(FRIT_BAD_INPUT, "input \"%s\" is %s, but %s cannot be %" PRId64,
                             rule->name, tensor_describe(input).chars, f->text, set.values[k]);
    }
    return NULL;
}

static frit_error *bind_given(const solver *s, frit_size size) {
    int number = 0;
    while (number < s->rules->names.count &&
           (!size.name || strcmp(s->sizes[number].name, size.name) != 0))
        number++;
    if (number == s->rules->names.count)
        return error_new(FRIT_BAD_INPUT, "the model has no size \"%s\"; its sizes are: %s",
                         size.name ? size.name : "", s->rules->all_names);
    if (size.value < 0 || size.value > MAX_EXTENT)
        return error_new(FRIT_BAD_INPUT, "size \"%s\" is %" PRId64 "; expected 0 to 2^47",
                         size.name, size.value);
    if (s->sizes[number].value != UNKNOWN)
        return error_new(FRIT_BAD_INPUT, "size \"%s\" is given twice", size.name);
    s->sizes[number].value = size.value;
    return NULL;
}

static frit_error *check_complete(const solver *s) {
    for (int i = 0; i < s->rules->names.count; i++) {
        if (s->sizes[i].value != UNKNOWN) continue;
        if (s->rules->family[i] != UNUSED_FAMILY)
            return error_new(FRIT_BAD_INPUT,
                             "size \"%s\" does not follow from the shapes of the inputs; give it "
                             "by name",
                             s->sizes[i].name);
        s->sizes[i].value = 0;
    }
    EACH (f, s->rules->formulas) {
        if (evaluate(s, f->value).magnitude > (double)MAX_EXTENT)
            return error_new(FRIT_BAD_INPUT, "these sizes take %s past the limit of 2^47", f->text);
    }
    return NULL;
}

frit_error *size_rules_apply(const size_rules *rules, const frit_size *given, int given_count,
                             const frit_tensor *const inputs[], frit_size out[]) {
    solver s = {rules, given, given_count, out};
    for (int i = 0; i < rules->names.count; i++) out[i] = (frit_size){rules->names.at[i], UNKNOWN};
    frit_error *error = NULL;
    for (int i = 0; i < given_count && !error; i++) error = bind_given(&s, given[i]);
    if (error) return error;

    while (solve_some(&s, inputs, false) || solve_some(&s, inputs, true)) continue;
    for (int i = 0; i < rules->inputs.count && !error; i++)
        error = check_input(&s, &rules->inputs.at[i], inputs[i]);
    return error ? error : check_complete(&s);
}
