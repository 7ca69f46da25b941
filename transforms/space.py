"""The recipes that search chooses among, as points with named coordinates."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any, TypeAlias

from tuner.transforms import walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import If
from tuner.transforms.machine import Machine
from tuner.transforms.recipe import Recipe
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Interchange,
    Pack,
    Parallelise,
    Skew,
    Step,
    Tile,
    UnrollJam,
    Vectorise,
)
from tuner.transforms.steps.fuse import DEEPEST
from tuner.transforms.steps.parallelise import SCHEDULES
from tuner.transforms.steps.schedule import Schedule
from tuner.transforms.subgraph import Subgraph

Dimensions: TypeAlias = Mapping[str, tuple[Any, ...]]

NONE = "none"
_LEVELS = ("inner", "next", "third", "outer")
"""Roles by position. `outer` is a coordinate only in nests deeper than three."""
_MOVES = (("next", "inner"), ("third", "inner"), ("third", "next"), ("outer", "third"))
_ROWS = (0, 4, 16, 32, 64, 128, 256, 512)
_FACTORS = (1, 2, 3, 4, 6, 8)
_CHUNKS = (1, 4, 16, 64, 256, 1024)
_VECTORS = (1, 2, 3, 4)
_BLOCKS = (0, 8, 16, 32, 64, 128)
_PACKINGS = (NONE, "serial", "parallel", "inside")
"""`inside` packs what is left within the fused and parallel loops."""
_PACKED_ROWS = (8, 4, 5, 6, 12)
_PACKED_VECTORS = (2, 1, 3, 4)
_SKEWS = (0, 1, 2, 4, 6, 8)
_DIAGONAL_TILES = (0, 128, 256, 1024)


def dimensions(subgraph: Subgraph, machine: Machine) -> dict[str, tuple[Any, ...]]:
    """The coordinates that can matter for this subgraph. A step's first value leaves it out."""
    start = Schedule.start(subgraph, machine)
    fusions = {0: start}
    for depth in (DEEPEST, 1, 2):
        fused = _tried(Fuse(depth), start)
        if fused and all(fused.body != other.body for other in fusions.values()):
            fusions[depth] = fused
    found: dict[str, tuple[Any, ...]] = {
        "written": (False, True) if subgraph.written else (),
        "blas": (NONE, "serial", "parallel") if _tried(Blas(), start) else (),
        "fuse": tuple(sorted(fusions)),
        **_loop_dimensions([fusions[depth] for depth in (DEEPEST, 0) if depth in fusions]),
    }
    blocks = _tried(Blocks(), start)
    found |= _product_dimensions([start, blocks] if blocks else [start])
    if blocks:
        # Blocks make products, and free rows that had to run in order.
        found |= {"blocks": _BLOCKS, "blas": (NONE, "serial", "parallel")}
        found["parallel"] = tuple(dict.fromkeys((*found["parallel"], "free")))
        found["vector"] = tuple(dict.fromkeys((*found["vector"], "unit")))
    if _tried(Skew(), start):
        found |= {"skew": _SKEWS, "diagonals": _DIAGONAL_TILES}
    if len(found["parallel"]) > 1:
        found |= {"schedule": SCHEDULES, "chunk": _CHUNKS}
    if len(found["vector"]) > 1:
        branches = any(isinstance(stmt, If) for stmt in walk.statements(subgraph.body))
        found |= {"vectors": _VECTORS, "masks": (True, False) if branches else ()}
    return {name: values for name, values in found.items() if len(values) > 1}


def _product_dimensions(bases: list[Schedule]) -> dict[str, tuple[Any, ...]]:
    found: dict[str, tuple[Any, ...]] = {}
    for base in bases:
        matrices, everything = _tried(Gemm(), base), _tried(Blas(), base)
        if everything and (not matrices or matrices.body != everything.body):
            found["blas.vectors"] = True, False
        if "pack" not in found and _tried(Pack(parallel=False), base):
            found |= {"pack": _PACKINGS, "pack.rows": _PACKED_ROWS, "pack.vectors": _PACKED_VECTORS}
    return found


def _loop_dimensions(bases: list[Schedule]) -> dict[str, tuple[Any, ...]]:
    def possible(step: Step) -> bool:
        return any(_tried(step, base) for base in bases)

    def distinct(roles: Iterable[str]) -> list[str]:
        """The roles that some loop has, without those that only repeat an earlier one."""
        first: dict[tuple[frozenset[str] | None, ...], str] = {}
        for role in roles:
            first.setdefault(tuple(base.roles.get(role) for base in bases), role)
        return [role for axes, role in first.items() if any(axes)]

    levels = distinct(_LEVELS)
    moves = [move for move in _MOVES if set(move) <= set(levels) and possible(Interchange(*move))]
    threads = distinct(("free", "parallel.0", "parallel.1"))
    vectors = distinct(("unit", "inner", "next", "outer"))
    return {
        "interchange": (NONE, *map("/".join, moves)),
        **{f"tile.{role}": _ROWS for role in levels if possible(Tile(role))},
        "parallel": (NONE, *(role for role in threads if possible(Parallelise(role)))),
        **{f"jam.{role}": _FACTORS for role in levels[1:] if possible(UnrollJam(role, 2))},
        "vector": (NONE, *(role for role in vectors if possible(Vectorise(role)))),
    }


def _tried(step: Step, schedule: Schedule) -> Schedule | None:
    try:
        return step.apply(schedule)
    except IllegalStep:
        return None


def recipe_of(point: Mapping[str, Any]) -> Recipe:
    """The recipe at a point. Its steps may not all be legal together: replay it with `adapt`."""
    steps: list[Step] = [AsWritten()] if point.get("written") else []
    if point.get("blocks"):
        steps.append(Blocks(point["blocks"]))
    if point.get("blas", NONE) != NONE:
        calls = Blas if point.get("blas.vectors", True) else Gemm
        steps.append(calls(point["blas"] == "parallel"))
    tile = point.get("pack.rows", _PACKED_ROWS[0]), point.get("pack.vectors", _PACKED_VECTORS[0])
    if point.get("pack") in ("serial", "parallel"):
        steps.append(Pack(point["pack"] == "parallel", *tile))
    if point.get("fuse"):
        steps.append(Fuse(point["fuse"]))
    if point.get("skew"):
        steps.append(Skew(point["skew"], point.get("diagonals", 0)))
    if point.get("interchange", NONE) != NONE:
        steps.append(Interchange(*point["interchange"].split("/")))
    steps += (Tile(role, rows) for role in _LEVELS if (rows := point.get(f"tile.{role}")))
    if point.get("parallel", NONE) != NONE:
        schedule = point.get("schedule", "static")
        chunk = 1 if schedule in ("static", "balanced") else point.get("chunk", 1)
        steps.append(Parallelise(point["parallel"], schedule, chunk))
    if point.get("pack") == "inside":
        steps.append(Pack(False, *tile))
    factors = ((role, point.get(f"jam.{role}", 1)) for role in reversed(_LEVELS))
    steps += (UnrollJam(role, factor) for role, factor in factors if factor > 1)
    if point.get("vector", NONE) != NONE:
        steps.append(Vectorise(point["vector"], point.get("vectors", 2), point.get("masks", True)))
    return tuple(steps)


def point_of(recipe: Recipe, dimensions: Dimensions) -> dict[str, Any]:
    """The point nearest to a recipe. It has a value for every coordinate."""
    point = {name: values[0] for name, values in dimensions.items()}
    for step in recipe:
        for name, wanted in _coordinates(step, dimensions).items():
            if name in dimensions:
                point[name] = _nearest(name, wanted, dimensions[name])
    earlier = takewhile(lambda step: not isinstance(step, Pack), recipe)
    if point.get("pack", NONE) != NONE and any(isinstance(s, Fuse | Parallelise) for s in earlier):
        point["pack"] = "inside"
    return point


def _coordinates(step: Step, dimensions: Dimensions) -> dict[str, Any]:
    def level(kind: str, role: str) -> str:
        """The coordinate for a role that may be another name for one of the levels."""
        outward = [f"{kind}.{one}" for one in _LEVELS if f"{kind}.{one}" in dimensions]
        if role in _LEVELS[:3] or not outward:
            return f"{kind}.{role}"
        return outward[0 if role == "unit" else -1]

    match step:
        case AsWritten():
            return {"written": True}
        case Blas():
            how = "parallel" if step.parallel else "serial"
            return {"blas": how, "blas.vectors": step.takes_vectors}
        case Pack():
            how = "parallel" if step.parallel else "serial"
            return {"pack": how, "pack.rows": step.rows, "pack.vectors": step.vectors}
        case Blocks():
            return {"blocks": step.size}
        case Skew():
            return {"skew": step.rows, "diagonals": step.tile}
        case Fuse():
            return {"fuse": step.depth}
        case Interchange():
            return {"interchange": f"{step.outer}/{step.inner}"}
        case Tile():
            return {level("tile", step.loop): step.rows}
        case UnrollJam():
            return {level("jam", step.loop): step.factor}
        case Parallelise():
            return {"parallel": step.loop, "schedule": step.schedule, "chunk": step.chunk}
        case Vectorise():
            return {"vector": step.loop, "vectors": step.vectors, "masks": step.masks}
    return {}


def _nearest(name: str, wanted: Any, values: tuple[Any, ...]) -> Any:
    if wanted in values:
        return wanted
    if isinstance(wanted, str):
        # A role that is missing is most often another name for the first that is there.
        return values[0 if name == "interchange" else 1]
    # A depth that is missing fuses as much as the deepest.
    if name == "fuse":
        return values[-1]
    return min(filter(None, values), key=lambda value: abs(math.log(value / wanted)))
