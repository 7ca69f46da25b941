"""Three networks on scikit-learn's digits (Alpaydin and Kaynak, UCI), and one training of them."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional as F

from tuner.kfac import KFAC

BATCH, KNOWN = 128, 1408
_LOOK = 5
"""Steps between looks at the loss over all training data. They are not timed."""


def _autoencoder() -> nn.Module:
    widths = (64, 64, 32, 8, 32, 64, 64)
    layers = [(nn.Linear(*widths[k : k + 2]), nn.Tanh()) for k in range(6)]
    return nn.Sequential(*[one for pair in layers for one in pair][:-1])


def _cnn() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        *(nn.Conv2d(1, 8, 3), nn.ReLU(inplace=True)),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU(inplace=True)),
        *(nn.Flatten(), nn.Linear(144, 10)),
    )


class _Transformer(nn.Module):
    """An image's rows are its tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.enter, self.places = nn.Linear(8, 16), nn.Embedding(8, 16)
        self.block = nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True)
        self.head = nn.Linear(16, 10)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.enter(x.view(-1, 8, 8)) + self.places(torch.arange(8).expand(len(x), 8))
        return self.head(self.block(tokens).mean(1))


@dataclass(frozen=True)
class Task:
    make: Callable[[], nn.Module]
    classifies: bool
    target: float
    most_steps: int

    def loss(self, model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
        return (
            F.cross_entropy(model(x), labels)
            if self.classifies
            else (model(x) - x).square().sum(1).mean()
        )


TASKS = {
    "autoencoder": Task(_autoencoder, False, 1.0, 2000),
    "cnn": Task(_cnn, True, 0.01, 800),
    "transformer": Task(_Transformer, True, 0.01, 800),
}


@dataclass(frozen=True)
class Run:
    """`steps` is infinite if the target was missed. `held_out` is an error rate or a loss."""

    steps: float
    seconds: float
    loss: float
    held_out: float


@functools.cache
def digits() -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
    images, labels = load_digits(return_X_y=True)
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    x, y = torch.tensor(images / 16, dtype=torch.float32)[order], torch.tensor(labels)[order]
    return (x[:KNOWN], y[:KNOWN]), (x[KNOWN:], y[KNOWN:])


def train(task: Task, method: str, rate: float, seed: int, most_steps: int, **options: Any) -> Run:
    torch.manual_seed(seed)
    (x, y), held, model = *digits(), task.make()
    every = model.parameters()
    optimiser = (
        torch.optim.Adam(every, rate, fused=True)
        if method == "adam"
        else torch.optim.SGD(every, rate, 0.9, fused=True)
    )
    kfac = KFAC(model, optimiser, **options) if method == "kfac" else None
    batches = (rows for _ in range(most_steps) for rows in torch.randperm(KNOWN).split(BATCH))
    seconds, loss, steps = 0.0, math.inf, math.inf
    for step, rows in zip(range(1, most_steps + 1), batches, strict=False):
        began = time.perf_counter()
        optimiser.zero_grad()
        task.loss(model, x[rows], y[rows]).backward()
        if kfac:
            kfac.step()
        optimiser.step()
        seconds += time.perf_counter() - began
        if step % _LOOK == 0:
            with torch.no_grad():
                loss = task.loss(model, x, y).item()
            if not task.target < loss < math.inf:
                steps = step if loss <= task.target else math.inf
                break
    with torch.no_grad():
        wrong = (
            (model(held[0]).argmax(1) != held[1]).float().mean()
            if task.classifies
            else task.loss(model, *held)
        )
    return Run(steps, seconds, loss, wrong.item())
