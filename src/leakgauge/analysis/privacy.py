"""The `epsilon` of `bounds`, at a delta and between neighbours, with what its row must say."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from leakgauge.caller import argument, checked_number, option
from leakgauge.errors import InputError, TooLargeError, shown
from leakgauge.inference import Backend, Effort, Refusal, Secret, strands_of
from leakgauge.measures.epsilon import epsilon
from leakgauge.measures.neighbours import Neighbours
from leakgauge.measures.worst_pair import Part, worst_pair
from leakgauge.model.scenario import TRUTH, Schedule

_T = TypeVar("_T")
_PROMISED = 1e-4
Parts = Sequence[tuple[int, Backend, Schedule]]
"""For each kind of independent entry: how many there are, and a backend and schedule for one."""


@dataclass(frozen=True)
class Privacy:
    delta: float = 0.0
    neighbours: float | None = None

    @staticmethod
    def checked(delta: Any, neighbours: Any) -> "Privacy":
        if not (isinstance(delta, numbers.Real) and 0 <= float(delta) < 1):
            raise InputError(
                argument("delta"),
                f"is {shown(delta)}. Give a probability from 0 to below 1, such as 1e-6.",
            )
        distance = None if neighbours is None else checked_number("neighbours", neighbours, 0)
        return Privacy(float(delta), distance)

    def check_secrets(self, secrets: Sequence[Secret]) -> None:
        for secret in secrets if self.neighbours is not None else ():
            if not secret.is_one_number:
                is_one = len(secret.parts) == 1 and not secret.is_pattern
                raise InputError(
                    argument("neighbours"),
                    f"needs a secret that is one number, and {secret.name} "
                    f"{'has labels' if is_one else 'has several entries'}. Leave it out to compare "
                    f"all pairs of values, or choose another secret with {option('secret')}.",
                )

    @property
    def caption(self) -> str:
        at = f" at delta = {self.delta:.15g}" * bool(self.delta)
        if self.neighbours is None:
            return f"epsilon in nats{at}"
        return f"epsilon in nats{at}, between values at most {self.neighbours:.15g} apart"

    def epsilon(self, parts: Parts, effort: Effort) -> tuple[float, list[str]]:
        """In nats, with its warnings."""
        pairs = [Neighbours.of(backend.secrets[0], self.neighbours) for _, backend, _ in parts]
        if self.neighbours is not None and pairs[0].are_none:
            return 0.0, [
                f"No two values of {parts[0][1].secrets[0].name} are within {self.neighbours:g} of "
                f"each other, so epsilon compares nothing and is 0. Raise {option('neighbours')}."
            ]
        return (self._approximate if self.delta else self._pure)(parts, pairs, effort)

    def _pure(
        self, parts: Parts, pairs: Sequence[Neighbours], effort: Effort
    ) -> tuple[float, list[str]]:
        total, warnings = 0.0, []
        for (count, backend, schedule), own in zip(parts, pairs, strict=True):
            total += count * (found := _or_error(epsilon(backend, schedule, effort, own)))
            follower, _ = backend.following(schedule)
            if found == math.inf and (depth := follower.depths[TRUTH]) < math.inf:
                warnings.append(_followed_to(depth))
        return total, warnings

    def _approximate(
        self, parts: Parts, pairs: Sequence[Neighbours], effort: Effort
    ) -> tuple[float, list[str]]:
        own = [
            Part(count, _or_error(strands_of(backend, schedule, effort)), neighbours)
            for (count, backend, schedule), neighbours in zip(parts, pairs, strict=True)
        ]
        low, high = worst_pair(own, self.delta)
        if low == math.inf:
            depth = min(strand.hidden_depth for part in own for strand in part.strands)
            return low, [
                "epsilon is inf, because outcomes that rule a value out have a chance above "
                f"delta under another. Raise {option('delta')} above that chance.",
                *([_followed_to(depth)] if depth < math.inf else []),
            ]
        if high == math.inf:
            raise TooLargeError("", f"it is {_down(low)} or more, and no upper bound was found.")
        if high - low < _PROMISED:
            return high, []
        return high, [f"epsilon is an upper bound: it may be up to {_up(high - low)} too high."]


def _followed_to(depth: float) -> str:
    return (
        f"Hidden outputs were followed to probabilities of exp(-{depth:.0f}), so an "
        "epsilon of about that size or more counts as inf."
    )


def _or_error(found: _T | Refusal) -> _T:
    if isinstance(found, Refusal):
        raise TooLargeError("", found.reason)
    return found


def _up(gap: float) -> str:
    unit = 10.0 ** (math.floor(math.log10(gap)) - 1)
    return f"{math.ceil(gap / unit) * unit:.12g}"


def _down(low: float) -> str:
    return f"{math.floor(low * 1e4) / 1e4:.15g}"
