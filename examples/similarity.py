"""Embeds sentences with all-MiniLM-L6-v2 and prints how similar they are.

Usage: python similarity.py [SENTENCE...]
"""

import sys
import time
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer

import frit

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "A cat is sleeping on the sofa.",
    "The kitten naps on the couch.",
    "Interest rates rose again this quarter.",
    "The central bank made borrowing more expensive.",
]


def tokenize(sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    encodings = tokenizer.encode_batch(sentences, padding=Padding())  # to the longest sentence
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def embed(session: frit.InferenceSession, tokens: dict[str, NDArray[np.int64]]) -> NDArray[Any]:
    """A unit vector for each sentence, along the mean of its tokens' vectors."""
    (vectors,) = session.run(["last_hidden_state"], tokens)
    sums = (vectors * tokens["attention_mask"][:, :, None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def main() -> None:
    sentences = sys.argv[1:] or SENTENCES
    print(f"Fetching {REPOSITORY} (90 MB, once)", flush=True)
    model_path = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    tokens = tokenize(sentences)

    start = time.perf_counter()
    session = frit.InferenceSession(model_path)
    loaded = time.perf_counter()
    embeddings = embed(session, tokens)
    finished = time.perf_counter()

    print("\nCosine similarity")
    for sentence, row in zip(sentences, embeddings @ embeddings.T, strict=True):
        print(*(f"{similarity:5.2f}" for similarity in row), "", sentence)
    plan, (batch, length) = session.plan(), tokens["input_ids"].shape
    print(
        f"\nLoaded and compiled in {(loaded - start) * 1e3:.0f} ms: {plan['kernels_compiled']} "
        f"kernels for {plan['target']}, good for any batch and length."
    )
    print(f"Embedded {batch} x {length} tokens in {(finished - loaded) * 1e3:.1f} ms.")


if __name__ == "__main__":
    main()
