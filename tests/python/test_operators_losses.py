"""Losses and their gradients, against PyTorch."""

from functools import partial

import numpy as np
import pytest
from torch.nn import functional

from autograd import check_cases, differentiate, tensor
from onnx_models import BF16, check_refused, exact, one_node, sample

F32 = np.float32
MODES = [("none", F32), ("sum", np.float64), ("mean", F32), ("mean", np.float16)]
SHAPES = [(3, 17), (2, 67), (1, 1), (0, 8)]


def shares(dtype, *shape, seed=0):
    return (1 / (1 + np.exp(-sample(np.float64, *shape, seed=seed)))).astype(dtype)


def check_loss(op, function, inputs_of, dtype, **attributes):
    forward, backward = [], []
    for shape in SHAPES:
        x, *others = inputs = inputs_of(shape)
        loss, gradient, slopes = differentiate(
            lambda x, others=others: function(x, *map(tensor, others)), x
        )
        forward.append((inputs, [loss]))
        backward.append(([gradient, *inputs], [slopes]))
    check_cases(f"frit.{op}", forward, dtype, **attributes)
    check_cases(f"frit.{op}Grad", backward, dtype, **attributes)


def with_logits(x, target, weight, positive, reduction):
    return functional.binary_cross_entropy_with_logits(
        x, target, weight, pos_weight=positive, reduction=reduction
    )


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize(("reduction", "dtype"), MODES)
@pytest.mark.parametrize(
    ("op", "function", "make", "weights", "attributes"),
    [
        ("MSELoss", functional.mse_loss, sample, 0, {}),
        ("L1Loss", functional.l1_loss, sample, 0, {}),
        ("HuberLoss", functional.huber_loss, sample, 0, {"delta": 1.5}),
        ("KLDivLoss", functional.kl_div, sample, 0, {}),
        ("BinaryCrossEntropy", functional.binary_cross_entropy, shares, 1, {}),
        ("BinaryCrossEntropyWithLogits", with_logits, sample, 2, {}),
    ],
)
def test_elementwise_losses(op, function, make, weights, attributes, reduction, dtype):
    def inputs_of(shape):
        by_column = [shares(dtype, shape[1], seed=seed) for seed in range(weights)]
        return [make(dtype, *shape), shares(dtype, *shape, seed=1), *by_column]

    options = {"reduction": reduction, **attributes}
    check_loss(op, partial(function, **options), inputs_of, dtype, **options)


def test_divergence_of_logarithms_by_batch():
    function = partial(functional.kl_div, reduction="batchmean", log_target=True)

    def inputs_of(shape):
        return [sample(F32, *shape), -shares(F32, *shape)]

    check_loss("KLDivLoss", function, inputs_of, F32, reduction="batchmean", log_target=1)


@pytest.mark.parametrize(
    ("op", "function", "x", "target"),
    [
        (
            "BinaryCrossEntropy",
            functional.binary_cross_entropy,
            [0, 0, 1, 1, 1e-9],
            [0, 1, 0, 1, 0],
        ),
        (
            "BinaryCrossEntropyWithLogits",
            functional.binary_cross_entropy_with_logits,
            [-200, -200, 200, 200, 0],
            [0, 1, 0, 1, 1],
        ),
        ("L1Loss", functional.l1_loss, [1, 2], [1, 3]),
        ("KLDivLoss", functional.kl_div, [-1, -2], [0, 1]),
    ],
)
def test_losses_at_their_edges(op, function, x, target):
    x, target = F32(x), F32(target)
    loss, gradient, slopes = differentiate(
        lambda x: function(x, tensor(target), reduction="none"), x
    )
    check_cases(f"frit.{op}", [([x, target], [loss])], F32, 0, reduction="none")
    check_cases(f"frit.{op}Grad", [([gradient, x, target], [slopes])], F32, 1, reduction="none")


@pytest.mark.parametrize(("reduction", "dtype"), [*MODES[:3], ("none", BF16)])
@pytest.mark.parametrize(
    ("op", "function", "rest", "ignored"),
    [
        ("NegativeLogLikelihoodLoss", functional.nll_loss, (), -100),
        ("SoftmaxCrossEntropyLoss", functional.cross_entropy, (), 1),
        ("SoftmaxCrossEntropyLoss", functional.cross_entropy, (19,), -1),
    ],
)
def test_class_losses(op, function, rest, ignored, reduction, dtype):
    options = {"reduction": reduction, "ignore_index": ignored}
    forward, backward = [], []
    for rows, classes, step in [(9, 17, 3), (33, 3, 4), (2, 5, 1), (0, 4, 2)]:
        x, weights = sample(dtype, rows, classes, *rest), shares(dtype, classes)
        labels = sample(np.int64, rows, *rest) % classes
        labels[::step] = ignored
        loss, gradient, slopes = differentiate(
            partial(function, target=tensor(labels), weight=tensor(weights), **options), x
        )
        forward.append(([x, labels, weights], [loss]))
        if function is functional.cross_entropy:
            x = tensor(x).log_softmax(1).numpy().astype(dtype)
        backward.append(([gradient, x, labels, weights], [slopes]))
    check_cases(op, forward, dtype, **options)
    check_cases(f"frit.{op}Grad", backward, dtype, **options)


def test_a_plain_mean_over_classes():
    x, labels = sample(F32, 33, 17), sample(np.int32, 33) % 17
    function = partial(functional.cross_entropy, target=tensor(labels).long())
    loss, gradient, slopes = differentiate(function, x)
    logs = F32(tensor(x).log_softmax(1).numpy())
    check_cases("SoftmaxCrossEntropyLoss", [([x, labels], [loss, logs])], F32, symbolic=False)
    backward = [([gradient, logs, labels], [slopes])]
    check_cases("frit.SoftmaxCrossEntropyLossGrad", backward, F32, symbolic=False)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_soft_labels(reduction):
    cases = []
    for shape in SHAPES:
        x, labels = 10 * sample(F32, *shape), exact(shares(F32, *shape))
        labels = F32(labels / labels.sum(1, keepdims=True))
        leaf = tensor(x).requires_grad_()
        loss = functional.cross_entropy(leaf, tensor(labels), reduction=reduction)
        loss.sum().backward()
        cases.append(([x, labels], [loss.detach().numpy(), leaf.grad.numpy()]))
    check_cases("frit.SoftmaxCrossEntropyWithLogits", cases, F32, reduction=reduction)


X = shares(F32, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("SoftmaxCrossEntropyLoss", [X, np.int32([0, 3])], {}, "row 1 is 3, but there are 3"),
        ("NegativeLogLikelihoodLoss", [X, np.int32([-1, 0])], {}, "row 0 is -1"),
        ("NegativeLogLikelihoodLoss", [X, np.int32([0])], {}, "must be equal"),
        ("NegativeLogLikelihoodLoss", [X, np.int32([0, 0]), X[:, 0]], {}, "must be equal"),
        ("frit.BinaryCrossEntropy", [X + 1, X], {}, "from 0 to 1"),
        ("frit.HuberLoss", [X, X], {"delta": 0.0}, "must be above 0"),
        ("frit.MSELoss", [X, X.T], {}, "cannot broadcast"),
        ("frit.MSELossGrad", [X, X, X], {}, "expected one"),
    ],
)
def test_bad_losses(op, inputs, attributes, message):
    check_refused(one_node(op, inputs, **attributes), inputs, message)
