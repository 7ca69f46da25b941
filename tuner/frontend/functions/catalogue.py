"""The table with every row in it: importing a module of functions registers its rows."""

from tuner.frontend.functions import (
    builtin,
    calculus,
    conveniences,
    creation,
    dtypes,
    einsum,
    elementwise,
    formulas,
    grids,
    iterators,
    joining,
    library,
    linalg,
    mappings,
    maths,
    padding,
    polynomials,
    products,
    queues,
    random,
    reductions,
    searching,
    sequences,
    sets,
    shapes,
    spectra,
    statistics,
    strings,
    triangles,
    vectorised,
)
from tuner.frontend.functions.table import MEMBERS, ROWS, Row, member

MODULES = (
    *(builtin, iterators, queues, sequences, mappings, sets, strings),
    *(maths, dtypes, creation, grids, elementwise, formulas, shapes, joining),
    *(padding, triangles, reductions, statistics, searching, calculus, products, einsum, linalg),
    *(spectra, polynomials, conveniences, vectorised, library, random),
)

__all__ = ["MEMBERS", "MODULES", "ROWS", "Row", "member"]
