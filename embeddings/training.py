"""Training the encoder so that two cases are near when the same recipes are fast on both."""

from __future__ import annotations

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.data import Batch

from tuner.embeddings import evaluation, words
from tuner.embeddings.encoder import MEMBERS, PART, Encoder
from tuner.embeddings.evaluation import Example
from tuner.embeddings.inputs import fit_scales
from tuner.embeddings.model import Network, batch_of, encoder_of
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.ranking import TEMPERATURE

__all__ = ["EPOCHS", "Example", "Report", "fit", "shared_table", "train"]

EPOCHS = 120

Preconditioner = Callable[[nn.Module, torch.optim.Optimizer], Callable[[], None]]
"""Gives what to call between a network's backward pass and its optimiser's step."""

_LEARNING_RATE = 6e-3
_WEIGHT_DECAY = 0.3
_LOSS_WEIGHTS = {"profile": 20.0, "choice": 8.0, "metric": 1.0, "time": 0.5}

_NOISE = 0.15
"""Regrets that differ by about this much are hard to tell apart by measuring."""

_CHOOSINESS = 0.1
"""A forecast that is so much worse is `e` times less likely to be chosen."""

_WORST_REGRET = math.log(8)
"""It matters that a recipe is far off, and not how far."""

_SHARED = 0.05
"""A recipe measured on a smaller share of the cases is one search's own, and is not trained on."""


@dataclass(frozen=True, slots=True)
class Report:
    """What was trained on, the last epoch's losses, and how well recipes transfer.

    `held_out[method][trials]` is the geometric-mean share of the best measured speed, with each
    family kept out of both training and the neighbours. It is empty without cross-validation.
    `missing` is the share of the table that has no time; those entries count as the slowest.
    """

    version: str
    cases: int
    families: int
    recipes: int
    missing: float
    losses: dict[str, float]
    held_out: dict[str, dict[int, float]]

    def __str__(self) -> str:
        lines = [
            f"encoder {self.version}",
            f"{self.cases} cases of {self.families} families, {self.recipes} shared recipes",
            f"{self.missing:.1%} of the table has no time",
            "losses: " + ", ".join(f"{name} {loss:.3f}" for name, loss in self.losses.items()),
        ]
        if self.held_out:
            lines.append("share of the best measured speed on held-out families:")
            lines.append(f"  {'trials':<18}" + "".join(f"{n:>7}" for n in evaluation.TRIALS))
        for method, shares in self.held_out.items():
            lines.append(f"  {method:<18}" + "".join(f"{s:>7.1%}" for s in shares.values()))
        return "\n".join(lines)


def train(
    examples: Sequence[Example],
    out: Path,
    *,
    seed: int = 0,
    epochs: int = EPOCHS,
    folds: int = 5,
    outlines: Outlines | None = None,
    progress: Callable[[int, int], None] | None = None,
    preconditioner: Preconditioner | None = None,
) -> Report:
    """Cross-validates (unless `folds` is 0), then trains on everything and writes the weights.

    `progress` is given the epochs done and their total. Raises ValueError on too little data.
    """
    if epochs < 1 or folds < 0 or folds == 1:
        raise ValueError(f"epochs must be positive and folds 0 or above 1, not {epochs}, {folds}")
    table = shared_table(examples)
    families = len({example.family for example in table})
    if families < 2:
        raise ValueError(
            "training needs cases of two or more families, with two or more recipes in common: "
            "`tune build` measures them"
        )
    splits = list(evaluation.splits(table, folds, seed))
    done = count(1)

    def tick() -> None:
        if progress:
            progress(next(done), epochs * MEMBERS * (len(splits) + 1))

    def fitted(cases: Sequence[Example]) -> tuple[Encoder, dict[str, float]]:
        return fit(
            cases, outlines, seed=seed, epochs=epochs, tick=tick, preconditioner=preconditioner
        )

    regrets: dict[str, list[list[float]]] = {}
    for known, held in splits:
        encoder, _ = fitted(known)
        found = evaluation.regrets(encoder, known, held, outlines or Outlines(), seed)
        for method, rows in found.items():
            regrets.setdefault(method, []).extend(rows)
    encoder, losses = fitted(table)
    encoder.save(Path(out))
    recipes = len({recipe for example in table for recipe in example.seconds})
    missing = 1 - sum(len(example.seconds) for example in table) / (len(table) * recipes)
    held_out = {method: evaluation.shares(rows) for method, rows in regrets.items()}
    return Report(encoder.version, len(table), families, recipes, missing, losses, held_out)


def shared_table(examples: Sequence[Example]) -> list[Example]:
    """The cases that compare shared recipes, in an order that does not depend on the caller's."""
    timed = [{r: t for r, t in e.seconds.items() if 0 < t < math.inf} for e in examples]
    uses = Counter(recipe for seconds in timed for recipe in seconds)
    least = max(2, _SHARED * len(examples))
    table = [
        replace(example, seconds={r: seconds[r] for r in sorted(seconds) if uses[r] >= least})
        for example, seconds in zip(examples, timed, strict=True)
    ]
    usable = (example for example in table if len(example.seconds) > 1)
    return sorted(usable, key=lambda e: (e.family, e.graph.key, list(e.seconds.items())))


def fit(
    examples: Sequence[Example],
    outlines: Outlines | None = None,
    *,
    seed: int = 0,
    epochs: int = EPOCHS,
    tick: Callable[[], None] = lambda: None,
    preconditioner: Preconditioner | None = None,
) -> tuple[Encoder, dict[str, float]]:
    """An encoder trained on all the examples, and its last losses. With no epochs it is random."""
    graphs = [example.graph for example in examples]
    scales = fit_scales(graphs)
    with _reproducible(seed):
        batch = batch_of(graphs, scales)
        members = [Network() for _ in range(MEMBERS)]
        candidates = _Candidates(examples, outlines or Outlines())
        objectives = (_Objective(examples, candidates) for _ in members)
        last = [
            _descend(*pair, batch, epochs, tick, preconditioner)
            for pair in zip(members, objectives, strict=True)
        ]
        encoder = encoder_of(members, scales, batch, candidates.vocabulary)
    return encoder, {name: sum(one[name] for one in last) / MEMBERS for name in last[0]}


def _descend(
    network: Network,
    objective: _Objective,
    batch: Batch,
    epochs: int,
    tick: Callable[[], None],
    preconditioner: Preconditioner | None,
) -> dict[str, float]:
    parameters = [*network.parameters(), *objective.parameters()]
    optimiser = torch.optim.AdamW(
        parameters, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, max(epochs, 1))
    precondition = preconditioner(network, optimiser) if preconditioner else lambda: None
    losses: dict[str, Tensor] = {}
    for _ in range(epochs):
        optimiser.zero_grad()
        vectors = network(batch)[0]
        losses = objective(vectors, network.forecast(vectors, objective.candidates.bags))
        total = torch.stack([_LOSS_WEIGHTS[name] * loss for name, loss in losses.items()])
        torch.autograd.backward(total.sum())
        precondition()
        optimiser.step()
        schedule.step()
        tick()
    return {name: loss.item() for name, loss in losses.items()}


@contextmanager
def _reproducible(seed: int) -> Iterator[None]:
    """One thread, so that sums have one order on any number of cores, and a private generator."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class _Candidates:
    """Each case's regrets by what is left of the recipes there, which is all that is foreseen."""

    def __init__(self, examples: Sequence[Example], outlines: Outlines) -> None:
        rows: list[dict[words.Steps, list[float]]] = [{} for _ in examples]
        for row, example in zip(rows, examples, strict=True):
            for recipe in example.seconds:
                regret = min(evaluation.regret(example, [recipe]), _WORST_REGRET)
                row.setdefault(outlines.kept(recipe, example.graph.steps).steps, []).append(regret)
        every = {steps: k for k, steps in enumerate(sorted({s for row in rows for s in row}))}
        self.vocabulary = words.vocabulary_of(every)
        self.bags = torch.tensor(words.bags(list(every), self.vocabulary)[0])
        table = np.zeros((3, len(rows), max(map(len, rows))), np.float32)
        for case, row in enumerate(rows):
            found = [(every[steps], statistics.fmean(regrets), 1) for steps, regrets in row.items()]
            table[:, case, : len(row)] = np.transpose(found)
        positions, self._regrets, self._present = torch.tensor(table)
        self._positions = positions.long()

    def losses(self, forecasts: Tensor) -> dict[str, Tensor]:
        own, present = forecasts.gather(1, self._positions), self._present
        errors = (own - self._regrets) * present
        errors = (errors - errors.sum(1, keepdim=True) / present.sum(1, keepdim=True)) * present
        total = functional.smooth_l1_loss(
            errors, torch.zeros_like(errors), reduction="sum", beta=0.5
        )
        chosen = torch.softmax((-own / _CHOOSINESS).masked_fill(present == 0, -1e4), dim=1)
        return {"profile": total / present.sum(), "choice": (chosen * self._regrets).sum(1).mean()}


class _Objective(nn.Module):
    """The losses of the cases' embeddings against the table of times.

    profile   the forecasts of a case's candidates match their regrets, up to a constant
    choice    the regret of choosing by those forecasts
    metric    its neighbours from other families, weighted as in `ranking`, rank its recipes
    time      a linear head predicts the logarithms of the best time, work rate and bandwidth
    """

    def __init__(self, examples: Sequence[Example], candidates: _Candidates) -> None:
        super().__init__()
        self.candidates = candidates
        recipes = sorted({recipe for example in examples for recipe in example.seconds})
        times = [[e.seconds.get(recipe, math.inf) for recipe in recipes] for e in examples]
        logs = torch.tensor(np.log(times), dtype=torch.float32)
        best = logs.amin(dim=1, keepdim=True)
        self.measured = logs.isfinite().float()
        self.regrets = (logs - best).clamp(max=_WORST_REGRET) * self.measured
        self.wanted = torch.softmax((best - logs) / _NOISE, dim=1)

        _, family, sizes = np.unique(
            [example.family for example in examples], return_inverse=True, return_counts=True
        )
        self.kin = torch.tensor(family[:, None] == family)
        # A family with many cases counts for more, but not in proportion.
        weights = torch.tensor(sizes[family] ** -0.5, dtype=torch.float32)
        self.weights = weights / weights.sum()

        work = torch.tensor([[math.log1p(example.graph.work)] for example in examples])
        traffic = torch.tensor([[e.graph.feature("traffic") * math.log(2)] for e in examples])
        side = torch.cat([best, work - best, traffic - best], dim=1)
        self.side = (side - side.mean(dim=0)) / side.std(dim=0, correction=0).clamp(min=0.1)
        self.time_head = nn.Linear(PART, side.shape[1])

    def forward(self, vectors: Tensor, forecasts: Tensor) -> dict[str, Tensor]:
        nearness = (vectors @ vectors.T / TEMPERATURE).masked_fill(self.kin, -1e4)
        attention = torch.softmax(nearness, dim=1)
        usual = self.regrets.sum(dim=0) / self.measured.sum(dim=0)
        profiles = torch.where(self.measured > 0, self.regrets, usual)
        errors = functional.smooth_l1_loss(self.time_head(vectors), self.side, reduction="none")
        return {
            **self.candidates.losses(forecasts),
            "metric": self._ranking_loss(attention @ profiles),
            "time": self.weights @ errors.mean(dim=1),
        }

    def _ranking_loss(self, predicted: Tensor) -> Tensor:
        """How badly predicted regrets pick out the fast recipes, and miss the whole profile."""
        scores = (-predicted / _NOISE).masked_fill(self.measured == 0, -1e4)
        listwise = functional.cross_entropy(scores, self.wanted, reduction="none")
        errors = functional.smooth_l1_loss(predicted, self.regrets, reduction="none", beta=_NOISE)
        profile = (errors * self.measured).sum(dim=1) / self.measured.sum(dim=1)
        loss: Tensor = self.weights @ (listwise + profile / _NOISE)
        return loss
