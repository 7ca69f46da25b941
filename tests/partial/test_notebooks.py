import sys

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

CELL = """
%xmode Plain
@tuner.jit(strict=True)
def f(a):
    total = 0.0
    for x in a:
        total += helper(x) * {}
    return total
"""


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}))

    def run(text):
        result = shell.run_cell(text, store_history=True)
        result.raise_error()
        return result.result

    run("import zlib, numpy as np, tuner\na = np.arange(500.0)\ndef helper(x): return x + 1")
    yield run
    shell.cleanup()


def test_cells_can_be_redefined(cell):
    total = np.arange(1.0, 501.0).sum()
    cell(CELL.format(2))
    assert cell("f(a)") == 2 * total
    cell(CELL.format(3))
    assert cell("f(a)") == 3 * total
    cell("def helper(x): return -x - 1")
    assert cell("f(a)") == -3 * total


def test_a_cell_is_compiled_in_pieces(cell):
    cell("def g(a):\n    for i in range(len(a)):\n        a[i] += i\n    return zlib.crc32(a)")
    assert cell("h = tuner.jit(g)\nh(a.copy()) == g(a.copy())")
    assert "compiled in pieces" in cell("h.explain()")
