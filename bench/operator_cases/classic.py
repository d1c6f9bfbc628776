"""Classic machine learning, of the domain ai.onnx.ml."""

from typing import Any

import numpy as np

from bench.operator_cases.case import Case, Fixed, in_domain, node, normal, random, whole

DOMAIN = "ai.onnx.ml"
TREES, DEPTH, CLASSES = 100, 6, 3
SPLITS, LEAVES = 2**DEPTH - 1, 2**DEPTH


def floats(count: int) -> Any:
    return normal(count).tolist()


def features(r: int, c: int) -> dict[str, Case]:
    x, keys = normal(r, c), random.permutation(1000)[:100]
    return in_domain(
        DOMAIN,
        {
            "ArrayFeatureExtractor": node(x, Fixed(whole(c, c // 2))),
            "Binarizer": node(x),
            "FeatureVectorizer": node(x, normal(r, c), inputdimensions=[c, c]),
            "Imputer": node(
                np.where(x > 1, np.nan, x),
                imputed_value_floats=floats(c),
                replaced_value_float=np.nan,
            ),
            "LabelEncoder": node(
                random.choice(keys, (r, c // 8)),
                keys_int64s=keys.tolist(),
                values_floats=floats(len(keys)),
            ),
            "Normalizer": node(x, norm="L2"),
            "OneHotEncoder": node(random.choice(keys, (r, c // 48)), cats_int64s=keys.tolist()),
            "Scaler": node(x, offset=floats(c), scale=floats(c)),
        },
    )


def numbered_forest(columns: int, votes: str, targets: int) -> dict[str, Any]:
    """Full trees as TreeEnsembleRegressor and TreeEnsembleClassifier list them."""
    trees, nodes = np.indices((TREES, SPLITS + LEAVES)).reshape(2, -1)
    leaf = nodes >= SPLITS
    arrays = {
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": whole(columns, len(nodes)),
        "nodes_values": normal(len(nodes)) / 2,
        "nodes_truenodeids": np.where(leaf, 0, 2 * nodes + 1),
        "nodes_falsenodeids": np.where(leaf, 0, 2 * nodes + 2),
        f"{votes}_treeids": trees[leaf],
        f"{votes}_nodeids": nodes[leaf],
        f"{votes}_ids": trees[leaf] % targets,
        f"{votes}_weights": normal(TREES * LEAVES),
    }
    return {name: array.tolist() for name, array in arrays.items()}


def forest(columns: int) -> dict[str, Any]:
    """Full trees as TreeEnsemble lists them, with the leaves apart."""
    trees, nodes = np.indices((TREES, SPLITS)).reshape(2, -1)
    made = {
        "tree_roots": range(0, len(nodes), SPLITS),
        "nodes_modes": np.zeros(len(nodes), np.uint8),
        "nodes_featureids": whole(columns, len(nodes)).tolist(),
        "nodes_splits": normal(len(nodes)) / 2,
        "leaf_targetids": [0] * (TREES * LEAVES),
        "leaf_weights": normal(TREES * LEAVES),
    }
    for side, child in (("true", 2 * nodes + 1), ("false", 2 * nodes + 2)):
        leaf = child >= SPLITS
        places = np.where(leaf, trees * LEAVES + child - SPLITS, trees * SPLITS + child)
        made[f"nodes_{side}nodeids"] = places.tolist()
        made[f"nodes_{side}leafs"] = leaf.astype(int).tolist()
    return made


def models(r: int, c: int) -> dict[str, Case]:
    columns, vectors = c // 12, CLASSES * (r // 4)
    x, labels = normal(2 * r, columns), range(CLASSES)
    kernel = {
        "kernel_type": "RBF",
        "kernel_params": [1 / columns, 0.0, 3.0],
        "support_vectors": floats(vectors * columns),
    }
    return in_domain(
        DOMAIN,
        {
            "LinearRegressor": node(x, coefficients=floats(columns), intercepts=floats(1)),
            "LinearClassifier": node(
                x,
                outputs=2,
                coefficients=floats(CLASSES * columns),
                intercepts=floats(CLASSES),
                classlabels_ints=labels,
                post_transform="SOFTMAX",
            ),
            "SVMRegressor": node(
                x, **kernel, n_supports=vectors, coefficients=floats(vectors), rho=floats(1)
            ),
            "SVMClassifier": node(
                x,
                outputs=2,
                **kernel,
                vectors_per_class=[vectors // CLASSES] * CLASSES,
                classlabels_ints=labels,
                coefficients=floats((CLASSES - 1) * vectors),
                rho=floats(CLASSES * (CLASSES - 1) // 2),
            ),
            "TreeEnsemble": node(x, **forest(columns), n_targets=1),
            "TreeEnsembleRegressor": node(x, **numbered_forest(columns, "target", 1), n_targets=1),
            "TreeEnsembleClassifier": node(
                x,
                outputs=2,
                **numbered_forest(columns, "class", CLASSES),
                classlabels_int64s=labels,
                post_transform="SOFTMAX",
            ),
        },
    )
