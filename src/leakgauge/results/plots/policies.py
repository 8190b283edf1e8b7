"""Panels for `policy`."""

from collections.abc import Sequence

from leakgauge.results.plots import Panel
from leakgauge.results.plots.charts.averages import policy_charts
from leakgauge.results.plots.painting import panels_of
from leakgauge.results.rows import PolicyRow


def policy_panels(rows: Sequence[PolicyRow], unit: str) -> list[Panel]:
    return panels_of(policy_charts(rows, unit))
