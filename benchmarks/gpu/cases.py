"""The cases, at sizes that fill a GPU and far exceed its cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks import larger
from benchmarks.cases import KERNELS, PROGRAMS, Case, load

SUITES = ("stencils", "programs", "streams")
PEERS = ("cupy", "torch", "jax")

TOO_FINE_FOR_CUPY = (*larger.TOO_SLOW_FOR_PYTHON, "local_kriging")
_NOT_ENLARGED = (*TOO_FINE_FOR_CUPY, "cgls_ridge", "split_step_condensate")
"""Ten times the data would take CuPy, or the host's FFT, too long."""


@dataclass(frozen=True, slots=True)
class _Kernel:
    """The first `arrays` arguments grow by `more` along their first axes.

    `traffic` is the bytes of reading each operand and writing each result once in every step.
    """

    suite: str
    arrays: int
    more: tuple[int, ...]
    traffic: Callable[..., int]


_KERNELS = {
    "diffuse_line": _Kernel(
        "stencils", 2, (28_000_000,), lambda u, v, rate, steps: 4 * u.nbytes * steps
    ),
    "heat_block": _Kernel(
        "stencils", 1, (200, 200, 200), lambda T, *rest: 2 * T.nbytes * (rest[-1] + 1)
    ),
    "limited_diffusion": _Kernel(
        "stencils", 2, (500, 500), lambda q, strength: q.nbytes + 2 * strength.nbytes
    ),
    "relax_membrane": _Kernel(
        "stencils", 2, (3500, 3500), lambda u, load, h, sweeps: 3 * u.nbytes * sweeps
    ),
    "seismic_wave": _Kernel(
        "stencils", 3, (5000, 5000), lambda now, before, speed2, steps: 4 * now.nbytes * steps
    ),
    "yee_cavity": _Kernel(
        "stencils", 4, (3000, 3000), lambda ez, *rest: 7 * ez.nbytes * len(rest[-2])
    ),
    "attention_weights": _Kernel(
        "streams", 1, (84,), lambda scores, bias, scale: 2 * scores.nbytes + bias.nbytes
    ),
    "bin_events": _Kernel("streams", 3, (28_000_000,), lambda x, *rest: 3 * x.nbytes),
    "condense_vapour": _Kernel("streams", 4, (420,), lambda T, *rest: 7 * T.nbytes),
    "norm_and_gelu": _Kernel("streams", 2, (80_000,), lambda x, *rest: 3 * x.nbytes),
}


def suite(name: str, small: bool) -> list[Case]:
    if name == "programs":
        sizes = {
            path: "ordinary" if small or path.stem in _NOT_ENLARGED else "larger"
            for path in sorted(PROGRAMS.glob("*.py"))
        }
        return [Case(name, path.stem, size, path, PEERS[:1]) for path, size in sizes.items()]
    size = "cache" if small else "device"
    names = [stem for stem, kernel in _KERNELS.items() if kernel.suite == name]
    # torch.compile would unroll the time loops.
    peers = PEERS if name == "streams" else ("cupy", "jax")
    return [Case(name, stem, size, KERNELS / f"{stem}.py", peers) for stem in names]


def arguments(case: Case) -> tuple[Any, ...]:
    if case.size != "device":
        return case.arguments(case.size)
    kernel, given = _KERNELS[case.name], getattr(load(case.path), f"example_{case.name}")("memory")
    grown = [_grown(array, kernel.more) for array in given[: kernel.arrays]]
    return *grown, *given[kernel.arrays :]


def _grown(array: np.ndarray, more: tuple[int, ...]) -> np.ndarray:
    return np.pad(array, [(0, n) for n in (*more, *[0] * (array.ndim - len(more)))], mode="wrap")


def traffic(case: Case, given: tuple[Any, ...]) -> int | None:
    return _KERNELS[case.name].traffic(*given) if case.name in _KERNELS else None
