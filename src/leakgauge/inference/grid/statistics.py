"""Name listed outcomes by the statistics that stand for them."""

from collections.abc import Sequence

import numpy as np

from leakgauge.inference.grid.evidence import (
    Evidence,
    Histograms,
    Letters,
    Repeated,
    Sequences,
    Sums,
)
from leakgauge.inference.scored import Readings
from leakgauge.numerics import Ints, joined_labels


def statistics_of(evidence: Evidence) -> Readings:
    """[outcomes, length] for each."""
    match evidence:
        case Repeated(distinct, index):
            return {name: x[index] for name, x in statistics_of(distinct).items()}
        case Sums((leaf, *_), sums, n) if n > 1 and leaf.law.is_random:
            return {f"sum of {leaf.name}": sums}
        case Sequences(_, readings):
            return {name: x.reshape(len(x), -1) for name, x in readings.items()}
        case Letters(alphabet, letters) if letters.shape[1] > 1:
            return _tallied(alphabet.readings, [np.unique(x, return_counts=True) for x in letters])
        case Histograms(alphabet, counts) if counts[0].sum() > 1:
            return _tallied(alphabet.readings, [(np.flatnonzero(x), x[x > 0]) for x in counts])
    return evidence.means()


def _tallied(readings: Readings, tallies: Sequence[tuple[Ints, Ints]]) -> Readings:
    """From each outcome's letters, and how often it has each."""
    rows = zip(*(x.tolist() for x in readings.values()), strict=True)
    letters = [[value for reading in row for value in reading] for row in rows]
    names = [f"({joined_labels(x)})" if len(x) > 1 else joined_labels(x) for x in letters]
    texts = [
        ", ".join(f"{names[letter]} (x{count})" for letter, count in zip(*tally, strict=True))
        for tally in tallies
    ]
    return {", ".join(readings): np.array(texts)[:, None]}
