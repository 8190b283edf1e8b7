"""Panels for `policy`."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from leakgauge.results.plots import GREY, Panel, column, grouped
from leakgauge.results.plots.canvas import count_axis, legend, line, style
from leakgauge.results.rows import PolicyRow

_LOOKS = {
    "next step": style(0, label="picks for the next step"),
    "all steps": style(2, label="plans all steps", linestyle="-."),
    "fixed": style(1, label="best fixed setting", linestyle="--"),
}


def policy_panels(rows: Sequence[PolicyRow], unit: str) -> list[Panel]:
    is_one_item = all(row.items == 1 for row in rows)
    title = "{}: {}" if is_one_item else "{}: {}, items = {}"
    return Panel.for_each(["protocol", "secret", "items"], rows, title, _strategies, unit)


def _strategies(rows: Sequence[PolicyRow], unit: str, axes: Axes) -> None:
    axes.set_ylabel(f"total learning ({unit})")
    axes.axhline(0, color=GREY, linewidth=0.8)
    for (strategy,), series in grouped(rows, "strategy").items():
        series = sorted(series, key=lambda row: row.measurements)
        line(axes, column(series, "measurements"), series, "total", **_LOOKS[strategy])
    count_axis(axes, column(rows, "measurements"), "measurements")
    legend(axes)
