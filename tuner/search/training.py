"""Stored measurements as examples for the encoder."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from tuner.db.records import Records
from tuner.embeddings.evaluation import Example
from tuner.embeddings.graph import Graph
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.probes import outline
from tuner.runtime.options import TARGETS
from tuner.search.neighbours import time_tables
from tuner.transforms import recipe as recipes


def examples_of(records: Records) -> list[Example]:
    """Leaves out the cases that were encoded for another version of the features.

    A case that was measured on a GPU too is an example for each. Times from PoCL teach nothing.
    """
    graphs = {}
    for case in records.cases:
        with suppress(ValueError):
            graphs[case.key] = Graph.from_json(case.graph), case.family
    timings = (one.timing for one in records.measurements if one.target in TARGETS)
    tables = time_tables(filter(None, timings))
    return [Example(*graphs[one.case], one.seconds) for one in tables if one.case in graphs]


def outlines_of(sources: Iterable[Records]) -> Outlines:
    outlines = Outlines()
    for record in (recipe for records in sources for recipe in records.recipes):
        with suppress(ValueError):
            outlines.add(record.key, outline(recipes.from_json(record.text)))
    return outlines
