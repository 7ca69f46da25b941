"""What the runtime may do when each check fails, given what has been written by then."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tuner.runtime.interface import Request
from tuner.transforms import aliasing, build
from tuner.transforms.ir import Body, Call, Check, For, Program, Stmt, While
from tuner.transforms.walk import bodies, map_bodies, statements, targets

Failure = tuple[str, str, str]
"""The exception, its message, and the remedy:

rerun      nothing has been written, so the original can run and raise for itself
raise      the arguments are as the original would have left them
restore    put back the arguments and the random generator as they were, and then rerun
"""


def number_checks(program: Program, requests: Sequence[Request]) -> tuple[Body, list[Failure]]:
    """Replaces each check's message by its position in the list."""
    roots = aliasing.roots(program.body)
    parameters = {buffer.name for buffer in program.parameters}
    failures: dict[Failure, int] = {}
    written = irrevocable = False

    def note(stmt: Stmt) -> None:
        nonlocal written, irrevocable
        for inner in statements([stmt]):
            names = (buffer.name for buffer in targets(inner) if buffer.dtype != "pointer")
            written |= any(roots.get(name, {name}) & parameters for name in names)
            if isinstance(inner, Call) and inner.routine == "host":
                request = requests[build.integer_of(inner.args[0]) or 0]
                written, irrevocable = (
                    written | request.is_draw,
                    irrevocable | request.is_irrevocable,
                )

    def statement(stmt: Stmt, in_order: bool) -> Stmt:
        if isinstance(stmt, Check):
            exact = in_order and stmt.ordered
            remedy = (
                "raise" if irrevocable or (written and exact) else "restore" if written else "rerun"
            )
            number = failures.setdefault((stmt.exception, stmt.message, remedy), len(failures))
            return replace(stmt, message=str(number))
        if isinstance(stmt, For | While) or not bodies(stmt):
            note(stmt)
        keeps_order = not isinstance(stmt, For) or stmt.kind in ("serial", "unrolled")
        return map_bodies(
            stmt, lambda body: tuple(statement(s, in_order and keeps_order) for s in body)
        )

    body = tuple(statement(stmt, True) for stmt in program.body)
    return body, list(failures)
