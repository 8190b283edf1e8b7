"""A chart as a small SVG picture, in which text is text. The page adds its title and legend."""

import html
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from rich.cells import cell_len

from leakgauge.numerics import Floats
from leakgauge.results.plots.charts import Bars, Chart, Level, Look, Series
from leakgauge.results.plots.charts.labels import Box, free_box, merged
from leakgauge.results.plots.charts.scales import Scale
from leakgauge.results.table import printable

WIDTH = 340
"""What a phone has room for, so that nothing is shrunk there."""
_FONT, _LINE = 11, 13
_LETTER = 0.6 * _FONT
"""The mean width of a letter in a wide font, since the viewer's is not known."""
_DASHES = {"--": "6 3", ":": "1.5 2.5", "-.": "7 2.5 1.5 2.5"}
_POLYGONS = {  # corners, and the angle of the first in turns
    "s": (4, 1 / 8),
    "D": (4, 0),
    "^": (3, -1 / 4),
    "v": (3, 1 / 4),
    "<": (3, 1 / 2),
}
_STARS = {"P": (4, 0), "X": (4, 1 / 8), "*": (5, -1 / 4)}


@dataclass(frozen=True)
class _Frame:
    x: Scale
    y: Scale
    left: float
    top: float
    right: float
    bottom: float

    def across(self, values: Floats | float) -> Floats:
        return self.left + (self.right - self.left) * self.x.shares(values)

    def down(self, values: Floats | float) -> Floats:
        return self.bottom - (self.bottom - self.top) * self.y.shares(values)


def picture(chart: Chart, x: Scale, y: Scale, height: float = 150) -> str:
    """`height` is that of the frame, unless its rows are named."""
    above, below = _wrapped(y.named(chart.y.label), 50), _wrapped(x.named(chart.x.label), 44)
    rows = [(place, _wrapped(text, 20)) for place, text in y.ticks]
    if chart.y.names:
        height = (len(rows) + 0.5) * (12 + _LINE * max(len(lines) for _, lines in rows))
    left = 10 + max(22, *(_width(line) for _, lines in rows for line in ["", *lines]), 0)
    top = 10 + _LINE * len(above)
    frame = _Frame(x, y, left, top, WIDTH - 14, top + height)
    columns = _columns(chart, frame)
    base = frame.bottom + 8 + _LINE * max((len(lines) for _, lines in columns), default=0)
    parts = [_text(above, 2, _LINE - 1, "start"), *_grid(frame, rows, columns)]
    parts.append(_text(below, (left + frame.right) / 2, base + _LINE - 1))
    parts += [part for mark in chart.marks for part in _mark(mark, frame)]
    parts += _tags(chart, frame)
    size = WIDTH, math.ceil(base + _LINE * len(below) + 4)
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" '
    ).format(*size) + (
        f'font-family="system-ui,sans-serif" font-size="{_FONT}" fill="#333">{"".join(parts)}</svg>'
    )


def swatch(mark: Series | Level) -> str:
    """How a mark looks, for the legend."""
    look, middle = mark.look, (np.array([13.0]), np.array([6.0]))
    if isinstance(mark, Bars):
        inner = _filled("M7 1h12v10h-12z", look)
    else:
        inner = _stroked("M0 6H26", look) if look.dashes else ""
        inner += _markers(*middle, look)
    return f'<svg width="26" height="12" aria-hidden="true">{inner}</svg>'


def _width(text: str) -> float:
    return _LETTER * cell_len(text)


def _wrapped(text: str, letters: int) -> list[str]:
    text = printable(text)
    letters = max(4, letters * len(text) // max(cell_len(text), 1))
    return textwrap.wrap(text, letters, max_lines=3, placeholder="...")


def _text(lines: Sequence[str], x: float, y: float, anchor: str = "middle", more: str = "") -> str:
    return "".join(
        f'<text x="{x:.0f}" y="{y + _LINE * row:.0f}" text-anchor="{anchor}"{more}>'
        # XML has no place for these two, which are not control characters.
        f"{html.escape(line).translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})}</text>"
        for row, line in enumerate(lines)
    )


def _columns(chart: Chart, frame: _Frame) -> list[tuple[float, list[str]]]:
    """The ticks of x. Names are wrapped, and thinned out where even that leaves no room."""
    ticks = frame.x.ticks
    if not chart.x.names:
        return [(place, [text]) for place, text in ticks]
    room = (frame.right - frame.left) / (len(ticks) + 0.2) / _LETTER
    step = math.ceil(min(max(cell_len(text) for _, text in ticks) + 0.4, 9) / room)
    spaced = step if step == 1 else math.ceil(1.3 * step)
    return [(place, _wrapped(text, int(room * step))) for place, text in ticks[::spaced]]


def _grid(
    frame: _Frame, rows: list[tuple[float, list[str]]], columns: list[tuple[float, list[str]]]
) -> Iterator[str]:
    rules = ""
    for place, lines in rows:
        y = float(frame.down(place))
        rules += f"M{frame.left:.1f} {y:.1f}H{frame.right}"
        yield _text(lines, frame.left - 5, y + 4 - _LINE * (len(lines) - 1) / 2, "end")
    for place, lines in columns:
        x, half = float(frame.across(place)), max(map(_width, ["", *lines])) / 2
        rules += f"M{x:.1f} {frame.top}V{frame.bottom:.1f}"
        yield _text(lines, min(x, WIDTH - half), frame.bottom + _LINE + 2)
    yield _stroked(rules, Look("#e6e6e6", width=0.7))
    edge = f"M{frame.left:.1f} {frame.top}V{frame.bottom:.1f}H{frame.right}"
    yield _stroked(edge, Look("#555", width=0.8))


def _mark(mark: Series | Level, frame: _Frame) -> Iterator[str]:
    if isinstance(mark, Level):
        if mark.axis == "y":
            path = f"M{frame.left:.1f} {frame.down(mark.value):.1f}H{frame.right}"
        else:
            path = f"M{frame.across(mark.value):.1f} {frame.top}V{frame.bottom:.1f}"
        yield _stroked(path, mark.look)
        return
    x, y, look = frame.across(mark.x), frame.down(mark.y), mark.look
    whisker, is_line = Look(look.colour, width=1), bool(look.dashes) and len(x) > 1
    if isinstance(mark, Bars):
        left, right = (frame.across(mark.x + side * look.width / 2) for side in (-1, 1))
        zero = np.full(len(x), frame.down(0))
        yield _filled(_pieces([left, left, right, right], [zero, y, y, zero]), look)
        whisker, is_line = Look("#555", width=1), False
    elif is_line:
        yield _stroked(_path(x, y), look)
    if mark.band:
        low, high = (frame.down(end) for end in mark.band)
        if is_line:  # an end that is not finite reaches the frame
            ends = np.clip(np.hstack([low, high[::-1]]), frame.top, frame.bottom)
            outline = np.hstack([x, x[::-1]])[~np.isnan(ends)], ends[~np.isnan(ends)]
            yield f'<path d="{_path(*outline)}" fill="{look.colour}" opacity=".15"/>'
        else:
            yield _stroked(_pieces([x, x], [low, high]), whisker)
    if mark.x_errors is not None and mark.x_errors.any():
        sides = [frame.across(mark.x + side * mark.x_errors) for side in (-1, 1)]
        yield _stroked(_pieces(sides, [y, y]), whisker)
    yield _markers(x[mark.marked], y[mark.marked], look)


def _path(x: Floats, y: Floats) -> str:
    """It breaks at what is not finite. Of many points in a pixel's width, the extremes stay."""
    is_drawn = np.isfinite(x + y)
    if len(x) > 4 * WIDTH and is_drawn.all():
        runs = np.split(np.arange(len(x)), np.flatnonzero(np.diff(np.round(x))) + 1)
        kept = np.unique([(r[0], r[y[r].argmin()], r[y[r].argmax()], r[-1]) for r in runs])
        x, y, is_drawn = x[kept], y[kept], is_drawn[kept]
    points = zip(x.tolist(), y.tolist(), is_drawn, [False, *is_drawn], strict=False)
    return "".join(
        f"{' ' if follows else 'M'}{a:.1f} {b:.1f}" for a, b, drawn, follows in points if drawn
    )


def _pieces(xs: Sequence[Floats], ys: Sequence[Floats]) -> str:
    """For each entry, a short path through its place in each array."""
    gap = np.full(len(xs[0]), np.nan)
    return _path(*(np.stack([*each, gap], axis=1).ravel() for each in (xs, ys)))


def _stroked(path: str, look: Look) -> str:
    more = f' stroke-dasharray="{_DASHES[look.dashes]}"' if look.dashes in _DASHES else ""
    more += f' opacity="{look.opacity}"' * (look.opacity < 1)
    return (
        f'<path d="{path}" fill="none" stroke="{look.colour}" stroke-width="{look.width}"{more}/>'
    )


def _filled(path: str, look: Look, tint: float = 0.25) -> str:
    more = f' fill-opacity="{tint}"' * look.is_hollow
    return f'<path d="{path}" fill="{look.colour}" stroke="{look.colour}"{more}/>'


def _markers(x: Floats, y: Floats, look: Look) -> str:
    if not look.marker:
        return ""
    radius = 0.6 * look.size
    if look.marker == "o":
        start = complex(-radius)
        shape = "".join(f"a{radius:.1f} {radius:.1f} 0 0 0 {n * radius:.1f} 0" for n in (2, -2))
    else:
        corners, angle = {**_POLYGONS, **_STARS}[look.marker]
        reach = np.tile([1.5, 0.55] if look.marker in _STARS else [1.25], corners)
        turns = angle + np.arange(len(reach)) / len(reach)
        outline = np.round(radius * reach * np.exp(2j * np.pi * turns), 1)
        start = outline[0]
        shape = "".join(f"l{step.real:.1f} {step.imag:.1f}" for step in np.diff(outline))
    points = (x + start.real + 1j * np.nan_to_num(y + start.imag))[np.isfinite(x + y)]
    return _filled("".join(f"M{p.real:.1f} {p.imag:.1f}{shape}z" for p in points), look, 0)


def _tags(chart: Chart, frame: _Frame) -> Iterator[str]:
    """Boxes are worked out with y upwards."""
    series = [mark for mark in chart.marks if isinstance(mark, Series)]
    taken: list[Box] = [
        (x - 4, -y - 4, x + 4, -y + 4)
        for mark in series
        if not mark.look.dashes
        for x, y in zip(frame.across(mark.x), frame.down(mark.y), strict=True)
    ]
    rules: list[Box] = []
    for level in (mark for mark in chart.marks if isinstance(mark, Level) and mark.label):
        x, y = float(frame.across(level.value)), -float(frame.down(level.value))
        rules.append((0, y, WIDTH, y) if level.axis == "y" else (x, -frame.bottom, x, 0))
    inside = frame.left + 1, 1 - frame.bottom, WIDTH, 8 - frame.top
    for mark in series:
        is_bar = isinstance(mark, Bars)
        heights = np.maximum(mark.y, 0) if is_bar else mark.y
        for place, tag in merged(frame.x.shares(mark.x), frame.y.shares(heights), mark.tags):
            x, y = float(frame.across(mark.x[place])), -float(frame.down(heights[place]))
            half = _width(tag) / 2
            over = (x - half, y + 2, x + half, y + 2 + _LINE) if is_bar else None
            find = partial(free_box, (x, y), (2 * half, _LINE), 6, inside, wanted=over)
            if box := find(taken + rules) or find(taken):
                taken.append(box)
                colour = f' fill="{mark.look.colour}"'
                yield _text([tag], box[0] + half, -box[1] - 2.5, more=colour)
