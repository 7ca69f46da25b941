"""The node tests of the `onnx` package. `scripts/onnx_nodes.py` compiles all of them."""

import pytest

from tests.onnx import nodes
from tuner.onnx.table import ROWS


def test_every_row_passes_its_node_tests():
    assert nodes.cases().keys() == {"", *ROWS}
    for cases in nodes.cases().values():
        for case in cases:
            nodes.check(case, nodes.interpreted)


@pytest.mark.parametrize("share", range(4))
def test_compiled(share):
    for operator in sorted(ROWS)[share::8]:
        taken = [case for case in nodes.cases()[operator] if not nodes.refusal(case)]
        nodes.check(taken[len(taken) // 2], nodes.compiled)
