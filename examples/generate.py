"""Continues a text with GPT-2, a token at a time, with the key-value cache kept in the session.

Usage: make generate ARGS='[PROMPT] [--tokens N]'
"""

import argparse
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np
from transformers import AutoTokenizer

import frit
from bench.export import onnx_file
from bench.networks import GPT2

LAYERS, CONTEXT, END_OF_TEXT = 12, 1024, 50256
CACHE = {
    f"past.{layer}.{part}": f"present.{layer}.{part}"
    for layer in range(LAYERS)
    for part in ("key", "value")
}


def generate(session: frit.InferenceSession, prompt: list[int]) -> Iterator[int]:
    """The likeliest next token, again and again. A run is given only what it has not seen."""
    session.reset_state()
    seen, fresh = 0, prompt
    while seen + len(fresh) <= CONTEXT:
        total = seen + len(fresh)
        inputs = {
            "input_ids": np.array([fresh]),
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(seen, total)[None],
        }
        (logits,) = session.run(None, inputs)
        seen, fresh = total, [int(logits[0, -1].argmax())]
        if fresh[0] == END_OF_TEXT:
            return
        yield fresh[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Continues a text with GPT-2.")
    parser.add_argument("prompt", nargs="?", default="The first compilers were written")
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    arguments = parser.parse_args()
    print(f"Fetching {GPT2.repository} and exporting it to ONNX (620 MB, once)", flush=True)
    session = frit.InferenceSession(onnx_file(GPT2), state=CACHE)
    tokenizer = AutoTokenizer.from_pretrained(GPT2.repository)
    prompt = tokenizer.encode(arguments.prompt) or [END_OF_TEXT]
    if len(prompt) > CONTEXT or arguments.tokens < 0:
        parser.error(f"the prompt may have up to {CONTEXT} tokens, and --tokens is at least 0")

    start = time.perf_counter()
    tokens = list(islice(generate(session, prompt), arguments.tokens))
    seconds = time.perf_counter() - start
    print(f"\n{arguments.prompt}{tokenizer.decode(tokens)}\n")
    print(f"{len(tokens)} tokens in {seconds:.2f} s, the prompt included")


if __name__ == "__main__":
    main()
