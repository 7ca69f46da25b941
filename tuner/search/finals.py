"""The last comparison, between whole builds as they would run for the user."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from tuner.measure.harness import Harness
from tuner.measure.messages import Result
from tuner.transforms.ir import Body

_ROUNDS = 5
_SECONDS = 1.5
_CONTENDER = 1.5
_TIE = 1.02


def race(
    harness: Harness, programs: Sequence[Sequence[Body]], expected_seconds: float
) -> tuple[int, Result] | None:
    """The winner's position and best run, or None if all fail. In doubt the earlier one stays.

    The programs take turns, so that a busy moment does not decide. The original joins in if it
    stands a chance.
    """
    running = dict(enumerate(harness.build(programs, timers=False)))
    limits = harness.limits(expected_seconds)
    limits = replace(limits, seconds=5 + 2 * limits.seconds, repeat_seconds=0.02)
    times: dict[int, list[float]] = {}
    best: dict[int, Result] = {}
    end = time.monotonic() + _SECONDS
    for round_number in range(_ROUNDS):
        for position, built in list(running.items()):
            result = harness.time(built, limits, regions=False)
            if result.ok:
                times.setdefault(position, []).append(result.seconds)
                best[position] = (
                    result if result.seconds == min(times[position]) else best[position]
                )
            else:
                del running[position]
                times.pop(position, None)
        if not times:
            return None
        original = harness.original_seconds
        if original is not None and original < _CONTENDER * min(map(min, times.values())):
            harness.time_original(limits.repeat_seconds)
        if round_number and time.monotonic() > end:
            break
    winner, *challengers = times
    for challenger in challengers:
        winner = challenger if is_surely_faster(times[challenger], times[winner]) else winner
    return winner, best[winner]


def is_surely_faster(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether its best time is clearly less, and it won most of the rounds that they shared."""
    wins = sum(mine < other for mine, other in zip(ours, theirs, strict=True))
    return _TIE * min(ours) < min(theirs) and 2 * wins > len(ours)
