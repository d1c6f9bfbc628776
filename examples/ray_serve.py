"""Serves embeddings over HTTP with Ray Serve, which batches the requests onto the model's gears.

Usage: python ray_serve.py [--port N] [--workers N]
       curl http://127.0.0.1:8000 --json '{"text": "A cat sleeps."}'
"""

import argparse
import asyncio
import contextlib
import json
import signal
from typing import Any

from ray_cluster import keep_replica_on_loopback, local_cluster

# isort: split
import ray
from embedder import Embedder
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

GEARS = (1, 4, 16)
ATTEMPTS = 5
QUIET = {"enable_access_log": False}


class Worker:
    def __init__(self, shared: list[Any]) -> None:
        keep_replica_on_loopback()
        self._embedder: Embedder = ray.get(shared[0])

    @serve.batch(max_batch_size=GEARS[-1], batch_wait_timeout_s=0.01)  # type: ignore[untyped-decorator]
    async def embed(self, texts: list[str]) -> list[dict[str, Any]]:
        # A run releases the GIL, so on a thread it lets the next batch gather.
        vectors = await asyncio.to_thread(self._embedder, texts)
        gear = self._embedder.gear_for(len(texts))
        return [{"embedding": vector.tolist(), "gear": gear} for vector in vectors]


class Gateway:
    """Checks each request, so that a bad one cannot fail its batch. Ray Serve replaces a worker
    that dies, but fails the requests that it held, so this sends those again."""

    def __init__(self, workers: Any) -> None:
        keep_replica_on_loopback()
        self._workers = workers

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            text = json.loads(await request.body())["text"]
            text.encode()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return JSONResponse({"error": 'send JSON such as {"text": "A cat sleeps."}'}, 400)
        for _ in range(ATTEMPTS):
            with contextlib.suppress(ray.exceptions.RayActorError):
                return JSONResponse(await self._workers.embed.remote(text))
        return JSONResponse({"error": f"{ATTEMPTS} workers died with this request"}, 503)


def start(embedder: Embedder, port: int, workers: int) -> None:
    """Returns when the server is ready."""
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    pool = serve.deployment(
        Worker, num_replicas=workers, max_ongoing_requests=2 * GEARS[-1], logging_config=QUIET
    )
    gateway = serve.deployment(
        Gateway,
        max_ongoing_requests=4 * GEARS[-1] * workers,
        ray_actor_options={"num_cpus": 0},
        logging_config=QUIET,
    )
    # In a list, the reference reaches each worker as it is.
    serve.run(gateway.bind(pool.bind([ray.put(embedder)])))


def main() -> None:
    parser = argparse.ArgumentParser(description="Serves embeddings over HTTP, until Ctrl-C.")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    if given.workers < 1:
        parser.error("--workers must be at least 1")
    embedder = Embedder(GEARS)
    with local_cluster(given.workers), contextlib.suppress(KeyboardInterrupt):
        start(embedder, given.port, given.workers)
        print(f"Serving on http://127.0.0.1:{given.port}", flush=True)
        while True:
            signal.pause()


if __name__ == "__main__":
    main()
