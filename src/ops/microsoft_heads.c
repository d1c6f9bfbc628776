/* Splitting inputs into heads, and scoring them. */
#include "ops/microsoft_heads.h"

buffer *heads_first(buffer *x, expr count) { return heads_swapped(heads_apart(x, count)); }

/* The next `width` features, from `*first` on. */
static buffer *next_part(buffer *packed, expr *first, expr width) {
    buffer *part = part_along(packed, packed->shape.rank - 1, *first, width);
    *first = add(*first, width);
    return part;
}

heads unpacked(buffer *packed, const expr widths[3]) {
    expr found = packed->shape.at[packed->shape.rank - 1], first = zero_like(found);
    expr wanted = add(add(widths[0], widths[1]), widths[2]);
    require(packed->owner, equal(found, wanted),
            "queries, keys and values are packed in " DETAIL " features; expected " DETAIL,
            (details){{found, wanted}});
    heads parts;
    parts.queries = next_part(packed, &first, widths[0]);
    parts.keys = next_part(packed, &first, widths[1]);
    parts.values = next_part(packed, &first, widths[2]);
    return parts;
}

buffer *scores_of(const op_call *call, heads all) {
    matching_size(all.keys, HEAD, all.values, HEAD);
    return scaled_scores(call, all.queries, all.keys, attribute_float(call, "scale") != 0);
}

buffer *biased_scores(buffer *scores, const buffer *bias) {
    return bias ? changed_by(scores, add, bias) : scores;
}

buffer *end_hiding(stage *s, const buffer *scores, expr seen, double hidden) {
    expr score = load_at(s, scores);
    return stage_end(s, scores->dtype, choose(seen, score, number(score, hidden)));
}
