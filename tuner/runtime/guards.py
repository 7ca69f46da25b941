"""The Python half of a variant's guards: fetches its inputs, if all is of the expected kinds.

Extents, strides, overlap and index ranges are guarded by the bridge and the kernel itself.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, TypeAlias

import numpy as np

from tuner.runtime.identity import identify
from tuner.runtime.interface import INPUTS, Read
from tuner.runtime.objects import Given, Maker
from tuner.runtime.packing import codes_of, pack
from tuner.runtime.wrapper import undecorated

Fetcher: TypeAlias = Callable[[Any, Sequence[Any]], tuple[Any, ...] | None]
"""From the function and its bound arguments to the inputs, or None."""

_FETCH = {
    "self": "function",
    "argument": "values[{key}]",
    "global": "{parent}.__globals__.get({key}, missing)",
    "cell": "{parent}.__closure__[{key}].cell_contents",
    "attribute": "getattr({parent}, {key})",
    "item": "{parent}[{key}]",
    "class": "type({parent})",
    "numbers": "as_numbers({parent})",
    "codes": "codes_of({parent})",
    "packed": "pack({parent})",
    "maker": "Maker({parent})",
    "given": "Given({parent})",
    "is": "{parent} is v{key}",
}


def as_numbers(value: object) -> np.ndarray[Any, Any] | None:
    """A list of Python floats, or of 64-bit Python integers, as an array."""
    if type(value) is not list or (kinds := set(map(type, value))) not in ({int}, {float}):
        return None
    try:
        return np.array(value, np.int64 if int in kinds else np.float64)
    except OverflowError:
        return None


def fetcher(reads: Sequence[Read], sizes: tuple[int, int]) -> Fetcher:
    """Straight-line Python, since it runs on every call. Users' text enters it only as `repr`."""
    known: list[object] = [None] * len(reads)

    def recognise(position: int, value: object, token: object) -> bool:
        same: bool = identify(value) == reads[position].expect[1]
        known[position] = token if same else known[position]
        return same

    scope: dict[str, Any] = {"known": known, "recognise": recognise, "missing": object()}
    scope |= {"ndarray": np.ndarray, "built_in": vars(builtins), "as_numbers": as_numbers}
    scope |= {"codes_of": codes_of, "pack": pack, "Maker": Maker, "Given": Given}
    scope |= {"FunctionType": FunctionType, "undecorated": undecorated}
    lines = [line for k, read in enumerate(reads) for line in _lines(k, read, scope)]
    arrays = [f"v{k}.nbytes" for k, read in enumerate(reads) if read.expect[0] == "array"]
    inputs = [f"v{k}, " for k, read in enumerate(reads) if read.expect[0] in INPUTS]
    total = f"sum([{', '.join(arrays)}])" if len(arrays) > 16 else " + ".join(arrays) or "0"
    lines.append(f"return ({''.join(inputs)}) if {sizes[0]:d} <= {total} < {sizes[1]:d} else None")
    body = "".join(f"        {line}\n" for line in lines)
    errors = "(AttributeError, LookupError, ValueError)"
    exec(f"def fetch(function, values):\n    try:\n{body}    except {errors}:\n        pass", scope)
    return scope["fetch"]  # type: ignore[no-any-return]


def _lines(k: int, read: Read, scope: dict[str, Any]) -> Iterator[str]:
    value, wanted = f"v{k}", f"wanted{k}"
    yield f"{value} = " + _FETCH[read.how].format(parent=f"v{read.parent:d}", key=repr(read.key))
    if read.how == "global":
        yield f"if {value} is missing: {value} = built_in[{read.key!r}]"
    kind, first, *rest = read.expect
    if kind == "maker":
        return
    if kind == "array":
        scope[wanted] = np.dtype(first)
        differs = f"type({value}) is not ndarray or {value}.ndim != {rest[0]:d}"
        differs += f" or ({value}.dtype is not {wanted} and {value}.dtype != {wanted})"
    elif kind == "scalar":
        scope[wanted] = type(np.dtype(first).type(0).item()) if rest[0] else np.dtype(first).type
        differs = f"type({value}) is not {wanted}"
    elif kind == "generator":
        scope[wanted] = np.random.Generator
        differs = f"type({value}) is not {wanted}"
    elif kind == "constant":
        scope[wanted] = first
        differs = f"type({value}) is not type({wanted}) or {value} != {wanted}"
    elif kind == "sequence":
        scope[wanted] = {"tuple": tuple, "list": list}[first]
        differs = f"type({value}) is not {wanted} or len({value}) != {rest[0]:d}"
    elif kind == "dict":
        scope[wanted] = first
        differs = f"type({value}) is not dict or tuple({value}) != {wanted}"
    else:
        # The part of the value that its identity depends on, so that no object is kept alive.
        token = {"function": f"{value}.__code__", "instance": f"type({value})"}
        part = token.get(first.split(" ")[0], value)
        if part == token["function"] and read.how != "self":
            yield f"if type({value}) is not FunctionType: {value} = undecorated({value})"
        differs = f"{part} is not known[{k}] and not recognise({k}, {value}, {part})"
    yield f"if {differs}: return None"
