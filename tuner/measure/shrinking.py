"""Smaller arguments of the same types, for a function that is too slow to run on its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

# Extents this close are taken to be related, like the n and n + 1 of a grid and its edges.
_RELATED = 4


def shrink(arguments: Any, limit: int) -> Any:
    """Copies, with extents and integers above `limit` brought down to about it.

    Equal sizes stay equal, and close ones keep their difference. The function may well refuse
    the result: an array of indices, for one, still points beyond what is left.
    """
    smaller: dict[int, int] = {}
    previous = current = limit
    for size in sorted({size for size in _sizes(arguments) if size > limit}):
        current += size - previous if size - previous <= _RELATED else 1
        smaller[size] = current
        previous = size
    return _resized(arguments, smaller)


def _sizes(value: Any) -> Iterator[int]:
    if isinstance(value, np.ndarray):
        yield from value.shape
    elif type(value) is int:
        yield value
    elif type(value) in (tuple, list, dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _sizes(item)


def _resized(value: Any, smaller: dict[int, int]) -> Any:
    if isinstance(value, np.ndarray):
        corner: Any = tuple(slice(smaller.get(extent, extent)) for extent in value.shape)
        return np.array(value[corner], order="K")
    if type(value) is int:
        return smaller.get(value, value)
    if type(value) is dict:
        return {key: _resized(item, smaller) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_resized(item, smaller) for item in value)
    return value
