"""The networks as ONNX files, in f32 or quantised, each made on first use."""

import logging
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnx

from bench.cache import cached
from bench.networks import MINILM, Network

OPSET = 17
# Distinct and above 1, so that the trace holds for every size.
TRACED_SIZES = {"batch": 2, "length": 5, "past": 3, "written": 7, "samples": 4000}
TRACED_SIZES |= {"height": 160, "width": 192}
CALIBRATION_INPUTS = 8
# Published files, used in place of an export.
PUBLISHED = {
    (MINILM.name, "f32"): ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    (MINILM.name, "int8"): ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}


def _export(network: Network, path: Path, dynamo: bool = False) -> None:
    import torch

    from bench.modules import Module

    inputs = network.draw(TRACED_SIZES)
    options: dict[str, Any]
    if dynamo:
        shapes = tuple(port.symbols() for port in network.inputs)
        options = {"dynamic_shapes": (shapes,), "external_data": False, "verbose": False}
    else:
        axes = {port.name: port.symbols() for port in (*network.inputs, *network.outputs)}
        options = {"dynamic_axes": axes, "opset_version": OPSET}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Module(network, attention="sdpa" if dynamo else "eager"),
            tuple(map(torch.from_numpy, inputs.values())),
            str(path),
            dynamo=dynamo,
            input_names=list(inputs),
            output_names=[port.name for port in network.outputs],
            **options,
        )


def _quantise_dynamic(network: Network, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(onnx_file(network), path, per_channel=True)


def _quantise_static(network: Network, path: Path) -> None:
    from onnxruntime.quantization import QuantType, quantize_static

    class Reader:
        seeds = iter(range(1, CALIBRATION_INPUTS + 1))

        def get_next(self) -> Any:
            seed = next(self.seeds, None)
            return seed and network.draw(TRACED_SIZES, seed)

    quantize_static(
        onnx_file(network), path, Reader(), per_channel=True, activation_type=QuantType.QUInt8
    )


def _with_plain_products(path: Path) -> Any:
    """Has MatMul and Add for each plain Gemm, which the 4-bit quantiser would pass over."""
    model = onnx.load(path)
    nodes = []
    for node in model.graph.node:
        changes = (x.f != 1 if x.name in ("alpha", "beta") else x.i for x in node.attribute)
        if node.op_type == "Gemm" and len(node.input) == 3 and not any(changes):
            (x, weights, bias), product = node.input, f"{node.name}/product"
            nodes.append(onnx.helper.make_node("MatMul", [x, weights], [product], product))
            nodes.append(onnx.helper.make_node("Add", [product, bias], node.output, node.name))
        else:
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def _quantise_4_bit(network: Network, path: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    model = _with_plain_products(onnx_file(network))
    # Level 4 lets an engine round the activations to int8, as published 4-bit models do.
    quantiser = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


WRITERS: dict[str, Callable[[Network, Path], None]] = {
    "f32": _export,
    "dynamo": partial(_export, dynamo=True),
    "int8": _quantise_dynamic,
    "qdq": _quantise_static,
    "int4": _quantise_4_bit,
}


def written_file(network: Network, form: str) -> Path:
    """`form` is one of WRITERS."""
    return cached(f"{network.name}-{form}.onnx", partial(WRITERS[form], network))


def onnx_file(network: Network, form: str = "f32") -> Path:
    """The published file of that form, or else the one written here."""
    if (network.name, form) in PUBLISHED:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(*PUBLISHED[network.name, form]))
    return written_file(network, form)
