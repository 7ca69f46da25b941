"""The results of `tune DIR`, as a table or as JSON."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from tuner.cli.discovery import PREFIX, Findings, Lead
from tuner.cli.terminal import console, shown
from tuner.reports.quantities import duration
from tuner.runtime import targets
from tuner.search.tuning import Outcome

_MOST_LEADS = 10
_FAILURES = {
    "wrong": "gave a wrong result",
    "crashed": "crashed",
    "timeout": "ran out of time",
    "out_of_memory": "ran out of memory",
    "compile_error": "did not compile",
}


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    outcome: Outcome

    @property
    def status(self) -> str:
        return "failed" if self.outcome.tuned_seconds is None else self.outcome.winner


def summary(outcome: Outcome) -> str:
    """One function's result on a line, for as soon as it is known."""
    if outcome.tuned_seconds is None:
        return f"error: {outcome.function}: {outcome.note}"
    tuned, original = duration(outcome.tuned_seconds), duration(outcome.original_seconds)
    if outcome.original_seconds is None:
        line = f"{tuned}; the original is {outcome.note}"
    elif outcome.winner == "original":
        line = f"the original stays ({original} against {tuned})"
    else:
        line = f"{original} -> {tuned}"
    if outcome.device:
        moving = duration(outcome.transfer_seconds)
        line += f"; on {targets.name_of(outcome.device)}, with {moving} of transfers"
    if outcome.placement:
        line += f"; it stays on the CPU: {outcome.placement}"
    rejected = ", ".join(f"{n} {_FAILURES[status]}" for status, n in outcome.failures.items())
    return f"{outcome.function}: {line}" + (
        f"; candidates rejected: {rejected}" if rejected else ""
    )


def print_table(rows: Sequence[Row], leads: Sequence[Lead]) -> None:
    out = console(sys.stdout)
    if leads:
        out.print(f"Not tuned: add an {PREFIX}NAME() that returns the arguments, or use --run.")
        for lead in leads[:_MOST_LEADS]:
            out.print(f"  {shown(lead.path)}:{lead.line}: {lead.function}", soft_wrap=True)
        if len(leads) > _MOST_LEADS:
            out.print(f"  and {len(leads) - _MOST_LEADS} more (--json lists them all)")
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("function", overflow="fold")
    for heading in ("original", "tuned", "speed-up", "trials"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("recipe from", overflow="fold")
    uses = Counter(row.outcome.function for row in rows)
    for row in rows:
        name = row.outcome.function
        cells = [name if uses[name] == 1 else f"{shown(row.path)}:{name}", *_cells(row)]
        table.add_row(*map(Text, cells))
    out.print()
    out.print(table)


def _cells(row: Row) -> list[str]:
    outcome = row.outcome
    if row.status == "failed":
        return ["-", "failed", "-", "-", "-"]
    original = outcome.original_seconds
    return [
        "not timed" if original is None else duration(original),
        duration(outcome.tuned_seconds),
        "-" if outcome.speedup is None else f"{outcome.speedup:.1f}x",
        str(outcome.trials),
        "(the original stays)" if row.status == "original" else outcome.neighbour or "-",
    ]


def print_json(rows: Sequence[Row], findings: Findings) -> None:
    functions = [
        {
            "function": row.outcome.function,
            "file": shown(row.path),
            "status": row.status,
            "original_seconds": row.outcome.original_seconds,
            "tuned_seconds": row.outcome.tuned_seconds,
            "speedup": row.outcome.speedup,
            "trials": row.outcome.trials,
            "neighbour": row.outcome.neighbour,
            "rejected": dict(row.outcome.failures),
            "target": targets.filed_under(row.outcome.device),
            "device": row.outcome.device and row.outcome.device.name,
            "transfer_seconds": row.outcome.device and row.outcome.transfer_seconds,
            "stays_on_cpu": row.outcome.placement or None,
            "note": row.outcome.note or None,
        }
        for row in rows
    ]
    leads = [
        {"function": x.function, "file": shown(x.path), "line": x.line} for x in findings.leads
    ]
    content = {"functions": functions, "without_example": leads, "errors": findings.problems}
    print(json.dumps(content, indent=2))
