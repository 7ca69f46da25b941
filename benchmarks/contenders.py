"""Each peer's way to compile and call a function. Runs in the peer's process and environment."""

from __future__ import annotations

import functools
import hashlib
import importlib.metadata
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import ceilings
from benchmarks.cases import Case, load


class Missing(Exception):
    """Why a peer cannot take part on this machine."""


@dataclass(frozen=True, slots=True)
class Entry:
    """What a contender is asked to run. `cache` is a folder that outlasts the run."""

    case: Case
    contender: str
    cache: Path
    database: Path

    @property
    def source(self) -> Path:
        return self.case.source(self.contender)

    def original(self) -> Callable[..., Any]:
        return getattr(load(self.case.path), self.case.name)

    @property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.original()).parameters)


class Plain:
    """A function that is called like the original."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def stage(self, arguments: list[Any]) -> Callable[[], Any]:
        """Does all that is not timed, and gives the call that is."""
        return functools.partial(self.function, *arguments)

    def finish(self, returned: Any, arguments: list[Any]) -> Any:
        """The original's result. Leaves in the arguments what the original would."""
        return returned


def enter(entry: Entry) -> Plain:
    match entry.contender:
        case "numpy":
            return Plain(entry.original())
        case "openblas":
            return Plain(np.matmul)
        case "numba" | "numba_parallel":
            return _Numba(entry)
        case "jax":
            return _Jax(entry)
        case "dace":
            return _Dace(entry)
        case "ceiling":
            if obstacle := ceilings.obstacle():
                raise Missing(obstacle)
            return Plain(ceilings.build(entry.case.name, entry.cache))
    from benchmarks import ours

    return Plain(ours.compiled(entry))


def folder_of(entry: Entry) -> Path:
    """Where the peer keeps what it makes of this text of the source."""

    package = entry.contender.removesuffix("_parallel")
    try:
        version = importlib.metadata.version(package)
    except ImportError:
        raise Missing(f"{package} is not installed") from None
    if not entry.source.exists():
        raise Missing(f"there is no version for {package}")
    digest = hashlib.sha256(entry.source.read_bytes()).hexdigest()[:12]
    folder = entry.cache / f"{entry.contender}-{version}" / f"{entry.case.name}_{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class _Numba(Plain):
    """`njit` on each function. The kernels also get `fastmath`, as if adapted for Numba."""

    def __init__(self, entry: Entry) -> None:
        import numba

        # Numba's cache lies beside the source, goes by its date, and does not look at `parallel`.
        path = folder_of(entry) / entry.source.name
        if not path.exists():
            path.write_bytes(entry.source.read_bytes())
        options = {"cache": True, "parallel": entry.contender == "numba_parallel"}
        if entry.case.suite == "kernels":
            options |= {"fastmath": True, "error_model": "numpy"}
        module = load(path, copy="_numba")
        for key, value in list(vars(module).items()):
            own = inspect.isfunction(value) and value.__globals__ is vars(module)
            if own and not key.startswith("example_"):
                setattr(module, key, numba.njit(**options)(value))
        super().__init__(getattr(module, entry.case.name))

    def stage(self, arguments: list[Any]) -> Callable[[], Any]:
        import numba

        if not self.function.signatures:
            rest = list(inspect.signature(self.function.py_func).parameters.values())
            omitted = [numba.types.Omitted(one.default) for one in rest[len(arguments) :]]
            self.function.compile((*map(numba.typeof, arguments), *omitted))
        return super().stage(arguments)


class _Jax(Plain):
    """A function that updates arguments returns a dict of them, with any "result" among them."""

    def __init__(self, entry: Entry) -> None:
        import jax

        # XLA divides loops among the cores while it compiles.
        cache = folder_of(entry).parent / f"cores_{len(os.sched_getaffinity(0))}"
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_compilation_cache_dir", str(cache))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        super().__init__(getattr(load(entry.source), entry.case.name))
        self._jax, self._parameters = jax, entry.parameters
        self._held: dict[int, Any] = {}

    def stage(self, arguments: list[Any]) -> Callable[[], Any]:
        jax, staged = self._jax, list(arguments)
        for k, value in enumerate(arguments):
            if isinstance(value, np.ndarray):
                if k not in self._held or self._held[k].is_deleted():
                    self._held[k] = jax.numpy.array(value, copy=True).block_until_ready()
                staged[k] = self._held[k]
        return lambda: jax.block_until_ready(self.function(*staged))

    def finish(self, returned: Any, arguments: list[Any]) -> Any:
        returned = self._jax.tree.map(np.asarray, returned)
        if not isinstance(returned, dict):
            return returned
        result = returned.pop("result", None)
        for name, value in returned.items():
            arguments[self._parameters.index(name)][...] = value
        return result


class _Dace(Plain):
    """One build with symbolic sizes. Its arguments are converted outside the timed part."""

    def __init__(self, entry: Entry) -> None:
        import dace
        from dace.codegen.compiler import load_precompiled_sdfg
        from dace.libraries.blas.environments import IntelMKL, OpenBLAS
        from dace.transformation.auto.auto_optimize import auto_optimize

        if not (OpenBLAS.is_installed() or IntelMKL.is_installed()):
            raise Missing("DaCe finds no BLAS: install libopenblas-openmp-dev and liblapacke-dev")
        folder = folder_of(entry)
        if not (folder / "built").exists():
            program = getattr(load(entry.source), entry.case.name)
            sdfg = auto_optimize(program.to_sdfg(simplify=True), dace.DeviceType.CPU)
            sdfg.build_folder = str(folder)
            sdfg.compile(return_program_handle=False)
            (folder / "built").touch()
        super().__init__(load_precompiled_sdfg(folder))
        self._parameters = entry.parameters
        self._symbols: dict[str, Any] | None = None

    def stage(self, arguments: list[Any]) -> Callable[[], Any]:
        from dace.frontend.python.parser import infer_symbols_from_datadescriptor

        compiled, named = self.function, dict(zip(self._parameters, arguments, strict=True))
        if self._symbols is None:
            self._symbols = infer_symbols_from_datadescriptor(compiled.sdfg, named)
        converted = compiled.construct_arguments(**named | self._symbols)
        return functools.partial(compiled.fast_call, *converted)

    def finish(self, returned: Any, arguments: list[Any]) -> Any:
        return self.function.convert_return_values()
