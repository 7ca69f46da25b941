"""Puts the tuned nests of a source file in place of the written ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from tuner.c import building, finding, hooks, kernels, parsing
from tuner.c.commands import Command
from tuner.c.finding import Found
from tuner.c.parsing import Parsed
from tuner.c.stored import Stored
from tuner.db import location

Tell = Callable[[str], None]


def tuned_nests(
    parsed: Parsed, stored: Mapping[str, Stored], db: location.Choice, tell: Tell
) -> Iterator[tuple[Found, str, str]]:
    """Each with the name of its entry point, and the C file that has it."""
    machine = kernels.machine_for(parsed.macros)
    for found in (one for function in finding.functions_of(parsed) for one in function.nests):
        if (known := stored.get(found.key)) is None:
            if any(one.function == found.function for one in stored.values()):
                tell(f"{parsed.path}: {found.name} has not been tuned in this form")
            continue
        if made := kernels.tuned(found, known, db, machine):
            tell(f"{parsed.path}: {found.name} is tuned (math={known.math})")
            yield found, *made
        else:
            tell(f"{parsed.path}: {found.name} has not been tuned on this machine")


def swap(
    command: Command, likely: Mapping[str, tuple[location.Choice, Mapping[str, Stored]]], tell: Tell
) -> None:
    changes = []
    for source, (db, stored) in likely.items():
        parsed = parsing.parse(source, command)
        if nests := list(tuned_nests(parsed, stored, db, tell)):
            text = hooks.hooked(parsed.text, [(found, symbol) for found, symbol, _ in nests])
            changes.append(building.Change(parsed, text, list({text: None for *_, text in nests})))
    if changes:
        building.rebuild(command, changes)
