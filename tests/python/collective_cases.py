"""What every rank runs for test_collectives.py and test_gpu_collectives.py: the named functions."""

import contextlib
import ctypes
import os
import re
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.testing import assert_array_equal

import frit
import frit.collectives
from frit import op

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
OPTIONS = {"device": "cuda"} if os.environ.get("FRIT_TEST_DEVICE") else {}
LASTS = "; no more collectives can run"
rank = size = None


def join():
    global rank, size
    rank, size = frit.collectives.load()


@contextlib.contextmanager
def refused(pattern):
    try:
        yield
    except frit.Error as error:
        assert re.search(pattern, str(error)), f"rank {rank}: {error}"
    else:
        raise AssertionError(f"rank {rank} got no error like: {pattern}")


def graph_of(build, shape=("n",), dtype=np.float32):
    graph = frit.Graph()
    graph.output("y", build(graph.input("x", dtype, list(shape))))
    return graph


def model(build, shape=("n",), dtype=np.float32, **options):
    session = frit.InferenceSession(graph_of(build, shape, dtype), **OPTIONS | options)
    return lambda x: session.run(None, {"x": x})[0]


def apply(kind, x, **attributes):
    return model(lambda value: op(kind, value, **attributes), x.shape, x.dtype)(x)


def of_all(shape, dtype=np.float32):
    """Each rank's tensor. Floats that are whole have exact sums in any order."""
    return np.random.default_rng(0).integers(0, 50, (size, *shape)).astype(dtype)


def is_usable():
    every = of_all([5])
    assert_array_equal(apply("AllReduce", every[rank]), every.sum(0))


def mpi():
    return ctypes.CDLL(os.environ["FRIT_OP_PATH"].split(":")[0] + "/collectives.so")


def wait_for(path):
    for _ in range(10000):
        if path.exists():
            return
        time.sleep(0.01)
    raise TimeoutError(path)


def flag(name):
    return Path(os.environ["FLAGS"], name)


# ---- Results ----


def reduced(every, reduction):
    """In the order of the ranks, and rounded once."""
    narrow = every.dtype in (np.float16, ml_dtypes.bfloat16)
    rows = every.astype(np.float32) if narrow else every
    step = {"min": np.minimum, "max": np.maximum}.get(reduction, np.add)
    total = rows[0]
    for row in rows[1:]:
        total = step(total, row)
    return (total / size if reduction == "mean" else total).astype(every.dtype)


def reductions_of(dtype):
    return ["min", "max"] + ["sum"] * (dtype is not bool) + ["mean"] * (dtype in FLOATS)


def reductions_of_any_bits():
    for dtype in [*FLOATS, *INTEGERS, bool]:
        count = size * 33000
        bits = np.random.default_rng(1).integers(
            0, 256, (size, count * np.dtype(dtype).itemsize), np.uint8
        )
        every = (bits & 1 if dtype is bool else bits).view(dtype)
        names = reductions_of(dtype)
        graph = frit.Graph()
        x = graph.input("x", dtype, ["n"])
        for name in names:
            graph.output(name, op("AllReduce", x, reduction=name))
            graph.output(f"own {name}", op("ReduceScatter", x, reduction=name))
        session = frit.InferenceSession(graph, **OPTIONS)
        for length in (count, size * 5):
            results = iter(session.run(None, {"x": every[rank, :length]}))
            for name in names:
                with np.errstate(all="ignore"):
                    wanted = reduced(every[:, :length], name)
                    whole, own = next(results), next(results)
                    wide = np.float64 if dtype in FLOATS else dtype
                    assert_array_equal(whole.astype(wide), wanted.astype(wide), f"{dtype} {name}")
                    assert_array_equal(own.astype(wide), np.split(wanted, size)[rank].astype(wide))
                assert apply("Broadcast", whole).tobytes() == whole.tobytes()


def lengths_around_the_pieces():
    runs = [model(lambda x, kind=kind: op(kind, x)) for kind in ("AllReduce", "AllGather")]
    last = model(lambda x: op("Broadcast", x, root=size - 1))
    scatter = model(lambda x: op("ReduceScatter", x))
    for length in (0, 1, 4097, 65536, 131071, 131073, 400001):
        every = of_all([length])
        assert_array_equal(runs[0](every[rank]), every.sum(0))
        assert_array_equal(runs[1](every[rank]), every.ravel())
        assert_array_equal(last(every[rank]), every[-1])
        every = of_all([size, length])
        assert_array_equal(scatter(every[rank].ravel()), every.sum(0)[rank])


def axes():
    for axis in (0, 1, -1):
        gather = model(lambda x, a=axis: op("AllGather", x + 1, axis=a), ["a", "b", "c"])
        scatter = model(lambda x, a=axis: op("ReduceScatter", x, axis=a) + 1, ["a", "b", "c"])
        for shape in ([size, 2 * size, 3 * size], [size, 0, size]):
            every = of_all(shape)
            assert_array_equal(gather(every[rank]), np.concatenate(every + 1, axis), strict=True)
            wanted = np.split(every.sum(0), size, axis)[rank] + 1
            assert_array_equal(scatter(every[rank]), wanted, strict=True)
    assert graph_of(lambda x: op("AllGather", x, axis=1), ["n", 3]).outputs["y"].shape == (
        "n",
        3 * size,
    )


def scalars_and_other_dtypes():
    assert apply("AllReduce", np.array(rank + 1)) == size * (size + 1) // 2
    for dtype in (bool, ml_dtypes.float8_e4m3fn, ml_dtypes.uint4, np.int16):
        every = (of_all([2, 3], int) % 8).astype(dtype)
        assert_array_equal(apply("AllGather", every[rank]), np.concatenate(every))
        assert_array_equal(apply("Broadcast", every[rank]), every[0])


def more_than_2_to_the_31_elements():
    x = np.zeros(2**31 + 9, np.uint8)
    marks = [0, 2**31 - 1, 2**31, -1]
    x[marks] = rank + 1
    y = apply("AllReduce", x)
    assert y[marks].tolist() == [size * (size + 1) // 2] * 4
    assert np.count_nonzero(y) == 4


def every_way_to_run():
    every = of_all([300])
    for options, guards in [({"interpret": True}, ""), ({}, "1"), ({"threads": 2}, "")]:
        os.environ["FRIT_GUARD_PAGES"] = guards
        run = model(lambda x: op("AllGather", op("AllReduce", x * 2) + 1), **options)
        assert_array_equal(run(every[rank]), np.tile(2 * every.sum(0) + 1, size))


def in_loops_and_branches():
    graph = frit.Graph()
    x = graph.input("x", np.float32, [2])
    loop = graph.node("Loop", graph.input("turns", np.int64, []), None, x)
    with loop.subgraph("body") as body:
        body.input("turn")
        body.output("again", body.input("going"))
        body.output("next", op("AllReduce", body.input("now")) + 1)
    choice = graph.node("If", graph.input("gathers", bool, []))
    with choice.subgraph("then_branch") as branch:
        branch.output("y", branch.op("AllGather", loop.output()))
    with choice.subgraph("else_branch") as branch:
        branch.output("y", branch.op("Neg", loop.output()))
    graph.output("y", choice.output())
    session = frit.InferenceSession(graph, **OPTIONS)

    def run(turns, gathers):
        return session.run(None, {"x": [1, 1], "turns": turns, "gathers": gathers})[0].tolist()

    assert run(2, True) == [(size + 1) * size + 1] * 2 * size
    assert run(0, False) == [-1, -1]
    # A simulated GPU works only while its host waits for it, which rank 1's would not.
    if not OPTIONS:
        with refused(r"rank 0 is at the end of its run, but rank 1 is at AllReduce of f32\[2\]"):
            run(rank + 1, False)


# ---- The compiler ----


def nothing_is_merged_folded_or_dropped():
    """Rank 0 gives each pass its chance, and the others give none."""
    graph = frit.Graph()
    x = graph.input("x", np.float32, [2])
    parts = [graph.constant(np.float32([5, 5])), x, x, x] if rank == 0 else [x, x * 2, x * 3, x]
    for kind in ("AllReduce", "AllGather"):
        for i, part in enumerate(parts):
            result = op(kind, part, tag=i)
            twin = op(kind, part if rank == 0 else part + 1, tag=i)
            if rank or i < 3:
                graph.output(f"{kind}{i}", op("ReduceSum", result + twin, keepdims=0))
    graph.output("rank", graph.op("World"))
    graph.optimize()
    assert [node.type for node in graph.nodes].count("World") == 1
    results = frit.InferenceSession(graph.to_bytes(), **OPTIONS).run(None, {"x": [1, 1]})
    assert (results[0], results[-1]) == (20 + 6 * (size - 1), rank)


def the_order_is_that_of_the_nodes():
    """Each rank has other inputs late, and more collectives than can be under way at once."""
    graph = frit.Graph()
    x = graph.input("x", np.float32, [200, 200])
    late = op("ReduceMax", x @ x @ x, keepdims=0)
    for i in range(20):
        part = late + i if i % size == rank else graph.constant(np.float32(i))
        graph.output(f"y{i}", op("AllReduce", part))
    session = frit.InferenceSession(graph, threads=2, **OPTIONS)
    for _ in range(10):
        results = session.run(None, {"x": np.eye(200, dtype=np.float32)})
        assert results == [1 + i * size for i in range(20)]


def the_cache_knows_the_world():
    """The test runs it in worlds of two sizes, with one cache."""
    graph = graph_of(lambda x: op("AllGather", x) * 2, [3])
    for _ in range(2):
        session = frit.InferenceSession(graph)
        assert session.run(None, {"x": [rank] * 3})[0].tolist() == sorted(
            [*range(0, 2 * size, 2)] * 3
        )
    assert session.plan()["kernels_compiled"] == 0


def bad_nodes_are_refused():
    for kind, dtype, attributes, pattern in [
        ("AllReduce", np.int32, {"reduction": "mean"}, "a mean takes floats, not i32"),
        ("ReduceScatter", bool, {}, "bool has no sum"),
        ("AllReduce", np.float32, {"reduction": "product"}, "product"),
        ("AllReduce", ml_dtypes.float8_e4m3fn, {}, "expected one of"),
        ("AllGather", np.float32, {"axis": 1}, "axis"),
        ("ReduceScatter", np.float32, {"axis": 2**32}, "axis"),
        ("AllGatherBlocks", np.float32, {"for_axis": 1}, "no axis of a block"),
        ("Broadcast", np.float32, {"root": -1}, "its root is negative"),
        ("Broadcast", np.float32, {"root": size}, f"the last rank is {size - 1}"),
        ("Broadcast", np.float32, {"timeout": 0.0}, "must be above 0"),
    ]:
        with refused(pattern):
            apply(kind, np.zeros(size, dtype), **attributes)
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("AllReduce", "AllGather", "ReduceScatter", "Broadcast"):
            with refused("cannot be put in a .frit file"):
                frit.compile(graph_of(lambda x, kind=kind: op(kind, x)), f"{folder}/model.frit")


def tasks_run_while_data_moves():
    """Rank 0 stays in a task that needs no collective until the last rank has its results. So
    its own share, of many pieces, has to move while its only thread is busy."""
    every = of_all([1 << 20])
    for threads in (1, 2):
        graph = frit.Graph()
        x = graph.input("x", np.float32, ["n"])
        if rank == 0:
            graph.output("stayed", op("AwaitFlag", x, flag=threads))
        total = op("AllGather", op("Neg", x)) + op("Tile", op("AllReduce", x), [size])
        graph.output("y", op("RaiseFlag", total, flag=threads) if rank == size - 1 else total)
        y = frit.InferenceSession(graph, threads=threads).run(["y"], {"x": every[rank]})[0]
        assert_array_equal(y, (every.sum(0) - every).ravel())


# ---- Errors that leave the world usable ----


def mismatches():
    def both(first, last):
        pattern = f"the ranks disagree: rank 0 is at {first}, but rank {size - 1} is at {last}"
        return refused(re.escape(pattern) + "$")

    odd = rank == size - 1
    x, gpu = np.zeros((size, 2 * size), np.float32), " on a GPU" * bool(OPTIONS)
    plain, turned = f"f32[{size},{2 * size}]", f"f32[{2 * size},{size}]"
    for kind, tail, shown, change in [
        ("AllReduce", "by sum", "by max", {"reduction": "max"}),
        ("AllReduce", "by sum", "by sum with tag 7", {"tag": 7}),
        ("AllGather", "along axis 0", "along axis 1", {"axis": -1}),
        ("ReduceScatter", "by sum along axis 0", "by sum along axis 1", {"axis": 1}),
        ("Broadcast", "from root 0", "from root 1", {"root": 1}),
    ]:
        usual = f"{kind} of {plain} {tail}{gpu}"
        with both(usual, f"{kind} of {plain} {shown}{gpu}"):
            apply(kind, x, **change if odd else {})
        with both(usual, f"{kind} of {turned} {tail}{gpu}"):
            apply(kind, x.T if odd else x)
        with both(usual, f"{kind} of {plain.replace('f32', 'i32')} {tail}{gpu}"):
            apply(kind, x.astype(np.int32) if odd else x)
        with both(usual, f"{kind} of f32[0] {tail}{gpu}"):
            apply(kind, x[0, :0] if odd else x)
        is_usable()
    with both(f"AllReduce of {plain} by sum{gpu}", f"Broadcast of {plain} from root 0{gpu}"):
        apply("Broadcast" if odd else "AllReduce", x)
    with refused(f"axis 0 does not divide among {size} ranks"):
        model(lambda x: op("ReduceScatter", x))(np.zeros(size + odd, np.float32))
    with refused(("" if odd else f"rank {size - 1} failed: ") + r'input "x" is f32\[3\]'):
        model(lambda x: op("AllReduce", x), [2])(np.zeros(2 + odd, np.float32))
    is_usable()


def a_mismatch_leaves_the_variables():
    graph = frit.Graph()
    count, total = (graph.variable(name, np.float32([0])) for name in ("count", "total"))
    x = graph.input("x", np.float32, ["n"])
    graph.node("Assign", count, count + 1)
    graph.node("Assign", total, total + op("AllReduce", op("ReduceSum", x)))
    graph.output("y", op("AllReduce", x, name="second"))
    session = frit.InferenceSession(graph, **OPTIONS)
    with refused(r'^node "second" \(AllReduce\): the ranks disagree'):
        session.run(None, {"x": [1] * (rank + 1)})
    session.run(None, {"x": [1, 1]})
    assert (session.variables["count"], session.variables["total"]) == (1, 2 * size)


def a_rank_fails():
    """Before its collective, while that is under way, and after it."""
    table, big = np.float32([1, 2]), np.ones(1 << 19, np.float32)

    def look_up(x):
        return op("Gather", x.graph.constant(table), op("Cast", op("ReduceMax", x), to=7))

    for build in (
        lambda x: op("AllReduce", x * look_up(x)),
        lambda x: op("AllReduce", x) * look_up(x),
        lambda x: x * look_up(op("AllReduce", x) * 0 + x),
    ):
        run = model(build)
        with refused(("" if rank == 1 else "rank 1 failed: ") + r'node "\w+" \(Gather\)'):
            run(big * (9 if rank == 1 else 0))
        assert run(big)[-1] in (2 * size, 2)


# ---- Errors that end the world ----


def a_rank_leaves():
    if rank == 0:
        for _ in range(2):
            with refused(f"rank 1 has (exited with status 0|finalised MPI){LASTS}"):
                is_usable()


def a_rank_raises():
    if rank == 1:
        raise ValueError("a fault of the program")
    with refused(f"rank 1 has exited with status 1{LASTS}"):
        is_usable()
    print("heard", flush=True)


def a_rank_never_joins():
    if os.environ.get("OMPI_COMM_WORLD_RANK", os.environ.get("PMI_RANK")) == "1":
        wait_for(flag("0"))
        return
    with refused("not all ranks have initialised MPI within the timeout of 0.5 seconds"):
        frit.collectives.load(timeout=0.5)
    print("heard", flush=True)
    flag("0").touch()


def a_rank_is_killed():
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    is_usable()


def stay_away_from(wait):
    if rank == 1:
        wait_for(flag("never"))
    wait()
    with refused(LASTS):
        is_usable()
    print("heard", flush=True)


def a_rank_never_comes():
    def wait():
        with refused(r"has waited for the others at AllReduce of f32\[1\] by sum for its timeout"):
            apply("AllReduce", np.zeros(1, np.float32), timeout=0.1)

    stay_away_from(wait)


def a_wait_is_interrupted():
    def wait():
        run = model(lambda x: op("AllReduce", x))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with contextlib.suppress(KeyboardInterrupt):
            run([1])

    stay_away_from(wait)


def two_runs_at_once():
    def hold():
        with refused(f"rank 0 had two runs with collectives at once.*{LASTS}"):
            held([1])

    held = model(lambda x: op("AwaitFlag", op("RaiseFlag", op("AllReduce", x), flag=rank), flag=9))
    if rank:
        return hold()
    outcome = []
    thread = threading.Thread(target=lambda: outcome.append(hold()))
    thread.start()
    wait_for(flag("0"))
    with refused("two runs with collectives at once"):
        is_usable()
    flag("9").touch()
    thread.join()
    assert outcome


# ---- A program that has MPI of its own ----


def the_program_initialises():
    """For one thread, as MPI_Init does."""
    assert mpi().MPI_Init(None, None) == 0


def another_thread_is_refused():
    def work():
        with refused("MPI was initialised for one thread"):
            is_usable()
        outcome.append(True)

    outcome = []
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert outcome


def the_program_finalises():
    assert mpi().MPI_Finalize() == 0
    with refused("the program has finalised MPI"):
        is_usable()


def a_child_is_refused():
    if (child := os.fork()) == 0:
        with refused("the child of a fork"):
            is_usable()
        ctypes.CDLL(None).exit(0)
    assert os.waitpid(child, 0)[1] == 0
    is_usable()


# ---- On the simulated GPU ----


def tensors_stay_on_the_gpu():
    import simulator

    every = of_all([4, 100])
    graph = frit.Graph()
    x = graph.input("x", np.float32, [4, 100])
    graph.output("y", op("AllReduce", op("Abs", x), name="sum") * 2)
    graph.output("z", op("Neg", op("ReduceSum", x, name="aside")))
    session = frit.InferenceSession(graph, **OPTIONS)
    tasks = session.plan()["tasks"]
    start, finish = (i for i, task in enumerate(tasks) if task["engine"] == "package")
    assert any("aside" in task["nodes"] for task in tasks[start:finish])
    assert not any("copies" in task for task in tasks)
    with simulator.counting() as counted:
        assert_array_equal(session.run(None, {"x": every[rank]})[0], 2 * every.sum(0))
    assert (counted["library_calls"], counted["copies"]) == (1, 3)
    # So NCCL's work is on a stream of its own, and the results above show the waits.
    with simulator.ignoring_event_waits():
        assert not np.array_equal(
            session.run(None, {"x": -every[rank] - 1})[0], 2 * every.sum(0) + 2 * size
        )


def any_kernel_can_take_the_stream():
    import simulator

    graph = graph_of(lambda x: op("DeviceCopy", op("DeviceCopy", x + 1)) * 2)
    for _ in range(2):
        session = frit.InferenceSession(graph, **OPTIONS)
        with simulator.counting() as counted:
            assert session.run(None, {"x": [1, 2]})[0].tolist() == [4, 6]
        assert (counted["copies"], counted["waits"]) == (4, 1)
    assert session.plan()["kernels_compiled"] == 0
    with refused("it is not on a GPU"):
        frit.InferenceSession(graph).run(None, {"x": [1]})


def sums_of_every_dtype():
    for dtype in [*FLOATS, *INTEGERS, bool]:
        every = (of_all([size * 4], int) - 20 * (dtype is not bool)).astype(dtype)
        names = reductions_of(dtype)
        graph = frit.Graph()
        x = graph.input("x", dtype, ["n"])
        for name in names:
            graph.output(name, op("AllReduce", x, reduction=name))
        results = frit.InferenceSession(graph, **OPTIONS).run(None, {"x": every[rank]})
        for name, result in zip(names, results, strict=True):
            assert_array_equal(result, reduced(every, name), f"{dtype} {name}")


def one_rank_is_on_the_processor():
    with refused(r"by sum, but rank 1 is at AllReduce of f32\[1\] by sum on a GPU"):
        model(lambda x: op("AllReduce", x), device="cuda" if rank else "cpu")([1])
    is_usable()


def nccl_fails_on_one_rank():
    import simulator

    if rank == 1:
        ctypes.CDLL(str(simulator.folder() / "libnccl.so.2")).simulator_fail_next_collective()
    with refused("ncclAllReduce failed"):
        is_usable()
    is_usable()


if __name__ == "__main__":
    for case in sys.argv[1:]:
        globals()[case]()
    print("passed", flush=True)
