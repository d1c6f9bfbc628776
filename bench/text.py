"""English text as tokens. On random tokens, quantised models are far less accurate than in use."""

import functools
from pathlib import Path

import numpy as np

from bench.cache import cached
from bench.case import Tensor

PASSAGE = """\
The ferry leaves the harbour at seven, when the tide is high enough to carry it over the sand. \
Most of the passengers work on the island, and they spend the crossing asleep or reading the \
news. In winter the wind often turns the boat back, and then the school stays closed and the \
shop runs out of bread by noon. The council has promised a bridge for thirty years. Engineers \
came last spring to drill into the sea bed, and found soft clay where they had hoped for rock, \
which doubled the price. Some of the older people were quietly pleased. They say that a bridge \
would bring cars, and that cars would bring everything they moved here to avoid. The doctor \
disagrees, because she has twice had to wait for a helicopter in the middle of the night. A vote \
will be held in the autumn, and nobody expects it to settle the matter. Meanwhile the captain \
has ordered a new engine."""


def _tokenise(repository: str, path: Path) -> None:
    from transformers import AutoTokenizer

    np.save(path, AutoTokenizer.from_pretrained(repository).encode(PASSAGE))


@functools.cache
def _tokens(repository: str) -> Tensor:
    name = f"{repository.replace('/', '-')}-tokens.npy"
    tokens: Tensor = np.load(cached(name, functools.partial(_tokenise, repository)))
    return tokens


def draw_tokens(repository: str, shape: tuple[int, ...], random: np.random.Generator) -> Tensor:
    """Each row has the opening token, and then goes round the passage from a random place."""
    tokens, (batch, length) = _tokens(repository), shape
    places = random.integers(0, len(tokens), (batch, 1)) + np.arange(length)
    rows: Tensor = tokens[1:-1].take(places, mode="wrap")
    rows[:, 0] = tokens[0]
    return rows
