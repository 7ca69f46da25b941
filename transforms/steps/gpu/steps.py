"""The steps that choose how nests are mapped. `mapping.py` carries them out, after all others."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms.errors import IllegalStep
from tuner.transforms.ir import Block, Body, Stmt
from tuner.transforms.loops import Refusal
from tuner.transforms.machine import Device
from tuner.transforms.scope import Scope, scoped_loops
from tuner.transforms.steps.gpu.rows import Teams
from tuner.transforms.steps.gpu.tiles import tiled
from tuner.transforms.steps.isolation import rewrite_products
from tuner.transforms.steps.schedule import Schedule, Step

PRODUCT = "tiled.product"
"""How the label of a `Block` begins that keeps a product apart, until it is mapped."""

THREAD_COUNTS = (32, 64, 128, 256, 512, 1024)


class _Mapping(Step):
    __slots__ = ()

    suits_devices: ClassVar = True

    def _device(self, schedule: Schedule, threads: int = 1) -> Device:
        if (device := schedule.machine.device) is None:
            raise IllegalStep(self, "the target is not a GPU")
        if any(type(step) is type(self) for step in schedule.mappings):
            raise IllegalStep(self, "it has been chosen already")
        if threads > device.most_threads:
            raise IllegalStep(self, f"a block has at most {device.most_threads} threads")
        return device

    def _chosen(self, schedule: Schedule) -> Schedule:
        return replace(schedule, mappings=(*schedule.mappings, self))


@dataclass(frozen=True, slots=True)
class Tiles(_Mapping):
    """Run products over any semiring through shared memory, `depth` terms at a time.

    Each thread keeps `size` by `size` sums in registers.
    """

    size: int = 4
    depth: int = 16

    name: ClassVar = "shared_tiles"
    choices: ClassVar = {"size": (2, 4, 8), "depth": (8, 16, 32)}

    def apply(self, schedule: Schedule) -> Schedule:
        device, names = self._device(schedule), schedule.renamer()
        reasons = ["no nest is a product of two matrices"]

        def take(before: Body, stmt: Stmt, after: Body, scope: Scope) -> tuple[Body, Body] | None:
            try:
                tiled(stmt, scope, self.size, self.depth, device, schedule.renamer())
            except Refusal as refusal:
                reasons.append(str(refusal))
                return None
            return (*before, Block(names.name(PRODUCT), (stmt,), span=stmt.span)), after

        body = rewrite_products(schedule.body, schedule.scope, take, schedule.machine, names)
        if body == schedule.body:
            raise IllegalStep(self, next((one for one in reasons if one != reasons[0]), reasons[0]))
        return self._chosen(schedule.regrouped(body))

    def describe(self) -> str:
        return (
            f"pass products through shared memory {self.depth} terms at a time, "
            f"with {self.size} by {self.size} sums for each thread"
        )


@dataclass(frozen=True, slots=True)
class Rows(_Mapping):
    """Give each row a block, whose threads share the row's loops and add up their sums together.

    It takes sums along rows, and gives compressed rows a warp each. With `every`, it takes any
    nest whose inner loops can be shared.
    """

    threads: int = 128
    every: bool = False

    name: ClassVar = "rows"
    choices: ClassVar = {"threads": THREAD_COUNTS, "every": (False, True)}

    def apply(self, schedule: Schedule) -> Schedule:
        device = self._device(schedule, self.threads)
        teams = Teams(device, schedule.renamer(), self.threads, self.every)
        if any(teams.suits(*found) for found in scoped_loops(schedule.body, schedule.scope)):
            return self._chosen(schedule)
        raise IllegalStep(self, "no nest has rows for threads to share")

    def describe(self) -> str:
        return f"give each row{'' if self.every else ' of a sum'} a block of {self.threads} threads"


@dataclass(frozen=True, slots=True)
class Grid(_Mapping):
    """Give a thread to every `points` iterations of the parallel loops of each nest that is left.

    Up to `width` threads of a block go along the loop with the least strides. With `part`, a body
    is parted where that frees inner loops. With `atomics`, scatters run in parallel too, and long
    sums are shared where threads would be idle.
    """

    threads: int = 256
    width: int = 64
    points: int = 4
    part: bool = True
    atomics: bool = True

    name: ClassVar = "grid"
    choices: ClassVar = {
        "threads": THREAD_COUNTS,
        "width": (8, 16, 32, 64, 128, 256),
        "points": (1, 2, 4, 8),
        "part": (True, False),
        "atomics": (True, False),
    }

    def apply(self, schedule: Schedule) -> Schedule:
        self._device(schedule, self.threads)
        return self._chosen(schedule)

    def describe(self) -> str:
        notes = ", whole bodies" * (not self.part) + ", no atomics" * (not self.atomics)
        return (
            f"run blocks of {self.threads} threads, up to {self.width} wide, "
            f"with up to {self.points} points for each{notes}"
        )
