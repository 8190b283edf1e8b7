"""Panels for `simulate` and `observe`, and for the assumptions."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from leakgauge import limits
from leakgauge.results.arrays import (
    AnyDistributions,
    ContinuousDistributions,
    PatternDistributions,
    Trajectories,
)
from leakgauge.results.plots import BLACK, BLUE, GREEN, GREY, RED, Panel, column, grouped
from leakgauge.results.plots.canvas import count_axis, legend, value_axis
from leakgauge.results.plots.densities import draw_densities
from leakgauge.results.plots.patterns import draw_pattern
from leakgauge.results.rows import ObserveRow

MEASURES = {"learning": "learning", "entropy_drop": "entropy drop"}
_LOOKS = {
    "learning": (BLUE, "-", "o"),
    "class_learning": (GREEN, "-.", "^"),
    "entropy_drop": (RED, "--", "s"),
}


def draw_cases(found: Trajectories, measure: str, unit: str, axes: Axes) -> None:
    values = getattr(found, measure)
    if np.isnan(values).all():
        axes.text(0.5, 0.5, "not known", ha="center", color=GREY, transform=axes.transAxes)
        axes.set_axis_off()
        return
    steps, drawn = np.arange(1, values.shape[1] + 1), values[: limits.PLOTTED_CASES]
    drawn = np.where(np.isfinite(drawn), drawn, np.nan)
    dot = "o" if len(steps) == 1 else None
    faint = float(np.clip(100 / len(drawn), 0.12, 0.9))
    lines = np.stack(np.broadcast_arrays(steps, drawn), axis=2)
    axes.add_collection(
        LineCollection(list(lines), color="#b0b0b0", alpha=faint, linewidth=0.5, rasterized=True)
    )
    if dot:
        axes.plot(lines[:, 0, 0], drawn, "_", color=GREY, alpha=faint, rasterized=True)
    label = "each case" if len(drawn) == len(values) else f"{len(drawn):,} of the cases"
    axes.plot([], [], color=GREY, linewidth=0.8, label=label)
    bold = partial(axes.plot, steps, linewidth=2, marker=dot)
    with np.errstate(invalid="ignore"):
        bold(values.mean(axis=0), color=BLUE, label="mean")
        bold(np.median(values, axis=0), color=RED, linestyle="--", label="median")
    if measure == "learning":
        level, label = found.initial_inaccuracy, "the prior's KL divergence"
    else:
        level, label = found.prior_entropy, "the prior's entropy"
    if np.isfinite(level):
        axes.axhline(level, color=BLACK, linestyle="-.", linewidth=1, label=label)
    axes.autoscale_view()
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    axes.set(xlabel=found.step_name, ylabel=f"{MEASURES[measure]} ({unit})")
    legend(axes, below=True)


def simulation_panels(
    trajectories: Mapping[tuple[str, str], Trajectories], unit: str
) -> list[Panel]:
    return [
        Panel(f"{protocol}: {secret}, {name}", partial(draw_cases, found, measure, unit))
        for (protocol, secret), found in trajectories.items()
        for measure, name in MEASURES.items()
    ]


def draw_distributions(name: str, found: AnyDistributions, axes: Axes) -> None:
    if isinstance(found, PatternDistributions):
        return draw_pattern(name, found, axes)
    if isinstance(found, ContinuousDistributions):
        return draw_densities(name, found, axes)
    x = value_axis(axes, found.values, name)
    curves = [("prior", found.prior, RED, "--"), ("truth", found.truth, GREEN, "-.")]
    curves += [("posterior", found.posterior, BLUE, "-")] if found.posterior is not None else []
    for place, (label, chances, colour, dashes) in enumerate(curves):
        if len(x) <= 8:
            width, hatch = 0.8 / len(curves), ("//", "", "..")[place]
            beside = x + width * (place - (len(curves) - 1) / 2)
            axes.bar(beside, chances, width, color=colour, hatch=hatch, ec="white", label=label)
        else:
            axes.step(x, chances, where="mid", color=colour, linestyle=dashes, label=label)
    if found.actual is not None:
        actual = x[found.values.index(found.actual)]
        axes.axvline(actual, color=BLACK, linestyle=":", label="actual value")
    axes.set(ylabel="probability", ylim=(0, None))
    legend(axes)


def observation_panels(
    rows: Sequence[ObserveRow], distributions: Mapping[str, AnyDistributions], unit: str
) -> list[Panel]:
    panels = []
    for (secret,), group in grouped(rows, "secret").items():
        several = group[0].item != group[-1].item
        title = f"beliefs about {secret}" + f", after item {group[-1].item}" * several
        panels += [
            Panel(title, partial(draw_distributions, secret, distributions[secret])),
            Panel(f"learning about {secret}", partial(_history, group, several, unit)),
        ]
    return panels


def _history(rows: Sequence[ObserveRow], several: bool, unit: str, axes: Axes) -> None:
    added = (b.measurements - a.measurements * (a.item == b.item) for a, b in pairwise(rows))
    steps = np.cumsum([rows[0].measurements, *added])
    for name, (colour, dashes, marker) in _LOOKS.items():
        if np.isfinite(values := column(rows, name)).any():
            pattern = dashes + marker * (len(rows) <= 40)
            label = name.replace("_", " ")
            axes.plot(steps, values, pattern, color=colour, markersize=4, label=label)
    count_axis(axes, steps, "measurements, over all items" if several else "measurements")
    axes.set_ylabel(f"learning ({unit})")
    legend(axes)
