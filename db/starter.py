"""The records that ship in the package, so that a first run already has neighbours.

The file is a JSON list with a header and then one case a line, so that a look-up parses only its
neighbours. They are never copied into the user's database.
"""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tuner.db.errors import DatabaseError
from tuner.db.records import (
    CaseRecord,
    MachineRecord,
    MeasurementRecord,
    RecipeRecord,
    Records,
    SubgraphRecord,
    Timing,
    VectorTable,
)

PATH = Path(__file__).with_name("starter.json.gz")
VERSION = 2

Keyed = TypeVar("Keyed", MachineRecord, SubgraphRecord, CaseRecord, RecipeRecord, MeasurementRecord)

_SEPARATOR = ",\n"


class Starter:
    """Answers a look-up's queries as a `Database` does. A file that does not exist is empty."""

    def __init__(self, path: Path = PATH) -> None:
        self._name = str(path)
        with self._parsing():
            try:
                text = gzip.decompress(path.read_bytes()).decode()
            except FileNotFoundError:
                text = _text(Records(), "", {})
            first, *lines = text.removeprefix("[").removesuffix("]\n").split(_SEPARATOR)
            self._header: dict[str, Any] = json.loads(first)
            if (version := self._header["version"]) != VERSION:
                raise DatabaseError(
                    self._name, f"starter records of version {version!r}, not {VERSION}"
                )
            self._lines = dict(zip(self._header["cases"], lines, strict=True))
            self._recipes = [RecipeRecord(*row) for row in self._header["recipes"]]
            self._machines = [MachineRecord(*row) for row in self._header["machines"]]
        self._parsed: dict[str, tuple[SubgraphRecord, CaseRecord, list[MeasurementRecord]]] = {}

    def vectors(self, encoder: str) -> VectorTable | None:
        """None unless the file has this encoder's."""
        with self._parsing():
            if encoder != self._header["encoder"]:
                return None
            vectors = self._header["vectors"]
            return VectorTable(tuple(vectors), np.array(list(vectors.values()), np.float32))

    def keys(self) -> list[str]:
        return list(self._lines)

    def cases(self, keys: Iterable[str] | None = None) -> dict[str, CaseRecord]:
        wanted = self._lines if keys is None else keys
        return {key: self._case(key)[1] for key in wanted if key in self._lines}

    def recipes(self, keys: Iterable[str]) -> dict[str, RecipeRecord]:
        wanted = set(keys)
        return {recipe.key: recipe for recipe in self._recipes if recipe.key in wanted}

    def timings(self, cases: Iterable[str], target: str) -> list[Timing]:
        found = (one for key in self.cases(cases) for one in self._case(key)[2])
        return [timing for one in found if one.target == target and (timing := one.timing)]

    def records(self) -> Records:
        parts = [self._case(key) for key in self._lines]
        return Records(
            tuple(self._machines),
            tuple(dict.fromkeys(subgraph for subgraph, _, _ in parts)),
            tuple(case for _, case, _ in parts),
            tuple(self._recipes),
            tuple(one for _, _, measurements in parts for one in measurements),
        )

    def _case(self, key: str) -> tuple[SubgraphRecord, CaseRecord, list[MeasurementRecord]]:
        if key not in self._parsed:
            with self._parsing():
                label, family, subgraph, text, graph, rows = json.loads(self._lines[key])
                measurements = [
                    MeasurementRecord(key, self._recipes[r].key, self._machines[m].key, *rest)
                    for r, m, *rest in rows
                ]
                case = CaseRecord(key, subgraph, label, family, "starter", graph)
                self._parsed[key] = SubgraphRecord(subgraph, text), case, measurements
        return self._parsed[key]

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, LookupError, TypeError, ValueError) as error:
            raise DatabaseError(self._name, f"unreadable starter records ({error})") from error


def read(path: Path = PATH) -> Records:
    """All of the records. Every case has the origin "starter"."""
    return Starter(path).records()


def rounded(records: Records) -> Records:
    """The records without the digits that mean nothing, and would double the file."""

    def short(value: float | None, digits: int) -> float | None:
        return value and float(f"{value:.{digits}g}")

    measurements = (
        replace(one, seconds=short(one.seconds, 6), spread=short(one.spread, 2))
        for one in records.measurements
    )
    return replace(records, measurements=tuple(measurements))


def write(
    records: Records,
    path: Path = PATH,
    encoder: str = "",
    vectors: Mapping[str, Sequence[float]] | None = None,
) -> None:
    """Replace the file. The same records give the same bytes, whatever their order.

    `vectors` are the cases' embeddings under that `encoder`, which spare a first call making them.
    """
    try:
        text = _text(records, encoder, vectors or {})
    except KeyError as error:
        raise ValueError(f"the records refer to {error}, which is not among them") from error
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(gzip.compress(text.encode(), mtime=0))
        partial.replace(path)
    except OSError as error:
        raise DatabaseError(str(path), f"cannot be written: {error.strerror}") from error


def _text(records: Records, encoder: str, vectors: Mapping[str, Sequence[float]]) -> str:
    machines, recipes = _ordered(records.machines), _ordered(records.recipes)
    machine, recipe = _positions(machines), _positions(recipes)
    texts = {subgraph.key: subgraph.text for subgraph in records.subgraphs}
    # Side by side, the sizes of one subgraph compress well.
    cases = sorted(_ordered(records.cases), key=lambda case: (case.family, case.subgraph))
    rows: dict[str, list[tuple[Any, ...]]] = {case.key: [] for case in cases}
    for one in sorted(_ordered(records.measurements), key=lambda one: (one.recipe, one.machine)):
        rows[one.case].append((recipe[one.recipe], machine[one.machine], *astuple(one)[3:]))
    header = {
        "version": VERSION,
        "machines": [astuple(one) for one in machines],
        "recipes": [astuple(one) for one in recipes],
        "cases": [case.key for case in cases],
        "encoder": encoder,
        "vectors": {key: [round(x, 4) for x in vectors[key]] for key in sorted(vectors)},
    }
    lines = (
        (c.label, c.family, c.subgraph, texts[c.subgraph], c.graph, rows[c.key]) for c in cases
    )
    parts = (
        json.dumps(part, separators=(",", ":"), default=lambda number: number.item())
        for part in (header, *lines)
    )
    return f"[{_SEPARATOR.join(parts)}]\n"


def _ordered(records: Iterable[Keyed]) -> list[Keyed]:
    by_key = {record.key: record for record in records}
    return [by_key[key] for key in sorted(by_key)]


def _positions(records: list[Keyed]) -> dict[str, int]:
    return {record.key: position for position, record in enumerate(records)}
