"""Optimiser steps on variables, against torch.optim; FTRL against its formula."""

from functools import partial

import numpy as np
import pytest
from torch import optim

import frit
from autograd import tensor
from onnx_models import assert_agrees, check_refused, exact, one_node, sample

F32 = np.float32
SHAPES = [(3, 5), (67,), (7, 3, 3, 3), (130, 131), (0, 2)]
LR, BETAS, EPS, DECAY = 0.125, (0.75, 0.875), 2**-6, 0.25


class Ftrl:
    def __init__(self, parameters, power, shrinkage=0):
        self.power, self.shrinkage = power, shrinkage
        self.state = [(p, p.new_ones(p.shape), p.new_zeros(p.shape)) for p in parameters]

    def step(self):
        for p, accum, linear in self.state:
            before = accum**-self.power
            accum += p.grad**2
            after = accum**-self.power
            linear += p.grad + 2 * self.shrinkage * p - (after - before) / LR * p
            p.copy_(-linear.sign() * (linear.abs() - 0.5).relu() / (after / LR + 2 * DECAY))


class TensorFlowRMSProp:
    def __init__(self, parameters):
        self.state = [(p, p.new_zeros(p.shape), p.new_zeros(p.shape)) for p in parameters]

    def step(self):
        for p, squares, momentum in self.state:
            squares.copy_(0.75 * squares + 0.25 * p.grad**2)
            momentum.copy_(0.5 * momentum + LR * p.grad / (squares + EPS).sqrt())
            p -= momentum


def adam(t, *decay, epsilon=EPS):
    return [BETAS[0] ** (t + 1), BETAS[1] ** (t + 1), LR, *decay, *BETAS, epsilon], []


SGD, RMS = partial(optim.SGD, lr=LR), partial(optim.RMSprop, lr=LR, alpha=0.75, eps=EPS)
ADAM = {"lr": LR, "betas": BETAS, "eps": EPS, "weight_decay": DECAY}
RMS_SETTINGS = ([LR, 0.75, 0.5, EPS], [])

# Operator, attributes, initial states, settings before and after the gradient, reference.
RULES = [
    ("GradientDescent", {}, [], ([LR], []), SGD),
    ("Momentum", {}, [0], ([LR], [0.5]), partial(SGD, momentum=0.5)),
    (
        "SGD",
        {},
        [0],
        lambda t: ([LR], [0.5, 0.25, DECAY, np.int64(t)]),
        partial(SGD, momentum=0.5, dampening=0.25, weight_decay=DECAY),
    ),
    (
        "SGD",
        {"use_nesterov": 1},
        [0],
        ([LR], [0.5, None, DECAY, None]),
        partial(SGD, momentum=0.5, nesterov=True, weight_decay=DECAY),
    ),
    (
        "Adam",
        {},
        [0, 0],
        lambda t: adam(t, epsilon=EPS * (1 - BETAS[1] ** (t + 1)) ** 0.5),
        partial(optim.Adam, lr=LR, betas=BETAS, eps=EPS),
    ),
    ("AdamW", {}, [0, 0], lambda t: adam(t, DECAY), partial(optim.AdamW, **ADAM)),
    ("AdamW", {"decoupled": 0}, [0, 0], lambda t: adam(t, DECAY), partial(optim.Adam, **ADAM)),
    (
        "Adagrad",
        {},
        [1],
        ([LR], []),
        partial(optim.Adagrad, lr=LR, initial_accumulator_value=1, eps=0),
    ),
    ("AdagradV2", {}, [0], ([LR, EPS], []), partial(optim.Adagrad, lr=LR, eps=EPS)),
    ("RMSProp", {}, [0, 0], RMS_SETTINGS, TensorFlowRMSProp),
    ("RMSProp", {"epsilon_outside": 1}, [0, 0], RMS_SETTINGS, partial(RMS, momentum=0.5)),
    (
        "CenteredRMSProp",
        {"epsilon_outside": 1},
        [0, 0, 0],
        RMS_SETTINGS,
        partial(RMS, momentum=0.5, centered=True),
    ),
    ("Ftrl", {}, [1, 0], ([], [LR, 0.5, DECAY, -0.5]), partial(Ftrl, power=-0.5)),
    (
        "FtrlV2",
        {},
        [1, 0],
        ([], [LR, 0.5, DECAY, 0.125, -0.75]),
        partial(Ftrl, power=-0.75, shrinkage=0.125),
    ),
]


def train(rule, as_list, dtype, shapes, **options):
    """Checks three steps, and gives the session."""
    name, attributes, slots, settings, reference = rule
    settings_at = settings if callable(settings) else lambda _: settings

    def feed_at(t):
        before, after = settings_at(t)
        return {
            f"s{i}": dtype(value) if isinstance(value, float) else value
            for i, value in enumerate(before + after)
        }

    g = frit.Graph()
    scalars = [v if v is None else g.input(k, v.dtype, []) for k, v in feed_at(0).items()]
    gradients = [g.input(f"g{i}", dtype, shape) for i, shape in enumerate(shapes)]
    state = [g.variable(f"w{i}", sample(dtype, *shape)) for i, shape in enumerate(shapes)]
    for slot, initial in enumerate(slots):
        for i, shape in enumerate(shapes):
            state.append(g.variable(f"slot{slot}_{i}", np.full(shape, initial, dtype)))
    if as_list:
        g.node(f"MultiApply{name}", *scalars, *state, *gradients, **attributes)
    else:
        split = len(settings_at(0)[0])
        g.node(f"Apply{name}", *state, *scalars[:split], *gradients, *scalars[split:], **attributes)
    session = frit.InferenceSession(g, **options)

    parameters = [tensor(sample(dtype, *shape)) for shape in shapes]
    optimizer = reference(parameters)
    for t in range(3):
        feed = {k: np.array(v) for k, v in feed_at(t).items() if v is not None}
        for i, p in enumerate(parameters):
            feed[f"g{i}"] = sample(dtype, *p.shape, seed=t + 1)
            p.grad = tensor(feed[f"g{i}"])
        session.run(None, feed)
        optimizer.step()
        for i, p in enumerate(parameters):
            assert_agrees(session.variables[f"w{i}"], p.numpy(), dtype, scale=8)
    session.verify()
    return session


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule[0])
def test_a_step_is_one_task_in_place(rule):
    train(rule, True, np.float64, SHAPES[:2], interpret=True)
    for as_list, shapes in (False, SHAPES[1:2]), (True, SHAPES):
        plan = train(rule, as_list, F32, shapes).plan()
        (task,) = plan["tasks"]
        assert {output["place"] for output in task["outputs"]} == {"variable"}
        assert plan["arena_bytes"] == 0


def test_lists_may_hold_scalars_and_narrow_floats():
    train(RULES[1], True, np.float16, [(), (33,), (1,), (9, 2)])


@pytest.mark.parametrize("shapes", [[(64, 64), (4096,)], [(128,), (2, 64)], [(96, 256), (512,)]])
def test_lists_that_divide_into_equal_parts(shapes):
    train(RULES[1], True, F32, shapes)


def test_lists_give_the_same_bits_for_any_number_of_threads():
    one, three = (train(RULES[5], True, F32, [(300, 301), (9,)], threads=n) for n in (1, 3))
    np.testing.assert_equal(dict(one.variables), dict(three.variables))


def test_a_gradient_that_is_a_variable_is_read_as_the_run_found_it():
    g = frit.Graph()
    a, b, c = (sample(F32, 99, 100, seed=seed) for seed in range(3))
    first, second, third = g.variable("a", a), g.variable("b", b), g.variable("c", c)
    node = g.node("MultiApplyGradientDescent", F32(0.5), first, second, third, first)
    g.output("b", node.output(1))
    session = frit.InferenceSession(g)
    assert_agrees(session.run(None, {})[0], b - a / 2)
    for name, wanted in {"a": a - c / 2, "b": b - a / 2, "c": c}.items():
        assert_agrees(session.variables[name], wanted)


def test_onnx_adam_takes_symbolic_lists():
    x, grad, m, v = ([sample(F32, n, seed=seed) ** 2 for n in (17, 67)] for seed in range(4))
    g = frit.Graph()
    feed = {f"x{i}": value for i, value in enumerate(x + grad + m + v)}
    tensors = [g.input(name, F32, [f"n{i % 2}"]) for i, name in enumerate(feed)]
    node = g.node("Adam", F32(LR), np.int64(3), *tensors, alpha=0.5, beta=0.75, epsilon=EPS)
    g.output("y", node.output(1))
    first, second = exact(m[1] + grad[1]) / 2, exact(0.75 * v[1] + 0.25 * grad[1] ** 2)
    wanted = x[1] - LR * (1 - 0.75**3) ** 0.5 / (1 - 0.5**3) * first / (second**0.5 + EPS)
    assert_agrees(frit.InferenceSession(g).run(None, feed)[0], wanted, F32)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(), (2,), (2,)], "has 2 values; expected 3 lists"),
        ([(), (2,), (3,), (2,)], "cannot hold"),
        ([(), (2,), (2,), (3,)], "cannot broadcast"),
        ([(2,), (2,), (2,), (2,)], '"lr" has 2 elements'),
    ],
)
def test_bad_lists(shapes, message):
    inputs = [sample(F32, *shape) for shape in shapes]
    check_refused(one_node("frit.MultiApplyAdagrad", inputs), inputs, message)
