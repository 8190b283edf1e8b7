"""One class for each kind of row. The fields are those of the JSON; undefined is None."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

Number = float | None
Value = float | str
Columns = tuple[str, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    method: str | None
    stderr: Mapping[str, float]
    warnings: tuple[str, ...]

    shown: ClassVar[Columns] = ()
    """The columns of the table for people."""


@dataclass(frozen=True, kw_only=True, slots=True)
class _Setting(Row):
    protocol: str
    secret: str
    measurements: int
    items: int


_SETTING = ("protocol", "secret", "measurements", "items")
_SPLIT = ("total", "natural", "corrective", "mismatch")


@dataclass(frozen=True, kw_only=True, slots=True)
class AssessRow(_Setting):
    total: Number = None
    natural: Number = None
    corrective: Number = None
    mismatch: Number = None
    initial_inaccuracy: Number = None
    final_inaccuracy: Number = None
    remaining: Number = None
    entropy_drop: Number = None
    utility: Number = None
    grid_error: Number = None

    shown: ClassVar[Columns] = (*_SETTING, *_SPLIT, "remaining", "utility", "grid_error", "method")


@dataclass(frozen=True, kw_only=True, slots=True)
class SweepRow(AssessRow):
    settings: Mapping[str, float]
    error: str | None = None

    shown: ClassVar[Columns] = ("settings", *_SETTING, *_SPLIT, "utility", "method")


@dataclass(frozen=True, kw_only=True, slots=True)
class ValueRow(_Setting):
    value: Value
    probability: float
    total: Number

    shown: ClassVar[Columns] = (*_SETTING, "value", "probability", "total", "method")


@dataclass(frozen=True, kw_only=True, slots=True)
class BoundsRow(_Setting):
    doubt: float
    least: Number
    total: Number
    most: Number
    most_at: Value | None
    ceiling: Number
    capacity: Number
    min_entropy_leakage: Number
    epsilon: Number

    shown: ClassVar[Columns] = (
        *_SETTING,
        "least",
        "total",
        "most",
        "most_at",
        "ceiling",
        "capacity",
        "min_entropy_leakage",
        "epsilon",
        "method",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class BudgetRow(Row):
    protocol: str
    secret: str
    items: int
    limit: float
    max_measurements: int | None
    total: Number
    """At `max_measurements`, or at the most that were tried where that is None."""

    shown: ClassVar[Columns] = (
        "protocol",
        "secret",
        "items",
        "limit",
        "max_measurements",
        "total",
        "method",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class CompareRow(Row):
    protocol: str
    hoax: str
    measurements: int
    leak: Number
    total: Number = None
    """What this inspector learns. It is below `leak` where their model misleads them."""
    completeness: Number = None
    detection: Number = None
    rule_ceiling: Number = None
    false_alarm: float
    best_detection: float
    pareto: bool = True

    shown: ClassVar[Columns] = (
        "protocol",
        "hoax",
        "measurements",
        "leak",
        "total",
        "completeness",
        "detection",
        "rule_ceiling",
        "best_detection",
        "pareto",
        "method",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class SimulateRow(_Setting):
    learning_mean: Number
    learning_median: Number
    entropy_drop_mean: Number
    entropy_drop_median: Number
    map_error_mean: Number
    span_mean: Number
    corr_learning_error: Number
    corr_entropy_error: Number
    corr_learning_span: Number
    corr_entropy_span: Number

    shown: ClassVar[Columns] = (
        *_SETTING,
        "learning_mean",
        "entropy_drop_mean",
        "map_error_mean",
        "span_mean",
        "corr_learning_error",
        "corr_entropy_error",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseRow(_Setting):
    case: int
    actual: Value
    learning: Number
    entropy_drop: Number
    map: Value | None
    span: Number

    shown: ClassVar[Columns] = (
        *_SETTING,
        "case",
        "actual",
        "learning",
        "entropy_drop",
        "map",
        "span",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class ObserveRow(Row):
    protocol: str
    secret: str
    item: int | Value
    measurements: int
    learning: Number
    class_learning: Number
    entropy_drop: Number
    map: Value
    span: Number
    posterior: Mapping[str, float] | None

    shown: ClassVar[Columns] = (
        "secret",
        "item",
        "measurements",
        "learning",
        "class_learning",
        "entropy_drop",
        "map",
        "span",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class EstimateRow(Row):
    secret: str
    samples: int
    estimate: float
    lower_bound: float
    p_value: float
    bayes_risk: float
    guess_risk: float
    model: str
    still_rising: bool

    shown: ClassVar[Columns] = (
        "secret",
        "samples",
        "estimate",
        "lower_bound",
        "p_value",
        "bayes_risk",
        "guess_risk",
        "model",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class ExampleRow(Row):
    name: str
    title: str

    shown: ClassVar[Columns] = ("name", "title")
