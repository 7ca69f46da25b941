"""A finished plan: to read, to save, to export, and to apply."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from tuner.reports.quantities import duration, size
from tuner.runtime.identity import digest
from tuner.shard import groups, links
from tuner.shard.errors import ShardError
from tuner.shard.folding import Block, Network
from tuner.shard.hardware import Hardware
from tuner.shard.layouts import Layout, Split
from tuner.shard.links import Link
from tuner.shard.schedules import Step, schedule_of
from tuner.shard.search import Found
from tuner.shard.styles import styles_of

Model = TypeVar("Model", bound=nn.Module)

VERSION = 1


@dataclass(frozen=True, slots=True)
class Effort:
    """What planning took. `seeded` counts the searches that began from a stored block."""

    tracing_seconds: float
    search_seconds: float
    blocks: int
    distinct_blocks: int
    partial_plans: int
    seeded: int


@dataclass(frozen=True, slots=True)
class Row:
    """One product with a weight."""

    module: str
    layout: str
    weight_bytes: int


@dataclass(frozen=True, slots=True)
class Plan:
    """`seconds`, `traffic` (bytes sent) and `collectives` are predicted for one training step, and
    `memory` and `traffic` for each device. `mesh` is `(data, tensor)`."""

    mesh: tuple[int, int]
    seconds: float
    memory: int
    traffic: int
    collectives: dict[str, int]
    memory_limit: int | None
    rows: tuple[Row, ...]
    hardware: Hardware
    effort: Effort = field(compare=False)
    _weights: dict[str, tuple[tuple[int, ...], Layout]] = field(repr=False)
    _graph: str = field(repr=False)
    _pins: dict[str, str] = field(repr=False)
    _choices: tuple[tuple[int, ...], ...] = field(repr=False)
    _styles: dict[str, str | None] = field(repr=False)

    @property
    def layouts(self) -> dict[str, str]:
        """By module."""
        return {row.module: row.layout for row in self.rows}

    def apply(self, model: Model) -> Model:
        """Splits the model's weights, in place, and gives it. Every rank must call it."""
        from tuner.shard.applying import apply

        apply(self, model)
        return model

    def tp_plan(self) -> dict[str, str]:
        """For Hugging Face's `from_pretrained`. Raises `ShardError` for what it cannot express."""
        if self.mesh[0] > 1:
            raise ShardError("a tp_plan has no data axis; plan for devices=(1, n)")
        found: dict[str, str] = {}
        for module, style in self._styles.items():
            if style is None:
                layout = self.layouts.get(module, "replicated")
                raise ShardError(f"a tp_plan has no style for {module} with the layout {layout!r}")
            if found.setdefault(name := _pattern(module), style) != style:
                raise ShardError(
                    f"a tp_plan has one style for all of {name}, and this plan has several"
                )
        return {name: style for name, style in found.items() if name}

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=1)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.to_json())

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Plan:
        try:
            return _from_json(json.loads(Path(path).read_bytes()))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise ShardError(f"{path} is no plan of this version: {error!r}") from error

    def __str__(self) -> str:
        table = [("module", "count", "layout", "weights on a device")]
        for name, rows in _by_pattern(self.rows).items():
            for layout in dict.fromkeys(row.layout for row in rows):
                own = [row for row in rows if row.layout == layout]
                held = size(sum(row.weight_bytes for row in own))
                table.append(
                    (name if len(rows) > 1 else rows[0].module, str(len(own)), layout, held)
                )
        widths = [max(len(line[k]) for line in table) for k in range(4)]
        limit = "" if self.memory_limit is None else f" of {size(self.memory_limit)}"
        counts = ", ".join(f"{n} {name}" for name, n in self.collectives.items()) or "none"
        return "\n".join(
            [
                f"A mesh of {self.mesh[0]} (data) by {self.mesh[1]} (tensor) devices.",
                *("  ".join(map(str.ljust, line, widths)).rstrip() for line in table),
                f"Predicted for a step: {duration(self.seconds)}.",
                f"On each device: {size(self.memory)}{limit} held, {size(self.traffic)} sent.",
                f"Collectives: {counts}.",
            ]
        )


def _pattern(module: str) -> str:
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "*", module)


def _by_pattern(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(_pattern(row.module), []).append(row)
    return found


def _from_json(given: dict[str, Any]) -> Plan:
    if (version := given.pop("version")) != VERSION:
        raise ValueError(f"version {version}")
    known = {k: Link(**v) for k, v in given["hardware"].items() if isinstance(v, dict)}
    weights = {
        name: (tuple(shape), "whole" if layout == "whole" else Split(*layout))
        for name, (shape, layout) in given["_weights"].items()
    }
    parts: dict[str, Any] = {
        "mesh": tuple(given["mesh"]),
        "rows": tuple(Row(**row) for row in given["rows"]),
        "hardware": Hardware(**given["hardware"] | known),
        "effort": Effort(**given["effort"]),
        "_weights": weights,
        "_choices": tuple(map(tuple, given["_choices"])),
    }
    return Plan(**given | parts)


def identity(network: Network) -> str:
    """Equal for graphs on which the same choices mean the same."""
    graph = network.graph
    ops = [graph.ops[k] for k in network.ops]
    read = [
        [
            (graph.values[v].shape, graph.values[v].dtype, graph.values[v].has_gradient)
            for v in op.inputs
        ]
        for op in ops
    ]
    return digest(
        [op.name for op in ops], read, network.codes.tobytes(), network.crossing.tobytes()
    )


def of(
    network: Network, blocks: Sequence[Block], found: Found, limit: int | None, effort: Effort
) -> Plan:
    choices = tuple(one.choices for one in found.chosen[: len(blocks)])
    schedule, mesh = schedule_of(network, blocks, found.setting, choices), found.setting.mesh
    used = [(one, move) for move in schedule.moves for one in move.collectives]
    weights = [value for value in network.graph.values if value.origin == "parameter"]
    products = [
        k for k, is_weighted in zip(network.ops, network.weighted, strict=True) if is_weighted
    ]
    return Plan(
        mesh,
        found.seconds,
        found.size,
        sum(links.sent(one, move.size, mesh[move.axis == "tensor"]) for one, move in used),
        dict(Counter(one for one, _ in used)),
        limit,
        tuple(_row(network, schedule.steps[k], mesh[1]) for k in products),
        found.setting.hardware,
        effort,
        {one.name: (one.shape, schedule.weights.get(one.name, "whole")) for one in weights},
        identity(network),
        {
            network.graph.ops[k].module: pin
            for k, pin in zip(network.ops, network.pins, strict=True)
            if pin
        },
        choices,
        styles_of(network, schedule),
    )


def _row(network: Network, step: Step, count: int) -> Row:
    op, values = step.rule.op, network.graph.values
    name = groups.name_of(step.rule, step.along_tensor, values)
    read = zip((values[value] for value in op.inputs), step.along_tensor, strict=False)
    held = (
        x.size // (count if isinstance(s, Split) else 1)
        for x, s in read
        if x.is_learned and not x.varies
    )
    return Row(op.module, name, sum(held))
