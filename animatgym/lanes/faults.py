"""What a user is told about a kernel that cannot work: where, why, and what to write."""

from __future__ import annotations

import difflib
import dis
import linecache
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from numba.core.errors import TypingError

from animatgym.lanes.rules import BOOL, Kind

_LANES = Path(__file__).parent
_COLOURS = re.compile(r"\x1b\[\d+m")


class Place(NamedTuple):
    file: str
    line: int

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def in_lanes(self) -> bool:
        return Path(self.file).parent == _LANES

    @property
    def in_library(self) -> bool:
        return Path(self.file).is_relative_to(_LANES.parent)


class Fault(NamedTuple):
    cause: str
    remedy: str


class KernelError(TypingError, ValueError):
    """A kernel cannot work as it is written. The message has three lines: the file and line, the
    cause, and what to write.

    It is a TypingError too, since numba tries a kernel on provisional types and must go on.
    """

    def __init__(self, place: Place, fault: Fault) -> None:
        self.place = place
        self.fault = fault
        super().__init__(str(self))

    def __str__(self) -> str:
        """Without what numba adds to the message on its way up."""
        heading = f"{self.place.file}:{self.place.line}: {self.place.source}".removesuffix(": ")
        return "\n".join([heading, *self.fault])

    def __repr__(self) -> str:
        return f"KernelError({str(self)!r})"

    def __reduce__(self) -> tuple[type, tuple[Place, Fault]]:
        return KernelError, (self.place, self.fault)


def describe(kind: Kind) -> str:
    if isinstance(kind, type):
        return f"a plain {kind.__name__}"
    return "a mask" if kind == BOOL else f"{kind} lanes"


def condition(place: Place) -> Fault:
    """Python asks for one truth value in several ways, which only the source tells apart."""
    words = set(re.findall(r"\w+", place.source.partition("#")[0]))
    if "while" in words:
        return Fault(
            "`while` needs one truth value, but each lane has its own.",
            "Loop a fixed number of times, and keep finished lanes with `where(done, old, new)`.",
        )
    if "if" in words or "elif" in words:
        return Fault(
            "`if` needs one truth value, but each lane has its own.",
            "Write `x = where(condition, a, b)`, and join conditions with `&`, `|` and `~`.",
        )
    return Fault(
        "`and`, `or`, `not` and `a < x < b` need one truth value, but each lane has its own.",
        "Write `&`, `|` and `~`, with each comparison in brackets: `(a < x) & (x < b)`.",
    )


def one_number(place: Place) -> Fault:
    """Lanes stand where Python needs one number."""
    if re.search(r"\brange\(", place.source):
        return Fault(
            "`range` needs one number, but each lane has its own.",
            "Loop to the largest count, and leave lanes out with `where(i < count, new, old)`.",
        )
    if re.search(r"\b(uniform|key)\(", place.source):
        return DRAW
    return Fault(
        "This needs one number, but each lane has its own.",
        "Convert lanes with `cast(x, np.float32)` or `cast(x, np.int32)`; index only NumPy "
        "arrays with them.",
    )


ROWS = "rows (pick one, as in `action[0]`)"
ROW_BY_LANES = Fault(
    "Rows take one index for all lanes.",
    "Write `gather(rows, index)` or `scatter(rows, index, x)`, with the index clipped.",
)
DRAW = Fault(
    "`uniform` and `key` take the `seed` of `start`, and a plain number that names the draw.",
    "For noise at each step, keep `s.key = key(seed, 0)` and take `unit(fold(s.key, s.step))`.",
)
MIXED_TUPLE = Fault(
    "The items of this tuple differ in type, so only a constant can pick one.",
    "Give all of them one dtype with `cast`, as in `cast(x, np.int32)`.",
)
PRINT = Fault(
    "Compiled code cannot print lanes.",
    "Set the environment variable NUMBA_DISABLE_JIT=1, which runs kernels as plain Python.",
)


def not_a_kernel(name: str) -> Fault:
    return Fault(
        f"`{name}` is a Python function, which a kernel cannot call.",
        f"Add `@kernel` above `def {name}`.",
    )


def in_numbas_words(report: str) -> Fault:
    """For what only numba's own report explains."""
    lines = _COLOURS.sub("", report).splitlines()
    cause = next((line for line in lines if line.strip() and not line.startswith("Failed in")), "")
    if function := re.match(r"Untyped global name '(\w+)'.*<class 'function'>", cause):
        return not_a_kernel(function[1])
    remedy = (
        "Use only what numba compiles, and make no arrays. NUMBA_FULL_TRACEBACKS=1 shows numba's "
        "report, and NUMBA_DISABLE_JIT=1 runs kernels as plain Python."
    )
    return Fault(cause, remedy)


def no_field(name: str, known: Iterable[str]) -> Fault:
    names = list(known)
    close = difflib.get_close_matches(name, names, 1)
    guess = f"Write `{close[0]}`, or add the field. " if close else "Add it. "
    return Fault(f"There is no field `{name}`.", f"{guess}The fields are {', '.join(names)}.")


def cannot_store(kind: Kind, target: Kind) -> Fault:
    return Fault(
        f"This stores {describe(kind)} where {describe(target)} belong.",
        f"Write `cast(x, np.{target})`, which drops the fraction, or keep floats there.",
    )


def refused(name: str, operands: Sequence[str]) -> Fault:
    remedy = "Write it with `where`, the operators and the functions of animatgym.lanes."
    if name in ("&", "|", "^", "~", "<<", ">>"):
        remedy = "It takes masks and integers. Bracket each comparison: `(a < x) & (x < b)`."
    return Fault(f"`{name}` does not work on {' and '.join(operands) or 'nothing'}.", remedy)


def wrong_result(code: CodeType, returned: str, use: Place) -> KernelError:
    """A kernel's result does not fit the line of the library that uses it."""
    returns = [step for step in dis.get_instructions(code) if step.opname.startswith("RETURN_")]
    lines = [step.positions.lineno or 0 for step in returns if step.positions]
    names = re.sub(r"\[\w+\]", "", use.source.partition(" = ")[0])
    wanted = f"`{names}`" if re.fullmatch(r"\w+(, \w+)+", names) else "lanes"
    fault = Fault(f"`{code.co_name}` returns {returned}.", f"Return {wanted}.")
    return KernelError(Place(code.co_filename, max([code.co_firstlineno, *lines])), fault)


def definition(code: CodeType) -> Place:
    """The line with `def`, which is below any decorators."""
    place = Place(code.co_filename, code.co_firstlineno)
    while place.source.startswith("@"):
        place = Place(place.file, place.line + 1)
    return place


def values(count: int) -> str:
    return "1 value" if count == 1 else f"{count} values"
