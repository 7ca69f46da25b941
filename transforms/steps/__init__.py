"""The steps that recipes are made of."""

from tuner.transforms.steps.as_written import AsWritten
from tuner.transforms.steps.blas import Blas, Gemm
from tuner.transforms.steps.blocks import Blocks
from tuner.transforms.steps.fuse import Fuse
from tuner.transforms.steps.gpu.steps import Grid, Rows, Tiles
from tuner.transforms.steps.interchange import Interchange
from tuner.transforms.steps.layout import Layout
from tuner.transforms.steps.pack import Pack
from tuner.transforms.steps.parallelise import Parallelise
from tuner.transforms.steps.pipeline import Pipeline
from tuner.transforms.steps.recompute import Recompute
from tuner.transforms.steps.schedule import Step
from tuner.transforms.steps.skew import Skew
from tuner.transforms.steps.stream import Prefetch, Stream
from tuner.transforms.steps.tile import Tile
from tuner.transforms.steps.time_tile import TimeTile
from tuner.transforms.steps.unroll_jam import UnrollJam
from tuner.transforms.steps.vectorise import Vectorise

STEPS: tuple[type[Step], ...] = (
    AsWritten,
    Blocks,
    Blas,
    Gemm,
    Pack,
    Tiles,
    Recompute,
    Fuse,
    Layout,
    Skew,
    TimeTile,
    Pipeline,
    Interchange,
    Tile,
    Parallelise,
    UnrollJam,
    Vectorise,
    Prefetch,
    Stream,
    Rows,
    Grid,
)
"""Every kind of step, in the order in which they combine best."""

__all__ = [
    "STEPS",
    "AsWritten",
    "Blas",
    "Blocks",
    "Fuse",
    "Gemm",
    "Grid",
    "Interchange",
    "Layout",
    "Pack",
    "Parallelise",
    "Pipeline",
    "Prefetch",
    "Recompute",
    "Rows",
    "Skew",
    "Step",
    "Stream",
    "Tile",
    "Tiles",
    "TimeTile",
    "UnrollJam",
    "Vectorise",
]
