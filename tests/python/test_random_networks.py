"""Compiled networks against ONNX Runtime, with its own optimisations off."""

import numpy as np
import onnxruntime
import pytest

from conftest import runnable_targets
from network_generator import generate_network


def reference(graph):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(graph.model(), options).run(None, graph.inputs)


def check_network(seed):
    graph, targets = generate_network(seed), runnable_targets()
    session = graph.load(
        (set(), {0}, {0, 2, 3, 4})[seed % 3], target=targets[-1 - seed // 3 % 5 % len(targets)]
    )
    for actual, wanted in zip(graph.run(session, seed % 2), reference(graph), strict=True):
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(
            actual, wanted, 0, 1e-4 * np.abs(wanted).max(), err_msg=graph.nodes
        )


@pytest.mark.parametrize("seed", range(60))
def test_random_networks_agree(seed):
    check_network(seed)
