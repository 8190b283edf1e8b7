"""The truth, the prior and the posterior of a continuous secret."""

import numpy as np
from matplotlib.axes import Axes

from leakgauge.results.arrays import ContinuousDistributions
from leakgauge.results.plots import BLACK, BLUE, GREEN, RED
from leakgauge.results.plots.canvas import legend

_LOOKS = {"prior": (RED, "--", "s"), "truth": (GREEN, "-.", "^"), "posterior": (BLUE, "-", "o")}
_NAMED_ENTRIES = 24


def draw_densities(name: str, found: ContinuousDistributions, axes: Axes) -> None:
    (_draw_curves if len(found.entries) == 1 else _draw_intervals)(name, found, axes)


def _draw_curves(name: str, found: ContinuousDistributions, axes: Axes) -> None:
    for label, (colour, dashes, _) in _LOOKS.items():
        if label in found.densities:
            axes.plot(*found.densities[label], color=colour, linestyle=dashes, label=label)
        elif (draws := getattr(found, label)) is not None:
            values, across = np.unique(draws), axes.get_xaxis_transform()
            axes.vlines(values, 0, 1, colour, dashes, label=label, transform=across)  # type: ignore[arg-type]
    if found.actual is not None:
        axes.axvline(found.actual[0], color=BLACK, linestyle=":", label="actual value")
    axes.set(xlabel=name, ylabel="density", ylim=(0, None))
    legend(axes)


def _draw_intervals(name: str, found: ContinuousDistributions, axes: Axes) -> None:
    """Entries may have any units, so each is measured in its prior's."""
    low, centre, high = np.quantile(found.prior, [0.16, 0.5, 0.84], axis=0)
    scale, x = np.where(high > low, (high - low) / 2, 1), np.arange(len(found.entries))
    shown = [label for label in _LOOKS if getattr(found, label) is not None]
    for place, label in enumerate(shown):
        colour, _, marker = _LOOKS[label]
        ends = (np.quantile(getattr(found, label), [0.05, 0.5, 0.95], axis=0) - centre) / scale
        beside = x + 0.22 * (place - (len(shown) - 1) / 2)
        axes.errorbar(
            beside, ends[1], np.diff(ends, axis=0), fmt=marker, color=colour, ms=3, label=label
        )
    if found.actual is not None:
        actual = (found.actual - centre) / scale
        axes.hlines(actual, x - 0.4, x + 0.4, BLACK, "dotted", label="actual value")
    if len(x) <= _NAMED_ENTRIES:
        axes.set_xticks(x, found.entries, rotation=60 * (sum(map(len, found.entries)) > 40))
    axes.set(
        xlabel=f"entries of {name}: medians and 90% ranges",
        ylabel="prior's spreads from its median",
    )
    legend(axes, below=True)
