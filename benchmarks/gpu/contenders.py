"""Each contender's way to hold arrays on the device, and to call a function on them."""

from __future__ import annotations

import functools
import inspect
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import Case, load
from benchmarks.contenders import Missing
from benchmarks.gpu import cases
from tuner.runtime.device import drivers


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(mapped(change, item) for item in value)
    return change(value)


class OnHost:
    """A function of NumPy arrays. The others change how arrays are moved and copied."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.function = function
        self._arrays = [k for k, value in enumerate(arguments) if isinstance(value, np.ndarray)]
        self._pristine = self._each(self.put, arguments)
        self._arguments: list[Any] = []

    def put(self, array: np.ndarray) -> Any:
        return array

    def copy(self, array: Any) -> Any:
        return array.copy()

    def get(self, value: Any) -> Any:
        return value

    def _each(self, change: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
        return [change(value) if k in self._arrays else value for k, value in enumerate(values)]

    def stage(self) -> Callable[[], Any]:
        """Does all that is not timed, and gives the call that is."""
        self._arguments = []
        self._arguments = self._each(self.copy, self._pristine)
        return functools.partial(self.function, *self._arguments)

    def wait(self) -> None:
        """Until the device has done all that is queued."""

    def timed(self) -> float:
        call = self.stage()
        self.wait()
        start = time.perf_counter()
        call()
        self.wait()
        return time.perf_counter() - start

    def finish(self, returned: Any) -> tuple[Any, list[Any]]:
        """The result and the arguments after the call, on the host."""
        return mapped(self.get, returned), self._each(self.get, self._arguments)

    def rest(self) -> None:
        """Gives back the memory that others can use meanwhile."""
        self._arguments = []


class OnCupy(OnHost):
    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        import cupy

        self._cupy = cupy
        super().__init__(function, arguments)

    def put(self, array: np.ndarray) -> Any:
        return self._cupy.asarray(array)

    def get(self, value: Any) -> Any:
        return value.get() if isinstance(value, self._cupy.ndarray) else value

    def wait(self) -> None:
        self._cupy.cuda.Device().synchronize()

    def rest(self) -> None:
        super().rest()
        self._cupy.get_default_memory_pool().free_all_blocks()


class _WithoutTransfers(OnHost):
    """OpenCL takes only NumPy's arrays, so the time to move them is taken off."""

    def timed(self) -> float:
        seconds = super().timed()
        return seconds - self.function._selector.latest.kernel.transfer_seconds()


def ours(function: Any, arguments: Sequence[Any]) -> OnHost:
    return (OnCupy if function.options.target == "cuda" else _WithoutTransfers)(function, arguments)


def copy_rate(target: str, size: int) -> float:
    """Bytes read and written in a second, by the device's own copy of so many."""
    if target == "cuda":
        import cupy

        source, copy = cupy.zeros(size, cupy.uint8), cupy.zeros(size, cupy.uint8)
        one = OnCupy(lambda: copy.data.copy_from_device_async(source.data, size), ())
    else:
        import pyopencl as cl

        queue = drivers.current(target)._queue
        source, copy = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, size) for _ in "ab")
        cl.enqueue_fill_buffer(queue, source, np.uint8(1), 0, size)
        one = OnHost(lambda: cl.enqueue_copy(queue, copy, source).wait(), ())
    return 2 * size / min(one.timed() for _ in range(8))


def cupy_peer(case: Case, arguments: Sequence[Any], platform: str, cache: Path) -> OnHost:
    """The unedited source, with CuPy under NumPy's name and global arrays on the device."""
    if platform != "cuda":
        raise Missing("CuPy is for CUDA")
    if case.name in cases.TOO_FINE_FOR_CUPY:
        raise Missing("it would launch a kernel for every few elements")
    import cupy

    names = vars(load(case.path, copy="_cupy"))
    names |= {key: cupy for key, value in names.items() if value is np}
    names |= {key: cupy.asarray(v) for key, v in names.items() if isinstance(v, np.ndarray)}
    return OnCupy(names[case.name], arguments)


class _Torch(OnHost):
    """`torch.compile` traces the unedited source. With a break in its graph, NumPy would run."""

    def __init__(self, case: Case, arguments: Sequence[Any], platform: str, cache: Path) -> None:
        os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "inductor"))
        os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        import torch

        if platform != "cuda" or not torch.cuda.is_available():
            raise Missing("it has no such device")
        self._torch, self._platform = torch, platform
        original = getattr(load(case.path, copy="_torch"), case.name)
        compiled = torch.compile(torch.compiler.wrap_numpy(original), fullgraph=True, dynamic=False)

        def call(*given: Any) -> Any:
            with torch.device(platform):
                return compiled(*given)

        super().__init__(call, arguments)

    def put(self, array: np.ndarray) -> Any:
        return self._torch.tensor(array, device=self._platform)

    def copy(self, array: Any) -> Any:
        return array.clone()

    def get(self, value: Any) -> Any:
        return value.cpu().numpy() if isinstance(value, self._torch.Tensor) else value

    def wait(self) -> None:
        self._torch.cuda.synchronize()

    def rest(self) -> None:
        super().rest()
        self._torch.cuda.empty_cache()


class _Jax(OnHost):
    """The version in benchmarks/peers, which returns a dict of the arguments that it updates."""

    def __init__(self, case: Case, arguments: Sequence[Any], platform: str, cache: Path) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_default_matmul_precision", "highest")
        jax.config.update("jax_compilation_cache_dir", str(cache / "jax"))
        try:
            self._jax, self._device = jax, jax.devices(platform)[0]
        except RuntimeError as error:
            raise Missing("it has no such device") from error
        adapted = getattr(load(case.source("jax")), case.name)
        self._parameters = list(inspect.signature(getattr(load(case.path), case.name)).parameters)
        super().__init__(lambda *given: jax.block_until_ready(adapted(*given)), arguments)

    def put(self, array: np.ndarray) -> Any:
        return self._jax.device_put(array, self._device)

    def copy(self, array: Any) -> Any:
        return array.copy().block_until_ready()

    def get(self, value: Any) -> Any:
        return np.asarray(value) if isinstance(value, self._jax.Array) else value

    def finish(self, returned: Any) -> tuple[Any, list[Any]]:
        returned, after = mapped(self.get, returned), self._each(self.get, self._pristine)
        if not isinstance(returned, dict):
            return returned, after
        result = returned.pop("result", None)
        for name, value in returned.items():
            after[self._parameters.index(name)] = value
        return result, after


PEERS = {"cupy": cupy_peer, "torch": _Torch, "jax": _Jax}
