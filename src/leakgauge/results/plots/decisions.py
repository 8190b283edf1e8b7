"""Panels for `compare`, `design`, `barrier`, `bounds`, `budget` and `estimate`."""

from collections.abc import Sequence

from leakgauge.results.arrays import Curve, LearningCurve, Ranges, Rocs, Searches
from leakgauge.results.plots import Panel
from leakgauge.results.plots.charts.decisions import (
    bounds_charts,
    budget_charts,
    comparison_charts,
    range_charts,
)
from leakgauge.results.plots.charts.designs import barrier_charts, design_chart
from leakgauge.results.plots.charts.estimates import estimation_charts
from leakgauge.results.plots.charts.from_rows import estimate_chart
from leakgauge.results.plots.painting import panels_of
from leakgauge.results.rows import (
    BarrierRow,
    BoundsRow,
    BudgetRow,
    CompareRow,
    DesignRow,
    EstimateRow,
)


def comparison_panels(
    rows: Sequence[CompareRow], curves: Rocs, ranges: Ranges, leak_name: str
) -> list[Panel]:
    return panels_of([*comparison_charts(rows, curves, leak_name), *range_charts(ranges)])


def design_panels(rows: Sequence[DesignRow], leak_name: str) -> list[Panel]:
    return panels_of([design_chart(rows, leak_name)])


def barrier_panels(
    rows: Sequence[BarrierRow], curves: Sequence[Curve | None], unit: str
) -> list[Panel]:
    return panels_of(barrier_charts(rows, curves, unit))


def bounds_panels(rows: Sequence[BoundsRow], unit: str) -> list[Panel]:
    return panels_of(bounds_charts(rows, unit))


def budget_panels(rows: Sequence[BudgetRow], curves: Searches, unit: str) -> list[Panel]:
    return panels_of(budget_charts(rows, curves, unit))


def estimation_panels(row: EstimateRow, curve: LearningCurve | None, unit: str) -> list[Panel]:
    alone = [] if curve else [estimate_chart(row, unit)]
    return panels_of([*alone, *estimation_charts(row, curve, unit)])
