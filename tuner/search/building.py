"""The dense table of an offline build: what it has, and storing what sweeps report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tuner.db.database import Database
from tuner.db.records import MeasurementRecord, RecipeRecord, Record
from tuner.runtime import targets
from tuner.search.ledger import refresh_graphs, scale
from tuner.search.sweep import Measured, Report, Tried
from tuner.transforms import recipe as recipes
from tuner.transforms.recipe import Recipe


class Table:
    """Cases by templates, with one measurement in each cell for each machine."""

    def __init__(self, database: Database, templates: Iterable[Recipe], math: str) -> None:
        self._database, self._math = database, math
        self.templates = tuple(dict.fromkeys([(), *templates]))
        self._bits = {recipes.digest(t): 1 << bit for bit, t in enumerate(self.templates)}
        self._tried: dict[tuple[str, str], int] = {}
        for target in targets.FILED:
            for machine, case, recipe in database.tried(self._bits, math, target):
                self._note(machine, case, recipe)
        self.refreshed = 0
        """How many stored graphs had old features, and were replaced."""

    @property
    def tried(self) -> Tried:
        return dict(self._tried)

    def store(self, report: Report) -> int:
        """Stores, all at once, the measurements that are new. Says how many they are."""
        earlier = self._database.measurements(
            (one.case.key for one in report.cases if one.results),
            machine=report.machine.key,
            math=self._math,
            target=report.target,
        )
        records: list[Record] = [report.machine]
        for one in report.cases:
            own = [old for old in earlier if old.case == one.case.key]
            records += [one.subgraph, one.case, *self._records(report, one, own)]
        self._database.add(*records)
        self.refreshed += refresh_graphs(self._database, (one.case for one in report.cases))
        new = [record for record in records if isinstance(record, MeasurementRecord)]
        for measurement in (*earlier, *new):
            self._note(measurement.machine, measurement.case, measurement.recipe)
        return len(new)

    def _note(self, machine: str, case: str, recipe: str) -> None:
        self._tried[machine, case] = self._tried.get((machine, case), 0) | self._bits.get(recipe, 0)

    def _records(
        self, report: Report, measured: Measured, earlier: list[MeasurementRecord]
    ) -> Iterator[Record]:
        """Two calls with a case in common may have been measured at once: the first one stays."""
        if () not in measured.results:
            return
        factor = scale(earlier, measured.results[()].seconds, measured.executions)
        stored = {one.recipe for one in earlier}
        for recipe, result in measured.results.items():
            if (key := recipes.digest(recipe)) in stored:
                continue
            yield RecipeRecord(key, recipes.to_json(recipe))
            conditions = report.machine.key, self._math, report.target, report.threads
            cell = (measured.case.key, key, *conditions)
            if result.ok:
                seconds = result.seconds * factor
                yield MeasurementRecord(*cell, "ok", seconds, result.repeats, result.spread)
            else:
                yield MeasurementRecord(*cell, result.status)
