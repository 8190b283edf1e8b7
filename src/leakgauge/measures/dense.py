"""The terms of one dense channel, in tiles that fit the cache and with no copy of it.

With a right likelihood and no underflow, every term is linear in x = C log(C / p(o)), so a tile
needs one logarithm and no exponential. Other columns go through `outcome_terms`.
"""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference import Atoms, Contribution, Tally
from leakgauge.measures.learning import NEVER_NEGATIVE, Term, outcome_terms
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, entropy, finite_or_zero, slices
from leakgauge.parallel.workers import Workers

_SAFE = 1e-150
_Tile = tuple[slice, slice]


def _tiles(matrix: Floats) -> list[_Tile]:
    """Tiles that are contiguous in memory, in either order."""
    across = abs(matrix.strides[1]) <= abs(matrix.strides[0])
    outer, inner = matrix.shape if across else matrix.shape[::-1]
    tiles = [(a, b) for a in slices(outer, 8 * BLOCK // inner) for b in slices(inner, BLOCK)]
    return tiles if across else [(b, a) for a, b in tiles]


@dataclass(frozen=True)
class _Rows:
    """A channel whose rows are rescaled as they are read."""

    matrix: Floats
    totals: Floats

    @staticmethod
    def checked(name: str, matrix: Floats, workers: Workers) -> "_Rows":
        def survey(tile: _Tile) -> tuple[Floats, float]:
            part = matrix[tile].astype(float, copy=False)
            return part @ np.ones(part.shape[1]), part.min()

        totals, tiles = np.zeros(len(matrix)), _tiles(matrix)
        for tile, (sums, least) in zip(tiles, workers.here(survey, tiles), strict=True):
            if not least >= 0:
                raise InputError(name, f"holds {least:g}. Give probabilities, none negative.")
            totals[tile[0]] += sums
        if len(wrong := np.flatnonzero(~(np.abs(totals - 1) <= 0.01 + 1e-12))):
            raise InputError(
                name,
                f"row {wrong[0]} sums to {totals[wrong[0]]:g}. Each row is one secret's "
                "distribution of outcomes: normalize the rows, or transpose the array.",
            )
        return _Rows(matrix, totals)

    def logs(self, columns: Ints) -> Floats:
        return np.log(self.matrix[:, columns] / self.totals[:, None])


def dense_terms(
    channel: Floats, assumed: Floats | None, p: Floats, q: Floats, workers: Workers
) -> Floats:
    true = _Rows.checked("channel", channel, workers)
    believed = true if assumed is None else _Rows.checked("assumed", assumed, workers)
    log_p, log_q = np.log(p), np.log(q)
    prior_entropy, rows = entropy(log_q), np.arange(len(p))

    def in_logs(columns: Ints) -> Tally:
        logs = true.logs(columns)
        other = logs if believed is true else believed.logs(columns)
        block = outcome_terms(Atoms(rows, log_p, logs), Atoms(rows, log_q, other), prior_entropy)
        return Tally.of(block, np.exp(block.log_mass))

    tallies, rest = [], np.arange(channel.shape[1])
    if assumed is None:
        mass, terms, safe = _in_linear(true, p, q, workers)
        terms[Term.ENTROPY_DROP] += prior_entropy
        tallies = [Tally.of(Contribution(np.log(mass[safe]), terms[:, safe]), mass[safe])]
        rest = rest[~safe]
    blocks = [rest[part] for part in slices(len(rest), BLOCK // len(p))]
    terms = reduce(operator.add, [*tallies, *workers.here(in_logs, blocks, held=2**22)]).mean
    terms[NEVER_NEGATIVE] = np.maximum(terms[NEVER_NEGATIVE], 0)
    return np.where(np.abs(terms) < 2e-15 * (2 - p @ finite_or_zero(log_q)), 0, terms)


def _in_linear(rows: _Rows, p: Floats, q: Floats, workers: Workers) -> tuple[Floats, Floats, Mask]:
    """p(o), the terms but for the prior's entropy, and the outcomes where they can be trusted."""
    matrix = rows.matrix
    log_totals, log_q = np.log(rows.totals), finite_or_zero(np.log(q))
    weights = np.stack([p, q, p * log_totals, p * log_q, q * (log_q - log_totals)]) / rows.totals

    def column_sums(columns: slice) -> Floats:
        found = []
        for part in slices(columns.stop - columns.start, BLOCK // len(p)):
            tile = np.asarray(matrix[:, columns][:, part], float)
            plain = weights @ tile
            x = tile * (1 / plain[0])
            x += 1e-300  # or a zero would give 0 * -inf
            np.log(x, out=x)
            x *= tile
            found.append(np.vstack([plain, weights[:2] @ x]))
        return np.hstack(found)

    blocks = slices(matrix.shape[1], 16 * BLOCK // len(p))
    sums = np.hstack(list(workers.here(column_sums, blocks)))
    safe = (sums[0] > _SAFE) & (sums[1] > _SAFE)
    p_o, q_o, rescaling, p_log_q, q_log_q, p_x, q_x = sums
    natural, corrective = (p_x - rescaling) / p_o, np.log(p_o / q_o)
    total = natural + corrective
    remaining, drop = -p_log_q / p_o - total, (q_x + q_log_q) / q_o + corrective
    return p_o, np.stack([total, natural, corrective, np.zeros(len(total)), remaining, drop]), safe
