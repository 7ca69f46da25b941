"""What all writers of programs share: choices made by Hypothesis, and arithmetic that is exact.

Except for `real` data, all numbers are whole (or NaN, or infinite). Each expression carries a bound
on its size, and is cut back before a sum of it could round in float32.
"""

import functools
from typing import NamedTuple

from hypothesis import strategies as st

SMALL = 16
"""The bound on variables."""
SUMMABLE = 4096
LONGEST = 40
"""The greatest extent that is summed over. `LONGEST**2 * SUMMABLE` is below 2**24."""

_WIDEST = {"int": "int64", "bool": "int64", "complex": "complex128"}


class Term(NamedTuple):
    text: str
    bound: int = SMALL


def indented(lines):
    return [f"    {line}" for line in lines]


def nested(headings, body):
    for heading in reversed(headings):
        body = [f"{heading}:", *indented(body)]
    return body


@functools.cache
def _below(count):
    return st.integers(0, count - 1)


class Choices:
    """Hypothesis shrinks towards the first option and towards no, so those are the simplest."""

    def __init__(self, draw):
        self.draw = draw

    def pick(self, options):
        return options[self.draw(_below(len(options)))] if len(options) > 1 else options[0]

    def chance(self, probability):
        return self.draw(_below(50)) >= 50 * (1 - probability)

    def shuffled(self, items):
        items = list(items)
        return [items.pop(self.pick(range(len(items)))) for _ in range(len(items))]

    def some(self, make, more, most):
        """One or more things, each a unit that Hypothesis can delete."""
        made = []
        unit = st.builds(lambda: (make(), self.chance(more)))
        while len(made) < most:
            thing, again = self.draw(unit)
            made.append(thing)
            if not again:
                break
        return made


class Writer(Choices):
    """`data` is "float", "int", "complex", "bool" or "real"."""

    def __init__(self, draw, data):
        super().__init__(draw)
        self.data = data
        self.wide = f"np.{_WIDEST.get(data, 'float64')}"
        self.signs = "|^&" if data == "bool" else "+-"
        self.longest = LONGEST
        self._names = 0

    def fresh(self, stem):
        self._names += 1
        return f"{stem}{self._names}"

    def ordered(self, text):
        """Something that `<` accepts."""
        return f"{text}.real" if self.data == "complex" else text

    def cut(self, term, limit=SMALL):
        if term.bound <= limit or self.data == "real":
            return term
        if self.data == "bool":
            return Term(f"({term.text} % 2 == 1)")
        if self.data == "complex":
            return Term(f"({term.text}.{self.pick(['real', 'imag'])} % 7 * (1 - 2j))")
        clipped = f"np.minimum(np.maximum({term.text}, 0), 9)"
        return Term(self.pick([f"({term.text} % 13)", f"({term.text} % 7)", clipped]))

    def small(self, text):
        """Cuts back a value of any size. Integers need not be: they wrap alike in any order."""
        rounds = self.data in ("float", "complex")
        return self.cut(Term(f"({text})", SUMMABLE)).text if rounds else text

    def cut_back(self, name, scalar=False):
        if self.data == "complex":
            return [f"{name}{'' if scalar else '[...]'} = {self.small(name)}"]
        return [f"{name} %= 11"] if self.data == "float" or (scalar and self.data != "real") else []

    def expression(self, leaf, scalar=False, depth=2):
        if not depth or not self.chance(0.4 if depth == 1 else 0.8):
            return leaf()
        x, y = (self.expression(leaf, scalar, depth - 1) for _ in range(2))
        forms = self._arithmetic(x, y)
        if self.chance(0.2):
            forms = self._selections(x, y, scalar)
        return self.cut(self.pick(forms), SUMMABLE)

    def _arithmetic(self, x, y):
        most = max(x.bound, y.bound)
        if self.data == "bool":
            forms = [f"({x.text} {sign} {y.text})" for sign in ("&", "|", "^", "+", "*", "==")]
            return [Term(text, most) for text in (*forms, f"({x.text} & ~{y.text})")]
        forms = [
            Term(f"({x.text} + {y.text})", 2 * most),
            Term(f"({x.text} - {y.text})", 2 * most),
            Term(f"({x.text} * {y.text})", x.bound * y.bound),
            Term(f"({x.text} + {self.pick('23wk')} * {y.text})", 5 * most),
        ] * 2
        if self.data == "real":
            root = f"({x.text} - 0.3 * np.sqrt({y.text} * {y.text} + 1))"
            rest = [f"({x.text} / {y.text})", f"({x.text} / 3)", f"np.sqrt({x.text})", root]
            return forms + [Term(text) for text in rest]
        if self.data == "complex":
            turned = [f"np.conj({x.text})", f"({x.text} * 1j)", f"(-{x.text})"]
            return forms + [Term(text, x.bound) for text in turned]
        forms.append(Term(f"np.{self.pick(['minimum', 'maximum'])}({x.text}, {y.text})", most))
        forms.append(Term(f"({self.pick(['abs', '-'])}({x.text}) // 3)", x.bound))
        if self.data == "int":
            forms.append(Term(f"({x.text} {self.pick(['&', '^', '//', '%'])} {y.text})", 2 * most))
        return forms

    def _selections(self, x, y, scalar):
        most, relation = max(x.bound, y.bound), self.pick(["<", ">=", "!="])
        test = f"{self.ordered(x.text)} {relation} {self.ordered(y.text)}"
        forms = [Term(f"({x.text} * ({test}))", x.bound)]
        if not scalar:
            return [*forms, *[Term(f"np.where({test}, {y.text}, {x.text})", most)] * 2]
        # A scalar whose type depends on the path takes the join, so give both the same.
        one, other = f"{self.wide}({x.text})", f"{self.wide}({y.text})"
        forms.append(Term(f"({one} if {test} else {other})", most))
        if self.data != "complex":
            forms.append(Term(f"{self.pick(['min', 'max'])}({one}, {other})", most))
        return forms
