"""Finds the statement that numba could not type, and raises a KernelError about it."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence

import numba
from numba import types
from numba.core import compiler, compiler_machinery, ir, ir_utils, typed_passes, utils
from numba.core.errors import NumbaError, TypingError

from animatgym.lanes import faults
from animatgym.lanes.faults import Fault, KernelError, Place
from animatgym.lanes.lane_types import FieldsType, LaneType, RowsType, can_store, kind_of


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class TypeInference(typed_passes.NopythonTypeInference):
    _name = "animatgym_type_inference"

    def run_pass(self, state: compiler.StateDict) -> bool:
        try:
            super().run_pass(state)
        except TypingError as error:
            cause = error if numba.config.FULL_TRACEBACKS else None
            raise _explain(state, error) from cause
        except KeyError as error:
            raise _missing_field(state, error) from None
        for statement in _statements(state):
            if fault := _overlooked(statement, state.typemap):
                raise KernelError(_place(statement.loc), fault)
        return True


def _overlooked(statement: ir.Stmt, typemap: Mapping[str, types.Type]) -> Fault | None:
    """What numba's typing lets through."""
    if isinstance(statement, ir.Print):
        printed = [typemap[variable.name] for variable in statement.args]
        return faults.PRINT if any(map(_holds_lanes, printed)) else None
    if isinstance(statement, ir.SetAttr):
        owner = typemap[statement.target.name]
        if isinstance(owner, FieldsType):
            return _storing(typemap[statement.value.name], owner.field(statement.attr))
    return None


def _missing_field(state: compiler.StateDict, error: KeyError) -> Exception:
    """numba lets a KeyError escape from a record that lacks a field."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    record = frame.f_locals.get("self")
    for statement in _statements(state) if isinstance(record, types.Record) else ():
        node = statement.value if isinstance(statement, ir.Assign) else statement
        name = _attribute(node)
        if (name,) == error.args:
            fault = faults.no_field(str(name), _field_names(record) or ())
            return KernelError(_place(statement.loc), fault)
    return error


def _attribute(node: ir.Inst) -> str | None:
    """The name that it reads or writes. An Expr raises a KeyError for what it lacks."""
    reads = isinstance(node, ir.Expr) and node.op == "getattr"
    return node.attr if reads or isinstance(node, ir.SetAttr) else None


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
    return KernelError(place, faults.in_numbas_words(str(error)))


def _statements(state: compiler.StateDict) -> list[ir.Stmt]:
    blocks = state.func_ir.blocks
    return [statement for label in sorted(blocks) for statement in blocks[label].body]


def _place(location: ir.Loc) -> Place:
    return Place(location.filename, location.line)


def _holds_lanes(kind: types.Type) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(map(_holds_lanes, kind))
    return isinstance(kind, LaneType | RowsType | FieldsType)


def _is_mixed(kind: types.Type) -> bool:
    return isinstance(kind, types.BaseTuple) and _holds_lanes(kind) and len(set(kind)) > 1


def _describe(operand: types.Type) -> str:
    if isinstance(operand, types.BaseTuple):
        return f"a tuple of {faults.values(len(operand))}"
    if operand == types.none:
        return "None"
    if isinstance(operand, RowsType):
        return faults.ROWS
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
            return _field(self._type(node.target), node.attr)
        if isinstance(node, ir.SetItem | ir.StaticSetItem):
            index = node.index if isinstance(node, ir.SetItem) else node.index_var
            return (
                _item(place, *map(self._type, (node.target, index, node.value))) if index else None
            )
        if not isinstance(node, ir.Expr):
            return None
        if node.op == "getattr":
            return _field(self._type(node.value), node.attr)
        if node.op == "getitem":
            owner = self._type(node.value)
            index = self._type(node.index)
            return None if self._resolves(node.fn, [owner, index]) else _item(place, owner, index)
        if node.op == "getiter":
            return faults.MIXED_TUPLE if _is_mixed(self._type(node.value)) else None
        if node.op == "exhaust_iter":
            return _unpacking(self._type(node.value), node.count)
        if node.op == "unary":
            return self._operator(place, node.fn, [node.value])
        if node.op in ("binop", "inplace_binop"):
            function = node.fn if node.op == "binop" else node.immutable_fn
            return self._operator(place, function, [node.lhs, node.rhs])
        return self._call(place, node) if node.op == "call" else None

    def _resolves(self, function: object, operands: list[types.Type], **named: types.Type) -> bool:
        try:
            return bool(
                self.state.typingctx.resolve_function_type(function, tuple(operands), named)
            )
        except TypingError:
            return False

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
        if call.vararg:
            if not isinstance(self._type(call.vararg), types.BaseTuple):
                return None
            operands += self._type(call.vararg)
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
            call = self._origin(variable)
            callee = call and self._type(call.func)
            if call and isinstance(callee, types.Dispatcher):
                code = callee.dispatcher.py_func.__code__
                if not Place(code.co_filename, 0).in_library:
                    returned = _describe(self._type(variable))
                    return faults.wrong_result(code, returned, _place(call.loc))
        return None

    def _origin(self, variable: ir.Var) -> ir.Expr | None:
        """The call that gave a variable its value, alone or in a tuple."""
        value = ir_utils.guard(ir_utils.get_definition, self.state.func_ir, variable)
        step = value.op if isinstance(value, ir.Expr) else None
        if step in ("static_getitem", "exhaust_iter"):
            return self._origin(value.value)
        return value if step == "call" else None


def _field(owner: types.Type, name: str) -> Fault | None:
    names = _field_names(owner)
    return None if names is None or name in names else faults.no_field(name, names)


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
    if _is_mixed(owner) and value is None:
        return faults.MIXED_TUPLE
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
            return KernelError(faults.definition(code), fault)
        return Fault(cause, f"Pass {', '.join(code.co_varnames[: code.co_argcount])}.")
    try:
        callee.get_call_template(tuple(operands), named)
    except KernelError as error:
        if error.place.in_lanes:  # the user's call is what is wrong
            if code.co_name in ("uniform", "key"):
                return faults.DRAW
            return faults.refused(code.co_name, [_describe(operand) for operand in operands])
        return KernelError(error.place, error.fault)
    except TypingError as error:  # in a helper that numba compiles by itself
        return _in_numbas_words(_place(error.loc) if error.loc else place, error)
    return None
