"""`bounds`: the least and most learnt over priors in doubt, and neighbouring measures."""

import math
from dataclasses import replace
from typing import NamedTuple, Unpack

import numpy as np

from leakgauge.analysis.request import Counts, Options, Request, StudyLike, opened
from leakgauge.analysis.terms import rows_of, terms_of
from leakgauge.caller import checked_number, option
from leakgauge.errors import InputError, TooLargeError
from leakgauge.inference import Backend, Query, Refusal, answer, backend_for, method_of
from leakgauge.measures.capacity import capacity
from leakgauge.measures.channel import WholeChannel
from leakgauge.measures.epsilon import epsilon
from leakgauge.measures.min_entropy import BestGuess
from leakgauge.measures.prior_range import prior_range
from leakgauge.measures.simplex import GAP
from leakgauge.model.scenario import BELIEF, TRUTH, Schedule
from leakgauge.model.states import root_log_weights
from leakgauge.numerics import Floats
from leakgauge.results.result import Result, defined
from leakgauge.results.rows import AssessRow, BoundsRow, Value

_FIELDS = ("least", "most", "capacity", "min_entropy_leakage", "epsilon")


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
            for secret, of_secret in zip(request.secrets, zip(*assessed, strict=True), strict=True):
                evened = _evened(request, protocol, secret)
                rows += [_Bounds(request, evened, row, doubt).row() for row in of_secret]
        caption = (
            f"Learning in {request.unit} when {100 * doubt:g}% of the prior is in doubt; "
            "epsilon in nats."
        )
        return Result(rows=tuple(rows), **request.result_fields(caption))


class _Evened(NamedTuple):
    """A backend that draws evenly as many of a secret's values as it can, and their real logs."""

    backend: Backend
    log_p: Floats
    log_q: Floats
    warnings: list[str]


def _evened(request: Request, protocol: str, name: str) -> _Evened:
    scenario, parts, warnings = request.scenario(protocol, [name]), request.parts(name), []
    worlds, revealed = scenario.worlds, scenario.revealed
    own = [str(part.bare_name) for part in parts if part.bare_name in worlds[TRUTH].variables]
    used = worlds[BELIEF].ancestors(revealed) & set(worlds[BELIEF].variables)
    if others := sorted(used - set(own) - set(revealed)):
        warnings.append(
            f"The doubt covers the prior over {name} only. The inspector's beliefs about "
            f"{', '.join(others)}, given {name}, are taken as stated; "
            "the ceiling holds whatever they are."
        )
    roots = all(w.variables[n].names.isdisjoint(w.variables) for w in worlds for n in own)
    if roots and len(set(own)) == len(parts):
        true, believed = (
            w.with_variables({n: replace(w.variables[n], given="uniform()") for n in own})
            for w in worlds
        )
        try:  # only the first item's secret is the channel's input, so only it is drawn evenly
            even = replace(scenario, worlds=(true, believed), later_items=worlds, cover="anything")
            backend = backend_for(even)
        except InputError as error:
            warnings.append(f"Values that the truth rules out have no row in the channel: {error}")
        else:
            values = dict(zip(own, backend.secrets[0].parts, strict=True))
            log_p, log_q = (root_log_weights(world, values) for world in worlds)
            return _Evened(backend, log_p, log_q, warnings)
    backend = request.backend(protocol, [name], cover="anything")
    log_p, log_q = backend.secrets[0].logs
    return _Evened(backend.evened(0), log_p, log_q, warnings)


class _Bounds:
    """The fields of one row, in nats. One that cannot be computed stays NaN."""

    def __init__(
        self, request: Request, evened: _Evened, assessed: AssessRow, doubt: float
    ) -> None:
        self.backend, self.log_p, self.log_q, notes = evened
        self.effort, self.nats, self.assessed = request.effort, request.nats, assessed
        self.schedule = self.backend.linked(Schedule(assessed.measurements, assessed.items))
        self.warnings = [*assessed.warnings, *notes, *self.backend.warnings]
        self.values, self.stderr = dict.fromkeys(_FIELDS, math.nan), dict.fromkeys(_FIELDS, 0.0)
        self.doubt, self.methods = doubt, [assessed.method]
        self.most_at: Value | None = None

    def row(self) -> BoundsRow:
        assessed, values = self.assessed, self.values
        for fields, compute in (
            ("least, most and capacity", self._extremes),
            ("min_entropy_leakage", self._min_entropy),
            ("epsilon", self._epsilon),
        ):
            try:
                compute()
            except TooLargeError as error:
                self.warnings.append(f"{fields} could not be computed: {error.message}")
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

    def _extremes(self) -> None:
        (secret,) = self.backend.secrets
        channel = answer(self.backend, Query(WholeChannel(self.log_q), self.schedule, self.effort))
        candidates = np.flatnonzero(secret.logs[BELIEF] > -np.inf)
        found = prior_range(channel, self.log_p, self.log_q, self.doubt, candidates)
        self.values["least"], self.values["most"] = found.least, found.most
        self.most_at = None if found.most_at is None else secret.values[found.most_at]
        self.values["capacity"], room = capacity(channel)
        for field, gap, way in (("least", found.gap, "lower"), ("capacity", room, "higher")):
            if gap > GAP:
                self.warnings.append(
                    f"The search for {field} stopped early: "
                    f"it may be up to {gap / self.nats:.1g} {way}."
                )

    def _min_entropy(self) -> None:
        """The tolerance is for the logarithm, and the mean is at most the number of values."""
        effort = replace(self.effort, tolerance=self.effort.tolerance * math.sqrt(len(self.log_q)))
        guess = answer(self.backend, Query(BestGuess(self.log_q), self.schedule, effort))
        self.values["min_entropy_leakage"] = math.log(max(guess.mean[0], 1))
        self.stderr["min_entropy_leakage"] = float(guess.stderr[0] / guess.mean[0] / self.nats)
        self.methods.append(guess.method)
        self.warnings += [f"For min_entropy_leakage: {warning}" for warning in guess.warnings]

    def _epsilon(self) -> None:
        if isinstance(found := epsilon(self.backend, self.schedule, self.effort), Refusal):
            raise TooLargeError(self.backend.scenario.where, found.reason)
        self.values["epsilon"] = found * self.nats  # it is given in nats, whatever the unit
