"""Networks from both of PyTorch's exporters agree with the modules that they came from."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import frit
from bench import networks
from bench.export import written_file
from bench.modules import Module
from runtime_alone import Runtime, command

# Of an output's largest magnitude, since rounding errors do not shrink with each element.
TOLERANCE = 1e-4
# Neither is the size that was traced.
SIZES = [
    {"batch": 1, "length": 1, "past": 9, "written": 1, "height": 224, "width": 224},
    {"batch": 3, "length": 37, "past": 0, "written": 18, "height": 131, "width": 277},
]
ANY_IMAGE = [networks.Port("pixel_values", "batch 3 height width")]
NETWORKS = [
    networks.MINILM,
    networks.BERT,
    networks.GPT2,
    networks.T5,
    networks.WHISPER_ENCODER,
    networks.WHISPER_DECODER,
    networks.RESNET,
    networks.VIT,
    networks.DETR,
    replace(networks.RESNET, name="resnet50-any-size", inputs=ANY_IMAGE),
    replace(networks.DETR, name="detr-any-size", inputs=ANY_IMAGE),
]


def _feed(network, sizes):
    feed = network.draw(sizes)
    if "attention_mask" in feed:
        feed["attention_mask"][1:, -5:] = 0  # padding, in all rows but the first
    return feed


@pytest.fixture(scope="module", params=NETWORKS, ids=lambda network: network.name)
def network(request):
    return request.param


@pytest.fixture(scope="module")
def cases(network):
    module = Module(network)
    feeds = [_feed(network, sizes) for sizes in SIZES]
    return [(feed, module(*map(torch.from_numpy, feed.values()))) for feed in feeds]


@pytest.fixture(params=["f32", "dynamo"], ids=["torchscript", "dynamo"])
def exported(request, network):
    return written_file(network, request.param)


def _assert_agree(network, outputs, tensors):
    for port, actual, tensor in zip(network.outputs, outputs, tensors, strict=True):
        expected = tensor.numpy()
        bound = TOLERANCE * np.abs(expected).max()
        np.testing.assert_allclose(
            actual, expected, rtol=0, atol=bound, equal_nan=False, strict=True, err_msg=port.name
        )


def test_an_export_agrees_with_its_module(network, cases, exported):
    session = frit.InferenceSession(exported)
    for feed, tensors in cases:
        _assert_agree(network, session.run(None, feed), tensors)
        session.verify()


def test_its_compiled_file_agrees_on_the_runtime_alone(network, cases, exported, tmp_path):
    path = tmp_path / "model.frit"
    command("compile", exported, "-o", path)
    deployed = Runtime(path)
    path.unlink()
    for feed, tensors in cases:
        _assert_agree(network, deployed.run(None, feed), tensors)
