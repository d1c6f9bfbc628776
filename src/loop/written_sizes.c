/* Deduces the sizes of a loop graph from the shapes of its inputs. */
#include "base/tensor.h"
#include "loop/written_rules.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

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
    int first;                /* of the unknown sizes */
    bool several, tangled;    /* more than one is unknown; they are not just one product */
    bool scaled;              /* known sizes multiply them */
} line;

static line evaluate(const solver *s, formula f) {
    line form = {.first = UNKNOWN};
    EACH (term, f) {
        double product = (double)term->factor;
        bool known = true, scaled = false;
        EACH (size, term->sizes) {
            if (s->sizes[*size].value != UNKNOWN) {
                product *= (double)s->sizes[*size].value;
                scaled = true;
                continue;
            }
            known = false;
            if (form.first == UNKNOWN) form.first = *size;
            form.several |= *size != form.first;
            form.tangled |= s->rules->family[*size] != s->rules->family[form.first] ||
                            monomial_power(term, *size) > 1;
            form.unknowns = term;
        }
        form.scaled |= scaled && !known;
        *(known ? &form.rest : &form.slope) += product;
        form.magnitude = fmax(form.magnitude, fabs(product));
    }
    return form;
}

/* ---- Choosing and ordering the equations ---- */

static bool fits(const solver *s, formula_list reading, const frit_tensor *input) {
    if (reading.count != input->rank) return false;
    for (int i = 0; i < reading.count; i++) {
        formula f = reading.at[i].value;
        if (input->shape[i] != UNKNOWN && all_given(s, f) &&
            evaluate(s, f).rest != (double)input->shape[i])
            return false;
    }
    return true;
}

/* An input whose sizes are all given by name is only memory, and may be larger than they need. */
const formula_list *solver_reading(const solver *s, int input) {
    static const formula_list none;
    const input_rule *rule = &s->rules->inputs.at[input];
    if (!rule->count.count || all_given(s, rule->count.at->value)) return &none;
    for (int i = 0; i < READING_COUNT; i++)
        if (fits(s, rule->readings[i], s->inputs[input])) return &rule->readings[i];
    return &rule->count;
}

static equation equation_at(const solver *s, int input, const formula_list *reading, int k) {
    bool counts = reading == &s->rules->inputs.at[input].count;
    return (equation){&reading->at[k], input, counts ? ELEMENT_COUNT : k};
}

/* The safest first: a size that divides may be 0, and a whole product is a guess at its factors. */
typedef enum method { READ_OFF, DIVIDE, GUESS_FACTORS, METHOD_COUNT } method;

static bool solve(const solver *s, equation e, method allowed) {
    line form = evaluate(s, e.side->value);
    method needed = form.several ? GUESS_FACTORS : form.scaled ? DIVIDE : READ_OFF;
    if (!form.unknowns || form.tangled || needed > allowed || !s->bind(s, e, form.first))
        return false;
    EACH (size, form.unknowns->sizes) {
        if (s->sizes[*size].value == UNKNOWN) s->sizes[*size].value = 1;
    }
    return true;
}

/* Whether it bound anything. A method that is not the safest stops at that, so that safer ones can
 * go on from there. */
static bool solve_some(const solver *s, const formula_list *const readings[], method allowed) {
    bool progress = false;
    for (int i = 0; i < s->rules->inputs.count; i++)
        for (int k = 0; k < readings[i]->count; k++) {
            progress |= solve(s, equation_at(s, i, readings[i], k), allowed);
            if (progress && allowed != READ_OFF) return true;
        }
    return progress;
}

static bool all_known(const solver *s) {
    for (int i = 0; i < s->rules->names.count; i++)
        if (s->sizes[i].value == UNKNOWN && s->rules->family[i] != UNUSED_FAMILY) return false;
    return true;
}

static frit_error *bind_given(const solver *s, frit_size size) {
    int number = 0;
    while (number < s->rules->names.count &&
           (!size.name || strcmp(s->sizes[number].name, size.name) != 0))
        number++;
    if (number == s->rules->names.count)
        return error_new(FRIT_BAD_INPUT, "the loop graph has no size \"%s\"; its sizes are: %s",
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
            return error_new(
                FRIT_BAD_INPUT,
                "size \"%s\" does not follow from the shapes of the inputs; give it %s",
                s->sizes[i].name, s->how_to_give);
        s->sizes[i].value = 0;
    }
    EACH (f, s->rules->formulas) {
        if (evaluate(s, f->value).magnitude > (double)MAX_EXTENT)
            return error_new(FRIT_BAD_INPUT, PAST_LIMIT, f->text);
    }
    return NULL;
}

frit_error *solver_run(const solver *s) {
    const size_rules *rules = s->rules;
    for (int i = 0; i < rules->names.count; i++)
        s->sizes[i] = (frit_size){rules->names.at[i], UNKNOWN};
    frit_error *error = NULL;
    for (int i = 0; i < s->given_count && !error; i++) error = bind_given(s, s->given[i]);
    if (error) return error;

    const formula_list *readings[rules->inputs.count + 1];
    for (int i = 0; i < rules->inputs.count; i++) readings[i] = solver_reading(s, i);
    for (method next = READ_OFF; next < METHOD_COUNT && !all_known(s);)
        next = solve_some(s, readings, next) ? READ_OFF : next + 1;
    for (int i = 0; i < rules->inputs.count; i++)
        for (int k = 0; k < readings[i]->count && !error; k++)
            error = s->check(s, equation_at(s, i, readings[i], k));
    return error ? error : check_complete(s);
}

bool solver_knows(const solver *s, formula f) { return !evaluate(s, f).unknowns; }

/* ---- With the numbers of a run ---- */

static int64_t observed(const solver *s, equation e) {
    const frit_tensor *input = s->inputs[e.input];
    return e.axis == ELEMENT_COUNT ? frit_tensor_count(input) : input->shape[e.axis];
}

static bool bind_number(const solver *s, equation e, int size) {
    line form = evaluate(s, e.side->value);
    if (form.slope == 0) return false;
    double solution = ((double)observed(s, e) - form.rest) / form.slope;
    if (!(solution >= 0 && solution <= (double)MAX_EXTENT) || solution != floor(solution))
        return false;
    s->sizes[size].value = (int64_t)solution;
    return true;
}

static frit_error *check_number(const solver *s, equation e) {
    const char *name = s->rules->inputs.at[e.input].name;
    const frit_tensor *input = s->inputs[e.input];
    line form = evaluate(s, e.side->value);
    int64_t value = observed(s, e);
    if (!form.unknowns && form.rest != (double)value)
        return error_new(FRIT_BAD_INPUT, CONTRADICTION("%" PRId64, "%.0f"), name,
                         tensor_describe(input).chars, e.side->text, value, form.rest);
    if (form.unknowns && !form.tangled && form.slope != 0)
        return error_new(FRIT_BAD_INPUT, IMPOSSIBLE("%" PRId64), name, tensor_describe(input).chars,
                         e.side->text, value);
    return NULL;
}

frit_error *size_rules_apply(const size_rules *rules, const frit_size *given, int given_count,
                             const frit_tensor *const inputs[], frit_size out[]) {
    return solver_run(
        &(solver){rules, given, given_count, inputs, out, "by name", bind_number, check_number});
}
