"""Exact nearest neighbours among unit vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import faiss
import numpy as np
from numpy.typing import ArrayLike, NDArray


@contextmanager
def _one_thread() -> Iterator[None]:
    """Keeps FAISS from starting a team of threads.

    A team would spin beside our kernels, and hang after a fork. The limit is put back because
    some builds of FAISS share their OpenMP runtime with those kernels.
    """
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


class Index:
    """Vectors by key. Distance is one minus the inner product: 0 when alike, and at most 2."""

    def __init__(self, keys: Sequence[str] = (), vectors: ArrayLike = ()) -> None:
        self._keys: list[str] = []
        self._known: set[str] = set()
        self._flat: Any = None
        self.add(keys, vectors)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._known

    def add(self, keys: Sequence[str], vectors: ArrayLike) -> None:
        """Adds one row of `vectors` for each key. A key that is there already keeps its vector."""
        if len(keys) == 0 and np.size(vectors) == 0:
            return
        rows = self._checked(vectors, len(keys))
        fresh: dict[str, int] = {}
        for position, key in enumerate(keys):
            if key not in self._known and key not in fresh:
                fresh[key] = position
        if self._flat is None:
            self._flat = faiss.IndexFlatIP(rows.shape[1])
        with _one_thread():
            self._flat.add(rows if len(fresh) == len(rows) else rows[list(fresh.values())])
        self._keys.extend(fresh)
        self._known.update(fresh)

    def nearest(self, vector: ArrayLike, k: int) -> list[tuple[str, float]]:
        """Up to `k` keys with their distances, nearest first."""
        k = min(k, len(self))
        if k <= 0:
            return []
        with _one_thread():
            products, positions = self._flat.search(self._checked(np.atleast_2d(vector), 1), k)
        found = zip(positions[0].tolist(), products[0].tolist(), strict=True)
        return [(self._keys[position], max(0.0, 1.0 - product)) for position, product in found]

    def _checked(self, vectors: ArrayLike, count: int) -> NDArray[np.float32]:
        rows = np.ascontiguousarray(vectors, dtype=np.float32)
        width = rows.shape[-1] if self._flat is None else self._flat.d
        if rows.shape != (count, width):
            raise ValueError(f"expected {count} vectors of {width} numbers, not shape {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError("a vector holds NaN or infinity")
        return rows
