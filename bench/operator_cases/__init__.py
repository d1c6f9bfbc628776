"""A node for each operator of the registry, at a given size."""

from dataclasses import dataclass

from bench.operator_cases import (
    classic,
    control,
    dtypes,
    elementwise,
    gradients,
    images,
    losses,
    microsoft,
    movements,
    optimizers,
    products,
    reductions,
    segments,
    signals,
)
from bench.operator_cases.case import Case


@dataclass(frozen=True)
class Size:
    rows: int
    columns: int
    channels: int
    side: int


SMALL, LARGE = Size(8, 48, 8, 14), Size(512, 1536, 64, 112)
ON_IMAGES = (images.images, gradients.of_images, microsoft.quantized_images)
ON_MATRICES = (
    elementwise.elementwise, elementwise.packing, reductions.reductions, movements.movements,
    products.products, signals.signals, control.control_flow, control.containers,
    dtypes.other_dtypes, gradients.of_activations, gradients.of_rows, losses.losses,
    optimizers.optimizers, optimizers.assignments, segments.segments, segments.embeddings,
    microsoft.layers, microsoft.attention, microsoft.quantized, classic.features, classic.models,
)  # fmt: skip


def cases(size: Size) -> dict[str, Case]:
    """By the operator's name, with its domain unless that is ONNX's. A few words may follow."""
    families = [family(size.channels, size.side) for family in ON_IMAGES]
    families += [family(size.rows, size.columns) for family in ON_MATRICES]
    return {name: case for family in families for name, case in family.items()}
