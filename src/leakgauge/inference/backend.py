"""What a backend provides: one way to sum a scenario's hidden variables out."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError
from leakgauge.inference import timing
from leakgauge.inference.estimate import EXACT, Refusal
from leakgauge.inference.measure import Answer, Measure
from leakgauge.inference.scored import Readings, Scored, Secret
from leakgauge.inference.simulated import DRAWS_PER_READING, SimulatedChannel
from leakgauge.inference.strand import Strand
from leakgauge.model.scenario import BELIEF, TRUTH, Scenario, Schedule
from leakgauge.numerics import Floats, Ints, Rng, Values
from leakgauge.parallel.streams import Seed
from leakgauge.parallel.workers import Workers

_T = TypeVar("_T")
_FEWEST_DRAWS = 1024
BLUR_WORTH_SAYING = 1e-5
_BLURRED = (
    "A reading's noise is so small beside its mean that floating point blurs it, which can change "
    "these numbers. Subtract a constant from the mean."
)


def shallow(depth: float) -> str:
    """The warning for hidden outputs that were not followed as deep as they should be."""
    return (
        f"Hidden outputs were followed only to probabilities of exp(-{depth:.0f}). If the "
        "inspector finds the true data rarer than that, corrective and mismatch are overstated."
    )


@dataclass(frozen=True)
class Effort:
    """How an answer is to be found. `tolerance` is in its unit: nats, or probability."""

    method: str
    tolerance: float
    most_terms: float
    """In an exact sum."""
    seed: Seed
    workers: Workers
    draws: int = 0
    """If given, so many are made whatever the tolerance, so that a search meets the same ones."""
    patience: float = 1
    """The share of the usual wait that an exact answer is worth."""

    @property
    def rough(self) -> "Effort":
        """For one of many looks in a search, which share the user's patience."""
        return replace(self, tolerance=np.inf, patience=self.patience / 4)

    def summing(self, most_terms: float) -> "Effort":
        return replace(self, method=EXACT, most_terms=most_terms)


@dataclass(frozen=True)
class Query(Generic[Answer]):
    measure: Measure[Any, Answer]
    schedule: Schedule
    effort: Effort


class Plan(ABC, Generic[Answer]):
    """One way to answer a query. Its `cost` is in terms: of the whole sum, or of one draw."""

    query: Query[Answer]
    cost: float
    is_foreseeable = True
    """Whether its `seconds` are good enough to choose by."""

    @abstractmethod
    def run(self) -> Answer | Refusal: ...

    def seconds(self, method: str, foresight: "Foresight") -> float | Refusal:
        """About what `run` would take, or a refusal that can be seen coming."""
        if method == EXACT:
            return timing.summing(self.cost)
        draws = max(timing.usual_draws(self.query.effort.tolerance), _FEWEST_DRAWS)
        return timing.integrating(self.cost, min(draws, limits.SAMPLED_TERMS / max(self.cost, 1)))


class Forecast(NamedTuple):
    """How a query would be answered, and in about how many seconds of one core."""

    method: str
    seconds: float


class Foresight(Protocol):
    """What a plan may ask of the one who forecasts."""

    def attempt(self, backend: "Backend", query: Query[Any]) -> Forecast | Refusal: ...

    def affords(self, seconds: float) -> bool:
        """Whether a trial of that length may be made. If so, the time counts as spent."""


@dataclass(frozen=True)
class Kind:
    """What a reading is. `length` is None for a scalar."""

    length: int | None
    continuous: bool
    text: bool
    counts: bool = field(compare=False)

    def __str__(self) -> str:
        number = "continuous reading" if self.continuous else "discrete number"
        kind = "label" if self.text else number
        return f"a vector of {self.length} {kind}s" if self.length else f"a {kind}"


def check_kinds(scenario: Scenario, true: Mapping[str, Kind], assumed: Mapping[str, Kind]) -> None:
    for name, kind in true.items():
        if assumed[name] != kind:
            raise InputError(
                scenario.worlds[BELIEF].law_of(name).where,
                f"makes {name} {assumed[name]}, and in truth it is {kind}. "
                "Make them the same kind.",
            )


class Step(NamedTuple):
    """Where some drawn inspections stand after a step: each of the `cases` has a column."""

    number: int
    scored: Scored
    cases: Ints
    columns: Ints


class Inspections(ABC):
    """Drawn cases, whose steps are the measurements of one item, or else whole items."""

    cases: int
    block: int
    """The cases to follow at a time, which then hold `held` numbers."""
    held: float

    @abstractmethod
    def actual(self, cases: slice) -> list[Values]:
        """Which of its values each secret has: each entry's for a long pattern, and the point for a
        continuous one."""

    @abstractmethod
    def steps(self, cases: slice) -> Iterator[Step]: ...


class Decision(NamedTuple):
    """The settings that the inspector picks after a history. Each value is a vector."""

    history: Sequence[Mapping[str, Values]]
    settings: Mapping[str, Values]
    probability: float | None
    """That of the history, in truth; None for one that was drawn as an example."""


class Ratio(Enum):
    """What is known, without a sum, of the log-likelihood ratio between a secret's values."""

    ZERO = auto()
    UNBOUNDED = auto()
    ADDS_OVER_MEASUREMENTS = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, eq=False, kw_only=True)
class Backend(ABC):
    """A scenario, compiled. Each default is safe: a backend that knows better only saves work."""

    scenario: Scenario
    secrets: Sequence[Secret]
    kinds: Mapping[str, Kind]
    warnings: tuple[str, ...] = ()
    shares_likelihood: bool = False
    allows_truth: bool = False
    """Whether the second world has the truth's likelihood, and allows all of its states."""
    has_classes: bool = True
    """Whether one item can tell anything about another."""
    depths: tuple[float, ...] = (np.inf, np.inf)
    """Each world's hidden outputs were followed down to probabilities of exp(-depth)."""
    left_out: float = 0.0
    """The probability of the states that lie beyond an exact sum."""
    simulated: Sequence[SimulatedChannel] = ()
    particles: int = 0
    """The draws that stand for a hidden reading which is taken once, and cannot be listed."""
    repeats: int = 1
    """The most readings of one kind that a measurement of a schedule stands for."""
    draws_inside: bool = False
    """Whether even one outcome's scores are estimates."""
    rivals: Sequence["Candidate"] = ()
    """Those that are asked what this one refuses."""
    _memo: dict[object, Any] = field(default_factory=dict, init=False)

    @abstractmethod
    def plan(self, query: Query[Answer], method: str) -> Plan[Answer] | Refusal:
        """It may table one measurement or item. The sum or the draws wait until it is run."""

    @abstractmethod
    def evened(self, place: int) -> Self:
        """For this secret alone, with each of its possible true values equally likely."""

    @abstractmethod
    def tails(self, depth: float) -> Scored:
        """Single measurements with about exp(-depth) of their true state's mass beyond them."""

    @abstractmethod
    def witnesses(self, schedule: Schedule) -> list[Scored]:
        """Outcomes, too rare to draw, that may be impossible in the second world."""

    @abstractmethod
    def inspections(self, schedule: Schedule, cases: int, rng: Rng, effort: Effort) -> Inspections:
        """The cases come from `rng`, as pairs from equally likely strata."""

    @abstractmethod
    def follow(self, readings: Readings, items: Sequence[Ints]) -> Iterator[Scored]:
        """A column for each row of each item in turn, with all up to it. No block has two items."""

    @abstractmethod
    def implausible(self, readings: Readings, rows: Ints, seed: Seed) -> int | None:
        """If an item's readings are wildly unlikely under the truth, the least likely row."""

    def remembered(self, key: object, make: Callable[[], _T]) -> _T:
        if key not in self._memo:
            self._memo[key] = make()
        return cast(_T, self._memo[key])

    def following(self, schedule: Schedule) -> tuple["Backend", Schedule]:
        """The backend that answers for a schedule, and the schedule as that backend has it."""
        return self, schedule

    def stepwise(self, steps: Sequence[Schedule], actual: Readings | None = None) -> "Backend":
        """The one whose `inspections` and `follow` give a column after each of these. If it is
        for one inspection, `actual` has its readings, and those of its variables that are known."""
        return self

    def decisions(self, schedule: Schedule, effort: Effort) -> list[Decision]:
        """A chooser's, about the first item."""
        return []

    def on_nodes(self, schedule: Schedule) -> Iterator[Secret]:
        """A continuous first secret as a list, on ever more of a quadrature's nodes."""
        yield from ()

    def regrets(self) -> Floats:
        """For a chooser who has seen nothing: the nats by which each setting trails the best."""
        return np.zeros(0)

    def replayed(self, items: Sequence[Readings], rounds: Sequence[int]) -> list[Readings]:
        """For each item, the settings that a chooser picked, where its readings lack them."""
        return [{} for _ in items]

    def may_refute(self, schedule: Schedule) -> bool:
        """Whether a true outcome might be impossible in the second world, given a true secret."""
        return not self.allows_truth

    def apart(self) -> list[tuple[list[int], Self]]:
        """The places of secrets that are best judged together, and a backend for each group."""
        return [(list(range(len(self.secrets))), self)]

    def parts(self, place: int) -> list[tuple[int, Scenario]] | Refusal:
        """If a secret falls into independent parts: each kind's count, and a scenario for one."""
        return Refusal("the secret is not made of independent parts.")

    def strands(self, schedule: Schedule) -> list[Strand]:
        """What is shown, in shares that are independent given the first secret, if it knows any."""
        return []

    def listed(self, schedule: Schedule, level: int) -> "Backend | Refusal":
        """With any continuous variables on nodes, of which each level has more."""
        return self

    def linked(self, schedule: Schedule) -> Schedule:
        """The part of a schedule that can tell anything about the first item."""
        return schedule if self.has_classes else Schedule(schedule.measurements)

    def warnings_at(self, schedule: Schedule) -> tuple[str, ...]:
        """All that a row must say of the scenario."""
        functions = self.scenario.worlds[TRUTH].space.functions.values()
        of_functions = (warning for own in functions for warning in own.warnings)
        return (*self.warnings, *of_functions, *[_BLURRED] * bool(self.blur(schedule)))

    def reseeded(self, seed: Seed) -> Self:
        """With other draws inside its scores, if it `draws_inside`."""
        return self

    def with_simulated(self, change: Callable[[SimulatedChannel], SimulatedChannel]) -> Self:
        return replace(self, simulated=list(map(change, self.simulated)))

    def with_particles(self, count: int, seed: Seed) -> Self:
        return self

    def halved(self, rng: Rng) -> Self:
        """With a random half of its `particles`."""
        return self

    @property
    def is_estimated(self) -> bool:
        """Whether its channel is known only from draws."""
        return bool(self.simulated or self.particles)

    @property
    def horizon(self) -> int:
        """The most readings over which a bootstrap gives the error of simulated chances."""
        if not self.simulated:
            return sys.maxsize
        return max(min(x.draws for x in self.simulated) // DRAWS_PER_READING // self.repeats, 1)

    @property
    def has_surprises(self) -> bool:
        """Whether an outcome too rare to be drawn could teach far more than those that are."""
        return True

    def scatter(self, schedule: Schedule) -> float:
        """The divergence between the worlds in what outcomes leave out as telling of no secret."""
        return 0.0

    def blur(self, schedule: Schedule) -> float:
        """The error from readings that floating point blurs, where it is worth saying."""
        return 0.0

    def seems_independent(self, items: int) -> bool:
        """Whether the measurements are alike, and the inspector takes them to be independent given
        the first secret."""
        return False

    def log_ratio(self, schedule: Schedule) -> Ratio:
        return Ratio.UNKNOWN


Compiler = Callable[[Scenario], Backend]


class Solver(Protocol):
    def __call__(self, backend: Backend, query: Query[Answer]) -> Answer | Refusal: ...


class Candidate(Protocol):
    """A backend before it has a scenario. Its class may serve."""

    def cost(self, scenario: Scenario) -> float | Refusal:
        """About the terms in scoring one outcome, found without building anything large."""

    def compile(self, scenario: Scenario, others: Compiler) -> Backend:
        """`others` compiles a part of the scenario by another backend."""
