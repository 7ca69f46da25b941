#!/usr/bin/env python
"""Tune functions, then time them against their peers. See --help, and the folder benchmarks/."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks import command, gradients
from benchmarks.gpu import command as on_gpu

if __name__ == "__main__":
    flags = {word.partition("=")[0] for word in sys.argv}
    suite = on_gpu if "--target" in flags else gradients if "--gradients" in flags else command
    if "--models" in flags:
        from benchmarks.models import command as suite
    if "--c" in flags:
        from benchmarks.c import command as suite
    if "--shard" in flags:
        from benchmarks.shard import command as suite
    if "--kfac" in flags:
        from benchmarks.kfac import command as suite
    sys.exit(suite.main(sys.argv[1:]))
