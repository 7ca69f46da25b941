"""Shares of the best known speed, with bootstrap intervals over families."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from benchmarks.transfer import methods
from benchmarks.transfer.methods import TRIALS
from benchmarks.transfer.table import Table
from tuner.embeddings import evaluation
from tuner.embeddings.evaluation import Example

Floats: TypeAlias = NDArray[np.float64]
Times: TypeAlias = Mapping[str, float]

_RESAMPLES = 2000
_CONTENDER = 1.5
_CLOSEST = 5
_LONG = 5e-4


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float

    @staticmethod
    def of(draws: Floats) -> Estimate:
        """From what `resampled` gave."""
        return Estimate(float(draws[0]), *np.percentile(draws[1:], [2.5, 97.5]).tolist())

    def share(self) -> str:
        return f"{100 * self.value:.1f} ({100 * self.low:.1f} to {100 * self.high:.1f})"

    def lead(self) -> str:
        return f"{100 * self.value:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def resampled(families: Sequence[str], regrets: Floats) -> Floats:
    """The geometric-mean share of all the cases, then of each resample of whole families.

    The resamples are the same at every call, so that differences between methods are paired.
    """
    names, family = np.unique(families, return_inverse=True)
    even = np.full(len(names), 1 / len(names))
    counts = np.random.default_rng(0).multinomial(len(names), even, _RESAMPLES)
    weights = np.vstack([np.ones(len(names)), counts])[:, family]
    return np.exp(-(weights / weights.sum(axis=1, keepdims=True)) @ regrets)


def passes(table: Table, example: Example, split: bool) -> list[tuple[Times, Times]]:
    """What to choose on and to score on. With `split`, the least and the median pass take turns."""
    least = example.seconds
    median = {key: t * (1 + table.spreads[example.graph.key, key]) for key, t in least.items()}
    return [(least, median), (median, least)] if split else [(least, least)]


def mean_regret(tried: Sequence[str], pairs: Sequence[tuple[Times, Times]]) -> float:
    return sum(regret(tried, *pair) for pair in pairs) / len(pairs)


def regret(tried: Sequence[str], choosing: Times, scoring: Times) -> float:
    """The best of those tried, and of all, are picked on one pass and judged on another."""
    winner = min(tried, key=lambda key: choosing.get(key, math.inf))
    best = min(choosing, key=choosing.__getitem__)
    return math.log(scoring.get(winner, max(scoring.values())) / scoring[best])


def draws(
    table: Table, chosen: Sequence[str], split: bool, shortest: float = 0.0
) -> dict[str, Floats]:
    """For each method, what `resampled` gives, with a column for each of `TRIALS`.

    Only the cases count whose best time is `shortest` or more.
    """
    held = [example for fold in table.folds for example in fold.held]
    pairs = [passes(table, example, split) for example in held]
    kept = [k for k, example in enumerate(held) if min(example.seconds.values()) >= shortest]
    found = {}
    for method in chosen:
        proposals = [one for fold in table.folds for one in methods.proposals(table, fold, method)]
        regrets = [
            [mean_regret(proposals[k].tried(held[k], trials), pairs[k]) for trials in TRIALS]
            for k in kept
        ]
        found[method] = resampled([held[k].family for k in kept], np.array(regrets))
    return found


def markdown(heads: Sequence[object], rows: Mapping[str, Sequence[str]]) -> Iterator[str]:
    lines = [list(map(str, heads)), ["---"] * len(heads), *([k, *v] for k, v in rows.items())]
    yield from (f"| {' | '.join(cells)} |" for cells in lines)
    yield ""


def report(table: Table, chosen: Sequence[str]) -> Iterator[str]:
    yield from _about(table)
    views = [("Least times", False, 0.0), ("Chosen on one pass, scored on another", True, 0.0)]
    if any(min(example.seconds.values()) >= _LONG for example in table.examples):
        views.append((f"Least times of {1e3 * _LONG} ms or more", False, _LONG))
    for title, split, shortest in views:
        found = draws(table, chosen, split, shortest)
        yield f"{title}: percent of the best known speed, by trials\n"
        shares = {name: [Estimate.of(c).share() for c in found[name].T] for name in chosen}
        yield from markdown(["Recipes from", *TRIALS], shares)
        if "embedding" in chosen and len(chosen) > 1:
            ours = found.pop("embedding")
            leads = {n: [Estimate.of(c).lead() for c in (ours - d).T] for n, d in found.items()}
            yield from markdown(["The embedding's lead over", *TRIALS], leads)
    rows = {m: [f"{_bandwidth_variation(table, m):.2f}"] for m in chosen if m in methods.DISTANCES}
    yield from markdown([f"A case and its {_CLOSEST} nearest by", "Variation of bandwidth"], rows)


def _about(table: Table) -> Iterator[str]:
    examples = table.examples
    families, recipes = {e.family for e in examples}, {key for e in examples for key in e.seconds}
    distinct = np.mean([len(set(example.seconds.values())) for example in examples])
    yield (
        f"{len(examples)} cases of {len(families)} families by {len(recipes)} recipes, "
        f"which give {distinct:.1f} distinct candidates a case."
    )
    spreads = [
        table.spreads[example.graph.key, key]
        for example in examples
        for seconds, key in {t: key for key, t in example.seconds.items()}.items()
        if seconds < _CONTENDER * min(example.seconds.values())
    ]
    median, high = np.percentile(spreads, [50, 90])
    yield (
        f"Among candidates within {_CONTENDER}x of the best, the median pass lies {median:.1%} "
        f"above the least, and {high:.1%} at the 90th percentile."
    )
    five = evaluation.fixed_set(examples).order[:5]
    regrets = [[mean_regret(five, passes(table, e, s)) for s in (False, True)] for e in examples]
    gains = 1 / resampled([example.family for example in examples], np.array(regrets)) - 1
    least, split = (Estimate.of(column).share() for column in gains.T)
    yield (
        f"The best recipe of each case beats the best fixed five by {least} percent, "
        f"and by {split} on another pass.\n"
    )


def _bandwidth_variation(table: Table, method: str) -> float:
    """The mean coefficient of variation. Bandwidth is the estimated traffic over the best time."""

    def bandwidth(example: Example) -> float:
        return float(2 ** example.graph.feature("traffic")) / min(example.seconds.values())

    random, found = np.random.default_rng(table.seed), []
    for fold in table.folds:
        for example, row in zip(fold.held, methods.distances(table, fold, method), strict=True):
            nearest = np.lexsort((random.random(len(row)), row))[:_CLOSEST]
            group = [bandwidth(example), *(bandwidth(fold.known[k]) for k in nearest)]
            found.append(np.std(group) / np.mean(group))
    return float(np.mean(found))
