"""A program that loads a model and runs it once. It imports little, since its memory is measured.

Its arguments are the engine, the threads, the target, the model, and files of inputs and outputs.
It prints the seconds from loading to the result, and its peak resident bytes.
"""

import importlib
import re
import sys
import time
from pathlib import Path

import numpy as np


def main(engine: str, threads: str, target: str, model: str, inputs: str, outputs: str) -> None:
    module = importlib.import_module(engine)
    feed = dict(np.load(inputs))
    options = module.SessionOptions()
    options.intra_op_num_threads = int(threads)
    keywords = {"target": target} if engine == "frit" and target else {}
    start = time.perf_counter()
    session = module.InferenceSession(model, options, ["CPUExecutionProvider"], **keywords)
    results = session.run(None, feed)
    seconds = time.perf_counter() - start
    # Not getrusage, whose peak starts from that of the parent process.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    np.savez(outputs, *results)
    print(seconds, int(kibibytes) * 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
