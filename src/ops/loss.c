/* Losses and their gradients. */
#include "ops/common.h"

/* The loss of each row of logits, and its gradient, for one right class a row. */
static void lower_sparse_cross_entropy(op_call *call) {
    routine *r = call->r;
    buffer *logits = call->in[0], *labels = call->in[1];
    require_rank(call, 0, 2, 2);
    require_rank(call, 1, 1, 1);
    expr rows = matching_size(logits, 0, labels, 0), classes = logits->shape.at[1];
    buffer *peak = folded(logits, 2, OP_MAX);
    stage *s = stage_begin(r, logits->shape);
    buffer *powers =
        stage_end(s, peak->dtype, exponential(sub(load_at(s, logits), load_at(s, peak))));
    buffer *total = folded(powers, 2, OP_ADD);

    s = stage_begin(r, (dims){1, {rows}});
    expr label = cast(load(labels, s->index), DTYPE_INDEX);
    label = checked(in_range(label, classes), zero_unless(in_range(label, classes), label),
                    "the label of row " DETAIL " is " DETAIL ", but there are " DETAIL " classes",
                    (details){{s->index.at[0], label, classes}});
    buffer *right = stage_end(s, FRIT_I64, cast(label, FRIT_I64));

    s = stage_begin(r, (dims){1, {rows}});
    dims row = {2, {s->index.at[0], size_of(r, 0)}};
    expr chosen = load(logits, dims_with(row, 1, load_index(right, s->index, classes)));
    give(call,
         stage_end(s, call->dtype, sub(logarithm(load(total, row)), sub(chosen, load(peak, row)))));

    s = stage_begin(r, logits->shape);
    expr share = divide(load_at(s, powers), load_at(s, total));
    expr hit = equal(cast(load(right, dims_part(s->index, 0, 1)), DTYPE_INDEX), s->index.at[1]);
    give(call, stage_end(s, call->dtype, sub(share, cast(hit, share->type))));
}

const op_def loss_ops[] = {
    {"SparseSoftmaxCrossEntropyWithLogits", .domain = "frit",
     .inputs = {{"features"}, {"labels", INDICES}}, .outputs = {"loss", "backprop"},
     .types = FLOATS, .lower = lower_sparse_cross_entropy},
    {0},
};
