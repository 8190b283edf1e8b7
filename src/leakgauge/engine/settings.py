"""How an average is to be computed."""

from dataclasses import dataclass

from leakgauge import limits
from leakgauge.engine.tally import EXACT, MONTE_CARLO
from leakgauge.parallel.workers import Workers

METHODS = ("auto", EXACT, MONTE_CARLO)


@dataclass(frozen=True)
class Settings:
    """`tolerance` is in the unit of the averages: nats, or probability."""

    method: str
    tolerance: float
    seed: tuple[int, ...]
    workers: Workers
    auto_terms: float = limits.AUTO_TERMS
    exact_terms: float = limits.EXACT_TERMS

    @property
    def most_terms(self) -> float:
        return self.exact_terms if self.method == EXACT else self.auto_terms
