"""Source positions, and the two refusals that the compiler gives."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of one line of the user's source."""

    path: str = "<generated>"
    line: int = 0
    column: int = 0
    width: int = 1
    text: str = ""


NOWHERE = Span()

BEYOND_LIMITS = "that is beyond the compiler's limits; put its hot loops in smaller functions"
"""The hint of a refusal that is no one line's fault, so that splitting there would not help."""


class Unsupported(Exception):
    """Input that cannot be compiled, shown where the user wrote it."""

    within: tuple[Span, ...] = ()
    """The expressions, statements and calls around `span`, from the inside out."""

    def __init__(self, span: Span, problem: str, hint: str) -> None:
        # Passing every argument lets the error cross process boundaries.
        super().__init__(span, problem, hint)
        self.span, self.problem, self.hint = span, problem, hint

    def detached(self) -> Unsupported:
        """A copy without the traceback, which would keep the call's arguments alive."""
        copy = Unsupported(self.span, self.problem, self.hint)
        copy.within = self.within
        return copy

    def brief(self) -> str:
        """The refusal on one line."""
        return f"{self.span.path}:{self.span.line}: {self.problem} (hint: {self.hint})"

    def __str__(self) -> str:
        span = self.span
        lines = [f"{span.path}:{span.line}:{span.column + 1}: {self.problem}"]
        if span.text:
            lines += [f"    {span.text}", "    " + " " * span.column + "^" * span.width]
        return "\n".join([*lines, f"hint: {self.hint}"])


class IllegalStep(Exception):
    """A step that would change the result, or that has nothing to act on."""

    def __init__(self, step: object, reason: str) -> None:
        super().__init__(step, reason)
        self.step, self.reason = step, reason

    def __str__(self) -> str:
        return f"{self.step}: {self.reason}"
