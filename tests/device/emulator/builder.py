"""Finds the source of NVRTC's machine code in the cache, and prints the path of its emulation."""

import os
import re
import subprocess
import sys
from pathlib import Path

code = Path(sys.argv[1]).read_bytes()
cubins = Path(os.environ["TUNER_CACHE"], "kernels").glob("*.cubin")
cubin = next(path for path in cubins if path.read_bytes().startswith(code))
library, source = cubin.with_suffix(".so"), cubin.with_suffix(".cu").read_text()
if not library.exists():
    names = re.findall(r"__global__ void(?: __launch_bounds__\(.*\))?\s+(\w+)", source)
    text = "\n".join([source, *(f"KERNEL({name})" for name in names)])
    partial = library.with_suffix(f".{os.getpid()}")
    options = ["-std=c++17", "-shared", "-fPIC", "-w", "-ffp-contract=off", "-Wl,-Bsymbolic"]
    traps = [
        "-fsanitize=signed-integer-overflow,shift,bounds",
        "-fsanitize-undefined-trap-on-error",
    ]
    header = ["-include", str(Path(__file__).with_name("kernels.h"))]
    command = ["g++", *options, *traps, *header, "-x", "c++", "-", "-o", str(partial)]
    subprocess.run(command, input=text, text=True, check=True)
    partial.replace(library)
print(library)
