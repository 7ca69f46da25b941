"""The table with every row in it: importing a module of functions registers its rows."""

from tuner.frontend.functions import (
    builtin,
    creation,
    elementwise,
    maths,
    products,
    reductions,
    shapes,
)
from tuner.frontend.functions.table import MEMBERS, ROWS, Row, member

MODULES = (builtin, maths, creation, elementwise, shapes, reductions, products)

__all__ = ["MEMBERS", "MODULES", "ROWS", "Row", "member"]
