"""all-MiniLM-L6-v2, a real model, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import frit

SHAPES = [(1, 1), (1, 16), (3, 7), (2, 33), (1, 128), (8, 64), (1, 512)]


def padded_tokens(batch, length):
    """The first sentence fills the length, and the others are padded."""
    random = np.random.default_rng([batch, length])
    lengths = np.append(length, random.integers(1, length + 1, batch - 1))
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    return {
        "input_ids": random.integers(1, 30522, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape) * mask,
    }


@pytest.fixture(scope="module")
def path():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="module")
def reference(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


@pytest.fixture(scope="module")
def session(path, target):
    return frit.InferenceSession(path, threads=2, target=target)


@pytest.mark.parametrize(("batch", "length"), SHAPES)
def test_agrees_with_onnx_runtime(session, reference, batch, length):
    tokens = padded_tokens(batch, length)
    (found,), (expected,) = session.run(None, tokens), reference.run(None, tokens)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4, strict=True)


def test_compiles_once_for_all_shapes(path):
    session = frit.InferenceSession(path)
    compiled = session.plan()["kernels_compiled"]
    assert compiled > 0
    for shape in SHAPES:
        session.run(None, padded_tokens(*shape))
        assert session.plan()["kernels_compiled"] == compiled


def test_same_bits_for_one_thread_and_two(path, session, target):
    alone = frit.InferenceSession(path, threads=1, target=target)
    for shape in SHAPES:
        tokens = padded_tokens(*shape)
        assert alone.run(None, tokens)[0].tobytes() == session.run(None, tokens)[0].tobytes()


def test_a_token_outside_the_vocabulary_is_an_error(session):
    tokens = padded_tokens(1, 4)
    tokens["input_ids"][0, 2] = 30522
    with pytest.raises(frit.Error, match="30522"):
        session.run(None, tokens)
