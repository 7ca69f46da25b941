"""Training the encoder from stored measurements."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from tuner.db.records import Records
from tuner.embeddings import training
from tuner.embeddings.graph import Graph
from tuner.search.neighbours import time_tables


def examples_of(records: Records) -> list[training.Example]:
    """Leaves out the cases that were encoded for another version of the features."""
    tables = time_tables(records.measurements)
    examples = []
    for case in records.cases:
        with suppress(ValueError):
            graph = Graph.from_json(case.graph)
            examples += [training.Example(graph, case.family, t) for t in tables.get(case.key, ())]
    return examples


def train(
    sources: Iterable[Records],
    out: Path,
    *,
    seed: int,
    epochs: int | None,
    folds: int,
    progress: Callable[[int, int], None],
) -> training.Report:
    """Raises ValueError if the records are too few."""
    examples = [example for records in sources for example in examples_of(records)]
    return training.train(
        examples, out, seed=seed, epochs=epochs or training.EPOCHS, folds=folds, progress=progress
    )
