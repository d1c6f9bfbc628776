/* Counting n-grams. They are found a token at a time: a known prefix and the next token are the key
 * of a longer prefix. */
#include "ops/apply.h"
#include "ops/scores.h"

typedef struct gram {
    int start, length; /* in the pool */
    int column;        /* of the output */
    int prefix;        /* the number of what has been matched of it so far */
} gram;

typedef struct vocabulary {
    table pool;
    key_set tokens;
    LIST(gram) grams;
    int longest, width;
} vocabulary;

static vocabulary read_vocabulary(const op_call *call) {
    arena *memory = call->r->memory;
    refuse_strings(call, "pool_strings");
    vocabulary self = {table_attribute(call, "pool_int64s")};
    if (!self.pool.count) REJECT(call, "attribute \"pool_int64s\" has no values");
    self.tokens = key_set_of(memory, self.pool.count, self.pool.tensor->form.data);
    table starts = table_attribute(call, "ngram_counts");
    for (int length = 1; length <= starts.count; length++) {
        int at = table_index(call, starts, length - 1, self.pool.count + 1);
        int end = length < starts.count ? table_index(call, starts, length, self.pool.count + 1)
                                        : self.pool.count;
        if (end < at || (end - at) % length)
            REJECT(call, "attribute \"ngram_counts\" leaves %d values for the %d-grams", end - at,
                   length);
        if (at < end) self.longest = length;
        for (; at < end; at += length) PUSH(memory, self.grams, (gram){at, length});
    }
    if (!self.grams.at) REJECT(call, "attribute \"ngram_counts\" gives no n-gram");
    table columns = table_of_length(call, table_attribute(call, "ngram_indexes"), self.grams.count);
    for (int i = 0; i < columns.count; i++) {
        int column = self.grams.at[i].column = table_index(call, columns, i, INT32_MAX);
        if (column >= self.width) self.width = column + 1;
    }
    return self;
}

/* Numbers the prefixes of this length. `*out_columns` has an item for -1 and then one for each of
 * those numbers: the column that counts it, or -1. */
static key_set extend_prefixes(routine *r, const vocabulary *self, int length,
                               buffer **out_columns) {
    int count = self->grams.count;
    int64_t *keys = NEW_ARRAY(r->memory, int64_t, count);
    int *columns = NEW_ARRAY(r->memory, int, count + 1);
    gram *grams = self->grams.at;
    for (; grams->length < length; grams++) count--;
    for (int i = 0; i < count; i++)
        keys[i] = (int64_t)grams[i].prefix * self->pool.count +
                  key_position(self->tokens, table_int(self->pool, grams[i].start + length - 1));
    key_set prefixes = key_set_of(r->memory, count, keys);
    for (int i = 0; i <= count; i++) columns[i] = -1;
    for (int i = 0; i < count; i++) {
        grams[i].prefix = key_position(prefixes, keys[i]);
        if (grams[i].length == length) columns[grams[i].prefix + 1] = grams[i].column;
    }
    *out_columns = list_buffer(r, FRIT_I32, count + 1, columns);
    return prefixes;
}

enum { ROW, SKIP, START };

/* For each row, skip and start, the key of the `length` tokens from there; negative if a part is
 * unknown. `shorter` has the numbers of the prefixes, and is NULL for a length of 1. */
static buffer *prefix_keys(const vocabulary *self, const buffer *tokens, const buffer *shorter,
                           expr skips, int length) {
    routine *r = tokens->owner;
    expr end = tokens->shape.at[1];
    stage *s = stage_begin(r, (dims){3, {tokens->shape.at[0], skips, end}});
    expr last = add(s->index.at[START], times(plus(s->index.at[SKIP], 1), length - 1));
    expr fits = less(last, end);
    expr key = cast(zero_unless(fits, load(tokens, (dims){2, {s->index.at[ROW], last}})), FRIT_I64);
    expr known = both(fits, invert(is_negative(key)));
    if (shorter) {
        dims place = length == 2 ? dims_with(s->index, SKIP, size_of(r, 0)) : s->index;
        key = add(key, times(cast(load(shorter, place), FRIT_I64), self->pool.count));
    }
    return stage_end(s, FRIT_I64, choose(known, key, integer(key, -1)));
}

static buffer *with_counted(buffer *counts, const buffer *prefixes, const buffer *columns) {
    reduction over = reduction_begin(counts->owner, prefixes->shape, axis_range(SKIP, START + 1));
    expr column = load_item(columns, plus(load(prefixes, over.index), 1));
    dims place = {2, {over.index.at[ROW], cast(maximum(column, zero_like(column)), DTYPE_INDEX)}};
    buffer *target = stage_scatter_target(over.s, counts);
    stage_scatter(over.s, target, place,
                  add(load(target, place), cast(invert(is_negative(column)), FRIT_I32)));
    stage_close(over.s);
    return target;
}

static buffer *gram_counts(const op_call *call, const vocabulary *self, buffer *x) {
    routine *r = call->r;
    int shortest = bounded_attribute(call, "min_gram_length", 1, INT32_MAX);
    int longest = bounded_attribute(call, "max_gram_length", shortest, INT32_MAX);
    expr skips = minimum(plus(size_attribute(call, "max_skip_count", 0), 1), x->shape.at[1]);
    const buffer *tokens = key_positions(self->tokens, x), *prefixes = NULL;
    buffer *counts = filled(r, FRIT_I32, dims_with(x->shape, 1, size_of(r, self->width)),
                            cast(size_of(r, 0), FRIT_I32));
    for (int length = 1; length <= longest && length <= self->longest; length++) {
        buffer *columns;
        key_set known = extend_prefixes(r, self, length, &columns);
        prefixes = key_positions(
            known, prefix_keys(self, tokens, prefixes, length > 1 ? skips : size_of(r, 1), length));
        if (length >= shortest) counts = with_counted(counts, prefixes, columns);
    }
    return counts;
}

/* NULL if the node has none. */
static buffer *column_weights(const op_call *call, const vocabulary *self) {
    table given = table_attribute(call, "weights");
    if (!given.count) return NULL;
    table_of_length(call, given, self->grams.count);
    float *weights = NEW_ARRAY(call->r->memory, float, self->width);
    bool *taken = NEW_ARRAY(call->r->memory, bool, self->width);
    for (int i = 0; i < given.count; i++) {
        int column = self->grams.at[i].column;
        refuse_if(call, taken[column] && weights[column] != table_float(given, i),
                  "one column for n-grams of different weights");
        weights[column] = (float)table_float(given, i);
        taken[column] = true;
    }
    return list_buffer(call->r, FRIT_F32, self->width, weights);
}

static void lower_tf_idf(op_call *call) {
    enum { TF, IDF, TF_IDF };
    routine *r = call->r;
    vocabulary self = read_vocabulary(call);
    int64_t mode = attribute_int(call, "mode");
    const buffer *weights = mode == TF ? NULL : column_weights(call, &self);
    const buffer *counts = gram_counts(call, &self, feature_rows(call, 0, FRIT_I64));
    stage *s = stage_begin(r, counts->shape);
    expr count = load(counts, s->index);
    expr value = cast(mode == IDF ? minimum(count, one_like(count)) : count, FRIT_F32);
    if (weights) value = mul(value, load_item(weights, s->index.at[1]));
    give(call, reshaped(stage_end(s, FRIT_F32, value),
                        dims_part(counts->shape, 2 - call->in[0]->shape.rank, 2)));
}

const op_def counting_ops[] = {
    {"TfIdfVectorizer", X_TO_Y, .types = INDICES,
     .attributes = {{"mode", FRIT_ATTR_STRING, .required = true, .choices = {"TF", "IDF", "TFIDF"}},
                    {"min_gram_length", .required = true},
                    {"max_gram_length", .required = true},
                    {"max_skip_count", .required = true},
                    {"ngram_counts", FRIT_ATTR_INTS, .required = true},
                    {"ngram_indexes", FRIT_ATTR_INTS, .required = true},
                    {"pool_int64s", FRIT_ATTR_INTS},
                    {"pool_strings", FRIT_ATTR_STRINGS},
                    {"weights", FRIT_ATTR_FLOATS}},
     .lower = lower_tf_idf,
     .doc = "Strings are refused, and so are n-grams of different weights that share a column."},
    {0},
};
