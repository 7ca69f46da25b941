"""Finding which of several changed subgraphs made a run fail."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence

from tuner.measure.messages import Result


def verdicts(
    changed: Sequence[int], result: Result, rerun: Callable[[Sequence[int]], Result | None]
) -> Iterator[tuple[Sequence[int], Result]]:
    """Changes that ran well together, and single changes that failed, by bisection.

    `result` came from making all the changes. `rerun` makes only some, or gives None when there is
    no time for that. Changes whose guilt cannot be settled cheaply get no verdict.
    """
    reruns_left = 2 * len(changed).bit_length()
    pending = deque([(changed, result)])
    while pending:
        group, outcome = pending.popleft()
        if outcome.ok or len(group) == 1:
            yield group, outcome
            continue
        middle = len(group) // 2
        for half in (group[:middle], group[middle:]):
            if reruns_left and (again := rerun(half)) is not None:
                reruns_left -= 1
                pending.append((half, again))
