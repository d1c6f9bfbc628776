/* What a stage's loads and stores ask of its schedule. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/build.h"
#include "loop/estimate.h"
#include "target/cuda/schedule.h"

enum { LONGEST_VECTOR = 8, SLIGHT_SHARE = 8 };

expr loops_count(const routine *r, loop_list loops) {
    dims shape = loops_shape(loops);
    for (int d = 0; d < shape.rank; d++) shape.at[d] = maximum(shape.at[d], size_of(r, 0));
    return element_count(r, shape);
}

void make_last(loop_list *loops, expr axis) {
    loop *range = find_loop(*loops, axis), moved = *range;
    REMOVE(*loops, range);
    loops->at[loops->count++] = moved;
}

bool is_multiple(expr index, int of) {
    int count = term_count(index);
    term terms[count];
    terms_of(index, terms);
    for (int i = 0; i < count; i++) {
        expr part = terms[i].product;
        bool picks = part && (part->op == OP_MIN || part->op == OP_MAX);
        if (terms[i].coefficient % of &&
            !(picks && is_multiple(part->args[0], of) && is_multiple(part->args[1], of)))
            return false;
    }
    return true;
}

static double bytes_of(const stage *s, expr access) {
    double bytes = loaded_buffer(access)->local ? 0 : dtype_size(access->type);
    EACH (range, s->axes)
        if (depends_on(access->args[1], range->axis)) bytes *= estimate_loop(range);
    return varies_in(access->args[1], s->reduce) ? bytes * estimate_loops(s->reduce) : bytes;
}

double bytes_along(stage *s, expr axis) {
    expr_list accesses = stage_accesses(s);
    double bytes = 0;
    EACH (access, accesses) {
        expr stride = stride_along((*access)->args[1], axis);
        if (stride && is_number(absolute(stride), 1)) bytes += bytes_of(s, *access);
    }
    return bytes;
}

static bool same_ranges(const stage *s, rewriter *first, rewriter *last) {
    EACH (range, s->reduce)
        if (rewrite(first, range->begin) != rewrite(last, range->begin) ||
            rewrite(first, range->end) != rewrite(last, range->end))
            return false;
    return true;
}

static bool suits_vector(stage *s, loop_list loops, int vector) {
    routine *r = s->owner;
    expr start = times(axis_within(r->pool, NULL, INT64_C(1) << 47), vector);
    rewriter first = {0}, last = {0};
    replace_loops(r, &first, loops, start);
    replace_loops(r, &last, loops, plus(start, vector - 1));
    if (!same_ranges(s, &first, &last)) return false;
    expr_list accesses = stage_accesses(s);
    double largest = 0, together = 0, apart = 0;
    EACH (access, accesses)
        if (bytes_of(s, *access) > largest) largest = bytes_of(s, *access);
    EACH (access, accesses) {
        double bytes = bytes_of(s, *access);
        expr offset = rewrite(&first, (*access)->args[1]);
        expr span = sub(rewrite(&last, (*access)->args[1]), offset);
        /* What each step loads for all lanes at once is saved over and over. */
        if (is_number(span, 0) && varies_in((*access)->args[1], s->reduce) &&
            !find_loop(s->reduce, LAST(loops).axis))
            together += estimate_loops(s->axes) * estimate_loops(s->reduce);
        if (is_number(span, 0) || !bytes) continue;
        bool dense = is_number(span, vector - 1) && is_multiple(offset, vector);
        /* Wider pieces would leave gaps between those of neighbouring threads. */
        if (dense && vector * dtype_size((*access)->type) > VECTOR_BYTES &&
            bytes * SLIGHT_SHARE > largest)
            return false;
        *(dense ? &together : &apart) += bytes;
    }
    return together >= apart;
}

int vector_along(stage *s, loop_list loops) {
    EACH (range, loops)
        if (!is_size(range->begin) || has_op(range->end, OP_LOAD)) return 1;
    int vector = loops.count ? LONGEST_VECTOR : 1;
    while (vector > 1 &&
           (vector > loops_count(s->owner, loops)->high || !suits_vector(s, loops, vector)))
        vector /= 2;
    return vector;
}
