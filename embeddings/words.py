"""A candidate's steps as a bag of words, from which the network foresees how it will do."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from tuner.embeddings.inputs import Matrix

WORDS = 160
"""The size of the vocabulary."""

Steps: TypeAlias = tuple[str, ...]
"""The texts of the steps that are left of a recipe on one case."""


def _words(steps: Steps) -> set[int]:
    """Each step's kind, that with its first parameter, and the whole, hashed to fit float32."""
    texts = (text for step in steps for text in (step, step.split(",")[0], step.split("(")[0]))
    return {1 + zlib.crc32(text.encode()) % 0xFFFFFF for text in texts}


def vocabulary_of(candidates: Iterable[Steps]) -> Matrix:
    """The commonest words, and then zeros."""
    counts = Counter(word for steps in candidates for word in _words(steps))
    chosen = sorted(counts, key=lambda word: (-counts[word], word))[:WORDS]
    return np.array(chosen + [0] * (WORDS - len(chosen)), np.float32)


def bags(candidates: Sequence[Steps], vocabulary: Matrix) -> tuple[Matrix, list[bool]]:
    """A row for each candidate, and whether the vocabulary has all of its words."""
    columns = {int(word): column for column, word in enumerate(vocabulary)}
    rows, is_known = np.zeros((len(candidates), WORDS), np.float32), []
    for row, steps in zip(rows, candidates, strict=True):
        words = _words(steps)
        row[[columns[word] for word in words if word in columns]] = 1
        is_known.append(words <= columns.keys())
    return rows, is_known
