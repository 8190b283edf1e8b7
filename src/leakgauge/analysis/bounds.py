"""`bounds`: the least and most learnt over priors in doubt, and neighbouring measures."""

import math
from dataclasses import replace
from typing import Unpack

import numpy as np

from leakgauge.analysis.evened import Channels, Evened
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.terms import NO_ENTROPY, NO_REMAINING, rows_of, terms_of
from leakgauge.caller import checked_number, option
from leakgauge.errors import TooLargeError
from leakgauge.inference import (
    Backend,
    Query,
    Refusal,
    answer,
    method_of,
)
from leakgauge.measures.capacity import capacity
from leakgauge.measures.channel import Channel, WholeChannel
from leakgauge.measures.epsilon import epsilon
from leakgauge.measures.min_entropy import BestGuess
from leakgauge.measures.prior_range import prior_range
from leakgauge.measures.simplex import GAP
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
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
    measurements: Counts = None,
    items: Counts = None,
    **options: Unpack[Options],
) -> Result[BoundsRow]:
    """The range of the total when a share `doubt` of the prior over the secret may be anything.

    A field that cannot be computed is None, and a warning gives the reason.
    """
    doubt, rows = checked_number("doubt", doubt, 0, 1), []
    with opened(study, options, measurements=measurements, items=items) as request:
        for protocol in request.protocols:
            schedules = request.schedules(protocol)
            backend = request.backend(protocol)
            assessed = [
                [*rows_of(backend, terms_of(backend, s, request.effort), protocol, s, request.nats)]
                for s in schedules
            ]
            for place, of_secret in enumerate(zip(*assessed, strict=True)):
                channels = Channels(
                    request.scenario(protocol, [request.secrets[place]]), backend, place
                )
                rows += [_Bounds(request, channels, row, doubt).row() for row in of_secret]
        caption = (
            f"Learning in {request.unit} when {100 * doubt:g}% of the prior is in doubt; "
            "epsilon in nats."
        )
        return Result(rows=tuple(rows), **request.result_fields(caption))


class _Bounds:
    """The fields of one row, in nats. One that cannot be computed stays NaN."""

    def __init__(
        self, request: Request, channels: Channels, assessed: AssessRow, doubt: float
    ) -> None:
        self.channels, self.effort, self.nats = channels, request.effort, request.nats
        self.assessed, self.warnings = (
            assessed,
            [w for w in assessed.warnings if w not in (NO_ENTROPY, NO_REMAINING)],
        )
        self.values, self.stderr = dict.fromkeys(_FIELDS, math.nan), dict.fromkeys(_FIELDS, 0.0)
        self.doubt, self.methods = doubt, [assessed.method]
        self.most_at: Value | None = None
        self._listed: dict[Backend, Channel] = {}

    def row(self) -> BoundsRow:
        assessed, values = self.assessed, self.values
        failures: dict[str, list[str]] = {}
        for fields, compute in (
            ("least, most", self._extremes),
            ("capacity", self._capacity),
            ("min_entropy_leakage", self._min_entropy),
            ("epsilon", self._epsilon),
        ):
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
            if values[name] == math.inf
        ]
        if self.effort.workers.is_remote:
            self.warnings.append(
                "least, most, capacity and epsilon are computed on this machine, whatever "
                f"{option('executor')} says."
            )
        assert assessed.natural is not None
        assert assessed.initial_inaccuracy is not None
        errors = {"total": assessed.stderr["total"], "ceiling": assessed.stderr["natural"]}
        errors["ceiling"] = math.hypot(errors["ceiling"], assessed.stderr["initial_inaccuracy"])
        return BoundsRow(
            protocol=assessed.protocol,
            secret=assessed.secret,
            measurements=assessed.measurements,
            items=assessed.items,
            doubt=self.doubt,
            total=assessed.total,
            most_at=self.most_at,
            ceiling=assessed.natural + assessed.initial_inaccuracy,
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
            query = Query(WholeChannel(evened.log_q), self._schedule(evened), self.effort)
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
            guess = answer(part.backend, Query(BestGuess(part.log_q), self._schedule(part), effort))
            value += count * math.log(max(guess.mean[0], 1))
            errors.append(count * float(guess.stderr[0] / guess.mean[0] / self.nats))
            self.methods.append(guess.method)
            self.warnings += [f"For min_entropy_leakage: {warning}" for warning in guess.warnings]
        # The parts are drawn from one seed, so their errors may all go one way.
        self.values["min_entropy_leakage"], self.stderr["min_entropy_leakage"] = value, sum(errors)

    def _epsilon(self) -> None:
        total = 0.0
        for count, part in self.channels.parts:
            if isinstance(
                found := epsilon(part.backend, self._schedule(part), self.effort), Refusal
            ):
                raise TooLargeError(part.backend.scenario.where, found.reason)
            total += count * found
            follower, _ = part.backend.following(self._schedule(part))
            if found == math.inf and (depth := follower.depths[TRUTH]) < math.inf:
                self.warnings.append(
                    f"Hidden outputs were followed to probabilities of exp(-{depth:.0f}), so an "
                    "epsilon of about that size or more counts as inf."
                )
        self.values["epsilon"] = total * self.nats  # it is given in nats, whatever the unit
