"""The trained network, evaluated in NumPy so that using it never imports torch.

`model.Network` is the same computation in the form that can be trained.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from tuner.embeddings import inputs
from tuner.embeddings.features import FEATURE_VERSION
from tuner.embeddings.graph import Graph
from tuner.embeddings.inputs import Inputs, Matrix

SHIPPED = Path(__file__).with_name("weights.safetensors")

DIMENSIONS = 32
"""The length of an embedding, whether of a subgraph or of a loop."""

HIDDEN = 64
ROUNDS = 2


@dataclass(frozen=True, slots=True, eq=False)
class Embedding:
    """Unit vectors: one for the subgraph, and one for the loop that has each role."""

    vector: Matrix
    loops: dict[str, Matrix]


def _shapes() -> dict[str, tuple[int, ...]]:
    linear = {
        "enter": (DIMENSIONS, inputs.NODE_WIDTH),
        **{f"rounds.{n}.blend": (DIMENSIONS, 2 * DIMENSIONS) for n in range(ROUNDS)},
        "mix": (HIDDEN, inputs.POOLS * DIMENSIONS + inputs.OVERVIEW_WIDTH),
        "leave": (DIMENSIONS, HIDDEN),
        "skip": (DIMENSIONS, inputs.OVERVIEW_WIDTH),
    }
    shapes: dict[str, tuple[int, ...]] = {}
    for name, shape in linear.items():
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = shape, shape[:1]
    for n in range(ROUNDS):
        shapes[f"rounds.{n}.gates"] = (inputs.RELATIONS, DIMENSIONS)
    for kind, names in inputs.COLUMNS.items():
        shapes[f"{kind}.mean"] = shapes[f"{kind}.scale"] = (len(names),)
    return shapes


class Encoder:
    """Embeds graphs. Only embeddings made under the same `version` can be compared."""

    def __init__(self, weights: Mapping[str, Matrix]) -> None:
        if {name: array.shape for name, array in weights.items()} != _shapes():
            raise ValueError("the weights do not fit this version's network")
        self._weights = {n: np.ascontiguousarray(weights[n], np.float32) for n in sorted(weights)}
        if not all(np.isfinite(array).all() for array in self._weights.values()):
            raise ValueError("the weights hold NaN or infinity")
        digest = hashlib.sha256(f"features {FEATURE_VERSION}".encode())
        for array in self._weights.values():
            digest.update(array.tobytes())
        self.version = digest.hexdigest()[:16]

    @staticmethod
    def load(path: str | os.PathLike[str] | None = None) -> Encoder:
        """Reads the shipped weights, or those at `path`. Raises ValueError if they are unusable."""
        file = SHIPPED if path is None else Path(path)
        if not file.is_file():
            raise FileNotFoundError(f"no encoder weights at {file}: `tune train` makes them")
        try:
            weights = safetensors.numpy.load(file.read_bytes())
            version = weights.pop("feature_version", np.zeros(0)).tolist()
            if version != [FEATURE_VERSION]:
                raise ValueError(f"they are not for version {FEATURE_VERSION} of the features")
            return Encoder(weights)
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise ValueError(
                f"cannot use the encoder weights at {file}: {error}; `tune train` makes new ones"
            ) from error

    def save(self, path: Path) -> None:
        """Writes the weights, such that a reader never sees half of a file."""
        content = {**self._weights, "feature_version": np.array([FEATURE_VERSION], np.float32)}
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
        try:
            partial.write_bytes(safetensors.numpy.save(content))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def embed(self, graph: Graph) -> Embedding:
        given = inputs.arrange(graph, self._weights)
        states = np.maximum(self._linear("enter", given.nodes), 0)
        for number in range(ROUNDS):
            states = self._round(f"rounds.{number}", states, given)
        pooled = np.concatenate([(given.pools.T @ states).ravel(), given.overview])
        hidden = np.maximum(self._linear("mix", pooled), 0)
        vector = self._linear("leave", hidden) + self._linear("skip", given.overview)
        return Embedding(_unit(vector), {role: _unit(states[node]) for role, node in graph.roles})

    def _round(self, name: str, states: Matrix, given: Inputs) -> Matrix:
        messages = states[given.sources] * self._weights[f"{name}.gates"][given.relations]
        heard = np.zeros_like(states)
        np.add.at(heard, given.targets, messages)
        heard /= np.maximum(np.bincount(given.targets, minlength=len(states)), 1)[:, None]
        change = self._linear(f"{name}.blend", np.concatenate([states, heard], axis=1))
        return states + np.tanh(change)

    def _linear(self, name: str, rows: Matrix) -> Matrix:
        # Not `@`, which could wake the BLAS's threads to spin beside a kernel being timed.
        product: Matrix = np.einsum("...i,oi->...o", rows, self._weights[f"{name}.weight"])
        return product + self._weights[f"{name}.bias"]


def _unit(vector: Matrix) -> Matrix:
    return vector / np.float32(max(float(np.linalg.norm(vector)), 1e-12))
