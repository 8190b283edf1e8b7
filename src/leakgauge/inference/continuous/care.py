"""What is spent on an integral, what that costs, and where to spend more to cut its bias."""

import math
from dataclasses import dataclass, replace

from leakgauge.inference.continuous.integral import Check, bias_bound
from leakgauge.inference.continuous.level import Level
from leakgauge.inference.continuous.starts import LEAPS
from leakgauge.numerics import Floats

MOST_DRAWS = 2**15
_MOST_STARTS = 256


@dataclass(frozen=True)
class Care:
    draws: int = 32
    starts: float = 1 / 4
    """Further ones, in the search for further modes."""
    kernels: int = 0
    """Normals strewn along the posterior, where it is far from one Normal."""
    groups: int = 2
    """Independent ones among the draws, which tell their noise."""
    below: "Care | None" = None
    """For the levels below; None for the same again. With one draw, they are drawn jointly."""

    @property
    def nested(self) -> "Care":
        """For an integral over a level below."""
        return replace(self.below, draws=max(self.below.draws, 4)) if self.below else self

    @property
    def has_tails(self) -> bool:
        """The fewest draws go to the modes alone: enough where the posterior is Normal."""
        return self.draws > 4

    @property
    def refits(self) -> int:
        """Rounds of half the draws, each of which adds a Normal that is fitted to them."""
        return 2 * bool(self.kernels)

    def draws_jointly(self, level: Level) -> bool:
        is_wanted = self.below is not None and self.below.draws == 1
        has_more = level.all_unknowns > level.unknowns and not level.hidden.is_simulated
        return is_wanted and has_more and _has_no_choices_below(level)

    def terms(self, level: Level) -> float:
        """For one row. A term takes about as long as one of the grid's."""
        point, unknowns, is_joint = (
            20 + 1.2 * level.width,
            level.unknowns,
            self.draws_jointly(level),
        )
        if not level.is_drawn:
            return level.choices * point
        steps = (unknowns > 0 or is_joint) * (3 + 8 * (self.starts + self.kernels))
        climbing = steps * ((unknowns + 1) * point + 60 + unknowns**3 / 200)
        climbing += bool(unknowns) * self.starts * LEAPS / 2 * point
        nested = sum(len(child.copies) * self.nested.terms(child.level) for child in level.children)
        normals = (1 + self.kernels + math.sqrt(self.starts)) * (3 + unknowns)
        draw = point + normals + (4 * level.width if is_joint else nested)
        return level.choices * (climbing + self.draws * (1 + self.refits / 2) * draw)

    def raised(self, checks: Floats, allowed: float) -> "Care":
        """More, where the mean checks call for it to keep the bias within what is allowed."""
        care, below = self, self.below or self
        if has_more_modes := self._lacks_modes(checks[Check.MISSED], allowed):
            care = self._with_more_starts()
        if below._lacks_modes(checks[Check.MISSED_BELOW], allowed):
            return replace(
                care, below=below._with_more_starts() if below.draws > 1 else care.nested
            )
        noise_below = checks[Check.VARIANCE_BELOW]
        if noise_below > (0.5 if below.has_tails else 0.05) and below.draws < MOST_DRAWS:
            return replace(care, below=replace(below, draws=4 * below.draws))
        bias = bias_bound(checks) - checks[Check.MISSED] - checks[Check.MISSED_BELOW]
        # A mode that was missed spoils the weights, which then say nothing of the others.
        is_uneven = not has_more_modes and checks[Check.VARIANCE] * care.draws > 2 + 8 * noise_below
        if care.draws >= MOST_DRAWS or (bias <= allowed and (care.kernels or not is_uneven)):
            return care
        draws = min(
            care.draws * (4 if bias > 2 * allowed and not has_more_modes else 2), MOST_DRAWS
        )
        kernels = min(max(draws // 32, 12), 96) if is_uneven or care.kernels else 0
        return replace(care, draws=draws, kernels=kernels)

    def falls_short(self, checks: Floats, allowed: float) -> bool:
        """Whether a whole run found a fault that its pilot missed, beyond their noise."""
        missed = checks[Check.MISSED] + checks[Check.MISSED_BELOW]
        return self._lacks_modes(missed / 2, allowed) or bias_bound(checks) > 2 * allowed

    def bias(self, checks: Floats) -> float:
        """The bound, twice as wide along a ridge, whose far arms the draws may not have met."""
        return bias_bound(checks) * (2 if self.kernels else 1)

    def _lacks_modes(self, missed: float, allowed: float) -> bool:
        """A single start finds only a little of what there is to find."""
        return self.starts < _MOST_STARTS and missed > allowed / (8 if self.starts < 1 else 2)

    def _with_more_starts(self) -> "Care":
        return replace(self, starts=max(4, 4 * self.starts))


LEAST_CARE = Care(below=Care(draws=1, starts=1 / 64))


def _has_no_choices_below(level: Level) -> bool:
    return all(c.level.choices == 1 and _has_no_choices_below(c.level) for c in level.children)
