"""Steps of optimisers, and the other operators on variables."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import frit
from bench.operator_cases.case import (
    Call,
    Case,
    Fixed,
    Variable,
    in_domain,
    node,
    normal,
    unit,
)

RATE, MOMENTUM, BETA2, EPSILON, DECAY, L1, L2, STEP = 0.1, 0.9, 0.999, 1e-6, 0.1, 0.01, 0.02, 3
SETTINGS = {
    "lr": RATE, "alpha": RATE, "momentum": MOMENTUM, "rho": MOMENTUM, "beta1": MOMENTUM,
    "beta2": BETA2, "beta1_power": MOMENTUM**STEP, "beta2_power": BETA2**STEP, "epsilon": EPSILON,
    "weight_decay": DECAY, "l1": L1, "l2": L2, "l2_shrinkage": DECAY, "lr_power": -0.5,
}  # fmt: skip
SEVERAL = 8
STEPS = [torch.tensor(float(STEP))] * SEVERAL
Lists = list[Any]


# Each of these takes a list of tensors for each variable, and then the list of gradients.
def adam(
    var: Lists,
    m: Lists,
    v: Lists,
    grad: Lists,
    decay: float = 0,
    epsilon: float = EPSILON / (1 - BETA2**STEP) ** 0.5,
) -> None:
    """By default with TensorFlow's place for epsilon."""
    torch._fused_adamw_(
        var, grad, m, v, [], STEPS[: len(var)], lr=RATE, beta1=MOMENTUM, beta2=BETA2,
        weight_decay=decay, eps=epsilon, amsgrad=False, maximize=False,
    )  # fmt: skip


def adagrad(var: Lists, accum: Lists, grad: Lists, epsilon: float = 0) -> None:
    torch._fused_adagrad_(
        var, grad, accum, STEPS[: len(var)], lr=RATE, lr_decay=0, weight_decay=0, eps=epsilon,
        maximize=False,
    )  # fmt: skip


def sgd(var: Lists, accum: Lists, grad: Lists, decay: float = 0) -> None:
    torch._fused_sgd_(
        var, grad, accum, weight_decay=decay, momentum=MOMENTUM, lr=RATE, dampening=0,
        nesterov=False, maximize=False, is_first_step=False,
    )  # fmt: skip


def rms_prop(*lists: Lists) -> None:
    for var, *centred, ms, mom, grad in zip(*lists, strict=True):
        spread = ms.mul_(MOMENTUM).addcmul_(grad, grad, value=1 - MOMENTUM) + EPSILON
        for mg in centred:
            spread.addcmul_(mg.lerp_(grad, 1 - MOMENTUM), mg, value=-1)
        var.sub_(mom.mul_(MOMENTUM).addcdiv_(grad, spread.sqrt_(), value=RATE))


def ftrl(*lists: Lists, shrinkage: float = 0) -> None:
    for var, accum, linear, grad in zip(*lists, strict=True):
        before, after = accum.sqrt(), accum.addcmul_(grad, grad).sqrt()
        if shrinkage:
            linear.add_(var, alpha=2 * shrinkage)
        linear.add_(grad).addcmul_(before.sub_(after), var, value=1 / RATE)
        torch.div(functional.softshrink(linear, L1), after.div_(-RATE).sub_(2 * L2), out=var)


RULES: dict[str, Callable[..., Any]] = {
    "GradientDescent": partial(torch._foreach_sub_, alpha=RATE),
    "Momentum": sgd,
    "SGD": partial(sgd, decay=DECAY),
    "Adagrad": adagrad,
    "AdagradV2": partial(adagrad, epsilon=EPSILON),
    "Adam": adam,
    "AdamW": partial(adam, decay=DECAY, epsilon=EPSILON),
    "RMSProp": rms_prop,
    "CenteredRMSProp": rms_prop,
    "Ftrl": ftrl,
    "FtrlV2": partial(ftrl, shrinkage=DECAY),
}


def in_place(rule: Callable[..., Any], count: int, *inputs: Any) -> Call:
    tensors = [given for given in inputs if torch.is_tensor(given)]
    return partial(rule, *(tensors[at : at + count] for at in range(0, len(tensors), count)))


def on_copies(
    rule: Callable[..., Any], _rate: Any, _step: Any, var: Any, grad: Any, *slots: Any
) -> Any:
    copies = [given.clone() for given in (var, *slots)]
    rule(*([copy] for copy in copies), [grad])
    return copies


def optimizers(r: int, c: int) -> dict[str, Case]:
    x, grad, positive = normal(r, c), normal(r, c), 1 + unit(r, c)
    operators = {each["name"]: each for each in frit.registry()["operators"]}

    def settings(ports: list[str]) -> list[Any]:
        values = (SETTINGS.get(port.rstrip("?")) for port in ports)
        return [None if value is None else Fixed(np.float32(value)) for value in values]

    made = {}
    for name, rule in RULES.items():
        single, multiple = operators[f"Apply{name}"], operators[f"MultiApply{name}"]
        slots = [positive if port in ("accum", "v", "ms") else x / 8 for port in single["outputs"]]
        inputs = [*map(Variable, slots), *settings(single["inputs"][len(slots) :])]
        inputs[single["inputs"].index("delta" if "delta" in single["inputs"] else "grad")] = grad
        made[f"frit.Apply{name}"] = node(*inputs, outputs=0).beside_prepared(
            partial(in_place, rule, 1)
        )
        parts = [Variable(part) for slot in slots for part in np.split(slot, SEVERAL)]
        made[f"frit.MultiApply{name}"] = node(
            *settings(multiple["inputs"][:-1]), *parts, *np.split(grad, SEVERAL), outputs=0
        ).beside_prepared(partial(in_place, rule, SEVERAL))
    first = RATE, STEP, x, grad
    return made | in_domain(
        "ai.onnx.preview.training",
        {
            "Adagrad": node(*first, positive, outputs=2, epsilon=EPSILON).beside(
                partial(on_copies, RULES["AdagradV2"])
            ),
            "Adam": node(
                *first, x / 4, positive, outputs=3, alpha=MOMENTUM, beta=BETA2, epsilon=EPSILON
            ).beside(partial(on_copies, adam)),
            "Momentum": node(
                *first,
                positive,
                outputs=2,
                alpha=MOMENTUM,
                beta=1.0,
                norm_coefficient=0.0,
                mode="standard",
            ).beside(partial(on_copies, sgd)),
        },
    )


def assignments(r: int, c: int) -> dict[str, Case]:
    variable = Variable(normal(r, c))
    update = node(variable, normal(r, c), outputs=0)
    return in_domain(
        "frit",
        {
            "Assign": update.beside(torch.Tensor.copy_),
            "AssignAdd": update.beside(torch.Tensor.add_),
            "AssignSub": update.beside(torch.Tensor.sub_),
            "ReadVariable": node(variable).beside(torch.clone),
        },
    )
