"""A secret with many entries, seen one entry at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.numerics import Floats, Ints, Values, is_text, label_of, logsumexp_by, same


@dataclass(frozen=True, eq=False)
class Pattern:
    """Arrays are [entries, values]. An entry with fewer values repeats its first, at no chance."""

    values: Values
    logs: tuple[Floats, ...]
    """Each entry's own log p and log q."""
    of_values: Ints | None = None
    """Where the secret is listed: the place of each entry in each of its values."""

    @staticmethod
    def of_listed(parts: Sequence[Values], logs: Sequence[Floats]) -> "Pattern":
        values, places = zip(*(np.unique(part, return_inverse=True) for part in parts), strict=True)
        width = max(map(len, values))
        own = tuple(np.array([logsumexp_by(x, log, width) for x in places]) for log in logs)
        return Pattern(stacked([x[None] for x in values]), own, np.transpose(places))

    def at(self, places: Ints) -> Values:
        """The values at these places [..., entries]."""
        return self.values[np.arange(len(self.values)), places]

    def of_actual(self, actual: Ints) -> Ints:
        """The entries' places, from those among the secret's values if it is listed."""
        return actual if self.of_values is None else self.of_values[actual]

    def places(self, entries: Sequence[Values]) -> Ints:
        """The places [cases, entries] of values that come in runs of entries; -1 for none."""
        wanted = np.hstack(alike(entries))
        fits = same(self.values, wanted[..., None])
        return np.where(fits.any(axis=2), fits.argmax(axis=2), -1)


def alike(blocks: Sequence[Values]) -> list[Values]:
    """Numbers become labels, if there are labels among them."""
    if not any(map(is_text, blocks)):
        return list(blocks)
    return [x if is_text(x) else np.vectorize(label_of, otypes=[str])(x) for x in blocks]


def stacked(blocks: Sequence[Values]) -> Values:
    """Rows of values, each made as long as the longest."""
    width = max(block.shape[1] for block in blocks)
    return np.vstack(
        [x[:, np.arange(width) * (np.arange(width) < x.shape[1])] for x in alike(blocks)]
    )
