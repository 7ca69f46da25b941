"""The least of CuPy: arrays in the emulator's memory that speak DLPack, and a current stream."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import numpy as np

from tuner.runtime.device import drivers, tensors

__name__ = "cupy"
stream = SimpleNamespace(ptr=0)
cuda = SimpleNamespace(get_current_stream=lambda device: stream)


@contextlib.contextmanager
def _driver():
    with drivers.current("cuda")._within():
        yield ctypes.CDLL("libcuda.so.1")


class ndarray:
    """`description` has the device's address."""

    def __init__(self, description, number=0):
        self.description, self.device = description, SimpleNamespace(id=number)

    def __getitem__(self, key):
        return ndarray(self.description[key])

    def __dlpack_device__(self):
        return 2, self.device.id

    def __dlpack__(self, stream=None):
        assert stream == (sys.modules["cupy"].stream.ptr or 1)
        capsule = tensors.at(self.address, self.description, self).__dlpack__()
        tensors._relabel(capsule, 2, self.device.id)
        return capsule

    @property
    def address(self):
        return self.description.ctypes.data

    def get(self):
        own = self.description
        low, high = np.lib.array_utils.byte_bounds(own)
        memory = np.empty(high - low, np.uint8)
        if own.size:
            _copy("cuMemcpyDtoHAsync_v2", memory.ctypes.data, low, memory.size)
        return np.ndarray(
            own.shape, own.dtype, memory, (self.address - low) * bool(own.size), own.strides
        )


def _copy(function, to, source, size):
    with _driver() as driver:
        words = map(ctypes.c_uint64, (to, source, size, stream.ptr))
        assert getattr(driver, function)(*words) == 0
        assert driver.cuStreamSynchronize(ctypes.c_void_p(stream.ptr)) == 0


def asarray(array):
    array, address = np.array(array, order="C"), ctypes.c_uint64()
    with _driver() as driver:
        assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(array.nbytes or 1)) == 0
    _copy("cuMemcpyHtoDAsync_v2", address.value, array.ctypes.data, array.nbytes)
    return ndarray(tensors.at(address.value, array, None))


def from_dlpack(other):
    assert other.__dlpack_device__() == (2, 0)
    return ndarray(tensors.described(other, 1))


def new_stream():
    made = ctypes.c_void_p()
    with _driver() as driver:
        assert driver.cuStreamCreate(ctypes.byref(made), 1) == 0
    return made.value
