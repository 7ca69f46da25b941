"""What the database remembers of models besides recipes: searches made, and contests won."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

from tuner.db import DatabaseError, location
from tuner.db.database import Database
from tuner.db.records import DecisionRecord
from tuner.runtime import targets
from tuner.runtime.identity import digest
from tuner.runtime.options import Options
from tuner.search.choose import warn_once

_ROUNDS = 7
_SECONDS = 0.02
_MARGIN = 1.03


class Decision:
    """One question on this machine. `answer` is empty until it has been settled."""

    def __init__(self, kind: str, question: object, options: Options) -> None:
        self._db, self._kind = options.db, kind
        self._key = digest(question, options.math)
        self._machine = targets.key_of(targets.device_of(options.target))
        self.answer = self._read()

    def _read(self) -> dict[str, Any]:
        found = _stored(self._db, self._kind, self._machine, self._key)
        try:
            answer = json.loads(found[0].text) if found else {}
        except (ValueError, RecursionError):
            return {}
        return answer if isinstance(answer, dict) and type(answer.get("trials")) is int else {}

    def is_open(self, trials: int) -> bool:
        """Whether a search of so many trials has yet to be made."""
        return bool(trials > self.answer.get("trials", 0))

    def settle(self, trials: int, **findings: object) -> None:
        self.answer = {"trials": trials, **findings}
        try:
            with Database(self._db) as database:
                text = json.dumps(self.answer)
                database.add(DecisionRecord(self._key, self._machine, self._kind, text))
        except DatabaseError as error:
            warn_once(error.name, f"{error}; going on without it")

    def contest(
        self, trials: int, ours: Callable[[], object], theirs: Callable[[], object]
    ) -> None:
        """Ours wins only if it is clearly faster."""
        mine, other = _least_seconds([ours, theirs])
        self.settle(trials, ours=_MARGIN * mine < other, seconds=[mine, other])

    @property
    def is_ours(self) -> bool:
        return self.answer.get("ours") is True


def any_made(kind: str, options: Options) -> bool:
    return bool(_stored(options.db, kind, targets.key_of(targets.device_of(options.target))))


def _stored(
    db: location.Choice, kind: str, machine: str, key: str | None = None
) -> list[DecisionRecord]:
    """Asking creates no database."""
    try:
        if not location.exists(place := location.resolve(db)):
            return []
        with Database(place) as database:
            return database.decisions(kind, machine, key)
    except DatabaseError as error:
        warn_once(error.name, f"{error}; going on without it")
        return []


def _least_seconds(contenders: Sequence[Callable[[], object]]) -> list[float]:
    """They take turns, so that a busy moment does not decide."""
    least = [float("inf")] * len(contenders)
    for _ in range(_ROUNDS):
        for k, contender in enumerate(contenders):
            end = (now := time.perf_counter()) + _SECONDS
            while (start := now) < end:
                contender()
                least[k] = min(least[k], (now := time.perf_counter()) - start)
    return least
