"""Piper, Silero VAD and fastembed give the same results on Frit as on ONNX Runtime."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from bench.export import onnx_file
from bench.networks import MINILM

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
VOICE_RATE = 22050


def _on_both(own_engine, folder, client, *arguments):
    """What a function of clients.py returns on Frit, and on ONNX Runtime."""
    script = Path(__file__).with_name("clients.py")
    for engine in (own_engine, "onnxruntime"):
        results = folder / f"{engine}.npz"
        subprocess.run(
            [sys.executable, script, engine, client, results, *arguments],
            check=True,
            env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        )
        with np.load(results) as arrays:
            yield dict(arrays)


def _assert_close(actual, expected, bound):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, equal_nan=False, strict=True)


def _loudness(audio):
    return np.sqrt(np.mean(audio**2))


@pytest.fixture(scope="module", params=["frit", "runtime"])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def speech(engine, tmp_path_factory):
    voice, _ = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    return tuple(_on_both(engine, tmp_path_factory.mktemp("piper"), "speak", voice))


@pytest.mark.parametrize("sentence", ["short", "long"])
def test_piper_without_noise(speech, sentence):
    actual, expected = speech
    _assert_close(actual[sentence], expected[sentence], 1e-3)  # samples lie in [-1, 1]


def test_piper_with_noise_varies_the_same_sentence(speech):
    actual, _ = speech
    noisy, plain = actual["noisy"], actual["long"]
    assert not np.array_equal(noisy, plain)
    assert 0.5 < len(noisy) / len(plain) < 2
    assert 0.5 < _loudness(noisy) / _loudness(plain) < 2


@pytest.mark.parametrize("rate", [8000, 16000])
def test_silero_finds_two_sentences(engine, speech, tmp_path, rate):
    _, spoken = speech
    pause = np.zeros(VOICE_RATE)
    audio = np.concatenate([pause, spoken["short"], pause, spoken["long"], pause])
    audio = np.interp(np.arange(0, len(audio), VOICE_RATE / rate), np.arange(len(audio)), audio)
    np.save(tmp_path / "audio.npy", audio.astype(np.float32))
    actual, expected = _on_both(
        engine, tmp_path, "detect_speech", tmp_path / "audio.npy", str(rate)
    )
    assert len(actual["spans"]) >= 2
    np.testing.assert_array_equal(actual["spans"], expected["spans"])
    _assert_close(actual["probabilities"], expected["probabilities"], 1e-4)


def test_fastembed_on_a_local_model(engine, tmp_path):
    shutil.copy(onnx_file(MINILM), tmp_path / "model.onnx")
    for name in ("config", "special_tokens_map", "tokenizer", "tokenizer_config"):
        shutil.copy(hf_hub_download(MINILM.repository, f"{name}.json"), tmp_path)
    actual, expected = _on_both(engine, tmp_path, "embed", tmp_path)
    for name in ("batch", "query"):
        _assert_close(actual[name], expected[name], 1e-5)
    cat, kitten, rates = actual["batch"]
    assert cat @ kitten > cat @ rates
