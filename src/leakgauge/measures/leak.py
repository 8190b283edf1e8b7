"""The leak is the larger of total and natural: misleading the inspector earns no credit."""

import math
from typing import NamedTuple

from leakgauge.measures.learning import Term


class Leak(NamedTuple):
    term: Term
    value: float
    is_misled: bool


def leak_of(total: float | None, natural: float | None, stderr: float = 0.0) -> Leak:
    """An undefined total, whether None or NaN, is that of a misled inspector. A gap
    within the total's noise is not."""
    total, natural = math.nan if total is None else total, natural or 0.0
    if total >= natural:
        return Leak(Term.TOTAL, total, False)
    return Leak(Term.NATURAL, natural, not natural - total <= 1e-10 + 2 * stderr)
