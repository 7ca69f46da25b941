import tempfile

import numpy as np

from tuner.measure.packing import Copies, pack


def copies_of(*values):
    with tempfile.TemporaryFile() as file:
        packed = pack(values, file)
        file.seek(0)
        return Copies(packed, np.frombuffer(file.read(), np.uint8))


def test_copies_keep_strides_and_alignment():
    grid = np.arange(120.0).reshape(4, 5, 6)
    unaligned = np.arange(81, dtype=np.uint8)[1:].view(np.int64)
    arrays = [grid.T, grid.copy()[::-1, 1::2], np.broadcast_to(np.arange(3), (4, 3)), unaligned]
    for original, copy in zip(arrays, copies_of(*arrays).values, strict=True):
        np.testing.assert_array_equal(copy, original, strict=True)
        assert copy.strides == original.strides
        assert copy.ctypes.data % 4096 == original.ctypes.data % 4096
        assert copy.flags.writeable == original.flags.writeable
        assert not np.shares_memory(copy, original)


def test_copies_overlap_as_the_originals_do():
    line, other = np.arange(10.0), np.arange(10.0)
    head, tail, again, apart = copies_of(line[:6], line[4:], other, other).values
    head[5] = -1
    assert tail[1] == -1
    assert again is apart
    assert not np.shares_memory(head, apart)


def test_scalars_and_empty_arrays_come_through():
    values = copies_of(3, np.float32(2), np.zeros((0, 4)), np.array(7)).values
    assert [type(value) for value in values] == [int, np.float32, np.ndarray, np.ndarray]
    assert values[2].shape == (0, 4)
    assert values[3] == 7


def test_restoring_puts_back_only_what_is_asked():
    copies = copies_of(np.ones(3), np.ones(3))
    for array in copies.values:
        array[:] = 5
    copies.restore([1])
    assert [array[0] for array in copies.values] == [5, 1]
