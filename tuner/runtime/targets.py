"""What code is made for: this machine's processor, or a device beside it."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace

from tuner.runtime import host
from tuner.runtime.identity import digest
from tuner.runtime.options import TARGETS
from tuner.transforms.machine import Device, Machine

FILED = (*TARGETS, "opencl-on-cpu")
"""All that `filed_under` gives."""


def device_of(target: str) -> Device | None:
    """Raises `DeviceError` if the target needs one, and there is none."""
    if target == "cpu":
        return None
    from tuner.runtime.device import drivers

    return drivers.current(target).device


def typical(target: str, arch: str = "") -> Device:
    """A GPU that need not be present: one to write code for."""
    if target == "opencl" and not arch:
        return Device("opencl", most_threads=256, shared_bytes=32 << 10, argument_bytes=1024)
    if target == "opencl" or not re.fullmatch(r"sm_([6-9]|1\d)\d", arch):
        raise ValueError(
            f"an architecture is for CUDA alone, and reads like sm_90, from sm_60 on, not {arch!r}"
        )
    return Device("cuda", arch, arch)


def machine_with(device: Device | None) -> Machine:
    return host.machine() if device is None else replace(host.machine(), device=device)


def key_of(device: Device | None) -> str:
    """Equal on two machines only if a measurement on one stands for the other."""
    return _with(host.machine_key(), device)


def serving(keys: Collection[str], device: Device | None) -> str | None:
    """Of the machines that a function was tuned on, the one whose tunings are used here."""
    kindred = (_with(key, device) for key in host.kindred_keys() if keys)
    return next((key for key in kindred if key in keys), None)


def _with(key: str, device: Device | None) -> str:
    return key if device is None else digest(key, device)


def filed_under(device: Device | None) -> str:
    """The target of its records. Times from a device that is no GPU are kept apart."""
    if device is None:
        return "cpu"
    return device.target if device.is_gpu else FILED[-1]


def name_of(device: Device) -> str:
    return device.name if device.is_gpu else f"{device.name}, which is not a GPU"
