"""Real searches on one function: ours, short and long, and Optuna's from cold."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from benchmarks.transfer.scores import Estimate, markdown, resampled
from tuner.db.database import Database
from tuner.frontend.trace import deep_stack
from tuner.measure.harness import Harness, Invocation
from tuner.measure.runner import MeasurementError, Runner
from tuner.pipeline import Choice, Prepared
from tuner.runtime import host
from tuner.search.budget import Budget
from tuner.search.cases import Candidate, Case, bodies_of, cases_of
from tuner.search.choose import choose
from tuner.search.finals import race
from tuner.search.ledger import Ledger
from tuner.search.sampling import Sampler
from tuner.search.stored import stored_choices
from tuner.search.study import Study
from tuner.search.trials import Lineup, Search
from tuner.search.tuning import tune
from tuner.transforms import recipe as recipes
from tuner.transforms import space
from tuner.transforms.recipe import Recipe

FEW = 5

Keeper: TypeAlias = Callable[[str, Callable[[], Any]], Any]
"""Makes a named result, unless an interrupted run has."""

_CHECKPOINTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 40, 50, 70, 100, 150, 200)
_ATTEMPTS = 40
_ROUNDS = 7
_MATCH = 1.03
"""A time within this factor of another matches it."""


class _ColdStudy(Study):
    """Optuna's sampler alone, over every coordinate that can matter for the case."""

    def __init__(self, case: Case, plain_seconds: float, seed: int) -> None:
        self._space = space.dimensions(case.members[0], case.machine)
        self._optuna = Sampler(self._space, seed)
        self._proposed = {case.plain}
        self._legal: set[Recipe] = {()}
        super().__init__(case, plain_seconds, (), ())

    def propose(self) -> Candidate | None:
        for attempt in range(_ATTEMPTS if self._space else 0):
            # A sampler that keeps to what it knows would end the search early.
            stuck = attempt >= _ATTEMPTS // 4
            sampler = (
                Sampler(self._space, len(self._legal) * 100 + attempt) if stuck else self._optuna
            )
            recipe = self.case.legal(space.recipe_of(sampler.sample(self._space)))
            if recipe not in self._legal:
                self._legal.add(recipe)
                if (candidate := self.case.candidate(Choice(recipe))) not in self._proposed:
                    self._proposed.add(candidate)
                    return candidate
        return None

    def tell(self, candidate: Candidate, seconds: float | None) -> None:
        super().tell(candidate, seconds)
        if self._space:
            self._optuna.teach(candidate.recipe, seconds)


def measure(
    invocation: Invocation, trials: int, cold_trials: int, seed: int, kept: Keeper
) -> dict[str, Any]:
    """Seconds by trials, for "ours" and for "cold". Every search starts with an empty database."""
    prepared = invocation.prepare()
    with tempfile.TemporaryDirectory() as name, deep_stack():
        folder, cases = Path(name), cases_of(prepared, host.machine())

        def lineup(texts: Sequence[str]) -> Lineup:
            pairs = zip(cases, texts, strict=True)
            return tuple(case.candidate(Choice(recipes.from_json(text))) for case, text in pairs)

        def search(count: int) -> list[str]:
            db = folder / f"{count}.db"
            choices = (
                _tuned(invocation, prepared, db, count) if count else choose(prepared, db).choices
            )
            return [recipes.to_json(choices[case.members[0].number].recipe) for case in cases]

        ours = {n: lineup(kept(f"ours {n}", partial(search, n))) for n in (0, FEW, trials)}
        with Runner() as runner, Database(folder / "cold.db") as database:
            harness = Harness(invocation, prepared, runner, patience=1.0)
            from_cold = partial(_from_cold, harness, cases, database, cold_trials, seed)
            found = kept(f"cold {cold_trials}", from_cold) if cold_trials else {}
            cold = {count: lineup(texts) for count, texts in found.items()}
            seconds = _timed(harness, cases, list(dict.fromkeys([*ours.values(), *cold.values()])))
    return {
        side: {str(count): seconds[lineup] for count, lineup in found.items()}
        for side, found in (("ours", ours), ("cold", cold))
    }


def _tuned(invocation: Invocation, prepared: Prepared, db: Path, trials: int) -> list[Choice]:
    outcome = tune(invocation.function, invocation.args, db=db, math=invocation.math, trials=trials)
    if outcome.tuned_seconds is None:
        raise MeasurementError(outcome.note)
    with Database(db) as database:
        (tuning,) = database.tunings(prepared.key)
    choices = stored_choices(tuning, prepared)
    assert choices is not None
    return choices


def _from_cold(
    harness: Harness, cases: Sequence[Case], database: Database, trials: int, seed: int
) -> dict[int, list[str]]:
    """The best recipes so far at each checkpoint.

    Like ours, a trial tries something for every case, and the finalists race at the end.
    """
    ledger = Ledger(database, cases, harness.invocation.math)
    ledger.open(harness.plain, harness.prepared.name, "user")
    studies = [_ColdStudy(case, case.seconds(harness.plain.regions), seed) for case in cases]
    budget, best = Budget(trials, None), [tuple(case.plain for case in cases)]
    search = Search(harness, studies, ledger, budget)
    search.run(lambda: best.append(tuple(study.best for study in studies)))
    finalists = search.finalists()
    if won := race(harness, [bodies_of(cases, one) for one in finalists], search.fastest_seconds):
        best[-1] = finalists[won[0]]
    counts = [*(count for count in _CHECKPOINTS if count < trials), trials]
    return {n: [recipes.to_json(c.recipe) for c in best[min(n, len(best) - 1)]] for n in counts}


def _timed(
    harness: Harness, cases: Sequence[Case], lineups: Sequence[Lineup]
) -> dict[Lineup, float]:
    """Each one's least time, over rounds in which they take turns."""
    built = harness.build([bodies_of(cases, lineup) for lineup in lineups], timers=False)
    limits = replace(harness.limits(harness.plain.seconds), repeat_seconds=0.03)
    least = dict.fromkeys(lineups, np.inf)
    for _ in range(_ROUNDS):
        for lineup, library in zip(lineups, built, strict=True):
            result = harness.time(library, limits, regions=False)
            if not result.ok:
                raise MeasurementError(f"a winner failed when timed again: {result.status}")
            least[lineup] = min(least[lineup], result.seconds)
    return least


def _needed(cold: Mapping[str, float], seconds: float) -> str:
    counts = (count for count, reached in cold.items() if reached <= _MATCH * seconds)
    return next(counts, f"over {list(cold)[-1]}")


def report(results: Mapping[tuple[str, str], Mapping[str, Any]], trials: int) -> Iterator[str]:
    """`results` are by family and name. The reference is the faster of the two longest searches."""
    counts = list(next(iter(results.values()))["cold"])
    columns = [("ours", "0"), ("ours", str(FEW)), *(("cold", count) for count in counts)]
    longest = [("ours", str(trials)), *(("cold", count) for count in counts[-1:])]
    regrets = np.log(
        [
            [one[side][count] / min(one[s][n] for s, n in longest) for side, count in columns]
            for one in results.values()
        ]
    )
    shown = [k for k, pair in enumerate(columns) if pair[1] in ("0", str(FEW)) or pair in longest]
    heads = [f"{side.title()}, {count}" for side, count in map(columns.__getitem__, shown)]
    draws = resampled([family for family, _ in results], regrets)
    rows = {
        name: [f"{100 * np.exp(-row[k]):.0f}" for k in shown]
        for (_, name), row in zip(results, regrets, strict=True)
    }
    rows["Geometric mean"] = [Estimate.of(draws[:, k]).share() for k in shown]
    if counts:
        heads.append(f"Cold trials to match our {FEW}")
        for cells, times in zip(rows.values(), [*np.exp(regrets), 1 / draws[0]], strict=True):
            cells.append(_needed(dict(zip(counts, times[2:], strict=True)), times[1]))
    yield f"Percent of the speed of a {trials}-trial search\n"
    yield from markdown(["Function", *heads], rows)
