"""Fourier transforms, windows and filter banks."""

from typing import Any

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_models import (
    BF16,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_refused,
    exact,
    load,
    one_node,
    run,
    sample,
)


def to_complex(x: Array) -> Array:
    return np.asarray(exact(x) @ np.array([1, 1j])[: x.shape[-1]])


def to_parts(z: Array, dtype: Any = np.float32) -> Array:
    return np.stack([z.real, z.imag], -1).astype(dtype)


def noise(length: int) -> float:
    """The size of a typical bin, which errors are relative to."""
    return 2 * float(np.sqrt(length))


@pytest.mark.parametrize(
    ("length", "shape", "dtype"),
    [
        (1, (3, 1), np.float32),
        (17, (3, 2), np.float16),
        (64, (2, 1), BF16),
        (74, (1, 2), np.float64),
        (400, (17, 1), np.float32),
        (2048, (1, 2), np.float32),
        (131, (2, 2), np.float32),
    ],
)
def test_dft_of_a_fixed_length(length: int, shape: tuple[int, int], dtype: Any) -> None:
    x = sample(dtype, shape[0], length, shape[1])
    check(one_node("DFT", [x]), [x], [to_parts(np.fft.fft(to_complex(x)), dtype)], noise(length))


@pytest.mark.parametrize(("engine", "inverse"), [("interpreted", 0), ("compiled", 1)])
def test_dft_of_a_symbolic_length(engine: str, inverse: int) -> None:
    example = sample(np.float32, 1, 1, 1)
    session = load(one_node("DFT", [example], symbolic=True, inverse=inverse), engine)
    for shape in [(1, 1, 1), (3, 2, 2), (0, 5, 2), (2, 8, 1), (17, 9, 2), (1, 401, 2)]:
        x = sample(np.float32, *shape)
        expected = (np.fft.ifft if inverse else np.fft.fft)(to_complex(x))
        assert_agrees(run(session, [x])[0], to_parts(expected), scale=noise(shape[1]))


@pytest.mark.parametrize("length", [5, 36])
def test_one_sided_dft_cuts_and_pads(length: int) -> None:
    inputs: list[Any] = [sample(np.float32, 9, 2, 3, 1), np.array(length), Fixed(0)]
    expected = to_parts(np.fft.rfft(exact(inputs[0][..., 0]), length, 0))
    check(one_node("DFT", inputs, onesided=1), inputs, [expected], noise(length))
    inputs[0] = sample(np.float32, 9, 2, 3, 2)
    expected = np.fft.irfft(to_complex(inputs[0]), length, 0)[..., None].astype(np.float32)
    check(one_node("DFT", inputs, onesided=1, inverse=1), inputs, [expected])


def test_stft_of_a_symbolic_signal() -> None:
    window = np.hanning(40).astype(np.float32)
    inputs: list[Any] = [sample(np.float32, 1, 1, 1), np.array(7), Fixed(window)]
    session = load(one_node("STFT", inputs, symbolic=True))
    for batch, length, step in [(1, 40, 7), (2, 161, 7), (3, 90, 50)]:
        x = sample(np.float32, batch, length, 1)
        frames = np.lib.stride_tricks.sliding_window_view(exact(x[..., 0]), 40, 1)[:, ::step]
        expected = to_parts(np.fft.rfft(frames * window))
        assert_agrees(run(session, [x, np.array(step)])[0], expected, scale=noise(40))


@pytest.mark.parametrize(
    ("op", "reference"),
    [("HannWindow", np.hanning), ("HammingWindow", np.hamming), ("BlackmanWindow", np.blackman)],
)
@pytest.mark.parametrize("periodic", [0, 1])
def test_window(op: str, reference: Any, periodic: int) -> None:
    session = load(one_node(op, [np.array(0)], opset=29, periodic=periodic))
    for size in [0, 2, 17]:
        expected = reference(size + periodic)[:size]
        assert_agrees(run(session, [np.array(size)])[0], expected, np.float32)


def test_mel_weights() -> None:
    inputs = [np.array(value) for value in (40, 256, 16000, 20.0, 7600.0)]
    model = one_node("MelWeightMatrix", inputs, output_datatype=11)
    expected: Any = ReferenceEvaluator(model).run(None, {f"x{i}": x for i, x in enumerate(inputs)})
    check(model, inputs, expected)


X = sample(np.float32, 1, 4, 1)
EDGES = [np.array(0.0), np.array(9000.0)]


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("DFT", [X.reshape(1, 1, 4)], r"has size 4; expected 1 \(real\)"),
        ("DFT", [X, None, Fixed(-1)], "holds the real and imaginary parts"),
        ("DFT", [X, np.array(0)], "the length of the transform is 0"),
        ("STFT", [X, np.array(0)], '"frame_step" is 0'),
        ("STFT", [X, Fixed(1), None, Fixed(5)], "longer than the signal of 4"),
        ("STFT", [X, Fixed(1), X[0, :3, 0], Fixed(2)], '"window" has size 3; expected 2'),
        ("HannWindow", [np.array(-1)], "cannot be negative"),
        ("MelWeightMatrix", [Fixed(8), Fixed(16), Fixed(8000), *EDGES], "half the sample rate"),
    ],
)
def test_bad_node(op: str, inputs: list[Any], message: str) -> None:
    check_refused(one_node(op, inputs), inputs, message)
