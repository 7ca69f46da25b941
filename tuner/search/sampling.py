"""Optuna's view of one case's search space."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import TrialState

from tuner.transforms import space
from tuner.transforms.recipe import Recipe

_RANDOM_STARTS = 4


class Sampler:
    """A study whose parameters are positions among each dimension's values."""

    def __init__(self, dimensions: space.Dimensions, seed: int) -> None:
        self._dimensions = dimensions
        self._distributions = {name: _distribution(values) for name, values in dimensions.items()}
        self._study = _quiet_study(seed)

    def teach(self, recipe: Recipe, seconds: float | None) -> None:
        """None is a failure, which the sampler ranks below every time."""
        point = space.point_of(recipe, self._dimensions)
        self._study.add_trial(
            optuna.create_trial(
                params={name: self._dimensions[name].index(at) for name, at in point.items()},
                distributions=self._distributions,
                state=TrialState.COMPLETE if seconds else TrialState.PRUNED,
                value=math.log(seconds) if seconds else None,
            )
        )

    def sample(self, names: Iterable[str]) -> dict[str, Any]:
        trial = self._study.ask({name: self._distributions[name] for name in names})
        # It is taught the recipe that is left once illegal steps are dropped, not this point.
        self._study.tell(trial, state=TrialState.FAIL)
        return {name: self._dimensions[name][at] for name, at in trial.params.items()}


def ordered(values: tuple[Any, ...]) -> bool:
    return len(values) > 2 and all(type(value) in (int, float) for value in values)


def _distribution(values: tuple[Any, ...]) -> BaseDistribution:
    if ordered(values):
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
