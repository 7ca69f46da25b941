"""How many threads this process may run."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def affinity() -> int:
    """The cores that the process may be scheduled on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def quota() -> float | None:
    """The cores' worth of time that its container or job gets, if that is limited."""
    return min(filter(None, map(_limit, _folders())), default=None)


def cores() -> int:
    return max(min(affinity(), math.ceil(quota() or affinity())), 1)


def threads() -> int:
    """The cores, or fewer if `OMP_NUM_THREADS` asks for that."""
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(wanted) or cores(), cores()) if wanted.isdecimal() else cores()


def _folders() -> Iterator[Path]:
    """Those of its control groups, of either version, and of the groups around them."""
    try:
        lines = _MEMBERSHIP.read_text(errors="surrogateescape").splitlines()
    except OSError:
        lines = ["0::/"]
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            place = PurePosixPath(group.lstrip("/"))
            top = _GROUPS / "cpu" if controllers else _GROUPS
            yield from (top / folder for folder in (place, *place.parents))


def _limit(folder: Path) -> float | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            allowed, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            return allowed / period if allowed > 0 and period > 0 else None
    return None
