"""ONNX's operators that combine or rank the elements along an axis."""

from functools import partial

import numpy as np
import torch

from bench.operator_cases.case import Case, Fixed, each, node, normal, random, unit, whole


def reductions(r: int, c: int) -> dict[str, Case]:
    x, p, labels = normal(r, c), unit(r, c), whole(c, r)
    pairs = np.transpose(np.divmod(random.permutation(100 * 100)[:200], 100)).ravel().tolist()
    reduce = ["Sum", "Max", "Min", "Mean", "SumSquare", "L1", "L2", "LogSum", "LogSumExp"]
    return {
        **{f"Reduce{name}": node(p, [1]) for name in reduce},
        **{f"Reduce{name} of columns": node(p, [0]) for name in ("Sum", "Max")},
        "ReduceProd": node(1 + x / 100, [1]),
        **each("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization", node(x, axis=1)),
        "CumSum": node(p, 1),
        "LogCumSumExp": node(p, axis=1).beside(partial(torch.logcumsumexp, dim=1)),
        "CumProd": node(1 + x / 100, 1),
        **each(
            "LayerNormalization RMSNormalization SimplifiedLayerNormalization",
            node(x, Fixed(unit(c))),
        ),
        **each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", node(x, labels)),
        "TopK": node(x, [5], outputs=2),
        "Multinomial": node(x, sample_size=4),
        "Unique": node(whole(1000, r * c // 8), outputs=4),
        "NonZero": node(x > 0),
        "Compress": node(x, normal(r) > 0, axis=0),
        "TfIdfVectorizer": node(
            whole(100, r, c // 8),
            mode="TF",
            min_gram_length=1,
            max_gram_length=2,
            max_skip_count=0,
            ngram_counts=[0, 100],
            ngram_indexes=range(300),
            pool_int64s=[*range(100), *pairs],
        ),
    }
