/* Rewriting a contraction to run over words. The right operand's words are composed when it is
 * packed. The left's parts are neighbours in memory, so that each word is one load. */
#include "kernel/words.h"

#include "kernel/pack.h"
#include "loop/build.h"
#include "loop/constants.h"

/* The load that `value` is a function of, and of nothing else that varies; or NULL. If the load is
 * guarded, the function keeps zeros. */
static expr sole_load(expr value) {
    expr_list loads = loads_of(value);
    if (loads.count != 1) return NULL;
    expr read = loads.at[0], at_zero = substitute(value, read, number(read, 0));
    bool alone = !has_op(substitute(value, read, variable_new(read->pool, read->type, 1)), OP_AXIS);
    return alone && (is_true(read->args[0]) || is_number(at_zero, 0)) ? read : NULL;
}

static bool has_neighbours_along(expr read, const loop *range) {
    return read && is_true(read->args[0]) && reads_neighbours(read, range->axis);
}

static bool is_bits_in_memory(expr part) {
    if (part->op == OP_LOAD) return true;
    expr read = part->count == 1 ? part->args[0] : part;
    if (read->op != OP_LOAD) return false;
    return part->op == OP_SHORTEN ? loaded_buffer(read)->dtype == FRIT_BF16
                                  : dtype_size(read->type) == dtype_size(part->type);
}

/* `part`, from a buffer that the stage which stores its operand fills as well, if there is one. */
static expr from_producer(expr part) {
    expr read = sole_load(part);
    const buffer *source = read ? loaded_buffer(read) : NULL;
    if (!source || !source->writer || source->writer->scatters || is_bits_in_memory(part))
        return part;
    stage *writer = source->writer;
    const result *first = stage_result_for(writer, source);
    expr first_part = substitute(part, read, first->value);
    EACH (out, writer->results)
        if (out->value == first_part && same_dims(&out->index, &first->index) &&
            same_dims(&out->target->shape, &source->shape))
            return same_place_in(out->target, read);
    buffer *twin = buffer_new(source->owner, part->type, source->shape);
    twin->writer = writer;
    /* A stage may store several elements of a buffer at each point. */
    for (int i = 0, count = writer->results.count; i < count; i++) {
        result out = writer->results.at[i];
        if (out.target == source)
            PUSH(source->owner->memory, writer->results,
                 (result){twin, out.index, substitute(part, read, out.value), out.each_step});
    }
    return same_place_in(twin, read);
}

static bool fills_words(const loop *range, int count) {
    return is_number(mod(range->end, integer(range->end, count)), 0);
}

/* The loop that words run along: one in which `left` has them as it lies, or else the last. */
static loop *word_loop(const stage *s, expr left, int count) {
    EACH (range, s->reduce)
        if (is_bits_in_memory(left) && has_neighbours_along(sole_load(left), range) &&
            fills_words(range, count))
            return range;
    return &LAST(s->reduce);
}

/* Makes the loop a whole number of words long, with zeros in the added parts. */
static void pad_loop(loop *range, int count, expr parts[2]) {
    loop old = *range;
    *range = loop_over(times(ceil_div(old.end, integer(old.end, count)), count));
    expr inside = less(range->axis, old.end);
    for (int i = 0; i < 2; i++)
        parts[i] = zero_unless(inside, substitute(parts[i], old.axis, range->axis));
}

static expr word_of(expr part, expr axis, expr first, int count) {
    if (count == 1) return substitute(part, axis, first);
    return join(word_of(part, axis, first, count / 2),
                word_of(part, axis, plus(first, count / 2), count / 2));
}

static void step_by_words(stage *s, int left, const bool constant[], stage_list *out) {
    accumulator *total = &s->accumulators.at[0];
    int count = 4 / dtype_size(s->factor_type);
    expr parts[2];
    bool weights[2], in_rows[2];
    for (int i = 0; i < 2; i++) {
        weights[i] = i != left && reads_only_constants(total->step->args[i], constant);
        parts[i] = word_part(s->factor_type, total->step->args[i]);
        if (!weights[i]) parts[i] = from_producer(parts[i]);
    }
    loop *along = word_loop(s, parts[left], count);
    for (int i = 0; i < 2; i++) in_rows[i] = has_neighbours_along(sole_load(parts[i]), along);
    if (!fills_words(along, count)) pad_loop(along, count, parts);
    for (int i = 0; i < 2; i++) {
        /* Packing, too, transposes words at a fraction of the cost of their parts. */
        bool loads_words = i == left || (in_rows[i] && !weights[i]);
        if (!loads_words || (in_rows[i] && is_bits_in_memory(parts[i]))) continue;
        parts[i] = copy_rows(s, parts[i], parts[i]->type, out);
        /* A copy that goes row by row may share a kernel with what makes and reads the rows. */
        if (i == left && in_rows[i] && s->reduce.count == 1 &&
            !is_bits_in_memory(LAST(*out)->results.at[0].value))
            LAST(*out)->packs = false;
    }
    expr axis = along->axis;
    *along = loop_over(floor_div(along->end, integer(along->end, count)));
    for (int i = 0; i < 2; i++)
        parts[i] = word_of(parts[i], axis, times(along->axis, count), count);
    total->step = dot_words(s->factor_type, parts[0], parts[1], total->value);
}

/* With no bf16 dot product, what is left to gain is weights of half the size. */
static void round_weights(stage *s, expr weights, stage_list *out) {
    expr read = sole_load(weights);
    if (!read || dtype_is_narrow_float(loaded_buffer(read)->dtype)) return;
    stage *copy = stage_begin(s->owner, loaded_buffer(read)->shape);
    expr value = substitute(weights, read, load(loaded_buffer(read), copy->index));
    buffer *rounded = stage_result(copy, FRIT_BF16, value);
    copy->packs = true;
    stage_insert(copy, s, out);
    accumulator *total = &s->accumulators.at[0];
    total->step = substitute(total->step, weights, same_place_in(rounded, read));
}

typedef struct wording {
    const machine *target;
    const bool *constant;
} wording;

static void make_narrow(stage *s, stage_list *out, const void *context) {
    const wording *self = context;
    contraction product;
    if (!s->factor_type || !as_contraction(s, &product) || !has_factors(s, &product) ||
        !is_worth_a_copy(s, &product, self->constant))
        return;
    if (s->factor_type != FRIT_BF16 || self->target->math.bf16)
        step_by_words(s, product.left == s->accumulators.at[0].step->args[1], self->constant, out);
    else if (reads_only_constants(product.right, self->constant))
        round_weights(s, product.right, out);
}

void use_words(routine *r, const machine *target) {
    routine_expand(r, make_narrow, &(wording){target, find_constant_buffers(r)});
    routine_prune(r);
}
