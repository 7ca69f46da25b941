"""Small loop nests written in the loop IR, each with the samples of one call."""

import numpy as np

from tuner.embeddings.graph import encode
from tuner.transforms import build
from tuner.transforms.expr import ZERO, Buffer, Load, Var
from tuner.transforms.ir import For, Let, Store
from tuner.transforms.machine import Machine
from tuner.transforms.subgraph import Subgraph

i, j, k, n, m, t = map(Var, "ijknmt")
MACHINE = Machine()


def loop(var, lower, upper, *body):
    return For(var, build.as_expr(lower), build.as_expr(upper), body, axis=var.name)


def array(name, *shape, dtype="float64"):
    return Buffer(name, dtype, tuple(map(build.as_expr, shape)))


def at(buffer, *index):
    return Load(buffer, tuple(map(build.as_expr, index)))


def times(a, b):
    return build.op("multiply", (a, b))


def subgraph(key, *body, context=()):
    return Subgraph(0, key, body, "safe", context=context)


def graph_of(case, machine=MACHINE):
    nest, samples = case
    return encode(nest, machine, samples)


def matmul(size):
    a, b, c = (array(name, n, n) for name in "abc")
    update = Store(c, (i, j), times(at(a, i, k), at(b, k, j)), "add")
    return subgraph("matmul", loop(i, 0, n, loop(k, 0, n, loop(j, 0, n, update)))), {"n": size}


def triangle(size):
    update = Store(array("y", n), (i,), at(array("a", n, n), i, j), "add")
    return subgraph("triangle", loop(i, 0, n, loop(j, 0, i, update))), {"n": size}


def stencil(size, points=3, transposed=False, function="negative", dtype="float64"):
    """`out[i, j] = function(a[i, j] + a[i, j + 1] + ...)`, or the same of `a[j, i]`."""
    a, out = (array(name, n, n, dtype=dtype) for name in ("a", "out"))
    total = None
    for offset in range(points):
        index = (i, build.add(j, offset))
        term = at(a, *(index[::-1] if transposed else index))
        total = term if total is None else build.op("add", (total, term))
    store = Store(out, (i, j), build.op(function, (total,)))
    nest = loop(i, 0, n, loop(j, 0, build.sub(n, points), store))
    return subgraph(f"stencil {points} {transposed} {function} {dtype}", nest), {"n": size}


def csr(lengths, band=None):
    """A sparse product with rows of these lengths: columns anywhere, or within `band`."""
    rows = len(lengths)
    starts = np.concatenate([[0], np.cumsum(lengths)])
    random = np.random.default_rng(0)
    if band is None:
        columns = random.integers(rows, size=starts[-1])
    else:
        near = np.repeat(np.arange(rows), lengths) + random.integers(band, size=starts[-1])
        columns = np.minimum(near, rows - 1)
    ptr = array("ptr", build.add(n, 1), dtype="int64")
    col = array("col", m, dtype="int32")
    product = times(at(array("val", m), j), at(array("x", n), k))
    row = loop(
        j,
        at(ptr, i),
        at(ptr, build.add(i, 1)),
        Let(k, build.cast(at(col, j), "int64")),
        Store(array("y", n), (i,), product, "add"),
    )
    samples = {"n": rows, "m": int(starts[-1]), "ptr": starts, "col": columns.astype(np.int32)}
    return subgraph("csr", loop(i, ZERO, n, row)), samples


def even_rows(rows=20_000):
    return np.full(rows, 8)


def skewed_rows(rows=20_000):
    """As many entries as `even_rows`, most of them in the first hundredth of the rows."""
    lengths = np.ones(rows, int)
    lengths[: rows // 100] = 701
    return lengths
