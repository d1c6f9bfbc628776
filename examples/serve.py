"""What a server needs: models by id, gears, jobs, its own memory and threads, and the plan."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import frit

rng = np.random.default_rng(0)
table = rng.standard_normal((256, 1000), np.float32)

ranking = frit.Graph("ranking")
query = ranking.input("query", np.float32, ["batch", 256])
scores = ranking.op("Softmax", query @ ranking.constant(table, borrow=True))
ranking.output("best", ranking.node("TopK", scores, [3]).output("Indices"))

endless = frit.Graph("endless")
loop = endless.node("Loop", None, True, endless.input("x", np.float32, []))
with loop.subgraph("body") as body:
    body.input("turn")
    body.output("again", body.input("going"))
    body.output("next", frit.op("Cos", body.input("value")))
endless.output("y", loop.output())

with ThreadPoolExecutor(2) as threads:
    session = frit.Session(allocator=bytearray, thread_pool=threads)
    model = session.add("ranking", ranking, gears={"batch": [1, 8]}, compile_later=True)
    session.compile("ranking")

    for batch in (1, 8, 5):
        queries, best = (
            rng.standard_normal((batch, 256), np.float32),
            np.empty((batch, 3), np.int64),
        )
        model.submit(None, {"query": queries}, out={"best": best}).result()
        assert np.array_equal(best[:, 0], np.argmax(queries @ table, 1))
        print("batch", batch, "ran in gear", model.plan()["gear"])

    model.verify()
    for task in model.plan()["tasks"]:
        places = [(tensor["place"], tensor.get("offset")) for tensor in task["outputs"]]
        print(task["engine"], task["nodes"], "writes", places)

    job = session.add("endless", endless).submit(None, {"x": 1})
    assert job.cancel()
    session.remove("endless")
    assert list(session) == ["ranking"]
