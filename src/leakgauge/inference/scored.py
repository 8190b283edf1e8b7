"""The seam: all that a measure sees of a block of outcomes, however they were found."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakgauge.errors import listed
from leakgauge.inference.pattern import Pattern
from leakgauge.inference.posterior import Atoms
from leakgauge.model.scenario import BELIEF, TRUTH, Role
from leakgauge.model.values import cell_edges
from leakgauge.numerics import Floats, Ints, Values, divergence, entropy, is_text, joined_labels

Readings = Mapping[str, Values]
"""[readings, length] for each revealed name. A step with several has them end to end."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Secret:
    """A secret's values, in `parts` where it is joint, and their chances before any reading."""

    name: str
    parts: tuple[Values, ...]
    grid: Values
    """All values of the first part, with those that neither world allows."""
    logs: tuple[Floats, ...]
    """log p(s) and log q(s)."""
    is_row_number: bool = False
    is_pattern: bool = False
    """Whether it is shown entry by entry."""
    log_widths: Floats | None = None
    """Where its values stand for stretches of a range, so that entropies are differential."""
    stands_for: "Secret | None" = None
    """The continuous secret, if its values are only the nodes of one."""

    @cached_property
    def pattern(self) -> Pattern | None:
        return Pattern.of_listed(self.parts, self.logs) if self.is_pattern else None

    @property
    def is_listed(self) -> bool:
        """If not, it has no `parts` or `logs`, and is known through its `pattern`."""
        return bool(self.parts)

    @property
    def size(self) -> int:
        return len(self.parts[0])

    @property
    def log_size(self) -> float:
        return math.log(self.size)

    @property
    def numbers(self) -> Floats | None:
        """The values, in rising order, if the secret is one quantity."""
        if len(self.parts) != 1 or self.is_row_number or self.is_pattern:
            return None
        return None if is_text(self.parts[0]) else self.parts[0]

    @property
    def is_one_number(self) -> bool:
        """Whether two of its values have a distance."""
        return self.numbers is not None

    @cached_property
    def values(self) -> list[float | str]:
        """The values as users see them: a joint one is its parts with commas between."""
        if len(self.parts) == 1:
            return list(self.parts[0].tolist())
        rows = zip(*(part.tolist() for part in self.parts), strict=True)
        return list(map(joined_labels, rows))

    @cached_property
    def cells(self) -> tuple[Floats, Floats]:
        """The left and right edges of each number's cell."""
        grid = np.sort(self.grid)
        edges, places = cell_edges(grid), np.searchsorted(grid, self.parts[0])
        return edges[places], edges[places + 1]

    @cached_property
    def initial_inaccuracy(self) -> float:
        return divergence(*self.logs)

    @cached_property
    def initial_error(self) -> float:
        """The standard error of `initial_inaccuracy`."""
        return 0.0

    @cached_property
    def prior_surprise(self) -> float:
        """The mean of -log q(s) under the truth, without the values that the belief rules out."""
        return entropy(*self.logs)

    @cached_property
    def prior_entropy(self) -> float:
        widths = 0 if self.log_widths is None else np.exp(self.logs[BELIEF]) @ self.log_widths
        return entropy(self.logs[BELIEF]) + float(widths)

    @property
    def entropy_error(self) -> float:
        """The standard error of `prior_entropy`."""
        return 0.0

    @cached_property
    def true_entropy(self) -> float:
        return entropy(self.logs[TRUTH])

    @cached_property
    def at_stake(self) -> float:
        """The most that one rare reading can teach, where that is less than everything."""
        return math.inf

    @cached_property
    def ruled_out(self) -> tuple[str, float] | None:
        """True values that the prior rules out, as text, and their probability or NaN."""
        found = np.flatnonzero(np.isneginf(self.logs[BELIEF]) & (self.logs[TRUTH] > -np.inf))
        if not len(found):
            return None
        return listed((self.values[i] for i in found), 8), np.exp(self.logs[TRUTH][found]).sum()


class PatternPosterior(ABC):
    """The inspector's, over a secret that is not listed. What cannot be found is NaN."""

    log_evidence: Floats

    @abstractmethod
    def chances(self) -> Floats:
        """[outcomes, entries, values]"""

    @abstractmethod
    def entropy(self) -> Floats: ...

    @abstractmethod
    def log_ratio(self, places: Ints) -> Floats:
        """log q(s | o) / q(s), where s has these places [outcomes, entries] in the pattern."""

    @abstractmethod
    def mean_log_ratio(self) -> Floats:
        """Its mean over the true distribution of s."""


class DensityPosterior(ABC):
    """The inspector's, over a continuous secret. Points are [outcomes, points, entries]."""

    log_evidence: Floats
    draws: Floats
    effort: int
    """About how many points of each outcome can be afforded."""

    @abstractmethod
    def log_density(self, points: Floats) -> Floats: ...

    @abstractmethod
    def log_ratio(self, points: Floats) -> Floats:
        """log q(s | o) / q(s)"""

    @abstractmethod
    def true_points(self) -> tuple[Floats, Floats]:
        """Points [points, entries] and their weights, for a mean over the true distribution."""


class Batch(NamedTuple):
    """The atoms of one secret, or of several in turn with all the outcomes for each."""

    true: Atoms
    believed: Atoms
    prior_entropy: Floats | float
    log_widths: Floats | None = None


class Scored(ABC):
    """A block of `count` outcomes. `place` is a secret's among the `secrets`."""

    count: int
    secrets: Sequence[Secret]

    @abstractmethod
    def atoms(self, place: int, role: Role) -> Atoms:
        """For drawn outcomes, a term that is the same in both worlds may be left out."""

    @abstractmethod
    def means(self) -> Readings:
        """Each revealed name's mean over the first item's measurements."""

    def statistics(self) -> Readings:
        """Named columns that tell listed outcomes apart."""
        return self.means()

    def again(self) -> "Scored":
        """The same outcomes. If their scores are estimates, these are independent ones."""
        return self

    def log_widths(self) -> Floats | float:
        """The part of listed outcomes' log-likelihoods that is the weight of a reading's node."""
        return 0.0

    def both(self, place: int) -> tuple[Atoms, Atoms]:
        """The same atoms in the two worlds."""
        return self.atoms(place, TRUTH), self.atoms(place, BELIEF)

    def batches(self) -> Iterator[Batch]:
        """Every secret's atoms, in order."""
        for place, secret in enumerate(self.secrets):
            yield Batch(*self.both(place), secret.prior_entropy, secret.log_widths)

    def pattern_posterior(self, place: int) -> PatternPosterior:
        """Needed of a backend whose secrets are not all listed."""
        raise NotImplementedError

    def density_posterior(self, place: int) -> DensityPosterior:
        """Needed of a backend with continuous secrets."""
        raise NotImplementedError

    def posterior_draws(self, place: int, role: Role, count: int) -> Floats:
        """The same backend's: points [outcomes, draws, entries], independent in the two worlds."""
        raise NotImplementedError

    @property
    def bias(self) -> float:
        """A bound, in nats, on the mean bias of the logs that it has given so far."""
        return 0.0

    def pieces(self) -> Iterator["Scored"]:
        """The block in pieces whose atoms take little memory."""
        yield self
