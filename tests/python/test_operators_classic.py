"""The operators of ai.onnx.ml, TfIdfVectorizer and the Scan of opset 8, against ONNX Runtime."""

from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import frit
from onnx_models import (
    Array,
    Model,
    check,
    check_refused,
    check_with_peer,
    one_node,
    parse,
    run_peer,
    sample,
)

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
FEATURE_TYPES = [np.float32, np.float64, np.int32, np.int64]


def model_of(op: str, inputs: list[Array], symbolic: bool = True, **attributes: Any) -> Model:
    outputs = 2 if op.endswith("Classifier") else 1
    if op == "TfIdfVectorizer":
        return one_node(op, inputs, symbolic=symbolic, **attributes)
    model = one_node(f"ai.onnx.ml.{op}", inputs, symbolic=symbolic, outputs=outputs, **attributes)
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 5 if op == "TreeEnsemble" else 4))
    return model


def agrees(op: str, *inputs: Array, **attributes: Any) -> None:
    for symbolic in (True, False):
        model = model_of(op, list(inputs), symbolic, **attributes)
        check(model, inputs, run_peer(model, inputs), scale=4)


def refused(message: str, op: str, *inputs: Array, **attributes: Any) -> None:
    check_refused(model_of(op, list(inputs), **attributes), inputs, message)


def floats(count: int, seed: int = 1) -> list[float]:
    return list((sample(np.float32, count, seed=seed) / 4).tolist())


def small(dtype: Any, *shape: int) -> Array:
    """Whole numbers, so that they meet keys and thresholds."""
    return sample(np.float32, *shape).round().astype(dtype)


@pytest.mark.parametrize("dtype", FEATURE_TYPES)
def test_preparing_features(dtype: Any) -> None:
    x = small(dtype, 5, 17)
    x[1] = 0
    agrees("ArrayFeatureExtractor", x[0], np.array([[3, 0], [16, 3]]))
    agrees("Scaler", x, offset=floats(17), scale=floats(17, 2))
    agrees("FeatureVectorizer", x, x[:, :3].copy(), inputdimensions=[9, 5])
    check(model_of("Binarizer", [x], threshold=-0.5), [x], [(x > -0.5).astype(dtype)])


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_normalizer(norm: str) -> None:
    x = sample(np.float32, 5, 33)
    x[1], x[2] = 0, -abs(x[2])
    agrees("Normalizer", x, norm=norm)


def test_imputer() -> None:
    x = small(np.float32, 4, 17)
    agrees("Imputer", x.astype(np.int64), imputed_value_int64s=[9], replaced_value_int64=1)
    x[x == 1] = np.nan
    agrees("Imputer", x, imputed_value_floats=floats(17), replaced_value_float=np.nan)
    refused("has 3 values for 17 features", "Imputer", x, imputed_value_floats=floats(3))


def test_encoders() -> None:
    x = small(np.int64, 3, 17)
    agrees("OneHotEncoder", x, cats_int64s=[2, -1, 0, 7, 1])
    agrees("OneHotEncoder", sample(np.float32, 9), cats_int64s=[1, 0])
    agrees("LabelEncoder", x, keys_int64s=[3, -2, 0, 1, 2**40], values_floats=floats(5))
    y = np.array([np.nan, -0.0, 0, 1.5, -2, 7] * 3, np.float32)
    agrees("LabelEncoder", y, keys_floats=[1.5, np.nan, 0.0, -2.0], values_int64s=[4, 5, 6, 7])
    refused("of no category", "OneHotEncoder", x, cats_int64s=[0], zeros=0)
    refused("strings", "LabelEncoder", x, keys_int64s=[1], values_strings=["a"])
    refused("has 1 values; expected 2", "LabelEncoder", x, keys_int64s=[1, 2], values_int64s=[1])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(transform: str) -> None:
    x = sample(np.float32, 9, 7)
    three = {"coefficients": floats(21), "intercepts": floats(3), "post_transform": transform}
    one = {"coefficients": floats(7), "intercepts": floats(1), "post_transform": transform}
    agrees("LinearRegressor", x, targets=3, **three)
    agrees("LinearClassifier", x, classlabels_ints=[7, 3, 5], **three)
    agrees("LinearClassifier", x, classlabels_ints=[7, 3], **one)
    refused("has 7 features, but the model has 21", "LinearRegressor", x, coefficients=floats(21))


def test_transform_of_one_target() -> None:
    x = sample(np.float32, 9, 1)
    model = model_of("LinearRegressor", [x], coefficients=[1.0], post_transform="LOGISTIC")
    check(model, [x], [1 / (1 + np.exp(-x))])


def test_probit() -> None:
    x = np.array([[0.01], [0.2], [0.7], [0.95]], np.float32)
    agrees("LinearRegressor", x, coefficients=[1.0], intercepts=[0.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(kernel: str) -> None:
    x = sample(np.float32, 33, 5)
    shared = {"kernel_type": kernel, "kernel_params": [0.1, 0.5, 3], "support_vectors": floats(45)}
    agrees("SVMRegressor", x, n_supports=9, coefficients=floats(9), rho=[0.5], **shared)
    for sizes in ([4, 5], [2, 3, 1, 3]):
        count = len(sizes)
        agrees(
            "SVMClassifier",
            x,
            vectors_per_class=sizes,
            classlabels_ints=[8, 6, 4, 2][:count],
            coefficients=floats(9 * (count - 1)),
            rho=floats(count * (count - 1) // 2),
            **shared,
        )


@pytest.mark.parametrize("transform", TRANSFORMS[1:])
def test_transforms_of_two_class_machine(transform: str) -> None:
    agrees(
        "SVMClassifier",
        sample(np.float32, 9, 5),
        post_transform=transform,
        kernel_params=[0.0] * 3,
        support_vectors=floats(15),
        vectors_per_class=[1, 2],
        classlabels_ints=[4, 2],
        coefficients=floats(3),
        rho=[0.1],
    )


def probable_machine(classes: int) -> dict[str, Any]:
    pairs = classes * (classes - 1) // 2
    return {
        "kernel_type": "RBF",
        "kernel_params": [0.05, 0.0, 0.0],
        "support_vectors": floats(10 * classes),
        "vectors_per_class": [2] * classes,
        "classlabels_ints": list(range(classes, 0, -1)),
        "coefficients": floats(2 * classes * (classes - 1)),
        "rho": floats(pairs),
        "prob_a": [-1.0 - pair % 3 for pair in range(pairs)],
        "prob_b": floats(pairs),
    }


@pytest.mark.parametrize(("classes", "transform"), [(2, "NONE"), (3, "SOFTMAX"), (10, "NONE")])
def test_probabilities_of_a_machine(classes: int, transform: str) -> None:
    x = sample(np.float32, 33, 5)
    agrees("SVMClassifier", x, post_transform=transform, **probable_machine(classes))


def test_edges_of_a_machine_with_probabilities() -> None:
    x, machine = sample(np.float32, 9, 5), probable_machine(3)
    agrees("SVMClassifier", x, **{**machine, "prob_a": [-1e4] * 3})
    nothing = [np.zeros(0, np.int64), np.zeros((0, 3), np.float32)]
    check(model_of("SVMClassifier", [x], **machine), [x[:0]], nothing)
    check_refused(model_of("SVMClassifier", [x], **{**machine, "prob_b": [1.0]}), [x], "prob_b")


def test_one_class_machine() -> None:
    x = sample(np.float32, 9, 5)
    shared = {"kernel_params": [0.0, 0.0, 0.0], "coefficients": floats(5), "rho": [0.5]}
    agrees("SVMRegressor", x, one_class=1, **shared)


def forest(voters: str, targets: int, positive: bool = False) -> dict[str, Any]:
    """Eleven uneven trees on four features, with every kind of comparison."""
    random = np.random.default_rng(targets)
    nodes, votes = [], []
    for tree in range(11):
        depths = [0]
        for node, depth in enumerate(depths):
            if depth < tree % 6 and random.random() < 0.8:
                test = (random.choice(MODES), random.integers(4), float(random.integers(-2, 3)))
                nodes.append((tree, node, *test, len(depths), len(depths) + 1, random.integers(2)))
                depths.extend([depth + 1] * 2)
            else:
                nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
                weights = random.random(targets) / 11 if positive else random.normal(size=targets)
                votes += [(tree, node, target, weight) for target, weight in enumerate(weights)]
    names = ["treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids"]
    names = [f"nodes_{name}" for name in (*names, "missing_value_tracks_true")]
    names += [f"{voters}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    tables = {name: np.array(values).tolist() for name, values in zip(names, columns, strict=True)}
    return tables | {"nodes_hitrates": [1.0] * len(nodes)}


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("rows", [1, 131])
def test_tree_regressor(aggregate: str, rows: int) -> None:
    x = small(np.float32, rows, 4)
    x[::3, 1] = np.nan
    settings = {"n_targets": 3, "base_values": floats(3), "aggregate_function": aggregate}
    agrees("TreeEnsembleRegressor", x, **settings, **forest("target", 3))


@pytest.mark.parametrize(("transform", "dtype"), list(zip(TRANSFORMS, FEATURE_TYPES, strict=True)))
@pytest.mark.parametrize(("scores", "positive"), [(3, False), (1, False), (1, True)])
def test_tree_classifier(transform: str, dtype: Any, scores: int, positive: bool) -> None:
    agrees(
        "TreeEnsembleClassifier",
        small(dtype, 67, 4),
        classlabels_int64s=[5, 9, 2] if scores > 1 else [0, 1],
        base_values=[0.05] * scores,
        post_transform=transform,
        **forest("class", scores, positive),
    )


def one_tree(**changes: Any) -> dict[str, Any]:
    """A test for membership in a set, and then a comparison."""
    tables = {
        "nodes_modes": np.array([6, 1], np.uint8),
        "nodes_splits": np.array([0, 1.0]),
        "membership_values": np.array([3, -1, 0, 2, -4, np.nan]),
        "leaf_weights": np.array([1.5, 2.5, -3]),
    }
    return {name: numpy_helper.from_array(table) for name, table in tables.items()} | {
        "nodes_featureids": [0, 1],
        "nodes_truenodeids": [1, 1],
        "nodes_trueleafs": [0, 1],
        "nodes_falsenodeids": [0, 2],
        "nodes_falseleafs": [1, 1],
        "leaf_targetids": [0, 1, 0],
        "tree_roots": [0],
        "n_targets": 2,
        **changes,
    }


def test_tree_ensemble() -> None:
    x = small(np.float64, 67, 2)
    agrees("TreeEnsemble", x, **one_tree())
    check(model_of("TreeEnsemble", [x], **one_tree()), [x[:0]], [np.zeros((0, 2))])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_trueleafs": [0, 0]}, "cycle"),
        ({"nodes_truenodeids": [2, 1]}, '"nodes_truenodeids" is 2'),
        ({"nodes_falsenodeids": [0, 3]}, '"nodes_falsenodeids" is 3'),
        ({"nodes_featureids": [0, 2]}, "reads feature 2, but the input has 2"),
        ({"nodes_featureids": [0]}, "has 1 values; expected 2"),
        ({"leaf_targetids": [0, 2, 0]}, '"leaf_targetids" is 2'),
        ({"tree_roots": [-1]}, '"tree_roots" is -1'),
    ],
)
def test_bad_trees(changes: dict[str, Any], message: str) -> None:
    refused(message, "TreeEnsemble", small(np.float64, 3, 2), **one_tree(**changes))


def test_empty_batches() -> None:
    x = np.zeros((0, 4), np.float32)
    linear = {"coefficients": floats(12), "classlabels_ints": [1, 2, 3]}
    trees = {"classlabels_int64s": [1, 2, 3], **forest("class", 3)}
    for op, settings in [("LinearClassifier", linear), ("TreeEnsembleClassifier", trees)]:
        check(model_of(op, [x], **settings), [x], [np.zeros(0, np.int64), x[:, :3]])


def test_bad_numbered_trees() -> None:
    good = forest("target", 1) | {"n_targets": 1}
    count = len(good["nodes_modes"])
    for changes, message in [
        ({"nodes_truenodeids": [0] * count}, "cycle"),
        ({"nodes_truenodeids": [99] * count}, "names node 99"),
        ({"nodes_nodeids": [0] * count}, "twice"),
        ({"nodes_modes": ["BRANCH"] * count}, "unknown mode"),
        ({"nodes_values": 1}, "expected a list of floats"),
    ]:
        refused(message, "TreeEnsembleRegressor", small(np.float32, 3, 4), **good | changes)


@pytest.mark.parametrize(
    ("mode", "shortest", "skips"), [("TF", 1, 0), ("IDF", 2, 2), ("TFIDF", 1, 99)]
)
def test_tf_idf(mode: str, shortest: int, skips: int) -> None:
    settings = {
        "mode": mode,
        "min_gram_length": shortest,
        "max_gram_length": 3,
        "max_skip_count": skips,
        "pool_int64s": [0, 2, 1, 0, 0, 0, -1, 1, 1, 0, -1, 1, 1, 0, 0, 0, 0],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [7, 1, 0, 3, 2, 5, 4, 6],
        "weights": floats(8),
    }
    x = small(np.int32, 5, 67)
    agrees("TfIdfVectorizer", x, **settings)
    model = model_of("TfIdfVectorizer", [x[0]], **settings)
    for length in (0, 2):
        check_with_peer(model, [x[0, :length]])


def batched_scan(lengths: str) -> Model:
    graph = f"""g (float[b,2] first, float[b,n,2] x, int64[b] lengths, float[2] gain)
        => (float[b,2] last, float[b,n,2] y) {{
        last, y = Scan <num_scan_inputs = 1, directions = [1], body =
            step (float[2] total, float[2] item) => (float[2] sum, float[2] scaled) {{
                sum = Add(total, item)
                scaled = Mul(sum, gain)
            }}> ({lengths}, first, x)
    }}"""
    return parse(graph, 8)


def test_batched_scan() -> None:
    first, x, gain = sample(np.float32, 3, 2), sample(np.float32, 3, 5, 2), sample(np.float32, 2)
    inputs = [first, x, np.full(3, 5), gain]
    model = batched_scan('""')
    check_with_peer(model, inputs)
    saved = onnx.load_from_string(frit.Graph.load(model.SerializeToString()).to_bytes())
    check(saved, inputs, run_peer(model, inputs))
    check_refused(batched_scan("lengths"), inputs, "sequence_lens")
