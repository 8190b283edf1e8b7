"""How well a long pattern is guessed, if its parts are independent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from leakgauge.analysis.guessing.groups import Figures, Group, ListedGroup
from leakgauge.caller import option
from leakgauge.inference import EXACT, MONTE_CARLO, Effort, Query, Refusal, attempt, method_of
from leakgauge.measures.channel import EveryOutcome, WholeChannel
from leakgauge.measures.rank import Part, mean_rank
from leakgauge.model.scenario import BELIEF, Schedule
from leakgauge.parallel.streams import Stream, generator

_LARGEST_LOG = 700


@dataclass
class Product(Group):
    """`parts` has each kind's count, and a group of one of them."""

    parts: Sequence[tuple[int, ListedGroup]]
    effort: Effort

    @property
    def before(self) -> list[Figures]:
        chance = self._chance([part.before[0] for _, part in self.parts])
        priors = ((n, np.array(part.backend.secrets[0].logs)[..., None]) for n, part in self.parts)
        return [
            _joined(chance, self._guesses([Part.of(n, *logs) for n, logs in priors], "_before"))
        ]

    def after(self, schedule: Schedule) -> list[Figures]:
        chance = self._chance([part.after(schedule)[0] for _, part in self.parts])
        if math.isnan(chance.fields["chance"][0]):
            return [chance._replace(fields={**chance.fields, "guesses": (math.nan, 0.0)})]
        listed = []
        for found in self._listed(schedule):
            if isinstance(found, Refusal):
                return [_joined(chance, _null("", f"for one entry, {found.reason}"))]
            listed.append(found)
        return [_joined(chance, self._guesses(listed, ""))]

    def _listed(self, schedule: Schedule) -> Iterator[Part | Refusal]:
        for count, part in self.parts:
            logs = (backend := part.backend).secrets[0].logs
            measure = EveryOutcome(WholeChannel(logs[BELIEF]))
            found = attempt(backend, Query(measure, backend.linked(schedule), self.effort))
            if isinstance(found, Refusal):
                yield found
            else:
                yield Part.of(count, *([found.true, found.believed] + np.array(logs)[..., None]))

    def _chance(self, found: Sequence[Figures]) -> Figures:
        """The whole is right if each part is."""
        counts = np.array([count for count, _ in self.parts])
        chances, errors = np.transpose([each.fields["chance"] for each in found])
        log_chance = counts @ np.log(chances)
        warnings = [warning for each in found for warning in each.warnings]
        if -np.inf < log_chance < -_LARGEST_LOG:
            warnings.append(f"A chance that reads 0 is {_power(log_chance)}.")
        # The parts are drawn from one seed, so their errors may all go one way.
        error = np.exp(counts @ np.log(np.minimum(chances + 2 * errors, 1))) - np.exp(log_chance)
        fields = {"chance": (float(np.exp(log_chance)), float(error / 2))}
        return Figures(fields, method_of(each.method for each in found), tuple(warnings))

    def _guesses(self, parts: Sequence[Part], suffix: str) -> Figures:
        if any(part.refutes for part in parts):
            return _null(suffix, "the data can refute the true pattern. Check 'assumed'.")
        is_exact = all(part.only_ties for part in parts)
        if self.effort.method == EXACT and not is_exact:
            return _null(suffix, f"so many values are sampled. Use {option('method', 'auto')}.")
        wanted, rng = 10 * self.effort.tolerance, generator(*self.effort.seed, Stream.RIVALS)
        log_rivals, share = mean_rank(parts, wanted, rng)
        if log_rivals > _LARGEST_LOG:
            return _null(suffix, f"it is about {_power(log_rivals)}, past floating point.")
        rivals = math.exp(log_rivals)
        capped = f"Sampling for guesses{suffix} stopped at its cap on work, with the error shown."
        fields = {"guesses": (max(0.5 + rivals, 1), share * rivals)}
        return Figures(fields, EXACT if is_exact else MONTE_CARLO, (capped,) * (share > wanted))


def _power(log: float) -> str:
    return f"10 to the power {log / math.log(10):,.1f}"


def _null(suffix: str, reason: str) -> Figures:
    return Figures(warnings=(f"guesses{suffix} is null: {reason}",))


def _joined(one: Figures, other: Figures) -> Figures:
    method = method_of([one.method, other.method])
    return Figures({**one.fields, **other.fields}, method, (*one.warnings, *other.warnings))
