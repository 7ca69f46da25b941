"""Learning from a trusted function which outputs count, and how exactly."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tuner.measure.outputs import Output, comparable, outputs_of, tolerance, wrong_elements
from tuner.measure.packing import Array

QUICK_SECONDS = 1.0
"""A function that takes less is run again whenever that tells us more."""

MARK = 0x4B
_NUDGES = 2
_NOISE_MARGIN = 32


@dataclass(frozen=True, slots=True)
class Subject:
    """A call that can be repeated: `restore` undoes what it does to its inputs."""

    call: Callable[[], object]
    restore: Callable[[], None]
    inputs: Sequence[object]
    written: Sequence[int]
    namespace: dict[str, Any]
    """The function's globals, where it may have its own names for NumPy's allocators."""

    def run(self, keep: bool = True) -> tuple[list[Output], float]:
        """Copies of the outputs, if they are to be kept, and the seconds taken."""
        try:
            with np.errstate(all="ignore"):
                start = time.perf_counter()
                result = self.call()
                seconds = time.perf_counter() - start
            found = outputs_of(result, self.inputs, self.written) if keep else []
            return [_copied(output) for output in found], seconds
        finally:
            self.restore()


def _copied(output: Output) -> Output:
    if isinstance(output.value, np.ndarray):
        return replace(output, value=output.value.copy(order="K"))
    return output


def observe(subject: Subject, math: str) -> tuple[list[Output], float]:
    """The outputs and the time. What changes with the contents of `np.empty` is undefined."""
    with filling_empty(MARK, subject.namespace) as allocations:
        marked, seconds = subject.run()
    if not allocations or not (seconds < QUICK_SECONDS or any(map(_shows_mark, marked))):
        return marked, seconds
    with filling_empty(0, subject.namespace):
        zeroed, again = subject.run()
    for position, (one, other) in enumerate(zip(zeroed, marked, strict=False)):
        if isinstance(one.value, np.ndarray) and comparable(one.value, other.value):
            zeroed[position] = replace(one, undefined=wrong_elements(one, other.value, math))
    return zeroed, min(seconds, again)


@contextmanager
def filling_empty(byte: int, namespace: dict[str, Any]) -> Iterator[set[str]]:
    """Makes NumPy's uninitialised arrays full of `byte`. Yields the allocators that get used."""
    used: set[str] = set()

    def filling(allocate: Callable[..., Array]) -> Callable[..., Array]:
        def allocate_filled(*args: Any, **kwargs: Any) -> Array:
            array = allocate(*args, **kwargs)
            if array.dtype.kind in "biufc":
                used.add(allocate.__name__)
                array.ravel("K").view(np.uint8).fill(byte)
            return array

        return allocate_filled

    places = [
        (names, name, value)
        for names in (vars(np), namespace)
        for name, value in names.items()
        if value is np.empty or value is np.empty_like
    ]
    try:
        for names, name, value in places:
            names[name] = filling(value)
        yield used
    finally:
        for names, name, value in places:
            names[name] = value


def _shows_mark(output: Output) -> bool:
    array = output.value
    if not isinstance(array, np.ndarray):
        return False
    return bool((array == np.full(array.itemsize, MARK, np.uint8).view(array.dtype)).any())


def rounding_noise(subject: Subject, math: str) -> list[float]:
    """For each output, how far rounding alone can move it.

    A residual or a total momentum is nothing but rounding error, so no relative tolerance suits
    it. Moving the inputs by one unit in the last place shows how large such errors are. A jump
    at a comparison would show far more, so the answer is capped by the size of the data.
    The subject's `restore` must put back every input.
    """
    floats = [a for a in subject.inputs if isinstance(a, np.ndarray) and a.dtype.kind in "fc"]
    exact, seconds = subject.run()
    noise = [0.0] * len(exact)
    inexact = [k for k, one in enumerate(exact) if np.asarray(one.value).dtype.kind in "fc"]
    if not floats or not inexact:
        return noise
    relative = max(tolerance(array.dtype, math) for array in floats)
    largest = max(map(_largest, floats))
    random = np.random.default_rng(0)
    for _ in range(_NUDGES if seconds < QUICK_SECONDS else 1):
        for array in floats:
            _nudge(array, random)
        nudged, _ = subject.run()
        for k in inexact:
            if len(nudged) == len(exact) and comparable(exact[k].value, nudged[k].value):
                with np.errstate(all="ignore"):
                    moved = _largest(exact[k].value - nudged[k].value)
                size = _largest(exact[k].value)
                # A norm of many rounding errors hardly moves, though none of its digits is sure.
                error = max(moved, size) if moved > relative * size else moved
                noise[k] = max(noise[k], min(_NOISE_MARGIN * error, relative * max(largest, size)))
    return noise


def _largest(value: Any) -> float:
    sizes = np.abs(value)
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0.0))


def _nudge(array: Array, random: np.random.Generator) -> None:
    """Whole numbers stay: they are often counts, flags or indices.

    A read-only input moves too, since it is a view of the worker's own copy.
    """
    if not array.size:
        return
    array = array[..., *(slice(None if stride else 1) for stride in array.strides)]
    array.flags.writeable = True
    step = np.finfo(array.dtype).eps
    factors = (1 + step * random.integers(-1, 2, 1 << 14)).astype(step.dtype)
    chunks = np.nditer(array, ["external_loop", "buffered"], ["readwrite"], buffersize=len(factors))
    chunk: Any
    with chunks, np.errstate(all="ignore"):
        for chunk in chunks:
            np.multiply(chunk, factors[: len(chunk)], out=chunk, where=chunk != np.rint(chunk))


def rest(limit: float = 0.4) -> None:
    """Waits for this process's threads to fall idle.

    OpenBLAS's spin for a while after a product, and would halve the speed of an OpenMP kernel.
    """
    pause = 0.01
    for _ in range(round(limit / pause)):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 5:
            return
