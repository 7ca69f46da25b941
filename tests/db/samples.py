"""Small records for the database's tests."""

from dataclasses import replace

import numpy as np

from tuner.db.records import (
    CaseRecord,
    EmbeddingRecord,
    MachineRecord,
    MeasurementRecord,
    PlanEntry,
    RecipeRecord,
    Records,
    SubgraphRecord,
    TuningRecord,
)

KEY = ("program", "safe", "cpu")


def case(key="a", origin="build"):
    return CaseRecord(key, "nest", f"wärme:{key}", "wärme", origin, '{"nodes": []}')


def measurement(seconds=0.1, **changes):
    base = MeasurementRecord("a", "tiled", "machine", "safe", "cpu", 2, "ok", 1.0, 3, 0.02)
    return replace(base, seconds=seconds, **changes)


def embedding(key="a", encoder="v1", start=0.0, roles=("outer", "unit")):
    loops = np.arange(3 * len(roles), dtype=np.float32).reshape(len(roles), 3)
    return EmbeddingRecord(key, encoder, np.arange(4, dtype=np.float32) + start, roles, loops)


def tuning(**changes):
    base = TuningRecord(
        program="program",
        size_class=33,
        machine="machine",
        math="safe",
        target="cpu",
        size_bytes=1 << 33,
        function="wärme",
        winner="tuned",
        plan=(PlanEntry("nest", '{"steps": []}', "blur:3"), PlanEntry("other", "{}")),
        source="void f(void) {}",
        original_seconds=1.0,
        tuned_seconds=0.1,
        trials=20,
        neighbour="blur:3",
    )
    return replace(base, **changes)


RECORDS = Records(
    (MachineRecord("machine", '{"cores": 2}'),),
    (SubgraphRecord("nest", "for i in range(n): ..."),),
    (case("a"), case("b", "user")),
    (RecipeRecord("plain", "{}"), RecipeRecord("tiled", '{"steps": ["tile"]}')),
    (
        measurement(0.1),
        measurement(0.3, recipe="plain"),
        measurement(None, status="crashed", spread=None),
        measurement(0.2, case="b", math="fast"),
    ),
)
