"""The dense table of measurements, split into folds, with a folder for what is worked out."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.db.records import Records
from tuner.embeddings import evaluation, training
from tuner.embeddings.encoder import Encoder
from tuner.embeddings.evaluation import Example
from tuner.search.training import examples_of, outlines_of


@dataclass(frozen=True, slots=True)
class Fold:
    name: str
    known: Sequence[Example]
    held: Sequence[Example]


class Table:
    """Results are kept in a folder of their own for each table and options, so a run resumes."""

    def __init__(self, records: Records, out: Path, folds: int, seed: int, epochs: int) -> None:
        self.records, self.seed, self._epochs = records, seed, epochs
        self.examples = training.shared_table(examples_of(records))
        if len({example.family for example in self.examples}) < 4:
            raise ValueError("the table has fewer than four families: `tune build` measures them")
        self.outlines = outlines_of([records])
        self.spreads = {(one.case, one.recipe): one.spread or 0.0 for one in records.measurements}
        splits = evaluation.splits(self.examples, folds, seed)
        self.folds = [Fold(f"fold{number}", *pair) for number, pair in enumerate(splits)]
        rows = [(e.graph.to_json(), e.family, e.seconds) for e in self.examples]
        digest = hashlib.sha256(json.dumps([rows, folds, seed, epochs]).encode())
        self.folder = out / digest.hexdigest()[:12]
        self.folder.mkdir(parents=True, exist_ok=True)

    def weights(self, fold: Fold) -> Path:
        """Those of an encoder that has seen only the fold's known families."""
        path = self.folder / f"{fold.name}.safetensors"
        if not path.exists():
            print(f"training for {fold.name}", flush=True)
            encoder, _ = training.fit(
                fold.known, self.outlines, seed=self.seed, epochs=self._epochs
            )
            encoder.save(path)
        return path

    def encoder(self, fold: Fold) -> Encoder:
        return Encoder.load(self.weights(fold))

    def remembered(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` returns, as JSON gives it back."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            print(f"working out {name}", flush=True)
            partial = path.with_suffix(".partial")
            partial.write_text(json.dumps(make()))
            partial.replace(path)
        return json.loads(path.read_text())
