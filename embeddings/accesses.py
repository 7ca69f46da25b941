"""How one subscript moves through memory as the loops around it advance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from tuner.embeddings.sampling import LANES, Floats, Scope, Value
from tuner.transforms import build
from tuner.transforms.expr import ITEMSIZE, Buffer, Expr

Stride: TypeAlias = Literal["zero", "unit", "small", "large", "indirect"]
Mode: TypeAlias = Literal["reads", "writes", "accumulates"]

STRIDES: tuple[Stride, ...] = ("zero", "unit", "small", "large", "indirect")
LINE = 64
"""Bytes in a cache line."""

_WILD_JUMP = 10
"""A jump of two to this power cache lines is as irregular as can be."""


@dataclass(frozen=True, slots=True)
class Access:
    """One use of a buffer. The tuples have an entry per enclosing loop, outermost first.

    `jumps` are the median distances in bytes from one iteration to the next. `footprints` are the
    bytes of cache that one run of each loop fills. `irregularity` goes from 0, where an indirect
    subscript stays close by along some loop, to 1, where it lands anywhere.
    """

    buffer: Buffer
    mode: Mode
    size_bytes: float
    strides: tuple[Stride, ...]
    jumps: tuple[float, ...]
    footprints: tuple[float, ...]
    irregularity: float


def follow(
    buffer: Buffer, index: tuple[Expr, ...], mode: Mode, scope: Scope, trips: Sequence[float]
) -> Access:
    """Samples `buffer[index]` in `scope`, whose loops have these mean trip counts."""
    itemsize = ITEMSIZE[buffer.dtype]
    extents = [max(1.0, scope.mean(extent)) for extent in buffer.shape]
    parts = [scope.value(part) for part in index]
    steps = [_steps(part, scope.depth) for part in parts]
    flat: Floats = np.zeros((scope.depth, 1))
    for step, stride in zip(steps, build.strides_of(buffer), strict=False):
        flat = flat + step * (scope.mean(stride) * itemsize)
    distances = np.sort(np.abs(flat), axis=1)
    jumps = tuple(distances[:, distances.shape[1] // 2].tolist())
    strides = tuple(_classify(parts, depth, jump, itemsize) for depth, jump in enumerate(jumps, 1))
    wildness = [
        float(np.minimum(np.log2(1 + row / LINE) / _WILD_JUMP, 1).mean())
        for row, stride in zip(distances, strides, strict=True)
        if stride == "indirect"
    ]

    reaches = [(np.abs(step).sum(axis=1) / step.shape[1]).tolist() for step in steps]
    size_bytes = math.prod(extents) * itemsize
    footprints = []
    for first in range(scope.depth):
        moving = [loop for loop in range(first, scope.depth) if strides[loop] != "zero"]
        box = math.prod(
            min(extent, 1 + sum(reach[loop] * max(trips[loop] - 1, 0) for loop in moving))
            for extent, reach in zip(extents, reaches, strict=False)
        )
        elements = min(box, math.prod(max(trips[loop], 1) for loop in moving))
        spacing = max(itemsize, min([LINE, *(jumps[loop] for loop in moving)]) if moving else 0)
        footprints.append(min(elements * spacing, size_bytes))
    irregularity = min(wildness, default=0.0)
    return Access(buffer, mode, size_bytes, strides, jumps, tuple(footprints), irregularity)


def _steps(value: Value, depth: int) -> Floats:
    """How much each loop's next iteration changes the value, in at most `LANES` lanes."""
    if len(value.numbers) == 1:
        return np.zeros((depth, 1))
    numbers = value.numbers[:, :: max(1, value.numbers.shape[1] // LANES)]
    return np.subtract(numbers[1:], numbers[:1], dtype=np.float64)


def _classify(index: Sequence[Value], depth: int, jump: float, itemsize: int) -> Stride:
    if any(part.indirect >> depth & 1 for part in index):
        return "indirect"
    if not any(part.direct >> depth & 1 for part in index):
        return "zero"
    if jump == itemsize:
        return "unit"
    return "small" if jump <= LINE else "large"
