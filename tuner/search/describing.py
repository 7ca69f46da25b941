"""This machine and a function's cases as records, for a process that may have no database."""

from __future__ import annotations

import json
from dataclasses import asdict

from tuner.db.records import CaseRecord, MachineRecord, Origin, SubgraphRecord
from tuner.runtime import targets
from tuner.search.cases import Case
from tuner.transforms.machine import Device
from tuner.transforms.printer import show


def this_machine(device: Device | None = None) -> MachineRecord:
    description = json.dumps(asdict(targets.machine_with(device)), sort_keys=True)
    return MachineRecord(targets.key_of(device), description)


def case_records(case: Case, family: str, origin: Origin) -> tuple[SubgraphRecord, CaseRecord]:
    subgraph = case.members[0]
    return (
        SubgraphRecord(subgraph.key, show(subgraph.body)),
        CaseRecord(case.key, subgraph.key, case.label, family, origin, case.graph.to_json()),
    )


def executions(case: Case) -> float:
    """About how often one call runs the case."""
    return max(case.graph.executions, 1) * len(case.members)
