"""Panels, and how they become a figure or a file. Nothing touches pyplot's global state."""

import io
import math
import os
import textwrap
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.text import Annotation, Text
from matplotlib.ticker import Formatter, FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import ScaledTranslation

from leakgauge import limits
from leakgauge.errors import InputError, listed, shown
from leakgauge.files.disk import check_writable, write_whole
from leakgauge.model.table import as_list
from leakgauge.numerics import Values, label_of
from leakgauge.process import own_warning_filters
from leakgauge.results.plots import Panel, column, errors
from leakgauge.results.plots import style as style
from leakgauge.results.plots.charts.labels import free_box
from leakgauge.results.table import printable

_BELOW = {"loc": "upper center", "bbox_to_anchor": (0.47, 0), "ncols": 2, "borderpad": 0}
_drawing = threading.RLock()


@contextmanager
def styled(settings: Any) -> Iterator[None]:
    """Matplotlib's settings are the whole process's, so one thread at a time changes them."""
    with _drawing, own_warning_filters, matplotlib.style.context(settings):
        yield


_PLAIN_TEXT = {"text.usetex": False, "text.parse_math": True}
"""What `plain` escapes for, whatever the caller's style."""


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


def plain(text: object, width: int = 44) -> str:
    """Users' text for a plot: no mathtext or control characters, and no leading _ to hide it."""
    text = printable(label_of(text) if isinstance(text, float) else str(text))
    lines = textwrap.wrap(text, width, max_lines=3, placeholder="...")
    return " " * text.startswith("_") + "\n".join(lines).replace("$", r"\$")


def line(axes: Axes, x: Values, rows: Sequence[Any], name: str, **look: Any) -> None:
    y, half = column(rows, name), errors(rows, name)
    axes.plot(x, y, **look)
    if half.any():
        axes.fill_between(x, y - half, y + half, color=look["color"], alpha=0.2, linewidth=0)


class _Label(Annotation):
    """It finds its place when it is drawn, since only then is the layout known."""

    wanted: tuple[float, float]

    def draw(self, renderer: RendererBase) -> None:
        axes, pixels = self.axes, renderer.points_to_pixels(1.0)
        assert isinstance(axes, Axes)
        assert isinstance(pixels, float)
        labels = [text for text in axes.texts if isinstance(text, _Label)]
        earlier = [text for text in labels[: labels.index(self)] if text.get_alpha() != 0]
        points = axes.transData.transform([text.xy for text in labels])
        taken = [tuple(text.get_window_extent(renderer).extents) for text in earlier]
        taken += [(*(point - 3 * pixels), *(point + 3 * pixels)) for point in points]
        self.xyann = self.wanted
        own = self.get_window_extent(renderer)
        frame = axes.bbox.extents + np.array([1, 1, 8, 6]) * pixels  # two sides have no spine
        point, size = points[labels.index(self)], [own.width, own.height]
        box = free_box(point, size, 4 * pixels, tuple(frame), taken, tuple(own.extents))
        self.set_alpha(None if box else 0)
        if box:
            self.xyann = tuple(self.wanted + (np.array(box[:2]) - own.p0) / pixels)
            super().draw(renderer)


def label_point(axes: Axes, text: str, point: Any, offset: tuple[int, int], **look: Any) -> None:
    """At that offset, or as near as is free of other labels and their points."""
    label = _Label(text, point, offset, textcoords="offset points", in_layout=False, **look)
    label.wanted = offset
    axes.add_artist(label).set_clip_on(False)


def count_axis(axes: Axes, counts: Values, name: str) -> None:
    axes.set_xlabel(name)
    if max(counts) >= 20 * min(counts):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.0f}" if x >= 1 else ""))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def log_beyond(axes: Axes, linear_to: float) -> None:
    """For amounts of either sign: y is linear near 0, and logarithmic further out."""
    axes.set_yscale("symlog", linthresh=linear_to)
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: Formatter.fix_minus(f"{y:,.12g}")))
    axes.set_ylabel(f"{axes.get_ylabel()}, log beyond ±{linear_to:g}")


def legend(axes: Axes, below: bool = False, **options: Any) -> None:
    below &= isinstance(axes.figure, _Figure)  # the caller's layout may have no room there
    if below:  # by a fixed distance, since a long legend leaves the axes short
        down = ScaledTranslation(0, -0.5, axes.figure.dpi_scale_trans)
        options = {**_BELOW, "bbox_transform": axes.transAxes + down}
    if 0 < len(axes.get_legend_handles_labels()[0]) <= 12:
        axes.legend(fontsize=8, framealpha=0.85, edgecolor="none", **options)


@styled(_PLAIN_TEXT)
def figure_of(panels: Sequence[Panel], title: str = "", columns: int | None = None) -> Figure:
    if len(panels) > limits.PANELS:
        title = f"{title} (the first {limits.PANELS} of {len(panels)} panels)"
        panels = panels[: limits.PANELS]
    is_in_pairs = len(panels) % 2 == 0 and len(panels) % 3
    columns = min(len(panels), columns or (2 if is_in_pairs else 3))
    rows = math.ceil(len(panels) / columns)
    figure = _Figure((4.8 * columns, 3.8 * rows + 0.3 * bool(title)), layout="constrained")
    for place, panel in enumerate(panels, 1):
        _draw(panel, figure.add_subplot(rows, columns, place))
    _share_ranges(figure.axes)
    if title:
        figure.suptitle(plain(title, 50 * columns), fontsize=11, fontweight="bold")
    return figure


@styled(_PLAIN_TEXT)
def drawn_into(given: Any, panels: Sequence[Panel]) -> Figure:
    """Draw into the caller's axes, and return the whole figure of the first."""
    several = as_list(given.values() if isinstance(given, Mapping) else given)
    found = np.array(several, object).ravel().tolist()
    if not all(isinstance(axes, Axes) and axes.name == "rectilinear" for axes in found):
        advice = "Give Matplotlib axes, such as the second result of pyplot.subplots()."
        raise InputError("ax", f"is {shown(given)}. {advice}")
    if len(found := list(dict.fromkeys(found))) != len(panels):
        raise InputError("ax", _misfit(panels, len(found)))
    for panel, axes in zip(panels, found, strict=True):
        _draw(panel, axes)
    _share_ranges(found)
    figure: Figure = found[0].figure.figure  # the first may be a subfigure
    return figure


def _misfit(panels: Sequence[Panel], count: int) -> str:
    if len(panels) == 1:
        return f"holds {count} axes, and this plot is one panel. Give one."
    return (
        f"holds {count} axes, and this plot has {len(panels)} panels: "
        f"{listed((panel.title for panel in panels), 4)}. Give a list of {len(panels)}, such as "
        f"pyplot.subplots(1, {len(panels)}) makes. For fewer panels, compute the result with one "
        "protocol=, one secret= and one number of items=."
    )


def _draw(panel: Panel, axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.set_axisbelow(True)
    if not axes.get_title():  # the caller's own would be overprinted
        axes.set_title(plain(panel.title, 52), fontsize=10, loc="left")
    panel.draw(axes)


def _share_ranges(panels: Sequence[Axes]) -> None:
    """Axes that bear the same label are compared. One whose range was set by hand keeps it."""
    for side in "xy":
        groups: dict[tuple[str, str], list[Axes]] = {}
        for axes in panels:
            label, scale = (getattr(axes, f"get_{side}{name}")() for name in ("label", "scale"))
            if label and axes.has_data() and getattr(axes, f"get_autoscale{side}_on")():
                groups.setdefault((label, scale), []).append(axes)
        for group in groups.values():
            ends = [getattr(axes, f"get_{side}bound")() for axes in group]
            for axes in group:
                getattr(axes, f"set_{side}bound")(np.min(ends), np.max(ends))


def _lacks_letters(figure: Figure) -> bool:
    letters = {ord(c) for text in figure.findobj(Text) for c in text.get_text() if c != "\n"}
    return not letters <= get_font(findfont(FontProperties())).get_charmap().keys()


@styled(_PLAIN_TEXT)
def rendered(figure: Figure, kind: str) -> bytes:
    """The same figure always gives the same bytes."""
    undated: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    # Where Matplotlib's font lacks a letter, an SVG leaves the drawing of text to its viewer.
    font_type = "none" if kind == "svg" and _lacks_letters(figure) else "path"
    file = io.BytesIO()
    with styled({"svg.hashsalt": "leakgauge", "svg.fonttype": font_type}):
        figure.savefig(file, format=kind, dpi=130, metadata=undated.get(kind))
    return file.getvalue()


def check_target(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(path, "is not a known kind of plot. End the name in .png, .svg or .pdf.")
    check_writable(path)


def save(figure: Figure, target: str | os.PathLike[str]) -> None:
    check_target(path := Path(target))
    write_whole(path, rendered(figure, path.suffix.lower()[1:]))
