"""The manual's two pictures."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from benchmarks.transfer import scores
from benchmarks.transfer.methods import TRIALS
from benchmarks.transfer.table import Fold, Table
from tuner.embeddings import evaluation
from tuner.embeddings.evaluation import Example

_NEEDS = {
    "packing, blocks or BLAS": ("Pack(", "Blas(", "Gemm(", "Blocks("),
    "time tiles or skewing": ("TimeTile(", "Skew("),
    "a pipeline": ("Pipeline(",),
    "uneven shares": ("'cyclic'", "'dynamic'", "'balanced'"),
    "tiles, jamming or a layout": ("Tile(", "UnrollJam(", "Layout(", "Interchange("),
    "threads": ("Parallelise(",),
    "vectors": ("Vectorise(",),
}
_NOTHING = "none of these"
_NEEDED = 1.15
_LEAST_SHOWN = 60


def curves(table: Table, chosen: Sequence[str], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(TRIALS))
    for method, draws in scores.draws(table, chosen, split=False).items():
        ours = method == "embedding"
        (line,) = axes.plot(places, 100 * draws[0], "o-", label=method, lw=1 + 1.5 * ours, ms=3)
        if ours:
            low, high = np.percentile(100 * draws[1:], [2.5, 97.5], axis=0)
            axes.fill_between(places, low, high, color=line.get_color(), alpha=0.15, lw=0)
    axes.set_xticks(places, map(str, TRIALS))
    axes.set(xlabel="Trials", ylabel="Percent of the best known speed", title="Held-out families")
    axes.set_ylim(max(axes.get_ylim()[0], _LEAST_SHOWN), 100.5)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=100, metadata={"Software": None})


def atlas(table: Table, path: Path) -> None:
    """A t-SNE map of all the cases, under an encoder that was trained on all of them."""
    vectors = evaluation.embedded(table.encoder(Fold("all", table.examples, ())), table.examples)
    perplexity = min(30, (len(vectors) - 1) / 3)
    points = TSNE(perplexity=perplexity, random_state=table.seed).fit_transform(vectors)
    needs = np.array([_need(table, example) for example in table.examples])
    figure = Figure(figsize=(7.2, 4.2), layout="constrained")
    axes = figure.subplots()
    for number, need in enumerate((*_NEEDS, _NOTHING)):
        if (needs == need).any():
            axes.scatter(*points[needs == need].T, s=14, color=f"C{number}", label=need, lw=0)
    axes.set(xticks=[], yticks=[])
    figure.legend(loc="outside right center", title="Slower by 15% without", frameon=False)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def _need(table: Table, example: Example) -> str:
    """The first kind of step without which the case is clearly slower."""
    texts = {
        k: " ".join(table.outlines.kept(k, example.graph.steps).steps) for k in example.seconds
    }
    for need, words in _NEEDS.items():
        without = (t for k, t in example.seconds.items() if not any(w in texts[k] for w in words))
        if min(without, default=math.inf) > _NEEDED * min(example.seconds.values()):
            return need
    return _NOTHING
