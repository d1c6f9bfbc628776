"""The pretrained networks: where each comes from, and what it takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bench.case import Feed, Input, Sizes, Tensor
from bench.text import draw_tokens


@dataclass(frozen=True)
class Port:
    """An axis is a number or the name of a size."""

    name: str
    axes: str
    values: Literal["signal", "tokens", "mask", "zeros", "positions"] = "signal"

    def symbols(self) -> dict[int, str]:
        return {i: axis for i, axis in enumerate(self.axes.split()) if not axis.isdigit()}

    def draw(self, repository: str, sizes: Sizes, random: np.random.Generator) -> Tensor:
        past = sizes.get("past", 0)
        shape = Input(self.name, self.axes).shape({**sizes, "total": past + sizes.get("length", 0)})
        match self.values:
            case "signal":
                return random.standard_normal(shape, np.float32)
            case "tokens":
                return draw_tokens(repository, shape, random)
            case "mask":
                return np.ones(shape, np.int64)
            case "zeros":
                return np.zeros(shape, np.int64)
            case "positions":
                return np.zeros(shape, np.int64) + np.arange(past, past + shape[-1])


@dataclass(frozen=True)
class Network:
    name: str
    repository: str
    model_class: str  # in transformers
    inputs: Sequence[Port] = field(compare=False)
    outputs: Sequence[Port] = field(compare=False)
    call: str = "plain"  # one of bench.modules.CALLS

    def draw(self, sizes: Sizes, seed: int = 0) -> Feed:
        random = np.random.default_rng(seed)
        return {port.name: port.draw(self.repository, sizes, random) for port in self.inputs}


def _cache(prefix: str, axes: str) -> list[Port]:
    return [Port(f"{prefix}.{i}.{part}", axes) for i in range(12) for part in ("key", "value")]


IDS = Port("input_ids", "batch length", "tokens")
MASK = Port("attention_mask", "batch length", "mask")
TEXT = [IDS, MASK, Port("token_type_ids", "batch length", "zeros")]
IMAGE = [Port("pixel_values", "batch 3 224 224")]
CLASSES = [Port("logits", "batch 1000")]

MINILM = Network(
    "minilm",
    "sentence-transformers/all-MiniLM-L6-v2",
    "BertModel",
    TEXT,
    [Port("last_hidden_state", "batch length 384")],
)
BERT = Network(
    "bert",
    "google-bert/bert-base-uncased",
    "BertModel",
    TEXT,
    [Port("last_hidden_state", "batch length 768")],
)
RESNET = Network("resnet50", "microsoft/resnet-50", "ResNetForImageClassification", IMAGE, CLASSES)
VIT = Network("vit", "google/vit-base-patch16-224", "ViTForImageClassification", IMAGE, CLASSES)
GPT2 = Network(
    "gpt2",
    "openai-community/gpt2",
    "GPT2LMHeadModel",
    [
        IDS,
        Port("attention_mask", "batch total", "mask"),
        Port("position_ids", "batch length", "positions"),
        *_cache("past", "batch 12 past 64"),
    ],
    [Port("logits", "batch length 50257"), *_cache("present", "batch 12 total 64")],
    "cached",
)
GPT2_UNCACHED = replace(
    GPT2, name="gpt2-uncached", inputs=[IDS, MASK], outputs=GPT2.outputs[:1], call="uncached"
)
WHISPER_ENCODER = Network(
    "whisper-encoder",
    "openai/whisper-tiny",
    "WhisperForConditionalGeneration",
    [Port("input_features", "batch 80 3000")],
    [Port("last_hidden_state", "batch 1500 384")],
    "speech encoder",
)
WHISPER_DECODER = Network(
    "whisper-decoder",
    "openai/whisper-tiny",
    "WhisperForConditionalGeneration",
    [IDS, Port("encoder_hidden_states", "batch 1500 384")],
    [Port("logits", "batch length 51865")],
    "speech decoder",
)

DINO = Network(
    "dinov2-small",
    "facebook/dinov2-small",
    "Dinov2Model",
    IMAGE,
    [Port("last_hidden_state", "batch 257 384")],
)
DETR = Network(
    "detr",
    "facebook/detr-resnet-50",
    "DetrForObjectDetection",
    [Port("pixel_values", "batch 3 320 416")],
    [Port("logits", "batch 100 92")],
)
EFFICIENTNET = Network(
    "efficientnet-b0",
    "timm/efficientnet_b0.ra_in1k",
    "TimmWrapperForImageClassification",
    IMAGE,
    CLASSES,
)
WAV2VEC = Network(
    "wav2vec2",
    "facebook/wav2vec2-base-960h",
    "Wav2Vec2ForCTC",
    [Port("input_values", "batch samples")],
    [Port("logits", "batch frames 32")],
)
T5 = Network(
    "t5-small",
    "google-t5/t5-small",
    "T5ForConditionalGeneration",
    [IDS, MASK, Port("decoder_input_ids", "batch written", "tokens")],
    [Port("logits", "batch written 32128")],
    "uncached",
)
SMOLLM = Network(
    "smollm2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "LlamaForCausalLM",
    [IDS, MASK],
    [Port("logits", "batch length 49152")],
    "uncached",
)
