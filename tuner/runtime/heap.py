"""What Python and the compiler must know of `heap.c`, and the reading of its objects.

A *layout* says what the words of an item hold:

("scalar", dtype, python)    one word, or two if complex; floats are widened to float64
("text",)                    the handle of its code points
("array", dtype, rank)       the handle of its extents and then its elements
("tuple", *layouts)
("optional", *layout)        a flag, and the layout unless the item is always None
("boxed", sort, key, item, detail)    a handle. `key` and `item` are layouts, or None if unused.
                             `detail` is a defaultdict's factory, or a record's keys
"""

from __future__ import annotations

import collections
import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from tuner.runtime.identity import resolve

Layout: TypeAlias = tuple[Any, ...]

OPERATIONS = (
    *("locate", "make", "raw", "intern", "begin", "collect", "splice", "find", "remove"),
    *("enter", "tidy", "clear", "pop", "merge", "make_room", "purge"),
)
LENGTH, DATA, CHANGES, LIMIT, USED = range(5)
"""The first words of an object. `LIMIT` is one more than a deque's `maxlen`, or 0."""
MAPPINGS = ("dict", "defaultdict", "Counter")
TABLES = (*MAPPINGS, "set")

LOWEST = 4096
ALL_MEMORY: Any = memoryview((ctypes.c_char * (1 << 62)).from_address(LOWEST))
"""A buffer that any address is in: the quickest way to an array over borrowed memory."""
_REMOVED = -1
_header = struct.Struct("=5q").unpack_from


def width(layout: Layout | None) -> int:
    """In words."""
    if layout is None:
        return 0
    if layout[0] in ("tuple", "optional"):
        return int(layout[0] == "optional") + sum(map(width, layout[1:]))
    return 2 if layout[0] == "scalar" and layout[1].startswith("complex") else 1


def text_at(pointer: int, length: int) -> str:
    start = pointer - LOWEST if length else 0
    return bytes(ALL_MEMORY[start : start + 4 * length]).decode("utf-32-le", "surrogatepass")


def _words(handle: int, *shape: int) -> np.ndarray[Any, Any]:
    return np.ndarray(shape, np.int64, ALL_MEMORY, 8 * handle)


class Reader:
    """Makes each object once, so that what was shared stays shared.

    `view` gives the array at a pointer, with a shape and a dtype.
    """

    def __init__(self, view: Callable[[int, tuple[int, ...], np.dtype[Any]], Any]) -> None:
        self._view = view
        self._made: dict[int, Any] = {}

    def object(self, layout: Layout, handle: int) -> Any:
        if handle not in self._made:
            self._made[handle] = self._make(layout, handle)
        return self._made[handle]

    def _make(self, layout: Layout, handle: int) -> Any:
        header = _header(ALL_MEMORY, 8 * handle)
        data = header[DATA]
        if layout[0] == "text":
            return text_at(LOWEST + 8 * data, header[LENGTH])
        if layout[0] == "array":
            shape = tuple(_words(data, layout[2]).tolist())
            return self._view(LOWEST + 8 * (data + len(shape)), shape, np.dtype(layout[1]))
        _, sort, key, item, detail = layout
        if sort in TABLES:
            rows = _words(data, header[USED], 1 + width(key) + width(item))
            rows = rows[rows[:, 0] != _REMOVED, 1:]
            keys = self._column(key, rows)
            if sort == "set":
                return set(keys)
            entries = dict(zip(keys, self._column(item, rows[:, width(key) :]), strict=True))
            if sort == "defaultdict":
                return collections.defaultdict(resolve(detail), entries)
            return collections.Counter(entries) if sort == "Counter" else entries
        items = self._column(item, _words(data, header[LENGTH], width(item)))
        if sort == "record":
            return list(items[0]) if detail is None else dict(zip(detail, items[0], strict=True))
        if sort == "deque":
            return collections.deque(items, header[LIMIT] - 1 if header[LIMIT] else None)
        return tuple(items) if sort == "tuple" else items

    def _column(self, layout: Layout | None, rows: np.ndarray[Any, Any]) -> list[Any]:
        """The items that start at the first word of each row."""
        if layout is None or not len(rows):
            return []
        sort, *details = layout
        if sort == "scalar":
            return _numbers(np.dtype(details[0]), details[1], rows[:, : width(layout)].copy())
        if sort == "tuple":
            return list(zip(*self._fields(details, rows), strict=True)) or [()] * len(rows)
        if sort == "optional":
            present = rows[:, 0] != 0
            values = iter(self._column(details[0] if details else None, rows[present, 1:]))
            return [next(values) if flag else None for flag in present.tolist()]
        return [self.object(layout, handle) for handle in rows[:, 0].tolist()]

    def _fields(self, layouts: list[Layout], rows: np.ndarray[Any, Any]) -> Iterator[list[Any]]:
        for layout in layouts:
            yield self._column(layout, rows)
            rows = rows[:, width(layout) :]


def _numbers(dtype: np.dtype[Any], python: bool, words: np.ndarray[Any, Any]) -> list[Any]:
    stored = {"f": "float64", "c": "complex128"}.get(dtype.kind, "int64")
    values = words.view(stored)[:, 0].astype(dtype, copy=False)
    return values.tolist() if python else list(values)
