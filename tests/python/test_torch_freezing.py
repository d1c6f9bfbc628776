"""Weights are packed once, and are never stale."""

import copy
import gc
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from torch_helpers import close, compiled, models  # noqa: F401

X = torch.linspace(-1, 1, 64).reshape(4, 16)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16)
        self.register_buffer("shift", torch.randn(16))

    def forward(self, x):
        return self.second(self.first(x).relu()) + self.shift


def check(run, module):
    with torch.no_grad():
        close(run(X), copy.deepcopy(module)(X))


def is_frozen(model):
    return len(model().get_inputs()) == 1


def optimise(module, wrap):
    for weight in module.parameters():
        weight.grad = torch.ones_like(weight)
    wrap(torch.optim.SGD(module.parameters(), lr=0.1).step)()


CHANGES = {
    "in place": lambda m: m.first.weight.detach().mul_(2),
    "through data": lambda m: m.first.weight.data[3].add_(1),
    "new data": lambda m: setattr(m.first.weight, "data", torch.randn(16, 16)),
    "new parameter": lambda m: setattr(m.first, "weight", nn.Parameter(torch.randn(16, 16))),
    "buffer": lambda m: m.shift.neg_(),
    "state dict": lambda m: m.load_state_dict(Network().state_dict()),
    "optimiser": lambda m: optimise(m, lambda step: step),
    "compiled optimiser": lambda m: optimise(m, compiled),
    "numpy": lambda m: m.first.weight.detach().numpy().__imul__(2),
    "shared memory": lambda m: m.share_memory().first.weight.data.add_(1),
    "tied": lambda m: setattr(m.second, "weight", m.first.weight) or m.first.weight.data.add_(1),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_seen(change, models):  # noqa: F811
    module = Network()
    run = compiled(module)
    for _ in range(3):
        check(run, module)
    assert len(models) == 1 and is_frozen(models[0])
    for _ in range(2):
        CHANGES[change](module)
        check(run, module)


def test_a_numpy_view_from_before_is_followed(models):  # noqa: F811
    module = Network()
    view, run = module.first.weight.detach().numpy(), compiled(module)
    for _ in range(3):
        view *= 2
        check(run, module)
    assert len(models) == 1


def test_a_buffer_that_is_always_new_packs_nothing_again(models):  # noqa: F811
    module = Network()
    run, kept = compiled(module), []
    for _ in range(4):
        kept.append(np.random.default_rng().random(16, np.float32))
        module.shift = torch.from_numpy(kept[-1])
        check(run, module)
    assert len(models) == 1


def test_modules_of_one_class_keep_their_own_weights(models):  # noqa: F811
    first = Network()
    modules = first, Network(), copy.deepcopy(first)
    runs = list(map(compiled, modules))
    for _ in range(2):
        for run, module in zip(runs, modules, strict=True):
            check(run, module)
    assert len(models) == 3 and all(map(is_frozen, models))
    first.first.weight.data.zero_()
    for run, module in zip(runs, modules, strict=True):
        check(run, module)
    assert len(models) == 4


def test_a_change_is_seen_by_each_graph_that_has_the_weight():
    module = Network()
    runs = compiled(module), compiled(lambda x: module(x * 1))
    for _ in range(2):
        for run in runs:
            check(run, module)
        module.first.weight.data.add_(1)


def by_torch(path):
    torch.save(Network().state_dict(), path)
    return torch.load(path, mmap=True)


def by_safetensors(path):
    safetensors.torch.save_file(Network().state_dict(), path)
    return safetensors.torch.load_file(path)


@pytest.mark.parametrize("load", [by_torch, by_safetensors])
def test_a_mapped_checkpoint(load, tmp_path, models):  # noqa: F811
    module, state = Network(), load(tmp_path / "weights")
    module.load_state_dict(state, assign=True)
    run = compiled(module)
    for _ in range(2):
        check(run, module)
        assert is_frozen(models[-1])
        state["first.weight"].add_(1)


def test_inference_mode(models):  # noqa: F811
    with torch.inference_mode():
        module = Network()
        run = compiled(module)
        for _ in range(2):
            check(run, module)
            check(run, module)
            assert is_frozen(models[-1])
            module.first.weight.add_(1)
    assert len(models) == 2


def test_weights_that_keep_changing_are_no_longer_packed(models):  # noqa: F811
    module = Network()
    run = compiled(module)
    for _ in range(30):
        module.first.weight.data.add_(0.01)
        check(run, module)
    assert len(models) == 3


def test_a_frozen_layer_is_packed_once_while_others_train(models):  # noqa: F811
    module = Network()
    module.second.requires_grad_(False)
    run, optimiser = compiled(module), torch.optim.SGD(module.first.parameters(), lr=0.1)
    for _ in range(4):
        y = run(X)
        close(y, module(X))
        y.sum().backward()
        optimiser.step()
    assert len(models) == 2
    assert len(models[0]().get_inputs()) == 3


def test_freezing_can_be_turned_off(models):  # noqa: F811
    module = Network()
    check(compiled(module, options={"freeze": False}), module)
    assert not is_frozen(models[0])


def test_packed_weights_go_with_their_module(models):  # noqa: F811
    keeper, module = Network(), Network()
    check(compiled(keeper), keeper)
    check(compiled(module), module)
    weight = weakref.ref(module.first.weight.untyped_storage())
    del module
    gc.collect()
    assert weight() is None and models[1]() is None and models[0]() is not None
