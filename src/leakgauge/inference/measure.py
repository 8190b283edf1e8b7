"""What a measure provides, so that any backend and method can compute it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from leakgauge import limits
from leakgauge.inference.estimate import Estimate, Refusal
from leakgauge.inference.scored import Scored, Secret
from leakgauge.model.scenario import TRUTH, Role, Rule
from leakgauge.numerics import Floats, Ints

Part = TypeVar("Part")
Answer = TypeVar("Answer", bound=Estimate)


@dataclass(frozen=True, eq=False)
class Weights:
    """The importance weights of drawn outcomes, which come as two draws from each stratum."""

    states: Ints
    """What each outcome's draw was stratified by."""
    of_strata: Floats
    of_tilts: Floats
    twins: int
    """The outcomes in each draw."""
    run: int = 1
    """The strata in a row whose first draws depend on each other, as their second draws do."""


class Measure(ABC, Generic[Part, Answer]):
    """A fold over blocks of outcomes: each gives a part, and the joined parts give the answer."""

    drawn_from: tuple[Role, ...] = (TRUTH,)
    """The worlds whose outcomes are sampled; none if only a sum, on this machine, will do."""
    most_draws = limits.DRAWS
    watched: slice | Ints = slice(None)
    """The numbers that the tolerance applies to."""
    needs_every_value = True
    """Whether drawn atoms will not do."""
    adds_up = False
    """Whether it is a `Mean` with so many numbers for each secret in turn, each of which is the
    sum of those of the independent parts of the secret and the outcomes."""
    may_skip = False
    """Whether states of negligible posterior mass may be left out."""
    may_steer = False
    """Whether its errors allow for `Weights` with a `run`."""
    is_smooth = True
    """Whether it changes smoothly with the readings, so that a sum may take strides."""
    may_thin = False
    """Whether any wide range of counts may be taken at some nodes, which the caller refines."""
    may_pool = False
    """Whether it is continuous in the likelihoods and asks nothing else of the readings."""
    jumps = False
    """Whether it is a `Mean` that jumps at readings which are not known beforehand."""
    accuracy = 5e-7
    """At which a sum has settled. If it jumps, the error that is left goes with the answer."""
    posterior_draws = 0
    """Those that it asks of each drawn outcome."""
    rule: Rule | None = None
    """One at whose every flip the measure jumps."""
    needs_scores = True
    """Whether it asks more of drawn outcomes than their readings."""
    depth = limits.DEPTH
    """A sum leaves out under exp(-depth) of each state's mass."""
    unsettled = slice(0)
    """The numbers that grow with the nodes of a continuous secret, and so never settle."""
    settles = True
    """Whether a sum halves its steps until the answer stays."""

    @abstractmethod
    def listed(self, scored: Scored, log_weights: Floats) -> Part:
        """A block of an exact sum, in which each outcome stands for exp(log_weights) others."""

    @abstractmethod
    def joined(self, parts: Iterable[Part]) -> Part: ...

    @abstractmethod
    def summed(self, whole: Part) -> Answer | Refusal: ...

    def drawn(self, scored: Scored, weights: Weights) -> Part:
        """A block of draws. This and `sampled` are needed if there are worlds to draw from."""
        raise NotImplementedError

    def sampled(self, wholes: Sequence[Part], draws: int, run: int) -> Answer:
        """From so many draws in each of those worlds, whose `Weights` had this `run`."""
        raise NotImplementedError

    def too_many(self, outcomes: int) -> Refusal | None:
        """The refusal of a sum whose parts would be too large to hold."""
        return None

    def allowances(self, mean: Floats) -> Floats:
        """For each number: how many times the tolerance its error may be."""
        return np.ones(len(mean))

    def worst(self, errors: Floats, mean: Floats) -> float:
        """The one to hold against the tolerance."""
        return float((errors / self.allowances(mean))[self.watched].max())

    def stakes(self, secrets: Sequence[Secret], mean: Floats) -> Floats:
        """How far each number would move, if an outcome that was never met came every time."""
        return np.zeros(len(mean))

    def least_error(self, secrets: Sequence[Secret], estimate: Answer) -> Floats:
        """Times the draws: the error that is left where an outcome not yet drawn may surprise."""
        return np.zeros(len(estimate.mean))
