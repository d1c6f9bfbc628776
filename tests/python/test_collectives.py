"""The package of collectives, under mpirun. What the ranks do is in collective_cases.py."""

import subprocess
import sysconfig
from pathlib import Path

import pytest

import frit
import frit.collectives
from ranks import launch, packages, passes, run_cases  # noqa: F401

ROOT = Path(__file__).parents[2]
RESULTS = "join reductions_of_any_bits lengths_around_the_pieces axes scalars_and_other_dtypes"
pytestmark = [pytest.mark.processor_only, pytest.mark.usefixtures("packages")]


def test_results_on_two_ranks():
    passes(2, f"{RESULTS} every_way_to_run in_loops_and_branches")


def test_results_on_three_ranks_and_alone_with_one_cache():
    passes(3, f"{RESULTS} the_cache_knows_the_world mismatches")
    passes(None, "join the_cache_knows_the_world axes bad_nodes_are_refused a_child_is_refused")


def test_counts_do_not_overflow():
    passes(None, "join more_than_2_to_the_31_elements")


def test_the_compiler_keeps_collectives_in_order_and_overlaps_them():
    passes(
        2,
        "join nothing_is_merged_folded_or_dropped the_order_is_that_of_the_nodes "
        "tasks_run_while_data_moves",
    )


def test_errors_reach_every_rank():
    passes(2, "join mismatches a_mismatch_leaves_the_variables a_rank_fails a_rank_leaves")


def test_two_runs_at_once_are_refused():
    passes(2, "join two_runs_at_once")


def test_a_program_may_have_its_own_mpi():
    passes(
        2,
        "the_program_initialises join lengths_around_the_pieces every_way_to_run "
        "another_thread_is_refused a_rank_leaves the_program_finalises",
    )


@pytest.mark.parametrize(
    "case",
    [
        "a_rank_never_joins",
        "join a_rank_raises",
        "join a_rank_never_comes",
        "join a_wait_is_interrupted",
    ],
)
def test_the_others_hear_of_a_lost_rank_and_the_job_ends(case):
    done = run_cases(2, case)
    assert done.returncode != 124
    assert "heard" in done.stdout, done.stderr
    assert "TimeoutError" not in done.stderr, "rank 1 was left to wait"


def test_a_killed_rank_ends_the_job():
    done = run_cases(2, "join a_rank_is_killed")
    assert done.returncode not in (0, 124)
    assert "signal 9" in done.stdout + done.stderr


def test_the_data_parallel_example_builds_the_package_itself(monkeypatch):
    monkeypatch.delenv("FRIT_OP_PATH")
    done = launch(2, ROOT / "examples" / "data_parallel.py")
    assert (done.returncode, done.stdout.count("on 2 ranks")) == (0, 3), done.stderr


def test_the_tensor_parallel_example():
    done = launch(2, ROOT / "examples" / "tensor_parallel.py")
    assert (done.returncode, done.stdout.count("on 2 ranks")) == (0, 2), done.stderr


def test_the_sample_of_the_manual():
    page = (ROOT / "docs" / "collectives.md").read_text()
    sample = page.partition("```python\n")[2].partition("```")[0]
    done = launch(None, "-c", f"{sample}print(y.tolist())")
    assert done.stdout == "[0.0, 1.0]\n", done.stderr


def test_a_build_that_fails_says_why(tmp_path):
    with pytest.raises(frit.Error, match="needs MPI's compiler"):
        frit.collectives.build(tmp_path / "out.so", str(tmp_path / "mpicc"))
    with pytest.raises(frit.Error, match='"false" could not build'):
        frit.collectives.build(tmp_path / "out.so", "false")


NCCL_CHECKS = """
#define __CUDA_FP16_H__ /* these need more headers, and nothing here needs them */
#define __CUDA_BF16_H__
#include <nccl.h>
#define NCCL_TYPES_ARE_GIVEN
typedef ncclResult_t nccl_result;
typedef ncclDataType_t nccl_type;
typedef ncclRedOp_t nccl_reduction;
typedef ncclComm_t nccl_communicator;
typedef cudaStream_t nccl_stream;
typedef ncclUniqueId nccl_id;
#include "nccl_library.h"
_Static_assert(!ncclSuccess && sizeof(ncclUniqueId) == NCCL_ID_BYTES, "");
#define X(name, value) _Static_assert((int)nccl##name == NCCL_##name, #name);
NCCL_CONSTANTS(X)
#undef X
#define X(result, name, parameters) result name parameters;
NCCL_FUNCTIONS(X)
"""


def test_the_declarations_agree_with_nccl_h():
    """It comes with PyTorch, and the headers of CUDA that it needs with Triton."""
    installed = Path(sysconfig.get_path("purelib"))
    headers = [installed / "nvidia/nccl/include", installed / "triton/backends/nvidia/include"]
    if not all(folder.exists() for folder in headers):
        pytest.skip("NCCL's headers are not installed")
    folders = [f"-I{folder}" for folder in (*headers, ROOT / "packages" / "collectives")]
    command = ["cc", "-fsyntax-only", *folders, "-x", "c", "-"]
    subprocess.run(command, input=NCCL_CHECKS, text=True, check=True)
