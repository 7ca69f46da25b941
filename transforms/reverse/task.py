"""What is to be differentiated, how much may be kept meanwhile, and what came of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tuner.transforms.errors import Span
from tuner.transforms.ir import Program


@dataclass(frozen=True, slots=True)
class Routine:
    """What a host call asks for. One that is `repeatable` has no effect but its outputs."""

    name: str
    repeatable: bool
    differentiable: bool


@dataclass(frozen=True, slots=True)
class Task:
    """A program that stores its result to the scalar `objective`, outside any loop or branch.

    After that it allocates the buffers that `gradients` names for some of its parameters and
    words, and returns them. It writes no parameter. `labels` are what the user calls those inputs,
    and `heap` are the buffers behind containers that change at run time.
    """

    objective: str
    gradients: Mapping[str, str]
    labels: Mapping[str, str]
    routines: tuple[Routine, ...] = ()
    heap: frozenset[str] = frozenset()
    samples: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Policy:
    """How to trade memory for time. The default is the quickest.

    budget     bytes that the arrays outside loops should fit in; else the least that they can
    lean       whether loops recompute whatever makes their tapes smaller
    longest    a loop whose tape would have more bytes is checkpointed, as is one of unknown length
    snapshots  how many states such a loop keeps
    apart      whether nests stay unfused and in order, so that arrays live just as foreseen
    """

    budget: int | None = None
    lean: bool = False
    longest: int | None = None
    snapshots: int = 1
    apart: bool = False


@dataclass(frozen=True, slots=True)
class Pullback:
    """A host call that pulls back through `routine`. `active` has a flag for each of its arrays."""

    routine: int
    active: tuple[bool, ...]


@dataclass(frozen=True, slots=True)
class Note:
    """How one loop is reversed, with sizes in bytes.

    A `tape` of None has a length that only the run shows. If there is a `state`, the size of one
    snapshot, checkpoints replace the tape. One that `is_repeated` is first run to be counted.
    """

    span: Span
    tape: int | None = 0
    state: int | None = None
    is_repeated: bool = False


@dataclass(frozen=True, slots=True)
class Derived:
    """Host calls for the `pullbacks` are numbered after the task's own routines.

    The `doubts` are about gradients that are zero. `held` and `remade` are the sizes of the arrays
    outside loops that the way back reads. `modelled` is the peak foreseen in choosing them.
    """

    program: Program
    pullbacks: tuple[Pullback, ...]
    loops: tuple[Note, ...]
    doubts: tuple[str, ...]
    held: tuple[int, ...]
    remade: tuple[int, ...]
    modelled: int
