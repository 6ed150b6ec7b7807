"""The equations of neurons and synapses, as text that is safe to hand to brian2.

brian2 turns this text into Python, and it can come from a stored policy. So it must be arithmetic
and no more.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np

from animatgym.checks import exactly, one_of, real
from animatgym.controllers.bib.brian import brian2

INTEGRATORS = ("exact", "linear", "euler", "exponential_euler", "rk2", "rk4", "heun", "milstein")
FUNCTIONS = (
    *("abs", "arccos", "arcsin", "arctan", "ceil", "clip", "cos", "cosh", "exp", "expm1"),
    *("exprel", "floor", "int", "log", "log10", "log1p", "poisson", "rand", "randn", "sign"),
    *("sin", "sinh", "sqrt", "tan", "tanh", "timestep"),
)
MAX_CHARACTERS = 10_000
#: The end of a line in a model: a unit, and then flags, whose parentheses are not a call.
FLAGGED = re.compile(r":[^:=()\n]*\([a-z ,-]*\)")
_NOT_ARITHMETIC = re.compile(
    r"[^\w\s+\-*/%()<>=!:;,.]|\b_|\.\s*(?!e[-+]?\d)[a-z_]", re.ASCII | re.IGNORECASE
)


class Neuron(NamedTuple):
    """The equations of interneurons and motors, in brian2's language. The default is Eq. 1."""

    model: str = "dV/dt = -(V - (-65*mV)) / (20*ms) : volt"
    threshold: str = "V > -50*mV"
    reset: str = "V = -65*mV"
    # As the reset is to rest, this equals "(unless refractory)", and runs twice as fast.
    on_spike: str = "V_post += 16*mV * int(not_refractory_post)"
    initial: str = "V = -65*mV"  # assignments, as in `reset`; other variables start at 0
    refractory: float = 5.0  # ms
    method: str = "exact"

    def checked(self) -> Neuron:
        """Itself, if it is arithmetic and no more."""
        for name in ("model", "threshold", "reset", "on_spike", "initial"):
            _check("neuron", name, getattr(self, name))
        return self._replace(
            method=one_of("integration method", self.method, INTEGRATORS),
            refractory=real("refractory", self.refractory, 0, 1e4),
        )


class Synapse(NamedTuple):
    """The equations of every link, as `brian2.Synapses` takes them.

    Args:
        model: its variables, such as a weight and traces, which may be event- or clock-driven.
        on_pre: what a spike of the source does. By default, the neuron's `on_spike`.
        on_post: what a spike of the target does.
        initial: assignments to its variables or to `delay`. The others start at 0.
        namespace: its constants, as a dict or as assignments such as "taupre = taupost = 20*ms".
        method: how clock-driven variables are integrated.
    """

    model: str = ""
    on_pre: str | None = None
    on_post: str = ""
    initial: str = ""
    namespace: str | Mapping[str, Any] = ""
    method: str = "exact"

    def checked(self) -> Synapse:
        """Itself, with its `namespace` as text, if it is arithmetic and no more."""
        namespace = self.namespace
        if isinstance(namespace, Mapping):
            namespace = "\n".join(f"{name} = {_written(x)}" for name, x in namespace.items())
        for name in ("model", "on_post", "initial"):
            _check("synapse", name, getattr(self, name))
        _check("synapse", "on_pre", "" if self.on_pre is None else self.on_pre)
        _check("synapse", "namespace", namespace)
        method = one_of("integration method", self.method, INTEGRATORS)
        return self._replace(namespace=namespace, method=method)


LEAKY = Neuron()
#: A link with no variables, whose spikes do what the neuron's `on_spike` says.
STATIC = Synapse()

Part = TypeVar("Part", Neuron, Synapse)


def made(kind: type[Part], given: object) -> Part:
    """A checked `Neuron` or `Synapse`, from one or from a dict of its fields."""
    name = kind.__name__
    if isinstance(given, Mapping):
        given = kind(**{one_of(f"{name.lower()} field", k, kind._fields): given[k] for k in given})
    if not isinstance(given, kind):
        raise ValueError(f"{name.lower()} must be a {name} or a dict of its fields, not {given!r}")
    return given.checked()


def bare(text: str) -> str:
    """Without its comments, which brian2 therefore never sees."""
    return re.sub(r"#.*", "", text)


def statements(text: str) -> list[str]:
    return [line.strip() for line in re.split("[;\n]", bare(text)) if line.strip()]


def _check(part: str, field: str, text: object) -> None:
    if (
        not isinstance(text, str)
        or len(text) > MAX_CHARACTERS
        or _NOT_ARITHMETIC.search(bare(text))
    ):
        raise ValueError(
            f"the {part}'s {field} must be up to {MAX_CHARACTERS:,} characters of brian2 "
            "equations, with no quotes, brackets, attributes or leading underscores, "
            f"not {text!r:.80}"
        )
    expressions = FLAGGED.sub(":", bare(text)) if field == "model" else bare(text)
    for called in re.findall(r"(\b\w+|\))\s*\(", expressions):
        if called not in ("and", "or", "not"):
            exactly(f"function in the {part}'s {field}", called, FUNCTIONS)


def _written(value: object) -> str:
    """A constant as text, to the last bit."""
    if isinstance(value, str):
        return value
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf":
        raise ValueError(f"a synapse's constant is a number, a quantity or text, not {value!r:.80}")
    number = repr(array.item())
    unit = getattr(value, "dim", None)
    return number if unit is None or unit.is_dimensionless else f"{number} * ({unit!r})"


def constants(text: str) -> dict[str, Any]:
    """The values of a checked synapse's `namespace`, each of which may use those before it."""
    known = brian2().core.namespace
    names = dict(known.DEFAULT_UNITS) | {"pi": np.pi, "e": np.e}
    names |= {name: known.DEFAULT_FUNCTIONS[name].pyfunc for name in ("exp", "log", "sqrt")}
    values: dict[str, Any] = {}
    for statement in statements(text):
        *targets, expression = map(str.strip, statement.split("="))
        try:
            if not targets or not all(map(str.isidentifier, targets)):
                raise ValueError("write it as name = value")
            with np.errstate(all="raise"):
                value = _value(ast.parse(expression, mode="eval").body, names | values)
        except Exception as error:
            raise ValueError(f"the synapse's constant {statement!r:.80} fails: {error}") from None
        values |= dict.fromkeys(targets, value)
    return values


_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: lambda x: x,
}


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            if name not in names or callable(names[name]):
                raise ValueError(f"{name} is neither a unit nor an earlier constant")
            return names[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(operand, names))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.Call(ast.Name(id="exp" | "log" | "sqrt" as name), [argument]):
            return names[name](_value(argument, names))
    raise ValueError("use only numbers, units, + - * / **, exp, log and sqrt")
