"""Our embedding and its baselines, each as the order in which it would try the table's recipes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, CategoricalDistribution
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.transfer.table import Fold, Table
from tuner.embeddings import evaluation, inputs
from tuner.embeddings.evaluation import PLAIN, Example, Proposal
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.ranking import Neighbour, Ranking

TRIALS = (0, 1, 3, 5, 20)

Matrix: TypeAlias = NDArray[Any]

_SHARPNESS = (0.1, 0.3, 1.0, 3.0)
_MOST_VALIDATED = 160
_LEAVES, _ROUNDS = (8, 31), (75, 150, 300)
_WORST_REGRET = math.log(8)


def _regret(example: Example, proposal: Proposal) -> float:
    """What baselines are tuned for: the sum of the regrets after one and three trials."""
    return sum(evaluation.regret(example, proposal.tried(example, trials)) for trials in (1, 3))


def _overviews(known: Sequence[Example], examples: Sequence[Example]) -> Matrix:
    """All the features that the network is given, standardised and pooled by shares of the work."""
    scales = inputs.fit_scales([example.graph for example in known])
    return np.array([inputs.arrange(example.graph, scales).overview for example in examples])


def _embedding_distances(table: Table, fold: Fold) -> Matrix:
    encoder = table.encoder(fold)
    return 1 - evaluation.embedded(encoder, fold.held) @ evaluation.embedded(encoder, fold.known).T


def _feature_distances(table: Table, fold: Fold) -> Matrix:
    """Euclidean, on the scale that suits the known cases when each leaves out its own family."""
    known = fold.known
    rows = _overviews(known, [*known, *fold.held])
    squares = np.array([((rows[: len(known)] - row) ** 2).sum(axis=1) for row in rows])
    squares /= np.median(squares) or 1.0
    families = np.array([example.family for example in known])
    sample = np.random.default_rng(table.seed).permutation(len(known))[:_MOST_VALIDATED]

    def cost(sharpness: float) -> float:
        total = 0.0
        for k in sample:
            distances = np.where(families == families[k], np.inf, sharpness * squares[k])
            proposal = evaluation.from_neighbours(known, distances, known[k], table.outlines)
            total += _regret(known[k], proposal)
        return total

    return min(_SHARPNESS, key=cost) * squares[len(known) :]


def _random_distances(table: Table, fold: Fold) -> Matrix:
    random = np.random.default_rng(table.seed)
    return np.array([evaluation.drawn(random, len(fold.known)) for _ in fold.held])


DISTANCES: Mapping[str, Callable[[Table, Fold], Matrix]] = {
    "embedding": _embedding_distances,
    "engineered features": _feature_distances,
    "random neighbours": _random_distances,
}
METHODS = (*DISTANCES, "embedding, no forecast", "fixed set", "boosted trees", "Optuna from cold")


def distances(table: Table, fold: Fold, method: str) -> Matrix:
    """From each held-out case to each known one."""
    name = f"{fold.name} distances by {method}"
    return np.array(table.remembered(name, lambda: DISTANCES[method](table, fold).tolist()))


def proposals(table: Table, fold: Fold, method: str) -> list[Proposal]:
    """One for each held-out case."""
    found = table.remembered(
        f"{fold.name} {method}",
        lambda: [(one.unmeasured, one.order) for one in _proposals(table, fold, method)],
    )
    return [Proposal(unmeasured, tuple(order)) for unmeasured, order in found]


def _proposals(table: Table, fold: Fold, method: str) -> list[Proposal]:
    if (metric := method.removesuffix(", no forecast")) in DISTANCES:
        encoder = table.encoder(fold) if method == "embedding" else None
        pairs = zip(distances(table, fold, metric), fold.held, strict=True)
        return [evaluation.from_neighbours(fold.known, *p, table.outlines, encoder) for p in pairs]
    if method == "fixed set":
        return [evaluation.fixed_set(fold.known)] * len(fold.held)
    recipes = sorted({key for example in fold.known for key in example.seconds})
    if method == "boosted trees":
        return _by_trees(_Pairs(fold.known, recipes, table.outlines), fold, table.seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return [
        _from_cold(example, _candidates(example, recipes, table.outlines), table.seed + number)
        for number, example in enumerate(fold.held)
    ]


def _candidates(
    example: Example, recipes: Sequence[str], outlines: Outlines
) -> dict[str, tuple[str, ...]]:
    """One recipe for each set of steps that may apply."""
    first: dict[tuple[str, ...], str] = {}
    for key in recipes:
        first.setdefault(outlines.kept(key, example.graph.steps).steps, key)
    return {key: steps for steps, key in first.items()}


def _kind(step: str) -> str:
    return step.partition("(")[0]


class _Pairs:
    """A row for each case and candidate: the case's features, and which steps are left."""

    def __init__(self, known: Sequence[Example], recipes: list[str], outlines: Outlines) -> None:
        self._known, self._recipes, self._outlines = known, recipes, outlines
        steps = {s for e in known for kept in self.candidates(e).values() for s in kept}
        self._words = sorted(steps | set(map(_kind, steps)))

    def candidates(self, example: Example) -> dict[str, tuple[str, ...]]:
        return _candidates(example, self._recipes, self._outlines)

    def rows(self, examples: Sequence[Example]) -> Matrix:
        rows = []
        for example, overview in zip(examples, _overviews(self._known, examples), strict=True):
            for steps in self.candidates(example).values():
                words = {*steps, *map(_kind, steps)}
                rows.append(np.concatenate([overview, [word in words for word in self._words]]))
        return np.array(rows, np.float32)

    def targets(self, examples: Sequence[Example]) -> Matrix:
        return np.array([_capped(e, key) for e in examples for key in self.candidates(e)])

    def by_recipe(self, examples: Sequence[Example], predicted: Matrix) -> list[dict[str, float]]:
        """Each row's prediction, for every recipe that the row stands for."""
        values, found = iter(predicted.tolist()), []
        for example in examples:
            of_steps = {steps: next(values) for steps in self.candidates(example).values()}
            kept = (self._outlines.kept(key, example.graph.steps) for key in self._recipes)
            found.append({k: of_steps[r.steps] for k, r in zip(self._recipes, kept, strict=True)})
        return found


def _capped(example: Example, key: str) -> float:
    return min(evaluation.regret(example, [key]), _WORST_REGRET)


def _by_trees(pairs: _Pairs, fold: Fold, seed: int) -> list[Proposal]:
    """Trees predict regret. Their size is chosen on a quarter of the known families.

    Their errors on that quarter give them the same way to diversify trials as neighbours have.
    """

    def fitted(examples: Sequence[Example], leaves: int, rounds: int) -> Any:
        model = HistGradientBoostingRegressor(
            max_iter=rounds, max_leaf_nodes=leaves, max_features=0.3, max_bins=63
        )
        model.set_params(learning_rate=0.08, early_stopping=False, random_state=seed)
        return model.fit(pairs.rows(examples), pairs.targets(examples))

    def cost(predicted: Sequence[Mapping[str, float]]) -> float:
        orders = (tuple(sorted(row, key=row.__getitem__)) for row in predicted)
        return sum(_regret(e, Proposal(o[0], o)) for e, o in zip(check, orders, strict=True))

    rest, check = next(evaluation.splits(fold.known, 4, seed))
    tried = {}
    for leaves in _LEAVES:
        stages = list(fitted(rest, leaves, max(_ROUNDS)).staged_predict(pairs.rows(check)))
        tried |= {(leaves, n): pairs.by_recipe(check, stages[n - 1]) for n in _ROUNDS}
    size = min(tried, key=lambda size: cost(tried[size]))
    errors = [
        {key: _capped(example, key) - value for key, value in row.items()}
        for example, row in zip(check, tried[size], strict=True)
    ]
    predicted = fitted(fold.known, *size).predict(pairs.rows(fold.held))
    found = []
    for example, row in zip(fold.held, pairs.by_recipe(fold.held, predicted), strict=True):
        keys = pairs.candidates(example)
        futures = [Neighbour(0.0, {k: math.exp(row[k] + e[k]) for k in keys}) for e in errors]
        first = min(keys, key=row.__getitem__)
        found.append(Proposal(first, (first, *Proposal.of(Ranking(futures)).order)))
    return found


def _from_cold(example: Example, candidates: Mapping[str, tuple[str, ...]], seed: int) -> Proposal:
    """Optuna picks a step of each kind, and the nearest recipe in the table is tried.

    That flatters it, since the table holds only sensible recipes. The live mode does not.
    """
    kinds = sorted({_kind(step) for steps in candidates.values() for step in steps})
    points = {
        key: {kind: " ".join(s for s in steps if _kind(s) == kind) for kind in kinds}
        for key, steps in candidates.items()
    }
    space: dict[str, BaseDistribution] = {
        kind: CategoricalDistribution(sorted({point[kind] for point in points.values()}))
        for kind in kinds
    }
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=4))
    order: list[str] = []
    while points:
        trial = study.ask(space)
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
        order.append(min(points, key=lambda k: len(points[k].items() - trial.params.items())))
        value = evaluation.regret(example, order[-1:])
        point = points.pop(order[-1])
        study.add_trial(optuna.create_trial(params=point, distributions=space, value=value))
        if len(Proposal(PLAIN, tuple(order)).tried(example, len(order))) > max(TRIALS):
            break
    return Proposal(PLAIN, tuple(order))
