/* Several walks go in step and without branches, so that their loads overlap. */
#include "library/forest.h"

#include <math.h>
#include <stdbool.h>

enum { WALKS = 8 };

static void descend(const forest_node nodes[], int32_t leaves, const double *const rows[WALKS],
                    int32_t at[WALKS]) {
    for (int32_t unfinished = -1; unfinished < 0;) {
        unfinished = 0;
#pragma GCC unroll 8
        for (int i = 0; i < WALKS; i++) {
            const forest_node *node = &nodes[at[i]];
            double x = rows[i][node->feature];
            at[i] = node->next[((x >= node->low) & (x <= node->high)) + WAY_MISSING * (x != x)];
            unfinished |= leaves - 1 - at[i];
        }
    }
}

static void count_votes(const forest_vote *vote, const forest_vote *end, forest_aggregate aggregate,
                        double scores[]) {
    for (; vote < end; vote++) {
        double *score = &scores[vote->target];
        if (aggregate <= VOTES_SUM)
            *score += vote->weight;
        else
            *score = (aggregate == VOTES_MIN ? fmin : fmax)(*score, vote->weight);
    }
}

/* All rows go through one tree before the next, which therefore stays in cache. */
static void score_rows(const frit_kernel_run *run, const double *x, int64_t row_count,
                       double *scores) {
    const frit_tensor *in = run->inputs;
    const int32_t *roots = in[FOREST_ROOTS].data, *first_votes = in[FOREST_FIRST_VOTES].data;
    const forest_vote *votes = in[FOREST_VOTES].data;
    forest_aggregate aggregate = *(const forest_aggregate *)run->parameters;
    int64_t trees = in[FOREST_ROOTS].shape[0], features = in[FOREST_X].shape[1];
    int64_t targets = run->outputs->shape[1];
    int32_t leaves = (int32_t)in[FOREST_FIRST_VOTES].shape[0] - 1;
    for (int64_t tree = 0, row = 0; tree < trees;) {
        const double *rows[WALKS];
        double *results[WALKS];
        int32_t at[WALKS];
        int used = 0;
        for (int i = 0; i < WALKS; i++) {
            used += tree < trees;
            at[i] = tree < trees ? roots[tree] : 0;
            rows[i] = x + row * features;
            results[i] = scores + row * targets;
            if (++row < row_count) continue;
            row = 0;
            tree++;
        }
        descend(in[FOREST_NODES].data, leaves, rows, at);
        for (int i = 0; i < used; i++)
            count_votes(votes + first_votes[at[i]], votes + first_votes[at[i] + 1], aggregate,
                        results[i]);
    }
}

const char *forest_scores(const frit_kernel_run *run) {
    const frit_tensor *x = &run->inputs[FOREST_X];
    forest_aggregate aggregate = *(const forest_aggregate *)run->parameters;
    bool sums = aggregate <= VOTES_SUM;
    int64_t targets = run->outputs->shape[1], trees = run->inputs[FOREST_ROOTS].shape[0];
    for (int64_t part = run->begin; part < run->end; part++) {
        int64_t first = part * FOREST_ROWS, rest = x->shape[0] - first;
        int64_t rows = rest < FOREST_ROWS ? rest : FOREST_ROWS;
        double *scores = (double *)run->outputs->data + first * targets;
        for (int64_t i = 0; i < rows * targets; i++) scores[i] = sums ? 0 : NAN;
        score_rows(run, (const double *)x->data + first * x->shape[1], rows, scores);
        for (int64_t i = 0; aggregate != VOTES_SUM && i < rows * targets; i++)
            scores[i] = sums ? scores[i] / (double)trees : isnan(scores[i]) ? 0 : scores[i];
    }
    return NULL;
}
