"""Measuring one case: tune, check everyone against the first peer, then take turns."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import roofline
from benchmarks.cases import RIVALS, Case, load
from benchmarks.contenders import Entry
from benchmarks.processes import Excluded, Processes
from benchmarks.worker import read, save
from tuner.measure.outputs import Output, difference, outputs_of

OURS = ("ours", "without_blas")

_SLOW_SECONDS = 1.5
_HOPELESS = 3.0
_ULPS = 8
_TUNING_SECONDS = 3600.0
_READY_AT_ONCE = ("numpy", "numba", "numba_parallel")
"""Their first run includes no compiling, so its time counts."""


@dataclass(frozen=True, slots=True)
class Settings:
    """`databases` is one file for all cases, or a folder with one for each."""

    scratch: Path
    cache: Path
    databases: Path
    peers: tuple[str, ...]
    trials: int = 20
    rounds: int = 5
    limit: float = 120.0
    memory: bool = False
    explain: bool = False
    preparing: bool = False
    """Only compile and check the peers."""


@dataclass(slots=True)
class Result:
    """Each contender has either `seconds` or a status and a reason in `excluded`."""

    suite: str
    name: str
    size: str
    argument_bytes: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    excluded: dict[str, tuple[str, str]] = field(default_factory=dict)
    tuning: dict[str, Any] = field(default_factory=dict)
    roofline_seconds: float | None = None
    peak_bytes: dict[str, int] = field(default_factory=dict)
    explanation: dict[str, Any] = field(default_factory=dict)

    @property
    def fastest_peer(self) -> float | None:
        return min((self.seconds[peer] for peer in RIVALS if peer in self.seconds), default=None)


def mismatch(expected: list[Output], actual: list[Output], strict: bool) -> str | None:
    """Peers are forgiven the types of their numbers, and a number in an array of one."""

    def converted(want: Output, got: Output) -> Output:
        if isinstance(want.value, str) or isinstance(got.value, str):
            return got
        value = np.asarray(got.value)
        if not isinstance(want.value, np.ndarray) and value.size == 1:
            value = value.reshape(())
        typed = value.astype(np.asarray(want.value).dtype, copy=False)
        if typed.dtype.kind != value.dtype.kind and not np.array_equal(typed, value):
            return got
        return Output(got.name, typed if isinstance(want.value, np.ndarray) else typed[()])

    if not strict:
        actual = list(map(converted, expected, actual))
    return difference(list(map(_with_slack, expected)), actual, "safe" if strict else "fast")


def _with_slack(output: Output) -> Output:
    """A transform spreads the rounding of an array's largest elements over its smallest."""
    array = output.value
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fc":
        return output
    largest = np.abs(array[np.isfinite(array)]).max(initial=0)
    return replace(output, slack=float(_ULPS * np.finfo(array.dtype).eps * largest))


def measure(
    case: Case, settings: Settings, processes: Processes, roof: roofline.Roof | None = None
) -> Result:
    contest = _Contest(case, settings, processes)
    try:
        return contest.hold(roof)
    finally:
        processes.leave()


class _Contest:
    def __init__(self, case: Case, settings: Settings, processes: Processes) -> None:
        self._case, self._settings, self._processes = case, settings, processes
        self._inputs, self._outputs = settings.scratch / "inputs", settings.scratch / "outputs"
        self._arguments = case.arguments(case.size)
        self._arrays = [k for k, a in enumerate(self._arguments) if isinstance(a, np.ndarray)]
        size = sum(self._arguments[k].nbytes for k in self._arrays)
        self._result = Result(case.suite, case.name, case.size, size)
        self._oracle, *others = case.peers
        chosen = ["ours", *(peer for peer in others if peer in settings.peers)]
        self._running = [c for c in chosen if not (settings.preparing and c in OURS)]

    def hold(self, roof: roofline.Roof | None) -> Result:
        case, settings, result = self._case, self._settings, self._result
        self._tune()
        try:
            self._enter(self._oracle)
        except Excluded as error:
            result.excluded[self._oracle] = error.status, error.detail
            result.excluded["ours"] = "unchecked", f"{self._oracle} gave no result to expect"
            return result
        expected = self._produced()
        for contender in list(self._running):
            with self._or_excluded(contender):
                self._enter(contender)
                self._check(contender, expected)
        if settings.preparing:
            return result
        self._running.append(self._oracle)
        self._take_turns()
        for contender in [c for c in OURS if c in self._running]:
            # The first run had fresh scratch memory. This one has used memory.
            with self._or_excluded(contender):
                self._ask(contender, "run", self._outputs)
                self._check(contender, expected)
        if roof is not None and case.suite == "kernels":
            cost = load(case.path).cost(*self._arguments)
            result.roofline_seconds = roof.seconds(*cost, self._arguments)
        if "ours" in self._running:
            with self._or_excluded("ours"):
                self._inspect()
        return result

    def _entry(self, contender: str) -> Entry:
        case, database = self._case, self._settings.databases
        if database.is_dir():
            database /= f"{case.name}_{case.tuned_size}.db"
        if contender == "without_blas":
            database = database.with_name(f"{database.stem}_without_blas.db")
        return Entry(case, contender, self._settings.cache, database)

    def _ask(self, contender: str, method: str, *arguments: object) -> Any:
        return self._processes.ask(contender, self._settings.limit, method, *arguments)

    @contextmanager
    def _or_excluded(self, contender: str) -> Iterator[None]:
        try:
            yield
        except Excluded as error:
            self._result.excluded[contender] = error.status, error.detail
            self._result.seconds.pop(contender, None)
            self._running.remove(contender)

    def _tune(self) -> None:
        """Leaves the case's own arguments in the file of inputs."""
        case, tuners = self._case, [c for c in OURS if c in self._running]
        elsewhere = bool(tuners) and case.tuned_size != case.size
        save(case.arguments(case.tuned_size) if elsewhere else self._arguments, self._inputs)
        for contender in tuners:
            with self._or_excluded(contender):
                request = self._entry(contender), self._inputs, self._settings.trials
                cost = self._processes.ask(contender, _TUNING_SECONDS, "tune", *request)
                if contender == "ours":
                    self._result.tuning = cost
        if elsewhere:
            save(self._arguments, self._inputs)

    def _enter(self, contender: str) -> None:
        request = self._entry(contender), self._inputs, self._outputs, self._settings.preparing
        seconds = self._ask(contender, "enter", *request)
        if contender in _READY_AT_ONCE:
            self._result.seconds[contender] = seconds

    def _produced(self) -> list[Output]:
        result, changed = read(self._outputs)
        after = [changed.get(k, value) for k, value in enumerate(self._arguments)]
        return outputs_of(result, after, self._arrays)

    def _check(self, contender: str, expected: list[Output]) -> None:
        if problem := mismatch(expected, self._produced(), strict=contender in OURS):
            raise Excluded("mismatch", problem)

    def _take_turns(self) -> None:
        seconds = self._result.seconds
        for number in range(self._settings.rounds):
            for contender in [c for c in self._running if not self._sits_out(c, number)]:
                with self._or_excluded(contender):
                    least = self._ask(contender, "turn")
                    seconds[contender] = min(least, seconds.get(contender, least))

    def _sits_out(self, contender: str, number: int) -> bool:
        """A slow peer runs once. One that is far behind another gets two turns."""
        seconds, fastest = self._result.seconds.get(contender), self._result.fastest_peer
        if contender not in RIVALS or seconds is None or fastest is None:
            return False
        return seconds > _SLOW_SECONDS or (number >= 2 and seconds > _HOPELESS * fastest)

    def _inspect(self) -> None:
        result = self._result
        if self._settings.explain:
            result.explanation = self._ask("ours", "explain", self._entry("ours"))
        if self._settings.memory and self._oracle == "numpy":
            for contender in ("numpy", "ours"):
                # In a new process, no memory is left over from earlier calls.
                try:
                    growth = self._ask("fresh", "growth", self._entry(contender), self._inputs)
                finally:
                    self._processes.stop("fresh")
                result.peak_bytes[contender] = result.argument_bytes + growth
