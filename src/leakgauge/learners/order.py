"""The order of a table of samples: how to forget it, and whether it follows the secret."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from leakgauge.learners.ranks import least_rank_p
from leakgauge.numerics import Ints, Values, distinct
from leakgauge.parallel.streams import probe


def _hashed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64. A sum of such hashes identifies some values in any order."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(multiplier)
    return values ^ (values >> np.uint64(31))


def fingerprints(column: Values, place: int) -> NDArray[np.uint64]:
    """Summed over columns in different places, they are equal just where the rows are."""
    ranks = np.unique(column, return_inverse=True)[1].astype(np.uint64)
    return _hashed(_hashed(ranks) + np.uint64(place))


def in_own_order(given: list[Values], secrets: Ints) -> tuple[list[Values], list[int], Ints]:
    """The distinct columns, each given one's place among them, and an order of the rows, as only
    the contents decide them.

    A column is known by its ranks, which no change of units moves, and by the rows that hold them.
    Columns that this cannot tell apart wait until the others have made the rows more distinct.
    """
    seen: dict[tuple[str, bytes], int] = {}
    copy_of = [seen.setdefault((c.dtype.str, c.tobytes()), len(seen)) for c in given]
    columns = list(dict(zip(copy_of, given, strict=True)).values())
    levels, ranks = zip(*(np.unique(c, return_inverse=True) for c in columns), strict=True)
    waiting = {place: _hashed(rank.astype(np.uint64)) for place, rank in enumerate(ranks)}
    rows, placed = _hashed(_hashed(secrets.astype(np.uint64))), []
    while waiting:
        whole_rows = _hashed(sum(waiting.values(), rows))
        keys = {place: int(_hashed(whole_rows + cells).sum()) for place, cells in waiting.items()}
        ordered = sorted(keys, key=lambda place: (keys[place], levels[place].tobytes()))
        alike = Counter(keys.values())
        for place in [place for place in ordered if alike[keys[place]] == 1] or ordered[:1]:
            rows = _hashed(rows + waiting.pop(place))
            placed.append(place)
    identity = distinct((ranks[place] for place in placed), len(secrets))[1]
    places = np.argsort(placed)[copy_of].tolist()
    return [columns[place] for place in placed], places, np.lexsort((secrets, identity))


def comes_in_blocks(secrets: Ints) -> bool:
    """Whether the secret changes far less often than in shuffled rows, or shifts along them."""
    n, counts = len(secrets), np.bincount(secrets).astype(float)
    pairs, triples = counts @ (counts - 1), counts @ ((counts - 1) * (counts - 2))
    # The mean and variance of the number of changes, over all shuffles.
    expected = n - 1 - pairs / n
    variance = (pairs * (n - 3) + pairs**2 / n - 2 * triples) / (n * (n - 1))
    missing = expected - np.count_nonzero(np.diff(secrets))
    if missing >= max(expected / 2, 4 * variance**0.5):
        return True
    return least_rank_p(np.arange(n)[None], secrets, probe()) < 1e-5
