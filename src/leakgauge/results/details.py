"""Results that keep arrays beside their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from leakgauge.numerics import Floats, Ints, Values
from leakgauge.results.result import Result
from leakgauge.results.rows import (
    BudgetRow,
    CaseRow,
    CompareRow,
    EstimateRow,
    ObserveRow,
    SimulateRow,
    Value,
)

_Step = TypeVar("_Step", bound=SimulateRow | CaseRow)


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Simulated inspections of one secret. Arrays are [cases, steps], and `actual` is [cases]."""

    step_name: str
    """"measurements", or "items" where a class is followed item by item."""
    actual: Values
    learning: Floats
    entropy_drop: Floats
    map: Values
    map_error: Floats
    span: Floats | None
    initial_inaccuracy: float
    prior_entropy: float


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Simulation(Result[_Step]):
    trajectories: Mapping[tuple[str, str], Trajectories]
    """By protocol and secret."""


@dataclass(frozen=True, eq=False)
class Distributions:
    """Probabilities over one secret's values."""

    values: list[Value]
    truth: Floats
    prior: Floats
    posterior: Floats | None = None
    actual: Value | None = None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Observation(Result[ObserveRow]):
    distributions: Mapping[str, Distributions]
    """By secret, after the last measurement of the last item."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result[CompareRow]):
    leak_name: str
    curves: Mapping[tuple[str, str, int], tuple[Floats, Floats]]
    """False-alarm rates and the best detection at each, by protocol, hoax and measurements."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Budget(Result[BudgetRow]):
    curves: Mapping[tuple[str, str, int], tuple[Ints, Floats]]
    """The measurements that were tried and the total at each, by protocol, secret and items."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimation(Result[EstimateRow]):
    curve: tuple[Floats, Floats, Floats]
    """Training rows, the held-out estimate, and its standard error."""
