"""The one number by which protocols are ranked: the leak of a whole campaign."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leakgauge.analysis.request import Request
from leakgauge.inference import EXACT, Estimate
from leakgauge.measures.leak import leak_of
from leakgauge.measures.utility import secrets_in_utility, utility_of
from leakgauge.results.result import defined
from leakgauge.results.rows import AssessRow

ROUNDING = 1e-9


class Leak(NamedTuple):
    value: float | None
    error: float
    is_misled: bool
    """Then it is only the least that an inspector with a mended model would learn."""

    @staticmethod
    def of(row: AssessRow) -> "Leak":
        term, value, is_misled = leak_of(row.total, row.natural, row.stderr["total"])
        return Leak(value, row.stderr[term.field], is_misled)

    @property
    def rank(self) -> float:
        return math.inf if self.value is None else round(self.value, 10)

    def ties(self, other: "Leak") -> bool:
        margin = ROUNDING + 2 * math.hypot(self.error, other.error)
        return self.rank == other.rank or abs(self.rank - other.rank) <= margin


def worst(rows: Sequence[AssessRow]) -> AssessRow:
    """The row of the secret that leaks most."""
    return max(rows, key=lambda row: Leak.of(row).rank)


def worst_leak(rows: Sequence[AssessRow]) -> Leak:
    """If any secret's is only a lower bound, so is the largest."""
    return Leak.of(worst(rows))._replace(is_misled=any(Leak.of(row).is_misled for row in rows))


def utility_leak(request: Request, rows: Sequence[AssessRow]) -> Leak:
    """The utility of the leaks, as in `compare`. `rows` has each secret that the utility names."""
    names, first = secrets_in_utility(request.study), rows[0]
    own = [next(row for row in rows if row.secret == name) for name in names]
    leaks = [Leak.of(row) for row in own]
    if all(leak.value == row.total for leak, row in zip(leaks, own, strict=True)):
        return Leak(first.utility, first.stderr["utility"], False)
    values, errors = request.nats * np.array([leak[:2] for leak in leaks], float).T
    secrets = request.backend(first.protocol, names).secrets
    estimate = Estimate(values, errors**2, EXACT)
    value, error = utility_of(request.study, secrets, estimate, np.arange(len(names)))
    return Leak(defined(value), error, any(leak.is_misled for leak in leaks))
