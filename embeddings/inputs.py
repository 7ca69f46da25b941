"""A graph as the standardised arrays that the network takes, in training and in use alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tuner.embeddings import features
from tuner.embeddings.graph import EDGES, Graph

Matrix: TypeAlias = NDArray[np.float32]

COLUMNS = {
    "loops": features.LOOP,
    "statements": features.STATEMENT,
    "arrays": features.ARRAY,
    "summary": features.SUMMARY,
}
_KINDS = ("loops", "statements", "arrays")

_POOLS = (
    ("loops", "outermost"),
    ("loops", "free"),
    ("loops", "next"),
    ("loops", "innermost"),
    ("statements", None),
    ("arrays", None),
)
"""The sets of nodes that are summed by their shares of the work: a kind, and a flag they have."""

NODE_WIDTH = sum(1 + len(COLUMNS[kind]) for kind in _KINDS)
POOLS = len(_POOLS)
OVERVIEW_WIDTH = len(features.SUMMARY) + sum(len(COLUMNS[kind]) for kind, _ in _POOLS)
RELATIONS = 2 * len(EDGES)

_LEAST_SCALE = 0.25
_FARTHEST = 4.0
"""Inputs far from any seen in training are cut off at this many standard deviations."""


@dataclass(frozen=True, slots=True, eq=False)
class Inputs:
    """Each kind of node has its own columns of `nodes`. Every edge is there in both directions."""

    nodes: Matrix
    relations: NDArray[np.int64]
    sources: NDArray[np.int64]
    targets: NDArray[np.int64]
    pools: Matrix
    """Each node's weight in each pool."""
    overview: Matrix
    """The summary and the pooled features, which bypass message passing."""


def _table(graph: Graph, kind: str) -> Matrix:
    return np.array(getattr(graph, kind), np.float32).reshape(-1, len(COLUMNS[kind]))


def fit_scales(graphs: Sequence[Graph]) -> dict[str, Matrix]:
    """The mean and the spread of every feature, under the names they have among the weights."""
    scales = {}
    for kind, names in COLUMNS.items():
        rows = np.concatenate([_table(graph, kind) for graph in graphs])
        if not len(rows):
            rows = np.zeros((1, len(names)), np.float32)
        scales[f"{kind}.mean"] = rows.mean(axis=0)
        scales[f"{kind}.scale"] = np.maximum(rows.std(axis=0), np.float32(_LEAST_SCALE))
    return scales


def arrange(graph: Graph, scales: Mapping[str, Matrix]) -> Inputs:
    raw = {kind: _table(graph, kind) for kind in COLUMNS}
    standard = {
        kind: np.clip(
            (rows - scales[f"{kind}.mean"]) / scales[f"{kind}.scale"], -_FARTHEST, _FARTHEST
        )
        for kind, rows in raw.items()
    }
    nodes = np.zeros((sum(len(raw[kind]) for kind in _KINDS), NODE_WIDTH), np.float32)
    spans = {}
    row = column = 0
    for kind in _KINDS:
        count, width = raw[kind].shape
        spans[kind] = slice(row, row + count)
        nodes[spans[kind], column] = 1
        nodes[spans[kind], column + 1 : column + 1 + width] = standard[kind]
        row, column = row + count, column + 1 + width

    pools = np.zeros((len(nodes), POOLS), np.float32)
    overview = [standard["summary"][0]]
    for pool, (kind, flag) in enumerate(_POOLS):
        shares = raw[kind][:, COLUMNS[kind].index("share")]
        if flag:
            shares = shares * raw[kind][:, COLUMNS[kind].index(flag)]
        pools[spans[kind], pool] = shares
        overview.append(shares @ standard[kind])

    kinds, sources, targets = np.array(graph.edges, np.int64).reshape(-1, 3).T
    return Inputs(
        nodes=nodes,
        relations=np.concatenate([kinds, kinds + len(EDGES)]),
        sources=np.concatenate([sources, targets]),
        targets=np.concatenate([targets, sources]),
        pools=pools,
        overview=np.concatenate(overview),
    )
