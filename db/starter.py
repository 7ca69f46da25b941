"""The records that ship in the package, so that a first run already has neighbours.

They are read into memory, and never copied into the user's database.
"""

import gzip
import json
import zlib
from collections.abc import Iterable
from dataclasses import astuple
from pathlib import Path
from typing import Any, TypeVar

from tuner.db.errors import DatabaseError
from tuner.db.records import (
    CaseRecord,
    MachineRecord,
    MeasurementRecord,
    RecipeRecord,
    Records,
    SubgraphRecord,
)

PATH = Path(__file__).with_name("starter.json.gz")
VERSION = 1

Keyed = TypeVar("Keyed", MachineRecord, SubgraphRecord, CaseRecord, RecipeRecord, MeasurementRecord)


def read(path: Path = PATH) -> Records:
    """Read starter records; a file that does not exist holds none."""
    try:
        content = json.loads(gzip.decompress(path.read_bytes()))
        if content["version"] != VERSION:
            raise DatabaseError(
                str(path), f"starter records of version {content['version']!r}, not {VERSION}"
            )
        return _decode(content)
    except FileNotFoundError:
        return Records()
    except (OSError, EOFError, zlib.error, LookupError, TypeError, ValueError) as error:
        raise DatabaseError(str(path), f"unreadable starter records ({error})") from error


def write(records: Records, path: Path = PATH) -> None:
    """Replace the file. The same records give the same bytes, whatever their order.

    Every case is read back with the origin "starter".
    """
    try:
        text = json.dumps(_encode(records), separators=(",", ":"), default=lambda n: n.item())
    except KeyError as error:
        raise ValueError(f"the records refer to {error}, which is not among them") from error
    partial = path.with_name(path.name + ".partial")
    try:
        partial.write_bytes(gzip.compress(text.encode(), mtime=0))
        partial.replace(path)
    except OSError as error:
        raise DatabaseError(str(path), f"cannot be written: {error.strerror}") from error


def _encode(records: Records) -> dict[str, object]:
    machines, subgraphs = _ordered(records.machines), _ordered(records.subgraphs)
    cases, recipes = _ordered(records.cases), _ordered(records.recipes)
    machine, subgraph = _positions(machines), _positions(subgraphs)
    case, recipe = _positions(cases), _positions(recipes)
    measurements = [
        (case[one.case], recipe[one.recipe], machine[one.machine], *astuple(one)[3:])
        for one in _ordered(records.measurements)
    ]
    return {
        "version": VERSION,
        "machines": [astuple(one) for one in machines],
        "subgraphs": [astuple(one) for one in subgraphs],
        "cases": [(c.key, subgraph[c.subgraph], c.label, c.family, c.graph) for c in cases],
        "recipes": [astuple(one) for one in recipes],
        "measurements": sorted(measurements, key=lambda row: row[:3]),
    }


def _decode(content: dict[str, Any]) -> Records:
    machines = tuple(MachineRecord(*row) for row in content["machines"])
    subgraphs = tuple(SubgraphRecord(*row) for row in content["subgraphs"])
    recipes = tuple(RecipeRecord(*row) for row in content["recipes"])
    cases = tuple(
        CaseRecord(key, subgraphs[subgraph].key, label, family, "starter", graph)
        for key, subgraph, label, family, graph in content["cases"]
    )
    measurements = tuple(
        MeasurementRecord(cases[case].key, recipes[recipe].key, machines[machine].key, *rest)
        for case, recipe, machine, *rest in content["measurements"]
    )
    return Records(machines, subgraphs, cases, recipes, measurements)


def _ordered(records: Iterable[Keyed]) -> list[Keyed]:
    by_key = {record.key: record for record in records}
    return [by_key[key] for key in sorted(by_key)]


def _positions(records: list[Keyed]) -> dict[str, int]:
    return {record.key: position for position, record in enumerate(records)}
