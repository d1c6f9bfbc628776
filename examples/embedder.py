"""all-MiniLM-L6-v2 and its tokenizer as one object, which the Ray examples send to workers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from similarity import REPOSITORY, embed
from tokenizers import Padding, Tokenizer

import frit

FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


class Embedder:
    """Its pickle holds the model, so a worker needs no file and no download. It uses one thread,
    since Ray gives each worker a core."""

    def __init__(self, gears: Sequence[int] = ()) -> None:
        self.gears = sorted(gears)
        self.tokenizer = Tokenizer.from_file(
            hf_hub_download(REPOSITORY, "tokenizer.json")
        ).compile()
        by_symbol = {"batch_size": self.gears} if gears else None
        model = hf_hub_download(REPOSITORY, "onnx/model.onnx")
        self.session = frit.InferenceSession(model, threads=1, gears=by_symbol)

    def gear_for(self, count: int) -> int:
        return next((gear for gear in self.gears if gear >= count), count)

    def __call__(self, texts: Sequence[str]) -> NDArray[Any]:
        """A unit vector for the first 128 tokens of each. Empty texts fill the batch to a gear."""
        filling = [""] * (self.gear_for(len(texts)) - len(texts))
        encodings = self.tokenizer.encode_batch([*texts, *filling], padding=Padding())
        tokens = {
            name: np.array([getattr(each, field) for each in encodings], np.int64)
            for name, field in FIELDS.items()
        }
        vectors = embed(self.session, tokens)
        return np.asarray(vectors[: len(texts)], np.float32)
