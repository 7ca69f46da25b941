"""Which of our loops stands in for each loop that a neighbour's recipe names."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray


def match_roles(
    theirs: Mapping[str, NDArray[np.float32]], ours: Mapping[str, NDArray[np.float32]]
) -> dict[str, str]:
    """Maps their roles one to one onto ours. Those that find no partner are left out.

    A role that both have maps to itself. The rest are paired so that the loops' embeddings are
    most alike in sum (the Hungarian method).
    """
    mapping = {role: role for role in theirs if role in ours}
    wanted = sorted(role for role in theirs if role not in mapping)
    offered = sorted(role for role in ours if role not in mapping)
    if not wanted or not offered:
        return mapping

    # Slow to import, and often not needed.
    from scipy.optimize import linear_sum_assignment

    likeness = np.array([[theirs[a] @ ours[b] for b in offered] for a in wanted])
    rows, columns = linear_sum_assignment(likeness, maximize=True)
    return mapping | {wanted[a]: offered[b] for a, b in zip(rows, columns, strict=True)}
