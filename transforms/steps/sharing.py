"""What the ways of running a chain on several threads have in common."""

from __future__ import annotations

from tuner.transforms.chains import Chain
from tuner.transforms.ir import Body, For
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.partials import Accumulator, privatised


def with_private_totals(shares: For, chain: Chain, scope: Scope, names: Renamer) -> Body:
    """The parallel loop, with each of its iterations accumulating into copies of its own."""
    totals = [Accumulator.of(*total, shares, scope) for total in sorted(chain.totals)]
    before, after = [], []
    for total in totals:
        alloc, shares, combine = privatised(total, shares, names)
        before.append(alloc)
        after.append(combine)
    return (*before, shares, *after)
