"""Peeling the edges off a loop, so that its interior has no boundary cases."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tuner.transforms import build, walk
from tuner.transforms.bounds import inequalities
from tuner.transforms.expr import FALSE, INDEX, TRUE, ZERO, Const, Expr, Op
from tuner.transforms.ir import Body, For, If, Stmt
from tuner.transforms.loops import Changing, coefficient, extent, retired
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope

_MODEST = 1 << 20
_EDGE = 8
"""How near to an end of the loop a change of case counts as its edge."""


def split(loop: For, scope: Scope, names: Renamer) -> tuple[Body, For, Body]:
    """The front edge, the interior and the back edge of a loop whose bounds do not load.

    In the interior nothing wraps or is clamped, and comparisons with the counter are decided.
    """
    cuts = _Cuts(loop, scope)
    if not cuts.values:
        return (), loop, ()
    body = walk.rewrite_statements(loop.body, cuts.simplified)
    facts = scope.facts
    start = reduce(facts.maximum, cuts.starts, loop.lower)
    stop = reduce(facts.minimum, cuts.stops, loop.upper)
    front = replace(loop, upper=facts.minimum(start, loop.upper))
    back = replace(loop, lower=facts.maximum(start, stop))
    return (
        _edge(front, front.lower, scope, names) if start != loop.lower else (),
        replace(loop, lower=start, upper=stop, body=body),
        _edge(back, build.sub(back.upper, 1), scope, names) if stop != loop.upper else (),
    )


def halves(loop: For, scope: Scope, names: Renamer) -> tuple[For, For] | None:
    """The loop on either side of its only comparison, as a triangular mask parts a row."""
    cuts = _Cuts(loop, scope)
    if len(cuts.values) != 1 or not cuts.is_halved:
        return None
    ((comparison, _),), (threshold,) = cuts.values.items(), cuts.starts + cuts.stops
    middle = scope.facts.minimum(scope.facts.maximum(loop.lower, threshold), loop.upper)

    def decided(holds: bool) -> Body:
        value = TRUE if holds else FALSE
        body = walk.rewrite_expressions(loop.body, lambda e: value if e == comparison else e)
        return walk.rewrite_statements(body, _taken)

    below = replace(loop, upper=middle, body=decided(not cuts.starts))
    (above,) = names.copy((replace(loop, lower=middle, body=decided(bool(cuts.starts))),))
    assert isinstance(above, For)
    return below, above


def _edge(loop: For, end: Expr, scope: Scope, names: Renamer) -> Body:
    """An edge of at most one iteration is no loop, and its boundary case is decided here."""
    if not scope.facts.at_most(extent(loop), 1):
        return retired(names.copy((loop,)))
    runs = build.less(loop.lower, loop.upper)
    body = retired(names.copy(loop.body, {loop.var: end}))
    here = scope.assuming(runs)
    facts = here.facts

    def decided(node: Expr) -> Expr:
        if not isinstance(node, Op) or node.args[0].dtype != INDEX or walk.loads(node):
            return node
        if node.name == "wrap" and node.args[0] in (Const(-1), node.args[1]):
            return ZERO if node.args[0] == node.args[1] else build.sub(node.args[1], 1)
        if node.name == "wrap" and here.in_range(*node.args):
            return node.args[0]
        if node.name in build.COMPARISONS:
            return TRUE if facts.holds(node) else FALSE if facts.holds(build.negate(node)) else node
        return node

    body = walk.rewrite_statements(walk.rewrite_expressions(body, decided), _taken)
    return body if scope.facts.holds(runs) else (If(runs, body, span=loop.span),)


def _taken(stmt: Stmt) -> Body:
    if isinstance(stmt, If) and isinstance(stmt.condition, Const):
        return stmt.then if stmt.condition.value else stmt.otherwise
    return (stmt,)


class _Cuts:
    """The interior is at or above all `starts` and below all `stops`. There, `values` hold."""

    def __init__(self, loop: For, scope: Scope) -> None:
        self.starts: list[Expr] = []
        self.stops: list[Expr] = []
        self.values: dict[Expr, Expr] = {}
        self.is_halved = False
        """Whether a comparison may change far from both ends."""
        self._var, self._scope, self._facts = loop.var, scope, scope.inside(loop).facts
        self._changing = Changing.within(loop.body, scope)
        exprs = (expr for stmt in walk.statements(loop.body) for expr in walk.expressions(stmt))
        for node in dict.fromkeys(reversed(list(walk.subexpressions(*exprs)))):
            if isinstance(node, Op) and node.args[0].dtype == INDEX:
                if node.name == "wrap":
                    self._unwrap(node)
                elif node.name in ("minimum", "maximum"):
                    self._unclamp(node)
                elif node.name in build.COMPARISONS:
                    self._decide(node)

    def simplified(self, stmt: Stmt) -> Body:
        return _taken(walk.map_parts(stmt, self._inside))

    def _inside(self, expr: Expr) -> Expr:
        """From the outside in, since `values` knows each node as it was."""
        if expr in self.values:
            return self._inside(self.values[expr])
        return walk.with_operands(expr, tuple(map(self._inside, walk.operands(expr))))

    def _threshold(self, natural: Expr) -> tuple[Expr, bool] | None:
        """`(t, True)` if `natural >= 0` means `counter >= t`; `(t, False)` if `counter < t`."""
        factor = coefficient(natural, self._var)
        if not factor or self._changing.affects(natural):
            return None
        # A threshold is evaluated before the loop, even where the loop would not have reached it.
        if not all(self._scope.in_bounds(load.buffer, load.index) for load in walk.loads(natural)):
            return None
        rest = build.sub(natural, build.mul(self._var, factor))
        if factor > 0:
            return build.ceildiv(build.sub(ZERO, rest), factor), True
        return build.add(build.floordiv(rest, -factor), 1), False

    def _keep(self, threshold: Expr, above: bool) -> None:
        (self.starts if above else self.stops).append(threshold)

    def _side(self, threshold: Expr) -> bool | None:
        """True if most of the loop is surely above the threshold, False if surely below."""
        if self._facts.at_most(build.sub(threshold, _EDGE), self._var):
            return True
        return False if self._facts.at_most(self._var, build.add(threshold, _EDGE)) else None

    def _unwrap(self, wrap: Op) -> None:
        value, period = wrap.args
        low = self._threshold(value)
        high = self._threshold(build.sub(build.sub(period, 1), value))
        if low and high:
            self._keep(*low)
            self._keep(*high)
            self.values[wrap] = value

    def _unclamp(self, clamp: Op) -> None:
        """`minimum(i + 1, n - 1)` is `i + 1` but for the last iteration."""
        for moving, limit in (clamp.args, clamp.args[::-1]):
            gap = build.sub(limit, self._inside(moving))
            cut = self._threshold(gap if clamp.name == "minimum" else build.sub(ZERO, gap))
            if cut and self._var not in walk.variables(limit) and self._side(cut[0]) == cut[1]:
                self._keep(*cut)
                self.values[clamp] = moving

    def _decide(self, comparison: Op) -> None:
        unequal = comparison.name == "not_equal"
        naturals = inequalities(build.negate(comparison) if unequal else comparison)
        cuts = [cut for natural in naturals if (cut := self._threshold(natural))]
        for threshold, above in cuts:
            if self._side(threshold) == (not above):
                self._keep(threshold, not above)
                self.values[comparison] = TRUE if unequal else FALSE
                return
        if len(naturals) != 1 or not cuts:
            return
        is_edge = self._side(cuts[0][0]) is not None
        natural = naturals[0] if is_edge else self._without_overflow(naturals[0])
        if natural is not None and (cut := self._threshold(natural)):
            self._keep(*cut)
            self.values[comparison] = TRUE
            self.is_halved |= not is_edge and not unequal

    def _without_overflow(self, natural: Expr) -> Expr | None:
        """With a limit such as `sys.maxsize` brought in to where sums with it cannot wrap."""
        terms, constant = build.linear(natural)
        limits = [atom for atom in terms if atom not in self._facts.order]
        if len(limits) > 1 or max(map(abs, (constant, *terms.values()))) > _MODEST:
            return None
        for limit in limits:
            far = (1 << 60) // abs(terms[limit])
            terms[build.maximum(build.minimum(limit, far), -far)] = terms.pop(limit)
        return build.affine(terms, constant)
