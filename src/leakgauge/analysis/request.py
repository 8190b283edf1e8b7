"""The options that the questions share, checked once, and the models that they select."""

import math
import numbers
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import numpy as np

from leakgauge import limits
from leakgauge.analysis.assumptions import assumption_warnings
from leakgauge.caller import argument, in_terminal, option
from leakgauge.engine.channel_error import fixed_channel
from leakgauge.engine.coarseness import coarseness_of
from leakgauge.engine.compile import Cover, compile_model
from leakgauge.engine.model import BELIEF, TRUTH, Model
from leakgauge.engine.settings import METHODS, Settings
from leakgauge.errors import InputError, listed, shown, suggest
from leakgauge.files.study import load, with_data
from leakgauge.model.parts import as_counts
from leakgauge.model.row_numbers import row_number_of
from leakgauge.model.study import Study
from leakgauge.model.syntax import Expression, parse
from leakgauge.model.world import World, worlds_of
from leakgauge.numerics import NATS_PER
from leakgauge.parallel.workers import Workers

StudyLike = Study | str | os.PathLike[str]
Counts = int | Sequence[int] | None


class Selection(TypedDict, total=False):
    """`constants` overrides the study's own; `jobs` is a number of threads."""

    protocol: str | Sequence[str] | None
    secret: str | Sequence[str] | None
    constants: Mapping[str, Any] | None
    unit: str | None
    seed: int
    jobs: int | None


class Spreading(Selection, total=False):
    """`executor` is any executor, or the address of a Dask scheduler."""

    executor: Executor | str | None


class Options(Spreading, total=False):
    """`tolerance` is the standard error wanted where outcomes are sampled, in the unit."""

    method: str
    tolerance: float


def checked_number(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if isinstance(value, numbers.Real) and low <= float(value) <= high and math.isfinite(value):
        return float(value)
    wanted = f"from {low:g} to {high:g}" if high < math.inf else f"of {low:g} or more"
    raise InputError(argument(name), f"is {shown(value)}. Give a number {wanted}.")


def checked_whole(name: str, value: Any, low: int, high: int = 2**63) -> int:
    if isinstance(value, numbers.Integral) and low <= int(value) <= high:
        return int(value)
    wanted = f"from {low} to {high:,}" if high < 2**63 else f"of {low} or more"
    raise InputError(name, f"is {shown(value)}. Give a whole number {wanted}.")


def checked_choice(name: str, value: Any, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(name, f"there is no {shown(value)}. {suggest(str(value), known)}")
    return value


def _chosen(name: str, given: str | Sequence[str] | None, known: Collection[str]) -> list[str]:
    wanted = [given] if isinstance(given, str) else given or known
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
    settings: Settings
    _worlds: dict[str, tuple[World, World]] = field(default_factory=dict, init=False)

    @property
    def nats(self) -> float:
        """The nats in one unit."""
        return NATS_PER[self.unit]

    @property
    def tolerance(self) -> float:
        """In the result's unit; the engine's is in nats."""
        return self.settings.tolerance / self.nats

    def result_fields(self, caption: str) -> dict[str, Any]:
        return {
            "unit": self.unit,
            "seed": self.settings.seed[0],
            "title": self.study.title,
            "caption": caption,
        }

    def counts(self, protocol: str, name: str, given: Counts) -> tuple[int, ...]:
        """The `measurements` or `items` that were asked for, or else the protocol's."""
        try:
            most = limits.ITEMS if name == "items" else limits.MEASUREMENTS
            return as_counts(
                getattr(self.study.protocols[protocol], name) if given is None else given, most
            )
        except InputError as error:
            raise type(error)(name, error.message) from None

    def worlds(self, protocol: str) -> tuple[World, World]:
        if protocol not in self._worlds:
            self._worlds[protocol] = worlds_of(self.study, protocol)
        return self._worlds[protocol]

    def parts(self, secret: str) -> list[Expression]:
        return [parse(text, f"secrets.{secret}") for text in self.study.all_secrets[secret]]

    def class_secrets(self, protocol: str) -> list[str]:
        """The chosen secrets that, in both worlds, all items share."""
        variables = (pair for world in self.worlds(protocol) for pair in world.variables.items())
        narrow = {name for name, variable in variables if variable.scope != "class"}
        return [s for s in self.secrets if all(narrow.isdisjoint(p.names) for p in self.parts(s))]

    def model(
        self,
        protocol: str,
        secrets: Sequence[str] | None = None,
        cover: Cover = "truth",
        keep: Collection[str] = (),
    ) -> Model:
        """The truth against the inspector, with the warnings that the assumptions call for."""
        worlds = self.worlds(protocol)
        revealed = self.study.protocols[protocol].revealed
        parts = {secret: self.parts(secret) for secret in secrets or self.secrets}
        model = compile_model(f"protocols.{protocol}", worlds, revealed, parts, cover, keep)
        _check_priors(model)
        own = [name for group in parts.values() for part in group for name in part.names]
        warnings = [
            *assumption_warnings(self.study, protocol, worlds, [*revealed, *own]),
            *model.warnings,
        ]
        if not self.settings.workers.can_send(self.study.functions):
            warnings.append(
                f"The study's functions cannot be sent to {option('executor')}, so exact sums "
                "stay on this machine. Define the functions in a module."
            )
        return replace(
            model,
            warnings=tuple(warnings),
            coarseness=coarseness_of(worlds[: len(model.units)], revealed, own),
        )

    def for_inspections(self, protocol: str, model: Model, readings: int) -> Model:
        """The model made ready for following single inspections, of this many readings."""
        truth, secrets, warnings = self.worlds(protocol)[0], list(model.secrets), []
        for place, secret in enumerate(secrets):
            name = self.parts(secret.name)[0].bare_name or ""
            if secret.numbers is not None and name in truth.variables:
                is_row_number, warning = row_number_of(self.study, truth, name)
                secrets[place] = replace(secret, is_row_number=is_row_number)
                warnings += [warning] if warning else []
        model = replace(model, secrets=tuple(secrets), warnings=(*model.warnings, *warnings))
        return fixed_channel(model, self.settings, readings)


def _check_priors(model: Model) -> None:
    for secret in model.secrets:
        ruled_out = np.isneginf(secret.logs[BELIEF]) & (secret.logs[TRUTH] > -np.inf)
        if ruled_out.any():
            values = listed((secret.values[i] for i in np.flatnonzero(ruled_out)), 8)
            raise InputError(
                f"secret {shown(secret.name)}",
                f"the prior rules out {values}, which the truth allows with probability "
                f"{np.exp(secret.logs[TRUTH][ruled_out]).sum():.3g}, so the learning is 0/0. "
                "Give those values some weight in the prior, or none in the truth.",
            )


def as_study(study: StudyLike) -> Study:
    if not isinstance(study, Study | str | os.PathLike):
        raise InputError("study", f"is {shown(study)}. Give a Study, or the path of a study file.")
    return with_data(study) if isinstance(study, Study) else load(study)


@contextmanager
def opened(
    study: StudyLike, options: Mapping[str, Any], known: type = Options
) -> Iterator[Request]:
    for name in options.keys() - known.__annotations__.keys():
        raise TypeError(
            f"unexpected keyword argument {name!r}. {suggest(name, known.__annotations__)}"
        )
    study = as_study(study).with_constants(options.get("constants") or {})
    protocols = _chosen("protocol", options.get("protocol"), study.protocols)
    secrets = _chosen("secret", options.get("secret"), study.all_secrets)
    unit = checked_choice("unit", options.get("unit") or study.unit, NATS_PER)
    method = checked_choice("method", options.get("method", "auto"), METHODS)
    tolerance = checked_number("tolerance", options.get("tolerance", 0.005), 1e-12) * NATS_PER[unit]
    seed = checked_whole("seed", options.get("seed", 0), 0)
    jobs = None if options.get("jobs") is None else checked_whole("jobs", options["jobs"], 1, 1024)
    with Workers(jobs, options.get("executor")) as workers:
        yield Request(
            study, protocols, secrets, unit, Settings(method, tolerance, (seed,), workers)
        )
