/* Ensembles of decision trees: checking their tables, and laying them out for one walk. */
#include "library/forest.h"
#include "ops/apply.h"
#include "ops/kernel_step.h"
#include "ops/scores.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Numbered as TreeEnsemble has them. */
typedef enum node_mode { LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF } node_mode;

typedef struct cast_vote {
    int leaf;
    forest_vote vote;
} cast_vote;

typedef struct forest {
    const op_call *call;
    LIST(forest_node) nodes;
    LIST(cast_vote) votes;
    int_list roots;
    int leaves, targets;
    table features, splits, missing; /* by the position of a node in the file */
} forest;

/* ---- Building ---- */

static table column(const op_call *call, const char *name, int count) {
    return table_of_length(call, table_attribute(call, name), count);
}

/* The leaves are made, and the branches that follow them are left to the caller. */
static forest forest_begin(const op_call *call, table splits, int leaves, int branches,
                           expr targets) {
    forest self = {call,
                   .leaves = leaves,
                   .targets = (int)targets->value.i,
                   column(call, "nodes_featureids", splits.count),
                   splits,
                   table_attribute(call, "nodes_missing_value_tracks_true")};
    if (self.missing.count) table_of_length(call, self.missing, splits.count);
    self.nodes.count = self.nodes.capacity = leaves + branches;
    self.nodes.at = NEW_ARRAY(call->r->memory, forest_node, self.nodes.count);
    for (int i = 0; i < leaves; i++) self.nodes.at[i] = (forest_node){.next = {i, i, i}};
    return self;
}

static forest_node comparison(const forest *self, int position, node_mode mode, double split,
                              int yes, int no) {
    bool missing_passes = self->missing.count && table_int(self->missing, position);
    /* Each of these three is the opposite of an interval, for all but NaN. */
    bool opposite = mode == LT || mode == GT || mode == NEQ;
    forest_node node = {
        mode == LEQ || mode == GT ? -INFINITY : split,
        mode == GTE || mode == LT ? INFINITY : split,
        table_index(self->call, self->features, position, INT32_MAX),
        {opposite ? yes : no, opposite ? no : yes, missing_passes || mode == NEQ ? yes : no}};
    if (isnan(split) && mode != NEQ) node.next[WAY_OUTSIDE] = no;
    return node;
}

/* A binary search through sorted members, of which there is at least one. */
static forest_node membership(forest *self, int position, const double members[], int count,
                              int yes, int no) {
    if (count == 1) return comparison(self, position, EQ, *members, yes, no);
    int half = count / 2;
    forest_node lower = membership(self, position, members, half, yes, no);
    forest_node upper = membership(self, position, members + half, count - half, yes, no);
    PUSH(self->call->r->memory, self->nodes, lower);
    PUSH(self->call->r->memory, self->nodes, upper);
    return comparison(self, position, LT, members[half], self->nodes.count - 2,
                      self->nodes.count - 1);
}

static void add_vote(forest *self, int leaf, table targets, table weights, int position) {
    forest_vote vote = {table_float(weights, position),
                        table_index(self->call, targets, position, self->targets)};
    PUSH(self->call->r->memory, self->votes, (cast_vote){leaf, vote});
}

/* Takes away the branches that nothing leads to, until none is left. */
static void require_no_cycle(const forest *self) {
    arena *memory = self->call->r->memory;
    int *entries = NEW_ARRAY(memory, int, self->nodes.count);
    int_list freed = {0};
    for (int i = self->leaves; i < self->nodes.count; i++)
        for (int way = 0; way < WAY_COUNT; way++) entries[self->nodes.at[i].next[way]]++;
    for (int i = self->leaves; i < self->nodes.count; i++)
        if (!entries[i]) PUSH(memory, freed, i);
    for (int i = 0; i < freed.count; i++)
        for (int way = 0; way < WAY_COUNT; way++) {
            int next = self->nodes.at[freed.at[i]].next[way];
            if (!--entries[next] && next >= self->leaves) PUSH(memory, freed, next);
        }
    if (freed.count < self->nodes.count - self->leaves)
        REJECT(self->call, "the nodes of a tree form a cycle");
}

/* ---- Walking ---- */

static buffer *records(routine *r, const void *items, int count, size_t size) {
    return list_buffer(r, FRIT_I64, count * (int)(size / sizeof(int64_t)), items);
}

static void sort_votes(const forest *self, buffer *inputs[]) {
    routine *r = self->call->r;
    int *starts = NEW_ARRAY(r->memory, int, self->leaves + 2);
    forest_vote *sorted = NEW_ARRAY(r->memory, forest_vote, self->votes.count + 1);
    EACH (given, self->votes) starts[given->leaf + 2]++;
    for (int i = 0; i < self->leaves; i++) starts[i + 2] += starts[i + 1];
    EACH (given, self->votes) sorted[starts[given->leaf + 1]++] = given->vote;
    inputs[FOREST_FIRST_VOTES] = list_buffer(r, FRIT_I32, self->leaves + 1, starts);
    inputs[FOREST_VOTES] = records(r, sorted, self->votes.count + 1, sizeof *sorted);
}

/* It gives f64. */
static buffer *walked(const forest *self, forest_aggregate aggregate) {
    const op_call *call = self->call;
    routine *r = call->r;
    if (!self->roots.count) REJECT(call, "it has no tree");
    refuse_if(call, self->nodes.count > INT32_MAX / (int)sizeof(forest_node), "so large a forest");
    require_no_cycle(self);
    buffer *x =
        converted(feature_rows(call, 0, call->dtype == FRIT_F64 ? FRIT_F64 : FRIT_F32), FRIT_F64);
    int highest = 0;
    EACH (node, self->nodes) highest = node->feature > highest ? node->feature : highest;
    require(r, less(size_of(r, highest), x->shape.at[1]),
            "a tree reads feature " DETAIL ", but the input has " DETAIL,
            (details){{size_of(r, highest), x->shape.at[1]}});
    buffer *inputs[FOREST_INPUTS] = {
        x, records(r, self->nodes.at, self->nodes.count, sizeof(forest_node)),
        list_buffer(r, FRIT_I32, self->roots.count, self->roots.at)};
    sort_votes(self, inputs);
    buffer *scores = buffer_new(r, FRIT_F64, dims_with(x->shape, 1, size_of(r, self->targets)));
    call_kernel_step(call,
                     (kernel_call){forest_scores, .inputs = {inputs, FOREST_INPUTS},
                                   .outputs = {&scores, 1}, .parameters = &aggregate,
                                   .parameter_bytes = sizeof aggregate,
                                   .parts = ceil_div(x->shape.at[0], size_of(r, FOREST_ROWS))});
    return scores;
}

/* ---- TreeEnsemble, whose nodes and leaves go by their positions ---- */

static int compare_members(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* It takes the values up to the next NaN, from `*next` on. */
static forest_node next_set(forest *self, int position, int *next, int yes, int no) {
    table listed = table_attribute(self->call, "membership_values");
    if (*next >= listed.count)
        REJECT(self->call, "attribute \"membership_values\" has no set for node %d", position);
    LIST(double) members = {0};
    for (; *next < listed.count && !isnan(table_float(listed, *next)); ++*next)
        PUSH(self->call->r->memory, members, table_float(listed, *next));
    ++*next;
    if (!members.count) return comparison(self, position, EQ, NAN, yes, no);
    qsort(members.at, (size_t)members.count, sizeof *members.at, compare_members);
    return membership(self, position, members.at, members.count, yes, no);
}

static int child_at(const forest *self, table children, table are_leaves, int position) {
    if (table_int(are_leaves, position))
        return table_index(self->call, children, position, self->leaves);
    return self->leaves + table_index(self->call, children, position, children.count);
}

static void lower_tree_ensemble(op_call *call) {
    table splits = table_attribute(call, "nodes_splits"),
          roots = table_attribute(call, "tree_roots");
    table weights = table_attribute(call, "leaf_weights");
    int count = splits.count, next_member = 0;
    forest self =
        forest_begin(call, splits, weights.count, count, size_attribute(call, "n_targets", 1));
    table modes = column(call, "nodes_modes", count);
    table yes_ids = column(call, "nodes_truenodeids", count);
    table no_ids = column(call, "nodes_falsenodeids", count);
    table yes_leaves = column(call, "nodes_trueleafs", count);
    table no_leaves = column(call, "nodes_falseleafs", count);
    for (int i = 0; i < count; i++) {
        node_mode mode = (node_mode)table_index(call, modes, i, LEAF);
        int yes = child_at(&self, yes_ids, yes_leaves, i),
            no = child_at(&self, no_ids, no_leaves, i);
        forest_node node = mode == MEMBER
                               ? next_set(&self, i, &next_member, yes, no)
                               : comparison(&self, i, mode, table_float(splits, i), yes, no);
        self.nodes.at[self.leaves + i] = node;
    }
    table targets = column(call, "leaf_targetids", weights.count);
    for (int i = 0; i < weights.count; i++) add_vote(&self, i, targets, weights, i);
    for (int i = 0; i < roots.count; i++)
        PUSH(call->r->memory, self.roots, self.leaves + table_index(call, roots, i, count));
    int aggregate = bounded_attribute(call, "aggregate_function", VOTES_MEAN, VOTES_MAX);
    buffer *scores =
        converted(walked(&self, (forest_aggregate)aggregate), dtype_computed(call->dtype));
    give(call, converted(transformed_scores(call, scores), call->dtype));
}

/* ---- The two older operators, whose nodes have a tree's number and one of their own ---- */

/* They have more attributes than a table holds, so the hit rates, which are hints, are left out. */
static void check_without_hit_rates(const op_call *call) {
    op_def def = *call->def;
    def.checks_own_attributes = false;
    frit_node node = *call->node;
    node.own_def = &def;
    DETACH(call->r->memory, node.attributes);
    node.attributes.count = 0;
    EACH (given, call->node->attributes)
        if (strcmp(given->name, "nodes_hitrates") != 0 &&
            strcmp(given->name, "nodes_hitrates_as_tensor") != 0)
            node.attributes.at[node.attributes.count++] = *given;
    call_bind(&(op_call){call->r, &node, call->scope}, call->in);
}

static table list_or_tensor(const op_call *call, const char *name) {
    return either_table(call, table_attribute(call, name),
                        table_attribute(call, arena_format(call->r->memory, "%s_as_tensor", name)));
}

static node_mode mode_named(const op_call *call, const char *name) {
    static const char *names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",   "BRANCH_GT",
                                  "BRANCH_EQ",  "BRANCH_NEQ", [LEAF] = "LEAF"};
    int mode = find_name((string_list){names, COUNT_OF(names)}, name);
    if (mode < 0) REJECT(call, "attribute \"nodes_modes\" has the unknown mode \"%s\"", name);
    return (node_mode)mode;
}

static int64_t node_key(const op_call *call, table trees, table ids, int position) {
    return (int64_t)table_index(call, trees, position, INT32_MAX) * INT32_MAX +
           table_index(call, ids, position, INT32_MAX);
}

static int named_node(const op_call *call, key_set known, table trees, table ids, int position) {
    int found = key_position(known, node_key(call, trees, ids, position));
    if (found < 0)
        REJECT(call, "attribute \"%s\" names node %" PRId64 ", which tree %" PRId64 " lacks",
               ids.name, table_int(ids, position), table_int(trees, position));
    return found;
}

/* The root of a tree is the first of its nodes. */
static void find_roots(forest *self, table trees, const int places[]) {
    map seen = {0};
    arena *memory = self->call->r->memory;
    for (int i = 0; i < trees.count; i++)
        if (map_number(memory, &seen, hash_as_key((uint64_t)table_int(trees, i) * 2)) ==
            self->roots.count)
            PUSH(memory, self->roots, places[i]);
}

/* The names of the votes' attributes begin with `voters`. */
static void read_votes(forest *self, const char *voters, key_set known, const int places[]) {
    const op_call *call = self->call;
    arena *memory = call->r->memory;
    table weights = list_or_tensor(call, arena_format(memory, "%s_weights", voters));
    table trees = column(call, arena_format(memory, "%s_treeids", voters), weights.count);
    table ids = column(call, arena_format(memory, "%s_nodeids", voters), weights.count);
    table targets = column(call, arena_format(memory, "%s_ids", voters), weights.count);
    for (int i = 0; i < weights.count; i++) {
        int place = places[named_node(call, known, trees, ids, i)];
        if (place < self->leaves) add_vote(self, place, targets, weights, i);
    }
}

static forest numbered_forest(const op_call *call, const char *voters, expr targets) {
    arena *memory = call->r->memory;
    string_list modes = node_attribute(call->node, "nodes_modes")->strings;
    int count = modes.count, leaves = 0;
    table splits = table_of_length(call, list_or_tensor(call, "nodes_values"), count);
    table trees = column(call, "nodes_treeids", count), ids = column(call, "nodes_nodeids", count);
    table yes = column(call, "nodes_truenodeids", count);
    table no = column(call, "nodes_falsenodeids", count);
    int64_t *keys = NEW_ARRAY(memory, int64_t, count);
    int *places = NEW_ARRAY(memory, int, count);
    for (int i = 0; i < count; i++) {
        keys[i] = node_key(call, trees, ids, i);
        places[i] = mode_named(call, modes.at[i]) == LEAF ? leaves++ : -1;
    }
    key_set known = key_set_of(memory, count, keys);
    for (int i = 0, next = leaves; i < count; i++) {
        if (key_position(known, keys[i]) != i)
            REJECT(call, "tree %" PRId64 " has node %" PRId64 " twice", table_int(trees, i),
                   table_int(ids, i));
        if (places[i] < 0) places[i] = next++;
    }
    forest self = forest_begin(call, splits, leaves, count - leaves, targets);
    for (int i = 0; i < count; i++)
        if (places[i] >= leaves)
            self.nodes.at[places[i]] =
                comparison(&self, i, mode_named(call, modes.at[i]), table_float(splits, i),
                           places[named_node(call, known, trees, yes, i)],
                           places[named_node(call, known, trees, no, i)]);
    find_roots(&self, trees, places);
    read_votes(&self, voters, known, places);
    return self;
}

static buffer *based_scores(const forest *self, forest_aggregate aggregate) {
    const op_call *call = self->call;
    table base = list_or_tensor(call, "base_values");
    buffer *scores = walked(self, aggregate);
    if (!base.count) return scores;
    table_of_length(call, base, self->targets);
    return with_bias(call, scores, converted(table_buffer(call->r, base), FRIT_F64));
}

static void lower_tree_regressor(op_call *call) {
    static const forest_aggregate by_choice[] = {VOTES_SUM, VOTES_MEAN, VOTES_MIN, VOTES_MAX};
    check_without_hit_rates(call);
    forest self = numbered_forest(call, "target", size_attribute(call, "n_targets", 1));
    buffer *scores = based_scores(&self, by_choice[attribute_int(call, "aggregate_function")]);
    give(call, transformed_scores(call, converted(scores, FRIT_F32)));
}

static void lower_tree_classifier(op_call *call) {
    check_without_hit_rates(call);
    table labels = class_labels(call, "classlabels_int64s");
    forest self = numbered_forest(call, "class", size_of(call->r, labels.count));
    bool for_first = false, for_others = false, has_negative = false;
    EACH (given, self.votes) {
        *(given->vote.target ? &for_others : &for_first) = true;
        has_negative |= given->vote.weight < 0;
    }
    if (labels.count == 2 && !(for_first && for_others)) {
        refuse_if(call, for_others || list_or_tensor(call, "base_values").count == 2,
                  "one score for two classes, with class id 1 or with two base values,");
        self.targets = 1;
        give_two_classes(call, labels, based_scores(&self, VOTES_SUM), !has_negative,
                         has_negative ? 0 : 0.5);
        return;
    }
    buffer *scores = converted(based_scores(&self, VOTES_SUM), FRIT_F32);
    give(call, best_labels(call, labels, scores));
    give(call, transformed_scores(call, scores));
}

#define INTS(name) {name, FRIT_ATTR_INTS, .required = true}
#define TENSOR(name) {name, FRIT_ATTR_TENSOR, .required = true}
#define LIST_OR_TENSOR(name)                                                                       \
    {name, FRIT_ATTR_FLOATS}, { name "_as_tensor", FRIT_ATTR_TENSOR }
#define BRANCHES                                                                                   \
    INTS("nodes_featureids"), INTS("nodes_truenodeids"), INTS("nodes_falsenodeids"), {             \
        "nodes_missing_value_tracks_true", FRIT_ATTR_INTS                                          \
    }
#define NUMBERED_FOREST(voters)                                                                    \
    BRANCHES, INTS("nodes_treeids"), INTS("nodes_nodeids"),                                        \
        {"nodes_modes", FRIT_ATTR_STRINGS, .required = true}, LIST_OR_TENSOR("nodes_values"),      \
        INTS(voters "_treeids"), INTS(voters "_nodeids"), INTS(voters "_ids"),                     \
        LIST_OR_TENSOR(voters "_weights"), LIST_OR_TENSOR("base_values"), POST_TRANSFORM

const op_def trees_ops[] = {
    {"TreeEnsemble", ML_DOMAIN, .since = 5, X_TO_Y, .types = FLOATS & ~DTYPE_BIT(FRIT_BF16),
     .attributes = {BRANCHES,
                    INTS("nodes_trueleafs"),
                    INTS("nodes_falseleafs"),
                    TENSOR("nodes_modes"),
                    TENSOR("nodes_splits"),
                    {"nodes_hitrates", FRIT_ATTR_TENSOR},
                    {"membership_values", FRIT_ATTR_TENSOR},
                    INTS("tree_roots"),
                    INTS("leaf_targetids"),
                    TENSOR("leaf_weights"),
                    {"n_targets", .required = true},
                    {"aggregate_function", FRIT_ATTR_INT, VOTES_SUM},
                    {"post_transform"}},
     .calls_library = true, .lower = lower_tree_ensemble,
     .doc = "Votes are summed in f64, and a target without any gets 0. NaN passes BRANCH_NEQ. "
            "`post_transform` applies to a single target too, for which ONNX Runtime ignores all "
            "but PROBIT."},
    {"TreeEnsembleRegressor", ML_DOMAIN, X_TO_Y, .types = FEATURE_TYPES,
     .attributes = {NUMBERED_FOREST("target"),
                    {"n_targets", .required = true},
                    {"aggregate_function", FRIT_ATTR_STRING,
                     .choices = {"SUM", "AVERAGE", "MIN", "MAX"}}},
     .checks_own_attributes = true, .calls_library = true, .lower = lower_tree_regressor,
     .doc = "Walks as TreeEnsemble does. The root of a tree is the first of its nodes. Hit rates, "
            "and votes of nodes that are not leaves, are ignored."},
    {"TreeEnsembleClassifier", ML_DOMAIN, .inputs = {{"X"}}, .outputs = {"Y", "Z"},
     .types = FEATURE_TYPES,
     .attributes = {NUMBERED_FOREST("class"),
                    {"classlabels_int64s", FRIT_ATTR_INTS},
                    {"classlabels_strings", FRIT_ATTR_STRINGS}},
     .checks_own_attributes = true, .calls_library = true, .lower = lower_tree_classifier,
     .doc = "Walks as TreeEnsembleRegressor does, and the first of the highest scores wins. String "
            "labels are refused. With two classes and votes for id 0 alone, their sum `s` stands "
            "for the second class: `Z` is `1 - s` and `s` if no weight is negative, and otherwise "
            "`-s` and `s`. LOGISTIC always applies to the latter pair, and a softmax is ignored. "
            "Such a model is refused with PROBIT, "
            "with two base values, or if its votes are for id 1."},
    {0},
};
