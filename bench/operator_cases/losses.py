"""The losses of the domain frit, and their gradients."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.operator_cases.case import (
    Case,
    aten,
    in_domain,
    node,
    normal,
    unit,
    whole,
)

MEAN, NOTHING_IGNORED = 1, -100  # as aten spells them


def losses(r: int, c: int) -> dict[str, Case]:
    x, p, target, labels = normal(r, c), unit(r, c), unit(r, c), whole(c, r)
    one, count = np.array(1, np.float32), r * c
    shares, logs = target / target.sum(1, keepdims=True), np.log(p / p.sum(1, keepdims=True))
    total = torch.tensor(float(r))

    def of_labels(g: Any, x: Any, labels: Any) -> Any:
        return aten.nll_loss_backward(g, x, labels, None, MEAN, NOTHING_IGNORED, total)

    def with_logits(x: Any, shares: Any) -> Any:
        logs = x.log_softmax(1)
        return (logs * shares).sum(1).neg_(), logs.exp_().sub_(shares)

    def with_logits_and_labels(x: Any, labels: Any) -> Any:
        logs = x.log_softmax(1)
        loss = functional.nll_loss(logs, labels, reduction="none")
        return loss, logs.exp_().scatter_(1, labels[:, None], -1.0, reduce="add")

    return in_domain(
        "frit",
        {
            "L1Loss": node(x, target).beside(functional.l1_loss),
            "L1LossGrad": node(one, x, target).beside(
                lambda g, x, t: (x - t).sign_().mul_(g / count)
            ),
            "MSELoss": node(x, target).beside(functional.mse_loss),
            "MSELossGrad": node(one, x, target).beside(
                partial(aten.mse_loss_backward, reduction=MEAN)
            ),
            "HuberLoss": node(x, target).beside(functional.huber_loss),
            "HuberLossGrad": node(one, x, target).beside(
                partial(aten.huber_loss_backward, reduction=MEAN, delta=1.0)
            ),
            "KLDivLoss": node(logs, shares, reduction="batchmean").beside(
                partial(functional.kl_div, reduction="batchmean")
            ),
            "KLDivLossGrad": node(one, logs, shares, reduction="batchmean").beside(
                lambda g, _, t: t * (g / -r)
            ),
            "BinaryCrossEntropy": node(p, target).beside(functional.binary_cross_entropy),
            "BinaryCrossEntropyGrad": node(one, p, target).beside(
                aten.binary_cross_entropy_backward
            ),
            "BinaryCrossEntropyWithLogits": node(x, target).beside(
                functional.binary_cross_entropy_with_logits
            ),
            "BinaryCrossEntropyWithLogitsGrad": node(one, x, target).beside(
                lambda g, x, t: x.sigmoid().sub_(t).mul_(g / count)
            ),
            "NegativeLogLikelihoodLossGrad": node(one, logs, labels).beside(of_labels),
            "SoftmaxCrossEntropyLossGrad": node(one, logs, labels).beside(
                lambda g, y, labels: aten._log_softmax_backward_data(
                    of_labels(g, y, labels), y, 1, y.dtype
                )
            ),
            "SoftmaxCrossEntropyWithLogits": node(x, shares, outputs=2).beside(with_logits),
            "SparseSoftmaxCrossEntropyWithLogits": node(x, labels, outputs=2).beside(
                with_logits_and_labels
            ),
        },
    )
