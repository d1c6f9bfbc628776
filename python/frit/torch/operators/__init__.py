"""The mappings of ATen's operators, one family a file."""

from frit.torch.operators import (  # noqa: F401
    activations,
    creation,
    elementwise,
    images,
    indexing,
    lists,
    norms,
    products,
    reductions,
    views,
)
from frit.torch.table import TABLE

__all__ = ["TABLE"]
