"""A map of the embedding space, with the user's subgraphs among their neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from sklearn.manifold import TSNE

from tuner.db import starter
from tuner.db.database import Database
from tuner.db.records import CaseRecord
from tuner.embeddings.graph import Graph
from tuner.reports.charts import Chart, Dot, Line
from tuner.reports.entries import Entry
from tuner.search.indexing import embed
from tuner.search.neighbours import load_encoder
from tuner.transforms import recipe as recipes

KINDS = {
    "product": ("matrix product", {"blas", "gemm", "pack", "blocks"}),
    "time": ("tiled in time, or skewed", {"time_tile", "skew"}),
    "pipeline": ("pipeline", {"pipeline"}),
    "threads": ("threads", {"parallelise"}),
    "serial": ("one thread", set()),
}
"""A known case is coloured by the first of these whose steps its best recipe has."""

_BACKGROUND, _MOST_OWN = 500, 300
_LEAST_SHARE, _LINKS, _MARGIN = 0.1, 3, 22


def chart(entries: Sequence[Entry], database: Database) -> Chart | None:
    """None without an encoder, or with too few cases to arrange."""
    own = {
        part.case: (number, k, entry, part)
        for number, entry in enumerate(entries[:_MOST_OWN], 1)
        for k, part in enumerate(entry.account.parts)
        if part.seconds >= _LEAST_SHARE * sum(one.seconds for one in entry.account.parts)
    }
    near = {kin.case for *_, part in own.values() for kin in part.neighbours[:_LINKS]}
    shipped = starter.Starter(starter.PATH)
    cases = shipped.cases([*near, *sorted(shipped.keys())[:_BACKGROUND]])
    cases |= database.cases([*own, *near])
    encoder = load_encoder(database.location)
    if encoder is None or len(embedded := embed(cases.values(), encoder)) < 3:
        return None
    tsne = TSNE(perplexity=min(25, (len(embedded) - 1) / 2), init="pca", random_state=0)
    flat = np.nan_to_num(tsne.fit_transform(np.stack([one.vector for one in embedded])))
    made = Chart(900, 520, "A map of the embedding space")
    scaled = (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-9)
    scaled = _MARGIN + scaled * [made.width - 2 * _MARGIN, made.height - 2 * _MARGIN]
    at = {
        one.case: (round(x, 1), round(y, 1))
        for one, (x, y) in zip(embedded, scaled.tolist(), strict=True)
    }
    for key in sorted(at.keys() - own.keys(), key=lambda key: (key in near, key)):
        kind = _kind(cases[key], shipped if cases[key].origin == "starter" else database)
        style = f"known {kind}" + " near" * (key in near)
        made.dots.append(Dot(at[key], style, f"{cases[key].label}: {KINDS[kind][0]}"))
    for key in (key for key in own if key in at):
        number, k, entry, part = own[key]
        kin = [one for one in part.neighbours[:_LINKS] if one.case in at]
        made.lines += [Line([at[key], at[one.case]], "link") for one in kin]
        title = f"{entry.account.name}, subgraph {k}; nearest: {', '.join(o.label for o in kin)}"
        made.dots.append(Dot(at[key], "own", title, number))
    return made


def _kind(case: CaseRecord, source: Database | starter.Starter) -> str:
    """By the steps of its fastest recipe that apply to it."""
    names: set[str] = set()
    with suppress(ValueError, KeyError):
        *_, key, _ = min(source.timings([case.key], "cpu"), key=lambda timing: timing[-1])
        applying = {step.partition(".")[0] for step in Graph.from_json(case.graph).steps}
        names = applying & {
            step.name for step in recipes.from_json(source.recipes([key])[key].text)
        }
    return next((kind for kind, (_, steps) in KINDS.items() if steps & names), "serial")
