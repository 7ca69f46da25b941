"""Recipes: tuples of steps, their stored form, and their replay on a subgraph."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeAlias

from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Body
from tuner.transforms.machine import Machine
from tuner.transforms.steps import STEPS, Step
from tuner.transforms.steps.finish import finish
from tuner.transforms.steps.gpu.mapping import mapped
from tuner.transforms.steps.schedule import Schedule
from tuner.transforms.subgraph import Subgraph

Recipe: TypeAlias = tuple[Step, ...]

VERSION = 1
_MOST_STEPS = 24
_BY_NAME: dict[str, Any] = {kind.name: kind for kind in STEPS}


def apply(recipe: Recipe, subgraph: Subgraph, machine: Machine) -> Body:
    """The subgraph's statements under the recipe. Raises `IllegalStep` at the first refusal."""
    schedule = Schedule.start(subgraph, machine)
    for step in recipe:
        schedule = schedule.then(step)
    return _finished(schedule)


def adapt(recipe: Recipe, subgraph: Subgraph, machine: Machine) -> tuple[Recipe, Body]:
    """The steps of the recipe that are accepted here, and the statements under them."""
    steps, schedule = accepted(recipe, subgraph, machine)
    return steps, _finished(schedule)


def _finished(schedule: Schedule) -> Body:
    """For a device, nests become kernels under any recipe, so that arrays stay where they are."""
    if device := schedule.machine.device:
        return mapped(schedule.body, schedule.scope, device, schedule.mappings)
    return finish(schedule.body, schedule.scope)


def accepted(recipe: Recipe, subgraph: Subgraph, machine: Machine) -> tuple[Recipe, Schedule]:
    schedule, steps = Schedule.start(subgraph, machine), []
    for step in recipe:
        try:
            schedule = schedule.then(step)
        except IllegalStep:
            continue
        steps.append(step)
    return tuple(steps), schedule


def _parameters(step: Any) -> dict[str, Any]:
    return {field.name: getattr(step, field.name) for field in fields(step)}


def to_json(recipe: Recipe) -> str:
    steps = [{"step": step.name, **_parameters(step)} for step in recipe]
    return json.dumps({"version": VERSION, "steps": steps}, separators=(",", ":"))


def from_json(text: str) -> Recipe:
    """Reads what `to_json` wrote. Raises `ValueError` for anything else."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError("the recipe is nested too deeply") from None
    if not isinstance(document, dict) or document.keys() != {"version", "steps"}:
        raise ValueError("a recipe is an object with a version and steps")
    version, steps = document["version"], document["steps"]
    if type(version) is not int or version != VERSION:
        raise ValueError(f"the recipe has version {version!r}; this release reads {VERSION}")
    if not isinstance(steps, list) or len(steps) > _MOST_STEPS:
        raise ValueError(f"a recipe has a list of at most {_MOST_STEPS} steps")
    return tuple(map(_step, steps))


def _step(record: object) -> Step:
    if not isinstance(record, dict) or str(record.get("step")) not in _BY_NAME:
        raise ValueError(f"{record!r} is not a known step")
    kind = _BY_NAME[record["step"]]
    expected = [field.name for field in fields(kind)]
    if record.keys() != {"step", *expected}:
        raise ValueError(f"the parameters of {kind.name} are {expected}")
    step: Step = kind(*(record[name] for name in expected))
    return step


def digest(recipe: Recipe) -> str:
    return hashlib.sha256(to_json(recipe).encode()).hexdigest()[:32]


def describe(recipe: Recipe) -> str:
    return "; ".join(step.describe() for step in recipe) or "plain loops"


def roles_used(recipe: Recipe) -> set[str]:
    return {getattr(step, field) for step in recipe for field in step.role_fields}


def rename_roles(recipe: Recipe, mapping: Mapping[str, str]) -> Recipe:
    """The recipe with other roles. Those that `mapping` lacks stay."""

    def renamed(step: Step) -> Step:
        values = _parameters(step)
        values.update((f, mapping.get(values[f], values[f])) for f in step.role_fields)
        return type(step)(**values)

    return tuple(map(renamed, recipe))
