"""A C compiler's command line. Every file of a build pays for this module's imports."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

_WITH_VALUE = frozenset(
    """
    -o -x -I -D -U -L -l -B -T -u -e -z -A -MF -MT -MQ -MJ -include -imacros -isystem -iquote
    -idirafter -iprefix -iwithprefix -iwithprefixbefore -isysroot -imultilib --sysroot -Xlinker
    -Xassembler -Xpreprocessor -Xclang -mllvm -target --param -aux-info -dumpbase -dumpdir
    """.split()  # noqa: SIM905
)
_NO_OBJECT = ("-E", "-S", "-M", "-MM", "-fsyntax-only", "-###", "--version", "--help", "-r", "-")
_LEFT_ALONE = (
    *("@", "-x", "-fsanitize", "-fprofile", "--coverage", "-ftest-coverage", "-fcoverage", "-pg"),
    *("-gsplit-dwarf", "-save-temps", "-ffreestanding", "-nostd", "-nodefaultlibs", "-ftrapv"),
    *("-frounding-math", "-fsignaling-nans", "-fsingle-precision-constant", "-fpack-struct"),
    *("-m32", "-mx32", "-mfpmath=387", "-mgeneral-regs-only", "-mno-sse", "-msoft-float"),
    *("-target", "--target", "-emit-llvm", "-fopenacc", "-finput-charset", "-I-", "--output"),
)
"""With these the code means something else, or is meant to be observed as written."""
_SIDE_FILES = (
    *("-MD", "-MMD", "-MP", "-MG", "-MF", "-MT", "-MQ", "-MJ", "-Wp,-M", "-Wa,-a", "-aux-info"),
    *("-fstack-usage", "-fopt-info", "-fdump-", "-fcallgraph-info", "-ftime-trace"),
)
_WRAPPING = ("-fwrapv", "-fno-strict-overflow")
_OF_THE_LINKER = ("-l", "-L", "-Wl,", "-Xlinker", "-T", "-shared", "-static", "-rdynamic")
_SEARCHING = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
_MEANING = ("-std=", "-ansi", "-fsigned-char", "-funsigned-char", "-fshort-enums", *_WRAPPING)
_HARMLESS = (*_SEARCHING, *_MEANING, "-D", "-U", "-O", "-march=", "-mcpu=", "-pthread", "-fopenmp")

Option = tuple[str, ...]
"""With its value, if that is a word of its own."""


@dataclass(frozen=True, slots=True)
class Command:
    """`words` has the options and the input files in order, without `-c` and `-o`."""

    compiler: tuple[str, ...]
    words: tuple[Option, ...]
    output: str | None
    links: bool

    @staticmethod
    def of(given: Sequence[str]) -> Command:
        start = 1 + (os.path.basename(given[0]) in ("ccache", "sccache", "distcc"))
        rest, words, output = iter(given[start:]), list[Option](), None
        for word in rest:
            option = (word, next(rest, "")) if word in _WITH_VALUE else (word,)
            if word.startswith("-o"):
                output = "".join(option)[2:]
            elif word != "-c":
                words.append(option)
        return Command(tuple(given[:start]), tuple(words), output, "-c" not in given)

    @property
    def sources(self) -> list[str]:
        """The C files from which it makes machine code that we could stand in for."""
        firsts = [option[0] for option in self.words]
        is_other = any(word in _NO_OBJECT or word.startswith(_LEFT_ALONE) for word in firsts)
        if is_other or "++" in os.path.basename(self.compiler[-1]):
            return []
        return [word for word in firsts if word.endswith(".c") and not word.startswith("-")]

    @property
    def wraps(self) -> bool:
        """Whether the overflow of signed integers may be defined."""
        return bool(self._flat(_WRAPPING))

    def for_debuggers(self, path: str) -> str:
        """What the command's own maps of prefixes make of it."""
        for word in reversed(self._flat(("-ffile-prefix-map=", "-fdebug-prefix-map="))):
            old, _, new = word.partition("=")[2].rpartition("=")
            if path.startswith(old):
                return new + path.removeprefix(old)
        return path

    def made_from(self, source: str) -> str:
        return self.output or ("a.out" if self.links else os.path.basename(source)[:-2] + ".o")

    def _flat(self, wanted: tuple[str, ...], unwanted: tuple[str, ...] = ()) -> list[str]:
        chosen = (one for one in self.words if one[0].startswith(wanted))
        return [word for one in chosen if not one[0].startswith(unwanted) for word in one]

    def for_compiling(self) -> list[str]:
        """The options for one source, with nothing written but its object."""
        return self._flat(("-",), _SIDE_FILES + _OF_THE_LINKER)

    def for_linking(self, objects: dict[str, str]) -> list[str]:
        """With these objects in place of their sources."""
        return [objects.get(word, word) for word in self._flat(("",), _SIDE_FILES)]

    def for_macros(self) -> list[str]:
        return self._flat(("-",), (*_SIDE_FILES, *_OF_THE_LINKER, "-include", "-imacros"))

    def for_parsing(self) -> list[str]:
        return self._flat(_SEARCHING + _MEANING)

    def for_the_processor(self) -> list[str]:
        return self._flat(("-m", "--sysroot", "-B", "-fcf-protection"))

    def harmless(self) -> list[str]:
        """The options that cannot make a compiler run other programs or write files."""
        return self._flat(_HARMLESS)
