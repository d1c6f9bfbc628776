"""What an emulated processor takes from a .frit file."""

import numpy as np
import pytest

import frit
from conftest import TARGETS
from emulation import PROCESSOR, LoadedFile, compiled_file
from onnx_models import BF16, exact, sample
from test_precision import assert_sums_in_f32, with_weights

X, W = sample(np.float32, 9, 64), sample(np.float32, 64, 40)
BYTES, BYTE_WEIGHTS = sample(np.uint8, 9, 64), sample(np.int8, 64, 40)
MODEL = with_weights(
    "g (float[n,64] x, uint8[n,64] q) => (y, z) { y = MatMul(x, w)  z = MatMulInteger(q, v) }",
    w=W,
    v=BYTE_WEIGHTS,
).SerializeToString()


@pytest.fixture(scope="module")
def file_for_all():
    return compiled_file(MODEL, precision="bf16")


def test_it_takes_its_best_code(file_for_all):
    y, z = LoadedFile(file_for_all).run(["y", "z"], {"x": X, "q": BYTES})
    x = X.astype(BF16) if "bf16" in PROCESSOR.targets[-1] else X
    assert_sums_in_f32(y, exact(x) @ exact(W.astype(BF16)))
    np.testing.assert_array_equal(z, BYTES.astype(np.int32) @ BYTE_WEIGHTS)


@pytest.mark.parametrize("name", TARGETS)
def test_it_refuses_just_the_code_that_it_cannot_run(file_for_all, name):
    if name in PROCESSOR.targets:
        (z,) = LoadedFile(file_for_all, name).run(["z"], {"x": X, "q": BYTES})
        np.testing.assert_array_equal(z, BYTES.astype(np.int32) @ BYTE_WEIGHTS)
    else:
        with pytest.raises(frit.Error, match="that this processor runs"):
            LoadedFile(file_for_all, name)
