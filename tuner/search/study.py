"""The search for one case's recipe."""

from __future__ import annotations

import itertools
import math
import random
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from tuner.pipeline import Choice
from tuner.search.cases import Candidate, Case
from tuner.transforms import recipe as recipes
from tuner.transforms import space
from tuner.transforms.recipe import Recipe

_SEEDS_FIRST = 6
_ATTEMPTS = 12
_RANDOM_STARTS = 4


class Study:
    """Proposes candidates whose code has not been seen, and keeps their times.

    Seeds come first. Then Optuna's sampler, changes to one parameter of the best so far, and the
    remaining seeds take turns. The sampler learns from all of them, and from earlier runs.
    """

    def __init__(
        self,
        case: Case,
        plain_seconds: float,
        seeds: Iterable[Choice],
        history: Iterable[tuple[Recipe, float | None]],
    ) -> None:
        self.case = case
        self.seconds: dict[Candidate, float] = {}
        self._seeds = iter(seeds)
        self._seen = {case.plain}
        self._asked: set[str] = set()
        self._dimensions = space.dimensions(case.members[0], case.machine)
        self._distributions = {
            name: _distribution(values) for name, values in self._dimensions.items()
        }
        earlier = list(history)
        self._random = random.Random(f"{case.key} {len(earlier)}")
        self._optuna = _quiet_study(self._random.getrandbits(32))
        for recipe, seconds in earlier:
            self._asked.add(recipes.digest(recipe))
            self._teach(recipe, seconds)
        self.tell(case.plain, plain_seconds)
        turns = [self._varied, self._seeded, self._varied, self._sampled]
        first = [self._seeded] * max(_SEEDS_FIRST - len(earlier) // 4, 1)
        self._sources = itertools.chain(first, itertools.cycle(turns))
        self._exhausted = False

    @property
    def best(self) -> Candidate:
        return min(self.seconds, key=self.seconds.__getitem__)

    @property
    def best_seconds(self) -> float:
        return min(self.seconds.values())

    def ranked(self) -> list[Candidate]:
        return sorted(self.seconds, key=self.seconds.__getitem__)

    def propose(self) -> Candidate | None:
        """None once nothing new can be found."""
        if not self._exhausted:
            for source in (next(self._sources), self._seeded, self._varied, self._sampled):
                for choice in source():
                    if (candidate := self._fresh(choice)) is not None:
                        return candidate
        self._exhausted = True
        return None

    def tell(self, candidate: Candidate, seconds: float | None) -> None:
        """None is a failure."""
        self._seen.add(candidate)
        self._asked.add(recipes.digest(candidate.recipe))
        if candidate not in self.seconds:
            self._teach(candidate.recipe, seconds)
        if seconds is not None:
            self.seconds[candidate] = min(seconds, self.seconds.get(candidate, seconds))

    def _fresh(self, choice: Choice) -> Candidate | None:
        key = recipes.digest(choice.recipe)
        if key in self._asked:
            return None
        candidate = self.case.candidate(choice)
        legal_key = recipes.digest(candidate.recipe)
        known = candidate in self._seen or legal_key in self._asked
        self._asked |= {key, legal_key}
        self._seen.add(candidate)
        return None if known else candidate

    def _seeded(self) -> Iterator[Choice]:
        return self._seeds

    def _varied(self) -> Iterator[Choice]:
        best = self.best
        point = space.point_of(best.recipe, self._dimensions)
        moves = []
        for name, values in self._dimensions.items():
            here = values.index(point[name])
            for place, value in enumerate(values):
                steps = abs(place - here) if _ordered(values) else 1
                if place != here:
                    # A parameter with many values gets no more turns than one with two.
                    moves.append((self._random.random() * steps * len(values), name, value))
        for _, name, value in sorted(moves, key=lambda move: move[0]):
            yield Choice(space.recipe_of({**point, name: value}), best.neighbour)

    def _sampled(self) -> Iterator[Choice]:
        for _ in range(_ATTEMPTS if self._dimensions else 0):
            trial = self._optuna.ask(self._distributions)
            # What the sampler learns is the recipe that is left once illegal steps are dropped.
            self._optuna.tell(trial, state=TrialState.FAIL)
            point = {name: self._dimensions[name][at] for name, at in trial.params.items()}
            yield Choice(space.recipe_of(point), self._most_like(point).neighbour)

    def _most_like(self, point: Mapping[str, object]) -> Candidate:
        def differences(candidate: Candidate) -> int:
            other = space.point_of(candidate.recipe, self._dimensions)
            return sum(other[name] != value for name, value in point.items())

        return min(self.ranked(), key=differences)

    def _teach(self, recipe: Recipe, seconds: float | None) -> None:
        point = space.point_of(recipe, self._dimensions)
        self._optuna.add_trial(
            optuna.create_trial(
                params={name: self._dimensions[name].index(at) for name, at in point.items()},
                distributions=self._distributions,
                state=TrialState.COMPLETE if seconds else TrialState.PRUNED,
                value=math.log(seconds) if seconds else None,
            )
        )


def _ordered(values: tuple[Any, ...]) -> bool:
    return len(values) > 2 and all(type(value) in (int, float) for value in values)


def _distribution(values: tuple[Any, ...]) -> BaseDistribution:
    """Over positions in `values`."""
    if _ordered(values):
        return IntDistribution(0, len(values) - 1)
    return CategoricalDistribution(range(len(values)))


def _quiet_study(seed: int) -> optuna.Study:
    """Optuna announces each new study. Its verbosity is put back, since the user may use it too."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_STARTS, multivariate=True, seed=seed
            )
        return optuna.create_study(sampler=sampler, direction="minimize")
    finally:
        optuna.logging.set_verbosity(verbosity)
