"""One call of a user's function, set up so that candidates can be checked and timed against it."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tuner import pipeline
from tuner.measure.estimate import interpreter_seconds
from tuner.measure.messages import Limits, Result
from tuner.measure.observing import QUICK_SECONDS, Subject, observe, rest
from tuner.measure.outputs import Output
from tuner.measure.runner import MeasurementError, Runner
from tuner.measure.shrinking import shrink
from tuner.runtime import host, toolchain
from tuner.runtime.options import Derivative
from tuner.transforms import recipe
from tuner.transforms.errors import Unsupported
from tuner.transforms.ir import Body, Math
from tuner.transforms.machine import Device

PATIENCE_SECONDS = 45.0
"""An original whose loops are expected to take longer is not run."""

_SMALL_EXTENTS = (48, 16, 6)
_UNTIMED_LIMIT_SECONDS = 600.0
_MOST_COMPILERS = 4
_COMPILE_SECONDS = 10
_BYTES_PER_SECOND = 2000
"""A candidate may take the compiler so long, and longer in step with the unscheduled code."""


class Mismatch(MeasurementError):
    """Even without any recipe, the compiled code does not do what the original does."""


@dataclass(frozen=True, slots=True)
class Recorded:
    """An original that ran elsewhere. `replay` does to the arguments what it did, and returns."""

    replay: Callable[[], object]
    seconds: float


@dataclass(frozen=True, slots=True)
class Invocation:
    function: Callable[..., object]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    math: Math
    device: Device | None = None
    derivative: Derivative | None = None
    recorded: Recorded | None = None

    def prepare(self) -> pipeline.Prepared:
        call = self.function, self.args, dict(self.kwargs), self.math
        prepared = pipeline.prepare(*call, derivative=self.derivative)
        return replace(prepared, device=self.device)


def compilers() -> int:
    """How many candidates are compiled at once."""
    return min(host.machine().threads, _MOST_COMPILERS)


def _compile(source: str, seconds: int | None) -> Path | Result:
    try:
        return toolchain.build(source, seconds)
    except toolchain.CompileError as error:
        return Result("compile_error", str(error))


def _unscheduled(prepared: pipeline.Prepared) -> tuple[Path, int]:
    """The library, and the length of its source."""
    bodies = [recipe.apply((), subgraph, prepared.machine) for subgraph in prepared.subgraphs]
    source = pipeline.emit(prepared, bodies, timers=True)
    library = _compile(source, None)
    if isinstance(library, Result):
        raise MeasurementError(library.detail)
    return library, len(source)


class Harness:
    """Runs the oracle, then the unscheduled code, whose result is `plain`.

    Raises `MeasurementError` if either fails. `original_seconds` is None where the unscheduled
    code had to stand in for the original; `note` then says how far that could be checked.

    A `hurried` one serves only to check candidates: the original and the unscheduled code are not
    repeated for their times, and rounding noise is not looked for until something seems wrong.
    """

    def __init__(
        self,
        invocation: Invocation,
        prepared: pipeline.Prepared,
        runner: Runner,
        patience: float = PATIENCE_SECONDS,
        hurried: bool = False,
    ) -> None:
        if not prepared.pure:
            raise MeasurementError("it draws random numbers or does I/O, so it cannot be repeated")
        self.invocation, self.prepared, self._runner = invocation, prepared, runner
        self.original_seconds: float | None = None
        self.note = ""
        self._hurried = hurried
        library, length = _unscheduled(prepared)
        self._compile_seconds = _COMPILE_SECONDS + length // _BYTES_PER_SECOND
        # On a device even unscheduled code is parallel, so it is no oracle.
        serial = _unscheduled(replace(prepared, device=None))[0] if prepared.device else library
        too_slow = interpreter_seconds(prepared.array_program, prepared.samples) > patience
        if invocation.derivative:
            self.note = "a derivative has no original; its unscheduled code stood in"
        elif too_slow and not invocation.recorded:
            checked = "on a smaller case" if self._check_smaller(patience) else "on no case"
            self.note = f"too slow to time; the compiled code was checked against it {checked}"
        runner.load(
            prepared.interface.to_json(), prepared.inputs, prepared.written, invocation.math
        )
        expected = self._stand_in(serial) if self.note else self._run_original()
        limits = self._limits = Limits(self._generous_seconds(), trusted=True)
        self._without_slack: tuple[Path, list[Output]] | None = serial, expected
        if hurried:
            runner.expect(expected)
            limits = replace(limits, hopeless_seconds=0.0, checks="first")
        else:
            self._allow_for_rounding()
        del expected
        self.plain = self.time(library, limits, regions=True)
        if prepared.device and self.plain.status not in ("ok", "wrong"):
            raise MeasurementError(f"it could not run on the device: {self.plain.detail}")
        if not self.plain.ok:
            raise Mismatch(f"the compiled code disagrees with the original: {self.plain.detail}")

    def build(self, programs: Iterable[Sequence[Body]], timers: bool) -> list[Path | Result]:
        """Compiles in parallel. All have finished on return, so none disturbs a measurement."""
        sources = (pipeline.emit(self.prepared, bodies, timers) for bodies in programs)
        with ThreadPoolExecutor(compilers()) as pool:
            return list(pool.map(_compile, sources, itertools.repeat(self._compile_seconds)))

    def time(self, built: Path | Result, limits: Limits, regions: bool) -> Result:
        if isinstance(built, Result):
            return built
        result = self._runner.time(built, limits, regions)
        if result.status == "wrong" and self._without_slack is not None:
            self._allow_for_rounding()
            return self._runner.time(built, limits, regions)
        return result

    def limits(self, best_seconds: float) -> Limits:
        """For a candidate that has `best_seconds` to beat.

        One bad recipe must not cost the other subgraphs their times, so there is room to be
        slower than the unscheduled code.
        """
        return Limits(
            seconds=1.0 + 2 * self.plain.seconds + 4 * best_seconds,
            hopeless_seconds=min(0.05 + 4 * best_seconds, 2 * QUICK_SECONDS),
        )

    def time_original(self, seconds: float = 0.05) -> None:
        """Runs the original for about so long, once at least, to lower `original_seconds`."""
        if self.invocation.recorded:
            return
        subject = self._original()
        end = time.perf_counter() + seconds
        times = [subject.run(keep=False)[1]]
        while time.perf_counter() < end and len(times) < 25:
            times.append(subject.run(keep=False)[1])
        self.original_seconds = min(self.original_seconds or times[0], *times)
        rest()

    def _allow_for_rounding(self) -> None:
        assert self._without_slack is not None
        (library, expected), self._without_slack = self._without_slack, None
        noise = self._runner.noise(library, self._limits)
        if isinstance(noise, list) and len(noise) == len(expected):
            expected = [replace(one, slack=s) for one, s in zip(expected, noise, strict=True)]
        self._runner.expect(expected)

    def _generous_seconds(self) -> float:
        if self.original_seconds is None:
            return _UNTIMED_LIMIT_SECONDS
        # Unscheduled loops can be a hundred times slower than BLAS on many cores.
        return 20 + 200 * min(self.original_seconds, 3.0) + 3 * self.original_seconds

    def _original(self) -> Subject:
        # Globals and attributes cannot be swapped for copies, so the original runs on the
        # caller's own arrays, which are then put back.
        call, inputs, written = self.invocation, self.prepared.inputs, self.prepared.written
        arrays = [
            a for k in written if isinstance(a := inputs[k], np.ndarray) and a.flags.writeable
        ]
        saved = [array.copy(order="K") for array in arrays]

        def restore() -> None:
            for array, contents in zip(arrays, saved, strict=True):
                array[...] = contents

        namespace = getattr(call.function, "__globals__", {})
        run = functools.partial(call.function, *call.args, **call.kwargs)
        return Subject(
            call.recorded.replay if call.recorded else run, restore, inputs, written, namespace
        )

    def _run_original(self) -> list[Output]:
        try:
            expected, self.original_seconds = observe(self._original(), self.invocation.math)
        except Exception as error:
            raise MeasurementError(
                f"the original raised {type(error).__name__} on these arguments: {error}"
            ) from error
        if self.invocation.recorded:
            self.original_seconds = self.invocation.recorded.seconds
        if self.original_seconds < QUICK_SECONDS / 2 and not self._hurried:
            self.time_original()
        rest()
        return expected

    def _stand_in(self, library: Path) -> list[Output]:
        expected = self._runner.observe(library, Limits(_UNTIMED_LIMIT_SECONDS, trusted=True))
        if isinstance(expected, Result):
            raise MeasurementError(f"the compiled code failed: {expected.detail}")
        return expected

    def _check_smaller(self, patience: float) -> bool:
        """Whether a smaller case could be made. Raises `Mismatch` if the compiled code fails it."""
        call = self.invocation
        for extent in _SMALL_EXTENTS:
            args, kwargs = shrink((call.args, dict(call.kwargs)), extent)
            smaller = replace(call, args=args, kwargs=kwargs, device=None)
            try:
                prepared = smaller.prepare()
                if interpreter_seconds(prepared.array_program, prepared.samples) < patience / 10:
                    Harness(smaller, prepared, self._runner, patience, self._hurried)
                    return True
            except Mismatch:
                raise
            except (Unsupported, MeasurementError):
                continue
        return False
