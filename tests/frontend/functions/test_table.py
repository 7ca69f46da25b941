import re
import runpy
from pathlib import Path

from tuner.frontend.functions import catalogue

HERE = Path(__file__).parent
ROOT = HERE.parents[2]


def test_every_row_is_named_in_a_test():
    text = "".join(path.read_text() for path in HERE.parent.rglob("test_*.py"))
    rows = (*catalogue.ROWS.values(), *catalogue.MEMBERS.values())
    names = {row.name.replace("numpy.", "np.") for row in rows if "__" not in row.name}
    assert not sorted(name for name in names if not re.search(rf"{re.escape(name)}\b", text))


def test_the_manual_lists_the_table():
    page = runpy.run_path(str(ROOT / "scripts" / "function_table.py"))["page"]()
    assert (ROOT / "docs" / "functions.md").read_text() == page, "run scripts/function_table.py"
