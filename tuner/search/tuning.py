"""Tuning one function for one set of arguments."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from tuner import pipeline
from tuner.db import location
from tuner.db.database import Database
from tuner.db.records import PlanEntry, TuningRecord, Winner
from tuner.frontend.trace import deep_stack
from tuner.measure.harness import Harness, Invocation, Mismatch, Recorded
from tuner.measure.messages import Result
from tuner.measure.runner import MeasurementError, Runner
from tuner.pipeline import Choice, Prepared
from tuner.reports.accounts import Account, Kin
from tuner.runtime import targets
from tuner.runtime.binding import plain_function
from tuner.runtime.options import Derivative
from tuner.search.accounting import account_of, neighbours_of
from tuner.search.budget import Budget
from tuner.search.cases import Case, bodies_of, cases_of, choices_of
from tuner.search.finals import race
from tuner.search.ledger import Ledger
from tuner.search.neighbours import Neighbourhood, load_encoder
from tuner.search.stored import nearest, size_class, stored_choices
from tuner.search.study import Study
from tuner.search.transfer import Advice
from tuner.search.trials import Lineup, Search
from tuner.transforms import recipe as recipes
from tuner.transforms import templates
from tuner.transforms.ir import Math
from tuner.transforms.machine import Device

_TRANSFERRED = 24

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Outcome:
    """`tuned_seconds` is the best compiled code's time, even where the original is faster."""

    function: str
    winner: Winner
    original_seconds: float | None = None
    tuned_seconds: float | None = None
    trials: int = 0
    neighbour: str | None = None
    """The case that the recipe of the heaviest subgraph came from."""
    note: str = ""
    """Why the original was not timed, or why the function could not be tuned."""
    failures: Mapping[str, int] = field(default_factory=dict)
    """How many trials ended in each status other than "ok"."""
    device: Device | None = None
    transfer_seconds: float = 0.0
    """The part of `tuned_seconds` in which arrays move to and from the device."""
    placement: str = ""
    """Why it stayed on the CPU, though a GPU was asked for."""

    @property
    def speedup(self) -> float | None:
        if self.original_seconds is None or self.tuned_seconds is None:
            return None
        return max(self.original_seconds / self.tuned_seconds, 1.0)


@dataclass(frozen=True, slots=True)
class Progress:
    stage: str
    fraction: float = 0.0
    trials: int = 0
    best_seconds: float | None = None


def tune(
    function: Callable[..., object],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    db: location.Choice = None,
    math: Math = "safe",
    trials: int | None = None,
    budget: float | None = None,
    progress: Callable[[Progress], None] | None = None,
    device: Device | None = None,
    name: str | None = None,
    derivative: Derivative | None = None,
    recorded: Recorded | None = None,
    located: Callable[[Account], Account] = lambda account: account,
) -> Outcome:
    """Searches, and stores the winner. The arguments are left as they were.

    `name` is what people are told that the function, or the piece of one, is called. For one that
    stands for other source, `located` gives its account in terms of that.

    Raises `Unsupported`, `CompilerMissing` or `DatabaseError`. For a function that cannot be
    measured, the outcome has no tuned time and its note says why.
    """
    report = progress or (lambda _: None)
    report(Progress("compiling"))
    invocation = Invocation(function, tuple(args), kwargs or {}, math, device, derivative, recorded)
    prepared = invocation.prepare()
    with Database(db) as database, Runner() as runner, deep_stack():
        database.require_writable()
        code = plain_function(function)[0].__code__
        name = name or (derivative.name_for(code.co_qualname) if derivative else code.co_qualname)
        session = _Session(name, code, prepared, database, report, located)
        try:
            report(Progress("running the original"))
            return session.tune(Harness(invocation, prepared, runner), trials, budget)
        except MeasurementError as error:
            outcome = Outcome(prepared.name, "original", note=str(error))
            if isinstance(error, Mismatch):
                session.store(outcome, tuple(case.plain for case in session.cases))
            return outcome


class _Session:
    def __init__(
        self,
        name: str,
        code: CodeType,
        prepared: Prepared,
        database: Database,
        report: Callable[[Progress], None],
        located: Callable[[Account], Account],
    ) -> None:
        self._name, self._code, self._located = name, code, located
        self._neighbours: dict[str, tuple[Kin, ...]] = {}
        self._seconds: dict[str, float] = {}
        self._progress: list[float] = []
        self._prepared, self._database, self._report = prepared, database, report
        self._math = prepared.program.math
        self.cases = cases_of(prepared, prepared.machine)
        self._machine = targets.key_of(prepared.device)
        self._target = targets.filed_under(prepared.device)
        self._tunings = database.tunings(prepared.key, self._machine, self._math, self._target)

    def tune(self, harness: Harness, trials: int | None, seconds: float | None) -> Outcome:
        budget = Budget(trials, seconds)
        incumbent = self._incumbent()
        search = self._resumed(harness, budget, incumbent)

        def report(stage: str = "searching") -> None:
            self._report(Progress(stage, budget.fraction, budget.trials, search.fastest_seconds))

        def after_trial() -> None:
            self._progress.append(search.fastest_seconds)
            report()

        after_trial()
        search.run(after_trial)
        report("timing the finalists")
        lineup, fastest = self._winner(harness, search, incumbent)
        tuned = fastest.seconds
        self._seconds = search.seconds_by_case(lineup)
        original = harness.original_seconds
        kept = original is not None and original <= tuned
        heaviest = search.heaviest()
        outcome = Outcome(
            function=self._prepared.name,
            winner="original" if kept else "tuned",
            original_seconds=original,
            tuned_seconds=tuned,
            trials=budget.trials,
            neighbour=None if kept or heaviest is None else lineup[heaviest].neighbour,
            note=harness.note,
            failures=dict(search.failures),
            device=self._prepared.device,
            transfer_seconds=fastest.transfers,
        )
        self.store(outcome, lineup)
        return outcome

    def store(self, outcome: Outcome, lineup: Lineup) -> None:
        prepared = self._prepared
        pairs = zip(prepared.subgraphs, choices_of(self.cases, lineup), strict=True)
        plan = [PlanEntry(s.key, recipes.to_json(c.recipe), c.neighbour) for s, c in pairs]
        size = size_class(prepared.size_bytes)
        earlier = next((tuning for tuning in self._tunings if tuning.size_class == size), None)
        found = self._seconds, self._neighbours, self._progress
        account = account_of(self._name, self._code, prepared, self.cases, *found, outcome.note)
        account = self._located(account)
        if earlier and (before := Account.from_json(earlier.account)):
            account = account.following(before)
        self._database.add(
            TuningRecord(
                program=prepared.key,
                size_class=size,
                machine=self._machine,
                math=self._math,
                target=self._target,
                size_bytes=prepared.size_bytes,
                function=prepared.name,
                winner=outcome.winner,
                plan=tuple(plan),
                source=pipeline.emit(prepared, bodies_of(self.cases, lineup)),
                original_seconds=outcome.original_seconds,
                tuned_seconds=outcome.tuned_seconds,
                trials=(earlier.trials if earlier else 0) + outcome.trials,
                neighbour=outcome.neighbour,
                account=account.to_json(),
            )
        )
        _log.info(
            "%s: stored in %s after %d trials", self._name, self._database.name, outcome.trials
        )

    def _incumbent(self) -> list[Lineup]:
        """The stored tuning of the nearest size, if there is one."""
        found = nearest(self._tunings, self._prepared.size_bytes)
        choices = None if found is None else stored_choices(found[0], self._prepared)
        if choices is None:
            return []
        return [tuple(case.candidate(choices[case.members[0].number]) for case in self.cases)]

    def _resumed(self, harness: Harness, budget: Budget, incumbent: list[Lineup]) -> Search:
        """A search that knows what earlier runs measured, finished or not."""
        ledger = Ledger(self._database, self.cases, self._math)
        ledger.open(harness.plain, self._prepared.name, "user")
        encoder = load_encoder(self._database.location)
        device = self._prepared.device
        neighbourhood = None if encoder is None else Neighbourhood(encoder, self._database, device)
        labels = self._database.cases(case.key for case in self.cases)
        studies, leaders = [], []
        for case in self.cases:
            self._neighbours[case.key] = neighbours_of(case, neighbourhood)
            history = ledger.history(case)
            plain = case.seconds(harness.plain.regions)
            studies.append(Study(case, plain, _seeds(case, neighbourhood), history))
            best = next((recipe for recipe, seconds in history if seconds), ())
            leaders.append(case.candidate(Choice(best, labels[case.key].label)))
        search = Search(harness, studies, ledger, budget)
        search.resume([*incumbent, tuple(leaders)])
        return search

    def _winner(
        self, harness: Harness, search: Search, incumbent: list[Lineup]
    ) -> tuple[Lineup, Result]:
        finalists = list(dict.fromkeys([*incumbent, *search.finalists()]))
        plain = tuple(case.plain for case in self.cases)
        for lineups in (finalists, [plain]):
            programs = [bodies_of(self.cases, lineup) for lineup in lineups]
            if (won := race(harness, programs, search.fastest_seconds)) is not None:
                return lineups[won[0]], won[1]
        raise Mismatch("the compiled code does not give the original's result every time")


def _seeds(case: Case, neighbourhood: Neighbourhood | None) -> Iterator[Choice]:
    """Worked out on first use, since most light cases are never searched."""
    every = templates.templates_for(case.machine)
    shared = map(Choice, every)
    if neighbourhood is None:
        yield from shared
        return
    transferred = list(Advice(neighbourhood, case).ranked(_TRANSFERRED))
    known = {type(step) for choice in transferred for step in choice.recipe}

    def is_news(recipe: recipes.Recipe) -> bool:
        return not known.issuperset(map(type, recipe))

    # A step that applies here, and that no neighbour speaks for, may never have been tried there.
    untried = (Choice(t) for t in every if is_news(t) and is_news(case.legal(t)))
    turns = itertools.chain.from_iterable(itertools.zip_longest(transferred, untried))
    seeds = filter(None, turns)
    # A few sparse records of the user's own must not crowd out the recipe that is good everywhere.
    yield from itertools.islice(seeds, 5)
    yield next(shared)
    yield from seeds
    yield from shared
