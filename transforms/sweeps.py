"""Which serial loops around several nests are better scheduled whole than nest by nest."""

from __future__ import annotations

from contextlib import suppress

from tuner.transforms import walk
from tuner.transforms.bulk import blocked
from tuner.transforms.ir import For
from tuner.transforms.loops import Refusal, depth, loops_in
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.skewing import Rows


def is_one_piece(loop: For, scope: Scope) -> bool:
    """Whether the loop is that of a factorisation, a triangular solve or a recurrence in 2-D."""
    bounds = (bound for inner in loops_in(loop.body) for bound in (inner.lower, inner.upper))
    with suppress(Refusal):
        if depth(loop.body) == 1:
            Rows.of(loop, scope)
            return True
        if depth(loop.body) == 2 and loop.var in walk.variables(*bounds):
            blocked(loop, 32, scope, Renamer((loop,), scope.overlaps))
            return True
    return False
