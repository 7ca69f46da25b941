"""How much of a function is compiled. These lie far above real use, and keep refusals quick."""

from __future__ import annotations

import ast

from tuner.frontend.values import Refusal
from tuner.transforms.errors import BEYOND_LIMITS

SYNTAX_NODES = 50_000
"""In the syntax tree of one function."""
SYNTAX_DEPTH = 1000
STATEMENTS = 10_000
"""That are interpreted, with helpers inlined and short loops written out."""
NESTED_LOOPS = 24
NESTED_CALLS = 24


def require_modest(function: ast.AST) -> None:
    level, nodes, depth = [function], 0, 0
    while level:
        nodes, depth = nodes + len(level), depth + 1
        require(nodes <= SYNTAX_NODES, f"the function has over {SYNTAX_NODES} nodes of syntax")
        require(depth <= SYNTAX_DEPTH, f"its syntax nests over {SYNTAX_DEPTH} deep")
        level = [child for node in level for child in ast.iter_child_nodes(node)]


class Tally:
    """Of one attempt to interpret a function."""

    def __init__(self) -> None:
        self._statements = 0

    def count(self, loop_depth: int) -> None:
        self._statements += 1
        if self._statements > STATEMENTS:
            raise Refusal(f"it has over {STATEMENTS} statements, helpers included", BEYOND_LIMITS)
        require(loop_depth <= NESTED_LOOPS, f"its loops nest over {NESTED_LOOPS} deep")


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise Refusal(otherwise, BEYOND_LIMITS)
