"""Names for functions, classes and modules that mean the same in every process."""

from __future__ import annotations

import builtins
import functools
import hashlib
import importlib
import sys
from dataclasses import MISSING
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tuner.runtime.wrapper import undecorated

LIBRARIES = frozenset(
    {
        "numpy",
        "math",
        "cmath",
        "builtins",
        "bisect",
        "collections",
        "copy",
        "heapq",
        "itertools",
        "functools",
        "operator",
    }
)
"""Packages whose functions the compiler knows by name, and whose attributes never change."""

SPECIAL = ("erf", "erfc")
"""The functions of `scipy.special` that it knows."""


_ACCELERATED = ("heapq", "bisect", "functools", "operator")
"""Their functions name a module in C as their own."""


_NOTES = ("__slotnames__", "__annotations__")
"""Python adds these to a class when it is copied or inspected."""


class StandIn:
    """The last constant of code that was rewritten from `original`, and means the same."""

    original: CodeType
    watches = False
    """Whether it is there to see the function run in Python."""


def as_written(code: CodeType) -> CodeType:
    last = code.co_consts[-1] if code.co_consts else None
    return last.original if isinstance(last, StandIn) else code


def is_watched(code: CodeType) -> bool:
    return as_written(code) is not code and bool(code.co_consts[-1].watches)


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:32]


def _constant_text(constant: object) -> str:
    if isinstance(constant, CodeType):
        return code_digest(constant)
    if isinstance(constant, frozenset):
        return str(sorted(map(_constant_text, constant)))
    return repr(constant)


def code_digest(code: CodeType) -> str:
    """Of what the code does, not of where it stands."""
    code = as_written(code)
    return digest(
        code.co_code.hex(),
        code.co_exceptiontable.hex(),
        [_constant_text(constant) for constant in code.co_consts],
        (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars),
        (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount),
        code.co_flags & 0x2AC,  # *args, **kwargs, and the kinds of generator
    )


def library_name(value: object) -> str | None:
    """Such as `numpy.linalg:solve`, for an object that `resolve` finds again."""
    if isinstance(value, np.dtype):
        return f"dtype:{value.name}" if value.kind in "biufc" and value.isnative else None
    if isinstance(value, ModuleType):
        return f"{value.__name__}:" if value.__name__.split(".")[0] in LIBRARIES else None
    name = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(name, str):
        return None
    if name in SPECIAL and getattr(sys.modules.get("scipy.special"), name, None) is value:
        return f"scipy.special:{name}"
    for home in (getattr(value, "__module__", None), "numpy", "numpy.random", *_ACCELERATED):
        known = isinstance(home, str) and home.split(".")[0] in LIBRARIES
        if known and vars(sys.modules.get(str(home), builtins)).get(name) is value:
            return f"{home}:{name}"
    return None


def resolve(name: str) -> Any:
    home, _, attribute = name.partition(":")
    if home == "dtype":
        return np.dtype(attribute)
    module = importlib.import_module(home)
    return functools.reduce(getattr, attribute.split("."), module) if attribute else module


def is_plain_vectorize(value: object) -> bool:
    """An `np.vectorize` with no option but `otypes`."""
    return type(value) is np.vectorize and not (value.excluded or value.signature or value.cache)


def identify(value: object) -> str:
    """Equal for two values only if the same reads give the same meaning on both."""
    if name := library_name(value):
        return name
    if isinstance(value, FunctionType):
        return f"function {code_digest(value.__code__)}"
    if isinstance(value, ModuleType):
        return "module"
    if is_plain_vectorize(value):
        return "vectorized"
    if isinstance(value, type):
        return f"class {value.__qualname__} {_outline(value)}"
    return f"instance {type(value).__qualname__}"


def _outline(cls: type) -> str:
    """Of what decides how an instance is made, and where its attributes are found."""
    members = [
        sorted(
            (name, type(undecorated(member)).__name__)
            for name, member in vars(base).items()
            if name not in _NOTES
        )
        for base in cls.__mro__[:-1]
    ]
    declared = [
        (name, f.init, f.kw_only, f.default is MISSING, f.default_factory is MISSING)
        for name, f in getattr(cls, "__dataclass_fields__", {}).items()
    ]
    written = getattr(undecorated(getattr(cls, "__init__", None)), "__code__", None)
    return digest(members, declared, getattr(cls, "_fields", ()), written and code_digest(written))
