#!/usr/bin/env python
"""Run every node test of the `onnx` package whose operators we support, as compiled code.

The test suite compiles only a sample of them. Arguments choose operators by name.
"""

import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.onnx import nodes


def main(names: list[str]) -> int:
    counts: Counter[str] = Counter()
    for operator, cases in nodes.cases().items():
        for case in cases if not names or operator in names else ():
            try:
                nodes.check(case, nodes.compiled)
                counts[f"refused ({words})" if (words := nodes.refusal(case)) else "passed"] += 1
            except Exception as error:
                print(
                    f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}",
                    flush=True,
                )
                counts["failed"] += 1
    print(f"{len(nodes.ROWS)} operators:", ", ".join(f"{n} {what}" for what, n in counts.items()))
    return int("failed" in counts)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
