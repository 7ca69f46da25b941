"""Kindred Tuner as a contender. Runs in its worker's process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import tuner
from benchmarks.contenders import Entry


def compiled(entry: Entry) -> Callable[..., Any]:
    """Strict, so that nothing runs as Python, even where the original is faster."""
    function = tuner.jit(entry.original(), db=entry.database, strict=True)
    if entry.contender != "without_blas":
        return function

    def checked(*arguments: Any) -> Any:
        result = function(*arguments)
        if "->gemm(" in function.source:
            raise RuntimeError("the compiled code calls BLAS after all")
        return result

    return checked


def tune(entry: Entry, arguments: tuple[Any, ...], trials: int) -> dict[str, Any]:
    """Tunes, unless the database has a tuning of this size, and says what it cost."""
    from tuner.search import tuning

    function = entry.original()
    if not trials or _is_tuned(entry, function, arguments):
        return {}
    start, marks = time.perf_counter(), []
    with _running_time() as spent, _no_blas() if entry.contender != "ours" else nullcontext():

        def progress(state: tuning.Progress) -> None:
            if state.stage == "searching":
                marks.append(time.perf_counter() - sum(spent))

        outcome = tuning.tune(
            function, arguments, db=entry.database, trials=trials, progress=progress
        )
    if outcome.tuned_seconds is None:
        raise RuntimeError(outcome.note)
    return {
        "trials": outcome.trials,
        "seconds": time.perf_counter() - start,
        "trial_overhead": (marks[-1] - marks[0]) / outcome.trials if outcome.trials else None,
        "neighbour": outcome.neighbour,
    }


def _is_tuned(entry: Entry, function: Callable[..., Any], arguments: tuple[Any, ...]) -> bool:
    from tuner import pipeline
    from tuner.db.database import Database
    from tuner.runtime import host
    from tuner.search.stored import size_class, stored_choices

    if not entry.database.exists():
        return False
    prepared = pipeline.prepare(function, arguments)
    with Database(entry.database) as database:
        tunings = database.tunings(prepared.key, host.machine_key(), "safe", "cpu")
    size = size_class(prepared.size_bytes)
    return any(t.size_class == size and stored_choices(t, prepared) is not None for t in tunings)


@contextmanager
def _running_time() -> Iterator[list[float]]:
    """Collects the time in candidates' own runs. Each run counts as its candidate's fastest."""
    from tuner.measure.runner import Runner

    spent: list[float] = []
    original = Runner.time

    def noting(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        spent.append(result.seconds * result.repeats)
        return result

    with mock.patch.object(Runner, "time", noting):
        yield spent


def _no_blas() -> Any:
    from tuner.transforms.errors import IllegalStep
    from tuner.transforms.steps import Blas

    def refuse(step: Blas, schedule: object) -> None:
        raise IllegalStep(step, "BLAS is what we are compared with")

    return mock.patch.object(Blas, "apply", refuse)
