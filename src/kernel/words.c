/* Rewriting a contraction to run over words. The right operand's words are composed when it is
 * packed. The left's parts are neighbours in memory, so that each word is one load. */
#include "kernel/words.h"

#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/contraction.h"
#include "loop/estimate.h"

enum { PAYING_ROWS = 8, FEWEST_COLUMNS = 4 };

typedef struct wording {
    stage *s;
    loop along;      /* the reduction that words run along */
    int parts;       /* in a word */
    stage_list *out; /* where new stages go */
} wording;

static expr padded_length(const wording *w) {
    return times(ceil_div(w->along.end, integer(w->along.end, w->parts)), w->parts);
}

/* The load that `value` is a function of, and of nothing else that varies; or NULL. */
static expr sole_load(expr value) {
    expr_walk loads = {OP_BIT(OP_LOAD)};
    walk_add(&loads, value);
    if (loads.nodes.count != 1 || !is_true(loads.nodes.at[0]->args[0])) return NULL;
    expr read = loads.nodes.at[0];
    return has_op(substitute(value, read, variable_new(read->pool, read->type, 1)), OP_AXIS) ? NULL
                                                                                             : read;
}

static bool has_neighbours_along(expr read, expr axis) {
    expr stride = stride_along(buffer_offset(loaded_buffer(read), loaded_index(read)), axis);
    return stride && is_number(stride, 1);
}

/* `part`, a function of `read`, from a buffer that the stage which stores `read` fills as well. It
 * stays as it is if there is no such stage. */
static expr from_producer(expr part, expr read) {
    const buffer *source = loaded_buffer(read);
    stage *writer = source->writer;
    if (!writer || writer->scatters) return part;
    result made = *stage_result_for(writer, source);
    made.value = substitute(part, read, made.value);
    EACH (out, writer->results)
        if (out->value == made.value && out->target->dtype == part->type &&
            same_dims(&out->index, &made.index) && same_dims(&out->target->shape, &source->shape))
            return load(out->target, loaded_index(read));
    made.target = buffer_new(source->owner, part->type, source->shape);
    made.target->writer = writer;
    if (!source->shares) made.target->strides = source->strides;
    PUSH(source->owner->memory, writer->results, made);
    return load(made.target, loaded_index(read));
}

static bool is_bits_in_memory(expr part) {
    if (part->op == OP_LOAD) return true;
    expr read = part->args[0];
    return read->op == OP_LOAD &&
           (part->op == OP_SHORTEN
                ? loaded_buffer(read)->dtype == FRIT_BF16
                : part->op == OP_CAST && dtype_size(read->type) == dtype_size(part->type));
}

/* The position of the only index of `read` that depends on `axis`, if it is just that; else -1. */
static int position_of(expr read, loop range) {
    int found = -1;
    for (int d = 0; d < read->count - 1; d++) {
        if (!depends_on(read->args[1 + d], range.axis)) continue;
        if (found >= 0 || read->args[1 + d] != range.axis) return -1;
        found = d;
    }
    return found;
}

static expr zero_padded(expr part, expr position, expr end) {
    expr inside = less(position, end);
    return choose(inside, guarded(part, inside), integer(part, 0));
}

/* `part`, from a copy whose rows are whole words. */
static expr from_copy(const wording *w, expr part, expr read) {
    int position = read ? position_of(read, w->along) : -1;
    dims shape = {0}, index = {0};
    if (position >= 0) {
        for (int d = 0; d < read->count - 1; d++) {
            if (d == position) continue;
            shape.at[shape.rank++] = loaded_buffer(read)->shape.at[d];
            index.at[index.rank++] = read->args[1 + d];
        }
    } else {
        for (int i = 0; i < 2; i++)
            EACH (range, i ? w->s->reduce : w->s->axes) {
                if (range->axis == w->along.axis || !depends_on(part, range->axis)) continue;
                shape.at[shape.rank++] = range->end;
                index.at[index.rank++] = range->axis;
            }
    }
    shape.at[shape.rank++] = padded_length(w);
    index.at[index.rank++] = w->along.axis;
    stage *copy = stage_begin(w->s->owner, shape);
    expr last = copy->index.at[shape.rank - 1];
    rewriter own = {0};
    if (position >= 0) {
        dims from = {shape.rank};
        for (int d = 0; d < from.rank; d++)
            from.at[d] = d == position ? last : copy->index.at[d - (d > position)];
        rewriter_replace(&own, read, load(loaded_buffer(read), from));
    } else {
        for (int d = 0; d < index.rank; d++) rewriter_replace(&own, index.at[d], copy->index.at[d]);
    }
    buffer *words =
        stage_result(copy, part->type, zero_padded(rewrite(&own, part), last, w->along.end));
    stage_insert(copy, w->s, w->out);
    return load(words, index);
}

/* The word at `position`, of `count` parts from `first` on. They are `padded` if those past the end
 * are in memory. */
static expr word_of(const wording *w, expr part, expr first, int count, bool padded) {
    if (count > 1)
        return join(word_of(w, part, first, count / 2, padded),
                    word_of(w, part, plus(first, count / 2), count / 2, padded));
    expr value = substitute(part, w->along.axis, first);
    return padded ? value : zero_padded(value, first, w->along.end);
}

/* A word that is `loaded_whole` has to have its parts side by side in memory. */
static expr operand_word(const wording *w, expr value, expr first, bool loaded_whole,
                         bool constant) {
    expr part = word_part(w->s->factor_type, value), read = sole_load(part);
    bool whole_words = padded_length(w) == w->along.end;
    bool in_rows = read && has_neighbours_along(read, w->along.axis);
    /* Packing transposes words at a fraction of the cost of their parts. */
    loaded_whole |= in_rows && !constant;
    if (read && !constant && !is_bits_in_memory(part) &&
        (!loaded_whole || (in_rows && whole_words)))
        part = from_producer(part, read);
    bool copied = loaded_whole && !(in_rows && whole_words && is_bits_in_memory(part));
    return word_of(w, copied ? from_copy(w, part, read) : part, first, w->parts,
                   copied || whole_words);
}

/* The one along which the left operand has neighbours, or else the last. */
static loop *word_loop(const stage *s, expr left) {
    expr read = sole_load(left);
    EACH (range, s->reduce)
        if (read && has_neighbours_along(read, range->axis)) return range;
    return &LAST(s->reduce);
}

static void rewrite_step(stage *s, const contraction *product, const bool constant[],
                         stage_list *out) {
    accumulator *total = &s->accumulators.at[0];
    loop *along = word_loop(s, product->left);
    wording w = {s, *along, 4 / dtype_size(s->factor_type), out};
    along->end = ceil_div(along->end, integer(along->end, w.parts));
    along->axis = axis_new(along->end);
    expr first = is_number(along->end, 1) ? along->begin : times(along->axis, w.parts), words[2];
    for (int i = 0; i < 2; i++) {
        expr value = total->step->args[i];
        words[i] = operand_word(&w, value, first, value == product->left,
                                reads_only_constants(value, constant));
    }
    total->step = dot_words(s->factor_type, words[0], words[1], total->value);
}

/* With no bf16 dot product, what is left to gain is weights of half the size. */
static void round_weights(stage *s, expr weights, stage_list *out) {
    expr read = sole_load(weights);
    if (!read || dtype_is_narrow_float(loaded_buffer(read)->dtype)) return;
    stage *copy = stage_begin(s->owner, loaded_buffer(read)->shape);
    buffer *rounded = stage_result(
        copy, FRIT_BF16, substitute(weights, read, load(loaded_buffer(read), copy->index)));
    stage_insert(copy, s, out);
    accumulator *total = &s->accumulators.at[0];
    total->step = substitute(total->step, weights, load(rounded, loaded_index(read)));
}

static void narrow_product(stage *s, const machine *target, const bool constant[],
                           stage_list *out) {
    contraction product;
    if (!s->factor_type || !as_contraction(s, &product) ||
        product.left == s->accumulators.at[0].step ||
        s->axes.count + s->reduce.count >= FRIT_MAX_RANK ||
        product.columns->end->high < FEWEST_COLUMNS)
        return;
    bool weights = reads_only_constants(product.right, constant);
    double rows = 1;
    EACH (range, s->axes)
        if (!depends_on(product.right, range->axis)) rows *= estimate_loop(range);
    if (s->factor_type == FRIT_BF16 && !target->math.bf16) {
        if (weights) round_weights(s, product.right, out);
    } else if (weights || rows >= PAYING_ROWS) {
        rewrite_step(s, &product, constant, out);
    }
}

void use_words(routine *r, const machine *target) {
    const bool *constant = find_constant_buffers(r);
    segment_list segments = routine_segments(r);
    EACH (item, segments) {
        stage_list stages = {0};
        EACH (s, (*item)->stages) {
            narrow_product(*s, target, constant, &stages);
            PUSH(r->memory, stages, *s);
        }
        (*item)->stages = stages;
    }
    routine_prune(r);
}
