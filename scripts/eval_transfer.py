#!/usr/bin/env python
"""Measure how well recipes transfer. See --help, and docs/embeddings.md."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.transfer.command import main

if __name__ == "__main__":
    sys.exit(main())
