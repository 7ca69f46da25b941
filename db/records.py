"""What the database holds, as plain data. Keys are content digests that the caller supplies."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from math import isfinite
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

OK = "ok"

Origin: TypeAlias = Literal["starter", "build", "user"]
Winner: TypeAlias = Literal["tuned", "original"]

Timing: TypeAlias = tuple[str, str, str, int, str, float]
"""The case, machine, math mode, threads, recipe and seconds of a measurement that has a time."""


@dataclass(frozen=True, slots=True)
class MachineRecord:
    key: str
    description: str
    """JSON text."""


@dataclass(frozen=True, slots=True)
class SubgraphRecord:
    key: str
    text: str


@dataclass(frozen=True, slots=True)
class CaseRecord:
    """A subgraph at given sizes and data: the thing that is embedded and measured."""

    key: str
    subgraph: str
    label: str
    """For people, such as "heat2d:14"."""
    family: str
    origin: Origin
    graph: str
    """The encoder's input as JSON text, kept so that a new encoder can embed the case again."""


@dataclass(frozen=True, slots=True, eq=False)
class EmbeddingRecord:
    case: str
    encoder: str
    """The encoder's version."""
    vector: NDArray[np.float32]
    roles: tuple[str, ...]
    loops: NDArray[np.float32]
    """One row for each of `roles`."""

    def __post_init__(self) -> None:
        if self.vector.ndim != 1 or self.loops.ndim != 2 or len(self.loops) != len(self.roles):
            raise ValueError(
                f"an embedding is one vector and a row for each of its {len(self.roles)} roles, "
                f"not arrays of shapes {self.vector.shape} and {self.loops.shape}"
            )


@dataclass(frozen=True, slots=True, eq=False)
class VectorTable:
    """The vectors of one encoder, ready to index: row `i` embeds `cases[i]`."""

    cases: tuple[str, ...]
    vectors: NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class RecipeRecord:
    key: str
    text: str
    """Versioned JSON text."""


@dataclass(frozen=True, slots=True)
class MeasurementRecord:
    """One recipe tried on one case. A failure is a status, and has no time."""

    case: str
    recipe: str
    machine: str
    math: str
    target: str
    threads: int
    status: str
    """"ok", or what went wrong: "wrong", "illegal", "crashed", "timeout", "compile_error", ..."""
    seconds: float | None = None
    repeats: int = 1
    spread: float | None = None
    """How much the repeats differed, relative to `seconds`."""

    def __post_init__(self) -> None:
        if (self.status == OK) != (self.seconds is not None):
            raise ValueError(
                f"status {self.status!r} with seconds={self.seconds}: "
                f"a measurement has a time exactly when its status is {OK!r}"
            )
        for value in (self.seconds, self.spread):
            if value is not None and not (isfinite(value) and value >= 0):
                raise ValueError(f"seconds and spread must be finite and not negative: {value}")

    @property
    def timing(self) -> Timing | None:
        if self.seconds is None:
            return None
        return self.case, self.machine, self.math, self.threads, self.recipe, self.seconds

    @property
    def key(self) -> str:
        """A digest of every field, so that storing a measurement twice changes nothing."""
        names = [self.case, self.recipe, self.machine, self.math, self.target, self.status]
        times = [None if value is None else float(value) for value in (self.seconds, self.spread)]
        return _digest([*names, int(self.threads), int(self.repeats), *times])


@dataclass(frozen=True, slots=True)
class PlanEntry:
    """The recipe chosen for one subgraph of a function."""

    subgraph: str
    recipe: str
    """Versioned JSON text."""
    neighbour: str | None = None
    """The label of the case that the recipe came from."""


@dataclass(frozen=True, slots=True, kw_only=True)
class TuningRecord:
    """The outcome for one function. The first five fields identify it."""

    program: str
    """A digest of the function's IR and argument types."""
    size_class: int
    machine: str
    math: str
    target: str
    size_bytes: int
    function: str
    winner: Winner
    plan: tuple[PlanEntry, ...]
    source: str
    """The tuned C, for reading and export. It is never what runs."""
    original_seconds: float | None
    tuned_seconds: float | None
    trials: int
    neighbour: str | None = None
    account: str | None = None
    """JSON text for people: where the function stands, and how its search went."""

    @property
    def stamp(self) -> str:
        """A digest of what decides the code that runs: the winner, the plan and the size."""
        plan = [astuple(entry) for entry in self.plan]
        return _digest([self.winner, plan, int(self.size_class), int(self.size_bytes)])


@dataclass(frozen=True, slots=True)
class RemarkRecord:
    """What stays in Python of one version of a function, and why."""

    key: str
    function: str
    account: str
    """JSON text."""


@dataclass(frozen=True, slots=True)
class DecisionRecord:
    """A choice that was searched for or measured, and that is no recipe."""

    key: str
    """A digest of the question."""
    machine: str
    kind: str
    text: str
    """JSON text."""


Record: TypeAlias = (
    MachineRecord
    | SubgraphRecord
    | CaseRecord
    | EmbeddingRecord
    | RecipeRecord
    | MeasurementRecord
    | TuningRecord
    | RemarkRecord
    | DecisionRecord
)


@dataclass(frozen=True, slots=True)
class Records:
    """Measurements together with everything they refer to. `database.add(*records)` stores them."""

    machines: tuple[MachineRecord, ...] = ()
    subgraphs: tuple[SubgraphRecord, ...] = ()
    cases: tuple[CaseRecord, ...] = ()
    recipes: tuple[RecipeRecord, ...] = ()
    measurements: tuple[MeasurementRecord, ...] = ()

    def __iter__(self) -> Iterator[Record]:
        yield from self.machines
        yield from self.subgraphs
        yield from self.cases
        yield from self.recipes
        yield from self.measurements


def _digest(content: list[object]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()[:32]
