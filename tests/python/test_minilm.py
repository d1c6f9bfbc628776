"""all-MiniLM-L6-v2, a real model, against ONNX Runtime."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

import frit
from runtime_alone import LIBRARY, command

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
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
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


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


def test_the_example_deploys_it_on_the_runtime_alone(path, reference, tmp_path):
    compiled, program = tmp_path / "minilm.frit", tmp_path / "deploy_minilm"
    command("compile", path, "-o", compiled)
    assert compiled.stat().st_size < 1.02 * Path(path).stat().st_size
    source = Path(__file__).parents[2] / "examples" / "deploy_minilm.cpp"
    flags = ["-std=c++17", f"-I{frit.get_include()}", f"-Wl,-rpath,{LIBRARY.parent}"]
    subprocess.run(["c++", *flags, source, LIBRARY, "-o", program], check=True)
    lines = subprocess.check_output([program, compiled], env={}, text=True).splitlines()

    tokenizer = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_bytes())
    vectors = []
    for line in lines:
        words = ["[CLS]", *line.split()[4:], "[SEP]"]
        ids = np.array([[tokenizer["model"]["vocab"][word] for word in words]])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        total = reference.run(None, feed)[0][0].sum(axis=0)
        vectors.append(total / np.linalg.norm(total))
    printed = [[float(number) for number in line.split()[:4]] for line in lines]
    np.testing.assert_allclose(printed, np.inner(vectors, vectors), rtol=0, atol=1e-4)
