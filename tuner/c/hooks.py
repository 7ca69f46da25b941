"""The change to a source file: each nest runs as written unless its entry point has done it."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.c import entries
from tuner.c.finding import Found

_WORD = "union { __INT64_TYPE__ i; double f; void *p; }"
_WORDS = "kindred_words"
_WARNING = "/* Remove this call if the loops below change, or their macros, types or helpers. */"


def hooked(
    text: bytes, nests: Sequence[tuple[Found, str]], records: bool = False, spread: bool = False
) -> bytes:
    """Each nest comes with its entry point's name. Lines keep their numbers, unless `spread`."""
    ending = b"\r\n" if b"\r\n" in text else b"\n"
    for found, symbol in sorted(nests, key=lambda pair: -pair[0].span[0]):
        start, end = found.span
        before, after = _hook(found, symbol, records)
        line = text[text.rfind(b"\n", 0, start) + 1 : start]
        if spread:
            before.insert(0, _WARNING)
        gap = ending + line[: len(line) - len(line.lstrip())] if spread else b" "
        opening, closing = (gap.join(part.encode() for part in parts) for parts in (before, after))
        text = text[:start] + opening + gap + text[start:end] + gap + closing + text[end:]
    return text


def _hook(found: Found, symbol: str, records: bool) -> tuple[list[str], list[str]]:
    nest = found.nest

    def word(k: int, name: str) -> str:
        return f"{_WORDS}[{k}].{entries.field(nest, name)}"

    def passed(k: int, name: str) -> str:
        return f"{word(k, name)} = {'(void *)' * (name in nest.arrays)}{nest.outside[name].text}"

    changed = list(enumerate(nest.changed, len(nest.given)))
    addresses = enumerate(entries.watched(nest), len(nest.given) + len(changed))
    filling = [passed(*pair) for pair in enumerate(nest.given)]
    filling += (f"{_WORDS}[{k}].p = (void *)&{nest.outside[name].text}" for k, name in addresses)
    needs = dict.fromkeys(
        one for name in nest.given + nest.changed for one in nest.outside[name].needs
    )
    ready = "".join(f"{pointer} && " for pointer in needs)
    declared = [
        f"{{ {_WORD} {_WORDS}[{entries.word_count(nest)}];",
        f"  extern int {symbol}(void *);" + f" extern void {symbol}_done(void *);" * records,
    ]
    call = [
        f"  if ({ready}(",
        *(f"      {one}," for one in filling),
        f"      {symbol}({_WORDS}))) {{",
    ]
    taken = [f"      {nest.outside[name].text} = {word(k, name)};" for k, name in changed]
    done = "".join(f"{passed(*pair)}; " for pair in changed) + f"{symbol}_done({_WORDS});"
    return [*declared, *call, *taken, "  } else {"], [
        f"if ({ready}1) {{ {done} }} }} }}" if records else "} }"
    ]
