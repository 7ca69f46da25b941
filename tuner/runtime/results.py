"""Rebuilds Python values from the words that compiled code hands over."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tuner.runtime import heap
from tuner.runtime.bridge import bridge
from tuner.runtime.identity import resolve
from tuner.runtime.interface import Form

Words: TypeAlias = Sequence[Any]
Maker: TypeAlias = Callable[[Words, Sequence[Any], Sequence[Any]], Any]


class Decoder:
    """`make` takes the unpacked words, the inputs, and the arrays that own the results' memory.

    It is one generated expression, since it runs on every call. Values enter that only by number.
    With `borrowed`, arrays are views of memory that lasts only as long as a host request.
    """

    def __init__(self, form: Form, borrowed: bool = False) -> None:
        self._codes, self._borrowed, self._containers = "", borrowed, 0
        self._scope: dict[str, Any] = {}
        self.depends_on_memory = False
        """Whether equal words may stand for another value, because it is a copy."""
        text = self._text(form)
        if "reader." in text:
            text = f"(lambda reader: {text})({self._named(_reader)}(owners))"
        self.make: Maker = eval(f"lambda w, inputs, owners: {text}", self._scope)
        self.words = len(self._codes)
        self.unpack = struct.Struct(f"={self._codes}").unpack_from

    def _take(self, codes: str) -> list[str]:
        first, self._codes = len(self._codes), self._codes + codes
        return [f"w[{k}]" for k in range(first, len(self._codes))]

    def _named(self, value: object) -> str:
        name = f"c{len(self._scope)}"
        self._scope[name] = value
        return name

    def _text(self, form: Form) -> str:
        """Lists, dicts and objects are numbered as they begin, for "again" to refer to."""
        if form[0] not in ("list", "dict", "grown", "object"):
            return self._value(form)
        number, self._containers = self._containers, self._containers + 1
        return f"(s{number} := {self._value(form)})"

    def _value(self, form: Form) -> str:
        kind, *details = form
        self.depends_on_memory |= kind in ("grown", "text", "boxed", "object", "given")
        if kind in ("again", "given"):
            return f"s{details[0]:d}" if kind == "again" else f"inputs[{details[0]:d}].value"
        if kind in ("constant", "named"):
            return self._named(details[0] if kind == "constant" else resolve(details[0]))
        if kind == "input":
            return f"inputs[{details[0]:d}]"
        if kind == "scalar":
            return self._scalar(np.dtype(details[0]), details[1])
        if kind == "array":
            return self._array(np.dtype(details[0]), details[1])
        if kind == "generator":
            return f"inputs[{self._take('q')[0]}]"
        if kind == "text":
            return f"{self._named(heap.text_at)}({', '.join(self._take('Qq'))})"
        if kind == "boxed":
            return f"reader.object({self._named(details[0])}, {self._take('q')[0]})"
        if kind == "object":
            position, names, *parts = details
            values = "".join(f"{self._text(part)}, " for part in parts)
            return f"inputs[{position:d}]({self._named(names)}, ({values}))"
        if kind == "grown":
            return self._items(*details[0])
        keys = [f"{self._named(key)}: " for key in details.pop(0)] if kind == "dict" else None
        pairs = zip(keys or [""] * len(details), map(self._text, details), strict=True)
        listed = "".join(f"{key}{part}, " for key, part in pairs)
        return {"tuple": "(%s)", "list": "[%s]", "slice": "slice(%s)", "dict": "{%s}"}[
            kind
        ] % listed

    def _items(self, sort: str, *details: Any) -> str:
        if sort in ("tuple", "list"):
            return f"list(map({sort}, zip({', '.join(self._items(*part) for part in details)})))"
        if sort == "object":
            rows = self._items("tuple", *details[2:])
            return f"inputs[{details[0]:d}].each({self._named(details[1])}, {rows})"
        dtype, python, rank = details
        column = self._array(np.dtype(dtype), 1 + rank)
        if python:
            return f"{column}.tolist()"
        return f"list(map(list, {column}))" if sort == "numbers" else f"list({column})"

    def _scalar(self, dtype: np.dtype[Any], python: bool) -> str:
        convert = self._named(type(dtype.type(0).item()) if python else dtype.type)
        words = ", ".join(self._take({"c": "dd", "f": "d", "u": "Q"}.get(dtype.kind, "q")))
        return f"{convert}(complex({words}))" if dtype.kind == "c" else f"{convert}({words})"

    def _array(self, dtype: np.dtype[Any], rank: int) -> str:
        pointer, *numbers = self._take("Q" + "q" * 2 * rank)
        shape = "".join(f"{extent}, " for extent in numbers[:rank])
        strides = "".join(f"{dtype.itemsize} * {stride}, " for stride in numbers[rank:])
        described = f"{pointer}, ({shape}), ({strides}), {self._named(dtype)}"
        if self._borrowed:
            return f"{self._named(_borrowed)}({described})"
        address = self._named(bridge().address)
        return f"{self._named(_result)}({described}, (*owners, *inputs), {address})"


def _reader(owners: Sequence[Any]) -> heap.Reader:
    return heap.Reader(functools.partial(_packed, owners[-1] if owners else None))


def _packed(owner: object, pointer: int, shape: Words, dtype: np.dtype[Any]) -> Any:
    return _lent(pointer, shape, None, dtype, owner)


def _borrowed(pointer: int, shape: Words, strides: Words, dtype: np.dtype[Any]) -> Any:
    return np.ndarray(
        shape, dtype, heap.ALL_MEMORY, pointer - heap.LOWEST if all(shape) else 0, strides
    )


def _result(
    pointer: int,
    shape: Words,
    strides: Words,
    dtype: np.dtype[Any],
    candidates: Sequence[Any],
    address: Callable[[Any], int],
) -> Any:
    """The very array that was allocated or passed, if that is what is meant, else a view of it."""
    for array in candidates:
        alike = type(array) is np.ndarray and array.shape == shape and array.dtype == dtype
        if alike and array.strides == strides and address(array) == pointer:
            return array
    if not all(shape):
        return np.empty(shape, dtype)
    bounds = np.lib.array_utils.byte_bounds(_borrowed(pointer, shape, strides, dtype))
    owner = _owner(*bounds, candidates)
    return (_view if type(owner) is np.ndarray else _lent)(pointer, shape, strides, dtype, owner)


def _owner(first: int, stop: int, candidates: Sequence[Any]) -> Any:
    """An array that holds all of these bytes, or else the heap. An argument may hold only some."""
    for array in candidates:
        if type(array) is np.ndarray and array.size:
            low, high = np.lib.array_utils.byte_bounds(array)
            if low <= first and stop <= high:
                return array
    for owner in candidates:
        if type(owner).__name__ == "PyCapsule":
            return owner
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
    owner: np.ndarray[Any, Any],
) -> np.ndarray[Any, Any]:
    if owner.flags.c_contiguous or owner.flags.f_contiguous:
        return np.ndarray(shape, dtype, owner, pointer - bridge().address(owner), strides)
    return _lent(pointer, shape, strides, dtype, owner)


def _lent(
    pointer: int, shape: Words, strides: Words | None, dtype: np.dtype[Any], owner: object
) -> np.ndarray[Any, Any]:
    data = pointer, isinstance(owner, np.ndarray) and not owner.flags.writeable
    interface = {
        "version": 3,
        "data": data,
        "shape": shape,
        "strides": strides,
        "typestr": dtype.str,
    }
    return np.asarray(_Memory(interface, owner))
