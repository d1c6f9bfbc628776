"""Inputs that a compiled function changes, and optimisers."""

import re
from functools import partial

import pytest
import torch

from torch_helpers import close, compiled, fallbacks, models  # noqa: F401

LAYOUTS = {
    "dense": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1),
    "sliced": lambda x: x[1:, ::2],
    "offset": lambda x: x[1],
    "lone": lambda x: x[1, 2, 3],
    "empty": lambda x: x[:0],
}


def changes_alike(function, arguments_of, *tensors, **keywords):
    run = compiled(function, fullgraph=True, **keywords)
    ours, theirs = [x.clone() for x in tensors], [x.clone() for x in tensors]
    for _ in range(2):
        close(run(*arguments_of(*ours)), function(*arguments_of(*theirs)))
        close(ours, theirs)


def tasks_of(model):
    return model().plan(loops=True)["tasks"]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_input_is_changed_where_it_lies(layout, dynamic):
    def function(x):
        before = x * 2
        x.mul_(3).add_(1)
        return before, x, x + 1

    changes_alike(function, lambda x: [LAYOUTS[layout](x)], torch.randn(4, 6, 8), dynamic=dynamic)


def swap(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)


def add_then_read(x, y):
    x.add_(1)
    return y * 2


@pytest.mark.parametrize(
    ("function", "arguments_of"),
    [
        (swap, lambda x: (x[0], x[1])),
        (lambda x, y: x.copy_(x @ y), lambda x: (x[0], x[1])),
        (lambda x, y: x.copy_(x.t() + y), lambda x: (x[0], x[1])),
        (lambda x, y: x.copy_(y.double()[0]), lambda x: (x[0], x[1])),
        (add_then_read, lambda x: (x, x)),
        (add_then_read, lambda x: (x[0], x[0].t())),
    ],
)
@pytest.mark.usefixtures("fallbacks")
def test_updates_that_read_what_they_overwrite(function, arguments_of):
    changes_alike(function, arguments_of, torch.randn(2, 40, 40) / 6)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.bfloat16, torch.float64])
def test_assignments_of_every_form(dtype):
    def function(x, y, z, new, places):
        x[places, 1:3] = new[0, :2]
        y[-1, ::3] = 1
        y[2] = x[1]
        z[places, places] = z[0, 0].clone()
        return x[places], z.t().clone()

    tensors = (torch.randint(0, 3, (40, 40)).to(dtype) for _ in range(4))
    changes_alike(
        function, lambda x, y, z, new: (x, y, z.t(), new, torch.tensor([5, -2])), *tensors
    )


def test_an_assignment_out_of_range_is_an_error():
    def function(cache, places):
        cache[:, places] = 1

    cache = torch.zeros(3, 100)
    with pytest.raises(RuntimeError, match="100"):
        compiled(function)(cache, torch.tensor([100]))
    assert not cache.any()


def test_autograd_notices_an_update():
    x, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    loss = (x * weight).sum()
    compiled(lambda x: x.add_(1))(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_lazy_copy_keeps_its_values():
    x = torch.ones(3)
    copy = torch._lazy_clone(x)
    compiled(lambda x: x.add_(1))(x)
    assert (x.tolist(), copy.tolist()) == ([2] * 3, [1] * 3)


def by_index(cache, new, places, position):
    cache.index_copy_(2, places, new)


def by_slice(cache, new, places, position):
    cache[:, :, position : position + 1] = new


def by_selection(cache, new, places, position):
    cache[1, :, position] = new[1, :, 0]


def by_index_in_a_layer(cache, new, places, position):
    cache[1][:, places] = new[1]


@pytest.mark.parametrize("permuted", [False, True])
@pytest.mark.parametrize("write", [by_index, by_slice, by_selection, by_index_in_a_layer])
def test_a_cache_is_written_only_where_it_changes(write, permuted, models):  # noqa: F811
    def step(cache, new, places, position):
        write(cache, new, places, position)
        return cache.sum(2)

    ours = torch.randn(2, 500, 3, 16).transpose(1, 2) if permuted else torch.randn(2, 3, 500, 16)
    theirs, run = ours.clone(), compiled(step, fullgraph=True)
    for position in (3, 4, 499):
        rest = torch.randn(2, 3, 1, 16), torch.tensor([position]), position
        close(run(ours, *rest), step(theirs, *rest), atol=1e-4)
        assert torch.equal(ours, theirs)
    assert len(models) <= 2
    for model in models:
        writers = [x for x in tasks_of(model) if any(y["place"] == "input" for y in x["outputs"])]
        assert len(writers) == 1 and not re.search(r"0\.\.(500|48000)", writers[0]["loops"])
        assert model().plan()["arena_bytes"] < ours.nbytes / 8


OPTIMISERS = {
    "sgd": partial(torch.optim.SGD, momentum=0.9, nesterov=True, weight_decay=0.1),
    "adam": partial(torch.optim.Adam, amsgrad=True, weight_decay=0.1),
    "adamw": torch.optim.AdamW,
}


@pytest.mark.parametrize("foreach", [False, True])
@pytest.mark.parametrize("name", OPTIMISERS)
def test_an_optimiser_passes_once_over_each_parameter(name, foreach, models):  # noqa: F811
    ours = [torch.randn(300, 200), torch.randn(8, 5, 3, 3).to(memory_format=torch.channels_last)]
    sides = ours, [x.clone() for x in ours]
    # PyTorch's Adam refuses a tensor as the rate for lists.
    rate = 0.1 if foreach and name != "sgd" else torch.tensor(0.1)
    own = OPTIMISERS[name](ours, lr=rate, foreach=foreach)
    eager = OPTIMISERS[name](sides[1], lr=rate)
    step = compiled(own.step)
    for turn in range(5):
        for mine, other in zip(*sides, strict=True):
            mine.grad = other.grad = torch.randn_like(mine)
        step()
        eager.step()
        close(*sides)
        if torch.is_tensor(rate):
            rate *= 0.7
        if turn == 1:
            made = len(models)
    assert len(models) == made
    large = [x for x in tasks_of(models[-1]) if "[300,200]" in str([x["inputs"], x["outputs"]])]
    assert len(large) == 1
    assert {each["place"] for each in large[0]["outputs"]} == {"input"}


def test_a_learning_rate_that_is_a_number_compiles_twice(models):  # noqa: F811
    ours, theirs = torch.ones(50), torch.ones(50)
    own, eager = torch.optim.AdamW([ours]), torch.optim.AdamW([theirs])
    step = compiled(own.step)
    for turn in range(6):
        ours.grad = theirs.grad = torch.randn(50)
        own.param_groups[0]["lr"] = eager.param_groups[0]["lr"] = 0.1 / (1 + turn)
        step()
        eager.step()
        close(ours, theirs)
    assert len(models) == 2


def test_operators_on_lists():
    def function(xs, ys):
        scaled = torch._foreach_mul(torch._foreach_abs(xs), [2, 0.5])
        mixed = torch._foreach_lerp(scaled, ys, 0.75)
        return (
            torch._foreach_addcmul(mixed, xs, ys, [1.5, -2]),
            torch._foreach_clamp_max(torch._foreach_pow(scaled, 0.5), 1),
            torch._foreach_norm(xs),
            torch._foreach_sub(xs, ys, alpha=3),
        )

    xs, ys = ([torch.randn(3, 4), torch.randn((), dtype=torch.float64)] for _ in range(2))
    close(compiled(function, fullgraph=True)(xs, ys), function(xs, ys))


def test_batch_norm_keeps_its_running_statistics():
    ours, theirs = torch.nn.BatchNorm2d(3), torch.nn.BatchNorm2d(3)
    run = compiled(ours)
    for x in torch.randn(2, 4, 3, 5, 5):
        close(run(x), theirs(x))
    close(ours.state_dict(), theirs.state_dict())
