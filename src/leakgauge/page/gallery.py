"""Charts side by side on the page, with shared scales and, where it serves all, one legend."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

from leakgauge import limits
from leakgauge.page.svg import picture, swatch
from leakgauge.results.plots.charts import Chart
from leakgauge.results.plots.charts.scales import scales_of

Legend = list[tuple[str, str]]
"""A swatch in SVG, and its label."""


class Picture(NamedTuple):
    title: str
    data: str
    """Its SVG, in base 64."""
    legend: Legend


class Gallery(NamedTuple):
    pictures: list[Picture]
    legend: Legend
    more: int
    """The charts that are left out."""


def gallery(charts: Sequence[Chart], height: float = 150) -> Gallery:
    """Those with the same axes stand together."""
    kinds = [(chart.x, chart.y) for chart in charts]
    drawn = sorted(charts[: limits.PANELS], key=lambda chart: kinds.index((chart.x, chart.y)))
    legends = [_legend(chart) for chart in drawn]
    joint = list(dict.fromkeys(entry for legend in legends for entry in legend))
    is_unambiguous = len(dict(joint)) == len({label for _, label in joint}) == len(joint)
    is_shared = len(legends) > 1 and is_unambiguous and len(joint) <= max(map(len, legends)) + 1
    pictures = [
        Picture(
            chart.title,
            base64.b64encode(picture(chart, *scales, height).encode()).decode(),
            [] if is_shared else legend,
        )
        for chart, scales, legend in zip(drawn, scales_of(drawn), legends, strict=True)
    ]
    return Gallery(pictures, joint if is_shared else [], len(charts) - len(drawn))


def _legend(chart: Chart) -> Legend:
    marks = {mark.label: mark for mark in chart.marks if mark.label}
    return [(swatch(mark), label) for label, mark in marks.items()]
