"""ONNX's operators on signals."""

import numpy as np

from bench.operator_cases.case import Case, Fixed, each, node, normal, unit


def signals(r: int, c: int) -> dict[str, Case]:
    length = 1 << c.bit_length() - 1
    return {
        "DFT": node(normal(r, length, 2), None, 1),
        "DFT of real values": node(normal(r, c, 1), None, 1, onesided=1),
        "STFT": node(normal(1, r * c // 4 + 400, 1), 160, Fixed(unit(400))),
        **each("HannWindow BlackmanWindow", node(np.array(8 * c))),
        # Opset 29 changed its coefficients.
        "HammingWindow": Case((np.array(8 * c),), opset=17),
        "MelWeightMatrix": node(np.array(c // 12), np.array(length), 16000, 0.0, 8000.0),
    }
