"""Arrays handed to another process through a file, with their overlaps, strides and alignment."""

from __future__ import annotations

import ctypes
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Where an array lies within a page decides its vector alignment and its cache conflicts.
_PAGE = 4096


@dataclass(frozen=True, slots=True)
class _Block:
    """A stretch of memory that one array, or several that overlap, lie in."""

    position: int
    size: int
    page_offset: int


@dataclass(frozen=True, slots=True)
class _View:
    block: int
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    writeable: bool

    def of(self, memory: Array) -> Array:
        array: Array = np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)
        if not self.writeable:
            array.flags.writeable = False
        return array


@dataclass(frozen=True, slots=True)
class Packed:
    """Values whose arrays are in a file. Anything else is carried as it is."""

    blocks: tuple[_Block, ...]
    items: tuple[object, ...]

    @property
    def size(self) -> int:
        return sum(block.size for block in self.blocks)

    def stored(self, contents: Array) -> list[Array]:
        """Each block's bytes within the file's contents."""
        return [contents[block.position : block.position + block.size] for block in self.blocks]

    def values(self, memory: Sequence[Array]) -> tuple[Any, ...]:
        """The values, with their arrays lying in `memory`. One array given twice is still one."""
        arrays = {v: v.of(memory[v.block]) for v in self.items if isinstance(v, _View)}
        return tuple(arrays[item] if isinstance(item, _View) else item for item in self.items)


def pack(values: Sequence[object], file: IO[bytes]) -> Packed:
    """Appends the memory of the arrays among `values` to the file."""
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    blocks: list[_Block] = []
    views: dict[int, _View] = {}
    for low, high, members in _overlapping(arrays):
        for array in members:
            offset = array.ctypes.data - low if array.size else 0
            views[id(array)] = _View(
                len(blocks), offset, array.dtype, array.shape, array.strides, array.flags.writeable
            )
        position = file.seek(0, io.SEEK_END)
        position += file.write(bytes(-position % 64))
        file.write((ctypes.c_char * (high - low)).from_address(low))
        blocks.append(_Block(position, high - low, low % _PAGE))
    file.flush()
    return Packed(tuple(blocks), tuple(views.get(id(value), value) for value in values))


def _overlapping(arrays: Iterable[Array]) -> list[tuple[int, int, list[Array]]]:
    groups: list[tuple[int, int, list[Array]]] = []
    for array in sorted(arrays, key=_bounds):
        low, high = _bounds(array)
        if groups and array.size and low < groups[-1][1]:
            start, end, members = groups[-1]
            groups[-1] = (start, max(end, high), [*members, array])
        else:
            groups.append((low, high, [array]))
    return groups


def _bounds(array: Array) -> tuple[int, int]:
    return byte_bounds(array) if array.size else (0, 0)


class Copies:
    """Private, writable copies of packed values."""

    def __init__(self, packed: Packed, contents: Array) -> None:
        self._packed = packed
        self._stored = packed.stored(contents)
        self._memory = [_allocate(block) for block in packed.blocks]
        self.values = packed.values(self._memory)
        self.restore(range(len(self.values)))

    def restore(self, positions: Iterable[int]) -> None:
        """Puts back the values at these positions, and whatever overlaps them."""
        items = [self._packed.items[position] for position in positions]
        for block in {item.block for item in items if isinstance(item, _View)}:
            self._memory[block][:] = self._stored[block]


def _allocate(block: _Block) -> Array:
    memory = np.empty(block.size + _PAGE, np.uint8)
    start = (block.page_offset - memory.ctypes.data) % _PAGE
    return memory[start : start + block.size]
