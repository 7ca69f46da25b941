"""Offline building: every shared template measured on every subgraph of a function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.db.database import Database
from tuner.frontend.trace import deep_stack
from tuner.measure.harness import Harness, Invocation, compilers
from tuner.measure.messages import Result
from tuner.measure.runner import Runner
from tuner.pipeline import Choice
from tuner.runtime import host
from tuner.search.blame import verdicts
from tuner.search.cases import Candidate, Case, bodies_of, cases_of
from tuner.search.ledger import Ledger
from tuner.transforms import recipe as recipes
from tuner.transforms import templates
from tuner.transforms.recipe import Recipe

SCALES = (1 / 64, 1 / 8, 1.0)

# The original's time is of no use here, so a slow one is checked on a smaller case.
_PATIENCE_SECONDS = 1.0
_REPEAT_SECONDS = 0.02


@deep_stack()
def measure_templates(invocation: Invocation, database: Database, runner: Runner) -> int:
    """Stores what the database lacks, and says how many measurements that was.

    Raises `Unsupported` or `MeasurementError` for a function that cannot be measured.
    """
    prepared = invocation.prepare()
    cases = cases_of(prepared, host.machine())
    ledger = Ledger(database, cases, invocation.math)
    measured = [ledger.measured(case) for case in cases]
    missing = {
        template: [k for k, keys in enumerate(measured) if recipes.digest(template) not in keys]
        for template in templates.TEMPLATES
        if template
    }
    if not any(missing.values()):
        return 0
    harness = Harness(invocation, prepared, runner, _PATIENCE_SECONDS)
    ledger.open(harness.plain, prepared.name, "build")
    reached = {k for k, case in enumerate(cases) if case.seconds(harness.plain.regions)}
    work = [(template, sorted(reached.intersection(ks))) for template, ks in missing.items()]
    return _Sweep(harness, cases, ledger).run([item for item in work if item[1]])


class _Sweep:
    """A template is run only if it gives some case code that has not been timed."""

    def __init__(self, harness: Harness, cases: Sequence[Case], ledger: Ledger) -> None:
        self._harness, self._cases, self._ledger = harness, cases, ledger
        self._results = {(k, case.plain): harness.plain for k, case in enumerate(cases)}
        self._fastest = harness.plain.seconds

    def run(self, work: Sequence[tuple[Recipe, Sequence[int]]]) -> int:
        stored = 0
        batch: list[tuple[Recipe, dict[int, Candidate], bool]] = []
        promised = set(self._results)
        for template, positions in work:
            changes = {k: self._cases[k].candidate(Choice(template)) for k in positions}
            batch.append((template, changes, not promised.issuperset(changes.items())))
            promised.update(changes.items())
            # Several rounds of compiling at a time keep the cores evenly busy.
            if sum(new for _, _, new in batch) >= 4 * compilers():
                stored += self._measure(batch)
                batch = []
        return stored + self._measure(batch)

    def _measure(self, batch: Sequence[tuple[Recipe, dict[int, Candidate], bool]]) -> int:
        libraries = iter(self._build([changes for _, changes, new in batch if new]))
        stored = 0
        for template, changes, new in batch:
            if new:
                self._try(changes, next(libraries))
            known = [pair for pair in changes.items() if pair in self._results]
            self._ledger.record((self._cases[k], template, self._results[k, c]) for k, c in known)
            stored += len(known)
        return stored

    def _build(self, variants: Sequence[dict[int, Candidate]]) -> list[Path | Result]:
        cases = self._cases
        programs = [
            bodies_of(cases, [changes.get(k, case.plain) for k, case in enumerate(cases)])
            for changes in variants
        ]
        return self._harness.build(programs, timers=True)

    def _time(self, built: Path | Result) -> Result:
        limits = replace(self._harness.limits(self._fastest), repeat_seconds=_REPEAT_SECONDS)
        result = self._harness.time(built, limits, regions=True)
        if result.ok:
            self._fastest = min(self._fastest, result.seconds)
        return result

    def _try(self, changes: dict[int, Candidate], built: Path | Result) -> None:
        def rerun(positions: Sequence[int]) -> Result:
            return self._time(self._build([{k: changes[k] for k in positions}])[0])

        for positions, result in verdicts(list(changes), self._time(built), rerun):
            for k in positions:
                self._results.setdefault((k, changes[k]), result)
