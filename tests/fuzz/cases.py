"""The Hypothesis strategy for all that one comparison needs: program, arguments and recipes."""

import ast
import contextlib
import hashlib
import re
from typing import NamedTuple

import hypothesis
from hypothesis import strategies as st

from tests.fuzz import inputs
from tests.fuzz.kernels import Kernels
from tests.fuzz.mixtures import Mixtures
from tests.fuzz.stencils import Stencils
from tests.fuzz.writer import Choices, indented

CALLS = 3
"""The first is the one compiled for. The others try its guards."""
DICE = 32
"""Bytes that choose one subgraph's recipe."""
OPTIMISED = 0.08
"""The share of programs that is compiled with the product's own options."""

FAMILIES = {
    "mixture": (Mixtures, 24),
    "time_loop": (Stencils, 8),
    "pipeline": (Stencils, 3),
    "product": (Kernels, 5),
    "recurrence": (Kernels, 2),
    "two_products": (Kernels, 1),
    "nearest": (Kernels, 1),
    "solve": (Kernels, 1),
    "scratch_row": (Kernels, 1),
    "pivots": (Kernels, 1),
    "sweeps": (Kernels, 1),
    "sparse_rows": (Kernels, 1),
    "compaction": (Kernels, 1),
    "masked_steps": (Kernels, 1),
    "pooling": (Kernels, 1),
}
"""The method that writes a function's body, with its class and its weight."""
DATA = {"float": 7, "int": 5, "real": 4, "complex": 2, "bool": 2}
REAL_DATA = {"float": 1, "real": 1}

_HELPER = """\
def search(v, level):
    for i in range(len(v)):
        if v[i] > level:
            return i
    return -1


"""


class Case(NamedTuple):
    family: str
    data: str
    source: str
    parameters: list
    dtypes: dict
    calls: list
    math: str
    speculate: bool
    optimise: bool
    dice: list

    @property
    def digest(self):
        """Of the program's text alone: other arguments do not make another program."""
        return hashlib.sha256(self.source.encode()).hexdigest()[:16]

    @property
    def statements(self):
        function = ast.parse(self.source).body[-1]
        return sum(isinstance(node, ast.stmt) for node in ast.walk(function)) - 1

    def arguments(self, call):
        return inputs.arguments(self.parameters, self.data, self.dtypes, call)

    @classmethod
    def from_json(cls, fields):
        case = cls(*fields)
        return case._replace(calls=[inputs.Call(*call) for call in case.calls])


def _function(body):
    """The source and the parameters, which are those that the body names."""
    words = set(re.findall(r"(?<![\w.])\w+", "\n".join(body)))
    start = []
    for extent in sorted(words & set("hnm")):
        having = [name for name, extents in inputs.SHAPES.items() if extent in extents]
        name = next((name for name in having if name in words), having[0])
        start.append(f"{extent} = {name}.shape[{inputs.SHAPES[name].index(extent)}]")
        words.add(name)
    parameters = [name for name in inputs.PARAMETERS if name in words]
    lines = [f"def program({', '.join(parameters)}):", *indented(start + body), ""]
    return _HELPER * ("search" in words) + "\n".join(lines), parameters


@st.composite
def cases(draw, optimised=OPTIMISED, kinds=DATA):
    choices = Choices(draw)
    family = choices.pick([name for name, (_, weight) in FAMILIES.items() for _ in range(weight)])
    data = choices.pick([name for name, weight in kinds.items() for _ in range(weight)])
    math = choices.pick(["safe", "safe", "safe", "exact", "fast"])
    speculate, optimise = not choices.chance(0.12), choices.chance(optimised)
    dice = [draw(st.binary(min_size=DICE, max_size=DICE)).hex() for _ in range(3)]
    writer = FAMILIES[family][0](draw, data)
    source, parameters = _function(getattr(writer, family)())
    dtypes = inputs.draw_dtypes(choices, data, parameters)
    calls = [inputs.draw_call(choices, data, dtypes, writer.longest)]
    while len(calls) < CALLS:
        calls.append(inputs.draw_call(choices, data, dtypes, writer.longest, calls[0]))
    math = "exact" if data == "real" else math
    return Case(family, data, source, parameters, dtypes, calls, math, speculate, optimise, dice)


def _explore(seed, optimised, kinds, visit):
    """Visits the simplest case and eight random ones, and shrinks one for which `visit` raises.

    Hypothesis would spend much of a longer run on small examples and near copies of earlier ones.
    """

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=9,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(cases(optimised, kinds))
    def run(case):
        visit(case)

    run()


def drawn(seed, optimised=OPTIMISED, kinds=DATA):
    """The random cases of one seed."""
    found = []
    _explore(seed, optimised, kinds, found.append)
    return found[1:]


class _Found(Exception):
    pass


def shrunk(seed, failure_of, optimised=OPTIMISED, kinds=DATA):
    """The failure of the simplest case that Hypothesis can make of a failing one, if any."""
    failures = [None]

    def visit(case):
        if failure := failure_of(case):
            failures.append(failure)
            raise _Found

    # A race need not fail twice.
    with contextlib.suppress(_Found, hypothesis.errors.Flaky):
        _explore(seed, optimised, kinds, visit)
    return failures[-1]
