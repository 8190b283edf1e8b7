"""Draw n measurements from the table of an alphabet: letter by letter, or as one multinomial.

A tilted draw takes one letter evenly. Each row of the ratios adds up to n times how much likelier
the whole is so.
"""

import numpy as np

from leakgauge.inference.grid.evidence import Alphabet, Histograms, Letters
from leakgauge.inference.grid.tilting import Order
from leakgauge.numerics import Floats, Ints, Rng, logsumexp


def draw_letters(rng: Rng, table: Alphabet, order: Order) -> tuple[Letters, Floats]:
    marks, shares = order.one_tilted(rng), np.sort(rng.random((len(order.inputs), order.n)))
    if order.mirrored:
        shares[1::2] = 1 - shares[::2]
    flat = None if marks is None else marks.reshape(shares.shape)
    letters, log_ratios = table.mixtures[order.likelihood].draw(shares, order.inputs[:, None], flat)
    return Letters(table, letters), np.exp(log_ratios)


def draw_histograms(rng: Rng, table: Alphabet, order: Order) -> tuple[Histograms, Floats]:
    first, _ = draw_letters(rng, table, order._replace(n=1))
    inputs, index = np.unique(order.inputs, return_inverse=True)
    logs = table.drawn_logs[order.likelihood][inputs]
    chances = np.exp(logs - logsumexp(logs, axis=1)[:, None])
    counts = first.counts() + _multinomial(rng, order.n - 1, chances[index])
    ratios = np.exp(-logs) / np.isfinite(logs).sum(axis=1, keepdims=True)
    return Histograms(table, counts), np.where(counts > 0, counts * ratios[index], 0)


def _multinomial(rng: Rng, n: int, chances: Floats) -> Ints:
    """NumPy gives the last letter whatever rounding leaves over, so the likeliest goes last."""
    rows, likeliest = np.arange(len(chances)), chances.argmax(axis=1)
    padded = np.pad(chances, ((0, 0), (0, 1)))
    padded[rows, likeliest] = 0
    counts = rng.multinomial(n, padded)
    counts[rows, likeliest] = counts[:, -1]
    return counts[:, :-1]
