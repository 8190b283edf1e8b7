"""Which leaves are shown, when a secret is judged bin by bin."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from leakgauge.inference.entrywise.compiled import Compiled
from leakgauge.inference.entrywise.scalars import Slot
from leakgauge.numerics import Ints

Leaves = tuple[int, ...]


class View(NamedTuple):
    """Every plate shows its `usual` leaves, but for each component of one `plate` in turn."""

    usual: list[Leaves]
    plate: int | None = None
    other: Leaves = ()
    places: Ints = np.zeros(1, int)
    """Those of the results: first that with everything shown, then each bin shown, then hidden."""


def whole_view(compiled: Compiled) -> View:
    return View([tuple(range(len(plate.shown))) for plate in compiled.plates])


def bin_views(compiled: Compiled, output: str, public: Collection[str]) -> Iterator[View]:
    """The `public` names, which are variables, are shown throughout."""
    yield (whole := whole_view(compiled))
    bins = compiled.kinds[output].length or 1
    least = [tuple(n for n, x in enumerate(p.shown) if x.name in public) for p in compiled.plates]
    for place, plate in enumerate(compiled.plates):
        if output in plate.places:
            leaf, places = plate.shown.index(Slot(output, 0)), 1 + plate.places[output][0]
            yield View(least, place, tuple(sorted({*least[place], leaf})), places)
            others = tuple(n for n in whole.usual[place] if n != leaf)
            yield View(whole.usual, place, others, places + bins)
