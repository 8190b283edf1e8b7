"""Panels with a number for each entry or bin: an image where there is a shape, else a line."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from leakgauge.numerics import Floats, is_text
from leakgauge.results.arrays import PatternDistributions, Shape
from leakgauge.results.plots import BLACK, BLUE, GREEN, RED, Panel, column, errors, grouped
from leakgauge.results.plots.averages import counted
from leakgauge.results.plots.canvas import legend, plain
from leakgauge.results.rows import BinRow, EntryRow

_Shapes = Mapping[tuple[str, str], Shape]
_SETTING = ("protocol", "secret", "measurements", "items")


def entry_panels(rows: Sequence[EntryRow], shapes: _Shapes, unit: str) -> list[Panel]:
    groups, panels = grouped(rows, *_SETTING), []
    for (protocol, secret, *counts), group in groups.items():
        peers = [x for key, own in groups.items() if key[1:] == (secret, *counts) for x in own]
        label = f"total learning ({unit})"
        draw = partial(_field, group, "total", peers, shapes[protocol, secret], "entry", label)
        panels.append(Panel(f"{protocol}: {secret}, {counted(*counts)}", draw))
    return panels


def bin_panels(rows: Sequence[BinRow], shapes: _Shapes, unit: str) -> list[Panel]:
    groups, panels = grouped(rows, *_SETTING, "output"), []
    for (protocol, secret, n, items, output), group in groups.items():
        peers = [x for key, own in groups.items() if key[1:4] == (secret, n, items) for x in own]
        shape, label = shapes[protocol, output], f"total learning about {secret} ({unit})"
        for name, scale in (("shown_alone", peers), ("hidden_alone", group)):
            title = f"{protocol}: {output} {name.replace('_', ' ')}, {counted(n, items)}"
            panels.append(Panel(title, partial(_field, group, name, scale, shape, "bin", label)))
    return panels


def _field(
    rows: Sequence[Any],
    name: str,
    peers: Sequence[Any],
    shape: Shape,
    along: str,
    label: str,
    axes: Axes,
) -> None:
    """Its scale takes in the `peers`, and 0 or else the total with nothing hidden."""
    values, level = column(rows, name), column(rows, "total")[0] if name == "hidden_alone" else 0.0
    reach = np.append(column(peers, name), level)
    low, high = (np.nanmin(reach), np.nanmax(reach)) if np.isfinite(reach).any() else (0, 0)
    high = high if high > low else low + 1
    if shape:
        _image(axes, values, shape, label, low, high)
        return
    places, half = np.arange(len(values)), errors(rows, name)
    axes.plot(places, values, color=BLUE, marker="o" if len(values) <= 64 else None, markersize=3)
    if name == "hidden_alone":  # the bins share their draws, so a band would hide their differences
        axes.axhline(level, color=BLACK, linestyle=":", label="nothing hidden")
        legend(axes)
    elif half.any():
        axes.fill_between(places, values - half, values + half, color=BLUE, alpha=0.2, linewidth=0)
    axes.set(
        xlabel=along, ylabel=plain(label), ylim=(low - (high - low) / 20, high + (high - low) / 10)
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.ticklabel_format(axis="y", useOffset=False)


def _image(
    axes: Axes, values: Floats, shape: Sequence[int], label: str, low: float, high: float
) -> None:
    aspect: Any = "equal" if shape[0] == shape[1] else "auto"
    pixels = values.reshape(shape)
    image = axes.imshow(pixels, vmin=low, vmax=high, interpolation="nearest", aspect=aspect)
    blank = "; white: not finite" * bool(np.isnan(values).any())
    bar = axes.figure.colorbar(image, ax=axes, label=plain(label + blank))
    bar.ax.ticklabel_format(useOffset=False)
    axes.grid(False)
    axes.set(xlabel="column", ylabel="row")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))


def draw_pattern(name: str, found: PatternDistributions, axes: Axes) -> None:
    """Each entry's mean; for labels, the chance of the first entry's first."""
    first, is_labelled = found.values[0, 0], is_text(found.values)
    numbers = 1.0 * (found.values == first) if is_labelled else found.values
    label = f"chance of {first} in {name}" if is_labelled else f"mean of {name}"
    if found.shape and found.posterior is not None:
        means = (found.posterior * numbers).sum(axis=1)
        _image(axes, means, found.shape, f"posterior {label}", numbers.min(), numbers.max())
        return
    curves = [("prior", found.prior, RED, "--"), ("truth", found.truth, GREEN, "-.")]
    curves += [("posterior", found.posterior, BLUE, "-")] if found.posterior is not None else []
    places = np.arange(len(numbers))
    for title, chances, colour, dashes in curves:
        means = (chances * numbers).sum(axis=1)
        axes.step(places, means, where="mid", color=colour, linestyle=dashes, label=title)
    if found.actual is not None:
        actual = 1.0 * (found.actual == first) if is_labelled else found.actual
        axes.plot(places, actual, ".", color=BLACK, markersize=3, label="actual value")
    margin = (np.ptp(numbers) or 1) / 20
    axes.set(
        xlabel="entry", ylabel=plain(label), ylim=(numbers.min() - margin, numbers.max() + margin)
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes, below=True)
