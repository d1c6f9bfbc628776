/* Finding the node at which a compiled graph leaves its reference.
 *
 * One run shows every value, which finds most faults. But what is shown is stored, and so fuses
 * differently. If only the real program is wrong, runs that each show one value narrow that down.
 */
#include "archive/archive.h"
#include "archive/settings.h"
#include "base/json.h"
#include "base/options.h"
#include "base/watch.h"
#include "graph/copy.h"
#include "graph/infer.h"
#include "graph/order.h"
#include "inspect/difference.h"
#include "inspect/trial.h"
#include "passes/pipeline.h"
#include "session/source.h"

#include <frit/inspect.h>
#include <math.h>

typedef struct comparison {
    arena *memory;
    frit_session *session;
    const frit_graph *original;
    trial_setting subject;
    double tolerance; /* 0: by dtype */
    bool lowers_precision;
    node_list order;
    value_list values;          /* the tensors that those nodes give */
    double *tolerances;         /* by the id of such a value */
    const frit_tensor *outputs; /* of the reference, as are the next */
    const frit_tensor *expected;
    char *text;
} comparison;

/* An error stays in all that follows, so each value has the tolerance of its coarsest source. */
static void list_values(comparison *self) {
    frit_graph *graph = self->subject.graph;
    graph_sort(graph);
    inference_begin(graph, self->subject.operators, false);
    graph_infer(graph);
    self->order = graph_needed_order(self->memory, graph, self->subject.operators);
    self->tolerances = NEW_ARRAY(self->memory, double, graph->value_count);
    double least = self->lowers_precision ? tolerance_of(FRIT_BF16) : 0;
    EACH (node, self->order) {
        double inherited = least;
        EACH (link, (*node)->inputs)
            if ((*link)->value) inherited = fmax(inherited, self->tolerances[(*link)->value->id]);
        EACH (value, (*node)->outputs) {
            const frit_port *type = *value ? value_type(*value) : NULL;
            if (!type) continue;
            self->tolerances[(*value)->id] = fmax(inherited, tolerance_of(type->dtype));
            if (type->dtype && !port_is_container(type)) PUSH(self->memory, self->values, *value);
        }
    }
}

static double tolerance_for(const comparison *self, frit_value value, const frit_tensor *found) {
    return self->tolerance ? self->tolerance
                           : fmax(self->tolerances[value->id], tolerance_of(found->dtype));
}

/* The passes are suspects too, unless the graph cannot be run without those of users. */
static void leave_out_passes(const comparison *self, trial_setting *reference) {
    string_list all = builtin_pass_names(self->memory), disabled = {0};
    EACH (name, all)
        if (!same_string(*name, "dead_branches") && !same_string(*name, "dead_code"))
            PUSH(self->memory, disabled, *name);
    reference->options.disabled_passes = disabled.at;
    reference->options.disabled_pass_count = disabled.count;
    EACH (node, self->order)
        if (!node_def(*node, reference->operators)) return;
    reference->options.pass_count = 0;
    reference->operators = registry_new(self->memory, reference->operators->defs, (pass_list){0});
}

/* An output is rounded to its dtype, so the interpreter shows a copy in float64. */
static value_list widened(const comparison *self) {
    value_list wide = self->values;
    DETACH(self->memory, wide);
    EACH (value, wide) {
        if (!dtype_is_float(value_type(*value)->dtype)) continue;
        frit_node *cast = node_new(self->subject.graph, "", "Cast", NULL);
        node_set_input(cast, 0, *value);
        node_set_attribute(cast, (attribute){"to", FRIT_ATTR_INT, FRIT_F64});
        *value = node_output(cast, 0);
    }
    return wide;
}

static void run_reference(comparison *self) {
    trial_setting reference = self->subject;
    reference.options.precision = NULL;
    value_list shown = self->values;
    if (!self->lowers_precision) {
        reference.options.interpret = true;
        reference.options.device = reference.options.target = NULL;
        leave_out_passes(self, &reference);
        shown = widened(self);
    }
    inference_end(reference.graph);
    self->outputs = run_showing(&reference, shown, self->memory);
    self->expected = self->outputs + reference.graph->outputs.count;
}

static bool differs(const comparison *self, int index, const frit_tensor *found) {
    return difference_of(found, &self->expected[index]).error >
           tolerance_for(self, self->values.at[index], found);
}

/* ---- Narrowing down ---- */

/* By the id of a node: whether the value needs it. */
static bool *nodes_behind(const comparison *self, frit_value last) {
    const frit_graph *graph = self->subject.graph;
    bool *behind = NEW_ARRAY(self->memory, bool, graph->node_count);
    behind[last->producer->id] = true;
    for (int i = self->order.count - 1; i >= 0; i--)
        EACH (value, self->order.at[i]->outputs)
            for (const connection *use = *value ? (*value)->uses : NULL; use; use = use->next) {
                const frit_node *user = user_in(graph, use);
                if (user && behind[user->id]) behind[self->order.at[i]->id] = true;
            }
    return behind;
}

typedef struct finding {
    int index; /* among the values, or -1 */
    const frit_tensor *found;
} finding;

/* Halves the values that lead to a wrong one, until none is left that is wrong itself. */
static finding narrow_down(const comparison *self, finding wrong) {
    bool *cleared = NEW_ARRAY(self->memory, bool, self->subject.graph->node_count);
    for (;;) {
        frit_value last = self->values.at[wrong.index];
        const bool *behind = nodes_behind(self, last);
        int_list suspects = {0};
        for (int i = 0; i < wrong.index; i++) {
            const frit_node *node = self->values.at[i]->producer;
            if (behind[node->id] && !cleared[node->id]) PUSH(self->memory, suspects, i);
        }
        if (!suspects.count) return wrong;
        int middle = suspects.at[suspects.count / 2];
        const frit_tensor *found =
            run_showing(&self->subject, (value_list){&self->values.at[middle], 1}, self->memory) +
            self->subject.graph->outputs.count;
        if (differs(self, middle, found)) {
            wrong = (finding){middle, found};
            continue;
        }
        behind = nodes_behind(self, self->values.at[middle]);
        EACH (node, self->order) cleared[(*node)->id] |= behind[(*node)->id];
    }
}

/* ---- The report ---- */

static json add_place(json whole, const char *key, const char *name, const frit_node *node,
                      const frit_tensor *found, int64_t position) {
    json entry = json_table(whole, key);
    json_text(entry, "node", node ? node->name : NULL);
    json_text(entry, "operator", node ? node->type : NULL);
    json_text(entry, "value", name);
    json_text(entry, "type", tensor_describe(found).chars);
    json index = json_list(entry, "index");
    int64_t stride = frit_tensor_count(found);
    for (int d = 0; position >= 0 && d < found->rank; d++) {
        stride /= found->shape[d];
        json_number(index, NULL, position / stride % found->shape[d]);
    }
    return entry;
}

/* As extra_outputs takes it. */
static const char *name_of(const comparison *self, frit_value value) {
    return value->name
               ? value->name
               : arena_format(self->memory, "%s:%d", value->producer->name, value->position);
}

/* As text, since JSON has no NaN. Where the shapes differ, it is the type. */
static void add_element(json entry, const char *key, const frit_tensor *tensor, int64_t position) {
    json_text(entry, key,
              position < 0 ? tensor_describe(tensor).chars
                           : arena_format(entry.memory, "%.9g", frit_tensor_get(tensor, position)));
}

static json add_difference(const comparison *self, json whole, const char *key, finding wrong,
                           const frit_tensor *expected) {
    frit_value value = self->values.at[wrong.index];
    difference worst = difference_of(wrong.found, expected);
    json entry =
        add_place(whole, key, name_of(self, value), value->producer, wrong.found, worst.position);
    add_element(entry, "found", wrong.found, worst.position);
    add_element(entry, "expected", expected, worst.position);
    json_real(entry, "error", worst.error);
    json_real(entry, "tolerance", tolerance_for(self, value, wrong.found));
    return entry;
}

static void add_first_nan(const comparison *self, json whole, const frit_tensor shown[]) {
    const trial_setting *subject = &self->subject;
    for (int i = 0; i < subject->input_count; i++) {
        const frit_tensor *input = &subject->inputs[i];
        int64_t position =
            input->on_device || input->dtype == FRIT_SEQUENCE ? -1 : first_nan(input);
        if (position < 0) continue;
        const char *name = input->name ? input->name : arena_format(self->memory, "%d", i);
        json_truth(add_place(whole, "nan", name, NULL, input, position), "in_reference", true);
        return;
    }
    for (int i = 0; i < self->values.count; i++) {
        frit_value value = self->values.at[i];
        int64_t position = first_nan(&shown[i]);
        if (position < 0) continue;
        json entry =
            add_place(whole, "nan", name_of(self, value), value->producer, &shown[i], position);
        json_truth(entry, "in_reference", first_nan(&self->expected[i]) >= 0);
        return;
    }
    json_text(whole, "nan", NULL);
}

static int index_of(const comparison *self, frit_value value) {
    int index = self->values.count - 1;
    while (index >= 0 && self->values.at[index] != value) index--;
    return index;
}

/* Gives the position of the first that a node gets wrong, or -1. */
static int add_outputs(const comparison *self, json list, const frit_tensor found[]) {
    int wrong = -1;
    for (int i = 0; i < self->subject.graph->outputs.count; i++) {
        const graph_port *output = &self->subject.graph->outputs.at[i];
        if (!found[i].dtype || found[i].dtype == FRIT_SEQUENCE) continue;
        double error = difference_of(&found[i], &self->outputs[i]).error;
        double tolerance = tolerance_for(self, output->link->value, &found[i]);
        json entry = json_table(list, NULL);
        json_text(entry, "name", output->declared.name);
        json_real(entry, "error", error);
        json_real(entry, "tolerance", tolerance);
        json_truth(entry, "agrees", error <= tolerance);
        if (wrong < 0 && error > tolerance && index_of(self, output->link->value) >= 0) wrong = i;
    }
    return wrong;
}

/* Gives the first that differs, or their count. Of those before, it reports the least close. */
static int scan_values(const comparison *self, json whole, const frit_tensor shown[]) {
    int first = 0, worst = -1;
    double largest = 0;
    for (; first < self->values.count; first++) {
        watch_report("comparing values", first, self->values.count);
        if (watch_says_stop()) fail_on(self->memory, error_stopped());
        double error = difference_of(&shown[first], &self->expected[first]).error;
        if (error > tolerance_for(self, self->values.at[first], &shown[first])) break;
        if (error <= largest) continue;
        largest = error;
        worst = first;
    }
    if (worst < 0)
        json_text(whole, "largest_tolerated", NULL);
    else
        add_difference(self, whole, "largest_tolerated", (finding){worst, &shown[worst]},
                       &self->expected[worst]);
    return first;
}

static void report(comparison *self, const frit_tensor real[], const frit_tensor shown[]) {
    json whole = json_new(self->memory);
    json_text(whole, "reference", self->lowers_precision ? "full precision" : "interpreter");
    json_number(whole, "values", self->values.count);
    int output = add_outputs(self, json_list(whole, "outputs"), real);
    int first = scan_values(self, whole, shown);
    if (first < self->values.count) {
        json entry = add_difference(self, whole, "difference", (finding){first, &shown[first]},
                                    &self->expected[first]);
        json_truth(entry, "only_fused", false);
    } else if (output >= 0) {
        finding last = {index_of(self, self->subject.graph->outputs.at[output].link->value),
                        &real[output]};
        finding wrong = narrow_down(self, last);
        /* An output may be held in another layout than its value. */
        const frit_tensor *expected =
            wrong.index == last.index ? &self->outputs[output] : &self->expected[wrong.index];
        json_truth(add_difference(self, whole, "difference", wrong, expected), "only_fused", true);
    } else {
        json_text(whole, "difference", NULL);
    }
    add_first_nan(self, whole, shown);
    self->text = json_finish(whole);
}

static void compare(void *context) {
    comparison *self = context;
    trial_setting *subject = &self->subject;
    graph_check_built(self->memory, self->original);
    frit_options *options = &subject->options;
    if (self->original->origin)
        *options = with_settings(*options, &self->original->origin->settings);
    options->compile_later = false;
    options->dump_folder = NULL;
    options->extra_output_count = 0;
    self->lowers_precision = options->precision && !same_string(options->precision, "f32");
    subject->operators = operators_for(self->session, self->original, self->memory);
    subject->graph = graph_copy(self->original, (copier){self->memory, blob_share});
    const frit_tensor *real = run_showing(subject, (value_list){0}, self->memory);
    list_values(self);
    run_reference(self);
    options->no_cache = true; /* of these programs, which nothing else will want */
    report(self, real,
           run_showing(subject, self->values, self->memory) + subject->graph->outputs.count);
}

frit_error *frit_session_compare(frit_session *session, const frit_graph *graph,
                                 const frit_options *options, const frit_tensor *inputs,
                                 int input_count, double tolerance, char **out_json) {
    *out_json = NULL;
    TRY(session_check(session));
    if (!(tolerance >= 0 && tolerance < INFINITY))
        return error_new(FRIT_BAD_INPUT, "a tolerance cannot be %g", tolerance);
    comparison self = {
        NULL, session, graph, {.pool = session->pool, .inputs = inputs, input_count}, tolerance};
    TRY(options_read(options, &self.subject.options));
    self.memory = arena_new();
    frit_error *error = arena_try(self.memory, compare, &self);
    arena_free(self.memory);
    *out_json = self.text;
    return error;
}
