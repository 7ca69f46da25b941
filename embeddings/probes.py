"""Which steps apply to a subgraph at all, found by trying each of them once."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.embeddings.features import STEPS
from tuner.embeddings.outlines import Outline, Stroke
from tuner.transforms.errors import IllegalStep
from tuner.transforms.loops import loops_in
from tuner.transforms.machine import Machine
from tuner.transforms.recipe import Recipe
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Interchange,
    Layout,
    Pack,
    Parallelise,
    Pipeline,
    Recompute,
    Skew,
    Step,
    Stream,
    TimeTile,
    UnrollJam,
    Vectorise,
)
from tuner.transforms.steps.schedule import Schedule
from tuner.transforms.subgraph import Subgraph

_FIRST = (AsWritten(), Blocks(), Skew(), Recompute())
_PRODUCTS = (Blas(), Gemm(), Pack())
_REGIONS = (TimeTile(), Pipeline("rolling"), Pipeline("tiles"), Pipeline("shared"))
_NESTS = (
    *(Layout("inner"), Layout("next"), Parallelise("free"), UnrollJam("next", 2)),
    *(Vectorise("unit"), Vectorise("next")),
)

_RESHAPING = (AsWritten, Blocks, Skew, Layout, Interchange, Pipeline, Recompute)
"""After one of these, the probes of the steps that follow no longer tell."""


@dataclass(frozen=True, slots=True)
class Probed:
    """`fused` is the subgraph as most recipes see it, and `roles` are the axes of its loops."""

    steps: frozenset[str]
    """Among `features.STEPS`."""
    fused: Subgraph
    roles: dict[str, frozenset[str]]
    lanes: dict[str, frozenset[str]]
    """For the roles `unit` and `next`, the axes that become vector loops."""


def probe(subgraph: Subgraph, machine: Machine) -> Probed:
    start = Schedule.start(subgraph, machine)
    found: dict[str, Schedule] = {}

    def attempt(step: Step, *bases: Schedule | None) -> Schedule | None:
        for base in filter(None, bases):
            try:
                return found.setdefault(_name(step), base.then(step))
            except IllegalStep:
                continue
        return None

    step: Step
    for step in _FIRST:
        attempt(step, start)
    for step in _PRODUCTS:
        attempt(step, start, found.get("blocks"))
    fused = attempt(Fuse(), start) or start
    for step in _REGIONS:
        attempt(step, fused, None if fused is start else start)
    for step in _NESTS:
        attempt(step, fused)
    attempt(Stream(), found.get("vectorise.unit"))
    return Probed(
        steps=frozenset(found),
        fused=replace(subgraph, body=fused.body),
        roles=dict(fused.roles),
        lanes={role: _in_lanes(found.get(f"vectorise.{role}"), role) for role in ("unit", "next")},
    )


def outline(recipe: Recipe) -> Outline:
    """The recipe in terms of the probes."""
    names = (name if (name := _name(step)) in STEPS else "" for step in recipe)
    return tuple(
        Stroke(repr(step), name, isinstance(step, _RESHAPING))
        for step, name in zip(recipe, names, strict=True)
    )


def _name(step: Step) -> str:
    if isinstance(step, Pipeline):
        return f"{step.name}.{step.mode}"
    if isinstance(step, Layout | Parallelise | UnrollJam | Vectorise):
        return f"{step.name}.{step.loop}"
    return step.name


def _in_lanes(vectorised: Schedule | None, role: str) -> frozenset[str]:
    if vectorised is None:
        return frozenset()
    axes = frozenset(loop.axis for loop in loops_in(vectorised.body) if loop.kind == "vector")
    # Lanes that were moved innermost are new loops, which have no axis.
    return axes | vectorised.roles[role] if "" in axes else axes
