"""One call, written to a private file by the watched program and read by the tuner.

The user's functions, classes and modules go by value, so that reading imports none of them.
"""

from __future__ import annotations

import io
import marshal
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, FunctionType, GeneratorType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from tuner.frontend import source
from tuner.measure.packing import Copies, pack
from tuner.partial.worth import is_users
from tuner.runtime.dispatch import Function
from tuner.runtime.identity import as_written

_DROPPED = "dropped"
_HARMLESS = frozenset(
    {"builtins", "numpy", "types", "collections", "dataclasses", "functools", "typing", "enum"}
    | {"abc", "_abc", "ast", "argparse", "operator", "tuner"}
)
"""Packages whose objects are carried. Compiled code reads no others, such as files or locks."""


def write(
    path: Path, function: FunctionType, values: Sequence[object], inputs: Sequence[object]
) -> None:
    """Of all the arrays within reach, only those among `inputs` are kept."""
    arrays = [value for value in inputs if isinstance(value, np.ndarray)]
    own = {name: module for name, module in list(sys.modules.items()) if _is_own(name, module)}
    added = set(own) - cloudpickle.list_registry_pickle_by_value()
    call = io.BytesIO()
    try:
        for name in added:
            cloudpickle.register_pickle_by_value(own[name])
        _Writer(call, arrays, set(own)).dump((function, values, source.OUTLINED.get(function)))
    finally:
        for name in added:
            cloudpickle.unregister_pickle_by_value(own[name])
    with path.with_suffix(".arrays").open("wb") as stream:
        packed = pack(arrays, stream)
    path.write_bytes(pickle.dumps((packed, call.getvalue())))


def read(path: Path) -> tuple[FunctionType, tuple[Any, ...]]:
    packed, call = pickle.loads(path.read_bytes())
    arrays = Copies(packed, np.fromfile(path.with_suffix(".arrays"), np.uint8)).values

    class Reader(pickle.Unpickler):
        def persistent_load(self, name: Any) -> object:
            if isinstance(name, bytes):
                return marshal.loads(name)
            return object() if name == _DROPPED else arrays[name]

    function, values, definition = Reader(io.BytesIO(call)).load()
    if definition:
        source.OUTLINED[function] = definition
    return function, tuple(values)


def _is_own(name: str, module: object) -> bool:
    if type(module) is not ModuleType or name.partition(".")[0] == "tuner":
        return False
    file = vars(module).get("__file__") or ""
    return module.__name__ == name and file.endswith(".py") and is_users(file)


def _pristine(code: CodeType) -> CodeType:
    code = as_written(code)
    constants = (_pristine(c) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_consts=tuple(constants))


class _Writer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, arrays: Sequence[object], own: set[str]) -> None:
        super().__init__(stream)
        self._positions = {id(array): position for position, array in enumerate(arrays)}
        self._own = own | {"__main__"}

    def persistent_id(self, value: object) -> object:
        if isinstance(value, np.ndarray):
            return self._positions.get(id(value), _DROPPED)
        if isinstance(value, CodeType):
            return marshal.dumps(_pristine(value))
        home = str(type(value).__module__)
        carried = home in self._own or home.partition(".")[0] in _HARMLESS
        return None if carried and not isinstance(value, GeneratorType) else _DROPPED

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Function):
            return Function, (value.__wrapped__, value.options)
        return super().reducer_override(value)
