"""The loop nests that particular steps look for: products, searches, recurrences, sparse rows.

With `real` data only explicit loops are written, since NumPy's sums choose their own order.
"""

from tests.fuzz.writer import Writer, indented, nested

_UFUNCS = {"min": "np.minimum", "max": "np.maximum"}


class Kernels(Writer):
    def explicit(self, probability=0.5):
        return self.data == "real" or self.chance(probability)

    def semiring(self):
        rings = [("sum", "*"), ("sum", "*"), ("min", "+"), ("max", "*"), ("max", "+")]
        return rings[0] if self.data == "complex" else self.pick(rings)

    def accumulated(self, fold, place, term):
        if fold == "sum":
            return self.pick([[f"{place} += {term}"], [f"{place} = {place} + {term}"]])
        forms = [
            [f"{place} = {fold}({place}, {term})"],
            [f"if {term} {'<' if fold == 'min' else '>'} {place}:", f"    {place} = {term}"],
            [f"{place} = {_UFUNCS[fold]}({place}, {term})"],
        ]
        # np.minimum may give either of two zeros.
        return self.pick(forms[:2] if self.data == "real" else forms)

    def product(self):
        """`out[i, j]` folds `left[i, l]` and `right[l, j]` over `l`, perhaps in batches."""
        batched = self.chance(0.25)
        self.longest = 12 if batched else 33
        return self.looped_product(batched) if self.explicit(0.6) else self.whole_product(batched)

    def whole_product(self, batched):
        fold, times = self.semiring()
        swapped = "g.transpose(0, 2, 1)"
        left = "f" if batched else self.pick(["a", "a", "c.T", "q", "a[1:]"])
        rights = ["d", "c", swapped] if batched else ["c", "b.T", "a.T", "c[:, ::2]"]
        right = self.pick(["a", "q"] if left == "q" else rights)
        value = f"({left}[..., None] {times} {right}[..., None, :, :]).{fold}(axis=-2)"
        if fold == "sum":
            contraction = f"np.einsum('...il,...lj->...ij', {left}, {right})"
            value = self.pick([f"{left} @ {right}", value, contraction])
        part = self.pick(["out", "out", "np.tril(out)", "np.triu(out, 1)", "out + out"])
        return [f"out = {value}", f"return {part}"]

    def looped_product(self, batched):
        fold, times = self.semiring()
        ranges = {"i": "n", "j": "n", "l": "m"}
        order = self.shuffled("ijl")
        left = self.pick(["a[i, l]", "c[l, i]"])
        right = self.pick(["c[l, j]", "b[j, l]", "a[j, l]"])
        out, shape, index = "q", "n, n", "i, j"
        if batched:
            left, right = "f[o, i, l]", self.pick(["d[o, l, j]", "g[o, j, l]", "c[l, j]"])
            out, shape, index = "out", "h, n, n", "o, i, j"
            ranges["o"] = "h"
            order.insert(self.pick([0, 0, 1, 3]), "o")
        if self.chance(0.35):
            outer, inner = (name for name in order if name in "ij")
            ranges[inner] = self.pick([outer, f"{outer} + 1", f"{outer}, n", f"{outer} + 1, n"])
        if self.chance(0.2):
            within = [f"min({order[0]} + 1, m)"] * (order[0] != "l")
            ranges["l"] = self.pick(["1, m", "m - 1", "0, m, 2", "5", *within])
        lines = []
        if batched or self.chance(0.5):
            out, start = "out", self.pick([0, 0, 9])
            lines.append(f"out = np.full(({shape}), {start}, {left[0]}.dtype)")
        place, term = f"{out}[{index}]", f"{left} {times} {right}"
        term = f"w * {term}" if self.chance(0.15) else term
        headings = [f"for {name} in range({ranges[name]})" for name in order]
        if order[-1] == "l" and self.chance(0.4):
            inner = nested(headings[-1:], self.accumulated(fold, "total", f"{self.wide}({term})"))
            body = [f"total = {self.wide}(0)", *inner, f"{place} = total"]
            return [*lines, *nested(headings[:-1], body), f"return {out}"]
        return [*lines, *nested(headings, self.accumulated(fold, place, term)), f"return {out}"]

    def two_products(self):
        """One matrix, read along its rows and along its columns."""
        chained, other = self.chance(0.4), self.pick("aab")
        weights = "row" if chained else "x"
        if not self.explicit(0.4):
            lines = [f"row = {self.pick(['a @ y', 'np.dot(a, y)', '(a * y).sum(axis=1)'])}"]
            lines.append(
                f"column = {self.pick([f'{weights} @ {other}', f'{other}.T @ {weights}'])}"
            )
            return [*(lines if chained else self.shuffled(lines)), "return row, column"]
        rows, columns = "for i in range(n)", "for j in range(m)"
        one, two = "row[i] += a[i, j] * y[j]", f"column[j] += {weights}[i] * {other}[i, j]"
        forms = [
            nested([rows, columns], [one]) + nested(self.shuffled([rows, columns]), [two]),
            nested([rows], nested([columns], [one]) + nested([columns], [two])),
            nested([rows, columns], [one, two]),
        ]
        start = ["row = np.zeros(n, a.dtype)", "column = np.zeros(m, a.dtype)"]
        return [*start, *self.pick(forms), "return row, column"]

    def nearest(self):
        """Ties are common, and the first must win."""
        which, minus = self.pick(["min", "max"]), self.signs[1]
        if self.explicit(0.3):
            score = self.ordered(self.pick([f"(x[i] {minus} y[j])", "(a[i, j] * y[j])"]))
            relation = ("<" if which == "min" else ">") + self.pick(["", "="])
            scan = [f"score = np.float64({score})", f"if score {relation} best:"]
            scan += indented(["best = score", "at[i] = j"])
            body = [f"best = np.float64({self.pick(['0', 'np.inf', '-np.inf'])})"]
            body += nested([f"for j in range({self.pick(['m', '1, m'])})"], scan)
            return ["at = np.zeros(n, np.int64)", *nested(["for i in range(n)"], body), "return at"]
        gaps = f"(a[:, None, :] {minus} {self.pick(['b', 'c.T', 'b[1:]'])}[None, :, :])"
        scores = [f"(x[:, None] {minus} y)", "(a * y)", f"({gaps} * {gaps}).sum(axis=2)"]
        scores += [f"abs({gaps}).max(axis=-1)"] * (self.data != "complex")
        axis = self.pick(["axis=1", "axis=1", "axis=0", ""])
        lines = [f"score = {self.ordered(self.pick(scores))}", f"at = score.arg{which}({axis})"]
        return [*lines, f"return {self.pick(['at', f'at, score.{which}({axis})', 'at, score'])}"]

    def solve(self):
        """Substitution in a triangular matrix, for one right-hand side or for many."""
        rows, known, part = self.pick(
            [("n", "i", ":i"), ("n - 1, -1, -1", "i + 1, n", "i + 1:"), ("1, n", "1, i", "1:i")]
        )
        name, column = self.pick([("x", ""), ("x", ""), ("a", ", l")])
        place, minus = f"{name}[i{column}]", self.signs[1]
        entry = self.pick(["q[i, j]", "q[j, i]"])
        if self.explicit(0.7):
            headings = [f"for j in range({known})", *["for l in range(m)"] * bool(column)]
            body = nested(
                self.shuffled(headings), [f"{place} {minus}= {entry} * {name}[j{column}]"]
            )
        else:
            body = [f"{name}[i] {minus}= {entry.replace('j', part)} @ {name}[{part}]"]
        solved = f"{name}[i] / q[i, i]" if self.data == "real" else self.small(f"{name}[i]")
        body += [f"{name}[i] = {solved}"] * (solved != f"{name}[i]")
        return nested([f"for i in range({rows})"], body)

    def recurrence(self):
        """A table whose cells depend on their neighbours, as in dynamic programming."""
        table, step, ahead = self.pick(["a", "table"]), self.pick("-+"), self.pick([0, 0, 1])
        near = [f"i {step} 1, j", "i, j - 1", f"i {step} 1, j - 1"]
        near += [f"i {step} 1, j + 1"] * ahead + [f"i {step} 1, j // 2"] * self.chance(0.1)
        cells = [f"{table}[{at}]" for at in self.shuffled(near)[: self.pick([2, 3, 3])]]
        cost = self.pick(["b[i, j]", "(x[i] != y[j])", "x[i] * y[j]"])
        fold, _ = self.semiring()
        if fold == "sum":
            value = self.small(f" {self.pick(self.signs)} ".join([*cells, cost]))
        else:
            cells[0] += f" + {cost}"
            value = f"{fold}({', '.join(f'{self.wide}({cell})' for cell in cells)})"
            value = self.small(value) if cost == "b[i, j]" and table == "a" else value
        body = [f"{table}[i, j] = {value}"]
        if self.chance(0.25):
            body = [
                "if x[i] == y[j]:",
                f"    {table}[i, j] = {cells[-1]}",
                "else:",
                *indented(body),
            ]
        rows = "1, n" if step == "-" else "n - 2, -1, -1"
        headings = [f"for i in range({rows})", f"for j in range(1, m{' - 1' * ahead})"]
        start = [f"table = {self.pick(['a.copy()', 'np.zeros((n, m), a.dtype)'])}"] * (table != "a")
        order = self.shuffled(headings) if self.chance(0.2) else headings
        return [*start, *nested(order, body), f"return {table}"]

    def pivots(self):
        """Step `p` updates each row from itself and row `p`, as shortest paths do."""
        sign, self.longest = self.signs[1], 33
        row = f"q[i] = {self.small(f'q[i] {sign} q[i, p] {sign} q[p]')}"
        cell = f"q[i, j] = {self.small(f'q[i, j] {sign} q[i, p] {sign} q[p, j]')}"
        rows = f"for i in range({self.pick(['n', 'n', '1, n', 'n - 1'])})"
        updates = [
            [f"q[:] = {self.small(f'q {sign} q[:, p, None] {sign} q[p]')}"],
            nested([rows], self.pick([[row], ["if i != p:", *indented([row])]])),
            nested([rows, "for j in range(n)"], [cell]),
        ]
        first = [f"q[p] = {self.small(f'q[p] {sign} x')}"] * self.chance(0.3)
        return nested([f"for p in range({self.pick(['n', '1, n'])})"], first + self.pick(updates))

    def sweeps(self):
        """Recurrences along an axis, through a work array that a later phase or step fills anew."""
        lines = [f"work = np.{self.pick(['zeros_like', 'ones_like'])}(a)"]
        phases = [line for _ in range(self.pick([1, 2, 2])) for line in self.sweep()]
        lines += nested(["for step in range(2)"], phases) if self.chance(0.4) else phases
        return [*lines, *["return work.copy()"] * self.chance(0.15)]

    def sweep(self):
        others = self.pick([":", ":", "1:"])
        pattern, size = self.pick([(f"{others}, {{}}", "m")] * 2 + [(f"{{}}, {others}", "n")])
        at, sign = pattern.format, self.signs[1]
        forward = [f"work[{at('j')}] = " + self.small(f"work[{at('j - 1')}] {sign} a[{at('j')}]")]
        also = f"a[{at('j')}] = " + self.small(f"a[{at('j - 1')}] {sign} b[{at('j')}]")
        forward += [also] * self.chance(0.5)
        back = f"a[{at('j')}] = " + self.small(f"a[{at('j + 1')}] {sign} work[{at('j')}]")
        return [
            *[f"work[{at(0)}] = b[{at(0)}]"] * self.chance(0.85),
            *nested([f"for j in range({self.pick([1, 1, 2])}, {size})"], forward),
            *nested([f"for j in range({size} - 2, {self.pick([-1, 0])}, -1)"], [back]),
        ]

    def scratch_row(self):
        """The row is private to an iteration, unless it is partly filled, carried or returned."""
        name, columns = self.pick(["row", "row", "y"]), "for j in range(m)"
        start = ["row = np.zeros(m, a.dtype)"] * (name == "row")
        fills = [
            nested([columns], [f"{name}[j] = a[i, j] * x[i]"]),
            [f"{name}[:] = a[i] {self.signs[1]} b[i]"],
            [f"{name}[:] = 0", *nested(["for l in range(n)", columns], [f"{name}[j] += b[l, j]"])],
            nested(
                [f"for j in range({self.pick(['1, m', 'min(i, m)'])})"], [f"{name}[j] = a[i, j]"]
            ),
            nested([columns], [f"{name}[j] = {self.small(f'{name}[j] + a[i, j]')}"]),
        ]
        other = self.pick(["j", "m - 1 - j", "j - 1", "0"])
        uses = [
            nested([columns], [f"out[i, j] = {name}[{other}] + {name}[j]"]),
            nested([columns], [f"out[i, 0] += {name}[{other}] * c[j, i]"]),
            [f"out[i] = {name}[::-1]"],
        ]
        loop = nested(["for i in range(n)"], self.pick(fills[:3] + fills) + self.pick(uses))
        results = self.pick(["out", "out", f"out, {name}"])
        return [*start, "out = np.zeros_like(a)", *loop, f"return {results}"]

    def sparse_rows(self):
        """`starts`, `columns` and `entries` are a matrix in compressed rows."""
        stored, span = "for j in range(starts[i], starts[i + 1])", "starts[i]:starts[i + 1]"
        fold, times = self.semiring()
        term = f"entries[j] {times} y[columns[j]]"
        total = nested([stored], self.accumulated(fold, "total", f"{self.wide}({term})"))
        wide = ["out[i, l] += entries[j] * c[columns[j], l]"]
        forms = [
            ("n", nested([stored], self.accumulated(fold, "out[i]", term))),
            ("n", [f"total = {self.wide}(0)", *total, "out[i] = total"]),
            ("m", nested([stored], ["out[columns[j]] += entries[j] * x[i]"])),
            ("(n, n)", nested(self.shuffled([stored, "for l in range(n)"]), wide)),
        ]
        if self.data != "real":
            forms.append(("n", [f"out[i] = entries[{span}] @ y[columns[{span}]]"]))
        shape, body = self.pick(forms)
        loop = nested([f"for i in range({self.pick(['n', 'len(starts) - 1', '1, n'])})"], body)
        return [f"out = np.zeros({shape}, entries.dtype)", *loop, "return out"]

    def compaction(self):
        one, other, at, loops = self.pick([("x", "z", "i", 1), ("a", "b", "i, j", 2)])
        self.longest = 150 if loops == 1 else self.longest
        level = self.pick(["0", "k", self.ordered(f"{other}[{at}]")])
        test = f"{self.ordered(f'{one}[{at}]')} {self.pick(['>', '!=', '<='])} {level}"
        if self.explicit(0.4):
            out = self.pick(["out", "out", one if loops == 1 else "out"])
            keep = [f"{out}[count] = {self.pick([one, other])}[{at}]", "count += 1"]
            headings = ["for i in range(n)", "for j in range(m)"][:loops]
            start = [f"out = np.zeros({one}.size, {one}.dtype)"] * (out == "out")
            loop = nested([*headings, f"if {test}"], keep)
            return [*start, "count = 0", *loop, f"return {out}[:count], count"]
        results = [f"{one}[keep]", f"{one}[keep] * {other}[keep]", f"({one} * {other})[keep]"]
        results += ["np.nonzero(keep)", "np.flatnonzero(keep)", f"{other}[keep].sum()"]
        returned = ", ".join(self.some(lambda: self.pick(results), 0.4, 3))
        return [f"keep = {test.replace(f'[{at}]', '')}", f"return {returned}"]

    def masked_steps(self):
        """Points that stop changing, unless the counter or a neighbour wakes them."""
        one, other = self.pick([("x", "z"), ("a", "b")])
        level = self.pick(["3", "k", self.ordered(other), "step"])
        test = f"{self.ordered(one)} {self.pick(['<', '!=', '>='])} {level}"
        added = self.pick([other, other, other, f"{one}[::-1]"])
        updates = [
            f"{one}[live] = {self.small(f'{one}[live] + {added}[live]')}",
            f"{one}[...] = np.where(live, {self.small(f'{one} + {added}')}, {one})",
            "count[live] += 1",
            f"{one} = np.where(live, {self.small(f'{one} + {added}')}, {one})",
            "count += live",
            "count = count + live",
            "count[live] = step",
            f"count[{self.ordered(one)} > 0] = 7",
        ]
        start = [f"count = np.zeros({one}.shape, np.int64)", "live = count == 0"]
        mask = self.pick([f"live = {test}", f"live = {test}", f"live &= {test}"])
        body = [mask, *self.some(lambda: self.pick(updates), 0.6, 3)]
        loop = nested([f"for step in range({self.pick(['20', 'n', 'k'])})"], body)
        return [*start[: 1 + ("&" in mask)], *loop, f"return count, {one}"]

    def pooling(self):
        folds = (
            ["sum"]
            if self.data == "complex"
            else ["max", "min", "sum"][: 3 - (self.data == "real")]
        )
        value = self.pick(["a", "(a * b)", *["np.maximum(a, 1)"] * (self.data in ("float", "int"))])
        windows, axes = self.pick(
            [
                ("[: n // 2 * 2, : m // 2 * 2].reshape(n // 2, 2, m // 2, 2)", "(1, 3)"),
                ("[: n // 3 * 3].reshape(n // 3, 3, m)", "1"),
            ]
        )
        return [f"return {value}{windows}.{self.pick(folds)}(axis={axes})"]
