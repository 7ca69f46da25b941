"""The trained network, evaluated in NumPy so that using it never imports torch.

`model.Network` is the same computation in the form that can be trained.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from tuner.embeddings import inputs, words
from tuner.embeddings.features import FEATURE_VERSION
from tuner.embeddings.graph import Graph
from tuner.embeddings.inputs import Inputs, Matrix

SHIPPED = Path(__file__).with_name("weights.safetensors")

MEMBERS = 4
"""Networks that are trained apart. With so little data, any one of them has learnt much chance."""

PART = 12
COMPONENTS = 24
"""Principal components of the pooled features. They keep apart what training saw no cause to."""

DIMENSIONS = MEMBERS * PART + COMPONENTS
"""The length of a subgraph's embedding. The members' parts count as much as the components."""

STATE = 32
HIDDEN = 64
ROUNDS = 2


@dataclass(frozen=True, slots=True, eq=False)
class Embedding:
    """Unit vectors: one for the subgraph, and one for the loop that has each role."""

    vector: Matrix
    loops: dict[str, Matrix]


def _shapes() -> dict[str, tuple[int, ...]]:
    linear = {
        "enter": (STATE, inputs.NODE_WIDTH),
        **{f"rounds.{n}.blend": (STATE, 2 * STATE) for n in range(ROUNDS)},
        "mix": (HIDDEN, inputs.POOLS * STATE + inputs.OVERVIEW_WIDTH),
        "leave": (PART, HIDDEN),
        "skip": (PART, inputs.OVERVIEW_WIDTH),
        "read": (HIDDEN, words.WORDS),
        "judge": (1 + PART, HIDDEN),
    }
    shapes: dict[str, tuple[int, ...]] = {}
    for name, shape in linear.items():
        shapes[f"{name}.weight"], shapes[f"{name}.bias"] = (MEMBERS, *shape), (MEMBERS, shape[0])
    for n in range(ROUNDS):
        shapes[f"rounds.{n}.gates"] = (MEMBERS, inputs.RELATIONS, STATE)
    shapes["components.weight"] = (1, COMPONENTS, inputs.OVERVIEW_WIDTH)
    shapes["vocabulary"] = (words.WORDS,)
    shapes["components.bias"] = (1, COMPONENTS)
    for kind, names in inputs.COLUMNS.items():
        shapes[f"{kind}.mean"] = shapes[f"{kind}.scale"] = (len(names),)
    return shapes


class Encoder:
    """Embeds graphs. Only embeddings made under the same `version` can be compared.

    The first axis of each weight, and of each intermediate result, is over the members.
    """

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
        nodes, overview = (np.stack([rows] * MEMBERS) for rows in (given.nodes, given.overview))
        states = np.maximum(self._linear("enter", nodes), 0)
        for number in range(ROUNDS):
            states = self._round(f"rounds.{number}", states, given)
        pooled = np.einsum("np,mns->mps", given.pools, states).reshape(MEMBERS, -1)
        hidden = np.maximum(self._linear("mix", np.concatenate([pooled, overview], axis=1)), 0)
        parts = self._linear("leave", hidden) + self._linear("skip", overview)
        loops = {role: _joined(states[:1, node]) for role, node in graph.roles}
        halves = _joined(parts), _joined(self._linear("components", overview[:1]))
        return Embedding(np.concatenate(halves) * np.float32(0.5**0.5), loops)

    def forecast(self, vector: Matrix, candidates: Sequence[words.Steps]) -> Matrix:
        """Each candidate's regret on the case with this embedding, up to a constant.

        It is NaN for one with a step or a parameter that training never met.
        """
        rows, is_known = words.bags(candidates, self._weights["vocabulary"])
        hidden = np.maximum(self._linear("read", np.stack([rows] * MEMBERS)), 0)
        judged = self._linear("judge", hidden)
        parts = vector[: MEMBERS * PART].reshape(MEMBERS, PART) * (2 * MEMBERS) ** 0.5
        regrets = judged[:, :, 0] + np.einsum("mcp,mp->mc", judged[:, :, 1:], parts)
        return np.asarray(np.where(is_known, regrets.mean(axis=0), np.nan), np.float32)

    def _round(self, name: str, states: Matrix, given: Inputs) -> Matrix:
        messages = states[:, given.sources] * self._weights[f"{name}.gates"][:, given.relations]
        heard = np.zeros_like(states)
        np.add.at(heard.swapaxes(0, 1), given.targets, messages.swapaxes(0, 1))
        heard /= np.maximum(np.bincount(given.targets, minlength=len(given.nodes)), 1)[:, None]
        change = self._linear(f"{name}.blend", np.concatenate([states, heard], axis=2))
        return states + np.tanh(change)

    def _linear(self, name: str, rows: Matrix) -> Matrix:
        # Not `@`, which could wake the BLAS's threads to spin beside a kernel being timed.
        product: Matrix = np.einsum("m...i,moi->m...o", rows, self._weights[f"{name}.weight"])
        bias = self._weights[f"{name}.bias"]
        return product + (bias if rows.ndim == 2 else bias[:, None])


def _joined(parts: Matrix) -> Matrix:
    """One unit vector, whose inner product with another is the mean cosine of their parts."""
    lengths = np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1e-12)
    return np.asarray(parts / (lengths * len(parts) ** 0.5), np.float32).ravel()
