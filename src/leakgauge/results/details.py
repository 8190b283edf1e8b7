"""Results that keep arrays beside their rows, and draw those too. A loaded one may lack them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from leakgauge.results import rows
from leakgauge.results.arrays import (
    AnyDistributions,
    LearningCurve,
    Ranges,
    Rocs,
    Searches,
    Shape,
    Trajectories,
)
from leakgauge.results.plots import Panel
from leakgauge.results.result import Result

_Step = TypeVar("_Step", bound=rows.SimulateRow | rows.CaseRow)
_Place = TypeVar("_Place", bound=rows.EntryRow | rows.BinRow)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LeakMap(Result[_Place]):
    shapes: Mapping[tuple[str, str], Shape] = field(default_factory=dict)
    """By protocol, and by secret or output."""

    _row_kinds, _kept = (rows.EntryRow, rows.BinRow), ("shapes",)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.patterns import bin_panels, entry_panels

        found: tuple[Any, ...] = self.rows
        draw = bin_panels if isinstance(found[0], rows.BinRow) else entry_panels
        return draw(found, self.shapes, self.unit)

    @property
    def _plot_columns(self) -> int | None:  # type: ignore[override]
        return 2 if isinstance(self.rows[0], rows.BinRow) else None


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Simulation(Result[_Step]):
    trajectories: Mapping[tuple[str, str], Trajectories] = field(default_factory=dict)
    """By protocol and secret."""

    _row_kinds = (rows.SimulateRow, rows.CaseRow)
    _plot_columns = 2

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.inspections import simulation_panels, step_panels

        if not self.trajectories:
            return step_panels(self.rows, self.unit)
        return simulation_panels(self.trajectories, self.unit)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Observation(Result[rows.ObserveRow]):
    distributions: Mapping[str, AnyDistributions] = field(default_factory=dict)
    """By secret, after the last measurement of the last item."""

    _row_kinds = (rows.ObserveRow,)
    _plot_columns = 2

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.inspections import observation_panels

        return observation_panels(self.rows, self.distributions, self.unit)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Comparison(Result[rows.CompareRow]):
    leak_name: str = "leak"
    curves: Rocs = field(default_factory=dict)
    ranges: Ranges = field(default_factory=dict)

    _row_kinds, _kept = (rows.CompareRow,), ("leak_name", "curves", "ranges")
    _plot_columns = 2

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.decisions import comparison_panels

        return comparison_panels(self.rows, self.curves, self.ranges, self.leak_name)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Design(Result[rows.DesignRow]):
    leak_name: str = "leak"

    _row_kinds, _kept = (rows.DesignRow,), ("leak_name",)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.decisions import design_panels

        return design_panels(self.rows, self.leak_name)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Budget(Result[rows.BudgetRow]):
    curves: Searches = field(default_factory=dict)

    _row_kinds, _kept = (rows.BudgetRow,), ("curves",)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.decisions import budget_panels

        return budget_panels(self.rows, self.curves, self.unit)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Estimation(Result[rows.EstimateRow]):
    curve: LearningCurve | None = None

    _row_kinds, _kept = (rows.EstimateRow,), ("curve",)

    def _panels(self) -> list[Panel]:
        from leakgauge.results.plots.decisions import estimation_panels

        return estimation_panels(self.rows[0], self.curve, self.unit)
