"""BitCast, Pack, Unpack and DequantizePacked."""

from typing import Any

import ml_dtypes as ml
import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from onnx_models import Array, Fixed, check, check_refused, load, one_node, run, sample, sessions

# Elements and bytes of a block.
FORMATS = {
    **{"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20)},
    **{"q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)},
    **{"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176)},
    **{"q6_k": (256, 210), "q8_k": (256, 292), "tq1_0": (256, 54), "tq2_0": (256, 66)},
    **{"mxfp4": (32, 17), "nvfp4": (64, 36), "iq4_nl": (32, 18), "iq4_xs": (256, 136)},
}


def reference(op: str, x: Array, **attributes: Any) -> Array:
    evaluator = ReferenceEvaluator(one_node(op, [x], opset=29, **attributes))
    with np.errstate(all="ignore"):
        return np.asarray(next(iter(evaluator.run(None, {"x0": x}))))


@pytest.mark.parametrize(
    ("source", "target", "bits"),
    [
        (np.int32, np.float32, 32),
        (np.float32, np.uint32, 32),
        (np.float64, np.int64, 64),
        (np.float16, ml.bfloat16, 16),
        (np.int16, np.float16, 16),
        (ml.float8_e5m2, np.int8, 8),
        (ml.float8_e4m3fn, ml.float8_e8m0fnu, 8),
        (np.uint8, ml.float8_e5m2fnuz, 8),
        (ml.int4, ml.float4_e2m1fn, 4),
        (ml.uint2, ml.int2, 2),
        (np.bool_, np.uint8, 1),
    ],
)
def test_bit_cast_keeps_every_bit(source: Any, target: Any, bits: int) -> None:
    word = f"u{np.dtype(source).itemsize}"
    x = (np.arange(2**bits, dtype=word) if bits <= 16 else sample(word, 20_001)).view(source)
    to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
    for session in sessions(one_node("BitCast", [x], symbolic=True, opset=26, to=to)):
        (y,) = run(session, [x])
        assert (y.dtype, y.tobytes()) == (target, x.tobytes())


@pytest.mark.parametrize(
    ("spelling", "word", "axis"),
    [
        ({"bits": 1}, 2, -1),
        ({"bits": 3}, 2, -1),
        ({"bits": 4}, 12, 0),
        ({"bits": 5}, 12, -1),
        ({"bits": 6}, 2, 0),
        ({"bits": 8}, 2, -1),
        ({"radix": 3, "group_size": 5}, 2, -1),
        ({"radix": 5, "group_size": 1}, 12, -1),
        ({"radix": 11, "group_size": 3}, 2, 0),
        ({"radix": 256, "group_size": 4}, 12, -1),
        ({"radix": 234, "group_size": 8}, 12, -1),
        ({"radix": 100, "group_size": 7}, 2, -1),
    ],
    ids=str,
)
def test_pack_and_unpack(spelling: dict[str, int], word: int, axis: int) -> None:
    radix, options = spelling.get("radix") or 2 ** spelling["bits"], {"axis": axis, **spelling}
    for length in (67, 0, 1, 16, 33):
        codes = np.random.default_rng(length).integers(0, radix, (19, length), np.uint8)
        codes = np.ascontiguousarray(np.moveaxis(codes, -1, axis))
        words, count = reference("Pack", codes, output_type=word, **options), np.array(length)
        if length == 67:
            pack = one_node("Pack", [codes], symbolic=True, opset=29, output_type=word, **options)
            unpack = one_node("Unpack", [words, count], symbolic=True, opset=29, **options)
            engines = list(zip(sessions(pack), sessions(unpack), strict=True))
            fixed = load(one_node("Unpack", [words, Fixed(count)], opset=29, **options))
            np.testing.assert_array_equal(run(fixed, [words])[0], codes, strict=True)
        for packer, unpacker in engines:
            np.testing.assert_array_equal(run(packer, [codes])[0], words, strict=True)
            np.testing.assert_array_equal(run(unpacker, [words, count])[0], codes, strict=True)


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_formats(name: str) -> None:
    elements, size = FORMATS[name]
    blocks = 256 if name.endswith("fp4") else 12
    x = sample(np.uint8, blocks * size)
    if name.endswith("fp4"):
        x[::size] = np.arange(256)
    options: dict[str, Any] = {"format": f"gguf:{name}", "shape": [blocks // 2, 2 * elements]}
    expected = reference("DequantizePacked", x, **options)
    for session in sessions(one_node("DequantizePacked", [x], opset=29, **options)):
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal(run(session, [x])[0], expected, strict=True)


@pytest.mark.parametrize("dtype", [10, 11, 16])
def test_the_dtype_of_dequantized_blocks(dtype: int) -> None:
    x = sample(np.uint8, 36) & 0xBF
    options: dict[str, Any] = {"format": "gguf:q4_0", "shape": [64], "output_dtype": dtype}
    model = one_node("DequantizePacked", [x], symbolic=True, opset=29, **options)
    check(model, [x], [reference("DequantizePacked", x, **options)])


@pytest.mark.parametrize(
    ("op", "count", "attributes", "message"),
    [
        ("BitCast", None, {"to": 22}, "u8 has 8 bits, but i4 has 4"),
        ("Pack", None, {}, 'either "bits", or both'),
        ("Pack", None, {"bits": 2, "radix": 4}, 'either "bits", or both'),
        ("Pack", None, {"bits": 9}, "expected 1 to 8"),
        ("Pack", None, {"radix": 1, "group_size": 2}, "expected 2 to 256"),
        ("Pack", None, {"radix": 2, "group_size": 63}, r"above 2\^63"),
        ("Pack", None, {"bits": 2, "output_type": 6}, "output_type"),
        ("Unpack", 9, {"bits": 4}, "9 codes take 5 words, but the axis has 18"),
        ("Unpack", 2**62, {"bits": 4}, r"codes take|2\^47"),
        ("Unpack", -1, {"bits": 4}, "count"),
        ("DequantizePacked", None, {"format": "gguf:iq1_s", "shape": [256]}, "not supported"),
        ("DequantizePacked", None, {"format": "gguf:q4_0", "shape": [2, 16]}, "no multiple"),
        ("DequantizePacked", None, {"format": "gguf:q4_0", "shape": [64]}, "needs 36"),
        ("DequantizePacked", None, {"format": "gguf:q4_0", "shape": [-32]}, "shape"),
    ],
)
def test_errors(op: str, count: int | None, attributes: dict[str, Any], message: str) -> None:
    inputs = [np.zeros(18, np.uint8), *([] if count is None else [np.array(count)])]
    check_refused(one_node(op, inputs, opset=29, **attributes), inputs, message)
