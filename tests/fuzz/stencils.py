"""Time loops over stencils, and pipelines of stencil stages, in one to three dimensions."""

from tests.fuzz.writer import Writer, indented, nested

_FIELDS = {"n": ("x", "z"), "nm": ("a", "b"), "hnm": ("f", "g")}
_HALOS = ((1, 1), (1, 1), (1, 1), (0, 1), (1, 0), (2, 2), (2, 1), (0, 2), (0, 0))
"""How far a stencil reaches along an axis, backwards and forwards."""


def _window(halos, offsets):
    pairs = zip(halos, offsets, strict=True)
    return ", ".join(f"{back + at or ''}:{at - ahead or ''}" for (back, ahead), at in pairs)


def _shifted(name, offset):
    return f"{name} {'-+'[offset > 0]} {abs(offset)}" if offset else name


class Stencils(Writer):
    """A sweep adds at most five terms, so that six sweeps are exact without being cut back."""

    def __init__(self, draw, data):
        super().__init__(draw, data)
        self.extents = self.pick(["n", "n", "nm", "nm", "nm", "hnm"])
        self.longest = {1: 150, 2: 40, 3: 12}[len(self.extents)]
        self.centre = (0,) * len(self.extents)
        self.brief = True

    def halos(self):
        if self.chance(0.5):
            return [self.pick(_HALOS) for _ in self.extents]
        return [_HALOS[0]] * len(self.extents)

    def offsets(self, halos):
        return tuple(self.pick([*range(-back, ahead + 1)]) for back, ahead in halos)

    def combination(self, read, halos, *more):
        """`read` gives the text of the neighbour at some offsets."""
        terms = [read(self.offsets(halos))]
        terms += self.some(lambda: read(self.offsets(halos)), 0.5, 4 - len(more))
        text = terms[0] + "".join(f" {self.pick(self.signs)} {t}" for t in (*terms[1:], *more))
        factors = {"real": ["0.3", "w"], "int": ["3"], "bool": []}.get(self.data, ["0.25"])
        factor = self.pick(["", *factors])
        text = f"{factor} * ({text})" if factor else text
        return text if self.brief else self.small(text)

    # Each kind of sweep writes `target` from `source`.

    def sliced(self, target, source, how):
        halos = self.halos()
        inside = _window(halos, self.centre)
        own = [f"{target}[{inside}]"] * self.chance(0.2)
        value = self.combination(lambda at: f"{source}[{_window(halos, at)}]", halos, *own)
        return [f"{target}[{inside}] {how} {value}"]

    def rolled(self, source):
        def read(offsets):
            text = source
            for axis, offset in enumerate(offsets):
                text = f"np.roll({text}, {offset}, axis={axis})" if offset else text
            return text

        return [], self.combination(read, self.halos())

    def padded(self, source):
        name, halos = self.fresh("wide"), self.halos()
        mode = self.pick(["constant", "edge", "wrap", "reflect"])
        widths = 1 if set(halos) == {(1, 1)} else tuple(halos)
        value = self.combination(lambda at: f"{name}[{_window(halos, at)}]", halos)
        return [f"{name} = np.pad({source}, {widths}, mode={mode!r})"], value

    def looped(self, target, source):
        halos, counters = self.halos(), [self.fresh("i") for _ in self.extents]
        headings = []
        for name, extent, (back, ahead) in zip(counters, self.extents, halos, strict=True):
            forward = f"{back}, {_shifted(extent, -ahead)}"
            backward = f"{_shifted(extent, -ahead - 1)}, {back - 1}, -1"
            headings.append(f"for {name} in range({backward if self.chance(0.1) else forward})")

        def index(offsets):
            return ", ".join(map(_shifted, counters, offsets))

        # Values may be carried along the sweep, also through arguments that overlap.
        value = self.combination(lambda at: f"{source}[{index(at)}]", halos)
        value = self.small(value) if self.brief else value
        order = self.shuffled(headings) if self.chance(0.2) else headings
        return nested(order, [f"{target}[{index(self.centre)}] = {value}"])

    def sweep(self, target, source):
        form = self.pick(["slices"] * 4 + ["loops"] * 2 + ["roll", "pad"])
        how = f"{self.signs[0]}=" if target == source and self.chance(0.5) else "="
        if form == "slices":
            return self.sliced(target, source, how)
        if form == "loops":
            return self.looped(target, source)
        before, value = self.rolled(source) if form == "roll" else self.padded(source)
        return [*before, f"{target}{self.pick(['[:]', '[...]', ''])} {how} {value}"]

    def boundary(self, name):
        before = ":, " * self.pick(range(len(self.extents)))
        edge, near, far = self.pick([(0, 1, -2), (-1, -2, 1)])
        value = self.pick(["0", "t", f"{name}[{before}{near}]", f"{name}[{before}{far}]"])
        return f"{name}[{before}{edge}] = {value}"

    def time_loop(self):
        u, v = _FIELDS[self.extents]
        self.brief = self.data in ("float", "complex") and not self.chance(0.5)
        start = self.pick(["", f"{u}.copy()", f"np.zeros_like({u})"])
        lines, v = ([f"v = {start}"], "v") if start else ([], v)
        scheme = self.pick(["swap", "swap", "copy back", "in place", "there and back"])
        if scheme == "in place":
            lines, v = [], u
        step = self.sweep(v, u)
        if self.chance(0.35):
            step += self.some(lambda: self.boundary(v), 0.4, 3)
        if scheme == "swap":
            step.append(f"{u}, {v} = {v}, {u}")
        elif scheme == "copy back":
            part = self.pick([":", ":", _window(self.halos(), self.centre)])
            step.append(f"{u}[{part}] = {v}[{part}]")
        elif scheme == "there and back":
            step += self.sweep(u, v)
        counts = ["k", "3", "1, k + 1"] if self.brief else ["steps", "steps", "1, steps", "5"]
        lines += [f"for t in range({self.pick(counts)}):", *indented(step)]
        return [*lines, f"return {self.pick([u, f'{u}, {v}', 'None'])}"]

    def stage(self, stages):
        """`stages` has each array so far, with how much shorter it is along each axis."""
        source, lost = self.pick(list(stages.items())[:-3:-1])
        name, form = self.fresh("stage"), self.pick(["slices"] * 4 + ["roll", "pad", "buffer"])
        stages[name] = lost
        if form == "buffer":
            return [f"{name} = np.zeros_like({source})", *self.sliced(name, source, "=")]
        if form != "slices":
            before, value = self.rolled(source) if form == "roll" else self.padded(source)
            return [*before, f"{name} = {value}"]
        halos = self.halos()
        stages[name] = tuple(gone + sum(halo) for gone, halo in zip(lost, halos, strict=True))
        first = next(iter(stages))
        crop = [(gone // 2, gone - gone // 2) for gone in stages[name]]
        skip = [f"{first}[{_window(crop, self.centre)}]"] * self.chance(0.3)
        value = self.combination(lambda at: f"{source}[{_window(halos, at)}]", halos, *skip)
        return [f"{name} = {value}"]

    def pipeline(self):
        u, v = _FIELDS[self.extents]
        stages = {u: self.centre}
        parts = [self.stage(stages), *self.some(lambda: self.stage(stages), 0.4, 3)]
        lines = [line for part in parts for line in part]
        last, lost = list(stages.items())[-1]
        inside = _window([(gone // 2, gone - gone // 2) for gone in lost], self.centre)
        endings = [f"return {last}", f"{v}[{inside}] = {last}", f"{u}[{inside}] = {last}"]
        return [*lines, self.pick([*endings, f"return {last}, {self.pick(list(stages))}"])]
