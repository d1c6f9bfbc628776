/* Adding a step's tokens to a cache, which may slide and may be quantised. */
#include "ops/grouped_cache.h"

#include "ops/quantize.h"

/* ---- Lengths ---- */

/* Ends the stage with a number of tokens, which the input `source` gave. */
static buffer *end_within(stage *s, const char *source, expr count, expr lowest, expr highest) {
    const char *message = arena_format(
        s->owner->memory, "%s gives a sequence " DETAIL " tokens; expected " DETAIL " to " DETAIL,
        source);
    count = checked(both(less_equal(lowest, count), less_equal(count, highest)), count, message,
                    (details){{count, lowest, highest}});
    return stage_end(s, FRIT_I64, cast(count, FRIT_I64));
}

static buffer *valid_counts(const op_call *call, expr batch, expr tokens) {
    if (!call->in[CACHED_KEYS] || !attribute_int(call, "causal"))
        REJECT(call, "input \"query_seqlens\" needs a past and attribute \"causal\"");
    const buffer *given = input_as(call, QUERY_LENGTHS, (dims){1, {batch}});
    stage *s = stage_begin(call->r, given->shape);
    return end_within(s, "query_seqlens", integer_at(given, s->index.at[0]), zero_like(tokens),
                      tokens);
}

static buffer *valid_lengths(const op_call *call, expr batch, progress step) {
    const buffer *last_keys = input_as(call, LAST_KEYS, (dims){1, {batch}}),
                 *cache = call->in[CACHED_KEYS];
    stage *s = stage_begin(call->r, last_keys->shape);
    expr fresh = new_count(step, s);
    expr highest = step.stride ? step.total
                   : cache     ? minimum(step.total, add(cache->shape.at[TOKEN], fresh))
                               : fresh;
    return end_within(s, "seqlens_k", plus(integer_at(last_keys, s->index.at[0]), 1),
                      choose(step.is_prompt, zero_like(fresh), fresh), highest);
}

static void let_slide(const op_call *call, progress *step) {
    if (!call->in[CACHED_KEYS]) REJECT(call, "a sliding cache needs a past");
    expr window = size_attribute(call, "local_window_size", 1);
    step->capacity = call->in[CACHED_KEYS]->shape.at[TOKEN];
    require(call->r, less_equal(window, step->capacity),
            "the cache holds " DETAIL " tokens, but the window is " DETAIL,
            (details){{step->capacity, window}});
    step->stride = at_least_one(plus(sub(step->capacity, window), 1));
}

progress progress_of(const op_call *call, dims queries) {
    routine *r = call->r;
    progress step = {queries.at[TOKEN], size_input(call, TOTAL_LENGTH)};
    if (attribute_int(call, "sliding_window_cache")) let_slide(call, &step);
    if (call->in[QUERY_LENGTHS]) step.counts = valid_counts(call, queries.at[BATCH], step.tokens);
    if (!step.stride || !step.counts)
        require(r, less_equal(step.tokens, step.total),
                "total_sequence_length is " DETAIL ", but " DETAIL " tokens are new",
                (details){{step.total, step.tokens}});
    step.is_prompt = step.counts ? bool_constant(r->pool, false) : equal(step.tokens, step.total);
    step.lengths = valid_lengths(call, queries.at[BATCH], step);
    return step;
}

expr new_count(progress step, const stage *s) {
    return step.counts ? integer_at(step.counts, s->index.at[BATCH]) : step.tokens;
}

expr full_length(progress step, const stage *s) {
    return integer_at(step.lengths, s->index.at[BATCH]);
}

expr past_length(progress step, const stage *s) {
    expr past = sub(full_length(step, s), new_count(step, s));
    return maximum(past, zero_like(past));
}

/* How many tokens of a sequence of this length have left the cache. */
static expr dropped(progress step, expr length) {
    if (!step.stride) return zero_like(length);
    expr excess = maximum(sub(length, step.capacity), zero_like(length));
    return mul(ceil_div(excess, step.stride), step.stride);
}

expr first_cached(progress step, const stage *s) { return dropped(step, past_length(step, s)); }

/* ---- Quantised caches ---- */

enum { NOT_QUANTISED, PER_TENSOR, PER_CHANNEL };

/* Two values of 4 bits share a byte, the first in its low half. Each is stored plus 8. */
enum { NIBBLE = 16, NIBBLE_ZERO = 8 };

typedef struct encoding {
    const buffer *scale; /* broadcasts to the heads; NULL if they are kept as floats */
    bool in_nibbles;
} encoding;

static encoding encoding_of(const op_call *call, int input, const buffer *fresh) {
    routine *r = call->r;
    int scales = input - CACHED_KEYS + KEY_SCALE;
    int64_t kind = attribute_int(call, input == CACHED_KEYS ? "k_quant_type" : "v_quant_type");
    const char *name = call->def->inputs[scales].name;
    if (kind == NOT_QUANTISED) return (encoding){0};
    if (!call->in[scales]) REJECT(call, "a quantised cache needs input \"%s\"", name);
    int64_t bits = attribute_int(call, "kv_cache_bit_width");
    if (bits != 4 && bits != 8)
        REJECT(call, "attribute \"kv_cache_bit_width\" is %" PRId64 "; expected 4 or 8", bits);
    dims shape =
        kind == PER_TENSOR ? (dims){0} : collapsed(r, fresh->shape, 1u << BATCH | 1u << TOKEN);
    return (encoding){input_as(call, scales, shape), bits == 4};
}

static buffer *encoded(buffer *x, encoding form) {
    if (!form.scale) return x;
    buffer *steps = quantized(x, form.scale, NULL, form.in_nibbles ? FRIT_I4 : FRIT_I8);
    if (!form.in_nibbles) return steps;
    routine *r = x->owner;
    expr pairs = equal_share(r, x->shape.at[FEATURE], size_of(r, 2), "features of a head");
    stage *s = stage_begin(r, dims_with(x->shape, FEATURE, pairs));
    expr halves[2];
    for (int i = 0; i < 2; i++) {
        dims place = dims_with(s->index, FEATURE, plus(times(s->index.at[FEATURE], 2), i));
        halves[i] = plus(cast(load(steps, place), FRIT_I32), NIBBLE_ZERO);
    }
    return stage_end(s, FRIT_U8, cast(add(halves[0], times(halves[1], NIBBLE)), FRIT_U8));
}

static buffer *nibbles_apart(const buffer *bytes, expr features) {
    routine *r = bytes->owner;
    stage *s = stage_begin(r, dims_join(r, bytes->shape, (dims){1, {size_of(r, 2)}}));
    expr byte = cast(load(bytes, dims_part(s->index, 0, 4)), FRIT_U32),
         base = integer(byte, NIBBLE);
    expr half = choose(is_zero(s->index.at[4]), rem(byte, base), divide(byte, base));
    buffer *steps = stage_end(s, FRIT_I8, cast(plus(cast(half, FRIT_I32), -NIBBLE_ZERO), FRIT_I8));
    return reshaped(steps, dims_with(bytes->shape, FEATURE, features));
}

static buffer *decoded(buffer *stored, encoding form, const buffer *like) {
    if (!form.scale) return stored;
    if (form.in_nibbles) stored = nibbles_apart(stored, like->shape.at[FEATURE]);
    return dequantized(stored, form.scale, NULL, like->dtype);
}

/* ---- Rows ---- */

/* The past of each entry, then its new tokens, then zeros. If it `slides`, it lacks the rows that
 * this step drops. */
static buffer *joined(const buffer *past, const buffer *fresh, progress step, expr rows,
                      bool slides) {
    stage *s = stage_begin(fresh->owner, dims_with(fresh->shape, TOKEN, rows));
    expr first = first_cached(step, s), row = s->index.at[TOKEN];
    if (slides) row = add(row, sub(dropped(step, full_length(step, s)), first));
    expr token = sub(add(first, row), past_length(step, s));
    expr value = zero_unless(in_range(token, new_count(step, s)),
                             load(fresh, dims_with(s->index, TOKEN, token)));
    if (past && !is_number(past->shape.at[TOKEN], 0))
        value =
            choose(is_negative(token),
                   guarded(load(past, dims_with(s->index, TOKEN, row)), is_negative(token)), value);
    return stage_end(s, fresh->dtype, value);
}

cache_update cache_with(const op_call *call, int input, buffer *fresh, progress step) {
    encoding form = encoding_of(call, input, fresh);
    const buffer *past = call->in[input], *stored = encoded(fresh, form);
    expr rows = step.total;
    if (past) {
        refuse_if(call, DTYPE_BIT(past->dtype) & FLOAT8S, "a cache of 8-bit floats");
        if (past->dtype != stored->dtype)
            REJECT(call, "input \"%s\" is %s; expected %s", call->def->inputs[input].name,
                   dtype_name(past->dtype), dtype_name(stored->dtype));
        for (int axis = 0; axis < 4; axis++)
            if (axis != TOKEN) matching_size(past, axis, stored, axis);
        rows = maximum(rows, matching_size(call->in[CACHED_KEYS], TOKEN, past, TOKEN));
    }
    buffer *present = joined(past, stored, step, step.stride ? step.capacity : rows, step.stride);
    /* The first queries of a step still see what it drops. */
    buffer *seen = step.stride ? joined(past, stored, step, add(step.capacity, step.tokens), false)
                               : part_along(present, TOKEN, zero_like(rows), step.total);
    return (cache_update){present, decoded(seen, form, fresh)};
}
