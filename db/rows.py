"""Records to table rows, and back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tuner.db.records import EmbeddingRecord, MeasurementRecord, PlanEntry, Record, TuningRecord

Row: TypeAlias = Mapping[Any, Any]

_FLOAT = np.dtype("<f4")


def to_row(record: Record) -> Row:
    row = {field.name: _plain(getattr(record, field.name)) for field in fields(record)}
    match record:
        case EmbeddingRecord():
            row["vector"] = record.vector.astype(_FLOAT).tobytes()
            row["roles"] = json.dumps(record.roles)
            row["loop_width"] = record.loops.shape[1]
            row["loops"] = record.loops.astype(_FLOAT).tobytes()
        case MeasurementRecord():
            row["key"] = record.key
        case TuningRecord():
            row["plan"] = json.dumps([asdict(entry) for entry in record.plan])
            row["stamp"] = record.stamp
    return row


def to_embedding(row: Row) -> EmbeddingRecord:
    roles = tuple(json.loads(row["roles"]))
    loops = _floats(row["loops"]).reshape(len(roles), row["loop_width"])
    return EmbeddingRecord(row["case"], row["encoder"], _floats(row["vector"]), roles, loops)


def to_measurement(row: Row) -> MeasurementRecord:
    return MeasurementRecord(**{name: value for name, value in row.items() if name != "key"})


def to_tuning(row: Row) -> TuningRecord:
    plan = tuple(PlanEntry(**entry) for entry in json.loads(row["plan"]))
    if not all(isinstance(entry.subgraph, str) and isinstance(entry.recipe, str) for entry in plan):
        raise ValueError("a plan's subgraphs and recipes must be text")
    rest = {name: value for name, value in row.items() if name not in ("plan", "stamp")}
    return TuningRecord(plan=plan, **rest)


def to_matrix(vectors: Sequence[bytes]) -> NDArray[np.float32]:
    widths = {len(vector) // _FLOAT.itemsize for vector in vectors}
    if len(widths) > 1:
        raise ValueError(f"one encoder's vectors have the widths {sorted(widths)}")
    return _floats(b"".join(vectors)).reshape(len(vectors), max(widths, default=0))


def _floats(data: bytes) -> NDArray[np.float32]:
    return np.frombuffer(data, _FLOAT).astype(np.float32)


def _plain(value: object) -> object:
    # sqlite3 would store a NumPy integer as its raw bytes.
    return value.item() if isinstance(value, np.generic) else value
