"""Each outcome's chance in every case of a line-up, whether outcomes are listed or drawn."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from leakgauge import limits
from leakgauge.inference import Answer, Measure, Refusal, Scored, Weights
from leakgauge.measures.channel import chances_of, too_many_entries
from leakgauge.model.scenario import TRUTH
from leakgauge.numerics import Floats, finite_or_zero

_Part = TypeVar("_Part")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some likelihoods: those of the first secret's values, or else mixtures of them."""

    count: int
    mixing: Any = None
    """A sparse matrix [rows, values]."""

    def scaled(self, scored: Scored) -> tuple[Floats, Floats, Floats]:
        """[rows, outcomes] up to a factor for each outcome, its log, and the evidence likewise."""
        atoms = [piece.atoms(0, TRUTH) for piece in scored.pieces()]
        logs = np.hstack([each.log_likelihood for each in atoms])
        values = chances_of(logs - finite_or_zero(top := logs.max(axis=0)))
        rows = values if self.mixing is None else self.mixing @ values
        return rows, top, np.exp(atoms[0].log_prior) @ values

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        rows, top, _ = self.scaled(scored)
        return rows * chances_of(top + log_weights)

    def drawn(self, scored: Scored, weights: Weights) -> Floats:
        """Importance weights: a draw counts for each row by how likely the row makes it."""
        rows, _, evidence = self.scaled(scored)
        return rows * finite_or_zero(weights.of_strata * weights.of_tilts / evidence)


class OverCases(Measure[_Part, Answer]):
    is_smooth = needs_every_value = False

    @staticmethod
    def unresolved(masses: Floats) -> Refusal | None:
        worst = masses[np.abs(masses - 1).argmax()]
        return None if abs(worst - 1) <= 1e-5 else Refusal.of_mass(worst)


class OverTable(OverCases[Floats, Answer]):
    """It holds all the rows of all outcomes at once."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.most_draws = min(limits.BEST_TEST_DRAWS, limits.CHANNEL_CELLS // rows.count)

    def too_many(self, outcomes: int) -> Refusal | None:
        return too_many_entries(outcomes * self.rows.count)

    def listed(self, scored: Scored, log_weights: Floats) -> Floats:
        table = self.rows.listed(scored, log_weights)
        return table.compress(table.any(axis=0), axis=1)

    def drawn(self, scored: Scored, weights: Weights) -> Floats:
        return self.rows.drawn(scored, weights)

    def joined(self, parts: Iterable[Floats]) -> Floats:
        return np.hstack(list(parts))


def row_sums(table: Floats) -> Floats:
    """Never 0, so that a row that no draw has met can be divided by it."""
    return np.asarray(np.maximum(table.sum(axis=1, keepdims=True), 1e-300))
