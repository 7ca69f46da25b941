"""Nested lists, dicts and sets as a few flat arrays, from which compiled code builds its own."""

from __future__ import annotations

import collections
import itertools
import json
from typing import Any

import numpy as np

from tuner.runtime.heap import Layout
from tuner.runtime.interface import DTYPES

Columns = list[np.ndarray[Any, Any]]

CONTAINERS = (list, tuple, set, dict, collections.defaultdict, collections.Counter)
_LONGEST_TUPLE = 8
_DEEPEST = 8
_PYTHON = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_NUMPY = {np.dtype(name).type: name for name in DTYPES}


class _Irregular(Exception):
    """The items of a container have no one layout."""


def codes_of(text: str) -> np.ndarray[Any, Any]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def pack(value: object) -> tuple[Any, ...] | None:
    """The layout as JSON, and then one array for each of its parts, outermost first."""
    columns: Columns = []
    try:
        layout = _containers([value], columns, 0)
    except (_Irregular, OverflowError):
        return None
    return json.dumps(layout), *columns


def _lengths(values: list[Any]) -> np.ndarray[Any, Any]:
    return np.fromiter(map(len, values), np.int64, len(values))


def _containers(values: list[Any], columns: Columns, depth: int) -> Layout:
    kind, *others = set(map(type, values))
    if others or kind not in CONTAINERS or depth > _DEEPEST:
        raise _Irregular
    columns.append(_lengths(values))
    listed = _column(list(itertools.chain.from_iterable(values)), columns, depth + 1)
    if kind in (list, tuple):
        return "boxed", kind.__name__, None, listed, None
    items = [] if kind is set else [item for mapping in values for item in mapping.values()]
    return "boxed", kind.__name__, listed, _column(items, columns, depth + 1), None


def _column(values: list[Any], columns: Columns, depth: int) -> Layout | None:
    kinds = set(map(type, values))
    if not kinds:
        return None
    if type(None) in kinds:
        columns.append(np.array([value is not None for value in values]))
        rest = _column([value for value in values if value is not None], columns, depth)
        return ("optional", rest) if rest else ("optional",)
    if kinds <= _PYTHON.keys() | _NUMPY.keys():
        return _scalars(values, kinds, columns)
    if kinds == {str}:
        columns += _lengths(values), codes_of("".join(values))
        return ("text",)
    if kinds == {np.ndarray}:
        return _arrays(values, columns)
    lengths = set(map(len, values)) if kinds == {tuple} else set()
    if len(lengths) == 1 and 0 < min(lengths) <= _LONGEST_TUPLE and depth <= _DEEPEST:
        fields = zip(*values, strict=True)
        return "tuple", *(_column(list(field), columns, depth + 1) for field in fields)
    return _containers(values, columns, depth)


def _scalars(values: list[Any], kinds: set[type], columns: Columns) -> Layout:
    dtypes = {_PYTHON.get(kind) or _NUMPY[kind] for kind in kinds}
    if dtypes == {"int64", "float64"}:
        if any(abs(value) > 1 << 53 for value in values if not isinstance(value, float)):
            raise _Irregular
        dtypes = {"float64"}
    dtype, *others = dtypes
    if others:
        raise _Irregular
    columns.append(np.array(values, dtype))
    return "scalar", dtype, kinds <= _PYTHON.keys()


def _arrays(values: list[Any], columns: Columns) -> Layout:
    (dtype, rank), *others = {(array.dtype, array.ndim) for array in values}
    if others or not rank or dtype.name not in DTYPES or not dtype.isnative:
        raise _Irregular
    columns.append(np.array([array.shape for array in values], np.int64).ravel())
    columns.append(np.concatenate(values, axis=None))
    return "array", dtype.name, rank
