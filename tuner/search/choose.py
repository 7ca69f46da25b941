"""The plan for a call that may not search. It loads neither torch nor Optuna."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.db import DatabaseError, location
from tuner.pipeline import Choice, Plan, Prepared
from tuner.runtime import targets
from tuner.search.stored import LARGEST, nearest, stored_choices
from tuner.transforms import recipe as recipes
from tuner.transforms.machine import Machine
from tuner.transforms.subgraph import Subgraph
from tuner.transforms.templates import templates_for

if TYPE_CHECKING:
    from tuner.db.database import Database

REACH = 16
"""How many times larger or smaller a call may be for a guess about it to stand."""

_warned: set[str] = set()


def choose(prepared: Prepared, db: location.Choice = None) -> Plan:
    """The stored tuning of the nearest size, else what the neighbours predict."""
    try:
        with _existing(location.resolve(db)) as database:
            return _choose(prepared, database)
    except DatabaseError as error:
        warn_once(error.name, f"{error}; going on without it")
        return _choose(prepared, None)


def warn_once(subject: str, message: str) -> None:
    if subject not in _warned:
        _warned.add(subject)
        warnings.warn(message, RuntimeWarning, stacklevel=3)


@contextmanager
def _existing(place: location.Location) -> Iterator[Database | None]:
    from tuner.db.files import reading

    if isinstance(place, Path):
        with reading(place) as connection:
            absent = connection is None
        if absent:
            yield None
            return
    from tuner.db.database import Database

    with Database(place) as database:
        yield database


def _choose(prepared: Prepared, database: Database | None) -> Plan:
    size = prepared.size_bytes
    tunings = []
    if database is not None:
        target = targets.filed_under(prepared.device)
        tunings = database.tunings(prepared.key, None, prepared.program.math, target)
    machine = targets.serving({tuning.machine for tuning in tunings}, prepared.device)
    tunings = [tuning for tuning in tunings if tuning.machine == machine]
    usable = [tuning for tuning in tunings if stored_choices(tuning, prepared) is not None]
    lower, upper = 0, LARGEST
    if (found := nearest(usable, size)) is not None:
        tuning, (lower, upper) = found
        original_wins = tuning.winner == "original"
        # That the original is faster says little about a call of a very different size.
        start, end = around(tuning.size_bytes) if original_wins else (lower, upper)
        if size < start:
            upper = min(upper, start)
        elif size >= end:
            lower = max(lower, end)
        else:
            pairs = zip(stored_choices(tuning, prepared) or (), prepared.subgraphs, strict=True)
            choices = tuple(
                _legal(choice, subgraph, prepared.machine) for choice, subgraph in pairs
            )
            return Plan(choices, "stored", original_wins, (max(lower, start), min(upper, end)))
    start, end = around(size)
    return Plan(
        _predict(prepared, database), "predicted", False, (max(lower, start), min(upper, end))
    )


def around(size_bytes: int, factor: int = REACH) -> tuple[int, int]:
    return size_bytes // factor, min(max(size_bytes, 1) * factor, LARGEST)


def _legal(choice: Choice, subgraph: Subgraph, machine: Machine) -> Choice:
    recipe, _ = recipes.accepted(choice.recipe, subgraph, machine)
    return Choice(recipe, choice.neighbour if recipe else None)


def _predict(prepared: Prepared, database: Database | None) -> tuple[Choice, ...]:
    # Replaying a stored tuning should not pay for loading FAISS.
    from tuner.search.cases import cases_of
    from tuner.search.neighbours import Neighbourhood, load_encoder
    from tuner.search.transfer import Advice

    advised: dict[int, Choice | None] = {}
    encoder = load_encoder(None if database is None else database.location)
    if encoder is not None and prepared.subgraphs:
        neighbourhood = Neighbourhood(encoder, database, prepared.device)
        for case in cases_of(prepared, prepared.machine):
            choice = Advice(neighbourhood, case).cautious()
            advised.update({member.number: choice for member in case.members})
    cautious = Choice(templates_for(prepared.machine)[0])
    return tuple(
        _legal(advised.get(subgraph.number) or cautious, subgraph, prepared.machine)
        for subgraph in prepared.subgraphs
    )
