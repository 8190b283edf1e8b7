"""One class for each kind of row. The fields are those of the JSON; undefined is None."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

Number = float | None
Value = float | str
Columns = tuple[str, ...]
POSTERIORS = ("posterior", "posterior_by_entry", "posterior_density", "posterior_draws")
NESTED = (*POSTERIORS, "decisions")
"""The fields that stand in a CSV file as JSON."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Row:
    method: str | None
    stderr: Mapping[str, float]
    warnings: tuple[str, ...]

    unshown: ClassVar[Columns] = ()
    """The fields that the table for people leaves out."""


@dataclass(frozen=True, kw_only=True, slots=True)
class _Setting(Row):
    protocol: str
    secret: str
    measurements: int
    items: int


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

    unshown: ClassVar[Columns] = ("initial_inaccuracy", "final_inaccuracy", "entropy_drop")


@dataclass(frozen=True, kw_only=True, slots=True)
class SweepRow(AssessRow):
    settings: Mapping[str, float]
    error: str | None = None

    unshown: ClassVar[Columns] = (*AssessRow.unshown, "remaining", "grid_error", "error")


@dataclass(frozen=True, kw_only=True, slots=True)
class EntryRow(AssessRow):
    entry: int

    unshown: ClassVar[Columns] = (*AssessRow.unshown, "corrective", "mismatch")

    @staticmethod
    def of(row: AssessRow, entry: int) -> "EntryRow":
        return EntryRow(entry=entry, **{f.name: getattr(row, f.name) for f in fields(row)})


@dataclass(frozen=True, kw_only=True, slots=True)
class BinRow(_Setting):
    output: str
    bin: int
    total: Number
    shown_alone: Number
    """The total if this bin is all that is shown, beside any revealed variables."""
    hidden_alone: Number
    """The total if everything else is shown."""


@dataclass(frozen=True, kw_only=True, slots=True)
class ValueRow(_Setting):
    value: Value
    probability: float
    total: Number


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
    delta: float = 0.0
    neighbours: Number = None
    """`epsilon` is over the pairs of values at most so far apart; None for all pairs."""

    unshown: ClassVar[Columns] = ("doubt", "delta", "neighbours")


@dataclass(frozen=True, kw_only=True, slots=True)
class GuessRow(_Setting):
    """Each field that ends in `_before` is for a decision by the prior alone."""

    within: Number = None
    chance_before: Number = None
    chance: Number = None
    error_before: Number = None
    error: Number = None
    guesses_before: Number = None
    guesses: Number = None
    gain_before: Number = None
    gain: Number = None

    unshown: ClassVar[Columns] = ("within",)


@dataclass(frozen=True, kw_only=True, slots=True)
class CheckRow(_Setting):
    """`method` is the one that `assess` would take; None if it would refuse."""

    seconds: Number
    """A rough forecast of the time that `assess` takes for this row."""


@dataclass(frozen=True, kw_only=True, slots=True)
class PolicyRow(_Setting):
    strategy: str
    """How far the inspector looks: 'next step' or 'all steps'. Else 'fixed'."""
    first: Mapping[str, Value]
    """The settings that are picked first; empty if they depend on a reading before."""
    total: Number
    natural: Number
    corrective: Number
    mismatch: Number
    decisions: tuple[Mapping[str, Any], ...]
    """Each has a `history`, which lists the readings of each step, its `probability` in truth, and
    the `settings` that are picked after it."""

    unshown: ClassVar[Columns] = ("corrective", "mismatch", "decisions")


@dataclass(frozen=True, kw_only=True, slots=True)
class BudgetRow(Row):
    protocol: str
    secret: str
    items: int
    limit: float
    max_measurements: int | None
    total: Number
    """At `max_measurements`, or at the most that were tried where that is None."""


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
    joint_detection: Number = None
    """That of the best test against every member of every hoax at once."""
    hardest: str | None = None
    """The member with the least `best_detection`; None for a plain hoax."""
    pareto: bool = True

    unshown: ClassVar[Columns] = ("false_alarm",)


@dataclass(frozen=True, kw_only=True, slots=True)
class DominanceRow(Row):
    secret: str
    protocol: str
    measurements: int
    other: str
    other_measurements: int
    leaks_no_more: bool | None
    """Than the `other`, under every prior and every gain. None if neither could be shown."""
    excess: Number
    """Some prior, and gains from 0 to 1, give the protocol at least this much more mean gain."""

    unshown: ClassVar[Columns] = ("method",)


@dataclass(frozen=True, kw_only=True, slots=True)
class DesignRow(Row):
    protocol: str
    measurements: int
    required_detection: float
    false_alarm: float
    feasible: bool
    settings: Mapping[str, float]
    leak: Number
    completeness: float
    detection: float

    unshown: ClassVar[Columns] = ("false_alarm",)


@dataclass(frozen=True, kw_only=True, slots=True)
class BarrierRow(Row):
    protocol: str
    secret: str
    measurements: int
    required_detection: float
    false_alarm: float
    feasible: bool
    floor: Number = None
    gap: Number = None
    """No light that meets the requirements leaks less than `floor` - `gap`. The standard error of
    `gap` is that of this bound."""
    completeness: Number = None
    detection: Number = None
    rule_leak: Number = None
    """This and the next two are those of a light that shows the protocol's own `accept`."""
    rule_completeness: Number = None
    rule_detection: Number = None

    unshown: ClassVar[Columns] = (
        "false_alarm",
        "rule_leak",
        "rule_completeness",
        "rule_detection",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class VerdictRow(Row):
    protocol: str
    item: int | Value
    measurements: int
    pass_chance: float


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

    unshown: ClassVar[Columns] = (
        "learning_median",
        "entropy_drop_median",
        "corr_learning_span",
        "corr_entropy_span",
        "method",
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class CaseRow(_Setting):
    case: int
    actual: Value
    learning: Number
    entropy_drop: Number
    map: Value | None
    span: Number

    unshown: ClassVar[Columns] = ("method",)


@dataclass(frozen=True, kw_only=True, slots=True)
class ObserveRow(Row):
    protocol: str
    secret: str
    item: int | Value
    measurements: int
    learning: Number
    class_learning: Number
    entropy_drop: Number
    map: Value | None
    span: Number
    posterior: Mapping[str, float] | None
    posterior_by_entry: tuple[Mapping[str, float], ...] | None = None
    posterior_density: Mapping[str, tuple[float, ...]] | None = None
    """Of a continuous number: `values`, and the `density` at each."""
    posterior_draws: Mapping[str, tuple[Value, ...]] | None = None
    """Of a continuous secret with several entries: each entry's value in each draw."""

    unshown: ClassVar[Columns] = ("protocol", *POSTERIORS, "method")


@dataclass(frozen=True, kw_only=True, slots=True)
class EstimateRow(Row):
    secret: str
    samples: int
    estimate: float
    lower_bound: float
    p_value: float
    bayes_risk: Number
    guess_risk: Number
    guesses: Number = None
    guesses_before: Number = None
    model: str
    still_rising: bool
    shown_alone: Mapping[str, float] | None = None
    """By observed column: the estimate if it is all that is seen."""
    hidden_alone: Mapping[str, float] | None = None
    """The estimate if every other column is seen."""

    unshown: ClassVar[Columns] = ("still_rising", "shown_alone", "hidden_alone", "method")


@dataclass(frozen=True, kw_only=True, slots=True)
class ExampleRow(Row):
    name: str
    title: str

    unshown: ClassVar[Columns] = ("method",)
