"""The pieces of a program that are embedded and tuned one by one."""

from __future__ import annotations

from dataclasses import dataclass, field

from tuner.transforms.bounds import Facts
from tuner.transforms.errors import Span
from tuner.transforms.ir import Body, Math, Overlaps, Stmt


@dataclass(frozen=True, slots=True)
class Subgraph:
    """One loop nest, or a run of nests that could be fused, in normal form.

    `number` is that of its `Region`. `key` digests its structure under canonical names, so one
    computation has one key however it was written. `facts` hold on entry. `context` is what runs
    before it on the way in, outermost first: the enclosing `For` loops (with empty bodies) and the
    `Let`s in scope. `written` is the same work in the order that the user gave, where that differs.
    """

    number: int
    key: str
    body: Body
    math: Math
    overlaps: Overlaps = frozenset()
    facts: Facts = field(default_factory=Facts, compare=False)
    context: tuple[Stmt, ...] = field(default=(), compare=False)
    spans: tuple[Span, ...] = field(default=(), compare=False)
    written: Body | None = field(default=None, compare=False)
    has_blas: bool = field(default=True, compare=False)
    """False where the code will run in a program without NumPy."""
