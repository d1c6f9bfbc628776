/* Products whose weights are (value - zero) * scale, with values of a few bits and a zero point and
 * a scale for each block of the sum. The values stay packed in words, and each step decodes some in
 * registers, for all the rows of its tile at once. */
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/contraction.h"
#include "loop/fusion.h"
#include "loop/quantized.h"

enum {
    SHORTEST_BLOCK = 16,
    QUANTIZED_RUN = 32, /* of the left operand, with one scale */

};

typedef struct blocked_product {
    stage *s;
    stage_list *out;
    expr left, value, zero, scale;
    int bits;
    loop within; /* a block */
} blocked_product;

static bool has_whole_blocks(const blocked_product *p) {
    expr length = p->within.end;
    return is_constant(length) && length->low && length->low % SHORTEST_BLOCK == 0 &&
           !depends_on(p->zero, p->within.axis) && !depends_on(p->scale, p->within.axis);
}

/* The sum has a loop over blocks, and one within them. */
static bool find_blocks(stage *s, contraction product, blocked_product *p) {
    if (s->reduce.count != 2 || product.right->op != OP_MUL) return false;
    expr steps = product.right->args[0];
    if (steps->op != OP_SUB || steps->args[0]->op != OP_CAST) return false;
    expr value = steps->args[0]->args[0];
    *p = (blocked_product){
        s, p->out, product.left, value, steps->args[1], product.right->args[1], 8, LAST(s->reduce)};
    for (int bits = 2; bits <= 4; bits *= 2)
        if (value->op == OP_AND && is_number(value->args[1], (1 << bits) - 1)) p->bits = bits;
    return value->type == FRIT_U8 && has_whole_blocks(p);
}

/* Maps that make small integers stay, unless they only move them. */
static expr load_through_maps(rewriter *self, expr e) {
    int *maps_left = self->context;
    expr value = is_plain_load(e) ? looked_through(e) : NULL;
    if (!value || (dtype_size(e->type) == 1 && value->op != OP_LOAD) || --*maps_left < 0) return e;
    return rewrite(self, value);
}

/* The constant that `scale` divides `axis` by; or NULL. */
static expr block_length(expr scale, expr axis) {
    expr_walk divisions = {OP_BIT(OP_FLOOR_DIV)};
    walk_add(&divisions, scale);
    EACH (e, divisions.nodes)
        if ((*e)->args[0] == axis && is_constant((*e)->args[1])) return (*e)->args[1];
    return NULL;
}

/* The weights as the maps before the product make them: f32(i32(value) - zero) * scale. */
static bool find_dequantized(expr weights, blocked_product *p) {
    weights = rewrite(&(rewriter){load_through_maps, &(int){MOST_MAPS}, OP_BIT(OP_LOAD)}, weights);
    if (weights->op != OP_MUL || weights->args[0]->op != OP_CAST) return false;
    expr steps = weights->args[0]->args[0];
    expr whole = steps->op == OP_SUB ? steps->args[0] : steps;
    if (whole->op != OP_CAST || whole->type != FRIT_I32) return false;
    expr read = whole->args[0], zero = steps == whole ? integer(whole, 0) : steps->args[1];
    if (read->op != OP_LOAD || (read->type != FRIT_U8 && read->type != FRIT_I8)) return false;
    frit_dtype dtype = loaded_buffer(read)->dtype;
    int64_t lowest = scalar_lowest(dtype).i;
    bool same_range = is_constant(zero) ? cast(cast(zero, dtype), FRIT_I32) == zero
                                        : zero->op == OP_CAST && zero->args[0]->op == OP_LOAD &&
                                              loaded_buffer(zero->args[0])->dtype == dtype;
    p->bits = dtype_bits(dtype);
    p->value = cast(plus(whole, -lowest), FRIT_U8);
    p->zero = cast(cast(plus(zero, -lowest), FRIT_U8), FRIT_F32);
    p->scale = weights->args[1];
    return same_range;
}

/* The sum has one loop, over a constant matrix whose scales change every few steps. */
static bool split_into_blocks(stage *s, contraction product, const bool constant[],
                              blocked_product *p) {
    if (s->reduce.count != 1 || !has_factors(s, &product) || !find_dequantized(product.right, p) ||
        !reads_only_constants(p->value, constant))
        return false;
    EACH (range, s->axes)
        if (range != product.columns && depends_on(product.right, range->axis)) return false;
    loop all = s->reduce.at[0];
    expr length = block_length(p->scale, all.axis);
    if (!length || !is_number(mod(all.end, length), 0)) return false;
    loop blocks = loop_over(floor_div(all.end, length));
    p->within = loop_over(length);
    p->left = product.left;
    expr *parts[] = {&p->left, &p->value, &p->zero, &p->scale};
    for (int i = 0; i < COUNT_OF(parts); i++)
        *parts[i] = substitute(*parts[i], all.axis, add(mul(blocks.axis, length), p->within.axis));
    if (!has_whole_blocks(p)) return false;
    s->reduce.at[0] = blocks;
    PUSH(s->owner->memory, s->reduce, p->within);
    return true;
}

static expr within_block(const blocked_product *p, expr e, expr position) {
    return substitute(e, p->within.axis, position);
}

/* The four bytes of a word hold four neighbours, in each of their fields. */
static int first_bit(const blocked_product *p, int position) {
    return position % 4 * 8 + position / 4 * p->bits;
}

/* The load that stands for `value`, which a new map stores. `last` may be a loop of its own. */
static expr stored(const blocked_product *p, expr value, loop last) {
    loop_list loops = stage_loops(p->s);
    if (!find_loop(loops, last.axis)) PUSH(p->s->owner->memory, loops, last);
    return store_over(p->s, loops_in(value, loops), value, p->out);
}

/* Stores the values as words, and gives the one at `number` of the block. */
static expr weight_word(const blocked_product *p, expr *number) {
    int count = 32 / p->bits;
    expr words = floor_div(p->within.end, integer(p->within.end, count));
    expr word = cast(integer(words, 0), FRIT_U32);
    *number = axis_new(words);
    for (int i = 0; i < count; i++) {
        expr field = cast(within_block(p, p->value, plus(times(*number, count), i)), FRIT_U32);
        field = shift_left(field, integer(field, first_bit(p, i)));
        word = either(word, field);
    }
    return stored(p, word, (loop){*number, p->within.begin, words});
}

static bool has_whole_zero(const blocked_product *p) {
    if (is_constant(p->zero)) return cast(cast(p->zero, FRIT_U8), FRIT_F32) == p->zero;
    return p->zero->op == OP_CAST && p->zero->args[0]->type == FRIT_U8;
}

/* value - zero. The value's bits go where they count in ones in a float, which needs no shift. */
static expr centered_value(const blocked_product *p, expr word, int position) {
    int bit = first_bit(p, position) % 16;
    expr half = shift_right(word, integer(word, first_bit(p, position) - bit));
    expr base = number(p->scale, 1 << (F32_FRACTION_BITS - bit));
    expr raised = bitcast(
        either(both(half, integer(word, ((1 << p->bits) - 1) << bit)), bitcast(base, FRIT_U32)),
        FRIT_F32);
    return has_whole_zero(p) ? sub(raised, add(base, p->zero)) : sub(sub(raised, base), p->zero);
}

/* The step takes `count` values. Gives the new axis along a block. */
static expr step_by(blocked_product *p, int count) {
    loop *inner = &LAST(p->s->reduce);
    *inner = loop_over(floor_div(inner->end, integer(inner->end, count)));
    return inner->axis;
}

static expr step_in_floats(blocked_product *p, expr total) {
    expr number, word = weight_word(p, &number), left = p->left, sum = NULL;
    /* Each element is read for every few columns, so it should be ready to use. */
    if (!is_plain_load(left) || loaded_buffer(left)->dtype != FRIT_F32) {
        left = stored(p, left, p->within);
        LAST(*p->out)->packs = true;
    }
    int count = 32 / p->bits;
    expr turn = step_by(p, count);
    word = substitute(word, number, turn);
    for (int i = 0; i < count; i++) {
        expr x = within_block(p, left, plus(times(turn, count), i)),
             weight = centered_value(p, word, i);
        sum = sum ? multiply_add(x, weight, sum) : mul(x, weight);
    }
    return multiply_add(sum, p->scale, total);
}

/* A run of the left operand as i8: an element, the scale, and the elements' sum. */
typedef struct quantized_run {
    expr element, scale, sum;
} quantized_run;

static expr reduce_run(projection *over, loop run, primitive op, expr term) {
    projection_reduce(over, run);
    return stage_fold(over->s, op, rewrite(&over->own, term));
}

/* `x` runs along `run`. The sum is multiplied by `factor`. */
static quantized_run quantize_run(const blocked_product *p, expr x, loop run, expr factor) {
    projection tops = stage_project(p->s->owner, stage_loops(p->s), x);
    expr top = reduce_run(&tops, run, OP_MAX, absolute(x)), steps = number(x, INT8_MAX),
         zero = number(x, 0);
    buffer *scales = stage_result(tops.s, FRIT_F32, divide(top, steps));
    buffer *inverses =
        stage_result(tops.s, FRIT_F32, choose(equal(top, zero), zero, divide(steps, top)));
    stage_insert(tops.s, p->s, p->out);
    expr element = stored(p, cast(round_even(mul(x, load(inverses, tops.index))), FRIT_I8), run);
    projection totals = stage_project(p->s->owner, stage_loops(p->s), element);
    buffer *sums = stage_result(
        totals.s, FRIT_I32, mul(reduce_run(&totals, run, OP_ADD, cast(element, FRIT_I32)), factor));
    stage_insert(totals.s, p->s, p->out);
    return (quantized_run){element, load(scales, tops.index), load(sums, totals.index)};
}

static expr step_in_integers(blocked_product *p, expr total, frit_dtype part) {
    expr number, word = weight_word(p, &number),
                 zero = cast(is_constant(p->zero) ? p->zero : p->zero->args[0], FRIT_I32);
    int count = p->within.end->low % QUANTIZED_RUN ? SHORTEST_BLOCK : QUANTIZED_RUN,
        fields = 8 / p->bits;
    expr turn = step_by(p, count), length = integer(turn, count);
    loop run = loop_over(length);
    quantized_run x = quantize_run(p, within_block(p, p->left, add(mul(turn, length), run.axis)),
                                   run, is_constant(zero) ? negate(zero) : integer(zero, -1));
    expr sum = is_constant(zero) ? x.sum : mul(x.sum, zero);
    for (int i = 0; i < count / 4; i++) {
        expr weights = substitute(word, number, plus(times(turn, count / 4 / fields), i / fields)),
             bytes[4];
        weights = shift_right(weights, integer(word, (int64_t)(i % fields) * p->bits));
        weights = both(weights, integer(word, ((INT64_C(1) << p->bits) - 1) * 0x01010101));
        for (int j = 0; j < 4; j++)
            bytes[j] = word_part(part, substitute(x.element, run.axis, integer(turn, 4 * i + j)));
        sum =
            dot_words(part, weights, join(join(bytes[0], bytes[1]), join(bytes[2], bytes[3])), sum);
    }
    return multiply_add(cast(sum, FRIT_F32), mul(x.scale, p->scale), total);
}

typedef struct decoding {
    frit_dtype part;
    const bool *constant;
} decoding;

static void decode_in_step(stage *s, stage_list *out, const void *context) {
    const decoding *self = context;
    frit_dtype part = self->part;
    blocked_product p = {s, out};
    contraction product;
    if (s->axes.count + 4 > FRIT_MAX_RANK || !as_contraction(s, &product) ||
        product.right->type != FRIT_F32 ||
        !(find_blocks(s, product, &p) || split_into_blocks(s, product, self->constant, &p)))
        return;
    bool in_integers = s->may_quantize && has_whole_zero(&p) && (part == FRIT_U8 || p.bits < 8);
    if (part == FRIT_I16) part = FRIT_U8;
    expr total = s->accumulators.at[0].value;
    s->accumulators.at[0].step =
        in_integers ? step_in_integers(&p, total, part) : step_in_floats(&p, total);
    s->decodes = true;
}

void decode_blocked_weights(routine *r, frit_dtype part) {
    routine_expand(r, decode_in_step, &(decoding){part, find_constant_buffers(r)});
    routine_prune(r);
}
