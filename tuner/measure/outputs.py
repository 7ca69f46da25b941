"""What a call produced, and whether another call produced the same."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.measure.packing import Array

_CHUNK = 1 << 15
_SAMPLE = 1 << 12
# Relative errors, by bytes per real number. They leave room for sums of millions of terms taken
# in another order, and are orders of magnitude below the effect of a dropped or stale term.
_TOLERANCE = {2: 1e-2, 4: 2e-4, 8: 1e-9}
_BY_MODE = {"exact": 0.1, "safe": 1.0, "fast": 4.0}
_KINDS = "biufc"


@dataclass(frozen=True, slots=True, eq=False)
class Output:
    """One returned value or written input. `name` is its path, such as "result[1]"."""

    name: str
    value: Any
    """An array, a number, or text that stands for anything else, containers included."""
    undefined: Array | None = None
    """The elements that depend on uninitialised memory, and so may hold anything."""
    slack: float = 0.0
    """An absolute error that rounding alone is known to cause here."""


def outputs_of(result: object, inputs: Sequence[object], written: Sequence[int]) -> list[Output]:
    """The outputs of a call that has just ended. Arrays are not copied."""
    changed = [Output(f"input {position}", inputs[position]) for position in written]
    return [*_flatten("result", result), *changed]


def _flatten(name: str, value: object) -> Iterator[Output]:
    if isinstance(value, np.ndarray | np.number | np.bool_ | int | float | complex):
        yield Output(name, value)
    elif isinstance(value, Mapping):
        yield Output(name, f"a dict with keys {list(value)}")
        for key, item in value.items():
            yield from _flatten(f"{name}[{key!r}]", item)
    elif isinstance(value, set):
        yield Output(name, f"a set of {sorted(value)}")
    elif isinstance(value, tuple | list):
        yield Output(name, f"a {'list' if isinstance(value, list) else 'tuple'} of {len(value)}")
        if len(value) > 64 and all(isinstance(item, int | float | np.number) for item in value):
            yield Output(name, np.array(value))
        else:
            for position, item in enumerate(value):
                yield from _flatten(f"{name}[{position}]", item)
    else:
        plain = value is None or isinstance(value, str | bytes | slice | range | np.dtype)
        yield Output(name, repr(value) if plain else f"a {type(value).__name__}")


def difference(expected: Sequence[Output], actual: Sequence[Output], math: str) -> str | None:
    """The first thing that is wrong with `actual`, in words, or None."""
    # Containers come before their items, so lists of unequal length differ before one ends.
    for want, got in zip(expected, actual, strict=False):
        if not comparable(want.value, got.value):
            return f"{want.name} is {_describe(got.value)}, not {_describe(want.value)}"
        if isinstance(want.value, str):
            continue
        wrong = wrong_elements(want, got.value, math)
        if wrong is not None:
            index = np.unravel_index(int(wrong.argmax()), wrong.shape)
            where = want.name + (str([int(i) for i in index]) if index else "")
            return f"{where} is {np.asarray(got.value)[index]}, not {np.asarray(want.value)[index]}"
    return None


def comparable(want: Any, got: Any) -> bool:
    """Whether two values agree in everything but their elements."""
    if isinstance(want, str) or isinstance(got, str):
        return isinstance(want, str) and isinstance(got, str) and want == got
    if isinstance(want, np.ndarray) != isinstance(got, np.ndarray):
        return False
    if isinstance(want, np.ndarray | np.generic):
        return bool(want.dtype == np.asarray(got).dtype and want.shape == np.shape(got))
    # A Python number may come back as the join of the types that it has on other paths.
    return _KINDS.find(np.asarray(got).dtype.kind) >= _KINDS.find(np.asarray(want).dtype.kind)


def _describe(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return value if isinstance(value, str) else f"a {type(value).__name__}"


def tolerance(dtype: np.dtype[Any], math: str) -> float:
    return _TOLERANCE[min(np.finfo(dtype).dtype.itemsize, 8)] * _BY_MODE[math]


def wrong_elements(expected: Output, value: Any, math: str) -> Array | None:
    """Marks the elements of `value` that are not as expected. None if all are."""
    want, got = np.asarray(expected.value), np.asarray(value)
    wrong = np.asarray(want != got)
    if expected.undefined is not None:
        wrong &= ~expected.undefined
    if want.dtype.kind in "fc" and wrong.any():
        relative = tolerance(got.dtype, math)
        absolute = relative * _typical(want) + expected.slack
        chunks = np.nditer(
            [want, got, wrong],
            flags=["external_loop", "buffered"],
            op_flags=[["readonly"], ["readonly"], ["readwrite"]],
            buffersize=_CHUNK,
        )
        with chunks, np.errstate(all="ignore"):
            for wanted, found, marks in chunks:
                marks &= ~_close(wanted, found, relative, absolute)
    return wrong if wrong.any() else None


def _close(want: Array, got: Array, relative: float, absolute: float) -> Array:
    size = np.abs(want)
    finite = np.isfinite(size)
    close: Array = finite & (np.abs(want - got) <= relative * size + absolute)
    if not finite.all():
        close |= _same(want.real, got.real) & _same(want.imag, got.imag)
    return close


def _same(want: Array, got: Array) -> Array:
    same: Array = (want == got) | (np.isnan(want) & np.isnan(got))
    return same


def _typical(array: Array) -> float:
    """The size of the terms that an element near zero is probably the difference of.

    A low quantile, since huge stand-ins for infinity must not excuse errors in the rest.
    """
    sample = np.abs(array.flat[:: array.size // _SAMPLE | 1])
    sample = np.sort(sample[np.isfinite(sample) & (sample > 0)])
    return float(sample[len(sample) // 8]) if len(sample) else 0.0
