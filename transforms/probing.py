"""Which coordinates of the search space can matter for a subgraph, found by trying their steps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tuner.transforms import walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import If
from tuner.transforms.machine import Machine
from tuner.transforms.steps import (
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
from tuner.transforms.steps.fuse import DEEPEST
from tuner.transforms.steps.parallelise import SCHEDULES
from tuner.transforms.steps.pipeline import MODES
from tuner.transforms.steps.schedule import Schedule
from tuner.transforms.subgraph import Subgraph

Values: TypeAlias = dict[str, tuple[Any, ...]]

NONE = "none"
LEVELS = ("inner", "next", "third", "outer")
"""Roles by position. `outer` is a coordinate only in nests deeper than three."""
_MOVES = (("next", "inner"), ("third", "inner"), ("third", "next"), ("outer", "third"))


def dimensions(subgraph: Subgraph, machine: Machine) -> Values:
    """The coordinates that can matter for this subgraph. A step's first value leaves it out."""
    start = Schedule.start(subgraph, machine)
    fusions = {0: start}
    for depth in (DEEPEST, 1, 2):
        fused = _tried(Fuse(depth), start)
        if fused and all(fused.body != other.body for other in fusions.values()):
            fusions[depth] = fused
    bases = [fusions[depth] for depth in (DEEPEST, 0) if depth in fusions]
    found: Values = {
        "written": (False, True) if subgraph.written else (),
        "fuse": tuple(sorted(fusions)),
        **_regions(start, bases[0]),
    }
    found |= _on_device(start, bases) if machine.device else _on_cpu(subgraph, start, bases)
    return {name: values for name, values in found.items() if len(values) > 1}


def _on_device(start: Schedule, bases: Sequence[Schedule]) -> Values:
    def allowed(counts: Iterable[object]) -> tuple[Any, ...]:
        return tuple(n for n in counts if isinstance(n, int) and _tried(Grid(n), start))

    found: Values = {f"grid.{name}": tuple(values) for name, values in Grid.choices.items()}
    found["grid.threads"] = allowed(Grid.choices["threads"])
    found["device_blas"] = (False, True) if _tried(Gemm(), start) else ()
    if _tried(Tiles(2, 8), start):
        found |= {
            "tiles": (0, *Tiles.choices["size"]),
            "tiles.depth": tuple(Tiles.choices["depth"]),
        }
    if any(_tried(Rows(32, every=True), base) for base in bases):
        found |= {"rows": (0, *found["grid.threads"]), "rows.every": (False, True)}
    return found


def _on_cpu(subgraph: Subgraph, start: Schedule, bases: Sequence[Schedule]) -> Values:
    found = _nests(bases) | _products(start)
    if "blocks" in found:
        # Blocks free rows that had to run in order.
        found["parallel"] = tuple(dict.fromkeys((*found["parallel"], "free")))
        found["vector"] = tuple(dict.fromkeys((*found["vector"], "unit")))
    if len(found["parallel"]) > 1:
        found |= {"schedule": SCHEDULES, "chunk": (1, 4, 16, 64, 256, 1024)}
    if len(found["vector"]) > 1:
        branches = any(isinstance(stmt, If) for stmt in walk.statements(subgraph.body))
        found |= {"vectors": (1, 2, 3, 4), "masks": (True, False) if branches else ()}
        found |= _hints(bases[0])
    return found


def _hints(fused: Schedule) -> Values:
    """Panels come from tiles, or from threads that share the columns of a sweep."""
    shared = _tried(Pipeline("tiles"), fused) or _tried(Parallelise("free"), fused) or fused
    vectors = _tried(Vectorise("unit"), shared)
    is_panel = vectors and _tried(Prefetch(), vectors)
    return {
        "prefetch": (0, 4, 16) if is_panel else (),
        "stream": (False, True) if vectors and _tried(Stream(), vectors) else (),
    }


def _products(start: Schedule) -> Values:
    """`inside` takes the products that are left within the fused and parallel loops."""
    blocks = _tried(Blocks(), start)
    found: Values = {"blocks": (0, 8, 16, 32, 64, 128)} if blocks else {}
    for base in filter(None, (start, blocks)):
        if everything := _tried(Blas(), base):
            found["blas"] = NONE, "serial", "parallel", "inside"
            matrices = _tried(Gemm(), base)
            if not matrices or matrices.body != everything.body:
                found["blas.vectors"] = True, False
        if "pack" not in found and _tried(Pack(), base):
            found["pack"] = NONE, "serial", "parallel", "inside"
            found |= {"pack.rows": (8, 4, 5, 6, 12), "pack.vectors": (2, 1, 3, 4)}
    return found


def _regions(start: Schedule, fused: Schedule) -> Values:
    budgets = {one.body: b for b in (64, 16, 4) if (one := _tried(Recompute(b), start))}
    found: Values = {"recompute": (0, *sorted(budgets.values()))}
    found["layout"] = NONE, *(role for role in LEVELS[:2] if _tried(Layout(role), fused))
    if _tried(Skew(), start):
        found |= {"skew": (0, 1, 2, 4, 6, 8), "skew.tile": (0, 16, 128, 256, 1024)}
    if _tried(TimeTile(), fused):
        found |= {"time": (0, 2, 4, 8, 16, 32, 64, 128), "time.chunk": (2, 4, 8, 16, 32)}
    if modes := [m for m in MODES if _tried(Pipeline(m), fused) or _tried(Pipeline(m), start)]:
        found |= {"pipeline": (NONE, *modes), "pipeline.size": (1, 2, 4, 8, 16, 32, 64, 256)}
    return found


def _nests(bases: Sequence[Schedule]) -> Values:
    def possible(step: Step) -> bool:
        return any(_tried(step, base) for base in bases)

    def distinct(roles: Iterable[str]) -> list[str]:
        """The roles that some loop has, without those that only repeat an earlier one."""
        first: dict[tuple[frozenset[str] | None, ...], str] = {}
        for role in roles:
            first.setdefault(tuple(base.roles.get(role) for base in bases), role)
        return [role for axes, role in first.items() if any(axes)]

    levels = distinct(LEVELS)
    moves = [move for move in _MOVES if set(move) <= set(levels) and possible(Interchange(*move))]
    threads = distinct(("free", "parallel.0", "parallel.1"))
    vectors = distinct(("unit", "inner", "next", "outer"))
    rows, factors = (0, 4, 16, 32, 64, 128, 256, 512), (1, 2, 3, 4, 6, 8)
    return {
        "interchange": (NONE, *map("/".join, moves)),
        **{f"tile.{role}": rows for role in levels if possible(Tile(role))},
        "parallel": (NONE, *(role for role in threads if possible(Parallelise(role)))),
        **{f"jam.{role}": factors for role in levels[1:] if possible(UnrollJam(role, 2))},
        "vector": (NONE, *(role for role in vectors if possible(Vectorise(role)))),
    }


def _tried(step: Step, schedule: Schedule) -> Schedule | None:
    try:
        return schedule.then(step)
    except IllegalStep:
        return None
