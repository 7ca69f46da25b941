#!/usr/bin/env python
"""Tune functions, then time them against their peers. See --help, and the folder benchmarks/."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.command import main

if __name__ == "__main__":
    sys.exit(main())
