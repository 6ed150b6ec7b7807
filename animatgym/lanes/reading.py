"""Which fields of a record a kernel can read, from its code."""

from __future__ import annotations

from numba.core import ir
from numba.core.compiler import run_frontend
from numba.core.dispatcher import Dispatcher


def fields_read(function: object, position: int) -> set[str] | None:
    """The fields that a kernel, and those it calls, take from one of its arguments.

    It is None, for any of them, if the argument is put to another use than `p.name`, `p["name"]`
    or being passed to a kernel.
    """
    if not isinstance(function, Dispatcher):
        return None
    code = run_frontend(function.py_func)
    statements = [statement for block in code.blocks.values() for statement in block.body]
    assignments = [s for s in statements if isinstance(s, ir.Assign)]
    held = {s.target.name for s in assignments if _is_argument(s.value, position)}
    if not held:  # it is among *arguments
        return None
    while more := {s.target.name for s in assignments if _copies(s.value, held)} - held:
        held |= more

    def constant(variable: ir.Var) -> object:
        values = [s.value for s in assignments if s.target.name == variable.name]
        fixed = len(values) == 1 and isinstance(values[0], ir.Const | ir.Global | ir.FreeVar)
        return values[0].value if fixed else None

    names: set[str] = set()
    for statement in statements:
        value = statement.value if isinstance(statement, ir.Assign) else statement
        if _copies(value, held) or not isinstance(value, ir.Inst):
            continue
        if not held & {variable.name for variable in value.list_vars()}:
            continue
        operation = getattr(value, "op", None)
        if operation == "getattr":
            names.add(value.attr)
        elif operation == "getitem" and isinstance(key := constant(value.index), str):
            names.add(key)
        elif operation == "call" and not (value.kws or value.vararg or value.varkwarg):
            for k, argument in enumerate(value.args):
                inner = fields_read(constant(value.func), k) if argument.name in held else set()
                if inner is None:
                    return None
                names |= inner
        else:
            return None
    return names


def _is_argument(value: object, position: int) -> bool:
    return isinstance(value, ir.Arg) and value.index == position


def _copies(value: object, held: set[str]) -> bool:
    return isinstance(value, ir.Var) and value.name in held
