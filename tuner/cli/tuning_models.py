"""The ONNX files of `tune DIR`: each region is tuned, on made-up inputs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tuner.runtime.options import Options
from tuner.search.tuning import Outcome

_TRIALS = 15
_FIRST_EXTENT, _OTHER_EXTENT = 4, 64
_SECONDS = 0.5


def tune_model(
    path: Path, options: Options, trials: int | None, budget: float | None, dims: Mapping[str, int]
) -> Outcome:
    """The original is the same network, run operator by operator in PyTorch."""
    try:
        from tuner import onnx
    except ModuleNotFoundError as error:
        return Outcome(path.name, "original", note=str(error))
    from tuner.models.settings import Settings
    from tuner.onnx import reading, tracing

    trials = _TRIALS if trials is None else trials
    try:
        network = tracing.folded(reading.read(path))
        model = onnx.Model(network, Settings(replace(options, trials=trials), budget=budget))
        inputs = [_example(port, dims) for port in network.inputs]
        given = {
            port.name: reading.as_tensor(x) for port, x in zip(network.inputs, inputs, strict=True)
        }
        original = _seconds(lambda: tracing.run(network, given))
        tuned = _seconds(lambda: model(*inputs))
    except (ValueError, IndexError, RuntimeError, FileNotFoundError, PermissionError) as error:
        return Outcome(path.name, "original", note=str(error))
    shapes = ", ".join(f"{name} {tuple(one.shape)}" for name, one in given.items())
    return Outcome(path.name, "tuned", original, tuned, trials, note=f"tuned for {shapes}")


def _example(port: Any, dims: Mapping[str, int]) -> np.ndarray[Any, Any]:
    """Integers are ones, which suit tokens, masks and sizes alike."""
    if port.shape is None:
        raise ValueError(f"the input {port.name!r} has no declared shape")
    shape = [
        n if isinstance(n, int) else dims.get(n, _OTHER_EXTENT if k else _FIRST_EXTENT)
        for k, n in enumerate(port.shape)
    ]
    if port.dtype.kind in "biu":
        return np.ones(shape, port.dtype)
    return np.asarray(np.random.default_rng(0).random(shape), port.dtype)


def _seconds(call: Callable[[], object]) -> float:
    call()
    times, end = list[float](), time.perf_counter() + _SECONDS
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)
