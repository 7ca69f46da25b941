"""The recipes that search chooses among, as points with named coordinates.

A coordinate that switches a step on has "off" as its first value. The step's other parameters
are coordinates too, which matter only while it is on.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import Any, TypeAlias

from tuner.transforms.probing import LEVELS, NONE, dimensions
from tuner.transforms.recipe import Recipe
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Grid,
    Interchange,
    Layout,
    Pack,
    Parallelise,
    Pipeline,
    Prefetch,
    Recompute,
    Rows,
    Skew,
    Step,
    Stream,
    Tile,
    Tiles,
    TimeTile,
    UnrollJam,
    Vectorise,
)

__all__ = [
    "Dimensions",
    "dimensions",
    "is_open",
    "is_parameter",
    "point_of",
    "promise",
    "recipe_of",
]

Dimensions: TypeAlias = Mapping[str, tuple[Any, ...]]
Point: TypeAlias = Mapping[str, Any]

_OF_VECTORS = ("vectors", "masks", "prefetch", "stream")
_OWNERS = {"schedule": "parallel", "chunk": "parallel", **dict.fromkeys(_OF_VECTORS, "vector")}
_PROMISES = {
    **dict.fromkeys(("time", "pipeline", "pack", "blas", "blocks", "skew", "vector"), 4.0),
    **dict.fromkeys(("parallel", "fuse", "jam.next", "recompute", "layout", "vectors"), 3.0),
    **dict.fromkeys(("tile.inner", "tile.next", "tile.third", "tile.outer", "chunk"), 0.7),
}


def is_parameter(name: str) -> bool:
    """Whether the coordinate belongs to a step that another one switches on."""
    return name in _OWNERS or ("." in name and not name.startswith(("tile.", "jam.")))


def is_open(name: str, point: Point) -> bool:
    """Whether the coordinate has any effect at this point."""
    if name == "chunk" and point.get("schedule") not in ("cyclic", "dynamic"):
        return False
    if is_parameter(name):
        return point.get(_OWNERS.get(name) or name.partition(".")[0]) not in (NONE, 0)
    is_chained = point.get("time") or point.get("pipeline", NONE) != NONE
    return not (is_chained and name.startswith("tile."))


def promise(name: str) -> float:
    """How much more often than others a change of this coordinate pays, roughly."""
    return _PROMISES.get(name, 1.5)


def recipe_of(point: Point) -> Recipe:
    """The recipe at a point. Its steps may not all be legal together: replay it with `adapt`."""
    on = {name: value for name, value in point.items() if value != NONE}
    return (*_products(on), *_regions(on), *_nests(on), *_mappings(on))


def _packing(point: Point, parallel: bool) -> Pack:
    return Pack(parallel, point.get("pack.rows", 8), point.get("pack.vectors", 2))


def _calls(point: Point, parallel: bool) -> Blas:
    return (Blas if point.get("blas.vectors", True) else Gemm)(parallel)


def _products(point: Point) -> Iterator[Step]:
    if point.get("written"):
        yield AsWritten()
    if point.get("blocks"):
        yield Blocks(point["blocks"])
    if point.get("blas") in ("serial", "parallel"):
        yield _calls(point, point["blas"] == "parallel")
    if point.get("pack") in ("serial", "parallel"):
        yield _packing(point, point["pack"] == "parallel")
    if point.get("device_blas"):
        yield Gemm()
    if point.get("tiles"):
        yield Tiles(point["tiles"], point.get("tiles.depth", 16))


def _regions(point: Point) -> Iterator[Step]:
    if point.get("recompute"):
        yield Recompute(point["recompute"])
    if point.get("fuse"):
        yield Fuse(point["fuse"])
    if "layout" in point:
        yield Layout(point["layout"])
    if point.get("skew"):
        yield Skew(point["skew"], point.get("skew.tile", 0))
    if point.get("time"):
        yield TimeTile(point["time"], point.get("time.chunk", 8))
    if "pipeline" in point:
        yield Pipeline(point["pipeline"], point.get("pipeline.size", 1))


def _nests(point: Point) -> Iterator[Step]:
    if "interchange" in point:
        yield Interchange(*point["interchange"].split("/"))
    yield from (Tile(role, rows) for role in LEVELS if (rows := point.get(f"tile.{role}")))
    if "parallel" in point:
        chunk = point.get("chunk", 1) if is_open("chunk", point) else 1
        yield Parallelise(point["parallel"], point.get("schedule", "static"), chunk)
    if point.get("blas") == "inside":
        yield _calls(point, False)
    if point.get("pack") == "inside":
        yield _packing(point, False)
    factors = ((role, point.get(f"jam.{role}", 1)) for role in reversed(LEVELS))
    yield from (UnrollJam(role, factor) for role, factor in factors if factor > 1)
    if "vector" in point:
        yield Vectorise(point["vector"], point.get("vectors", 2), point.get("masks", True))
        yield from [Prefetch(point["prefetch"])] if point.get("prefetch") else ()
        yield from [Stream()] if point.get("stream") else ()


def _mappings(point: Point) -> Iterator[Step]:
    if point.get("rows"):
        yield Rows(point["rows"], point.get("rows.every", False))
    if given := {name: point[f"grid.{name}"] for name in Grid.choices if f"grid.{name}" in point}:
        yield Grid(**given)


def point_of(recipe: Recipe, dimensions: Dimensions) -> dict[str, Any]:
    """The point nearest to a recipe. It has a value for every coordinate."""
    point = {name: values[0] for name, values in dimensions.items()}
    for step in (Grid(), *recipe):
        for name, wanted in _coordinates(step, dimensions).items():
            if name in dimensions:
                point[name] = _nearest(name, wanted, dimensions[name])
    later = tuple(dropwhile(lambda s: not isinstance(s, Fuse | Pipeline | Parallelise), recipe))
    for name, kind in (("pack", Pack), ("blas", Blas)):
        if name in point and any(isinstance(step, kind) for step in later):
            point[name] = "inside"
    closed = (name for name in point if is_parameter(name) and not is_open(name, point))
    return point | {name: dimensions[name][0] for name in closed}


def _coordinates(step: Step, dimensions: Dimensions) -> dict[str, Any]:
    def level(kind: str, role: str) -> str:
        """The coordinate for a role that may be another name for one of the levels."""
        outward = [f"{kind}.{one}" for one in LEVELS if f"{kind}.{one}" in dimensions]
        if role in LEVELS[:3] or not outward:
            return f"{kind}.{role}"
        return outward[0 if role == "unit" else -1]

    threads = "parallel" if getattr(step, "parallel", False) else "serial"
    match step:
        case AsWritten():
            return {"written": True}
        case Blas():
            return {"blas": threads, "blas.vectors": step.takes_vectors, "device_blas": True}
        case Tiles():
            return {"tiles": step.size, "tiles.depth": step.depth}
        case Rows():
            return {"rows": step.threads, "rows.every": step.every}
        case Grid():
            return {f"grid.{name}": getattr(step, name) for name in Grid.choices}
        case Pack():
            return {"pack": threads, "pack.rows": step.rows, "pack.vectors": step.vectors}
        case Blocks():
            return {"blocks": step.size}
        case Recompute():
            return {"recompute": step.budget}
        case Fuse():
            return {"fuse": step.depth}
        case Layout():
            return {"layout": step.loop}
        case Skew():
            return {"skew": step.rows, "skew.tile": step.tile}
        case TimeTile():
            return {"time": step.steps, "time.chunk": step.chunk}
        case Pipeline():
            return {"pipeline": step.mode, "pipeline.size": step.size}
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
        case Prefetch():
            return {"prefetch": step.rows}
        case Stream():
            return {"stream": True}
    return {}


def _nearest(name: str, wanted: Any, values: tuple[Any, ...]) -> Any:
    if wanted in values:
        return wanted
    if isinstance(wanted, str):
        # A role that is missing is most often another name for the first that is there.
        return values[1 if name in ("parallel", "vector") else 0]
    # A depth that is missing fuses as much as the deepest.
    if name == "fuse":
        return values[-1]
    return min(filter(None, values), key=lambda value: abs(math.log(value / max(wanted, 1))))
