"""Whether the caller has asked NumPy to act on floating-point errors, which only NumPy can do."""

from __future__ import annotations

import numpy as np

_QUIET = frozenset({"ignore", "warn"})
# `np.geterr` takes as long as a small call, so ask only when NumPy's own state is another object.
_STATE = getattr(getattr(np, "_core", np).umath, "_extobj_contextvar", None)
_known_quiet: list[object] = [None]


def is_quiet() -> bool:
    state = object() if _STATE is None else _STATE.get()
    if state is _known_quiet[0]:
        return True
    quiet = _QUIET.issuperset(np.geterr().values())
    if quiet:
        _known_quiet[0] = state
    return quiet
