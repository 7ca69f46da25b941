"""Programs of no particular shape: any mixture of array statements and element loops."""

import re
from typing import NamedTuple

from tests.fuzz.inputs import ARRAYS, INDICES, OTHER
from tests.fuzz.writer import LONGEST, SMALL, SUMMABLE, Term, Writer, indented

_SCALARS = {"s": "{}(1)", "r": "{}(2)", "p": "0"}
_SLICES = {
    "all": (":", ":", ":", "::-1"),
    "less one": ("1:", ":-1", ":0:-1"),
    "less two": ("2:", "1:-1", ":-2"),
    "half": ("::2", "::-2"),
    "from k": ("k:",),
}
"""The slices of each group have the same length, whatever the extent."""


class Counter(NamedTuple):
    name: str
    extent: str
    margin: bool


class Mixtures(Writer):
    """An axis is a pair: the name of an extent, and a group of `_SLICES`."""

    def __init__(self, draw, data):
        super().__init__(draw, data)
        self.arrays = dict(ARRAYS)

    def mixture(self):
        body = [line for lines in self.some(self.statement, 0.26, 4) for line in lines]
        words = set(re.findall(r"\w+", "\n".join(body)))
        scalars = [name for name in _SCALARS if name in words]
        made = [name for name in self.arrays if name not in ARRAYS and not self.chance(0.15)]
        start = [f"{name} = {_SCALARS[name].format(self.wide)}" for name in scalars]
        return [*start, *body, f"return {', '.join(scalars + made)}".strip()]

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
        if not depth or not self.chance(0.35):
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
        sums = ["product", "product", "reduce", "reduce", "scan"] * (self.data != "real")
        how = self.pick(["roll", "gather", *sums])
        if how == "product":
            left, right = self.view(axes[:1] + over), self.view(over + axes[1:])
            return self.cut(Term(f"({left} @ {right})", LONGEST * SMALL**2), SUMMABLE)
        if how == "reduce" and len(axes) == 1:
            others = {"complex": [], "bool": ["any", "all"]}.get(self.data, ["max", "min"])
            axis, kind = self.pick([0, 1]), self.pick(["sum", "sum", "sum", *others])
            inner = self.array(axes + over if axis else over + axes, depth - 1)
            total = Term(f"{inner.text}.{kind}(axis={axis})", LONGEST * inner.bound)
            return self.cut(total, SUMMABLE)
        if how == "gather" and source:
            return Term(f"{source}[{INDICES[OTHER[extent]]}[{where}]{rest}]")
        axis = self.pick(range(len(axes)))
        if how == "scan":
            return Term(f"np.cumsum({self.view(axes)}, axis={axis})", LONGEST * SMALL)
        return Term(f"np.roll({self.view(axes)}, {self.pick(['1', '-1', 'k'])}, axis={axis})")

    def statement(self):
        kinds = [self.update] * 3 + [self.loop] * 5 + [self.definition] * 2
        kinds += [self.scatter, self.masked, self.repeated, self.swapped, self.branch]
        return self.pick(kinds + [self.total] * (self.data != "real"))()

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
        if not self.chance(0.4):
            return [f"{place} = {self.cut(value).text}"]
        if self.data == "bool":
            return [f"{place} {self.pick('|^&')}= {value.text} != 0"]
        return [f"{place} {self.pick('+-*')}= {value.text}", *self.cut_back(name)]

    def scatter(self):
        name, extents = self.target()
        axes = [(OTHER[extents[0]], "all"), *((extent, "all") for extent in extents[1:])]
        copied = "!= 0" if self.data == "bool" else "+ 0"
        where, value = INDICES[extents[0]], f"({self.cut(self.array(axes, 1)).text} {copied})"
        forms = [f"{name}[{where}] {how} {value}" for how in ("=", "+=")]
        return [self.pick([*forms, f"np.add.at({name}, {where}, {value})"]), *self.cut_back(name)]

    def halved(self):
        return {"real": "/ 3", "complex": "* 1j", "bool": "^ True"}.get(self.data, "// 2")

    def masked(self):
        name, extents = self.target()
        axes, mask = [(extent, "all") for extent in extents], self.fresh("mask")
        value = self.cut(self.expression(lambda: Term(f"{self.view(axes)}[{mask}]"), depth=1))
        action = self.pick(["= 3", self.halved().replace(" ", "= "), *[f"= {value.text}"] * 2])
        return [
            f"{mask} = {self.ordered(self.array(axes, 1).text)} > 0",
            f"{name}[{mask}] {action}",
        ]

    def total(self):
        value = self.array(self.axes(self.pick(["n", "nm", "mn"])))
        total = self.cut(Term(f"{value.text}.sum()", LONGEST**2 * value.bound))
        return [f"{self.pick('sr')} = {self.wide}({total.text})"]

    def nested(self):
        """Statements whose new names do not outlive them."""
        outside = dict(self.arrays)
        kinds = [self.update, self.update, self.loop, self.definition]
        lines = [line for _ in range(self.pick([0, 0, 1])) for line in self.pick(kinds)()]
        lines += self.pick(kinds[:3])()
        self.arrays = outside
        return indented(lines)

    def repeated(self):
        return [f"for _ in range({self.pick(['2', '3', 'k'])}):", *self.nested()]

    def branch(self):
        pairs = [("s", "r")] + [("x.sum()", "y.sum()")] * (self.data != "real")
        test = self.pick(["k > 1", "n > m", *(" > ".join(map(self.ordered, p)) for p in pairs)])
        lines = [f"if {test}:", *self.nested()]
        return [*lines, "else:", *self.nested()] if self.chance(0.5) else lines

    def swapped(self):
        """Time steps that exchange two arrays, or replace one, and so change what a name means."""
        extents, (u, v) = self.pick(["n", "nm"]), (self.fresh("u"), self.fresh("v"))
        first = self.whole(extents)
        second = self.pick([f"{u}.copy()", f"{u} {self.halved()}", f"{u}[::-1]"])
        lines = [f"{u} = {first}", f"{v} = {second}"]
        self.arrays |= {u: extents, v: extents}
        axes = self.axes(extents)
        value = self.cut(self.array(axes)).text
        step = [f"{v}[{self.subscript(axes)}] = {value}"]
        step.append(f"{u}, {v} = {self.pick([v, self.small(f'{u} + {v}')])}, {u}")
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
        name = self.pick(fitting if fitting and not self.chance(0.15) else names)
        return f"{name}[{', '.join(self.index(extent, counters) for extent in self.arrays[name])}]"

    def loop(self):
        """What a nest accumulates into it does not otherwise use, so that sums stay bounded."""
        summed = self.pick([*ARRAYS, "s", "r"])
        scalars = [name for name in "sr" if name != summed]
        lines = self.nest([], summed, scalars)
        adds = any(re.match(rf" *{summed}\b.* \+= ", line) for line in lines)
        return lines + self.cut_back(summed, summed in "sr") if adds else lines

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
            forms.append(f"p = search({self.ordered(line)}, {self.ordered(value.text)})")
            return [self.pick(forms + ["s, r = r, s"] * (summed not in "sr"))]
        if how == "local":
            scalars.append(self.fresh("e"))
            return [f"{scalars[-1]} = {self.cut(value).text}"]
        if how == "carry":
            name, new = scalars[0], f"{self.wide}({self.cut(value).text})"
            extremes = [f"max({name}, {new})", f"min({new}, {name})"] * (self.data != "complex")
            return [f"{name} = {self.pick([new, *extremes])}"]
        test = f"{self.ordered(leaf().text)} > {self.ordered(leaf().text)}"
        test += self.pick(["", "", f" and {leaf().text} != 1", f" or {counters[-1].name} > p"])
        if how == "leave":
            return [f"if {test}:", f"    {self.pick(['break', 'continue', 'continue'])}"]
        lines = [f"if {test}:", *indented(self.step(counters, summed, list(scalars)))]
        if self.chance(0.4):
            lines += ["else:", *indented(self.step(counters, summed, list(scalars)))]
        return lines
