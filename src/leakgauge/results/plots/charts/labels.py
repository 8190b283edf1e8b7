"""Where a point's label can stand without overprinting. Boxes are left, bottom, right and top."""

from collections.abc import Iterator, Sequence

import numpy as np

from leakgauge.numerics import Floats

Box = tuple[float, ...]
_SIDES = ((1, -1), (1, 1), (-1, -1), (-1, 1), (1, 0), (0, 1), (0, -1), (-1, 0))
_NEAR = 0.012
"""Points that are closer than this share of both axes look like one."""


def merged(x: Floats, y: Floats, tags: Sequence[str]) -> list[tuple[int, str]]:
    """One label for the points that coincide, and the first of them. Places are from 0 to 1."""
    groups: dict[int, list[str]] = {}
    for place, tag in enumerate(tags):
        if tag and np.isfinite(x[place] + y[place]):
            near = (i for i in groups if max(abs(x[i] - x[place]), abs(y[i] - y[place])) < _NEAR)
            groups.setdefault(next(near, place), []).append(tag)
    return [
        (place, ", ".join(own) if len(own) < 4 else f"{own[0]} to {own[-1]}")
        for place, own in groups.items()
    ]


def free_box(
    point: Sequence[float],
    size: Sequence[float],
    gap: float,
    frame: Box,
    taken: Sequence[Box],
    wanted: Box | None = None,
) -> Box | None:
    """The nearest one inside the frame, at least `gap` from the point. None if all is crowded."""
    for box in [*filter(None, [wanted]), *_around(point, size, gap)]:
        is_inside = all(frame[i] <= box[i] and box[i + 2] <= frame[i + 2] for i in (0, 1))
        if is_inside and not any(_overlap(box, other) for other in taken):
            return box
    return None


def _around(point: Sequence[float], size: Sequence[float], gap: float) -> Iterator[Box]:
    (x, y), (width, height) = point, size
    for rows in range(4):
        for across, up in _SIDES:
            left = x + across * (gap + width / 2) - width / 2
            reach = (gap / 3 if across else gap) + height * (0.5 + 1.05 * rows)
            bottom = y + up * reach - height / 2
            yield left, bottom, left + width, bottom + height


def _overlap(one: Box, other: Box) -> bool:
    return all(one[i] < other[i + 2] and other[i] < one[i + 2] for i in (0, 1))
