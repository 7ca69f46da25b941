#!/usr/bin/env python
"""Tune functions, then time them against their peers. See --help, and the folder benchmarks/."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks import command
from benchmarks.gpu import command as on_gpu

if __name__ == "__main__":
    has_target = any(word.startswith("--target") for word in sys.argv)
    sys.exit(on_gpu.main(sys.argv[1:]) if has_target else command.main())
