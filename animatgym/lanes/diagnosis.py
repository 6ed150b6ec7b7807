"""Finds the statement that numba could not type, and raises a KernelError about it."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence

import numba
from numba import types
from numba.core import compiler, compiler_machinery, ir, typed_passes, utils
from numba.core.errors import NumbaError, TypingError

from animatgym.lanes import faults
from animatgym.lanes.faults import Fault, KernelError, Place
from animatgym.lanes.lane_types import FieldsType, LaneType, RowsType, can_store, kind_of

_COLOURS = re.compile(r"\x1b\[\d+m")


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class TypeInference(typed_passes.NopythonTypeInference):
    _name = "animatgym_type_inference"

    def run_pass(self, state: compiler.StateDict) -> bool:
        try:
            super().run_pass(state)
        except TypingError as error:
            cause = error if numba.config.FULL_TRACEBACKS else None
            raise _explain(state, error) from cause
        for statement in _statements(state):
            printed = statement.args if isinstance(statement, ir.Print) else ()
            if any(_holds_lanes(state.typemap[x.name]) for x in printed):
                raise KernelError(_place(statement.loc), faults.PRINT)
        return True


def _explain(state: compiler.StateDict, error: TypingError) -> KernelError:
    place = _place(error.loc or state.func_ir.loc)
    try:
        search = _Search(state)
    except NumbaError:  # such as for a name that is not defined
        return _in_numbas_words(place, error)
    for statement in _statements(state):
        if statement.loc.line in search.lines and (found := search.examine(statement)):
            return found
    return _in_numbas_words(place, error)


def _in_numbas_words(place: Place, error: TypingError) -> KernelError:
    lines = _COLOURS.sub("", str(error)).splitlines()
    cause = next((line for line in lines if line.strip() and not line.startswith("Failed in")), "")
    remedy = (
        "Use only what numba compiles, and make no arrays. NUMBA_FULL_TRACEBACKS=1 shows numba's "
        "report, and NUMBA_DISABLE_JIT=1 runs kernels as plain Python."
    )
    return KernelError(place, Fault(cause, remedy))


def _statements(state: compiler.StateDict) -> list[ir.Stmt]:
    blocks = state.func_ir.blocks
    return [statement for label in sorted(blocks) for statement in blocks[label].body]


def _place(location: ir.Loc) -> Place:
    return Place(location.filename, location.line)


def _holds_lanes(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_lanes, kind))
    return isinstance(kind, LaneType | RowsType | FieldsType)


def _describe(operand: types.Type) -> str:
    if isinstance(operand, types.BaseTuple):
        return f"a tuple of {faults.values(len(operand))}"
    if isinstance(operand, RowsType):
        return "rows (pick one, as in `action[0]`)"
    kind = kind_of(operand)
    return str(operand) if kind is None else faults.describe(kind)


def _field_names(owner: types.Type) -> Sequence[str] | None:
    if isinstance(owner, FieldsType):
        owner = owner.layout
    return list(owner.fields) if isinstance(owner, types.Record | types.BaseNamedTuple) else None


class _Search:
    """Types as much of a function as can be typed, and then tries its statements one by one."""

    def __init__(self, state: compiler.StateDict) -> None:
        self.state = state
        inputs = state.typingctx, state.targetctx, state.func_ir, state.args, state.return_type
        partial = typed_passes.type_inference_stage(*inputs, state.locals, raise_errors=False)
        self.types = {n: k for n, k in partial.typemap.items() if k not in (None, types.unknown)}
        self.lines = {error.loc.line for error in partial.typing_errors or () if error.loc}

    def examine(self, statement: ir.Stmt) -> KernelError | None:
        node = statement.value if isinstance(statement, ir.Assign) else statement
        if not isinstance(node, ir.Inst):
            return None
        if any(variable.name not in self.types for variable in node.list_vars()):
            return None  # the fault is in an earlier statement
        place = _place(statement.loc)
        found = self._fault(node, place)
        if not isinstance(found, Fault):
            return found
        return self._wrong_result(node, place) or KernelError(place, found)

    def _type(self, variable: ir.Var) -> types.Type:
        return self.types[variable.name]

    def _fault(self, node: ir.Inst, place: Place) -> Fault | KernelError | None:
        if isinstance(node, ir.SetAttr):
            return self._field(self._type(node.target), node.attr, self._type(node.value))
        if isinstance(node, ir.SetItem | ir.StaticSetItem):
            index = node.index if isinstance(node, ir.SetItem) else node.index_var
            return _item(place, *map(self._type, (node.target, index, node.value)))
        if not isinstance(node, ir.Expr):
            return None
        if node.op == "getattr":
            return self._field(self._type(node.value), node.attr)
        if node.op == "getitem":
            owner = self._type(node.value)
            index = self._type(node.index)
            return None if self._resolves(node.fn, [owner, index]) else _item(place, owner, index)
        if node.op == "exhaust_iter":
            return _unpacking(self._type(node.value), node.count)
        if node.op == "unary":
            return self._operator(place, node.fn, [node.value])
        if node.op in ("binop", "inplace_binop"):
            function = node.fn if node.op == "binop" else node.immutable_fn
            return self._operator(place, function, [node.lhs, node.rhs])
        return self._call(place, node) if node.op == "call" and not node.vararg else None

    def _resolves(self, function: object, operands: list[types.Type], **named: types.Type) -> bool:
        try:
            return bool(self.state.typingctx.resolve_function_type(function, operands, named))
        except TypingError:
            return False

    def _field(self, owner: types.Type, name: str, value: types.Type = None) -> Fault | None:
        names = _field_names(owner)
        if names is not None and name not in names:
            return faults.no_field(name, names)
        if isinstance(owner, FieldsType) and value is not None:
            return _storing(value, owner.field(name))
        return None

    def _operator(
        self, place: Place, function: Callable[..., object], variables: list[ir.Var]
    ) -> Fault | None:
        operands = [self._type(variable) for variable in variables]
        if not any(map(_holds_lanes, operands)) or self._resolves(function, operands):
            return None
        symbol = utils.OPERATORS_TO_BUILTINS[function]
        if symbol == "not":
            return faults.condition(place)
        return faults.refused(symbol, [_describe(operand) for operand in operands])

    def _call(self, place: Place, call: ir.Expr) -> Fault | KernelError | None:
        function = self._type(call.func)
        operands = [self._type(variable) for variable in call.args]
        named = {name: self._type(variable) for name, variable in call.kws}
        if isinstance(function, types.Dispatcher):
            return _kernel_call(place, function.dispatcher, operands, named)
        if self._resolves(function, operands, **named):
            return None
        key = getattr(function, "typing_key", None)
        if any(isinstance(operand, LaneType) for operand in operands):
            if key is bool:
                return faults.condition(place)
            if key in (range, int, float) or isinstance(function, types.NumberClass):
                return faults.one_number(place)
        name = getattr(key, "__name__", str(function))
        return faults.refused(name, [_describe(operand) for operand in operands])

    def _wrong_result(self, node: ir.Inst, place: Place) -> KernelError | None:
        """If the library's own line fails on what a user's kernel gave it, blame that kernel."""
        for variable in node.list_vars() if place.in_library else ():
            definitions = self.state.func_ir._definitions[variable.name]
            for call in (d for d in definitions if getattr(d, "op", None) == "call"):
                callee = self._type(call.func)
                if isinstance(callee, types.Dispatcher):
                    kind = self._type(variable)
                    code = callee.dispatcher.py_func.__code__
                    if not Place(code.co_filename, 0).in_library:
                        returned = "nothing" if kind == types.none else _describe(kind)
                        return faults.wrong_result(code, returned, place)
        return None


def _storing(value: types.Type, target: types.Type) -> Fault | None:
    if isinstance(target, LaneType) and can_store(value, target):
        return None
    kind = kind_of(value)
    if kind is not None and isinstance(target, LaneType):
        return faults.cannot_store(kind, target.kind)
    return faults.refused("=", [_describe(target), _describe(value)])


def _item(
    place: Place, owner: types.Type, index: types.Type, value: types.Type = None
) -> Fault | None:
    if isinstance(owner, RowsType):
        if isinstance(index, LaneType):
            return faults.ROW_BY_LANES
        return None if value is None or value == owner.item else _storing(value, owner.item)
    return faults.one_number(place) if _holds_lanes(index) or _holds_lanes(value) else None


def _unpacking(value: types.Type, count: int) -> Fault | None:
    if isinstance(value, types.Array) or getattr(value, "count", None) == count:
        return None
    cause = f"This takes {faults.values(count)} from {_describe(value)}."
    return Fault(cause, "Write as many names as there are values.")


def _kernel_call(
    place: Place,
    callee: numba.core.dispatcher.Dispatcher,
    operands: list[types.Type],
    named: dict[str, types.Type],
) -> Fault | KernelError | None:
    code = callee.py_func.__code__
    try:
        inspect.signature(callee.py_func).bind(*operands, **named)
    except TypeError:
        given = len(operands) + len(named)
        cause = f"`{code.co_name}` takes {code.co_argcount} arguments, but is given {given}."
        if place.in_library:
            fault = Fault(cause, f"Write it to be called as in `{place.source}`.")
            return KernelError(Place(code.co_filename, code.co_firstlineno + 1), fault)
        return Fault(cause, f"Pass {', '.join(code.co_varnames[: code.co_argcount])}.")
    try:
        callee.get_call_template(tuple(operands), named)
    except KernelError as error:
        if error.place.in_lanes:  # the user's call is what is wrong
            return faults.refused(code.co_name, [_describe(operand) for operand in operands])
        return KernelError(error.place, error.fault)
    except TypingError as error:  # in a helper that numba compiles by itself
        return _in_numbas_words(_place(error.loc) if error.loc else place, error)
    return None
