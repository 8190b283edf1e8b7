"""The operators and built-in functions of expressions.

A scalar is an array [states], a vector is [states, length], and either may have one row that
stands for every state. NaN passes through comparisons, so that a fault cannot turn into a 0.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from leakgauge.model import vectors
from leakgauge.numerics import EPS, Floats, Mask, Values


def truth_of(holds: Mask, *operands: Values) -> Floats:
    result = holds.astype(float)
    for operand in operands:
        if operand.dtype.kind == "f" and np.isnan(operand).any():
            result = np.where(np.isnan(operand), np.nan, result)
    return result


def in_every_entry(flags: Mask) -> Mask:
    """For each state, whether its scalar's flag is set, or all those of its vector."""
    return np.asarray(flags.all(axis=1)) if flags.ndim == 2 else flags


def _where(condition: Floats, a: Values, b: Values) -> Values:
    chosen = np.where(condition != 0, a, b)
    return np.where(np.isnan(condition), np.nan, chosen) if chosen.dtype.kind == "f" else chosen


def compared(operator: ast.cmpop, a: Values, b: Values, ties: Mask) -> Floats:
    """`ties` marks sides that differ only by rounding, so that 0.1 + 0.2 is not above 0.3."""
    result = _COMPARISONS[type(operator)](a, b)
    ties_hold = isinstance(operator, ast.Eq | ast.LtE | ast.GtE)
    return truth_of(np.where(ties, ties_hold, result), a, b)


def _fold(operation: Callable[[Floats, Floats], Floats], *values: Floats) -> Floats:
    return reduce(operation, values)


def _normalize(v: Floats) -> Floats:
    totals: Floats = v.sum(axis=1, keepdims=True)
    return v / totals


def _add_rates(*rates: Floats) -> Floats:
    """A negative rate stays negative, so that the others cannot hide the fault."""
    lowest = _fold(np.minimum, *rates)
    return np.where(lowest < 0, lowest, _fold(np.add, *rates))


def _thin_rate(rate: Floats, p: Floats) -> Floats:
    return np.where((rate >= 0) & (np.abs(p - 0.5) <= 0.5 + 4 * EPS), rate * np.abs(p), np.nan)


def _power(base: Floats, exponent: Floats) -> Floats:
    # One exponent for all states lets NumPy square instead of calling pow.
    return base ** (exponent.item() if exponent.size == 1 else exponent)


ARITHMETIC: dict[type[ast.AST], Callable[[Floats, Floats], Floats]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: _power,
}
_COMPARISONS: dict[type[ast.AST], Callable[[Values, Values], Mask]] = {
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
CONSTANTS = {"pi": np.pi}


@dataclass(frozen=True)
class Function:
    parameters: tuple[str, ...] | None
    """None stands for two or more arguments."""
    apply: Callable[..., Values]
    takes_vector: bool = False
    fault: str = ""
    """Why it gives NaN."""
    is_entrywise: bool = True
    """Whether each entry of the result comes from that entry of the arguments alone."""


_on_vector = partial(Function, takes_vector=True, is_entrywise=False)

ADD_RATES, THIN_RATE, LOG = "sum of rates", "share of a rate", "natural logarithm"
"""Not names, so that no study can call or hide them."""

FUNCTIONS = {
    ADD_RATES: Function(None, _add_rates),
    THIN_RATE: Function(
        None,
        _thin_rate,
        fault="binomial() needs p between 0 and 1, and trials at a rate of 0 or more",
    ),
    LOG: Function(("x",), np.log),
    "exp": Function(("x",), np.exp),
    "log": Function(("x",), np.log),
    "sqrt": Function(("x",), np.sqrt),
    "abs": Function(("x",), np.abs),
    "floor": Function(("x",), np.floor),
    "round": Function(("x",), np.rint),
    "min": Function(None, partial(_fold, np.minimum)),
    "max": Function(None, partial(_fold, np.maximum)),
    "clip": Function(("x", "low", "high"), np.clip),
    "where": Function(("condition", "a", "b"), _where),
    "sin": Function(("x",), np.sin),
    "cos": Function(("x",), np.cos),
    "sum": _on_vector(("v",), partial(np.sum, axis=1)),
    "mean": _on_vector(("v",), lambda v: v.mean(axis=1)),
    "normalize": _on_vector(("v",), _normalize),
    "roll": _on_vector(("v", "k"), vectors.roll),
    "rebin": _on_vector(("v", "edges"), vectors.rebin),
    "flatten": _on_vector(("t",), lambda rows: rows.reshape(1, -1)),
    "range": Function(("n",), vectors.counting, is_entrywise=False),
}
INTERP_PARAMETERS = ("t", "x")
