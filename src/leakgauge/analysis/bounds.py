"""`bounds`: the least and most learnt over priors in doubt, and neighbouring measures."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np

from leakgauge.analysis.assess import settings_of
from leakgauge.analysis.request import Counts, Options, Request, StudyLike, checked_number, opened
from leakgauge.analysis.terms import measure, rows_of
from leakgauge.caller import option
from leakgauge.engine.compile import compile_model
from leakgauge.engine.extremes import BestGuess, Channels, epsilon
from leakgauge.engine.method import average
from leakgauge.engine.model import BELIEF, Model
from leakgauge.engine.nodes import Resolution
from leakgauge.engine.settings import Settings
from leakgauge.engine.simplex import GAP
from leakgauge.engine.tally import EXACT, MONTE_CARLO
from leakgauge.errors import InputError, TooLargeError
from leakgauge.model.frame import Frame
from leakgauge.model.world import World
from leakgauge.numerics import Array, locate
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
    Options: protocol, secret, constants, unit, method, tolerance, seed, jobs, executor.
    """
    doubt, rows = checked_number("doubt", doubt, 0, 1), []
    with opened(study, options) as request:
        for protocol in request.protocols:
            counts = settings_of(request, protocol, measurements, items)
            model = request.model(protocol)
            assessed = [
                rows_of(model, measure(model, n, m, request.settings), protocol, n, m, request.nats)
                for n, m in counts
            ]
            for secret, of_secret in zip(request.secrets, zip(*assessed, strict=True), strict=True):
                channel = _Channel.of(request, protocol, secret)
                rows += [channel.row(row, doubt) for row in of_secret]
        caption = (
            f"Learning in {request.unit} when {100 * doubt:g}% of the prior is in doubt; "
            "epsilon in nats."
        )
        return Result(rows=tuple(rows), **request.result_fields(caption))


def _log_weights(world: World, values: Mapping[str, Array]) -> Array:
    """The log weight of joint values of variables that depend on no others."""
    frame, beliefs = Frame(world.space, {}), world.variables
    return sum(
        beliefs[name].log_weights(frame)[0][0, locate(beliefs[name].points, column)]
        for name, column in values.items()
    )


def _with_other_items_as_stated(model: Model, worlds: tuple[World, World], own: list[str]) -> Model:
    """Only the first item's secret is the channel's input, so only it is drawn evenly."""
    populations = []
    for population, world in zip(model.worlds, worlds, strict=True):
        redrawn = [name for name in own if world.variables[name].scope == "item"]
        stated = _log_weights(world, {name: population.frame.columns[name] for name in redrawn})
        populations.append(population.with_other_items(population.logs + stated))
    return model.reweighted(model.secrets[0], tuple(populations))


@dataclass(frozen=True)
class _Channel:
    """A model with a row for as many of the secret's values as can be given one."""

    request: Request
    model: Model
    log_p: Array
    log_q: Array
    warnings: tuple[str, ...]

    @staticmethod
    def of(request: Request, protocol: str, name: str) -> "_Channel":
        worlds, parts = request.worlds(protocol), request.parts(name)
        revealed, warnings = request.study.protocols[protocol].revealed, []
        own = [str(part.bare_name) for part in parts if part.bare_name in worlds[0].variables]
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
            try:
                model = compile_model(
                    f"protocols.{protocol}", (true, believed), revealed, {name: parts}, "anything"
                )
            except InputError as error:
                warnings.append(
                    f"Values that the truth rules out have no row in the channel: {error}"
                )
            else:
                values = dict(zip(own, model.secrets[0].parts, strict=True))
                log_p, log_q = (_log_weights(world, values) for world in worlds)
                model = _with_other_items_as_stated(model, worlds, own)
                return _Channel(request, model, log_p, log_q, tuple(warnings))
        model = request.model(protocol, [name], "anything")
        log_p, log_q = model.secrets[0].logs
        return _Channel(request, model.flattened(model.secrets[0]), log_p, log_q, tuple(warnings))

    def row(self, assessed: AssessRow, doubt: float) -> BoundsRow:
        n = assessed.measurements
        items = assessed.items if self.model.has_classes else 1
        nats, warnings = (
            self.request.nats,
            [*assessed.warnings, *self.warnings, *self.model.warnings],
        )
        values = dict.fromkeys(_FIELDS, math.nan)
        stderr = dict.fromkeys(_FIELDS, 0.0)
        methods, most_at = {assessed.method}, None

        @contextmanager
        def attempt(fields: str) -> Iterator[None]:
            try:
                yield
            except TooLargeError as error:
                warnings.append(f"{fields} could not be computed: {error.message}")

        with attempt("least, most and capacity"):
            most_at = self._extremes(n, items, doubt, values, warnings)
        with attempt("min_entropy_leakage"):
            guess = average(
                self.model,
                n,
                items,
                BestGuess(self.log_q),
                self._guessing(),
                Resolution(literal=True),
            )
            values["min_entropy_leakage"] = math.log(max(guess.mean[0], 1))
            stderr["min_entropy_leakage"] = float(guess.stderr[0] / guess.mean[0] / nats)
            methods.add(guess.method)
            warnings += [f"For min_entropy_leakage: {warning}" for warning in guess.warnings]
        with attempt("epsilon"):
            self._check_closed_form()
            values["epsilon"] = epsilon(self.model, n, items, self.request.settings) * nats
        warnings += [
            f"{name} is inf, because some outcomes favour one value over another without limit."
            for name in ("most", "epsilon")
            if values[name] == math.inf
        ]
        if self.request.settings.workers.is_remote:
            warnings.append(
                "least, most, capacity and epsilon are computed on this machine, whatever "
                f"{option('executor')} says."
            )
        assert assessed.natural is not None
        assert assessed.initial_inaccuracy is not None
        return BoundsRow(
            protocol=assessed.protocol,
            secret=assessed.secret,
            measurements=n,
            items=assessed.items,
            doubt=doubt,
            total=assessed.total,
            most_at=most_at,
            ceiling=assessed.natural + assessed.initial_inaccuracy,
            method=EXACT if methods == {EXACT} else MONTE_CARLO,
            stderr={
                "total": assessed.stderr["total"],
                "ceiling": assessed.stderr["natural"],
                **stderr,
            },
            warnings=tuple(dict.fromkeys(warnings)),
            **{
                name: defined(0 if abs(value) < 1e-13 else value / nats)
                for name, value in values.items()
            },
        )

    def _guessing(self) -> Settings:
        """The tolerance is for the logarithm, and the average is at most the number of values."""
        settings = self.request.settings
        return replace(
            settings, tolerance=settings.tolerance * math.sqrt(self.model.secrets[0].size)
        )

    def _check_closed_form(self) -> None:
        if self.model.simulated:
            raise TooLargeError("", "the channel is known only by simulation.")

    def _extremes(
        self, n: int, items: int, doubt: float, values: dict[str, float], warnings: list[str]
    ) -> Value | None:
        self._check_closed_form()
        (secret,) = self.model.secrets
        channels = Channels.of(self.model, n, items, self.log_p, self.log_q, self.request.settings)
        candidates = np.flatnonzero(secret.logs[BELIEF] > -np.inf)
        values["least"], least_gap, values["most"], best = channels.over_priors(doubt, candidates)
        values["capacity"], capacity_gap = channels.capacity()
        for field, gap, side in (
            ("least", least_gap, "lower"),
            ("capacity", capacity_gap, "higher"),
        ):
            if gap > GAP:
                warnings.append(
                    f"The search for {field} stopped early: "
                    f"it may be up to {gap / self.request.nats:.1g} {side}."
                )
        return secret.values[best] if best >= 0 else None
