"""The options that the questions share, checked once, and the scenarios that they select."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, TypedDict

from leakgauge import limits
from leakgauge.analysis.assumptions import assumption_warnings
from leakgauge.caller import (
    argument,
    checked_choice,
    checked_number,
    checked_whole,
    in_terminal,
    option,
)
from leakgauge.errors import InputError, listed, shown, suggest
from leakgauge.files.study import load, with_data
from leakgauge.inference import EXACT, MONTE_CARLO, Backend, Effort, Secret, backend_for
from leakgauge.model.merging import to_integrate
from leakgauge.model.parts import as_counts
from leakgauge.model.procedure import Procedure, procedure_of
from leakgauge.model.row_numbers import row_number_of
from leakgauge.model.scenario import BELIEF, TRUTH, Scenario, Schedule
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, parse
from leakgauge.model.world import Worlds
from leakgauge.numerics import NATS_PER, is_text
from leakgauge.parallel.workers import Workers
from leakgauge.signatures import OPTIONS

StudyLike = Study | str | os.PathLike[str]
Counts = int | Sequence[int] | None
_METHODS = ("auto", EXACT, MONTE_CARLO)


class Selection(TypedDict, total=False):
    protocol: str | Sequence[str] | None
    secret: str | Sequence[str] | None
    constants: Mapping[str, Any] | None
    unit: str | None
    seed: int
    jobs: int | None


class Spreading(Selection, total=False):
    executor: Executor | str | None


class Options(Spreading, total=False):
    method: str
    tolerance: float


def _names(given: Any) -> list[Any]:
    """A pandas Index has no truth value."""
    if given is None or isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [given]
    return list(given)


def is_named(options: Mapping[str, Any], name: str) -> bool:
    """Whether the caller chose some, and did not leave it at all."""
    return bool(_names(options.get(name)))


def constants_in(options: Mapping[str, Any]) -> dict[str, Any]:
    return {} if (given := options.get("constants")) is None else dict(given)


def chosen(name: str, given: str | Sequence[str] | None, known: Collection[str]) -> list[str]:
    wanted = _names(given) or known
    for each in wanted:
        if isinstance(each, str) and "," in each and each not in known:
            several = f"repeat {option(name)}" if in_terminal() else "give a list"
            raise InputError(name, f"there is no {shown(each)}. For several, {several}.")
    return list(dict.fromkeys(checked_choice(name, each, known) for each in wanted))


@dataclass(frozen=True)
class Request:
    study: Study
    protocols: list[str]
    secrets: list[str]
    unit: str
    effort: Effort
    lookahead: bool = False
    measurements: Counts = None
    items: Counts = None
    _procedures: dict[str, Procedure] = field(default_factory=dict, init=False)

    @property
    def nats(self) -> float:
        """The nats in one unit."""
        return NATS_PER[self.unit]

    @property
    def tolerance(self) -> float:
        """In the result's unit; the engine's is in nats."""
        return self.effort.tolerance / self.nats

    def result_fields(self, caption: str) -> dict[str, Any]:
        (seed,) = self.effort.seed
        return {"unit": self.unit, "seed": seed, "title": self.study.title, "caption": caption}

    def counts(self, protocol: str, name: str) -> tuple[int, ...]:
        """The `measurements` or `items` that were asked for, or else the protocol's."""
        owner = self.study.protocols[protocol] if getattr(self, name) is None else self
        most = limits.ITEMS if name == "items" else limits.MEASUREMENTS
        try:
            return as_counts(getattr(owner, name), most)
        except InputError as error:
            raise type(error)(name, error.message) from None

    def schedules(self, protocol: str) -> list[Schedule]:
        counts = (self.counts(protocol, name) for name in Schedule._fields)
        return [Schedule(*pair) for pair in product(*counts)]

    def procedure(self, protocol: str) -> Procedure:
        if protocol not in self._procedures:
            self._procedures[protocol] = procedure_of(self.study, protocol)
        return self._procedures[protocol]

    def worlds(self, protocol: str) -> Worlds:
        return self.procedure(protocol).worlds

    def has_choices(self, protocol: str) -> bool:
        return bool(self.worlds(protocol)[TRUTH].settings)

    def with_choices(self, asked_by: str) -> list[str]:
        """The chosen protocols in which the inspector picks settings. There must be one."""
        if found := [*filter(self.has_choices, self.protocols)]:
            return found
        raise InputError(
            asked_by,
            f"needs an inspector who picks settings, and {listed(self.protocols)} has no "
            "'choices'. Add some, such as choices.level = [40, 60, 80].",
        )

    def looking_ahead(self, lookahead: bool) -> "Request":
        if lookahead:
            self.with_choices(argument("lookahead"))
        return replace(self, lookahead=bool(lookahead))

    def check_one_secret(self, protocol: str, secrets: Sequence[str]) -> None:
        if self.has_choices(protocol) and len(secrets) > 1:
            raise InputError(
                "secret",
                f"under {shown(protocol)} the inspector picks settings to learn one secret, and "
                f"there are several: {listed(secrets)}. Choose one with {option('secret')}.",
            )

    def parts(self, secret: str) -> list[Expression]:
        return [parse(text, f"secrets.{secret}") for text in self.study.all_secrets[secret]]

    def class_secrets(self, protocol: str) -> list[str]:
        """The chosen secrets that, in both worlds, all items share."""
        variables = (pair for world in self.worlds(protocol) for pair in world.variables.items())
        narrow = {name for name, variable in variables if variable.scope != "class"}
        return [s for s in self.secrets if all(narrow.isdisjoint(p.names) for p in self.parts(s))]

    def shape(self, protocol: str, names: Collection[str], size: int) -> tuple[int, ...] | None:
        """That of the first of these variables to have one of this size."""
        variables = self.procedure(protocol).variables
        fitting = (v.shape for name, v in variables.items() if name in names and v.size == size)
        return next(filter(None, fitting), None)

    def scenario(self, protocol: str, secrets: Sequence[str] | None = None) -> Scenario:
        """The truth against the inspector."""
        parts = {secret: self.parts(secret) for secret in secrets or self.secrets}
        procedure = self.procedure(protocol)
        scenario = Scenario(f"protocols.{protocol}", procedure.worlds, procedure.revealed, parts)
        scenario = replace(scenario, integrated=to_integrate(scenario.worlds, scenario.revealed))
        if not self.has_choices(protocol):
            return scenario
        belief = procedure.worlds[BELIEF]
        chooser = replace(scenario, worlds=(belief, belief), cover="anything")
        return replace(scenario, chooser=chooser, looks_ahead=self.lookahead)

    def backend(self, protocol: str, secrets: Sequence[str] | None = None, **more: Any) -> Backend:
        """For that scenario with `more` fields, and with the warnings that its assumptions need."""
        scenario = replace(self.scenario(protocol, secrets), **more)
        backend, names = backend_for(scenario), [*scenario.revealed, *scenario.secret_names]
        _check_priors(backend.secrets)
        warnings = [*assumption_warnings(self.study, self.procedure(protocol), names)]
        warnings += backend.warnings
        if not self.effort.workers.can_send(self.study.functions):
            warnings.append(
                f"The study's functions cannot be sent to {option('executor')}, so exact sums "
                "stay on this machine. Define the functions in a module."
            )
        return replace(backend, warnings=tuple(warnings))

    def for_inspections(self, protocol: str, secrets: Sequence[str], **more: Any) -> Backend:
        """The same, where it matters whether a secret's values have distances between them."""
        truth, row_numbers, warnings = self.worlds(protocol)[TRUTH], [], []
        for secret in secrets:
            first, *others = self.parts(secret)
            variable = truth.variables.get(first.bare_name or "")
            if variable and not (others or variable.size or is_text(variable.points)):
                is_row_number, warning = row_number_of(self.study, truth, variable.name)
                row_numbers += [secret] * is_row_number
                warnings += [warning] if warning else []
        backend = self.backend(
            protocol, secrets, row_numbers=row_numbers, prefers_listing=True, **more
        )
        return replace(backend, warnings=(*backend.warnings, *warnings))


def _check_priors(secrets: Sequence[Secret]) -> None:
    for secret in secrets:
        if secret.ruled_out:
            values, chance = secret.ruled_out
            how = "" if math.isnan(chance) else f" with probability {chance:.3g}"
            raise InputError(
                f"secret {shown(secret.name)}",
                f"the prior rules out {values}, which the truth allows{how}, so the learning "
                "is 0/0. "
                "Give those values some weight in the prior, or none in the truth.",
            )


def as_study(study: StudyLike) -> Study:
    if not isinstance(study, Study | str | os.PathLike):
        raise InputError("study", f"is {shown(study)}. Give a Study, or the path of a study file.")
    return with_data(study) if isinstance(study, Study) else load(study)


@contextmanager
def opened(
    study: StudyLike, options: Mapping[str, Any], known: type = Options, **counts: Counts
) -> Iterator[Request]:
    for name in options.keys() - known.__annotations__.keys():
        raise TypeError(
            f"unexpected keyword argument {name!r}. {suggest(name, known.__annotations__)}"
        )
    given = {name: default for name, (default, _) in OPTIONS.items()} | dict(options)
    study = as_study(study).with_constants(constants_in(given))
    protocols = chosen("protocol", given["protocol"], study.protocols)
    secrets = chosen("secret", given["secret"], study.all_secrets)
    unit = checked_choice("unit", given["unit"] or study.unit, NATS_PER)
    method = checked_choice("method", given["method"], _METHODS)
    tolerance = checked_number("tolerance", given["tolerance"], 1e-12) * NATS_PER[unit]
    seed = checked_whole("seed", given["seed"], 0)
    jobs = None if given["jobs"] is None else checked_whole("jobs", given["jobs"], 1, limits.JOBS)
    most_terms = limits.EXACT_TERMS if method == EXACT else limits.AUTO_TERMS
    with Workers(jobs, given["executor"]) as workers:
        effort = Effort(method, tolerance, most_terms, (seed,), workers)
        yield Request(study, protocols, secrets, unit, effort, False, **counts)
