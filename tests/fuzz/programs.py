"""Random NumPy programs whose arithmetic is exact, so that results compare without a tolerance.

All data are whole numbers (or NaN, or infinite). Each expression carries a bound on its size, and
is cut back before a sum of it could round in float32. Variables stay within `SMALL`.
"""

from typing import NamedTuple

SMALL = 16
_SUMMABLE = 4096
LONGEST = 40
"""The greatest extent. `LONGEST**2 * _SUMMABLE` is below 2**24."""

ARRAYS = {"a": "nm", "b": "nm", "c": "mn", "q": "nn", "x": "n", "z": "n", "y": "m"}
INDICES = {"n": "into_n", "m": "into_m"}
"""Integer arrays, named for the extent that they index. Each has the other extent."""
PARAMETERS = (*ARRAYS, *INDICES.values(), "k", "w")
OTHER = {"n": "m", "m": "n"}

_SLICES = {
    "all": (":", ":", ":", "::-1"),
    "less one": ("1:", ":-1", ":0:-1"),
    "less two": ("2:", "1:-1", ":-2"),
    "half": ("::2", "::-2"),
    "from k": ("k:",),
}
"""The slices of each group have the same length, whatever the extent."""


HELPER = """\
def search(v, level):
    for i in range(len(v)):
        if v[i] > level:
            return i
    return -1


"""


class Term(NamedTuple):
    text: str
    bound: int = SMALL


class Counter(NamedTuple):
    name: str
    extent: str
    margin: bool


def indented(lines):
    return [f"    {line}" for line in lines]


class Generator:
    """An axis is a pair: the name of an extent, and a group of `_SLICES`."""

    def __init__(self, random, floats):
        self.random, self.floats, self.pick = random, floats, random.choice
        self.arrays = dict(ARRAYS)
        self.names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def source(self):
        scalar = "np.float64" if self.floats else "np.int64"
        body = ["n, m = a.shape", f"s, r = {scalar}(1), {scalar}(2)", "p = 0"]
        for _ in range(self.random.randint(1, 4)):
            body += self.statement()
        made = [name for name in self.arrays if name not in ARRAYS and self.chance(0.7)]
        body.append(f"return {', '.join(['s', 'r', 'p', *made])}")
        return (
            HELPER + "\n".join([f"def program({', '.join(PARAMETERS)}):", *indented(body)]) + "\n"
        )

    # Arithmetic, on arrays and on elements

    def cut(self, term, limit=SMALL):
        if term.bound <= limit:
            return term
        clipped = f"np.minimum(np.maximum({term.text}, 0), 9)"
        return Term(self.pick([f"({term.text} % 13)", f"({term.text} % 7)", clipped]))

    def expression(self, leaf, scalar=False, depth=2):
        if not depth or self.chance(0.25):
            return leaf()
        x, y = (self.expression(leaf, scalar, depth - 1) for _ in range(2))
        most, test = max(x.bound, y.bound), f"{x.text} {self.pick(['<', '>=', '!='])} {y.text}"
        forms = [
            Term(f"({x.text} + {y.text})", 2 * most),
            Term(f"({x.text} - {y.text})", 2 * most),
            Term(f"({x.text} * {y.text})", x.bound * y.bound),
            Term(f"({x.text} + {self.pick('23wk')} * {y.text})", 5 * most),
        ] * 2
        forms += [
            Term(f"np.{self.pick(['minimum', 'maximum'])}({x.text}, {y.text})", most),
            Term(f"({self.pick(['abs', '-'])}({x.text}) // 3)", x.bound),
            Term(f"({x.text} * ({test}))", x.bound),
        ]
        if not self.floats:
            forms.append(Term(f"({x.text} {self.pick(['&', '^', '//', '%'])} {y.text})", 2 * most))
        if scalar:
            # A scalar whose type depends on the path takes the join, so give both the same.
            wide = "np.float64" if self.floats else "np.int64"
            one, other = f"{wide}({x.text})", f"{wide}({y.text})"
            forms.append(Term(f"({one} if {test} else {other})", most))
            forms.append(Term(f"{self.pick(['min', 'max'])}({one}, {other})", most))
        else:
            forms.append(Term(f"np.where({test}, {y.text}, {x.text} + 1)", most + 1))
        return self.cut(self.pick(forms), _SUMMABLE)

    # Whole arrays

    def axes(self, extents):
        groups = ["all"] * 5 + list(_SLICES)
        return [(extent, self.pick(groups)) for extent in extents]

    def subscript(self, axes):
        return ", ".join(self.pick(_SLICES[group]) for _, group in axes)

    def whole(self, extents):
        """A named array, or its transpose, with these extents."""
        found = [name for name, own in self.arrays.items() if own == extents]
        if len(extents) == 2:
            found += [f"{name}.T" for name, own in self.arrays.items() if own[::-1] == extents]
        return self.pick(found[-3:] if self.chance(0.3) else found) if found else None

    def view(self, axes):
        extents = "".join(extent for extent, _ in axes)
        name = self.whole(extents)
        if name is None:
            return f"({self.view(axes[:1])}[:, None] + 0 * {self.view(axes[1:])})"
        if len(axes) == 2 and self.chance(0.1):
            # A view where the layout allows one, and otherwise a copy.
            name = f"{name}.{self.pick(['ravel()', 'reshape(-1)'])}.reshape({', '.join(extents)})"
        return f"{name}[{self.subscript(axes)}]"

    def array(self, axes, depth=2):
        return self.expression(lambda: self.operand(axes, depth), depth=depth)

    def operand(self, axes, depth):
        if self.chance(0.65) or not depth:
            return Term(self.view(axes))
        if len(axes) == 2 and self.chance(0.3):
            row, column = self.view(axes[1:]), f"{self.view(axes[:1])}[:, None]"
            return Term(f"({self.pick([row, column])} + {self.view(axes)})", 2 * SMALL)
        (extent, _), over = axes[0], self.axes(self.pick("nm"))
        where, rest = (
            self.subscript(axes[:1]),
            "".join(f", {self.subscript([a])}" for a in axes[1:]),
        )
        source = self.whole(OTHER[extent] + "".join(name for name, _ in axes[1:])) or ""
        how = self.pick(["product", "product", "reduce", "reduce", "gather", "roll", "scan"])
        if how == "product":
            left, right = self.view(axes[:1] + over), self.view(over + axes[1:])
            return self.cut(Term(f"({left} @ {right})", LONGEST * SMALL**2), _SUMMABLE)
        if how == "reduce" and len(axes) == 1:
            axis, kind = self.pick([0, 1]), self.pick(["sum", "sum", "sum", "max", "min"])
            inner = self.array(axes + over if axis else over + axes, depth - 1)
            total = Term(f"{inner.text}.{kind}(axis={axis})", LONGEST * inner.bound)
            return self.cut(total, _SUMMABLE)
        if how == "gather" and source:
            return Term(f"{source}[{INDICES[OTHER[extent]]}[{where}]{rest}]")
        axis = self.random.randrange(len(axes))
        if how == "scan":
            return Term(f"np.cumsum({self.view(axes)}, axis={axis})", LONGEST * SMALL)
        return Term(f"np.roll({self.view(axes)}, {self.pick(['1', '-1', 'k'])}, axis={axis})")

    def statement(self):
        kinds = [self.loop] * 5 + [self.update] * 3 + [self.definition] * 2
        kinds += [self.scatter, self.masked, self.total, self.repeated, self.swapped, self.branch]
        return self.pick(kinds)()

    def target(self):
        name = self.pick(list(self.arrays))
        return name, self.arrays[name]

    def definition(self):
        extents, name = self.pick(["n", "m", "nm", "mn", "nn"]), self.fresh("t")
        value = self.cut(self.array([(extent, "all") for extent in extents]))
        self.arrays[name] = extents
        return [f"{name} = {value.text}"]

    def update(self):
        name, extents = self.target()
        axes = self.axes(extents)
        place, value = f"{name}[{self.subscript(axes)}]", self.array(axes)
        if self.chance(0.6):
            return [f"{place} = {self.cut(value).text}"]
        return [f"{place} {self.pick('+-*')}= {value.text}", f"{name} %= 11"]

    def scatter(self):
        name, extents = self.target()
        axes = [(OTHER[extents[0]], "all"), *((extent, "all") for extent in extents[1:])]
        where, value = INDICES[extents[0]], f"({self.cut(self.array(axes, 1)).text} + 0)"
        forms = [f"{name}[{where}] {how} {value}" for how in ("=", "+=")]
        return [self.pick([*forms, f"np.add.at({name}, {where}, {value})"]), f"{name} %= 11"]

    def masked(self):
        name, extents = self.target()
        axes, mask = [(extent, "all") for extent in extents], self.fresh("mask")
        value = self.cut(self.expression(lambda: Term(f"{self.view(axes)}[{mask}]"), depth=1))
        action = self.pick(["= 3", "//= 2", f"= {value.text}", f"= {value.text}"])
        return [f"{mask} = {self.array(axes, 1).text} > 1", f"{name}[{mask}] {action}"]

    def total(self):
        value = self.array(self.axes(self.pick(["n", "nm", "mn"])))
        wide = "np.float64" if self.floats else "np.int64"
        return [f"{self.pick('sr')} = {wide}({value.text}.sum() % 13)"]

    def nested(self):
        """Statements whose new names do not outlive them."""
        outside = dict(self.arrays)
        kinds = [self.loop, self.update, self.update, self.definition]
        lines = [line for _ in range(self.pick([0, 1])) for line in self.pick(kinds)()]
        lines += self.pick(kinds[:3])()
        self.arrays = outside
        return indented(lines)

    def repeated(self):
        return [f"for _ in range({self.pick(['2', '3', 'k'])}):", *self.nested()]

    def branch(self):
        test = self.pick(["s > r", "k > 1", "x.sum() > y.sum()", "n > m"])
        return [f"if {test}:", *self.nested(), "else:", *self.nested()]

    def swapped(self):
        """Time steps that exchange two arrays, or replace one, and so change what a name means."""
        extents, (u, v) = self.pick(["n", "nm"]), (self.fresh("u"), self.fresh("v"))
        first = self.whole(extents)
        lines = [f"{u} = {first}", f"{v} = {self.pick([f'{u}.copy()', f'{u} // 2', f'{u}[::-1]'])}"]
        self.arrays |= {u: extents, v: extents}
        axes = self.axes(extents)
        value = self.cut(self.array(axes)).text
        step = [f"{v}[{self.subscript(axes)}] = {value}"]
        step.append(self.pick([f"{u}, {v} = {v}, {u}", f"{u}, {v} = ({u} + {v}) % 7, {u}"]))
        return [*lines, f"for _ in range({self.pick(['3', 'k'])}):", *indented(step)]

    # Element loops

    def index(self, extent, counters):
        own = [counter for counter in counters if counter.extent == extent]
        others = [counter for counter in counters if counter.extent != extent]
        if others and self.chance(0.08 if own else 0.5):
            return f"{INDICES[extent]}[{self.pick(others).name}]"
        if self.chance(0.05):
            return self.pick([f"p % {extent}", f"min(p, {extent} - 1)"])
        if not own:
            return self.pick(["0", "-1", f"{extent} // 2"])
        name, _, margin = self.pick(own)
        forms = [name] * 8 + [f"-1 - {name}", f"({name} + 1) % {extent}", f"{name} // 2"]
        return self.pick(forms + [f"{name} - 1"] + [f"{name} + 1", f"{name} - 1"] * 3 * margin)

    def element(self, counters, names):
        extents = {counter.extent for counter in counters}
        fitting = [name for name in names if set(self.arrays[name]) <= extents]
        name = self.pick(fitting if fitting and self.chance(0.85) else names)
        return f"{name}[{', '.join(self.index(extent, counters) for extent in self.arrays[name])}]"

    def loop(self):
        """What a nest accumulates into it does not otherwise use, so that sums stay bounded."""
        summed = self.pick([*ARRAYS, "s", "r"])
        scalars = [name for name in "sr" if name != summed]
        lines = self.nest([], summed, scalars)
        return [*lines, f"{summed} %= 11"] if any(" += " in line for line in lines) else lines

    def nest(self, counters, summed, scalars):
        extent, name = self.pick("nm"), self.fresh("i")
        margin = self.chance(0.3)
        ranges = [f"range({extent})"] * 6 + [
            f"range({extent} - 1, -1, -1)",
            f"range(0, {extent}, 2)",
        ]
        for outer in counters:
            if outer.extent == extent:
                ranges += [f"range({outer.name})", f"range({outer.name} + 1, {extent})"] * 2
        counters = [*counters, Counter(name, extent, margin)]
        body, scalars = [], list(scalars)
        deeper = self.chance([0.75, 0.25, 0][len(counters) - 1])
        for part in self.pick(["n", "n", "sn", "ns"] if deeper else ["s", "s", "ss", "sss"]):
            body += (self.nest if part == "n" else self.step)(counters, summed, scalars)
        over = f"range(1, {extent} - 1)" if margin else self.pick(ranges)
        heading = [f"for {name} in {over}:"]
        if not margin and self.chance(0.1):
            heading = [f"{name} = -1", f"while {name} + 1 < {extent}:", f"    {name} += 1"]
        otherwise = ["else:", "    p += 1"] if self.chance(0.08) else []
        return [*heading, *indented(body), *otherwise]

    def step(self, counters, summed, scalars):
        # A view of what is being summed would see its large values.
        names = [name for name in ARRAYS if name != summed]
        names = list(self.arrays) if summed in "sr" else names

        def leaf():
            return Term(self.pick(scalars) if self.chance(0.12) else self.element(counters, names))

        value = self.expression(leaf, scalar=True)
        wide = "np.float64" if self.floats else "np.int64"
        how = self.pick(
            ["store"] * 4 + ["sum"] * 4 + ["if", "if", "local", "carry", "leave", "count"]
        )
        if how == "sum":
            place = summed if summed in "sr" else self.element(counters, [summed])
            return [f"{place} += {self.cut(value, 128 if len(counters) > 2 else 1024).text}"]
        if how == "store":
            return [f"{self.element(counters, names)} = {self.cut(value).text}"]
        if how == "count":
            counter, line = counters[-1].name, self.pick([n for n in "xzy" if n != summed])
            forms = ["p += 1", f"p = {counter}", f"p = (3 * p + {counter}) % 17"]
            forms.append(f"p = search({line}, {value.text})")
            return [self.pick(forms + ["s, r = r, s"] * (summed not in "sr"))]
        if how == "local":
            scalars.append(self.fresh("e"))
            return [f"{scalars[-1]} = {self.cut(value).text}"]
        if how == "carry":
            name, new = scalars[0], f"{wide}({self.cut(value).text})"
            return [f"{name} = {self.pick([new, f'max({name}, {new})', f'min({new}, {name})'])}"]
        test = f"{leaf().text} > {leaf().text}"
        test += self.pick(["", "", f" and {leaf().text} != 1", f" or {counters[-1].name} > p"])
        if how == "leave":
            return [f"if {test}:", f"    {self.pick(['break', 'continue', 'continue'])}"]
        arms = [indented(self.step(counters, summed, list(scalars))) for _ in range(2)]
        return [f"if {test}:", *arms[0], *(["else:", *arms[1]] if self.chance(0.4) else [])]
