"""A function's subgraphs, grouped into the cases that are tuned, and their candidates."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from tuner.embeddings.graph import Graph, encode
from tuner.pipeline import Choice, Prepared, emit
from tuner.transforms import recipe as recipes
from tuner.transforms import walk
from tuner.transforms.ir import Body
from tuner.transforms.machine import Machine
from tuner.transforms.recipe import Recipe
from tuner.transforms.subgraph import Subgraph

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Candidate:
    """A recipe applied to each member of a case. Candidates with the same code are equal."""

    code: bytes
    """A digest of the C, since different IR may come to the same."""
    bodies: tuple[Body, ...] = field(compare=False)
    recipes: tuple[Recipe, ...] = field(compare=False)
    neighbour: str | None = field(default=None, compare=False)

    @property
    def recipe(self) -> Recipe:
        return self.recipes[0]


@dataclass(frozen=True, eq=False)
class Case:
    """The subgraphs of one function that have the same case key, and so share a recipe."""

    graph: Graph
    label: str
    members: tuple[Subgraph, ...]
    prepared: Prepared
    machine: Machine

    @property
    def key(self) -> str:
        return self.graph.key

    @cached_property
    def plain(self) -> Candidate:
        return self.candidate(Choice())

    def legal(self, recipe: Recipe) -> Recipe:
        return recipes.accepted(recipe, self.members[0], self.machine)[0]

    def candidate(self, choice: Choice) -> Candidate:
        """Applies the steps that are legal here."""
        adapted = [recipes.adapt(choice.recipe, member, self.machine) for member in self.members]
        legal, bodies = zip(*adapted, strict=True)
        own = {member.number: body for member, body in zip(self.members, bodies, strict=True)}
        alone = [own.get(subgraph.number, ()) for subgraph in self.prepared.subgraphs]
        code = hashlib.sha256(emit(self.prepared, alone).encode()).digest()
        return Candidate(code, bodies, legal, choice.neighbour if legal[0] else None)

    def seconds(self, regions: Sequence[float]) -> float:
        return sum(regions[member.number] for member in self.members)


def cases_of(prepared: Prepared, machine: Machine) -> list[Case]:
    """A case has one graph, and so one embedding, whatever the target."""
    groups: dict[str, tuple[Graph, list[Subgraph]]] = {}
    # What the function computes into an array is not there yet. Old indices are a fair guess.
    written = walk.written(prepared.program.body)
    samples = {
        name: _blank(value) if name in written else value
        for name, value in prepared.samples.items()
    }
    for subgraph in prepared.subgraphs:
        graph = encode(subgraph, replace(machine, device=None), samples)
        groups.setdefault(graph.key, (graph, []))[1].append(subgraph)
    return [
        Case(graph, _label(prepared.name, members[0]), tuple(members), prepared, machine)
        for graph, members in groups.values()
    ]


def _blank(value: object) -> object:
    """An array of floats becomes one of the same shape that has nothing to read."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.empty(value.shape, "V0")
    return value


def _label(function: str, subgraph: Subgraph) -> str:
    lines = [span.line for span in subgraph.spans if span.line]
    return f"{function}:{lines[0]}" if lines else function


def bodies_of(cases: Sequence[Case], candidates: Sequence[Candidate]) -> list[Body]:
    """One body for each subgraph, from one candidate for each case."""
    return _by_subgraph(cases, [candidate.bodies for candidate in candidates])


def choices_of(cases: Sequence[Case], candidates: Sequence[Candidate]) -> list[Choice]:
    choices = [[Choice(recipe, one.neighbour) for recipe in one.recipes] for one in candidates]
    return _by_subgraph(cases, choices)


def _by_subgraph(cases: Sequence[Case], values: Sequence[Sequence[T]]) -> list[T]:
    numbered = {
        member.number: value
        for case, of_case in zip(cases, values, strict=True)
        for member, value in zip(case.members, of_case, strict=True)
    }
    return [numbered[number] for number in range(len(numbered))]
