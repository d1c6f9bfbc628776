"""RNN, GRU, LSTM, LinearAttention and CausalConvWithState."""

from typing import Any

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import frit
from onnx_models import (
    BF16,
    Array,
    Fixed,
    Model,
    assert_agrees,
    check,
    check_refused,
    load,
    one_node,
    run,
    run_peer,
    sample,
    sessions,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def small(*shape: int, seed: int = 0) -> Array:
    return sample(np.float32, *shape, seed=seed) / np.float32(8)


def layer_inputs(op: str, directions: int, length: int, batch: int, hidden: int) -> list[Any]:
    columns = GATES[op] * hidden
    inputs = [
        sample(np.float32, length, batch, 5),
        small(directions, columns, 5),
        small(directions, columns, hidden),
        small(directions, 2 * columns),
        ((length - np.arange(batch)) % (length + 1)).astype(np.int32),
        small(directions, batch, hidden),
    ]
    extra = [small(directions, batch, hidden, seed=1), small(directions, 3 * hidden)]
    return inputs + extra if op == "LSTM" else inputs


def layer(op: str, inputs: list[Any], **options: Any) -> Model:
    return one_node(op, inputs, outputs=3 if op == "LSTM" else 2, opset=22, **options)


def with_fixed_weights(inputs: list[Any]) -> list[Any]:
    return [Fixed(given) if i in (1, 2, 3, 7) else given for i, given in enumerate(inputs)]


SETTINGS: list[tuple[str, dict[str, Any]]] = [
    ("RNN", {}),
    ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Softsign"], "clip": 0.7}),
    ("RNN", {"activations": ["Affine"], "activation_alpha": [0.5], "activation_beta": [0.1]}),
    ("GRU", {"direction": "reverse"}),
    ("GRU", {"direction": "bidirectional", "linear_before_reset": 1, "clip": 0.7}),
    (
        "GRU",
        {
            "activations": ["HardSigmoid", "ScaledTanh"],
            "activation_alpha": [0.3, 0.9],
            "activation_beta": [0.4, 1.1],
        },
    ),
    ("LSTM", {"direction": "bidirectional"}),
    ("LSTM", {"direction": "reverse", "input_forget": 1, "clip": 0.7}),
    ("LSTM", {"activations": ["Sigmoid", "Elu", "LeakyRelu"], "activation_alpha": [0.5, 0.2]}),
]


@pytest.mark.parametrize(("op", "options"), SETTINGS)
def test_layer_agrees_with_onnx_runtime(op: str, options: dict[str, Any]) -> None:
    directions = 1 + (options.get("direction") == "bidirectional")
    inputs = with_fixed_weights(layer_inputs(op, directions, 3, 4, 17))
    model = layer(op, inputs, hidden_size=17, **options)
    check(model, inputs, run_peer(model, inputs), scale=4)


@pytest.mark.parametrize("op", GATES)
def test_layer_of_symbolic_sizes_with_the_batch_first(op: str) -> None:
    def batch_first(inputs: list[Any]) -> list[Any]:
        return [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]

    options: dict[str, Any] = {"direction": "bidirectional"}
    session = load(layer(op, layer_inputs(op, 2, 1, 1, 1), symbolic=True, layout=1, **options))
    for length, batch, hidden in [(1, 1, 1), (4, 3, 16), (2, 7, 33)]:
        inputs = layer_inputs(op, 2, length, batch, hidden)
        y, *states = run_peer(layer(op, inputs, hidden_size=hidden, **options), inputs)
        expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        for actual, wanted in zip(run(session, batch_first(inputs)), expected, strict=True):
            assert_agrees(actual, wanted, scale=4)
    for length, batch in [(0, 2), (2, 0)]:
        y, state, *_ = run(session, batch_first(layer_inputs(op, 2, length, batch, 3)))
        assert y.shape == (batch, length, 2, 3)
        assert_agrees(state, np.zeros((batch, 2, 3), np.float32))


@pytest.mark.parametrize(("dtype", "length"), [(np.float64, 3), (np.float16, 1), (BF16, 3)])
def test_lstm_of_other_types(dtype: Any, length: int) -> None:
    inputs = [x.astype(dtype) for x in layer_inputs("LSTM", 1, length, 2, 8)[:3]]
    wide = [x.astype(np.float64) for x in inputs]
    expected = run_reference(one_node("LSTM", wide, outputs=2, hidden_size=8), wide)
    check(one_node("LSTM", inputs, outputs=2), inputs, [y.astype(dtype) for y in expected])


X, W, R = layer_inputs("GRU", 1, 2, 1, 3)[:3]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([X, W, R], {"hidden_size": 4}, 'axis 1 of input "W" has size 9; expected 12'),
        ([X, W, R], {"direction": "bidirectional"}, 'axis 0 of input "W" has size 1; expected 2'),
        ([X, W, R, None, np.array([3], np.int32)], {}, "holds 3; expected 0 to 2"),
        ([X, W, R], {"activations": ["Tanh"]}, "has 1 names; expected 2"),
        ([X, W, R], {"activations": ["Tanh", "Cube"]}, 'no activation "Cube"'),
        ([X, W, R], {"clip": -1.0}, "must be positive"),
    ],
)
def test_bad_layer(inputs: list[Any], options: dict[str, Any], message: str) -> None:
    check_refused(layer("GRU", inputs, **options), inputs, message)


def run_reference(model: Model, inputs: list[Any]) -> Any:
    feed = {f"x{i}": given for i, given in enumerate(inputs) if given is not None}
    return ReferenceEvaluator(model).run(None, feed)


def check_on_reference(op: str, cases: list[list[Any]], **options: Any) -> None:
    model = one_node(op, cases[0], symbolic=True, opset=29, **options)
    for session in sessions(model):
        for inputs in cases:
            for actual, wanted in zip(
                run(session, inputs), run_reference(model, inputs), strict=True
            ):
                assert_agrees(actual, wanted, scale=4)


def test_linear_attention_of_symbolic_sizes() -> None:
    def inputs(length: int, width: int, decays: int, betas: int) -> list[Array]:
        columns = [4 * 3, 2 * 3, 2 * width]
        tokens = [small(2, length, count, seed=i) for i, count in enumerate(columns)]
        gates = [-abs(small(2, length, decays)), abs(small(2, length, betas))]
        return [*tokens, small(2, 2, 3, width), *gates]

    cases = [inputs(3, 17, 2, 2), inputs(1, 8, 6, 1), inputs(0, 1, 2, 1)]
    check_on_reference("LinearAttention", cases, outputs=3, q_num_heads=4, kv_num_heads=2)


def test_states_that_nothing_reads_are_not_stored() -> None:
    inputs = [small(1, 2048, 64, seed=seed) for seed in range(3)]
    heads: dict[str, Any] = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}
    model = one_node("LinearAttention", inputs, outputs=2, opset=29, **heads)
    session = frit.InferenceSession(model.SerializeToString(), memory_limit=8 << 20)
    state = inputs[1][0].astype(np.float64).T @ inputs[2][0]
    assert_agrees(run(session, inputs)[1], state[None, None], np.float32, scale=16)


def test_causal_convolution_of_symbolic_sizes() -> None:
    cases = [
        [small(2, 3, length), small(3, 1, taps), small(3), small(2, 3, 2 * (taps - 1), seed=1)]
        for length, taps in [(33, 4), (1, 4), (0, 2), (16, 1)]
    ]
    check_on_reference("CausalConvWithState", cases, outputs=2, dilation=2, activation="silu")


def test_bad_running_states() -> None:
    inputs = [small(1, 2, 4)] * 3
    model = one_node("LinearAttention", inputs, opset=29, q_num_heads=2, kv_num_heads=2)
    check_refused(model, inputs, 'needs input "decay"')
    inputs = [small(1, 2, 4), small(3, 1, 2)]
    model = one_node("CausalConvWithState", inputs, opset=29)
    check_refused(model, inputs, 'axis 0 of input "weight" has size 3; expected 2')
