"""How Python values reach compiled code and come back: plain data, kept beside the cached code."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, TypeAlias

How: TypeAlias = Literal[
    "self",
    "argument",
    "global",
    "cell",
    "attribute",
    "item",
    "class",
    "numbers",
    "codes",
    "packed",
    "maker",
    "given",
    "is",
]

DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float32", "float64", "complex64", "complex128"),
)
"""Compiled code names a dtype by its position here."""

INPUTS = ("array", "scalar", "generator", "maker")
NEW_GENERATOR = "numpy.random:default_rng"
"""The request whose answer is kept for the call, and given to compiled code as a position."""

Form: TypeAlias = tuple[Any, ...]
"""How to rebuild a value from the words that compiled code hands over.

("constant", value)             no words
("named", name)                 no words: a library object (see `identity.library_name`)
("input", position)             no words: that very input
("given", position)             no words: the list or dict of the caller's that that input holds
("again", number)               no words: the list, dict or object that began at that place in order
("scalar", dtype, python)       one word, or two if complex
("array", dtype, rank)          a pointer, the extents, and the strides in elements
("grown", item)                 a list, from the words of one array for each leaf of `item`:
                                ("tuple" | "list", *items) or (sort, dtype, python, rank)
("generator",)                  its position among the inputs, and then those that the call made
("object", position, names, *forms)    an instance, from the maker at that position among the inputs
("text",)                       a pointer to code points, and their number
("boxed", layout)               a handle: see `heap.py`
("slice" | "tuple" | "list", *forms), ("dict", keys, *forms)
"""


@dataclass(frozen=True, slots=True)
class Read:
    """One step from the function or its arguments to a value that the code depends on.

    `parent` is the position of an earlier read. `expect` says what the value must be:

    ("array", dtype, rank), ("scalar", dtype, python)    an input of the compiled code
    ("generator", "")                    an input that only requests use
    ("maker", "")                        an input that only results use: see `objects.py`
    ("constant", value)                  that bool, int, str or None
    ("sequence", type, length), ("dict", keys)
    ("identity", text)                   see `identity.identify`
    """

    parent: int
    how: How
    key: str | int
    expect: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Request:
    """A library call made from compiled code: `outputs[...] = function(*args, **kwargs)`."""

    function: str
    form: Form
    """Of the tuple `(args, kwargs, outputs)`."""
    pure: bool = True

    @property
    def is_draw(self) -> bool:
        """Whether its only effect is on a random generator, whose state can be put back."""
        return not self.pure and self.function.startswith("numpy.random")

    @property
    def is_irrevocable(self) -> bool:
        return not self.pure and not self.is_draw


NATIVE = Request("", ("tuple",))
"""Stands for the operations of `heap.c` and `draws.c`, which the bridge answers without Python."""


@dataclass(frozen=True, slots=True)
class Interface:
    """`written` and `disjoint` hold positions among the inputs."""

    name: str
    reads: tuple[Read, ...]
    results: tuple[Form, ...]
    requests: tuple[Request, ...] = ()
    written: tuple[int, ...] = ()
    disjoint: tuple[tuple[int, int], ...] = ()

    @property
    def inputs(self) -> tuple[Read, ...]:
        return tuple(read for read in self.reads if read.expect[0] in INPUTS)

    @property
    def library_calls(self) -> list[str]:
        names = (request.function.replace(":", ".") for request in self.requests)
        return [name for name in dict.fromkeys(names) if name]

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @staticmethod
    def from_json(text: str) -> Interface:
        fields = {key: _tupled(value) for key, value in json.loads(text).items()}
        fields["reads"] = tuple(Read(**read) for read in fields["reads"])
        fields["requests"] = tuple(Request(**request) for request in fields["requests"])
        return Interface(**fields)


def _tupled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tupled(item) for key, item in value.items()}
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
