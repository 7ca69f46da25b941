"""Timed runs of a whole function, each of which tries a new candidate for every case at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from tuner.measure.harness import Harness, compilers
from tuner.measure.messages import Result
from tuner.search.blame import verdicts
from tuner.search.budget import Budget
from tuner.search.cases import Candidate, bodies_of
from tuner.search.ledger import Ledger
from tuner.search.study import Study

Lineup: TypeAlias = tuple[Candidate, ...]
"""One candidate for each case."""

Changes: TypeAlias = Mapping[int, Candidate]
"""New candidates, by the position of their case."""

_NEGLIGIBLE = 0.015
_FULL_SHARE = 0.15
"""A case with this share of the time changes in every trial."""
_FIRST_TURNS = 3.0
_BATCHES = 2
_CLOSE = 1.15
_FINALISTS = 4
_DOUBT = 1.4
"""A busy spell of the machine can make a candidate seem so much slower than it is."""
_LOOKS = 3
_SECOND_LOOKS_SECONDS = 0.2
"""The most that the runs of one batch's second looks may take."""


class Search:
    """`fastest` is the lineup of the fastest run, which need not hold each case's best."""

    def __init__(
        self, harness: Harness, studies: Sequence[Study], ledger: Ledger, budget: Budget
    ) -> None:
        self._harness, self._studies, self._ledger, self._budget = harness, studies, ledger, budget
        self._cases = [study.case for study in studies]
        self.fastest: Lineup = tuple(case.plain for case in self._cases)
        self.fastest_seconds = harness.plain.seconds
        self.failures: Counter[str] = Counter()
        self._turns = [_FIRST_TURNS] * len(studies)
        self._passed: dict[Lineup, Path | Result] = {}
        self._looks: Counter[Lineup] = Counter()

    def resume(self, lineups: Sequence[Lineup]) -> None:
        """Times what earlier runs found. These are not new candidates, so they are not trials."""
        distinct = [lineup for lineup in dict.fromkeys(lineups) if lineup != self.fastest]
        for lineup, built in zip(distinct, self._build(distinct), strict=True):
            self._try(lineup, built, dict(enumerate(lineup)))

    def run(self, after_trial: Callable[[], None]) -> None:
        while count := self._budget.allows(_BATCHES * compilers()):
            batch: list[tuple[Changes, Lineup]] = []
            libraries = self._build(self._proposals(count, batch))
            if not batch:
                return
            self._look_again()
            for (changes, lineup), built in zip(batch, libraries, strict=True):
                if self._budget.allows(1):
                    self._try(lineup, built, changes)
                    self._budget.count(sum(study.best_seconds for study in self._studies))
                    after_trial()

    def finalists(self) -> list[Lineup]:
        """Each case's best together, the fastest run, and runners-up where it matters most."""
        best = self._lineup({})
        lineups = [best, self.fastest]
        total = sum(study.best_seconds for study in self._studies)
        near = sorted(
            (place - study.best_seconds / total, position, place)
            for position, study in enumerate(self._studies)
            for place, candidate in enumerate(study.ranked()[:_FINALISTS])
            if place and study.best_seconds > total / 5
            if study.seconds[candidate] < _CLOSE * study.best_seconds
        )
        for _, position, place in near:
            lineups.append(self._lineup({position: self._studies[position].ranked()[place]}))
        return list(dict.fromkeys(lineups))[:_FINALISTS]

    def seconds_by_case(self, lineup: Lineup) -> dict[str, float]:
        pairs = zip(self._studies, lineup, strict=True)
        return {study.case.key: study.seconds.get(one, study.best_seconds) for study, one in pairs}

    def heaviest(self) -> int | None:
        """The position of the case that takes longest."""
        positions = range(len(self._studies))
        return max(positions, key=lambda k: self._studies[k].best_seconds, default=None)

    def _proposals(self, count: int, batch: list[tuple[Changes, Lineup]]) -> Iterator[Lineup]:
        """Given one by one, so that each compiles while the next is worked out."""
        while len(batch) < count and (changes := self._propose() or self._propose(everywhere=True)):
            batch.append((changes, self._lineup(changes)))
            yield batch[-1][1]

    def _propose(self, everywhere: bool = False) -> Changes:
        """A case gets new candidates in proportion to its time: there is less to apply and compile.

        One with a negligible share keeps its best.
        """
        total = sum(study.best_seconds for study in self._studies)
        threshold = min(_NEGLIGIBLE, 0.2 / max(len(self._studies), 1)) * total
        changes = {}
        for position, study in enumerate(self._studies):
            if study.best_seconds > threshold:
                self._turns[position] += min(study.best_seconds / total / _FULL_SHARE, 1)
                due = everywhere or self._turns[position] >= 1
                if due and (candidate := study.propose()) is not None:
                    changes[position] = candidate
                self._turns[position] -= due and not everywhere
        return changes

    def _look_again(self) -> None:
        """Times the runners-up of earlier batches once more, lest the search follow a lucky one."""
        total = sum(study.best_seconds for study in self._studies)
        heavy = [k for k, s in enumerate(self._studies) if s.best_seconds > _FULL_SHARE * total]
        doubts: dict[Lineup, float] = {}
        for position in heavy:
            study = self._studies[position]
            latest = {lineup[position]: lineup for lineup in self._passed}
            for candidate in study.ranked()[1:]:
                behind, lineup = (
                    study.seconds[candidate] / study.best_seconds,
                    latest.get(candidate),
                )
                if lineup and behind < _DOUBT and self._looks[lineup] < _LOOKS:
                    doubts[lineup] = min(behind, doubts.get(lineup, behind))
        affordable = min(int(_SECOND_LOOKS_SECONDS / 3 / self.fastest_seconds), _LOOKS)
        for lineup in sorted(doubts, key=doubts.__getitem__)[:affordable]:
            if not self._budget.out_of_time:
                self._try(lineup, self._passed[lineup], {k: lineup[k] for k in heavy})

    def _lineup(self, changes: Changes) -> Lineup:
        return tuple(changes.get(k) or study.best for k, study in enumerate(self._studies))

    def _build(self, lineups: Iterable[Lineup]) -> list[Path | Result]:
        programs = (bodies_of(self._cases, lineup) for lineup in lineups)
        return self._harness.build(programs, timers=True)

    def _time(self, lineup: Lineup, built: Path | Result) -> Result:
        result = self._harness.time(built, self._harness.limits(self.fastest_seconds), True)
        if result.ok and result.seconds < self.fastest_seconds:
            self.fastest, self.fastest_seconds = lineup, result.seconds
        return result

    def _try(self, lineup: Lineup, built: Path | Result, changes: Changes) -> None:
        def rerun(positions: Sequence[int]) -> Result | None:
            if self._budget.out_of_time:
                return None
            fewer = self._lineup({position: changes[position] for position in positions})
            return self._time(fewer, self._build([fewer])[0])

        whole = self._time(lineup, built)
        self._looks[lineup] += 1
        if whole.ok:
            self._passed[lineup] = built
        else:
            self.failures[whole.status] += 1
        for positions, result in verdicts(list(changes), whole, rerun):
            self._ledger.record((self._cases[k], changes[k].recipe, result) for k in positions)
            for k in positions:
                seconds = self._cases[k].seconds(result.regions) if result.ok else None
                self._studies[k].tell(changes[k], seconds)
