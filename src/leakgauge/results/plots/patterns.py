"""Panels with a number for each entry or bin: an image where there is a shape, else a line."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from leakgauge.numerics import Floats
from leakgauge.results.arrays import PatternDistributions, Shape
from leakgauge.results.plots import BLACK, BLUE, Panel, column, grouped
from leakgauge.results.plots.charts import ZERO, Axis, Chart, Level, Look, Series, counted
from leakgauge.results.plots.charts.beliefs import as_numbers
from leakgauge.results.plots.painting import coloured, panels_of
from leakgauge.results.rows import BinRow, EntryRow

_Shapes = Mapping[tuple[str, str], Shape]
_SETTING = ("protocol", "secret", "measurements", "items")


class _Field(NamedTuple):
    title: str
    axes: tuple[Axis, Axis]
    line: Series
    level: Level
    """What the values are set against: 0, or else the total with nothing hidden."""
    shape: Shape


def entry_panels(rows: Sequence[EntryRow], shapes: _Shapes, unit: str) -> list[Panel]:
    fields = []
    for (protocol, secret, *counts), group in grouped(rows, *_SETTING).items():
        title = f"{protocol}: {secret}, {counted(*counts)}"
        axes = Axis(f"entry of {secret}", "index"), Axis(f"total learning ({unit})")
        fields.append(_field(title, axes, group, "total", shapes.get((protocol, secret))))
    return _panels(fields)


def bin_panels(rows: Sequence[BinRow], shapes: _Shapes, unit: str) -> list[Panel]:
    """`hidden_alone` lies just below the total. Where totals differ, one scale would flatten it in
    every panel, so what hiding saves is drawn instead."""
    fields, totals = [], grouped(rows, "secret", "total")
    for (protocol, secret, n, items, output), group in grouped(rows, *_SETTING, "output").items():
        x, shape = Axis(f"bin of {output}", "index"), shapes.get((protocol, output))
        own, rest = (Axis(f"learning about {secret}{of} ({unit})") for of in ("", ", other bins"))
        start, end = f"{protocol}: {output}", counted(n, items)
        shown = _field(f"{start} shown alone, {end}", (x, own), group, "shown_alone", shape)
        total, hidden = column(group, "total")[0], column(group, "hidden_alone")
        # The bins share their draws, so a band would hide their differences.
        line = replace(shown.line, y=hidden, band=None)
        if sum(key[0] == secret for key in totals) > 1:
            saved = replace(line, y=total - hidden)
            beside = _Field(f"{start} saved by hiding, {end}", (x, own), saved, ZERO, shape)
        else:
            level = Level(total, Look(BLACK, ":"), "nothing hidden")
            beside = _Field(f"{start} hidden alone, {end}", (x, rest), line, level, shape)
        fields += [shown, beside]
    return _panels(fields)


def _field(
    title: str, axes: tuple[Axis, Axis], rows: Sequence[Any], name: str, shape: Shape
) -> _Field:
    look = Look(BLUE, marker="o" * (len(rows) <= 24), size=3)
    line = Series.of(np.arange(float(len(rows))), rows, name, look)
    return _Field(title, axes, line, ZERO, shape)


def _panels(fields: Sequence[_Field]) -> list[Panel]:
    """Images of the same quantity share their colours, as lines share their axis."""
    panels = panels_of([Chart(f.title, *f.axes, [f.level, f.line]) for f in fields])
    for place, (title, (_, y), line, _, shape) in enumerate(fields):
        if shape:
            peers = [np.append(f.line.y, f.level.value) for f in fields if f.axes[1] == y]
            draw = partial(_image, line.y.reshape(shape), np.hstack(peers), y.label)
            panels[place] = Panel(title, draw)
    return panels


def _image(pixels: Floats, peers: Floats, label: str, axes: Axes) -> None:
    aspect = "equal" if pixels.shape[0] == pixels.shape[1] else "auto"
    coloured(axes, pixels, peers, label, interpolation="nearest", aspect=aspect)
    axes.set(xlabel="column", ylabel="row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))


def draw_posterior(name: str, found: PatternDistributions, axes: Axes) -> None:
    assert found.shape
    assert found.posterior is not None
    label, numbers = as_numbers(name, found, found.values)
    means = (found.posterior * numbers).sum(axis=1)
    _image(means.reshape(found.shape), numbers.ravel(), f"posterior {label}", axes)
