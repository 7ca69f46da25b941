"""A subgraph part of the way through a recipe, and what all steps have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar

from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Body, For
from tuner.transforms.loops import Refusal, loops_in
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.roles import axes_by_role, is_role
from tuner.transforms.scope import Scope, rewrite_loops
from tuner.transforms.subgraph import Subgraph

_REMEMBERED = 32


@dataclass(frozen=True, slots=True)
class Schedule:
    """`cast` is the body that roles refer to: as it was when its nests were last regrouped.

    `mappings` are the steps that say how the nests will become kernels.
    """

    subgraph: Subgraph
    machine: Machine
    body: Body
    cast: Body
    _roles: dict[str, frozenset[str]]
    mappings: tuple[Step, ...] = ()
    _next: dict[Step, Schedule | str] = field(default_factory=dict, init=False, compare=False)

    @staticmethod
    def start(subgraph: Subgraph, machine: Machine) -> Schedule:
        return _start(subgraph, machine, id(subgraph))

    def then(self, step: Step) -> Schedule:
        """`step.apply`, remembered: the recipes of one search mostly begin alike."""
        if self.machine.device and not step.suits_devices:
            raise IllegalStep(step, "it is for the CPU")
        if step not in self._next:
            if len(self._next) >= _REMEMBERED:
                del self._next[next(reversed(self._next))]
            try:
                self._next[step] = step.apply(self)
            except IllegalStep as refusal:
                self._next[step] = refusal.reason
        if isinstance(outcome := self._next[step], str):
            raise IllegalStep(step, outcome)
        return outcome

    @property
    def scope(self) -> Scope:
        return Scope(self.subgraph.facts, self.subgraph.overlaps)

    @property
    def roles(self) -> Mapping[str, frozenset[str]]:
        if not self._roles:
            self._roles.update(axes_by_role(self.cast, self.scope))
        return self._roles

    def renamer(self) -> Renamer:
        return Renamer(self.body, self.subgraph.overlaps)

    def regrouped(self, body: Body) -> Schedule:
        """Goes on with different nests, whose loops get their roles anew."""
        return Schedule(self.subgraph, self.machine, body, body, {}, self.mappings)

    def axes(self, step: Step, role: str) -> frozenset[str]:
        if role not in self.roles:
            raise IllegalStep(step, f"no loop has the role {role}")
        return self.roles[role]

    def rewrite(self, step: Step, rule: Callable[[For, Scope], Body | None]) -> Schedule:
        """Offers `rule` each loop from the outside in, until it takes one.

        It passes with None and objects with a `Refusal`. If it takes none, the step is illegal.
        """
        reason, applied = "there is no loop for it to act on", False

        def attempt(loop: For, scope: Scope) -> Body | None:
            nonlocal reason, applied
            try:
                new = rule(loop, scope)
            except Refusal as refusal:
                reason = str(refusal)
                return None
            applied = applied or new is not None
            return new

        body = rewrite_loops(self.body, self.scope, attempt)
        if not applied:
            raise IllegalStep(step, reason)
        return replace(self, body=body)


@lru_cache(maxsize=16)
def _start(subgraph: Subgraph, machine: Machine, identity: int) -> Schedule:
    """By identity, since equal subgraphs may differ in what is known around them."""
    return Schedule(subgraph, machine, subgraph.body, subgraph.body, {})


class Step(ABC):
    """One rewrite. Subclasses are frozen dataclasses whose fields are JSON scalars."""

    __slots__ = ()

    name: ClassVar[str]
    """What the step is called in JSON."""
    suits_devices: ClassVar[bool] = False
    role_fields: ClassVar[tuple[str, ...]] = ()
    choices: ClassVar[Mapping[str, range | tuple[object, ...]]] = {}
    """The values allowed in each of the other fields."""

    def __post_init__(self) -> None:
        for name in self.role_fields:
            if not is_role(getattr(self, name)):
                raise ValueError(f"{self.name}: {getattr(self, name)!r} is not a role")
        for name, allowed in self.choices.items():
            value = getattr(self, name)
            if type(value) is not type(allowed[0]) or value not in allowed:
                raise ValueError(f"{self.name}: {name} is {value!r}, which is not in {allowed}")

    @abstractmethod
    def apply(self, schedule: Schedule) -> Schedule:
        """Checks that the step is legal here, and carries it out. Raises `IllegalStep`."""

    @abstractmethod
    def describe(self) -> str:
        """The step in words."""


def is_point_loop(loop: For, axes: frozenset[str]) -> bool:
    """Whether it is the innermost of the loops that derive from one of `axes`."""
    return loop.axis in axes and all(inner.axis != loop.axis for inner in loops_in(loop.body))
