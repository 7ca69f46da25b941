"""The part of this package that a wheel carries, under another name.

It is whatever the entry module imports when loaded. The modules in `standalone` take the places
of those that would compile, or read the cache or the database.
"""

from __future__ import annotations

import ast
import importlib.util
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tuner.runtime import bridge
from tuner.runtime.interface import Interface
from tuner.runtime.variants import Manifest

_STANDALONE = "tuner.export.standalone"
_REPLACED = {
    "tuner": f"{_STANDALONE}.entry",
    "tuner.runtime.selection": f"{_STANDALONE}.selection",
    "tuner.runtime.toolchain": f"{_STANDALONE}.toolchain",
}
_ANSWERING = ("tuner.runtime.draws", "tuner.runtime.printing", "tuner.runtime.spectra")
"""Compiled code asks for these by name."""


def runtime_files(package: str) -> dict[str, bytes]:
    """By their paths in the wheel."""
    files: dict[str, bytes] = {}
    waiting, seen = ["tuner", *_ANSWERING], set()
    while waiting:
        if (module := waiting.pop()) not in seen:
            seen.add(module)
            text = _file_of(_REPLACED.get(module, module)).read_text(encoding="utf-8")
            for ours, standalone in _REPLACED.items():
                text = text.replace(f"from {standalone} import", f"from {ours} import")
            text = text.replace(f"from {_STANDALONE} import", "from tuner.runtime import")
            waiting += [module.rpartition(".")[0] or module, *_imported(text)]
            ending = "/__init__.py" if _file_of(module).name == "__init__.py" else ".py"
            path = package + module.removeprefix("tuner").replace(".", "/") + ending
            files[path] = re.sub(r"(?m)^(\s*from) tuner\b", rf"\1 {package}", text).encode()
    for name in bridge.PARTS:
        files[f"{package}/runtime/{name}"] = Path(bridge.__file__).with_name(name).read_bytes()
    return files


def renamed(manifest: Manifest, package: str) -> Manifest:
    """With its requests addressed to that package."""
    interface = Interface.from_json(manifest.interface)
    requests = tuple(
        replace(one, function=re.sub(r"^tuner\.", f"{package}.", one.function))
        for one in interface.requests
    )
    return replace(manifest, interface=replace(interface, requests=requests).to_json())


def _file_of(module: str) -> Path:
    spec = importlib.util.find_spec(module)
    assert spec is not None and spec.origin is not None
    return Path(spec.origin)


def _imported(text: str) -> Iterator[str]:
    for stmt in ast.parse(text).body:
        if isinstance(stmt, ast.ImportFrom) and (module := stmt.module or "").startswith("tuner."):
            yield module
            if _file_of(module).name == "__init__.py":
                yield from (f"{module}.{alias.name}" for alias in stmt.names)
