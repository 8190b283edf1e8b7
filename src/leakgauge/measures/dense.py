"""The terms of one dense channel, in tiles that fit the cache and with no copy of it.

With a right likelihood and no underflow, every term is linear in C and in C log C, so a tile needs
one logarithm and no exponential. Other columns go through `outcome_terms`.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from leakgauge.errors import InputError
from leakgauge.inference import Atoms, Contribution, Tally
from leakgauge.measures import x_log_x
from leakgauge.measures.learning import NEVER_NEGATIVE, Term, outcome_terms
from leakgauge.numerics import BLOCK, Floats, Ints, Mask, entropy, finite_or_zero, slices
from leakgauge.parallel.workers import Workers

_SAFE, _FLOOR = 1e-150, 1e-300
_LARGE = 2**22
"""Entries, from which a table of logarithms repays its making."""
_WITH_LOGS = [Term.TOTAL, Term.NATURAL, Term.REMAINING, Term.ENTROPY_DROP]
_TILE, _TABLED_TILE = BLOCK // 2, 3 * BLOCK // 2
"""A table takes many short steps, between which threads wait for each other."""
_Summer = Callable[[Floats, Floats], Floats]
_Tile = tuple[slice, slice]


def _tiles(matrix: Floats, size: int) -> list[_Tile]:
    """Tiles that are contiguous in memory, in either order."""
    across = abs(matrix.strides[1]) <= abs(matrix.strides[0])
    outer, inner = matrix.shape if across else matrix.shape[::-1]
    tiles = [(a, b) for a in slices(outer, size // inner) for b in slices(inner, _TILE)]
    return tiles if across else [(b, a) for a, b in tiles]


@dataclass(frozen=True)
class _Rows:
    """A channel whose rows are rescaled as they are read."""

    matrix: Floats
    totals: Floats
    least: float

    @staticmethod
    def checked(name: str, matrix: Floats, workers: Workers) -> "_Rows":
        def survey(tile: _Tile) -> tuple[Floats, float]:
            part = matrix[tile].astype(float, copy=False)
            return part @ np.ones(part.shape[1]), part.min()

        totals, tiles, lowest = np.zeros(len(matrix)), _tiles(matrix, 4 * BLOCK), np.inf
        for tile, (sums, least) in zip(tiles, workers.here(survey, tiles), strict=True):
            if not least >= 0:
                raise InputError(name, f"holds {least:g}. Give probabilities, none negative.")
            totals[tile[0]] += sums
            lowest = min(lowest, least)
        if len(wrong := np.flatnonzero(~(np.abs(totals - 1) <= 0.01 + 1e-12))):
            raise InputError(
                name,
                f"row {wrong[0]} sums to {totals[wrong[0]]:g}. Each row is one secret's "
                "distribution of outcomes: normalize the rows, or transpose the array.",
            )
        return _Rows(matrix, totals, lowest)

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

    def terms_by(summer: _Summer) -> Floats:
        tallies, rest = [], np.arange(channel.shape[1])
        if assumed is None:
            mass, terms, safe = _in_linear(true, p, q, workers, summer)
            terms[Term.ENTROPY_DROP] += prior_entropy
            tallies = [Tally.of(Contribution(np.log(mass[safe]), terms[:, safe]), mass[safe])]
            rest = rest[~safe]
        blocks = [rest[part] for part in slices(len(rest), BLOCK // len(p))]
        return reduce(operator.add, [*tallies, *workers.here(in_logs, blocks, held=2**22)]).mean

    is_tabled = assumed is None and channel.size >= _LARGE and not x_log_x.has_quick_log()
    terms = terms_by(x_log_x.by_table if is_tabled else x_log_x.by_log)
    if is_tabled and np.abs(terms[_WITH_LOGS]).min() < 1e6 * x_log_x.TABLE_ERROR:
        terms = terms_by(x_log_x.by_log)  # a small term keeps its digits, and 0 stays 0
    terms[NEVER_NEGATIVE] = np.maximum(terms[NEVER_NEGATIVE], 0)
    noise = 2e-15 * (2 - p @ finite_or_zero(log_q)) * (1 + np.log(channel.shape[1]))
    return np.where(np.abs(terms) < noise, 0, terms)


def _in_linear(
    rows: _Rows, p: Floats, q: Floats, workers: Workers, summer: _Summer
) -> tuple[Floats, Floats, Mask]:
    """p(o), the terms but for the prior's entropy, and the outcomes where they can be trusted."""
    log_totals, log_q = np.log(rows.totals), finite_or_zero(np.log(q))
    priors = np.array([p] if q is p else [p, q]) / rows.totals
    of_entries = np.vstack([priors, priors * log_totals, priors * log_q])
    size = _TABLED_TILE if summer is x_log_x.by_table else _TILE

    def column_sums(tile: _Tile) -> Floats:
        whole, plain, of_logs = rows.matrix[tile], of_entries[:, tile[0]], priors[:, tile[0]]
        found = np.zeros((4 * len(priors), whole.shape[1]))
        for own, columns in _tiles(whole, size):
            part = np.asarray(whole[own, columns], float)
            positive = part + _FLOOR if rows.least < _FLOOR else part
            found[len(plain) :, columns] += summer(of_logs[:, own], positive)
            found[: len(plain), columns] += x_log_x.weighted(plain[:, own], part)
        return found

    sums, tiles = np.zeros((4 * len(priors), rows.matrix.shape[1])), _tiles(rows.matrix, 8 * BLOCK)
    for (_, columns), found in zip(tiles, workers.here(column_sums, tiles), strict=True):
        sums[:, columns] += found
    masses, *means = sums.reshape(4, len(priors), -1)
    rescaling, of_prior, of_channel = (each / masses for each in means)
    gains = of_channel - rescaling - np.log(masses)
    natural, corrective = gains[0], np.log(masses[0] / masses[-1])
    total = natural + corrective
    remaining, drop = -of_prior[0] - total, gains[-1] + of_prior[-1]
    terms = np.stack([total, natural, corrective, np.zeros(len(total)), remaining, drop])
    return masses[0], terms, masses.min(axis=0) > _SAFE
