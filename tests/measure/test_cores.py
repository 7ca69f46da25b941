"""Measurements are not left to a spell in which the threads' cores are apart."""

import math
from types import SimpleNamespace

from tuner.measure import cores, worker
from tuner.measure.messages import Limits, Result
from tuner.runtime import host


def timed(monkeypatch, trips, seconds, parallel=True):
    """The result of a measurement that sees these round trips and times, and the times left."""
    trips, times = iter([70e-9] * cores._FIRST_LOOKS + trips), iter(seconds)
    monkeypatch.setattr(cores, "round_trip", lambda: next(trips))
    loaded = SimpleNamespace(
        _cores=cores.Cores(), _time=lambda *_: Result("ok", seconds=next(times))
    )
    kernel = SimpleNamespace(about={"parallel": parallel, "blas": False})
    return worker._Loaded._undisturbed(loaded, kernel, Limits(1.0), True).seconds, list(times)


def test_a_round_trip_takes_time_just_where_there_are_two_threads():
    assert (cores.round_trip() > 0) == (host.machine().threads > 1)


def test_a_disturbed_measurement_is_made_again_and_no_other(monkeypatch):
    assert timed(monkeypatch, [70e-9, math.inf, 300e-9, 80e-9, 70e-9], [3e-4, 4e-5, 1]) == (
        4e-5,
        [1],
    )
    assert timed(monkeypatch, [70e-9, 90e-9], [3e-4, 4e-5]) == (3e-4, [4e-5])
    assert timed(monkeypatch, [], [3e-4, 4e-5], parallel=False) == (3e-4, [4e-5])


def test_a_machine_that_stays_busy_is_not_waited_for(monkeypatch):
    assert timed(monkeypatch, [math.inf] * 99, [5e-4, 3e-4, 4e-4, 1e-5]) == (3e-4, [1e-5])
