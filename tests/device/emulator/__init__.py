"""Stand-ins for NVIDIA's driver and cuBLAS, under which CUDA kernels run on the CPU.

NVRTC still compiles each kernel. The stand-in then has g++ compile the same text, and runs that.
"""

import functools
import hashlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

import platformdirs

HERE = Path(__file__).parent
LIBRARIES = {
    "libcuda.so.1": "libcuda.cpp",
    "libcublasLt.so.13": "libcublas.cpp",  # It is only looked for.
    "libcublas.so.13": "libcublas.cpp",
}


@functools.cache
def folder():
    """Where the libraries are. They are built once for each version of their source."""
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.cpp")))
    made = platformdirs.user_cache_path("kindred-tuner-tests") / hashlib.sha256(sources).hexdigest()
    made.mkdir(parents=True, exist_ok=True)
    for name, source in LIBRARIES.items():
        needs = [made / "libcuda.so.1"] * ("blas" in name)
        if not (made / name).exists():
            partial = made / f"{os.getpid()}.partial"
            options = ["-std=c++17", "-shared", "-fPIC", f"-Wl,-soname,{name}", "-o", partial]
            subprocess.run(["g++", HERE / source, *needs, *options], check=True)
            partial.replace(made / name)
    return made


def environment():
    """For a process that is to use them."""
    return {
        "LD_PRELOAD": ":".join(str(folder() / name) for name in LIBRARIES),
        "MOCK_CUDA_BUILDER": shlex.join([sys.executable, "-S", str(HERE / "builder.py")]),
    }


def finds_gpu():
    """Whether there is a real one. This process loads no driver to find out."""
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True)
    return listed.returncode == 0 and "GPU" in listed.stdout
