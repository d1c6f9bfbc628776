"""Autograd, autocast, dropout, fallbacks and threads under torch.compile."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import frit
from frit.torch import FallbackWarning
from torch_helpers import close, compiled, fallbacks, models  # noqa: F401

dropout = nn.functional.dropout


def network():
    return nn.Sequential(nn.Linear(32, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 8))


@pytest.mark.parametrize("training", [False, True])
def test_autocast_is_as_near_to_f32_as_eager_mode(training):
    module, x = network(), torch.randn(64, 32)

    def results(forward, narrow):
        with torch.autocast("cpu", torch.bfloat16, narrow), torch.set_grad_enabled(training):
            y = forward(x)
        grads = torch.autograd.grad(y.float().square().sum(), module[0].weight) if training else ()
        return y, *grads

    ours, theirs = results(compiled(module), True), results(module, True)
    for found, eager, exact in zip(ours, theirs, results(module, False), strict=True):
        assert found.dtype == eager.dtype
        assert (found - exact).norm() < 1.5 * (eager - exact).norm()


def test_dropout():
    run = compiled(lambda x: (dropout(x, 0.25), dropout(x, 0.25)))
    x = torch.ones(200, 500, requires_grad=True)
    torch.manual_seed(1)
    first, second = run(x)
    close(first.unique(), torch.tensor([0, 4 / 3]))
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    close(torch.autograd.grad(first.sum(), x)[0], first)
    for other in (second, run(x)[0], first.roll(1, 0), first.roll(1, 1)):
        assert ((first == 0) & (other == 0)).float().mean() == pytest.approx(1 / 16, abs=0.01)
    torch.manual_seed(1)
    assert torch.equal(run(x)[0], first)


@pytest.mark.usefixtures("fallbacks")
def test_a_checkpoint_draws_the_same_mask_again():
    run = compiled(lambda x: checkpoint(lambda x: dropout(x * x), x, use_reentrant=False))
    x = torch.ones(1000, requires_grad=True)
    y = run(x)
    assert 400 < y.count_nonzero() < 600
    close(torch.autograd.grad(y.sum(), x)[0], 2 * y)


def test_eager_random_gives_the_numbers_of_eager_mode():
    def function(x):
        return dropout(x.sin(), 0.3) + torch.randn(4, 9), torch.rand_like(x) * dropout(x, 0.6)

    x, results = torch.randn(4, 9, requires_grad=True), []
    for run in (compiled(function, options={"eager_random": True}), function):
        torch.manual_seed(1)
        results.append((run(x), torch.rand(3)))
    close(*results)


def test_retain_graph_and_double_backward():
    run, x = compiled(lambda x: x.sin().exp().sum()), torch.randn(9, requires_grad=True)
    y = run(x)
    for _ in range(2):
        close(torch.autograd.grad(y, x, retain_graph=True)[0], x.sin().exp() * x.cos())
    with pytest.raises(RuntimeError, match="double backward"):
        torch.autograd.grad(run(x), x, create_graph=True)[0].sum().backward()


@torch.library.custom_op("frit_tests::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return x * 3


@torch.library.custom_op("frit_tests::triple_grad", mutates_args=())
def triple_grad(x: torch.Tensor) -> torch.Tensor:
    return x * 3


@torch.library.custom_op("frit_tests::bump", mutates_args=["x"])
def bump(x: torch.Tensor) -> None:
    x.add_(1)


triple.register_fake(torch.empty_like)
triple_grad.register_fake(torch.empty_like)
triple.register_autograd(lambda _, grad: triple_grad(grad))


def warnings_of(caught):
    return [str(each.message) for each in caught if each.category is FallbackWarning]


def test_one_warning_for_both_directions_all_sizes_and_graph_breaks():
    def function(x):
        y = triple(x.sin()).cos()
        torch._dynamo.graph_break()
        return triple(y + 1).sum()

    run = compiled(function)
    with pytest.warns(FallbackWarning) as caught:
        for size in (3, 4, 5):
            x = torch.randn(size, requires_grad=True)
            close(*(torch.autograd.grad(each(x), x) for each in (run, function)))
    (message,) = warnings_of(caught)
    assert "triple.default" in message and "triple_grad" in message and "sin" not in message


def bumped(x):
    y = x * 2
    bump(y)
    bump(x)
    return y + x


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: (torch.fft.fft(x * 2) * 1j).abs() + 1, "fft"),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1, "cond"),
        (bumped, "bump"),
    ],
)
def test_pytorch_runs_what_frit_lacks(function, named, models):  # noqa: F811
    run = compiled(function, fullgraph=True)
    with pytest.warns(FallbackWarning) as caught:
        for x in (torch.rand(6), -torch.rand(6)):
            ours, theirs = x.clone(), x.clone()
            close((run(ours), ours), (function(theirs), theirs))
    (message,) = warnings_of(caught)
    assert named in message and len(models) == 2


def test_threads_share_a_compiled_module():
    module = network().requires_grad_(False)
    run, batches = compiled(module, dynamic=True), [torch.randn(2 + n, 32) for n in range(64)]
    run(batches[5])
    with ThreadPoolExecutor(4) as pool:
        close(list(pool.map(run, batches)), list(map(module, batches)))


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="there is no option speed") as caught:
        compiled(torch.sin, options={"speed": 1})(torch.ones(1))
    assert isinstance(caught.value.inner_exception, frit.Error)


def test_it_needs_no_compiler_and_frit_needs_no_torch(monkeypatch):
    monkeypatch.setenv("PATH", "")
    script = (
        "import sys, frit; assert 'torch' not in sys.modules; import torch, frit.torch;"
        "x = torch.ones(2, requires_grad=True);"
        "torch.compile(lambda x: (x * x).sum(), backend=frit.torch.backend)(x).backward();"
        "print(x.grad.tolist())"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[2.0, 2.0]\n", "")


def test_an_overlap_that_was_not_traced_is_refused():
    run, whole = compiled(lambda x, y: x.add_(1) + y), torch.zeros(12)
    run(torch.zeros(4), torch.zeros(4))
    close(run(whole[:4], whole[4:8]), torch.ones(4))
    for x, y in ((whole[:4], whole[2:6]), (whole[2:6], whole[:4])):
        with pytest.raises(RuntimeError, match="overlaps another"):
            run(x, y)
    assert whole.sum() == 4


@pytest.mark.parametrize("index", [-1, 5])
@pytest.mark.parametrize(
    "look_up",
    [
        lambda table, rows: torch.nn.functional.embedding(rows, table),
        lambda table, rows: torch.nn.functional.embedding_bag(rows[None], table),
        lambda table, rows: table.index_select(0, rows),
    ],
)
def test_an_error_gives_the_row_that_is_out_of_range(look_up, index):
    with pytest.raises(RuntimeError, match=f"is {index}, out of range"):
        compiled(look_up)(torch.ones(5, 3), torch.tensor([2, index]))


def test_grouped_heads_in_bf16_that_are_also_saved():
    def attend(q, k):
        keys = k.view(2, 40, 2, 1, 16).expand(2, 40, 2, 4, 16).reshape(2, 40, 8, 16).bfloat16()
        return torch.nn.functional.scaled_dot_product_attention(q, *[keys.transpose(1, 2)] * 2)

    q, k = torch.randn(2, 8, 40, 16).bfloat16(), torch.randn(2, 40, 32, requires_grad=True)
    results = [run(q, k) for run in (compiled(attend), attend)]
    close(*results, atol=0.03)
    close(*(torch.autograd.grad(y.sum(), k) for y in results), atol=0.1, rtol=0.03)
