"""What the database remembers of models besides recipes: searches made, and contests won."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from typing import Any

from tuner.db.records import DecisionRecord
from tuner.runtime import targets
from tuner.runtime.identity import digest
from tuner.runtime.options import Options
from tuner.search.decisions import store, stored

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
        found = stored(self._db, self._kind, self._machine, self._key)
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
        text = json.dumps(self.answer)
        store(self._db, [DecisionRecord(self._key, self._machine, self._kind, text)])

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
    return bool(stored(options.db, kind, targets.key_of(targets.device_of(options.target))))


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
