"""Fine-tunes a small transformer with torch.compile, beside a copy in eager mode.

The model first learns to copy a row of digits. With its embeddings frozen, it then learns to
reverse the row. Frit compiles the forward pass, the backward pass and the optimiser's step.
"""

import copy
import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from frit.torch import backend  # an installed Frit is also found as backend="frit"

DIGITS, LENGTH, WIDTH, BATCH, STEPS = 10, 6, 32, 32, 100


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.digits, self.places = nn.Embedding(DIGITS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, 0, "gelu", batch_first=True)
        self.head = nn.Linear(WIDTH, DIGITS)

    def forward(self, rows: Any, answers: Any) -> Any:
        scores = self.head(self.layer(self.digits(rows) + self.places.weight))
        return nn.functional.cross_entropy(scores.flatten(0, 1), answers.flatten())


def train(model: Any, task: Callable[[Any], Any], wrap: Callable[[Any], Any]) -> list[float]:
    torch.manual_seed(1)
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 5e-3)
    loss_of, step, losses = wrap(model), wrap(optimizer.step), []
    for rows in torch.randint(DIGITS, (STEPS, BATCH, LENGTH)):
        loss = loss_of(rows, task(rows))
        loss.backward()
        step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


# PyTorch would say that it ignores the profiler's marks in the optimiser.
logging.disable(logging.WARNING)
torch.manual_seed(0)
pretrained = Transformer()
train(pretrained, torch.clone, lambda eager: eager)
pretrained.digits.requires_grad_(False)

expected = train(copy.deepcopy(pretrained), torch.fliplr, lambda eager: eager)
found = train(pretrained, torch.fliplr, lambda eager: torch.compile(eager, backend=backend))

print("step    eager     Frit")
for step in range(0, STEPS, 10):
    print(f"{step:4} {expected[step]:8.4f} {found[step]:8.4f}")
torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)
assert found[-1] < found[0] / 10
