"""The recipes that offline building measures on every case, so that cases can be compared."""

from __future__ import annotations

from tuner.transforms.recipe import Recipe
from tuner.transforms.steps import (
    AsWritten,
    Blas,
    Blocks,
    Fuse,
    Gemm,
    Interchange,
    Pack,
    Parallelise,
    Skew,
    Tile,
    UnrollJam,
    Vectorise,
)

_THREADS = Parallelise("free")
_VECTORS = Vectorise("unit", 2)

CAUTIOUS: Recipe = (Blas(), Fuse(), _THREADS, _VECTORS)
"""Good nearly everywhere. It is used through `adapt` when nothing better is known."""

TEMPLATES: tuple[Recipe, ...] = (
    CAUTIOUS,
    # Too little work for threads, or none that vectors suit.
    (),
    (Fuse(), Vectorise("unit", 4)),
    (Blas(parallel=False), Fuse(), _VECTORS),
    (Fuse(), _THREADS),
    # Streams: how much to fuse, and how many partial results to keep.
    (_THREADS, _VECTORS),
    (Fuse(1), _THREADS, _VECTORS),
    (Fuse(), _THREADS, Vectorise("unit", 4)),
    (AsWritten(), _THREADS, Vectorise("inner", 2)),
    # Uneven rows and rare branches.
    (Fuse(), Parallelise("free", "cyclic", 4), Vectorise("inner", 1)),
    (Fuse(), Parallelise("free", "cyclic", 4), Vectorise("inner", 1, masks=False)),
    (Fuse(), Parallelise("free", "dynamic", 4), _VECTORS),
    (Fuse(), Parallelise("free", "dynamic", 256)),
    (Fuse(), Parallelise("free", "balanced"), _VECTORS),
    # Threads that share no accumulator.
    (Fuse(), Parallelise("parallel.0"), _VECTORS),
    # Rows that share their loads.
    (Fuse(), _THREADS, UnrollJam("next", 4), _VECTORS),
    (Fuse(), UnrollJam("next", 4), _VECTORS),
    (_THREADS, UnrollJam("third", 2), UnrollJam("next", 4), Vectorise("inner", 1)),
    # Transposes, and stencils whose planes outgrow the cache.
    (Fuse(), Tile("inner", 128), Tile("next", 128), _THREADS, _VECTORS),
    (Fuse(), Tile("inner", 16), _THREADS, _VECTORS),
    (Fuse(), Tile("next", 256), _THREADS, _VECTORS),
    # Lanes across short or serial inner loops.
    (Fuse(), _THREADS, Vectorise("next", 2)),
    (Fuse(), _THREADS, Vectorise("outer", 2)),
    (Fuse(), Interchange("next", "inner"), _THREADS, Vectorise("next", 2)),
    # Factorisations, triangular solves, and rows of products.
    (Blocks(16), Blas(), Fuse(), _THREADS, _VECTORS),
    (Blocks(64), Blas(), Fuse(), _THREADS, _VECTORS),
    # Recurrences in two dimensions.
    (Skew(8), _VECTORS),
    (Skew(4, 256), _VECTORS),
    # Products over any semiring: packed on their own or within a batch, then unpacked.
    (Pack(), Fuse(), _THREADS, _VECTORS),
    (Fuse(2), _THREADS, Pack(parallel=False), _VECTORS),
    (Gemm(), Pack(), Fuse(), _THREADS, UnrollJam("next", 4), _VECTORS),
    (Interchange("next", "inner"), _THREADS, UnrollJam("third", 4), _VECTORS),
    (Interchange("third", "inner"), Tile("next", 32), _THREADS, UnrollJam("third", 4), _VECTORS),
    (Tile("next", 64), _THREADS, UnrollJam("third", 4), UnrollJam("next", 2), Vectorise("unit", 1)),
)
