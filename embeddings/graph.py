"""A subgraph, at the sizes and data of one call, as a graph of loops, statements and arrays."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import compress, pairwise
from typing import Any, TypeAlias

from tuner.embeddings import features
from tuner.embeddings.accesses import STRIDES
from tuner.embeddings.features import FEATURE_VERSION, Row, Use
from tuner.embeddings.survey import Loop, Statement, Survey, survey
from tuner.transforms import walk
from tuner.transforms.ir import Alloc
from tuner.transforms.machine import Machine
from tuner.transforms.subgraph import Subgraph

EDGES = (
    *("nests", "precedes"),  # from a loop to what is directly in it, and from each to the next
    *("reads", "writes", "accumulates"),  # from a statement to an array
    *STRIDES,  # from a loop to an array, for each stride with which it moves through it
    *("reduces", "carries"),  # from a loop to an array that may keep it from being parallel
)

Edge: TypeAlias = tuple[int, int, int]
"""A position in `EDGES`, a source and a target. Nodes count loops, then statements, then arrays."""

_Path: TypeAlias = tuple[tuple[Loop, str], ...]
"""Nested loops with their kinds, outermost first."""

JSON_START = f'{{"version":{FEATURE_VERSION},'
"""How the text of a graph with this version's features begins."""

_LARGEST_FEATURE = 1e4
_RARE = 0.12


@dataclass(frozen=True, slots=True)
class Graph:
    """The encoder's input. The columns of its rows are named in `features`.

    `key` identifies a case: the subgraph, with its sizes to a power of two and the coarse shape of
    its index data and branches. `work` estimates the operations of one execution, of which a call
    makes about `executions`. `roles` gives the node of the loop that has each role.
    """

    key: str
    work: float
    executions: float
    summary: Row
    loops: tuple[Row, ...]
    statements: tuple[Row, ...]
    arrays: tuple[Row, ...]
    edges: tuple[Edge, ...]
    roles: tuple[tuple[str, int], ...]

    @property
    def steps(self) -> frozenset[str]:
        """Those of `features.STEPS` that apply."""
        return frozenset(compress(features.STEPS, self.summary[-len(features.STEPS) :]))

    def feature(self, name: str) -> float:
        """One of `features.SUMMARY`."""
        return self.summary[features.SUMMARY.index(name)]

    def to_json(self) -> str:
        content = {field.name: _compact(getattr(self, field.name)) for field in fields(self)}
        return json.dumps({"version": FEATURE_VERSION, **content}, separators=(",", ":"))

    @staticmethod
    def from_json(text: str) -> Graph:
        """Raises ValueError if the text is malformed, or has another version's features."""
        try:
            return _read(json.loads(text))
        except KeyError as error:
            raise ValueError(f"cannot read a stored graph: it lacks {error}") from error
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"cannot read a stored graph: {error}") from error


def _compact(value: object) -> object:
    if isinstance(value, tuple):
        return [_compact(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _read(content: Any) -> Graph:
    if content["version"] != FEATURE_VERSION:
        raise ValueError(f"its features are version {content['version']}, not {FEATURE_VERSION}")
    loops = tuple(_read_row(row, features.LOOP) for row in content["loops"])
    statements = tuple(_read_row(row, features.STATEMENT) for row in content["statements"])
    arrays = tuple(_read_row(row, features.ARRAY) for row in content["arrays"])
    nodes = len(loops) + len(statements) + len(arrays)
    return Graph(
        key=_read_name(content["key"]),
        work=_read_number(content["work"], 0, 1e300),
        executions=_read_number(content["executions"], 0, 1e300),
        summary=_read_row(content["summary"], features.SUMMARY),
        loops=loops,
        statements=statements,
        arrays=arrays,
        edges=tuple(
            (_read_position(kind, len(EDGES)), _read_position(a, nodes), _read_position(b, nodes))
            for kind, a, b in content["edges"]
        ),
        roles=tuple(
            (_read_name(role), _read_position(loop, len(loops))) for role, loop in content["roles"]
        ),
    )


def _read_row(row: Any, names: Sequence[str]) -> Row:
    if len(row) != len(names):
        raise ValueError(f"a row has {len(row)} features, not {len(names)}")
    return tuple(_read_number(value, -_LARGEST_FEATURE, _LARGEST_FEATURE) for value in row)


def _read_number(value: object, least: float, most: float) -> float:
    if not isinstance(value, int | float) or not least <= value <= most:
        raise ValueError(f"{value!r} is not a number from {least:g} to {most:g}")
    return float(value)


def _read_position(value: object, count: int) -> int:
    if not isinstance(value, int) or not 0 <= value < count:
        raise ValueError(f"{value!r} is not a position among {count}")
    return value


def _read_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r} is not a name")
    return value


def encode(subgraph: Subgraph, machine: Machine, samples: Mapping[str, object]) -> Graph:
    """The graph of the subgraph once it is fused, which is what most steps are given.

    `samples` are one call's numbers and arrays, by their IR names. Any may be missing.
    """
    fused, analysis, roles = _analysed(subgraph, machine)
    surveyed = survey(fused, machine, samples)
    placed = list(_placed(surveyed.body, (), analysis.kinds))
    loops = [(p, tuple(kind for _, kind in path)) for p, path in placed if isinstance(p, Loop)]
    statements = [(part, path) for part, path in placed if isinstance(part, Statement)]
    uses = features.uses_within(surveyed.body)
    arrays = _by_array(uses)
    work, runs = surveyed.work, sum(runs for _, runs in uses)
    # Where one axis has several loops, the heaviest stands for it.
    by_work = sorted(enumerate(loops), key=lambda entry: entry[1][0].work)
    axes = {loop.axis: node for node, (loop, _) in by_work}

    def marks(loop: Loop) -> list[str]:
        return [mark for mark, marked in analysis.marks.items() if loop.axis in marked]

    return Graph(
        key=_case_key(subgraph, surveyed),
        work=float(round(work)),
        executions=float(round(surveyed.executions)),
        summary=features.summary_row(surveyed, analysis, machine),
        loops=tuple(features.loop_row(x, kinds, marks(x), work, machine) for x, kinds in loops),
        statements=tuple(features.statement_row(s, path, work) for s, path in statements),
        arrays=tuple(
            features.array_row(of_array, runs, name in analysis.local, machine)
            for name, of_array in arrays.items()
        ),
        edges=_edges(surveyed, loops, [statement for statement, _ in statements], list(arrays)),
        roles=tuple(sorted((role, axes[axis]) for role, axis in roles.items() if axis in axes)),
    )


def _analysed(
    subgraph: Subgraph, machine: Machine
) -> tuple[Subgraph, features.Analysis, dict[str, str]]:
    """The fused subgraph, what is known of it, and the axis that has each role."""
    # Only encoding needs dependence analysis: stored graphs are read and embedded without isl.
    from tuner.embeddings.probes import probe
    from tuner.transforms.loops import loops_in
    from tuner.transforms.roles import loop_kinds, roles

    probed = probe(subgraph, machine)
    fused = probed.fused
    marks = {role: probed.roles.get(role, frozenset()) for role in ("free", "next", "unit")}
    analysis = features.Analysis(
        math=subgraph.math,
        steps=probed.steps,
        kinds=loop_kinds(fused),
        marks=marks | {f"lanes_{role}": axes for role, axes in probed.lanes.items()},
        local={s.buffer.name for s in walk.statements(fused.body) if isinstance(s, Alloc)},
        fused_away=max(len(loops_in(subgraph.body)) - len(loops_in(fused.body)), 0),
    )
    return fused, analysis, roles(fused)


def _placed(
    body: Sequence[Loop | Statement], outer: _Path, kinds: Mapping[str, str]
) -> Iterator[tuple[Loop | Statement, _Path]]:
    """Each part with the loops around it, a loop itself included."""
    for part in body:
        if isinstance(part, Loop):
            inner = (*outer, (part, kinds.get(part.axis, "serial") if part.axis else "serial"))
            yield part, inner
            yield from _placed(part.body, inner, kinds)
        else:
            yield part, outer


def _by_array(uses: Sequence[Use]) -> dict[str, list[Use]]:
    arrays: dict[str, list[Use]] = {}
    for use in uses:
        arrays.setdefault(use[0].buffer.name, []).append(use)
    return arrays


def _edges(
    surveyed: Survey,
    loops: Sequence[tuple[Loop, tuple[str, ...]]],
    statements: Sequence[Statement],
    arrays: Sequence[str],
) -> tuple[Edge, ...]:
    # By identity, since two loops may be equal in every field.
    part_nodes = {id(p): n for n, p in enumerate([*(loop for loop, _ in loops), *statements])}
    array_nodes = {name: node for node, name in enumerate(arrays, len(part_nodes))}
    edges: set[tuple[str, int, int]] = set()
    for body in (surveyed.body, *(loop.body for loop, _ in loops)):
        edges.update(("precedes", part_nodes[id(a)], part_nodes[id(b)]) for a, b in pairwise(body))
    for node, statement in enumerate(statements, len(loops)):
        edges.update((use.mode, node, array_nodes[use.buffer.name]) for use in statement.accesses)
    for node, (loop, kinds) in enumerate(loops):
        edges.update(("nests", node, part_nodes[id(part)]) for part in loop.body)
        for name, uses in _by_array(features.uses_within(loop.body)).items():
            links = _links(uses, len(kinds) - 1, kinds[-1])
            edges.update((link, node, array_nodes[name]) for link in links)
    return tuple(sorted((EDGES.index(kind), source, target) for kind, source, target in edges))


def _links(uses: Sequence[Use], depth: int, kind: str) -> set[str]:
    """The edges from one loop to one array."""
    strides: set[str] = {access.strides[depth] for access, _ in uses}
    modes = {access.mode for access, _ in uses}
    revisited = bool(strides & {"zero", "indirect"})
    if kind != "parallel" and modes == {"accumulates"} and revisited:
        return strides | {"reduces"}
    if kind == "serial" and modes != {"reads"} and (revisited or "reads" in modes):
        return strides | {"carries"}
    return strides


def _case_key(subgraph: Subgraph, surveyed: Survey) -> str:
    coarse = [
        [round(math.log2(1 + part.trips)), round(math.log2(1 + part.variation)), part.skew > 1.5]
        if isinstance(part, Loop)
        else [part.taken < _RARE, *(round(2 * access.irregularity) for access in part.accesses)]
        for part in features.parts_within(surveyed.body)
    ]
    return hashlib.sha256(json.dumps([subgraph.key, coarse]).encode()).hexdigest()[:32]
