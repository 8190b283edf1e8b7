"""Charts and images on Matplotlib's axes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm, to_rgba
from matplotlib.ticker import FixedLocator

from leakgauge.numerics import Floats
from leakgauge.results.plots import GREY, Panel
from leakgauge.results.plots.canvas import label_point, legend, plain
from leakgauge.results.plots.charts import Axis, Bars, Chart, Level, Look, Series
from leakgauge.results.plots.charts.labels import merged
from leakgauge.results.plots.charts.scales import Scale, linear_to, scales_of

_ONE_DECADE = 0.9
"""The `linscale` at which Matplotlib gives the linear part the room of a decade."""


def panels_of(charts: Sequence[Chart]) -> list[Panel]:
    pairs = zip(charts, scales_of(charts), strict=True)
    return [Panel(chart.title, partial(_paint, chart, *scales)) for chart, scales in pairs]


def coloured(axes: Axes, pixels: Floats, peers: Floats, label: str, **options: Any) -> None:
    """An image and its colour bar, on a scale that takes in all its `peers`."""
    peers = peers[np.isfinite(peers)]
    low, high = (peers.min(), peers.max()) if peers.size else (0, 0)
    turn, norm = linear_to(peers), Normalize(low, high if high > low else low + 1)
    if turn < math.inf:
        norm = SymLogNorm(turn, _ONE_DECADE, low, high) if turn else LogNorm(low, high)
    image = axes.imshow(pixels, norm=norm, cmap="viridis", **options)
    label += "; white: not finite" * bool(np.isnan(pixels).any())
    bar = axes.figure.colorbar(image, ax=axes, label=plain(label))
    if turn == math.inf:
        bar.ax.ticklabel_format(useOffset=False)
    axes.grid(False)


def _paint(chart: Chart, x: Scale, y: Scale, axes: Axes) -> None:
    labelled = {"", *axes.get_legend_handles_labels()[1]}
    is_taken = {side: _holds_data(side, axes) for side in "xy"}
    for mark in chart.marks:
        label = None if mark.label in labelled else plain(mark.label, 30)
        labelled.add(mark.label)
        if isinstance(mark, Level):
            draw = axes.axhline if mark.axis == "y" else axes.axvline
            draw(mark.value, label=label, **_style(mark.look))
        elif isinstance(mark, Bars):
            _bars(mark, label, axes)
        else:
            _series(mark, label, x, y, axes)
    is_tilted = False
    for side, axis, scale in (("y", chart.y, y), ("x", chart.x, x)):
        if is_taken[side] and not axis.names:
            _widen(side, axis, axes)
        else:
            is_tilted = _axis(side, axis, scale, axes)
    legend(axes, below=not is_tilted)


def _holds_data(side: str, axes: Axes) -> bool:
    """The caller's axes may, or those that share this side with them."""
    return any(map(Axes.has_data, getattr(axes, f"get_shared_{side}_axes")().get_siblings(axes)))


def _widen(side: str, axis: Axis, axes: Axes) -> None:
    """Keep the scale, and what was there in view."""
    own = getattr(axes, f"{side}axis")
    if isinstance(own.get_major_locator(), FixedLocator):  # ticks for the earlier range
        settings = (
            {"linthresh": own.get_transform().linthresh} if own.get_scale() == "symlog" else {}
        )
        getattr(axes, f"set_{side}scale")(own.get_scale(), **settings)
    if (label := plain(axis.label)) not in (earlier := own.get_label_text()):
        own.set_label_text("; ".join(filter(None, [earlier, label])))
    axes.autoscale(axis="x" if side == "x" else "y")


def _style(look: Look) -> dict[str, Any]:
    return {
        "color": look.colour,
        "linestyle": look.dashes or "none",
        "linewidth": look.width,
        "marker": look.marker or None,
        "markersize": look.size,
        "markerfacecolor": "none" if look.is_hollow else look.colour,
        "alpha": look.opacity,
        "solid_capstyle": "butt",
    }


def _series(mark: Series, label: str | None, x: Scale, y: Scale, axes: Axes) -> None:
    colour = mark.look.colour
    axes.plot(mark.x, mark.y, label=label, markevery=mark.marked, **_style(mark.look))
    if mark.band and mark.look.dashes and len(mark.x) > 1:
        axes.fill_between(mark.x, *mark.band, color=colour, alpha=0.2, linewidth=0)
    elif mark.band:
        axes.vlines(mark.x, *mark.band, color=colour)
    if mark.x_errors is not None and mark.x_errors.any():
        axes.hlines(mark.y, mark.x - mark.x_errors, mark.x + mark.x_errors, color=colour)
    for place, tag in merged(x.shares(mark.x), y.shares(mark.y), mark.tags):
        point = mark.x[place], mark.y[place]
        label_point(axes, plain(tag), point, (5, -9), fontsize=7, color=colour)


def _bars(mark: Bars, label: str | None, axes: Axes) -> None:
    colour = mark.look.colour
    fill = to_rgba(colour, 0.25 if mark.look.is_hollow else 1)
    axes.bar(mark.x, mark.y, mark.look.width, color=fill, edgecolor=colour, label=label)
    if mark.band:
        axes.vlines(mark.x, *mark.band, color=GREY)
    for x, top, tag in zip(mark.x, np.maximum(mark.y, 0), mark.tags, strict=False):
        label_point(axes, tag, (x, top), (0, 5), fontsize=8, ha="center")


def _axis(side: str, axis: Axis, scale: Scale, axes: Axes) -> bool:
    """Whether its ticks' labels had to be tilted."""
    set_scale, ticks, tilt = getattr(axes, f"set_{side}scale"), scale.ticks, {}
    if scale.linear_to == 0:
        set_scale("log")
    elif scale.linear_to < math.inf:
        set_scale("symlog", linthresh=scale.linear_to, linscale=_ONE_DECADE)
    if axis.names and side == "x":
        ticks = ticks[:: math.ceil(len(ticks) / 16)]
        longest = max(len(text) for _, text in ticks)
        if len(ticks) * (min(longest, 14) + 1) > 48:
            tilt = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
    elif axis.names:
        ticks = ticks[:: math.ceil(len(ticks) / 20)]
    # Tilted or crowded names have room for one line each.
    width = 14 if side == "x" else 30
    labels = [plain(text, width) for _, text in ticks]
    if len(ticks) > 6:
        labels = [text.partition("\n")[0] + "..." * ("\n" in text) for text in labels]
    own = getattr(axes, f"{side}axis")
    own.set_ticks([place for place, _ in ticks], labels, **tilt)
    own.set_ticks([], minor=True)
    if axis.names:
        own.set_tick_params(labelsize=8)
    own.set_label_text(plain(scale.named(axis.label)))
    getattr(axes, f"set_{side}lim")(scale.low, scale.high)
    return bool(tilt)
