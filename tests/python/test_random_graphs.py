"""Random graphs agree with NumPy, on the interpreter and on each target."""

import subprocess
import sys

import numpy as np
import pytest

import random_graphs
from graph_generator import generate

BATCH = 25


@pytest.mark.parametrize("seed", range(0, 150, BATCH))
def test_random_graphs(seed):
    # In a process of its own, since it forks and this one has threads.
    command = [sys.executable, random_graphs.__file__, f"--seed={seed}", f"--count={BATCH}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_bounds_are_tight_enough_to_notice_a_wrong_result():
    caught = []
    for seed in range(200):
        for output in generate(seed):
            truth = output.truth
            if truth.value.size:
                with np.errstate(all="ignore"):
                    assert truth.allows(truth.array()).all()
                    right = truth.value
                    wrong = np.nan_to_num(right) * 1.05 + 0.05 if truth.is_float else ~right
                    caught.append(1 - truth.allows(wrong).mean())
    assert np.mean(caught) > 0.9
