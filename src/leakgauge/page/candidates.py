"""Each protocol at each count of measurements, judged against the requirements."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from leakgauge.page.leaks import ROUNDING, Leak
from leakgauge.results.rows import AssessRow, CompareRow

_CHANCE_ROUNDING = 1e-12


class Standing(IntEnum):
    """Of several requirements, the lowest counts."""

    FAILS = 0
    BORDERLINE = 1
    MEETS = 2

    @staticmethod
    def of(surplus: float, error: float, rounding: float = _CHANCE_ROUNDING) -> "Standing":
        if error > rounding and abs(surplus) <= 2 * error:
            return Standing.BORDERLINE
        return Standing.MEETS if surplus >= -rounding else Standing.FAILS


@dataclass(frozen=True)
class Requirements:
    detection: float
    false_alarm: float
    limit: float | None


@dataclass(frozen=True, eq=False)
class Candidate:
    assessed: AssessRow
    """At its most items, for the secret that leaks most."""
    leak: Leak
    hoaxes: Sequence[CompareRow]
    """Empty where detection is not known."""
    required: Requirements

    @property
    def protocol(self) -> str:
        return self.assessed.protocol

    @property
    def measurements(self) -> int:
        return self.assessed.measurements

    @property
    def has_rule(self) -> bool:
        return bool(self.hoaxes) and all(row.detection is not None for row in self.hoaxes)

    @property
    def hardest(self) -> CompareRow:
        """For its own rule if it has one, and else for the best test."""
        return self.hardest_by("detection" if self.has_rule else "best_detection")

    def hardest_by(self, field: str) -> CompareRow:
        return min(self.hoaxes, key=lambda row: getattr(row, field))

    @property
    def joint(self) -> float | None:
        """What one best test catches of every hoax."""
        return self.hoaxes[0].joint_detection if self.hoaxes else None

    @property
    def passing(self) -> Standing:
        return self._at_least("completeness", 1 - self.required.false_alarm)

    @property
    def catching(self) -> Standing:
        return self._at_least("detection", self.required.detection)

    @property
    def telling(self) -> Standing:
        """Whether its readings hold enough for some rule."""
        return self._at_least("joint_detection", self.required.detection)

    @property
    def hiding(self) -> Standing:
        if self.required.limit is None:
            return Standing.MEETS
        return Standing.of(self.required.limit - self.leak.rank, self.leak.error, ROUNDING)

    @property
    def as_it_stands(self) -> Standing:
        return min(self.passing, self.catching, self.hiding)

    @property
    def with_best_rule(self) -> Standing:
        return min(self.telling, self.hiding)

    @property
    def shortfall(self) -> float:
        """The larger of its rule's two."""
        row, required = self.hardest, self.required
        passing = 1 - required.false_alarm - (row.completeness or 0)
        return max(passing, required.detection - (row.detection or 0), 0)

    def _at_least(self, field: str, bar: float) -> Standing:
        standings = (
            Standing.FAILS
            if (value := getattr(row, field)) is None
            else Standing.of(value - bar, row.stderr.get(field, 0.0))
            for row in self.hoaxes
        )
        return min(standings, default=Standing.FAILS)


def by_leak(candidates: Iterable[Candidate], test: Callable[[Candidate], bool]) -> list[Candidate]:
    """Those that pass the test, the quietest first. A protocol does not win by misleading."""
    return sorted(
        filter(test, candidates),
        key=lambda c: (c.leak.value is None, c.leak.is_misled, c.leak.rank, c.measurements),
    )


@dataclass(frozen=True)
class Shortlist:
    """Each list is in order of merit."""

    qualified: list[Candidate]
    borderline: list[Candidate]
    mendable: list[Candidate]
    """Those that fail as they stand, and might qualify with the best rule on their readings."""

    @staticmethod
    def of(candidates: Sequence[Candidate]) -> "Shortlist":
        mendable = by_leak(candidates, lambda c: not c.as_it_stands and bool(c.with_best_rule))
        return Shortlist(
            by_leak(candidates, lambda c: c.as_it_stands is Standing.MEETS),
            by_leak(candidates, lambda c: c.as_it_stands is Standing.BORDERLINE),
            sorted(mendable, key=lambda c: -c.with_best_rule),
        )

    @property
    def first(self) -> Candidate | None:
        return next(iter(self.qualified + self.borderline + self.mendable), None)
