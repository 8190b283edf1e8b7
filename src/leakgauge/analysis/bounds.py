"""`bounds`: the least and most learnt over priors in doubt, and neighbouring measures."""

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from leakgauge.analysis.evened import Channels, Evened
from leakgauge.analysis.privacy import Privacy
from leakgauge.analysis.rations import SmallChannel, draws_are_slow, rationed, too_long
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.terms import NO_ENTROPY, NO_REMAINING, rows_of, terms_of
from leakgauge.caller import checked_number, option
from leakgauge.errors import TooLargeError
from leakgauge.inference import EXACT, Backend, Query, answer, method_of
from leakgauge.measures.capacity import capacity
from leakgauge.measures.channel import Channel, WholeChannel
from leakgauge.measures.min_entropy import BestGuess
from leakgauge.measures.prior_range import prior_range
from leakgauge.measures.simplex import GAP
from leakgauge.model.scenario import BELIEF, Schedule
from leakgauge.parallel.progress import in_turn
from leakgauge.results.result import Result, defined
from leakgauge.results.rows import AssessRow, BoundsRow, Value

_FIELDS = ("least", "most", "capacity", "min_entropy_leakage", "epsilon")
_SAME_POLICY = (
    "Every field keeps the settings that the stated prior picks. An inspector who picks others, "
    "as another prior would, may learn more than most, ceiling or capacity, or less than least."
)


def bounds(
    study: StudyLike,
    *,
    doubt: float = 0.1,
    delta: float = 0.0,
    neighbours: float | None = None,
    measurements: Counts = None,
    items: Counts = None,
    **options: Unpack[Options],
) -> Result[BoundsRow]:
    """The range of the total when a share `doubt` of the prior over the secret may be anything.

    `epsilon` is that of (epsilon, `delta`) differential privacy, between the values that are at
    most `neighbours` apart. A field that cannot be computed is None, and a warning says why.
    """
    doubt, rows = checked_number("doubt", doubt, 0, 1), []
    privacy = Privacy.checked(delta, neighbours)
    with opened(study, options, measurements=measurements, items=items) as request:
        for protocol in in_turn(request.protocols, "protocols"):
            schedules = request.schedules(protocol)
            backend = request.backend(protocol)
            privacy.check_secrets(backend.secrets)
            turns = in_turn(schedules, "assessing")
            assessed = [_assessed(request, backend, protocol, s, privacy) for s in turns]
            for place, of_secret in enumerate(zip(*assessed, strict=True)):
                channels = Channels(
                    request.scenario(protocol, [request.secrets[place]]), backend, place
                )
                for row in in_turn(of_secret, "bounding"):
                    rows.append(_Bounds(request, channels, row, doubt, privacy).row())
        caption = (
            f"Learning in {request.unit} when {100 * doubt:g}% of the prior is in doubt; "
            f"{privacy.caption}."
        )
        return Result(rows=tuple(rows), **request.result_fields(caption))


def _is_rationed(request: Request, privacy: Privacy) -> bool:
    return privacy != Privacy() and request.effort.method == "auto"


def _assessed(
    request: Request, backend: Backend, protocol: str, schedule: Schedule, privacy: Privacy
) -> list[AssessRow]:
    """A row for each secret. It is empty, with no `natural`, if it would hold epsilon up."""
    effort = request.effort
    if is_slow := _is_rationed(request, privacy) and draws_are_slow(backend, schedule, effort):
        effort = effort.summing(effort.most_terms)
    try:
        terms = terms_of(backend, schedule, effort)
    except TooLargeError:
        if not is_slow:
            raise
        known: dict[str, Any] = {
            "protocol": protocol,
            "method": EXACT,
            "warnings": backend.warnings_at(schedule),
        }
        known |= {"stderr": {}, **schedule._asdict()}
        return [AssessRow(secret=secret.name, **known) for secret in backend.secrets]
    return [*rows_of(backend, terms, protocol, schedule, request.nats)]


class _Bounds:
    """The fields of one row, in nats. One that cannot be computed stays NaN."""

    def __init__(
        self,
        request: Request,
        channels: Channels,
        assessed: AssessRow,
        doubt: float,
        privacy: Privacy,
    ) -> None:
        self.channels, self.effort, self.nats = channels, request.effort, request.nats
        self.assessed, self.warnings = (
            assessed,
            [w for w in assessed.warnings if w not in (NO_ENTROPY, NO_REMAINING)],
        )
        self.values, self.stderr = dict.fromkeys(_FIELDS, math.nan), dict.fromkeys(_FIELDS, 0.0)
        self.doubt, self.privacy, self.methods = doubt, privacy, [assessed.method]
        self.is_rationed = _is_rationed(request, privacy)
        self.most_at: Value | None = None
        self._listed: dict[Backend, Channel] = {}

    def row(self) -> BoundsRow:
        assessed, values = self.assessed, self.values
        failures: dict[str, list[str]] = {}
        steps = {
            "least, most": self._extremes,
            "capacity": self._capacity,
            "min_entropy_leakage": self._min_entropy,
        }
        if assessed.natural is None:
            steps, failures[too_long()] = {}, ["total", "ceiling", *_FIELDS[:-1]]
        for fields, compute in (*steps.items(), ("epsilon", self._epsilon)):
            try:
                compute()
            except TooLargeError as error:
                failures.setdefault(error.message, []).extend(fields.split(", "))
        for reason, (*names, last) in failures.items():
            fields = " and ".join(filter(None, [", ".join(names), last]))
            self.warnings.append(f"{fields} could not be computed: {reason}")
        if self.channels.scenario.chooser:
            self.warnings.append(_SAME_POLICY)
        self.warnings += [
            f"{name} is inf, because some outcomes favour one value over another without limit."
            for name in ("most", "epsilon")
            if values[name] == math.inf and not (name == "epsilon" and self.privacy.delta)
        ]
        if self.effort.workers.is_remote:
            self.warnings.append(
                "least, most, capacity and epsilon are computed on this machine, whatever "
                f"{option('executor')} says."
            )
        ceiling, errors = None, {"total": 0.0, "ceiling": 0.0}
        if assessed.natural is not None and assessed.initial_inaccuracy is not None:
            ceiling, own = assessed.natural + assessed.initial_inaccuracy, assessed.stderr
            errors["total"] = own["total"]
            errors["ceiling"] = math.hypot(own["natural"], own["initial_inaccuracy"])
        return BoundsRow(
            protocol=assessed.protocol,
            secret=assessed.secret,
            measurements=assessed.measurements,
            items=assessed.items,
            doubt=self.doubt,
            delta=self.privacy.delta,
            neighbours=self.privacy.neighbours,
            total=assessed.total,
            most_at=self.most_at,
            ceiling=ceiling,
            method=method_of(self.methods),
            stderr=errors | self.stderr,
            warnings=tuple(dict.fromkeys(self.warnings)),
            **{name: defined(0 if abs(x) < 1e-13 else x / self.nats) for name, x in values.items()},
        )

    def _schedule(self, evened: Evened) -> Schedule:
        self.warnings += evened.backend.warnings
        return evened.backend.linked(Schedule(self.assessed.measurements, self.assessed.items))

    def _channel(self, evened: Evened) -> Channel:
        if evened.backend not in self._listed:
            measure = (SmallChannel if self.is_rationed else WholeChannel)(evened.log_q)
            query = Query(measure, self._schedule(evened), self.effort)
            self._listed = {evened.backend: answer(evened.backend, query)}
        return self._listed[evened.backend]

    def _stopped_early(self, field: str, gap: float, way: str) -> None:
        self.warnings.append(
            f"The search for {field} stopped early: it may be up to {gap / self.nats:.1g} {way}."
        )

    def _extremes(self) -> None:
        backend, log_p, log_q, notes = evened = self.channels.whole
        self.warnings += notes
        candidates = np.flatnonzero((secret := backend.secrets[0]).logs[BELIEF] > -np.inf)
        found = prior_range(self._channel(evened), log_p, log_q, self.doubt, candidates)
        self.values["least"], self.values["most"] = found.least, found.most
        self.most_at = None if found.most_at is None else secret.values[found.most_at]
        if found.gap > GAP:
            self._stopped_early("least", found.gap, "lower")

    def _capacity(self) -> None:
        """This and the two below add up over independent parts."""
        parts = self.channels.parts
        found = [capacity(self._channel(part)) for _, part in parts]
        value, room = np.dot([count for count, _ in parts], found)
        self.values["capacity"] = value
        if max(gap for _, gap in found) > GAP:
            self._stopped_early("capacity", room, "higher")

    def _min_entropy(self) -> None:
        """The tolerance is for the logarithm, and the mean is at most the number of values."""
        value, errors, parts = 0.0, [], self.channels.parts
        for count, part in parts:
            share = math.sqrt(len(part.log_q)) / len(parts) / count
            effort = replace(self.effort, tolerance=self.effort.tolerance * share)
            effort = rationed(effort) if self.is_rationed else effort
            guess = answer(part.backend, Query(BestGuess(part.log_q), self._schedule(part), effort))
            value += count * math.log(max(guess.mean[0], 1))
            errors.append(count * float(guess.stderr[0] / guess.mean[0] / self.nats))
            self.methods.append(guess.method)
            self.warnings += [f"For min_entropy_leakage: {warning}" for warning in guess.warnings]
        # The parts are drawn from one seed, so their errors may all go one way.
        self.values["min_entropy_leakage"], self.stderr["min_entropy_leakage"] = value, sum(errors)

    def _epsilon(self) -> None:
        parts = [(count, part.backend, self._schedule(part)) for count, part in self.channels.parts]
        value, warnings = self.privacy.epsilon(parts, self.effort)
        self.warnings += warnings
        self.values["epsilon"] = value * self.nats  # it is given in nats, whatever the unit
