"""A program's memory as a formula in its inputs, which is kept as JSON with the compiled code.

A term is an integer, None for any value, or a list: `["word", position]`, `["range", low, high]`,
`["affine", constant, [factor, term], ...]`, or an operation's name and two terms.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

Term: TypeAlias = Any
Interval: TypeAlias = tuple[float, float]
_ANY: Interval = (-math.inf, math.inf)


def interval(term: Term, words: Sequence[Any]) -> Interval:
    match term:
        case int():
            return term, term
        case ["word", position]:
            return words[position], words[position]
        case ["affine", constant, *parts]:
            ends = [sorted(k * end for end in interval(part, words)) for k, part in parts]
            return constant + sum(end[0] for end in ends), constant + sum(end[1] for end in ends)
        case [name, first, second]:
            return _combined(name, interval(first, words), interval(second, words))
    return _ANY


def _combined(name: str, first: Interval, second: Interval) -> Interval:
    (a, b), (c, d) = first, second
    if name == "range":
        return a, d - 1
    if name in ("minimum", "maximum"):
        pick: Callable[..., float] = min if name == "minimum" else max
        return pick(a, c), pick(b, d)
    if name in ("select", "choose"):
        return min(a, c), max(b, d)
    if name in ("remainder", "wrap") and c > 0:
        return 0, d - 1
    if not all(map(math.isfinite, (a, b, c, d))):
        return _ANY
    if name == "multiply" or (name == "floor_divide" and c > 0):
        ends = [x * y if name == "multiply" else x // y for x in (a, b) for y in (c, d)]
        return min(ends), max(ends)
    return _ANY


def most_bytes(factors: Iterable[Term], words: Sequence[Any]) -> float:
    """Of an array, from the size of its elements and its extents. Infinite if there is no bound."""
    lengths = [max(interval(factor, words)[1], 0) for factor in factors]
    return math.prod(lengths) if all(lengths) else 0


def total(slots: Iterable[Iterable[Iterable[Term]]], words: Sequence[Any]) -> int:
    """A slot is as large as the largest of its arrays whose sizes are known."""
    sizes = ([most_bytes(array, words) for array in slot] for slot in slots)
    return sum(int(max(filter(math.isfinite, slot), default=0)) for slot in sizes)
