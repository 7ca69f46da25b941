"""Peeling the edges off a loop, so that its interior has no boundary cases."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tuner.transforms import build, walk
from tuner.transforms.bounds import inequalities
from tuner.transforms.expr import FALSE, INDEX, TRUE, ZERO, Const, Expr, Op
from tuner.transforms.ir import Body, For, If, Stmt
from tuner.transforms.loops import Changing, coefficient, retired
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope

_EDGE = 8
"""How near to an end of the loop a change of case counts as its edge."""


def split(loop: For, scope: Scope, names: Renamer) -> tuple[Body, For, Body]:
    """The front edge, the interior and the back edge of a loop whose bounds do not load.

    In the interior no `wrap` wraps, and comparisons with the counter have become constants.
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
        retired(names.copy((front,))) if start != loop.lower else (),
        replace(loop, lower=start, upper=stop, body=body),
        retired(names.copy((back,))) if stop != loop.upper else (),
    )


class _Cuts:
    """The interior is at or above all `starts` and below all `stops`. There, `values` hold."""

    def __init__(self, loop: For, scope: Scope) -> None:
        self.starts: list[Expr] = []
        self.stops: list[Expr] = []
        self.values: dict[Expr, Expr] = {}
        self._var, self._scope, self._facts = loop.var, scope, scope.inside(loop).facts
        self._changing = Changing.within(loop.body, scope)
        exprs = (expr for stmt in walk.statements(loop.body) for expr in walk.expressions(stmt))
        for node in dict.fromkeys(walk.subexpressions(*exprs)):
            if isinstance(node, Op) and node.args[0].dtype == INDEX:
                if node.name == "wrap":
                    self._unwrap(node)
                elif node.name in build.COMPARISONS:
                    self._decide(node)

    def simplified(self, stmt: Stmt) -> Body:
        stmt = walk.map_parts(stmt, lambda e: walk.rewrite(e, lambda n: self.values.get(n, n)))
        if isinstance(stmt, If) and isinstance(stmt.condition, Const):
            return stmt.then if stmt.condition.value else stmt.otherwise
        return (stmt,)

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

    def _decide(self, comparison: Op) -> None:
        unequal = comparison.name == "not_equal"
        naturals = inequalities(build.negate(comparison) if unequal else comparison)
        cuts = [cut for natural in naturals if (cut := self._threshold(natural))]
        for threshold, above in cuts:
            if self._side(threshold) == (not above):
                self._keep(threshold, not above)
                self.values[comparison] = TRUE if unequal else FALSE
                return
        if len(naturals) == 1 and cuts:
            self._keep(*cuts[0])
            self.values[comparison] = TRUE
