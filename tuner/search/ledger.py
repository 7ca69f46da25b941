"""A function's measurements, stored as soon as they are taken."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tuner.db.database import Database
from tuner.db.records import (
    OK,
    CaseRecord,
    MeasurementRecord,
    Origin,
    RecipeRecord,
    Record,
)
from tuner.embeddings.graph import Graph
from tuner.measure.messages import Result
from tuner.runtime import host, targets
from tuner.search.cases import Case
from tuner.search.describing import case_records, executions, this_machine
from tuner.transforms import recipe as recipes
from tuner.transforms.recipe import Recipe

NOISY_SPREAD = 0.5

_log = logging.getLogger(__name__)


def _doubtful(measurement: MeasurementRecord) -> bool:
    """A kill, or a machine that is short of time or memory, can fail a sound candidate."""
    failed = measurement.status not in (OK, "wrong", "illegal")
    return failed or (measurement.spread or 0.0) > NOISY_SPREAD


def _anchor(earlier: Iterable[MeasurementRecord]) -> float | None:
    plain = recipes.digest(())
    return next((one.seconds for one in earlier if one.recipe == plain and one.seconds), None)


def scale(earlier: Iterable[MeasurementRecord], plain_seconds: float, runs: float) -> float:
    """What turns a case's seconds in this call, which `runs` it so often, into stored ones."""
    anchor = _anchor(earlier)
    return anchor / plain_seconds if anchor and plain_seconds else 1 / runs


def refresh_graphs(database: Database, cases: Iterable[CaseRecord]) -> int:
    """Replaces the stored graphs that have another version's features. Says how many."""
    graphs = {case.key: case.graph for case in cases}
    stale = {}
    for key, stored in database.cases(graphs).items():
        if stored.graph != graphs[key]:
            try:
                Graph.from_json(stored.graph)
            except ValueError:
                stale[key] = graphs[key]
    if stale:
        database.replace_graphs(stale)
    return len(stale)


class Ledger:
    """Reads and writes the measurements of some cases, on this machine and in one math mode.

    One case may run once per call in one function and a thousand times in another, so stored times
    are for one execution. That count is an estimate: to keep a case's times comparable, later runs
    scale theirs so that the unscheduled code takes as long as it first did.
    """

    def __init__(self, database: Database, cases: Sequence[Case], math: str) -> None:
        self._database, self._cases, self._math = database, cases, math
        self._threads = host.machine().threads
        device = cases[0].machine.device if cases else None
        self._machine, self._target = this_machine(device), targets.filed_under(device)
        self._scales: dict[str, float] = {}
        self._earlier: dict[str, list[MeasurementRecord]] = {case.key: [] for case in cases}
        for one in database.measurements(
            self._earlier,
            machine=self._machine.key,
            math=math,
            target=self._target,
            threads=self._threads,
        ):
            self._earlier[one.case].append(one)

    def measured(self, case: Case) -> set[str]:
        """The keys of the recipes that earlier runs tried."""
        return {one.recipe for one in self._earlier[case.key]}

    def open(self, plain: Result, family: str, origin: Origin) -> None:
        """Stores the cases, with the time of the unscheduled code for those that have none."""
        records: list[Record] = [self._machine]
        for case in self._cases:
            records += case_records(case, family, origin)
            earlier = self._earlier[case.key]
            now = case.seconds(plain.regions)
            self._scales[case.key] = scale(earlier, now, executions(case))
            if _anchor(earlier) is None:
                records += self._records(case, (), plain)
        self._database.add(*records)
        refresh_graphs(self._database, (r for r in records if isinstance(r, CaseRecord)))

    def record(self, entries: Iterable[tuple[Case, Recipe, Result]]) -> None:
        # The unscheduled time sets the scale, so there is only ever one.
        records = [r for entry in entries if entry[1] for r in self._records(*entry)]
        if records:
            self._database.add(*records)
        labels = {case.key: case.label for case in self._cases}
        for one in records:
            if isinstance(one, MeasurementRecord):
                outcome = f"{one.seconds:.3g} s" if one.seconds else one.status
                _log.debug("%s: %s, stored as %s", labels[one.case], outcome, one.key)

    def history(self, case: Case) -> list[tuple[Recipe, float | None]]:
        """What earlier runs tried, fastest first, on this function's scale. None is a failure.

        A recipe that was tried once, and perhaps on a busy machine, is left out to be tried again.
        """
        everything = self._earlier[case.key]
        tries = Counter(one.recipe for one in everything)
        earlier = everything[:1] + [
            one for one in everything[1:] if tries[one.recipe] > 1 or not _doubtful(one)
        ]
        texts = self._database.recipes(one.recipe for one in earlier)
        found: dict[str, tuple[Recipe, float | None]] = {}
        for one in earlier:
            with suppress(ValueError):
                seconds = one.seconds and one.seconds / self._scales[case.key]
                found.setdefault(one.recipe, (recipes.from_json(texts[one.recipe].text), seconds))
        return list(found.values())

    def _records(self, case: Case, recipe: Recipe, result: Result) -> list[Record]:
        key = recipes.digest(recipe)
        identity = (case.key, key, self._machine.key, self._math, self._target, self._threads)
        if not result.ok:
            # The count tells a second failure from the first, which it would otherwise equal.
            tries = 1 + sum(one.recipe == key for one in self._earlier[case.key])
            measurement = MeasurementRecord(*identity, result.status, repeats=tries)
        elif seconds := case.seconds(result.regions) * self._scales[case.key]:
            measurement = MeasurementRecord(
                *identity, result.status, seconds, result.repeats, result.spread
            )
        else:
            return []  # these arguments never reach the case
        return [RecipeRecord(key, recipes.to_json(recipe)), measurement]
