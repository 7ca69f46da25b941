"""The table with every row in it: importing a module of functions registers its rows."""

from tuner.frontend.functions import (
    builtin,
    calculus,
    creation,
    dtypes,
    einsum,
    elementwise,
    formulas,
    grids,
    joining,
    library,
    linalg,
    maths,
    padding,
    products,
    queues,
    reductions,
    searching,
    shapes,
    statistics,
    triangles,
)
from tuner.frontend.functions.table import MEMBERS, ROWS, Row, member

MODULES = (
    *(builtin, queues, maths, dtypes, creation, grids, elementwise, formulas, shapes, joining),
    *(padding, triangles, reductions, statistics, searching, calculus, products, einsum, linalg),
    library,
)

__all__ = ["MEMBERS", "MODULES", "ROWS", "Row", "member"]
