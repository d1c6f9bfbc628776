"""Embeds each line of a text file with Ray Data, and writes the vectors as Parquet.

Usage: python ray_embed.py TEXT_FILE NEW_FOLDER [--workers N] [--encoding NAME]
"""

import argparse
import math
import os
import sys
from pathlib import Path
from typing import Any

from ray_cluster import local_cluster

# isort: split
import ray
from embedder import Embedder

BATCH = 32


class Worker:
    def __init__(self, shared: Any) -> None:
        self._embedder: Embedder = ray.get(shared)

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        return {**batch, "embedding": self._embedder(list(batch["text"]))}


def with_embeddings(rows: Any, embedder: Embedder, workers: int) -> Any:
    """Adds a column to a data set that has "text". If a worker dies, Ray starts another and runs
    the unfinished blocks again."""
    return rows.map_batches(
        Worker,
        fn_constructor_args=(ray.put(embedder),),
        compute=ray.data.ActorPoolStrategy(size=workers),
        batch_size=BATCH,
        num_cpus=1,
    )


def read_rows(path: Path, encoding: str = "utf-8-sig") -> list[dict[str, Any]]:
    """The lines that are not blank, with their numbers, since Ray does not keep their order."""
    try:
        text = path.read_text(encoding)
    except UnicodeError as cause:
        sys.exit(f"{path}: {cause}; give its encoding with --encoding")
    except (OSError, LookupError) as cause:
        sys.exit(str(cause))
    if "\0" in text:
        sys.exit(f"{path} has null characters; if it is text, give its encoding with --encoding")
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    return [{"line": number, "text": line} for number, line in lines if line]


def write_embeddings(
    rows: list[dict[str, Any]], folder: Path, embedder: Embedder, workers: int
) -> None:
    blocks = ray.data.from_items(rows, override_num_blocks=math.ceil(len(rows) / (2 * BATCH)))
    with_embeddings(blocks, embedder, workers).write_parquet(str(folder.absolute()))


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds each line of a text file.")
    parser.add_argument("text_file", type=Path)
    parser.add_argument("new_folder", type=Path)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--encoding", default="utf-8-sig")
    given = parser.parse_args()
    if given.workers < 1:
        parser.error("--workers must be at least 1")
    if given.new_folder.exists():
        sys.exit(f"{given.new_folder} exists; name a new folder")
    if not (rows := read_rows(given.text_file, given.encoding)):
        sys.exit(f"{given.text_file} has no text")
    embedder = Embedder()
    with local_cluster(given.workers + 1):  # one more, to write the files
        write_embeddings(rows, given.new_folder, embedder, given.workers)
    print(f"Wrote {len(rows)} embeddings to {given.new_folder}")


if __name__ == "__main__":
    main()
