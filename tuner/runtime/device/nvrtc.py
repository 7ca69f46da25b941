"""NVIDIA's run-time compiler, behind a cache. It needs no GPU."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
from typing import Any

from tuner.runtime import files
from tuner.runtime.device.errors import DeviceError
from tuner.runtime.identity import digest


def module(name: str) -> Any:
    """One of NVIDIA's, under `cuda`."""
    try:
        return importlib.import_module(f"cuda.{name}")
    except ImportError as error:
        message = 'the CUDA target needs NVIDIA\'s Python packages: install the extra "cuda"'
        raise DeviceError(message) from error


def version() -> tuple[int, int]:
    api = module("bindings.nvrtc")
    try:
        _, major, minor = api.nvrtcVersion()
    except (RuntimeError, OSError) as error:
        message = 'NVRTC, which compiles the kernels, was not found: install the extra "cuda"'
        raise DeviceError(message) from error
    return major, minor


def architectures() -> list[str]:
    version()
    return [f"sm_{number}" for number in module("bindings.nvrtc").nvrtcGetSupportedArchs()[1]]


def options_for(source: str) -> list[str]:
    """Of NVRTC or nvcc. Only the fast mode may fuse what the source does not."""
    return [f"--fmad={'true' if source.startswith('/* math: fast */') else 'false'}"]


def build(source: str, arch: str, *more: str) -> tuple[bytes, str]:
    """The machine code, and what the compiler said."""
    version()
    api = module("bindings.nvrtc")
    options = [one.encode() for one in (f"-arch={arch}", "-w", *options_for(source), *more)]
    _, program = api.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    try:
        (failed,) = api.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(api.nvrtcGetProgramLogSize(program)[1])
        api.nvrtcGetProgramLog(program, log)
        said = log.rstrip(b"\0").decode(errors="replace")
        if failed:
            lines = [line for line in said.splitlines() if "error" in line] or [said or failed.name]
            raise DeviceError(f"NVRTC failed: {lines[0]}")
        code = bytearray(api.nvrtcGetCUBINSize(program)[1])
        api.nvrtcGetCUBIN(program, code)
        return bytes(code), said
    finally:
        api.nvrtcDestroyProgram(program)


def compiled(source: str, arch: str) -> bytes:
    """The machine code. The cache keeps it, with its digest at the end, beside its source."""
    path = files.folder() / "kernels" / f"{digest(source, arch, version())}.cubin"
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if hashlib.sha256(data[:-32]).digest() == data[-32:]:
            return data[:-32]
    code, _ = build(source, arch)
    with contextlib.suppress(OSError):
        files.write(path.with_suffix(".cu"), source.encode())
        files.write(path, code + hashlib.sha256(code).digest())
    return code
