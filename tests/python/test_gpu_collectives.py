"""Collectives on two simulated GPUs, with the stand-in for NCCL."""

import simulator
from ranks import packages, passes  # noqa: F401

pytestmark = simulator.needed


def test_collectives_on_gpus(packages):  # noqa: F811
    passes(
        2,
        "join tensors_stay_on_the_gpu any_kernel_can_take_the_stream sums_of_every_dtype axes "
        "scalars_and_other_dtypes in_loops_and_branches a_mismatch_leaves_the_variables "
        "one_rank_is_on_the_processor nccl_fails_on_one_rank",
    )
