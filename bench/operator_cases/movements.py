"""ONNX's operators that move elements, or fill a tensor."""

import numpy as np

from bench.operator_cases.case import Case, node, normal, random, whole


def movements(r: int, c: int) -> dict[str, Case]:
    x, y, places = normal(r, c), normal(r, c), whole(c, r, c)
    shuffled = np.argsort(y, 1)
    rows = random.permutation(r)[: r // 2, None]
    return {
        "Reshape": node(x, [c, r]),
        "Flatten": node(x, axis=0),
        "Squeeze": node(x[None], [0]),
        "Unsqueeze": node(x, [0]),
        "Transpose": node(x),
        "Expand": node(normal(1, c), [r, c]),
        "frit.AsStrided": node(x, [r, c // 2], [c, 2], 1).beside(
            lambda x, *_: x.as_strided([r, c // 2], [c, 2], 1).contiguous()
        ),
        "Tile": node(x, [2, 2]),
        "Slice": node(x, [1, 1], [r, c - 1]),
        "Split": node(x, outputs=2, axis=1),
        "Concat": node(x, y, axis=1),
        "Pad": node(x, [1, 2, 1, 2]),
        "Pad by reflection": node(x, [1, 2, 1, 2], mode="reflect"),
        "Trilu": node(x),
        "CenterCropPad": node(x, [r + 2, c - 2]),
        "Gather": node(x, whole(r, r)),
        "frit.IndexSelect": node(x, whole(r, r)).beside(lambda x, i: x.index_select(0, i)),
        "Gather of columns": node(x, whole(c, c), axis=1),
        "GatherElements": node(x, places, axis=1),
        "GatherND": node(x, rows),
        "ScatterElements": node(x, shuffled, y, axis=1),
        "ScatterND": node(x, rows, y[: r // 2]),
        "TensorScatter": node(x[None], y[None, :1], np.array([r // 2])),
        "OneHot": node(whole(c, r), c, [0.0, 1.0]),
        "ReverseSequence": node(x, 1 + whole(c, r), batch_axis=0, time_axis=1),
        "ConstantOfShape": node(np.array([r, c])),
        "Range": node(np.array(0), np.array(r * c), np.array(1)),
        "Constant": node(value=x),
    }
