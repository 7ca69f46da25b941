"""An OpenCL device: the first GPU, or else whatever there is, such as PoCL on the CPU."""

from __future__ import annotations

import ctypes
import functools
import importlib
import warnings
from collections.abc import Sequence
from typing import Any

from tuner.runtime.device.drivers import Driver, chosen
from tuner.runtime.device.errors import DeviceError
from tuner.transforms.machine import Device

_NONE_FOUND = (
    "no OpenCL device was found: install your GPU's OpenCL driver, "
    "or PoCL (`sudo apt install pocl-opencl-icd`) to run kernels on the CPU"
)
_MEMORY_ERRORS = (-4, -6, -61)


def open_driver() -> OpenClDriver:
    return OpenClDriver()


class OpenClDriver(Driver):
    _sources = ("opencl.c",)

    def __init__(self) -> None:
        super().__init__()
        try:
            self._cl = importlib.import_module("pyopencl")
        except ImportError as error:
            raise DeviceError(
                'the OpenCL target needs PyOpenCL: install the extra "opencl"'
            ) from error
        found = self._all_devices()
        gpus = (k for k, one in enumerate(found) if self._is_gpu(one))
        names = [f"{one.name.strip()}, {one.platform.name}" for one in found]
        one = self._handle = found[chosen(names, next(gpus, 0))]
        self.memory_bytes = one.global_mem_size
        self.device = Device(
            "opencl",
            one.name.strip(),
            is_gpu=self._is_gpu(one),
            units=one.max_compute_units,
            most_threads=min(one.max_work_group_size, one.max_work_item_sizes[0], 1024),
            shared_bytes=min(one.local_mem_size, 64 << 10),
            argument_bytes=one.max_parameter_size,
            scratch_bytes=min(1 << one.max_mem_alloc_size.bit_length() - 2, 1 << 30),
            has_float64="cl_khr_fp64" in one.extensions,
            has_wide_atomics="cl_khr_int64_base_atomics" in one.extensions,
        )
        self._programs: list[Any] = []

    def _is_gpu(self, device: Any) -> bool:
        """A simulator claims to be of every type."""
        kinds = self._cl.device_type
        return bool(device.type & kinds.GPU and not device.type & kinds.CPU)

    def _all_devices(self) -> list[Any]:
        found = []
        try:
            for platform in self._cl.get_platforms():
                found += [one for one in platform.get_devices() if one.compiler_available]
        except self._cl.Error as error:
            if not found:
                raise DeviceError(_NONE_FOUND) from error
        if not found:
            raise DeviceError(_NONE_FOUND)
        return found

    @functools.cached_property
    def _queue(self) -> Any:
        cl = self._cl
        try:
            timed = cl.command_queue_properties.PROFILING_ENABLE
            return cl.CommandQueue(cl.Context([self._handle]), properties=timed)
        except cl.Error as error:
            raise DeviceError(f"{self.device.name} could not be opened: {error}") from error

    @property
    def queue(self) -> int:
        return int(self._queue.int_ptr)

    def _connect(self, library: ctypes.CDLL) -> bytes | None:
        """PyOpenCL may have brought its own loader, which is found through its extension."""
        extension = ctypes.CDLL(self._cl._cl.__file__)
        lacking: bytes | None = library.tuner_use_api(
            extension._handle, self._queue.context.int_ptr
        )
        return lacking

    def _load(self, source: str, names: Sequence[str]) -> Sequence[int]:
        cl, options = self._cl, ["-cl-std=CL1.2", "-w"]
        if self._handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", cl.CompilerWarning)
                program = cl.Program(self._queue.context, source).build(options)
            kernels = [cl.Kernel(program, name) for name in names]
        except cl.Error as error:
            said = [line for line in str(error).splitlines() if "error" in line] or [str(error)]
            raise DeviceError(f"the OpenCL compiler failed: {said[0]}") from error
        self._programs.append((program, kernels))
        return [kernel.int_ptr for kernel in kernels]

    def _describe(self, code: int) -> str:
        return f"CL_{self._cl.status_code.to_string(code, 'ERROR %d')}"

    def _is_out_of_memory(self, code: int) -> bool:
        return code in _MEMORY_ERRORS
