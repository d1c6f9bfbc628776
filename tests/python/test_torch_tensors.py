"""Strides, views and dynamic shapes under torch.compile."""

import mmap

import pytest
import torch
from torch import nn

import frit
from torch_helpers import agrees, close, compiled, fallbacks, models  # noqa: F401

INPUTS = {
    "permuted": lambda n: torch.randn(n, 4, 5).permute(2, 0, 1),
    "sliced": lambda n: torch.randn(n + 2, 9, 7)[1:-1, ::2, 1:5],
    "expanded": lambda n: torch.randn(n, 1, 5).expand(n, 4, 5),
    "windows": lambda n: torch.randn(n + 4).unfold(0, 3, 1),
    "channels last": lambda n: torch.randn(n, 3, 4, 5).to(memory_format=torch.channels_last),
    "lone": lambda n: torch.randn(n)[2],
    "empty": lambda n: torch.randn(n, 0, 3),
    "single": lambda n: torch.randn(1, n, 1).permute(2, 1, 0),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", INPUTS)
def test_inputs_of_any_strides(kind, dynamic):
    def function(x):
        return x.exp() + 1, x.sum(-1)

    run = compiled(function, dynamic=dynamic, fullgraph=True)
    for size in (6, 11):
        x = INPUTS[kind](size)
        close(run(x), function(x), check_stride=kind not in ("empty", "single"))


def test_outputs_lie_as_in_eager_mode():
    def function(x, w):
        y = nn.functional.conv2d(x, w)
        return y, (x * 2).permute(3, 1, 0, 2), (x + 1)[:, 1:, ::2], x.sum(0).expand(2, -1, -1, -1)

    x, w = torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3)
    agrees(function, x, w)
    agrees(function, x.to(memory_format=torch.channels_last), w)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_outputs_share_memory_as_in_eager_mode(requires_grad):
    def function(x):
        y = x * 2
        return x, x[1:], x.clone(), x.clone(), x + 0, y, y, y.t(), y[1], y.detach(), x * 2

    def sharing(tensors):
        storages = [each.untyped_storage().data_ptr() for each in (x, *tensors)]
        return [storages.index(each) for each in storages]

    x = torch.randn(3, 4, requires_grad=requires_grad)
    assert sharing(agrees(function, x)) == sharing(function(x))


@pytest.mark.usefixtures("fallbacks")
def test_as_strided_sees_the_whole_storage():
    def function(x, w):
        y = nn.functional.conv2d(x, w)
        return (x * 2)[1].as_strided((3, 3), (7, 2), 1) + 1, y.as_strided((3, 3), (7, 2)).sin()

    x, w = torch.randn(2, 3, 6, 6), torch.randn(4, 3, 3, 3, requires_grad=True)
    found = agrees(function, x, w)[1]
    close(*(torch.autograd.grad(y.sum(), w) for y in (found, function(x, w)[1])))


def network():
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(128, 16), nn.LayerNorm(16)
    return nn.Sequential(*layers, nn.GELU(), nn.Linear(16, 3))


@pytest.mark.parametrize("training", [False, True])
def test_a_new_batch_size_compiles_nothing(training, models):  # noqa: F811
    module = network()
    run = compiled(module, dynamic=True)

    def results(forward, x):
        y = forward(x)
        return y, training and torch.autograd.grad(y.square().mean(), list(module.parameters()))

    with torch.set_grad_enabled(training):
        for batch in (5, 2, 15, 8):
            x = torch.randn(batch, 3, 6, 6)
            close(results(run, x), results(module, x))
        assert len(models) == 1 + training
        # PyTorch traces a small convolution again from 16 rows on, and anything for one row.
        large = torch.randn(37, 3, 6, 6)
        close(results(run, large), results(module, large))
        assert not any(model().plan()["kernels_compiled"] for model in models[1 + training :])
        close(results(run, x[:1]), results(module, x[:1]))


def test_numbers_are_arguments(models):  # noqa: F811
    def function(x, count, scale):
        return x[:count] * scale + count, x.repeat(count, 1) / x.shape[0], x.shape[0] * count

    run = compiled(function, dynamic=True, fullgraph=True)
    for rows, count, scale in ((9, 3, 0.3), (12, 5, -1.7), (7, 2, 1e6)):
        x = torch.randn(rows, 4)
        close(run(x, count, scale), function(x, count, scale))
    assert len(models) == 1


@pytest.mark.parametrize("counts", [(0, -2, -3), (2, 3, 5)])
@pytest.mark.parametrize("negated", [False, True])
def test_an_integer_says_where_a_slice_starts(counts, negated):
    """As in a language model that keeps its last logits."""

    def function(x, count):
        start = -count if negated else count
        return (x.sin()[:, start:] @ x[0, :4]).cos() * x[:, start, :1, None]

    run = compiled(function, dynamic=True, fullgraph=True)
    for count in counts:
        x = torch.randn(3, 9 + count, 4, requires_grad=True)
        found, expected = run(x, count), function(x, count)
        close(found, expected)
        close(*(torch.autograd.grad(y.sum(), x) for y in (found, expected)))


def test_an_integer_may_turn_negative():
    run, x = compiled(lambda x, n: x * n + n // 2, dynamic=True), torch.arange(4)
    for n in (5, -3, 0, 1 << 40):
        close(run(x, n), x * n + n // 2)


@pytest.mark.usefixtures("fallbacks")
def test_sizes_that_depend_on_data():
    def function(x, count):
        kept = (x * 2)[x > 0]
        ones = torch.ones(count.item())
        return kept.exp() / kept.shape[0], kept.sum(), x.nonzero() + 1, ones.cumsum(0)

    run = compiled(function, fullgraph=True)
    for count, x in enumerate([torch.randn(9), torch.zeros(9), torch.eye(9)[3], torch.ones(9)]):
        close(run(x, torch.tensor(count)), function(x, torch.tensor(count)))


def test_an_index_out_of_range_is_an_error():
    run, table = compiled(nn.functional.embedding), torch.randn(5, 3)
    for index in (5, -1):
        with pytest.raises(RuntimeError, match=r"out of range|outside") as caught:
            run(torch.tensor([0, index]), table)
        assert isinstance(caught.value, frit.Error)
    close(run(torch.tensor([0, 4]), table), table[[0, 4]])


@pytest.mark.parametrize("mapped", [False, True])
def test_unaligned_tensors_are_read_and_updated(mapped, tmp_path):
    room = bytearray(1) + bytes(torch.arange(6.0).numpy())
    if mapped:
        (tmp_path / "weights").write_bytes(room)
        with (tmp_path / "weights").open("rb") as file:
            room = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    x = torch.frombuffer(room, dtype=torch.float32, offset=1)
    run, view = compiled(lambda x: x.mul_(2).sum()), x[1:3]
    assert [run(x).item() for _ in range(2)] == [30, 60]
    assert view.tolist() == [4, 8]
    assert x.data_ptr() % 4 == (0 if mapped else 1)
