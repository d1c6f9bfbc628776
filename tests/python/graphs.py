"""Small graphs made with the builder, for the tests of the graph engine."""

import numpy as np

import frit

F32 = np.float32


def run(graph, options=None, **feed):
    """The one output, or the list of several. The memory plan is proved on the way."""
    session = frit.InferenceSession(graph, **(options or {}))
    outputs = session.run(None, feed)
    session.verify()
    return outputs[0] if len(outputs) == 1 else outputs


def types(graph):
    return [node.type for node in graph.walk()]


def planned_nodes(session):
    return [name for task in session.plan()["tasks"] for name in task["nodes"]]


def with_input(shape=("n",), dtype=F32, layout="ND"):
    graph = frit.Graph()
    return graph, graph.input("x", dtype, shape, layout)


def branch(condition, *builders, count=1):
    """An If, or with an integer a Case. Each builder gives its branch's output, or a tuple."""
    is_if = condition.dtype == np.bool_
    node = frit.Graph._for(condition).node("If" if is_if else "Case", condition)
    names = ["then_branch", "else_branch"] if is_if else [f"branch_{i}" for i in range(9)]
    for name, build in zip(names, builders, strict=False):
        with node.subgraph(name) as inner:
            made = build()
            for index, value in enumerate(made if isinstance(made, tuple) else [made]):
                inner.output(f"{name}_{index}", value)
    return node.output() if count == 1 else [node.output(index) for index in range(count)]


def repeat(trips, initial, step):
    """A Loop over one value. `step` gets the iteration and the value, and gives the next."""
    node = frit.Graph._for(initial).node("Loop", trips, None, initial)
    with node.subgraph("body") as body:
        iteration, going = body.input("i"), body.input("going")
        body.output("again", going)
        body.output("next", step(iteration, body.input("value")))
    return node.output()


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(F32)
