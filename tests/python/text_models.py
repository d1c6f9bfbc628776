"""Small models, written in ONNX's text syntax."""

import onnx

from onnx_models import parse

DTYPES = {
    "float": "float32",
    "double": "float64",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "bool": "bool",
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}

SUM_AND_PRODUCT = """
    pair (float[batch, 3] x, float[batch, 3] w) => (float[batch, 3] sum, float[batch, 3] product) {
        sum = Add(x, w)
        product = Mul(x, w)
    }"""

LOOKUP = """
    lookup (float[rows, 2] table, int64[count] ids) => (float[count, 2] found) {
        found = Gather(table, ids)
    }"""


def serialize(graph):
    return parse(graph).SerializeToString()


def identity(element_type, rank):
    sizes = ",".join(f"size{axis}" for axis in range(rank))
    tensor = f"{element_type}[{sizes}]" if rank else element_type
    return f"copy ({tensor} x) => ({tensor} y) {{ y = Identity(x) }}"


def with_outputs(names, input_name="x"):
    """Output number i is the input, of two floats, plus i."""
    helper, float32 = onnx.helper, onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("Add", [input_name, f"c{i}"], [y], y) for i, y in enumerate(names)],
        "named",
        [helper.make_tensor_value_info(input_name, float32, [2])],
        [helper.make_tensor_value_info(name, float32, [2]) for name in names],
        [helper.make_tensor(f"c{i}", float32, [], [i]) for i in range(len(names))],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]).SerializeToString()
