"""The recipes that offline building measures on every case, so that cases can be compared."""

from __future__ import annotations

from tuner.transforms.machine import Machine
from tuner.transforms.recipe import Recipe
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Grid,
    Interchange,
    Layout,
    Pack,
    Parallelise,
    Pipeline,
    Prefetch,
    Recompute,
    Rows,
    Skew,
    Stream,
    Tile,
    Tiles,
    TimeTile,
    UnrollJam,
    Vectorise,
)

_THREADS = Parallelise("free")
_VECTORS = Vectorise("unit", 2)
_PLAIN = (_THREADS, _VECTORS)

CAUTIOUS: Recipe = (Blocks(), Gemm(), Pack(), Fuse(), TimeTile(), Pipeline(), *_PLAIN)
"""Good nearly everywhere. It is used through `adapt` when nothing better is known."""

TEMPLATES: tuple[Recipe, ...] = (
    CAUTIOUS,
    # Too little work for threads, or none that vectors suit.
    (),
    (Fuse(), Vectorise("unit", 4)),
    (Blas(parallel=False), Fuse(), _VECTORS),
    (Fuse(), _THREADS),
    # Streams: how much to fuse, and how many partial results to keep.
    (Blas(), Fuse(), *_PLAIN),
    (Fuse(1), *_PLAIN),
    (Fuse(), _THREADS, Vectorise("unit", 4)),
    (Fuse(), _THREADS, Vectorise("unit", 1)),
    (AsWritten(), _THREADS, Vectorise("inner", 2)),
    # Arrays that outgrow the caches.
    (Fuse(), *_PLAIN, Prefetch(), Stream()),
    # Time loops.
    (Fuse(), TimeTile(4, 8), _THREADS, Vectorise("unit", 1)),
    (Recompute(), Fuse(), TimeTile(64, 4), *_PLAIN),
    (Fuse(), TimeTile(16, 16), _THREADS, UnrollJam("next", 2), Vectorise("unit", 1)),
    # Pipelines.
    (Recompute(), Fuse(), Pipeline(), _THREADS, Vectorise("unit", 1)),
    (Fuse(), Pipeline("tiles", 16), *_PLAIN, Prefetch(4)),
    (Fuse(), Pipeline("shared", 8), *_PLAIN),
    # Uneven rows and rare branches.
    (Fuse(), Parallelise("free", "cyclic", 4), Vectorise("inner", 1, masks=False)),
    (Fuse(), Parallelise("free", "dynamic", 4), _VECTORS),
    (Fuse(), Parallelise("free", "dynamic", 256)),
    (Fuse(), Parallelise("free", "balanced"), Vectorise("inner", 1)),
    # Threads that share no accumulator.
    (Fuse(), Parallelise("parallel.0"), _VECTORS),
    # Rows that share their loads.
    (Blocks(), Gemm(), Pack(), Fuse(), _THREADS, UnrollJam("next", 4), _VECTORS),
    (Blocks(16), Fuse(), UnrollJam("next", 4), _VECTORS),
    # Transposes, and stencils whose planes outgrow the cache.
    (Fuse(), Tile("inner", 128), Tile("next", 128), *_PLAIN),
    (Fuse(), Tile("inner", 16), *_PLAIN),
    # Lanes across short or serial inner loops.
    (Fuse(), Layout("inner"), *_PLAIN),
    (Fuse(), Layout("next"), _THREADS, Vectorise("next", 2)),
    (Fuse(), _THREADS, Vectorise("next", 2)),
    (Fuse(), _THREADS, Vectorise("outer", 2)),
    (Fuse(), _THREADS, UnrollJam("next", 8), _VECTORS),
    # Factorisations, triangular solves, and rows of products.
    (Blocks(16), Pack(), Fuse(), *_PLAIN),
    (Blocks(64), Blas(), Fuse(), *_PLAIN),
    # Recurrences in two dimensions.
    (Skew(8), _VECTORS),
    (Skew(4, 256), _VECTORS),
    (Skew(1, 256),),
    # Products over any semiring: packed on their own or within a batch, then unpacked.
    (Pack(), Fuse(), *_PLAIN),
    (Fuse(2), _THREADS, Pack(parallel=False), _VECTORS),
    (Fuse(2), _THREADS, Blas(parallel=False), _VECTORS),
    (Pipeline("tiles", 64), Pack(parallel=False), *_PLAIN),
    (Pipeline("tiles", 64), Pack(parallel=False), _THREADS, Vectorise("next", 2)),
    (Interchange("next", "inner"), _THREADS, UnrollJam("third", 4), _VECTORS),
    # What long searches on the corpus added to the best of the above: mostly rows in registers.
    (Recompute(), Fuse(), _THREADS, UnrollJam("next", 4), Vectorise("unit", 3)),
    (Fuse(), Parallelise("free", "balanced"), UnrollJam("next", 8), _VECTORS),
    (Fuse(), _THREADS, UnrollJam("next", 2), Vectorise("outer", 4)),
    (Fuse(), TimeTile(32, 2), _THREADS, UnrollJam("next", 6), Vectorise("unit", 1)),
    (Fuse(), Pipeline(), _THREADS, UnrollJam("next", 4), _VECTORS),
    (Blocks(), Pack(rows=4), Fuse(), *_PLAIN),
)

_PRODUCTS = (Gemm(), Tiles())

FOR_DEVICES: tuple[Recipe, ...] = (
    (*_PRODUCTS, Fuse(), Rows(), Grid()),
    (),
    # The shape of a block, and how much a thread takes on.
    (*_PRODUCTS, Fuse(), Rows(256), Grid(points=1)),
    (*_PRODUCTS, Fuse(), Rows(32), Grid(128, 32, 8)),
    (*_PRODUCTS, Fuse(), Rows(512), Grid(256, 256, 2)),
    (*_PRODUCTS, Fuse(), Rows(64), Grid(512, 128, 4)),
    # Fewer kernels, or simpler ones.
    (*_PRODUCTS, Recompute(), Fuse(), Rows(), Grid(points=2)),
    (*_PRODUCTS, Recompute(64), Fuse(), Rows(), Grid(points=1)),
    (*_PRODUCTS, Rows(), Grid()),
    # A block for each row, or a thread.
    (*_PRODUCTS, Fuse(), Rows(256, every=True), Grid()),
    (Fuse(), Rows(32, every=True), Grid()),
    (Fuse(), Grid(64, part=False)),
    (Fuse(), Grid()),
    (AsWritten(), Grid(128, part=False)),
    # Products in our own tiles.
    (Tiles(), Fuse(), Rows(), Grid()),
    (Tiles(8, 8), Fuse(), Rows(), Grid()),
    (Tiles(2, 32), Fuse(), Rows(), Grid()),
    (Blas(), Fuse(), Rows(), Grid()),
)


def templates_for(machine: Machine) -> tuple[Recipe, ...]:
    """The first is the cautious one."""
    return FOR_DEVICES if machine.device else TEMPLATES
