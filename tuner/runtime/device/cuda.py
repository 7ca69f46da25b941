"""An NVIDIA GPU, in its primary context, which torch and CuPy use too."""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tuner.runtime.device import nvrtc
from tuner.runtime.device.drivers import Driver, chosen
from tuner.runtime.device.errors import DeviceError
from tuner.transforms.machine import Device

_PRODUCT_KERNELS = ("multiply_float", "multiply_double", "move_float", "move_double")
_BLAS_ERRORS = 100_000
_OUT_OF_MEMORY, _NO_DEVICE, _CAPTURING = 2, 100, 900
_STICKY = frozenset({214, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719})
_NONE_FOUND = "no CUDA device was found: see `nvidia-smi`, and CUDA_VISIBLE_DEVICES if it is set"
_LIMITS = {
    "units": "MULTIPROCESSOR_COUNT",
    "most_threads": "MAX_THREADS_PER_BLOCK",
    "shared_bytes": "MAX_SHARED_MEMORY_PER_BLOCK",
}


def open_driver() -> CudaDriver:
    return CudaDriver()


class CudaDriver(Driver):
    _sources = ("cuda.c", "cublas.c")

    def __init__(self) -> None:
        super().__init__()
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise DeviceError("no NVIDIA driver is installed: libcuda.so.1 is missing") from error
        self._api = nvrtc.module("bindings.driver")
        (code,) = self._api.cuInit(0)
        if code and int(code) != _NO_DEVICE:
            raise DeviceError(f"the NVIDIA driver could not start: {self._describe(int(code))}")
        count = 0 if code else self._call("cuDeviceGetCount")
        if not count:
            raise DeviceError(_NONE_FOUND)
        handles = [self._call("cuDeviceGet", k) for k in range(count)]
        padded = (self._call("cuDeviceGetName", 256, handle) for handle in handles)
        names = [name.partition(b"\0")[0].decode(errors="replace") for name in padded]
        self.index = chosen(names)
        self._handle, name = handles[self.index], names[self.index]
        parts = (self._attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        arch, major = f"sm_{''.join(map(str, parts))}", self._call("cuDriverGetVersion") // 1000
        _check_nvrtc(major, arch, name)
        self._blas, self.memory_bytes = (
            _find_blas(major),
            self._call("cuDeviceTotalMem", self._handle),
        )
        limits: dict[str, Any] = {field: self._attribute(key) for field, key in _LIMITS.items()}
        self.device = Device("cuda", name, arch, has_blas=self._blas is not None, **limits)

    @functools.cached_property
    def queue(self) -> int:
        with self._within():
            flags = int(self._api.CUstream_flags.CU_STREAM_NON_BLOCKING)
            return int(self._call("cuStreamCreate", flags))

    @functools.cached_property
    def _context(self) -> Any:
        return self._call("cuDevicePrimaryCtxRetain", self._handle)

    @contextlib.contextmanager
    def _within(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._api.cuCtxPopCurrent()

    def _connect(self, library: ctypes.CDLL) -> bytes | None:
        lacking: bytes | None = library.tuner_use_api(self._library._handle, int(self._context))
        if self._blas is None or lacking:
            return lacking
        use = library.tuner_use_cublas
        use.argtypes, use.restype = [ctypes.c_void_p] * 2, ctypes.c_char_p
        kernels = self._load(Path(__file__).with_name("products.cu").read_text(), _PRODUCT_KERNELS)
        return use(self._blas._handle, (ctypes.c_void_p * len(kernels))(*kernels)) or None

    def _load(self, source: str, names: Sequence[str]) -> Sequence[int]:
        code = nvrtc.compiled(source, self.device.arch)
        with self._within():
            module = self._call("cuModuleLoadData", code)
            return [int(self._call("cuModuleGetFunction", module, name.encode())) for name in names]

    def _describe(self, code: int) -> str:
        if code >= _BLAS_ERRORS:
            return f"cuBLAS gave status {code - _BLAS_ERRORS}"
        if code == _CAPTURING:
            return "a tuned call waits for the device, and so cannot be captured in a CUDA graph"
        name, meaning = (self._text(f"cuGetError{part}", code) for part in ("Name", "String"))
        words = f"{meaning} ({name})" if name else f"CUDA error {code}"
        if code in _STICKY:
            return f"{words}. After such a fault, CUDA works again only in a new process"
        return words

    def _is_out_of_memory(self, code: int) -> bool:
        return code == _OUT_OF_MEMORY

    def _text(self, function: str, code: int) -> str:
        """Not through the bindings, which refuse the codes of a driver newer than they are."""
        text = ctypes.c_char_p()
        getattr(self._library, function)(code, ctypes.byref(text))
        return (text.value or b"").decode()

    def _call(self, function: str, *arguments: object) -> Any:
        code, *results = getattr(self._api, function)(*arguments)
        if code:
            message = f"{function} failed: {self._describe(int(code))}"
            raise DeviceError(message, self._is_out_of_memory(int(code)))
        return results[0] if results else None

    def _attribute(self, key: str) -> int:
        attribute = getattr(self._api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{key}")
        return int(self._call("cuDeviceGetAttribute", attribute, self._handle))


def _check_nvrtc(driver: int, arch: str, name: str) -> None:
    """Machine code from NVRTC runs on any driver of the same major version, or a later one."""
    major, minor = nvrtc.version()
    if major > driver:
        raise DeviceError(
            f"the NVIDIA driver is for CUDA {driver}, and cannot run the code of NVRTC "
            f"{major}.{minor}. Update it, or uninstall nvidia-cuda-nvrtc and "
            f'pip install "cuda-bindings=={driver}.*" nvidia-cuda-nvrtc-cu{driver}'
        )
    if arch not in nvrtc.architectures():
        raise DeviceError(f"NVRTC {major}.{minor} cannot compile for {name} ({arch})")


def _find_blas(driver: int) -> ctypes.CDLL | None:
    """cuBLAS, if it is installed and the driver is new enough for it."""
    try:
        library = ctypes.CDLL(nvrtc.module("pathfinder").load_nvidia_dynamic_lib("cublas").abs_path)
    except (RuntimeError, OSError):
        return None
    major = ctypes.c_int()
    failed = library.cublasGetProperty(0, ctypes.byref(major))
    return None if failed or major.value > driver else library
