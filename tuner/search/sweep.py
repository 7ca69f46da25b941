"""Every shared template timed on every subgraph of one call. No database is needed."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from tuner.db.records import CaseRecord, MachineRecord, SubgraphRecord
from tuner.frontend.trace import deep_stack
from tuner.measure.harness import Harness, Invocation
from tuner.measure.messages import Result
from tuner.measure.runner import MeasurementError, Runner
from tuner.measure.turns import Turns
from tuner.pipeline import Choice
from tuner.runtime import targets
from tuner.search.blame import verdicts
from tuner.search.cases import Candidate, Case, bodies_of, cases_of
from tuner.search.describing import case_records, executions, this_machine
from tuner.transforms import recipe as recipes
from tuner.transforms.recipe import Recipe

Tried: TypeAlias = Mapping[tuple[str, str], int]
"""By the keys of a machine and a case, a bit for each template that has been measured."""

Changes: TypeAlias = dict[int, Candidate]
"""Candidates by the position of their case. The other cases stay unscheduled."""

# The original's time is of no use here, so a slow one is checked on a smaller case.
_PATIENCE_SECONDS = 0.5
_REPEAT_SECONDS = 0.004
# A candidate that is so many times slower than the best runs once in a pass, ...
_SLOW, _SLOW_SECONDS = 2.5, 0.005
# ... and at this it gets no second pass.
_HOPELESS, _HOPELESS_SECONDS = 10.0, 0.2
# After two passes, all go on until a burst of noise would have had to last this long, ...
_SPAN_SECONDS, _MOST_PASSES = 0.4, 12
# ... and those near the best until two passes agree.
_NEAR, _AGREEMENT, _PASSES_TO_AGREE = 1.5, 1.08, 4


@dataclass(frozen=True, slots=True)
class Measured:
    """One case. Its results' seconds are for all of the call's `executions` of it."""

    subgraph: SubgraphRecord
    case: CaseRecord
    executions: float
    results: Mapping[Recipe, Result]


@dataclass(frozen=True, slots=True)
class Report:
    machine: MachineRecord
    threads: int
    cases: tuple[Measured, ...]
    target: str = "cpu"


@deep_stack()
def sweep(
    invocation: Invocation, family: str, templates: Sequence[Recipe], tried: Tried, turns: Turns
) -> Report:
    """Measures what `tried` lacks, with the unscheduled code to compare it to.

    Raises `Unsupported` or `MeasurementError` for a function that cannot be measured.
    """
    prepared = invocation.prepare()
    cases = cases_of(prepared, prepared.machine)
    machine = this_machine(prepared.device)
    missing = [
        [t for bit, t in enumerate(templates) if not done >> bit & 1]
        for done in (tried.get((machine.key, case.key), 0) for case in cases)
    ]
    results: Sequence[Mapping[Recipe, Result]] = [{} for _ in cases]
    if any(missing):
        turns.give_way()
        with Runner() as runner:
            harness = Harness(invocation, prepared, runner, _PATIENCE_SECONDS, hurried=True)
            results = _Sweep(harness, cases, turns).run(templates, missing)
    measured = tuple(
        Measured(*case_records(case, family, "build"), executions(case), found)
        for case, found in zip(cases, results, strict=True)
    )
    return Report(machine, prepared.machine.threads, measured, targets.filed_under(prepared.device))


@dataclass(frozen=True, slots=True)
class _Program:
    """A library that passed its check, the candidates that it speaks for, and each pass's times."""

    built: Path | Result
    changes: Changes
    passes: list[Result] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return min(one.seconds for one in self.passes)


class _Sweep:
    """A template is compiled and run only if it gives some case code that no other has."""

    def __init__(self, harness: Harness, cases: Sequence[Case], turns: Turns) -> None:
        self._harness, self._cases, self._turns = harness, cases, turns
        self._fastest = harness.plain.seconds
        self._candidates: dict[tuple[int, tuple[Recipe, ...]], Candidate] = {}
        self._failures: dict[tuple[int, Candidate], Result] = {}

    def run(
        self, templates: Sequence[Recipe], missing: Sequence[Sequence[Recipe]]
    ) -> list[dict[Recipe, Result]]:
        cases, regions = self._cases, self._harness.plain.regions
        reached = [k for k, case in enumerate(cases) if missing[k] and case.seconds(regions)]
        if not reached:
            return [{} for _ in cases]
        wanted: dict[Recipe, Changes] = {(): {k: cases[k].plain for k in reached}}
        for template in filter(None, templates):
            positions = [k for k in reached if template in missing[k]]
            wanted[template] = {k: self._candidate(k, template) for k in positions}
        plain, *others = self._compiled(list(wanted.values()))
        with self._turns.alone():
            # The unscheduled code goes last, when it is known to be too slow to repeat.
            found = self._timed([*others, plain])
        if failed := [
            r for k, case in enumerate(cases) if (r := found.get((k, case.plain))) and not r.ok
        ]:
            raise MeasurementError(f"the unscheduled code failed when repeated: {failed[0].detail}")
        return [
            {t: found[k, c[k]] for t, c in wanted.items() if k in c and (k, c[k]) in found}
            for k in range(len(cases))
        ]

    def _candidate(self, position: int, template: Recipe) -> Candidate:
        self._turns.give_way()
        case = self._cases[position]
        legal = tuple(recipes.accepted(template, one, case.machine)[0] for one in case.members)
        if (position, legal) not in self._candidates:
            self._candidates[position, legal] = case.candidate(Choice(template))
        return self._candidates[position, legal]

    def _compiled(self, wanted: Sequence[Changes]) -> Iterator[tuple[_Program, Changes]]:
        """Each program that has new code, with all the changes that it makes."""
        seen: set[tuple[int, Candidate]] = set()
        for changes in wanted:
            if new := {k: one for k, one in changes.items() if (k, one) not in seen}:
                seen.update(new.items())
                self._turns.give_way()
                yield _Program(self._build(changes), new), changes

    def _build(self, changes: Changes) -> Path | Result:
        lineup = [changes.get(k, case.plain) for k, case in enumerate(self._cases)]
        return self._harness.build([bodies_of(self._cases, lineup)], timers=True)[0]

    def _timed(
        self, compiled: Sequence[tuple[_Program, Changes]]
    ) -> dict[tuple[int, Candidate], Result]:
        start = time.monotonic()
        programs = [sound for pair in compiled for sound in self._checked(*pair)]
        for done in range(1, _MOST_PASSES):
            everyone = done == 1 or time.monotonic() - start < _SPAN_SECONDS
            best = self._best(programs)
            for program in programs:
                if self._is_due(program, everyone, best):
                    self._time_again(program)
        found = {
            (k, candidate): _summary(self._cases[k], program.passes)
            for program in programs
            for k, candidate in program.changes.items()
        }
        return {pair: one for pair, one in found.items() if one.seconds} | self._failures

    def _checked(self, whole: _Program, changes: Changes) -> Iterator[_Program]:
        """The first pass. A program that fails is split until the blame is found."""
        libraries = {tuple(changes): whole.built}

        def rerun(positions: Sequence[int]) -> Result:
            built = libraries[tuple(positions)] = self._build({k: changes[k] for k in positions})
            return self._time(built, check=True)

        for positions, result in verdicts(list(changes), self._time(whole.built, True), rerun):
            own = {k: whole.changes[k] for k in positions if k in whole.changes}
            if not result.ok:
                self._failures.update(dict.fromkeys(own.items(), result))
            elif own:
                yield _Program(libraries[tuple(positions)], own, [result])

    def _time_again(self, program: _Program) -> None:
        result = self._time(program.built, check=False)
        if result.ok:
            program.passes.append(result)
        elif result.status != "timeout":
            self._failures.update(dict.fromkeys(program.changes.items(), result))

    def _time(self, built: Path | Result, check: bool) -> Result:
        limits = replace(
            self._harness.limits(self._fastest),
            repeat_seconds=_REPEAT_SECONDS,
            hopeless_seconds=_SLOW_SECONDS + _SLOW * self._fastest,
            checks="first" if check else "none",
        )
        result = self._harness.time(built, limits, regions=True)
        if result.ok:
            self._fastest = min(self._fastest, result.seconds)
        return result

    def _best(self, programs: Sequence[_Program]) -> list[float]:
        runs = [one.regions for program in programs for one in program.passes]
        return [min(map(case.seconds, runs), default=0.0) for case in self._cases]

    def _is_due(self, program: _Program, everyone: bool, best: Sequence[float]) -> bool:
        if any(pair in self._failures for pair in program.changes.items()):
            return False
        times = {
            k: sorted(self._cases[k].seconds(one.regions) for one in program.passes)
            for k in program.changes
        }
        if everyone:
            return program.seconds < _HOPELESS_SECONDS or any(
                seconds[0] < _HOPELESS * best[k] for k, seconds in times.items()
            )
        return 1 < len(program.passes) < _PASSES_TO_AGREE and any(
            seconds[0] < _NEAR * best[k] and seconds[1] > _AGREEMENT * seconds[0]
            for k, seconds in times.items()
            if best[k] > sum(best) / 10
        )


def _summary(case: Case, passes: Sequence[Result]) -> Result:
    """The least time, and how far above it the median pass lies."""
    times = [case.seconds(one.regions) for one in passes]
    least, repeats = min(times), sum(one.repeats for one in passes)
    spread = statistics.median_high(times) / least - 1 if least else 0.0
    return Result("ok", seconds=least, repeats=repeats, spread=spread)
