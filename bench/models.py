"""Workloads: the networks at the sizes that the suites time, and how each becomes a problem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from bench import networks
from bench.case import Sizes
from bench.export import onnx_file
from bench.networks import BERT, GPT2, MINILM, RESNET, VIT, Network
from bench.problem import TRAINING, Call, Model, Problem
from bench.reference import losses, quantisation_error, reference, weight_bytes

# Rounding to integers magnifies the least difference, so two right engines differ this much.
QUANTISED_ALLOWANCE = 1.5
DECODED_TOKENS = 32
CHECKED_STEPS, LOSS_ERROR = 2, 1e-3


@dataclass(frozen=True)
class Workload:
    network: Network
    sizes: Sequence[Sizes]  # of each call
    form: str = "f32"  # one of bench.export.WRITERS

    @property
    def name(self) -> str:
        columns = zip(*(sizes.values() for sizes in self.sizes), strict=True)
        ranges = (f"{min(c)}" if min(c) == max(c) else f"[{min(c)}-{max(c)}]" for c in columns)
        return f"{self.title} {'x'.join(ranges)}"

    @property
    def title(self) -> str:
        return self.network.name + ("" if self.form == "f32" else f" {self.form}")

    def pose(self) -> Problem:
        network, form = self.network, self.form
        feeds = [network.draw({"past": 0, **sizes}) for sizes in self.sizes]
        answers = [reference(network, feed) for feed in feeds]
        inherent = 0 if form == "f32" else max(quantisation_error(network, form, x) for x in feeds)
        return Problem(
            self.name,
            Model(network, form, str(onnx_file(network, form))),
            "f32",
            [Call(feed, answer.outputs) for feed, answer in zip(feeds, answers, strict=True)],
            bytes_read=weight_bytes(network, form),
            flops=float(np.mean([answer.flops for answer in answers])),
            allowed_error=inherent * QUANTISED_ALLOWANCE,
        )


class Decoding(Workload):
    """A prompt, and then a token a call. The tokens are fixed, so that all engines see the same."""

    @property
    def name(self) -> str:
        return f"{self.title} after {self.sizes[0]['length']} tokens"

    def pose(self) -> Problem:
        start = self.sizes[0]["length"]
        end = start + DECODED_TOKENS
        whole = replace(self, sizes=[dict(batch=1, length=end)])
        problem = Workload.pose(whole)
        text, (logits, *cache) = problem.inputs, problem.expected

        def tokens(first: int, last: int) -> Call:
            feed = {name: text[name][:, first:last] for name in ("input_ids", "position_ids")}
            feed["attention_mask"] = text["attention_mask"][:, :last]
            return Call(feed, [logits[:, first:last]])

        pasts = [name for name in text if name.startswith("past.")]
        cache_bytes = sum(x.size * 4 for x in cache) * (start + end) // (2 * end)
        return replace(
            problem,
            name=self.name,
            prompt=text | tokens(0, start).inputs,
            calls=[tokens(position, position + 1) for position in range(start, end)],
            state={name: name.replace("past", "present") for name in pasts},
            bytes_read=problem.bytes_read + cache_bytes,
            flops=problem.flops / end,
        )


class Training(Workload):
    def pose(self) -> Problem:
        feed = self.network.draw(self.sizes[0])
        return Problem(
            self.name,
            Model(self.network, TRAINING, ""),
            "f32",
            [Call(feed, [loss]) for loss in losses(self.network, feed, CHECKED_STEPS)],
            bytes_read=0,
            flops=3 * reference(self.network, feed).flops,
            allowed_error=LOSS_ERROR,
        )


def _at(network: Network, batch: int, form: str = "f32", **sizes: int) -> Workload:
    return Workload(network, [dict(batch=batch, **sizes)], form)


def _changing(network: Network, calls: int, batches: int, lengths: range) -> Workload:
    random = Random(0)
    chosen = random.sample(lengths, calls)
    return Workload(network, [dict(batch=random.randint(1, batches), length=n) for n in chosen])


LARGE = [_at(BERT, 1, length=128), _at(RESNET, 1), _at(VIT, 1)]
MAIN = [
    _at(MINILM, 1, length=16),
    _at(MINILM, 1, length=128),
    *LARGE,
    _at(networks.WHISPER_ENCODER, 1),
    _at(networks.WHISPER_DECODER, 1, length=32),
    _at(GPT2, 1, length=64),
]
QUANTISED = [
    _at(MINILM, 1, "int8", length=16),
    _at(MINILM, 1, "int8", length=128),
    _at(BERT, 1, "int8", length=128),
    _at(RESNET, 1, "qdq"),
    _at(MINILM, 1, "int4", length=16),
    _at(MINILM, 1, "int4", length=128),
]
SERVED = [
    _changing(MINILM, 16, 4, range(5, 129)),
    _at(MINILM, 32, length=64),
    _at(MINILM, 256, length=16),
]
SERVICE = [
    *SERVED,
    _changing(BERT, 6, 2, range(5, 129)),
    _at(BERT, 32, length=32),
    Workload(RESNET, [dict(batch=batch) for batch in (3, 1, 4, 2)]),
    _at(RESNET, 32),
]
ONE_THREAD = [_at(MINILM, 1, length=128), *LARGE, *SERVED]
DECODING = [
    Decoding(GPT2, [dict(batch=1, length=length)], form)
    for length, form in ((16, "f32"), (480, "f32"), (16, "int4"))
]
IN_PYTORCH = [_at(MINILM, 1, length=16), *LARGE, _at(GPT2, 1, length=64)]
TRAINED = [
    Training(BERT, [dict(batch=4, length=128)], TRAINING),
    Training(networks.GPT2_UNCACHED, [dict(batch=2, length=128)], TRAINING),
    Training(RESNET, [dict(batch=8)], TRAINING),
    Training(VIT, [dict(batch=2)], TRAINING),
]
START_UP = [*MAIN[1:], QUANTISED[1]]
FURTHER = [
    _at(networks.DINO, 1),
    _at(networks.DETR, 1),
    _at(networks.EFFICIENTNET, 1),
    _at(networks.WAV2VEC, 1, samples=48000),
    _at(networks.T5, 1, length=96, written=24),
    _at(networks.SMOLLM, 1, length=64),
]
