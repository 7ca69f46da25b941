"""Kindred Tuner: runs unedited NumPy functions as tuned, vectorised, multi-threaded C.

Its names are imported on first use, since `tune cc` starts once for every file of a build.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tuner import kfac as kfac
    from tuner import models as models
    from tuner import onnx as onnx
    from tuner import shard as shard
    from tuner.api import compile, jit
    from tuner.gradients.api import grad, to_torch, value_and_grad, vjp
    from tuner.gradients.errors import MemoryLimitError
    from tuner.runtime.device.errors import DeviceError
    from tuner.transforms.errors import Unsupported

__all__ = [
    "DeviceError",
    "MemoryLimitError",
    "Unsupported",
    "compile",
    "grad",
    "jit",
    "to_torch",
    "value_and_grad",
    "vjp",
]

_HOMES = {
    **dict.fromkeys(("compile", "jit"), "api"),
    **dict.fromkeys(("grad", "to_torch", "value_and_grad", "vjp"), "gradients.api"),
    "MemoryLimitError": "gradients.errors",
    "DeviceError": "runtime.device.errors",
    "Unsupported": "transforms.errors",
}
_PACKAGES = ("kfac", "models", "onnx", "shard")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return importlib.import_module(f"tuner.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'tuner' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"tuner.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
