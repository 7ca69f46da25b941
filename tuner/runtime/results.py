"""Rebuilds Python values from the words that compiled code hands over."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tuner.runtime.bridge import bridge
from tuner.runtime.identity import resolve
from tuner.runtime.interface import Form

Words: TypeAlias = Sequence[Any]
Maker: TypeAlias = Callable[[Words, Sequence[Any], Sequence[Any]], Any]
"""Takes the words, the inputs, and the arrays that own the results' memory."""


class Decoder:
    """With `borrowed`, arrays are views of memory that lasts only as long as a host request."""

    def __init__(self, form: Form, borrowed: bool = False) -> None:
        self._codes, self._borrowed = "", borrowed
        self._address = bridge().address
        self.make = self._maker(form)
        self.words = len(self._codes)
        self.unpack = struct.Struct(f"={self._codes}").unpack_from

    def _take(self, codes: str) -> int:
        self._codes += codes
        return len(self._codes) - len(codes)

    def _maker(self, form: Form) -> Maker:
        kind, *details = form
        if kind in ("constant", "named"):
            value = details[0] if kind == "constant" else resolve(details[0])
            return lambda *_: value
        if kind == "input":
            position = details[0]
            return lambda _words, inputs, _owners: inputs[position]
        if kind == "scalar":
            return self._scalar(np.dtype(details[0]), details[1])
        if kind == "array":
            return self._array(np.dtype(details[0]), details[1])
        if kind == "grown":
            return self._items(*details[0])
        keys = details.pop(0) if kind == "dict" else ()
        parts = [self._maker(part) for part in details]
        collect: Any = {
            "tuple": tuple,
            "list": list,
            "slice": lambda values: slice(*values),
            "dict": lambda values: dict(zip(keys, values, strict=True)),
        }[kind]
        return lambda words, inputs, owners: collect(
            [part(words, inputs, owners) for part in parts]
        )

    def _items(self, sort: str, *details: Any) -> Maker:
        if sort in ("tuple", "list"):
            parts, each = (
                [self._items(*part) for part in details],
                list if sort == "list" else tuple,
            )
            return lambda *given: list(
                map(each, zip(*(part(*given) for part in parts), strict=True))
            )
        dtype, python, rank = details
        column = self._array(np.dtype(dtype), 1 + rank)
        if python:
            return lambda *given: column(*given).tolist()
        if sort == "numbers":
            return lambda *given: list(map(list, column(*given)))
        return lambda *given: list(column(*given))

    def _scalar(self, dtype: np.dtype[Any], python: bool) -> Maker:
        convert: Any = type(dtype.type(0).item()) if python else dtype.type
        at = self._take({"c": "dd", "f": "d", "u": "Q"}.get(dtype.kind, "q"))
        if dtype.kind == "c":
            return lambda words, *_: convert(complex(words[at], words[at + 1]))
        return lambda words, _inputs, _owners: convert(words[at])

    def _array(self, dtype: np.dtype[Any], rank: int) -> Maker:
        at = self._take("Q" + "q" * 2 * rank)
        middle, end, size, address = at + 1 + rank, at + 1 + 2 * rank, dtype.itemsize, self._address

        def make(words: Words, inputs: Sequence[Any], owners: Sequence[Any]) -> Any:
            pointer, shape = words[at], words[at + 1 : middle]
            strides = tuple([size * stride for stride in words[middle:end]])
            if self._borrowed:
                return (
                    _view(pointer, shape, strides, dtype, None)
                    if all(shape)
                    else np.empty(shape, dtype)
                )
            for array in (*owners, *inputs):
                alike = type(array) is np.ndarray and array.shape == shape and array.dtype == dtype
                if alike and array.strides == strides and address(array) == pointer:
                    return array
            if not all(shape):
                return np.empty(shape, dtype)
            return _view(pointer, shape, strides, dtype, _owner(pointer, (*owners, *inputs)))

        return make


def _owner(pointer: int, candidates: Sequence[Any]) -> np.ndarray[Any, Any]:
    for array in candidates:
        if type(array) is np.ndarray and array.size:
            low, high = np.lib.array_utils.byte_bounds(array)
            if low <= pointer < high:
                return array
    raise AssertionError("a result lies in memory that nothing owns")


class _Memory:
    """Describes memory to NumPy, and keeps its owner alive."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def _view(
    pointer: int,
    shape: Words,
    strides: Words,
    dtype: np.dtype[Any],
    owner: np.ndarray[Any, Any] | None,
) -> np.ndarray[Any, Any]:
    if owner is not None and (owner.flags.c_contiguous or owner.flags.f_contiguous):
        return np.ndarray(shape, dtype, owner, pointer - bridge().address(owner), strides)
    data = pointer, owner is not None and not owner.flags.writeable
    interface = {
        "version": 3,
        "data": data,
        "shape": shape,
        "strides": strides,
        "typestr": dtype.str,
    }
    return np.asarray(_Memory(interface, owner))
