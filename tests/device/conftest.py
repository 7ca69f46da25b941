"""OpenCL tests use whatever device there is. CUDA tests use the GPU, or else the emulator."""

import ctypes
import gc
import shutil

import pytest

from tests.device import emulator
from tuner import DeviceError
from tuner.runtime import targets
from tuner.runtime.device import drivers, nvrtc

HAS_GPU = shutil.which("nvidia-smi") is not None and emulator.finds_gpu()


def _opened(target):
    try:
        targets.device_of(target)
    except DeviceError as error:
        pytest.skip(str(error))
    return target


@pytest.fixture
def compiler():
    try:
        nvrtc.version()
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def opencl():
    return _opened("opencl")


@pytest.fixture
def cuda(monkeypatch, compiler):
    if not HAS_GPU:
        if not shutil.which("g++"):
            pytest.skip("the CUDA emulator needs g++")
        for name, value in emulator.environment().items():
            monkeypatch.setenv(name, value)
        for name in emulator.LIBRARIES:
            ctypes.CDLL(str(emulator.folder() / name))
    return _opened("cuda")


@pytest.fixture
def gpu(compiler):
    if not HAS_GPU:
        pytest.skip("there is no NVIDIA GPU")
    return _opened("cuda")


@pytest.fixture(params=["opencl", "cuda"])
def target(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def driver(cuda):
    """The emulator's own functions, with which a test breaks it and asks what it saw."""
    if HAS_GPU:
        pytest.skip("faults cannot be injected into a real GPU's driver")
    library = ctypes.CDLL("libcuda.so.1")
    library.mock_count.restype = ctypes.c_long
    gc.collect()
    drivers.current("cuda").runtime.tuner_trim(0)
    yield library
    library.mock_recover()
    assert library.mock_depth() == 0, "a context was left current"
